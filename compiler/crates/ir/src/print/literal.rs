//! Strings and numbers, spelled so that they read back exactly.

use std::fmt::Write;

use crate::{DType, Scalar};

/// A Python string literal.
pub(super) fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\t' => out.push_str("\\t"),
            // Escaped, so that no tool that mends quotes and spaces in pasted text can change them.
            _ if c.is_control() || (!c.is_ascii() && !c.is_alphanumeric()) => {
                let _ = match u32::from(c) {
                    code @ ..=0xffff => write!(out, "\\u{code:04x}"),
                    code => write!(out, "\\U{code:08x}"),
                };
            }
            _ => out.push(c),
        }
    }
    out.push('"');
    out
}

/// The digits of a finite double, or the string that `float(…)` and `T.float32(…)` take for another.
pub(super) fn float_argument(value: f64) -> String {
    let digits = Scalar::Float(value).display(DType::F64);
    if value.is_finite() {
        digits
    } else {
        quoted(&digits)
    }
}

pub(super) fn python_float(value: f64) -> String {
    if value.is_finite() {
        float_argument(value)
    } else {
        format!("float({})", float_argument(value))
    }
}

/// The shortest digits that give `value` when they are read as a double and rounded to `dtype`.
pub(super) fn element(value: Scalar, dtype: DType) -> String {
    let short = value.display(dtype);
    match value {
        Scalar::Float(exact)
            if short
                .parse()
                .is_ok_and(|read| Scalar::rounded(read, dtype) != value) =>
        {
            Scalar::Float(exact).display(DType::F64)
        }
        _ => short,
    }
}
