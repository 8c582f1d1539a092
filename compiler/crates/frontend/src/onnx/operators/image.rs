//! Resizing and sampling images.

use super::prelude::*;

pub(super) fn define(t: &mut Table) {
    t.one("Resize", resize);
    t.one("Upsample", resize);
    t.one("GridSample", |n| {
        let rank = n.shape_of_rank(1, 4)?.len();
        let grid = op!(n, "permute_dims", n.input(1)?; axes = axes([0, rank - 1].into_iter().chain(1..rank - 1)));
        let methods = [
            ("linear", "bilinear"),
            ("bilinear", "bilinear"),
            ("nearest", "nearest"),
            ("cubic", "bicubic"),
            ("bicubic", "bicubic"),
        ];
        let (method, layout) = (n.choice("mode", &methods)?, if rank == 4 { "NCHW" } else { "NCDHW" });
        let (padding, corners) = (n.text("padding_mode", "zeros"), n.flag("align_corners", false));
        let attrs = Attrs::new().with("method", method).with("layout", layout).with("padding_mode", padding);
        n.emit("image.grid_sample", vec![n.input(0)?, grid], attrs.with("align_corners", corners))
    });
    t.one("RoiAlign", roi_align);
    t.one("NonMaxSuppression", suppress);
    t.one("MaxRoiPool", |n| {
        let (bins, scale) = (n.ints("pooled_shape").unwrap_or_default(), n.float("spatial_scale", 1.0));
        Ok(op!(n, "vision.roi_pool", n.input(0)?, n.input(1)?; pooled_size = bins, spatial_scale = scale))
    });
    t.one("AffineGrid", |n| {
        let size = n.sizes(1)?.get(2..).unwrap_or_default().to_vec();
        let order = axes([0].into_iter().chain(2..size.len() + 2).chain([1]));
        let grid =
            op!(n, "image.affine_grid", n.input(0)?, Atom::Shape(size); align_corners = n.flag("align_corners", false));
        Ok(op!(n, "permute_dims", grid; axes = order))
    });
}

fn suppress(n: &Node) -> Result<Atom> {
    let mut boxes = n.input(0)?;
    if n.flag("center_point_box", false) {
        let pair = |start: i64| n.slice(&boxes, 2, Expr::i64(start), Expr::i64(start + 2));
        let (centre, half) = (
            pair(0)?,
            op!(n, "multiply", pair(2)?, n.number(0.5, &boxes)?),
        );
        let corners = vec![
            op!(n, "subtract", centre, half),
            op!(n, "add", centre, half),
        ];
        boxes = op!(n, "concat", Atom::Tuple(corners); axis = 2);
    }
    let mut args = vec![boxes.clone(), n.input(1)?];
    for (index, default) in [(2, 0.0), (3, 0.0), (4, f64::NEG_INFINITY)] {
        args.push(n.optional(index)?.unwrap_or(n.number(default, &boxes)?));
    }
    let found = n.emit("vision.all_class_non_max_suppression", args, Attrs::new())?;
    n.slice(
        &n.field(&found, 0)?,
        0,
        Expr::i64(0),
        Expr::product(n.bind_sizes(&n.field(&found, 1)?)?),
    )
}

fn roi_align(n: &Node) -> Result<Atom> {
    // ONNX's `max` takes the greatest weighted tap, not the greatest sample as Relax's does.
    n.choice("mode", &[("avg", ())])?;
    let modes = [("half_pixel", true), ("output_half_pixel", false)];
    let aligned = n.opset >= 16 && n.choice("coordinate_transformation_mode", &modes)?;
    let mut corners = n.input(1)?;
    corners = op!(
        n,
        "multiply",
        corners,
        n.number(n.float("spatial_scale", 1.0), &corners)?
    );
    if aligned {
        corners = op!(n, "subtract", corners, n.number(0.5, &corners)?);
    }
    let batches = n.cast(&n.along(&n.input(2)?, 0, 2)?, n.type_of(&corners)?.1)?;
    let regions = op!(n, "concat", Atom::Tuple(vec![batches, corners]); axis = 1);
    let bins = vec![n.int("output_height", 1), n.int("output_width", 1)];
    let attrs = Attrs::new()
        .with("pooled_size", bins)
        .with("spatial_scale", 1.0)
        .with("aligned", aligned);
    n.emit(
        "vision.roi_align",
        vec![n.input(0)?, regions],
        attrs.with("sample_ratio", n.int("sampling_ratio", 0)),
    )
}

