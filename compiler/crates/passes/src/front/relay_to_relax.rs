//! Turns first-order Relay into Relax.
//!
//! Operators are expanded, closures that are only ever called become functions of the module, and a generic
//! function gets one copy for each list of types that it is used with.

use std::collections::VecDeque;

use indexmap::IndexSet;

use crate::Context;
use tirlab_infer::{self as infer, relation};
use tirlab_ir::graph::{Annotations, Atom, Binding, Body, Call, Function, Op, Type, Value, Var};
use tirlab_ir::tir::{self, Expr};
use tirlab_ir::{Attrs, DType, Func, Map, Module, Name, Set};
use tirlab_ops::{Builder, RelaxRule, relay};
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

/// A generic function that calls itself at ever larger types would need copies without end.
const GENERIC_COPIES: usize = 1_000;

/// The attributes that mark fused groups and offloaded regions. The others mean nothing outside TVM.
const KEPT_ATTRIBUTES: &[&str] = &[Function::PRIMITIVE, Function::COMPOSITE, "Compiler"];

/// A program that Relax cannot express stays as it is, so that it can still be checked and shown.
pub(super) fn relay_to_relax(module: &Module, context: &Context) -> Result<Module> {
    if relay_functions(module).next().is_none() {
        return Ok(module.clone());
    }
    convert(module, context.entry).or_else(|reason| {
        context.remark(None, reason.span(), format!("left as Relay: {reason}"));
        Ok(module.clone())
    })
}

/// Fails, with the reason, if `module` still has a function in Relay's dialect.
pub fn require_relax(module: &Module, entry: Option<&str>) -> Result<()> {
    let Some((name, function)) = relay_functions(module).next() else {
        return Ok(());
    };
    let help =
        "such a program can be checked and shown, but only first-order Relay is compiled and run";
    convert(module, entry).map_err(|reason| reason.with_help(help))?;
    Err(
        Diagnostic::invalid(function.span, format!("`@{name}` is still Relay"))
            .with_help("run RelayToRelax first"),
    )
}

fn relay_functions(module: &Module) -> impl Iterator<Item = (&Name, &Function)> {
    module
        .graph_functions()
        .map(|(name, function)| (name, &**function))
        .filter(|(_, it)| &*it.dialect == Op::RELAY)
}

/// Converts every function, or failing that, those that the entry needs.
fn convert(module: &Module, entry: Option<&str>) -> Result<Module> {
    let all: Vec<_> = relay_functions(module)
        .filter(|(_, it)| it.type_params.is_empty())
        .map(|(name, _)| name)
        .collect();
    let entry = module.entry(entry).ok();
    // With no entry and nothing but generic functions, the first of them stands for the rest.
    let first = if all.is_empty() {
        module.functions().next()
    } else {
        None
    };
    if let Some((name, Func::Graph(function))) = entry.or(first)
        && !function.type_params.is_empty()
    {
        unsupported!(
            function.span,
            "compiling the generic function `@{name}` on its own"
        );
    }
    convert_from(module, &all).or_else(|reason| convert_from(module, &[entry.ok_or(reason)?.0]))
}

fn convert_from(module: &Module, roots: &[&Name]) -> Result<Module> {
    let mut result = module.clone();
    result.data_types.clear();
    let mut conversion = Conversion {
        module,
        result,
        copies: Map::default(),
        pending: VecDeque::new(),
        made: Set::default(),
    };
    for name in roots {
        conversion.global(name, &[], Span::NONE)?;
    }
    while let Some(job) = conversion.pending.pop_front() {
        let function = conversion.function(&job)?;
        conversion.result.set(job.name, function);
    }
    conversion.result.retain(|_, function| {
        function
            .as_graph()
            .is_none_or(|it| &*it.dialect != Op::RELAY)
    });
    infer::apply(&RelaxRule)
        .to(&mut conversion.result)
        .into_result()?;
    Ok(conversion.result)
}

/// What a variable of function type stands for.
#[derive(Clone)]
enum Callee {
    Global(Name),
    /// A closure's new name, and the variables that it captured, which follow its own arguments.
    Lifted(Name, Vec<Var>),
}

/// A function that is still to be converted.
struct Job<'a> {
    name: Name,
    function: &'a Function,
    /// Those of the outermost function, which a closure shares.
    types: &'a Annotations,
    type_args: Vec<(Name, Type)>,
    captured: Vec<Var>,
    callees: Map<Var, Callee>,
    private: bool,
}

