//! Lambdas, Python functions and macros: code that runs while parsing, when it is called.

use std::cell::Cell;

use ruff_python_ast::visitor::source_order::{SourceOrderVisitor, walk_expr};
use ruff_python_ast::{self as ast, Expr, Stmt};

use super::dispatch::statements;
use super::scope::ScopeId;
use super::{Arguments, Dialects, Operand, Parser, Value, file, span_of};
use tirlab_ir::Name;
use tirlab_source::{Diagnostic, Result, Span, bail, limits};

/// `@T.macro` sees names as they were where it was defined.
pub(super) const MACRO_TOKEN: &str = "macro";
/// `@T.inline` sees them as they are when it is called.
pub(super) const INLINE_TOKEN: &str = "inline";

const TYPE_NAME: &str = "function";

pub(super) struct Closure {
    name: Name,
    /// Those that may be passed by position come first.
    parameters: Vec<(Name, Option<Value>)>,
    positional: usize,
    rest: Option<Name>,
    rest_keywords: Option<Name>,
    body: Body,
    /// `None` for a macro that sees its caller's names.
    scope: Option<ScopeId>,
    pub(super) was_called: Cell<bool>,
}

pub(super) enum Body {
    Lambda(Box<Expr>),
    Python(Vec<Stmt>),
    /// Statements in the dialect of the caller.
    Macro(Vec<Stmt>),
    /// A Python function with programs inside it, such as a test.
    Script(Vec<Stmt>),
}

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_method(TYPE_NAME, "__call__", call);
    statements!(dialects, MACRO_TOKEN, FunctionDef => define_macro);
    statements!(dialects, INLINE_TOKEN, FunctionDef => define_macro);
}

pub(super) fn lambda(parser: &mut Parser<'_>, lambda: &ast::ExprLambda) -> Result<Value> {
    parser.spend(span_of(lambda).range().len(), span_of(lambda))?;
    let scope = Some(parser.variables.capture());
    Closure::make(
        parser,
        "lambda",
        lambda.parameters.as_deref(),
        Body::Lambda(lambda.body.clone()),
        scope,
    )
}

/// A plain `def`, with `body` saying how its statements run.
pub(super) fn function(
    parser: &mut Parser<'_>,
    node: &ast::StmtFunctionDef,
    body: fn(Vec<Stmt>) -> Body,
) -> Result<Value> {
    parser.spend(span_of(node).range().len(), span_of(node))?;
    let scope = Some(parser.variables.capture());
    Closure::make(
        parser,
        &node.name,
        Some(&node.parameters),
        body(node.body.to_vec()),
        scope,
    )
}

fn define_macro(parser: &mut Parser<'_>, node: &ast::StmtFunctionDef) -> Result<()> {
    let span = span_of(node);
    parser.spend(span.range().len(), span)?;
    let [hygienic] = parser
        .decorator_arguments(&node.decorator_list, span)?
        .bind(0, ["hygienic"])?;
    let scope = match hygienic.value.truth() {
        Some(false) if hygienic.given().is_some() => None,
        _ if parser.token() == INLINE_TOKEN => Some(parser.variables.capture()),
        _ => Some(parser.scoped(|parser| {
            Snapshot(parser).visit_body(&node.body);
            parser.variables.capture()
        })),
    };
    let closure = Closure::make(
        parser,
        &node.name,
        Some(&node.parameters),
        Body::Macro(node.body.to_vec()),
        scope,
    )?;
    parser.define(&node.name, closure);
    Ok(())
}

/// Copies into the current scope the present value of each name that it visits.
struct Snapshot<'p, 'a>(&'p mut Parser<'a>);

impl<'n> SourceOrderVisitor<'n> for Snapshot<'_, '_> {
    fn visit_expr(&mut self, mut expr: &'n Expr) {
        while let Expr::BinOp(operation) = expr {
            self.visit_expr(&operation.right);
            expr = &operation.left;
        }
        if let Expr::Name(name) = expr
            && let Some(value) = self.0.variables.get(&name.id).cloned()
        {
            self.0.define(&name.id, value);
        }
        walk_expr(self, expr);
    }
}

fn call(parser: &mut Parser<'_>, mut arguments: Arguments) -> Result<Value> {
    let callee = arguments.positional.remove(0);
    let closure = callee
        .value
        .as_object::<Closure>()
        .ok_or_else(|| callee.expected("a function"))?;
    arguments.name = closure.name.clone();
    let values = closure.match_arguments(&arguments)?;
    closure.run(parser, values, arguments.span)
}

