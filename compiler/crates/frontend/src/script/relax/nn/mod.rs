//! `relax.frontend.nn`: models written as classes, in the manner of PyTorch.
//!
//! A tensor is a Relax expression and a parameter is a variable, so `export_tvm` only has to call `forward`.

mod functions;
mod layers;

pub(super) use functions::with_constants;

use tirlab_ir::graph::{Atom, Param, Type};
use tirlab_ir::tir::{self, Expr};
use tirlab_ir::{Attrs, DType, Map, Name, Set};
use tirlab_source::{Result, Span, bail, unsupported};

use super::bindings::{atom, builder};
use super::block_builder::{Draft, Header};
use super::expressions::new_parameter;
use crate::script::unbound::Bindings;
use crate::script::{Arguments, Dialects, Operand, Parser, Value, program, python};

#[derive(Default)]
struct State {
    /// The module that is being exported, for the kernels that it calls.
    draft: Option<Draft>,
    /// The variables that are weights.
    weights: Set<tirlab_ir::graph::Var>,
    /// The symbolic sizes, which a model names by strings.
    sizes: Map<Name, tir::Var>,
}

/// Whether a model's `forward` is running. There a Python number may stand beside a tensor.
pub(super) fn is_exporting(parser: &mut Parser<'_>) -> bool {
    parser.state::<State>().draft.is_some()
}

pub(super) fn register(dialects: &mut Dialects) {
    for alias in [
        "R.frontend.nn",
        "R.frontend.nn.op",
        "R.frontend.nn.core",
        "R.frontend.nn.modules",
    ] {
        dialects.register_alias(alias, "R.frontend.nn");
    }
    dialects.register_function("R.frontend.nn.Module.__init__", "", |_, _| Ok(Value::None));
    dialects.register_function("R.frontend.nn.Module.__call__", "", |parser, mut call| {
        let model = call.positional.remove(0);
        let forward = parser.attribute(&model, "forward", call.span)?;
        parser.call(&model.with(forward), call)
    });
    dialects.register_function("R.frontend.nn.Module.to", "", |parser, call| {
        let [model, dtype] = call.bind(1, ["self", "dtype"])?;
        convert_fields(parser, &model, &dtype)
            .inspect_err(|cause| parser.escape(&model.value, cause))?;
        Ok(Value::None)
    });
    dialects.register_function(
        "R.frontend.nn.Module.export_tvm",
        "The model as a module: (spec).",
        export,
    );
    dialects.register_function(
        "R.frontend.nn.Module.named_parameters",
        "",
        |parser, call| Ok(named_value(&weights(parser, &call.positional[0])?)),
    );
    dialects.register_function(
        "R.frontend.nn.Parameter",
        "A weight: (shape, dtype).",
        |parser, call| {
            let [shape, dtype] = call.bind(1, ["shape", "dtype"])?;
            weight(
                parser,
                &shape.one_or_items(),
                dtype.dtype_or(DType::F32)?,
                call.span,
            )
        },
    );
    dialects.register_function(
        "R.frontend.nn.ModuleList",
        "A list of layers.",
        |parser, call| {
            let layers = call.bind(1, ["modules"])?[0].items()?;
            Ok(parser.list(layers.into_iter().map(|layer| layer.value).collect()))
        },
    );
    dialects.register_family(
        "R.frontend.nn",
        ["spec.Tensor", "Tensor.placeholder"],
        "A tensor's type: (shape, dtype).",
        |parser, call| {
            let [shape, dtype, _] = call.bind(2, ["shape", "dtype", "name"])?;
            Ok(Type::tensor(extents(parser, &shape.one_or_items())?, dtype.dtype()?).into())
        },
    );
    dialects.register_function("R.frontend.nn.spec.ModuleSpec.from_raw", "", |_, call| {
        Ok(call.bind(2, ["spec", "module"])?[0].value.clone())
    });
    layers::register(dialects);
    functions::register(dialects);
}

