//! The functions of `nn`, most of which are Relax's operators under other names.

use tirlab_ir::graph::{Atom, CallTir, TensorType, Type};
use tirlab_ir::tir::PrimFunc;
use tirlab_ir::{Func, Name};
use tirlab_source::{Result, Span, bail, unsupported};

use super::super::bindings::{atom, atoms, emit};
use super::super::inferred_type;
use super::with_draft;
use crate::script::signature::Bound;
use crate::script::te::{TeCall, call_te};
use crate::script::{Arguments, Dialects, Operand, Parser, Value, program, python};

/// Names, their [signature](crate::script::signature), and the prefix that makes them Relax's, or the whole name.
const FUNCTIONS: &[(&str, &str, &str)] = &[
    ("relu relu6 silu", "%x", "nn."),
    ("sigmoid tanh exp log floor negative square sqrt", "%x", ""),
    (
        "add subtract multiply divide less less_equal greater greater_equal equal not_equal",
        "%a %b",
        "",
    ),
    ("maximum minimum", "%x1 %x2", ""),
    ("where", "%condition %x1 %x2", ""),
    ("matmul", "%a %b out_dtype?", ""),
    ("sum max min", "%x axis? keepdims?", ""),
    ("cumsum", "%data axis? dtype? exclusive?", ""),
    ("sort", "%x axis? descending?", ""),
    ("argsort", "%data axis? descending? dtype?", ""),
    ("softmax", "%x axis?", "nn."),
    ("softplus", "%x beta? threshold?", "nn."),
    ("prelu", "%x %alpha", "nn."),
    ("reshape broadcast_to", "%x shape", ""),
    ("permute_dims", "%x axes?", ""),
    ("permute", "%x axes", "permute_dims"),
    ("repeat", "%x repeats axis?", ""),
    ("squeeze", "%x axis=-1", ""),
    ("unsqueeze", "%x dim>axis", "expand_dims"),
    ("concat", "%x dim>axis", ""),
    ("split", "%ary indices_or_sections axis?", ""),
    ("chunk", "%x chunks>indices_or_sections dim>axis?", "split"),
    ("take", "%x %indices axis?", ""),
    ("astype", "%x dtype", ""),
    ("triu", "%x diagonal>k?", ""),
    ("zeros ones", "shape dtype=float32", ""),
    ("arange", "start end? step? dtype=float32", ""),
    (
        "conv1d conv2d conv3d",
        "%x %weight %bias? stride>strides? padding? dilation? groups? data_layout?",
        "nn.",
    ),
    (
        "conv1d_transpose",
        "%x %weight %bias? stride>strides? padding? output_padding? dilation? groups?",
        "nn.",
    ),
    ("rms_norm", "%x %weight axes epsilon? %bias?", "nn."),
    ("linear", "%x %weight %bias? out_dtype?", "matmul"),
    ("embedding", "%x %weight | axis=0", "take"),
    (
        "layer_norm",
        "%x normalized_shape %weight? %bias? eps>epsilon?",
        "nn.",
    ),
    (
        "group_norm",
        "%x num_groups %weight? %bias? eps>epsilon? channel_axis=1 axes?",
        "nn.",
    ),
];

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_namespace("R.frontend.nn", Some(call));
    dialects.register_function("R.frontend.nn.identity", "", |_, call| {
        Ok(call.bind(1, ["x"])?[0].value.clone())
    });
    dialects.register_function("R.frontend.nn.gelu", "", |parser, call| {
        let [x, approximate, _] = call.bind(1, ["x", "approximate", "name"])?;
        let name = if approximate.string().is_ok_and(|it| &*it == "tanh") {
            "R.nn.gelu_tanh"
        } else {
            "R.nn.gelu"
        };
        parser.call_named(name, Arguments::new(vec![x], call.span))
    });
    dialects.register_function("R.frontend.nn.Tensor.from_const", "", |parser, call| {
        parser.call_named("R.const", call)
    });
    dialects.register_function("R.frontend.nn.Tensor.from_scalar", "", |parser, call| {
        parser.call_named("R.const", call)
    });
    dialects.register_function(
        "R.frontend.nn.extern",
        "Calls a function outside the module.",
        |parser, call| {
            let operands = call.bind(3, ["name", "args", "out"])?;
            parser.call_named(
                "R.call_dps_packed",
                Arguments::new(operands.to_vec(), call.span),
            )
        },
    );
    dialects.register_function(
        "R.frontend.nn.tensor_expr_op",
        "Calls a function of `te`.",
        |parser, mut call| {
            call.ignore(&["attrs"]);
            let [function, hint, args] = call.bind(3, ["tensor_expr_func", "name_hint", "args"])?;
            let arguments = Arguments::new(
                [function].into_iter().chain(args.one_or_items()).collect(),
                call.span,
            );
            let TeCall {
                kernel,
                args,
                result,
                ..
            } = call_te(parser, arguments)?;
            call_kernel(parser, &hint.string()?, kernel, args, result, call.span)
        },
    );
    dialects.register_function(
        "R.frontend.nn.tensor_ir_op",
        "Calls a kernel.",
        |parser, call| {
            let [function, hint, args, out] = call.bind(4, ["func", "name_hint", "args", "out"])?;
            let Func::Prim(kernel) = program::function_of(parser, &function)? else {
                return Err(function.expected("a `@T.prim_func`"));
            };
            with_draft(parser, call.span, |draft| draft.borrowed.push(function))?;
            let (args, result) = (
                atoms(parser, &args.one_or_items())?,
                super::super::types::type_of(parser, &out)?,
            );
            call_kernel(
                parser,
                &hint.string()?,
                PrimFunc::clone(&kernel),
                args,
                result,
                call.span,
            )
        },
    );
    for name in ["reshape", "permute_dims"] {
        dialects.register_query("relax.Expr", name, |parser, mut call| {
            let mut operands = vec![call.positional.remove(0)];
            if !call.positional.is_empty() {
                operands.push(Operand::new(
                    Value::tuple(call.spread()?.into_iter().map(|it| it.value)),
                    call.span,
                ));
            }
            parser.call_named(
                &format!("R.frontend.nn.{}", call.name()),
                Arguments::new(operands, call.span),
            )
        });
    }
}

