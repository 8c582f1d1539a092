//! Small buffers whose indices are all literal, such as a tile's accumulators, live in registers.

use super::TirLowerer;
use super::expr::{lane_of, pack_as, takes_long_lanes};
use crate::lir::Op;
use crate::lower::builder::Variable;
use crate::lower::numbers;
use crate::lower::part::Part;
use crate::lower::value::Value;
use tirlab_ir::tir::{Buffer, Expr, ExprKind, Intrinsic, LoopKind, Stmt, StmtKind, Var};
use tirlab_ir::{DType, Map, Set};

/// As many 32-bit elements as the largest register file holds: 32 registers of 16 lanes.
const MAX_ELEMENTS: i64 = 512;

/// By the `data` of each such buffer.
#[derive(Default)]
pub(crate) struct Promoted<'a> {
    plans: Map<Var, Plan>,
    slots: Map<Var, Vec<Variable<'a>>>,
    /// The values of the slots, for a buffer that an enclosing loop only reads.
    frozen: Map<Var, Vec<Value<'a>>>,
    /// The buffers of 64-bit elements that some store computes lane by lane. Their registers are scalars.
    stored_by_lane: Set<Var>,
}

struct Plan {
    dtype: DType,
    /// Whether the allocation is inside a parallel loop.
    in_task: bool,
    /// The elements that each register holds.
    parts: Vec<Part>,
    /// For each element, its place in `parts`.
    owners: Vec<Option<usize>>,
}

impl Plan {
    /// Gives `part` a register, unless some of it has one.
    fn claim(&mut self, part: Part) {
        let owners = &mut self.owners[part.start.into()..part.lanes().end.into()];
        if owners.iter().all(Option::is_none) {
            owners.fill(Some(self.parts.len()));
            self.parts.push(part);
        }
    }
}

fn element_count(buffer: &Buffer) -> Option<i64> {
    if !buffer.is_dense() {
        return None;
    }
    let mut extents = buffer.shape.iter().map(|extent| {
        extent
            .as_int()
            .filter(|extent| (1..=MAX_ELEMENTS).contains(extent))
    });
    extents.try_fold(1, |count, extent| {
        Some(count * extent?).filter(|count| *count <= MAX_ELEMENTS)
    })
}

/// The first element and the stride of an access that is literal and in bounds.
fn literal_access(buffer: &Buffer, indices: &[Expr]) -> Option<(i64, i64)> {
    if element_count(buffer).is_none() || indices.len() != buffer.rank() {
        return None;
    }
    let (mut first, mut step) = (0, 0);
    for (index, extent) in indices.iter().zip(&buffer.shape) {
        let (base, stride) = match index.kind() {
            ExprKind::Ramp { base, stride } => (base.as_int()?, stride.as_int()?),
            ExprKind::Broadcast(base) => (base.as_int()?, 0),
            _ => (index.as_int()?, 0),
        };
        let last = base.checked_add(stride.checked_mul(i64::from(index.dtype().lanes) - 1)?)?;
        let range = 0..extent.as_int()?;
        if !range.contains(&base) || !range.contains(&last) {
            return None;
        }
        (first, step) = (first * range.end + base, stride);
    }
    Some((first, step))
}

