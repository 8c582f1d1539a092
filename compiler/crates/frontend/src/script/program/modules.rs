//! `tvm.IRModule`, its functions, and the calls that compile them.

use std::cell::RefCell;
use std::sync::Arc;

use super::history::{
    Action, Origin, Use, Version, View, add_root, at_hand, history, in_place_of, stand_in,
    whole_module,
};
use crate::script::dispatch::{Function, Passing};
use crate::script::ir::{self, GLOBAL};
use crate::script::{Arguments, Dialects, FunctionHandler, Operand, Operator, Parser, Value};
use tirlab_ir::{Attrs, Func, Module, Name};
use tirlab_schedule::{Instruction, Step};
use tirlab_source::{Diagnostic, Result, Span, bail};

const MODULE: &str = "IRModule";
/// What `create_executor` gives when it has no module yet.
const EXECUTOR: &str = "relay.Executor";
const GLOBAL_SYMBOL: &str = "global_symbol";

pub(super) fn register(dialects: &mut Dialects) {
    let open = |handler: FunctionHandler| Function::new(Passing::Unknown, handler);
    dialects.register_anywhere(MODULE);
    dialects.define_function(MODULE, open(construct));
    dialects.define_function("IRModule.from_expr", open(construct));
    for name in [
        "tvm.compile",
        "tvm.build",
        "tvm.lower",
        "R.build",
        "T.build",
        "tvm.driver.build",
    ] {
        dialects.define_function(name, open(build));
    }
    for relay in ["relay", "tvm.relay"] {
        for name in [
            "build",
            "build_module.build",
            "vm.compile",
            "create_executor",
            "build_module.create_executor",
        ] {
            dialects.define_member(relay, name, open(build));
        }
        dialects.define_member(relay, "parse", open(parse_text));
    }
    dialects.define_method(
        EXECUTOR,
        "evaluate",
        open(|parser, call| {
            let [_, expression, _] = call.bind(2, ["self", "expr", "binds"])?;
            compiled(parser, &expression)
        }),
    );
    dialects.register_alias("tvm.driver.lower", "tvm.lower");
    dialects.register_alias("tvm.driver.build_module.schedule_to_module", "tvm.lower");
    for name in ["from_source", "fromtext"] {
        dialects.register_anywhere(name);
        dialects.define_function(name, open(parse_text));
    }
    dialects.define_function("tvm.parser.parse", open(parse_text));
    for kind in [MODULE, GLOBAL] {
        dialects.define_method(kind, "show", open(|_, _| Ok(Value::None)));
        for name in ["with_attr", "with_attrs"] {
            dialects.register_query(kind, name, with_attrs);
        }
    }
    for name in ["clone", "copy"] {
        dialects.register_query(MODULE, name, |parser, call| {
            let version = version_of(parser, &call.positional[0])?;
            Ok(module_value(parser, version))
        });
    }
    dialects.register_query(MODULE, "get_global_var", |_, call| {
        let [_, name] = call.bind(2, ["self", "name"])?;
        Ok(ir::global_var(name.string()?))
    });
    dialects.register_method(MODULE, "__setitem__", set_function);
    dialects.register_method(MODULE, "update_func", set_function);
    dialects.register_method(MODULE, "update", update);
    dialects.register_operator(MODULE, Operator::Attribute, 0, member);
    dialects.register_operator(MODULE, Operator::Index, 0, member);
}

pub(super) fn module_value(parser: &mut Parser<'_>, version: Version) -> Value {
    Value::in_cell(
        MODULE,
        RefCell::new(version),
        parser.heap.cell(Vec::new(), true),
    )
}

pub(super) fn function_value(version: Version, name: Name) -> Value {
    let view = match version.view {
        Some(view) if view.name == name => view,
        _ => View {
            alias: name.clone(),
            name,
            attrs: Attrs::new(),
        },
    };
    let view = Some(view);
    Value::object(GLOBAL, Version { view, ..version })
}

