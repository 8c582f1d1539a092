//! Edits that make sizes smaller.

use std::collections::BTreeSet;

use super::Edits;
use super::kernel::statement_edits;
use tirlab_ir::graph::{Atom, Function, Value};
use tirlab_ir::tir::{
    Buffer, Expr, Loop, Mutator, Param, PrimFunc, StmtKind, Substitution, mutate_expr_children,
};
use tirlab_ir::{Func, Module};

fn smaller(size: i64) -> impl Iterator<Item = i64> {
    BTreeSet::from([1, 2, size / 2, size.saturating_sub(1)])
        .into_iter()
        .filter(move |smaller| (1..size).contains(smaller))
}

/// Shrinks one size wherever it stands, since shapes and loops must keep agreeing; then single loops.
pub(super) fn shrink_sizes<'m>(module: &'m Module, _: &'m str) -> Edits<'m> {
    let mut sizes = BTreeSet::new();
    for (_, function) in module.functions() {
        match function {
            Func::Prim(kernel) => sizes.extend(
                kernel
                    .buffers()
                    .flat_map(|buffer| &buffer.shape)
                    .filter_map(Expr::as_int),
            ),
            Func::Graph(graph) => {
                sizes.extend(
                    graph
                        .params
                        .iter()
                        .filter_map(|param| graph.param_type(param))
                        .flat_map(|ty| ty.extents())
                        .filter_map(Expr::as_int),
                );
            }
        }
    }
    let mut edits: Edits = Vec::new();
    for from in sizes.into_iter().rev() {
        for to in smaller(from) {
            edits.push(Box::new(move || {
                Some(
                    Resize {
                        from,
                        to,
                        buffers: Substitution::default(),
                    }
                    .module(module),
                )
            }));
        }
    }
    edits.extend(statement_edits(module, |stmt| {
        let shorter = |found: &Loop, extent: i64| Loop {
            extent: Expr::int(extent, found.extent.dtype()),
            ..found.clone()
        };
        let loops = stmt.as_loop().into_iter().flat_map(|found| {
            smaller(found.extent.as_int().unwrap_or(0)).map(move |to| shorter(found, to))
        });
        loops
            .map(|found| stmt.with_kind(StmtKind::For(found)))
            .collect()
    }));
    edits
}

struct Resize {
    from: i64,
    to: i64,
    buffers: Substitution,
}

impl Mutator for Resize {
    fn expr(&mut self, expr: &Expr) -> Expr {
        if expr.is_int(self.from) {
            Expr::int(self.to, expr.dtype())
        } else {
            mutate_expr_children(self, expr)
        }
    }

    fn define_buffer(&mut self, buffer: &Buffer, _: bool) -> Buffer {
        let mut decl = buffer.decl();
        decl.shape = buffer
            .shape
            .iter()
            .map(|extent| self.expr(extent))
            .collect();
        let resized = decl.build();
        self.buffers.set_buffer(buffer, resized.clone());
        resized
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.buffers.buffer(buffer)
    }
}

impl Resize {
    fn module(&mut self, module: &Module) -> Module {
        let mut resized = module.clone();
        for (name, function) in module.functions() {
            match function {
                Func::Prim(kernel) => resized.set(name.clone(), self.kernel(kernel)),
                Func::Graph(graph) => resized.set(name.clone(), self.graph(graph)),
            }
        }
        resized
    }

    fn kernel(&mut self, kernel: &PrimFunc) -> PrimFunc {
        let param = |param: &Param| {
            param.as_buffer().map_or(param.clone(), |buffer| {
                Param::Buffer(self.define_buffer(buffer, true))
            })
        };
        let params = kernel.params.iter().map(param).collect();
        PrimFunc {
            params,
            body: self.stmt(&kernel.body),
            ..kernel.clone()
        }
    }

    /// The types of bindings are dropped, to be inferred again when the print is read.
    fn graph(&mut self, graph: &Function) -> Function {
        let mut resize = |extent: &Expr| self.expr(extent);
        let (mut params, mut body) = (graph.params.clone(), graph.body.clone());
        params.iter_mut().for_each(|param| {
            param.declared = graph
                .types
                .get(&param.var)
                .map(|ty| ty.map_exprs(&mut resize))
        });
        body.walk_mut(&mut |binding| {
            binding.declared = None;
            match &mut binding.value {
                Value::CallTir(call) => call.result = call.result.map_exprs(&mut resize),
                Value::MatchCast(_, ty) => *ty = ty.map_exprs(&mut resize),
                _ => {}
            }
        });
        body.for_each_atom_mut(&mut |atom| {
            if let Atom::Shape(extents) = atom {
                *extents = extents.iter().map(&mut resize).collect();
            }
        });
        Function {
            attrs: graph.attrs.clone(),
            private: graph.private,
            pure: graph.pure,
            ..Function::new(params, body, graph.span)
        }
    }
}
