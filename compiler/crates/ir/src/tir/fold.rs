//! What the binary operations compute. Constant folding and the interpreter both rest on this.

use std::cmp::Ordering;

use super::BinaryOp;
use crate::{DType, Scalar};

/// Applies `op` to two values of `dtype`. `None` means an integer division by zero, or no such operation.
pub fn apply_binary(op: BinaryOp, dtype: DType, a: Scalar, b: Scalar) -> Option<Scalar> {
    match (a, b) {
        (Scalar::Int(a), Scalar::Int(b)) => on_integers(op, dtype, a, b).map(Scalar::Int),
        (Scalar::Float(a), Scalar::Float(b)) => on_floats(op, dtype, a, b),
        _ => None,
    }
}

fn holds(op: BinaryOp, order: Option<Ordering>) -> bool {
    order.is_some_and(|order| match op {
        BinaryOp::Eq => order.is_eq(),
        BinaryOp::Ne => order.is_ne(),
        BinaryOp::Lt => order.is_lt(),
        BinaryOp::Le => order.is_le(),
        BinaryOp::Gt => order.is_gt(),
        _ => order.is_ge(),
    })
}

fn on_integers(op: BinaryOp, dtype: DType, a: i64, b: i64) -> Option<i64> {
    use BinaryOp::*;
    let unsigned = !dtype.is_signed();
    let order = || {
        if unsigned {
            (a as u64).cmp(&(b as u64))
        } else {
            a.cmp(&b)
        }
    };
    let rounds_down = || a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
    let shifts_out = || b as u64 >= u64::from(dtype.bits);
    let value = match op {
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        Div | Mod | FloorDiv | FloorMod if b == 0 => return None,
        Div | FloorDiv if unsigned => (a as u64 / b as u64) as i64,
        Mod | FloorMod if unsigned => (a as u64 % b as u64) as i64,
        Div => a.wrapping_div(b),
        Mod => a.wrapping_rem(b),
        FloorDiv => a.wrapping_div(b) - i64::from(rounds_down()),
        FloorMod => a.wrapping_rem(b) + if rounds_down() { b } else { 0 },
        Min => {
            if order().is_lt() {
                a
            } else {
                b
            }
        }
        Max => {
            if order().is_gt() {
                a
            } else {
                b
            }
        }
        Eq | Ne | Lt | Le | Gt | Ge => return Some(i64::from(holds(op, Some(order())))),
        And | BitAnd => a & b,
        Or | BitOr => a | b,
        BitXor => a ^ b,
        Shr if !unsigned => a >> if shifts_out() { 63 } else { b },
        Shl | Shr if shifts_out() => 0,
        Shl => a << b,
        Shr => (a as u64 >> b) as i64,
    };
    Some(dtype.wrap(value))
}

fn on_floats(op: BinaryOp, dtype: DType, a: f64, b: f64) -> Option<Scalar> {
    use BinaryOp::*;
    // A double has more than twice the digits of a float32, so rounding twice is exact for these.
    let value = match op {
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Div => a / b,
        Mod => a % b,
        Min => {
            if a < b {
                a
            } else {
                b
            }
        }
        Max => {
            if a > b {
                a
            } else {
                b
            }
        }
        Eq | Ne | Lt | Le | Gt | Ge => {
            return Some(Scalar::Int(i64::from(holds(op, a.partial_cmp(&b)))));
        }
        FloorDiv | FloorMod | And | Or | BitAnd | BitOr | BitXor | Shl | Shr => return None,
    };
    Some(Scalar::rounded(value, dtype))
}
