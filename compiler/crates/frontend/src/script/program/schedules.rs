//! `tir.Schedule` as a value. Each call is applied at once, so that the script can use its result, and is recorded.

use std::cell::RefCell;

use super::history::{Action, Version, history, stand_in, whole_module};
use super::modules::{module_value, subject, take_function};
use crate::script::closure::Closure;
use crate::script::dispatch::{Function, Passing};
use crate::script::scope::ScopeId;
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value};
use tirlab_ir::tir::{Expr, IterKind, PrimFunc};
use tirlab_ir::{Attr, Name};
use tirlab_schedule::{Argument, Call, IndexMap, Instruction, Replay};
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

const SCHEDULE: &str = "Schedule";
const HANDLE: &str = "loop or block";
/// A schedule and the name of a method, which the replay knows or refuses.
const PRIMITIVE: &str = "primitive";
const NODE: &str = "IR node";

/// A function with `*indices` is tried with up to this many, which no buffer of a real kernel exceeds.
const MOST_INDICES: usize = 12;

struct Session {
    start: Version,
    /// The history's clock when it was opened.
    order: usize,
    replay: Replay,
    instructions: Vec<Instruction>,
    /// How many of them it takes to reach the last that changed the module.
    changes: usize,
    /// The version that the first so many instructions give.
    recorded: (usize, Version),
    /// How many of the script's intrinsics it has been told of.
    intrinsics: usize,
}

struct Handle {
    schedule: Option<usize>,
    position: usize,
}