/// Offers a function that the script has built, and gives the script's value for it.
pub(in crate::script) fn function(
    parser: &mut Parser<'_>,
    name: &str,
    function: Func,
    span: Span,
) -> Value {
    let mut module = Module::default();
    module.set(name, function);
    let root = add_root(parser, name, span, Origin::BuiltFunction, module);
    function_value(Version::of(root), name.into())
}

/// Offers a module that the script has built, and gives the script's value for it.
pub(in crate::script) fn module(
    parser: &mut Parser<'_>,
    title: &str,
    module: Module,
    span: Span,
) -> Value {
    // A builder that is asked twice gives the same functions again, with any that it has gained.
    let roots = &mut history(parser).roots;
    let next = roots.len();
    if let Some(last) = roots
        .last_mut()
        .filter(|last| last.origin == Origin::BuiltModule)
    {
        let mut functions = last.module.functions();
        if functions.all(|(name, old)| module.get(name).is_some_and(|new| new.same(old)))
            && last.used == Use::None
        {
            last.successor = Some(next);
        }
    }
    let root = add_root(parser, title, span, Origin::BuiltModule, module);
    module_value(parser, Version::of(root))
}

/// The module after steps whose results are known.
pub(in crate::script) fn with_steps(
    parser: &mut Parser<'_>,
    module: &Value,
    steps: Vec<Step>,
) -> Result<Value> {
    let version = version_of(parser, &Operand::new(module.clone(), Span::NONE))?;
    let Some(result) = steps.last().map(|last| last.module.clone()) else {
        return Ok(module.clone());
    };
    let instructions = steps
        .into_iter()
        .map(|step| Instruction::Finished(Box::new(step)));
    let version = history(parser).extend(
        &version,
        Action::Schedule(instructions.collect()),
        Some(result),
    );
    Ok(module_value(parser, version))
}

/// Says that the steps of `new` pass through `old`, so that `new` is offered first.
pub(in crate::script) fn supersede(
    parser: &mut Parser<'_>,
    old: &Value,
    new: &Value,
) -> Result<()> {
    let old = version_of(parser, &Operand::new(old.clone(), Span::NONE))?.root;
    let new = version_of(parser, &Operand::new(new.clone(), Span::NONE))?.root;
    let roots = &mut history(parser).roots;
    roots[new].used = roots[old].used;
    roots[old].successor = Some(new);
    Ok(())
}

/// The place in the history of a module or a function, or of what a builder can turn into a function.
fn version_of(parser: &mut Parser<'_>, operand: &Operand) -> Result<Version> {
    operand.check_known()?;
    let value = match parser.ask(operand, "as_function") {
        Some(function) => function?,
        None => operand.value.clone(),
    };
    let module = value.as_object::<RefCell<Version>>();
    let version = module.map(|module| module.borrow().clone());
    version
        .or_else(|| value.as_object::<Version>().cloned())
        .ok_or_else(|| operand.expected("a module or a function"))
}

/// The module that a pass, a schedule or a build is given.
pub(super) fn subject(parser: &mut Parser<'_>, operand: &Operand) -> Result<Version> {
    version_of(parser, operand).or_else(|cause| in_place_of(parser, operand, cause))
}

fn viewed_function(parser: &mut Parser<'_>, version: &Version, span: Span) -> Result<(Name, Func)> {
    let whole = whole_module(parser, version, span)?;
    let root = &history(parser).roots[version.root];
    let name = match &version.view {
        Some(view) => &view.name,
        None => whole.entry(None).map_err(|error| error.or_at(span))?.0,
    };
    let Some(mut function) = whole.get(name).cloned() else {
        let cause = root.diagnostics.first_error().cloned();
        return Err(cause.unwrap_or_else(|| no_function(&whole, name, span)));
    };
    for (key, value) in version.view.iter().flat_map(|view| view.attrs.iter()) {
        match &mut function {
            Func::Prim(kernel) => Arc::make_mut(kernel).attrs.set(key, value.clone()),
            Func::Graph(graph) => Arc::make_mut(graph).attrs.set(key, value.clone()),
        }
    }
    Ok((name.clone(), function))
}

