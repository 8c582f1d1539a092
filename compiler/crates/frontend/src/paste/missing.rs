//! Says why a text has no program that tirlab can read, and how to get one.

use crate::script::Evaluation;
use tirlab_source::{Diagnostic, Span};

const PRINT_SCRIPT: &str = "print(mod.script(show_meta=True))";
const PRINT_RELAY: &str = "print(mod.astext(show_meta_data=True))";

/// Each framework's module and name, and its way to ONNX.
const FRAMEWORKS: [(&str, &str, &str); 9] = [
    (
        "torch",
        "PyTorch",
        "torch.onnx.export(model, inputs, \"model.onnx\")",
    ),
    (
        "torchvision",
        "PyTorch",
        "torch.onnx.export(model, inputs, \"model.onnx\")",
    ),
    (
        "tflite",
        "TensorFlow Lite",
        "python -m tf2onnx.convert --tflite model.tflite --output model.onnx",
    ),
    (
        "tensorflow",
        "TensorFlow",
        "python -m tf2onnx.convert --saved-model DIR --output model.onnx",
    ),
    (
        "keras",
        "Keras",
        "model.export(\"model.onnx\", format=\"onnx\")",
    ),
    (
        "paddle",
        "PaddlePaddle",
        "paddle.onnx.export(model, \"model\", input_spec=specs)",
    ),
    (
        "mxnet",
        "MXNet",
        "mxnet.onnx.export_model(symbol, params, shapes, types, \"model.onnx\")",
    ),
    ("jax", "JAX", ""),
    ("oneflow", "OneFlow", ""),
];

/// Languages that look like TVMScript: each one's module and name, and a spelling that only it has.
const DIALECTS: [(&str, &str, &str); 2] = [
    ("tilelang", "TileLang", "T.Kernel("),
    ("triton", "Triton", "@triton.jit"),
];

/// The first names of calls that build a program.
const BUILDERS: [&str; 9] = [
    "te.", "topi.", "relax.", "relay.", "bb.", "helper.", "onnx.", "nn.", "tir.",
];

/// Whether the text has any sign of a program, so that a syntax error in it is worth reporting.
pub(super) fn is_tvm_code(text: &str) -> bool {
    let signs = [
        "prim_func",
        "ir_module",
        "R.function",
        "te.compute(",
        "BlockBuilder(",
        "relay.var(",
        "make_node(",
    ];
    signs.iter().any(|sign| text.contains(sign))
}

/// The place at which `text` imports `module`.
fn import_of(text: &str, module: &str) -> Option<Span> {
    ["import ", "from "].into_iter().find_map(|keyword| {
        let written = format!("{keyword}{module}");
        let is_whole = |start: &usize| {
            let (before, after) = (&text[..*start], &text[start + written.len()..]);
            let starts_line = before.trim_end_matches(' ').ends_with('\n') || before.is_empty();
            starts_line
                && !after.starts_with(|letter: char| letter.is_alphanumeric() || letter == '_')
        };
        let start = text
            .match_indices(&written)
            .map(|(start, _)| start)
            .find(is_whole)?;
        Some(Span::new(start..start + written.len()))
    })
}

/// The error for a text in a language that tirlab lacks, if it is in one.
pub(crate) fn foreign_dialect(text: &str) -> Option<Diagnostic> {
    DIALECTS.iter().find_map(|(module, name, spelling)| {
        let start = text.find(spelling);
        let span = start.map(|start| Span::new(start..start + spelling.len() - 1));
        let span = span.or_else(|| import_of(text, module))?;
        let error = Diagnostic::unsupported(
            span,
            format_args!("{name}, which is a language of its own,"),
        );
        Some(error.with_help("tirlab reads TVM's own TVMScript, Relay text and ONNX"))
    })
}

/// The error for a script that gets its model from a framework, if it does.
fn framework(text: &str) -> Option<Diagnostic> {
    let imported = |(module, name, export)| Some((import_of(text, module)?, name, export));
    let (span, name, export): (_, &str, &str) = FRAMEWORKS.into_iter().find_map(imported)?;
    let print = if text.contains("relay.frontend") {
        PRINT_RELAY
    } else {
        PRINT_SCRIPT
    };
    let error = Diagnostic::invalid(
        span,
        format!("no program found: this script needs {name}, which tirlab cannot run"),
    )
    .with_help(format!(
        "run it with TVM, and paste what this prints after the import: {print}"
    ));
    Some(match export {
        "" => error,
        _ => error.with_help(format!(
            "or export the model to ONNX, and open that file: {export}"
        )),
    })
}

/// The error for a script that made no program. `cause` is why what it compiles is unknown, if it compiles anything.
pub(crate) fn no_program(
    text: &str,
    evaluation: &Evaluation,
    cause: Option<&Diagnostic>,
) -> Diagnostic {
    let builds = |span: Span| {
        let statement = text.get(span.range()).unwrap_or_default();
        let mut words =
            statement.split(|letter: char| !letter.is_alphanumeric() && !"._".contains(letter));
        words.any(|word| {
            BUILDERS
                .iter()
                .any(|builder| word.trim_start_matches("tvm.").starts_with(builder))
        })
    };
    let skipped = evaluation.skipped.iter().chain(&evaluation.stopped);
    let cause = cause.or_else(|| {
        skipped
            .clone()
            .find(|(span, _)| builds(**span))
            .map(|(_, cause)| cause)
    });
    let is_own_fault = cause.is_some_and(|cause| {
        cause.kind() == tirlab_source::DiagnosticKind::Invalid && builds(cause.span())
    });
    if let Some(error) = foreign_dialect(text) {
        return error;
    }
    if !is_own_fault && let Some(error) = framework(text) {
        return error;
    }
    let raised = || {
        skipped.clone().map(|(_, cause)| cause).find(|cause| {
            text.get(cause.span().range())
                .is_some_and(|it| it.starts_with("assert") || it.starts_with("raise"))
        })
    };
    let print = if text.contains("relay.") {
        PRINT_RELAY
    } else {
        PRINT_SCRIPT
    };
    let cause = match cause {
        None if is_tvm_code(text) => raised(),
        cause => cause,
    };
    match cause {
        Some(cause) if cause.setting().is_some() => cause.clone(),
        Some(cause) if text.get(cause.span().range()).is_some_and(|call| call.contains("onnx.load")) => {
            cause.clone().with_help("a script reads no files here: open the ONNX file itself")
        }
        Some(cause) => cause.clone().with_help(format!("if TVM runs the script, paste what this prints there: {print}")),
        None => Diagnostic::invalid(Span::NONE, "no program found: expected TVMScript, Relay text, an ONNX model or a script that builds one")
            .with_help("TVMScript starts with `@I.ir_module`, `@T.prim_func` or `@R.function`, and Relay with `def @main`")
            .with_help(format!("in TVM, this prints a module: {print}")),
    }
}
