//! Types a call from its operator's definition.
//!
//! A definition sees only whole shapes. What is not known of an operand is stood in for by new symbols,
//! at every plausible rank, and whatever depends on the stand-ins is forgotten afterwards.

use super::Builder;
use super::context::{Context, Operand};
use super::definition::{Meaning, OpDef, lookup};
use tirlab_infer::relation;
use tirlab_ir::graph::{Annotations, Atom, Call, Dims, TensorType, Type, Var};
use tirlab_ir::{DType, tir};
use tirlab_source::{Diagnostic, DiagnosticKind, Result, Span, limits};

/// The result type of a Relax call whose operands have `types`.
pub fn infer_call(call: &Call, types: &[Type], span: Span) -> Result<Type> {
    let op = lookup(&call.op.name, span)?;
    let label = |error: Diagnostic| {
        let operands = types.iter().enumerate().take(8);
        operands.fold(error, |error, (index, ty)| {
            error.with_label(call.arg_span(index), ty.to_string())
        })
    };
    let ranks = || {
        types
            .iter()
            .flat_map(Type::leaves)
            .filter_map(dims_of)
            .map(Dims::rank)
    };
    if ranks().all(|rank| rank.is_some()) {
        return match infer_at_rank(op, call, types, 0, span) {
            // A definition may need a literal where it was given a stand-in.
            Err(error)
                if error.kind() == DiagnosticKind::Unsupported
                    && types.iter().flat_map(Type::leaves).any(needs_stand_in) =>
            {
                Ok(unknown())
            }
            result => result.map_err(label),
        };
    }
    let highest = ranks().flatten().fold(4, usize::max).min(limits::RANK) + 2;
    let results: Vec<_> = (0..=highest)
        .map(|rank| infer_at_rank(op, call, types, rank, span))
        .collect();
    match (
        results
            .iter()
            .flatten()
            .cloned()
            .reduce(|a, b| relation::join(&a, &b)),
        &results[0],
    ) {
        (Some(ty), _) => Ok(ty),
        // An error that does not depend on the rank is real.
        (None, Err(error))
            if results
                .iter()
                .all(|result| result.as_ref().err() == Some(error)) =>
        {
            Err(label(error.clone()))
        }
        (None, _) => Ok(unknown()),
    }
}

fn unknown() -> Type {
    TensorType::new(Dims::Unknown, DType::VOID).into()
}

fn needs_stand_in(ty: &Type) -> bool {
    dims_of(ty).is_some_and(|dims| dims.known().is_none())
}

pub(super) fn dims_of(ty: &Type) -> Option<&Dims> {
    match ty {
        Type::Tensor(TensorType { dims, .. }) | Type::Shape(dims) => Some(dims),
        _ => None,
    }
}

fn infer_at_rank(
    op: &'static OpDef,
    call: &Call,
    types: &[Type],
    rank: usize,
    span: Span,
) -> Result<Type> {
    // Symbols are ordered by age, so the stand-ins are exactly those made after this one.
    let oldest = tir::Var::new("", DType::I64);
    let context = Context::new(op, call, types, rank, span)?;
    let ty = match &op.meaning {
        Meaning::Kernel(define) => define(&context)?.ty(),
        Meaning::Builtin(infer) | Meaning::Typed(infer) => infer(&context)?,
        Meaning::Expansion(expand) => {
            let mut builder = Builder::new(Annotations::default());
            builder.at(span);
            let operands = call.args.iter().zip(&context.operands).zip(types);
            let args = operands
                .map(|((atom, operand), ty)| stand_in(&mut builder, atom, whole_type(operand, ty)))
                .collect();
            let call = Call {
                args,
                ..call.clone()
            };
            let result = expand(
                &Context {
                    call: &call,
                    ..context
                },
                &mut builder,
            )?;
            builder.type_of(&result)
        }
    };
    check_extents(op, &ty, span)?;
    Ok(relation::forget(&ty, &|symbol| *symbol > oldest))
}

fn whole_type(operand: &Operand, ty: &Type) -> Type {
    match (operand, ty) {
        (Operand::Tensor(array), _) => array.ty(),
        (Operand::Shape(extents), _) => Type::Shape(Dims::Known(extents.clone())),
        (Operand::Tuple(fields), Type::Tuple(types)) => Type::Tuple(
            fields
                .iter()
                .zip(types)
                .map(|(field, ty)| whole_type(field, ty))
                .collect(),
        ),
        _ => ty.clone(),
    }
}

/// An operand that `builder` knows to have type `ty`.
fn stand_in(builder: &mut Builder, atom: &Atom, ty: Type) -> Atom {
    match (atom, ty) {
        (Atom::Tuple(fields), Type::Tuple(types)) => Atom::Tuple(
            fields
                .iter()
                .zip(types)
                .map(|(field, ty)| stand_in(builder, field, ty))
                .collect(),
        ),
        (_, ty) if builder.type_of(atom) == ty => atom.clone(),
        (_, ty) => builder.param(Var::new("operand"), ty).var.into(),
    }
}

fn check_extents(op: &OpDef, ty: &Type, span: Span) -> Result<()> {
    for tensor in ty.leaves().into_iter().filter_map(Type::as_tensor) {
        let extents = tensor.dims.known().unwrap_or_default();
        let literals = || extents.iter().filter_map(tir::Expr::as_int);
        if literals().any(|extent| extent < 0) {
            return Err(Diagnostic::invalid(
                span,
                format!(
                    "`{}` would give {tensor}, which has a negative size",
                    op.name
                ),
            ));
        }
        if extents.len() > limits::RANK
            || literals()
                .try_fold(1i64, |count, extent| count.checked_mul(extent.max(1)))
                .is_none()
        {
            return Err(Diagnostic::limit(
                span,
                format!("`{}` would give a tensor that is too large", op.name),
            ));
        }
    }
    Ok(())
}