/// What `sch.get` gives: a few attributes of a loop or a block.
struct Node(Vec<(&'static str, Value)>);

#[derive(Default)]
struct Schedules {
    all: Vec<Value>,
    intrinsics: Vec<Instruction>,
}

pub(super) fn register(dialects: &mut Dialects) {
    for name in [SCHEDULE, "TensorIntrin"] {
        dialects.register_anywhere(name);
    }
    dialects.define_function(SCHEDULE, Function::new(Passing::Unknown, construct));
    dialects.define_function(
        "TensorIntrin.register",
        Function::new(Passing::Frozen, register_intrinsic),
    );
    for module in [
        "T.IndexMap",
        "IndexMap",
        "s_tir.IndexMap",
        "tvm.s_tir.IndexMap",
    ] {
        let from_function = Function::new(Passing::Frozen, |_, call| {
            let [function, ..] = call.bind(
                1,
                [
                    "mapping_function",
                    "ndim",
                    "inverse_index_map",
                    "index_dtype",
                ],
            )?;
            Ok(function.value)
        });
        dialects.define_member(module, "from_func", from_function);
    }
    dialects.register_operator(SCHEDULE, Operator::Attribute, 0, attribute);
    dialects.define_method(
        SCHEDULE,
        "show",
        Function::new(Passing::Unknown, |_, _| Ok(Value::None)),
    );
    dialects.register_query(SCHEDULE, "get", get);
    dialects.define_method(
        PRIMITIVE,
        "__call__",
        Function::new(Passing::Unknown, call_primitive),
    );
    dialects.register_operator(NODE, Operator::Attribute, 0, |_, _, operands, span| {
        let name = operands[1].string()?;
        let fields = operands[0]
            .value
            .as_object::<Node>()
            .map_or(&[][..], |node| &node.0);
        match fields.iter().find(|(known, _)| *known == &*name) {
            Some((_, value)) => Ok(value.clone()),
            None => unsupported!(span, "the attribute `{name}` of a loop or a block"),
        }
    });
    dialects.register_resolver(undefined_schedule);
}

fn session(operand: &Operand) -> Result<&RefCell<Session>> {
    operand
        .value
        .as_object()
        .ok_or_else(|| operand.expected("a schedule"))
}

fn construct(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    call.ignore(&["seed", "debug_mask", "error_render_level", "enable_check"]);
    let [module] = call.bind(1, ["mod"])?;
    let mut version = subject(parser, &module)?;
    if let (Some(view), None) = (&mut version.view, module.value.cell()) {
        view.alias = "main".into();
    }
    open(parser, version, call.span)
}

/// A new schedule of `start`.
pub(super) fn open(parser: &mut Parser<'_>, start: Version, span: Span) -> Result<Value> {
    let whole = whole_module(parser, &start, span);
    history(parser).clock += 1;
    let mut session = Session {
        order: history(parser).clock,
        replay: Replay::new(whole.clone().unwrap_or_default()),
        instructions: Vec::new(),
        changes: 0,
        recorded: (0, start.clone()),
        intrinsics: 0,
        start,
    };
    let kernel = session.start.view.as_ref().map(|view| view.name.clone());
    let is_kernel = |name: &Name| {
        session
            .replay
            .module()
            .get(name)
            .is_some_and(|it| it.as_prim().is_some())
    };
    if let Some(kernel) = kernel.filter(is_kernel) {
        session.run(Instruction::Call(Call {
            name: "work_on".into(),
            arguments: vec![Argument::Literal(Attr::Str(kernel))],
            keywords: Vec::new(),
            text: "".into(),
            span,
        }))?;
    }
    let schedule = parser.mutable(SCHEDULE, RefCell::new(session));
    parser.state::<Schedules>().all.push(schedule.clone());
    if let (Err(cause), Some(cell)) = (&whole, schedule.cell()) {
        parser.heap.spoil(cell, cause);
    }
    Ok(schedule)
}

/// The lines of a printed trace call an `sch` that nothing defines.
fn undefined_schedule(parser: &mut Parser<'_>, name: &str, span: Span) -> Option<Result<Value>> {
    if name != "sch" || parser.is_strict || parser.calls > 0 {
        return None;
    }
    let schedule = stand_in(parser, span)
        .transpose()?
        .and_then(|version| open(parser, version, span));
    if let Ok(schedule) = &schedule {
        parser
            .variables
            .define_in(ScopeId::GLOBAL, name.into(), schedule.clone());
        parser.state::<Implied>().0 = schedule.identity();
    }
    Some(schedule)
}

/// The identity of the `sch` that nothing defines.
#[derive(Default)]
struct Implied(Option<usize>);

/// Called before each program that is written: an `sch` that nothing defined belongs to the programs before it.
pub(super) fn forget_implied(parser: &mut Parser<'_>) {
    let implied = parser.state::<Implied>().0.take();
    if implied.is_some() && parser.variables.get("sch").and_then(Value::identity) == implied {
        parser.variables.remove_global("sch");
    }
}

impl Session {
    fn run(&mut self, instruction: Instruction) -> Result<Argument> {
        let (result, step) = self.replay.run(&instruction)?;
        self.instructions.push(instruction);
        if step.is_some() {
            self.changes = self.instructions.len();
        }
        Ok(result)
    }

    /// Its module as it is now, as a step of the history.
    fn version(&mut self, parser: &mut Parser<'_>) -> Version {
        if self.recorded.0 < self.changes {
            let history = history(parser);
            if let (1.., Some(step)) = (self.recorded.0, self.recorded.1.step) {
                history.steps[step].is_outgrown = true;
            }
            let action = Action::Schedule(self.instructions[..self.changes].to_vec());
            let version = history.extend(&self.start, action, Some(self.replay.module().clone()));
            if let Some(step) = history.steps.last_mut() {
                step.order = self.order;
            }
            self.recorded = (self.changes, version);
        }
        self.recorded.1.clone()
    }
}

/// Records each schedule that has been opened since the last call, with the reason if it could not be followed to its end.
pub(super) fn close_all(parser: &mut Parser<'_>) {
    for schedule in std::mem::take(&mut parser.state::<Schedules>().all) {
        let Some(session) = schedule.as_object::<RefCell<Session>>() else {
            continue;
        };
        let mut session = session.borrow_mut();
        if let Some(Err(cause)) = schedule.cell().map(|cell| cell.check()) {
            session.instructions.push(Instruction::Failure(cause));
            session.changes = session.instructions.len();
        }
        session.version(parser);
    }
}

/// Makes a schedule unknown because a line that calls it, at `span`, is not Python.
pub(super) fn note_broken_line(parser: &mut Parser<'_>, span: Span, line: &str) {
    let Some((head, _)) = line.split_once('(') else {
        return;
    };
    let callee = head.rsplit('=').next().unwrap_or_default().trim();
    let schedule = callee
        .split_once('.')
        .and_then(|(name, _)| parser.variables.get(name));
    if let Some(schedule) = schedule
        .filter(|value| value.type_name() == SCHEDULE)
        .cloned()
    {
        let cause = Diagnostic::invalid(span, "this line of the schedule is not valid Python");
        parser.escape(&schedule, &cause);
    }
}

fn attribute(
    parser: &mut Parser<'_>,
    _: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Value> {
    let name = operands[1].string()?;
    Ok(match &*name {
        "mod" => {
            let mut session = session(&operands[0])?.borrow_mut();
            parser.spend(
                (session.changes - session.recorded.0).min(1) * session.changes / 8,
                span,
            )?;
            let version = session.version(parser);
            module_value(parser, version)
        }
        // Scripts only look at these, as they would at any other part of TVM that is not followed.
        "trace" | "state" | "get_sref" | "fork_seed" | "func_working_on" => {
            Value::Path(format!("tvm.s_tir.schedule.{name}").into())
        }
        _ => Value::object(PRIMITIVE, (operands[0].clone(), name)),
    })
}

fn call_primitive(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let primitive = call.positional.remove(0);
    let Some((schedule, name)) = primitive.value.as_object::<(Operand, Name)>() else {
        return Err(primitive.expected("a method of a schedule"));
    };
    let cell = schedule
        .value
        .cell()
        .ok_or_else(|| schedule.expected("a schedule"))?;
    cell.check()?;
    call.name = name.clone();
    if &**name == "annotate" && skips_imported_code(parser, &call) {
        return Ok(Value::None);
    }
    let is_query = name.starts_with("get_");
    if !is_query {
        parser.heap.change(cell, call.span)?;
    }
    let span = call.span;
    let result = match recorded_call(parser, schedule, call) {
        Err(cause) if is_query => return Err(cause),
        call => call.and_then(|call| run(parser, schedule, call)),
    };
    result
        .map_err(|error| error.or_at(span))
        .inspect_err(|cause| parser.heap.spoil(cell, cause))
}

/// Whether `call` is a pragma that links in code which is not known, such as a C compiler's output.
///
/// It is left out with a warning. The calls of that code stay in the kernel, and cannot run.
pub(in crate::script) fn skips_imported_code(parser: &mut Parser<'_>, call: &Arguments) -> bool {
    let imports = |key: &Operand| matches!(&key.value, Value::Str(key) if key.trim_start_matches("pragma_").starts_with("import_"));
    let is_unknown = call
        .operands()
        .last()
        .is_some_and(|code| code.check_known().is_err());
    let is_skipped = is_unknown && call.operands().any(imports);
    if is_skipped {
        let message = "the code that this imports is not known, so the pragma is left out";
        parser.report(Diagnostic::warning(call.span, message));
    }
    is_skipped
}

fn run(parser: &mut Parser<'_>, schedule: &Operand, call: Call) -> Result<Value> {
    let mut session = session(schedule)?.borrow_mut();
    if &*call.name == "tensorize" {
        let intrinsics = &parser.state::<Schedules>().intrinsics;
        for intrinsic in &intrinsics[session.intrinsics..] {
            session.run(intrinsic.clone())?;
        }
        session.intrinsics = intrinsics.len();
    }
    let result = session.run(Instruction::Call(call))?;
    Ok(value_of(parser, schedule, result))
}

fn recorded_call(parser: &mut Parser<'_>, schedule: &Operand, call: Arguments) -> Result<Call> {
    let call = parser.prepare(Passing::Frozen, call)?;
    let names_function = |position| match call.name() {
        "work_on" => position == 0,
        name => position == 1 && matches!(name, "get_block" | "get_sblock"),
    };
    let gives_ranges = call.name() == "annotate_buffer_access";
    let mut convert = |operand: &Operand, is_function: bool| match &operand.value {
        Value::Str(name) if is_function => {
            let name = session(schedule)?.borrow().start.own_name(name.clone());
            Ok(Argument::Literal(Attr::Str(name)))
        }
        value if gives_ranges && let Some(function) = value.as_object::<Closure>() => {
            index_maps(parser, function, operand, bounds).map(Argument::Function)
        }
        _ => argument(parser, schedule, operand),
    };
    let (mut arguments, mut keywords) = (Vec::new(), Vec::new());
    for (position, operand) in call.positional.iter().enumerate() {
        arguments.push(convert(operand, names_function(position))?);
    }
    for (name, operand) in &call.keywords {
        keywords.push((name.clone(), convert(operand, &**name == "func_name")?));
    }
    let text = parser.text.get(call.span.range()).unwrap_or_default();
    Ok(Call {
        name: call.name.clone(),
        arguments,
        keywords,
        text: text.split_whitespace().collect::<Vec<_>>().join(" ").into(),
        span: call.span,
    })
}

fn argument(parser: &mut Parser<'_>, schedule: &Operand, operand: &Operand) -> Result<Argument> {
    Ok(match &operand.value {
        Value::Tuple(_) => {
            let items = operand.items()?;
            let items = items.iter().map(|item| argument(parser, schedule, item));
            Argument::List(items.collect::<Result<_>>()?)
        }
        value if let Some(handle) = value.as_object::<Handle>() => {
            if handle.schedule != schedule.value.identity() {
                bail!(
                    operand.span,
                    "this loop or block belongs to another schedule"
                );
            }
            Argument::Handle(handle.position)
        }
        value if let Some(function) = value.as_object::<Closure>() => {
            Argument::Function(index_maps(parser, function, operand, indices)?)
        }
        Value::Expr(expr) if let Some(value) = expr.as_scalar() => {
            Argument::Literal(match expr.dtype() {
                dtype if dtype.is_float() => Attr::Float(value.to_f64(dtype)),
                dtype if dtype.is_bool() => Attr::Bool(value.to_i64() != 0),
                _ => Attr::Int(value.to_i64()),
            })
        }
        Value::Attr(_) if let Ok(value) = operand.int() => Argument::Literal(Attr::Int(value)),
        _ => Argument::Literal(operand.attr()?),
    })
}

fn indices(results: &[Operand]) -> Result<Vec<Expr>> {
    results.iter().map(Operand::expr).collect()
}

/// The start and the end of each result, which is a pair of those or one index.
fn bounds(results: &[Operand]) -> Result<Vec<Expr>> {
    let mut all = Vec::new();
    for result in results {
        match &indices(&result.one_or_items())?[..] {
            [index] => all.extend([index.clone(), index + 1]),
            [start, end] => all.extend([start.clone(), end.clone()]),
            _ => return Err(result.expected("an index, or a start and an end")),
        }
    }
    Ok(all)
}

fn index_maps(
    parser: &mut Parser<'_>,
    function: &Closure,
    callee: &Operand,
    read: fn(&[Operand]) -> Result<Vec<Expr>>,
) -> Result<Vec<IndexMap>> {
    let least = function.required_parameters();
    let most = if function.is_variadic() {
        least.max(MOST_INDICES)
    } else {
        least
    };
    let (mut maps, mut failure) = (Vec::new(), None);
    for rank in least..=most {
        let mut outcome = Ok(());
        let map = IndexMap::new(rank, |indices| {
            let indices = indices.iter().map(|index| callee.with(index.clone()));
            let results = parser.call(callee, Arguments::new(indices.collect(), callee.span));
            let results = results.and_then(|it| read(&callee.with(it).one_or_items()));
            results
                .map_err(|error| outcome = Err(error))
                .unwrap_or_default()
        });
        match outcome {
            Ok(()) => maps.push(map),
            Err(error) => failure = Some(error),
        }
    }
    match failure {
        Some(error) if maps.is_empty() => Err(error),
        _ => Ok(maps),
    }
}

fn value_of(parser: &mut Parser<'_>, schedule: &Operand, result: Argument) -> Value {
    match result {
        Argument::Handle(position) => {
            let schedule = schedule.value.identity();
            Value::object(HANDLE, Handle { schedule, position })
        }
        Argument::List(items) => {
            let items = items
                .into_iter()
                .map(|item| value_of(parser, schedule, item));
            let items = items.collect();
            parser.list(items)
        }
        Argument::Literal(Attr::None) | Argument::Function(_) => Value::None,
        Argument::Literal(Attr::Int(value)) => value.into(),
        Argument::Literal(Attr::Float(value)) => value.into(),
        Argument::Literal(other) => other.into(),
    }
}

fn get(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [schedule, target] = call.bind(2, ["self", "rand_var_or_sref"])?;
    let Argument::Handle(handle) = argument(parser, &schedule, &target)? else {
        return Ok(target.value);
    };
    let node = |fields| Value::object(NODE, Node(fields));
    let replay = &session(&schedule)?.borrow().replay;
    if let Some(found) = replay.loop_of(handle) {
        let (extent, min, var) = (
            found.extent.into(),
            found.min.into(),
            found.var.expr().into(),
        );
        return Ok(node(vec![
            ("extent", extent),
            ("min", min),
            ("loop_var", var),
        ]));
    }
    let block = replay
        .block_of(handle)
        .ok_or_else(|| target.expected("a loop or a block that is still there"))?;
    let iterators = block.iters.iter().map(|iterator| {
        // The numbers of TVM's `IterVarType`.
        let kind = match iterator.kind {
            IterKind::Spatial => 0,
            IterKind::Reduce => 2,
            IterKind::Scan => 3,
            IterKind::Opaque => 4,
        };
        let (min, extent) = (iterator.domain.min.clone(), iterator.domain.extent.clone());
        let domain = node(vec![("min", min.into()), ("extent", extent.into())]);
        node(vec![
            ("var", iterator.var.expr().into()),
            ("dom", domain),
            ("iter_type", Value::Int(kind)),
        ])
    });
    let iterators = Value::tuple(iterators);
    Ok(node(vec![
        ("name_hint", Value::Str(block.name)),
        ("iter_vars", iterators),
    ]))
}

fn register_intrinsic(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [name, description, implementation, _] =
        call.bind(3, ["name", "desc", "impl", "override"])?;
    let mut kernel = |operand: &Operand| {
        let function = take_function(parser, operand)?;
        let kernel = function
            .as_prim()
            .ok_or_else(|| operand.expected("a TIR function"))?;
        Ok::<_, Diagnostic>(PrimFunc::clone(kernel))
    };
    let functions = Box::new([kernel(&description)?, kernel(&implementation)?]);
    let intrinsic = Instruction::Intrinsic(name.string()?, functions);
    parser.state::<Schedules>().intrinsics.push(intrinsic);
    Ok(Value::None)
}
