//! The `ir` dialect: module classes, references to their functions, and the metadata table.

use std::collections::BTreeMap;
use std::sync::Arc;

use ruff_python_ast::{self as ast, Stmt};

use super::dispatch::statements;
use super::parser::{bind_plainly, single_target};
use super::{Arguments, Dialects, Node, NodeKind, Operand, Operator, Parser, Value, closure, span_of};
use crate::frontend::metadata;
use crate::ir::graph::Atom;
use crate::ir::{Attr, Func, MetaRef, MetaTable, Module, Name, Set};
use crate::source::{Diagnostic, Result, Span, bail, unsupported};

const TOKEN: &str = "ir";
const PYTHON_FUNCTION_TOKEN: &str = "pyfunc";
const MODULE: &str = "IRModule";
const METADATA: &str = "metadata";
pub(super) const GLOBAL: &str = "GlobalVar";

/// A function, by its name in a module.
pub(super) struct Global {
    name: Name,
    /// Its definition, if it stands outside the module being read.
    outside: Option<Func>,
}

/// A module that has been read, or `None` for the one being read.
struct ModuleReference(Option<Module>);

/// `metadata` or `metadata[key]`. The table is `None` if the text omits it.
struct Metadata {
    table: Option<Arc<MetaTable>>,
    key: Option<Name>,
}

type Amendment = Box<dyn FnOnce(&mut Module) -> Result<()>>;

#[derive(Default)]
struct State {
    /// The functions of the class being read, those still to come included.
    declared: Set<Name>,
    amendments: BTreeMap<Name, Amendment>,
}

pub(super) fn register(dialects: &mut Dialects) {
    for alias in ["tvm.script.ir", "tvm.script.parser.ir", "tvm.script.ir_builder.ir", "tvm.ir"] {
        dialects.register_alias(alias, "I");
    }
    dialects.register_namespace("tvm", None);
    dialects.register_alias("tvm.script.ir_module", "I.ir_module");
    dialects.register_alias("tvm.script.parser.ir_module", "I.ir_module");
    dialects.register_alias("ir_module", "I.ir_module");
    dialects.register_decorator("I.ir_module", TOKEN);
    dialects.register_decorator("I.pyfunc", PYTHON_FUNCTION_TOKEN);
    statements!(dialects, TOKEN, ClassDef => visit_class, Assign => visit_assign);
    dialects.register_statement(PYTHON_FUNCTION_TOKEN, NodeKind::FunctionDef, |parser, node| {
        parser.report(Diagnostic::warning(node.span(), "a Python function cannot be compiled, so it is left out"));
        Ok(())
    });

    dialects.register_function("I.module_attrs", "Sets attributes of the module.", |parser, call| {
        let [attrs, _] = call.bind(1, ["attrs", "allow_overwrite"])?;
        attrs.attrs()?.iter().for_each(|(key, value)| parser.module.attrs.set(key, value.clone()));
        Ok(Value::None)
    });
    dialects.register_function("I.module_global_infos", "Lists the module's devices.", |parser, call| {
        let [infos] = call.bind(1, ["global_infos"])?;
        infos.attrs()?.iter().for_each(|(key, value)| parser.module.global_infos.set(key, value.clone()));
        Ok(Value::None)
    });
    let carried = ["vdevice", "dummy_global_info", "lookup_vdevice", "Range", "make_node", "Op.get"];
    dialects.register_family("I", carried, "A value that is kept and printed again.", |_, call| call.carried());
    dialects.register_function("I.meta_var", "Names a value while parsing, with no variable in the IR.", meta_var);
    dialects.register_function("I.GlobalVar", "A function of the module, by name.", |_, call| {
        let [name] = call.bind(1, ["name_hint"])?;
        Ok(Value::object(GLOBAL, Global { name: name.string()?, outside: None }))
    });
    // What calling a function means is up to the caller's dialect, which registers a method named after its token.
    dialects.register_method(GLOBAL, "__call__", |parser, call| {
        match parser.dialects.method(&call.positional[0].value, parser.token()) {
            Some(handler) => handler(parser, call),
            None => bail!(call.span, "a function of a module can only be called from another"),
        }
    });
    dialects.register_operator(MODULE, Operator::Attribute, 0, member);
    dialects.register_operator(MODULE, Operator::Index, 0, member);

    dialects.register_function("I.load_json", "Reads the table of constants.", |_, call| {
        let [json] = call.bind(1, ["json_str"])?;
        let table = metadata::parse(&json.string()?, Span { end: json.span.start + 3, ..json.span })?;
        Ok(Value::object(METADATA, Metadata { table: Some(Arc::new(table)), key: None }))
    });
    dialects.register_constant(METADATA, || Value::object(METADATA, Metadata { table: None, key: None }));
    dialects.register_operator(METADATA, Operator::Index, 0, index_metadata);
}

