//! The layers of neural networks.

use super::operator::Table;
use super::site::{Site, axis_list};
use tirlab_infer::relation::same_extent;
use tirlab_ir::graph::{Atom, TensorType, Type};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attr, Attrs, DType, tuple};
use tirlab_source::{Result, unsupported};

/// The attributes of convolutions and pools, whose layouts' defaults depend on the number of dimensions.
pub(super) const CONVOLUTION: &str = "strides padding dilation groups=1 channels kernel_size data_layout kernel_layout out_layout out_dtype output_padding";
const POOL: &str =
    "pool_size strides dilation padding layout out_layout ceil_mode=False count_include_pad=False";

pub(super) fn define(table: &mut Table) {
    table.same("nn.relu", 1, "");
    table.same("nn.softmax nn.log_softmax", 1, "axis=-1");
    table.same("nn.prelu", 2, "axis=1");
    table.same("nn.dropout", 1, "rate=0.5");
    table.renamed("nn.fast_softmax", "nn.softmax", 1, "axis=-1");
    table.renamed("nn.leaky_relu", "nn.leakyrelu", 1, "alpha=0.25");
    table.expansion("nn.bias_add", 2, "axis=1", bias_add);
    table.expansion(
        "nn.dense nn.matmul",
        2,
        "units out_dtype transpose_a=False transpose_b=False",
        dense,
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
    table.same(
        "nn.max_pool1d nn.max_pool2d nn.max_pool3d nn.avg_pool1d nn.avg_pool2d nn.avg_pool3d",
        1,
        POOL,
    );
    table.expansion(
        "nn.adaptive_avg_pool1d nn.adaptive_avg_pool2d nn.adaptive_avg_pool3d",
        1,
        "output_size layout out_layout",
        |s| {
            if s.ints("output_size").is_ok_and(|size| size.is_empty()) {
                s.attrs.remove("output_size");
            }
            s.forward(s.name)
        },
    );
    table.expansion(
        "nn.global_avg_pool2d nn.global_max_pool2d",
        1,
        "layout=NCHW out_layout",
        global_pool,
    );
    table.expansion("einsum", 1, "equation", |s| {
        s.rename("equation", "subscripts");
        s.forward("einsum")
    });
    table.same("nn.nll_loss", 3, "reduction=mean ignore_index=-100");
    table.same(
        "image.grid_sample",
        2,
        "method=bilinear layout=NCHW padding_mode=zeros align_corners=True",
    );
    normalizations(table);
    table.expansion("nn.pad", 2, "pad_width pad_mode=constant", pad);
    let resize = "size roi layout=NCHW method=linear coordinate_transformation_mode=half_pixel rounding_method=round \
                  cubic_alpha=-0.5 cubic_exclude=0 extrapolation_value=0.0 out_dtype";
    table.expansion("image.resize2d", 1, resize, |s| {
        let size = s.shape("size")?;
        s.attrs.remove("size");
        s.builder
            .op("image.resize2d", [s.arg(0), size], s.attrs.clone())
    });
    table.expansion(
        "nn.upsampling",
        1,
        "scale_h scale_w layout=NCHW method=nearest_neighbor align_corners=False",
        upsampling,
    );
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
                ("axis", Attr::ints(s.ints("axis")?)),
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

/// Multiplies the two operands, after swapping the last two axes of those that `transposed` names.
fn product(s: &mut Site, transposed: [bool; 2]) -> Result<Atom> {
    let mut operands = [s.arg(0), s.arg(1)];
    for position in (0..2).filter(|position| transposed[*position]) {
        let Some(rows) = s.rank(position)?.checked_sub(2) else {
            return Err(s.error("cannot transpose a vector"));
        };
        operands[position] = s.permute(s.arg(position), (0..rows).chain([rows + 1, rows]))?;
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
    let (data, weight) = (s.tensor(&s.args[0])?, s.tensor(&s.args[1])?);
    if let Some(implied) =
        implied_operand(s.name, &s.attrs, &data, 1).and_then(|ty| ty.as_tensor()?.dims.literal())
        && weight.dims.literal().is_some_and(|given| given != implied)
    {
        let implied = tuple(&implied);
        return Err(s.error(format_args!(
            "needs a weight of shape {implied} for {data} and its attributes, got {weight}"
        )));
    }
    s.attrs
        .set("kernel_layout", kernel_layout(s.name, &s.attrs));
    ["channels", "kernel_size"]
        .iter()
        .for_each(|key| drop(s.attrs.remove(key)));
    s.forward(s.name)
}

fn spatial_letters(name: &str) -> &'static str {
    [("1d", "W"), ("2d", "HW")]
        .iter()
        .find(|(mark, _)| name.contains(mark))
        .map_or("DHW", |(_, letters)| letters)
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
    let inputs = data
        .get(
            layout
                .find('C')
                .filter(|_| !layout.contains(char::is_lowercase))?,
        )?
        .as_int()?;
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

fn spatial_axes(s: &Site) -> Result<[usize; 2]> {
    let (layout, rank) = (s.text("layout")?, s.rank(0)?);
    match (layout.find('H'), layout.find('W')) {
        (Some(height), Some(width)) if height.max(width) < rank && rank >= 4 => Ok([height, width]),
        _ => Err(s.error(format_args!(
            "cannot apply the layout {layout} to rank {rank}"
        ))),
    }
}

fn global_pool(s: &mut Site) -> Result<Atom> {
    let name = if s.name == "nn.global_max_pool2d" {
        "max"
    } else {
        "mean"
    };
    s.op(
        name,
        [s.arg(0)],
        &[
            ("axis", axis_list(spatial_axes(s)?)),
            ("keepdims", true.into()),
        ],
    )
}

fn pad(s: &mut Site) -> Result<Atom> {
    let pairs = s
        .attrs
        .get("pad_width")
        .and_then(Attr::as_list)
        .unwrap_or_default();
    let pairs: Option<Vec<_>> = pairs
        .iter()
        .map(|pair| pair.as_ints().filter(|pair| pair.len() == 2))
        .collect();
    let Some(pairs) = pairs.filter(|pairs| Ok(pairs.len()) == s.rank(0)) else {
        return Err(s.error("needs `pad_width` with one [before, after] for each axis"));
    };
    let mode = s.text("pad_mode")?;
    let attrs = |value: f64| {
        let mode = if mode == "edge" { "replicate" } else { &mode };
        [
            ("pad_width", Attr::ints(pairs.concat())),
            ("pad_mode", mode.into()),
            ("pad_value", value.into()),
        ]
    };
    if let Some(value) = s.args[1]
        .as_tensor()
        .filter(|it| it.len() == 1)
        .and_then(|it| it.to_f64s().pop())
    {
        return s.op("nn.pad", [s.arg(0)], &attrs(value));
    }
    // The value is known only while running, so a padded mask says where it goes.
    let (padded, ones) = (
        s.op("nn.pad", [s.arg(0)], &attrs(0.0))?,
        s.op("ones_like", [s.arg(0)], &[])?,
    );
    let mask = s.op("nn.pad", [ones], &attrs(0.0))?;
    let (mask, value) = (
        s.cast(mask, DType::BOOL)?,
        s.cast(s.arg(1), s.dtype_of(0)?)?,
    );
    s.op("where", [mask, padded, value], &[])
}

fn upsampling(s: &mut Site) -> Result<Atom> {
    let ((data, extents), axes) = (s.shaped(0)?, spatial_axes(s)?);
    let mut size = Vec::new();
    for (axis, scale) in axes
        .into_iter()
        .zip([s.float("scale_h")?, s.float("scale_w")?])
    {
        size.push(match extents[axis].as_int() {
            Some(extent) => Expr::i64((extent as f64 * scale).round() as i64),
            None if scale.fract() == 0.0 => &extents[axis] * scale as i64,
            None => unsupported!(s.span(), "`nn.upsampling` of a symbolic size by a fraction"),
        });
    }
    let method = s.text("method")?;
    let attrs = [
        ("layout", s.text("layout")?.into()),
        (
            "method",
            method.strip_prefix("bi").unwrap_or(&method).into(),
        ),
        (
            "coordinate_transformation_mode",
            if s.flag("align_corners") {
                "align_corners"
            } else {
                "asymmetric"
            }
            .into(),
        ),
        (
            "rounding_method",
            if s.flag("align_corners") {
                "round"
            } else {
                "floor"
            }
            .into(),
        ),
        ("cubic_alpha", Attr::Float(-0.5)),
    ];
    s.op("image.resize2d", [data, Atom::Shape(size)], &attrs)
}