/// The function that `operand` is. It stays on offer.
pub(in crate::script) fn function_of(parser: &mut Parser<'_>, operand: &Operand) -> Result<Func> {
    let version = version_of(parser, operand)?;
    Ok(viewed_function(parser, &version, operand.span)?.1)
}

/// The function that `operand` is, which is now part of something else and is no longer offered alone.
pub(in crate::script) fn take_function(parser: &mut Parser<'_>, operand: &Operand) -> Result<Func> {
    let version = version_of(parser, operand)?;
    let (name, function) = viewed_function(parser, &version, operand.span)?;
    history(parser).roots[version.root].taken.insert(name);
    Ok(function)
}

/// For a function of a finished program that another one uses: its name, and its definition unless that failed.
pub(in crate::script) fn member_of(
    parser: &mut Parser<'_>,
    value: &Value,
) -> Option<(Name, Option<Func>)> {
    let version = value.as_object::<Version>()?;
    let name = version.view.as_ref()?.name.clone();
    // While a function is read, the parser holds the module of those before it.
    let is_neighbour =
        version.step.is_none() && history(parser).roots[version.root].module.functions().len() == 0;
    if is_neighbour {
        return Some((name, None));
    }
    Some((
        name,
        take_function(parser, &Operand::new(value.clone(), Span::NONE)).ok(),
    ))
}

/// The module as the script sees it, after its steps.
pub(in crate::script) fn module_of(parser: &mut Parser<'_>, operand: &Operand) -> Result<Module> {
    let version = version_of(parser, operand)?;
    let mut module = whole_module(parser, &version, operand.span)?;
    if let Some(error) = history(parser).roots[version.root]
        .diagnostics
        .first_error()
    {
        return Err(error.clone());
    }
    if let Some(view) = &version.view {
        let (_, function) = viewed_function(parser, &version, operand.span)?;
        // What passes have added stays, since the function may now call it.
        let root = &history(parser).roots[version.root].module;
        module.retain(|name, _| root.get(name).is_none());
        module.set(view.alias.clone(), function);
    }
    Ok(module)
}

fn no_function(module: &Module, name: &str, span: Span) -> Diagnostic {
    Diagnostic::invalid(span, format!("the module has no function `{name}`"))
        .with_suggestion(name, module.functions().map(|(name, _)| name))
}

fn name_of(key: &Operand) -> Result<Name> {
    ir::global_name(&key.value).map_or_else(|| key.string(), Ok)
}

