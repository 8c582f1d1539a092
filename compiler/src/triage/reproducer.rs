//! A script for TVM 0.27 that runs a program on given inputs, and expects the right results.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use tirlab_ir::graph::Type;
use tirlab_ir::print::{self, PrintOptions};
use tirlab_ir::{Func, Scalar, Tensor, join, tuple};
use tirlab_source::Result;

use super::compare::Tolerance;
use super::verdict::Reference;
use crate::exchange::npz;
use crate::pipeline::Signature;

/// A longer array goes into the script as base64, not as numbers to read.
const WRITTEN_OUT: usize = 256;

pub(super) fn script(reference: &Reference, expected: &[Tensor]) -> Result<String> {
    let options = PrintOptions {
        constants: true,
        ..PrintOptions::default()
    };
    let text = print::script(&reference.module, &options).text;
    let source = if text.contains("'''") {
        quoted(&text)
    } else {
        format!("r'''\n{text}'''")
    };
    let mut script =
        format!("import numpy as np\nimport tvm\n\nmod = tvm.script.from_source({source})\n\n");
    for (name, arrays) in [("inputs", &reference.inputs[..]), ("expected", expected)] {
        script += &format!("{name} = [\n");
        for array in arrays {
            script += &format!("    {},\n", numpy_array(array)?);
        }
        script += "]\n";
    }
    script += &call(reference)?;
    for (index, result) in expected.iter().enumerate() {
        script += &assertion(index, result);
    }
    if script.contains("base64.") {
        script.insert_str(0, "import base64\nimport io\n\n");
    }
    Ok(script)
}

/// A JSON string is also a Python string.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The lines that compile the module, call its entry and leave the results in `actual`.
fn call(reference: &Reference) -> Result<String> {
    let (entry, function) = reference.module.entry(Some(&reference.entry))?;
    let (signature, entry) = (Signature::of(function)?, quoted(entry));
    let slots = signature.slots().iter().enumerate();
    let mut leaves = slots.map(|(index, slot)| slot.tvm_argument(&format!("inputs[{index}]")));
    Ok(match function {
        Func::Prim(_) => format!(
            "\nargs = [{}]\ntvm.compile(mod, \"llvm\").jit()[{entry}](*args)\nactual = [a.numpy() for a in args if hasattr(a, \"numpy\")]\n",
            join(leaves)
        ),
        Func::Graph(function) => {
            let types = function.params.iter();
            let types = types.filter_map(|param| function.param_type(param));
            let args = join(types.map(|ty| nested(ty, &mut leaves)));
            format!("\nargs = [{args}]\n{RUN_GRAPH}actual = leaves(vm[{entry}](*args))\n")
        }
    })
}

fn assertion(index: usize, expected: &Tensor) -> String {
    let pair = format!("actual[{index}], expected[{index}]");
    if !expected.dtype().is_float() {
        return format!("np.testing.assert_array_equal({pair})\n");
    }
    let Tolerance { relative, absolute } = Tolerance::of(expected);
    format!("np.testing.assert_allclose({pair}, rtol={relative:e}, atol={absolute:.1e})\n")
}

const RUN_GRAPH: &str = r#"vm = tvm.relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())

def leaves(value):
    if hasattr(value, "numpy"):
        return [value.numpy()]
    if isinstance(value, (int, float, tvm.runtime.ShapeTuple)):
        return [np.array(value)]
    return [leaf for field in value for leaf in leaves(field)]

"#;

fn nested(ty: &Type, leaves: &mut impl Iterator<Item = String>) -> String {
    match ty {
        Type::Tuple(fields) => tuple(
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
