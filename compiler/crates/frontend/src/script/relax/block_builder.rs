//! `relax.BlockBuilder`, which binds the expressions that `relax.op` gives into the functions of a module.

use std::cell::RefCell;

use tirlab_ir::graph::{self, Atom, Body, CallTir, Function, Param, Type, Var};
use tirlab_ir::tir::{Fingerprint, PrimFunc};
use tirlab_ir::{Attrs, Func, Map, Module, Name};
use tirlab_source::{Diagnostic, Result, Span, bail};

use super::bindings::{atom, bind, builder};
use super::inference::{inferred_type, record};
use crate::script::te::{TeCall, call_te};
use crate::script::unbound::Bindings;
use crate::script::{Arguments, Dialects, Operand, Parser, Value, program};

const BUILDER: &str = "BlockBuilder";
const SCOPE: &str = "BlockBuilder scope";

/// A module that is being built.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) module: Module,
    kernels: Map<Fingerprint, Name>,
    /// The functions that are open, innermost last.
    open: Vec<OpenFunction>,
    /// The script's functions that it holds. Each is offered alone unless the module is finished.
    pub(super) borrowed: Vec<Operand>,
}

struct OpenFunction {
    header: Header,
    bindings: Bindings,
    is_finished: bool,
}

#[derive(Clone)]
pub(super) struct Header {
    pub(super) name: Name,
    pub(super) params: Option<Vec<Param>>,
    pub(super) attrs: Attrs,
    pub(super) pure: bool,
    pub(super) private: bool,
    pub(super) span: Span,
}

/// What `with` enters: a function, or else a dataflow block.
struct Scope {
    builder: Operand,
    function: Option<Header>,
}

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_alias("R.block_builder", "R");
    dialects.register_function(
        "R.BlockBuilder",
        "Builds a module from Python.",
        |parser, call| {
            let mut draft = Draft::default();
            if let Some(module) = call.bind(0, ["mod"])?[0].given() {
                draft.module = program::module_of(parser, module)?;
            }
            Ok(parser.mutable(BUILDER, RefCell::new(draft)))
        },
    );
    dialects.register_method(BUILDER, "function", |parser, call| {
        let [own, name, params, attrs, pure, private] =
            call.bind(2, ["self", "name", "params", "attrs", "pure", "private"])?;
        let header = Header {
            name: name.string()?,
            params: params
                .given()
                .map(|params| parameters(parser, params))
                .transpose()?,
            attrs: attrs.attrs()?,
            pure: pure.given().is_none() || pure.flag()?,
            private: private.flag()?,
            span: call.span,
        };
        scope(own, Some(header))
    });
    dialects.register_method(BUILDER, "dataflow", |_, call| {
        scope(call.bind(1, ["self"])?[0].clone(), None)
    });
    dialects.register_method(SCOPE, "__enter__", enter);
    dialects.register_method(SCOPE, "__exit__", exit);
    for name in ["emit", "emit_output", "emit_normalized"] {
        dialects.register_method(BUILDER, name, |parser, call| {
            let [own, value, hint] = call.bind(
                2,
                [
                    "self",
                    if call.name() == "emit" {
                        "expr"
                    } else {
                        "output"
                    },
                    "name_hint",
                ],
            )?;
            let value = atom(parser, &value)?;
            emit(parser, &own, &value, hint.string().ok(), &call)
        });
    }
    dialects.register_method(BUILDER, "match_cast", |parser, call| {
        let names = |ty| ["self", "value", ty, "name_hint"];
        let [own, value, ty, hint] = call
            .bind(3, names("struct_info"))
            .or_else(|_| call.bind(3, names("ty")))?;
        let cast =
            graph::Value::MatchCast(atom(parser, &value)?, super::types::type_of(parser, &ty)?);
        let cast = bind(parser, Var::new("lv"), cast, call.span)?;
        emit(parser, &own, &cast, hint.string().ok(), &call)
    });
    for name in ["emit_te", "call_te"] {
        dialects.register_method(BUILDER, name, emit_te);
    }
    dialects.register_method(BUILDER, "emit_func_output", finish_function);
    dialects.register_query(BUILDER, "normalize", |_, call| {
        Ok(call.bind(2, ["self", "expr"])?[1].value.clone())
    });
    for name in ["add_func", "update_func"] {
        dialects.register_method(BUILDER, name, add_function);
    }
    for name in ["get", "finalize", "__program__"] {
        dialects.register_query(BUILDER, name, |parser, call| {
            let [own] = call.bind(1, ["self"])?;
            let mut module = draft(&own)?.borrow_mut().finish(parser)?;
            super::link::link_kernels(&mut module);
            let span = module
                .graph_functions()
                .map(|(_, function)| function.span)
                .reduce(Span::join);
            Ok(program::module(
                parser,
                BUILDER,
                module,
                span.unwrap_or(call.span),
            ))
        });
    }
}

