//! Functions that the script never calls, such as tests and kernel factories, and the values that the user defines.

use std::collections::BTreeMap;

use ruff_python_ast::{self as ast, Expr, Stmt};

use super::assumptions::{Kind, captured_names};
use super::history::{history, stand_in};
use super::modules::module_value;
use crate::script::closure::{Closure, Definitions};
use crate::script::heap::DoubtKind;
use crate::script::node::mentioned_names;
use crate::script::{
    Dialects, Node, Operand, Parser, Value, last_name, python, span_of, syntax, tir,
};
use crate::{Parameter, ParameterOrigin};
use tirlab_ir::{DType, Name, Set};
use tirlab_source::{Diagnostic, Result, Setting, Span};

/// The name of the function that TVM prints a trace as.
pub(super) const TRACE_FUNCTION: &str = "apply_trace";

#[derive(Default)]
pub(super) struct Factories {
    /// What the user has defined, as text.
    pub(super) definitions: BTreeMap<String, String>,
    pub(super) used: Set<String>,
    /// The parameters of the uncalled functions that are running.
    in_force: Vec<Parameter>,
    /// The names that the text leaves undefined, and that the user has defined or that a program needs.
    pub(super) undefined: Vec<Parameter>,
    /// The uncalled function that is running.
    running: Option<Name>,
}

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_resolver(undefined_name);
}

/// The last resolver: a name that nothing else defines.
fn undefined_name(parser: &mut Parser<'_>, name: &str, span: Span) -> Option<Result<Value>> {
    let value = defined_value(parser, name);
    if value.is_none() {
        history(parser).undefined.insert(span);
        if parser.is_strict {
            note_undefined(parser, name, String::new(), ParameterOrigin::Missing);
        }
    }
    value.map(Ok)
}

fn note_undefined(parser: &mut Parser<'_>, name: &str, value: String, origin: ParameterOrigin) {
    let undefined = &mut parser.state::<Factories>().undefined;
    let is_new = undefined.iter().all(|known| &*known.name != name);
    if is_new && undefined.len() < tirlab_source::limits::DIAGNOSTICS {
        undefined.push(Parameter {
            name: name.into(),
            function: None,
            value,
            origin,
        });
    }
}

/// The value that the user has defined for a name that the text does not.
pub(in crate::script) fn defined_value(parser: &mut Parser<'_>, name: &str) -> Option<Value> {
    let (text, value) = definition(parser, name)?;
    note_undefined(parser, name, text, ParameterOrigin::Defined);
    Some(value)
}

/// The same, as the user has written it.
pub(in crate::script) fn defined_text(parser: &mut Parser<'_>, name: &str) -> Option<String> {
    defined_value(parser, name)?;
    parser.state::<Factories>().definitions.get(name).cloned()
}

/// A definition is a Python literal, or else a string that needs no quotes.
fn definition(parser: &mut Parser<'_>, name: &str) -> Option<(String, Value)> {
    let factories = parser.state::<Factories>();
    let text = factories.definitions.get(name)?.clone();
    factories.used.insert(name.to_owned());
    let literal = syntax::parse_quoted(&text, Span::NONE)
        .ok()
        .filter(is_literal);
    let outer = parser.quotation.replace((Span::NONE, DType::I64));
    let value = literal.and_then(|literal| parser.eval_live(&literal).ok());
    parser.quotation = outer;
    let value = value.map_or_else(|| text.as_str().into(), |operand| operand.value);
    Some((text, value))
}

fn is_literal(expr: &Expr) -> bool {
    match expr {
        Expr::UnaryOp(unary) => unary.operand.is_number_literal_expr(),
        Expr::Tuple(ast::ExprTuple { elts, .. }) | Expr::List(ast::ExprList { elts, .. }) => {
            elts.iter().all(is_literal)
        }
        _ => expr.is_literal_expr(),
    }
}

pub(super) fn parameters_in_force(parser: &mut Parser<'_>) -> Vec<Parameter> {
    parser.state::<Factories>().in_force.clone()
}

/// Marks the reason why a value is unknown as one that the user can get past, if a factory is running.
pub(in crate::script) fn left_open(parser: &Parser<'_>, cause: Diagnostic) -> Diagnostic {
    if parser.heap.is_in(DoubtKind::Uncalled) && !parser.is_strict {
        return cause.with_setting(Setting::Define);
    }
    cause
}

/// The user's value for a factory's own variable, which `cause` would leave unknown.
pub(in crate::script) fn defined_in_place_of(
    parser: &mut Parser<'_>,
    name: &str,
    cause: &Diagnostic,
) -> Option<Value> {
    if cause.setting() != Some(Setting::Define) {
        return None;
    }
    let function = parser.state::<Factories>().running.clone()?;
    let (text, value) = definition(parser, name)?;
    put_in_force(parser, &function, name, text, ParameterOrigin::Defined);
    Some(value)
}

