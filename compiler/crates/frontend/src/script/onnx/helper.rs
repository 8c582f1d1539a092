//! `onnx.helper` and `onnx.numpy_helper`.

use tirlab_ir::{Attr, DType, Tensor};
use tirlab_source::{Result, Span, bail, unsupported};

use super::message::Message;
use crate::script::signature::plain;
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value, program, python};

/// What a model that names no operator set gets. ONNX's helper takes the newest that it has, and this is 1.19's.
pub(super) const NEWEST_OPSET: i64 = 24;

/// ONNX's number for each element type, its name in the textual syntax, and its type here.
pub(super) const ELEMENT_TYPES: [(i64, &str, DType); 13] = [
    (1, "float", DType::F32),
    (2, "uint8", DType::U8),
    (3, "int8", DType::I8),
    (4, "uint16", DType::U16),
    (5, "int16", DType::I16),
    (6, "int32", DType::I32),
    (7, "int64", DType::I64),
    (9, "bool", DType::BOOL),
    (10, "float16", DType::F16),
    (11, "double", DType::F64),
    (12, "uint32", DType::U32),
    (13, "uint64", DType::U64),
    (16, "bfloat16", DType::BF16),
];

macro_rules! constants {
    ($dialects:expr, $class:literal: $($name:ident = $value:literal),*) => {
        $($dialects.register_constant(concat!("onnx.", $class, ".", stringify!($name)), || Value::Int($value));)*
    };
}

const TYPE_TABLE: &str = "onnx.mapping";

pub(super) fn register(dialects: &mut Dialects) {
    constants!(dialects, "TensorProto": UNDEFINED = 0, FLOAT = 1, UINT8 = 2, INT8 = 3, UINT16 = 4, INT16 = 5, INT32 = 6,
        INT64 = 7, STRING = 8, BOOL = 9, FLOAT16 = 10, DOUBLE = 11, UINT32 = 12, UINT64 = 13, BFLOAT16 = 16);
    constants!(dialects, "AttributeProto": FLOAT = 1, INT = 2, STRING = 3, TENSOR = 4, GRAPH = 5, FLOATS = 6, INTS = 7, STRINGS = 8);
    dialects.register_alias("onnx.onnx_pb", "onnx");
    dialects.register_alias("onnx.TensorProto.DataType", "onnx.TensorProto");
    for name in [
        "onnx.mapping.NP_TYPE_TO_TENSOR_TYPE",
        "onnx.mapping.TENSOR_TYPE_TO_NP_TYPE",
    ] {
        dialects.register_constant(name, || Value::object(TYPE_TABLE, ()));
    }
    dialects.register_operator(TYPE_TABLE, Operator::Index, 0, |_, _, operands, _| {
        convert_type(&operands[1])
    });
    let help = "A part of an ONNX model.";
    dialects.register_family(
        "onnx.helper",
        ["np_dtype_to_tensor_dtype", "tensor_dtype_to_np_dtype"],
        "",
        |_, call| convert_type(&call.bind(1, ["dtype"])?[0]),
    );
    dialects.register_function("onnx.helper.make_node", help, make_node);
    dialects.register_function("onnx.helper.make_attribute", help, |parser, call| {
        let [key, value, ..] = call.bind(2, ["key", "value", "doc_string", "attr_type"])?;
        attribute(parser, &key.string()?, &value)
    });
    dialects.register_function("onnx.helper.make_graph", help, |parser, call| {
        let given = call.bind(
            4,
            [
                "nodes",
                "name",
                "inputs",
                "outputs",
                "initializer",
                "doc_string",
                "value_info",
            ],
        )?;
        let names = [
            "node",
            "name",
            "input",
            "output",
            "initializer",
            "doc_string",
            "value_info",
        ];
        copies(
            parser,
            "GraphProto",
            names.into_iter().zip(&given).collect(),
            call.span,
        )
    });
    dialects.register_family(
        "onnx.helper",
        ["make_model", "make_model_gen_version"],
        help,
        make_model,
    );
    dialects.register_family(
        "onnx.helper",
        ["make_opsetid", "make_operatorsetid"],
        help,
        |parser, call| {
            let [domain, version] = call.bind(2, ["domain", "version"])?;
            opset_id(parser, &domain.string()?, version.int()?, call.span)
        },
    );
    dialects.register_function(
        "onnx.helper.make_tensor_value_info",
        help,
        |parser, call| {
            let [name, element, shape, ..] = call.bind(
                3,
                [
                    "name",
                    "elem_type",
                    "shape",
                    "doc_string",
                    "shape_denotation",
                ],
            )?;
            value_info(parser, &name.string()?, element.int()?, &shape, call.span)
        },
    );
    dialects.register_function(
        "onnx.helper.make_empty_tensor_value_info",
        help,
        |parser, call| {
            copies(
                parser,
                "ValueInfoProto",
                vec![("name", &call.bind(1, ["name"])?[0])],
                call.span,
            )
        },
    );
    dialects.register_function(
        "onnx.helper.make_tensor_type_proto",
        help,
        |parser, call| {
            let [element, shape] = call.bind(2, ["elem_type", "shape"])?;
            tensor_type(parser, element.int()?, &shape, call.span)
        },
    );
    dialects.register_function("onnx.helper.make_value_info", help, |parser, call| {
        let [name, ty] = call.bind(2, ["name", "type_proto"])?;
        copies(
            parser,
            "ValueInfoProto",
            vec![("name", &name), ("type", &ty)],
            call.span,
        )
    });
    dialects.register_function("onnx.helper.make_tensor", help, make_tensor);
    dialects.register_function("onnx.numpy_helper.from_array", help, |parser, call| {
        let [array, name] = call
            .bind(1, ["tensor", "name"])
            .or_else(|_| call.bind(1, ["array", "name"]))
            .or_else(|_| call.bind(1, ["arr", "name"]))?;
        tensor(parser, name.value, python::tensor(&array, None)?, call.span)
    });
}

