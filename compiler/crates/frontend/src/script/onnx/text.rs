//! `onnx.parser`: ONNX's textual syntax.

use std::ops::Range;

use logos::Logos;

use tirlab_source::{Diagnostic, Result, Span, unsupported};

use super::helper::{ELEMENT_TYPES, NEWEST_OPSET, attribute, opset_id, tensor, value_info};
use super::message::Message;
use crate::script::{Arguments, Dialects, Operand, Parser, Value, program, python};

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\f]+")]
enum Kind {
    #[regex(r"[A-Za-z_][A-Za-z0-9_.]*")]
    Word,
    #[regex(r"-?[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?|-inf")]
    Number,
    #[regex(r#""([^"\\]|\\.)*""#)]
    Text,
    #[regex(r"[<>(){}\[\],:=?@]|=>")]
    Symbol,
    #[token("#", comment)]
    Comment,
    Unknown,
}

fn comment(lexer: &mut logos::Lexer<Kind>) {
    lexer.bump(
        lexer
            .remainder()
            .find('\n')
            .unwrap_or(lexer.remainder().len()),
    );
}

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_family(
        "onnx.parser",
        ["parse_model", "parse_graph", "parse_node"],
        "Reads ONNX's textual syntax.",
        parse,
    );
}

fn parse(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [given] = call.variadic()? else {
        tirlab_source::bail!(call.span, "`{}` takes one string", call.name());
    };
    let text = given.string()?;
    let tokens = Kind::lexer(&text)
        .spanned()
        .map(|(kind, range)| (kind.unwrap_or(Kind::Unknown), range));
    let tokens: Vec<_> = tokens.filter(|(kind, _)| *kind != Kind::Comment).collect();
    parser.spend(tokens.len(), given.span)?;
    let start = parser.text.find(&*text);
    let mut reader = Reader {
        parser,
        text: &text,
        tokens,
        next: 0,
        start,
        span: given.span,
    };
    let result = match call.member() {
        "parser.parse_model" => reader.model()?,
        "parser.parse_graph" => reader.graph()?,
        _ => reader.node()?,
    };
    match reader.peek() {
        "" => Ok(result),
        "<" => unsupported!(
            reader.place(reader.next),
            "a function in ONNX's textual syntax"
        ),
        _ => Err(reader.expected("the end of the text")),
    }
}

struct Reader<'r, 'a> {
    parser: &'r mut Parser<'a>,
    text: &'r str,
    tokens: Vec<(Kind, Range<usize>)>,
    next: usize,
    /// Where the script has the text, if it is written out there whole.
    start: Option<usize>,
    span: Span,
}

