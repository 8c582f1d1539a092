//! Moving bindings into a function of their own.

use tirlab_ir::graph::{Annotations, Atom, Binding, Body, Dims, Function, Param, Type, Var};
use tirlab_ir::{Map, Set, tir};

/// A private function that runs `members` and gives `results`, and the arguments to call it with.
///
/// Its parameters are `args`, in that order, and then a shape with any symbolic sizes that those do not bind.
pub(crate) fn outline(
    members: &[&Binding],
    mut args: Vec<Atom>,
    results: &[Var],
    types: &Annotations,
) -> (Function, Vec<Atom>) {
    let type_of = |atom: &Atom| types.of(atom).unwrap_or(Type::Any);
    let span = members
        .iter()
        .fold(tirlab_source::Span::NONE, |span, member| {
            span.join(member.span)
        });
    let unbound = unbound_sizes(
        members,
        &args.iter().map(type_of).collect::<Vec<_>>(),
        types,
    );
    let mut renamed: Map<&Var, Var> = Map::default();
    let mut params: Vec<Param> = Vec::new();
    for arg in &args {
        let var = Var::new(
            arg.as_var()
                .map_or("weight".into(), |var| var.name().clone()),
        );
        renamed.extend(arg.as_var().map(|outer| (outer, var.clone())));
        params.push(Param {
            var,
            declared: Some(type_of(arg)),
            span,
        });
    }
    let constants: Map<_, _> = args
        .iter()
        .zip(&params)
        .filter_map(|(arg, param)| match arg {
            Atom::Constant(constant) => Some((constant, param.var.clone())),
            _ => None,
        })
        .collect();
    renamed.extend(
        members
            .iter()
            .map(|member| (&member.var, Var::new(member.var.name().clone()))),
    );
    let copy = |member: &&Binding| Binding {
        var: renamed[&member.var].clone(),
        dataflow: true,
        ..Binding::clone(member)
    };
    let result = match results {
        [only] => Atom::from(only),
        several => Atom::Tuple(several.iter().map(Atom::from).collect()),
    };
    let returns = Some(type_of(&result));
    let mut body = Body {
        bindings: members.iter().map(copy).collect(),
        result,
    };
    body.for_each_atom_mut(&mut |atom| {
        let inner = match &*atom {
            Atom::Var(var) => renamed.get(var),
            Atom::Constant(constant) => constants.get(constant),
            _ => None,
        };
        if let Some(inner) = inner {
            *atom = inner.into();
        }
    });
    if !unbound.is_empty() {
        params.push(Param {
            var: Var::new("sizes"),
            declared: Some(Type::Shape(Dims::Known(unbound.clone()))),
            span,
        });
    }
    let mut function = Function {
        private: true,
        returns,
        ..Function::new(params, body, span)
    };
    members.iter().for_each(|member| {
        function.types.set(
            renamed[&member.var].clone(),
            type_of(&Atom::from(&member.var)),
        )
    });
    args.extend((!unbound.is_empty()).then_some(Atom::Shape(unbound)));
    (function, args)
}

fn unbound_sizes(members: &[&Binding], params: &[Type], types: &Annotations) -> Vec<tir::Expr> {
    let bound: Set<&tir::Var> = params
        .iter()
        .flat_map(Type::extents)
        .filter_map(tir::Expr::as_var)
        .collect();
    let mut used = Vec::new();
    let member_types = members.iter().filter_map(|member| types.get(&member.var));
    params
        .iter()
        .chain(member_types)
        .flat_map(Type::extents)
        .for_each(|extent| extent.collect_vars(&mut used));
    for member in members {
        member.value.for_each_atom(&mut |atom| match atom {
            Atom::Shape(extents) => extents
                .iter()
                .for_each(|extent| extent.collect_vars(&mut used)),
            Atom::Prim(value) => value.collect_vars(&mut used),
            _ => {}
        });
    }
    used.iter()
        .filter(|size| !bound.contains(size))
        .map(tir::Var::expr)
        .collect()
}
