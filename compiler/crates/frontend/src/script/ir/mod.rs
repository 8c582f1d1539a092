//! The `ir` dialect: module classes, references to their functions, and the metadata table.

mod meta_var;
mod table;

use std::collections::BTreeMap;

use ruff_python_ast::{self as ast, Stmt};

pub(super) use self::meta_var::{as_meta, is_meta, meta_var, unwrap_meta};
pub(super) use self::table::metadata_entry;
use super::dispatch::statements;
use super::parser::{bind_plainly, single_target};
use super::{
    Dialects, Node, NodeKind, Operand, Operator, Parser, Value, closure, program, span_of,
};
use tirlab_ir::graph::Atom;
use tirlab_ir::{Func, Map, Module, Name, Set};
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

const TOKEN: &str = "ir";
const PYTHON_FUNCTION_TOKEN: &str = "pyfunc";
/// The module whose class is being read.
const MODULE: &str = "module";
pub(super) const GLOBAL: &str = "GlobalVar";

/// A function, by its name in a module.
#[derive(Clone)]
struct Global {
    name: Name,
    /// Its definition, if it stands outside the module being read.
    outside: Option<Func>,
}

type Amendment = Box<dyn FnOnce(&mut Module) -> Result<()>>;

#[derive(Default)]
struct State {
    /// The functions of the class being read, those still to come included.
    declared: Set<Name>,
    /// The functions from outside that have been copied in, with their names here.
    copies: Map<Name, (Func, Name)>,
    amendments: BTreeMap<Name, Amendment>,
}

pub(super) fn register(dialects: &mut Dialects) {
    for alias in [
        "tvm.script.ir",
        "tvm.script.parser.ir",
        "tvm.script.ir_builder.ir",
        "tvm.ir",
    ] {
        dialects.register_alias(alias, "I");
    }
    dialects.register_namespace("tvm", None);
    dialects.register_alias("tvm.script.ir_module", "I.ir_module");
    dialects.register_alias("tvm.script.parser.ir_module", "I.ir_module");
    dialects.register_alias("ir_module", "I.ir_module");
    dialects.register_decorator("I.ir_module", TOKEN);
    dialects.register_decorator("I.pyfunc", PYTHON_FUNCTION_TOKEN);
    statements!(dialects, TOKEN, ClassDef => visit_class, Assign => visit_assign);
    dialects.register_statement(
        PYTHON_FUNCTION_TOKEN,
        NodeKind::FunctionDef,
        |parser, node| {
            parser.report(Diagnostic::warning(
                node.span(),
                "a Python function cannot be compiled, so it is left out",
            ));
            Ok(())
        },
    );

    dialects.register_function(
        "I.module_attrs",
        "Sets attributes of the module.",
        |parser, call| {
            let [attrs, _] = call.bind(1, ["attrs", "allow_overwrite"])?;
            attrs
                .attrs()?
                .iter()
                .for_each(|(key, value)| parser.module.attrs.set(key, value.clone()));
            Ok(Value::None)
        },
    );
    dialects.register_function(
        "I.module_global_infos",
        "Lists the module's devices.",
        |parser, call| {
            let [infos] = call.bind(1, ["global_infos"])?;
            infos
                .attrs()?
                .iter()
                .for_each(|(key, value)| parser.module.global_infos.set(key, value.clone()));
            Ok(Value::None)
        },
    );
    let carried = [
        "vdevice",
        "VDevice",
        "dummy_global_info",
        "lookup_vdevice",
        "Range",
        "make_node",
        "Op.get",
    ];
    dialects.register_family(
        "I",
        carried,
        "A value that is kept and printed again.",
        |_, call| call.carried(),
    );
    dialects.register_function(
        "I.meta_var",
        "Names a value while parsing, with no variable in the IR.",
        meta_var,
    );
    dialects.register_function(
        "I.GlobalVar",
        "A function of the module, by name.",
        |_, call| {
            let [name] = call.bind(1, ["name_hint"])?;
            Ok(global_var(name.string()?))
        },
    );
    // What calling a function means is up to the caller's dialect, which registers a method named after its token.
    dialects.register_method(GLOBAL, "__call__", |parser, call| {
        match parser
            .dialects
            .method(&call.positional[0].value, parser.token())
        {
            Some(method) => (method.handler)(parser, call),
            None => bail!(
                call.span,
                "a function of a module can only be called from another"
            ),
        }
    });
    dialects.register_operator(MODULE, Operator::Attribute, 0, member);
    dialects.register_operator(MODULE, Operator::Index, 0, member);

    dialects.register_resolver(|parser, name, _| sibling(parser, name).map(Ok));

    table::register(dialects);
}

/// Reads a class in three sweeps, so that a function may call one that follows it.
fn visit_class(parser: &mut Parser<'_>, class: &ast::StmtClassDef) -> Result<()> {
    if parser.symbols.is_some() || !parser.state::<State>().declared.is_empty() {
        unsupported!(span_of(&class.name), "a module inside another program");
    }
    parser.scoped(|parser| {
        parser.define(&class.name, Value::object(MODULE, ()));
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
            parser.with_token(token, |parser| {
                parser.dispatch(NodeKind::Declaration, Node(function))
            })?;
        }
        parser.visit_all(functions.into_iter().map(|(function, _)| function))
    })
}

