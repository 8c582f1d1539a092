//! Python's operators on expressions, with TVM's rules for promotion.

use super::scalars;
use crate::script::{Dialects, Operand, Operator, Parser, Value};
use tirlab_ir::DType;
use tirlab_ir::tir::{BinaryOp, Expr, ExprKind, Intrinsic};
use tirlab_source::{Diagnostic, Result, Span, bail};

pub(super) fn register(dialects: &mut Dialects) {
    use Operator::*;
    for operand_type in ["PrimExpr", "BufferRegion"] {
        let arithmetic = [
            Add, Sub, Mul, Div, FloorDiv, Mod, Pow, Shl, Shr, BitAnd, BitOr, BitXor,
        ];
        for operator in arithmetic
            .into_iter()
            .chain([Eq, Ne, Lt, Le, Gt, Ge, And, Or])
        {
            dialects.register_operator(operand_type, operator, 0, apply_binary);
            dialects.register_operator(operand_type, operator, 1, apply_binary);
        }
        for operator in [Neg, Not, Invert] {
            dialects.register_operator(operand_type, operator, 0, |_, operator, operands, _| {
                unary(operator, &operands[0]).map(Value::from)
            });
        }
        dialects.register_operator(operand_type, Attribute, 0, property);
        dialects.register_method(operand_type, "astype", scalars::cast);
    }
    dialects.register_query("PrimExpr", "equal", |parser, call| {
        apply_binary(parser, Eq, &call.bind(2, ["self", "other"])?, call.span)
    });
    dialects.register_operator("PrimExpr", Conditional, 0, |_, _, operands, span| {
        if_then_else(&operands[0], &operands[1], &operands[2], span).map(Value::from)
    });
}