fn call_kernel(
    parser: &mut Parser<'_>,
    hint: &str,
    kernel: PrimFunc,
    args: Vec<Atom>,
    result: Type,
    span: Span,
) -> Result<Value> {
    let name = with_draft(parser, span, |draft| draft.add_kernel(hint, kernel))?;
    let value = emit(parser, CallTir::new(name, args, result), span)?;
    unpacked(parser, Operand::new(value, span))
}

/// A tuple of tensors as Python's own.
fn unpacked(parser: &mut Parser<'_>, result: Operand) -> Result<Value> {
    let tuple = atom(parser, &result)?;
    let Type::Tuple(fields) = inferred_type(parser, &tuple)? else {
        return Ok(result.value);
    };
    let field = |index| {
        emit(
            parser,
            tirlab_ir::graph::Value::GetItem(tuple.clone(), index),
            result.span,
        )
    };
    Ok(Value::tuple(
        (0..fields.len()).map(field).collect::<Result<Vec<_>>>()?,
    ))
}

fn tensor_type(parser: &mut Parser<'_>, operand: &Operand) -> Result<TensorType> {
    let value = atom(parser, operand)?;
    inferred_type(parser, &value)?
        .as_tensor()
        .cloned()
        .ok_or_else(|| operand.expected("a tensor"))
}

