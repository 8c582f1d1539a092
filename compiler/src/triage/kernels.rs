//! What is known of a kernel without running it: whether it has changed, and about how long a call takes.

use std::sync::Arc;

use tirlab_interp::Argument;
use tirlab_ir::tir::{
    Callee, Expr, ExprKind, Fingerprint, Param, PrimFunc, Stmt, StmtKind, ThreadAxis, Var,
};
use tirlab_ir::{Func, Map, Module, Name};

/// Attributes that TVM's passes add to every kernel, and that do not bear on what it computes.
const LABELS: [&str; 4] = [
    "target",
    "global_symbol",
    "op_pattern",
    "tirx.is_entry_func",
];

/// The kernel called `name`, and then each that it calls, directly or not.
pub(super) fn with_callees<'m>(module: &'m Module, name: &str) -> Vec<(Name, &'m Arc<PrimFunc>)> {
    let kernel = |name: &str| module.get(name).and_then(Func::as_prim);
    let mut found = Vec::from_iter(kernel(name).map(|kernel| (Name::from(name), kernel)));
    let mut scanned = 0;
    while let Some(caller) = found.get(scanned).map(|(_, caller)| *caller) {
        caller.body.walk_exprs(&mut |expr| {
            if let ExprKind::Call {
                callee: Callee::Global(callee),
                ..
            } = expr.kind()
                && found.iter().all(|(known, _)| known != callee)
            {
                found.extend(kernel(callee).map(|kernel| (callee.clone(), kernel)));
            }
        });
        scanned += 1;
    }
    found
}

/// The code of one kernel, whatever its names and labels.
pub(super) fn fingerprint(kernel: &PrimFunc) -> Fingerprint {
    let mut bare = kernel.clone();
    for label in LABELS {
        bare.attrs.remove(label);
    }
    Fingerprint::of(&bare)
}

/// The code that a call runs. Calls with equal code and arguments give equal results.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct KernelCode(Arc<[Fingerprint]>);

impl KernelCode {
    pub(super) fn of(module: &Module, name: &str) -> KernelCode {
        let kernels = with_callees(module, name).into_iter();
        KernelCode(kernels.map(|(_, kernel)| fingerprint(kernel)).collect())
    }
}

/// An estimate of one call.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Work {
    /// Expression nodes that are evaluated. The interpreter does about 30 million a second.
    pub(super) nodes: f64,
    /// Whether it has a `while` loop, which may never end.
    pub(super) is_unbounded: bool,
    /// Whether it has GPU threads, all of whose blocks only the interpreter checks for races.
    pub(super) has_threads: bool,
}

impl Work {
    pub(super) fn of(module: &Module, name: &str, arguments: &[Argument]) -> Work {
        let mut estimate = Estimate::default();
        for (position, (_, kernel)) in with_callees(module, name).into_iter().enumerate() {
            if position == 0 {
                estimate.bind(kernel, arguments);
            }
            estimate.add(&kernel.body, 1.0);
        }
        estimate.work
    }
}

#[derive(Default)]
struct Estimate {
    /// The sizes that the arguments give, and the middle value of each loop's variable.
    values: Map<Var, i64>,
    /// The GPU's axes that the loops around are bound to.
    axes: Vec<ThreadAxis>,
    work: Work,
}

impl Estimate {
    fn bind(&mut self, kernel: &PrimFunc, arguments: &[Argument]) {
        for (param, Argument { tensor, .. }) in kernel.params.iter().zip(arguments) {
            match param {
                Param::Buffer(buffer) => {
                    for (extent, size) in buffer.shape.iter().zip(tensor.shape()) {
                        let known = extent.as_var().map(|var| (var.clone(), *size as i64));
                        self.values.extend(known);
                    }
                }
                Param::Scalar(var) if var.dtype().is_integer() => {
                    let known = tensor.get(0).map(|value| (var.clone(), value.to_i64()));
                    self.values.extend(known);
                }
                Param::Scalar(_) => {}
            }
        }
    }

    fn value(&self, expr: &Expr) -> Option<i64> {
        let known = |part: &Expr| Some(Expr::int(*self.values.get(part.as_var()?)?, part.dtype()));
        expr.rewrite(known).as_int()
    }

    fn add(&mut self, stmt: &Stmt, mut times: f64) {
        let (mut nodes, axes) = (1.0, self.axes.len());
        stmt.for_each_expr(|expr| expr.walk(&mut |_| nodes += 1.0));
        self.work.nodes += times * nodes;
        match stmt.kind() {
            StmtKind::For(found) => {
                // An extent that is loaded from memory counts once. The interpreter's limit catches a long one.
                let extent = self.value(&found.extent).unwrap_or(1).max(1);
                let min = self.value(&found.min).unwrap_or(0);
                let middle = min.saturating_add(extent / 2);
                self.values.insert(found.var.clone(), middle);
                self.work.has_threads |= found.kind.axis().is_some();
                // A loop inside another that is bound to the same axis does not iterate.
                if !found
                    .kind
                    .axis()
                    .is_some_and(|axis| self.axes.contains(axis))
                {
                    times *= extent as f64;
                }
                self.axes.extend(found.kind.axis().cloned());
            }
            StmtKind::Bind { var, value } if var.dtype().is_integer() => {
                let known = self.value(value).map(|value| (var.clone(), value));
                self.values.extend(known);
            }
            StmtKind::While { .. } => self.work.is_unbounded = true,
            _ => {}
        }
        stmt.for_each_child(|child| self.add(child, times));
        self.axes.truncate(axes);
    }
}