fn apply_binary(
    _: &mut Parser<'_>,
    operator: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Value> {
    let (a, b) = (&operands[0], &operands[1]);
    let op = match operator {
        Operator::Add => BinaryOp::Add,
        Operator::Sub => BinaryOp::Sub,
        Operator::Mul => BinaryOp::Mul,
        Operator::Div if !a.expr()?.dtype().is_float() && !b.expr()?.dtype().is_float() => {
            let error = Diagnostic::invalid(span, "`/` on two integers does not say how to round");
            return Err(
                error.with_help("use `//` to round down, or `T.truncdiv` to round towards zero")
            );
        }
        Operator::Div => BinaryOp::Div,
        Operator::FloorDiv => BinaryOp::FloorDiv,
        Operator::Mod => BinaryOp::FloorMod,
        Operator::Shl => BinaryOp::Shl,
        Operator::Shr => BinaryOp::Shr,
        Operator::BitAnd => BinaryOp::BitAnd,
        Operator::BitOr => BinaryOp::BitOr,
        Operator::BitXor => BinaryOp::BitXor,
        Operator::Eq => BinaryOp::Eq,
        Operator::Ne => BinaryOp::Ne,
        Operator::Lt => BinaryOp::Lt,
        Operator::Le => BinaryOp::Le,
        Operator::Gt => BinaryOp::Gt,
        Operator::Ge => BinaryOp::Ge,
        Operator::And => BinaryOp::And,
        Operator::Or => BinaryOp::Or,
        _ => {
            return Err(
                Diagnostic::invalid(span, "`**` does not apply to expressions")
                    .with_help("use `T.pow`"),
            );
        }
    };
    binary(op, a, b, span).map(Value::from)
}

/// Two expressions in their common type.
pub(super) fn promoted(a: Expr, b: Expr, span: Span) -> Result<(Expr, Expr)> {
    match a.dtype().promote(b.dtype()) {
        Some(dtype) => Ok((a.cast(dtype), b.cast(dtype))),
        None => bail!(span, "{} and {} have no common type", a.dtype(), b.dtype()),
    }
}

/// Two operands of which a Python number takes the other's type.
pub(super) fn alike(a: &Operand, b: &Operand) -> Result<(Expr, Expr)> {
    Ok(match (a.is_number(), b.is_number()) {
        (true, false) => (a.literal(b.expr()?.dtype())?, b.expr()?),
        (false, true) => (a.expr()?, b.literal(a.expr()?.dtype())?),
        _ => (a.expr()?, b.expr()?),
    })
}

pub(super) fn binary(op: BinaryOp, a: &Operand, b: &Operand, span: Span) -> Result<Expr> {
    use BinaryOp::*;
    let (x, y) = match op {
        Eq | Ne => alike(a, b)?,
        // A number that the other operand's type cannot hold promotes it, as in arithmetic.
        Shl | Shr | BitAnd | BitOr | BitXor
            if let Ok((x, y)) = alike(a, b)
                && x.dtype().is_integer() =>
        {
            (x, y)
        }
        _ => (a.expr()?, b.expr()?),
    };
    let (x, y) = promoted(x, y, span)?;
    check(op, &x, &y, span)?;
    let bits = i64::from(x.dtype().bits);
    if let (Shl | Shr, Some(count)) = (op, y.as_int())
        && !(0..bits).contains(&count)
    {
        bail!(
            b.span,
            "a shift of {} counts from 0 to {}, got {count}",
            x.dtype(),
            bits - 1
        );
    }
    if op.is_division() && y.is_int(0) {
        bail!(span, "division by zero");
    }
    Ok(match op {
        FloorDiv if x.dtype().is_float() => (x / y).apply(Intrinsic::Floor),
        FloorMod if x.dtype().is_float() => &x - (&x / &y).apply(Intrinsic::Floor) * y,
        _ => Expr::binary(op, x, y),
    })
}

fn check(op: BinaryOp, a: &Expr, b: &Expr, span: Span) -> Result<()> {
    use BinaryOp::*;
    let dtype = a.dtype();
    let (allowed, needs) = match op {
        And | Or => (dtype.is_bool(), "`and` and `or` need bool operands"),
        BitAnd | BitOr | BitXor | Shl | Shr => (
            dtype.is_integer() || dtype.is_bool(),
            "bit operations need integers",
        ),
        Eq | Ne => (!dtype.is_void(), "a comparison needs values"),
        _ => (dtype.is_number(), "arithmetic needs numbers"),
    };
    if dtype != b.dtype() {
        bail!(
            span,
            "the operands must have one type here, got {dtype} and {}",
            b.dtype()
        );
    }
    if !allowed {
        bail!(span, "{needs}, got {dtype}");
    }
    Ok(())
}

/// `T.Add(a, b)` and its like: exactly that node, with no promotion and no folding.
pub(super) fn exact(op: BinaryOp, a: &Operand, b: &Operand, span: Span) -> Result<Expr> {
    let (a, b) = alike(a, b)?;
    check(op, &a, &b, span)?;
    let dtype = if op.is_comparison() {
        DType::BOOL.with_lanes(a.dtype().lanes)
    } else {
        a.dtype()
    };
    Ok(Expr::spanned(ExprKind::Binary(op, a, b), dtype, span))
}

pub(super) fn unary(operator: Operator, operand: &Operand) -> Result<Expr> {
    let value = operand.expr()?;
    match (operator, value.dtype()) {
        (Operator::Neg, dtype) if dtype.is_integer() || dtype.is_float() => Ok(-value),
        (Operator::Neg, _) => Err(operand.expected("a number")),
        (Operator::Not, dtype) if dtype.is_bool() => Ok(!value),
        (Operator::Not, _) => Err(operand.expected("a bool")),
        (_, dtype) if dtype.is_integer() || dtype.is_bool() => Ok(value.apply(Intrinsic::BitNot)),
        _ => Err(operand.expected("an integer")),
    }
}

pub(super) fn if_then_else(
    condition: &Operand,
    a: &Operand,
    b: &Operand,
    span: Span,
) -> Result<Expr> {
    let (a, b) = promoted(a.expr()?, b.expr()?, span)?;
    Ok(Expr::if_then_else(condition.condition()?, a, b))
}

fn property(
    parser: &mut Parser<'_>,
    _: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Value> {
    let (expr, name) = (operands[0].expr()?, operands[1].string()?);
    match (&*name, expr.as_load()) {
        ("dtype" | "ty", _) => Ok(expr.dtype().to_string().into()),
        ("value", _) if let Some(value) = expr.as_int() => Ok(value.into()),
        ("var", _) if expr.as_var().is_some() => Ok(expr.into()),
        ("name", _) if let Some(var) = expr.as_var() => Ok(Value::Str(var.name().clone())),
        ("dom", _) if let Some(range) = crate::script::te::state(parser).domain(&expr) => Ok(range),
        ("buffer" | "source", Some((buffer, _))) => Ok(buffer.clone().into()),
        _ => bail!(span, "an expression has no `{name}`"),
    }
}
