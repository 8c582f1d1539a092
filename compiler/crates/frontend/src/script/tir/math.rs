//! The functions under `T.` that compute, each as an intrinsic or as its expansion into simpler ones.

use super::{opaque, operators};
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value};
use tirlab_ir::DType;
use tirlab_ir::tir::{BinaryOp, Expr, ExprKind, Intrinsic};
use tirlab_source::{Result, bail};

/// Each operation's functions, which promote and fold, and the constructor of its exact node.
const BINARY: [(BinaryOp, &[&str], &str); 22] = [
    (BinaryOp::Add, &["add"], "Add"),
    (BinaryOp::Sub, &["subtract"], "Sub"),
    (BinaryOp::Mul, &["multiply"], "Mul"),
    (BinaryOp::Div, &["div", "truncdiv"], "Div"),
    (BinaryOp::Mod, &["truncmod", "fmod"], "Mod"),
    (BinaryOp::FloorDiv, &["floordiv", "indexdiv"], "FloorDiv"),
    (BinaryOp::FloorMod, &["floormod", "indexmod"], "FloorMod"),
    (BinaryOp::Min, &["min"], "Min"),
    (BinaryOp::Max, &["max"], "Max"),
    (BinaryOp::Eq, &[], "EQ"),
    (BinaryOp::Ne, &[], "NE"),
    (BinaryOp::Lt, &[], "LT"),
    (BinaryOp::Le, &[], "LE"),
    (BinaryOp::Gt, &[], "GT"),
    (BinaryOp::Ge, &[], "GE"),
    (BinaryOp::And, &[], "And"),
    (BinaryOp::Or, &[], "Or"),
    (BinaryOp::BitAnd, &["bitwise_and"], "BitAnd"),
    (BinaryOp::BitOr, &["bitwise_or"], "BitOr"),
    (BinaryOp::BitXor, &["bitwise_xor"], "BitXor"),
    (BinaryOp::Shl, &["shift_left"], "LShift"),
    (BinaryOp::Shr, &["shift_right"], "RShift"),
];

pub(super) fn register(dialects: &mut Dialects) {
    let own_handler =
        |intrinsic: &&Intrinsic| matches!(intrinsic, Intrinsic::Reinterpret | Intrinsic::AddressOf);
    let names = Intrinsic::ALL
        .iter()
        .filter(|intrinsic| !own_handler(intrinsic))
        .map(|intrinsic| intrinsic.name());
    dialects.register_family(
        "T",
        names.chain(["fabs", "nearbyint", "power"]),
        "A built-in function.",
        intrinsic,
    );
    for (_, functions, constructor) in BINARY {
        dialects.register_family(
            "T",
            functions.iter().copied(),
            "An operation on two values.",
            binary,
        );
        dialects.register_family(
            "T",
            [constructor],
            "Exactly this node, with no promotion or folding.",
            binary,
        );
    }
    dialects.register_function("T.Not", "Negates a bool.", |_, call| {
        let [value] = operands(call)?;
        Ok(operators::unary(Operator::Not, &value)?.into())
    });
    dialects.register_function(
        "T.Select",
        "Picks one of two values, which may both be computed.",
        select,
    );
    dialects.register_family("T", ["all", "any"], "Joins conditions.", |parser, call| {
        let operator = if call.member() == "all" {
            Operator::And
        } else {
            Operator::Or
        };
        let start = Operand::new(operator == Operator::And, call.span);
        let joined = call
            .spread()?
            .into_iter()
            .try_fold(start, |all, next| parser.join(operator, Some(all), next))?;
        Ok(joined.expr()?.into())
    });
    let hints = ["likely", "ignore_loop_partition"];
    dialects.register_family("T", hints, "The condition itself.", |_, call| {
        Ok(operands::<1>(call)?[0].expr()?.into())
    });
    dialects.register_function("T.ceildiv", "The quotient, rounded up.", |_, call| {
        let (span, [a, b]) = (call.span, operands(call)?);
        let (dividend, divisor) = operators::promoted(a.index()?, b.index()?, span)?;
        let raised = Operand::new(dividend + divisor - 1, span);
        operators::binary(BinaryOp::FloorDiv, &raised, &b, span).map(Value::from)
    });
    dialects.register_family(
        "T",
        ["isinf", "isfinite"],
        "Tests for infinity.",
        test_infinity,
    );
    dialects.register_function("T.fma", "a * b + c.", |_, call| {
        multiply_add(&operands(call)?)
    });
    dialects.register_function("T.ldexp", "x times 2 to a power.", |_, call| {
        let [x, power] = operands(call)?;
        Ok(scale_by_power_of_two(floating(&x)?, &power)?.into())
    });
    dialects.register_function("T.logaddexp", "log(exp(a) + exp(b)).", |_, call| {
        let [a, b] = operands(call)?;
        Ok(
            (floating(&a)?.apply(Intrinsic::Exp) + floating(&b)?.apply(Intrinsic::Exp))
                .apply(Intrinsic::Log)
                .into(),
        )
    });
    dialects.register_function(
        "T.q_multiply_shift",
        "round(x * y * 2^(s - q)) in fixed point: (x, y, q, s).",
        |_, call| {
            let [x, y, q, shift] = operands(call)?;
            let shift = shift.index()?;
            let (left, right) = (shift.clone().max(0), (-shift).max(0) + q.index()?);
            Ok(fixed_point_product(&x.index()?, &y.index()?, left, right).into())
        },
    );
    dialects.register_function(
        "T.q_multiply_shift_per_axis",
        "The same, with separate shifts.",
        |_, call| {
            let [x, y, left, right, q, shifts_left, _] = operands(call)?;
            let left = Expr::select(shifts_left.condition()?, left.index()?, Expr::i32(0));
            let right = right.index()? + q.index()?;
            Ok(fixed_point_product(&x.index()?, &y.index()?, left, right).into())
        },
    );
    dialects.register_function(
        "T.call_llvm_pure_intrin",
        "Calls an LLVM intrinsic.",
        |parser, call| match &call.positional[..] {
            [_, name, .., a, b, c] if name.string().is_ok_and(|name| &*name == "llvm.fmuladd") => {
                multiply_add(&[a.clone(), b.clone(), c.clone()])
            }
            _ => opaque::call(parser, call),
        },
    );
}

