//! The messages of `onnx.proto` as objects that a script can read and change, and their encoding.

use std::cell::RefCell;

use prost::encoding::{WireType, encode_key, encode_varint};

use tirlab_ir::{Attr, Map};
use tirlab_source::{Result, Span, bail};

use crate::script::{Dialects, Operand, Operator, Parser, Value};

pub(super) const MESSAGE: &str = "onnx message";

#[derive(Clone, Copy)]
enum Kind {
    Int,
    Float,
    Double,
    /// A string or bytes.
    Text,
    Message(&'static str),
}

/// A field's name, its number in `onnx.proto`, what it holds, and whether it is a list.
type Field = (&'static str, u32, Kind, bool);

fn fields(kind: &str) -> &'static [Field] {
    use Kind::*;
    match kind {
        "ModelProto" => &[
            ("ir_version", 1, Int, false),
            ("producer_name", 2, Text, false),
            ("producer_version", 3, Text, false),
            ("domain", 4, Text, false),
            ("model_version", 5, Int, false),
            ("doc_string", 6, Text, false),
            ("graph", 7, Message("GraphProto"), false),
            ("opset_import", 8, Message("OperatorSetIdProto"), true),
            ("functions", 25, Message("FunctionProto"), true),
        ],
        "OperatorSetIdProto" => &[("domain", 1, Text, false), ("version", 2, Int, false)],
        "FunctionProto" => &[
            ("name", 1, Text, false),
            ("input", 4, Text, true),
            ("output", 5, Text, true),
            ("attribute", 6, Text, true),
            ("node", 7, Message("NodeProto"), true),
            ("doc_string", 8, Text, false),
            ("opset_import", 9, Message("OperatorSetIdProto"), true),
            ("domain", 10, Text, false),
        ],
        "GraphProto" => &[
            ("node", 1, Message("NodeProto"), true),
            ("name", 2, Text, false),
            ("initializer", 5, Message("TensorProto"), true),
            ("doc_string", 10, Text, false),
            ("input", 11, Message("ValueInfoProto"), true),
            ("output", 12, Message("ValueInfoProto"), true),
            ("value_info", 13, Message("ValueInfoProto"), true),
        ],
        "NodeProto" => &[
            ("input", 1, Text, true),
            ("output", 2, Text, true),
            ("name", 3, Text, false),
            ("op_type", 4, Text, false),
            ("attribute", 5, Message("AttributeProto"), true),
            ("doc_string", 6, Text, false),
            ("domain", 7, Text, false),
        ],
        "AttributeProto" => &[
            ("name", 1, Text, false),
            ("f", 2, Float, false),
            ("i", 3, Int, false),
            ("s", 4, Text, false),
            ("t", 5, Message("TensorProto"), false),
            ("g", 6, Message("GraphProto"), false),
            ("floats", 7, Float, true),
            ("ints", 8, Int, true),
            ("strings", 9, Text, true),
            ("tensors", 10, Message("TensorProto"), true),
            ("graphs", 11, Message("GraphProto"), true),
            ("doc_string", 13, Text, false),
            ("type", 20, Int, false),
        ],
        "TensorProto" => &[
            ("dims", 1, Int, true),
            ("data_type", 2, Int, false),
            ("float_data", 4, Float, true),
            ("int32_data", 5, Int, true),
            ("int64_data", 7, Int, true),
            ("name", 8, Text, false),
            ("raw_data", 9, Text, false),
            ("double_data", 10, Double, true),
        ],
        "ValueInfoProto" => &[
            ("name", 1, Text, false),
            ("type", 2, Message("TypeProto"), false),
            ("doc_string", 3, Text, false),
        ],
        "TypeProto" => &[("tensor_type", 1, Message("Tensor"), false)],
        "Tensor" => &[
            ("elem_type", 1, Int, false),
            ("shape", 2, Message("TensorShapeProto"), false),
        ],
        "TensorShapeProto" => &[("dim", 1, Message("Dimension"), true)],
        "Dimension" => &[("dim_value", 1, Int, false), ("dim_param", 2, Text, false)],
        _ => &[],
    }
}

pub(super) struct Message {
    pub(super) kind: &'static str,
    values: RefCell<Map<&'static str, Value>>,
    /// Where the script made it.
    pub(super) span: Span,
}

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_operator(MESSAGE, Operator::Attribute, 0, |_, _, operands, span| {
        let (message, name) = (any_message(&operands[0])?, operands[1].string()?);
        Ok(match (message.get(&name), message.field(&name, span)?.2) {
            (Value::None, Kind::Int) => Value::Int(0),
            (Value::None, Kind::Float | Kind::Double) => Value::Float(0.0),
            (Value::None, Kind::Text) => "".into(),
            (value, _) => value,
        })
    });
    dialects.register_method(MESSAGE, "__setattr__", |_, call| {
        let [own, name, value] = call.bind(3, ["self", "name", "value"])?;
        let message = any_message(&own)?;
        let (name, ..) = message.field(&name.string()?, call.span)?;
        // A dimension is a number or a name, and setting one clears the other.
        if message.kind == "Dimension" {
            message.values.take();
        }
        message.set(name, value.value);
        Ok(Value::None)
    });
    dialects.register_query(MESSAGE, "HasField", |_, call| {
        let [own, name] = call.bind(2, ["self", "name"])?;
        Ok(Value::Bool(!matches!(
            any_message(&own)?.get(&name.string()?),
            Value::None
        )))
    });
    dialects.register_family(
        "onnx",
        ["OperatorSetIdProto", "TensorProto"],
        "",
        |parser, call| {
            let kind = if call.member() == "TensorProto" {
                "TensorProto"
            } else {
                "OperatorSetIdProto"
            };
            let values = call
                .keywords
                .iter()
                .map(|(name, value)| (&**name, value.value.clone()));
            Message::make(parser, kind, values.collect(), call.span)
        },
    );
}