/// Treats as parameters the variables that `program` takes from its factory, and that depend on
/// something left open, such as the `n` of `n, _ = x.shape`.
pub(super) fn assume_captured(parser: &mut Parser<'_>, program: Node<'_>) {
    let Some(function) = parser.state::<Factories>().running.clone() else {
        return;
    };
    for (name, kind) in captured_names(program) {
        let is_open = match parser.variables.get(name) {
            Some(Value::Failed(cause)) => cause.setting() == Some(Setting::Define),
            _ => false,
        };
        let is_missing =
            |it: &Parameter| &*it.name == name && it.origin == ParameterOrigin::Missing;
        if is_open && !parser.state::<Factories>().in_force.iter().any(is_missing) {
            let (text, value) = kind.assume(parser, name);
            put_in_force(parser, &function, name, text, ParameterOrigin::Assumed);
            parser.define(name, value);
        }
    }
}

fn put_in_force(
    parser: &mut Parser<'_>,
    function: &str,
    name: &str,
    value: String,
    origin: ParameterOrigin,
) {
    let in_force = &mut parser.state::<Factories>().in_force;
    let parameter = Parameter {
        name: name.into(),
        function: Some(function.into()),
        value,
        origin,
    };
    if !in_force.contains(&parameter) {
        in_force.push(parameter);
    }
}

/// Whether a program is written anywhere in these statements.
fn holds_program(parser: &Parser<'_>, body: &[Stmt]) -> bool {
    body.iter().map(Node).any(|node| {
        let is_program = node.decorators().iter().any(|decorator| {
            let expr = &decorator.expression;
            let name = last_name(expr.as_call_expr().map_or(expr, |call| &call.func));
            parser
                .dialects
                .decorator_names()
                .any(|known| known.rsplit('.').next() == name)
        });
        is_program
            || node
                .bodies()
                .into_iter()
                .any(|inner| holds_program(parser, inner))
    })
}

/// Runs the functions that the script has not called, for the programs that they make. What they do to the script's
/// own values is left undone.
pub(super) fn run_uncalled(parser: &mut Parser<'_>, script: &[Stmt]) {
    let mentioned: Set<&str> = mentioned_names(script).into_iter().collect();
    let mut done = 0;
    loop {
        let mut functions = parser.state::<Definitions>().functions[done..].to_vec();
        if functions.is_empty() {
            return;
        }
        done += functions.len();
        // A function that another may call waits, so that it gets that one's arguments.
        functions.sort_by_key(|it| {
            it.as_object::<Closure>()
                .is_some_and(|it| mentioned.contains(&**it.name()))
        });
        for function in functions.iter().filter_map(Value::as_object::<Closure>) {
            let Some(definition) = function.definition() else {
                continue;
            };
            let is_called = parser
                .state::<Definitions>()
                .called
                .contains(&span_of(definition));
            if !is_called && &**function.name() != TRACE_FUNCTION {
                super::run::top_up(parser, span_of(definition));
                search(parser, function, definition);
            }
        }
    }
}

fn search(parser: &mut Parser<'_>, function: &Closure, definition: &ast::StmtFunctionDef) {
    let span = span_of(definition);
    let cause = Diagnostic::invalid(
        span_of(&definition.name),
        format!("`{}` is never called", function.name()),
    );
    // A function inside a factory is part of it, and has its parameters too.
    let outer = parser.state::<Enclosing>().around(span);
    parser.state::<Factories>().in_force = outer;
    parser.state::<Factories>().running = Some(function.name().clone());
    let outcome = parser.in_doubt(DoubtKind::Uncalled, &cause, |parser| {
        let mut values = Vec::new();
        for (name, default) in &function.parameters {
            let value = match (
                value_for(parser, definition, name, default.as_ref()),
                &**name,
            ) {
                (Value::Failed(cause), "self") => {
                    python::unknown_instance(function.own_class(parser), cause)
                }
                (value, _) => value,
            };
            values.push((name.clone(), value));
        }
        let parameters = parameters_in_force(parser);
        parser.state::<Enclosing>().0.push((span, parameters));
        function.run_apart(parser, values, &cause, span).map(drop)
    });
    if let Err(cause) = outcome {
        parser.stopped.entry(cause.span()).or_insert(cause);
    }
    parser.state::<Factories>().in_force.clear();
    parser.state::<Factories>().running = None;
}

/// The uncalled functions that have been searched, with their parameters.
#[derive(Default)]
struct Enclosing(Vec<(Span, Vec<Parameter>)>);

