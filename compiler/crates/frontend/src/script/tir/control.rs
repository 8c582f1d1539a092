//! Branches, `while`, `with`, assertions, returns and attributes.

use ruff_python_ast as ast;

use super::frames::{FrameKind, builder, collect, emit, nested, open};
use super::{TOKEN, loops, opaque, scalars};
use crate::script::dispatch::statements;
use crate::script::node::branches;
use crate::script::parser::{bind_plainly, too_deep};
use crate::script::{Arguments, Dialects, NodeKind, Operand, Parser, Value, ir, python, span_of};
use tirlab_ir::tir::{Expr, ExprKind, Stmt, StmtKind};
use tirlab_ir::{Attr, Name};
use tirlab_source::{Result, Span, bail, limits};

pub(super) fn register(dialects: &mut Dialects) {
    statements!(
        dialects, TOKEN,
        If => visit_if,
        While => visit_while,
        With => visit_with,
        Assert => visit_assert,
        Return => visit_return,
    );
    dialects.register_statement(TOKEN, NodeKind::Expr, |parser, node| {
        let result = parser.evaluate(node)?;
        match &result.value {
            Value::Expr(expr) if expr.as_var().is_none() => {
                evaluate(parser, expr.clone(), node.span())
            }
            Value::Path(name) => bail!(result.span, "`{name}` does nothing unless it is called"),
            _ => Ok(()),
        }
    });
    dialects.register_statement(TOKEN, NodeKind::Break, |parser, node| {
        leave(parser, StmtKind::Break, node.span())
    });
    dialects.register_statement(TOKEN, NodeKind::Continue, |parser, node| {
        leave(parser, StmtKind::Continue, node.span())
    });

    dialects.register_function(
        "T.evaluate",
        "Computes an expression for its effect.",
        |parser, call| {
            let [value] = call.bind(1, ["value"])?;
            value
                .given()
                .map_or(Ok(()), |value| {
                    evaluate(parser, opaque::argument(value)?, call.span)
                })
                .map(|()| Value::None)
        },
    );
    dialects.register_family(
        "T",
        ["ret", "Return"],
        "Returns from the function.",
        |parser, call| {
            let [value, _] = call.bind(1, ["val", "dtype"])?;
            emit_return(parser, &value, call.span).map(|()| Value::None)
        },
    );
    dialects.register_family(
        "T",
        ["break_loop", "Break"],
        "Leaves the innermost loop.",
        |parser, call| leave(parser, StmtKind::Break, call.span).map(|()| Value::None),
    );
    dialects.register_family(
        "T",
        ["continue_loop", "Continue"],
        "Starts the next iteration.",
        |parser, call| leave(parser, StmtKind::Continue, call.span).map(|()| Value::None),
    );
    dialects.register_function(
        "T.Assert",
        "Traps unless a condition holds.",
        |parser, call| {
            let [condition, message, kind] =
                call.bind(2, ["condition", "message", "error_kind"])?;
            emit_assert(parser, &condition, kind.given(), &message, call.span).map(|()| Value::None)
        },
    );
    dialects.register_function(
        "T.attr",
        "Attaches a key and a value to the statements that follow.",
        attribute,
    );
    dialects.register_family(
        "T",
        ["If", "While", "Then", "Else"],
        "A branch or loop, written as `with`.",
        open_explicit,
    );
}

fn evaluate(parser: &mut Parser<'_>, expr: Expr, span: Span) -> Result<()> {
    // `T.evaluate(0)` is how TIR says nothing.
    if expr.is_int(0) {
        Ok(())
    } else {
        emit(parser, StmtKind::Evaluate(expr), span)
    }
}

fn visit_if(parser: &mut Parser<'_>, node: &ast::StmtIf) -> Result<()> {
    let (span, depth) = (span_of(node), builder(parser).frames.len());
    let (mut arms, mut otherwise) = (Vec::new(), None);
    for (test, body) in branches(node) {
        let test = test.map_or(Ok(Operand::new(true, span)), |test| parser.eval(test))?;
        match test.value.truth() {
            Some(false) => continue,
            // A Python condition picks its branch while parsing.
            Some(true) if arms.is_empty() => return parser.visit_all(body),
            Some(true) => {
                otherwise = Some(collect(parser, body, span)?);
                break;
            }
            None if depth + arms.len() > limits::NESTING => return Err(too_deep(test.span)),
            None => arms.push((test.condition()?, test.span, collect(parser, body, span)?)),
        }
    }
    while let Some((condition, place, then)) = arms.pop() {
        let kind = StmtKind::If {
            condition,
            then,
            otherwise: otherwise.take(),
        };
        if arms.is_empty() {
            return emit(parser, kind, span);
        }
        otherwise = Some(Stmt::new(
            kind,
            Span {
                start: place.start,
                ..span
            },
        ));
    }
    Ok(())
}

fn visit_while(parser: &mut Parser<'_>, node: &ast::StmtWhile) -> Result<()> {
    loops::refuse_else(&node.orelse)?;
    let condition = parser.eval(&node.test)?.condition()?;
    nested(parser, &node.body, |parser| {
        open(parser, FrameKind::While(condition), span_of(node))
    })
}

