//! Makes each launch a function of its own.

use indexmap::IndexSet;
use tirlab_ir::tir::{
    Buffer, Callee, Expr, ExprKind, Mutator, Param, PrimFunc, Stmt, StmtKind, Substitution, Var,
    mutate_expr_children,
};
use tirlab_ir::{DType, Module, Set};
use tirlab_source::Result;
use tirlab_threads::{IMPLIED_BARRIERS, Storage, replace_launches, unify_launches};

use crate::Context;

/// Marks a function that is one launch, under TVM's name for that.
const IS_DEVICE_FUNCTION: &str = "tirx.is_global_func";

/// Replaces each launch with a call of a private function, which takes the pointers and the numbers that it uses.
pub(crate) fn split_host_device(module: &Module, _: &Context) -> Result<Module> {
    let mut result = module.clone();
    for (name, host) in module.prim_funcs() {
        if !host.body.has_threads() || host.attrs.flag(IS_DEVICE_FUNCTION) {
            continue;
        }
        let storage = Storage::of_host(host);
        let body = replace_launches(&unify_launches(host)?, |launch| {
            let (mut device, args) = outline(launch, &storage)?;
            for key in [PrimFunc::NO_ALIAS, IMPLIED_BARRIERS] {
                host.attrs
                    .get(key)
                    .into_iter()
                    .for_each(|value| device.attrs.set(key, value.clone()));
            }
            let callee = Callee::Global(result.add(&format!("{name}_kernel"), device));
            let call = Expr::new(ExprKind::Call { callee, args }, DType::VOID);
            Ok(launch.with_kind(StmtKind::Evaluate(call)))
        })?;
        result.set(name.clone(), host.with_body(body));
    }
    Ok(result)
}

/// What a launch uses and does not define, in order of appearance.
#[derive(Default)]
struct Free {
    vars: IndexSet<Var>,
    buffers: IndexSet<Buffer>,
    own_vars: Set<Var>,
    own_buffers: Set<Buffer>,
}

impl Mutator for Free {
    fn expr(&mut self, expr: &Expr) -> Expr {
        self.vars.extend(
            expr.as_var()
                .filter(|var| !self.own_vars.contains(var))
                .cloned(),
        );
        mutate_expr_children(self, expr)
    }

    fn define_var(&mut self, var: &Var) -> Var {
        self.own_vars.insert(var.clone());
        var.clone()
    }

    fn define_buffer(&mut self, buffer: &Buffer, owns_data: bool) -> Buffer {
        self.own_buffers.insert(buffer.clone());
        if owns_data {
            self.own_vars.insert(buffer.data.clone());
        }
        self.expr(&buffer.data.expr());
        buffer.layout_exprs().for_each(|size| drop(self.expr(size)));
        buffer.clone()
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        if !self.own_buffers.contains(buffer) {
            self.buffers.insert(buffer.clone());
        }
        buffer.clone()
    }
}

/// The function, and the arguments with which the host calls it.
fn outline(launch: &Stmt, storage: &Storage) -> Result<(PrimFunc, Vec<Expr>)> {
    let mut free = Free::default();
    free.stmt(launch);
    // A pointer that is used bare still needs a buffer to say how much lies behind it.
    let bare = free.vars.iter().filter(|var| var.dtype().is_handle());
    let mut views: IndexSet<Buffer> = bare
        .map(|data| storage.owner(data).cloned())
        .collect::<Result<_>>()?;
    views.extend(free.buffers.iter().cloned());
    for view in &views {
        free.define_buffer(view, false);
    }
    let (mut outer, mut renamed) = (Vec::from_iter(free.vars), Substitution::renewing());
    outer.sort_by_key(|var| !var.dtype().is_handle());
    let mut params = Vec::new();
    for var in &outer {
        let param = match storage.owner(var) {
            Ok(owner) => Var::pointer(owner.name.clone(), owner.dtype, "global"),
            Err(_) => var.fresh(var.name().clone()),
        };
        renamed.set_var(var, param.expr());
        params.push(Param::Scalar(param));
    }
    let declarations = views
        .into_iter()
        .map(|view| launch.with_kind(StmtKind::Declare(view)));
    let body = renamed.stmt(&Stmt::seq(declarations.chain([launch.clone()])));
    let mut device = PrimFunc::new(params, body, launch.span());
    device.private = true;
    device.attrs.set(IS_DEVICE_FUNCTION, true);
    Ok((device, outer.iter().map(Var::expr).collect()))
}
