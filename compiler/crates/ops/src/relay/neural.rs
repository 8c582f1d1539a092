//! The layers of neural networks.

use super::operator::Table;
use super::pool::spatial_letters;
use super::site::{Site, axis_list};
use tirlab_infer::relation::same_extent;
use tirlab_ir::graph::{Atom, TensorType, Type};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attr, Attrs, tuple};
use tirlab_source::Result;

/// The attributes of convolutions, whose layouts' defaults depend on the number of dimensions.
pub(super) const CONVOLUTION: &str = "strides padding dilation groups=1 channels kernel_size data_layout kernel_layout out_layout out_dtype output_padding";

pub(super) fn define(table: &mut Table) {
    table.same("nn.relu", 1, "");
    table.same("nn.softmax nn.log_softmax", 1, "axis=-1");
    table.same("nn.prelu", 2, "axis=1");
    table.same("nn.dropout", 1, "rate=0.5");
    table.renamed("nn.fast_softmax", "nn.softmax", 1, "axis=-1");
    table.renamed("nn.leaky_relu", "nn.leakyrelu", 1, "alpha=0.25");
    table.expansion("nn.bias_add", 2, "axis=1", bias_add);
    table.expansion("nn.dense", 2, "units out_dtype", dense);
    table.expansion(
        "nn.matmul",
        2,
        "units out_dtype transpose_a=False transpose_b=False",
        dense,
    );
    table.expansion(
        "nn.contrib_dense_pack",
        2,
        "units out_dtype weight_layout=NC",
        packed_dense,
    );
    table.expansion(
        "nn.batch_matmul",
        2,
        "out_dtype transpose_a=False transpose_b=False",
        batch_matmul,
    );
    let convolutions =
        "nn.conv1d nn.conv2d nn.conv3d nn.conv1d_transpose nn.conv2d_transpose nn.conv3d_transpose";
    table.expansion(convolutions, 2, CONVOLUTION, convolution);
    table.expansion(
        "nn.contrib_conv2d_NCHWc nn.contrib_depthwise_conv2d_NCHWc",
        2,
        CONVOLUTION,
        |s| s.relay("nn.conv2d", s.args.to_vec(), s.attrs.clone()),
    );
    table.expansion("einsum", 1, "equation", |s| {
        s.rename("equation", "subscripts");
        s.forward("einsum")
    });
    table.same("nn.nll_loss", 3, "reduction=mean ignore_index=-100");
    table.expansion(
        "nn.cross_entropy nn.cross_entropy_with_logits",
        2,
        "",
        |s| {
            let logits = match s.name {
                "nn.cross_entropy" => s.op("log", [s.arg(0)], &[])?,
                _ => s.arg(0),
            };
            s.op("nn.cross_entropy_with_logits", [logits, s.arg(1)], &[])
        },
    );
    normalizations(table);
}

fn normalizations(table: &mut Table) {
    const ON_CHANNELS: &str = "axis=1 epsilon=1e-5 center=True scale=True";
    table.expansion("nn.batch_norm", 5, ON_CHANNELS, |s| {
        s.attrs.set("training", false);
        s.forward("nn.batch_norm")
    });
    table.expansion(
        "nn.layer_norm",
        3,
        "axis=-1 epsilon=1e-5 center=True scale=True",
        |s| {
            let axis = s.attrs.remove("axis");
            s.attrs.set("axes", Attr::List(axis.into_iter().collect()));
            s.forward("nn.layer_norm")
        },
    );
    table.expansion("nn.instance_norm", 3, ON_CHANNELS, over_space);
    table.expansion(
        "nn.group_norm",
        3,
        "num_groups axis=1 epsilon=1e-5 center=True scale=True",
        over_space,
    );
    table.expansion(
        "nn.lrn",
        1,
        "size=5 axis=1 bias=2.0 alpha=0.0001 beta=0.75",
        local_response,
    );
    table.expansion("nn.l2_normalize", 1, "eps axis", |s| {
        let square = s.op("multiply", [s.arg(0), s.arg(0)], &[])?;
        let total = s.op(
            "sum",
            [square],
            &[
                ("axis", s.attrs.get("axis").cloned().unwrap_or(Attr::None)),
                ("keepdims", true.into()),
            ],
        )?;
        let floored = s.op("maximum", [total, s.scalar(s.float("eps")?)?], &[])?;
        let norm = s.op("sqrt", [floored], &[])?;
        s.op("divide", [s.arg(0), norm], &[])
    });
}

/// Relax lists the axes that Relay implies: all but the batch and the channels.
fn over_space(s: &mut Site) -> Result<Atom> {
    let rank = s.rank(0)?;
    let channels = s.axis(s.int("axis")?, rank)?;
    s.rename("axis", "channel_axis");
    s.attrs.set(
        "axes",
        axis_list((1..rank).filter(|axis| *axis != channels)),
    );
    s.forward(s.name)
}