impl Promoted<'_> {
    /// Finds the buffers of `body` that can be promoted, and cuts each into registers as it is accessed.
    pub(crate) fn plan(&mut self, body: &Stmt, register_lanes: u8) {
        body.walk(&mut |stmt| {
            if let Some((buffer, _, value)) = stmt.as_store()
                && buffer.dtype.bits == 64
                && !takes_long_lanes(value)
            {
                self.stored_by_lane.insert(buffer.data.clone());
            }
        });
        self.scan(body, false, register_lanes);
        for plan in self.plans.values_mut() {
            (0..plan.owners.len() as u16).for_each(|element| plan.claim(Part::lane(element)));
        }
    }

    fn scan(&mut self, stmt: &Stmt, in_task: bool, lanes: u8) {
        stmt.for_each_expr(|expr| {
            expr.walk(&mut |expr| match expr.kind() {
                ExprKind::Load {
                    buffer, indices, ..
                } => self.note_access(buffer, indices, in_task, lanes),
                ExprKind::Var(var) if var.dtype().is_handle() => drop(self.plans.remove(var)),
                _ => {
                    if let Some((Intrinsic::AddressOf, [load])) = expr.as_intrinsic()
                        && let Some((buffer, _)) = load.as_load()
                    {
                        self.plans.remove(&buffer.data);
                    }
                }
            });
        });
        match stmt.kind() {
            StmtKind::Store {
                buffer, indices, ..
            } => self.note_access(buffer, indices, in_task, lanes),
            // A bfloat16 rounds when it is stored.
            StmtKind::Allocate { buffer, .. }
                if buffer.dtype.is_runnable() && buffer.dtype != DType::BF16 =>
            {
                let is_new = self.slots.insert(buffer.data.clone(), Vec::new()).is_none();
                if is_new
                    && !buffer.dtype.is_vector()
                    && let Some(count) = element_count(buffer)
                {
                    let plan = Plan {
                        dtype: buffer.dtype,
                        in_task,
                        parts: Vec::new(),
                        owners: vec![None; count as usize],
                    };
                    self.plans.insert(buffer.data.clone(), plan);
                }
            }
            _ => {}
        }
        let in_task = in_task
            || stmt
                .as_loop()
                .is_some_and(|found| found.kind == LoopKind::Parallel);
        stmt.for_each_child(|child| self.scan(child, in_task, lanes));
    }

    fn note_access(&mut self, buffer: &Buffer, indices: &[Expr], in_task: bool, lanes: u8) {
        let Some(plan) = self.plans.get_mut(&buffer.data) else {
            return;
        };
        let fits = element_count(buffer).is_some_and(|count| count as usize <= plan.owners.len());
        if !fits || buffer.dtype != plan.dtype || in_task != plan.in_task {
            self.plans.remove(&buffer.data);
            return;
        }
        match literal_access(buffer, indices) {
            Some((first, 1)) if !self.stored_by_lane.contains(&buffer.data) => {
                for part in Part::split_with_long_lanes(buffer.access_dtype(indices), lanes) {
                    plan.claim(Part {
                        start: first as u16 + part.start,
                        ..part
                    });
                }
            }
            Some(_) => {}
            None => drop(self.plans.remove(&buffer.data)),
        }
    }
}

impl<'a> TirLowerer<'a> {
    pub(super) fn is_promoted(&self, buffer: &Buffer) -> bool {
        self.memory.promoted.plans.contains_key(&buffer.data)
    }

    /// Gives `buffer` its registers, if it is promoted.
    pub(crate) fn allocate_promoted(&mut self, buffer: &Buffer) -> bool {
        let Some(plan) = self.memory.promoted.plans.get(&buffer.data) else {
            return false;
        };
        let zero = |part: &Part| {
            self.builder
                .int(0, numbers::register_type(plan.dtype).with_lanes(part.width))
        };
        let slots = plan
            .parts
            .iter()
            .map(|part| self.builder.variable(zero(part)))
            .collect();
        self.memory
            .promoted
            .slots
            .insert(buffer.data.clone(), slots);
        true
    }

    /// Reads, before a loop, the buffers that its `body` does not write, so that what depends on them is
    /// computed outside it. Returns those for [`TirLowerer::thaw_promoted`].
    pub(crate) fn freeze_promoted(&mut self, body: &Stmt) -> Vec<Var> {
        let Promoted { slots, frozen, .. } = &mut self.memory.promoted;
        let mut read = Vec::new();
        if slots.values().any(|slots| !slots.is_empty()) {
            let mut passed = Set::default();
            body.walk(&mut |stmt| {
                if let StmtKind::Store { buffer, .. } | StmtKind::Allocate { buffer, .. } =
                    stmt.kind()
                {
                    passed.insert(&buffer.data);
                }
            });
            body.walk_exprs(&mut |expr| {
                if let Some((buffer, _)) = expr.as_load()
                    && let Some(slots) = slots.get(&buffer.data)
                    && passed.insert(&buffer.data)
                    && !frozen.contains_key(&buffer.data)
                {
                    frozen.insert(
                        buffer.data.clone(),
                        slots.iter().map(|slot| slot.get()).collect(),
                    );
                    read.push(buffer.data.clone());
                }
            });
        }
        read
    }

