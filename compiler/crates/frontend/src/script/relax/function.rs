//! `@R.function`, in a module or inside another function.

use std::sync::Arc;

use ruff_python_ast as ast;

use super::bindings::{bind, builder, collect, open_body};
use super::{TOKEN, sizes, types};
use crate::script::{Dialects, Node, NodeKind, Parser, Value, ir, python, span_of};
use tirlab_ir::Attr;
use tirlab_ir::graph::{self, Atom, Function, Param, Var};
use tirlab_source::{Diagnostic, Result, bail};

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_statement(TOKEN, NodeKind::FunctionDef, visit_function);
    dialects.register_function(
        "R.func_attr",
        "Sets attributes of the function.",
        |parser, call| {
            let [attrs] = call.bind(1, ["attrs"])?;
            let body = open_body(parser, call.span)?;
            attrs
                .attrs()?
                .iter()
                .for_each(|(key, value)| body.attrs.set(key, value.clone()));
            Ok(Value::None)
        },
    );
}

fn visit_function(parser: &mut Parser<'_>, node: Node<'_>) -> Result<()> {
    let ast::Stmt::FunctionDef(definition) = node.0 else {
        return Ok(());
    };
    if parser
        .decorated(node)
        .is_none_or(|(token, _)| token != TOKEN)
    {
        return python::visit_definition(parser, node);
    }
    let options = parser.decorator_arguments(&definition.decorator_list, node.span())?;
    let [pure, private, _] = options.bind(0, ["pure", "private", "check_well_formed"])?;
    let (name, errors) = (definition.name.as_str(), parser.errors);

    // A closure may call itself, and shares the symbolic sizes around it.
    let closure = (!builder(parser).bodies.is_empty()).then(|| Var::new(name));
    if let Some(var) = &closure {
        parser.define(name, Atom::from(var));
    }
    let symbols = parser.symbols.clone().unwrap_or_default();
    parser.spend(symbols.len(), node.span())?;
    let mut function =
        parser.in_function(definition, symbols, |parser| read(parser, definition))?;
    function.pure = pure.given().is_none() || pure.flag()?;
    function.private = private.flag()?;
    if function.attrs.get("global_symbol").and_then(Attr::as_str) == Some(name) {
        function.attrs.remove("global_symbol");
    }
    let is_sound = parser.errors == errors;
    match closure {
        Some(var) => drop(bind(
            parser,
            var,
            graph::Value::Closure(Arc::new(function)),
            node.span(),
        )?),
        None => ir::define_function(parser, name, is_sound.then(|| function.into())),
    }
    Ok(())
}

fn read(parser: &mut Parser<'_>, node: &ast::StmtFunctionDef) -> Result<Function> {
    if let Some(variadic) = node
        .parameters
        .vararg
        .as_ref()
        .or(node.parameters.kwarg.as_ref())
    {
        bail!(
            span_of(&**variadic),
            "a Relax function has a fixed number of parameters"
        );
    }
    let (mut params, mut scalars) = (Vec::new(), Vec::new());
    for parameter in node.parameters.iter_non_variadic_params() {
        let (name, span) = (parameter.name().as_str(), span_of(parameter));
        let Some(annotation) = parameter.annotation() else {
            bail!(
                span,
                "the parameter `{name}` needs a type, such as `R.Tensor((4,), \"float32\")`"
            );
        };
        builder(parser).stated_value = None;
        let (var, ty) = (Var::new(name), types::eval(parser, annotation)?);
        builder(parser).declared.insert(var.clone(), ty.clone());
        parser.define(name, Atom::from(&var));
        scalars.extend(sizes::declare(parser, &var, &ty, span));
        params.push(Param {
            var,
            declared: Some(ty),
            span,
        });
    }
    // TVM reads `-> None` as no annotation.
    let returns = node
        .returns
        .as_deref()
        .filter(|annotation| !annotation.is_none_literal_expr());
    let returns = returns
        .map(|annotation| types::eval(parser, annotation))
        .transpose()?;

    let errors = parser.errors;
    let mut body = collect(parser, |parser| parser.visit_all(&node.body))?;
    if body.result.is_none() && parser.errors == errors {
        let error = Diagnostic::invalid(
            span_of(&node.name),
            format!("`{}` does not return anything", node.name),
        );
        return Err(error.with_help("a Relax function ends with `return`"));
    }
    let (result, attrs) = (
        body.result.take().unwrap_or(Atom::UNIT),
        std::mem::take(&mut body.attrs),
    );
    let mut function = Function {
        returns,
        attrs,
        ..Function::new(params, body.yielding(result), span_of(node))
    };
    sizes::bind_used(parser, &mut function, scalars);
    Ok(function)
}