fn draft(builder: &Operand) -> Result<&RefCell<Draft>> {
    builder
        .value
        .as_object()
        .ok_or_else(|| builder.expected("a `relax.BlockBuilder`"))
}

impl Draft {
    fn function(&mut self, span: Span) -> Result<&mut OpenFunction> {
        match self.open.last_mut() {
            Some(function) if !function.is_finished => Ok(function),
            Some(_) => bail!(span, "the function has been given its output already"),
            None => bail!(span, "this can only stand in a `with bb.function(…):`"),
        }
    }

    /// The module so far.
    pub(super) fn finish(&mut self, parser: &mut Parser<'_>) -> Result<Module> {
        for function in self.borrowed.drain(..) {
            program::take_function(parser, &function)?;
        }
        Ok(self.module.clone())
    }

    /// A kernel that the module has already keeps its name.
    pub(super) fn add_kernel(&mut self, hint: &str, kernel: PrimFunc) -> Name {
        let known = self.kernels.entry(Fingerprint::of(&kernel));
        known
            .or_insert_with(|| self.module.add(hint, kernel))
            .clone()
    }
}

/// One or more of `relax.Var`.
pub(super) fn parameters(parser: &mut Parser<'_>, params: &Operand) -> Result<Vec<Param>> {
    let parameter = |operand: &Operand| {
        let var = match &operand.value {
            Value::Atom(atom) => atom
                .as_var()
                .and_then(|var| builder(parser).variables.get(var)),
            _ => None,
        };
        var.cloned()
            .ok_or_else(|| operand.expected("a `relax.Var` with a type"))
    };
    params.one_or_items().iter().map(parameter).collect()
}

fn scope(builder: Operand, function: Option<Header>) -> Result<Value> {
    let cell = builder
        .value
        .cell()
        .ok_or_else(|| builder.expected("a `relax.BlockBuilder`"))?
        .clone();
    Ok(Value::in_cell(SCOPE, Scope { builder, function }, cell))
}

fn scope_of(call: &Arguments) -> Result<&Scope> {
    call.positional[0]
        .value
        .as_object()
        .ok_or_else(|| call.positional[0].expected("a scope"))
}

fn enter(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let Scope { builder, function } = scope_of(&call)?;
    let mut draft = draft(builder)?.borrow_mut();
    match function.clone() {
        Some(header) => draft.open.push(OpenFunction {
            header,
            bindings: Bindings::default(),
            is_finished: false,
        }),
        None => draft.function(call.span)?.bindings.dataflow = true,
    }
    Ok(Value::None)
}

fn exit(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let Scope { builder, function } = scope_of(&call)?;
    let mut draft = draft(builder)?.borrow_mut();
    if function.is_none() {
        draft
            .open
            .iter_mut()
            .rev()
            .take(1)
            .for_each(|open| open.bindings.dataflow = false);
    } else if let Some(OpenFunction {
        header,
        is_finished: false,
        ..
    }) = draft.open.pop()
    {
        return Err(Diagnostic::invalid(
            header.span,
            format!("`{}` does not return anything", header.name),
        )
        .with_help("end it with `bb.emit_func_output(…)`"));
    }
    Ok(Value::None)
}

/// Binds what `value` needs. Gives it in the function's own variables, which get their types.
pub(super) fn bind_all(
    parser: &mut Parser<'_>,
    value: &Atom,
    bindings: &mut Bindings,
) -> Result<Atom> {
    let (known, count) = (bindings.list.len(), bindings.count);
    let value = builder(parser).unbound.bind(value, bindings)?;
    parser.spend(bindings.count - count, Span::NONE)?;
    for binding in &bindings.list[known..] {
        // The bodies of a branch are typed with the whole module.
        if binding.value.bodies().is_empty() {
            record(parser, &binding.var, &binding.value, binding.span)?;
        }
    }
    Ok(value)
}

