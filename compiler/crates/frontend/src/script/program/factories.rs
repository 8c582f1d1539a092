//! Functions that the script never calls, such as tests and kernel factories, and the values that the user defines.

use std::collections::BTreeMap;
use std::sync::Arc;

use ruff_python_ast::{self as ast, Expr, Stmt};

use super::history::{history, stand_in};
use super::modules::module_value;
use crate::script::closure::{Closure, Definitions};
use crate::script::heap::DoubtKind;
use crate::script::node::mentioned_names;
use crate::script::{Dialects, Node, Operand, Parser, Value, last_name, span_of, syntax};
use crate::{Parameter, ParameterOrigin};
use tirlab_ir::tir::{Param, Var};
use tirlab_ir::{DType, Module, Name, Set};
use tirlab_source::{Diagnostic, Result, Span};

/// The name of the function that TVM prints a trace as.
pub(super) const TRACE_FUNCTION: &str = "apply_trace";

/// Parameters that are known by their names to be no sizes.
const NO_SIZES: [&str; 16] = [
    "self", "cls", "sch", "target", "dev", "device", "ctx", "bb", "name", "shape", "config", "cfg",
    "args", "x", "data", "tmp_path",
];

#[derive(Default)]
pub(super) struct Factories {
    /// What the user has defined, as text.
    pub(super) definitions: BTreeMap<String, String>,
    pub(super) used: Set<String>,
    /// The parameters of the uncalled functions that are running.
    in_force: Vec<Parameter>,
    /// The names that the text leaves undefined, and that the user has defined or that a program needs.
    pub(super) undefined: Vec<Parameter>,
    /// The variables that stand for numbers which were not given.
    symbols: Vec<Var>,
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

/// Whether the value is a number that was not given, and has been left symbolic.
pub(in crate::script) fn is_assumed(parser: &mut Parser<'_>, value: &Value) -> bool {
    let symbols = &parser.state::<Factories>().symbols;
    matches!(value, Value::Expr(expr) if expr.as_var().is_some_and(|var| symbols.contains(var)))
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
    let outcome = parser.in_doubt(DoubtKind::Uncalled, &cause, |parser| {
        let mut values = Vec::new();
        for (name, default) in &function.parameters {
            values.push((
                name.clone(),
                value_for(parser, definition, name, default.as_ref()),
            ));
        }
        let parameters = parameters_in_force(parser);
        parser.state::<Enclosing>().0.push((span, parameters));
        function.run_apart(parser, values, &cause, span).map(drop)
    });
    if let Err(cause) = outcome {
        parser.stopped.entry(cause.span()).or_insert(cause);
    }
    parser.state::<Factories>().in_force.clear();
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
    let annotation = declared
        .and_then(|it| it.annotation())
        .map(|annotation| text_of(parser, annotation));
    let (text, value, origin) = if let Some((text, value)) = definition(parser, name) {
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
    } else if let Some((text, value)) = assumption(parser, name, annotation.as_deref()) {
        (text.to_owned(), value, ParameterOrigin::Assumed)
    } else {
        let message = format!(
            "`{name}` is a parameter of `{}`, and its value is not known",
            function.name
        );
        let error = Diagnostic::invalid(Span::NONE, message)
            .with_help("give it a default, or call the function");
        let error = error.with_setting(tirlab_source::Setting::Define);
        (
            String::new(),
            Value::Failed(error),
            ParameterOrigin::Missing,
        )
    };
    parser.state::<Factories>().in_force.push(Parameter {
        name: name.clone(),
        function: Some(function.name.as_str().into()),
        value: text,
        origin,
    });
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

/// A data type is taken to be float32, and a number to be symbolic.
fn assumption(
    parser: &mut Parser<'_>,
    name: &Name,
    annotation: Option<&str>,
) -> Option<(&'static str, Value)> {
    if name.to_lowercase().contains("dtype")
        || annotation.is_some_and(|it| it.ends_with("DataType"))
    {
        return Some(("float32", "float32".into()));
    }
    let is_flag = ["is_", "has_", "use_", "with_", "enable_"]
        .iter()
        .any(|prefix| name.starts_with(prefix));
    let dtype = match annotation {
        Some("float") => DType::F32,
        Some("int") => DType::I32,
        None if !is_flag
            && !NO_SIZES
                .iter()
                .any(|word| name.rsplit('_').next() == Some(word)) =>
        {
            DType::I32
        }
        _ => return None,
    };
    let symbol = Var::new(name.clone(), dtype);
    parser.state::<Factories>().symbols.push(symbol.clone());
    Some(("symbolic", symbol.expr().into()))
}

/// Gives each kernel a parameter for every symbolic number that it uses and that no buffer's shape binds.
pub(super) fn bind_symbols(parser: &mut Parser<'_>, module: &mut Module) {
    let symbols = &parser.state::<Factories>().symbols;
    if module.graph_functions().next().is_some() {
        return;
    }
    for (name, kernel) in module.clone().prim_funcs() {
        let mut used = kernel.symbols();
        kernel
            .body
            .walk_exprs(&mut |expr| used.extend(expr.as_var().cloned()));
        let extents = || kernel.buffers().flat_map(|buffer| buffer.layout_exprs());
        let is_bound = |symbol: &Var| extents().any(|extent| extent.as_var() == Some(symbol));
        let mut kernel = kernel.clone();
        for symbol in symbols
            .iter()
            .filter(|symbol| used.contains(symbol) && !is_bound(symbol))
        {
            Arc::make_mut(&mut kernel)
                .params
                .push(Param::Scalar(symbol.clone()));
        }
        module.set(name.clone(), tirlab_ir::Func::Prim(kernel));
    }
}

/// Tells which parameters were given no value, and what was taken for them.
pub(super) fn note_of(parameters: &[Parameter], span: Span) -> Option<Diagnostic> {
    let assumed: Vec<&Parameter> = parameters
        .iter()
        .filter(|it| it.origin == ParameterOrigin::Assumed)
        .collect();
    let function = assumed.first()?.function.as_ref()?;
    let taken = tirlab_ir::join(
        assumed
            .iter()
            .map(|it| format!("`{}` is {}", it.name, it.value)),
    );
    let message = format!("nothing gives `{function}` its arguments, so {taken}");
    Some(Diagnostic::warning(span, message).with_setting(tirlab_source::Setting::Define))
}
