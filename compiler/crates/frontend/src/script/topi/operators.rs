//! The functions that are operators of the graph. Most are Relay's, which passed its attributes to TOPI as they were.

use tirlab_ir::graph::{Atom, Call, Op};
use tirlab_ir::tir::{Buffer, Expr};
use tirlab_ir::{Attr, Attrs, DType, Scalar, Tensor};
use tirlab_ops::{Argument, Builder};
use tirlab_source::{Result, bail, unsupported};

use crate::script::signature::Bound;
use crate::script::te::{note_latest, state, tensor_of, tensor_value};
use crate::script::{Arguments, Operand, Parser, Value, python};

/// A function's name, its [signature](crate::script::signature), its operator, and TOPI's name for its result.
///
/// An operator that starts with `R.` is Relax's, and its attributes may also name operands.
const FUNCTIONS: &[(&str, &str, &str, &str)] = &[
    ("sum", REDUCTION, "sum", "{}_red"),
    ("max", REDUCTION, "max", "{}_red"),
    ("min", REDUCTION, "min", "{}_red"),
    ("prod", REDUCTION, "prod", "{}_red"),
    ("all", REDUCTION, "all", "{}_red"),
    ("any", REDUCTION, "any", "{}_red"),
    (
        "argmax",
        "%data axis? keepdims? select_last_index?",
        "argmax",
        "{}_red",
    ),
    (
        "argmin",
        "%data axis? keepdims? select_last_index?",
        "argmin",
        "{}_red",
    ),
    (
        "collapse_sum",
        "%data target_shape>shape",
        "R.collapse_sum_to",
        "{}_red",
    ),
    ("cumsum", "%data axis? dtype? exclusive?", "cumsum", ""),
    ("cumprod", "%data axis? dtype? exclusive?", "cumprod", ""),
    ("sort", "%data axis? is_ascend?", "sort", ""),
    (
        "argsort",
        "%data %valid_count? axis? is_ascend? dtype=float32",
        "argsort",
        "",
    ),
    (
        "topk",
        "%data k? axis? ret_type? is_ascend? dtype=int64",
        "topk",
        "",
    ),
    ("sign", "%x", "sign", "T_sign"),
    ("clip", "%x a_min>min a_max>max", "R.clip", "compute"),
    ("where", "%condition %x %y", "where", "T_where"),
    ("full_like", "%x %fill_value", "full_like", "T_full_like"),
    (
        "fixed_point_multiply",
        "%x multiplier shift",
        "fixed_point_multiply",
        "compute",
    ),
    (
        "arange",
        "start stop>end? step? dtype=float32",
        "R.arange",
        "T_arange",
    ),
    ("eye", "n m? k? dtype=float32", "R.eye", "eye"),
    (
        "one_hot",
        "%indices %on_value %off_value depth axis dtype",
        "one_hot",
        "T_one_hot",
    ),
    ("trilu", "%data %k upper", "trilu", "trilu"),
    ("reshape", "%a newshape>shape", "R.reshape", "T_reshape"),
    (
        "broadcast_to",
        "%data shape",
        "R.broadcast_to",
        "T_broadcast_to",
    ),
    (
        "expand_dims",
        "%a axis num_newaxis?",
        "expand_dims",
        "expand_dims",
    ),
    ("squeeze", "%a axis?", "squeeze", "T_squeeze"),
    ("transpose", "%a axes?", "transpose", "T_transpose"),
    ("flip", "%a axis=0", "reverse", "T_reverse_sequence"),
    (
        "reverse_sequence",
        "%a %seq_lengths seq_axis? batch_axis?",
        "reverse_sequence",
        "T_reverse_sequence",
    ),
    ("concatenate", "%a_tuple axis?", "concatenate", "T_concat"),
    ("stack", "%tensors axis?", "stack", "T_stack"),
    ("split", "%ary indices_or_sections axis?", "split", ""),
    ("meshgrid", "%a_tuple indexing", "meshgrid", ""),
    ("repeat", "%a repeats axis", "repeat", "T_repeat"),
    ("tile", "%a reps", "tile", "T_tile"),
    (
        "layout_transform",
        "%array src_layout dst_layout schedule_rule>?",
        "layout_transform",
        "T_layout_trans",
    ),
    (
        "strided_slice",
        "%a begin end strides? axes? slice_mode? assume_inbound>?",
        "strided_slice",
        "T_strided_slice",
    ),
    (
        "take",
        "%a %indices axis? batch_dims? mode?",
        "take",
        "T_take",
    ),
    ("gather", "%data axis %indices", "gather", "T_gather"),
    (
        "gather_nd",
        "%a %indices batch_dims?",
        "gather_nd",
        "T_gather_nd",
    ),
    (
        "scatter_nd",
        "%data %indices %updates mode",
        "scatter_nd",
        "",
    ),
    (
        "scatter_elements",
        "%data %indices %updates axis? reduction?",
        "scatter_elements",
        "",
    ),
    (
        "sequence_mask",
        "%data %valid_length mask_value? axis?",
        "sequence_mask",
        "T_sequence_mask",
    ),
    (
        "matmul",
        "%a %b transp_a>transpose_a? transp_b>transpose_b?",
        "nn.matmul",
        "T_matmul",
    ),
    (
        "einsum",
        "subscripts>equation %operands",
        "einsum",
        "T_einsum",
    ),
    (
        "nn.dense",
        "%data %weight %bias? out_dtype?",
        "nn.dense",
        "T_matmul_NT",
    ),
    (
        "nn.matmul",
        "%tensor_a %tensor_b %bias? out_dtype? transpose_a? transpose_b?",
        "nn.matmul",
        "T_matmul_NN",
    ),
    (
        "nn.batch_matmul",
        "%tensor_a %tensor_b oshape>? out_dtype? transpose_a? transpose_b=True",
        "nn.batch_matmul",
        "T_batch_matmul_NT",
    ),
    ("nn.relu", "%x", "nn.relu", "compute"),
    ("nn.leaky_relu", "%x alpha", "nn.leaky_relu", "compute"),
    ("nn.prelu", "%x %slope axis?", "nn.prelu", "compute"),
    (
        "nn.softplus",
        "%x beta? threshold?",
        "R.nn.softplus",
        "compute",
    ),
    ("nn.softmax", "%x axis?", "nn.softmax", "T_softmax_norm"),
    (
        "nn.fast_softmax",
        "%x axis?",
        "nn.softmax",
        "T_softmax_norm",
    ),
    ("nn.log_softmax", "%x axis?", "nn.log_softmax", "compute"),
    ("nn.flatten", "%data", "nn.batch_flatten", "compute"),
    (
        "nn.pad",
        "%data pad_before pad_after? %pad_value? name? attrs>?",
        "nn.pad",
        "PadInput",
    ),
    (
        "nn.reflect_pad",
        "%data pad_before pad_after? name? | pad_mode=reflect",
        "nn.pad",
        "ReflectPadInput",
    ),
    (
        "nn.replicate_pad",
        "%data pad_before pad_after? name? | pad_mode=edge",
        "nn.pad",
        "ReplicatePadInput",
    ),
    (
        "nn.dilate",
        "%data strides dilation_value? name?",
        "nn.dilate",
        "DilatedInput",
    ),
    (
        "nn.conv1d",
        "%data %kernel strides? padding? dilation? groups? data_layout? kernel_layout? out_dtype?",
        "nn.conv1d",
        "conv1d_ncw",
    ),
    (
        "nn.conv1d_ncw",
        "%data %kernel strides? padding? dilation? out_dtype?",
        "nn.conv1d",
        "conv1d_ncw",
    ),
    (
        "nn.conv1d_nwc",
        "%data %kernel strides? padding? dilation? out_dtype? | data_layout=NWC",
        "nn.conv1d",
        "conv1d_nwc",
    ),
    (
        "nn.conv2d",
        "%input %filter strides padding dilation data_layout? kernel_layout? out_dtype?",
        "nn.conv2d",
        "conv2d_nchw",
    ),
    (
        "nn.conv2d_nchw",
        "%Input %Filter stride>strides padding dilation out_dtype?",
        "nn.conv2d",
        "conv2d_nchw",
    ),
    (
        "nn.conv2d_nhwc",
        "%Input %Filter stride>strides padding dilation out_dtype=float32 | data_layout=NHWC",
        "nn.conv2d",
        "conv2d_nhwc",
    ),
    (
        "nn.conv2d_hwcn",
        "%Input %Filter stride>strides padding dilation out_dtype? | data_layout=HWCN",
        "nn.conv2d",
        "conv2d_hwcn",
    ),
    (
        "nn.group_conv2d_nchw",
        "%Input %Filter stride>strides padding dilation groups out_dtype?",
        "nn.conv2d",
        "group_conv2d_nchw",
    ),
    (
        "nn.depthwise_conv2d_nchw",
        "%Input %Filter stride>strides padding dilation out_dtype?",
        "nn.conv2d",
        "DepthwiseConv2d",
    ),
    (
        "nn.depthwise_conv2d_nhwc",
        "%Input %Filter stride>strides padding dilation kernel_layout=HWOI out_dtype? | data_layout=NHWC",
        "nn.conv2d",
        "DepthwiseConv2d",
    ),
    (
        "nn.conv3d_ncdhw",
        "%Input %Filter stride>strides padding dilation groups out_dtype?",
        "nn.conv3d",
        "conv3d_ncdhw",
    ),
    (
        "nn.conv1d_transpose_ncw",
        "%data %kernel stride>strides padding out_dtype output_padding",
        "nn.conv1d_transpose",
        "compute",
    ),
    (
        "nn.conv2d_transpose_nchw",
        "%Input %Filter strides padding out_dtype output_padding",
        "nn.conv2d_transpose",
        "compute",
    ),
    ("nn.pool1d", POOL, "nn.{}_pool1d", "pool_{}"),
    ("nn.pool2d", POOL, "nn.{}_pool2d", "pool_{}"),
    ("nn.pool3d", POOL, "nn.{}_pool3d", "pool_{}"),
    (
        "nn.global_pool",
        "%data pool_type layout?",
        "nn.global_{}_pool2d",
        "adaptive_pool_{}",
    ),
    (
        "nn.adaptive_pool1d",
        ADAPTIVE_POOL,
        "nn.adaptive_{}_pool1d",
        "adaptive_pool_{}",
    ),
    (
        "nn.adaptive_pool",
        ADAPTIVE_POOL,
        "nn.adaptive_{}_pool2d",
        "adaptive_pool_{}",
    ),
    (
        "nn.adaptive_pool3d",
        ADAPTIVE_POOL,
        "nn.adaptive_{}_pool3d",
        "adaptive_pool_{}",
    ),
    (
        "nn.batch_norm",
        "%data %gamma %beta %moving_mean %moving_var axis=1 epsilon? center? scale? training=False momentum?",
        "R.nn.batch_norm",
        "",
    ),
    (
        "nn.layer_norm",
        "%data %gamma %beta axis>axes epsilon?",
        "R.nn.layer_norm",
        "T_layer_norm",
    ),
    (
        "nn.group_norm",
        "%data %gamma %beta num_groups channel_axis axes epsilon?",
        "R.nn.group_norm",
        "T_group_norm",
    ),
    (
        "nn.instance_norm",
        "%data %gamma %beta channel_axis axis>axes epsilon?",
        "R.nn.instance_norm",
        "T_instance_norm",
    ),
    (
        "nn.rms_norm",
        "%data %weight axis>axes epsilon?",
        "R.nn.rms_norm",
        "T_rms_norm",
    ),
    (
        "nn.lrn",
        "%data size axis? alpha? beta? bias?",
        "nn.lrn",
        "T_divide",
    ),
    (
        "nn.upsampling",
        "%data scale_h scale_w layout? method? align_corners?",
        "nn.upsampling",
        "resize",
    ),
    (
        "nn.depth_to_space",
        "%data block_size layout? mode?",
        "nn.depth_to_space",
        "depth_to_space",
    ),
    (
        "nn.space_to_depth",
        "%data block_size layout?",
        "nn.space_to_depth",
        "space_to_depth",
    ),
    (
        "image.resize2d",
        "%data roi size layout? method? coordinate_transformation_mode? rounding_method= bicubic_alpha>cubic_alpha? \
         bicubic_exclude>cubic_exclude? extrapolation_value? out_dtype?",
        "R.image.resize2d",
        "resize",
    ),
];

