//! Definitions, assignments and imports, as Python runs them.

use ruff_python_ast as ast;

use super::{classes, lists, numpy, plain_statements};
use crate::script::closure;
use crate::script::dispatch::statements;
use crate::script::ir::unwrap_meta;
use crate::script::parser::{Binder, bind_plainly};
use crate::script::{
    Arguments, Dialects, Node, NodeKind, Operand, Operator, Parser, Value, program, span_of,
};
use tirlab_ir::Name;
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

/// The modules that `from … import *` has opened.
#[derive(Default)]
struct StarImports(Vec<Name>);

pub(super) fn register(dialects: &mut Dialects) {
    const TOKEN: &str = Dialects::DEFAULT_TOKEN;
    statements!(
        dialects, TOKEN,
        Assign => visit_assign,
        AnnAssign => visit_annotated_assign,
        AugAssign => visit_update,
        Return => visit_return,
        Import => visit_import,
        ImportFrom => visit_import_from,
        Expr => |parser: &mut Parser<'_>, node: &ast::StmtExpr| parser.eval_live(&node.value).map(drop),
    );
    plain_statements!(
        dialects,
        Delete => visit_delete,
        Global => visit_global,
        Nonlocal => visit_nonlocal,
    );
    dialects.register_statement(TOKEN, NodeKind::FunctionDef, visit_definition);
    dialects.register_statement(TOKEN, NodeKind::ClassDef, visit_definition);
    dialects.register_statement(TOKEN, NodeKind::Pass, |_, _| Ok(()));
    dialects.register_statement(TOKEN, NodeKind::Declaration, |_, _| Ok(()));
    dialects.register_resolver(star_imported);
}

/// A decorator picks the token under which the definition is read.
pub(in crate::script) fn visit_definition(parser: &mut Parser<'_>, node: Node<'_>) -> Result<()> {
    let defined = match (parser.decorated(node), node.0) {
        (Some((token, _)), _) if program::starts_here(parser, token) => {
            return program::read_written(parser, token, node);
        }
        (Some((token, _)), _) if token != parser.token() => {
            return parser.with_token(token, |parser| parser.dispatch(node.kind(), node));
        }
        (Some((_, decorator)), _) => bail!(
            span_of(decorator),
            "this decorator does not apply to such a definition"
        ),
        (None, ast::Stmt::FunctionDef(function)) => closure::function(parser, function)?,
        (None, ast::Stmt::ClassDef(class)) if parser.token() == Dialects::DEFAULT_TOKEN => {
            classes::define(parser, class)?
        }
        (None, _) => unsupported!(node.span(), "a Python class inside a program"),
    };
    let mut defined = Operand::new(defined, node.span());
    for decorator in node.decorators().iter().rev() {
        defined = decorate(parser, &decorator.expression, defined)?;
    }
    bind_plainly(parser, &node.names().concat(), defined)
}

/// Applies a decorator. One from a library that is not known, such as a test's marker, is taken to change nothing.
fn decorate(parser: &mut Parser<'_>, decorator: &ast::Expr, defined: Operand) -> Result<Operand> {
    let head = decorator
        .as_call_expr()
        .map_or(decorator, |call| &call.func);
    let is_known = match parser.eval_or_unknown(head)?.value {
        Value::Path(name) => parser.dialects.function(&name).is_some(),
        Value::Failed(_) => false,
        _ => true,
    };
    if !is_known {
        return Ok(defined);
    }
    let (decorator, span) = (parser.eval_or_unknown(decorator)?, defined.span);
    let result = parser.call_live(&decorator, Arguments::new(vec![defined], decorator.span));
    parser.or_unknown(result, span)
}

fn visit_assign(parser: &mut Parser<'_>, node: &ast::StmtAssign) -> Result<()> {
    assign_all(parser, &node.targets, &node.value)
}

fn visit_annotated_assign(parser: &mut Parser<'_>, node: &ast::StmtAnnAssign) -> Result<()> {
    match &node.value {
        Some(value) => assign_all(parser, std::slice::from_ref(&node.target), value),
        None => Ok(()),
    }
}

fn assign_all(parser: &mut Parser<'_>, targets: &[ast::Expr], value: &ast::Expr) -> Result<()> {
    let Some(first) = targets.first() else {
        return Ok(());
    };
    let result = parser.eval_live_for(first, value);
    let result = result.map(|operand| unwrap_meta(operand).value);
    let value = parser.or_unknown(result, span_of(value))?;
    for target in targets {
        parser.assign(target, value.clone(), &bind_plainly)?;
    }
    match value.value {
        Value::Failed(cause) => Err(cause),
        _ => Ok(()),
    }
}

