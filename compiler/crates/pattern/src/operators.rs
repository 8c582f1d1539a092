//! Operators in patterns. Matching happens on Relax, so a Relay name stands for what `RelayToRelax` makes of it.

use super::Pattern;
use super::tree::Kind;
use tirlab_ir::graph::Op;
use tirlab_ops as ops;
use tirlab_source::{Diagnostic, Result, Span, bail};

const RENAMED: [(&str, &str); 8] = [
    ("cast", "astype"),
    ("concatenate", "concat"),
    ("nn.batch_flatten", "reshape"),
    ("nn.global_avg_pool2d", "nn.adaptive_avg_pool2d"),
    ("nn.leaky_relu", "nn.leakyrelu"),
    ("nn.batch_matmul", "matmul"),
    ("nn.matmul", "matmul"),
    ("transpose", "permute_dims"),
];

fn call(name: &str, args: impl Into<Vec<Pattern>>) -> Pattern {
    Pattern::new(Kind::Call(Op::relax(name), args.into()))
}

/// A call of the operator `name`: Relax's, such as `relax.nn.relu`, or Relay's, such as `nn.dense`.
///
/// `args` match its first operands. Shapes and numbers after those, which Relay writes as attributes, may be left out.
pub fn is_op(name: &str, args: impl IntoIterator<Item = Pattern>) -> Result<Pattern> {
    let args: Vec<Pattern> = args.into_iter().collect();
    let relax_name = match (
        name.strip_prefix("relax."),
        name.strip_prefix("relay.").unwrap_or(name),
        &args[..],
    ) {
        (Some(name), ..) => name,
        (_, "nn.dense", [data, weight]) => {
            return Ok(call(
                "matmul",
                [data.clone(), call("permute_dims", [weight.clone()])],
            ));
        }
        (_, "nn.bias_add", [data, bias]) => {
            return Ok(call(
                "add",
                [
                    data.clone(),
                    call("expand_dims", [bias.clone()]).or(bias.clone()),
                ],
            ));
        }
        (_, "nn.dense" | "nn.bias_add", _) => {
            bail!(Span::NONE, "`{name}` takes 2 operands, got {}", args.len())
        }
        (_, name, _) => RENAMED
            .iter()
            .find(|(relay, _)| *relay == name)
            .map_or(name, |(_, relax)| relax),
    };
    if ops::find(relax_name).is_none() {
        let prefix = if name.starts_with("relax.") {
            "relax."
        } else {
            ""
        };
        let known = ops::all().map(|op| format!("{prefix}{}", op.name));
        return Err(Diagnostic::invalid(
            Span::NONE,
            format!("there is no operator `{name}` to match"),
        )
        .with_suggestion(name, known));
    }
    Ok(call(relax_name, args))
}
