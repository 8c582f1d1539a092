//! `Resize` and `Upsample`.

use tirlab_ir::graph::Value;

use super::prelude::*;

pub(super) fn define(t: &mut Table) {
    t.one("Resize", resize);
    t.one("Upsample", resize);
}

/// How one axis changes.
#[derive(Clone, PartialEq)]
struct Target {
    size: Expr,
    /// A number or a tensor of rank 0. [`Atom::None`] where it is the ratio of the sizes.
    scale: Atom,
}

impl Target {
    fn of_size(size: Expr) -> Target {
        Target {
            size,
            scale: Atom::None,
        }
    }
}

/// `Upsample`, and `Resize` in operator set 10, have one way to find their samples.
fn is_old(n: &Node) -> bool {
    n.opset < 11 || n.kind() == "Upsample"
}

fn resize(n: &Node) -> Result<Atom> {
    let methods = [
        ("nearest", "nearest_neighbor"),
        ("linear", "linear"),
        ("bilinear", "linear"),
        ("cubic", "cubic"),
    ];
    let (x, dtype, method) = (n.input(0)?, n.dtype(0)?, n.choice("mode", &methods)?);
    if method == "nearest_neighbor" {
        return resample(n, x, method);
    }
    let Some((least, greatest)) = dtype.integer_range() else {
        return n.cast(&resample(n, n.widen(&x)?, method)?, dtype);
    };
    // float32 holds every integer of up to 24 bits.
    let real = if dtype.bits <= 16 {
        DType::F32
    } else {
        DType::F64
    };
    let rounded = op!(n, "round", resample(n, n.cast(&x, real)?, method)?);
    let [least, greatest] =
        [least, greatest].map(|bound| Atom::Prim(Expr::float(bound as f64, real)));
    n.cast(&op!(n, "clip", rounded, least, greatest), dtype)
}

fn resample(n: &Node, mut x: Atom, method: &str) -> Result<Atom> {
    let (shape, axes) = (n.shape(0)?, n.positions(n.ints("axes"))?);
    let from: Vec<_> = axes.iter().map(|axis| shape[*axis].clone()).collect();
    let default_mode = if is_old(n) {
        "asymmetric"
    } else {
        "half_pixel"
    };
    let mode = n.text("coordinate_transformation_mode", default_mode);
    let (targets, regions) = (targets(n, &from)?, regions(n, mode, axes.len())?);
    let attrs = Attrs::new()
        .with("method", method)
        .with("coordinate_transformation_mode", mode)
        .with(
            "rounding_method",
            n.text(
                "nearest_mode",
                if is_old(n) {
                    "floor"
                } else {
                    "round_prefer_floor"
                },
            ),
        )
        .with("cubic_alpha", n.float("cubic_coeff_a", -0.75))
        .with("cubic_exclude", n.int("exclude_outside", 0))
        .with("extrapolation_value", n.float("extrapolation_value", 0.0));
    let is_kept = |at: &usize| {
        targets[*at] == Target::of_size(from[*at].clone()) && regions[*at] == [0.0, 1.0]
    };
    let changed: Vec<_> = (0..axes.len()).filter(|at| !is_kept(at)).collect();
    let antialias = n.flag("antialias", false) && method != "nearest_neighbor";
    let is_plain = !antialias && !["tf_crop_and_resize", "half_pixel_symmetric"].contains(&mode);
    if shape.len() == 4
        && is_plain
        && changed
            .iter()
            .all(|at| axes[*at] >= 2 && targets[*at].scale == Atom::None)
    {
        let mut size = shape[2..].to_vec();
        for at in changed {
            size[axes[at] - 2] = targets[at].size.clone();
        }
        return n.emit("image.resize2d", vec![x, Atom::Shape(size)], attrs);
    }
    for at in changed {
        let mut attrs = attrs
            .clone()
            .with("axis", axes[at] as i64)
            .with("roi", regions[at].to_vec());
        if antialias {
            attrs.set("antialias", true);
        }
        if is_old(n) {
            attrs.set("rounding_method", "ceil_if_shrinking");
        }
        let Target { size, scale } = targets[at].clone();
        x = n.emit("_resize_axis", vec![x, Atom::Prim(size), scale], attrs)?;
    }
    Ok(x)
}

/// The part of each axis that is sampled, as fractions of it.
fn regions(n: &Node, mode: &str, count: usize) -> Result<Vec<[f64; 2]>> {
    if mode != "tf_crop_and_resize" {
        return Ok(vec![[0.0, 1.0]; count]);
    }
    let bounds = n.constant(1)?.to_f64s();
    if bounds.len() != 2 * count {
        return Err(n.error(format!(
            "needs {} values for `roi`, got {}",
            2 * count,
            bounds.len()
        )));
    }
    Ok((0..count)
        .map(|at| [bounds[at], bounds[at + count]])
        .collect())
}

