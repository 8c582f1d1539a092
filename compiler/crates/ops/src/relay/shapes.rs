//! Operators that move elements without changing them.

use super::operator::Table;
use super::site::{Site, axis_list};
use tirlab_infer::relation::{same_extent, simplified};
use tirlab_ir::graph::Atom;
use tirlab_ir::tir::Expr;
use tirlab_ir::{join, tuple};
use tirlab_source::{Result, limits, unsupported};

pub(super) fn define(table: &mut Table) {
    table.expansion(
        "reshape contrib_reverse_reshape",
        1,
        "newshape allowzero=False",
        reshape,
    );
    table.expansion("vm.reshape_tensor", 2, "newshape", reshape);
    table.expansion(
        "reshape_like",
        2,
        "lhs_begin=0 lhs_end rhs_begin=0 rhs_end",
        reshape_like,
    );
    table.expansion("nn.batch_flatten", 1, "", |s| {
        let (data, extents) = s.shaped(0)?;
        let Some((batch, rest)) = extents.split_first() else {
            return Err(s.error("needs at least one dimension"));
        };
        s.reshape(
            data,
            vec![batch.clone(), Expr::product(rest.iter().cloned())],
        )
    });
    table.renamed("transpose", "permute_dims", 1, "axes");
    table.renamed("concatenate", "concat", 1, "axis=0");
    table.renamed("reverse", "flip", 1, "axis");
    table.same("reverse_sequence", 2, "seq_axis=1 batch_axis=0");
    table.same("stack", 1, "axis=0");
    table.expansion("squeeze", 1, "axis", squeeze);
    table.same("repeat", 1, "repeats axis=0");
    table.expansion("tile", 1, "reps", |s| {
        s.rename("reps", "repeats");
        s.forward("tile")
    });
    table.expansion("expand_dims", 1, "axis num_newaxis=1", |s| {
        let (first, count) = (
            s.axis(s.int("axis")?, s.rank(0)? + 1)?,
            s.int("num_newaxis")?,
        );
        let Some(count) = usize::try_from(count)
            .ok()
            .filter(|count| *count <= limits::RANK)
        else {
            return Err(s.error(format_args!("cannot add {count} axes")));
        };
        s.op(
            "expand_dims",
            [s.arg(0)],
            &[("axis", axis_list(first..first + count))],
        )
    });
    table.expansion("broadcast_to", 1, "shape dtype", |s| {
        s.op("broadcast_to", [s.arg(0), s.shape("shape")?], &[])
    });
    table.expansion("broadcast_to_like", 2, "", |s| {
        let (_, extents) = s.shaped(1)?;
        s.op("broadcast_to", [s.arg(0), Atom::Shape(extents)], &[])
    });
    table.expansion("split", 1, "indices_or_sections axis=0", split);
    table.expansion(
        "strided_slice",
        1,
        "begin end strides slice_mode=end axes",
        strided_slice,
    );
    table.expansion("slice_like", 2, "axes", slice_like);
    table.expansion(
        "layout_transform",
        1,
        "src_layout dst_layout",
        layout_transform,
    );
}

/// A cursor in the input advances with the entries: 0 copies a dimension, -1 is inferred, -2 copies the
/// rest, -3 merges two, and -4 splits one into the next two entries.
fn reshape(s: &mut Site) -> Result<Atom> {
    let ((data, mut input), mut entries) = (s.shaped(0)?, s.ints("newshape")?);
    let is_reversed = s.name == "contrib_reverse_reshape";
    if is_reversed {
        input.reverse();
        entries.reverse();
    }
    let misfit = || {
        s.error(format_args!(
            "cannot apply [{}] to the shape {}",
            join(&entries),
            tuple(&input)
        ))
    };
    let (mut source, mut rest, mut output) =
        (input.iter().cloned(), entries.iter().copied(), Vec::new());
    while let Some(entry) = rest.next() {
        match entry {
            0 if !s.flag("allowzero") => output.push(source.next().ok_or_else(misfit)?),
            -1.. => {
                source.next();
                output.push(Expr::i64(entry));
            }
            -2 => output.extend(source.by_ref()),
            -3 => {
                output.push(source.next().ok_or_else(misfit)? * source.next().ok_or_else(misfit)?)
            }
            -4 => match (source.next().ok_or_else(misfit)?, rest.next(), rest.next()) {
                (whole, Some(-1), Some(inner @ 1..)) => {
                    output.extend([whole / inner, Expr::i64(inner)])
                }
                (whole, Some(outer @ 1..), Some(-1)) => {
                    output.extend([Expr::i64(outer), whole / outer])
                }
                (_, Some(outer @ 1..), Some(inner @ 1..)) => {
                    output.extend([outer, inner].map(Expr::i64))
                }
                _ => return Err(misfit()),
            },
            _ => return Err(misfit()),
        }
    }
    if let Some(inferred) = output.iter().position(|extent| extent.is_int(-1)) {
        output.remove(inferred);
        let others = Expr::product(output.iter().cloned());
        if others.is_int(0) || output.iter().any(|extent| extent.is_int(-1)) {
            return Err(misfit());
        }
        output.insert(
            inferred,
            simplified(Expr::product(input.iter().cloned()) / others),
        );
    }
    if is_reversed {
        output.reverse();
    }
    s.reshape(data, output)
}

