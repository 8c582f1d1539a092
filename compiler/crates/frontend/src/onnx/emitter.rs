//! What the importers of all nodes share while one module is written.

use std::cell::{Cell, RefCell};
use std::mem::replace;

use tirlab_ir::graph::{Annotations, Binding};
use tirlab_ir::tir::{Expr, Var};
use tirlab_ir::{Map, Module};
use tirlab_ops::Builder;

use super::tensor::Weights;

/// A set of the model's small inputs whose values are at hand, with one bit for each.
pub(super) type InputSet = u64;

pub(super) struct Emitter<'a> {
    pub(super) builder: RefCell<Builder>,
    pub(super) weights: &'a Weights<'a>,
    /// The bodies of the loops so far.
    pub(super) module: RefCell<Module>,
    /// The step of each loop that encloses the node being imported.
    pub(super) steps: RefCell<Vec<Expr>>,
    /// Each size that broadcasts if it turns out to be 1, with the inputs' symbols that it is the
    /// broadcast of.
    pub(super) stretchable: RefCell<Map<Expr, Vec<Var>>>,
    /// How many random tensors have been drawn without a seed.
    pub(super) draws: Cell<i64>,
    /// The inputs whose values some node asked for and did not get.
    pub(super) wanted: Cell<InputSet>,
}

/// A module in which maxima and minima keep a NaN, as ONNX's do.
pub(super) fn empty_module() -> Module {
    let mut module = Module::default();
    module.attrs.set(Module::KEEPS_NAN, true);
    module
}

impl<'a> Emitter<'a> {
    pub(super) fn new(weights: &'a Weights<'a>) -> Emitter<'a> {
        Emitter {
            builder: RefCell::new(Builder::new(Annotations::default())),
            weights,
            module: RefCell::new(empty_module()),
            steps: RefCell::default(),
            stretchable: RefCell::default(),
            draws: Cell::new(0),
            wanted: Cell::new(0),
        }
    }

    /// Keeps the bindings that `emit` makes apart from those so far, to be a body of their own.
    pub(super) fn region<T>(&self, emit: impl FnOnce() -> T) -> (Vec<Binding>, T) {
        let outer = std::mem::take(&mut self.builder.borrow_mut().bindings);
        let result = emit();
        (
            replace(&mut self.builder.borrow_mut().bindings, outer),
            result,
        )
    }

    /// Forgets the types of bindings that will not be part of the function being built.
    pub(super) fn discard(&self, bindings: &[Binding]) {
        let types = &mut self.builder.borrow_mut().types;
        for binding in bindings {
            types.erase(&binding.var);
            for body in binding.value.bodies() {
                body.walk(&mut |inner| types.erase(&inner.var));
            }
        }
    }
}
