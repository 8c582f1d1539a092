//! Assignments: stores, immutable bindings and mutable scalars.

use ruff_python_ast as ast;

use super::frames::{builder, emit};
use super::{TOKEN, buffers, indexing, scalars};
use crate::script::dispatch::statements;
use crate::script::node::target_names;
use crate::script::parser::{bind_plainly, single_target};
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value, ir, python, span_of};
use tirlab_ir::tir::{Buffer, BufferDecl, Expr, StmtKind, Var};
use tirlab_ir::{DType, Name};
use tirlab_source::{Diagnostic, Result, Span, bail};

/// `T.let[type]`.
pub(super) struct LetAnnotation(pub(super) Operand);

pub(super) fn register(dialects: &mut Dialects) {
    statements!(dialects, TOKEN, Assign => visit_assign, AugAssign => visit_aug_assign, AnnAssign => visit_annotated);
    dialects.register_family(
        "T",
        ["bind", "Bind", "LetStmt"],
        "Binds an immutable variable.",
        |parser, call| {
            let [value, annotation, var] = call.bind(1, ["value", "type_annotation", "var"])?;
            let var = match (var.given(), annotation.given()) {
                (Some(var), _) => scalars::existing_variable(var)?,
                (None, Some(annotation)) => scalars::variable(&call.target(0, "v"), annotation)?,
                (None, None) => variable_for(&call.target(0, "v"), &value.expr()?),
            };
            Ok(emit_bind(parser, var, &value, call.span)?.into())
        },
    );
    dialects.register_family(
        "T",
        ["let", "Let"],
        "An expression with a variable of its own.",
        let_in,
    );
    let scalars = ["local_scalar", "alloc_scalar", "shared_scalar"];
    dialects.register_family(
        "T",
        scalars,
        "Allocates a mutable scalar.",
        |parser, call| {
            let [dtype, _] = call.bind(0, ["dtype", "scope"])?;
            let storage = allocate_scalar(
                parser,
                &call.target(0, "scalar"),
                dtype.dtype_or(DType::F32)?,
                call.span,
            )?;
            Ok(ir::as_meta(storage.at([Expr::i32(0)]).into()))
        },
    );
}

fn visit_assign(parser: &mut Parser<'_>, node: &ast::StmtAssign) -> Result<()> {
    let (target, span) = (single_target(node)?, span_of(node));
    let value = parser.eval_for(target, &node.value)?;
    if let ast::Expr::Subscript(subscript) = target {
        return store(parser, subscript, &value, span);
    }
    let value = snapshot(parser, target, value)?;
    parser.assign(target, value, &|parser, name, value| {
        bind(parser, name, value, span)
    })
}

fn visit_aug_assign(parser: &mut Parser<'_>, node: &ast::StmtAugAssign) -> Result<()> {
    let span = span_of(node);
    let ast::Expr::Subscript(subscript) = &*node.target else {
        return python::visit_aug_assign(parser, node, &|parser, name, value| {
            bind(parser, name, value, span)
        });
    };
    let operands = [parser.eval(&node.target)?, parser.eval(&node.value)?];
    let value = parser.apply(Operator::from(node.op), &operands, span)?;
    store(parser, subscript, &Operand::new(value, span), span)
}

fn store(
    parser: &mut Parser<'_>,
    target: &ast::ExprSubscript,
    value: &Operand,
    span: Span,
) -> Result<()> {
    let (buffer, indices) = (parser.eval(&target.value)?, parser.eval(&target.slice)?);
    indexing::store(
        parser,
        &buffers::buffer_of(&buffer)?,
        &indices,
        value,
        None,
        span,
    )
}

/// In `a, b = b, a + b` the right side is read before either scalar changes.
fn snapshot(parser: &mut Parser<'_>, target: &ast::Expr, value: Operand) -> Result<Operand> {
    let mut names = Vec::new();
    target_names(target, &mut names);
    if !matches!(value.value, Value::Tuple(_))
        || !names
            .iter()
            .any(|name| storage_named(parser, name).is_some())
    {
        return Ok(value);
    }
    let held = value.items()?.into_iter().map(|item| match &item.value {
        Value::Expr(expr) if !expr.is_pure() => {
            Ok(emit_bind(parser, variable_for("held", expr), &item, value.span)?.into())
        }
        _ => Ok(item.value),
    });
    Ok(Operand::new(
        Value::tuple(held.collect::<Result<Vec<_>>>()?),
        value.span,
    ))
}

/// The storage behind a name, if assigning to the name writes it.
fn storage_named(parser: &mut Parser<'_>, name: &str) -> Option<Buffer> {
    let is_single = |buffer: &Buffer| matches!(&buffer.shape[..], [extent] if extent.is_int(1));
    match parser.variables.get(name)?.clone() {
        Value::Expr(expr) => expr
            .as_load()
            .map(|load| load.0.clone())
            .filter(|it| builder(parser).scalars.contains(it)),
        Value::Buffer(buffer) if parser.era.mutable_scalars && is_single(&buffer) => Some(buffer),
        _ => None,
    }
}

/// Notes that `expr`, if an assignment made it, needs storage. Says whether it does.
pub(super) fn require_storage(parser: &mut Parser<'_>, expr: &Expr) -> bool {
    let builder = builder(parser);
    let place = expr
        .as_var()
        .and_then(|var| builder.assigned_at.get(var))
        .copied();
    builder.mutable.extend(place);
    place.is_some()
}

