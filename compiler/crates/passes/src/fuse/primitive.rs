//! Moves the calls of one group into a `Primitive` function.

use tirlab_ir::graph::{
    Annotations, Atom, Binding, Body, CallTir, Dims, Function, Param, Type, Value, Var,
};
use tirlab_ir::tir::{self, Mutator, Substitution};
use tirlab_ir::{Module, Name};

/// A group's name lists its kernels until it is this long.
const LONG_NAME: usize = 48;

/// Adds a function that holds `members` to the module, and gives the binding that calls it.
///
/// `None` if a member is not a call of a kernel on typed arguments.
pub(super) fn outline(
    members: &[Binding],
    types: &mut Annotations,
    module: &mut Module,
) -> Option<Binding> {
    let (last, others) = members.split_last()?;
    let calls = members.iter().map(|member| match &member.value {
        Value::CallTir(call) => Some(call),
        _ => None,
    });
    let calls: Vec<&CallTir> = calls.collect::<Option<_>>()?;
    let mut inputs = tensor_inputs(members, &calls, types)?;
    let symbols = symbols_of(&inputs, &calls);
    // A size that no tensor has as an extent of its own is passed in a shape.
    let extents: Vec<&tir::Expr> = inputs.iter().flat_map(|(_, ty)| ty.extents()).collect();
    let sizes = symbols.iter().map(tir::Var::expr);
    let unbound: Vec<tir::Expr> = sizes.filter(|size| !extents.contains(&size)).collect();
    if !unbound.is_empty() {
        let ty = Type::Shape(Dims::Known(unbound.clone()));
        inputs.insert(0, (Atom::Shape(unbound), ty));
    }
    let function = function_of(members, &calls, &inputs, &symbols)?;
    for member in others {
        types.erase(&member.var);
    }
    let callee = Atom::Global(module.add(&name_of(&calls), function));
    let args = inputs.into_iter().map(|(atom, _)| atom).collect();
    Some(last.sibling(last.var.clone(), Value::Apply { callee, args }))
}

/// The tensors that come from outside the group, each once, with their types.
fn tensor_inputs(
    members: &[Binding],
    calls: &[&CallTir],
    types: &Annotations,
) -> Option<Vec<(Atom, Type)>> {
    let mut inputs: Vec<(Atom, Type)> = Vec::new();
    for arg in calls.iter().flat_map(|call| &call.args) {
        let is_inside = members
            .iter()
            .any(|member| arg.as_var() == Some(&member.var));
        let is_known = inputs.iter().any(|(input, _)| input == arg);
        if !is_inside && !is_known && !matches!(arg, Atom::Prim(_)) {
            inputs.push((arg.clone(), types.of(arg)?));
        }
    }
    Some(inputs)
}

/// Every symbolic size that the group mentions.
fn symbols_of(inputs: &[(Atom, Type)], calls: &[&CallTir]) -> Vec<tir::Var> {
    let mut symbols = Vec::new();
    let results = calls.iter().map(|call| &call.result);
    for ty in inputs.iter().map(|(_, ty)| ty).chain(results) {
        for extent in ty.extents() {
            extent.collect_vars(&mut symbols);
        }
    }
    for arg in calls.iter().flat_map(|call| &call.args) {
        if let Atom::Prim(size) = arg {
            size.collect_vars(&mut symbols);
        }
    }
    symbols
}

/// A function with a parameter for each of `inputs`, and symbols of its own, that makes the `calls` of `members`.
fn function_of(
    members: &[Binding],
    calls: &[&CallTir],
    inputs: &[(Atom, Type)],
    symbols: &[tir::Var],
) -> Option<Function> {
    let fresh = |var: &tir::Var| var.fresh(var.name().clone()).expr();
    let mut renamed: Substitution = symbols.iter().map(|var| (var, fresh(var))).collect();
    let last_span = members.last()?.span;
    // Each value outside, and its variable inside.
    let (mut params, mut inner) = (Vec::new(), Vec::<(Atom, Var)>::new());
    for (atom, ty) in inputs {
        let var = match atom.as_var() {
            Some(outer) => Var::new(outer.name().clone()),
            None => Var::new(format!("p{}", params.len())),
        };
        params.push(Param {
            var: var.clone(),
            declared: Some(ty.map_exprs(&mut |extent| renamed.expr(extent))),
            span: last_span,
        });
        inner.push((atom.clone(), var));
    }
    let span = members
        .iter()
        .fold(last_span, |span, member| span.join(member.span));
    let body = Body {
        bindings: Vec::new(),
        result: Atom::UNIT,
    };
    let mut function = Function::new(params, body, span);
    for (member, call) in members.iter().zip(calls) {
        let inside = |arg: &Atom| match arg {
            Atom::Prim(size) => Some(Atom::Prim(renamed.expr(size))),
            _ => Some(Atom::from(&inner.iter().find(|(outer, _)| outer == arg)?.1)),
        };
        let args = call.args.iter().map(inside).collect::<Option<_>>()?;
        let var = Var::new(member.var.name().clone());
        let ty = call.result.map_exprs(&mut |extent| renamed.expr(extent));
        function.types.set(var.clone(), ty.clone());
        function.returns = Some(ty.clone());
        function.body.result = Atom::from(&var);
        let call = CallTir::new(call.kernel.clone(), args, ty);
        function
            .body
            .bindings
            .push(Binding::new(var.clone(), call, member.span));
        inner.push((Atom::from(&member.var), var));
    }
    function.private = true;
    function.attrs.set(Function::PRIMITIVE, true);
    Some(function)
}

fn name_of(calls: &[&CallTir]) -> Name {
    let mut name = String::from("group");
    for call in calls {
        if name.len() < LONG_NAME {
            name += "_";
            name += call.kernel.trim_end_matches(|c: char| c.is_ascii_digit());
        }
    }
    name.into()
}