impl Enclosing {
    fn around(&self, inner: Span) -> Vec<Parameter> {
        let found = self
            .0
            .iter()
            .rfind(|(span, _)| span.start <= inner.start && inner.end <= span.end);
        found
            .map(|(_, parameters)| parameters.clone())
            .unwrap_or_default()
    }
}

/// When an uncalled function calls a factory with unknown arguments, those are taken as if nothing called it.
/// Returns what [`end_assumptions`] needs.
pub(in crate::script) fn assume_unknown_arguments(
    parser: &mut Parser<'_>,
    function: &Closure,
    values: &mut [(Name, Value)],
) -> usize {
    let outer = parser.state::<Factories>().in_force.len();
    let is_unknown = |value: &Value| matches!(value, Value::Failed(_));
    if let Some(definition) = function.definition()
        && values.iter().any(|(_, value)| is_unknown(value))
        && parser.heap.is_in(DoubtKind::Uncalled)
        && holds_program(parser, &definition.body)
    {
        for (name, value) in values.iter_mut().filter(|(_, value)| is_unknown(value)) {
            *value = value_for(parser, definition, name, None);
        }
    }
    outer
}

pub(in crate::script) fn end_assumptions(parser: &mut Parser<'_>, outer: usize) {
    parser.state::<Factories>().in_force.truncate(outer);
}

/// The value of a parameter that no call gives.
fn value_for(
    parser: &mut Parser<'_>,
    function: &ast::StmtFunctionDef,
    name: &Name,
    default: Option<&Value>,
) -> Value {
    let declared = function
        .parameters
        .iter_non_variadic_params()
        .find(|it| it.name().as_str() == &**name);
    let text_of = |parser: &Parser<'_>, expr: &Expr| {
        parser
            .text
            .get(span_of(expr).range())
            .unwrap_or_default()
            .to_owned()
    };
    let kind = Kind::of(
        name,
        declared.and_then(|it| it.annotation()),
        &function.body,
    );
    let (text, value, origin) = if let Some((text, value)) = definition(parser, name) {
        let value = match (kind, value) {
            (Some(Kind::Target), Value::Str(target)) => tir::target_named(&target),
            (_, value) => value,
        };
        (text, value, ParameterOrigin::Defined)
    } else if let Some((value, written)) = default.zip(declared.and_then(|it| it.default())) {
        (
            text_of(parser, written),
            value.clone(),
            ParameterOrigin::Default,
        )
    } else if let Some(value) = first_test_case(parser, function, name) {
        (value.describe(), value, ParameterOrigin::Default)
    } else if let Some(module) = nearby_module(parser, function, name) {
        return module;
    } else if let Some(kind) = kind {
        let (text, value) = kind.assume(parser, name);
        (text, value, ParameterOrigin::Assumed)
    } else {
        let message = format!(
            "`{name}` is a parameter of `{}`, and its value is not known",
            function.name
        );
        let error = Diagnostic::invalid(Span::NONE, message)
            .with_help("give it a default, or call the function");
        let error = error.with_setting(Setting::Define);
        (
            String::new(),
            Value::Failed(error),
            ParameterOrigin::Missing,
        )
    };
    put_in_force(parser, &function.name, name, text, origin);
    value
}

/// The first value that `@pytest.mark.parametrize` gives the parameter.
fn first_test_case(
    parser: &mut Parser<'_>,
    function: &ast::StmtFunctionDef,
    name: &str,
) -> Option<Value> {
    let calls = function
        .decorator_list
        .iter()
        .filter_map(|it| it.expression.as_call_expr());
    calls
        .filter(|call| last_name(&call.func) == Some("parametrize"))
        .find_map(|call| {
            let [names, cases, ..] = &call.arguments.args[..] else {
                return None;
            };
            let names = parser.eval(names).ok()?.one_or_items();
            let names: Vec<Name> = names
                .iter()
                .map(Operand::string)
                .collect::<Result<_>>()
                .ok()?;
            let names: Vec<&str> = names
                .iter()
                .flat_map(|names| names.split(','))
                .map(str::trim)
                .collect();
            let position = names.iter().position(|known| *known == name)?;
            let cases = parser.eval_live(cases).ok()?;
            let case = parser.iterate(&cases).ok()?.into_iter().next()?;
            match names.len() {
                1 => Some(case.value),
                _ => Some(parser.iterate(&case).ok()?.into_iter().nth(position)?.value),
            }
        })
}

/// A helper that schedules or transforms its `mod` means the module beside it.
fn nearby_module(
    parser: &mut Parser<'_>,
    function: &ast::StmtFunctionDef,
    name: &str,
) -> Option<Value> {
    if !matches!(name, "mod" | "module" | "ir_mod" | "ir_module" | "func")
        || holds_program(parser, &function.body)
    {
        return None;
    }
    let version = stand_in(parser, span_of(function)).ok()??;
    Some(module_value(parser, version))
}