fn bind(parser: &mut Parser<'_>, name: &str, value: Operand, span: Span) -> Result<()> {
    if !(value.is_number() || matches!(value.value, Value::Expr(_))) {
        return bind_plainly(parser, name, ir::unwrap_meta(value));
    }
    let expr = value.expr()?;
    if let Some(storage) = storage_named(parser, name) {
        return indexing::store(parser, &storage, &Operand::new(0, span), &value, None, span);
    }
    // The call on the right has declared a variable under this name, or this is another name for a pointer.
    if expr
        .as_var()
        .is_some_and(|var| &**var.name() == name || var.dtype().is_handle())
    {
        return bind_plainly(parser, name, value);
    }
    if let Some(Value::Expr(previous)) = parser.variables.get(name).cloned()
        && previous.dtype().is_number()
    {
        if parser.era.mutable_scalars && require_storage(parser, &previous) {
            return Ok(());
        }
        if previous
            .as_var()
            .is_some_and(|var| builder(parser).assigned_at.contains_key(var))
        {
            let message = format!("this makes a new `{name}`, and the earlier one keeps its value");
            parser.report(Diagnostic::warning(value.span, message).with_help(
                "the file is spelt for TVM 0.24 or earlier, where scalars are immutable; use a buffer of one element",
            ));
        }
    }
    introduce(
        parser,
        variable_for(name, &expr),
        Some(&value),
        value.span,
        span,
    )
}

/// Defines `var`, whose name stands at `place`, with storage if it needs any.
fn introduce(
    parser: &mut Parser<'_>,
    var: Var,
    value: Option<&Operand>,
    place: Span,
    span: Span,
) -> Result<()> {
    let name = var.name().clone();
    let defined = match value {
        Some(value) if !builder(parser).mutable.contains(&place) => {
            builder(parser).assigned_at.insert(var.clone(), place);
            emit_bind(parser, var, value, span)?
        }
        _ => {
            let storage = allocate_scalar(parser, &name, var.dtype(), span)?;
            if let Some(value) = value {
                indexing::store(parser, &storage, &Operand::new(0, span), value, None, span)?;
            }
            storage.at([Expr::i32(0)])
        }
    };
    parser.define(&name, defined);
    Ok(())
}

fn allocate_scalar(
    parser: &mut Parser<'_>,
    name: &Name,
    dtype: DType,
    span: Span,
) -> Result<Buffer> {
    let storage = BufferDecl {
        span,
        ..BufferDecl::new(name.clone(), dtype, vec![Expr::i32(1)], "local")
    }
    .build();
    builder(parser).scalars.insert(storage.clone());
    buffers::allocate(parser, storage, span)
}

fn variable_for(name: &str, value: &Expr) -> Var {
    value
        .as_var()
        .map_or_else(|| Var::new(name, value.dtype()), |var| var.fresh(name))
}

pub(super) fn emit_bind(
    parser: &mut Parser<'_>,
    var: Var,
    value: &Operand,
    span: Span,
) -> Result<Expr> {
    let value = scalars::converted(value, var.dtype())?;
    emit(
        parser,
        StmtKind::Bind {
            var: var.clone(),
            value,
        },
        span,
    )?;
    Ok(var.expr())
}

fn visit_annotated(parser: &mut Parser<'_>, node: &ast::StmtAnnAssign) -> Result<()> {
    let (span, place) = (span_of(node), span_of(&*node.target));
    let ast::Expr::Name(ast::ExprName { id: name, .. }) = &*node.target else {
        bail!(place, "only a name can be given a type");
    };
    let value = node
        .value
        .as_deref()
        .map(|value| parser.eval_named(name, value))
        .transpose()?;
    if let Some(value) = value
        .as_ref()
        .filter(|value| matches!(value.value, Value::Buffer(_)) || ir::is_meta(&value.value))
    {
        return bind_plainly(parser, name, ir::unwrap_meta(value.clone()));
    }
    let annotation = parser.eval_named(name, &node.annotation)?;
    let declared = annotation
        .value
        .as_object::<LetAnnotation>()
        .map(|typed| &typed.0);
    let defined: Value = match (&annotation.value, &value) {
        (Value::Buffer(vector), None) => buffers::allocate(parser, vector.clone(), span)?.into(),
        (_, Some(value)) if let Some(declared) = declared => {
            emit_bind(parser, scalars::variable(name, declared)?, value, span)?.into()
        }
        (Value::Path(path), Some(value)) if &**path == "T.let" => {
            emit_bind(parser, variable_for(name, &value.expr()?), value, span)?.into()
        }
        _ => {
            return introduce(
                parser,
                scalars::variable(name, &annotation)?,
                value.as_ref(),
                place,
                span,
            );
        }
    };
    parser.define(name, defined);
    Ok(())
}

/// `T.Let(body, where={var: value})`, and the older `T.let(var, value, body)` and `with T.let(var, value):`.
fn let_in(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let (bindings, body) = if call.positional.len() > 1
        && !matches!(call.positional[1].value, Value::Dict(_))
    {
        let [var, value, body] = call.bind(2, ["v", "value", "body"])?;
        if body.given().is_none() {
            return Ok(
                emit_bind(parser, scalars::existing_variable(&var)?, &value, call.span)?.into(),
            );
        }
        (vec![(var, value)], body)
    } else {
        let [body, bindings] = call.bind(2, ["expr", "where"])?;
        (bindings.entries()?, body)
    };
    let [(var, value)] = &bindings[..] else {
        bail!(
            call.span,
            "`T.Let` binds one variable, got {}",
            bindings.len()
        )
    };
    let var = scalars::existing_variable(var)?;
    Ok(Expr::let_in(
        var.clone(),
        scalars::converted(value, var.dtype())?,
        body.expr()?,
    )
    .into())
}