fn extents(parser: &mut Parser<'_>, sizes: &[Operand]) -> Result<Vec<Expr>> {
    let size = |size: &Operand| match &size.value {
        Value::Str(name) => {
            let known = parser.state::<State>().sizes.entry(name.clone());
            Ok(known
                .or_insert_with(|| tir::Var::new(name.clone(), DType::I64))
                .expr())
        }
        _ => Ok(size.index()?.cast(DType::I64)),
    };
    sizes.iter().map(size).collect()
}

fn weight(parser: &mut Parser<'_>, shape: &[Operand], dtype: DType, span: Span) -> Result<Value> {
    let ty = Type::tensor(extents(parser, shape)?, dtype);
    let var = new_parameter(parser, "param", ty, span).var;
    parser.state::<State>().weights.insert(var.clone());
    Ok(Atom::from(var).into())
}

/// `model.to(dtype)`, which also sets a field `dtype`.
fn convert_fields(parser: &mut Parser<'_>, model: &Operand, dtype: &Operand) -> Result<()> {
    for (name, value) in python::attributes(model)? {
        if &*name == "dtype" && matches!(value, Value::Str(_)) && dtype.given().is_some() {
            let field = Arguments::new(vec![model.with("dtype"), dtype.clone()], dtype.span);
            parser.call_method(model, "__setattr__", field)?;
        } else {
            convert(parser, &model.with(value), dtype)?;
        }
    }
    Ok(())
}

/// Gives the weights in `part` another element type. A model or a layer does that by its own `to`.
fn convert(parser: &mut Parser<'_>, part: &Operand, dtype: &Operand) -> Result<()> {
    part.check_known()?;
    if let Value::Atom(atom) = &part.value
        && let Some(var) = atom.as_var()
        && parser.state::<State>().weights.contains(var)
        && dtype.given().is_some()
    {
        let state = builder(parser);
        let extents = state.declared.get(var).into_iter().flat_map(Type::extents);
        let ty = Type::tensor(extents.cloned().collect(), dtype.dtype()?);
        if let Some(param) = state.variables.get_mut(var) {
            param.declared = Some(ty.clone());
        }
        state.declared.insert(var.clone(), ty);
        return Ok(());
    }
    if python::attributes(part).is_ok() || layers::weights_of(&part.value).is_some() {
        // An object with no such method, such as a configuration, holds no weights.
        let lookup = vec![part.clone(), part.with("to"), part.with(Value::None)];
        let method = parser.call_named("getattr", Arguments::new(lookup, part.span))?;
        if !matches!(method, Value::None) {
            let arguments = Arguments::new(vec![dtype.clone()], dtype.span);
            parser.descend(part.span, |parser| {
                parser.call(&part.with(method), arguments)
            })?;
        }
        return Ok(());
    }
    for item in python::sequence(&part.value).unwrap_or_default() {
        parser.descend(part.span, |parser| convert(parser, &part.with(item), dtype))?;
    }
    Ok(())
}

/// The weights in `model` and its layers, each with a path such as `blocks.0.weight`.
fn weights(parser: &mut Parser<'_>, model: &Operand) -> Result<Vec<(String, Param)>> {
    let (mut found, mut seen, mut named) = (Vec::new(), Set::default(), Set::default());
    let mut stack = vec![(String::new(), model.value.clone())];
    while let Some((path, value)) = stack.pop() {
        parser.spend(1 + path.len() / 16, model.span)?;
        if let Value::Atom(atom) = &value
            && let Some(var) = atom.as_var()
            && parser.state::<State>().weights.contains(var)
        {
            if named.insert(var.clone()) {
                found.extend(
                    builder(parser)
                        .variables
                        .get(var)
                        .map(|param| (path, param.clone())),
                );
            }
            continue;
        }
        if value
            .identity()
            .is_some_and(|identity| !seen.insert(identity))
        {
            continue;
        }
        let part = model.with(value.clone());
        // What is not known may hold weights.
        part.check_known()?;
        let fields = python::attributes(&part).ok();
        let parts = match (layers::weights_of(&value), fields) {
            (Some(parts), _) | (_, Some(parts)) => parts,
            _ => {
                let items = python::sequence(&value).unwrap_or_default().into_iter();
                items
                    .enumerate()
                    .map(|(index, item)| (index.to_string().into(), item))
                    .collect()
            }
        };
        let dot = if path.is_empty() { "" } else { "." };
        stack.extend(
            parts
                .into_iter()
                .rev()
                .map(|(name, part): (Name, Value)| (format!("{path}{dot}{name}"), part)),
        );
    }
    Ok(found)
}

