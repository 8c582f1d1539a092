//! Finds the accesses that trap whenever they run, so that they can be shown before anything does.

use tirlab_source::{Diagnostic, Diagnostics, Span};

use crate::tir::{Buffer, Callee, Expr, ExprKind, PrimFunc, StmtKind};
use crate::{Module, Set};

/// Warns of each literal index outside its dimension. It is no error, since the access may never run.
pub fn literal_indices_out_of_bounds(module: &Module) -> Diagnostics {
    let mut found = Diagnostics::default();
    for (_, function) in module.prim_funcs() {
        check_function(function, &mut found);
    }
    found
}

fn check_function(function: &PrimFunc, found: &mut Diagnostics) {
    // TVM's lowering makes views whose declared shapes are not their bounds.
    let mut views = Set::default();
    function.body.walk(&mut |stmt| {
        if let StmtKind::Declare(view) = stmt.kind() {
            views.insert(view);
        }
        let mut check = |buffer: &Buffer, indices: &[Expr], span: Span| {
            if !views.contains(buffer)
                && let Some(warning) = outside(buffer, indices, span.or(stmt.span()))
            {
                found.push(warning);
            }
        };
        if let StmtKind::Store {
            buffer, indices, ..
        } = stmt.kind()
        {
            check(buffer, indices, stmt.span());
        }
        stmt.for_each_expr(|expr| for_each_load(expr, &mut check));
    });
}

/// An opaque call, such as `T.address_of`, may name an element without reading it.
fn for_each_load(expr: &Expr, visit: &mut impl FnMut(&Buffer, &[Expr], Span)) {
    match expr.kind() {
        ExprKind::Call {
            callee: Callee::Gpu(_) | Callee::Opaque { .. },
            ..
        } => return,
        ExprKind::Load {
            buffer, indices, ..
        } => visit(buffer, indices, expr.span()),
        _ => {}
    }
    expr.kind()
        .for_each_child(|child| for_each_load(child, visit));
}

fn outside(buffer: &Buffer, indices: &[Expr], span: Span) -> Option<Diagnostic> {
    let mut dimensions = indices.iter().zip(&buffer.shape).enumerate();
    dimensions.find_map(|(axis, (index, extent))| {
        let index = index.as_int()?;
        let is_past_end = extent
            .as_int()
            .is_some_and(|extent| extent > 0 && index >= extent);
        if index >= 0 && !is_past_end {
            return None;
        }
        let name = &buffer.name;
        let message =
            format!("index {index} is outside axis {axis} of `{name}`, whose size is {extent}");
        Some(Diagnostic::warning(span, message).with_help("the program traps if it gets here"))
    })
}
