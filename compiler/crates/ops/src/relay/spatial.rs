//! Padding, and the operators that trade an image's space for its channels or its batch.

use tirlab_ir::graph::Atom;
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attr, DType};
use tirlab_source::Result;

use super::operator::Table;
use super::shapes::slice;
use super::site::{Site, axis_list};

pub(super) fn define(table: &mut Table) {
    table.expansion("nn.pad", 2, "pad_width pad_mode=constant", pad);
    table.expansion("nn.mirror_pad", 1, "pad_width mode=SYMMETRIC", mirror_pad);
    table.expansion("nn.dilate", 1, "strides dilation_value=0.0", dilate);
    table.expansion(
        "nn.depth_to_space nn.space_to_depth",
        1,
        "block_size=1 layout=NCHW mode=DCR",
        trade_channels,
    );
    table.expansion(
        "nn.space_to_batch_nd",
        1,
        "block_shape paddings pad_value=0.0",
        space_to_batch,
    );
    table.expansion(
        "nn.batch_to_space_nd",
        1,
        "block_shape crops",
        batch_to_space,
    );
}

fn pad(s: &mut Site) -> Result<Atom> {
    let widths = s.pairs("pad_width", s.rank(0)?)?;
    let mode = s.choice("pad_mode", &["constant", "edge", "reflect"])?;
    if mode != "constant" {
        let mode = if mode == "edge" { "replicate" } else { &mode };
        let attrs = [
            ("pad_width", Attr::ints(widths.concat())),
            ("pad_mode", mode.into()),
        ];
        return s.op("nn.pad", [s.arg(0)], &attrs);
    }
    if let Some(&[value]) = s.args[1].as_tensor().map(|it| it.to_f64s()).as_deref() {
        return s.pad(s.arg(0), &widths, value);
    }
    // The value is known only while running, so a padded mask says where it goes.
    let padded = s.pad(s.arg(0), &widths, 0.0)?;
    let ones = s.op("ones_like", [s.arg(0)], &[])?;
    let mask = s.pad(ones, &widths, 0.0)?;
    let mask = s.cast(mask, DType::BOOL)?;
    let value = s.cast(s.arg(1), s.dtype_of(0)?)?;
    s.op("where", [mask, padded, value], &[])
}

/// `SYMMETRIC` repeats the element at the edge, and `REFLECT` does not.
fn mirror_pad(s: &mut Site) -> Result<Atom> {
    let (mut data, extents) = s.shaped(0)?;
    let repeat = i64::from(s.choice("mode", &["SYMMETRIC", "REFLECT"])? == "SYMMETRIC");
    for (axis, [before, after]) in s.pairs("pad_width", extents.len())?.into_iter().enumerate() {
        if [before, after] == [0, 0] {
            continue;
        }
        let size = s.literal(&extents[axis])?;
        if before.min(after) < 0 || before.max(after) >= size.saturating_add(repeat) {
            return Err(s.error(format_args!(
                "cannot mirror {before} and {after} elements of an axis of {size}"
            )));
        }
        data = s.pick(
            data,
            axis,
            &[size.saturating_add(before + after)],
            |at| match at - before {
                index @ ..0 => -index - repeat,
                index if index >= size => 2 * (size - 1) - index + repeat,
                index => index,
            },
        )?;
    }
    Ok(data)
}

/// Follows each element with a gap, and cuts off the last gap.
fn dilate(s: &mut Site) -> Result<Atom> {
    let (data, extents) = s.shaped(0)?;
    let strides = positive(s, "strides", extents.len())?;
    let spread = s.op(
        "expand_dims",
        [data],
        &[("axis", axis_list((0..extents.len()).map(|it| 2 * it + 1)))],
    )?;
    let widths: Vec<_> = strides
        .iter()
        .flat_map(|stride| [[0, 0], [0, stride - 1]])
        .collect();
    let padded = s.pad(spread, &widths, s.float("dilation_value")?)?;
    let sizes = || extents.iter().zip(&strides);
    let joined = s.reshape(
        padded,
        sizes().map(|(size, stride)| size * *stride).collect(),
    )?;
    let ends = sizes().map(|(size, stride)| (size - 1) * *stride + 1);
    crop(s, joined, 0, ends.map(|end| (0, end)).collect())
}

fn positive(s: &Site, key: &str, count: usize) -> Result<Vec<i64>> {
    let values = s.per_axis(key, count, 1)?;
    if values.contains(&0) {
        return Err(s.error(format_args!("needs values above zero for `{key}`")));
    }
    Ok(values)
}

/// Keeps one range, from a start to an end, of each axis from `first` on.
fn crop(s: &mut Site, data: Atom, first: usize, ranges: Vec<(i64, Expr)>) -> Result<Atom> {
    let count = ranges.len();
    let (starts, ends) = ranges
        .into_iter()
        .map(|(start, end)| (Expr::i64(start), end))
        .unzip();
    slice(
        s,
        data,
        (first..first + count).collect(),
        [starts, ends, vec![Expr::i64(1); count]],
    )
}