/// Exactly `N` operands. Early releases also state the result's type, which follows from theirs.
fn operands<const N: usize>(mut call: Arguments) -> Result<[Operand; N]> {
    call.ignore(&["dtype", "span"]);
    let given = call.variadic()?.to_vec();
    given.try_into().or_else(|given: Vec<_>| {
        bail!(
            call.span,
            "`{}` takes {N} arguments, got {}",
            call.name,
            given.len()
        )
    })
}

fn binary(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let name = call.member();
    if matches!(name, "max" | "min")
        && let Some(reduction) = crate::script::te::reduce_call(parser, &call)?
    {
        return Ok(reduction);
    }
    let found = BINARY
        .iter()
        .find(|(_, functions, constructor)| *constructor == name || functions.contains(&name));
    let Some(&(op, _, constructor)) = found else {
        return Err(parser.unknown_function(&call));
    };
    let (is_exact, span, [a, b]) = (name == constructor, call.span, operands(call)?);
    if is_exact {
        operators::exact(op, &a, &b, span)
    } else {
        operators::binary(op, &a, &b, span)
    }
    .map(Value::from)
}

/// A float, or an integer converted to float32.
fn floating(operand: &Operand) -> Result<Expr> {
    match operand.expr()? {
        value if value.dtype().is_float() => Ok(value),
        value if value.dtype().is_number() => Ok(value.cast(DType::F32)),
        _ => Err(operand.expected("a number")),
    }
}

fn intrinsic(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let (span, rounds_away) = (
        call.span,
        parser.era.rounds_away && call.member() == "round",
    );
    let name = match call.member() {
        "fabs" => "abs",
        "nearbyint" => "round",
        "power" => "pow",
        name => name,
    };
    let Some(intrinsic) = Intrinsic::named(name) else {
        return Err(parser.unknown_function(&call));
    };
    Ok(Value::Expr(match (intrinsic, intrinsic.arity()) {
        (Intrinsic::IfThenElse, _) => {
            let [condition, a, b] = operands(call)?;
            operators::if_then_else(&condition, &a, &b, span)?
        }
        (Intrinsic::Dot2 | Intrinsic::Dot4, _) => {
            let [a, b] = operands(call)?;
            let (a, b) = operators::promoted(a.expr()?, b.expr()?, span)?;
            if a.dtype().element() != DType::I32 {
                let message = format!(
                    "`T.{}` takes int32 words, got {}",
                    intrinsic.name(),
                    a.dtype()
                );
                return Err(tirlab_source::Diagnostic::invalid(span, message));
            }
            Expr::intrinsic(intrinsic, vec![a, b])
        }
        (Intrinsic::CheckedIndex, _) => {
            let [index, extent] = operands(call)?;
            Expr::intrinsic(intrinsic, vec![index.index()?, extent.index()?])
        }
        (_, 2) => {
            let [a, b] = operands(call)?;
            let (a, b) = operators::promoted(a.expr()?, b.expr()?, span)?;
            Expr::intrinsic(
                intrinsic,
                vec![
                    floating(&Operand::new(a, span))?,
                    floating(&Operand::new(b, span))?,
                ],
            )
        }
        _ => unary(intrinsic, &operands::<1>(call)?[0], rounds_away)?,
    }))
}

