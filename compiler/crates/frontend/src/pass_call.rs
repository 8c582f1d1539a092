//! Reads one entry of a pass list, such as `relax.transform.FuseOps(fuse_opt_level=0)`.

use ruff_python_ast::{Expr, Number, UnaryOp};
use tirlab_ir::{Attr, Attrs, PassCall};
use tirlab_source::{Diagnostic, Result, Span, bail};

use crate::script::parse_python;

/// A name alone, or a Python call whose arguments are literals.
pub fn read_pass_call(text: &str) -> Result<PassCall> {
    let text = text.trim();
    let Some((name, arguments)) = text.split_once('(') else {
        return Ok(PassCall::new(text, Span::NONE));
    };
    let unreadable = || {
        Diagnostic::invalid(Span::NONE, format!("cannot read the pass `{text}`"))
            .with_help("write its arguments as in Python, with literals")
    };
    // A backend's pass may have a name that Python would not take.
    let syntax = parse_python(&format!("f({arguments}")).map_err(|_| unreadable())?;
    let call = match &syntax.body[..] {
        [only] => only.as_expr_stmt().and_then(|it| it.value.as_call_expr()),
        _ => None,
    };
    let Some(call) = call.filter(|call| call.func.is_name_expr()) else {
        return Err(unreadable());
    };
    let mut request = PassCall::new(name.trim(), Span::NONE);
    for argument in &call.arguments.args {
        request.args.push(literal(argument).ok_or_else(unreadable)?);
    }
    for keyword in &call.arguments.keywords {
        let (Some(key), Some(value)) = (&keyword.arg, literal(&keyword.value)) else {
            return Err(unreadable());
        };
        if key.as_str() != "config" {
            request.keywords.set(key.as_str(), value);
        } else if let Attr::Map(config) = value {
            request.config = config;
        } else {
            bail!(Span::NONE, "the `config` of `{name}` must be a dictionary");
        }
    }
    Ok(request)
}

fn literal(expr: &Expr) -> Option<Attr> {
    let list = |items: &[Expr]| items.iter().map(literal).collect::<Option<_>>();
    Some(match expr {
        Expr::NoneLiteral(_) => Attr::None,
        Expr::BooleanLiteral(truth) => Attr::Bool(truth.value),
        Expr::StringLiteral(text) => text.value.to_str().into(),
        Expr::NumberLiteral(number) => match &number.value {
            Number::Int(value) => Attr::Int(value.as_i64()?),
            Number::Float(value) => Attr::Float(*value),
            Number::Complex { .. } => return None,
        },
        Expr::UnaryOp(unary) if unary.op == UnaryOp::USub => match literal(&unary.operand)? {
            Attr::Int(value) => Attr::Int(value.checked_neg()?),
            Attr::Float(value) => Attr::Float(-value),
            _ => return None,
        },
        Expr::List(items) => Attr::List(list(&items.elts)?),
        Expr::Tuple(items) => Attr::List(list(&items.elts)?),
        Expr::Dict(entries) => {
            let mut map = Attrs::new();
            for entry in &entries.items {
                map.set(
                    literal(entry.key.as_ref()?)?.as_str()?,
                    literal(&entry.value)?,
                );
            }
            Attr::Map(map)
        }
        _ => return None,
    })
}