/// Cuts the axes of `data` as `cut` says, puts the parts in `order`, and joins them into `shape`.
fn shuffle(
    s: &mut Site,
    data: Atom,
    cut: &[Expr],
    order: &[usize],
    shape: &[Expr],
) -> Result<Atom> {
    let parts = s.reshape(data, cut.to_vec())?;
    let moved = s.permute(parts, order.iter().copied())?;
    s.reshape(moved, shape.to_vec())
}

/// `nn.depth_to_space` and its inverse, each in the layout NCHW.
fn trade_channels(s: &mut Site) -> Result<Atom> {
    let (mut data, mut extents) = s.shaped(0)?;
    let has_channels_last = s.choice("layout", &["NCHW", "NHWC"])? == "NHWC";
    if extents.len() != 4 {
        return Err(s.error("needs a tensor of rank 4"));
    }
    if has_channels_last {
        data = s.permute(data, [0, 3, 1, 2])?;
        extents[1..].rotate_right(1);
    }
    let size = positive(s, "block_size", 1)?[0];
    let [n, c, h, w, b] = [
        &extents[0],
        &extents[1],
        &extents[2],
        &extents[3],
        &Expr::i64(size),
    ]
    .map(Expr::clone);
    let result = if s.name == "nn.space_to_depth" {
        let shape = [n.clone(), &c * (size * size), &h / size, &w / size];
        shuffle(
            s,
            data,
            &[n, c, h / size, b.clone(), w / size, b],
            &[0, 3, 5, 1, 2, 4],
            &shape,
        )?
    } else {
        let depth = c / (size * size);
        let shape = [n.clone(), depth.clone(), &h * size, &w * size];
        if s.choice("mode", &["DCR", "CRD"])? == "CRD" {
            shuffle(
                s,
                data,
                &[n, depth, b.clone(), b, h, w],
                &[0, 1, 4, 2, 5, 3],
                &shape,
            )?
        } else {
            shuffle(
                s,
                data,
                &[n, b.clone(), b, depth, h, w],
                &[0, 3, 4, 1, 5, 2],
                &shape,
            )?
        }
    };
    if has_channels_last {
        s.permute(result, [0, 2, 3, 1])
    } else {
        Ok(result)
    }
}

/// The block's size along each of the axes that follow the batch.
fn blocks(s: &Site, rank: usize) -> Result<Vec<i64>> {
    let count = s.ints("block_shape").map_or(2, |blocks| blocks.len());
    if count >= rank {
        return Err(s.error(format_args!(
            "cannot cut {count} axes of a tensor of rank {rank}"
        )));
    }
    positive(s, "block_shape", count)
}

fn space_to_batch(s: &mut Site) -> Result<Atom> {
    let (data, extents) = s.shaped(0)?;
    let blocks = blocks(s, extents.len())?;
    let count = blocks.len();
    let mut widths = vec![[0, 0]; extents.len()];
    widths[1..=count].copy_from_slice(&s.pairs("paddings", count)?);
    let padded = s.pad(data, &widths, s.float("pad_value")?)?;

    let (mut cut, mut shape) = (vec![extents[0].clone()], vec![extents[0].clone()]);
    for (axis, block) in (1..).zip(blocks) {
        let outer = (&extents[axis] + (widths[axis][0] + widths[axis][1])) / block;
        cut.extend([outer.clone(), Expr::i64(block)]);
        shape[0] = &shape[0] * block;
        shape.push(outer);
    }
    cut.extend_from_slice(&extents[count + 1..]);
    shape.extend_from_slice(&extents[count + 1..]);
    let inner = (1..=count).map(|axis| 2 * axis);
    let outer = (1..=count).map(|axis| 2 * axis - 1);
    let order: Vec<_> = inner
        .chain([0])
        .chain(outer)
        .chain(2 * count + 1..cut.len())
        .collect();
    shuffle(s, padded, &cut, &order, &shape)
}

fn batch_to_space(s: &mut Site) -> Result<Atom> {
    let (data, mut shape) = s.shaped(0)?;
    let blocks = blocks(s, shape.len())?;
    let count = blocks.len();
    let mut cut: Vec<_> = blocks.iter().copied().map(Expr::i64).collect();
    shape[0] = blocks
        .iter()
        .fold(shape[0].clone(), |batch, block| batch / *block);
    cut.extend(shape.iter().cloned());
    let mut ranges = Vec::new();
    for ((size, block), [before, after]) in shape[1..]
        .iter_mut()
        .zip(blocks)
        .zip(s.pairs("crops", count)?)
    {
        *size = &*size * block;
        ranges.push((before, &*size - after));
    }
    let pairs = (0..count).flat_map(|axis| [count + 1 + axis, axis]);
    let order: Vec<_> = [count]
        .into_iter()
        .chain(pairs)
        .chain(2 * count + 1..cut.len())
        .collect();
    let whole = shuffle(s, data, &cut, &order, &shape)?;
    crop(s, whole, 1, ranges)
}
