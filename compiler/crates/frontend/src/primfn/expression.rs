//! Expressions.

use tirlab_ir::DType;
use tirlab_ir::tir::{BinaryOp, Callee, Expr, ExprKind, GpuIntrinsic, Intrinsic};
use tirlab_source::{Result, Span, bail, unsupported};

use super::function::{Parser, identifier};
use super::tokens::Kind;

/// The symbol or the function that stands for an operation.
fn binary_op(text: &str) -> Option<BinaryOp> {
    Some(match text {
        "+" => BinaryOp::Add,
        "-" => BinaryOp::Sub,
        "*" => BinaryOp::Mul,
        "/" => BinaryOp::Div,
        "%" | "@tir.fmod" => BinaryOp::Mod,
        "==" => BinaryOp::Eq,
        "!=" => BinaryOp::Ne,
        "<" => BinaryOp::Lt,
        "<=" => BinaryOp::Le,
        ">" => BinaryOp::Gt,
        ">=" => BinaryOp::Ge,
        "&&" => BinaryOp::And,
        "||" => BinaryOp::Or,
        "floordiv" => BinaryOp::FloorDiv,
        "floormod" => BinaryOp::FloorMod,
        "min" => BinaryOp::Min,
        "max" => BinaryOp::Max,
        "@tir.bitwise_and" => BinaryOp::BitAnd,
        "@tir.bitwise_or" => BinaryOp::BitOr,
        "@tir.bitwise_xor" => BinaryOp::BitXor,
        "@tir.shift_left" => BinaryOp::Shl,
        "@tir.shift_right" => BinaryOp::Shr,
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    pub(super) fn expression(&mut self) -> Result<Expr> {
        let start = self.tokens.next.span;
        let expr = self.nested(Parser::unplaced_expression)?;
        let is_leaf = expr.size() == 1 && expr.as_load().is_none();
        Ok(if is_leaf {
            expr
        } else {
            expr.at(start.join(self.tokens.last))
        })
    }

    /// `[a, b, …]`.
    pub(super) fn indices(&mut self) -> Result<Vec<Expr>> {
        self.list("[]", Parser::expression)
    }

    fn unplaced_expression(&mut self) -> Result<Expr> {
        let token = self.tokens.next;
        if let Some(literal) = literal(token.text) {
            self.tokens.take();
            return Ok(literal);
        }
        match (token.kind, token.text) {
            (Kind::Text, _) => Ok(Expr::string(self.tokens.text()?)),
            (_, "-") => {
                self.tokens.take();
                let negated = literal(&format!("-{}", self.tokens.next.text));
                let negated = negated.ok_or_else(|| self.tokens.expected("a number"))?;
                self.tokens.take();
                Ok(negated)
            }
            (_, "!") => {
                self.tokens.take();
                Ok(!self.expression()?)
            }
            (_, "(") => self.parenthesized(),
            (_, "let") => {
                self.tokens.take();
                let (var, value) = self.binding()?;
                self.tokens.expect("in")?;
                Ok(Expr::let_in(var, value, self.expression()?))
            }
            (Kind::Word, _) if self.is_at_view() => {
                let view = self.view()?;
                let indices = self.indices()?;
                Ok(self.buffer(&view)?.at(indices))
            }
            (Kind::Word, name) if !self.vars.contains_key(name) && self.tokens.ahead(1) == "(" => {
                self.call()
            }
            (Kind::Word, _) => Ok(self.variable()?.1.expr()),
            _ => Err(self.tokens.expected("an expression")),
        }
    }

    /// `name: type = value`.
    pub(super) fn binding(&mut self) -> Result<(tirlab_ir::tir::Var, Expr)> {
        let var = self.definition()?;
        self.tokens.expect("=")?;
        Ok((var, self.expression()?))
    }

    /// `(a + b)`, or the load `(float32*)pointer[index]`.
    fn parenthesized(&mut self) -> Result<Expr> {
        self.tokens.expect("(")?;
        if self.tokens.ahead(1) == "*" && self.tokens.ahead(2) == ")" {
            let dtype = self.dtype()?;
            self.tokens.expect("* )")?;
            let (pointer, index, span) = self.pointer_access()?;
            let buffer = self.flat_buffer(pointer, dtype, &index, span)?;
            let predicate = self.predicate()?;
            return Ok(Expr::new(
                ExprKind::Load {
                    buffer,
                    indices: vec![index],
                    predicate,
                },
                dtype,
            ));
        }
        let left = self.expression()?;
        let op =
            binary_op(self.tokens.next.text).ok_or_else(|| self.tokens.expected("an operator"))?;
        self.tokens.take();
        let right = self.expression()?;
        self.tokens.expect(")")?;
        Ok(Expr::binary(op, left, right))
    }

    /// `pointer[index]`.
    pub(super) fn pointer_access(&mut self) -> Result<(&'a str, Expr, Span)> {
        let span = self.tokens.next.span;
        let (pointer, _) = self.variable()?;
        self.tokens.expect("[")?;
        let index = self.expression()?;
        self.tokens.expect("]")?;
        Ok((pointer, index, span))
    }

    /// The ` if lanes` that may follow an access through a pointer.
    pub(super) fn predicate(&mut self) -> Result<Option<Expr>> {
        if !(self.tokens.continues_line() && self.tokens.eat("if")) {
            return Ok(None);
        }
        let predicate = self.expression()?;
        let is_true = match predicate.kind() {
            ExprKind::Broadcast(lane) => lane.is_int(1),
            _ => predicate.is_int(1),
        };
        Ok(if is_true { None } else { Some(predicate) })
    }

    fn call(&mut self) -> Result<Expr> {
        let (span, name) = (self.tokens.next.span, self.tokens.word()?);
        let mut dtype = DType::VOID;
        let args = self.list("()", |parser| {
            if parser.tokens.eat("dtype") {
                parser.tokens.expect("=")?;
                // A call that gives nothing has no type to print.
                if !parser.tokens.is(")") {
                    dtype = parser.dtype()?;
                }
                return Ok(None);
            }
            if name == "cast" && dtype.is_void() {
                dtype = parser.dtype()?;
                return Ok(None);
            }
            // A call with no arguments is printed as `(, dtype=…)`.
            if parser.tokens.is(",") {
                Ok(None)
            } else {
                parser.expression().map(Some)
            }
        })?;
        let args: Vec<_> = args.into_iter().flatten().collect();
        let lanes = |count: &Expr| match count.as_int().and_then(|count| u16::try_from(count).ok())
        {
            Some(lanes @ 1..) => Ok(lanes),
            _ => bail!(span, "a vector has from 1 to 65535 lanes, got {count}"),
        };
        Ok(match (name, &args[..]) {
            (_, [a, b]) if let Some(op) = binary_op(name) => Expr::binary(op, a.clone(), b.clone()),
            ("cast", [value]) => value.clone().cast(dtype),
            ("select", [condition, a, b]) => Expr::select(condition.clone(), a.clone(), b.clone()),
            ("ramp", [base, stride, count]) => {
                Expr::ramp(base.clone(), stride.clone(), lanes(count)?)
            }
            ("broadcast", [value, count]) => value.clone().broadcast(lanes(count)?),
            _ if let Some(member) = name.strip_prefix("@tir.") => built_in(member, args, dtype)?,
            _ if let Some(function) = name.strip_prefix('@') => Expr::new(
                ExprKind::Call {
                    callee: Callee::Global(identifier(function)),
                    args,
                },
                dtype,
            ),
            _ => unsupported!(
                span,
                "`{name}` with {} arguments in the `primfn` format",
                args.len()
            ),
        })
    }
}

/// `@tir.name(args…)`, with the meaning that it had in those releases.
fn built_in(name: &str, args: Vec<Expr>, dtype: DType) -> Result<Expr> {
    let intrinsic = match name {
        "fabs" => Some(Intrinsic::Abs),
        "nearbyint" => Some(Intrinsic::Round),
        _ => Intrinsic::named(name),
    };
    Ok(match (name, &args[..], intrinsic) {
        ("likely", [condition], _) => condition.clone(),
        ("reinterpret", [value], _) => value.clone().reinterpret(dtype),
        ("round", [value], _) => crate::script::round_ties_away(value.clone()),
        ("q_multiply_shift", [x, y, q, shift], _) => crate::script::fixed_point_product(
            x,
            y,
            shift.clone().max(0),
            (-shift.clone()).max(0) + q,
        ),
        (_, _, Some(intrinsic)) if intrinsic.arity() == args.len() => {
            Expr::intrinsic(intrinsic, args)
        }
        _ if let Some(call) = GpuIntrinsic::named(name).map(|it| it.call(args.clone()))
            && call.as_gpu_op().is_some() =>
        {
            call
        }
        _ => Expr::new(
            ExprKind::Call {
                callee: Callee::Opaque {
                    name: name.into(),
                    keywords: Vec::new(),
                },
                args,
            },
            dtype,
        ),
    })
}

/// `1`, `-1i64`, `0.5f32`, `inff32` or `True`.
fn literal(text: &str) -> Option<Expr> {
    if matches!(text, "True" | "False") {
        return Some(Expr::bool(text == "True"));
    }
    if let Ok(value) = text.parse::<i32>() {
        return Some(Expr::i32(value));
    }
    let (digits, suffix) = text.split_at(text.rfind(['f', 'i', 'u'])?);
    let (kind, bits) = suffix.split_at(1);
    bits.parse::<u8>().ok()?;
    let dtype = |name: &str| DType::parse(&format!("{name}{bits}"));
    match kind {
        "f" => Some(Expr::float(digits.parse().ok()?, dtype("float")?)),
        "i" => Some(Expr::int(digits.parse().ok()?, dtype("int")?)),
        _ => Some(Expr::int(
            digits.parse::<u64>().ok()? as i64,
            dtype("uint")?,
        )),
    }
}
