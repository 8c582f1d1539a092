use std::collections::BTreeMap;

use crate::Context;
use tirlab_ir::graph::{Annotations, Atom, Binding, Body, Call, Function, Type, Value, Var};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attrs, DType, Func, Map, Module};
use tirlab_source::Result;

/// A cache line.
const ALIGNMENT: usize = 64;
/// From this many bytes on, rounding up to a line adds at most a quarter.
const SMALLEST_ROUNDED: usize = 4 * ALIGNMENT;

/// Places each tensor that only kernels see in storage that dead tensors have left.
///
/// Tensors share an arena if their sizes are multiples of one *unit*: the product of their symbolic extents, which is
/// one for all of literal size. Results, and whatever a call or a branch might keep, stay ordinary allocations.
/// Run after `CallTIRRewrite`.
pub(super) fn plan_storage(
    function: &Function,
    module: &Module,
    _: &Context,
) -> Result<Option<Function>> {
    let mut result = function.clone();
    Ok(plan_body(&mut result.body, module, &mut result.types).then_some(result))
}

fn plan_body(body: &mut Body, module: &Module, types: &mut Annotations) -> bool {
    let mut changed = false;
    for inner in body
        .bindings
        .iter_mut()
        .flat_map(|binding| binding.value.bodies_mut())
    {
        changed |= plan_body(inner, module, types);
    }
    let mut deaths: Vec<Vec<usize>> = vec![Vec::new(); body.bindings.len()];
    let lifetimes = lifetimes(body, module);
    for (birth, death) in lifetimes.iter().enumerate() {
        death.iter().for_each(|death| deaths[*death].push(birth));
    }
    let mut planner = Planner {
        types,
        storages: Vec::new(),
        by_unit: Map::default(),
        out: Vec::new(),
    };
    let mut places: Map<usize, Place> = Map::default();
    for (position, mut binding) in std::mem::take(&mut body.bindings).into_iter().enumerate() {
        if let Some(place) = lifetimes[position].and_then(|_| planner.place(&mut binding)) {
            places.insert(position, place);
            changed = true;
        }
        planner.out.push(binding);
        deaths[position]
            .iter()
            .filter_map(|birth| places.remove(birth))
            .for_each(|place| planner.release(place));
    }
    body.bindings = planner.finish();
    changed
}

/// For each binding that allocates a tensor which stays within the body, the position of its last use.
pub(crate) fn lifetimes(body: &Body, module: &Module) -> Vec<Option<usize>> {
    let mut last_use: Vec<Option<usize>> = vec![None; body.bindings.len()];
    // The allocations that each variable may refer to.
    let mut referents: Map<&Var, Vec<usize>> = Map::default();
    let reached = |referents: &Map<&Var, Vec<usize>>, atom: &Atom| {
        atom.as_var().and_then(|var| referents.get(var)).cloned()
    };
    for (position, binding) in body.bindings.iter().enumerate() {
        let mut used = Vec::new();
        binding
            .value
            .for_each_atom(&mut |atom| used.extend(reached(&referents, atom).unwrap_or_default()));
        used.sort_unstable();
        used.dedup();
        let (passes_on, keeps) = match &binding.value {
            Value::Atom(_) | Value::GetItem(..) | Value::MatchCast(..) => (true, false),
            Value::Apply {
                callee: Atom::Global(name),
                ..
            } => (false, !matches!(module.get(name), Some(Func::Prim(_)))),
            Value::Call(call) => match call.op.as_relax() {
                Some("reshape" | "memory.view") => (true, false),
                Some("shape_of" | "tensor_to_shape" | "assert_op") => (false, false),
                _ => (false, true),
            },
            _ => (false, true),
        };
        for allocation in &used {
            let is_planned = last_use[*allocation].is_some() && !keeps;
            last_use[*allocation] = is_planned.then_some(position);
        }
        if binding.value.as_op("builtin.alloc_tensor").is_some() {
            last_use[position] = Some(position);
            referents.insert(&binding.var, vec![position]);
        } else if passes_on {
            referents.insert(&binding.var, used);
        }
    }
    body.result.for_each_leaf(&mut |atom| {
        reached(&referents, atom)
            .into_iter()
            .flatten()
            .for_each(|kept| last_use[kept] = None)
    });
    last_use
}

/// A part of an arena, in bytes for each of its units.
struct Place {
    storage: usize,
    offset: usize,
    size: usize,
}

