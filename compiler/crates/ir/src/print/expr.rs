//! Scalar and vector expressions.

use std::fmt::Write;

use super::literal::{float_argument, quoted};
use super::names::{Entity, identifier};
use super::{Era, Printer};
use crate::tir::{BinaryOp, Buffer, Callee, Expr, ExprKind, Intrinsic, Var};
use crate::{DType, Scalar, join};

/// Python's precedence, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Product,
    Atom,
}

impl Printer {
    pub(super) fn expr(&mut self, expr: &Expr) -> String {
        let mut out = String::new();
        self.write_expr(&mut out, expr, Level::Or);
        out
    }

    pub(super) fn exprs(&mut self, exprs: &[Expr]) -> Vec<String> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    /// An expression in a graph function, where a bare number is an int64.
    pub(super) fn size(&mut self, expr: &Expr) -> String {
        match expr.as_int() {
            Some(value) if expr.dtype() == DType::I64 || self.is_compact() => value.to_string(),
            Some(value) if expr.dtype() == DType::I32 => format!("T.int32({value})"),
            _ => self.expr(expr),
        }
    }

    pub(super) fn define_scalar(&mut self, var: &Var) -> String {
        self.names
            .define(Entity::Scalar(var.clone()), identifier(var.name()))
    }

    /// The variable's name. One that nothing has defined is declared at the top of its function.
    pub(super) fn scalar(&mut self, var: &Var) -> String {
        let entity = Entity::Scalar(var.clone());
        if let Some(name) = self.names.get(&entity) {
            return name.to_owned();
        }
        let name = self.names.define_outermost(entity, &identifier(var.name()));
        let ty = scalar_type(var);
        self.undeclared.push(format!(
            "{name} = {ty}{}",
            if var.pointee().is_some() { "" } else { "()" }
        ));
        name
    }

    pub(super) fn buffer(&mut self, buffer: &Buffer) -> String {
        let entity = Entity::Buffer(buffer.clone());
        match self.names.get(&entity) {
            Some(name) => name.to_owned(),
            None => self
                .names
                .define_outermost(entity, &identifier(&buffer.name)),
        }
    }

    pub(super) fn global(&self, name: &str) -> String {
        self.globals
            .get(name)
            .cloned()
            .unwrap_or_else(|| identifier(name))
    }

    /// `A[i, j]`.
    pub(super) fn element(&mut self, buffer: &Buffer, indices: &[Expr]) -> String {
        let indices = if indices.is_empty() {
            "()".to_owned()
        } else {
            self.exprs(indices).join(", ")
        };
        format!("{}[{indices}]", self.buffer(buffer))
    }

    // The three that recurse keep small frames, since an expression may be a thousand levels deep.
    fn write_expr(&mut self, out: &mut String, expr: &Expr, context: Level) {
        self.lines.mention(expr.span());
        match expr.kind() {
            ExprKind::Binary(op, a, b) => self.write_binary(out, *op, a, b, context),
            ExprKind::Not(a) if !a.dtype().is_vector() && a.as_int().is_none() => {
                out.push_str(if context > Level::Not {
                    "(not "
                } else {
                    "not "
                });
                self.write_expr(out, a, Level::Atom);
                out.push_str(if context > Level::Not { ")" } else { "" });
            }
            ExprKind::Not(a) => self.write_call(out, "T.Not(", &[a], ")"),
            ExprKind::Cast(a) => self.write_call(out, &typed_call("Cast", expr.dtype()), &[a], ")"),
            ExprKind::Select(condition, a, b) => {
                self.write_call(out, "T.Select(", &[condition, a, b], ")")
            }
            ExprKind::Call { callee, args } => self.write_callee(out, callee, args, expr.dtype()),
            _ => self.write_other(out, expr),
        }
    }

    fn write_call(&mut self, out: &mut String, open: &str, args: &[&Expr], close: &str) {
        out.push_str(open);
        for (position, arg) in args.iter().enumerate() {
            out.push_str(if position > 0 { ", " } else { "" });
            self.write_expr(out, arg, Level::Or);
        }
        out.push_str(close);
    }

