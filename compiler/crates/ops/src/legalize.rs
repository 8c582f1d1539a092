//! Turns operators into calls of kernels. This is what the operators mean: the interpreter uses it too.

use std::cell::RefCell;
use std::mem::take;

use super::Builder;
use super::compute::{Array, Outputs};
use super::context::{Context, Operand};
use super::definition::{Meaning, OpDef, find};
use super::typing::dims_of;
use tirlab_infer::relation;
use tirlab_ir::graph::{Atom, Binding, Body, Call, CallTir, Dims, Function, Type, Value, Var};
use tirlab_ir::tir::{self, Block, Fingerprint, Mutator, PrimFunc, Stmt, StmtKind, Substitution};
use tirlab_ir::{Attr, Map, Module, Name, Set};
use tirlab_source::Result;

/// Lowers every Relax operator that has a kernel, in a typed module.
///
/// It leaves alone the calls that engines run themselves, those that do not run, and those with an
/// operand whose rank or element type is not known.
pub fn legalize(module: &Module) -> Result<Module> {
    let (mut result, mut kernels) = (module.clone(), Map::default());
    for (name, function) in module.graph_functions() {
        let mut needed = false;
        function
            .body
            .walk(&mut |binding| needed |= lowerable(&binding.value).is_some());
        if !needed {
            continue;
        }
        let mut function = Function::clone(function);
        let builder = Builder::new(take(&mut function.types));
        let mut legalizer = Legalizer {
            module: &mut result,
            kernels: &mut kernels,
            builder,
            whole: Map::default(),
        };
        legalizer.body(&mut function.body)?;
        function.types = legalizer.builder.types;
        result.set(name.clone(), function);
    }
    Ok(result)
}

fn lowerable(value: &Value) -> Option<(&'static OpDef, &Call)> {
    let Value::Call(call) = value else {
        return None;
    };
    let op = find(call.op.as_relax()?)?;
    let is_special = |extent: &tir::Expr| extent.is_int(-1) || extent.is_int(0);
    let has_special =
        |arg: &Atom| matches!(arg, Atom::Shape(extents) if extents.iter().any(is_special));
    let lowers = match op.meaning {
        Meaning::Kernel(_) | Meaning::Expansion(_) => true,
        Meaning::Builtin(_) => op.name == "reshape" && call.args.iter().any(has_special),
        Meaning::Typed(_) => false,
    };
    lowers.then_some((op, call))
}

struct Legalizer<'a> {
    module: &'a mut Module,
    kernels: &'a mut Map<Fingerprint, Name>,
    builder: Builder,
    /// For a variable with unknown extents, the same value with symbols bound to them.
    whole: Map<Var, Atom>,
}

