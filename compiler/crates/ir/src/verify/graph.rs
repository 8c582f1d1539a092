//! A graph function is well formed when:
//! - each variable is bound once, before its uses and in a body that encloses them;
//! - each symbolic size that is computed with is bound by a parameter or a `match_cast`;
//! - each function that it names is in the module, and `call_tir` names a TIR function;
//! - either no binding has a type, or all have.

use super::scope::Scope;
use crate::graph::{Atom, Binding, Body, Function, Pattern, Type, Value, Var};
use crate::{Func, Module, tir};
use tirlab_source::{Diagnostic, Diagnostics, Span};

pub(super) fn verify(function: &Function, module: &Module, found: &mut Diagnostics) {
    let is_typed = function
        .body
        .bindings
        .first()
        .is_some_and(|binding| function.types.known(&binding.var));
    Verifier {
        outermost: function,
        is_typed,
        module,
        found,
        vars: Scope::default(),
        symbols: Scope::default(),
    }
    .function(function);
}

struct Verifier<'a> {
    outermost: &'a Function,
    is_typed: bool,
    module: &'a Module,
    found: &'a mut Diagnostics,
    vars: Scope<Var>,
    symbols: Scope<tir::Var>,
}

impl Verifier<'_> {
    fn error(&mut self, span: Span, message: String) {
        self.found
            .push(Diagnostic::invalid(span.or(self.outermost.span), message));
    }

    fn scoped(&mut self, verify: impl FnOnce(&mut Self)) {
        let marks = (self.vars.mark(), self.symbols.mark());
        verify(self);
        self.vars.leave(marks.0);
        self.symbols.leave(marks.1);
    }

    fn define(&mut self, var: &Var, span: Span) {
        if !self.vars.define(var) {
            self.error(span, format!("`{}` is bound twice", var.name()));
        }
    }

    fn define_symbols(&mut self, ty: &Type) {
        for symbol in ty.symbols() {
            self.symbols.define(&symbol);
        }
    }

    fn function(&mut self, function: &Function) {
        self.scoped(|this| {
            for param in &function.params {
                this.define(&param.var, param.span);
                if let Some(ty) = this.outermost.param_type(param) {
                    this.define_symbols(ty);
                }
            }
            this.body(&function.body, function.span);
        });
    }

    fn body(&mut self, body: &Body, span: Span) {
        self.scoped(|this| {
            body.bindings
                .iter()
                .for_each(|binding| this.binding(binding));
            body.result.for_each_leaf(&mut |atom| this.atom(atom, span));
        });
    }

    fn binding(&mut self, binding: &Binding) {
        let span = binding.span;
        if self.is_typed && !self.outermost.types.known(&binding.var) {
            self.error(span, format!("`{}` has no type", binding.var.name()));
        }
        for operand in binding.value.operands() {
            operand.for_each_leaf(&mut |atom| self.atom(atom, span));
        }
        match &binding.value {
            Value::Closure(function) => {
                self.define(&binding.var, span);
                return self.function(function);
            }
            Value::CallTir(call) => {
                if !matches!(self.module.get(&call.kernel), Some(Func::Prim(_))) {
                    self.error(
                        span,
                        format!(
                            "`call_tir` needs a TIR function of this module, and `{}` is none",
                            call.kernel
                        ),
                    );
                }
                call.result
                    .extents()
                    .for_each(|extent| self.size(extent, span));
            }
            Value::MatchCast(_, ty) => self.define_symbols(ty),
            Value::Match { arms, .. } => {
                for arm in arms {
                    self.scoped(|this| {
                        this.pattern(&arm.pattern, arm.span);
                        this.body(&arm.body, arm.span);
                    });
                }
            }
            other => other
                .bodies()
                .into_iter()
                .for_each(|body| self.body(body, span)),
        }
        self.define(&binding.var, span);
    }

    fn pattern(&mut self, pattern: &Pattern, span: Span) {
        match pattern {
            Pattern::Wildcard => {}
            Pattern::Var(var, _) => self.define(var, span),
            Pattern::Constructor(_, parts) | Pattern::Tuple(parts) => {
                parts.iter().for_each(|part| self.pattern(part, span))
            }
        }
    }

    fn atom(&mut self, atom: &Atom, span: Span) {
        match atom {
            Atom::Var(var) if !self.vars.has(var) => {
                self.error(span, format!("`{}` is not defined here", var.name()))
            }
            Atom::Global(name) if self.module.get(name).is_none() => {
                self.error(span, format!("the module has no function `{name}`"))
            }
            Atom::Shape(extents) => extents.iter().for_each(|extent| self.size(extent, span)),
            Atom::Prim(value) => self.size(value, span),
            _ => {}
        }
    }

    fn size(&mut self, size: &tir::Expr, span: Span) {
        if let Some(unbound) = size.vars().into_iter().find(|var| !self.symbols.has(var)) {
            let error = Diagnostic::invalid(
                span,
                format!(
                    "nothing gives the symbolic size `{}` a value",
                    unbound.name()
                ),
            );
            self.found
                .push(error.with_help("bind it in a parameter's shape, or with `R.match_cast`"));
        }
    }
}