/// An arena, and the binding that allocates it.
struct Storage {
    arena: Arena,
    var: Var,
    unit: Expr,
    position: usize,
}

struct Planner<'a> {
    types: &'a mut Annotations,
    storages: Vec<Storage>,
    /// The storage for each unit. Tensors of only a few bytes for each unit have one for each such size.
    by_unit: Map<(Expr, Option<usize>), usize>,
    out: Vec<Binding>,
}

impl Planner<'_> {
    fn place(&mut self, binding: &mut Binding) -> Option<Place> {
        let tensor = self.types.get(&binding.var)?.as_tensor()?.clone();
        let extents = tensor.dims.known()?.to_vec();
        let (literal, symbolic): (Vec<Expr>, Vec<Expr>) = extents
            .iter()
            .cloned()
            .partition(|extent| extent.as_int().is_some());
        let bytes = Type::tensor(literal, tensor.dtype).as_tensor()?.bytes()?;
        // Rounding a few bytes up to a line, for each of many units, would multiply the memory.
        let is_small = !symbolic.is_empty() && bytes % ALIGNMENT != 0 && bytes < SMALLEST_ROUNDED;
        let (size, class) = match is_small {
            true => (bytes, Some(bytes)),
            false => (bytes.max(1).next_multiple_of(ALIGNMENT), None),
        };
        let unit = tirlab_arith::simplify(&Expr::product(symbolic));
        let storage = self.storage_for(binding, unit, class);
        let Storage {
            arena, var, unit, ..
        } = &mut self.storages[storage];
        let offset = arena.take(size)?;
        let operands = vec![
            Atom::from(&*var),
            Atom::Prim(&*unit * offset as i64),
            Atom::Shape(extents),
            Atom::DType(tensor.dtype),
        ];
        binding.value = Call::relax("memory.alloc_tensor", operands, Attrs::new()).into();
        Some(Place {
            storage,
            offset,
            size,
        })
    }

    fn release(&mut self, place: Place) {
        self.storages[place.storage]
            .arena
            .give_back(place.offset, place.size);
    }

    /// A new storage is allocated just before `first`, where the symbols of its unit are known.
    fn storage_for(&mut self, first: &Binding, unit: Expr, class: Option<usize>) -> usize {
        *self
            .by_unit
            .entry((unit.clone(), class))
            .or_insert_with(|| {
                let var = Var::new(if unit.is_int(1) { "arena" } else { "storage" });
                self.types.set(var.clone(), Type::Any);
                self.out
                    .push(first.sibling(var.clone(), Value::Atom(Atom::UNIT)));
                self.storages.push(Storage {
                    arena: Arena::default(),
                    var,
                    unit,
                    position: self.out.len() - 1,
                });
                self.storages.len() - 1
            })
    }

    /// Gives each storage its size, now that it is known.
    fn finish(mut self) -> Vec<Binding> {
        for storage in self.storages {
            let operands = vec![
                Atom::Shape(vec![storage.unit * storage.arena.size as i64]),
                Atom::Prim(Expr::i64(0)),
                Atom::Str("global".into()),
                Atom::DType(DType::U8),
            ];
            let allocation = Call::relax("memory.alloc_storage", operands, Attrs::new());
            self.out[storage.position].value = allocation.into();
        }
        self.out
    }
}

/// First fit from the lowest address, which keeps reusing the part that is warm in the cache.
#[derive(Default)]
struct Arena {
    size: usize,
    /// The size of each gap, by its offset. No two touch.
    gaps: BTreeMap<usize, usize>,
}

impl Arena {
    fn take(&mut self, size: usize) -> Option<usize> {
        let fits =
            |(offset, gap): &(&usize, &usize)| **gap >= size || **offset + **gap == self.size;
        let (offset, gap) = self
            .gaps
            .iter()
            .find(fits)
            .map_or((self.size, 0), |(offset, gap)| (*offset, *gap));
        self.size = self.size.max(
            offset
                .checked_add(size)
                .filter(|end| *end < isize::MAX as usize)?,
        );
        self.gaps.remove(&offset);
        if gap > size {
            self.gaps.insert(offset + size, gap - size);
        }
        Some(offset)
    }

    fn give_back(&mut self, offset: usize, size: usize) {
        let size = size + self.gaps.remove(&(offset + size)).unwrap_or(0);
        match self.gaps.range_mut(..offset).next_back() {
            Some((before, gap)) if before + *gap == offset => *gap += size,
            _ => drop(self.gaps.insert(offset, size)),
        }
    }
}