const REDUCTION: &str = "%data axis? keepdims?";
const POOL: &str = "%data kernel>pool_size stride>strides dilation padding pool_type ceil_mode? layout? count_include_pad=True";
const ADAPTIVE_POOL: &str = "%data output_size pool_type layout?";

/// `topi.x86.schedule_dense(outputs)` and its like.
fn plain_schedule(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [outputs] = call.bind(1, ["outs"])?;
    let message = "TOPI's own schedules are not here, so the stages keep their plain loops";
    parser.report(tirlab_source::Diagnostic::warning(call.span, message));
    parser.call_named(
        "te.create_schedule",
        Arguments::new(vec![outputs], call.span),
    )
}

pub(super) fn call(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    if call.name().contains(".schedule_") {
        return plain_schedule(parser, call);
    }
    let Some((function, signature, operator, result)) =
        FUNCTIONS.iter().find(|it| it.0 == call.member())
    else {
        let error =
            tirlab_source::Diagnostic::unsupported(call.span, format_args!("`{}`", call.name()));
        return Err(error.with_suggestion(call.member(), FUNCTIONS.iter().map(|it| it.0)));
    };
    if *function == "einsum" && !call.positional.is_empty() {
        let operands = Value::tuple(call.positional.drain(1..).map(|operand| operand.value));
        call.positional.push(Operand::new(operands, call.span));
    }
    let mut bound = Bound::new(signature, &call)?;
    let mut inputs = Vec::new();
    for operand in bound.operands.iter().flat_map(Operand::one_or_items) {
        inputs.extend(tensor_of(&operand).ok());
    }
    let kind = bound
        .take("pool_type")
        .map(|kind| kind.string())
        .transpose()?;
    let name = match (bound.take("name"), &kind, inputs.first()) {
        (Some(name), ..) => name.string()?.to_string(),
        (_, Some(kind), _) => result.replace("{}", kind),
        (.., first) => result.replace("{}", first.map_or("", |first| &first.name)),
    };
    let mut request = Request {
        function,
        operator: operator.replace("{}", kind.as_deref().unwrap_or("")),
        attrs: Attrs::new(),
        bound,
    };
    request.adapt(parser, &inputs)?;
    let name = if name.is_empty() { None } else { Some(&*name) };
    let outputs = state(parser)
        .graph
        .apply(&inputs, name, call.span, |builder, atoms| {
            request.emit(builder, &inputs, atoms)
        })?;
    parser.spend(outputs.len(), call.span)?;
    if let Some(first) = outputs.first() {
        note_latest(parser, first);
    }
    let outputs = outputs.iter().map(tensor_value);
    Ok(if matches!(*function, "split" | "meshgrid") {
        Value::tuple(outputs)
    } else {
        Value::one_or_tuple(outputs.collect())
    })
}

