//! Statements as Python runs them.

use ruff_python_ast as ast;

use crate::script::closure::{self, Body};
use crate::script::dispatch::statements;
use crate::script::ir::unwrap_meta;
use crate::script::node::branches;
use crate::script::parser::{Binder, bind_plainly};
use crate::script::{Dialects, Node, NodeKind, Operand, Parser, Value, span_of};
use tirlab_source::{Result, bail, unsupported};

pub(super) fn register(dialects: &mut Dialects) {
    const TOKEN: &str = Dialects::DEFAULT_TOKEN;
    statements!(
        dialects, TOKEN,
        Assign => visit_assign,
        AnnAssign => visit_annotated_assign,
        AugAssign => |parser, node| visit_aug_assign(parser, node, &bind_plainly),
        If => visit_if,
        For => visit_for,
        Assert => visit_assert,
        Return => visit_return,
        Import => visit_import,
        ImportFrom => visit_import_from,
    );
    dialects.register_statement(TOKEN, NodeKind::FunctionDef, visit_definition);
    dialects.register_statement(TOKEN, NodeKind::ClassDef, visit_definition);
    dialects.register_statement(TOKEN, NodeKind::Expr, |parser, node| {
        parser.evaluate(node).map(drop)
    });
    dialects.register_statement(TOKEN, NodeKind::Pass, |_, _| Ok(()));
    dialects.register_statement(TOKEN, NodeKind::Declaration, |_, _| Ok(()));
}

/// A decorator picks the token under which the definition is read.
pub(in crate::script) fn visit_definition(parser: &mut Parser<'_>, node: Node<'_>) -> Result<()> {
    match (parser.decorated(node), node.0) {
        (Some((token, _)), _) if token != parser.token() => {
            parser.with_token(token, |parser| parser.dispatch(node.kind(), node))
        }
        (Some((_, decorator)), _) => bail!(
            span_of(decorator),
            "this decorator does not apply to such a definition"
        ),
        (None, ast::Stmt::FunctionDef(function)) => {
            let closure = closure::function(parser, function, Body::Python)?;
            parser.define(&function.name, closure);
            Ok(())
        }
        (None, _) => unsupported!(node.span(), "using a Python class while parsing"),
    }
}

fn visit_assign(parser: &mut Parser<'_>, node: &ast::StmtAssign) -> Result<()> {
    let Some(first) = node.targets.first() else {
        return Ok(());
    };
    let value = unwrap_meta(parser.eval_for(first, &node.value)?);
    node.targets
        .iter()
        .try_for_each(|target| parser.assign(target, value.clone(), &bind_plainly))
}

fn visit_annotated_assign(parser: &mut Parser<'_>, node: &ast::StmtAnnAssign) -> Result<()> {
    let Some(value) = &node.value else {
        return Ok(());
    };
    let value = unwrap_meta(parser.eval_for(&node.target, value)?);
    parser.assign(&node.target, value, &bind_plainly)
}

pub(in crate::script) fn visit_aug_assign(
    parser: &mut Parser<'_>,
    node: &ast::StmtAugAssign,
    bind: Binder<'_>,
) -> Result<()> {
    let (operands, span) = (
        [parser.eval(&node.target)?, parser.eval(&node.value)?],
        span_of(node),
    );
    let value = parser.apply(node.op.into(), &operands, span)?;
    parser.assign(&node.target, Operand::new(value, span), bind)
}

fn visit_if(parser: &mut Parser<'_>, node: &ast::StmtIf) -> Result<()> {
    for (test, body) in branches(node) {
        if test.map_or(Ok(true), |test| parser.eval(test)?.flag())? {
            return parser.visit_all(body);
        }
    }
    Ok(())
}

fn visit_for(parser: &mut Parser<'_>, node: &ast::StmtFor) -> Result<()> {
    for item in parser.eval_items(&node.iter)? {
        parser.assign(&node.target, item, &bind_plainly)?;
        parser.visit_all(&node.body)?;
    }
    parser.visit_all(&node.orelse)
}

fn visit_assert(parser: &mut Parser<'_>, node: &ast::StmtAssert) -> Result<()> {
    if !parser.eval(&node.test)?.flag()? {
        bail!(span_of(node), "this assertion fails while parsing");
    }
    Ok(())
}

/// Returns from a macro or a Python function.
pub(in crate::script) fn visit_return(
    parser: &mut Parser<'_>,
    node: &ast::StmtReturn,
) -> Result<()> {
    if parser.calls == 0 {
        bail!(span_of(node), "`return` stands outside a function");
    }
    parser.returned = Some(
        parser
            .eval_optional(node.value.as_deref(), span_of(node))?
            .value,
    );
    Ok(())
}

/// Follows a dotted name step by step, since any prefix may be an alias.
fn resolve<'n>(parser: &Parser<'_>, mut parts: impl Iterator<Item = &'n str>) -> Value {
    let root = parser.dialects.resolve(parts.next().unwrap_or_default());
    parts.fold(root, |owner, part| {
        parser
            .dialects
            .resolve(&format!("{}.{part}", owner.as_path().unwrap_or_default()))
    })
}

fn visit_import(parser: &mut Parser<'_>, node: &ast::StmtImport) -> Result<()> {
    for alias in &node.names {
        let parts = alias.name.split('.');
        let (name, value) = match &alias.asname {
            Some(name) => (name.as_str(), resolve(parser, parts)),
            None => (
                parts.clone().next().unwrap_or_default(),
                resolve(parser, parts.take(1)),
            ),
        };
        parser.define(name, value);
    }
    Ok(())
}

fn visit_import_from(parser: &mut Parser<'_>, node: &ast::StmtImportFrom) -> Result<()> {
    let module = node.module.as_ref().map_or("", |module| module.as_str());
    for alias in &node.names {
        let value = resolve(parser, module.split('.').chain([alias.name.as_str()]));
        parser.define(alias.asname.as_ref().unwrap_or(&alias.name), value);
    }
    Ok(())
}
