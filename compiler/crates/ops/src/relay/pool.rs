//! Pooling: windows of a fixed size, adaptive ones, and those that cover a whole image.

use tirlab_ir::Attr;
use tirlab_ir::graph::Atom;
use tirlab_ir::tir::Expr;
use tirlab_source::{Result, unsupported};

use super::operator::Table;
use super::site::{Site, axis_list};

pub(super) fn define(table: &mut Table) {
    table.expansion(
        "nn.max_pool1d nn.max_pool2d nn.max_pool3d",
        1,
        "pool_size strides dilation padding layout out_layout ceil_mode=False",
        pool,
    );
    table.expansion(
        "nn.avg_pool1d nn.avg_pool2d nn.avg_pool3d",
        1,
        "pool_size strides dilation padding layout out_layout ceil_mode=False count_include_pad=False",
        pool,
    );
    table.expansion(
        "nn.adaptive_avg_pool1d nn.adaptive_avg_pool2d nn.adaptive_avg_pool3d",
        1,
        "output_size layout out_layout",
        |s| {
            keep_layout(s)?;
            if s.ints("output_size").is_ok_and(|size| size.is_empty()) {
                s.attrs.remove("output_size");
            }
            s.forward(s.name)
        },
    );
    table.expansion(
        "nn.adaptive_max_pool1d nn.adaptive_max_pool2d nn.adaptive_max_pool3d",
        1,
        "output_size layout out_layout",
        adaptive_maximum,
    );
    table.expansion(
        "nn.global_avg_pool2d nn.global_max_pool2d",
        1,
        "layout=NCHW out_layout",
        |s| {
            keep_layout(s)?;
            let name = if s.name == "nn.global_max_pool2d" {
                "max"
            } else {
                "mean"
            };
            let attrs = [
                ("axis", axis_list(spatial_axes(s)?)),
                ("keepdims", true.into()),
            ];
            s.op(name, [s.arg(0)], &attrs)
        },
    );
}

/// The letters of the spatial axes of an operator such as `nn.conv2d`.
pub(super) fn spatial_letters(name: &str) -> &'static str {
    if name.contains("1d") {
        "W"
    } else if name.contains("3d") {
        "DHW"
    } else {
        "HW"
    }
}

fn layout(s: &Site) -> String {
    s.text("layout")
        .unwrap_or_else(|_| format!("NC{}", spatial_letters(s.name)))
}

/// Where the first operand has its spatial axes.
pub(super) fn spatial_axes(s: &Site) -> Result<Vec<usize>> {
    let (layout, rank) = (layout(s), s.rank(0)?);
    let letters: Vec<_> = layout.chars().filter(char::is_ascii_alphabetic).collect();
    let find = |letter| letters.iter().position(|it| *it == letter);
    match spatial_letters(s.name).chars().map(find).collect() {
        Some(axes) if letters.len() == rank => Ok(axes),
        _ => Err(s.error(format_args!(
            "cannot apply the layout {layout} to rank {rank}"
        ))),
    }
}

/// A pool's `out_layout` is a wish that only Relay's layout passes grant, where in Relax it transposes the result.
fn keep_layout(s: &mut Site) -> Result<()> {
    if s.text("out_layout").is_ok_and(|wanted| wanted != layout(s)) {
        unsupported!(
            s.span(),
            "`{}` with an `out_layout` that is not its `layout`",
            s.name
        );
    }
    Ok(())
}

/// With `ceil_mode`, Relay keeps a last window that starts in the trailing padding, and Relax drops it.
/// Where there may be one, more padding stands in for `ceil_mode`.
fn pool(s: &mut Site) -> Result<Atom> {
    keep_layout(s)?;
    if !s.has("pool_size") {
        return Err(s.error("needs the attribute `pool_size`"));
    }
    if !s.flag("ceil_mode") {
        return s.forward(s.name);
    }
    let axes = spatial_axes(s)?;
    let count = axes.len();
    let taps = s.per_axis("pool_size", count, 1)?;
    let strides = s.per_axis("strides", count, 1)?;
    let dilation = s.per_axis("dilation", count, 1)?;
    let mut padding = match s.per_axis("padding", count, 0) {
        Ok(both_sides) => both_sides.repeat(2),
        Err(_) => s.per_axis("padding", 2 * count, 0)?,
    };
    let reach = |axis: usize| (taps[axis] - 1) * dilation[axis] + 1;
    if (0..count).all(|axis| padding[count + axis] + strides[axis] <= reach(axis)) {
        return s.forward(s.name);
    }

    let mut data = s.arg(0);
    // The padding that was asked for counts towards the average, and the extra does not.
    if s.flag("count_include_pad") {
        let mut widths = vec![[0, 0]; s.rank(0)?];
        for (position, axis) in axes.into_iter().enumerate() {
            widths[axis] = [padding[position], padding[count + position]];
        }
        data = s.pad(data, &widths, 0.0)?;
        padding.fill(0);
        s.attrs.set("count_include_pad", false);
    }
    for (after, stride) in padding[count..].iter_mut().zip(strides) {
        *after += stride - 1;
    }
    s.attrs.set("padding", Attr::ints(padding));
    s.attrs.set("ceil_mode", false);
    let pooled = s.builder.op(s.name, [data], s.attrs.clone())?;
    // A window of nothing but padding gives the least finite value.
    match Expr::lowest(s.dtype_of(0)?).as_float() {
        Some(lowest) if s.name.starts_with("nn.max") => {
            s.binary("maximum", &s.scalar(lowest)?, &pooled)
        }
        _ => Ok(pooled),
    }
}

/// One axis at a time. Windows differ in length, so a short one repeats its last element.
fn adaptive_maximum(s: &mut Site) -> Result<Atom> {
    keep_layout(s)?;
    let ((mut data, extents), axes) = (s.shaped(0)?, spatial_axes(s)?);
    if s.ints("output_size").unwrap_or_default().is_empty() {
        return Ok(data);
    }
    let counts = s.per_axis("output_size", axes.len(), 1)?;
    for (axis, count) in axes.into_iter().zip(counts) {
        if count == 1 {
            let attrs = [("axis", axis_list([axis])), ("keepdims", true.into())];
            data = s.op("max", [data], &attrs)?;
            continue;
        }
        let size = s.literal(&extents[axis])?;
        if count == 0 || size == 0 {
            return Err(s.error("needs sizes above zero"));
        }
        let longest = size / count + if size % count == 0 { 0 } else { 2 };
        let windows = s.pick(data, axis, &[count, longest], |at| {
            let (place, tap) = (at / longest, at % longest);
            let last = ((place + 1) * size - 1) / count;
            (place * size / count + tap).min(last)
        })?;
        data = s.op("max", [windows], &[("axis", axis_list([axis + 1]))])?;
    }
    Ok(data)
}
