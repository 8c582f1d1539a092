//! The last, partial tile of a loop whose size is symbolic. Running its lanes one at a time would take the tile out of
//! registers, so they run together and the lanes past the end are masked.

use super::guards::{Iterations, excess_of};
use super::scoped::proves_within;
use tirlab_arith::{Analyzer, conjuncts};
use tirlab_ir::tir::{Buffer, Expr, ExprKind, Loop, Stmt, StmtKind};
use tirlab_ir::{DType, Set};

/// The most elements that code generation keeps in registers.
const TILE_ELEMENTS: i64 = 512;

pub(super) fn is_tile(buffer: &Buffer) -> bool {
    let is_plain =
        buffer.elem_offset.is_none() && buffer.strides.is_empty() && !buffer.dtype.is_vector();
    is_plain && matches!(buffer.static_shape().as_deref(), Some([1..=TILE_ELEMENTS]))
}

/// The body `if guard: store` with the guard turned into a mask, if the store uses one of `tiles`.
///
/// A store to a tile writes the old value back in the other lanes. That tile is returned: it must start as zeros.
pub(super) fn masked(
    found: &Loop,
    tiles: &Set<Buffer>,
    analyzer: &Analyzer,
) -> Option<(Stmt, Option<Buffer>)> {
    let StmtKind::If {
        condition,
        then,
        otherwise: None,
    } = found.body.kind()
    else {
        return None;
    };
    let (buffer, indices @ [index], value) = then.as_store()? else {
        return None;
    };
    let reads_tile = value.any(&mut |part| {
        part.as_load()
            .is_some_and(|(buffer, _)| tiles.contains(buffer))
    });
    if !(reads_tile || tiles.contains(buffer))
        || value.may_trap()
        || !index.is_pure()
        || index.may_trap()
    {
        return None;
    }
    let (mut active, mut uniform) = (Iterations::of(found), Expr::bool(true));
    for part in conjuncts(condition) {
        if !part.uses(&found.var) {
            uniform = uniform.and(part);
        } else if !active.restrict(&found.var, &excess_of(&part)?) {
            return None;
        }
    }
    // Counted from the first lane, the ends fit in lanes as narrow as the data's.
    let lane = (found.var.expr() - &found.min).cast(DType::I32);
    let clamped = |end: Expr| {
        analyzer
            .simplify(&(end - &found.min).max(0).min(&found.extent))
            .cast(DType::I32)
    };
    let (start, end) = (clamped(active.start), clamped(active.end));
    let mask = if start.is_int(0) {
        lane.lt(end)
    } else {
        lane.clone().ge(start).and(lane.lt(end))
    };

    let is_inside = |buffer: &Buffer, indices: &[Expr]| {
        indices
            .iter()
            .zip(&buffer.shape)
            .all(|(index, extent)| proves_within(analyzer, index, extent))
    };
    let value = value.rewrite(|part| match part.kind() {
        ExprKind::Load {
            buffer,
            indices,
            predicate: None,
        } if part.uses(&found.var) && !is_inside(buffer, indices) => {
            let load = ExprKind::Load {
                buffer: buffer.clone(),
                indices: indices.clone(),
                predicate: Some(mask.clone()),
            };
            Some(Expr::spanned(load, part.dtype(), part.span()))
        }
        _ => None,
    });
    let is_blended = tiles.contains(buffer) && is_inside(buffer, indices);
    let (otherwise, predicate) = if is_blended {
        (buffer.at(indices), None)
    } else {
        (Expr::int(0, value.dtype()), Some(mask.clone()))
    };
    let value = Expr::select(mask, value, otherwise);
    let store = then.with_kind(StmtKind::Store {
        buffer: buffer.clone(),
        indices: indices.to_vec(),
        value,
        predicate,
    });
    Some((
        Stmt::guarded(uniform, store, found.body.span()),
        is_blended.then(|| buffer.clone()),
    ))
}

/// Fills each of `tiles` with zeros where it is allocated. A store of fewer than the machine's `lanes` would have the
/// whole tile kept in registers that narrow.
pub(super) fn zeroed(body: &Stmt, tiles: &Set<Buffer>, lanes: i64) -> Stmt {
    body.rewrite(|stmt| {
        let StmtKind::Allocate { buffer, .. } = stmt.kind() else {
            return None;
        };
        let size = tiles.get(buffer)?.shape[0].as_int()?;
        let fills = (0..size).step_by(lanes as usize).map(|start| {
            let index = Expr::ramp(
                Expr::i32(start as i32),
                Expr::i32(1),
                (size - start).min(lanes) as u16,
            );
            Stmt::store(buffer, vec![index], Expr::int(0, buffer.dtype), stmt.span())
        });
        Some(Stmt::seq(std::iter::once(stmt.clone()).chain(fills)))
    })
}
