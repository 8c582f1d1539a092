use serde::{Deserialize, Serialize};

use super::Places;
use tirlab_ir::Map;
use tirlab_ir::graph::{Atom, Function, Type, Value, Var};
use tirlab_source::Span;

/// Which tensors share which storage, and when each is alive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoragePlan {
    /// The kernel calls, in order. Lifetimes count in these.
    pub steps: Vec<String>,
    pub storages: Vec<Storage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Storage {
    pub name: String,
    /// `None` if it depends on a symbolic size.
    pub bytes: Option<u64>,
    /// Whether the plan placed it. Results are allocated on their own.
    pub planned: bool,
    pub tensors: Vec<Lifetime>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lifetime {
    pub name: String,
    pub ty: String,
    /// Where it starts in its storage.
    pub offset: u64,
    pub bytes: Option<u64>,
    pub span: Span,
    pub first: usize,
    pub last: usize,
}

impl StoragePlan {
    /// Reads the plan from a function whose allocations are explicit.
    pub(super) fn new(function: &Function, places: &Places) -> StoragePlan {
        let mut plan = StoragePlan::default();
        let mut storages: Map<&Var, usize> = Map::default();
        // The tensors that each variable keeps alive: a view or a tuple holds those that it was made from.
        let mut held: Map<&Var, Vec<(usize, usize)>> = Map::default();
        function.body.walk(&mut |binding| {
            let (var, value, step) = (&binding.var, &binding.value, plan.steps.len());
            let mut storage = |bytes, planned| {
                plan.storages.push(Storage {
                    name: var.name().to_string(),
                    bytes,
                    planned,
                    tensors: Vec::new(),
                });
                plan.storages.len() - 1
            };
            let ty = function.types.get(var);
            let bytes = ty
                .and_then(Type::as_tensor)
                .and_then(|tensor| Some(tensor.bytes()? as u64));
            let home = if let Some(call) = value.as_op("memory.alloc_storage") {
                let size = if let Some(Atom::Shape(size)) = call.args.first() {
                    size.first()
                } else {
                    None
                };
                storages.insert(
                    var,
                    storage(size.and_then(|size| size.as_int()?.try_into().ok()), true),
                );
                None
            } else if let Some(call) = value.as_op("memory.alloc_tensor") {
                call.args
                    .first()
                    .and_then(|first| storages.get(first.as_var()?).copied())
            } else {
                value
                    .as_op("builtin.alloc_tensor")
                    .map(|_| storage(bytes, false))
            };
            let mut used = Vec::new();
            value
                .operands()
                .for_each(|operand| used.extend(tensors_in(operand, &held)));
            if let Some(home) = home {
                let (name, ty) = (
                    var.name().to_string(),
                    ty.map(Type::to_string).unwrap_or_default(),
                );
                let offset = match value
                    .as_op("memory.alloc_tensor")
                    .and_then(|call| call.args.get(1))
                {
                    Some(Atom::Prim(offset)) => offset.as_int().unwrap_or(0) as u64,
                    _ => 0,
                };
                let tensors = &mut plan.storages[home].tensors;
                held.insert(var, vec![(home, tensors.len())]);
                tensors.push(Lifetime {
                    name,
                    ty,
                    offset,
                    bytes,
                    span: places.in_page(binding.span),
                    first: step,
                    last: step,
                });
            } else if let Value::Apply {
                callee: Atom::Global(kernel),
                ..
            } = value
            {
                plan.keep(&used, step);
                plan.steps.push(kernel.to_string());
            } else {
                used.sort_unstable();
                used.dedup();
                held.insert(var, used);
            }
        });
        plan.keep(
            &tensors_in(&function.body.result, &held),
            plan.steps.len().saturating_sub(1),
        );
        plan
    }

    fn keep(&mut self, tensors: &[(usize, usize)], until: usize) {
        for (storage, tensor) in tensors {
            let lifetime = &mut self.storages[*storage].tensors[*tensor];
            lifetime.last = lifetime.last.max(until);
        }
    }
}

fn tensors_in(atom: &Atom, held: &Map<&Var, Vec<(usize, usize)>>) -> Vec<(usize, usize)> {
    let mut tensors = Vec::new();
    atom.for_each_leaf(&mut |leaf| {
        tensors.extend(
            leaf.as_var()
                .and_then(|var| held.get(var))
                .into_iter()
                .flatten(),
        )
    });
    tensors
}