/// The new size of each listed axis, and its scale where that is not the ratio of the sizes.
fn targets(n: &Node, from: &[Expr]) -> Result<Vec<(Expr, Option<f64>)>> {
    let scaled = |size: &Expr, scale: f64, round: fn(f64) -> f64| match size.as_int() {
        Some(size) => {
            let exact = size as f64 * scale;
            Ok((
                Expr::i64(round(exact) as i64),
                (round(exact) != exact).then_some(scale),
            ))
        }
        None if scale.fract() == 0.0 => Ok((size * scale as i64, None)),
        None => Err(n.unsupported("a fractional scale and symbolic sizes")),
    };
    let targets: Vec<_> = if n.has(3) && n.shape(3)? != [Expr::i64(0)] {
        let sizes = n.sizes(3)?;
        type Choose = fn(f64, f64) -> f64;
        let policies: [(&str, Option<Choose>); 3] = [
            ("stretch", None),
            ("not_larger", Some(f64::min)),
            ("not_smaller", Some(f64::max)),
        ];
        match n.choice("keep_aspect_ratio_policy", &policies)? {
            None => sizes.into_iter().map(|size| (size, None)).collect(),
            Some(choose) => {
                let ratios = sizes
                    .iter()
                    .zip(from)
                    .map(|(to, from)| Some(to.as_int()? as f64 / from.as_int()? as f64));
                let scale = ratios
                    .collect::<Option<Vec<_>>>()
                    .and_then(|ratios| ratios.into_iter().reduce(choose));
                let scale =
                    scale.ok_or_else(|| n.unsupported("a kept aspect ratio and symbolic sizes"))?;
                from.iter()
                    .map(|size| scaled(size, scale, f64::round))
                    .collect::<Result<_>>()?
            }
        }
    } else {
        let scales = match n.attribute("scales") {
            Some(scales) => scales
                .floats
                .iter()
                .map(|scale| f64::from(*scale))
                .collect(),
            None => n
                .constant(if n.inputs.len() == 2 { 1 } else { 2 })?
                .to_f64s(),
        };
        // The size is worked out in float32, so that a scale of 0.6 takes 5 to 3.
        from.iter()
            .zip(scales)
            .map(|(size, scale)| scaled(size, scale, |exact| f64::from(exact as f32).floor()))
            .collect::<Result<_>>()?
    };
    if targets.len() != from.len() {
        return Err(n.error(format!(
            "needs {} sizes or scales, got {}",
            from.len(),
            targets.len()
        )));
    }
    Ok(targets)
}

fn resize(n: &Node) -> Result<Atom> {
    let (mut x, shape) = (n.input(0)?, n.shape(0)?);
    if n.flag("antialias", false) {
        return Err(n.unsupported("`antialias`"));
    }
    let axes = n
        .ints("axes")
        .unwrap_or_else(|| (0..shape.len() as i64).collect());
    let axes = axes
        .into_iter()
        .map(|axis| n.position(axis))
        .collect::<Result<Vec<_>>>()?;
    let from: Vec<_> = axes.iter().map(|axis| shape[*axis].clone()).collect();
    let targets = targets(n, &from)?;
    let is_old = n.opset < 11 || n.kind() == "Upsample";
    let mode = n.text(
        "coordinate_transformation_mode",
        if is_old { "asymmetric" } else { "half_pixel" },
    );
    let methods = [
        ("nearest", "nearest_neighbor"),
        ("linear", "linear"),
        ("bilinear", "linear"),
        ("cubic", "cubic"),
    ];
    let attrs = Attrs::new()
        .with("method", n.choice("mode", &methods)?)
        .with("coordinate_transformation_mode", mode)
        .with(
            "rounding_method",
            n.text(
                "nearest_mode",
                if is_old {
                    "floor"
                } else {
                    "round_prefer_floor"
                },
            ),
        )
        .with("cubic_alpha", n.float("cubic_coeff_a", -0.75))
        .with("cubic_exclude", n.int("exclude_outside", 0))
        .with("extrapolation_value", n.float("extrapolation_value", 0.0));
    let region = if mode == "tf_crop_and_resize" {
        n.constant(1)?.to_f64s()
    } else {
        [vec![0.0; axes.len()], vec![1.0; axes.len()]].concat()
    };
    if region.len() != 2 * axes.len() {
        return Err(n.error(format!(
            "needs {} values for `roi`, got {}",
            2 * axes.len(),
            region.len()
        )));
    }
    let bounds = |at: usize| vec![region[at], region[at + axes.len()]];
    let changed: Vec<_> = (0..axes.len())
        .filter(|at| targets[*at] != (from[*at].clone(), None) || bounds(*at) != [0.0, 1.0])
        .collect();
    let is_plain = !["tf_crop_and_resize", "half_pixel_symmetric"].contains(&mode);
    if shape.len() == 4
        && is_plain
        && changed
            .iter()
            .all(|at| axes[*at] >= 2 && targets[*at].1.is_none())
    {
        let mut size = shape[2..].to_vec();
        changed
            .iter()
            .for_each(|at| size[axes[*at] - 2] = targets[*at].0.clone());
        return n.emit("image.resize2d", vec![x, Atom::Shape(size)], attrs);
    }
    for at in changed {
        let (size, scale) = targets[at].clone();
        let attrs = attrs
            .clone()
            .with("axis", axes[at] as i64)
            .with("roi", bounds(at))
            .with("scale", scale.map_or(Attr::None, Attr::Float));
        x = n.emit("_resize_axis", vec![x, Atom::Prim(size)], attrs)?;
    }
    Ok(x)
}
