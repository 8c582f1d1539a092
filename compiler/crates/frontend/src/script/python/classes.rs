//! Simple classes: fields, methods, properties, single inheritance and dataclasses.
//!
//! A class may derive from one of a library. Its methods are then the functions registered under that name.

use ruff_python_ast as ast;

use super::compare::equal_tables;
use super::dicts::Table;
use super::holds;
use crate::script::closure::Closure;
use crate::script::dispatch::{Function, Passing};
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value, span_of};
use tirlab_ir::Name;
use tirlab_source::{Diagnostic, Result, Span, bail, limits, unsupported};

const CLASS: &str = "class";
const INSTANCE: &str = "instance";
const SUPER: &str = "super";
const UNKNOWN_INSTANCE: &str = "self";
/// The name under which methods see their class, as in Python.
pub(in crate::script) const OWN_CLASS: &str = "__class__";

struct Class {
    name: Name,
    /// A class of the script, the dotted name of a library's, or something unknown.
    base: Option<Value>,
    members: Table,
    /// The annotated names of its body, in order.
    fields: Vec<Name>,
    is_dataclass: std::cell::Cell<bool>,
    span: Span,
}

struct Instance {
    class: Value,
    fields: Table,
}

/// The `self` of a method that nothing calls. Its methods are known, and its fields are not.
struct UnknownInstance {
    class: Value,
    cause: Diagnostic,
}

/// A function under `@property`, `@staticmethod` or `@classmethod`.
struct Descriptor {
    kind: Name,
    function: Value,
}

/// What `super()` gives: the instance, and the class at which the search starts.
struct Super {
    instance: Value,
    base: Option<Value>,
}

pub(super) fn register(dialects: &mut Dialects) {
    let function = |handler| Function::new(Passing::Unknown, handler);
    for name in ["property", "staticmethod", "classmethod"] {
        let describe = function(|_, call| {
            let [function] = call.bind(1, ["function"])?;
            let (kind, function) = (call.name, function.value);
            Ok(Value::object("descriptor", Descriptor { kind, function }))
        });
        dialects.define_function(name, describe);
    }
    dialects.define_function("super", function(super_of));
    dialects.define_function(
        "object",
        function(|_, call| bail!(call.span, "a bare `object` has no use here")),
    );
    dialects.define_member("dataclasses", "dataclass", function(dataclass));
    dialects.define_method(CLASS, "__call__", function(instantiate));
    for kind in [CLASS, INSTANCE] {
        dialects.define_method(
            kind,
            "__setattr__",
            Function::changing(Passing::Unknown, set_field),
        );
    }
    for name in ["__call__", "__setitem__", "__len__", "__enter__"] {
        dialects.define_method(INSTANCE, name, function(call_special));
    }
    let exit = function(|parser, mut call| {
        let none = Operand::new(Value::None, call.span);
        call.positional.extend([none.clone(), none.clone(), none]);
        call_special(parser, call)
    });
    dialects.define_method(INSTANCE, "__exit__", exit);
    let iterate = function(|parser, call| {
        let items = Operand::new(Value::None, call.span).with(call_special(parser, call)?);
        let items = parser.descend(items.span, |parser| super::lists::values_of(parser, &items))?;
        Ok(Value::tuple(items))
    });
    dialects.define_method(INSTANCE, "__iter__", iterate);
    dialects.register_operator(
        UNKNOWN_INSTANCE,
        Operator::Attribute,
        0,
        |_, _, operands, span| known_method(&operands[0], &operands[1], span),
    );
}

/// Runs the body of a `class` statement, and gives the class.
pub(super) fn define(parser: &mut Parser<'_>, node: &ast::StmtClassDef) -> Result<Value> {
    let span = span_of(&node.name);
    let base = match node.bases() {
        [] => None,
        [base] => Some(parser.eval_or_unknown(base)?.value),
        _ => Some(Value::Failed(Diagnostic::unsupported(
            span,
            "a class with several bases",
        ))),
    };
    let base = base.filter(|base| !matches!(base.as_path(), Some("object" | "abc.ABC")));
    if base
        .as_ref()
        .is_some_and(|base| lineage(base).count() >= limits::NESTING)
    {
        return Err(crate::script::parser::too_deep(span));
    }
    let annotated = node.body.iter().filter_map(ast::Stmt::as_ann_assign_stmt);
    let names = annotated.filter_map(|field| field.target.as_name_expr());
    let members = Table::new(parser, true);
    let class = Class {
        name: node.name.as_str().into(),
        base: base.clone(),
        members: members.clone(),
        fields: names.map(|name| name.id.as_str().into()).collect(),
        is_dataclass: false.into(),
        span,
    };
    let class = Value::in_cell(CLASS, class, members.cell.clone());
    parser.heap.keep(&class);
    // A method does not see the names of its class's body, so they move out of their scope afterwards.
    parser.scoped(|parser| {
        let flow = parser.new_flow();
        let outer = std::mem::replace(&mut parser.flow, flow);
        let result = parser.visit_all(&node.body);
        parser.flow = outer;
        for (name, value) in parser.variables.take_innermost() {
            members.insert(&Operand::new(&*name, span), value)?;
        }
        parser.define(OWN_CLASS, class.clone());
        result
    })?;
    if let Some(hook) = base.and_then(|base| library_method(parser, &base, "__init_subclass__")) {
        let class = vec![Operand::new(class.clone(), span)];
        parser.call_live(&Operand::new(hook, span), Arguments::new(class, span))?;
    }
    Ok(class)
}

