//! The statements of a Relax function: bindings, dataflow blocks, `if` and `return`.

use ruff_python_ast as ast;

use super::bindings::{atom, bind, builder, collect, open_body, stated_type};
use super::{TOKEN, types};
use crate::script::dispatch::statements;
use crate::script::node::{branches, elements};
use crate::script::parser::{bind_plainly, single_target};
use crate::script::{Dialects, Node, NodeKind, Operand, Parser, Value, ir, python, span_of};
use tirlab_ir::graph::{self, Atom, Binding, Body, Type, Var};
use tirlab_ir::{Attr, Name, Set};
use tirlab_source::{Diagnostic, Result, Span, bail};

pub(super) fn register(dialects: &mut Dialects) {
    statements!(
        dialects, TOKEN,
        Assign => visit_assign,
        AnnAssign => visit_annotated,
        With => visit_with,
        If => visit_if,
        Return => visit_return,
    );
    dialects.register_statement(TOKEN, NodeKind::Expr, |parser, node| {
        node.value().map_or(Ok(()), |value| {
            super::early::declare_sizes(parser, value);
            parser.eval_named("_", value).map(drop)
        })
    });
    dialects.register_function(
        "R.dataflow",
        "Opens a block of pure bindings.",
        |_, call| bail!(call.span, "`R.dataflow()` is used as `with R.dataflow():`"),
    );
    dialects.register_function(
        "R.output",
        "Names the variables that leave a dataflow block.",
        |parser, call| {
            let Some(outputs) = &mut open_body(parser, call.span)?.outputs else {
                bail!(call.span, "`R.output` must stand in a `with R.dataflow():`");
            };
            for output in call.variadic()? {
                match &output.value {
                    Value::Atom(atom) if let Some(var) = atom.as_var() => outputs.push(var.clone()),
                    Value::Expr(_) => {}
                    _ => return Err(output.expected("a variable")),
                }
            }
            Ok(Value::None)
        },
    );
}

fn visit_assign(parser: &mut Parser<'_>, node: &ast::StmtAssign) -> Result<()> {
    assign(
        parser,
        single_target(node)?,
        &node.value,
        None,
        span_of(node),
    )
}

fn visit_annotated(parser: &mut Parser<'_>, node: &ast::StmtAnnAssign) -> Result<()> {
    let Some(value) = &node.value else {
        bail!(span_of(node), "a Relax variable needs a value")
    };
    assign(
        parser,
        &node.target,
        value,
        Some(&node.annotation),
        span_of(node),
    )
}

fn assign(
    parser: &mut Parser<'_>,
    target: &ast::Expr,
    value: &ast::Expr,
    annotation: Option<&ast::Expr>,
    span: Span,
) -> Result<()> {
    let first_new = open_body(parser, span)?.bindings.len();
    super::early::declare_sizes(parser, value);
    let mut value = parser.eval_for(target, value)?;
    let declared = annotation
        .map(|annotation| types::eval(parser, annotation))
        .transpose()?;
    if let (Some(targets), Value::Atom(tuple)) = (elements(target), &value.value) {
        value.value = unpack(parser, tuple, targets, span)?;
    }
    parser.assign(target, value, &|parser, name, value| {
        let is_binding = match &value.value {
            Value::Atom(_) | Value::Tuple(_) => !ir::is_meta(&value.value),
            Value::Attr(attr) => matches!(**attr, Attr::Meta(_)),
            Value::Expr(expr) => {
                declared.is_some() || expr.as_var().is_none_or(|var| &**var.name() != name)
            }
            other => {
                value.is_number()
                    || matches!(other, Value::Str(_))
                    || other.type_name() == ir::GLOBAL
            }
        };
        if !is_binding {
            return define_host_value(parser, name, value);
        }
        let mut bound = atom(parser, &value)?;
        if let Atom::Meta(_, ty) = &mut bound {
            *ty = declared.clone().map(Box::new);
        }
        // Evaluating a call has already bound it under this name.
        let is_it = |binding: &Binding| {
            bound.as_var() == Some(&binding.var) && &**binding.var.name() == name
        };
        let made = &open_body(parser, span)?.bindings[first_new..];
        let (count, position) = (made.len(), made.iter().rposition(is_it));
        parser.spend(count - position.unwrap_or(0), span)?;
        if position.is_none() {
            bound = bind(parser, Var::new(name), graph::Value::Atom(bound), span)?;
        }
        let binding = &mut open_body(parser, span)?.bindings[first_new + position.unwrap_or(count)];
        (binding.span, binding.declared) = (span, declared.clone());
        builder(parser)
            .declared
            .extend(bound.as_var().cloned().zip(declared.clone()));
        parser.define(name, bound);
        Ok(())
    })
}

