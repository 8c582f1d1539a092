//! `te.create_schedule`, the methods that add a stage, and `tvm.lower`.

use std::cell::RefCell;

use tirlab_ir::tir::{Buffer, Param};
use tirlab_ir::{Module, Name};
use tirlab_schedule::Step;
use tirlab_source::{Result, Span, bail, unsupported};

use super::compute::name_or;
use super::kernel::{parameters, spend_on};
use super::stage::{axis_of, stage_value};
use super::state;
use super::tensor::{key_of, outputs_value, tensor_of};
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value, program};
use crate::te::{Graph, Schedule};

const SCHEDULE: &str = "te.Schedule";

/// A schedule, with what it was after each primitive. The kernel's parameters are not known until it is lowered.
pub(super) struct History {
    first: Schedule,
    steps: Vec<(Name, Span, Schedule)>,
    /// The last result of lowering, which `tvm.lower` and `tvm.build` often both ask for.
    lowered: Option<(usize, Vec<Param>, Value)>,
}

impl History {
    pub(super) fn current(&self) -> &Schedule {
        self.steps
            .last()
            .map_or(&self.first, |(.., schedule)| schedule)
    }
}

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_function(
        "te.create_schedule",
        "A schedule for these operations.",
        |parser, call| {
            let [outputs] = call.bind(1, ["ops"])?;
            create_schedule(parser, &outputs)
        },
    );
    dialects.register_operator(SCHEDULE, Operator::Index, 0, |_, _, operands, _| {
        stage(&operands[0], &key_of(&operands[1])?)
    });
    dialects.register_operator(SCHEDULE, Operator::Attribute, 0, |_, _, operands, span| {
        let name = operands[1].string()?;
        if &*name != "stages" {
            unsupported!(span, "`{name}` of a `te` schedule");
        }
        let keys: Vec<_> = history(&operands[0])?
            .borrow()
            .current()
            .stages()
            .map(|it| it.operation.key().clone())
            .collect();
        Ok(Value::tuple(
            keys.iter()
                .map(|key| stage(&operands[0], key))
                .collect::<Result<Vec<_>>>()?,
        ))
    });
    dialects.register_method(SCHEDULE, "cache_read", |parser, call| {
        let [schedule, tensor, scope, readers] =
            call.bind(4, ["self", "tensor", "scope", "readers"])?;
        let readers = readers
            .one_or_items()
            .iter()
            .map(key_of)
            .collect::<Result<Vec<_>>>()?;
        apply(parser, &schedule, &call, |schedule, graph| {
            Ok(outputs_value(&*schedule.cache_read(
                graph,
                &tensor_of(&tensor)?,
                &scope.string()?,
                &readers,
                call.span,
            )?))
        })
    });
    dialects.register_method(SCHEDULE, "cache_write", |parser, call| {
        let [schedule, tensors, scope] = call.bind(3, ["self", "tensor", "scope"])?;
        let Some(tensor) = tensors.one_or_items().into_iter().next() else {
            return Err(tensors.expected("a tensor"));
        };
        apply(parser, &schedule, &call, |schedule, graph| {
            let cache =
                schedule.cache_write(graph, &tensor_of(&tensor)?, &scope.string()?, call.span)?;
            Ok(match (&tensors.value, outputs_value(&cache)) {
                (Value::Tuple(_), only) if cache.outputs.len() == 1 => Value::tuple([only]),
                (_, outputs) => outputs,
            })
        })
    });
    dialects.register_method(SCHEDULE, "rfactor", |parser, call| {
        let [schedule, tensor, axis, position] =
            call.bind(3, ["self", "tensor", "axis", "factor_axis"])?;
        let position = position.given().map_or(Ok(0), Operand::int)?;
        apply(parser, &schedule, &call, |schedule, graph| {
            Ok(outputs_value(&*schedule.rfactor(
                graph,
                &tensor_of(&tensor)?,
                &axis_of(&axis)?,
                position,
                call.span,
            )?))
        })
    });
    dialects.register_query(SCHEDULE, "normalize", |_, call| {
        Ok(call.positional[0].value.clone())
    });
    dialects.register_query(SCHEDULE, "lower", lower);
    dialects.register_query(SCHEDULE, "__program__", |parser, call| {
        let history = history(&call.positional[0])?.borrow();
        let params = state(parser).graph.interface(&history.current().outputs)?;
        offer(parser, &history, &"main".into(), &params, call.span)
    });
}