    pub(crate) fn thaw_promoted(&mut self, buffers: &[Var]) {
        for data in buffers {
            self.memory.promoted.frozen.remove(data);
        }
    }

    /// For each lane of `part`: the number of its register, the elements that this holds, and the lane within it.
    fn homes(
        &self,
        buffer: &Buffer,
        indices: &[Expr],
        part: Part,
    ) -> Option<Vec<(usize, Part, u8)>> {
        let plan = self.memory.promoted.plans.get(&buffer.data)?;
        let (slots, (first, step)) = (
            self.memory.promoted.slots.get(&buffer.data)?,
            literal_access(buffer, indices)?,
        );
        let home = |lane: u16| {
            let element = (first + step * i64::from(lane)) as usize;
            let owner = plan
                .owners
                .get(element)?
                .filter(|owner| *owner < slots.len())?;
            Some((
                owner,
                plan.parts[owner],
                (element - usize::from(plan.parts[owner].start)) as u8,
            ))
        };
        part.lanes().map(home).collect()
    }

    fn read_slot(&self, buffer: &Buffer, slot: usize) -> Value<'a> {
        let frozen = self.memory.promoted.frozen.get(&buffer.data);
        frozen.map_or_else(
            || self.memory.promoted.slots[&buffer.data][slot].get(),
            |values| values[slot],
        )
    }

    pub(crate) fn load_promoted(
        &self,
        buffer: &Buffer,
        indices: &[Expr],
        part: Part,
    ) -> Option<Value<'a>> {
        let homes = self.homes(buffer, indices, part)?;
        if is_one_register(&homes) {
            return Some(self.read_slot(buffer, homes[0].0));
        }
        let mut lanes = Vec::new();
        for group in homes.chunk_by(|a, b| a.0 == b.0) {
            let register = self.read_slot(buffer, group[0].0);
            lanes.extend(
                group
                    .iter()
                    .map(|home| lane_of(register, home.2, buffer.dtype)),
            );
        }
        Some(pack_as(&lanes, part, buffer.dtype))
    }

    /// Stores `value` if `buffer` is promoted.
    pub(crate) fn store_promoted(
        &self,
        buffer: &Buffer,
        indices: &[Expr],
        part: Part,
        value: Value<'a>,
    ) -> bool {
        let Some(homes) = self.homes(buffer, indices, part) else {
            return false;
        };
        let slots = &self.memory.promoted.slots[&buffer.data];
        if is_one_register(&homes) {
            slots[homes[0].0].set(value);
            return true;
        }
        let mut written = 0..;
        for group in homes.chunk_by(|a, b| a.0 == b.0) {
            let (slot, held, _) = group[0];
            let old = slots[slot].get();
            let mut lanes: Vec<_> = (0..held.count)
                .map(|lane| lane_of(old, lane, buffer.dtype))
                .collect();
            // At the register's own width, one shuffle merges the two.
            let new: Vec<_> = group
                .iter()
                .zip(&mut written)
                .map(|(_, lane)| lane_of(value, lane, buffer.dtype))
                .collect();
            let new = pack_as(
                &new[new.len().saturating_sub(held.count.into())..],
                held,
                buffer.dtype,
            );
            for (home, lane) in group[group.len().saturating_sub(held.count.into())..]
                .iter()
                .zip(0..)
            {
                lanes[usize::from(home.2)] = if new.ty().is_vector() && !buffer.dtype.is_bool() {
                    self.builder
                        .pure(Op::Extract(new.reg, lane), new.ty().with_lanes(1))
                } else {
                    lane_of(new, lane, buffer.dtype)
                };
            }
            slots[slot].set(pack_as(&lanes, held, buffer.dtype));
        }
        true
    }
}

fn is_one_register(homes: &[(usize, Part, u8)]) -> bool {
    let held = homes[0].1;
    usize::from(held.count) == homes.len()
        && homes
            .iter()
            .zip(0..)
            .all(|(home, lane)| (home.1, home.2) == (held, lane))
}
