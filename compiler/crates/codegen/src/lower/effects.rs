//! Which memory kernels may write, so that inputs and constants are copied only for a program that writes to them.

use tirlab_ir::graph::{Atom, Value};
use tirlab_ir::tir::{Intrinsic, Param, PrimFunc, StmtKind};
use tirlab_ir::{Map, Module, Name, Set};

/// For each parameter, whether `kernel` stores through it or lets its address out.
pub fn written_params(kernel: &PrimFunc) -> Vec<bool> {
    let mut written = Set::default();
    kernel.body.walk(&mut |stmt| {
        if let StmtKind::Store { buffer, .. } = stmt.kind() {
            written.insert(&buffer.data);
        }
    });
    kernel.body.walk_exprs(&mut |expr| {
        if expr.dtype().is_handle() {
            written.extend(expr.as_var());
            if let Some((Intrinsic::AddressOf, [load])) = expr.as_intrinsic() {
                written.extend(load.as_load().map(|(buffer, _)| &buffer.data));
            }
        }
    });
    // A view that a block matches has a `data` of its own. Inner blocks come later in the walk.
    let mut views = Vec::new();
    kernel.body.walk(&mut |stmt| {
        views.extend(stmt.as_block().into_iter().flat_map(|block| &block.matches))
    });
    for view in views.into_iter().rev() {
        if written.contains(&view.buffer.data) {
            written.insert(&view.source.buffer.data);
        }
    }
    let is_written = |param: &Param| match param {
        Param::Buffer(buffer) => written.contains(&buffer.data),
        Param::Scalar(var) => var.dtype().is_handle() && written.contains(var),
    };
    kernel.params.iter().map(is_written).collect()
}

/// Whether a kernel may write to a tensor that its caller did not allocate itself.
pub(super) fn writes_arguments(module: &Module, writes: &Map<Name, Vec<bool>>) -> bool {
    let mut found = false;
    for (_, function) in module.graph_functions() {
        let mut own = Set::default();
        function.body.walk(&mut |binding| {
            let is_own = |atom: &Atom| atom.as_var().is_some_and(|var| own.contains(var));
            let mut check = |kernel: &Name, args: &[Atom]| {
                let mut written = writes.get(kernel).into_iter().flatten();
                for arg in args {
                    arg.for_each_leaf(&mut |leaf| {
                        found |= written.next() == Some(&true) && !is_own(leaf)
                    });
                }
            };
            let makes_own = match &binding.value {
                Value::Apply {
                    callee: Atom::Global(kernel),
                    args,
                } => {
                    check(kernel, args);
                    false
                }
                Value::Apply { .. } => {
                    found = true;
                    false
                }
                Value::CallTir(call) => {
                    check(&call.kernel, &call.args);
                    call.inplace.is_empty()
                }
                Value::Call(call) => match call.op.as_relax() {
                    Some("builtin.alloc_tensor" | "memory.alloc_tensor") => true,
                    Some("reshape" | "memory.view") => call.args.first().is_some_and(is_own),
                    _ => false,
                },
                Value::Atom(atom) => is_own(atom),
                _ => false,
            };
            if makes_own {
                own.insert(&binding.var);
            }
        });
    }
    found
}