fn create_schedule(parser: &mut Parser<'_>, outputs: &Operand) -> Result<Value> {
    let keys = outputs
        .one_or_items()
        .iter()
        .map(key_of)
        .collect::<Result<Vec<_>>>()?;
    let first = Schedule::new(&state(parser).graph, &keys)?;
    parser.spend(first.stages().len(), outputs.span)?;
    let history = History {
        first,
        steps: Vec::new(),
        lowered: None,
    };
    let schedule = parser.mutable(SCHEDULE, RefCell::new(history));
    program::note_unfinished(parser, outputs.with(schedule.clone()));
    Ok(schedule)
}

pub(super) fn history(schedule: &Operand) -> Result<&RefCell<History>> {
    schedule
        .value
        .as_object()
        .ok_or_else(|| schedule.expected("a schedule from `te.create_schedule`"))
}

/// `schedule[tensor]`.
pub(super) fn stage(schedule: &Operand, tensor: &Buffer) -> Result<Value> {
    let key = history(schedule)?
        .borrow()
        .current()
        .stage(tensor)?
        .operation
        .key()
        .clone();
    stage_value(schedule, key)
}

/// Makes a step of `call`, if `change` succeeds.
pub(super) fn apply(
    parser: &mut Parser<'_>,
    schedule: &Operand,
    call: &Arguments,
    change: impl FnOnce(&mut Schedule, &mut Graph) -> Result<Value>,
) -> Result<Value> {
    let history = history(schedule)?;
    let mut next = history.borrow().current().clone();
    parser.spend(next.stages().len(), call.span)?;
    let result = change(&mut next, &mut state(parser).graph)?;
    history
        .borrow_mut()
        .steps
        .push((call.name.clone(), call.span, next));
    Ok(result)
}

/// `tvm.lower(schedule, args)` and `tvm.build(schedule, args)`. A target changes nothing here.
fn lower(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let name = call.take("name");
    let name = name
        .as_ref()
        .map_or(Ok("main".into()), |name| name_or(name, "main"))?;
    if let Some(binds) = call.take("binds") {
        unsupported!(
            binds.span,
            "`binds`, which gives a tensor a buffer of one's own,"
        );
    }
    let Some(args) = call
        .take("args")
        .or_else(|| call.positional.get(1).cloned())
    else {
        bail!(
            call.span,
            "a `te` schedule needs the list of its kernel's arguments"
        );
    };
    let (schedule, params) = (&call.positional[0], parameters(&args)?);
    let mut history = history(schedule)?.borrow_mut();
    let earlier = history
        .lowered
        .take()
        .filter(|(_, known, _)| are_same(known, &params));
    if let Some((steps, _, value)) = &earlier
        && *steps == history.steps.len()
    {
        history.lowered = earlier.clone();
        return Ok(value.clone());
    }
    let value = offer(parser, &history, &name, &params, call.span)?;
    if let Some((_, _, earlier)) = &earlier {
        program::supersede(parser, earlier, &value)?;
    }
    history.lowered = Some((history.steps.len(), params, value.clone()));
    Ok(value)
}

fn are_same(a: &[Param], b: &[Param]) -> bool {
    let is_same = |pair| match pair {
        (Param::Buffer(a), Param::Buffer(b)) => a == b,
        (Param::Scalar(a), Param::Scalar(b)) => a == b,
        _ => false,
    };
    a.len() == b.len() && a.iter().cloned().zip(b.iter().cloned()).all(is_same)
}

/// The program whose steps are the schedule's.
fn offer(
    parser: &mut Parser<'_>,
    history: &History,
    name: &Name,
    params: &[Param],
    span: Span,
) -> Result<Value> {
    let lower = |parser: &mut Parser<'_>, schedule: &Schedule| -> Result<Module> {
        let kernel = schedule.lower(params.to_vec(), span)?;
        spend_on(parser, &kernel)?;
        let mut module = Module::default();
        module.set(name.clone(), kernel);
        program::bind_symbols(parser, &mut module);
        // The script's formulas may use a variable or an axis that nothing binds.
        tirlab_ir::verify(&module).into_result()?;
        Ok(module)
    };
    let last = lower(parser, history.current())?;
    // A schedule need only be sound when it is finished. A step at which it is not shows no change.
    let first = lower(parser, &history.first).unwrap_or_else(|_| last.clone());
    let mut steps: Vec<Step> = Vec::new();
    for (primitive, at, schedule) in &history.steps {
        parser.spend(schedule.stages().len(), *at)?;
        let module = lower(parser, schedule)
            .unwrap_or_else(|_| steps.last().map_or(&first, |it| &it.module).clone());
        let text = parser.text.get(at.range()).unwrap_or_default();
        steps.push(Step {
            name: primitive.clone(),
            text: text.into(),
            span: *at,
            module,
        });
    }
    if let Some(step) = steps.last_mut() {
        step.module = last;
    }
    let module = program::module(parser, name, first, span);
    program::with_steps(parser, &module, steps)
}
