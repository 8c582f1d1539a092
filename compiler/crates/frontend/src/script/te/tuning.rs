//! The entry points of AutoTVM and the auto-scheduler. Nothing is searched: a script gets the program to be tuned.

use std::cell::RefCell;

use tirlab_ir::{Map, Name};
use tirlab_source::{Diagnostic, Result, bail};

use super::kernel::{parameters, prim_func};
use super::schedule::stage;
use super::tensor::key_of;
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value, program};

const CONFIG: &str = "autotvm.ConfigSpace";
const CHOICE: &str = "autotvm.Entity";

/// What a knob is set to: its first candidate, or a split that leaves the whole axis to the outermost loop.
#[derive(Clone)]
enum Choice {
    Value(Value),
    Split(usize),
}

/// More parts than any template splits an axis into.
const MOST_PARTS: i64 = 16;

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_alias("tvm.auto_scheduler", "auto_scheduler");
    dialects.register_alias("tvm.autotvm", "autotvm");
    let help = "Registers a function for a tuner, and gives it back.";
    dialects.register_function("auto_scheduler.register_workload", help, register_function);
    dialects.register_function("autotvm.template", help, register_function);
    dialects.register_function(
        "auto_scheduler.SearchTask",
        "The program that a function of sizes builds.",
        |parser, call| {
            let find = |position: usize, name: &str| {
                let keyword = call.keywords.iter().find(|(keyword, _)| &**keyword == name);
                call.positional
                    .get(position)
                    .or(keyword.map(|(_, operand)| operand))
            };
            let Some(function) = find(0, "func") else {
                bail!(call.span, "`SearchTask` needs `func`")
            };
            let args = find(1, "args").map_or(Ok(Vec::new()), Operand::items)?;
            let tensors = Operand::new(
                parser.call(function, Arguments::new(args, call.span))?,
                function.span,
            );
            let kernel = prim_func(parser, parameters(&tensors)?, call.span)?;
            program::function(parser, "main", kernel.into(), call.span);
            Err(Diagnostic::unsupported(
                call.span,
                "running TVM's auto-scheduler",
            ))
        },
    );
    dialects.register_function(
        "autotvm.get_config",
        "The knobs of a template.",
        |parser, call| {
            parser.report(Diagnostic::warning(
                call.span,
                "nothing is tuned, so each knob has its first value",
            ));
            Ok(parser.mutable(CONFIG, RefCell::new(Map::<Name, Choice>::default())))
        },
    );
    dialects.register_method(CONFIG, "define_knob", |_, call| {
        let [_, _, candidates] = call.bind(3, ["self", "name", "candidate"])?;
        let first = candidates
            .items()?
            .into_iter()
            .next()
            .ok_or_else(|| candidates.expected("a candidate"))?;
        define(&call, Choice::Value(first.value))
    });
    dialects.register_method(CONFIG, "define_split", |_, mut call| {
        let count = call
            .take("num_outputs")
            .map_or(Ok(2), |count| count.int())?;
        if !(1..=MOST_PARTS).contains(&count) {
            bail!(
                call.span,
                "an axis is split into 1 to {MOST_PARTS} parts, got {count}"
            );
        }
        define(&call, Choice::Split(count as usize))
    });
    dialects.register_query(CONFIG, "add_flop", |_, _| Ok(Value::None));
    dialects.register_operator(CONFIG, Operator::Index, 0, |_, _, operands, _| {
        let choice = knobs(&operands[0])?
            .borrow()
            .get(&operands[1].string()?)
            .cloned();
        Ok(Value::object(
            CHOICE,
            choice.ok_or_else(|| operands[1].expected("the name of a knob"))?,
        ))
    });
    dialects.register_operator(
        CHOICE,
        Operator::Attribute,
        0,
        |_, _, operands, span| match (operands[0].value.as_object(), &*operands[1].string()?) {
            (Some(Choice::Value(value)), "val") => Ok(value.clone()),
            (Some(Choice::Split(count)), "size") => Ok(Value::tuple(
                (0..*count).map(|part| Value::Int(if part == 0 { -1 } else { 1 })),
            )),
            (_, name) => bail!(span, "this knob has no `{name}`"),
        },
    );
    dialects.register_method(CHOICE, "apply", apply_split);
}

/// Serves as a decorator, and as the call that makes one from a name.
fn register_function(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    match call.positional.last().map(|last| &last.value) {
        Some(Value::Str(_)) | None => Ok(Value::Path(call.name.clone())),
        Some(function) => Ok(function.clone()),
    }
}

fn knobs(config: &Operand) -> Result<&RefCell<Map<Name, Choice>>> {
    config
        .value
        .as_object()
        .ok_or_else(|| config.expected("`autotvm.get_config()`"))
}

fn define(call: &Arguments, choice: Choice) -> Result<Value> {
    let [config, name, ..] = &call.positional[..] else {
        bail!(call.span, "a knob needs a name")
    };
    knobs(config)?.borrow_mut().insert(name.string()?, choice);
    Ok(Value::None)
}

/// `cfg["tile"].apply(s, C, axis)`.
fn apply_split(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [choice, schedule, tensor, mut axis] = call.bind(4, ["self", "sch", "op", "axis"])?;
    let Some(Choice::Split(count)) = choice.value.as_object() else {
        return Err(choice.expected("a split"));
    };
    let stage = stage(&schedule, &key_of(&tensor)?)?;
    let split = Operand::new(
        Value::Method([stage, "split".into()].into_iter().collect()),
        call.span,
    );
    let mut parts = Vec::new();
    for _ in 1..*count {
        let arguments = Arguments::new(vec![axis, Operand::new(1i64, call.span)], call.span);
        let mut pair = Operand::new(parser.call(&split, arguments)?, call.span).items()?;
        axis = pair.remove(1);
        parts.push(pair.remove(0).value);
    }
    parts.push(axis.value);
    Ok(Value::tuple(parts))
}