/// An item or an attribute that is assigned to: the owner, the key or name, and the operator that reads it.
struct Place {
    owner: Operand,
    key: Operand,
    operator: Operator,
    span: Span,
}

impl Place {
    fn of(parser: &mut Parser<'_>, target: &ast::Expr) -> Result<Place> {
        let span = span_of(target);
        let (owner, operator) = match target {
            ast::Expr::Subscript(subscript) => (&subscript.value, Operator::Index),
            ast::Expr::Attribute(attribute) => (&attribute.value, Operator::Attribute),
            _ => unsupported!(span, "assigning to this kind of target"),
        };
        let owner = parser.eval_or_unknown(owner)?;
        let key = match target {
            ast::Expr::Subscript(subscript) => parser.eval_or_unknown(&subscript.slice)?,
            _ => Operand::new(crate::script::last_name(target).unwrap_or_default(), span),
        };
        if let Err(cause) = owner.check_known() {
            escape_root(parser, target, &cause);
        }
        Ok(Place {
            owner,
            key,
            operator,
            span,
        })
    }

    fn read(&self, parser: &mut Parser<'_>) -> Result<Operand> {
        let operands = [self.owner.clone(), self.key.clone()];
        let result = parser.apply(self.operator, &operands, self.span);
        parser.or_unknown(result, self.span)
    }

    fn write(self, parser: &mut Parser<'_>, value: Operand) -> Result<()> {
        let method = match self.operator {
            Operator::Index => "__setitem__",
            _ => "__setattr__",
        };
        let arguments = Arguments::new(vec![self.key, value], self.span);
        if parser.dialects.method(&self.owner.value, method).is_some() {
            return parser.call_method(&self.owner, method, arguments).map(drop);
        }
        let cause = self
            .owner
            .expected("something that can be changed in place");
        parser.escape(&self.owner.value, &cause);
        parser.lend(&arguments, true, &cause);
        Err(cause)
    }
}

/// For a store such as `w.flat[0] = 1` whose owner is not known: that may be a part of `w`.
fn escape_root(parser: &mut Parser<'_>, mut target: &ast::Expr, cause: &Diagnostic) {
    loop {
        target = match target {
            ast::Expr::Subscript(subscript) => &subscript.value,
            ast::Expr::Attribute(attribute) => &attribute.value,
            ast::Expr::Call(call) => &call.func,
            _ => break,
        };
    }
    let root = target.as_name_expr();
    if let Some(value) = root.and_then(|name| parser.variables.get(&name.id).cloned()) {
        parser.escape(&value, cause);
    }
}

/// `owner[key] = value` or `owner.name = value`.
pub(in crate::script) fn store(
    parser: &mut Parser<'_>,
    target: &ast::Expr,
    value: Operand,
) -> Result<()> {
    Place::of(parser, target)?.write(parser, value)
}

/// `target += value` in a dialect, where nothing changes in place.
pub(in crate::script) fn visit_aug_assign(
    parser: &mut Parser<'_>,
    node: &ast::StmtAugAssign,
    bind: Binder<'_>,
) -> Result<()> {
    let operands = [parser.eval(&node.target)?, parser.eval(&node.value)?];
    let value = parser.apply(node.op.into(), &operands, span_of(node))?;
    parser.assign(&node.target, Operand::new(value, span_of(node)), bind)
}

/// `target += value`, which changes a list or an array in place.
fn visit_update(parser: &mut Parser<'_>, node: &ast::StmtAugAssign) -> Result<()> {
    if parser.token() != Dialects::DEFAULT_TOKEN {
        return visit_aug_assign(parser, node, &bind_plainly);
    }
    let span = span_of(node);
    let place = match &*node.target {
        ast::Expr::Name(_) => None,
        other => Some(Place::of(parser, other)?),
    };
    let old = match &place {
        Some(place) => place.read(parser)?,
        None => parser.eval_or_unknown(&node.target)?,
    };
    let right = parser.eval_or_unknown(&node.value)?;
    let result = updated(parser, node.op.into(), old, right, span);
    let new = parser.or_unknown(result, span)?;
    match place {
        Some(place) => place.write(parser, new.clone())?,
        None => parser.assign(&node.target, new.clone(), &bind_plainly)?,
    }
    new.check_known()
}

