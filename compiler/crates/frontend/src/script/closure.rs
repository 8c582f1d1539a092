//! Lambdas, Python functions and macros: code that runs while parsing, when it is called.

use std::rc::Rc;

use ruff_python_ast::visitor::source_order::{SourceOrderVisitor, walk_expr};
use ruff_python_ast::{self as ast, Expr, Stmt};

use super::dispatch::{Function, Passing, statements};
use super::doubt::Jump;
use super::heap::DoubtKind;
use super::scope::ScopeId;
use super::{Arguments, Dialects, Operand, Parser, Value, program, python, span_of};
use tirlab_ir::{Name, Set};
use tirlab_source::{Diagnostic, Result, Span, bail, limits};

/// `@T.macro` sees names as they were where it was defined.
pub(super) const MACRO_TOKEN: &str = "macro";
/// `@T.inline` sees them as they are when it is called.
pub(super) const INLINE_TOKEN: &str = "inline";

const TYPE_NAME: &str = "function";

pub(super) struct Closure {
    name: Name,
    /// Each with its default. Those that may be passed by position come first.
    pub(super) parameters: Vec<(Name, Option<Value>)>,
    positional: usize,
    rest: Option<Name>,
    rest_keywords: Option<Name>,
    body: Body,
    /// `None` for a macro that sees its caller's names.
    scope: Option<ScopeId>,
}

enum Body {
    Lambda(Box<Expr>),
    Python(Rc<ast::StmtFunctionDef>),
    /// Statements in the dialect of the caller.
    Macro(Vec<Stmt>),
}

/// The Python functions around programs, so that those which nothing calls can be searched.
#[derive(Default)]
pub(super) struct Definitions {
    /// The first function that each `def` made.
    pub(super) functions: Vec<Value>,
    defined: Set<Span>,
    pub(super) called: Set<Span>,
}