/// Replaces a run of the first operand's dimensions with a run of the second's.
fn reshape_like(s: &mut Site) -> Result<Atom> {
    let ((data, mut extents), (_, like)) = (s.shaped(0)?, s.shaped(1)?);
    let run = |side: &str, rank: usize| {
        let bound = |key: String| match s.has(&key) {
            true => s
                .int(&key)
                .and_then(|axis| s.axis(axis, rank + usize::from(axis >= 0))),
            false => Ok(rank),
        };
        let (begin, end) = (
            bound(format!("{side}_begin"))?,
            bound(format!("{side}_end"))?,
        );
        if begin <= end {
            Ok(begin..end)
        } else {
            Err(s.error(format_args!("has `{side}_begin` after `{side}_end`")))
        }
    };
    extents.splice(
        run("lhs", extents.len())?,
        like[run("rhs", like.len())?].iter().cloned(),
    );
    s.reshape(data, extents)
}

/// Relax passes over an axis that is longer than one, where Relay refuses.
fn squeeze(s: &mut Site) -> Result<Atom> {
    let (_, extents) = s.shaped(0)?;
    for axis in s.ints("axis").unwrap_or_default() {
        let extent = &extents[s.axis(axis, extents.len())?];
        if extent.as_int().is_some_and(|extent| extent != 1) {
            return Err(s.error(format_args!(
                "cannot remove axis {axis}, whose size is {extent}"
            )));
        }
    }
    s.forward("squeeze")
}

fn split(s: &mut Site) -> Result<Atom> {
    let (_, extents) = s.shaped(0)?;
    let extent = &extents[s.axis(s.int("axis")?, extents.len())?];
    if let (Ok(count @ 1..), Some(extent)) = (s.int("indices_or_sections"), extent.as_int())
        && extent % count != 0
    {
        return Err(s.error(format_args!(
            "needs equal pieces, but {count} does not divide {extent}"
        )));
    }
    let pieces = s.forward("split")?;
    // Relax gives a lone piece bare.
    Ok(if s.builder.type_of(&pieces).as_tensor().is_some() {
        Atom::Tuple(vec![pieces])
    } else {
        pieces
    })
}

pub(super) fn slice(
    s: &mut Site,
    data: Atom,
    axes: Vec<usize>,
    bounds: [Vec<Expr>; 3],
) -> Result<Atom> {
    let list = |items: Vec<Expr>| Atom::Tuple(items.into_iter().map(Atom::Prim).collect());
    let [begin, end, strides] = bounds.map(list);
    let axes = list(
        axes.into_iter()
            .map(|axis| Expr::i64(axis as i64))
            .collect(),
    );
    s.op("strided_slice", [data, axes, begin, end, strides], &[])
}

/// A list that is too short takes the rest of each axis whole.
fn strided_slice(s: &mut Site) -> Result<Atom> {
    let (data, extents) = s.shaped(0)?;
    let (begin, end) = (s.ints("begin")?, s.ints("end")?);
    let by_size = match &*s.text("slice_mode")? {
        "end" => false,
        "size" => true,
        other => {
            return Err(s.error(format_args!(
                "has the modes \"end\" and \"size\", not \"{other}\""
            )));
        }
    };
    let strides = if s.has("strides") && !by_size {
        s.ints("strides")?
    } else {
        Vec::new()
    };
    let listed = begin
        .len()
        .max(end.len())
        .max(strides.len())
        .min(extents.len());
    let axes = if s.has("axes") {
        s.ints("axes")?
    } else {
        (0..listed as i64).collect()
    };
    let axes = axes
        .into_iter()
        .map(|axis| s.axis(axis, extents.len()))
        .collect::<Result<Vec<_>>>()?;
    let mut bounds: [Vec<Expr>; 3] = Default::default();
    for (position, extent) in axes.iter().map(|axis| &extents[*axis]).enumerate() {
        let stride = strides.get(position).copied().unwrap_or(1);
        let (first, past) = if stride > 0 {
            (0, extent.clone())
        } else {
            (-1, Expr::i64(-1) - extent.clone())
        };
        let first = begin.get(position).copied().unwrap_or(first);
        let past = match end.get(position) {
            Some(size @ 0..) if by_size && first < 0 => (extent + first).max(0) + *size,
            Some(size @ 0..) if by_size => Expr::i64(first.saturating_add(*size)),
            Some(end) if !by_size => Expr::i64(*end),
            _ => past,
        };
        bounds
            .iter_mut()
            .zip([Expr::i64(first), past, Expr::i64(stride)])
            .for_each(|(list, bound)| list.push(bound));
    }
    slice(s, data, axes, bounds)
}