fn targets(n: &Node, from: &[Expr]) -> Result<Vec<Target>> {
    let check_count = |count: usize| {
        if count != from.len() {
            return Err(n.error(format!("needs {} sizes or scales, got {count}", from.len())));
        }
        Ok(())
    };
    if n.has(3) && n.shape(3)? != [Expr::i64(0)] {
        let targets = sized(n, from)?;
        check_count(targets.len())?;
        return Ok(targets);
    }
    let scales = scales(n)?;
    check_count(scales.len())?;
    from.iter()
        .zip(scales)
        .map(|(size, scale)| scaled(n, size, scale))
        .collect()
}

fn sized(n: &Node, from: &[Expr]) -> Result<Vec<Target>> {
    type Choose = fn(f64, f64) -> f64;
    let policies: [(&str, Option<Choose>); 3] = [
        ("stretch", None),
        ("not_larger", Some(f64::min)),
        ("not_smaller", Some(f64::max)),
    ];
    let Some(choose) = n.choice("keep_aspect_ratio_policy", &policies)? else {
        return Ok(n.sizes(3)?.into_iter().map(Target::of_size).collect());
    };
    let wanted = n.constant(3)?.to_f64s();
    let Some(from) = from.iter().map(Expr::as_int).collect::<Option<Vec<_>>>() else {
        return Err(n.unsupported("a kept aspect ratio and symbolic sizes"));
    };
    let ratios = wanted.iter().zip(&from).map(|(to, from)| to / *from as f64);
    let scale = ratios.reduce(choose).unwrap_or(1.0);
    let target = |from: &i64| Target {
        size: Expr::i64((*from as f64 * scale).round() as i64),
        scale: Atom::Prim(Expr::float(scale, DType::F64)),
    };
    Ok(from.iter().take(wanted.len()).map(target).collect())
}

/// Each scale as a tensor of rank 0, which is a constant wherever the model's is.
fn scales(n: &Node) -> Result<Vec<Atom>> {
    if n.attribute("scales").is_some() {
        let scalar =
            |scale: &f32| Tensor::scalar(DType::F32, Scalar::Float((*scale).into())).into();
        return Ok(n.floats("scales").iter().map(scalar).collect());
    }
    let all = n.input(if is_old(n) { 1 } else { 2 })?;
    let mut scales = Vec::new();
    for part in concatenated_parts(n, &all) {
        let count = n.length(&part)?;
        let part = n.reshape(&part, literal_shape(&[count]))?;
        for index in 0..count {
            scales.push(n.pick(&part, 0, Expr::i64(index as i64))?);
        }
    }
    Ok(scales)
}

/// Exporters join constant scales for the batch and the channels to computed ones. Seeing the parts
/// keeps those two sizes as they are.
fn concatenated_parts(n: &Node, vector: &Atom) -> Vec<Atom> {
    let builder = n.emitter.builder.borrow();
    let binding = vector
        .as_var()
        .and_then(|var| builder.bindings.iter().rfind(|binding| binding.var == *var));
    if let Some(Value::Call(call)) = binding.map(|binding| &binding.value)
        && call.op.as_relax() == Some("concat")
        && let [Atom::Tuple(parts)] = &call.args[..]
    {
        return parts.clone();
    }
    vec![vector.clone()]
}

/// The size is worked out in float32, so that a scale of 0.6 takes 5 to 3.
fn scaled(n: &Node, size: &Expr, scale: Atom) -> Result<Target> {
    let known = scale.as_tensor().and_then(|scale| scale.to_f64s().pop());
    match (size.as_int(), known) {
        (_, Some(known)) if !(known > 0.0 && known.is_finite()) => {
            Err(n.error(format!("needs positive scales, got {known}")))
        }
        (_, Some(known)) if known.fract() == 0.0 => {
            Ok(Target::of_size(simplified(size * known as i64)))
        }
        (Some(size), Some(known)) => {
            let exact = size as f64 * known;
            let whole = f64::from(exact as f32).floor();
            // The old forms round by the scale, so they need it even where the sizes imply it.
            let is_implied = whole == exact && !is_old(n);
            Ok(Target {
                size: Expr::i64(whole as i64),
                scale: if is_implied { Atom::None } else { scale },
            })
        }
        _ => {
            let size = n.cast(&n.size_tensor(size.clone())?, n.type_of(&scale)?.1)?;
            let size = Expr::product(n.bind_sizes(&op!(n, "multiply", size, scale))?);
            Ok(Target { size, scale })
        }
    }
}
