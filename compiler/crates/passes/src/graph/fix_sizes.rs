//! `FixSizes`: compiles an entry for given values of its symbolic sizes.

use std::collections::BTreeMap;
use std::sync::Arc;

use tirlab_arith::simplify;
use tirlab_ir::graph::{Annotations, Atom, Body, Function, Type, Value};
use tirlab_ir::tir::{Expr, Mutator, Param, PrimFunc, Substitution, Var};
use tirlab_ir::{Attr, Attrs, Func, Module};

use crate::Pass;

/// A pass that puts each of `sizes` in the place of the entry's symbols of that name.
///
/// The entry then takes only inputs of those sizes. A TIR function's integer parameter stays a parameter.
pub fn fix_sizes(entry: &str, sizes: &BTreeMap<String, i64>) -> Pass {
    let (entry, sizes) = (entry.to_owned(), sizes.clone());
    let summary = "Replaces symbolic sizes with the values that were given for them";
    Pass::new("FixSizes", summary, move |module, context| {
        let values = |symbols: Vec<Var>| -> Substitution {
            let value = |var: &Var| Some(Expr::i64(*sizes.get(&**var.name())?));
            symbols
                .iter()
                .filter_map(|var| Some((var, value(var)?)))
                .collect()
        };
        let mut result = Module::clone(module);
        match module.get(&entry) {
            Some(Func::Graph(function)) => {
                let types = function
                    .params
                    .iter()
                    .filter_map(|param| function.param_type(param));
                let mut fixer = Fixer(values(types.flat_map(Type::symbols).collect()));
                let mut function = Function::clone(function);
                fixer.function(&mut function);
                result.set(entry.as_str(), function);
            }
            Some(Func::Prim(kernel)) => {
                let mut symbols = kernel.symbols();
                let is_param = |var: &Var| {
                    let mut params = kernel.params.iter();
                    params.any(|param| matches!(param, Param::Scalar(own) if own == var))
                };
                symbols.retain(|var| !is_param(var));
                result.set(entry.as_str(), fixed_kernel(kernel, values(symbols)));
            }
            None => {}
        }
        context.infer_types(result)
    })
}

fn fixed_kernel(kernel: &PrimFunc, mut values: Substitution) -> PrimFunc {
    let mut fixed = kernel.clone();
    for param in &mut fixed.params {
        if let Param::Buffer(buffer) = param {
            *buffer = values.define_buffer(buffer, false);
        }
    }
    fixed.body = values.stmt(&kernel.body);
    fixed
}

/// Puts values in the place of symbols throughout a graph function, whose types are then to be inferred again.
struct Fixer(Substitution);

impl Fixer {
    fn size(&mut self, size: &Expr) -> Expr {
        let fixed = self.0.expr(size);
        if fixed.same(size) {
            fixed
        } else {
            simplify(&fixed)
        }
    }

    fn ty(&mut self, ty: &mut Type) {
        *ty = ty.map_exprs(&mut |extent| self.size(extent));
    }

    fn function(&mut self, function: &mut Function) {
        let params = function.params.iter_mut();
        for ty in params
            .flat_map(|param| &mut param.declared)
            .chain(&mut function.returns)
        {
            self.ty(ty);
        }
        function.types = Annotations::default();
        self.body(&mut function.body);
    }

    fn body(&mut self, body: &mut Body) {
        for binding in &mut body.bindings {
            if let Some(ty) = &mut binding.declared {
                self.ty(ty);
            }
            self.value(&mut binding.value);
        }
        self.atom(&mut body.result);
    }

    fn value(&mut self, value: &mut Value) {
        for operand in value.operands_mut() {
            self.atom(operand);
        }
        match value {
            Value::Call(call) => {
                call.attrs = self.attrs(&call.attrs);
                for ty in &mut call.type_args {
                    self.ty(ty);
                }
            }
            Value::CallTir(call) => self.ty(&mut call.result),
            Value::MatchCast(_, ty) => self.ty(ty),
            Value::Closure(function) => self.function(Arc::make_mut(function)),
            other => {
                for body in other.bodies_mut() {
                    self.body(body);
                }
            }
        }
    }

    fn atom(&mut self, atom: &mut Atom) {
        atom.for_each_leaf_mut(&mut |leaf| match leaf {
            Atom::Shape(extents) => {
                *extents = extents.iter().map(|extent| self.size(extent)).collect()
            }
            Atom::Prim(value) => *value = self.size(value),
            _ => {}
        });
    }

    fn attrs(&mut self, attrs: &Attrs) -> Attrs {
        let mut fixed = Attrs::new();
        for (key, attr) in attrs.iter() {
            fixed.set(key, self.attr(attr));
        }
        fixed
    }

    fn attr(&mut self, attr: &Attr) -> Attr {
        match attr {
            Attr::Expr(value) => Attr::Expr(self.size(value)),
            Attr::List(items) => Attr::List(items.iter().map(|item| self.attr(item)).collect()),
            Attr::IndexMap { params, results } => Attr::IndexMap {
                params: params.clone(),
                results: results.iter().map(|result| self.size(result)).collect(),
            },
            other => other.clone(),
        }
    }
}
