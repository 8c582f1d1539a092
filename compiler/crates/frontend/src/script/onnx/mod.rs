//! The `onnx` dialect: models that a script puts together with `onnx.helper` or `onnx.parser`.
//!
//! They are encoded as ONNX's own format and go through the one importer, which points at the script's lines.

mod helper;
mod message;
mod text;

use tirlab_ir::Map;
use tirlab_source::{Diagnostics, Result, Span, unsupported};

use self::message::{Encoder, MESSAGE, Message};
use super::{Arguments, Dialects, Operand, Parser, Value, program};
use crate::onnx::Places;

/// The models that the script has saved, by their paths.
#[derive(Default)]
struct Files(Map<tirlab_ir::Name, Value>);

pub(super) fn register(dialects: &mut Dialects) {
    message::register(dialects);
    helper::register(dialects);
    text::register(dialects);
    for alias in ["R.frontend.onnx.onnx_frontend", "R.frontend.onnx"] {
        dialects.register_alias(alias, "R.frontend");
    }
    dialects.register_function(
        "R.frontend.from_onnx",
        "Imports an ONNX model.",
        |parser, call| {
            // The weights stay in the program, which then needs only the model's own inputs.
            let [model, shapes, _, opset, ..] = call.bind(
                1,
                [
                    "model",
                    "shape_dict",
                    "dtype_dict",
                    "opset",
                    "keep_params_in_input",
                    "sanitize_input_names",
                ],
            )?;
            import(parser, &model, &shapes, &opset, call.span)
        },
    );
    dialects.register_function(
        "relay.frontend.from_onnx",
        "Imports an ONNX model.",
        |parser, mut call| {
            call.ignore(&["convert_config", "export_node_renamed_model_path"]);
            let [model, shapes, _, opset, _] =
                call.bind(1, ["model", "shape", "dtype", "opset", "freeze_params"])?;
            Ok(Value::tuple([
                import(parser, &model, &shapes, &opset, call.span)?,
                parser.dict(Vec::new())?,
            ]))
        },
    );
    dialects.register_function(
        "R.frontend.detach_params",
        "The module, which keeps its weights.",
        |parser, call| {
            let none = parser.list(Vec::new());
            Ok(Value::tuple([
                call.bind(1, ["mod"])?[0].value.clone(),
                parser.dict(vec![("main".into(), none)])?,
            ]))
        },
    );
    // The importer checks the model and infers its shapes.
    dialects.register_family(
        "onnx",
        [
            "checker.check_model",
            "checker.check_graph",
            "checker.check_node",
        ],
        "",
        |_, _| Ok(Value::None),
    );
    dialects.register_function("onnx.shape_inference.infer_shapes", "", |_, call| {
        first(&call)
    });
    dialects.register_family(
        "onnx",
        ["helper.printable_graph", "printer.to_text"],
        "",
        |_, call| unsupported!(call.span, "the text of an ONNX model"),
    );
    dialects.define_member(
        "onnx",
        "save",
        super::dispatch::Function::new(super::dispatch::Passing::Unknown, save),
    );
    dialects.register_alias("onnx.save_model", "onnx.save");
    dialects.register_family("onnx", ["load", "load_model"], "", |parser, call| {
        let path = call.bind(1, ["f"])?[0].string()?;
        parser
            .state::<Files>()
            .0
            .get(&path)
            .cloned()
            .ok_or_else(|| {
                tirlab_source::Diagnostic::unsupported(
                    call.span,
                    format_args!("reading the file {path:?} from a script"),
                )
                .with_help("open the model itself")
            })
    });
    dialects.register_query(MESSAGE, "__program__", |parser, call| {
        let [model, shapes, opset] = call.bind(1, ["self", "shapes", "opset"])?;
        import(parser, &model, &shapes, &opset, call.span)
    });
    dialects.register_query(MESSAGE, "SerializeToString", |_, call| first(&call));
    dialects.register_function("onnx.load_from_string", "", |_, call| first(&call));
    dialects.register_alias("onnx.load_model_from_string", "onnx.load_from_string");
}

fn first(call: &Arguments) -> Result<Value> {
    match call.operands().next() {
        Some(first) => Ok(first.value.clone()),
        None => tirlab_source::bail!(call.span, "`{}` needs a model", call.name()),
    }
}

/// No file is written. A model that is saved under a known path can be loaded again.
fn save(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    if let [
        model,
        Operand {
            value: Value::Str(path),
            ..
        },
        ..,
    ] = &call.positional[..]
    {
        let copy = Message::copy(parser, model).unwrap_or_else(Value::Failed);
        parser.state::<Files>().0.insert(path.clone(), copy);
    }
    Ok(Value::None)
}

fn import(
    parser: &mut Parser<'_>,
    model: &Operand,
    shapes: &Operand,
    opset: &Operand,
    span: Span,
) -> Result<Value> {
    let model = model.with(Message::copy(parser, model)?);
    let graph = model.with(Message::of(&model, "ModelProto")?.get("graph"));
    let mut items = |field: &str| {
        let list = graph.with(Message::of(&graph, "GraphProto")?.get(field));
        parser.freeze(&list)?.items()
    };
    let [inputs, initializers, nodes, outputs] =
        ["input", "initializer", "node", "output"].map(&mut items);
    let inputs = inputs?;
    for (name, shape) in shapes.given().map_or(Ok(Vec::new()), Operand::entries)? {
        for input in &inputs {
            helper::reshape_if_named(parser, input, &name.string()?, &shape)?;
        }
    }
    if opset.given().is_some() {
        let version = helper::opset_id(parser, "", opset.int()?, span)?;
        Message::of(&model, "ModelProto")?.set("opset_import", Value::tuple([version]));
    }

    let spans = |items: Vec<Operand>| {
        items
            .iter()
            .map(|item| item.value.as_object::<Message>().map_or(span, |it| it.span))
            .collect()
    };
    let header = Message::of(&graph, "GraphProto")?.span;
    let places = Places {
        header,
        inputs: spans(inputs),
        initializers: spans(initializers?),
        nodes: spans(nodes?),
        outputs: spans(outputs?),
    };
    let mut bytes = Vec::new();
    Encoder(parser).message(&model, "ModelProto", &mut bytes)?;
    let mut diagnostics = Diagnostics::default();
    let module = crate::onnx::import_built(bytes.into(), places, &mut diagnostics);
    if let Some(error) = diagnostics.first_error() {
        return Err(error.clone().or_at(span));
    }
    diagnostics
        .into_iter()
        .for_each(|warning| parser.report(warning));
    Ok(program::module(
        parser,
        "ONNX model",
        module.unwrap_or_default(),
        span,
    ))
}
