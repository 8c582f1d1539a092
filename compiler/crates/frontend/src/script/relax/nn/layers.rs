//! The layers of `nn`: each makes its weights, and calls one of the functions with them.

use tirlab_ir::{DType, Name};
use tirlab_source::{Result, bail};

use super::weight;
use crate::script::signature::Bound;
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value};

const LAYER: &str = "nn.Module";

/// A class, the function that it calls, and its signature. Attributes go to the function as they are.
const LAYERS: [(&str, &str, &str); 13] = [
    ("ReLU", "relu", ""),
    ("SiLU", "silu", ""),
    ("GELU", "gelu", ""),
    ("Identity", "identity", ""),
    (
        "Linear",
        "linear",
        "%in_features %out_features %bias? %dtype? out_dtype?",
    ),
    (
        "Conv1D",
        "conv1d",
        "%in_channels %out_channels %kernel_size stride? padding? dilation? groups? %bias? %dtype?",
    ),
    (
        "Conv2D",
        "conv2d",
        "%in_channels %out_channels %kernel_size stride? padding? dilation? groups? %bias? %dtype? data_layout?",
    ),
    (
        "Conv3D",
        "conv3d",
        "%in_channels %out_channels %kernel_size stride? padding? dilation? groups? %bias? %dtype? data_layout?",
    ),
    (
        "ConvTranspose1D",
        "conv1d_transpose",
        "%in_channels %out_channels %kernel_size stride? padding? output_padding? dilation? groups? %bias? %dtype?",
    ),
    (
        "LayerNorm",
        "layer_norm",
        "normalized_shape eps? %elementwise_affine? %dtype?",
    ),
    (
        "RMSNorm",
        "rms_norm",
        "%hidden_size axes epsilon? %bias? %dtype?",
    ),
    (
        "GroupNorm",
        "group_norm",
        "num_groups %num_channels eps? %affine? %dtype?",
    ),
    ("Embedding", "embedding", "%num %dim %dtype?"),
];

struct Layer {
    function: &'static str,
    weights: Vec<(Name, Value)>,
    keywords: Vec<(Name, Operand)>,
}

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_family(
        "R.frontend.nn",
        LAYERS.map(|(name, ..)| name),
        "A layer.",
        construct,
    );
    for name in ["__call__", "forward"] {
        dialects.register_query(LAYER, name, |parser, mut call| {
            let own = call.positional.remove(0);
            let layer: &Layer = own
                .value
                .as_object()
                .ok_or_else(|| own.expected("a layer"))?;
            call.keywords.extend(layer.keywords.iter().cloned());
            call.keywords.extend(
                layer
                    .weights
                    .iter()
                    .map(|(name, weight)| (name.clone(), own.with(weight.clone()))),
            );
            parser.call_named(&format!("R.frontend.nn.{}", layer.function), call)
        });
    }
    dialects.register_query(LAYER, "export_tvm", super::export);
    dialects.register_method(LAYER, "to", |parser, call| {
        let [own, dtype] = call.bind(1, ["self", "dtype"])?;
        let layer: &Layer = own
            .value
            .as_object()
            .ok_or_else(|| own.expected("a layer"))?;
        let widens = layer
            .keywords
            .iter()
            .any(|(name, _)| &**name == "out_dtype");
        for (name, weight) in &layer.weights {
            // The bias has the type of the result.
            if !(widens && &**name == "bias") {
                super::convert(parser, &own.with(weight.clone()), &dtype)?;
            }
        }
        Ok(Value::None)
    });
    dialects.register_operator(LAYER, Operator::Attribute, 0, |_, _, operands, span| {
        let name = operands[1].string()?;
        let weights = weights_of(&operands[0].value).unwrap_or_default();
        match weights.into_iter().find(|(known, _)| *known == name) {
            Some((_, weight)) => Ok(weight),
            None if &*name == "bias" => Ok(Value::None),
            None => bail!(span, "the layer has no `{name}`"),
        }
    });
}

pub(super) fn weights_of(layer: &Value) -> Option<Vec<(Name, Value)>> {
    Some(layer.as_object::<Layer>()?.weights.clone())
}

fn construct(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let Some((class, function, signature)) = LAYERS
        .iter()
        .find(|(name, ..)| call.name().rsplit('.').next() == Some(name))
    else {
        return Err(parser.unknown_function(&call));
    };
    let bound = Bound::new(signature, &call)?;
    let given = |key: &str| {
        bound
            .given
            .iter()
            .find(|(known, _)| *known == key)
            .map(|(_, operand)| operand)
    };
    let unless_off = |flag: &Operand, shape: Vec<Operand>| {
        Ok(if flag.given().is_none() || flag.flag()? {
            shape
        } else {
            Vec::new()
        })
    };
    let both = |shape: Result<Vec<Operand>>| shape.map(|shape| (shape.clone(), shape));
    // The shapes of the weight and the bias. An empty one is left out.
    let (weight_shape, bias_shape) = match (*class, &bound.operands[..]) {
        ("Linear", [inputs, outputs, bias, _]) => (
            vec![outputs.clone(), inputs.clone()],
            unless_off(bias, vec![outputs.clone()])?,
        ),
        ("Embedding", [count, width, _]) => (vec![count.clone(), width.clone()], Vec::new()),
        ("RMSNorm", [width, bias, _]) => {
            (vec![width.clone()], unless_off(bias, vec![width.clone()])?)
        }
        ("GroupNorm", [channels, affine, _]) => both(unless_off(affine, vec![channels.clone()]))?,
        ("LayerNorm", [affine, _]) => both(unless_off(
            affine,
            given("normalized_shape")
                .map(Operand::one_or_items)
                .unwrap_or_default(),
        ))?,
        (_, [inputs, outputs, window, bias, _]) => {
            let groups = given("groups").map_or(Ok(1), Operand::int)?.max(1);
            let (whole, grouped) = if class.contains("Transpose") {
                (inputs, outputs)
            } else {
                (outputs, inputs)
            };
            let rank = class
                .chars()
                .find_map(|letter| letter.to_digit(10))
                .unwrap_or(1) as usize;
            let mut shape = vec![whole.clone(), grouped.with(grouped.int()? / groups)];
            shape.extend(window.one_or_items().into_iter().cycle().take(rank));
            (shape, unless_off(bias, vec![outputs.clone()])?)
        }
        _ => Default::default(),
    };
    let dtype = bound
        .operands
        .last()
        .map_or(Ok(DType::F32), |dtype| dtype.dtype_or(DType::F32))?;
    let mut weights = Vec::new();
    if !weight_shape.is_empty() {
        weights.push((
            "weight".into(),
            weight(parser, &weight_shape, dtype, call.span)?,
        ));
    }
    if !bias_shape.is_empty() {
        let dtype = given("out_dtype").map_or(Ok(dtype), Operand::dtype)?;
        weights.push((
            "bias".into(),
            weight(parser, &bias_shape, dtype, call.span)?,
        ));
    }
    let keywords = bound
        .given
        .iter()
        .map(|(key, operand)| (Name::from(*key), operand.clone()))
        .collect();
    // A change that is not followed, such as of its `bias`, must spoil it.
    Ok(parser.mutable(
        LAYER,
        Layer {
            function,
            weights,
            keywords,
        },
    ))
}
