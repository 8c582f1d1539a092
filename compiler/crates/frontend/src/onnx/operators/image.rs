//! Sampling images, and choosing among their regions.

use super::prelude::*;

pub(super) fn define(t: &mut Table) {
    t.composite("GridSample", grid_sample);
    t.composite("AffineGrid", |n| {
        let size = n.sizes(1)?.get(2..).unwrap_or_default().to_vec();
        let (order, corners) = (
            [0].into_iter().chain(2..size.len() + 2).chain([1]),
            n.flag("align_corners", false),
        );
        n.permute(
            &op!(n, "image.affine_grid", n.input(0)?, Atom::Shape(size); align_corners = corners),
            order,
        )
    });
    t.composite("RoiAlign", roi_align);
    t.composite("MaxRoiPool", |n| {
        let (bins, scale) = (n.ints("pooled_shape").unwrap_or_default(), n.float("spatial_scale", 1.0));
        Ok(op!(n, "vision.roi_pool", n.input(0)?, n.input(1)?; pooled_size = bins, spatial_scale = scale))
    });
    t.one("NonMaxSuppression", suppress);
}

fn grid_sample(n: &Node) -> Result<Atom> {
    let rank = n.shape_of_rank(1, 4)?.len();
    let grid = n.permute(&n.input(1)?, [0, rank - 1].into_iter().chain(1..rank - 1))?;
    let methods = [
        ("linear", "bilinear"),
        ("bilinear", "bilinear"),
        ("nearest", "nearest"),
        ("cubic", "bicubic"),
        ("bicubic", "bicubic"),
    ];
    let attrs = Attrs::new()
        .with("method", n.choice("mode", &methods)?)
        .with("layout", if rank == 4 { "NCHW" } else { "NCDHW" })
        .with("padding_mode", n.text("padding_mode", "zeros"))
        .with("align_corners", n.flag("align_corners", false));
    if !n.dtype(0)?.is_float() && n.text("mode", "") != "nearest" {
        return Err(n.unsupported("interpolation of integers"));
    }
    n.emit("image.grid_sample", vec![n.input(0)?, grid], attrs)
}

fn suppress(n: &Node) -> Result<Atom> {
    let mut boxes = n.input(0)?;
    if n.flag("center_point_box", false) {
        let pair = |start: i64| n.slice(&boxes, 2, Expr::i64(start), Expr::i64(start + 2));
        let (centre, half) = (pair(0)?, n.scaled(&pair(2)?, 0.5)?);
        boxes = n.concat(
            vec![
                op!(n, "subtract", centre, half),
                op!(n, "add", centre, half),
            ],
            2,
        )?;
    }
    let mut args = vec![boxes.clone(), n.input(1)?];
    for (index, default) in [(2, 0.0), (3, 0.0), (4, f64::NEG_INFINITY)] {
        args.push(n.optional(index)?.unwrap_or(n.number(default, &boxes)?));
    }
    let found = n.emit("vision.all_class_non_max_suppression", args, Attrs::new())?;
    let count = Expr::product(n.bind_sizes(&n.field(&found, 1)?)?);
    n.slice(&n.field(&found, 0)?, 0, Expr::i64(0), count)
}

fn roi_align(n: &Node) -> Result<Atom> {
    // ONNX's `max` takes the greatest weighted tap, not the greatest sample as Relax's does.
    n.choice("mode", &[("avg", ())])?;
    let modes = [("half_pixel", true), ("output_half_pixel", false)];
    let aligned = n.opset >= 16 && n.choice("coordinate_transformation_mode", &modes)?;
    let mut corners = n.scaled(&n.input(1)?, n.float("spatial_scale", 1.0))?;
    if aligned {
        corners = n.with_number("subtract", &corners, 0.5)?;
    }
    let batches = n.cast(&n.along(&n.input(2)?, 0, 2)?, n.dtype(1)?)?;
    let attrs = Attrs::new()
        .with(
            "pooled_size",
            vec![n.int("output_height", 1), n.int("output_width", 1)],
        )
        .with("spatial_scale", 1.0)
        .with("aligned", aligned)
        .with("sample_ratio", n.int("sampling_ratio", 0));
    n.emit(
        "vision.roi_align",
        vec![n.input(0)?, n.concat(vec![batches, corners], 1)?],
        attrs,
    )
}