fn named_value(weights: &[(String, Param)]) -> Value {
    let pair = |(path, param): &(String, Param)| {
        Value::tuple([path.as_str().into(), Atom::from(&param.var).into()])
    };
    Value::tuple(weights.iter().map(pair))
}

/// `model.export_tvm({"forward": {"x": spec.Tensor(…)}})`.
fn export(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [model, spec, debug, _] = call.bind(2, ["self", "spec", "debug", "allow_extern"])?;
    if debug.flag()? {
        unsupported!(
            debug.span,
            "exporting with `debug=True`, which adds effects,"
        );
    }
    let weights = weights(parser, &model)?;
    let outer = parser.state::<State>().draft.replace(Draft::default());
    let exported = spec.entries().and_then(|methods| {
        methods.iter().try_for_each(|(name, inputs)| {
            export_method(parser, &model, name.string()?, inputs, &weights)
        })
    });
    let mut draft =
        std::mem::replace(&mut parser.state::<State>().draft, outer).unwrap_or_default();
    exported?;
    let module = draft.finish(parser)?;
    Ok(Value::tuple([
        program::module(parser, "nn.Module", module, call.span),
        named_value(&weights),
    ]))
}

fn export_method(
    parser: &mut Parser<'_>,
    model: &Operand,
    name: Name,
    inputs: &Operand,
    weights: &[(String, Param)],
) -> Result<()> {
    let (mut params, mut arguments) = (Vec::new(), Arguments::new(Vec::new(), inputs.span));
    for (key, ty) in inputs.entries()? {
        let key = key.string()?;
        if &*key == "$" {
            check_modes(&ty)?;
            continue;
        }
        let Value::Type(ty) = &ty.value else {
            unsupported!(ty.span, "an input that is no `spec.Tensor`")
        };
        let param = params.push_mut(new_parameter(parser, &key, Type::clone(ty), inputs.span));
        arguments
            .keywords
            .push((key, inputs.with(Atom::from(&param.var))));
    }
    let method = parser.attribute(model, &name, inputs.span)?;
    let result = inputs.with(parser.call(&inputs.with(method), arguments)?);
    let result = atom(parser, &result)?;

    let attrs = Attrs::new().with("num_input", params.len() as i64);
    let mut bindings = Bindings::default();
    bindings.dataflow = true;
    for (path, weight) in weights {
        let named = new_parameter(
            parser,
            &path.replace('.', "_"),
            weight.declared.clone().unwrap_or(Type::Any),
            weight.span,
        );
        bindings.set(&weight.var, Atom::from(&params.push_mut(named).var));
    }
    let header = Header {
        name: name.clone(),
        params: Some(params),
        attrs,
        pure: true,
        private: false,
        span: inputs.span,
    };
    let function = header.function(parser, &result, bindings)?;
    with_draft(parser, inputs.span, |draft| {
        draft.module.set(name, function)
    })
}

/// The weights are passed one by one here, however TVM would pack them.
fn check_modes(modes: &Operand) -> Result<()> {
    for (key, mode) in modes.entries()? {
        if &*key.string()? == "param_mode" && &*mode.string()? == "packed" {
            unsupported!(mode.span, "passing the weights as one tuple");
        }
    }
    Ok(())
}

fn with_draft<T>(
    parser: &mut Parser<'_>,
    span: Span,
    work: impl FnOnce(&mut Draft) -> T,
) -> Result<T> {
    match &mut parser.state::<State>().draft {
        Some(draft) => Ok(work(draft)),
        None => bail!(span, "this can only run while `export_tvm` calls a model"),
    }
}