fn updated(
    parser: &mut Parser<'_>,
    operator: Operator,
    old: Operand,
    right: Operand,
    span: Span,
) -> Result<Value> {
    let is_list = old.value.type_name() == lists::LIST;
    if is_list && operator == Operator::Add {
        parser.call_method(&old, "extend", Arguments::new(vec![right], span))?;
        return Ok(old.value);
    }
    let result = parser.apply(operator, &[old.clone(), right], span);
    let whole = match old.value.type_name() {
        lists::LIST => Value::Slice(
            [Value::None, Value::None, Value::None]
                .into_iter()
                .collect(),
        ),
        numpy::ARRAY if !numpy::is_scalar(&old.value) => Value::Ellipsis,
        super::dicts::SET | super::dicts::DICT if old.value.cell().is_some() => {
            let arguments = vec![parser.or_unknown(result, span)?];
            parser.call_method(&old, "__replace__", Arguments::new(arguments, span))?;
            return Ok(old.value);
        }
        _ => return result,
    };
    let arguments = vec![old.with(whole), parser.or_unknown(result, span)?];
    parser.call_method(&old, "__setitem__", Arguments::new(arguments, span))?;
    Ok(old.value)
}

fn visit_delete(parser: &mut Parser<'_>, node: &ast::StmtDelete) -> Result<()> {
    for target in &node.targets {
        if let ast::Expr::Name(name) = target {
            let message = format!("`{}` has been deleted", name.id);
            let cause = Diagnostic::invalid(span_of(node), message);
            parser.define(&name.id, Value::Failed(cause));
            continue;
        }
        let Place {
            owner, key, span, ..
        } = Place::of(parser, target)?;
        parser
            .call_method(&owner, "__delitem__", Arguments::new(vec![key], span))
            .inspect_err(|cause| {
                if parser.raised.is_none() {
                    parser.escape(&owner.value, cause);
                }
            })?;
    }
    Ok(())
}

fn visit_global(parser: &mut Parser<'_>, node: &ast::StmtGlobal) -> Result<()> {
    for name in &node.names {
        parser.variables.declare_global(name.as_str().into());
    }
    Ok(())
}

fn visit_nonlocal(parser: &mut Parser<'_>, node: &ast::StmtNonlocal) -> Result<()> {
    for name in &node.names {
        if !parser.variables.declare_nonlocal(name.as_str().into()) {
            bail!(span_of(name), "no function around this one has a `{name}`");
        }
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
    parser.returned = Some(match &node.value {
        Some(value) => parser.eval_or_unknown(value)?.value,
        None => Value::None,
    });
    Ok(())
}

/// Follows a dotted name step by step, since any prefix may be an alias.
fn resolve<'n>(parser: &Parser<'_>, mut parts: impl Iterator<Item = &'n str>) -> Value {
    let root = parser.dialects.resolve(parts.next().unwrap_or_default());
    parts.fold(root, |owner, part| {
        let owner = owner.as_path().unwrap_or_default();
        parser.dialects.resolve(&format!("{owner}.{part}"))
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
        if alias.name.as_str() == "*" {
            let path = resolve(parser, module.split('.'));
            let path = Name::from(path.as_path().unwrap_or(module));
            let opened = &mut parser.state::<StarImports>().0;
            opened.retain(|other| *other != path);
            opened.push(path);
            continue;
        }
        let name = alias.asname.as_ref().unwrap_or(&alias.name);
        // A constant of the user's own module is a name that the text leaves undefined.
        let value = program::defined_value(parser, name)
            .unwrap_or_else(|| resolve(parser, module.split('.').chain([alias.name.as_str()])));
        parser.define(name, value);
    }
    Ok(())
}

fn star_imported(parser: &mut Parser<'_>, name: &str, span: Span) -> Option<Result<Value>> {
    let modules = parser.state::<StarImports>().0.clone();
    if let Err(error) = parser.spend(modules.len(), span) {
        return Some(Err(error));
    }
    modules.iter().rev().find_map(|module| {
        let value = parser.dialects.resolve(&format!("{module}.{name}"));
        let exists = value.as_path().is_none_or(|path| {
            let is_class = name.starts_with(char::is_uppercase) && module.ends_with("transform");
            is_class || parser.dialects.listed(path).is_some()
        });
        exists.then_some(Ok(value))
    })
}