fn any_message(operand: &Operand) -> Result<&Message> {
    operand.check_known()?;
    operand
        .value
        .as_object()
        .ok_or_else(|| operand.expected("a part of an ONNX model"))
}

impl Message {
    /// A message with these fields, of which any that is `None` is left unset. Lists are the script's to change.
    pub(super) fn make(
        parser: &mut Parser<'_>,
        kind: &'static str,
        given: Vec<(&str, Value)>,
        span: Span,
    ) -> Result<Value> {
        let message = Message {
            kind,
            values: RefCell::default(),
            span,
        };
        for (name, value) in given {
            message.set(message.field(name, span)?.0, value);
        }
        for (name, ..) in fields(kind).iter().filter(|(.., is_list)| *is_list) {
            let given = Operand::new(message.get(name), span);
            let items = given
                .given()
                .map_or(Ok(Vec::new()), |given| parser.iterate(given))?;
            message.set(
                name,
                parser.list(items.into_iter().map(|item| item.value).collect()),
            );
        }
        Ok(parser.mutable(MESSAGE, message))
    }

    /// A copy at every depth. As in protobuf, what is put into a message is not changed through the original.
    pub(super) fn copy(parser: &mut Parser<'_>, original: &Operand) -> Result<Value> {
        let original = parser.freeze(original)?;
        parser.descend(original.span, |parser| {
            match (&original.value, original.value.as_object::<Message>()) {
                (Value::Tuple(_), _) => {
                    let items = original
                        .items()?
                        .iter()
                        .map(|item| Message::copy(parser, item))
                        .collect::<Result<Vec<_>>>()?;
                    Ok(Value::tuple(items))
                }
                (_, Some(message)) => {
                    let mut values: Vec<_> = message.values.borrow().clone().into_iter().collect();
                    for (_, value) in &mut values {
                        *value = Message::copy(parser, &original.with(value.clone()))?;
                    }
                    Message::make(parser, message.kind, values, message.span)
                }
                (other, None) => Ok(other.clone()),
            }
        })
    }

    pub(super) fn of<'o>(operand: &'o Operand, kind: &str) -> Result<&'o Message> {
        match any_message(operand)? {
            message if message.kind == kind => Ok(message),
            other => bail!(operand.span, "expected a `{kind}`, got a `{}`", other.kind),
        }
    }

    fn field(&self, name: &str, span: Span) -> Result<Field> {
        match fields(self.kind).iter().find(|field| field.0 == name) {
            Some(field) => Ok(*field),
            None => tirlab_source::unsupported!(span, "the field `{name}` of a `{}`", self.kind),
        }
    }

    pub(super) fn get(&self, name: &str) -> Value {
        self.values
            .borrow()
            .get(name)
            .cloned()
            .unwrap_or(Value::None)
    }

    pub(super) fn set(&self, name: &'static str, value: Value) {
        self.values.borrow_mut().insert(name, value);
    }
}

pub(super) struct Encoder<'p, 'a>(pub(super) &'p mut Parser<'a>);

impl Encoder<'_, '_> {
    pub(super) fn message(
        &mut self,
        operand: &Operand,
        kind: &str,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let message = Message::of(operand, kind)?;
        for (name, number, kind, is_list) in fields(kind) {
            let value = self
                .0
                .freeze(&Operand::new(message.get(name), message.span))?;
            let items = match value.given() {
                Some(list) if *is_list => list.items()?,
                one => one.cloned().into_iter().collect(),
            };
            for item in items {
                self.0.descend(item.span, |parser| {
                    Encoder(parser).field(*number, *kind, &item, out)
                })?;
            }
        }
        Ok(())
    }

    fn field(&mut self, number: u32, kind: Kind, value: &Operand, out: &mut Vec<u8>) -> Result<()> {
        let float = || {
            crate::script::signature::plain(value.attr()?)
                .as_float()
                .ok_or_else(|| value.expected("a number"))
        };
        let mut inner = Vec::new();
        match (kind, &value.value) {
            (Kind::Int, _) => {
                encode_key(number, WireType::Varint, out);
                encode_varint(value.int()? as u64, out);
            }
            (Kind::Float, _) => prost::encoding::float::encode(number, &(float()? as f32), out),
            (Kind::Double, _) => prost::encoding::double::encode(number, &float()?, out),
            (Kind::Text, Value::Attr(attr)) if let Attr::Tensor(array) = &**attr => {
                delimited(number, array.bytes(), out)
            }
            (Kind::Text, _) => delimited(number, value.string()?.as_bytes(), out),
            (Kind::Message(kind), _) => {
                self.message(value, kind, &mut inner)?;
                delimited(number, &inner, out);
            }
        }
        Ok(())
    }
}

fn delimited(number: u32, bytes: &[u8], out: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}
