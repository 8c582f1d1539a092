//! The graph's loop. Its body is a function of the module, so every pass treats it as it does any other.

use tirlab_infer::relation::{compatible, forget};
use tirlab_ir::graph::TensorType;

use super::prelude::*;

pub(super) fn define(t: &mut Table) {
    t.family("Control flow, which TVM lacks");
    t.builtin(
        "loop",
        "body, count, condition, states: tuple, captured: tuple",
        "Calls `body(R.shape([step]), *states, *captured)` up to `count` times, while the condition holds. \
         It returns `(condition, states, rows)`. Gives the last states, then each kind of row stacked.",
        loop_type,
    );
}

fn loop_type(c: &Context) -> Result<Type> {
    let [
        Type::Func(body),
        count,
        condition,
        Type::Tuple(states),
        Type::Tuple(captured),
    ] = c.types
    else {
        return Err(c.error("needs a function, a count, a condition and two tuples"));
    };
    let [integer, flag] = [DType::I64, DType::BOOL].map(|dtype| Type::tensor(Vec::new(), dtype));
    ensure!(
        c,
        *count == integer,
        "needs {integer} for `count`, got {count}"
    );
    ensure!(
        c,
        *condition == flag,
        "needs {flag} for `condition`, got {condition}"
    );
    // Sizes may change from step to step, and are checked while running.
    let ranks = |types: &[Type]| forget(&Type::Tuple(types.to_vec()), &|_| true);
    let passed = ranks(&[&[Type::Shape(Dims::Rank(1))][..], states, captured].concat());
    let taken = ranks(body.params.as_deref().unwrap_or_default());
    ensure!(
        c,
        compatible(&taken, &passed),
        "passes {passed} to a body that takes {taken}"
    );
    let wrong_result = || {
        c.error(format!(
            "needs a body that gives a bool, the states and rows, got {}",
            body.result
        ))
    };
    let Type::Tuple(result) = &body.result else {
        return Err(wrong_result());
    };
    let [goes_on, Type::Tuple(next), Type::Tuple(rows)] = &result[..] else {
        return Err(wrong_result());
    };
    let with_axes = |types: &[Type], added: usize| -> Option<Vec<Type>> {
        let widened = |ty: &Type| {
            let tensor = ty.as_tensor()?;
            Some(TensorType::new(Dims::Rank(tensor.dims.rank()? + added), tensor.dtype).into())
        };
        types.iter().map(widened).collect()
    };
    match (with_axes(states, 0), with_axes(next, 0), with_axes(rows, 1)) {
        (Some(states), Some(next), Some(stacks))
            if states == next && compatible(goes_on, &flag) =>
        {
            Ok(Type::Tuple([states, stacks].concat()))
        }
        _ => Err(wrong_result()),
    }
}
