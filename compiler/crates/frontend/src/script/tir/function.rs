//! `@T.prim_func`: the signature, the root block, and calls between functions.

use ruff_python_ast as ast;

use super::frames::{Builder, builder, in_body};
use super::{TOKEN, buffers, scalars};
use crate::script::{
    Arguments, Dialects, Node, NodeKind, Operand, Parser, Value, ir, python, span_of,
};
use tirlab_ir::tir::{Callee, Expr, ExprKind, Param, PrimFunc, Stmt, StmtKind};
use tirlab_ir::{Attr, Attrs, DType, Func, Map, Name, Set};
use tirlab_source::{Result, Span, bail};

/// The result types of the functions declared so far.
#[derive(Default)]
struct Declarations(Map<Name, DType>);

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_statement(TOKEN, NodeKind::FunctionDef, visit_function);
    dialects.register_statement(TOKEN, NodeKind::Declaration, |parser, node| {
        // A fault in the signature is reported when the body is read.
        if let ast::Stmt::FunctionDef(function) = node.0
            && let Ok(returns) = result_type(parser, function)
        {
            parser.state::<Declarations>().0.insert(
                function.name.as_str().into(),
                returns.unwrap_or(DType::VOID),
            );
        }
        Ok(())
    });
    dialects.register_function(
        "T.func_attr",
        "Sets attributes of the function.",
        |parser, call| {
            let [attrs] = call.bind(1, ["attrs"])?;
            annotations(&attrs)?
                .iter()
                .for_each(|(key, value)| builder(parser).attrs.set(key, value.clone()));
            Ok(Value::None)
        },
    );
    dialects.register_method(ir::GLOBAL, TOKEN, call_function);
    dialects.register_function(
        "T.call_tir",
        "Calls another TIR function of the module.",
        call_function,
    );
}

/// A dictionary of attributes, in today's spelling.
pub(super) fn annotations(dictionary: &Operand) -> Result<Attrs> {
    let respell = |(key, value): (&Name, &Attr)| {
        let key = key
            .strip_prefix("tir.")
            .map_or_else(|| key.clone(), |rest| format!("tirx.{rest}").into());
        match value {
            Attr::Expr(flag) if flag.dtype().is_bool() => {
                (key, value.as_bool().map_or(value.clone(), Attr::Bool))
            }
            _ => (key, value.clone()),
        }
    };
    Ok(dictionary.attrs()?.iter().map(respell).collect())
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
    if in_body(parser) {
        bail!(
            span_of(&definition.name),
            "a `@T.prim_func` cannot stand inside another"
        );
    }
    let options = parser.decorator_arguments(&definition.decorator_list, node.span())?;
    let [private, ..] = options.bind(0, ["private", "check_well_formed", "s_tir", "persistent"])?;

    // Whether a scalar needs storage shows only when it is assigned again. Then the function is read once more.
    let (errors, mut mutable) = (parser.errors, Set::default());
    let mut function = loop {
        let known = mutable.len();
        *builder(parser) = Builder {
            mutable,
            ..Builder::default()
        };
        let function = parser.in_function(definition, Map::default(), |parser| {
            read(parser, definition)
        });
        mutable = std::mem::take(builder(parser)).mutable;
        if mutable.len() == known {
            break function?;
        }
    };
    function.private = private.flag()?;
    if function.attrs.get("global_symbol").and_then(Attr::as_str) == Some(definition.name.as_str())
    {
        function.attrs.remove("global_symbol");
    }
    let function = (parser.errors == errors).then(|| function.into());
    ir::define_function(parser, &definition.name, function);
    Ok(())
}

fn read(parser: &mut Parser<'_>, node: &ast::StmtFunctionDef) -> Result<PrimFunc> {
    let span = span_of(node);
    read_parameters(parser, &node.parameters)?;
    builder(parser).returns = result_type(parser, node)?;
    builder(parser).open_root(span);
    parser.visit_all(&node.body)?;

    let builder = builder(parser);
    builder.close_to(1);
    let body = builder.close().map_or_else(Stmt::nop, without_idle_root);
    let mut function = PrimFunc::new(std::mem::take(&mut builder.params), body, span);
    function.attrs = std::mem::take(&mut builder.attrs);
    function.returns = builder.returns.unwrap_or(DType::VOID);
    Ok(function)
}