fn unary(intrinsic: Intrinsic, operand: &Operand, rounds_away: bool) -> Result<Expr> {
    use Intrinsic::*;
    let value = operand.expr()?;
    let is_integer = value.dtype().is_integer() || value.dtype().is_bool();
    Ok(match intrinsic {
        Assume => operand.condition()?.apply(Assume),
        BitNot => operators::unary(Operator::Invert, operand)?,
        Popcount | Clz => operand.index()?.apply(intrinsic),
        Abs if is_integer => value.apply(Abs),
        Floor | Ceil | Trunc | Round if is_integer => value,
        IsNan if is_integer => Expr::bool(false).broadcast(value.dtype().lanes),
        Round if rounds_away => round_ties_away(floating(operand)?),
        _ => floating(operand)?.apply(intrinsic),
    })
}

/// `x * 2^power`, which is rounded once and overflows only if the result does.
fn scale_by_power_of_two(x: Expr, power: &Operand) -> Result<Expr> {
    /// The exponents of normal float64 values, and the bits below them.
    const EXPONENTS: (i64, i64) = (-1022, 1023);
    const FRACTION_BITS: i64 = 52;
    let (dtype, power) = (x.dtype(), floating_or_integer(power)?);
    let mut product = x.cast(DType::F64);
    if power.dtype().is_float() {
        let half = (power.cast(DType::F64) * 0.5).apply(Intrinsic::Exp2);
        return Ok((product * &half * &half).cast(dtype));
    }
    // One factor spans every narrower type. Three span float64, and only the last can round.
    let (mut rest, mut factors) = (power.cast(DType::I64), Vec::new());
    for _ in 0..if dtype.bits == 64 { 3 } else { 1 } {
        let exponent = rest.clone().max(EXPONENTS.0).min(EXPONENTS.1);
        let bits = (&exponent + EXPONENTS.1) << FRACTION_BITS;
        let float = DType::F64.with_lanes(bits.dtype().lanes);
        factors.push(bits.reinterpret(float));
        rest = rest - exponent;
    }
    for factor in factors.into_iter().rev() {
        product = product * factor;
    }
    Ok(product.cast(dtype))
}

fn floating_or_integer(operand: &Operand) -> Result<Expr> {
    operand.index().or_else(|_| floating(operand))
}

/// Adding a half and truncating would be wrong just below a half, where the sum rounds up.
pub(crate) fn round_ties_away(value: Expr) -> Expr {
    let whole = value.clone().apply(Intrinsic::Trunc);
    let outwards = Expr::intrinsic(
        Intrinsic::CopySign,
        vec![Expr::float(1.0, value.dtype()), value.clone()],
    );
    Expr::select(
        (value - &whole).apply(Intrinsic::Abs).ge(0.5),
        &whole + outwards,
        whole,
    )
}

fn select(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [condition, a, b] = call.bind(3, ["condition", "true_value", "false_value"])?;
    let (condition, (a, b)) = (condition.condition()?, operators::alike(&a, &b)?);
    let dtype = a.dtype();
    if dtype != b.dtype() {
        bail!(
            call.span,
            "the arms of `T.Select` must have one type, got {dtype} and {}",
            b.dtype()
        );
    }
    Ok(Expr::new(ExprKind::Select(condition, a, b), dtype).into())
}

fn test_infinity(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let wants_finite = call.member() == "isfinite";
    let magnitude = floating(&operands::<1>(call)?[0])?.apply(Intrinsic::Abs);
    Ok(if wants_finite {
        magnitude.lt(f64::INFINITY)
    } else {
        magnitude.equals(f64::INFINITY)
    }
    .into())
}

fn multiply_add([a, b, c]: &[Operand; 3]) -> Result<Value> {
    Ok((floating(a)? * floating(b)? + floating(c)?).into())
}

/// `(x << left) * y >> right` in 64 bits, with ties rounded up.
pub(crate) fn fixed_point_product(x: &Expr, y: &Expr, left: Expr, right: Expr) -> Expr {
    let wide = |value: Expr| value.cast(DType::I64);
    let (product, right) = (
        (wide(x.clone()) << wide(left)) * wide(y.clone()),
        wide(right),
    );
    ((product + (Expr::i64(1) << (&right - 1))) >> right).cast(DType::I32)
}