/// From ONNX's number to NumPy's name, or back.
fn convert_type(ty: &Operand) -> Result<Value> {
    match ty.value {
        Value::Int(_) => Ok(dtype_of(ty)?.to_string().into()),
        _ => Ok(number_of(ty.dtype()?, ty.span)?.into()),
    }
}

fn dtype_of(number: &Operand) -> Result<DType> {
    let value = number.int()?;
    match ELEMENT_TYPES.iter().find(|(known, ..)| *known == value) {
        Some((.., dtype)) => Ok(*dtype),
        None => unsupported!(number.span, "ONNX's element type {value}"),
    }
}

fn number_of(dtype: DType, span: Span) -> Result<i64> {
    match ELEMENT_TYPES.iter().find(|(.., known)| *known == dtype) {
        Some((number, ..)) => Ok(*number),
        None => unsupported!(span, "{dtype} in an ONNX model"),
    }
}

/// A message that holds copies of what it is given.
fn copies(
    parser: &mut Parser<'_>,
    kind: &'static str,
    given: Vec<(&str, &Operand)>,
    span: Span,
) -> Result<Value> {
    let values = given
        .into_iter()
        .map(|(name, operand)| Ok((name, Message::copy(parser, operand)?)));
    let values = values.collect::<Result<_>>()?;
    Message::make(parser, kind, values, span)
}

pub(super) fn opset_id(
    parser: &mut Parser<'_>,
    domain: &str,
    version: i64,
    span: Span,
) -> Result<Value> {
    Message::make(
        parser,
        "OperatorSetIdProto",
        vec![("domain", domain.into()), ("version", version.into())],
        span,
    )
}

fn make_model(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let graph = call
        .take("graph")
        .or_else(|| call.positional.first().cloned());
    let Some(graph) = graph else {
        bail!(call.span, "`{}` needs the argument `graph`", call.name())
    };
    let opsets = match call.take("opset_imports") {
        Some(opsets) => opsets,
        None => graph.with(Value::tuple([opset_id(
            parser,
            "",
            NEWEST_OPSET,
            call.span,
        )?])),
    };
    let mut given = vec![("graph", &graph), ("opset_import", &opsets)];
    given.extend(
        call.keywords
            .iter()
            .map(|(name, operand)| (&**name, operand)),
    );
    let model = copies(parser, "ModelProto", given, call.span)?;
    program::note_unfinished(parser, Operand::new(model.clone(), call.span));
    Ok(model)
}

fn make_node(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let names = [
        "op_type",
        "inputs",
        "outputs",
        "name",
        "doc_string",
        "domain",
    ];
    let (own, attributes): (Vec<_>, Vec<_>) = call
        .keywords
        .drain(..)
        .partition(|(name, _)| names.contains(&&**name));
    call.keywords = own;
    let given = call.bind(3, names)?.map(|operand| operand.value);
    let mut values: Vec<_> = ["op_type", "input", "output", "name", "doc_string", "domain"]
        .into_iter()
        .zip(given)
        .collect();
    let attributes = attributes
        .iter()
        .filter(|(_, value)| value.given().is_some());
    let attributes = attributes
        .map(|(name, value)| attribute(parser, name, value))
        .collect::<Result<Vec<_>>>()?;
    values.push(("attribute", Value::tuple(attributes)));
    Message::make(parser, "NodeProto", values, call.span)
}