    fn write_binary(&mut self, out: &mut String, op: BinaryOp, a: &Expr, b: &Expr, context: Level) {
        let (open, between, close, left, right) = match spell_binary(op, a, b, self.plain_integers)
        {
            Spelling::Exact(open) => return self.write_call(out, open, &[a, b], ")"),
            Spelling::Function(open) => (open, ", ", ")", Level::Or, Level::Or),
            Spelling::Infix(symbol, level) => {
                let (open, close) = if context > level {
                    ("(", ")")
                } else {
                    ("", "")
                };
                let (left, right) = match level {
                    Level::Or => (Level::Or, Level::And),
                    Level::And => (Level::And, Level::Not),
                    Level::Comparison => (Level::Sum, Level::Sum),
                    Level::Sum => (Level::Sum, Level::Product),
                    _ => (Level::Product, Level::Atom),
                };
                (open, symbol, close, left, right)
            }
        };
        out.push_str(open);
        if !write_promoted(out, a, b) {
            self.write_expr(out, a, left);
        }
        out.push_str(between);
        if !write_promoted(out, b, a) {
            self.write_expr(out, b, right);
        }
        out.push_str(close);
    }

    fn write_callee(&mut self, out: &mut String, callee: &Callee, args: &[Expr], dtype: DType) {
        let (open, keywords) = match callee {
            Callee::Intrinsic(Intrinsic::Reinterpret) => {
                (typed_call("reinterpret", dtype), &[][..])
            }
            Callee::Intrinsic(Intrinsic::Abs) if dtype.is_float() => {
                ("T.fabs(".to_owned(), &[][..])
            }
            // `T.round` sent ties away from zero in those releases.
            Callee::Intrinsic(Intrinsic::Round) if self.era == Era::Classic => {
                ("T.nearbyint(".to_owned(), &[][..])
            }
            Callee::Intrinsic(intrinsic) => (["T.", intrinsic.name(), "("].concat(), &[][..]),
            Callee::Gpu(intrinsic) => (["T.", intrinsic.name(), "("].concat(), &[][..]),
            Callee::Global(name) => (["Module.", &self.global(name), "("].concat(), &[][..]),
            Callee::Opaque { name, keywords } => (["T.", name, "("].concat(), &keywords[..]),
        };
        out.push_str(&open);
        let positional = args.len().saturating_sub(keywords.len());
        for (position, arg) in args.iter().enumerate() {
            out.push_str(if position > 0 { ", " } else { "" });
            if let Some(keyword) = position
                .checked_sub(positional)
                .and_then(|index| keywords.get(index))
            {
                out.extend([&**keyword, "="]);
            }
            self.write_expr(out, arg, Level::Or);
        }
        out.push(')');
    }

    #[inline(never)]
    fn write_other(&mut self, out: &mut String, expr: &Expr) {
        let dtype = expr.dtype();
        let text = match expr.kind() {
            ExprKind::Int(value) => {
                let digits = Scalar::Int(*value).display(dtype);
                match expr.as_int() {
                    _ if dtype == DType::I32 || self.plain_integers => digits,
                    Some(_) => format!("T.{dtype}({digits})"),
                    // `T.uint64(…)` takes no more than an int64 holds.
                    None => format!("T.IntImm(\"{dtype}\", {digits})"),
                }
            }
            ExprKind::Float(value) if self.is_compact() && dtype == DType::F32 => {
                Scalar::Float(*value).display(dtype)
            }
            // TVM takes the argument of `T.float64` as a float32 first, and refuses one that overflows.
            ExprKind::Float(value) if value.is_finite() && value.abs() > f64::from(f32::MAX) => {
                format!("T.FloatImm(\"{dtype}\", {})", float_argument(*value))
            }
            ExprKind::Float(value) => format!("T.{dtype}({})", float_argument(*value)),
            ExprKind::Str(text) => quoted(text),
            ExprKind::Verbatim(text) => text.to_string(),
            ExprKind::Var(var) => self.scalar(var),
            ExprKind::Load {
                buffer,
                indices,
                predicate: None,
            } => self.element(buffer, indices),
            ExprKind::Load {
                buffer,
                indices,
                predicate: Some(mask),
            } => {
                let (name, indices, mask) = (
                    self.buffer(buffer),
                    self.exprs(indices).join(", "),
                    self.expr(mask),
                );
                match self.era {
                    Era::Current => {
                        format!("T.masked_load(\"{dtype}\", {name}, {indices}, {mask})")
                    }
                    Era::Classic => format!("{name}.vload([{indices}], predicate={mask})"),
                }
            }
            ExprKind::Ramp { base, stride } => {
                format!(
                    "T.Ramp({}, {}, {})",
                    self.expr(base),
                    self.expr(stride),
                    dtype.lanes
                )
            }
            ExprKind::Broadcast(lane) => {
                format!("T.Broadcast({}, {})", self.expr(lane), dtype.lanes)
            }
            ExprKind::Shuffle { vectors, indices } => {
                format!(
                    "T.Shuffle([{}], [{}])",
                    self.exprs(vectors).join(", "),
                    join(indices)
                )
            }
            ExprKind::Let { var, value, body } => {
                format!(
                    "T.Let({}, where={{{}: {}}})",
                    self.expr(body),
                    self.scalar(var),
                    self.expr(value)
                )
            }
            ExprKind::Binary(..)
            | ExprKind::Not(_)
            | ExprKind::Cast(_)
            | ExprKind::Select(..)
            | ExprKind::Call { .. } => self.expr(expr),
        };
        out.push_str(&text);
    }
}

