//! Small buffers whose indices are all literal, such as a tile's accumulators, live in registers.

use super::builder::Variable;
use super::expr::{lane_of, pack_as};
use super::lowerer::Lowerer;
use super::numbers;
use super::part::Part;
use super::value::Value;
use crate::ir::tir::{Buffer, Expr, ExprKind, Intrinsic, LoopKind, Stmt, StmtKind, Var};
use crate::ir::{DType, Map};

const MAX_ELEMENTS: i64 = 512;

/// By the `data` of each such buffer.
#[derive(Default)]
pub(super) struct Promoted<'a> {
    plans: Map<Var, Plan>,
    slots: Map<Var, Vec<Variable<'a>>>,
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
    let is_dense = buffer.strides.is_empty() && buffer.elem_offset.as_ref().is_none_or(|offset| offset.is_int(0));
    let mut extents =
        buffer.shape.iter().map(|extent| extent.as_int().filter(|extent| (1..=MAX_ELEMENTS).contains(extent)));
    extents.try_fold(1, |count, extent| Some(count * extent?).filter(|count| is_dense && *count <= MAX_ELEMENTS))
}

/// The first element and the stride of an access that is literal and in bounds.
fn literal_access(buffer: &Buffer, indices: &[Expr]) -> Option<(i64, i64)> {
    element_count(buffer).filter(|_| indices.len() == buffer.rank())?;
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
    pub(super) fn plan(&mut self, body: &Stmt, register_lanes: u8) {
        self.scan(body, false, register_lanes);
        for plan in self.plans.values_mut() {
            (0..plan.owners.len() as u16).for_each(|element| plan.claim(Part::lane(element)));
        }
    }

    fn scan(&mut self, stmt: &Stmt, in_task: bool, lanes: u8) {
        stmt.for_each_expr(|expr| {
            expr.walk(&mut |expr| match expr.kind() {
                ExprKind::Load { buffer, indices, .. } => self.note_access(buffer, indices, in_task, lanes),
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
            StmtKind::Store { buffer, indices, .. } => self.note_access(buffer, indices, in_task, lanes),
            // A bfloat16 rounds when it is stored.
            StmtKind::Allocate { buffer, .. } if buffer.dtype.is_runnable() && buffer.dtype != DType::BF16 => {
                let is_new = self.slots.insert(buffer.data.clone(), Vec::new()).is_none();
                if let Some(count) = element_count(buffer).filter(|_| is_new && !buffer.dtype.is_vector()) {
                    let plan =
                        Plan { dtype: buffer.dtype, in_task, parts: Vec::new(), owners: vec![None; count as usize] };
                    self.plans.insert(buffer.data.clone(), plan);
                }
            }
            _ => {}
        }
        let in_task = in_task || stmt.as_loop().is_some_and(|found| found.kind == LoopKind::Parallel);
        stmt.for_each_child(|child| self.scan(child, in_task, lanes));
    }

    fn note_access(&mut self, buffer: &Buffer, indices: &[Expr], in_task: bool, lanes: u8) {
        let Some(plan) = self.plans.get_mut(&buffer.data) else { return };
        let fits = element_count(buffer).is_some_and(|count| count as usize <= plan.owners.len());
        match literal_access(buffer, indices).filter(|_| fits && buffer.dtype == plan.dtype && in_task == plan.in_task)
        {
            Some((first, 1)) => Part::split(buffer.access_dtype(indices), lanes)
                .for_each(|part| plan.claim(Part { start: first as u16 + part.start, ..part })),
            Some(_) => {}
            None => drop(self.plans.remove(&buffer.data)),
        }
    }
}

impl<'a> Lowerer<'a> {
    /// Gives `buffer` its registers, if it is promoted.
    pub(super) fn allocate_promoted(&mut self, buffer: &Buffer) -> bool {
        let Some(plan) = self.promoted.plans.get(&buffer.data) else { return false };
        let zero = |part: &Part| self.builder.int(0, numbers::register_type(plan.dtype).with_lanes(part.width()));
        let slots = plan.parts.iter().map(|part| self.builder.variable(zero(part))).collect();
        self.promoted.slots.insert(buffer.data.clone(), slots);
        true
    }

    /// For each lane of `part`: its register, the elements that this holds, and the lane within it.
    fn homes(&self, buffer: &Buffer, indices: &[Expr], part: Part) -> Option<Vec<(Variable<'a>, Part, u8)>> {
        let plan = self.promoted.plans.get(&buffer.data)?;
        let (slots, (first, step)) = (self.promoted.slots.get(&buffer.data)?, literal_access(buffer, indices)?);
        let home = |lane: u16| {
            let element = (first + step * i64::from(lane)) as usize;
            let owner = (*plan.owners.get(element)?)?;
            Some((*slots.get(owner)?, plan.parts[owner], (element - usize::from(plan.parts[owner].start)) as u8))
        };
        part.lanes().map(home).collect()
    }

    pub(super) fn load_promoted(&self, buffer: &Buffer, indices: &[Expr], part: Part) -> Option<Value<'a>> {
        let homes = self.homes(buffer, indices, part)?;
        if is_one_register(&homes) {
            return Some(homes[0].0.get());
        }
        let mut current: Option<(Part, Value<'a>)> = None;
        let mut lanes = Vec::new();
        for (slot, held, lane) in homes {
            let (_, register) =
                *current.insert(current.filter(|last| last.0 == held).unwrap_or_else(|| (held, slot.get())));
            lanes.push(lane_of(register, lane, buffer.dtype));
        }
        Some(pack_as(&lanes, part, buffer.dtype))
    }

    /// Stores `value` if `buffer` is promoted.
    pub(super) fn store_promoted(&self, buffer: &Buffer, indices: &[Expr], part: Part, value: Value<'a>) -> bool {
        let Some(homes) = self.homes(buffer, indices, part) else { return false };
        if is_one_register(&homes) {
            homes[0].0.set(value);
            return true;
        }
        let mut next = 0;
        for group in homes.chunk_by(|a, b| a.1 == b.1) {
            let (slot, held, _) = group[0];
            let old = slot.get();
            let mut lanes: Vec<_> = (0..held.count).map(|lane| lane_of(old, lane, buffer.dtype)).collect();
            for (_, _, lane) in group {
                lanes[usize::from(*lane)] = lane_of(value, next, buffer.dtype);
                next += 1;
            }
            slot.set(pack_as(&lanes, held, buffer.dtype));
        }
        true
    }
}

fn is_one_register(homes: &[(Variable<'_>, Part, u8)]) -> bool {
    let held = homes[0].1;
    usize::from(held.count) == homes.len() && homes.iter().zip(0..).all(|(home, lane)| (home.1, home.2) == (held, lane))
}
