//! `StaticPlanBlockMemory`: each tensor gets a whole storage, which an earlier tensor of its type may have left.

use tirlab_ir::graph::{Annotations, Atom, Binding, Body, Call, Function, TensorType, Type, Var};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attrs, DType, Map, Module};
use tirlab_source::Result;

use super::rewrite::for_each_body;
use crate::Context;
use crate::graph::lifetimes;
use crate::tvm::pool::Pool;

pub(super) fn plan_memory(
    function: &Function,
    module: &Module,
    _: &Context,
) -> Result<Option<Function>> {
    let (mut result, mut changed) = (function.clone(), false);
    let types = &mut result.types;
    for_each_body(&mut result.body, &mut |body| {
        changed |= plan_body(body, module, types);
    });
    Ok(changed.then_some(result))
}

/// Tensors may share a storage if they have one element type, and sizes that are all constant or all the same.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Kind {
    dtype: DType,
    symbolic_bytes: Option<Expr>,
}

/// Where a tensor goes.
struct Home {
    storage: usize,
    kind: Kind,
    extents: Vec<Expr>,
}

impl Home {
    fn find(tensor: &TensorType, pool: &mut Pool<Kind>) -> Option<Home> {
        let (extents, dtype) = (tensor.dims.known()?.to_vec(), tensor.dtype);
        let (bytes, symbolic_bytes) = if tensor.dims.literal().is_some() {
            (tensor.bytes()?, None)
        } else {
            let bytes = Expr::product(extents.iter().cloned()) * dtype.bytes() as i64;
            (1, Some(tirlab_arith::simplify(&bytes)))
        };
        let kind = Kind {
            dtype,
            symbolic_bytes,
        };
        Some(Home {
            storage: pool.take(kind.clone(), bytes),
            kind,
            extents,
        })
    }

    fn storage(&self, pool: &Pool<Kind>) -> Call {
        let constant = Expr::i64(pool.size(self.storage) as i64);
        let operands = vec![
            Atom::Shape(vec![self.kind.symbolic_bytes.clone().unwrap_or(constant)]),
            Atom::Prim(Expr::i64(0)),
            Atom::Str("global".into()),
            Atom::DType(self.kind.dtype),
        ];
        Call::relax("memory.alloc_storage", operands, Attrs::new())
    }

    fn tensor(self, storage: &Var) -> Call {
        let operands = vec![
            storage.into(),
            Atom::Prim(Expr::i64(0)),
            Atom::Shape(self.extents),
            Atom::DType(self.kind.dtype),
        ];
        Call::relax("memory.alloc_tensor", operands, Attrs::new())
    }
}

fn plan_body(body: &mut Body, module: &Module, types: &mut Annotations) -> bool {
    let (mut pool, mut homes) = (Pool::default(), Map::default());
    let mut released: Map<usize, Vec<usize>> = Map::default();
    for (position, last_use) in lifetimes(body, module).into_iter().enumerate() {
        let ty = types.get(&body.bindings[position].var);
        if let Some((last_use, tensor)) = last_use.zip(ty.and_then(Type::as_tensor))
            && let Some(home) = Home::find(tensor, &mut pool)
        {
            released.entry(last_use).or_default().push(home.storage);
            homes.insert(position, home);
        }
        for storage in released.remove(&position).unwrap_or_default() {
            pool.release(storage);
        }
    }
    let mut storages: Vec<Var> = Vec::new();
    let mut bindings: Vec<Binding> = Vec::new();
    for (position, mut binding) in std::mem::take(&mut body.bindings).into_iter().enumerate() {
        if let Some(home) = homes.remove(&position) {
            if home.storage == storages.len() {
                let var = Var::new("storage");
                types.set(var.clone(), Type::Any);
                bindings.push(binding.sibling(var.clone(), home.storage(&pool)));
                storages.push(var);
            }
            let storage = &storages[home.storage];
            binding.value = home.tensor(storage).into();
        }
        bindings.push(binding);
    }
    body.bindings = bindings;
    !storages.is_empty()
}
