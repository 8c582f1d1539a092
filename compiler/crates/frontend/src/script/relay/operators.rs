//! The functions that make calls of Relay's operators, with the parameters and defaults that Python gives them.

use tirlab_ir::graph::{self, Atom, Call, Op};
use tirlab_ir::{Attr, Attrs, DType};
use tirlab_source::{Result, Span, unsupported};

use super::{EXPRESSION, Expression, add, atom, constant, expression};
use crate::script::signature::Bound;
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value};

/// Names and their [signature](crate::script::signature). A default is stated where it is not the operator's own.
/// An operator that is not listed takes only its operands.
const SIGNATURES: &[(&str, &str)] = &[
    ("clip", "%a a_min a_max"),
    ("cast reinterpret", "%data dtype"),
    ("cast_like", "%data %dtype_like"),
    ("where", "%condition %x %y"),
    ("fixed_point_multiply", "%data multiplier shift"),
    (
        "sum mean max min prod all any",
        "%data axis? keepdims? exclude?",
    ),
    (
        "argmax argmin",
        "%data axis? keepdims? exclude? select_last_index?",
    ),
    ("cumsum cumprod", "%data axis? dtype? exclusive?"),
    ("sort", "%data axis? is_ascend?"),
    ("argsort", "%data axis? is_ascend? dtype=int32"),
    ("topk", "%data k=1 axis? ret_type? is_ascend? dtype?"),
    ("searchsorted", "%sorted_sequence %values right? dtype?"),
    ("zeros ones", "shape dtype"),
    ("full", "%fill_value shape? dtype?"),
    ("full_like", "%data %fill_value"),
    ("arange", "%start %stop? %step? dtype=float32"),
    ("one_hot", "%indices %on_value %off_value depth axis dtype"),
    ("trilu", "%data %k upper?"),
    ("shape_of ndarray_size", "%data dtype=int32"),
    ("reshape", "%data newshape allowzero?"),
    ("contrib_reverse_reshape", "%data newshape"),
    (
        "reshape_like",
        "%data %shape_like lhs_begin? lhs_end? rhs_begin? rhs_end?",
    ),
    ("transpose", "%data axes?"),
    ("expand_dims", "%data axis num_newaxis?"),
    ("squeeze", "%data axis?"),
    ("concatenate stack reverse", "%data axis"),
    ("meshgrid", "%data indexing?"),
    ("einsum", "%data equation"),
    ("adv_index", "%inputs"),
    ("split", "%data indices_or_sections axis?"),
    ("repeat", "%data repeats axis"),
    ("tile", "%data reps"),
    (
        "reverse_sequence",
        "%data %seq_lengths seq_axis? batch_axis?",
    ),
    ("broadcast_to collapse_sum_to", "%data shape"),
    ("broadcast_to_like", "%data %broadcast_type"),
    ("collapse_sum_like", "%data %collapse_type"),
    (
        "strided_slice",
        "%data begin end strides? axes? slice_mode?",
    ),
    ("slice_like", "%data %shape_like axes?"),
    ("layout_transform", "%data src_layout dst_layout"),
    ("take", "%data %indices axis? batch_dims? mode?"),
    ("gather", "%data axis %indices"),
    ("gather_nd", "%data %indices batch_dims? index_rank?"),
    ("scatter scatter_add", "%data %indices %updates axis"),
    (
        "scatter_elements",
        "%data %indices %updates axis? reduction?",
    ),
    ("scatter_nd", "%data %indices %updates mode?"),
    ("sequence_mask", "%data %valid_length mask_value? axis?"),
    (
        "nn.conv1d nn.conv2d nn.conv3d",
        "%data %weight strides? padding? dilation? groups? channels? kernel_size? data_layout? kernel_layout? out_layout? out_dtype?",
    ),
    (
        "nn.conv1d_transpose nn.conv2d_transpose nn.conv3d_transpose",
        "%data %weight strides? padding? dilation? groups? channels? kernel_size? data_layout? kernel_layout? out_layout? \
         output_padding? out_dtype?",
    ),
    ("nn.dense", "%data %weight units? out_dtype?"),
    (
        "nn.matmul",
        "%tensor_a %tensor_b units? out_dtype? transpose_a? transpose_b?",
    ),
    (
        "nn.batch_matmul",
        "%tensor_a %tensor_b out_dtype? transpose_a? transpose_b=True",
    ),
    ("nn.bias_add", "%data %bias axis?"),
    ("nn.softmax nn.fast_softmax nn.log_softmax", "%data axis?"),
    ("nn.leaky_relu", "%data alpha=0.01"),
    ("nn.prelu", "%data %alpha axis?"),
    ("nn.dropout", "%data rate?"),
    (
        "nn.max_pool1d nn.max_pool2d nn.max_pool3d",
        "%data pool_size=1 strides? dilation? padding? layout? out_layout? ceil_mode?",
    ),
    (
        "nn.avg_pool1d nn.avg_pool2d nn.avg_pool3d",
        "%data pool_size=1 strides? dilation? padding? layout? out_layout? ceil_mode? count_include_pad?",
    ),
    (
        "nn.global_avg_pool2d nn.global_max_pool2d",
        "%data layout? out_layout?",
    ),
    (
        "nn.adaptive_avg_pool1d nn.adaptive_avg_pool2d nn.adaptive_avg_pool3d nn.adaptive_max_pool1d \
         nn.adaptive_max_pool2d nn.adaptive_max_pool3d",
        "%data output_size? layout? out_layout?",
    ),
    (
        "nn.batch_norm",
        "%data %gamma %beta %moving_mean %moving_var axis? epsilon? center? scale?",
    ),
    (
        "nn.instance_norm nn.layer_norm",
        "%data %gamma %beta axis? epsilon? center? scale?",
    ),
    (
        "nn.group_norm",
        "%data %gamma %beta num_groups axis? epsilon? center? scale?",
    ),
    ("nn.lrn", "%data size? axis? bias? alpha=0.00001 beta?"),
    ("nn.l2_normalize", "%data eps axis?"),
    (
        "nn.cross_entropy nn.cross_entropy_with_logits",
        "%predictions %targets",
    ),
    (
        "nn.nll_loss",
        "%predictions %targets %weights reduction? ignore_index?",
    ),
    ("nn.pad", "%data pad_width %pad_value? pad_mode?"),
    ("nn.mirror_pad", "%data pad_width mode?"),
    ("nn.dilate", "%data strides dilation_value?"),
    ("nn.depth_to_space", "%data block_size layout? mode?"),
    ("nn.space_to_depth", "%data block_size layout?"),
    (
        "nn.space_to_batch_nd",
        "%data block_shape paddings pad_value?",
    ),
    ("nn.batch_to_space_nd", "%data block_shape crops"),
    (
        "nn.upsampling",
        "%data scale_h=1.0 scale_w=1.0 layout? method? align_corners?",
    ),
    (
        "nn.upsampling3d",
        "%data scale_d=1.0 scale_h=1.0 scale_w=1.0 layout? method? coordinate_transformation_mode?",
    ),
    (
        "image.resize1d image.resize2d image.resize3d",
        "%data size roi? layout? method? coordinate_transformation_mode? rounding_method= cubic_alpha? cubic_exclude? \
         extrapolation_value? out_dtype?",
    ),
    ("image.affine_grid", "%data target_shape"),
    (
        "image.grid_sample",
        "%data %grid method? layout? padding_mode? align_corners?",
    ),
    (
        "vision.roi_align",
        "%data %rois pooled_size spatial_scale sample_ratio? layout? mode?",
    ),
    (
        "vision.roi_pool",
        "%data %rois pooled_size spatial_scale layout?",
    ),
    (
        "qnn.quantize",
        "%data %output_scale %output_zero_point axis? out_dtype?",
    ),
    (
        "qnn.dequantize",
        "%data %input_scale %input_zero_point axis? out_dtype?",
    ),
    (
        "qnn.requantize",
        "%data %input_scale %input_zero_point %output_scale %output_zero_point axis? rounding? compute_dtype? out_dtype=int8",
    ),
    (
        "qnn.add qnn.subtract qnn.mul",
        "%lhs %rhs %lhs_scale %lhs_zero_point %rhs_scale %rhs_zero_point %output_scale %output_zero_point lhs_axis? rhs_axis?",
    ),
    (
        "qnn.concatenate",
        "%data %input_scales %input_zero_points %output_scale %output_zero_point axis",
    ),
    (
        "qnn.dense",
        "%data %weight %input_zero_point %kernel_zero_point %input_scale %kernel_scale units out_dtype=int32",
    ),
    (
        "qnn.batch_matmul",
        "%x %y %x_zero_point %y_zero_point %x_scale %y_scale out_dtype=int32",
    ),
    (
        "qnn.conv2d",
        "%data %kernel %input_zero_point %kernel_zero_point %input_scale %kernel_scale kernel_size channels strides? \
         padding? dilation? groups? data_layout? kernel_layout? out_layout? out_dtype=int32",
    ),
];