/// The class and its bases, as far as the script defines them, and then the one that it does not.
fn lineage(class: &Value) -> impl Iterator<Item = &Value> {
    std::iter::successors(Some(class), |class| {
        class.as_object::<Class>()?.base.as_ref()
    })
}

/// An instance of `class` whose fields are unknown for `cause`. With no class, all of it is.
pub(in crate::script) fn unknown_instance(class: Option<Value>, cause: Diagnostic) -> Value {
    match class {
        Some(class) => Value::object(UNKNOWN_INSTANCE, UnknownInstance { class, cause }),
        None => Value::Failed(cause),
    }
}

fn known_method(instance: &Operand, name: &Operand, span: Span) -> Result<Value> {
    let Some(UnknownInstance { class, cause }) = instance.value.as_object() else {
        return Err(instance.expected("an instance"));
    };
    let mut classes = lineage(class).filter_map(Value::as_object::<Class>);
    match classes.find_map(|class| class.members.get(name).ok()?) {
        Some(method) if method.as_object::<Closure>().is_some() => Ok(Value::Method(
            [instance.value.clone(), method].into_iter().collect(),
        )),
        _ => Err(cause.clone().or_at(span)),
    }
}

/// The name of a class, and its place.
pub(in crate::script) fn class_name(class: &Value) -> Option<(&Name, Span)> {
    class
        .as_object::<Class>()
        .map(|class| (&class.name, class.span))
}

pub(super) fn is_instance(value: &Value, class: &Value) -> bool {
    let own = value.as_object::<Instance>().into_iter();
    own.flat_map(|instance| lineage(&instance.class))
        .any(|found| found.identity().is_some() && found.identity() == class.identity())
}

/// Whether `instance` belongs to `class` itself, and not to one derived from it.
pub(in crate::script) fn is_made_by(instance: &Value, class: &Value) -> bool {
    let own = instance.as_object::<Instance>();
    own.is_some_and(|instance| instance.class.identity() == class.identity())
}

/// The fields of an instance, in the order in which they were first assigned.
pub(in crate::script) fn attributes(instance: &Operand) -> Result<Vec<(Name, Value)>> {
    instance.check_known()?;
    let found = instance.value.as_object::<Instance>();
    let fields = found
        .ok_or_else(|| instance.expected("an instance of a class"))?
        .fields
        .entries();
    let named = |(name, value)| Ok((instance.with(name).string()?, value));
    fields.into_iter().map(named).collect()
}

fn library_method(parser: &Parser<'_>, class: &Value, name: &str) -> Option<Value> {
    let path = format!("{}.{name}", lineage(class).last()?.as_path()?);
    parser.dialects.listed(&path)?;
    Some(Value::Path(path.into()))
}

/// The member `name` of a class or its bases, bound to `receiver`. Fails if an unknown base might have it.
fn member(
    parser: &mut Parser<'_>,
    class: &Value,
    receiver: &Operand,
    name: &str,
) -> Result<Option<Value>> {
    let bound = |receiver: &Value, function: Value| {
        Value::Method([receiver.clone(), function].into_iter().collect())
    };
    let instance = receiver.value.as_object::<Instance>();
    for owner in lineage(class) {
        let Some(owner) = owner.as_object::<Class>() else {
            if let Some(method) = library_method(parser, owner, name) {
                return Ok(Some(bound(&receiver.value, method)));
            }
            if library_method(parser, owner, "__init__").is_some() {
                return Ok(None);
            }
            receiver.with(owner.clone()).check_known()?;
            unsupported!(
                receiver.span,
                "a class that derives from {}",
                owner.describe()
            );
        };
        owner.members.cell.check()?;
        let Some(found) = owner.members.get(&receiver.with(name))? else {
            continue;
        };
        let Some(Descriptor { kind, function }) = found.as_object() else {
            let is_method = instance.is_some() && found.as_object::<Closure>().is_some();
            return Ok(Some(if is_method {
                bound(&receiver.value, found)
            } else {
                found
            }));
        };
        return Ok(Some(match &**kind {
            "property" if instance.is_some() => {
                let arguments = Arguments::new(vec![receiver.clone()], receiver.span);
                parser.call_live(&receiver.with(function.clone()), arguments)?
            }
            "classmethod" => bound(
                instance.map_or(&receiver.value, |it| &it.class),
                function.clone(),
            ),
            _ => function.clone(),
        }));
    }
    Ok(None)
}

