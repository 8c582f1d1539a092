//! Passes as values. Applying one runs nothing: it adds a step to the module's history.

use super::history::{Action, history};
use super::modules::{module_value, subject};
use crate::script::closure::Closure;
use crate::script::dispatch::{Function, Passing};
use crate::script::heap::depending_on;
use crate::script::{Arguments, Dialects, FunctionHandler, Operand, Parser, Value, python, tir};
use tirlab_ir::{Attr, Attrs, Name, PassCall};
use tirlab_source::{Result, Span, unsupported};

const PASS: &str = "Pass";
/// A class under `@module_pass`, whose instances are passes.
const PASS_CLASS: &str = "pass class";
const CONTEXT: &str = "PassContext";

/// The modules that hold passes, as the evaluator names them and as TVM does.
const NAMESPACES: [(&str, &str); 12] = [
    ("R.transform", "relax.transform."),
    ("T.transform", "tir.transform."),
    ("s_tir.transform", "s_tir.transform."),
    ("tvm.s_tir.transform", "s_tir.transform."),
    ("relay.transform", "relay.transform."),
    ("tvm.relay.transform", "relay.transform."),
    ("I.transform", "transform."),
    ("tvm.transform", "transform."),
    ("transform", ""),
    ("tvm.dlight", "dlight."),
    ("tvm.s_tir.dlight", "dlight."),
    ("dl", "dlight."),
];

/// What `relax.get_pipeline("zero")` runs, but for `AnnotateTIROpPattern`: `FuseOps` needs no annotations here.
const ZERO_PIPELINE: [&str; 4] = ["LegalizeOps", "FoldConstant", "FuseOps", "FuseTIR"];

struct Pass {
    calls: Vec<PassCall>,
    /// Whether it is a `Sequential`, which leaves out the passes that its context disables.
    is_sequence: bool,
}

#[derive(Clone, Default)]
struct Context {
    disabled: Vec<Name>,
    config: Attrs,
}

/// The `PassContext`s that have been entered.
#[derive(Default)]
struct Contexts(Vec<Context>);

pub(super) fn register(dialects: &mut Dialects) {
    let open = |handler: FunctionHandler| Function::new(Passing::Unknown, handler);
    for (namespace, _) in NAMESPACES {
        dialects.define_namespace(namespace, Some(open(construct)));
    }
    dialects.define_function("Sequential", open(sequential));
    dialects.define_function(CONTEXT, open(context));
    for name in [
        "get_pipeline",
        "R.get_pipeline",
        "R.pipeline.get_pipeline",
        "R.pipeline.zero_pipeline",
    ] {
        dialects.define_function(name, open(pipeline));
    }
    dialects.define_method(PASS, "__call__", open(apply));
    dialects.define_method(
        PASS_CLASS,
        "__call__",
        open(|_, call| {
            let pass = call.positional[0].value.as_object::<PassCall>().cloned();
            Ok(single(
                pass.ok_or_else(|| call.positional[0].expected("a pass"))?,
            ))
        }),
    );
    dialects.register_query(CONTEXT, "__enter__", |parser, call| {
        let context = call.positional[0].value.as_object::<Context>().cloned();
        parser.state::<Contexts>().0.extend(context);
        Ok(call.positional[0].value.clone())
    });
    dialects.register_query(CONTEXT, "__exit__", |parser, _| {
        parser.state::<Contexts>().0.pop();
        Ok(Value::None)
    });
}

fn single(call: PassCall) -> Value {
    let pass = Pass {
        calls: vec![call],
        is_sequence: false,
    };
    Value::object(PASS, pass)
}

fn sequence(calls: Vec<PassCall>) -> Value {
    let is_sequence = true;
    Value::object(PASS, Pass { calls, is_sequence })
}

/// A call of anything in a `transform` module.
fn construct(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let name = call.name().rsplit('.').next().unwrap_or_default();
    let namespace = NAMESPACES
        .iter()
        .find(|(own, _)| call.name().starts_with(own));
    let namespace = namespace.map_or("", |(_, namespace)| namespace);
    match name {
        "Sequential" => return sequential(parser, call),
        CONTEXT => return context(parser, call),
        "module_pass" | "function_pass" | "prim_func_pass" | "dataflowblock_pass" => {
            return Ok(written_in_python(&call));
        }
        _ if namespace == "dlight." && name != "ApplyDefaultSchedule" => {
            return Err(parser.unknown_function(&call));
        }
        _ if !name.starts_with(char::is_uppercase) => return Err(parser.unknown_function(&call)),
        _ => {}
    }
    let mut pass = PassCall::new(format!("{namespace}{name}"), call.span);
    for operand in &call.positional {
        pass.args.push(argument(parser, operand));
    }
    for (keyword, operand) in &call.keywords {
        pass.keywords.set(keyword, argument(parser, operand));
    }
    Ok(single(pass))
}

