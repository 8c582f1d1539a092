use serde::{Deserialize, Serialize};

use super::Places;
use tirlab_ir::Map;
use tirlab_ir::graph::{Atom, Binding, Function, Type, Value, Var};
use tirlab_ir::tir::Expr;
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
    /// Whether the plan placed it. Any other tensor is allocated on its own.
    pub planned: bool,
    /// Whether the function returns it.
    pub is_result: bool,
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
        let mut reader = Reader {
            function,
            places,
            plan: StoragePlan::default(),
            storages: Map::default(),
            parts: Map::default(),
            held: Map::default(),
        };
        function.body.walk(&mut |binding| reader.read(binding));
        let results = reader.tensors_in(&function.body.result);
        let mut plan = reader.plan;
        plan.keep(&results, plan.steps.len().saturating_sub(1));
        for (storage, _) in results {
            plan.storages[storage].is_result = true;
        }
        plan
    }

    fn keep(&mut self, tensors: &[TensorId], until: usize) {
        for (storage, tensor) in tensors {
            let lifetime = &mut self.storages[*storage].tensors[*tensor];
            lifetime.last = lifetime.last.max(until);
        }
    }
}

/// The number of a storage, and of a tensor in it.
type TensorId = (usize, usize);

struct Reader<'a> {
    function: &'a Function,
    places: &'a Places,
    plan: StoragePlan,
    storages: Map<&'a Var, usize>,
    /// What stands for each symbolic offset in a storage.
    parts: Map<(usize, &'a Expr), usize>,
    /// The tensors that each variable keeps alive: a view or a tuple holds those that it was made from.
    held: Map<&'a Var, Vec<TensorId>>,
}

impl<'a> Reader<'a> {
    fn read(&mut self, binding: &'a Binding) {
        let Binding { var, value, .. } = binding;
        if let Some(call) = value.as_op("memory.alloc_storage") {
            let bytes = match call.args.first() {
                Some(Atom::Shape(size)) => size.first().and_then(|size| size.as_int()),
                _ => None,
            };
            let storage = self.add_storage(var, bytes.map(|bytes| bytes as u64), true);
            self.storages.insert(var, storage);
        } else if let Some(call) = value.as_op("memory.alloc_tensor") {
            if let [Atom::Var(storage), Atom::Prim(offset), ..] = &call.args[..]
                && let Some(&storage) = self.storages.get(storage)
            {
                self.place(binding, storage, offset);
            }
        } else if value.as_op("builtin.alloc_tensor").is_some() {
            let storage = self.add_storage(var, self.bytes(var), false);
            self.add_tensor(binding, storage, 0);
        } else {
            self.note_uses(binding);
        }
    }

    /// A symbolic offset cannot be drawn, so each one is shown as a storage of its own.
    fn place(&mut self, binding: &'a Binding, storage: usize, offset: &'a Expr) {
        if let Some(offset) = offset.as_int() {
            return self.add_tensor(binding, storage, offset as u64);
        }
        let part = match self.parts.get(&(storage, offset)) {
            Some(part) => *part,
            None => self.add_storage(&binding.var, None, true),
        };
        self.parts.insert((storage, offset), part);
        self.add_tensor(binding, part, 0);
    }

    fn note_uses(&mut self, binding: &'a Binding) {
        let operands = binding.value.operands();
        let mut used: Vec<_> = operands.flat_map(|atom| self.tensors_in(atom)).collect();
        if let Value::Apply {
            callee: Atom::Global(kernel),
            ..
        } = &binding.value
        {
            self.plan.keep(&used, self.plan.steps.len());
            self.plan.steps.push(kernel.to_string());
        } else {
            used.sort_unstable();
            used.dedup();
            self.held.insert(&binding.var, used);
        }
    }

    fn add_storage(&mut self, var: &Var, bytes: Option<u64>, planned: bool) -> usize {
        self.plan.storages.push(Storage {
            name: var.name().to_string(),
            bytes,
            planned,
            is_result: false,
            tensors: Vec::new(),
        });
        self.plan.storages.len() - 1
    }

    fn add_tensor(&mut self, binding: &'a Binding, storage: usize, offset: u64) {
        let (var, step) = (&binding.var, self.plan.steps.len());
        let ty = self.function.types.get(var);
        let lifetime = Lifetime {
            name: var.name().to_string(),
            ty: ty.map(Type::to_string).unwrap_or_default(),
            offset,
            bytes: self.bytes(var),
            span: self.places.in_page(binding.span),
            first: step,
            last: step,
        };
        let tensors = &mut self.plan.storages[storage].tensors;
        self.held.insert(var, vec![(storage, tensors.len())]);
        tensors.push(lifetime);
    }

    fn bytes(&self, var: &Var) -> Option<u64> {
        Some(self.function.types.get(var)?.as_tensor()?.bytes()? as u64)
    }

    fn tensors_in(&self, atom: &Atom) -> Vec<TensorId> {
        let mut tensors = Vec::new();
        atom.for_each_leaf(&mut |leaf| {
            if let Some(held) = leaf.as_var().and_then(|var| self.held.get(var)) {
                tensors.extend_from_slice(held);
            }
        });
        tensors
    }
}
