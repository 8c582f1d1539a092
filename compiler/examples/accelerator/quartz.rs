//! Quartz, an imaginary accelerator that does a convolution with its bias and ReLU in one call.

use tirlab::ir::tir::{Buffer, Callee, Expr, ExprKind, PrimFunc, Stmt, StmtKind};
use tirlab::ir::{Attr, Attrs, DType, Module};
use tirlab::passes::Pass;
use tirlab::pattern::{Match, NamedPattern, is_op, wildcard};
use tirlab::source::{Diagnostic, Result};
use tirlab::target::{Backend, CodeGenerator, Phase};

const INSTRUCTION: &str = "quartz_conv2d_relu";

pub struct Quartz;

impl Backend for Quartz {
    fn name(&self) -> &str {
        "quartz"
    }

    fn attributes(&self) -> Vec<(String, Attr)> {
        vec![("max_window".to_owned(), Attr::Int(5))]
    }

    fn patterns(&self, attributes: &Attrs) -> Result<Vec<NamedPattern>> {
        let max_window = attributes
            .get("max_window")
            .and_then(Attr::as_int)
            .unwrap_or_default();
        let plain = Attrs::new()
            .with("strides", 1)
            .with("dilation", 1)
            .with("groups", 1);
        let convolution = is_op("relax.nn.conv2d", [wildcard(), wildcard()])?
            .has_attr(
                plain
                    .with("data_layout", "NCHW")
                    .with("kernel_layout", "OIHW"),
            )
            .has_dtype(DType::F32);
        let biased = is_op("relax.add", [convolution.clone(), wildcard()])?;
        let pattern = is_op("relax.nn.relu", [biased.or(convolution)])?;
        Ok(vec![
            NamedPattern::new("conv2d_relu", pattern).when(move |found| fits(found, max_window)),
        ])
    }

    fn passes(&self, phase: Phase, _: &Attrs) -> Vec<Pass> {
        let summary = "Replaces each offloaded loop nest with the accelerator's instruction";
        match phase {
            Phase::Blocks => vec![Pass::new("QuartzCall", summary, |kernels, _| {
                call_the_accelerator(kernels)
            })],
            _ => Vec::new(),
        }
    }

    fn code_generator(&self, _: &Attrs) -> Option<CodeGenerator> {
        Some(CodeGenerator::c(include_str!("quartz.c"), [INSTRUCTION]))
    }
}

/// What the pattern itself cannot say. The reason for a refusal is shown on the graph's node.
fn fits(found: &Match, max_window: i64) -> Result<(), String> {
    let shape = |arg| {
        found
            .type_of(arg)?
            .as_tensor()
            .filter(|tensor| tensor.dtype == DType::F32)?
            .dims
            .literal()
    };
    let shapes: Vec<Vec<usize>> = found
        .args()
        .iter()
        .map(|arg| shape(arg))
        .collect::<Option<_>>()
        .ok_or("it needs float32 operands of fixed sizes")?;
    if shapes.len() != 2 + usize::from(found.call("add").is_some()) {
        return Err("one value is two of its operands".to_owned());
    }
    let [filters, _, rows, columns] = shapes[1][..] else {
        return Err("it needs a weight of rank 4".to_owned());
    };
    if rows.max(columns) as i64 > max_window {
        return Err(format!(
            "a {rows}×{columns} window is larger than max_window={max_window}"
        ));
    }
    if shapes
        .get(2)
        .is_some_and(|bias| bias[..] != [filters, 1, 1] && bias[..] != [1, filters, 1, 1])
    {
        return Err("it adds only one bias to each filter".to_owned());
    }
    match found
        .attribute("nn.conv2d", "padding")
        .and_then(Attr::as_ints)
        .as_deref()
    {
        Some([top, left, bottom, right]) if (top, left) != (bottom, right) => {
            Err("it pads both sides alike".to_owned())
        }
        _ => Ok(()),
    }
}

/// A kernel takes its buffers in the pattern's order, with the result last.
fn call_the_accelerator(kernels: &Module) -> Result<Module> {
    let mut result = kernels.clone();
    for (name, kernel) in kernels.prim_funcs() {
        let body = match kernel.buffers().collect::<Vec<_>>()[..] {
            [image, weight, out] => instruction(kernel, [image, weight, out], Expr::i64(0)),
            [image, weight, bias, out] => {
                instruction(kernel, [image, weight, out], bias.data.expr())
            }
            _ => {
                return Err(Diagnostic::unsupported(
                    kernel.span,
                    format!("on Quartz, the kernel `{name}`"),
                ));
            }
        };
        result.set(name.clone(), kernel.with_body(body));
    }
    Ok(result)
}

fn instruction(kernel: &PrimFunc, [image, weight, out]: [&Buffer; 3], bias: Expr) -> Stmt {
    let mut args = vec![
        Expr::string(INSTRUCTION),
        image.data.expr(),
        weight.data.expr(),
        bias,
        out.data.expr(),
    ];
    args.extend(
        [
            &image.shape[..],
            &weight.shape[..1],
            &weight.shape[2..],
            &out.shape[2..],
        ]
        .concat(),
    );
    let callee = Callee::Opaque {
        name: "call_extern".into(),
        keywords: Vec::new(),
    };
    Stmt::new(
        StmtKind::Evaluate(Expr::new(ExprKind::Call { callee, args }, DType::VOID)),
        kernel.span,
    )
}
