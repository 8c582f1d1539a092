use std::collections::BTreeMap;

use crate::Context;
use tirlab_ir::graph::{Annotations, Atom, Binding, Body, Call, Function, Type, Value, Var};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attrs, DType, Func, Map, Module};
use tirlab_source::Result;

/// A cache line.
const ALIGNMENT: usize = 64;

/// Places each tensor that only kernels see in storage that dead tensors have left.
///
/// Tensors of literal size share one arena. One of symbolic size reuses a storage of the same size
/// expression. Results, and whatever a call or a branch might keep, stay ordinary allocations.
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
        arena_var: Var::new("arena"),
        arena: Arena::default(),
        spare: Map::default(),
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
fn lifetimes(body: &Body, module: &Module) -> Vec<Option<usize>> {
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
                Some("reshape") => (true, false),
                Some("shape_of" | "tensor_to_shape" | "assert_op") => (false, false),
                _ => (false, true),
            },
            _ => (false, true),
        };
        for allocation in &used {
            last_use[*allocation] = last_use[*allocation].filter(|_| !keeps).map(|_| position);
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

enum Place {
    InArena { offset: usize, size: usize },
    Alone { storage: Var, size: Expr },
}

struct Planner<'a> {
    types: &'a mut Annotations,
    arena_var: Var,
    arena: Arena,
    /// Storages of symbolic size that hold nothing now, by size.
    spare: Map<Expr, Vec<Var>>,
    out: Vec<Binding>,
}

impl Planner<'_> {
    fn place(&mut self, binding: &mut Binding) -> Option<Place> {
        let tensor = self.types.get(&binding.var)?.as_tensor()?.clone();
        let extents = tensor.dims.known()?.to_vec();
        let (place, storage, offset) = if tensor.dims.literal().is_some() {
            let size = tensor.bytes()?.max(1).next_multiple_of(ALIGNMENT);
            let offset = self.arena.take(size)?;
            (
                Place::InArena { offset, size },
                self.arena_var.clone(),
                offset,
            )
        } else {
            let size = tirlab_arith::simplify(
                &(Expr::product(extents.iter().cloned()) * tensor.dtype.bytes() as i64),
            );
            let storage = self
                .spare
                .get_mut(&size)
                .and_then(Vec::pop)
                .unwrap_or_else(|| {
                    let storage = self.storage(binding, Var::new("storage"), size.clone());
                    self.out.push(storage.clone());
                    storage.var
                });
            (
                Place::Alone {
                    storage: storage.clone(),
                    size,
                },
                storage,
                0,
            )
        };
        let operands = vec![
            storage.into(),
            Atom::Prim(Expr::i64(offset as i64)),
            Atom::Shape(extents),
            Atom::DType(tensor.dtype),
        ];
        binding.value = Call::relax("memory.alloc_tensor", operands, Attrs::new()).into();
        Some(place)
    }

    fn release(&mut self, place: Place) {
        match place {
            Place::InArena { offset, size } => self.arena.give_back(offset, size),
            Place::Alone { storage, size } => self.spare.entry(size).or_default().push(storage),
        }
    }

    fn storage(&mut self, beside: &Binding, var: Var, size: Expr) -> Binding {
        let operands = vec![
            Atom::Shape(vec![size]),
            Atom::Prim(Expr::i64(0)),
            Atom::Str("global".into()),
            Atom::DType(DType::U8),
        ];
        self.types.set(var.clone(), Type::Any);
        beside.sibling(
            var,
            Call::relax("memory.alloc_storage", operands, Attrs::new()),
        )
    }

    fn finish(mut self) -> Vec<Binding> {
        let uses_arena = |binding: &Binding| {
            binding.value.operands().next().and_then(Atom::as_var) == Some(&self.arena_var)
        };
        if let Some(first) = self.out.iter().position(uses_arena) {
            let arena = self.storage(
                &self.out[first].clone(),
                self.arena_var.clone(),
                Expr::i64(self.arena.size as i64),
            );
            self.out.insert(first, arena);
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