/// What is unknown, or is no constant, is kept as its text. The pass then says whether it can do without it.
fn argument(parser: &mut Parser<'_>, operand: &Operand) -> Attr {
    let converted = match operand.value.as_object::<Closure>() {
        Some(_) => tir::index_map(parser, operand),
        None => parser.freeze(operand).and_then(|frozen| frozen.attr()),
    };
    converted.unwrap_or_else(|_| {
        Attr::Verbatim(
            parser
                .text
                .get(operand.span.range())
                .unwrap_or_default()
                .into(),
        )
    })
}

/// `@module_pass(…)`. tirlab does not run such a pass, but must know where the script applies it.
fn written_in_python(call: &Arguments) -> Value {
    let Some(decorated) = call.positional.first() else {
        return Value::Path(call.name.clone());
    };
    let named = |name: &str| PassCall::new(format!("python.{name}"), call.span);
    match (
        python::class_name(&decorated.value),
        decorated.value.as_object::<Closure>(),
    ) {
        (Some((name, _)), _) => Value::object(PASS_CLASS, named(name)),
        (_, Some(function)) => single(named(function.name())),
        _ => single(named("unknown")),
    }
}

fn sequential(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [passes, ..] = call.bind(0, ["passes", "opt_level", "name", "required", "traceable"])?;
    let mut calls = Vec::new();
    for item in passes
        .given()
        .map_or(Ok(Vec::new()), |passes| parser.iterate(passes))?
    {
        match (item.value.as_object::<Pass>(), item.check_known()) {
            (Some(pass), _) => {
                parser.afford(pass.calls.len(), call.span)?;
                calls.extend(pass.calls.iter().cloned());
            }
            (None, Err(cause)) => calls.push(unknown_pass(parser, cause.span())),
            (None, Ok(())) => return Err(item.expected("a pass")),
        }
    }
    Ok(sequence(calls))
}

/// Stands for a pass that the script gets from somewhere unknown, so that it is not left out unnoticed.
fn unknown_pass(parser: &Parser<'_>, span: Span) -> PassCall {
    let text = parser.text.get(span.range()).unwrap_or_default();
    let name = text.split('(').next().unwrap_or_default();
    PassCall::new(name.rsplit('.').next().unwrap_or_default(), span)
}

fn pipeline(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let name = call
        .operands()
        .next()
        .filter(|_| call.name().ends_with("get_pipeline"));
    let name = name.map_or(Ok("zero".into()), Operand::string)?;
    if &*name != "zero" {
        unsupported!(call.span, "the pipeline {name:?}");
    }
    let pass = |name| PassCall::new(format!("relax.transform.{name}"), call.span);
    Ok(sequence(ZERO_PIPELINE.into_iter().map(pass).collect()))
}

fn context(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    call.keywords
        .retain(|(name, _)| matches!(&**name, "disabled_pass" | "config"));
    let [_, _, disabled, _, config] = call.bind(
        0,
        [
            "opt_level",
            "required_pass",
            "disabled_pass",
            "instruments",
            "config",
        ],
    )?;
    let mut context = Context::default();
    for name in disabled
        .given()
        .map_or(Ok(Vec::new()), |names| parser.iterate(names))?
    {
        context.disabled.push(name.string()?);
    }
    for (key, value) in config
        .given()
        .map_or(Ok(Vec::new()), |it| python::entries(parser, it))?
    {
        let value = argument(parser, &config.with(value));
        context.config.set(&config.with(key).string()?, value);
    }
    Ok(Value::object(CONTEXT, context))
}

fn apply(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [pass, module] = call.bind(2, ["self", "mod"])?;
    let pass = pass
        .value
        .as_object::<Pass>()
        .ok_or_else(|| pass.expected("a pass"))?;
    let mut version = subject(parser, &module)?;
    let context = parser
        .state::<Contexts>()
        .0
        .last()
        .cloned()
        .unwrap_or_default();
    let condition = module
        .value
        .cell()
        .and_then(|cell| parser.heap.condition_since(cell));
    let doubt = condition.map(|cause| depending_on(cause, call.span, "a pass"));
    // Each step will be a stage, which costs far more than a step of Python.
    parser.afford(pass.calls.len().saturating_mul(200), call.span)?;
    for applied in &pass.calls {
        let last = |name: &Name| name.rsplit('.').next().map(str::to_owned);
        if pass.is_sequence
            && context
                .disabled
                .iter()
                .any(|name| last(name) == last(&applied.name))
        {
            continue;
        }
        let applied = PassCall {
            config: context.config.clone(),
            ..applied.clone()
        };
        let history = history(parser);
        version = history.extend(&version, Action::Pass(applied), None);
        if let Some(step) = history.steps.last_mut() {
            step.doubt = doubt.clone();
        }
    }
    Ok(module_value(parser, version))
}