fn define_host_value(parser: &mut Parser<'_>, name: &str, value: Operand) -> Result<()> {
    // Declaring a symbolic size again refers to the same one.
    if let (Value::Expr(new), Some(Value::Expr(known))) = (&value.value, parser.variables.get(name))
        && known
            .as_var()
            .is_some_and(|known| &**known.name() == name && known.dtype() == new.dtype())
    {
        return Ok(());
    }
    bind_plainly(parser, name, ir::unwrap_meta(value))
}

/// `a, b = pair`.
fn unpack(
    parser: &mut Parser<'_>,
    tuple: &Atom,
    targets: &[ast::Expr],
    span: Span,
) -> Result<Value> {
    let count = match stated_type(parser, tuple) {
        Some(Type::Tuple(fields)) => fields.len(),
        _ => targets.len(),
    };
    let fields = (0..count).map(|index| {
        let name = targets
            .get(index)
            .and_then(ast::Expr::as_name_expr)
            .map_or("lv", |name| name.id.as_str());
        bind(
            parser,
            Var::new(name),
            graph::Value::GetItem(tuple.clone(), index),
            span,
        )
        .map(Value::from)
    });
    Ok(Value::tuple(fields.collect::<Result<Vec<_>>>()?))
}

fn visit_with(parser: &mut Parser<'_>, node: &ast::StmtWith) -> Result<()> {
    let span = node.items.first().map_or(span_of(node), span_of);
    let callee = match &node.items[..] {
        [
            ast::WithItem {
                context_expr: ast::Expr::Call(call),
                optional_vars: None,
                ..
            },
        ] => Some(parser.eval(&call.func)?),
        _ => None,
    };
    if callee.is_none_or(|callee| callee.value.as_path() != Some("R.dataflow")) {
        bail!(span, "the only `with` in Relax is `with R.dataflow():`");
    }
    if open_body(parser, span)?
        .outputs
        .replace(Vec::new())
        .is_some()
    {
        bail!(span, "a dataflow block cannot stand inside another");
    }
    let errors = parser.errors;
    let defined = parser.scoped(|parser| -> Result<Vec<(Name, Value)>> {
        parser.visit_all(&node.body)?;
        Ok(parser
            .variables
            .innermost()
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect())
    });
    let outputs: Set<Var> = open_body(parser, span)?
        .outputs
        .take()
        .into_iter()
        .flatten()
        .collect();
    for (name, value) in defined? {
        let is_hidden = matches!(&value, Value::Atom(atom) if atom.as_var().is_some_and(|var| !outputs.contains(var)));
        // After an error, `R.output` itself may not have been read.
        if !is_hidden || parser.errors > errors {
            parser.define(&name, value);
        } else if parser.variables.get(&name).is_none() {
            let error = Diagnostic::invalid(
                Span::NONE,
                format!("`{name}` is not visible outside its dataflow block"),
            );
            let error = error.with_label(span, "it is defined in this block");
            parser.define(
                &name,
                Value::Failed(
                    error.with_help(format!("list it in the block's `R.output({name})`")),
                ),
            );
        }
    }
    Ok(())
}

