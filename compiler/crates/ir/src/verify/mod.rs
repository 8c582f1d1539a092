//! The verifier. Whatever passes it can be printed and interpreted without further checks of its form.

mod graph;
mod indices;
mod scope;
mod tir;

pub use indices::literal_indices_out_of_bounds;

use super::{Func, Module};
use tirlab_source::{Diagnostics, with_deep_stack};

/// Checks that every function of the module is well formed.
pub fn verify(module: &Module) -> Diagnostics {
    with_deep_stack(|| verify_changed(module, &Module::default()))
}

/// Checks the functions that are not the very same nodes as in `before`.
pub fn verify_changed(module: &Module, before: &Module) -> Diagnostics {
    let mut found = Diagnostics::default();
    for (name, function) in module.functions() {
        match function {
            _ if before.get(name).is_some_and(|old| old.same(function)) => {}
            Func::Graph(function) => graph::verify(function, module, &mut found),
            Func::Prim(function) => tir::verify(function, module, &mut found),
        }
    }
    found
}