/// Reads a class in three sweeps, so that a function may call one that follows it.
fn visit_class(parser: &mut Parser<'_>, class: &ast::StmtClassDef) -> Result<()> {
    if parser.symbols.is_some() || !parser.state::<State>().declared.is_empty() {
        unsupported!(span_of(&class.name), "a module inside another program");
    }
    parser.scoped(|parser| {
        parser.define(&class.name, Value::object(MODULE, ModuleReference(None)));
        let (mut functions, mut others) = (Vec::new(), Vec::new());
        for statement in &class.body {
            match (statement, parser.decorated(Node(statement))) {
                (Stmt::FunctionDef(_), Some((closure::MACRO_TOKEN | closure::INLINE_TOKEN, _))) => {
                    others.push(statement)
                }
                (Stmt::FunctionDef(function), Some((token, _))) => {
                    declare(parser, &function.name, span_of(&function.name));
                    functions.push((statement, token));
                }
                (Stmt::FunctionDef(function), None) => {
                    let error = undecorated(parser, function);
                    parser.report(error);
                }
                _ => others.push(statement),
            }
        }
        parser.visit_all(others)?;
        for (function, token) in &functions {
            parser.with_token(token, |parser| parser.dispatch(NodeKind::Declaration, Node(function)))?;
        }
        parser.visit_all(functions.into_iter().map(|(function, _)| function))
    })
}

fn declare(parser: &mut Parser<'_>, name: &str, span: Span) {
    if !parser.state::<State>().declared.insert(name.into()) {
        parser.report(Diagnostic::invalid(span, format!("the module already has a function `{name}`")));
    }
}

fn undecorated(parser: &Parser<'_>, function: &ast::StmtFunctionDef) -> Diagnostic {
    let message = format!("`{}` needs a decorator such as `@T.prim_func` or `@R.function`", function.name);
    let Some(decorator) = function.decorator_list.last() else {
        return Diagnostic::invalid(span_of(&function.name), message);
    };
    let written = parser.text.get(span_of(&decorator.expression).range()).unwrap_or_default();
    let name = written.split('(').next().unwrap_or_default();
    Diagnostic::invalid(span_of(decorator), message).with_suggestion(name, parser.dialects.decorator_names())
}

/// In a class, `name = function` makes a function from elsewhere a member.
fn visit_assign(parser: &mut Parser<'_>, node: &ast::StmtAssign) -> Result<()> {
    let target = single_target(node)?;
    let value = parser.eval_for(target, &node.value)?;
    parser.assign(target, value, &|parser, name, value| match value.value.as_object::<Global>() {
        Some(Global { outside: Some(function), .. }) => {
            declare(parser, name, value.span);
            parser.add_function(name, function.clone());
            Ok(())
        }
        _ if matches!(&value.value, Value::Atom(atom) if matches!(**atom, Atom::Extern(_))) => {
            parser.define(&extern_member(name), value.value);
            Ok(())
        }
        _ => bind_plainly(parser, name, unwrap_meta(value)),
    })
}

/// The hidden name of a member that is an `R.ExternFunc`.
fn extern_member(name: &str) -> String {
    format!(".{name}")
}

/// Has `amend` change `function` when the whole module has been read, however many callers ask for that.
pub(super) fn amend_once(
    parser: &mut Parser<'_>,
    function: &Name,
    amend: impl FnOnce(&mut Module) -> Result<()> + 'static,
) {
    parser.state::<State>().amendments.insert(function.clone(), Box::new(amend));
}

pub(super) fn finish(parser: &mut Parser<'_>) -> Result<()> {
    let state = std::mem::take(parser.state::<State>());
    state.amendments.into_values().try_for_each(|amend| amend(&mut parser.module))
}

/// The value of a class's name, or of the name of one `function` in `module`, once it has been read.
pub(super) fn reference(module: &Module, function: Option<&Name>) -> Value {
    match function {
        Some(name) => Value::object(GLOBAL, Global { name: name.clone(), outside: module.get(name).cloned() }),
        None => Value::object(MODULE, ModuleReference(Some(module.clone()))),
    }
}