/// A call on its way from TOPI's terms to its operator's.
struct Request {
    function: &'static str,
    operator: String,
    bound: Bound,
    attrs: Attrs,
}

impl Request {
    fn adapt(&mut self, parser: &Parser<'_>, inputs: &[Buffer]) -> Result<()> {
        // Only a shape may be symbolic.
        let shape = self.bound.take("shape").map(|shape| shape.one_or_items());
        self.attrs = self.bound.attrs()?;
        if let Some(extents) = shape {
            let extent = |extent: &Operand| match extent.int() {
                Ok(literal) => Ok(Attr::Int(literal)),
                Err(_) => Ok(Attr::Expr(extent.index()?.cast(DType::I64))),
            };
            self.attrs.set(
                "shape",
                Attr::List(extents.iter().map(extent).collect::<Result<_>>()?),
            );
        }
        if let Some(before) = self.attrs.remove("pad_before") {
            let after = self.attrs.remove("pad_after").unwrap_or(before.clone());
            let [before, after] =
                [&before, &after].map(|widths| widths.as_list().unwrap_or_default());
            let pairs = before
                .iter()
                .zip(after)
                .map(|(before, after)| Attr::List(vec![before.clone(), after.clone()]));
            self.attrs.set("pad_width", Attr::List(pairs.collect()));
            self.bound.operands.truncate(
                1 + usize::from(
                    self.bound
                        .operands
                        .get(1)
                        .is_some_and(|it| it.given().is_some()),
                ),
            );
            self.bound
                .operands
                .resize(2, Operand::new(0i64, self.bound.operands[0].span));
        }
        if self.operator.contains("max_pool") {
            self.attrs.remove("count_include_pad");
        }
        let is_classic = parser.era.rounds_away;
        match &*self.operator {
            // Which windows `ceil_mode` keeps, and how a resize rounds, changed with Relax's.
            operator if !is_classic && self.function.starts_with("nn.pool") => {
                self.operator = format!("R.{operator}")
            }
            "R.image.resize2d" if is_classic => self.operator = "image.resize2d".to_owned(),
            "nn.conv1d" | "nn.conv2d" | "nn.conv3d" => self.adapt_convolution(inputs)?,
            _ => {}
        }
        Ok(())
    }

