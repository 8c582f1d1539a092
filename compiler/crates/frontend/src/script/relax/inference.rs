//! Types that are needed while a script is still being read, such as the shapes that `emit_te` passes on.

use std::mem::take;

use tirlab_ir::graph::{self, Atom, Type, Var};
use tirlab_source::{Result, Span};

use super::bindings::builder;
use crate::script::Parser;

/// Finds the type of `value`, and records it for `var`.
pub(super) fn record(
    parser: &mut Parser<'_>,
    var: &Var,
    value: &graph::Value,
    span: Span,
) -> Result<()> {
    let state = builder(parser);
    for operand in value.operands() {
        operand.for_each_leaf(&mut |leaf| {
            if let Some((var, ty)) = leaf
                .as_var()
                .and_then(|var| state.declared.get_key_value(var))
            {
                state.inferred.set(var.clone(), ty.clone());
            }
        });
    }
    let ty = match value {
        graph::Value::Apply {
            callee: Atom::Global(name),
            ..
        } => state.results.get(name).cloned().unwrap_or(Type::Any),
        graph::Value::Apply { .. } | graph::Value::Closure(_) => Type::Any,
        _ => {
            let mut typing = tirlab_ops::Builder::new(take(&mut state.inferred));
            typing.at(span);
            let result = typing.bind(var.clone(), value.clone());
            state.inferred = typing.types;
            return result.map(drop);
        }
    };
    state.inferred.set(var.clone(), ty);
    Ok(())
}

/// The type of `atom`, as it is stated or as it follows from the bindings so far.
pub(in crate::script) fn inferred_type(parser: &mut Parser<'_>, atom: &Atom) -> Result<Type> {
    let state = builder(parser);
    let mut untyped = Vec::new();
    for body in &state.bodies {
        let typed = body
            .bindings
            .iter()
            .rposition(|binding| state.inferred.known(&binding.var));
        untyped.extend_from_slice(&body.bindings[typed.map_or(0, |last| last + 1)..]);
    }
    for binding in untyped {
        record(parser, &binding.var, &binding.value, binding.span)?;
    }
    let state = builder(parser);
    let stated = atom
        .as_var()
        .and_then(|var| state.declared.get(var))
        .cloned();
    Ok(stated
        .or_else(|| state.inferred.of(atom))
        .unwrap_or(Type::Any))
}
