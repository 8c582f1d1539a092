//! The operators that rounded ties away from zero up to 0.23, written in today's, which round them to even.

use tirlab_ir::graph::{Atom, Call};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attrs, DType};
use tirlab_ops::attribute;
use tirlab_ops::relay::{classic_rounding, round_ties_away};
use tirlab_source::{Result, Span, unsupported};

use super::bindings::{atom, bind, emit, stated_type};
use crate::script::{Operand, Parser, Value};

/// Emits `call` with the meaning that it had up to 0.23.
pub(super) fn emit_call(parser: &mut Parser<'_>, mut call: Call, span: Span) -> Result<Value> {
    match (&*call.op.name.clone(), &call.args.clone()[..]) {
        ("round", [x]) => {
            // Only the last step, a `where`, takes the name that is being assigned to.
            let rounded = round_ties_away(x, |name, args| {
                if name != "where" {
                    return step(parser, name, args, span);
                }
                let last = emit(parser, plain_call(name, args), span)?;
                atom(parser, &Operand::new(last, span))
            });
            return rounded.map(Value::from);
        }
        ("image.resize2d" | "image.resize3d", _)
            if attribute(&call, "method").as_str() == Some("nearest_neighbor") =>
        {
            let text = |key| attribute(&call, key).as_str().unwrap_or_default();
            let method = classic_rounding(
                text("rounding_method"),
                text("coordinate_transformation_mode"),
            )
            .to_owned();
            call.attrs.set("rounding_method", method);
        }
        ("quantize", [data, scale, _])
            if attribute(&call, "out_dtype")
                .as_dtype()
                .is_some_and(DType::is_integer) =>
        {
            let axis = attribute(&call, "axis").as_int().unwrap_or(-1);
            let divisor = along_axis(parser, data, scale, axis, span)?;
            let steps = step(parser, "divide", &[data, &divisor], span)?;
            call.args[0] = round_ties_away(&steps, |name, args| step(parser, name, args, span))?;
            call.args[1] = step(parser, "ones_like", &[scale], span)?;
        }
        _ => {}
    }
    emit(parser, call, span)
}

fn plain_call(name: &str, args: &[&Atom]) -> Call {
    Call::relax(name, args.iter().copied().cloned().collect(), Attrs::new())
}

fn step(parser: &mut Parser<'_>, name: &str, args: &[&Atom], span: Span) -> Result<Atom> {
    let var = tirlab_ir::graph::Var::new("lv");
    bind(parser, var, plain_call(name, args).into(), span)
}

/// `scale`, shaped to broadcast along `axis` of `data`.
fn along_axis(
    parser: &mut Parser<'_>,
    data: &Atom,
    scale: &Atom,
    axis: i64,
    span: Span,
) -> Result<Atom> {
    let mut rank = |atom| stated_type(parser, atom)?.as_tensor()?.dims.rank();
    let following = match (rank(scale), rank(data)) {
        (Some(0), _) => 0,
        _ if axis < 0 => -1 - axis,
        (_, Some(rank)) => rank as i64 - 1 - axis,
        _ => unsupported!(
            span,
            "`R.quantize` of an old release, on a tensor whose type is not written out,"
        ),
    };
    if !(1..tirlab_source::limits::RANK as i64).contains(&following) {
        return Ok(scale.clone());
    }
    let ones = (0..following).map(|_| Expr::i64(1));
    let shape = Atom::Shape([Expr::i64(-1)].into_iter().chain(ones).collect());
    step(parser, "reshape", &[scale, &shape], span)
}