/// `x / (bias + alpha * m) ^ beta`, where `m` is the mean of the squares in a window along the axis.
fn local_response(s: &mut Site) -> Result<Atom> {
    let ((data, extents), size) = (s.shaped(0)?, s.int("size")?);
    let axis = s.axis(s.int("axis")?, extents.len())?;
    if size < 1 || size % 2 == 0 {
        return Err(s.error(format_args!("needs a positive, odd size, got {size}")));
    }
    let square = s.op("multiply", [data.clone(), data.clone()], &[])?;
    let (before, after) = (
        extents[..axis].iter().cloned(),
        extents[axis + 1..].iter().cloned(),
    );
    let rows = s.reshape(
        square,
        vec![
            Expr::product(before),
            extents[axis].clone(),
            Expr::product(after),
        ],
    )?;
    let window = [
        ("pool_size", Attr::ints([size])),
        ("padding", Attr::ints([size / 2; 2])),
        ("count_include_pad", true.into()),
        ("layout", "NWC".into()),
    ];
    let mean = s.op("nn.avg_pool1d", [rows], &window)?;
    let mut norm = s.reshape(mean, extents)?;
    for (name, key) in [("multiply", "alpha"), ("add", "bias"), ("power", "beta")] {
        norm = s.op(name, [norm, s.scalar(s.float(key)?)?], &[])?;
    }
    s.op("divide", [data, norm], &[])
}

fn bias_add(s: &mut Site) -> Result<Atom> {
    let ((data, extents), (mut bias, length)) = (s.shaped(0)?, s.shaped(1)?);
    let axis = s.axis(s.int("axis")?, extents.len())?;
    if !matches!(&length[..], [length] if same_extent(length, &extents[axis]) != Some(false)) {
        let given = s.tensor(&s.args[1])?;
        return Err(s.error(format_args!(
            "needs a bias of {} elements for axis {axis}, got {given}",
            extents[axis]
        )));
    }
    if axis + 1 < extents.len() {
        bias = s.op(
            "expand_dims",
            [bias],
            &[("axis", axis_list(1..extents.len() - axis))],
        )?;
    }
    s.op("add", [data, bias], &[])
}

/// Relay converts operands of two types, such as uint8 data and int8 weights, to the result's.
fn alike_operands(s: &mut Site) -> Result<[Atom; 2]> {
    if s.dtype_of(0)? == s.dtype_of(1)? || !s.has("out_dtype") {
        return Ok([s.arg(0), s.arg(1)]);
    }
    let dtype = s.dtype("out_dtype")?;
    Ok([s.cast(s.arg(0), dtype)?, s.cast(s.arg(1), dtype)?])
}

/// `nn.dense` with a weight that `AlterOpLayout` has cut into blocks.
fn packed_dense(s: &mut Site) -> Result<Atom> {
    let layouts = Attrs::new()
        .with("src_layout", s.text("weight_layout")?)
        .with("dst_layout", "NC");
    let weight = s.relay("layout_transform", vec![s.arg(1)], layouts)?;
    s.attrs.remove("weight_layout");
    s.relay("nn.dense", vec![s.arg(0), weight], s.attrs.clone())
}

/// Multiplies the two operands, after swapping the last two axes of those that `transposed` names.
fn product(s: &mut Site, transposed: [bool; 2]) -> Result<Atom> {
    let mut operands = alike_operands(s)?;
    for position in (0..2).filter(|position| transposed[*position]) {
        let Some(rows) = s.rank(position)?.checked_sub(2) else {
            return Err(s.error("cannot transpose a vector"));
        };
        operands[position] = s.permute(
            operands[position].clone(),
            (0..rows).chain([rows + 1, rows]),
        )?;
    }
    let out_dtype = if s.has("out_dtype") {
        s.dtype("out_dtype")?.into()
    } else {
        Attr::None
    };
    s.op("matmul", operands, &[("out_dtype", out_dtype)])
}

pub(super) fn dense(s: &mut Site) -> Result<Atom> {
    let (weight, transpose_b) = (
        s.tensor(&s.args[1])?,
        s.name == "nn.dense" || s.flag("transpose_b"),
    );
    if weight.dims.rank() != Some(2) {
        return Err(s.error(format_args!("needs a matrix as its weight, got {weight}")));
    }
    let outputs = weight
        .dims
        .known()
        .and_then(|extents| extents[usize::from(!transpose_b)].as_int());
    if let Some((units, outputs)) = s
        .int("units")
        .ok()
        .zip(outputs)
        .filter(|(units, outputs)| units != outputs)
    {
        return Err(s.error(format_args!(
            "has units={units}, but its weight {weight} gives {outputs}"
        )));
    }
    product(s, [s.flag("transpose_a"), transpose_b])
}

fn batch_matmul(s: &mut Site) -> Result<Atom> {
    match (s.rank(0)?, s.rank(1)?) {
        (3, 3) => product(s, [s.flag("transpose_a"), s.flag("transpose_b")]),
        (a, b) => Err(s.error(format_args!(
            "needs two operands of rank 3, got ranks {a} and {b}"
        ))),
    }
}