/// Gives `value` a binding of its own, even if an earlier expression holds it too.
fn emit(
    parser: &mut Parser<'_>,
    own: &Operand,
    value: &Atom,
    hint: Option<Name>,
    call: &Arguments,
) -> Result<Value> {
    let mut draft = draft(own)?.borrow_mut();
    let bindings = &mut draft.function(call.span)?.bindings;
    let is_local = bindings.dataflow && call.name() != "emit_output";
    let name = hint
        .filter(|hint| !hint.is_empty())
        .unwrap_or(if is_local { "lv" } else { "gv" }.into());
    let unbound = &mut builder(parser).unbound;
    let (whole, span) = unbound.value(value).map_or(
        (graph::Value::Atom(value.clone()), call.span),
        |(whole, span)| (whole.clone(), span),
    );
    // The binding lights for all of its statement, unless the call stands elsewhere.
    let span = if call.span.contains(span) {
        call.span
    } else {
        span
    };
    let copy = unbound.add(Var::new(name), whole, span);
    bind_all(parser, &copy, bindings).map(Value::from)
}

fn emit_te(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let own = call.positional.remove(0);
    let hint = call.take("name_hint").and_then(|hint| hint.string().ok());
    let TeCall {
        name,
        kernel,
        args,
        result,
    } = call_te(parser, call.clone())?;
    let kernel = draft(&own)?.borrow_mut().add_kernel(&name, kernel);
    let value = bind(
        parser,
        Var::new("lv"),
        CallTir::new(kernel, args, result).into(),
        call.span,
    )?;
    if call.name() == "call_te" {
        Ok(value.into())
    } else {
        emit(parser, &own, &value, hint, &call)
    }
}

impl Header {
    /// The function that gives `result`.
    pub(super) fn function(
        self,
        parser: &mut Parser<'_>,
        result: &Atom,
        mut bindings: Bindings,
    ) -> Result<Function> {
        let result = bind_all(parser, result, &mut bindings)?;
        let params = self.params.unwrap_or_default();
        // A caller's sizes are not those of this function's parameters.
        let ty = tirlab_infer::relation::forget(&inferred_type(parser, &result)?, &|_| true);
        builder(parser).results.insert(self.name, ty);
        let span = bindings
            .list
            .iter()
            .map(|binding| binding.span)
            .filter(|span| span.start > self.span.start)
            .fold(self.span, Span::join);
        let mut attrs = self.attrs;
        attrs.remove("global_symbol");
        let body = Body {
            bindings: bindings.list,
            result,
        };
        Ok(Function {
            attrs,
            pure: self.pure,
            private: self.private,
            ..Function::new(params, body, span)
        })
    }
}

fn finish_function(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [own, output, params] = call.bind(2, ["self", "output", "params"])?;
    let mut draft = draft(&own)?.borrow_mut();
    let open = draft.function(call.span)?;
    let (mut header, bindings) = (open.header.clone(), std::mem::take(&mut open.bindings));
    open.is_finished = true;
    match (&header.params, params.given()) {
        (Some(_), None) => {}
        (None, Some(params)) => header.params = Some(parameters(parser, params)?),
        _ => bail!(
            call.span,
            "give the parameters to either `bb.function` or `bb.emit_func_output`"
        ),
    }
    let (name, result) = (header.name.clone(), atom(parser, &output)?);
    if draft.module.get(&name).is_some() {
        bail!(header.span, "the module already has a function `{name}`");
    }
    let function = header.function(parser, &result, bindings)?;
    draft.module.set(name.clone(), function);
    program::note_unfinished(parser, own.clone());
    Ok(Atom::Global(name).into())
}

/// `add_func(function, name)` and `update_func(global, function)`.
fn add_function(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let is_new = call.name() == "add_func";
    let [own, first, second] = call.bind(
        3,
        if is_new {
            ["self", "func", "func_name"]
        } else {
            ["self", "gv", "updated_func"]
        },
    )?;
    let given = if is_new { &first } else { &second };
    let function = program::function_of(parser, given)?;
    let result = function
        .as_graph()
        .and_then(|it| it.returns.as_ref())
        .map_or(Type::Any, |ty| {
            tirlab_infer::relation::forget(ty, &|_| true)
        });
    let mut draft = draft(&own)?.borrow_mut();
    draft.borrowed.push(given.clone());
    let name = match (function, is_new) {
        (Func::Prim(kernel), true) => draft.add_kernel(&second.string()?, PrimFunc::clone(&kernel)),
        (function, true) => draft.module.add(&second.string()?, function),
        (function, false) => {
            let Atom::Global(name) = atom(parser, &first)? else {
                return Err(first.expected("a function of the module"));
            };
            draft.kernels.retain(|_, known| *known != name);
            draft.module.set(name.clone(), function);
            name
        }
    };
    builder(parser).results.insert(name.clone(), result);
    Ok(Atom::Global(name).into())
}