/// A function of the class being read, which early releases named without the class.
pub(super) fn sibling(parser: &mut Parser<'_>, name: &str) -> Option<Value> {
    let declared = parser.state::<State>().declared.get(name).cloned();
    let function = declared.map(|name| Value::object(GLOBAL, Global { name, outside: None }));
    function.or_else(|| parser.variables.get(&extern_member(name)).cloned())
}

/// The name by which the module being read calls `value`, if that is a function. One from outside is copied in.
pub(super) fn function_name(parser: &mut Parser<'_>, value: &Value) -> Option<Name> {
    let global = value.as_object::<Global>()?;
    let Some(function) = &global.outside else { return Some(global.name.clone()) };
    let mut name = global.name.clone();
    loop {
        let is_declared = parser.state::<State>().declared.contains(&name);
        match parser.module.get(&name) {
            Some(present) if present.same(function) => return Some(name),
            None if !is_declared => parser.add_function(&name, function.clone()),
            _ => name = format!("{name}_").into(),
        }
    }
}

fn member(parser: &mut Parser<'_>, _: Operator, operands: &[Operand], span: Span) -> Result<Value> {
    let name = operands[1].string()?;
    let known: Vec<Name> = match operands[0].value.as_object() {
        Some(ModuleReference(Some(module))) if module.get(&name).is_some() => {
            return Ok(reference(module, Some(&name)));
        }
        Some(ModuleReference(Some(module))) => module.functions().map(|(name, _)| name.clone()).collect(),
        _ => match sibling(parser, &name) {
            Some(function) => return Ok(function),
            None => parser.state::<State>().declared.iter().cloned().collect(),
        },
    };
    Err(Diagnostic::invalid(span, format!("the module has no function `{name}`")).with_suggestion(&name, known))
}

/// Marks a value that an assignment names as it is.
struct MetaVar(Value);

pub(super) fn meta_var(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [value] = call.bind(1, ["value"])?;
    Ok(as_meta(value.value))
}

/// A tuple stays one, so that it can be unpacked.
pub(super) fn as_meta(value: Value) -> Value {
    match value {
        Value::Tuple(items) => Value::tuple(items.iter().cloned().map(as_meta)),
        Value::Object(_) => value,
        _ => Value::object("meta_var", MetaVar(value)),
    }
}

pub(super) fn is_meta(value: &Value) -> bool {
    match value {
        Value::Tuple(items) => items.iter().any(is_meta),
        _ => value.as_object::<MetaVar>().is_some(),
    }
}

pub(super) fn unwrap_meta(operand: Operand) -> Operand {
    fn unwrap(value: &Value) -> Value {
        match value {
            Value::Tuple(items) => Value::tuple(items.iter().map(unwrap)),
            _ => value.as_object::<MetaVar>().map_or(value, |meta| &meta.0).clone(),
        }
    }
    if is_meta(&operand.value) { Operand::new(unwrap(&operand.value), operand.span) } else { operand }
}

/// `metadata[key][i]` stays a reference, which a pass expands.
fn index_metadata(parser: &mut Parser<'_>, _: Operator, operands: &[Operand], span: Span) -> Result<Value> {
    let Some(Metadata { table, key }) = operands[0].value.as_object() else {
        return Err(operands[0].expected(METADATA));
    };
    let Some(key) = key else {
        return Ok(Value::object(METADATA, Metadata { table: table.clone(), key: Some(operands[1].string()?) }));
    };
    let Ok(index) = usize::try_from(operands[1].int()?) else {
        bail!(span, "an index into the metadata cannot be negative")
    };
    parser.module.meta_table = table.clone();
    Ok(Attr::Meta(MetaRef { key: key.clone(), index, span }).into())
}

/// The entry that `value` refers to, for the few places that cannot hold a reference.
pub(super) fn metadata_entry<'p>(parser: &'p Parser<'_>, value: &Value) -> Option<&'p Attr> {
    let Value::Attr(attr) = value else { return None };
    let Attr::Meta(reference) = &**attr else { return None };
    parser.module.meta_table.as_ref()?.get(&reference.key)?.get(reference.index)
}

/// Adds a function that has been read, unless it had errors. One inside another function moves up to the module.
pub(super) fn define_function(parser: &mut Parser<'_>, name: &str, function: Option<Func>) {
    if parser.symbols.is_some() {
        parser.define(name, Value::object(GLOBAL, Global { name: name.into(), outside: function }));
    } else if let Some(function) = function {
        parser.add_function(name, function);
    }
}
