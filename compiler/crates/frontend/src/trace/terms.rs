//! The expressions of a schedule.

use ruff_python_ast::visitor::Visitor;
use ruff_python_ast::{self as ast, Expr, Number, Operator, UnaryOp};
use ruff_text_size::Ranged;

use super::{Reader, last_name, pattern, span_of};
use tirlab_ir::tir::BinaryOp;
use tirlab_ir::{Attr, DType};
use tirlab_schedule::Term;
use tirlab_source::{Diagnostic, Result, limits, unsupported};

impl Reader<'_> {
    pub(super) fn term(&mut self, expr: &Expr) -> Result<Term> {
        self.term_within(expr, limits::NESTING)
    }

    fn term_within(&mut self, expr: &Expr, levels: usize) -> Result<Term> {
        let known = match levels.checked_sub(1) {
            Some(levels) => self.known_term(expr, levels)?,
            None => None,
        };
        known.map_or_else(
            || match self.first_change(|search| search.visit_expr(expr)) {
                Some(call) => {
                    unsupported!(call, "a change to the schedule inside such an expression")
                }
                None => Ok(Term::Unknown(Diagnostic::unsupported(
                    span_of(expr),
                    "such an expression in a schedule",
                ))),
            },
            Ok,
        )
    }

    fn terms(&mut self, exprs: &[Expr], levels: usize) -> Result<Vec<Term>> {
        exprs
            .iter()
            .map(|expr| self.term_within(expr, levels))
            .collect()
    }

    fn known_term(&mut self, expr: &Expr, levels: usize) -> Result<Option<Term>> {
        let mut boxed = |expr: &Expr| self.term_within(expr, levels).map(Box::new);
        Ok(Some(match expr {
            Expr::NoneLiteral(_) => Term::Literal(Attr::None),
            Expr::BooleanLiteral(literal) => Term::Literal(literal.value.into()),
            Expr::StringLiteral(literal) => Term::Literal(literal.value.to_str().into()),
            Expr::NumberLiteral(ast::ExprNumberLiteral {
                value: Number::Float(value),
                ..
            }) => Term::Literal((*value).into()),
            Expr::NumberLiteral(ast::ExprNumberLiteral {
                value: Number::Int(value),
                ..
            }) => {
                return Ok(value.as_i64().map(|value| Term::Literal(value.into())));
            }
            Expr::Name(name) => Term::Name(name.id.as_str().into(), span_of(name)),
            Expr::Tuple(ast::ExprTuple { elts, .. }) | Expr::List(ast::ExprList { elts, .. }) => {
                Term::List(self.terms(elts, levels)?)
            }
            Expr::Starred(items) => Term::Spread(boxed(&items.value)?),
            Expr::UnaryOp(unary) if unary.op == UnaryOp::USub => Term::Binary(
                BinaryOp::Mul,
                boxed(&unary.operand)?,
                Box::new(Term::Literal(Attr::Int(-1))),
            ),
            Expr::BinOp(binary) => {
                let op = match binary.op {
                    Operator::Add => BinaryOp::Add,
                    Operator::Sub => BinaryOp::Sub,
                    Operator::Mult => BinaryOp::Mul,
                    Operator::FloorDiv => BinaryOp::FloorDiv,
                    Operator::Mod => BinaryOp::FloorMod,
                    _ => return Ok(None),
                };
                Term::Binary(op, boxed(&binary.left)?, boxed(&binary.right)?)
            }
            Expr::Subscript(subscript) => match &*subscript.slice {
                Expr::Slice(slice) => {
                    let items = *boxed(&subscript.value)?;
                    let mut bound = |bound: &Option<Box<Expr>>| {
                        bound
                            .as_deref()
                            .map_or(Ok(Term::Literal(Attr::None)), |bound| Ok(*boxed(bound)?))
                    };
                    Term::Slice(Box::new([
                        items,
                        bound(&slice.lower)?,
                        bound(&slice.upper)?,
                        bound(&slice.step)?,
                    ]))
                }
                index => Term::Index(boxed(&subscript.value)?, boxed(index)?),
            },
            Expr::ListComp(list) => match &list.generators[..] {
                [only] if only.ifs.is_empty() => Term::Each {
                    target: pattern(&only.target),
                    items: boxed(&only.iter)?,
                    value: boxed(&list.elt)?,
                },
                _ => return Ok(None),
            },
            Expr::Lambda(lambda) => {
                let params = lambda
                    .parameters
                    .iter()
                    .flat_map(|params| params.iter())
                    .map(|param| param.name().as_str().into())
                    .collect();
                let variadic = lambda
                    .parameters
                    .as_ref()
                    .is_some_and(|params| params.vararg.is_some());
                Term::Lambda {
                    params,
                    variadic,
                    body: boxed(&lambda.body)?,
                }
            }
            Expr::Call(call) => return self.call(call, levels),
            _ => return Ok(None),
        }))
    }

    fn call(&mut self, call: &ast::ExprCall, levels: usize) -> Result<Option<Term>> {
        let args = &call.arguments.args[..];
        if let Some(name) = self.method(call) {
            self.has_called = true;
            let keyword = |keyword: &ast::Keyword| match &keyword.arg {
                Some(name) => Ok((
                    name.as_str().into(),
                    self.term_within(&keyword.value, levels)?,
                )),
                None => unsupported!(span_of(keyword), "`**` in the call of a primitive"),
            };
            let keywords = call
                .arguments
                .keywords
                .iter()
                .map(keyword)
                .collect::<Result<_>>()?;
            let text = self.text[call.range()]
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                .into();
            return Ok(Some(Term::Primitive {
                name: name.into(),
                args: self.terms(args, levels)?,
                keywords,
                text,
                span: span_of(call),
            }));
        }
        Ok(match (last_name(&call.func), args) {
            (Some(name @ ("len" | "range" | "list" | "tuple" | "reversed")), _)
                if call.func.is_name_expr() =>
            {
                Some(Term::Builtin(name.into(), self.terms(args, levels)?))
            }
            // These only wrap a value that is taken as it is.
            (Some("IntImm" | "FloatImm"), [_, value])
            | (Some("from_func" | "const"), [value, ..]) => Some(self.term_within(value, levels)?),
            (Some(name), [value])
                if DType::parse(name).is_some() && !value.is_string_literal_expr() =>
            {
                Some(self.term_within(value, levels)?)
            }
            _ => None,
        })
    }
}
