//! Resampling images, and pooling regions of them.

use tirlab_ir::graph::Atom;
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attr, Attrs};
use tirlab_source::{Result, unsupported};

use super::operator::Table;
use super::pool::spatial_axes;
use super::site::{Site, axis_list};

pub(super) const RESIZE: &str = "size roi layout method=linear coordinate_transformation_mode=half_pixel \
    rounding_method=round cubic_alpha=-0.5 cubic_exclude=0 extrapolation_value=0.0 out_dtype";

pub(super) const UPSAMPLING: &str =
    "scale_h scale_w layout=NCHW method=nearest_neighbor align_corners=False";

pub(super) fn define(table: &mut Table) {
    table.expansion("image.resize1d", 1, RESIZE, resize_line);
    table.expansion("image.resize2d image.resize3d", 1, RESIZE, |s| {
        resize(s, s.name, s.shape("size")?)
    });
    table.expansion("nn.upsampling", 1, UPSAMPLING, |s| {
        let mode = if s.flag("align_corners") {
            "align_corners"
        } else {
            "asymmetric"
        };
        upsampling(s, "image.resize2d", &["scale_h", "scale_w"], mode)
    });
    table.expansion(
        "nn.upsampling3d",
        1,
        "scale_d scale_h scale_w layout=NCDHW method=nearest_neighbor coordinate_transformation_mode=half_pixel",
        |s| {
            let mode = s.text("coordinate_transformation_mode")?;
            upsampling(s, "image.resize3d", &["scale_d", "scale_h", "scale_w"], &mode)
        },
    );
    table.same(
        "image.grid_sample",
        2,
        "method=bilinear layout=NCHW padding_mode=zeros align_corners=True",
    );
    table.expansion("image.affine_grid", 1, "target_shape", |s| {
        s.op(
            "image.affine_grid",
            [s.arg(0), s.shape("target_shape")?],
            &[],
        )
    });
    table.same(
        "vision.roi_align",
        2,
        "pooled_size spatial_scale sample_ratio=-1 layout=NCHW mode=avg",
    );
    table.same(
        "vision.roi_pool",
        2,
        "pooled_size spatial_scale layout=NCHW",
    );
}

/// Relax's `rounding_method` for the way that releases up to 0.23 found the nearest pixel.
///
/// Their `round` sends ties away from zero. That is upwards, since a negative index is clamped anyway.
pub fn classic_rounding<'a>(method: &'a str, coordinate_transformation_mode: &str) -> &'a str {
    match (method, coordinate_transformation_mode) {
        ("round", _) | ("", "align_corners") => "round_prefer_ceil",
        ("", _) => "floor",
        _ => method,
    }
}

/// Emits the Relax operator `name` with this call's first operand and attributes.
pub(super) fn resize(s: &mut Site, name: &str, size: Atom) -> Result<Atom> {
    let method = s.text("rounding_method")?;
    let mode = s.text("coordinate_transformation_mode")?;
    s.attrs
        .set("rounding_method", classic_rounding(&method, &mode));
    s.attrs.remove("size");
    s.builder.op(name, [s.arg(0), size], s.attrs.clone())
}

/// A line is an image of one row.
fn resize_line(s: &mut Site) -> Result<Atom> {
    let (axis, size) = (spatial_axes(s)?[0], s.per_axis("size", 1, 0)?[0]);
    let layout = s.text("layout").unwrap_or_else(|_| "NCW".to_owned());
    let mut attrs = s.attrs.clone().with("size", Attr::ints([1, size]));
    attrs.set("layout", layout.replace('W', "HW"));
    if let Some([start, end]) = s.attrs.get("roi").and_then(Attr::as_list) {
        let roi = vec![
            Attr::Float(0.0),
            start.clone(),
            Attr::Float(0.0),
            end.clone(),
        ];
        attrs.set("roi", Attr::List(roi));
    }
    let row = [("axis", axis_list([axis]))];
    let image = s.op("expand_dims", [s.arg(0)], &row)?;
    let resized = s.relay("image.resize2d", vec![image], attrs)?;
    s.op("squeeze", [resized], &row)
}

fn upsampling(s: &mut Site, name: &str, scales: &[&str], mode: &str) -> Result<Atom> {
    let ((data, extents), axes) = (s.shaped(0)?, spatial_axes(s)?);
    let mut size = Vec::new();
    for (axis, key) in axes.into_iter().zip(scales) {
        let scale = s.float(key)?;
        size.push(match extents[axis].as_int() {
            // TVM folds this constant with ties to even, unlike the `round` that it runs.
            Some(extent) => Expr::i64((extent as f64 * scale).round_ties_even() as i64),
            None if scale.fract() == 0.0 => &extents[axis] * scale as i64,
            None => unsupported!(s.span(), "`{}` of a symbolic size by a fraction", s.name),
        });
    }
    let method = s.text("method")?;
    let attrs = Attrs::new()
        .with("layout", s.text("layout")?)
        .with(
            "method",
            method.trim_start_matches("bi").trim_start_matches("tri"),
        )
        .with("coordinate_transformation_mode", mode)
        .with("rounding_method", classic_rounding("", mode))
        .with("cubic_alpha", -0.5);
    s.builder.op(name, [data, Atom::Shape(size)], attrs)
}