impl<'r> Reader<'r, '_> {
    fn token(&self, index: usize) -> &'r str {
        self.tokens
            .get(index)
            .and_then(|(_, range)| self.text.get(range.clone()))
            .unwrap_or_default()
    }

    fn peek(&self) -> &'r str {
        self.token(self.next)
    }

    fn kind(&self) -> Option<Kind> {
        self.tokens.get(self.next).map(|(kind, _)| *kind)
    }

    /// The place in the script of the tokens from `first` up to the last that was taken, or of `first` alone.
    fn place(&self, first: usize) -> Span {
        let (Some((_, first)), Some((_, last))) = (
            self.tokens.get(first),
            self.tokens.get(self.next.saturating_sub(1).max(first)),
        ) else {
            return self.span;
        };
        let range = first.start..last.end;
        // A formatted string differs from its source, but most of its lines are still there.
        let found = || {
            self.text
                .get(range.clone())
                .filter(|part| part.contains('('))
                .and_then(|part| self.parser.text.find(part))
        };
        match self.start.map(|start| start + range.start).or_else(found) {
            Some(start) => Span::new(start..start + range.len()),
            None => self.span,
        }
    }

    fn expected(&self, what: &str) -> Diagnostic {
        let found = if self.peek().is_empty() {
            "the end".to_owned()
        } else {
            format!("`{}`", self.peek())
        };
        Diagnostic::invalid(
            self.place(self.next),
            format!("expected {what} in the model's text, got {found}"),
        )
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let is_there = self.peek() == symbol;
        self.next += usize::from(is_there);
        is_there
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{symbol}`")))
        }
    }

    fn name(&mut self) -> Result<&'r str> {
        if !matches!(self.kind(), Some(Kind::Word | Kind::Text)) {
            return Err(self.expected("a name"));
        }
        self.next += 1;
        Ok(self.token(self.next - 1).trim_matches('"'))
    }

    /// A name, or an empty one for an optional value that is left out.
    fn optional_name(&mut self) -> Result<Value> {
        Ok(if matches!(self.peek(), "," | ")" | "=") {
            ""
        } else {
            self.name()?
        }
        .into())
    }

    /// Items with commas between them, in the two `brackets`.
    fn list<T>(
        &mut self,
        brackets: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (open, close) = brackets.split_at(1);
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn literal(&mut self) -> Result<Value> {
        let text = self.peek();
        let value = match (self.kind(), text.parse(), text.parse()) {
            (Some(Kind::Text), ..) => text.trim_matches('"').into(),
            (_, Ok(integer), _) => Value::Int(integer),
            (_, _, Ok(float)) => Value::Float(float),
            _ => return Err(self.expected("a number or a string")),
        };
        self.next += 1;
        Ok(value)
    }

    fn model(&mut self) -> Result<Value> {
        let mut values = Vec::new();
        if self.peek() == "<" {
            values = self.list("<>", |reader| {
                let key = reader.name()?;
                reader.expect(":")?;
                Ok((
                    key,
                    if reader.peek() == "[" {
                        reader.opsets(key)?
                    } else {
                        reader.literal()?
                    },
                ))
            })?;
        }
        values.retain(|(key, _)| *key != "metadata_props");
        if values.iter().all(|(key, _)| *key != "opset_import") {
            values.push((
                "opset_import",
                Value::tuple([opset_id(self.parser, "", NEWEST_OPSET, self.span)?]),
            ));
        }
        values.push(("graph", self.graph()?));
        let model = Message::make(self.parser, "ModelProto", values, self.span)?;
        program::note_unfinished(self.parser, Operand::new(model.clone(), self.span));
        Ok(model)
    }

    /// `["" : 18, …]`, or the same form with strings for the model's other list.
    fn opsets(&mut self, key: &str) -> Result<Value> {
        let entries = self.list("[]", |reader| {
            let domain = reader.name()?;
            reader.expect(":")?;
            match reader.literal()? {
                Value::Int(version) if key == "opset_import" => {
                    opset_id(reader.parser, domain, version as i64, reader.span)
                }
                other => Ok(other),
            }
        })?;
        Ok(Value::tuple(entries))
    }

    fn graph(&mut self) -> Result<Value> {
        let (first, name) = (self.next, self.name()?);
        let span = self.place(first);
        let mut initializers = Vec::new();
        let inputs = self.list("()", |reader| reader.value(&mut initializers))?;
        self.expect("=>")?;
        let outputs = self.list("()", |reader| reader.value(&mut initializers))?;
        if self.peek() == "<" {
            self.list("<>", |reader| reader.value(&mut initializers))?;
        }
        self.expect("{")?;
        let mut nodes = Vec::new();
        while !self.eat("}") {
            nodes.push(self.node()?);
        }
        let lists = [
            ("input", inputs),
            ("output", outputs),
            ("initializer", initializers),
            ("node", nodes),
        ];
        let values = lists
            .into_iter()
            .map(|(field, items)| (field, Value::tuple(items)));
        Message::make(
            self.parser,
            "GraphProto",
            values.chain([("name", name.into())]).collect(),
            span,
        )
    }

    fn element_type(&self) -> Option<(i64, tirlab_ir::DType)> {
        ELEMENT_TYPES
            .iter()
            .find(|(_, name, _)| *name == self.peek())
            .map(|(number, _, dtype)| (*number, *dtype))
    }

    /// What follows an element type. Nothing means a scalar, and `[]` a shape that is not known.
    fn sizes(&mut self) -> Result<Value> {
        if self.peek() != "[" {
            return Ok(Value::tuple([]));
        }
        let sizes = self.list("[]", |reader| match reader.kind() {
            Some(Kind::Number) => reader.literal(),
            _ if reader.eat("?") => Ok(Value::None),
            _ => reader.name().map(Value::from),
        })?;
        Ok(if sizes.is_empty() {
            Value::None
        } else {
            Value::tuple(sizes)
        })
    }

    /// `float[2, N] x`, and with `= {…}` after it also an initializer.
    fn value(&mut self, initializers: &mut Vec<Value>) -> Result<Value> {
        let first = self.next;
        let Some((element, dtype)) = self.element_type() else {
            let name = self.name()?;
            if !matches!(self.peek(), "," | ")" | ">") {
                unsupported!(self.place(first), "the type `{name}` in an ONNX model");
            }
            return Message::make(
                self.parser,
                "ValueInfoProto",
                vec![("name", name.into())],
                self.span,
            );
        };
        self.next += 1;
        let (sizes, name) = (Operand::new(self.sizes()?, self.span), self.name()?);
        if self.eat("=") {
            initializers.push(self.elements(name, dtype, &sizes, first)?);
        }
        let span = self.place(first);
        value_info(self.parser, name, element, &sizes, span)
    }

    /// `{1, 2, …}` as a tensor.
    fn elements(
        &mut self,
        name: &str,
        dtype: tirlab_ir::DType,
        sizes: &Operand,
        first: usize,
    ) -> Result<Value> {
        let values = Value::tuple(self.list("{}", Reader::literal)?);
        let span = self.place(first);
        let size =
            |size: &Operand| usize::try_from(size.int()?).map_err(|_| size.expected("a size"));
        let shape = sizes.items()?.iter().map(size).collect::<Result<_>>()?;
        let array = python::tensor(&Operand::new(values, span), Some(dtype))?.reshaped(shape);
        tensor(
            self.parser,
            name.into(),
            array.map_err(|error| error.or_at(span))?,
            span,
        )
    }

    /// `[label] outputs = domain.Operator <attributes> (inputs)`. The attributes may also come last.
    fn node(&mut self) -> Result<Value> {
        let first = self.next;
        if self.peek() == "[" {
            self.list("[]", Reader::name)?;
        }
        let mut outputs = vec![self.optional_name()?];
        while self.eat(",") {
            outputs.push(self.optional_name()?);
        }
        self.expect("=")?;
        let name = self.name()?;
        let (domain, operator) = name.rsplit_once('.').unwrap_or(("", name));
        let mut attributes = self.attributes()?;
        let inputs = self.list("()", Reader::optional_name)?;
        attributes.extend(self.attributes()?);
        let lists = [
            ("input", inputs),
            ("output", outputs),
            ("attribute", attributes),
        ];
        let values = lists
            .into_iter()
            .map(|(field, items)| (field, Value::tuple(items)));
        let span = self.place(first);
        Message::make(
            self.parser,
            "NodeProto",
            values
                .chain([("op_type", operator.into()), ("domain", domain.into())])
                .collect(),
            span,
        )
    }

    fn attributes(&mut self) -> Result<Vec<Value>> {
        if self.peek() != "<" {
            return Ok(Vec::new());
        }
        self.list("<>", |reader| {
            let (first, name) = (reader.next, reader.name()?);
            let is_float = reader.eat(":") && reader.name()?.starts_with("float");
            reader.expect("=")?;
            let item = |reader: &mut Self| match reader.attribute_value()? {
                Value::Int(whole) if is_float => Ok(Value::Float(whole as f64)),
                other => Ok(other),
            };
            let value = if reader.peek() == "[" {
                Value::tuple(reader.list("[]", item)?)
            } else {
                item(reader)?
            };
            let value = Operand::new(value, reader.place(first));
            attribute(reader.parser, name, &value)
        })
    }

    fn attribute_value(&mut self) -> Result<Value> {
        let first = self.next;
        if let Some((_, dtype)) = self.element_type() {
            self.next += 1;
            let sizes = Operand::new(self.sizes()?, self.span);
            let name = if matches!(self.peek(), "{" | "=") {
                ""
            } else {
                self.name()?
            };
            self.eat("=");
            return self.elements(name, dtype, &sizes, first);
        }
        if self.token(first + 1) != "(" {
            return self.literal();
        }
        // A graph holds nodes, whose attributes may be graphs again.
        let (text, start, span) = (self.text, self.start, self.span);
        let (tokens, next) = (&mut self.tokens, &mut self.next);
        self.parser.descend(span, |parser| {
            let mut inner = Reader {
                parser,
                text,
                tokens: std::mem::take(tokens),
                next: *next,
                start,
                span,
            };
            let graph = inner.graph();
            (*tokens, *next) = (inner.tokens, inner.next);
            graph
        })
    }
}
