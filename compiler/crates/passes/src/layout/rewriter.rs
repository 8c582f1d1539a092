//! Replaces single bindings of a module's graph functions, with others and with calls of new kernels.

use std::mem::take;

use tirlab_ir::graph::{Atom, Binding, Body, Call, CallTir, Function, Type, Value, Var};
use tirlab_ir::tir::{Expr, Fingerprint, PrimFunc};
use tirlab_ir::{DType, Map, Module, Name};
use tirlab_ops::Builder;
use tirlab_source::Result;

/// What a rewrite emits its bindings and its kernels with.
pub(crate) struct Rewriter {
    pub(crate) builder: Builder,
    module: Module,
    kernels: Map<Fingerprint, Name>,
    changed: bool,
}

/// Offers `rewrite` each binding that `applies` accepts, in branches too.
///
/// A value that it gives takes the binding's place, after whatever it emitted, and must have the binding's type.
pub(crate) fn rewrite_bindings(
    module: &Module,
    applies: impl Fn(&Value) -> bool,
    mut rewrite: impl FnMut(&mut Rewriter, &Binding) -> Result<Option<Value>>,
) -> Result<Module> {
    let mut rewriter = Rewriter {
        builder: Builder::new(Default::default()),
        module: module.clone(),
        kernels: Map::default(),
        changed: false,
    };
    for (name, function) in module.graph_functions() {
        let mut is_concerned = false;
        function
            .body
            .walk(&mut |binding| is_concerned |= applies(&binding.value));
        if !is_concerned {
            continue;
        }
        let mut function = Function::clone(function);
        rewriter.builder.types = take(&mut function.types);
        rewriter.body(&mut function.body, &applies, &mut rewrite)?;
        if take(&mut rewriter.changed) {
            function.types = take(&mut rewriter.builder.types);
            rewriter.module.set(name.clone(), function);
        }
    }
    Ok(rewriter.module)
}

impl Rewriter {
    fn body(
        &mut self,
        body: &mut Body,
        applies: &impl Fn(&Value) -> bool,
        rewrite: &mut impl FnMut(&mut Rewriter, &Binding) -> Result<Option<Value>>,
    ) -> Result<()> {
        let outer = take(&mut self.builder.bindings);
        for mut binding in take(&mut body.bindings) {
            for inner in branches(&mut binding.value) {
                self.body(inner, applies, rewrite)?;
            }
            self.builder.in_place_of(&binding);
            if applies(&binding.value)
                && let Some(value) = rewrite(self, &binding)?
            {
                binding.value = value;
                self.changed = true;
            }
            self.builder.bindings.push(binding);
        }
        body.bindings = std::mem::replace(&mut self.builder.bindings, outer);
        Ok(())
    }

    /// Adds the kernel to the module, unless an equal one was added before, and gives its name there.
    pub(crate) fn add_kernel(&mut self, hint: &str, kernel: PrimFunc) -> Name {
        let entry = self.kernels.entry(Fingerprint::of(&kernel));
        entry
            .or_insert_with(|| self.module.add(hint, kernel))
            .clone()
    }

    /// A call of a new kernel whose result, its last parameter, has this shape.
    pub(crate) fn call(
        &mut self,
        hint: &str,
        kernel: PrimFunc,
        args: Vec<Atom>,
        shape: Vec<Expr>,
    ) -> CallTir {
        let result = kernel.buffers().last();
        let dtype = result.map_or(DType::F32, |result| result.dtype);
        CallTir::new(
            self.add_kernel(hint, kernel),
            args,
            Type::tensor(shape, dtype),
        )
    }

    /// The extents of a float32 tensor, if `atom` is one and they are known.
    pub(crate) fn f32_shape(&self, atom: &Atom) -> Option<Vec<Expr>> {
        let (shape, dtype) = self.tensor_type(atom)?;
        (dtype == DType::F32).then_some(shape)
    }

    /// The extents and the element type of a tensor, if `atom` is one and its extents are known.
    pub(crate) fn tensor_type(&self, atom: &Atom) -> Option<(Vec<Expr>, DType)> {
        let ty = self.builder.type_of(atom);
        let tensor = ty.as_tensor()?;
        Some((tensor.dims.known()?.to_vec(), tensor.dtype))
    }
}

/// The calls that bind variables, for a rewrite that looks at where its operands come from.
pub(super) struct Definitions<'a>(Map<&'a Var, &'a Call>);

impl<'a> Definitions<'a> {
    /// Those of the module's calls that are of one of `operators`.
    pub(super) fn of(module: &'a Module, operators: &[&str]) -> Definitions<'a> {
        let mut calls = Map::default();
        for (_, function) in module.graph_functions() {
            function.body.walk(&mut |binding| {
                if let Value::Call(call) = &binding.value
                    && call
                        .op
                        .as_relax()
                        .is_some_and(|name| operators.contains(&name))
                {
                    calls.insert(&binding.var, call);
                }
            });
        }
        Definitions(calls)
    }

    /// The call that binds `atom`, if it is one of the operator `name`.
    pub(super) fn call(&self, atom: &Atom, name: &str) -> Option<&'a Call> {
        let call = *self.0.get(atom.as_var()?)?;
        (call.op.as_relax() == Some(name)).then_some(call)
    }
}

/// The bodies inside a value that share its function's types. A closure has types of its own.
pub(crate) fn branches(value: &mut Value) -> Vec<&mut Body> {
    match value {
        Value::Closure(_) => Vec::new(),
        other => other.bodies_mut(),
    }
}