/// The implicit root block is kept only if it has something to own, and the text has not written one out.
fn without_idle_root(root: Stmt) -> Stmt {
    let Some(block) = root.as_block() else {
        return root;
    };
    let is_bare =
        block.allocs.is_empty() && block.matches.is_empty() && block.annotations.is_empty();
    let is_root = |inner: &Stmt| {
        inner
            .as_block()
            .is_some_and(|inner| &*inner.name == "root" && inner.iters.is_empty())
    };
    let has_blocks = || {
        block
            .body
            .any(&mut |stmt| matches!(stmt.kind(), StmtKind::Block(_)))
    };
    if is_bare && (is_root(&block.body) || !has_blocks()) {
        block.body.clone()
    } else {
        root
    }
}

fn read_parameters(parser: &mut Parser<'_>, parameters: &ast::Parameters) -> Result<()> {
    if let Some(variadic) = parameters.vararg.as_ref().or(parameters.kwarg.as_ref()) {
        bail!(
            span_of(&**variadic),
            "a TIR function has a fixed number of parameters"
        );
    }
    // A buffer's shape may name a scalar parameter that comes after it.
    for parameter in parameters.iter_non_variadic_params() {
        if let Some(annotation @ ast::Expr::Attribute(_)) = parameter.annotation()
            && let Ok(dtype) = parser
                .eval(annotation)
                .and_then(|annotation| annotation.dtype())
            && dtype.is_number()
        {
            let symbol = parser.symbol(parameter.name(), dtype);
            parser.define(parameter.name(), symbol.expr());
        }
    }
    for parameter in parameters.iter_non_variadic_params() {
        let name = parameter.name().as_str();
        let Some(annotation) = parameter.annotation() else {
            bail!(
                span_of(parameter),
                "the parameter `{name}` needs a type, such as `T.Buffer((4,), \"float32\")`"
            );
        };
        let annotation = parser.eval_named(name, annotation)?;
        let (param, value) = match &annotation.value {
            Value::Buffer(buffer) => {
                let buffer = buffers::parameter(buffer, name, span_of(parameter));
                (Param::Buffer(buffer.clone()), Value::from(buffer))
            }
            _ => {
                let var = scalars::variable(name, &annotation)?;
                let var = parser
                    .known_symbol(name)
                    .filter(|known| known.dtype() == var.dtype())
                    .cloned()
                    .unwrap_or(var);
                (Param::Scalar(var.clone()), var.expr().into())
            }
        };
        builder(parser).params.push(param);
        parser.define(name, value);
    }
    Ok(())
}

fn result_type(parser: &mut Parser<'_>, node: &ast::StmtFunctionDef) -> Result<Option<DType>> {
    let annotation = parser.eval_optional(node.returns.as_deref(), Span::NONE)?;
    annotation
        .given()
        .map(|annotation| Ok(scalars::variable("result", annotation)?.dtype()))
        .transpose()
}

fn call_function(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let Some((callee, arguments)) = call.variadic()?.split_first() else {
        bail!(call.span, "there is no function to call")
    };
    let name = ir::function_name(parser, &callee.value)
        .ok_or_else(|| callee.expected("a function of the module"))?;
    let returns = match parser.module.get(&name) {
        Some(Func::Prim(function)) => function.returns,
        _ => parser
            .state::<Declarations>()
            .0
            .get(&name)
            .copied()
            .unwrap_or(DType::VOID),
    };
    let args = arguments.iter().map(|argument| match &argument.value {
        Value::Buffer(buffer) => Ok(buffer.data.expr()),
        _ => argument.expr(),
    });
    let kind = ExprKind::Call {
        callee: Callee::Global(name),
        args: args.collect::<Result<_>>()?,
    };
    Ok(Expr::spanned(kind, returns, call.span).into())
}