/// The attributes that may be expressions. The operator is then the `dyn` one, which takes them as its last operands.
const DYNAMIC: &[(&str, &[&str])] = &[
    ("reshape", &["newshape"]),
    ("broadcast_to zeros ones full", &["shape"]),
    ("tile", &["reps"]),
    ("topk", &["k"]),
    ("one_hot", &["depth"]),
    ("squeeze expand_dims", &["axis"]),
    ("strided_slice", &["begin", "end", "strides"]),
];

const OPERATORS: [(Operator, &str); 9] = [
    (Operator::Add, "add"),
    (Operator::Sub, "subtract"),
    (Operator::Mul, "multiply"),
    (Operator::Div, "divide"),
    (Operator::Lt, "less"),
    (Operator::Le, "less_equal"),
    (Operator::Gt, "greater"),
    (Operator::Ge, "greater_equal"),
    (Operator::Neg, "negative"),
];

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_namespace(
        "relay",
        Some(|parser, call| call_operator(parser, call.member(), &call)),
    );
    dialects.register_alias("relay.reverse_reshape", "relay.contrib_reverse_reshape");
    dialects.register_query(EXPRESSION, "astype", |parser, call| {
        call_operator(parser, "cast", &call)
    });
    dialects.register_family(
        "relay",
        ["variance", "std", "mean_variance", "mean_std"],
        "",
        variance,
    );
    for (operator, _) in OPERATORS {
        for position in 0..2 {
            dialects.register_operator(
                EXPRESSION,
                operator,
                position,
                |parser, operator, operands, span| {
                    let name = OPERATORS
                        .iter()
                        .find(|(known, _)| *known == operator)
                        .map_or("", |(_, name)| name);
                    call_operator(parser, name, &Arguments::new(operands.to_vec(), span))
                },
            );
        }
    }
}