impl Job<'_> {
    /// What Relay found for `var`, in this copy of the function.
    fn type_of(&self, var: &Var, span: Span) -> Result<Type> {
        self.concrete(self.types.get(var), span)
    }

    fn concrete(&self, ty: Option<&Type>, span: Span) -> Result<Type> {
        match ty {
            None => bail!(span, "RelayToRelax needs types: run InferType first"),
            Some(ty @ Type::Tensor(tensor)) if tensor.dims.rank().is_some() => Ok(ty.clone()),
            Some(Type::Tuple(fields)) => fields
                .iter()
                .map(|it| self.concrete(Some(it), span))
                .collect::<Result<_>>()
                .map(Type::Tuple),
            Some(Type::Param(name))
                if let Some((_, ty)) = self.type_args.iter().find(|(param, _)| param == name) =>
            {
                Ok(ty.clone())
            }
            Some(Type::Any | Type::Tensor(_)) => {
                unsupported!(span, "compiling a value whose type the text does not tell")
            }
            Some(other) => unsupported!(span, "compiling a value of type `{other}`"),
        }
    }
}

struct Conversion<'a> {
    module: &'a Module,
    result: Module,
    /// The copies of generic functions, by the types of their parameters.
    copies: Map<(Name, Vec<Type>), Name>,
    /// The other functions that are converted or pending.
    made: Set<Name>,
    pending: VecDeque<Job<'a>>,
}

/// The Relax function being built, and what each Relay variable has become in it.
struct Scope {
    builder: Builder,
    values: Map<Var, Atom>,
    callees: Map<Var, Callee>,
}

impl<'a> Conversion<'a> {
    /// The name of the function to call for `@name` on arguments of `types`.
    fn global(&mut self, name: &Name, types: &[Type], span: Span) -> Result<Name> {
        let Some(function) = self
            .module
            .get(name)
            .and_then(Func::as_graph)
            .filter(|it| &*it.dialect == Op::RELAY)
        else {
            return Ok(name.clone());
        };
        let mut job = Job {
            name: name.clone(),
            function,
            types: &function.types,
            type_args: Vec::new(),
            captured: Vec::new(),
            callees: Map::default(),
            private: function.private,
        };
        if function.type_params.is_empty() {
            if self.made.insert(name.clone()) {
                self.pending.push_back(job);
            }
            return Ok(name.clone());
        }
        let key = (
            name.clone(),
            types
                .iter()
                .map(|ty| relation::forget(ty, &|_| true))
                .collect::<Vec<_>>(),
        );
        if let Some(copy) = self.copies.get(&key) {
            return Ok(copy.clone());
        }
        if self.copies.len() >= GENERIC_COPIES
            || types.iter().any(|ty| ty.leaves().len() > GENERIC_COPIES)
        {
            return Err(Diagnostic::limit(
                span,
                format!("`@{name}` is used at ever more types, past {GENERIC_COPIES}"),
            ));
        }
        for (param, ty) in function.params.iter().zip(&key.1) {
            function
                .param_type(param)
                .into_iter()
                .for_each(|generic| match_generics(generic, ty, &mut job.type_args));
        }
        (job.name, job.private) = (self.result.add(name, Func::Graph(function.clone())), true);
        self.copies.insert(key, job.name.clone());
        Ok(self.pending.push_back_mut(job).name.clone())
    }

    fn function(&mut self, job: &Job<'a>) -> Result<Function> {
        let function = job.function;
        let mut scope = Scope {
            builder: Builder::new(Annotations::default()),
            values: Map::default(),
            callees: job.callees.clone(),
        };
        let own = function.params.iter().map(|param| (&param.var, param.span));
        let mut params = Vec::new();
        for (var, span) in own.chain(job.captured.iter().map(|var| (var, function.span))) {
            scope.builder.at(span);
            let ty = with_own_sizes(&job.type_of(var, span)?, job.private);
            params.push(scope.builder.param(Var::new(var.name().clone()), ty));
            scope.values.extend(
                params
                    .last()
                    .map(|param| (var.clone(), Atom::from(&param.var))),
            );
        }
        let result = self.body(job, &mut scope, &function.body, function.span)?;
        let is_kept = |key: &Name| KEPT_ATTRIBUTES.contains(&&**key);
        let attrs: Attrs = function
            .attrs
            .iter()
            .filter(|(key, _)| is_kept(key))
            .map(|(key, it)| (key.clone(), it.clone()))
            .collect();
        Ok(Function {
            attrs,
            private: job.private,
            ..scope.builder.finish(params, result, function.span)
        })
    }