impl Closure {
    fn make(
        parser: &mut Parser<'_>,
        name: &str,
        declared: Option<&ast::Parameters>,
        body: Body,
        scope: Option<ScopeId>,
    ) -> Result<Value> {
        let empty = ast::Parameters::default();
        let declared = declared.unwrap_or(&empty);
        let parameters = declared.iter_non_variadic_params().map(|parameter| {
            let default = parameter
                .default()
                .map(|expr| parser.eval(expr).map_or_else(Value::Failed, |it| it.value));
            (parameter.name().as_str().into(), default)
        });
        let closure = Closure {
            name: name.into(),
            parameters: parameters.collect(),
            positional: declared.posonlyargs.len() + declared.args.len(),
            rest: declared
                .vararg
                .as_ref()
                .map(|parameter| parameter.name.as_str().into()),
            rest_keywords: declared
                .kwarg
                .as_ref()
                .map(|parameter| parameter.name.as_str().into()),
            body,
            scope,
            was_called: Cell::new(false),
        };
        Ok(Value::object(TYPE_NAME, closure))
    }

    pub(super) fn parameter_names(&self) -> impl Iterator<Item = &Name> {
        self.parameters
            .iter()
            .take(self.positional)
            .map(|(name, _)| name)
    }

    fn match_arguments(&self, arguments: &Arguments) -> Result<Vec<(Name, Value)>> {
        let (name, span) = (&self.name, arguments.span);
        let (given, extra) = arguments
            .positional
            .split_at(arguments.positional.len().min(self.positional));
        if !extra.is_empty() && self.rest.is_none() {
            bail!(
                span,
                "`{name}` takes {} arguments, got {}",
                self.positional,
                arguments.positional.len()
            );
        }
        let mut slots: Vec<Option<&Operand>> = (0..self.parameters.len())
            .map(|index| given.get(index))
            .collect();
        let mut extra_keywords = Vec::new();
        for (keyword, operand) in &arguments.keywords {
            match self
                .parameters
                .iter()
                .position(|(parameter, _)| parameter == keyword)
            {
                Some(index) if slots[index].is_some() => {
                    bail!(operand.span, "`{name}` got `{keyword}` twice")
                }
                Some(index) => slots[index] = Some(operand),
                None if self.rest_keywords.is_some() => {
                    extra_keywords.extend([Value::Str(keyword.clone()), operand.value.clone()]);
                }
                None => {
                    return Err(arguments.unknown_keyword(
                        keyword,
                        operand.span,
                        self.parameter_names(),
                    ));
                }
            }
        }
        let mut values = Vec::new();
        for ((parameter, default), slot) in self.parameters.iter().zip(slots) {
            match slot.map(|operand| &operand.value).or(default.as_ref()) {
                Some(value) => values.push((parameter.clone(), value.clone())),
                None => bail!(span, "`{name}` needs the argument `{parameter}`"),
            }
        }
        values.extend(
            self.rest
                .clone()
                .map(|rest| (rest, Value::tuple(extra.iter().map(|it| it.value.clone())))),
        );
        values.extend(
            self.rest_keywords
                .clone()
                .map(|rest| (rest, Value::Dict(extra_keywords.into_iter().collect()))),
        );
        Ok(values)
    }

    /// Runs a function that nothing calls, with its defaults. Using any other parameter is an error.
    pub(super) fn run_uncalled(&self, parser: &mut Parser<'_>, span: Span) -> Result<Value> {
        let values = self.parameters.iter().map(|(name, default)| {
            let message = format!(
                "`{name}` is a parameter of `{}`, and its value is not known",
                self.name
            );
            let error = Diagnostic::invalid(Span::NONE, message)
                .with_help("give it a default, or call the function");
            (
                name.clone(),
                default.clone().unwrap_or(Value::Failed(error)),
            )
        });
        self.run(parser, values.collect(), span)
    }

    fn run(
        &self,
        parser: &mut Parser<'_>,
        values: Vec<(Name, Value)>,
        span: Span,
    ) -> Result<Value> {
        if parser.calls >= limits::MACRO_DEPTH {
            let message = format!(
                "macros and functions call each other more than {} levels deep",
                limits::MACRO_DEPTH
            );
            return Err(Diagnostic::limit(span, message));
        }
        parser.spend(values.len(), span)?;
        self.was_called.set(true);
        parser.calls += 1;
        let result = parser.scoped_in(self.scope.unwrap_or(parser.variables.current()), |parser| {
            values
                .into_iter()
                .for_each(|(name, value)| parser.variables.define(name, value));
            match &self.body {
                Body::Lambda(expr) => return Ok(parser.eval(expr)?.value),
                Body::Macro(body) => parser.visit_all(body),
                Body::Python(body) => {
                    parser.with_token(Dialects::DEFAULT_TOKEN, |parser| parser.visit_all(body))
                }
                Body::Script(body) => file::search(parser, body),
            }
            .map(|()| Value::None)
        });
        parser.calls -= 1;
        let returned = parser.returned.take();
        result.map(|value| returned.unwrap_or(value))
    }
}