pub(super) fn register(dialects: &mut Dialects) {
    dialects.define_method(TYPE_NAME, "__call__", Function::new(Passing::Unknown, call));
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

/// A plain `def`, before its decorators.
pub(super) fn function(parser: &mut Parser<'_>, node: &ast::StmtFunctionDef) -> Result<Value> {
    let span = span_of(node);
    // Copying the syntax tree takes about a step for each word.
    parser.spend(span.range().len() / 4, span)?;
    if node.is_async || is_generator(&node.body) {
        let span = span_of(&node.name);
        let cause = Diagnostic::unsupported(span, "a function with `yield` or `async`");
        return Ok(Value::Failed(cause));
    }
    let scope = Some(parser.variables.capture());
    let body = Body::Python(Rc::new(node.clone()));
    let function = Closure::make(parser, &node.name, Some(&node.parameters), body, scope)?;
    if !parser.is_strict {
        let definitions = parser.state::<Definitions>();
        if definitions.defined.insert(span) {
            definitions.functions.push(function.clone());
        }
    }
    Ok(function)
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
    let mut values = closure
        .match_arguments(parser, &arguments)
        .inspect_err(|cause| parser.lend(&arguments, true, cause))?;
    if let Some(definition) = closure.definition() {
        let span = span_of(definition);
        parser.state::<Definitions>().called.insert(span);
    }
    let outer = program::assume_unknown_arguments(parser, closure, &mut values);
    let result = closure.run(parser, values, arguments.span);
    program::end_assumptions(parser, outer);
    result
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
            let default = parameter.default().map(|expr| {
                parser
                    .eval_live(expr)
                    .map_or_else(Value::Failed, |it| it.value)
            });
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
        };
        let value = Value::object(TYPE_NAME, closure);
        parser.heap.keep(&value);
        Ok(value)
    }

    pub(super) fn name(&self) -> &Name {
        &self.name
    }

    /// The class in whose body it is defined.
    pub(super) fn own_class(&self, parser: &mut Parser<'_>) -> Option<Value> {
        parser.scoped_in(self.scope?, |parser| {
            parser.variables.get(python::OWN_CLASS).cloned()
        })
    }

    /// Its `def`, unless it is a lambda or a macro.
    pub(super) fn definition(&self) -> Option<&ast::StmtFunctionDef> {
        match &self.body {
            Body::Python(definition) => Some(definition),
            _ => None,
        }
    }

    /// How many arguments a call must give by position, if it gives no keyword.
    pub(super) fn required_parameters(&self) -> usize {
        let positional = self.parameters.iter().take(self.positional);
        positional.filter(|(_, default)| default.is_none()).count()
    }

    /// Whether it has `*args`.
    pub(super) fn is_variadic(&self) -> bool {
        self.rest.is_some()
    }

    pub(super) fn parameter_names(&self) -> impl Iterator<Item = &Name> {
        self.parameters
            .iter()
            .take(self.positional)
            .map(|(name, _)| name)
    }

    fn match_arguments(
        &self,
        parser: &mut Parser<'_>,
        arguments: &Arguments,
    ) -> Result<Vec<(Name, Value)>> {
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
                    extra_keywords.push((Value::Str(keyword.clone()), operand.value.clone()));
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
        if let Some(rest) = &self.rest_keywords {
            values.push((rest.clone(), parser.dict(extra_keywords)?));
        }
        Ok(values)
    }

    /// Accounts for calls that are not followed, by running it with unknown arguments.
    pub(super) fn run_in_doubt(&self, parser: &mut Parser<'_>, cause: &Diagnostic, span: Span) {
        if parser.is_strict || matches!(self.body, Body::Macro(_)) {
            return;
        }
        let unknown = |(name, _): &(Name, _)| (name.clone(), Value::Failed(cause.clone()));
        let values = self.parameters.iter().map(unknown).collect();
        let age = parser.heap.next_age();
        let outcome = parser.in_doubt(DoubtKind::Branch, cause, |parser| {
            // Only its effects matter.
            drop(self.run_apart(parser, values, cause, span));
            Ok(())
        });
        if let Ok(outcome) = outcome {
            parser.merge(vec![outcome, Default::default()], age, cause);
        }
    }

    /// Runs it with these values for its named parameters. `*args` and `**kwargs` are unknown, for `cause`.
    pub(super) fn run_apart(
        &self,
        parser: &mut Parser<'_>,
        mut values: Vec<(Name, Value)>,
        cause: &Diagnostic,
        span: Span,
    ) -> Result<Value> {
        for rest in self.rest.iter().chain(&self.rest_keywords) {
            values.push((rest.clone(), Value::Failed(cause.clone())));
        }
        self.run(parser, values, span)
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
            let error = Diagnostic::limit(span, message);
            parser.heap.spoil_all(&error);
            return Err(error);
        }
        parser.spend(values.len(), span)?;
        parser.calls += 1;
        let flow = parser.new_flow();
        let outer = std::mem::replace(&mut parser.flow, flow);
        let doubts = parser.heap.doubts.len();
        let result = parser.scoped_in(self.scope.unwrap_or(parser.variables.current()), |parser| {
            for (name, value) in &values {
                parser.variables.define(name.clone(), value.clone());
            }
            self.run_body(parser)
        });
        parser.heap.doubts.truncate(doubts);
        parser.calls -= 1;
        let flow = std::mem::replace(&mut parser.flow, outer);
        let returned = parser.returned.take();
        let result = result.map(|value| returned.unwrap_or(value))?;
        if let Some(Jump::Stop(cause)) = flow.jump {
            // What the function had yet to do to its arguments is missing.
            for (_, value) in &values {
                parser.escape(value, &cause);
            }
            return Err(cause);
        }
        flow.may_have_returned.map_or(Ok(result), Err)
    }

    fn run_body(&self, parser: &mut Parser<'_>) -> Result<Value> {
        match &self.body {
            Body::Lambda(expr) => return Ok(parser.eval_live(expr)?.value),
            Body::Macro(body) => parser.strictly(|parser| parser.visit_all(body))?,
            Body::Python(definition) => parser.with_token(Dialects::DEFAULT_TOKEN, |parser| {
                parser.visit_all(&definition.body)
            })?,
        }
        Ok(Value::None)
    }
}

fn is_generator(body: &[Stmt]) -> bool {
    body.iter().map(super::Node).any(|node| match node.0 {
        Stmt::FunctionDef(_) | Stmt::ClassDef(_) => false,
        _ => {
            let yields = matches!(node.value(), Some(Expr::Yield(_) | Expr::YieldFrom(_)));
            yields || node.bodies().into_iter().any(is_generator)
        }
    })
}