    fn body(
        &mut self,
        job: &Job<'a>,
        scope: &mut Scope,
        body: &'a Body,
        span: Span,
    ) -> Result<Atom> {
        for binding in &body.bindings {
            let before = scope.builder.bindings.len();
            let Some(mut value) = self
                .binding(job, scope, binding)
                .map_err(|error| error.or_at(binding.span))?
            else {
                continue;
            };
            // The last binding that was made for it takes its name.
            if let Some(last) = scope.builder.bindings[before..]
                .last_mut()
                .filter(|last| value.as_var() == Some(&last.var))
            {
                let ty = scope.builder.types.of(&value).unwrap_or(Type::Any);
                scope.builder.types.erase(&last.var);
                last.var = Var::new(binding.var.name().clone());
                scope.builder.types.set(last.var.clone(), ty);
                value = Atom::from(&last.var);
            }
            scope.values.insert(binding.var.clone(), value);
        }
        scope.builder.at(span);
        scope.atom(&body.result)
    }

    /// The binding's value. `None` for a function, which is no value in the result.
    fn binding(
        &mut self,
        job: &Job<'a>,
        scope: &mut Scope,
        binding: &'a Binding,
    ) -> Result<Option<Atom>> {
        let span = binding.span;
        scope.builder.at(span);
        Ok(Some(match &binding.value {
            Value::Atom(atom) if let Some(callee) = scope.callee(atom) => {
                scope.callees.insert(binding.var.clone(), callee);
                return Ok(None);
            }
            Value::Closure(closure) => {
                return self.lift(job, scope, &binding.var, closure).map(|()| None);
            }
            Value::Atom(atom) => match scope.atom(atom)? {
                // Tuples of tuples can grow exponentially, so each is bound, and only if inference could type it.
                tuple @ Atom::Tuple(_) => {
                    job.type_of(&binding.var, span)?;
                    scope.builder.emit(Value::Atom(tuple))?
                }
                atom => atom,
            },
            Value::Call(call) => {
                let call = Call {
                    args: scope.atoms(&call.args)?,
                    ..call.clone()
                };
                relay::expand(&call, &mut scope.builder)?
            }
            Value::GetItem(tuple, index) => {
                let tuple = scope.atom(tuple)?;
                scope.builder.field(&tuple, *index)?
            }
            Value::Apply { callee, args } => self.apply(job, scope, binding, callee, args)?,
            Value::If {
                condition,
                then,
                otherwise,
            } => {
                let condition = scope.atom(condition)?;
                let (then, otherwise) = (
                    self.branch(job, scope, then, span)?,
                    self.branch(job, scope, otherwise, span)?,
                );
                scope.builder.dataflow = false;
                let result = scope.builder.emit(Value::If {
                    condition,
                    then,
                    otherwise,
                });
                scope.builder.dataflow = true;
                result?
            }
            _ => unsupported!(span, "compiling a data type or a `match`"),
        }))
    }

    /// A call of a function of the module, or of a closure that has become one.
    fn apply(
        &mut self,
        job: &Job<'a>,
        scope: &mut Scope,
        binding: &Binding,
        callee: &Atom,
        args: &[Atom],
    ) -> Result<Atom> {
        let span = binding.span;
        let mut args = scope.atoms(args)?;
        let name = match scope.callee(callee) {
            Some(Callee::Global(name)) => {
                let types: Vec<_> = args.iter().map(|arg| scope.builder.type_of(arg)).collect();
                self.global(&name, &types, span)?
            }
            Some(Callee::Lifted(name, captured)) => {
                args.extend(scope.atoms(&captured.into_iter().map(Atom::Var).collect::<Vec<_>>())?);
                name
            }
            None => {
                unsupported!(span, "calling a function that is only known while running")
            }
        };
        let ty = job.type_of(&binding.var, span)?;
        let call = Value::Apply {
            callee: Atom::Global(name),
            args,
        };
        let result =
            scope
                .builder
                .bind_typed(Var::new("lv"), call, relation::forget(&ty, &|_| true));
        // Relax knows all of a shape or only its rank, so a cast keeps the sizes that are literal.
        if ty.symbols().is_empty() {
            return Ok(result);
        }
        scope
            .builder
            .emit(Value::MatchCast(result, relay::with_new_sizes(&ty)))
    }

    fn branch(
        &mut self,
        job: &Job<'a>,
        scope: &mut Scope,
        body: &'a Body,
        span: Span,
    ) -> Result<Body> {
        let outer = std::mem::take(&mut scope.builder.bindings);
        let result = self.body(job, scope, body, span)?;
        Ok(Body {
            bindings: std::mem::replace(&mut scope.builder.bindings, outer),
            result,
        })
    }

