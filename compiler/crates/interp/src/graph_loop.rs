//! `R.loop`.

use tirlab_ir::graph::Type;
use tirlab_ir::{Module, Tensor};
use tirlab_source::{Diagnostic, Result, Span, bail};

use super::graph::Datum;
use super::memory::Array;

/// Calls a function of the module.
type Apply<'a> = &'a mut dyn FnMut(&Datum, Vec<Datum>) -> Result<Datum>;

/// Gives the last states, and then the stacks.
pub(super) fn run(module: &Module, args: &[Datum], apply: Apply) -> Result<Datum> {
    let [
        body,
        Datum::Array(count),
        condition,
        Datum::Tuple(initial),
        Datum::Tuple(captured),
    ] = args
    else {
        bail!(
            Span::NONE,
            "`loop` needs a function, a count, a condition and two tuples"
        );
    };
    let count = count
        .to_tensor("the count", Span::NONE)?
        .to_i64s()
        .pop()
        .unwrap_or(0);
    let row_types = row_types(module, body).ok_or_else(wrong_result)?;
    let mut stacks = vec![Vec::new(); row_types.len()];
    let (mut states, mut goes_on, mut step) = (initial.clone(), condition.is_true()?, 0);
    while goes_on && step < count {
        let args = [vec![Datum::Shape(vec![step])], states, captured.clone()].concat();
        let Datum::Tuple(given) = apply(body, args)? else {
            return Err(wrong_result());
        };
        let Ok([condition, Datum::Tuple(next), Datum::Tuple(rows)]) = <[Datum; 3]>::try_from(given)
        else {
            return Err(wrong_result());
        };
        for (stack, row) in stacks.iter_mut().zip(rows) {
            stack.push(row);
        }
        (states, goes_on, step) = (next, condition.is_true()?, step + 1);
    }
    for (rows, ty) in stacks.iter().zip(row_types) {
        states.push(Datum::Array(Array::of(&stacked(rows, ty)?)));
    }
    Ok(Datum::Tuple(states))
}

/// They tell what a stack of no rows is.
fn row_types<'m>(module: &'m Module, body: &Datum) -> Option<&'m [Type]> {
    let Datum::Global(name) = body else {
        return None;
    };
    match module.get(name)?.as_graph()?.returns.as_ref()? {
        Type::Tuple(fields) if let [_, _, Type::Tuple(rows)] = &fields[..] => Some(rows),
        _ => None,
    }
}

fn wrong_result() -> Diagnostic {
    Diagnostic::invalid(
        Span::NONE,
        "the body of `loop` must give a condition, the states and rows",
    )
}

fn stacked(rows: &[Datum], ty: &Type) -> Result<Tensor> {
    let ty = ty.as_tensor().ok_or_else(wrong_result)?;
    let mut shape = vec![0; ty.dims.rank().ok_or_else(wrong_result)? + 1];
    let mut bytes = Vec::new();
    for (step, row) in rows.iter().enumerate() {
        let row = row.to_tensor(step, Span::NONE)?;
        let found = [&[rows.len()], row.shape()].concat();
        if step > 0 && found != shape {
            let message = format!(
                "the rows of a loop must have one shape, got {:?} and {:?}",
                &shape[1..],
                row.shape()
            );
            return Err(Diagnostic::trap(Span::NONE, message));
        }
        shape = found;
        bytes.extend_from_slice(row.bytes());
    }
    Tensor::new(ty.dtype, shape, bytes)
}
