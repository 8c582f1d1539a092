//! A report that can be pasted into TVM's issue tracker as it is.

use std::fmt::Write;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use super::compare::{scale, tolerance};
use super::{Outcome, Verdicts};
use crate::exchange::link::Link;
use crate::exchange::npz;
use crate::pipeline::{Options, Signature};
use tirlab_ir::print::{self, PrintOptions};
use tirlab_ir::{Func, Module, Scalar, Tensor, join, tuple};
use tirlab_source::{Result, Span, bail};

/// A longer array goes into the script as base64, not as numbers to read.
const WRITTEN_OUT: usize = 256;

/// Markdown with a script for TVM 0.27 that runs the reference's program and expects the reference's results.
///
/// `base` is where the playground is served.
pub(crate) fn bug_report(verdicts: &Verdicts, base: &str) -> Result<String> {
    let Some((module, entry, inputs)) = &verdicts.reference else {
        bail!(
            Span::NONE,
            "no stage ran to its end, so there is no expected result to report"
        );
    };
    let options = Options {
        entry: Some(entry.clone()).filter(|entry| entry != "main"),
        ..Options::default()
    };
    let text = print::script(
        module,
        &PrintOptions {
            constants: true,
            ..PrintOptions::default()
        },
    )
    .text;
    let mut report = String::from("### What happens\n\n");
    match verdicts.first_bad() {
        Some((stage, fault)) => {
            let statement = fault.statement.as_ref().map_or(String::new(), |statement| {
                format!("\nwritten by: {statement}")
            });
            report += &fenced(
                "text",
                &format!("first bad stage: {stage}\n{}{statement}", fault.message),
            );
        }
        None => {
            let compared = verdicts
                .stages
                .iter()
                .filter(|stage| matches!(stage.outcome, Outcome::Passed))
                .count();
            let _ = writeln!(
                report,
                "None of the {compared} stages that were compared changes the result on these inputs."
            );
        }
    }
    for (title, results) in [
        ("Expected", &verdicts.expected),
        ("Actual", &verdicts.actual),
    ] {
        if !results.is_empty() {
            let lines: Vec<String> = results
                .iter()
                .enumerate()
                .map(|(index, result)| format!("result {index}: {result:?}"))
                .collect();
            let _ = write!(
                report,
                "\n### {title}\n\n{}",
                fenced("text", &lines.join("\n"))
            );
        }
    }
    let script = script(&text, module, &options, inputs, &verdicts.expected)?;
    let _ = write!(
        report,
        "\n### Steps to reproduce\n\n{}",
        fenced("python", &script)
    );
    let version = env!("CARGO_PKG_VERSION");
    let _ = writeln!(
        report,
        "\n### Versions\n\nThe script is for Apache TVM 0.27. Expected values are from the reference interpreter of tirlab {version}."
    );
    if let Ok(fragment) = Link::new(text, options).to_fragment() {
        let base = base
            .split('#')
            .next()
            .unwrap_or_default()
            .replace(['<', '>', ' ', '\n'], "");
        let _ = writeln!(report, "\n[Open it in tirlab](<{base}#{fragment}>)");
    }
    Ok(report)
}

/// A fence longer than any run of backticks in `text`, so that nothing in it can end the block.
fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(
        text.split(|c| c != '`')
            .map(str::len)
            .max()
            .unwrap_or(0)
            .max(2)
            + 1,
    );
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_end())
}

fn script(
    text: &str,
    module: &Module,
    options: &Options,
    inputs: &[Tensor],
    expected: &[Tensor],
) -> Result<String> {
    let (entry, function) = module.entry(options.entry.as_deref())?;
    // A JSON string is also a Python string.
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let source = if text.contains("'''") {
        quoted(text)
    } else {
        format!("r'''\n{text}'''")
    };
    let mut script = format!(
        "import base64\nimport io\n\nimport numpy as np\nimport tvm\n\nmod = tvm.script.from_source({source})\n\n"
    );
    for (name, arrays) in [("inputs", inputs), ("expected", expected)] {
        let _ = writeln!(script, "{name} = [");
        for array in arrays {
            let _ = writeln!(script, "    {},", numpy_array(array)?);
        }
        script += "]\n";
    }
    let signature = Signature::of(function)?;
    let mut leaves = signature
        .slots()
        .iter()
        .enumerate()
        .map(|(index, slot)| slot.tvm_argument(&format!("inputs[{index}]")));
    let entry = quoted(entry);
    let _ = match function {
        Func::Prim(_) => write!(
            script,
            "\nargs = [{}]\ntvm.compile(mod, \"llvm\").jit()[{entry}](*args)\nactual = [a.numpy() for a in args if hasattr(a, \"numpy\")]\n",
            join(leaves)
        ),
        Func::Graph(function) => {
            let args = function
                .params
                .iter()
                .filter_map(|param| Some(nested(function.param_type(param)?, &mut leaves)));
            write!(
                script,
                "\nargs = [{}]\n{RUN_GRAPH}actual = leaves(vm[{entry}](*args))\n",
                join(args)
            )
        }
    };
    for (index, result) in expected.iter().enumerate() {
        let (relative, absolute) = tolerance(result.dtype());
        let (pair, absolute) = (
            format!("actual[{index}], expected[{index}]"),
            absolute * scale(result),
        );
        let _ = match result.dtype().is_float() {
            true => writeln!(
                script,
                "np.testing.assert_allclose({pair}, rtol={relative:e}, atol={absolute:.1e})"
            ),
            false => writeln!(script, "np.testing.assert_array_equal({pair})"),
        };
    }
    Ok(if script.contains("base64.") {
        script
    } else {
        script.replacen("import base64\nimport io\n\n", "", 1)
    })
}

const RUN_GRAPH: &str = r#"vm = tvm.relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())

def leaves(value):
    if hasattr(value, "numpy"):
        return [value.numpy()]
    if isinstance(value, (int, float, tvm.runtime.ShapeTuple)):
        return [np.array(value)]
    return [leaf for field in value for leaf in leaves(field)]

"#;

fn nested(ty: &tirlab_ir::graph::Type, leaves: &mut impl Iterator<Item = String>) -> String {
    match ty {
        tirlab_ir::graph::Type::Tuple(fields) => tuple(
            &fields
                .iter()
                .map(|field| nested(field, leaves))
                .collect::<Vec<_>>(),
        ),
        _ => leaves.next().unwrap_or_default(),
    }
}

fn numpy_array(array: &Tensor) -> Result<String> {
    if array.len() > WRITTEN_OUT {
        let blob = STANDARD.encode(npz::write(std::slice::from_ref(array))?);
        return Ok(format!(
            "np.load(io.BytesIO(base64.b64decode(\"{blob}\")))[\"arr_0\"]"
        ));
    }
    let dtype = array.dtype().element();
    let number = |value: Scalar| {
        value
            .display(dtype)
            .replace("nan", "np.nan")
            .replace("inf", "np.inf")
    };
    let reshape = if array.shape().len() == 1 {
        String::new()
    } else {
        format!(".reshape({})", tuple(array.shape()))
    };
    Ok(format!(
        "np.array([{}], \"{dtype}\"){reshape}",
        join(array.scalars().map(number))
    ))
}