fn entry<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table
        .iter()
        .find(|(names, _)| names.split_whitespace().any(|known| known == name))
        .map(|(_, entry)| *entry)
}

pub(super) fn emit(
    parser: &mut Parser<'_>,
    name: &str,
    args: Vec<Atom>,
    attrs: Attrs,
    span: Span,
) -> Atom {
    add(
        parser,
        Call::new(Op::new(Op::RELAY, name), args, attrs).into(),
        span,
    )
}

fn call_operator(parser: &mut Parser<'_>, name: &str, call: &Arguments) -> Result<Value> {
    let signature = match (
        entry(SIGNATURES, name),
        tirlab_ops::relay::operand_count(name),
    ) {
        (Some(signature), _) => signature,
        (None, Some(1)) => "%data",
        (None, Some(2)) => "%lhs %rhs",
        _ if name.starts_with("frontend.") => {
            let what = format_args!("`relay.{name}`, which needs a model of another framework,");
            return Err(
                tirlab_source::Diagnostic::unsupported(call.span, what).with_help(
                    "export the model to ONNX and open that, or paste what `print(mod)` gives",
                ),
            );
        }
        _ => unsupported!(call.span, "`relay.{name}`"),
    };
    let mut bound = Bound::new(signature, call)?;
    let dynamic = dynamic_operands(parser, name, &mut bound, call.span)?;
    let mut attrs = bound.attrs()?;
    let mut args = operands(parser, name, &bound, &attrs)?;
    complete(name, &mut attrs, &mut args);
    let fields = field_count(name, &attrs, &bound);
    let name = if dynamic.is_empty() {
        name.to_owned()
    } else {
        format!("dyn.{name}")
    };
    args.extend(dynamic);
    let mut operator = Call::new(Op::new(Op::RELAY, &*name), args, attrs);
    operator.arg_spans = bound.operands.iter().map(|operand| operand.span).collect();
    let mut atom = add(parser, operator.into(), call.span);
    // The operator also gives its mask, which Python drops.
    if name == "nn.dropout" {
        atom = add(parser, graph::Value::GetItem(atom, 0), call.span);
    }
    Ok(Value::object(EXPRESSION, Expression { atom, fields }))
}