/// Makes each Python number among `operands` a constant, of the type of the tensor beside it.
pub(in crate::script::relax) fn with_constants(
    parser: &mut Parser<'_>,
    operands: &[Operand],
) -> Result<Vec<Operand>> {
    let Some(tensor) = operands
        .iter()
        .rfind(|operand| matches!(operand.value, Value::Atom(_)))
    else {
        return Ok(operands.to_vec());
    };
    let mut constant = |operand: &Operand| {
        if !operand.is_number() {
            return Ok(operand.clone());
        }
        let dtype = tensor_type(parser, tensor)?.dtype;
        Ok(operand.with(Atom::from(python::tensor(operand, Some(dtype))?)))
    };
    operands.iter().map(&mut constant).collect()
}

fn call(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    call.ignore(&["name"]);
    let (name, span) = (call.name().trim_start_matches("R.frontend.nn."), call.span);
    let Some((_, signature, operator)) = FUNCTIONS
        .iter()
        .find(|(names, ..)| names.split(' ').any(|it| it == name))
    else {
        unsupported!(span, "`nn.{name}`");
    };
    let operator = if matches!(*operator, "" | "nn.") {
        format!("R.{operator}{name}")
    } else {
        format!("R.{operator}")
    };
    let mut bound = Bound::new(signature, &call)?;
    let mut bias = None;
    match name {
        "layer_norm" | "group_norm" => normalization(parser, name, &mut bound, span)?,
        "embedding" => bound.operands.reverse(),
        _ if signature.contains("%bias") => {
            bias = bound.operands.pop().filter(|bias| bias.given().is_some())
        }
        _ => {}
    }
    if name == "linear" {
        let weight = bound.operands.split_off(1);
        bound.operands.push(Operand::new(
            parser.call_named("R.permute_dims", Arguments::new(weight, span))?,
            span,
        ));
    }
    let has_channels_last = bound.given.iter().any(|(key, layout)| {
        *key == "data_layout" && layout.string().is_ok_and(|it| it.ends_with('C'))
    });
    let arguments = Arguments {
        keywords: bound.keywords(span),
        ..Arguments::new(with_constants(parser, &bound.operands)?, span)
    };
    let result = Operand::new(parser.call_named(&operator, arguments)?, span);
    let Some(mut bias) = bias else {
        return unpacked(parser, result);
    };
    if name.starts_with("conv") && !has_channels_last {
        let rank = tensor_type(parser, &result)?.dims.rank().unwrap_or(2);
        let shape = Value::tuple((0..rank).map(|axis| Value::Int(if axis == 1 { -1 } else { 1 })));
        bias.value = parser.call_named(
            "R.reshape",
            Arguments::new(vec![bias.clone(), bias.with(shape)], span),
        )?;
    }
    parser.call_named("R.add", Arguments::new(vec![result, bias], span))
}

/// Gives a normalization the axes that `nn` implies, and neutral weights where it has none.
fn normalization(parser: &mut Parser<'_>, name: &str, bound: &mut Bound, span: Span) -> Result<()> {
    let data = tensor_type(parser, &bound.operands[0])?;
    let Some(extents) = data.dims.known().filter(|extents| !extents.is_empty()) else {
        bail!(
            span,
            "`nn.{name}` needs a tensor whose shape is known, got {data}"
        );
    };
    let (first, weighted) = match bound.take("normalized_shape") {
        Some(shape) => {
            let first = extents.len().saturating_sub(shape.one_or_items().len());
            (first, &extents[first..])
        }
        None => (2, &extents[1.min(extents.len() - 1)..][..1]),
    };
    if bound.given.iter().all(|(key, _)| *key != "axes") {
        let axes = Value::tuple((first..extents.len()).map(|axis| Value::Int(axis as i128)));
        bound.given.push(("axes", Operand::new(axes, span)));
    }
    for (operand, neutral) in bound.operands[1..].iter_mut().zip(["R.ones", "R.zeros"]) {
        if operand.given().is_none() {
            let dtype: Name = data.dtype.to_string().into();
            let arguments = vec![
                operand.with(Atom::Shape(weighted.to_vec())),
                operand.with(Value::Str(dtype)),
            ];
            operand.value = parser.call_named(neutral, Arguments::new(arguments, span))?;
        }
    }
    Ok(())
}