/// An attribute whose type follows from its Python value.
pub(super) fn attribute(parser: &mut Parser<'_>, name: &str, given: &Operand) -> Result<Value> {
    let value = match &given.value {
        Value::Attr(_) => python_value(plain(given.attr()?)),
        _ => Message::copy(parser, given)?,
    };
    // Each field with its number in `AttributeProto.AttributeType`, alone and as a list.
    let kind_of = |value: &Value| match (value, value.as_object::<Message>().map(|it| it.kind)) {
        (Value::Bool(_) | Value::Int(_), _) => Some([("i", 2), ("ints", 7)]),
        (Value::Float(_), _) => Some([("f", 1), ("floats", 6)]),
        (Value::Str(_), _) => Some([("s", 3), ("strings", 8)]),
        (_, Some("TensorProto")) => Some([("t", 4), ("tensors", 9)]),
        (_, Some("GraphProto")) => Some([("g", 5), ("graphs", 10)]),
        _ => None,
    };
    let (value, found) = match value {
        Value::Tuple(items) => {
            let items: Vec<_> = items
                .iter()
                .map(|item| given.with(item.clone()))
                .map(|item| match item.value {
                    Value::Attr(_) => item.attr().map(plain).map(python_value),
                    other => Ok(other),
                })
                .collect::<Result<_>>()?;
            // One float makes a list of numbers floats, and an empty list is of integers.
            let telling = items
                .iter()
                .find(|item| matches!(item, Value::Float(_)))
                .or(items.first());
            let found = kind_of(telling.unwrap_or(&Value::Int(0))).map(|[_, list]| list);
            (Value::tuple(items), found)
        }
        one => (one.clone(), kind_of(&one).map(|[one, _]| one)),
    };
    let (field, number) = found
        .ok_or_else(|| given.expected("a number, a string, a tensor, a graph or a list of them"))?;
    Message::make(
        parser,
        "AttributeProto",
        vec![
            ("name", name.into()),
            (field, value),
            ("type", Value::Int(number)),
        ],
        given.span,
    )
}

fn python_value(attr: Attr) -> Value {
    match attr {
        Attr::Int(value) => value.into(),
        Attr::Float(value) => value.into(),
        Attr::List(items) => Value::tuple(items.into_iter().map(python_value)),
        other => other.into(),
    }
}

fn shape(parser: &mut Parser<'_>, sizes: &Operand, span: Span) -> Result<Value> {
    let Some(sizes) = sizes.given() else {
        return Ok(Value::None);
    };
    let sizes = match &sizes.value {
        Value::Attr(_) => sizes.with(python_value(plain(sizes.attr()?))),
        _ => sizes.clone(),
    };
    let dimension = |size: &Operand| {
        let field = if matches!(size.value, Value::Str(_)) {
            "dim_param"
        } else {
            "dim_value"
        };
        Message::make(parser, "Dimension", vec![(field, size.value.clone())], span)
    };
    let dimensions = sizes
        .items()?
        .iter()
        .map(dimension)
        .collect::<Result<Vec<_>>>()?;
    Message::make(
        parser,
        "TensorShapeProto",
        vec![("dim", Value::tuple(dimensions))],
        span,
    )
}

fn tensor_type(
    parser: &mut Parser<'_>,
    element: i64,
    sizes: &Operand,
    span: Span,
) -> Result<Value> {
    let values = vec![
        ("elem_type", element.into()),
        ("shape", shape(parser, sizes, span)?),
    ];
    let tensor = Message::make(parser, "Tensor", values, span)?;
    Message::make(parser, "TypeProto", vec![("tensor_type", tensor)], span)
}

/// `sizes` is `None` for a shape that is not known. A size is a number, a name or `None`.
pub(super) fn value_info(
    parser: &mut Parser<'_>,
    name: &str,
    element: i64,
    sizes: &Operand,
    span: Span,
) -> Result<Value> {
    let ty = tensor_type(parser, element, sizes, span)?;
    Message::make(
        parser,
        "ValueInfoProto",
        vec![("name", name.into()), ("type", ty)],
        span,
    )
}

/// Gives the input a new shape, if it has this name.
pub(super) fn reshape_if_named(
    parser: &mut Parser<'_>,
    input: &Operand,
    name: &str,
    sizes: &Operand,
) -> Result<()> {
    let info = Message::of(input, "ValueInfoProto")?;
    if *input.with(info.get("name")).string()? == *name {
        let ty = input.with(info.get("type"));
        let tensor = input.with(Message::of(&ty, "TypeProto")?.get("tensor_type"));
        Message::of(&tensor, "Tensor")?.set("shape", shape(parser, sizes, info.span)?);
    }
    Ok(())
}

pub(super) fn tensor(
    parser: &mut Parser<'_>,
    name: Value,
    array: Tensor,
    span: Span,
) -> Result<Value> {
    let dims = Value::tuple(array.shape().iter().map(|size| Value::Int(*size as i128)));
    let element = number_of(array.dtype(), span)?.into();
    let values = vec![
        ("name", name),
        ("dims", dims),
        ("data_type", element),
        ("raw_data", Attr::Tensor(array).into()),
    ];
    Message::make(parser, "TensorProto", values, span)
}

fn make_tensor(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [name, element, dims, values, raw] =
        call.bind(4, ["name", "data_type", "dims", "vals", "raw"])?;
    let sizes = plain(dims.attr()?).as_ints().and_then(|sizes| {
        sizes
            .into_iter()
            .map(|size| usize::try_from(size).ok())
            .collect()
    });
    let (dtype, sizes) = (
        dtype_of(&element)?,
        sizes.ok_or_else(|| dims.expected("a list of sizes"))?,
    );
    let array = python::tensor(&values, if raw.flag()? { None } else { Some(dtype) })?;
    let array = Tensor::new(dtype, sizes, array.bytes().to_vec())
        .map_err(|error| error.or_at(values.span))?;
    tensor(parser, name.value, array, call.span)
}