fn member(
    parser: &mut Parser<'_>,
    operator: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Value> {
    let version = version_of(parser, &operands[0])?;
    let name = version.own_name(name_of(&operands[1])?);
    // Whether a pass leaves the function there is only found out if the script goes on to use it.
    let is_there = match at_hand(parser, &version) {
        Some(module) => module.get(&name).is_some(),
        None => operator == Operator::Index,
    };
    if !is_there {
        let root = &history(parser).roots[version.root];
        let cause = root.diagnostics.first_error().cloned();
        return Err(cause.unwrap_or_else(|| no_function(&root.module, &name, span)));
    }
    Ok(function_value(version, name))
}

/// `IRModule({…})`, `IRModule(function)` or `IRModule.from_expr(function)`.
fn construct(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    call.ignore(&["attrs", "global_infos", "type_definitions", "type_defs"]);
    let first = if call.name() == MODULE {
        "functions"
    } else {
        "expr"
    };
    let [functions] = call.bind(0, [first])?;
    let mut members = Vec::new();
    if functions.value.type_name() == "dict" {
        for (key, value) in crate::script::python::entries(parser, &functions)? {
            members.push((Some(name_of(&functions.with(key))?), functions.with(value)));
        }
    } else if functions.given().is_some() {
        members.push((None, functions));
    }
    let mut built = Module::default();
    let is_alone = members.len() == 1;
    for (name, function) in members {
        let mut version = subject(parser, &function)?;
        let renamed = version.view.as_ref().filter(|view| view.alias != view.name);
        let name = name
            .or(renamed.map(|view| view.alias.clone()))
            .unwrap_or("main".into());
        // The program keeps its place and its steps, so that they are still shown.
        if is_alone && (version.step.is_some() || history(parser).roots[version.root].is_written())
        {
            version
                .view
                .iter_mut()
                .for_each(|view| view.alias = name.clone());
            return Ok(module_value(parser, version));
        }
        add_member(
            parser,
            &mut built,
            name,
            &function.with(Value::object(GLOBAL, version)),
        )?;
    }
    Ok(module(parser, MODULE, built, call.span))
}

fn add_member(
    parser: &mut Parser<'_>,
    module: &mut Module,
    name: Name,
    function: &Operand,
) -> Result<()> {
    let version = version_of(parser, function)?;
    let table = history(parser).roots[version.root]
        .module
        .meta_table
        .clone();
    if table.is_some() {
        if module
            .meta_table
            .as_ref()
            .is_some_and(|own| table.as_ref().is_some_and(|it| !Arc::ptr_eq(own, it)))
        {
            bail!(
                function.span,
                "the functions of one module must share their metadata"
            );
        }
        module.meta_table = table;
    }
    let function = function.with(Value::object(GLOBAL, version));
    module.set(name, take_function(parser, &function)?);
    Ok(())
}

/// Changes a module in place. It becomes a program of its own, since no step can show the change.
fn change(
    parser: &mut Parser<'_>,
    call: &Arguments,
    edit: impl FnOnce(&mut Parser<'_>, &mut Module) -> Result<()>,
) -> Result<Value> {
    let receiver = &call.positional[0];
    let (old, mut module) = (version_of(parser, receiver)?, module_of(parser, receiver)?);
    parser.spend(module.functions().len(), call.span)?;
    edit(parser, &mut module)?;
    let name = history(parser).roots[old.root].name.clone();
    let root = add_root(parser, &name, call.span, Origin::BuiltModule, module);
    history(parser).roots[old.root].successor = Some(root);
    if let Some(version) = receiver.value.as_object::<RefCell<Version>>() {
        version.replace(Version::of(root));
    }
    Ok(Value::None)
}

fn set_function(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [_, name, function] = call.bind(3, ["self", "var", "func"])?;
    change(parser, &call, |parser, module| {
        add_member(parser, module, name_of(&name)?, &function)
    })
}

fn update(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [_, other] = call.bind(2, ["self", "other"])?;
    change(parser, &call, |parser, module| {
        if let Ok(entries) = other.entries() {
            return entries.iter().try_for_each(|(name, function)| {
                add_member(parser, module, name_of(name)?, function)
            });
        }
        let version = version_of(parser, &other)?;
        for (name, _) in module_of(parser, &other)?.functions() {
            let function = function_value(version.clone(), version.own_name(name.clone()));
            add_member(parser, module, name.clone(), &other.with(function))?;
        }
        Ok(())
    })
}

fn with_attrs(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [receiver, key, value] = call.bind(2, ["self", "attr_key_or_dict", "attr_value"])?;
    let mut version = version_of(parser, &receiver)?;
    let (Some(view), GLOBAL) = (&mut version.view, receiver.value.type_name()) else {
        // A module's attributes are only carried along, so it is still the same program.
        return Ok(module_value(parser, version));
    };
    let attrs = match key.value {
        Value::Dict(_) => key.attrs()?,
        _ => Attrs::new().with(&key.string()?, value.attr()?),
    };
    for (key, value) in attrs.iter() {
        match (key.strip_prefix("tir."), value.as_str()) {
            (_, Some(symbol)) if &**key == GLOBAL_SYMBOL => view.alias = symbol.into(),
            (Some(rest), _) => view.attrs.set(&format!("tirx.{rest}"), value.clone()),
            _ => view.attrs.set(key, value.clone()),
        }
    }
    let alias = view.alias.clone();
    let is_fresh = version.step.is_none()
        && history(parser).roots[version.root].origin == Origin::BuiltFunction;
    let changed = receiver.with(Value::object(GLOBAL, version));
    if !is_fresh {
        return Ok(changed.value);
    }
    let span = call.span;
    let built = take_function(parser, &changed)?;
    let mut module = Module::default();
    module.set(alias.clone(), built);
    let root = add_root(parser, &alias, span, Origin::BuiltFunction, module);
    Ok(function_value(Version::of(root), alias))
}

/// Marks the program as one that the script compiles. What that gives is unknown, so this is always an error.
fn compiled(parser: &mut Parser<'_>, operand: &Operand) -> Result<Value> {
    mark(parser, operand, Use::Compiled)?;
    Err(Diagnostic::unsupported(
        Span::NONE,
        "running a compiled program while parsing",
    ))
}

fn mark(parser: &mut Parser<'_>, operand: &Operand, used: Use) -> Result<Version> {
    let version = subject(parser, operand)?;
    let is_in_branch = parser.heap.is_in(crate::script::heap::DoubtKind::Branch);
    let history = history(parser);
    let root = &mut history.roots[version.root];
    root.used = root.used.min(used);
    let path = history.path(version.step);
    for step in &path {
        history.steps[*step].is_compiled = true;
        // Whenever the script gets here, it has taken these steps.
        if is_in_branch {
            history.steps[*step].doubt = None;
        }
    }
    parser.spend(path.len(), operand.span)?;
    Ok(version)
}

fn build(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let is_lower = call.name() == "tvm.lower";
    let position = usize::from(call.name().ends_with("create_executor"));
    let by_name = ["mod", "inputs", "inp", "ir_mod"]
        .into_iter()
        .find_map(|name| call.take(name));
    let given = match by_name {
        Some(given) => given,
        None if position < call.positional.len() => call.positional.remove(position),
        None if position == 1 => return Ok(Value::object(EXECUTOR, ())),
        None => bail!(call.span, "`{}` needs a module", call.name()),
    };
    let mut program = given.clone();
    if parser.dialects.method(&given.value, "lower").is_some() {
        // The target makes no difference to the program, and is often not known.
        let keywords = call
            .keywords
            .iter_mut()
            .filter(|(name, _)| name.starts_with("target"));
        for target in call
            .positional
            .iter_mut()
            .skip(1)
            .chain(keywords.map(|(_, value)| value))
        {
            if target.check_known().is_err() {
                target.value = Value::None;
            }
        }
        let lowered = parser.call_method(&given, "lower", call);
        program = parser.or_unknown(lowered, given.span)?;
    }
    if !is_lower {
        return compiled(parser, &program);
    }
    let version = mark(parser, &program, Use::Lowered)?;
    Ok(module_value(parser, version))
}

/// `from_source(text)` and its like, whose text has been read as a program of its own.
fn parse_text(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let letters = |text: &str| -> String {
        let text = text.replace("\\n", "");
        text.chars().filter(char::is_ascii_alphanumeric).collect()
    };
    let version = match call.operands().next().map(Operand::string) {
        Some(Ok(given)) => {
            let (given, text) = (letters(&given), parser.text);
            parser.spend(text.len() / 64, call.span)?;
            let is_given = |root: &super::history::Root| {
                let written = text.get(root.span.range()).map(letters).unwrap_or_default();
                matches!(root.origin, Origin::Embedded(_))
                    && !written.is_empty()
                    && given.contains(&written)
            };
            history(parser)
                .roots
                .iter()
                .position(is_given)
                .map(Version::of)
        }
        // It comes from a file, and the report has it in a block of its own.
        _ => stand_in(parser, call.span)?,
    };
    match version {
        Some(version) => Ok(module_value(parser, version)),
        None => Err(Diagnostic::unsupported(
            call.span,
            "a program in a string that the script computes",
        )),
    }
}