/// `owner.name`, or `None` if it certainly has no such attribute.
fn attribute(parser: &mut Parser<'_>, owner: &Operand, name: &str) -> Result<Option<Value>> {
    if let Some(Super { instance, base }) = owner.value.as_object() {
        let found = match base {
            Some(base) => member(parser, base, &owner.with(instance.clone()), name)?,
            None => None,
        };
        // `object.__init__` does nothing, as `print` does here.
        return Ok(found.or((name == "__init__").then(|| Value::Path("print".into()))));
    }
    if let Some(instance) = owner.value.as_object::<Instance>() {
        return match instance.fields.get(&owner.with(name))? {
            Some(field) => Ok(Some(field)),
            None => member(parser, &instance.class, owner, name),
        };
    }
    match owner.value.as_object::<Class>() {
        Some(class) if name == "__name__" => Ok(Some(Value::Str(class.name.clone()))),
        _ => member(parser, &owner.value, owner, name),
    }
}

fn is_own(value: &Value) -> bool {
    matches!(value.type_name(), CLASS | INSTANCE | SUPER)
}

/// `getattr` and `hasattr`.
pub(super) fn get_attribute(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [owner, name, default] = call.bind(2, ["object", "name", "default"])?;
    let (name, is_test) = (name.string()?, call.name() == "hasattr");
    if !is_test && call.positional.len() == 2 {
        return parser.attribute(&owner, &name, call.span);
    }
    let found = if is_own(&owner.value) {
        attribute(parser, &owner, &name)?
    } else {
        // A library may have more than tirlab knows of, so only a name that is found gives an answer.
        match parser.attribute(&owner, &name, call.span)? {
            Value::Path(path) if parser.dialects.listed(&path).is_none() => {
                unsupported!(call.span, "telling whether `{path}` exists")
            }
            found => Some(found),
        }
    };
    Ok(if is_test {
        found.is_some().into()
    } else {
        found.unwrap_or(default.value)
    })
}

/// Calls a method of the script's own, if the instance's class has it.
fn call_own(
    parser: &mut Parser<'_>,
    name: &str,
    operands: &[Operand],
    span: Span,
) -> Result<Option<Value>> {
    let Some(instance) = operands[0].value.as_object::<Instance>() else {
        return Ok(None);
    };
    let Some(method) = member(parser, &instance.class, &operands[0], name)? else {
        return Ok(None);
    };
    let (method, arguments) = (
        operands[0].with(method),
        Arguments::new(operands[1..].to_vec(), span),
    );
    parser
        .descend(span, |parser| parser.call_live(&method, arguments))
        .map(Some)
}

fn call_special(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let receiver = call.positional.remove(0);
    let found = attribute(parser, &receiver, &call.name)
        .and_then(|found| {
            found.ok_or_else(|| receiver.expected(&format!("a class with `{}`", call.name)))
        })
        .inspect_err(|cause| parser.lend(&call, true, cause))?;
    parser.descend(call.span, |parser| {
        parser.call_live(&receiver.with(found), call)
    })
}