    fn adapt_convolution(&mut self, inputs: &[Buffer]) -> Result<()> {
        let [data, weight] = inputs else {
            bail!(
                self.bound.operands[0].span,
                "`topi.{}` needs two tensors",
                self.function
            )
        };
        let text = |attrs: &Attrs, key| {
            attrs
                .get(key)
                .and_then(Attr::as_str)
                .filter(|it| !it.is_empty())
                .map(str::to_owned)
        };
        let spatial = &"DHW"[3usize.saturating_sub(data.rank().saturating_sub(2))..];
        let layout = text(&self.attrs, "data_layout").unwrap_or_else(|| format!("NC{spatial}"));
        let standard = if layout.starts_with("NC") {
            format!("OI{spatial}")
        } else {
            format!("{spatial}IO")
        };
        let kernel_layout = text(&self.attrs, "kernel_layout").unwrap_or(standard);
        let size = |tensor: &Buffer, layout: &str, letter| {
            tensor.shape.get(layout.find(letter)?)?.as_int()
        };
        if self.function.contains("depthwise") {
            let Some(channels) = size(data, &layout, 'C') else {
                unsupported!(
                    data.span,
                    "`topi.{}` with a symbolic number of channels",
                    self.function
                );
            };
            self.attrs.set("groups", channels);
        }
        match text(&self.attrs, "padding").as_deref() {
            Some("VALID") => self.attrs.set("padding", 0i64),
            // The window's reach less one, with the larger half in front.
            Some("SAME") => {
                let dilation = self
                    .attrs
                    .get("dilation")
                    .and_then(|it| it.as_ints().or(Some(vec![it.as_int()?])))
                    .unwrap_or(vec![1]);
                let total = |(letter, dilation): (char, &i64)| {
                    Some((size(weight, &kernel_layout, letter)? - 1).saturating_mul(*dilation))
                };
                let Some(totals) = spatial
                    .chars()
                    .zip(dilation.iter().cycle())
                    .map(total)
                    .collect::<Option<Vec<_>>>()
                else {
                    unsupported!(
                        weight.span,
                        "\"SAME\" padding for a window of symbolic size"
                    );
                };
                let widths = totals
                    .iter()
                    .map(|total| total - total / 2)
                    .chain(totals.iter().map(|total| total / 2));
                self.attrs.set("padding", Attr::ints(widths));
            }
            _ => {}
        }
        self.attrs.set("kernel_layout", kernel_layout);
        Ok(())
    }