fn visit_with(parser: &mut Parser<'_>, node: &ast::StmtWith) -> Result<()> {
    nested(parser, &node.body, |parser| {
        node.items.iter().try_for_each(|item| {
            if !item.context_expr.is_call_expr() {
                bail!(
                    span_of(item),
                    "`with` needs a call such as `T.sblock(\"name\")`"
                );
            }
            let Some(target) = &item.optional_vars else {
                let entered = parser.eval(&item.context_expr)?;
                return match entered.value {
                    Value::Expr(expr) if matches!(expr.kind(), ExprKind::Call { .. }) => {
                        evaluate(parser, expr, entered.span)
                    }
                    _ => Ok(()),
                };
            };
            let entered = parser.eval_for(target, &item.context_expr)?;
            parser.assign(target, ir::unwrap_meta(entered), &bind_plainly)
        })
    })
}

fn visit_assert(parser: &mut Parser<'_>, node: &ast::StmtAssert) -> Result<()> {
    let (condition, span) = (parser.eval(&node.test)?, span_of(node));
    let message = parser.eval_optional(node.msg.as_deref(), span)?;
    match &message.one_or_items()[..] {
        [kind, parts] if matches!(parts.value, Value::Tuple(_)) => {
            emit_assert(parser, &condition, Some(kind), parts, span)
        }
        _ => emit_assert(parser, &condition, None, &message, span),
    }
}

fn emit_assert(
    parser: &mut Parser<'_>,
    condition: &Operand,
    kind: Option<&Operand>,
    message: &Operand,
    span: Span,
) -> Result<()> {
    let mut text = String::new();
    for part in message.one_or_items() {
        match (&part.value, ir::metadata_entry(parser, &part.value)) {
            (Value::None, _) => text.push_str("assertion failed"),
            // TVM moves a string with a line break into the metadata.
            (Value::Attr(_), entry) => text.push_str(entry.and_then(Attr::as_str).unwrap_or(" ")),
            (Value::Expr(expr), _) if expr.dtype().is_number() => text.push_str(&expr.to_string()),
            _ => text.push_str(&part.string()?),
        }
    }
    parser.spend(text.len(), span)?;
    let error: Name = kind.map_or(Ok("RuntimeError".into()), Operand::string)?;
    emit(
        parser,
        StmtKind::Assert {
            condition: condition.condition()?,
            error,
            message: text.into(),
        },
        span,
    )
}

fn visit_return(parser: &mut Parser<'_>, node: &ast::StmtReturn) -> Result<()> {
    if parser.calls > 0 {
        return python::visit_return(parser, node);
    }
    let value = parser.eval_optional(node.value.as_deref(), span_of(node))?;
    emit_return(parser, &value, span_of(node))
}

fn emit_return(parser: &mut Parser<'_>, value: &Operand, span: Span) -> Result<()> {
    let value = match builder(parser).returns.filter(|returns| !returns.is_void()) {
        Some(returns) => scalars::converted(value, returns)?,
        None => value.expr()?,
    };
    builder(parser).returns = Some(value.dtype());
    emit(parser, StmtKind::Return(value), span)
}

fn leave(parser: &mut Parser<'_>, kind: StmtKind, span: Span) -> Result<()> {
    if !builder(parser)
        .frames
        .iter()
        .any(|frame| matches!(frame.kind, FrameKind::Loop(_) | FrameKind::While(_)))
    {
        bail!(span, "`break` and `continue` must stand in a loop");
    }
    emit(parser, kind, span)
}

fn attribute(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [node, key, value] = call.bind(1, ["node", "attr_key", "value"])?;
    let (node, entries) = match key.given() {
        None => (Attr::Int(0), node.entries()?),
        Some(_) => (node.attr()?, vec![(key, value)]),
    };
    for (key, value) in entries {
        let key = key.string()?;
        let launches = matches!(&*key, "thread_extent" | "virtual_thread");
        let thread = if launches {
            loops::thread_of(parser, &node)
        } else {
            None
        };
        match thread {
            Some((var, tag)) => drop(loops::launch(parser, &var, tag, &value, call.span)?),
            None => open(
                parser,
                FrameKind::Attr {
                    node: node.clone(),
                    key,
                    value: opaque::argument(&value)?,
                },
                call.span,
            )?,
        }
    }
    Ok(Value::None)
}

fn open_explicit(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let condition = || call.bind(1, ["condition"])?[0].condition();
    let in_if = matches!(
        builder(parser).frames.last().map(|frame| &frame.kind),
        Some(FrameKind::If { .. })
    );
    let kind = match call.member() {
        "If" => FrameKind::If {
            condition: condition()?,
            then: Stmt::nop(),
            otherwise: None,
        },
        "While" => FrameKind::While(condition()?),
        _ if !in_if => bail!(call.span, "`{}` must stand directly in `T.If`", call.name),
        "Then" => FrameKind::Then,
        _ => FrameKind::Else,
    };
    open(parser, kind, call.span).map(|()| Value::None)
}
