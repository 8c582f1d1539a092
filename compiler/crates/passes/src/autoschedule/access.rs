//! How the address of a load or a store moves as one axis advances.

use tirlab_ir::tir::{BinaryOp, Expr};

use crate::fuse::{Access, Axis, Stage};
use crate::tir::MAX_LANES;

/// The stride of an access along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stride {
    /// It does not move.
    Zero,
    /// It moves only after each run of this many steps, as the input of a grouped convolution does.
    Grouped(i64),
    /// It goes to the next element.
    Unit,
    /// It goes to the next element within panels of this width: `B[j // w, k, j % w]`.
    Packed(i64),
    /// Any other, so that a vector has to be gathered.
    Other,
}

impl Stride {
    pub(super) fn of(access: &Access, axis: &Axis) -> Stride {
        let moving: Vec<&Expr> = access
            .indices
            .iter()
            .filter(|index| index.uses(&axis.var))
            .collect();
        let is_fastest = moving.last().copied() == access.fastest_index();
        match moving[..] {
            [] => Stride::Zero,
            [index] if is_fastest && advances_by_one(index, axis) => Stride::Unit,
            [index] => group_size(index, axis).map_or(Stride::Other, Stride::Grouped),
            [panel, lane] if is_fastest => match divisor(lane, BinaryOp::FloorMod, axis) {
                Some(width @ 2..=MAX_LANES)
                    if divisor(panel, BinaryOp::FloorDiv, axis) == Some(width) =>
                {
                    Stride::Packed(width)
                }
                _ => Stride::Other,
            },
            _ => Stride::Other,
        }
    }
}

/// The literal `m`, if the index is `axis op m`.
pub(super) fn divisor(index: &Expr, op: BinaryOp, axis: &Axis) -> Option<i64> {
    let (dividend, divisor) = index.as_binary(op)?;
    if dividend.as_var() != Some(&axis.var) {
        return None;
    }
    divisor.as_int()
}

/// The `m` of an index that mentions the axis only as `axis // m`.
pub(super) fn group_size(index: &Expr, axis: &Axis) -> Option<i64> {
    let mut size = None;
    let rest = index.rewrite(|part| {
        size = Some(divisor(part, BinaryOp::FloorDiv, axis)?);
        Some(Expr::int(0, part.dtype()))
    });
    size.filter(|size| *size > 0 && !rest.uses(&axis.var))
}

fn advances_by_one(index: &Expr, axis: &Axis) -> bool {
    let only =
        |moving: &Expr, still: &Expr| !still.uses(&axis.var) && advances_by_one(moving, axis);
    if let Some((a, b)) = index.as_binary(BinaryOp::Add) {
        return only(a, b) || only(b, a);
    }
    if let Some((a, b)) = index.as_binary(BinaryOp::Sub) {
        return only(a, b);
    }
    index.as_var() == Some(&axis.var)
}

/// The innermost reduce axis, if vectors can lie along it: every read is contiguous there, or does not move.
pub(super) fn lane_axis(stage: &Stage) -> Option<&Axis> {
    let axis = stage.reduce_axes().next_back()?;
    let is_vector = |read| matches!(Stride::of(read, axis), Stride::Zero | Stride::Unit);
    stage.reads.iter().all(is_vector).then_some(axis)
}