impl Legalizer<'_> {
    fn body(&mut self, body: &mut Body) -> Result<()> {
        let outer = (take(&mut self.builder.bindings), take(&mut self.whole));
        take(&mut body.bindings)
            .into_iter()
            .try_for_each(|binding| self.binding(binding))?;
        body.bindings = take(&mut self.builder.bindings);
        (self.builder.bindings, self.whole) = outer;
        Ok(())
    }

    fn binding(&mut self, mut binding: Binding) -> Result<()> {
        binding
            .value
            .bodies_mut()
            .into_iter()
            .try_for_each(|body| self.body(body))?;
        // A kernel's result may be better known than its operator's was, and so may the names for its parts.
        if matches!(binding.value, Value::Atom(_) | Value::GetItem(..))
            && let Some(old) = self.builder.types.get(&binding.var)
            && let Ok(new) = self.builder.infer(&binding.value)
            && relation::compatible(old, &new)
        {
            self.builder
                .types
                .set(binding.var.clone(), relation::refine(old, &new));
        }
        let Some((op, call)) = lowerable(&binding.value)
            .filter(|(_, call)| call.args.iter().all(|arg| self.is_usable(arg)))
        else {
            self.builder.bindings.push(binding);
            return Ok(());
        };
        self.builder.in_place_of(&binding);
        let args = call
            .args
            .iter()
            .map(|arg| self.make_whole(arg))
            .collect::<Result<Vec<_>>>()?;
        let types: Vec<_> = args.iter().map(|arg| self.builder.type_of(arg)).collect();
        let call = Call {
            args,
            ..call.clone()
        };
        let mut context = Context::new(op, &call, &types, 0, binding.span)?;
        let (value, ty) = match &op.meaning {
            Meaning::Kernel(define) => {
                context.stages = Some(RefCell::default());
                context.keeps_nan = self.module.attrs.flag(Module::KEEPS_NAN);
                let outputs = define(&context)?;
                (self.call_kernel(context, &outputs)?.into(), outputs.ty())
            }
            Meaning::Expansion(expand) => {
                let start = self.builder.bindings.len();
                let result = expand(&context, &mut self.builder)?;
                self.builder
                    .bindings
                    .split_off(start)
                    .into_iter()
                    .try_for_each(|step| self.binding(step))?;
                let (ty, fresh) = (
                    self.builder.type_of(&result),
                    self.builder.bindings.len() > start,
                );
                let last = self
                    .builder
                    .bindings
                    .pop_if(|last| fresh && result.as_var() == Some(&last.var));
                last.iter()
                    .for_each(|last| self.builder.types.erase(&last.var));
                (last.map_or(Value::Atom(result), |last| last.value), ty)
            }
            // A reshape, whose 0 and -1 the engines should not have to work out.
            Meaning::Builtin(infer) | Meaning::Typed(infer) => {
                let ty = infer(&context)?;
                let args = vec![context.arg(0), Atom::Shape(ty.extents().cloned().collect())];
                (Call::relax(op.name, args, call.attrs.clone()).into(), ty)
            }
        };
        // An annotation may promise more than the operator does, and then it is checked while running.
        match self
            .builder
            .types
            .get(&binding.var)
            .filter(|stated| !relation::implies(&ty, stated))
            .cloned()
        {
            Some(stated) => {
                let computed = self.builder.bind_typed(Var::new("lv"), value, ty);
                self.builder
                    .bind(binding.var, Value::MatchCast(computed, stated))?
            }
            None => self.builder.bind_typed(binding.var, value, ty),
        };
        Ok(())
    }

    fn is_usable(&self, atom: &Atom) -> bool {
        self.builder.types.of(atom).is_some_and(|ty| {
            ty.leaves().into_iter().all(|leaf| {
                dims_of(leaf) != Some(&Dims::Unknown)
                    && leaf
                        .as_tensor()
                        .is_none_or(|tensor| !tensor.dtype.is_void())
            })
        })
    }

    /// The same operand with tuples written out and every extent named.
    fn make_whole(&mut self, atom: &Atom) -> Result<Atom> {
        if let Some(whole) = atom.as_var().and_then(|var| self.whole.get(var)) {
            return Ok(whole.clone());
        }
        if let Type::Tuple(types) = self.builder.type_of(atom) {
            let fields = (0..types.len()).map(|index| {
                let field = self.builder.field(atom, index)?;
                self.make_whole(&field)
            });
            return Ok(Atom::Tuple(fields.collect::<Result<_>>()?));
        }
        let whole = self.builder.name_sizes(atom)?;
        if let Some(var) = atom.as_var()
            && whole != *atom
        {
            self.whole.insert(var.clone(), whole.clone());
        }
        Ok(whole)
    }

    fn call_kernel(&mut self, mut context: Context<'_>, outputs: &Outputs) -> Result<CallTir> {
        let (span, stages) = (
            context.span,
            context.stages.take().unwrap_or_default().into_inner(),
        );
        let results: Vec<_> = outputs
            .arrays()
            .iter()
            .map(|array| array.buffer.clone())
            .collect();
        let is_result: Set<_> = results.iter().collect();
        let allocs = stages
            .buffers
            .into_iter()
            .filter(|buffer| !is_result.contains(buffer))
            .collect();
        let root = Block {
            allocs,
            ..Block::new(
                "root",
                Vec::new(),
                Stmt::seq(stages.checks.into_iter().chain(stages.nests)),
            )
        };
        let body = Stmt::new(StmtKind::Block(root), span);

        let (mut loaded, mut used) = (Set::default(), Set::default());
        body.walk_exprs(&mut |expr| {
            loaded.extend(expr.as_load().map(|(buffer, _)| buffer));
            used.extend(expr.as_var().cloned());
        });
        let mut inputs = Vec::new();
        context
            .operands
            .iter()
            .for_each(|operand| collect_arrays(operand, &mut inputs));
        inputs.retain(|array| loaded.contains(&array.buffer));
        let shapes = || {
            inputs
                .iter()
                .map(|array| &array.buffer)
                .chain(&results)
                .flat_map(|buffer| &buffer.shape)
        };
        used.extend(shapes().flat_map(tir::Expr::vars));
        if results
            .iter()
            .flat_map(|result| &result.shape)
            .any(|extent| context.scalars.iter().any(|(var, _)| extent.uses(var)))
        {
            return Err(context
                .unsupported("a size held in a variable")
                .with_help("bind it to a symbolic size"));
        }

        let mut args: Vec<_> = inputs
            .iter()
            .filter_map(|array| array.source.clone())
            .collect();
        let mut params: Vec<_> = inputs
            .iter()
            .map(|array| tir::Param::Buffer(array.buffer.clone()))
            .collect();
        let mut renaming = Substitution::default();
        for (symbol, atom) in free_values(&context) {
            if used.remove(&symbol) {
                let own = symbol.fresh(symbol.name().clone());
                renaming.set_var(&symbol, own.expr());
                if !shapes().any(|extent| extent.as_var() == Some(&symbol)) {
                    params.push(tir::Param::Scalar(own));
                    args.push(atom);
                }
            }
        }
        params.extend(results.iter().cloned().map(tir::Param::Buffer));
        for param in &mut params {
            if let tir::Param::Buffer(buffer) = param {
                *buffer = renaming.define_buffer(buffer, false);
            }
        }
        let mut kernel = PrimFunc {
            private: true,
            ..PrimFunc::new(params, renaming.stmt(&body), span)
        };
        kernel.attrs.set(PrimFunc::NO_ALIAS, true);
        let name = self
            .kernels
            .entry(Fingerprint::of(&kernel))
            .or_insert_with(|| self.module.add(context.stem(), kernel));
        Ok(CallTir::new(name.clone(), args, outputs.ty()))
    }
}