    /// `atoms` stand for `inputs`, which are the tensors among the operands in their order.
    fn emit(mut self, builder: &mut Builder, inputs: &[Buffer], atoms: Vec<Atom>) -> Result<Atom> {
        let dtype = match self.attrs.get("dtype").and_then(Attr::as_dtype) {
            Some(dtype) if self.function == "one_hot" => dtype,
            _ if self.function == "trilu" => DType::I64,
            _ => inputs.last().map_or(DType::F32, |input| input.dtype),
        };
        let (mut atoms, mut args) = (atoms.into_iter(), Vec::new());
        for operand in self.bound.operands.iter().filter_map(Operand::given) {
            args.push(atom(operand, dtype, &mut atoms)?);
        }
        let has_bias = matches!(self.function, "nn.dense" | "nn.matmul") && args.len() == 3;
        let bias = args.pop_if(|_| has_bias);
        let attrs = std::mem::take(&mut self.attrs);
        let result = match self.operator.strip_prefix("R.") {
            Some(name) => {
                let positional = args.into_iter().map(Argument::Atom).collect();
                let keywords = attrs
                    .iter()
                    .map(|(key, value)| (key.clone(), Argument::Attr(value.clone())));
                let call = tirlab_ops::bind_arguments(
                    name,
                    positional,
                    keywords.collect(),
                    builder.span(),
                )?;
                builder.emit(call)?
            }
            None => tirlab_ops::relay::expand(
                &Call::new(Op::new(Op::RELAY, self.operator), args, attrs),
                builder,
            )?,
        };
        let Some(bias) = bias else { return Ok(result) };
        let dtype = builder
            .type_of(&result)
            .as_tensor()
            .map_or(dtype, |tensor| tensor.dtype);
        let bias = builder.op("astype", [bias], Attrs::new().with("dtype", dtype))?;
        builder.call("add", &[&result, &bias])
    }
}

/// An operand in the graph. A number becomes a constant of `dtype`.
fn atom(operand: &Operand, dtype: DType, tensors: &mut impl Iterator<Item = Atom>) -> Result<Atom> {
    match &operand.value {
        Value::Tuple(_) => {
            let field =
                |field: &Operand| tensor_of(field).map(|_| tensors.next().unwrap_or(Atom::None));
            Ok(Atom::Tuple(
                operand.items()?.iter().map(field).collect::<Result<_>>()?,
            ))
        }
        Value::Expr(expr) if let Some(value) = Expr::as_scalar(expr) => {
            Ok(Tensor::scalar(dtype, Scalar::cast(value, expr.dtype(), dtype)).into())
        }
        _ if operand.is_number() => Ok(python::tensor(operand, Some(dtype))?.into()),
        _ => tensor_of(operand).map(|_| tensors.next().unwrap_or(Atom::None)),
    }
}
