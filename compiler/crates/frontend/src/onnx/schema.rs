//! Checks a node against its operator's schema in the operator set that the model names.
//!
//! `tests/onnx/record.py` writes `schema.txt`. Its first line is the newest operator set. Every other
//! line holds an operator, the set from which the line applies, the least and the most inputs, and
//! the attributes. Each attribute ends in the letter of its type, and in `!` if it is required.

use std::sync::LazyLock;

use tirlab_ir::{Map, join};
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

use super::listing::name;
use super::proto;

const TEXT: &str = include_str!("schema.txt");

/// The letter and the name of each attribute type, in the order of ONNX's codes from 1.
const TYPES: [(char, &str); 14] = [
    ('f', "a float"),
    ('i', "an integer"),
    ('s', "a string"),
    ('t', "a tensor"),
    ('g', "a graph"),
    ('F', "a list of floats"),
    ('I', "a list of integers"),
    ('S', "a list of strings"),
    ('T', "a list of tensors"),
    ('G', "a list of graphs"),
    ('x', "a sparse tensor"),
    ('X', "a list of sparse tensors"),
    ('y', "a type"),
    ('Y', "a list of types"),
];

struct Schema {
    since: i64,
    least_inputs: usize,
    most_inputs: usize,
    attributes: Vec<Attribute>,
}

struct Attribute {
    name: &'static str,
    letter: char,
    is_required: bool,
}

/// Each operator's schemas, oldest first.
static SCHEMAS: LazyLock<Map<&str, Vec<Schema>>> = LazyLock::new(|| {
    let mut schemas: Map<&str, Vec<Schema>> = Map::default();
    for (operator, schema) in TEXT.lines().skip(1).filter_map(parse_line) {
        schemas.entry(operator).or_default().push(schema);
    }
    schemas
});

fn parse_line(line: &'static str) -> Option<(&'static str, Schema)> {
    let mut words = line.split(' ');
    let operator = words.next()?;
    let schema = Schema {
        since: words.next()?.parse().ok()?,
        least_inputs: words.next()?.parse().ok()?,
        most_inputs: words.next()?.parse().unwrap_or(usize::MAX),
        attributes: words.map(parse_attribute).collect::<Option<_>>()?,
    };
    Some((operator, schema))
}

fn parse_attribute(word: &'static str) -> Option<Attribute> {
    let (name, ty) = word.split_once(':')?;
    Some(Attribute {
        name,
        letter: ty.chars().next()?,
        is_required: ty.ends_with('!'),
    })
}

/// The newest version of a domain whose meanings are known.
fn newest(domain: &str) -> i64 {
    if !proto::is_default_domain(domain) {
        return 1;
    }
    let first_line = TEXT.lines().next().unwrap_or_default();
    first_line.parse().unwrap_or_default()
}

/// Fails unless `node` is a valid use of an operator that can be imported.
pub(super) fn check(node: &proto::Node, sets: &[proto::OperatorSet], span: Span) -> Result<()> {
    let (operator, domain) = (name(&node.op_type), &node.domain);
    let Some(schemas) = SCHEMAS.get(&*node.qualified_name()) else {
        return Err(unknown_operator(node, span));
    };
    let Some(version) = proto::version_of(sets, domain) else {
        bail!(
            span,
            "the model names no operator set for the domain of `{operator}`"
        );
    };
    if version > newest(domain) {
        let newest = newest(domain);
        unsupported!(
            span,
            "operator set {version}, which is newer than {newest},"
        );
    }
    let Some(schema) = schemas.iter().rfind(|schema| schema.since <= version) else {
        let since = schemas.first().map_or(1, |first| first.since);
        bail!(
            span,
            "`{operator}` needs operator set {since} or later, and the model names {version}"
        );
    };
    schema.check(node).map_err(|error| {
        let help = format!("the model names operator set {version}");
        error.or_at(span).with_help(help)
    })
}

fn unknown_operator(node: &proto::Node, span: Span) -> Diagnostic {
    let operator = name(&node.op_type);
    if proto::is_default_domain(&node.domain) {
        let error = Diagnostic::unsupported(span, format!("the ONNX operator `{operator}`"));
        return error.with_suggestion(&operator, SCHEMAS.keys());
    }
    let domain = name(&node.domain);
    Diagnostic::unsupported(
        span,
        format!("the operator `{operator}` of the domain `{domain}`"),
    )
}

impl Schema {
    fn check(&self, node: &proto::Node) -> Result<()> {
        let operator = name(&node.op_type);
        // Names that start with two underscores are a tool's own notes, which ONNX's checker skips.
        let given = || {
            node.attribute
                .iter()
                .filter(|given| !given.name.starts_with("__"))
        };
        let mut seen = Vec::new();
        for attribute in given() {
            self.check_attribute(&operator, attribute)?;
            if seen.contains(&&attribute.name) {
                bail!(
                    Span::NONE,
                    "`{operator}` has the attribute `{}` twice",
                    attribute.name
                );
            }
            seen.push(&attribute.name);
        }
        for wanted in self.attributes.iter().filter(|wanted| wanted.is_required) {
            if given().all(|given| given.name != wanted.name) {
                bail!(
                    Span::NONE,
                    "`{operator}` needs the attribute `{}`",
                    wanted.name
                );
            }
        }
        let last_given = node.input.iter().rposition(|input| !input.is_empty());
        let count = last_given.map_or(0, |last| last + 1);
        if count > self.most_inputs {
            bail!(
                Span::NONE,
                "`{operator}` takes at most {} inputs, got {count}",
                self.most_inputs
            );
        }
        if node.input.len() < self.least_inputs {
            bail!(
                Span::NONE,
                "`{operator}` needs {} inputs, got {count}",
                self.least_inputs
            );
        }
        Ok(())
    }

    fn check_attribute(&self, operator: &str, given: &proto::Attribute) -> Result<()> {
        let key = name(&given.name);
        let Some(wanted) = self
            .attributes
            .iter()
            .find(|wanted| wanted.name == given.name)
        else {
            let names = self.attributes.iter().map(|known| known.name);
            let message = format!("`{operator}` has no attribute `{key}`");
            let error =
                Diagnostic::invalid(Span::NONE, message).with_suggestion(&key, names.clone());
            if self.attributes.is_empty() {
                return Err(error);
            }
            return Err(error.with_help(format!("its attributes are {}", join(names))));
        };
        let position = usize::try_from(given.type_code())
            .ok()
            .and_then(|code| code.checked_sub(1));
        let (letter, found) = position
            .and_then(|position| TYPES.get(position).copied())
            .unwrap_or(('?', "a value of no known type"));
        if letter != wanted.letter {
            let expected = TYPES.iter().find(|(letter, _)| *letter == wanted.letter);
            let expected = expected.map_or("another type", |(_, name)| name);
            bail!(
                Span::NONE,
                "`{key}` of `{operator}` must be {expected}, got {found}"
            );
        }
        Ok(())
    }
}