fn collect_arrays<'a>(operand: &'a Operand, arrays: &mut Vec<&'a Array>) {
    match operand {
        Operand::Tensor(array) => arrays.push(array),
        Operand::Tuple(fields) => fields
            .iter()
            .for_each(|field| collect_arrays(field, arrays)),
        _ => {}
    }
}

/// Every variable of the caller's that a kernel could mention, with the operand that passes it.
fn free_values(context: &Context<'_>) -> Vec<(tir::Var, Atom)> {
    fn in_attribute(attr: &Attr, symbols: &mut Vec<tir::Var>) {
        match attr {
            Attr::Expr(value) => value.collect_vars(symbols),
            Attr::List(items) => items.iter().for_each(|item| in_attribute(item, symbols)),
            Attr::IndexMap { params, results } => {
                symbols.extend(
                    results
                        .iter()
                        .flat_map(tir::Expr::vars)
                        .filter(|var| !params.contains(var)),
                );
            }
            _ => {}
        }
    }
    let mut symbols: Vec<_> = context.types.iter().flat_map(Type::symbols).collect();
    context
        .call
        .attrs
        .iter()
        .for_each(|(_, attr)| in_attribute(attr, &mut symbols));
    for arg in &context.call.args {
        arg.for_each_leaf(&mut |leaf| {
            if let Atom::Prim(value) = leaf {
                value.collect_vars(&mut symbols);
            }
        });
    }
    let symbols = symbols
        .into_iter()
        .map(|symbol| (symbol.clone(), Atom::Prim(symbol.expr())));
    symbols.chain(context.scalars.iter().cloned()).collect()
}