/// An operator whose first operand is a class or an instance.
pub(super) fn apply(
    parser: &mut Parser<'_>,
    operator: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Option<Value>> {
    let special = match operator {
        _ if !is_own(&operands[0].value) => return Ok(None),
        Operator::Attribute => {
            let name = operands[1].string()?;
            let found = attribute(parser, &operands[0], &name)?;
            let message = format!("the object has no attribute `{name}`");
            return found
                .map(Some)
                .ok_or_else(|| parser.raise("AttributeError", span, message));
        }
        Operator::Index => "__getitem__",
        Operator::Add => "__add__",
        Operator::Sub => "__sub__",
        Operator::Mul => "__mul__",
        _ => return Ok(None),
    };
    call_own(parser, special, operands, span)
}

/// The truth of an object: true, unless its class says otherwise.
pub(super) fn truth(parser: &mut Parser<'_>, operand: &Operand) -> Result<bool> {
    for name in ["__bool__", "__len__"] {
        if let Some(answer) = call_own(parser, name, std::slice::from_ref(operand), operand.span)? {
            return parser.descend(operand.span, |parser| holds(parser, &operand.with(answer)));
        }
    }
    Ok(true)
}

/// Whether two different objects are equal, if the first is a class or an instance.
pub(super) fn equal(parser: &mut Parser<'_>, a: &Operand, b: &Operand) -> Result<Option<bool>> {
    if let Some(answer) = call_own(parser, "__eq__", &[a.clone(), b.clone()], a.span)? {
        return holds(parser, &a.with(answer)).map(Some);
    }
    match (
        a.value.as_object::<Instance>(),
        b.value.as_object::<Instance>(),
    ) {
        (Some(x), Some(y)) if is_made_by(&b.value, &x.class) && is_dataclass(&x.class) => {
            equal_tables(parser, &x.fields, &y.fields, a).map(Some)
        }
        _ => Ok(is_own(&a.value).then_some(false)),
    }
}

fn is_dataclass(class: &Value) -> bool {
    class
        .as_object::<Class>()
        .is_some_and(|class| class.is_dataclass.get())
}

fn set_field(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [owner, name, value] = call.bind(3, ["self", "name", "value"])?;
    let table = match (
        owner.value.as_object::<Instance>(),
        owner.value.as_object::<Class>(),
    ) {
        (Some(instance), _) => &instance.fields,
        (_, Some(class)) => &class.members,
        _ => return Err(owner.expected("an object")),
    };
    table.insert(&name, value.value)?;
    Ok(Value::None)
}

/// `@dataclass`, or `@dataclass(frozen=True)`, which gives the decorator again.
fn dataclass(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let Some(decorated) = call.positional.first() else {
        return Ok(Value::Path(call.name));
    };
    let class = decorated.value.as_object::<Class>();
    class
        .ok_or_else(|| decorated.expected("a class"))?
        .is_dataclass
        .set(true);
    Ok(decorated.value.clone())
}

fn instantiate(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let class = call.positional.remove(0);
    let fields = Table::new(parser, false);
    let instance = Instance {
        class: class.value.clone(),
        fields: fields.clone(),
    };
    let instance = class.with(Value::in_cell(INSTANCE, instance, fields.cell.clone()));
    // This fails if a base is not known.
    let constructor = member(parser, &class.value, &instance, "__init__")
        .inspect_err(|cause| parser.lend(&call, true, cause))?;
    match constructor {
        Some(constructor) => drop(parser.call_live(&class.with(constructor), call)?),
        None => {
            fill_fields(parser, &class, &fields, call)?;
            call_own(
                parser,
                "__post_init__",
                std::slice::from_ref(&instance),
                class.span,
            )?;
        }
    }
    Ok(instance.value)
}

/// The constructor of a dataclass. Any other class that has none takes no arguments.
fn fill_fields(
    parser: &mut Parser<'_>,
    class: &Operand,
    fields: &Table,
    mut call: Arguments,
) -> Result<()> {
    let mut names: Vec<Name> = Vec::new();
    for owner in lineage(&class.value).filter_map(Value::as_object::<Class>) {
        if owner.is_dataclass.get() {
            parser.spend(owner.fields.len() * (1 + names.len() / 16), call.span)?;
            names.retain(|name| !owner.fields.contains(name));
            names.splice(0..0, owner.fields.iter().cloned());
        }
    }
    let mut positional = std::mem::take(&mut call.positional).into_iter();
    for name in &names {
        let keyword = call
            .keywords
            .iter()
            .position(|(keyword, _)| keyword == name);
        let given = positional
            .next()
            .or_else(|| Some(call.keywords.remove(keyword?).1));
        let value = match given {
            Some(given) => Some(given.value),
            None => member(parser, &class.value, class, name)?,
        };
        let Some(value) = value else {
            bail!(call.span, "the class needs a value for `{name}`");
        };
        fields.insert(&class.with(&**name), value)?;
    }
    match positional
        .next()
        .or(call.keywords.pop().map(|(_, extra)| extra))
    {
        Some(extra) => bail!(extra.span, "the class has no field for this argument"),
        None => Ok(()),
    }
}

fn super_of(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [class, instance] = call.bind(0, ["type", "object"])?;
    let given_or = |given: Operand, name: &str| match given.given() {
        Some(given) => Some(given.value.clone()),
        None => parser.variables.get(name).cloned(),
    };
    let (Some(class), Some(instance)) = (given_or(class, OWN_CLASS), given_or(instance, "self"))
    else {
        bail!(
            call.span,
            "`super()` stands outside a method whose first parameter is `self`"
        );
    };
    Operand::new(instance.clone(), call.span).check_known()?;
    let base = class
        .as_object::<Class>()
        .and_then(|class| class.base.clone());
    Ok(Value::object(SUPER, Super { instance, base }))
}