/// `channels` and `kernel_size` only restate the weight's shape.
pub(super) fn convolution(s: &mut Site) -> Result<Atom> {
    s.attrs
        .set("kernel_layout", kernel_layout(s.name, &s.attrs));
    let [data, weight] = alike_operands(s)?;
    let weight = without_channel_multiplier(s, weight)?;
    let (data_type, weight_type) = (s.tensor(&data)?, s.tensor(&weight)?);
    if let Some(implied) = implied_operand(s.name, &s.attrs, &data_type, 1)
        && let Some(implied) = implied.as_tensor().and_then(|it| it.dims.literal())
        && weight_type
            .dims
            .literal()
            .is_some_and(|given| given != implied)
    {
        let implied = tuple(&implied);
        return Err(s.error(format_args!(
            "needs a weight of shape {implied} for {data_type} and its attributes, got {weight_type}"
        )));
    }
    s.attrs.remove("channels");
    s.attrs.remove("kernel_size");
    s.builder.op(s.name, [data, weight], s.attrs.clone())
}

/// A depthwise weight may have the input's channels on its `O` axis and a multiplier on its `I` axis.
/// Relax has their product on `O`.
fn without_channel_multiplier(s: &mut Site, weight: Atom) -> Result<Atom> {
    let (layout, groups) = (s.text("kernel_layout")?, s.int("groups")?);
    let data_layout = s.text("data_layout").unwrap_or_else(|_| "NCHW".to_owned());
    let size_of = |tensor: &Atom, layout: &str, letter: char| {
        let tensor = s.tensor(tensor).ok()?;
        let extents = tensor.dims.known().filter(|it| it.len() == layout.len())?;
        extents[layout.find(letter)?].as_int()
    };
    let is_depthwise = s.name == "nn.conv2d"
        && groups > 1
        && size_of(&s.args[0], &data_layout, 'C') == Some(groups)
        && size_of(&weight, &layout, 'O') == Some(groups);
    let sizes = ['I', 'H', 'W'].map(|letter| size_of(&weight, &layout, letter));
    let (true, [Some(multiplier @ 2..), Some(height), Some(width)]) = (is_depthwise, sizes) else {
        return Ok(weight);
    };
    let standard = s.permute(
        weight,
        "OIHW".chars().filter_map(|letter| layout.find(letter)),
    )?;
    s.attrs.set("kernel_layout", "OIHW");
    let shape = [groups.saturating_mul(multiplier), 1, height, width];
    s.reshape(standard, shape.map(Expr::i64).to_vec())
}

pub(super) fn kernel_layout(name: &str, attrs: &Attrs) -> String {
    let default = || {
        [
            if name.ends_with("_transpose") {
                "IO"
            } else {
                "OI"
            },
            spatial_letters(name),
        ]
        .concat()
    };
    attrs
        .get("kernel_layout")
        .and_then(Attr::as_str)
        .map_or_else(default, str::to_owned)
}

/// The type that the attributes and the first operand imply for the operand at `position`.
///
/// This is how Relay types a weight that has no annotation.
pub(super) fn implied_operand(
    name: &str,
    attrs: &Attrs,
    data: &TensorType,
    position: usize,
) -> Option<Type> {
    let (extents, int) = (data.dims.known()?, |key| {
        attrs.get(key).and_then(Attr::as_int)
    });
    let along = |axis: i64| {
        extents
            .get(
                usize::try_from(if axis < 0 {
                    axis + extents.len() as i64
                } else {
                    axis
                })
                .ok()?,
            )
            .cloned()
    };
    let shape = match name {
        _ if position == 0 => return None,
        "nn.bias_add" | "nn.prelu" => vec![along(int("axis")?)?],
        _ if name.ends_with("_norm") => vec![along(int("axis")?)?],
        "nn.dense" => vec![Expr::i64(int("units")?), along(-1)?],
        _ if name.starts_with("nn.conv") => implied_weight(name, attrs, extents)?
            .into_iter()
            .map(Expr::i64)
            .collect(),
        _ => return None,
    };
    shape
        .iter()
        .all(|extent| extent.as_int().is_none_or(|extent| extent >= 0))
        .then(|| Type::tensor(shape, data.dtype))
}

fn implied_weight(name: &str, attrs: &Attrs, data: &[Expr]) -> Option<Vec<i64>> {
    let layout = attrs
        .get("data_layout")
        .and_then(Attr::as_str)
        .unwrap_or("NC");
    if layout.contains(char::is_lowercase) {
        return None;
    }
    let inputs = data.get(layout.find('C')?)?.as_int()?;
    let (outputs, groups) = (
        attrs.get("channels")?.as_int()?,
        attrs.get("groups")?.as_int().filter(|it| *it > 0)?,
    );
    let (window, is_transposed) = (
        attrs.get("kernel_size")?.as_ints()?,
        name.ends_with("_transpose"),
    );
    let extent = |letter| match letter {
        'O' => Some(if is_transposed {
            outputs / groups
        } else {
            outputs
        }),
        'I' => Some(if is_transposed {
            inputs
        } else {
            inputs / groups
        }),
        _ => window.get(spatial_letters(name).find(letter)?).copied(),
    };
    kernel_layout(name, attrs).chars().map(extent).collect()
}
