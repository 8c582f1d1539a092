//! Padding and cropping.

use tirlab_ops::decide;

use super::prelude::*;

pub(super) fn define(t: &mut Table) {
    t.one("Pad", pad);
    t.one("CenterCropPad", center_crop_pad);
}

/// What to add, or to cut, before and after one axis.
type Widths = [Expr; 2];

fn pad(n: &Node) -> Result<Atom> {
    let modes = [
        ("constant", "constant"),
        ("reflect", "reflect"),
        ("edge", "replicate"),
        ("wrap", "circular"),
    ];
    let (mut x, mode) = (n.input(0)?, n.choice("mode", &modes)?);
    let (cuts, pads) = cuts_and_pads(n)?;
    let (cuts, pads) = (by_axis(n, &cuts)?, by_axis(n, &pads)?);
    let cut_all = |x: Atom| {
        cuts.iter()
            .enumerate()
            .try_fold(x, |x, (axis, widths)| cut(n, &x, axis, widths.clone()))
    };
    // What is cut off is not there to be reflected or wrapped. A constant margin can itself be cut.
    if mode != "constant" {
        x = cut_all(x)?;
        return extend(n, x, pads, mode);
    }
    cut_all(extend(n, x, pads, mode)?)
}

/// From all starts and then all ends, for the listed axes, to a pair for every axis.
fn by_axis(n: &Node, amounts: &[Expr]) -> Result<Vec<Widths>> {
    let axes = n.positions(n.ints_or_input("axes", 3)?)?;
    if amounts.len() != 2 * axes.len() {
        return Err(n.error(format!(
            "needs two pads for each of {} axes, got {}",
            axes.len(),
            amounts.len()
        )));
    }
    let mut widths = vec![[Expr::i64(0), Expr::i64(0)]; n.shape(0)?.len()];
    for (at, axis) in axes.iter().enumerate() {
        widths[*axis] = [amounts[at].clone(), amounts[at + axes.len()].clone()];
    }
    Ok(widths)
}

fn extend(n: &Node, mut x: Atom, widths: Vec<Widths>, mode: &str) -> Result<Atom> {
    let literal: Option<Vec<i64>> = widths.iter().flatten().map(Expr::as_int).collect();
    if let Some((literal, value)) = literal.zip(literal_value(n)) {
        return Ok(op!(n, "nn.pad", x; pad_width = literal, pad_mode = mode, pad_value = value));
    }
    let value = match n.optional(2)? {
        Some(value) => n.reshape(&value, Vec::new())?,
        None => n.number(0.0, &x)?,
    };
    for (axis, widths) in widths.into_iter().enumerate() {
        x = match mode {
            _ if widths.iter().all(|width| width.is_int(0)) => x,
            "constant" => pad_axis_with(n, &x, axis, widths, &value)?,
            _ => pad_axis_from_itself(n, &x, axis, widths, mode)?,
        };
    }
    Ok(x)
}

/// The negative and the positive parts of the pads, both as sizes.
fn cuts_and_pads(n: &Node) -> Result<(Vec<Expr>, Vec<Expr>)> {
    let stated = n.ints("pads").or_else(|| n.ints("paddings"));
    let stated = stated.map(|pads| pads.into_iter().map(Expr::i64).collect());
    if let Some(pads) = stated.or_else(|| n.static_sizes(1)) {
        let cuts = pads.iter().map(|pad| positive_part(-pad.clone())).collect();
        return Ok((cuts, pads.into_iter().map(positive_part).collect()));
    }
    let pads = n.input(1)?;
    let cuts = n.bind_sizes(&op!(n, "nn.relu", op!(n, "negative", pads)))?;
    Ok((cuts, n.bind_sizes(&op!(n, "nn.relu", pads))?))
}

fn positive_part(value: Expr) -> Expr {
    if decide(&value.clone().le(0)) == Some(true) {
        Expr::i64(0)
    } else if decide(&value.clone().ge(0)) == Some(true) {
        value
    } else {
        value.max(0)
    }
}

fn literal_value(n: &Node) -> Option<Attr> {
    if !n.has(2) {
        return Some(Attr::Float(n.float("value", 0.0)));
    }
    // Some exporters write "no value" as an empty tensor.
    Some(match n.value(2)?.get(0) {
        Some(Scalar::Int(value)) => Attr::Int(value),
        Some(Scalar::Float(value)) => Attr::Float(value),
        None => Attr::Float(0.0),
    })
}

fn cut(n: &Node, x: &Atom, axis: usize, [before, after]: Widths) -> Result<Atom> {
    if before.is_int(0) && after.is_int(0) {
        return Ok(x.clone());
    }
    let end = &n.type_of(x)?.0[axis] - after;
    let kept = n.slice(x, axis, before.clone(), end.clone())?;
    n.with_size(&kept, axis, &simplified(end - before))
}

/// Pads one axis with a tensor of rank 0, by widths that may be symbolic.
pub(super) fn pad_axis_with(
    n: &Node,
    x: &Atom,
    axis: usize,
    widths: Widths,
    value: &Atom,
) -> Result<Atom> {
    let margin = |width: Expr| -> Result<Option<Atom>> {
        if width.is_int(0) {
            return Ok(None);
        }
        let mut shape = n.type_of(x)?.0;
        shape[axis] = width;
        Ok(Some(op!(n, "full", Atom::Shape(shape), value)))
    };
    let [before, after] = widths;
    let parts = [margin(before)?, Some(x.clone()), margin(after)?];
    n.concat(parts.into_iter().flatten().collect(), axis as i64)
}

fn pad_axis_from_itself(
    n: &Node,
    x: &Atom,
    axis: usize,
    [before, after]: Widths,
    mode: &str,
) -> Result<Atom> {
    let size = n.type_of(x)?.0.remove(axis);
    let places = n.arange(&(&size + &before + after))?;
    let places = op!(n, "subtract", places, n.size_tensor(before)?);
    if mode != "reflect" {
        let outside = if mode == "circular" { "wrap" } else { "clip" };
        return Ok(op!(n, "take", x, places; axis = axis as i64, mode = outside));
    }
    let period = n.size_tensor(((size - 1) * 2).max(1))?;
    let within = op!(n, "floor_mod", places, period);
    let places = op!(n, "minimum", within, op!(n, "subtract", period, within));
    Ok(op!(n, "take", x, places; axis = axis as i64))
}

fn center_crop_pad(n: &Node) -> Result<Atom> {
    let (mut x, shape) = (n.input(0)?, n.shape(0)?);
    let (axes, sizes) = (n.positions(n.ints("axes"))?, n.sizes(1)?);
    if axes.len() != sizes.len() {
        return Err(n.error(format!("needs {} sizes, got {}", axes.len(), sizes.len())));
    }
    // An odd cell is cut from the end, or added there.
    let halves = |total: Expr| [simplified(&total / 2), simplified(&total - &total / 2)];
    for (axis, size) in axes.into_iter().zip(sizes) {
        x = cut(n, &x, axis, halves(positive_part(&shape[axis] - &size)))?;
        x = pad_axis_with(
            n,
            &x,
            axis,
            halves(positive_part(&size - &shape[axis])),
            &n.number(0.0, &x)?,
        )?;
        x = n.with_size(&x, axis, &size)?;
    }
    Ok(x)
}
