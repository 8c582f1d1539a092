//! `LiftTransformParams`: what depends only on weights moves to a function that runs once, ahead of time.

use tirlab_ir::graph::{Atom, Binding, Body, Dims, Function, Param, Type, Value, Var};
use tirlab_ir::{Map, Module, Set, tir};
use tirlab_ops::Builder;
use tirlab_source::{Result, Span, unsupported};

use super::rewrite::{
    NUM_INPUT, bound_sizes, in_dataflow, num_input, remove_unused, retyped, used_sizes, used_vars,
    vars_in,
};
use super::signatures::{free_sizes, new_param};
use super::tidy::canonicalized;
use crate::Context;
use crate::arguments::Arguments;
use crate::graph::replace_vars;

/// Marks where lifting must stop.
const STOP: &str = "builtin.stop_lift_params";

pub(super) fn lift_transform_params(
    module: &Module,
    arguments: &Arguments,
    context: &Context,
) -> Result<Module> {
    if arguments.get("shared_transform").as_bool() != Some(false) {
        unsupported!(Span::NONE, "`shared_transform` of LiftTransformParams");
    }
    let mut result = module.clone();
    for (name, function) in module.graph_functions() {
        let Some(inputs) = num_input(function) else {
            continue;
        };
        if function.private || name.ends_with("transform_params") {
            continue;
        }
        let split = Split::of(function, inputs);
        let (at_run_time, sizes) = split.at_run_time();
        let lifted = split.ahead_of_time(sizes, module)?;
        let lifted_name = format!("{name}_transform_params");
        if module.get(&lifted_name).is_some() {
            unsupported!(
                function.span,
                "lifting the parameters of `{name}` a second time"
            );
        }
        result.set(name.clone(), at_run_time);
        result.set(lifted_name, lifted);
    }
    retyped(module, result, context)
}

/// A function's bindings, divided by when they can run.
struct Split<'a> {
    function: &'a Function,
    inputs: usize,
    /// What can be computed ahead of time, in order.
    early: Vec<&'a Binding>,
    /// The weights, and what is computed from them ahead of time.
    from_weights: Set<&'a Var>,
    /// Those of them that are needed at run time.
    handed_over: Vec<&'a Var>,
}

impl<'a> Split<'a> {
    fn of(function: &'a Function, inputs: usize) -> Split<'a> {
        let weights = &function.params[inputs..];
        let types = weights
            .iter()
            .filter_map(|param| function.param_type(param));
        let sizes: Set<&tir::Var> = types.flat_map(bound_sizes).collect();
        let mut known: Set<&Var> = weights.iter().map(|param| &param.var).collect();
        let (mut from_weights, mut early) = (known.clone(), Vec::new());
        let mut needed: Set<&Var> = vars_in(&function.body.result).into_iter().collect();
        for binding in &function.body.bindings {
            let used = used_vars(&binding.value);
            let is_early = in_dataflow(binding)
                && binding.value.as_op(STOP).is_none()
                && used.iter().all(|var| known.contains(var))
                && used_sizes(binding, &function.types)
                    .iter()
                    .all(|size| sizes.contains(size));
            if !is_early {
                needed.extend(used);
                continue;
            }
            known.insert(&binding.var);
            early.push(binding);
            let uses_weights = used.iter().any(|var| from_weights.contains(var));
            if uses_weights || !used_sizes(binding, &function.types).is_empty() {
                from_weights.insert(&binding.var);
            }
        }
        let candidates = weights
            .iter()
            .map(|param| &param.var)
            .chain(early.iter().map(|binding| &binding.var));
        let handed_over = candidates
            .filter(|var| from_weights.contains(var) && needed.contains(var))
            .collect();
        Split {
            function,
            inputs,
            early,
            from_weights,
            handed_over,
        }
    }

    /// The function that takes the transformed weights, and the sizes that it must be told besides.
    fn at_run_time(&self) -> (Function, Option<Vec<tir::Expr>>) {
        let mut result = self.function.clone();
        result.params.truncate(self.inputs);
        for var in &self.handed_over {
            let declared = result.types.get(var).cloned();
            result.params.push(Param {
                var: (*var).clone(),
                declared,
                span: result.span,
            });
        }
        result
            .body
            .bindings
            .retain(|binding| !self.from_weights.contains(&binding.var));
        result.body.walk_mut(&mut |binding| {
            if let Some(stop) = binding.value.as_op(STOP) {
                binding.value = Value::Atom(stop.args[0].clone());
            }
        });
        let mut result = canonicalized(&result).unwrap_or(result);
        let sizes: Vec<tir::Expr> = free_sizes(&result).iter().map(tir::Var::expr).collect();
        if sizes.is_empty() {
            return (result, None);
        }
        let param = new_param(
            "vars_from_compile_time_params",
            Type::Shape(Dims::Known(sizes.clone())),
            &mut result,
        );
        result.params.insert(self.inputs, param);
        (result, Some(sizes))
    }

    /// The function from a tuple of the weights to a tuple of what the other takes in their place.
    fn ahead_of_time(&self, sizes: Option<Vec<tir::Expr>>, module: &Module) -> Result<Function> {
        let (function, weights) = (self.function, &self.function.params[self.inputs..]);
        let mut builder = Builder::new(function.types.clone());
        builder.at(function.span);
        let types = weights
            .iter()
            .filter_map(|param| function.param_type(param))
            .cloned()
            .collect();
        let tuple = builder.param(Var::new("model_params"), Type::Tuple(types));
        let positions: Map<&Var, usize> = weights
            .iter()
            .enumerate()
            .map(|(position, param)| (&param.var, position))
            .collect();
        let unpack = |vars: Vec<&Var>, builder: &mut Builder| {
            let mut fields = Map::default();
            for var in vars {
                if let Some(position) = positions.get(var)
                    && !fields.contains_key(var)
                {
                    let field = Value::GetItem(Atom::from(&tuple.var), *position);
                    fields.insert(
                        var.clone(),
                        builder.bind(Var::new(var.name().clone()), field)?,
                    );
                }
            }
            Result::<_>::Ok(fields)
        };
        for binding in &self.early {
            let fields = unpack(used_vars(&binding.value), &mut builder)?;
            let mut binding = Binding::clone(binding);
            binding
                .value
                .for_each_atom_mut(&mut |atom| replace_vars(atom, &fields));
            builder.bindings.push(binding);
        }
        let fields = unpack(self.handed_over.clone(), &mut builder)?;
        let outputs = sizes
            .map(Atom::Shape)
            .into_iter()
            .chain(self.handed_over.iter().map(|var| Atom::from(*var)));
        let mut outputs = Atom::Tuple(outputs.collect());
        replace_vars(&mut outputs, &fields);
        if outputs != Atom::UNIT {
            outputs = builder.bind(Var::new("output_tuple"), Value::Atom(outputs))?;
        }
        let body = Body {
            bindings: builder.bindings,
            result: outputs,
        };
        let mut lifted = Function {
            types: builder.types,
            ..Function::new(vec![tuple], body, function.span)
        };
        lifted.attrs.set(NUM_INPUT, 0);
        let mut lifted = canonicalized(&lifted).unwrap_or(lifted);
        remove_unused(&mut lifted, module);
        Ok(lifted)
    }
}
