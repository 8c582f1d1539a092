//! Backends that a script declares, by deriving a class from `UMABackend`.

use super::patterns::pattern_of;
use crate::backend::{Attribute, Declaration};
use crate::script::dispatch::{Function, Passing};
use crate::script::{Arguments, Dialects, Operand, Parser, Value, python};
use tirlab_pattern::NamedPattern;
use tirlab_source::{Diagnostic, Diagnostics, Result, Span, bail};

const BASE: &str = "UMABackend";

const METHODS: [&str; 8] = [
    "__init__",
    "register",
    "_register_target_attr",
    "_register_pattern",
    "_register_relay_pass",
    "_register_tir_pass",
    "_register_codegen",
    "_register_operator_strategy",
];

/// What one instance has registered.
struct Backend {
    instance: Value,
    declaration: Declaration,
    diagnostics: Diagnostics,
}

#[derive(Default)]
struct Backends {
    classes: Vec<Value>,
    instances: Vec<Backend>,
}

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_anywhere(BASE);
    dialects.register_namespace(BASE, None);
    let derive = Function::new(Passing::Live, |parser, call| {
        let class = call.positional.first().map(|class| class.value.clone());
        parser.state::<Backends>().classes.extend(class);
        Ok(Value::None)
    });
    dialects.define_member(BASE, "__init_subclass__", derive);
    for name in METHODS {
        dialects.define_member(BASE, name, Function::new(Passing::Unknown, call_method));
    }
}

/// The position of the record of `instance`, which is made on first use.
fn record_of(parser: &mut Parser<'_>, instance: &Operand) -> Result<usize> {
    let instances = &mut parser.state::<Backends>().instances;
    let count = instances.len();
    let found = instances
        .iter()
        .rposition(|known| known.instance.identity() == instance.value.identity());
    if found.is_none() {
        instances.push(Backend {
            instance: instance.value.clone(),
            declaration: Declaration {
                name: String::new(),
                span: Span::NONE,
                attributes: Vec::new(),
                patterns: Vec::new(),
                merges_regions: true,
            },
            diagnostics: Diagnostics::default(),
        });
    }
    parser.spend(count / 16, instance.span)?;
    Ok(found.unwrap_or(count))
}

/// A mistake stays with the backend, and the script goes on so that the next is found too.
fn call_method(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let Some(instance) = call.positional.first() else {
        bail!(call.span, "`{}` needs the backend", call.name());
    };
    let record = record_of(parser, instance)?;
    let is_certain = instance
        .value
        .cell()
        .map_or(Ok(()), |cell| parser.heap.change(cell, call.span));
    let outcome = is_certain.and_then(|()| declare(parser, record, &call));
    if let Err(diagnostic) = outcome {
        let backend = &mut parser.state::<Backends>().instances[record];
        backend.diagnostics.push(diagnostic.or_at(call.span));
    }
    Ok(Value::None)
}

fn declare(parser: &mut Parser<'_>, record: usize, call: &Arguments) -> Result<()> {
    fn declaration<'p>(parser: &'p mut Parser<'_>, record: usize) -> &'p mut Declaration {
        &mut parser.state::<Backends>().instances[record].declaration
    }
    match call.member() {
        "register" => {}
        "__init__" => {
            let [_, merges] = call.bind(1, ["self", "merge_compiler_regions"])?;
            declaration(parser, record).merges_regions =
                merges.given().map_or(Ok(true), Operand::flag)?;
        }
        "_register_target_attr" => {
            let [_, name, default] = call.bind(2, ["self", "name", "default"])?;
            let default = match call.operands().count() {
                2 => "".into(),
                _ => parser.freeze(&default)?.attr()?,
            };
            let (name, span) = (name.string()?.to_string(), call.span);
            declaration(parser, record).attributes.push(Attribute {
                name,
                default,
                span,
            });
        }
        "_register_pattern" => {
            let [_, name, pattern, predicate] =
                call.bind(3, ["self", "name", "pattern", "predicate"])?;
            if predicate.given().is_some() {
                return Err(Diagnostic::unsupported(predicate.span, "a predicate written in Python").with_help(
                    "say it with `has_attr`, `has_dtype` or `has_shape`, or write the backend in Rust",
                ));
            }
            let named = NamedPattern::new(name.string()?, pattern_of(&pattern)?);
            declaration(parser, record).patterns.push(named);
        }
        method => {
            let message = format!(
                "skipped `{method}`: it needs TVM's Python, so the regions lower to ordinary TIR"
            );
            return Err(Diagnostic::warning(call.span, message));
        }
    }
    Ok(())
}

/// One backend for each class. A class that the script never instantiates is given no arguments.
pub(super) fn declared(parser: &mut Parser<'_>) -> (Vec<Declaration>, Diagnostics) {
    let (mut declarations, mut diagnostics) = (Vec::new(), Diagnostics::default());
    for class in std::mem::take(&mut parser.state::<Backends>().classes) {
        let finished = finish(parser, class, &mut diagnostics);
        declarations.extend(diagnostics.recover(finished));
    }
    (declarations, diagnostics)
}

fn finish(
    parser: &mut Parser<'_>,
    class: Value,
    diagnostics: &mut Diagnostics,
) -> Result<Declaration> {
    let (name, span) = python::class_name(&class)
        .map_or(("".into(), Span::NONE), |(name, span)| (name.clone(), span));
    let mut made = parser
        .state::<Backends>()
        .instances
        .iter()
        .map(|known| &known.instance);
    let instance = match made
        .rfind(|instance| python::is_made_by(instance, &class))
        .cloned()
    {
        Some(instance) => instance,
        None => parser.call_live(&Operand::new(class, span), Arguments::new(Vec::new(), span))?,
    };
    let instance = Operand::new(instance, span);
    let record = record_of(parser, &instance)?;
    let backend = parser.state::<Backends>().instances.swap_remove(record);
    diagnostics.extend(backend.diagnostics);
    instance.check_known()?;
    let Ok(target) = parser.attribute(&instance, "target_name", span) else {
        bail!(span, "the backend `{name}` needs a `target_name`");
    };
    let target = instance.with(target).string()?;
    let after = parser.text.get(span.range().end..).unwrap_or_default();
    let written = after
        .find(&format!("\"{target}\""))
        .map(|at| span.range().end + at);
    Ok(Declaration {
        name: target.to_string(),
        span: written.map_or(span, |start| Span::new(start..start + target.len() + 2)),
        ..backend.declaration
    })
}
