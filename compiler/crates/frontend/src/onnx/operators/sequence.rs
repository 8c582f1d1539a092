//! Sequences whose length is known at import. They are tuples, which leave nothing behind in the program.

use tirlab_ir::graph::Type;
use tirlab_source::Diagnostic;

use super::prelude::*;
use super::shape::cut_into;

/// Each piece of a split is a binding, and one node must not make millions of those.
const MOST_PIECES: i64 = 10_000;

pub(super) fn define(t: &mut Table) {
    t.one("SequenceEmpty", |_| Ok(Atom::UNIT));
    t.one("SequenceConstruct", |n| Ok(Atom::Tuple(n.all_inputs()?)));
    t.one("SequenceLength", |n| {
        n.size_tensor(Expr::i64(items(n)?.len() as i64))
    });
    t.one("SequenceAt", |n| {
        let mut items = items(n)?;
        Ok(items.swap_remove(position(n, 1, items.len())?))
    });
    t.one("SequenceInsert", insert);
    t.one("SequenceErase", |n| {
        let mut items = items(n)?;
        items.remove(position(n, 1, items.len())?);
        Ok(Atom::Tuple(items))
    });
    t.one("SplitToSequence", split);
    t.one("ConcatFromSequence", |n| {
        let is_stacked = n.flag("new_axis", false);
        let join = if is_stacked { "stack" } else { "concat" };
        Ok(op!(n, join, Atom::Tuple(items(n)?); axis = n.int("axis", 0)))
    });
}

/// The tensors of the sequence that is input 0.
fn items(n: &Node) -> Result<Vec<Atom>> {
    let sequence = n.input(0)?;
    if let Atom::Tuple(items) = sequence {
        return Ok(items);
    }
    let mut builder = n.emitter.builder.borrow_mut();
    let count = match builder.type_of(&sequence) {
        Type::Tuple(fields) => fields.len(),
        Type::Tensor(_) => return Err(n.error("needs a sequence, got a tensor")),
        _ => return Err(n.unsupported("a sequence whose length depends on the data")),
    };
    let item = |index| {
        let field = builder.field(&sequence, index)?;
        builder.name_sizes(&field)
    };
    (0..count).map(item).collect()
}

/// The item that input `index` names, or the last if that is left out.
fn position(n: &Node, index: usize, count: usize) -> Result<usize> {
    let stated = if n.has(index) {
        n.constant_int(index)?
    } else {
        -1
    };
    let count = count as i64;
    if !(-count..count).contains(&stated) {
        return Err(n.error(format!("got position {stated} in a sequence of {count}")));
    }
    Ok(stated.rem_euclid(count) as usize)
}

fn insert(n: &Node) -> Result<Atom> {
    let mut items = items(n)?;
    let mut place = items.len();
    if n.has(2) && n.constant_int(2)? != place as i64 {
        place = position(n, 2, items.len())?;
    }
    items.insert(place, n.input(1)?);
    Ok(Atom::Tuple(items))
}

fn split(n: &Node) -> Result<Atom> {
    let axis = n.axis(0)?;
    if n.has(1) && !n.shape(1)?.is_empty() {
        return Ok(Atom::Tuple(cut_into(n, axis, n.sizes(1)?)?));
    }
    let Some(size) = n.shape(0)?[axis].as_int() else {
        return Err(n.unsupported("a number of pieces that depends on a symbolic size"));
    };
    let length = if n.has(1) { n.constant_int(1)? } else { 1 };
    if length < 1 {
        return Err(n.error(format!("cannot cut pieces of {length}")));
    }
    if size / length > MOST_PIECES {
        let message = format!("a sequence would hold more than {MOST_PIECES} tensors");
        return Err(Diagnostic::limit(n.span, message));
    }
    let starts = (0..size).step_by(length as usize);
    let lengths = starts.map(|start| Expr::i64(length.min(size - start)));
    let mut pieces = cut_into(n, axis, lengths.collect())?;
    if !n.has(1) && !n.flag("keepdims", true) {
        for piece in &mut pieces {
            *piece = op!(n, "squeeze", piece; axis = vec![axis as i64]);
        }
    }
    Ok(Atom::Tuple(pieces))
}