/// The operands that take the place of attributes, if the script gave an expression for any of them.
fn dynamic_operands(
    parser: &mut Parser<'_>,
    name: &str,
    bound: &mut Bound,
    span: Span,
) -> Result<Vec<Atom>> {
    let keys = entry(DYNAMIC, name).unwrap_or_default();
    if !bound
        .given
        .iter()
        .any(|(key, value)| keys.contains(key) && value.value.type_name() == EXPRESSION)
    {
        return Ok(Vec::new());
    }
    let mut operands: Vec<Atom> = Vec::new();
    for key in keys {
        operands.push(match (bound.take(key), operands.first()) {
            (Some(given), _) if given.value.type_name() == EXPRESSION => atom(parser, &given)?,
            (Some(given), _) => constant(parser, &given, None)?,
            // Strides that are left out are ones.
            (None, begin) => emit(
                parser,
                "ones_like",
                begin.cloned().into_iter().collect(),
                Attrs::new(),
                span,
            ),
        });
    }
    Ok(operands)
}

/// The few operators that take Python's numbers as operands make constants of them.
fn operands(
    parser: &mut Parser<'_>,
    name: &str,
    bound: &Bound,
    attrs: &Attrs,
) -> Result<Vec<Atom>> {
    let dtype = attrs.get("dtype").and_then(Attr::as_dtype);
    let mut operands = bound.operands.clone();
    let number = |value: i64| bound.operands[0].with(value);
    match (name, &mut operands[..]) {
        ("arange", [start, stop, step]) => {
            if stop.given().is_none() {
                *stop = std::mem::replace(start, number(0));
            }
            if step.given().is_none() {
                *step = number(1);
            }
        }
        ("nn.pad", [_, value]) if value.given().is_none() => *value = number(0),
        _ => {}
    }
    let operand = |operand: &Operand| match name {
        "arange" if operand.is_number() => constant(parser, operand, dtype.or(Some(DType::F32))),
        "nn.pad" | "trilu" if operand.is_number() => constant(parser, operand, None),
        _ => atom(parser, operand),
    };
    operands.iter().map(operand).collect()
}

/// Gives the attributes the form that the operator's own have.
fn complete(name: &str, attrs: &mut Attrs, args: &mut Vec<Atom>) {
    let rank = ["1d", "2d", "3d"]
        .iter()
        .position(|mark| name.contains(mark))
        .map_or(1, |index| index + 1);
    for key in ["kernel_size", "pool_size", "size"] {
        if let Some(Attr::Int(size)) = attrs.get(key)
            && name != "nn.lrn"
        {
            attrs.set(key, Attr::ints(vec![*size; rank]));
        }
    }
    match name {
        "full" if attrs.get("shape").is_none() => attrs.set("shape", Attr::List(Vec::new())),
        // Its shape is an operand too, which only TVM's gradient reads.
        "collapse_sum_to" => args.extend(args.first().cloned()),
        _ => {}
    }
}

/// The length of the tuple that the operator gives, where Python wraps it for unpacking.
fn field_count(name: &str, attrs: &Attrs, bound: &Bound) -> Option<usize> {
    match name {
        "nn.batch_norm" => Some(3),
        "topk"
            if attrs
                .get("ret_type")
                .and_then(Attr::as_str)
                .is_none_or(|it| it == "both") =>
        {
            Some(2)
        }
        "meshgrid" => Some(bound.operands[0].one_or_items().len()),
        "split" => match attrs.get("indices_or_sections")? {
            Attr::List(indices) => Some(indices.len() + 1),
            count => usize::try_from(count.as_int()?).ok(),
        },
        _ => None,
    }
}

/// `variance`, `std`, `mean_variance` and `mean_std`, which Python puts together from `mean` and `variance`.
fn variance(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let (bound, span) = (
        Bound::new(
            "%data axis? keepdims? exclude? unbiased? %with_mean?",
            &call,
        )?,
        call.span,
    );
    let (data, attrs) = (atom(parser, &bound.operands[0])?, bound.attrs()?);
    let mut of_mean = attrs.clone();
    of_mean.remove("unbiased");
    let centre = match bound.operands[1].given() {
        Some(mean) => atom(parser, mean)?,
        None => emit(
            parser,
            "mean",
            vec![data.clone()],
            of_mean.clone().with("keepdims", true),
            span,
        ),
    };
    let mut spread = emit(parser, "variance", vec![data.clone(), centre], attrs, span);
    if call.member().ends_with("std") {
        spread = emit(parser, "sqrt", vec![spread], Attrs::new(), span);
    }
    if !call.member().starts_with("mean") {
        return Ok(expression(spread));
    }
    let both = Atom::Tuple(vec![
        emit(parser, "mean", vec![data], of_mean, span),
        spread,
    ]);
    Ok(Value::object(
        EXPRESSION,
        Expression {
            atom: add(parser, graph::Value::Atom(both), span),
            fields: Some(2),
        },
    ))
}