fn visit_if(parser: &mut Parser<'_>, node: &ast::StmtIf) -> Result<()> {
    visit_branches(parser, &branches(node).collect::<Vec<_>>(), span_of(node)).map(drop)
}

type Branch<'n> = (Option<&'n ast::Expr>, &'n [ast::Stmt]);

/// Reads `if`, or what is left of it from an `elif` on. Returns the name that it binds.
fn visit_branches<'n>(
    parser: &mut Parser<'_>,
    branches: &[Branch<'n>],
    span: Span,
) -> Result<Option<&'n str>> {
    let [(test, body), rest @ ..] = branches else {
        return Ok(None);
    };
    let test = test.map_or(Ok(Operand::new(true, span)), |test| parser.eval(test))?;
    let take = |parser: &mut Parser<'_>, holds: bool| match holds {
        true => parser.visit_all(*body).map(|()| last_name(body)),
        false => parser.descend(span, |parser| visit_branches(parser, rest, span)),
    };
    if let Some(holds) = test.value.truth() {
        return take(parser, holds);
    }
    let condition = atom(parser, &test)?;
    let (name, then) = read_branch(parser, span, |parser| take(parser, true))?;
    let (other_name, otherwise) = read_branch(parser, span, |parser| take(parser, false))?;
    if name != other_name {
        bail!(
            span,
            "both branches of an `if` must end by binding one name, got `{name}` and `{other_name}`"
        );
    }
    let bound = bind(
        parser,
        Var::new(name),
        graph::Value::If {
            condition,
            then,
            otherwise,
        },
        span,
    )?;
    parser.define(name, bound);
    Ok(Some(name))
}

fn last_name(body: &[ast::Stmt]) -> Option<&str> {
    let last = body.last()?;
    match last {
        ast::Stmt::If(inner) => last_name(&inner.body),
        // Its own last statement is `R.output`.
        ast::Stmt::With(block) => last_name(block.body.split_last()?.1),
        ast::Stmt::Expr(_) => Some("_"),
        _ => Node(last).names().pop(),
    }
}

fn read_branch<'n>(
    parser: &mut Parser<'_>,
    span: Span,
    visit: impl FnOnce(&mut Parser<'_>) -> Result<Option<&'n str>>,
) -> Result<(&'n str, Body)> {
    let mut ending = None;
    let mut body = collect(parser, |parser| {
        open_body(parser, span)?.is_branch = true;
        parser.scoped(|parser| {
            ending = visit(parser)?.map(|name| (name, parser.variables.get(name).cloned()));
            Ok(())
        })
    })?;
    let (name, var) = match (ending, body.bindings.last()) {
        (Some((_, Some(Value::Failed(error)))), _) => return Err(error),
        (Some((name, _)), Some(last)) => (name, last.var.clone()),
        _ => bail!(
            span,
            "an `if` needs an `else`, and both branches must end by binding the same name"
        ),
    };
    // A last binding that only renames its value is the branch's result.
    let renaming = body
        .bindings
        .pop_if(|last| matches!(last.value, graph::Value::Atom(_)));
    let result = match renaming.map(|binding| binding.value) {
        Some(graph::Value::Atom(atom)) => atom,
        _ => var.into(),
    };
    Ok((name, body.yielding(result)))
}

fn visit_return(parser: &mut Parser<'_>, node: &ast::StmtReturn) -> Result<()> {
    let span = span_of(node);
    if parser.calls > 0 {
        return python::visit_return(parser, node);
    }
    let value = node
        .value
        .as_deref()
        .map_or(Ok(Operand::new(Value::None, span)), |value| {
            parser.eval_named("gv", value)
        })?;
    let result = atom(parser, &value)?;
    let body = open_body(parser, span)?;
    if body.is_branch || body.result.replace(result).is_some() {
        bail!(
            span,
            "a Relax function returns once, at its end, outside any `if`"
        );
    }
    Ok(())
}