/// The annotation of a scalar or a pointer: `T.int32`, `T.handle("float32", "global")`.
pub(super) fn scalar_type(var: &Var) -> String {
    match var.pointee() {
        Some((element, scope)) => format!("T.handle(\"{element}\", {})", quoted(scope)),
        None => format!("T.{}", var.dtype()),
    }
}

#[inline(never)]
fn typed_call(name: &str, dtype: DType) -> String {
    format!("T.{name}(\"{dtype}\", ")
}

/// Writes an int64 literal as a bare number if its neighbour will promote it back.
#[inline(never)]
fn write_promoted(out: &mut String, operand: &Expr, neighbour: &Expr) -> bool {
    let promotes = operand.dtype() == DType::I64
        && neighbour.dtype() == DType::I64
        && neighbour.as_int().is_none();
    operand
        .as_int()
        .is_some_and(|value| promotes && write!(out, "{value}").is_ok())
}

enum Spelling {
    Infix(&'static str, Level),
    /// A function that promotes and folds, as the operators do.
    Function(&'static str),
    /// A constructor that makes exactly this node.
    Exact(&'static str),
}

#[inline(never)]
fn spell_binary(op: BinaryOp, a: &Expr, b: &Expr, plain: bool) -> Spelling {
    use Spelling::{Exact, Function, Infix};
    let dtype = a.dtype();
    let (usual, exact) = match op {
        BinaryOp::Add => (Infix(" + ", Level::Sum), "T.Add("),
        BinaryOp::Sub => (Infix(" - ", Level::Sum), "T.Sub("),
        BinaryOp::Mul => (Infix(" * ", Level::Product), "T.Mul("),
        BinaryOp::Div if dtype.is_float() => (Infix(" / ", Level::Product), "T.Div("),
        BinaryOp::Div => return Exact("T.Div("),
        BinaryOp::Mod => (Function("T.truncmod("), "T.Mod("),
        BinaryOp::FloorDiv if dtype.is_float() => return Exact("T.FloorDiv("),
        BinaryOp::FloorDiv => (Infix(" // ", Level::Product), "T.FloorDiv("),
        BinaryOp::FloorMod if dtype.is_float() => return Exact("T.FloorMod("),
        BinaryOp::FloorMod => (Infix(" % ", Level::Product), "T.FloorMod("),
        BinaryOp::Min => (Function("T.min("), "T.Min("),
        BinaryOp::Max => (Function("T.max("), "T.Max("),
        BinaryOp::Eq => (Infix(" == ", Level::Comparison), "T.EQ("),
        BinaryOp::Ne => (Infix(" != ", Level::Comparison), "T.NE("),
        BinaryOp::Lt => (Infix(" < ", Level::Comparison), "T.LT("),
        BinaryOp::Le => (Infix(" <= ", Level::Comparison), "T.LE("),
        BinaryOp::Gt => (Infix(" > ", Level::Comparison), "T.GT("),
        BinaryOp::Ge => (Infix(" >= ", Level::Comparison), "T.GE("),
        BinaryOp::And if dtype.is_vector() => return Exact("T.And("),
        BinaryOp::And => (Infix(" and ", Level::And), "T.And("),
        BinaryOp::Or if dtype.is_vector() => return Exact("T.Or("),
        BinaryOp::Or => (Infix(" or ", Level::Or), "T.Or("),
        BinaryOp::BitAnd => return Function("T.bitwise_and("),
        BinaryOp::BitOr => return Function("T.bitwise_or("),
        BinaryOp::BitXor => return Function("T.bitwise_xor("),
        BinaryOp::Shl => return Function("T.shift_left("),
        BinaryOp::Shr => return Function("T.shift_right("),
    };
    let has_literal = a.as_int().is_some() || b.as_int().is_some();
    let would_fold =
        has_literal && Expr::binary(op, a.clone(), b.clone()).as_binary(op) != Some((a, b));
    if !plain && (would_fold || (op.is_division() && b.is_int(0))) {
        Exact(exact)
    } else {
        usual
    }
}
