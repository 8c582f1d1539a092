//! `SplitWideCalls`: makes a tree of a `concat`, a `stack` or a `split` of very many tensors.
//!
//! One kernel would hold an address and a size for each of them throughout, and take the square of their number to
//! compile. Each level of the tree costs one more copy of the data.

use tirlab_ir::graph::{Atom, Binding, Call, Type, Value};
use tirlab_ir::tir::{Expr, Var};
use tirlab_ir::{Attr, Attrs, DType, Module};
use tirlab_ops::{Builder, attribute};
use tirlab_source::Result;

use crate::Context;
use crate::layout::rewrite_bindings;

/// The most tensors that one kernel joins or makes. A sum of this many sizes is still one that the analyzer expands,
/// and the widest concatenations of common models have fewer.
const WIDEST: usize = 40;

pub(super) fn split_wide_calls(module: &Module, _: &Context) -> Result<Module> {
    let applies = |value: &Value| joined_parts(value).is_some() || value.as_op("split").is_some();
    rewrite_bindings(module, applies, |rewriter, binding: &Binding| {
        let builder = &mut rewriter.builder;
        let ty = builder.type_of(&Atom::from(&binding.var));
        match (joined_parts(&binding.value), binding.value.as_op("split")) {
            (Some((call, parts)), _) => join_in_steps(builder, call, parts, ty),
            (_, Some(call)) => split_in_steps(builder, call, &ty),
            _ => Ok(None),
        }
    })
}

/// A `concat` or a `stack` of too many tensors, and those.
fn joined_parts(value: &Value) -> Option<(&Call, &[Atom])> {
    let call = value.as_op("concat").or(value.as_op("stack"))?;
    match call.args.first()? {
        Atom::Tuple(parts) if parts.len() > WIDEST => Some((call, parts)),
        _ => None,
    }
}

fn join_in_steps(
    builder: &mut Builder,
    call: &Call,
    parts: &[Atom],
    ty: Type,
) -> Result<Option<Value>> {
    let Some(rank) = ty.as_tensor().and_then(|tensor| tensor.dims.rank()) else {
        return Ok(None);
    };
    // With no axis, the parts are flattened or stacked along the first.
    let axis = attribute(call, "axis").as_int().unwrap_or(0);
    let axis = axis.rem_euclid(rank.max(1) as i64);
    let (mut step, mut parts) = (call.clone(), parts.to_vec());
    while parts.len() > 1 {
        let mut joined = Vec::new();
        for chunk in parts.chunks(WIDEST) {
            step.args = vec![Atom::Tuple(chunk.to_vec())];
            let part = builder.emit(step.clone())?;
            joined.push(with_named_size(builder, part, axis as usize)?);
        }
        step = Call::relax("concat", Vec::new(), Attrs::new().with("axis", axis));
        parts = joined;
    }
    Ok(parts.pop().map(|whole| {
        if builder.type_of(&whole) == ty {
            Value::Atom(whole)
        } else {
            Value::MatchCast(whole, ty)
        }
    }))
}

/// Binds a symbol to a computed size of `axis`, so that the next level's sums stay short.
fn with_named_size(builder: &mut Builder, part: Atom, axis: usize) -> Result<Atom> {
    let ty = builder.type_of(&part);
    let known = ty
        .as_tensor()
        .and_then(|tensor| Some((tensor.dims.known()?, tensor.dtype)));
    let Some((extents, dtype)) = known.filter(|(extents, _)| extents[axis].size() > 1) else {
        return Ok(part);
    };
    let mut extents = extents.to_vec();
    extents[axis] = Var::new("joined", DType::I64).expr();
    builder.emit(Value::MatchCast(part, Type::tensor(extents, dtype)))
}

/// `None` unless there are too many pieces, whose literal lengths add up to the whole.
fn split_in_steps(builder: &mut Builder, call: &Call, ty: &Type) -> Result<Option<Value>> {
    let (Some(whole), Type::Tuple(pieces)) = (call.args.first(), ty) else {
        return Ok(None);
    };
    let axis = attribute(call, "axis").as_int().unwrap_or(0);
    let length = |ty: &Type| {
        let extents = ty.as_tensor()?.dims.known()?;
        let extent = extents.get(axis.checked_rem_euclid(extents.len() as i64)? as usize);
        extent.and_then(Expr::as_int)
    };
    let Some(lengths) = pieces.iter().map(length).collect::<Option<Vec<i64>>>() else {
        return Ok(None);
    };
    let total = lengths.iter().copied().try_fold(0, i64::checked_add);
    if lengths.len() <= WIDEST || total.is_none() || length(&builder.type_of(whole)) != total {
        return Ok(None);
    }
    let pieces = cut(builder, whole, axis, &lengths)?;
    Ok(Some(Value::Atom(Atom::Tuple(pieces))))
}

/// The pieces of `whole` that have these lengths along `axis`.
fn cut(builder: &mut Builder, whole: &Atom, axis: i64, lengths: &[i64]) -> Result<Vec<Atom>> {
    if lengths.len() == 1 {
        return Ok(vec![whole.clone()]);
    }
    let size = if lengths.len() > WIDEST { WIDEST } else { 1 };
    let (mut ends, mut end) = (Vec::new(), 0);
    for chunk in lengths.chunks(size) {
        end += chunk.iter().sum::<i64>();
        ends.push(end);
    }
    ends.pop();
    let attrs = Attrs::new().with("indices_or_sections", Attr::ints(ends));
    let parts = builder.op("split", [whole.clone()], attrs.with("axis", axis))?;
    let mut pieces = Vec::new();
    for (index, chunk) in lengths.chunks(size).enumerate() {
        let part = builder.field(&parts, index)?;
        pieces.extend(cut(builder, &part, axis, chunk)?);
    }
    Ok(pieces)
}
