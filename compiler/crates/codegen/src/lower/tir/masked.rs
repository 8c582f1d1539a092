//! Loads and stores of a vector's first few lanes, as the last tile of a loop of symbolic length makes them.
//!
//! Any other predicate, and any machine without masks, takes a branch for each lane.

use super::TirLowerer;
use super::index::is_index_type;
use crate::lir::{Address, InstKind, Lane, Op, Type};
use crate::lower::bounds::Poly;
use crate::lower::part::Part;
use crate::lower::value::Value;
use tirlab_ir::tir::{BinaryOp, Buffer, Expr, ExprKind};
use tirlab_source::Result;

/// An access to neighbouring elements from `start` on, in the lanes whose number plus `first` is below `limit`.
struct Prefix<'e> {
    buffer: &'e Buffer,
    indices: &'e [Expr],
    start: &'e Expr,
    first: i64,
    limit: &'e Expr,
}

impl<'a> TirLowerer<'a> {
    fn prefix<'e>(
        &self,
        buffer: &'e Buffer,
        indices: &'e [Expr],
        predicate: &'e Expr,
    ) -> Option<Prefix<'e>> {
        let is_plain =
            buffer.dtype.bits == 32 && !buffer.dtype.is_vector() && buffer.strides.is_empty();
        let is_harmless = |expr: &Expr| expr.is_pure() && !expr.may_trap();
        if !self.builder.machine.masks_memory
            || !is_plain
            || self.is_promoted(buffer)
            || !indices.iter().all(is_harmless)
        {
            return None;
        }
        let (numbers, bound) = predicate.as_binary(BinaryOp::Lt)?;
        let ExprKind::Broadcast(limit) = bound.kind() else {
            return None;
        };
        // A small first number cannot wrap within the vector.
        let first = i16::try_from(counted_from(numbers)?.as_int()?).ok()?.into();
        Some(Prefix {
            buffer,
            indices,
            start: counted_from(indices.last()?)?,
            first,
            limit,
        })
    }

    /// Checks the lanes of `part` that are accessed, and gives its address and their mask.
    ///
    /// The mask is made from the very count that was checked, not from the predicate.
    fn checked_prefix(&mut self, prefix: &Prefix, part: Part) -> Result<(Address, Value<'a>)> {
        let (builder, before) = (self.builder, prefix.first + i64::from(part.start));
        let limit = self.exact(prefix.limit, 0)?;
        let limit = self.checks.extreme(false, limit, before.into());
        let limit = self
            .checks
            .extreme(true, limit, (before + i64::from(part.count)).into());
        let count = builder.add_scaled(&limit, &before.into(), -1);

        let start = self.poly(prefix.start, 0)?;
        let start = builder.add_scaled(&start, &Poly::from(i64::from(part.start)), 1);
        let last = builder.add_scaled(&builder.add_scaled(&start, &count, 1), &1.into(), -1);
        self.checks.active_lanes = Some(count.clone());
        let address = self.element_address(prefix.buffer, prefix.indices, start)?;
        self.element_address(prefix.buffer, prefix.indices, last)?;
        self.checks.active_lanes = None;

        let numbers: Vec<_> = (0..part.width)
            .map(|lane| builder.int(lane.into(), Type::I32))
            .collect();
        let count = builder
            .emit(&count)
            .convert(Lane::I32, true)
            .splat(part.width);
        Ok((address, builder.pack(&numbers, part.width).below(count)))
    }

    /// `part` of a load with a predicate, if one instruction can make it.
    pub(super) fn masked_load(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        predicate: &Expr,
        part: Part,
    ) -> Result<Option<Value<'a>>> {
        // An arm may trap outside its branch only in lanes that are sure to choose it.
        let speculation = self.checks.speculation;
        let may_trap = speculation.is_none() || self.chosen_where.as_ref() == Some(predicate);
        if part.is_scalar() || !may_trap || !predicate.is_pure() || speculation == Some(false) {
            return Ok(None);
        }
        let Some(prefix) = self.prefix(buffer, indices, predicate) else {
            return Ok(None);
        };
        self.checks.speculation = None;
        let (address, mask) = self.checked_prefix(&prefix, part)?;
        self.checks.speculation = speculation;
        let ty = self
            .builder
            .loaded_type(buffer.dtype)
            .with_lanes(part.width);
        Ok(Some(
            self.builder.fresh(Op::MaskedLoad(address, mask.reg), ty),
        ))
    }

    /// Stores the `parts` under a predicate, and says so, if one instruction can store each.
    pub(super) fn masked_store(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        predicate: &Expr,
        parts: &[(Part, Value<'a>)],
    ) -> Result<bool> {
        let Some(prefix) = self.prefix(buffer, indices, predicate) else {
            return Ok(false);
        };
        if parts.iter().any(|(part, _)| part.is_scalar()) {
            return Ok(false);
        }
        let mut stores = Vec::new();
        for (part, value) in parts {
            let (address, mask) = self.checked_prefix(&prefix, *part)?;
            stores.push(InstKind::MaskedStore(address, mask.reg, value.reg));
        }
        self.commit(buffer, stores)?;
        Ok(true)
    }
}

/// The first of lanes that count up by one.
fn counted_from(lanes: &Expr) -> Option<&Expr> {
    match lanes.kind() {
        ExprKind::Ramp { base, stride } if stride.is_int(1) && is_index_type(lanes.dtype()) => {
            Some(base)
        }
        _ => None,
    }
}