fn declare(parser: &mut Parser<'_>, name: &str, span: Span) {
    if !parser.state::<State>().declared.insert(name.into()) {
        parser.report(Diagnostic::invalid(
            span,
            format!("the module already has a function `{name}`"),
        ));
    }
}

fn undecorated(parser: &Parser<'_>, function: &ast::StmtFunctionDef) -> Diagnostic {
    let message = format!(
        "`{}` needs a decorator such as `@T.prim_func` or `@R.function`",
        function.name
    );
    let Some(decorator) = function.decorator_list.last() else {
        return Diagnostic::invalid(span_of(&function.name), message);
    };
    let written = parser
        .text
        .get(span_of(&decorator.expression).range())
        .unwrap_or_default();
    let name = written.split('(').next().unwrap_or_default();
    Diagnostic::invalid(span_of(decorator), message)
        .with_suggestion(name, parser.dialects.decorator_names())
}

/// In a class, `name = function` makes a function from elsewhere a member.
fn visit_assign(parser: &mut Parser<'_>, node: &ast::StmtAssign) -> Result<()> {
    let target = single_target(node)?;
    let value = parser.eval_for(target, &node.value)?;
    parser.assign(
        target,
        value,
        &|parser, name, value| match global(parser, &value.value) {
            Some(Global {
                outside: Some(function),
                ..
            }) => {
                declare(parser, name, value.span);
                parser.add_function(name, function);
                Ok(())
            }
            _ if matches!(&value.value, Value::Atom(atom) if matches!(**atom, Atom::Extern(_))) => {
                parser.define(&extern_member(name), value.value);
                Ok(())
            }
            _ => bind_plainly(parser, name, unwrap_meta(value)),
        },
    )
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
    parser
        .state::<State>()
        .amendments
        .insert(function.clone(), Box::new(amend));
}

/// Runs `read`, which fills the parser's module, and then makes the amendments that it asked for.
pub(super) fn in_new_module(
    parser: &mut Parser<'_>,
    read: impl FnOnce(&mut Parser<'_>) -> Result<()>,
) -> Result<()> {
    let outer = std::mem::take(parser.state::<State>());
    let result = read(parser);
    let mut amendments = std::mem::replace(parser.state::<State>(), outer)
        .amendments
        .into_values();
    result.and_then(|()| amendments.try_for_each(|amend| amend(&mut parser.module)))
}

/// A function that is only known by its name.
pub(super) fn global_var(name: Name) -> Value {
    let outside = None;
    Value::object(GLOBAL, Global { name, outside })
}

pub(super) fn global_name(value: &Value) -> Option<Name> {
    value
        .as_object::<Global>()
        .map(|global| global.name.clone())
}

/// A function of the module being read, or of one that is finished.
fn global(parser: &mut Parser<'_>, value: &Value) -> Option<Global> {
    value.as_object::<Global>().cloned().or_else(|| {
        let (name, outside) = program::member_of(parser, value)?;
        Some(Global { name, outside })
    })
}

/// A function of the class being read, which early releases named without the class.
fn sibling(parser: &mut Parser<'_>, name: &str) -> Option<Value> {
    let function = parser
        .state::<State>()
        .declared
        .get(name)
        .cloned()
        .map(global_var);
    function.or_else(|| parser.variables.get(&extern_member(name)).cloned())
}

/// The name by which the module being read calls `value`, if that is a function. One from outside is copied in.
pub(super) fn function_name(parser: &mut Parser<'_>, value: &Value) -> Option<Name> {
    let global = global(parser, value)?;
    let Some(function) = &global.outside else {
        return Some(global.name.clone());
    };
    let is_present = parser
        .module
        .get(&global.name)
        .is_some_and(|present| present.same(function));
    if is_present {
        return Some(global.name.clone());
    }
    let copied = parser
        .state::<State>()
        .copies
        .get(&global.name)
        .filter(|(copy, _)| copy.same(function));
    Some(copied.map(|(_, name)| name.clone()).unwrap_or_else(|| {
        let name = add_helper(parser, &global.name, function.clone());
        parser
            .state::<State>()
            .copies
            .insert(global.name.clone(), (function.clone(), name.clone()));
        name
    }))
}

/// Adds a function under a name that the module does not have and will not get.
pub(super) fn add_helper(parser: &mut Parser<'_>, hint: &str, function: Func) -> Name {
    loop {
        let name = parser.module.add(hint, function.clone());
        // Otherwise the class's own function takes that place later.
        if !parser.state::<State>().declared.contains(&name) {
            return name;
        }
    }
}

fn member(parser: &mut Parser<'_>, _: Operator, operands: &[Operand], span: Span) -> Result<Value> {
    let name = operands[1].string()?;
    if let Some(function) = sibling(parser, &name) {
        return Ok(function);
    }
    let known = &parser.state::<State>().declared;
    Err(
        Diagnostic::invalid(span, format!("the module has no function `{name}`"))
            .with_suggestion(&name, known),
    )
}

/// Adds a function that has been read, unless it had errors. One inside another function moves up to the module.
pub(super) fn define_function(parser: &mut Parser<'_>, name: &str, function: Option<Func>) {
    if parser.symbols.is_some() {
        parser.define(
            name,
            Value::object(
                GLOBAL,
                Global {
                    name: name.into(),
                    outside: function,
                },
            ),
        );
    } else if let Some(function) = function {
        parser.add_function(name, function);
    }
}