fn slice_like(s: &mut Site) -> Result<Atom> {
    let ((data, extents), (_, like)) = (s.shaped(0)?, s.shaped(1)?);
    let shared = extents.len().min(like.len());
    let axes = if s.has("axes") {
        s.ints("axes")?
    } else {
        (0..shared as i64).collect()
    };
    let axes = axes
        .into_iter()
        .map(|axis| s.axis(s.axis(axis, extents.len())? as i64, shared))
        .collect::<Result<Vec<_>>>()?;
    let is_larger = |axis: &&usize| {
        like[**axis]
            .as_int()
            .zip(extents[**axis].as_int())
            .is_some_and(|(a, b)| a > b)
    };
    if let Some(axis) = axes.iter().find(is_larger) {
        return Err(s.error(format_args!(
            "cannot take {} of {} along axis {axis}",
            like[*axis], extents[*axis]
        )));
    }
    let end = axes.iter().map(|axis| like[*axis].clone()).collect();
    let bounds = [
        vec![Expr::i64(0); axes.len()],
        end,
        vec![Expr::i64(1); axes.len()],
    ];
    slice(s, data, axes, bounds)
}

/// The axes of a layout such as `NCHW4c`, each with its block size, which is 0 for a capital.
fn layout_axes(s: &Site, key: &str) -> Result<Vec<(char, i64)>> {
    let layout = s.text(key)?;
    let axis = |piece: &str| {
        let (digits, letter) = (
            piece.trim_end_matches(|c: char| c.is_ascii_alphabetic()),
            piece.chars().last()?,
        );
        match letter {
            'A'..='Z' if digits.is_empty() => Some((letter, 0)),
            'a'..='z' => Some((
                letter.to_ascii_uppercase(),
                digits.parse::<u32>().ok().filter(|size| *size > 0)?.into(),
            )),
            _ => None,
        }
    };
    let axes: Option<Vec<_>> = layout
        .split_inclusive(|c: char| c.is_ascii_alphabetic())
        .map(axis)
        .collect();
    axes.filter(|axes| axes.len() <= limits::RANK)
        .ok_or_else(|| s.error(format_args!("cannot read the layout \"{layout}\"")))
}

/// Gathers each block beside its outer axis, cuts the axes anew, and scatters the new blocks.
fn layout_transform(s: &mut Site) -> Result<Atom> {
    let (mut data, extents) = s.shaped(0)?;
    let (source, target) = (layout_axes(s, "src_layout")?, layout_axes(s, "dst_layout")?);
    let sorted = |axes: &[(char, i64)]| {
        let mut order: Vec<_> = (0..axes.len()).collect();
        order.sort_by_key(|axis| {
            (
                source.iter().position(|it| *it == (axes[*axis].0, 0)),
                axes[*axis].1 > 0,
            )
        });
        order
    };
    let capitals = |axes: &[(char, i64)]| {
        sorted(axes)
            .iter()
            .filter(|it| axes[**it].1 == 0)
            .map(|it| axes[*it].0)
            .collect::<String>()
    };
    if source.len() != extents.len() || capitals(&source) != capitals(&target) {
        let (from, to) = (s.text("src_layout")?, s.text("dst_layout")?);
        return Err(s.error(format_args!(
            "cannot turn the shape {} from {from} into {to}",
            tuple(&extents)
        )));
    }
    let (gathered, cut) = (sorted(&source), sorted(&target));
    let mut shape = Vec::new();
    for (letter, block) in cut.iter().map(|axis| target[*axis]) {
        let whole = Expr::product(
            source
                .iter()
                .zip(&extents)
                .filter(|(it, _)| it.0 == letter)
                .map(|(_, it)| it.clone()),
        );
        let blocks = Expr::product(
            target
                .iter()
                .filter(|it| it.0 == letter && it.1 > 0)
                .map(|it| Expr::i64(it.1)),
        );
        if blocks.is_int(0) || same_extent(&(&whole % &blocks), &Expr::i64(0)) == Some(false) {
            unsupported!(
                s.span(),
                "`layout_transform` into blocks of {blocks}, which do not divide {whole},"
            );
        }
        shape.push(if block > 0 {
            Expr::i64(block)
        } else {
            whole / blocks
        });
    }
    if !gathered.is_sorted() {
        data = s.permute(data, gathered)?;
    }
    if source.iter().chain(&target).any(|(_, block)| *block > 0) {
        data = s.reshape(data, shape)?;
    }
    s.permute(
        data,
        (0..cut.len()).filter_map(|axis| cut.iter().position(|from| *from == axis)),
    )
}