    /// Makes the closure that is bound to `var` a function of the module.
    fn lift(
        &mut self,
        job: &Job<'a>,
        scope: &mut Scope,
        var: &Var,
        closure: &'a std::sync::Arc<Function>,
    ) -> Result<()> {
        if !closure.type_params.is_empty() {
            unsupported!(closure.span, "compiling a generic function inside another");
        }
        let (mut captured, mut callees) = (IndexSet::new(), Map::default());
        closure.body.for_each_atom(&mut |atom| {
            let Some(used) = atom.as_var() else { return };
            if let Some(callee) = scope.callees.get(used) {
                if let Callee::Lifted(_, theirs) = callee {
                    captured.extend(theirs.iter().cloned());
                }
                callees.insert(used.clone(), callee.clone());
            } else if scope.values.contains_key(used) {
                captured.insert(used.clone());
            }
        });
        let symbol = closure
            .attrs
            .get("global_symbol")
            .and_then(|symbol| symbol.as_str());
        let hint = symbol.map_or_else(|| format!("{}_{}", job.name, var.name()), str::to_owned);
        let (name, captured) = (
            self.result.add(&hint, Func::Graph(closure.clone())),
            Vec::from_iter(captured),
        );
        let lifted = Callee::Lifted(name.clone(), captured.clone());
        callees.insert(var.clone(), lifted.clone());
        scope.callees.insert(var.clone(), lifted);
        let type_args = job.type_args.clone();
        self.pending.push_back(Job {
            name,
            function: closure,
            types: job.types,
            type_args,
            captured,
            callees,
            private: true,
        });
        Ok(())
    }
}

impl Scope {
    fn callee(&self, atom: &Atom) -> Option<Callee> {
        match atom {
            Atom::Global(name) => Some(Callee::Global(name.clone())),
            _ => self.callees.get(atom.as_var()?).cloned(),
        }
    }

    fn atoms(&mut self, atoms: &[Atom]) -> Result<Vec<Atom>> {
        atoms.iter().map(|atom| self.atom(atom)).collect()
    }

    fn atom(&mut self, atom: &Atom) -> Result<Atom> {
        Ok(match atom {
            Atom::Var(var) if let Some(value) = self.values.get(var) => value.clone(),
            Atom::Var(_) | Atom::Global(_) => {
                unsupported!(
                    self.builder.span(),
                    "compiling a function that is used as a value"
                )
            }
            Atom::Tuple(fields) => Atom::Tuple(self.atoms(fields)?),
            Atom::Constant(constant) if constant.ty().dims.known().is_none() => {
                bail!(
                    atom.span(),
                    "the metadata is omitted, and nothing tells the shape of this constant"
                );
            }
            // A binding of its own keeps its type in the printed text.
            Atom::Constant(constant) if constant.value().is_none() => self
                .builder
                .bind(Var::new("c"), Value::Atom(atom.clone()))?,
            Atom::Meta(reference, _) => bail!(
                reference.span,
                "RelayToRelax needs constants: run ExpandMeta first"
            ),
            _ => atom.clone(),
        })
    }
}

/// Finds what the generic parameters in `generic` stand for in `ty`.
fn match_generics(generic: &Type, ty: &Type, found: &mut Vec<(Name, Type)>) {
    match (generic, ty) {
        (Type::Param(name), _) => found.push((name.clone(), ty.clone())),
        (Type::Tuple(generics), Type::Tuple(types)) => generics
            .iter()
            .zip(types)
            .for_each(|(a, b)| match_generics(a, b, found)),
        _ => {}
    }
}

/// A parameter's type with a symbol for each size that is not a literal. `renamed` gives new ones even to
/// sizes that have a symbol, which in a closure belong to the function around it.
fn with_own_sizes(ty: &Type, renamed: bool) -> Type {
    let fresh = || tir::Var::new("n", DType::I64).expr();
    let own = |extent: &Expr| {
        if extent.as_int().is_some() || (extent.as_var().is_some() && !renamed) {
            extent.clone()
        } else {
            fresh()
        }
    };
    match ty {
        Type::Tuple(fields) => Type::Tuple(
            fields
                .iter()
                .map(|field| with_own_sizes(field, renamed))
                .collect(),
        ),
        Type::Tensor(tensor) => match tensor.dims.known() {
            Some(extents) => Type::tensor(extents.iter().map(own).collect(), tensor.dtype),
            None => Type::tensor(
                (0..tensor.dims.rank().unwrap_or(0))
                    .map(|_| fresh())
                    .collect(),
                tensor.dtype,
            ),
        },
        _ => ty.clone(),
    }
}
