//! Convolution, pooling and dropout.

use super::math::centred;
use super::prelude::*;
use super::reduce::lp_norm;

/// Sizes of windows stay below this, so that arithmetic on them cannot overflow.
const LARGEST: i64 = 1 << 30;

pub(super) fn define(t: &mut Table) {
    t.one("Conv", |n| {
        with_bias(n, convolve(n, n.input(0)?, n.input(1)?)?)
    });
    t.one("ConvInteger", |n| {
        let per_filter = n
            .optional(3)?
            .map(|zero| n.along(&zero, 0, n.shape(1)?.len()))
            .transpose()?;
        convolve(
            n,
            centred(n, 0, n.optional(2)?)?,
            centred(n, 1, per_filter)?,
        )
    });
    t.one("ConvTranspose", convolve_transposed);
    t.one("MaxPool", |n| pool(n, "max", n.input(0)?, false));
    t.one("AveragePool", |n| {
        pool(n, "avg", n.input(0)?, n.flag("count_include_pad", false))
    });
    t.one("LpPool", |n| {
        lp_norm(n, &n.input(0)?, |powers| {
            // The mean times the number of taps is the sum, once the padding covers every window.
            let mut window = Window::of_pool(n)?;
            if n.flag("ceil_mode", false) {
                let reached = n.type_of(&pool(n, "max", powers.clone(), false)?)?.0;
                for (axis, (places, size)) in reached[2..].iter().zip(&n.shape(0)?[2..]).enumerate()
                {
                    let needed = (places - 1) * window.strides[axis] + window.reach(axis)
                        - size
                        - window.pads[axis];
                    window.pads[axis + window.rank] = needed
                        .as_int()
                        .ok_or_else(|| n.unsupported("`ceil_mode` and symbolic sizes"))?
                        .max(0);
                }
            }
            let attrs = window
                .attrs()
                .with("pool_size", window.taps.clone())
                .with("count_include_pad", true);
            let mean = n.emit(&format!("nn.avg_pool{}d", window.rank), vec![powers], attrs)?;
            Ok(op!(
                n,
                "multiply",
                mean,
                n.number(window.taps.iter().map(|taps| *taps as f64).product(), &mean)?
            ))
        })
    });
    t.one("GlobalAveragePool", |n| match n.shape(0)?.len() {
        4 => Ok(op!(n, "nn.adaptive_avg_pool2d", n.input(0)?; output_size = vec![1i64, 1])),
        _ => globally(n, "mean", n.input(0)?),
    });
    t.one("GlobalMaxPool", |n| globally(n, "max", n.input(0)?));
    t.one("GlobalLpPool", |n| {
        lp_norm(n, &n.input(0)?, |powers| globally(n, "sum", powers))
    });
    t.one("MaxUnpool", |n| {
        let (x, mut shape, window) = (n.input(0)?, n.shape(0)?, Window::of_pool(n)?);
        for (axis, size) in shape[2..].iter_mut().enumerate() {
            *size = (&*size - 1) * window.strides[axis]
                + (window.taps[axis] - window.pads[axis] - window.pads[axis + window.rank]);
        }
        let shape = if n.has(2) { n.sizes(2)? } else { shape };
        let zeros = op!(n, "zeros", Atom::Shape(vec![Expr::product(shape.clone())]); dtype = n.type_of(&x)?.1);
        n.reshape(&op!(n, "scatter_elements", zeros, op!(n, "flatten", n.input(1)?), op!(n, "flatten", x)), shape)
    });
    t.many("Dropout", |n| {
        let is_zero = |index: usize| {
            n.constant(index)
                .is_ok_and(|value| value.to_f64s() == [0.0])
        };
        if n.has(2) && !is_zero(2) && !is_zero(1) {
            return Err(n.unsupported("`training_mode`"));
        }
        let x = n.input(0)?;
        let dtype = if n.opset < 10 {
            n.type_of(&x)?.1
        } else {
            DType::BOOL
        };
        Ok(if n.wants(1) {
            vec![x.clone(), op!(n, "ones_like", x; dtype = dtype)]
        } else {
            vec![x]
        })
    });
}

/// A window's attributes, with one value for each spatial axis.
struct Window {
    rank: usize,
    taps: Vec<i64>,
    strides: Vec<i64>,
    dilations: Vec<i64>,
    /// All starts, then all ends.
    pads: Vec<i64>,
}

impl Window {
    fn stated(n: &Node, taps: Option<Vec<i64>>) -> Result<Window> {
        let rank = n.shape(0)?.len().saturating_sub(2);
        if !(1..=3).contains(&rank) {
            return Err(n.unsupported(format_args!("{rank} spatial axes")));
        }
        let taps = list(n, "kernel_shape", taps.unwrap_or_default(), rank, 1)?;
        let (strides, dilations) = (
            list(n, "strides", vec![1; rank], rank, 1)?,
            list(n, "dilations", vec![1; rank], rank, 1)?,
        );
        Ok(Window {
            rank,
            taps,
            strides,
            dilations,
            pads: list(n, "pads", vec![0; 2 * rank], 2 * rank, 0)?,
        })
    }

    fn of_weight(n: &Node) -> Result<Window> {
        Window::stated(
            n,
            n.shape_of_rank(1, 2)?[2..]
                .iter()
                .map(Expr::as_int)
                .collect(),
        )
    }

    fn of_pool(n: &Node) -> Result<Window> {
        Window::stated(n, None)?.padded_as_asked(n)
    }

    fn reach(&self, axis: usize) -> i64 {
        (self.taps[axis] - 1) * self.dilations[axis] + 1
    }

    /// Applies `auto_pad`, which pads so that there is one result for each stride of the input.
    fn padded_as_asked(mut self, n: &Node) -> Result<Window> {
        let Some(extra_at_end) = same_padding(n)? else {
            return Ok(self);
        };
        for (axis, size) in n.shape(0)?[2..].iter().enumerate() {
            let past_last_start = ((size - 1) % self.strides[axis])
                .as_int()
                .ok_or_else(|| n.unsupported("`auto_pad`, strides and symbolic sizes"))?;
            self.share(
                axis,
                (self.reach(axis) - 1 - past_last_start).max(0),
                extra_at_end,
            );
        }
        Ok(self)
    }

    fn share(&mut self, axis: usize, total: i64, extra_at_end: bool) {
        self.pads[axis] = if extra_at_end {
            total.div_euclid(2)
        } else {
            total - total.div_euclid(2)
        };
        self.pads[axis + self.rank] = total - self.pads[axis];
    }

    fn attrs(&self) -> Attrs {
        Attrs::new()
            .with("strides", self.strides.clone())
            .with("dilation", self.dilations.clone())
            .with("padding", self.pads.clone())
    }
}

/// With `SAME_UPPER` or `SAME_LOWER`, whether an odd cell of padding goes at the end.
fn same_padding(n: &Node) -> Result<Option<bool>> {
    n.choice(
        "auto_pad",
        &[
            ("NOTSET", None),
            ("", None),
            ("VALID", None),
            ("SAME_UPPER", Some(true)),
            ("SAME_LOWER", Some(false)),
        ],
    )
}

fn list(n: &Node, key: &str, default: Vec<i64>, count: usize, least: i64) -> Result<Vec<i64>> {
    let values = n.ints(key).unwrap_or(default);
    if values.len() != count || !values.iter().all(|value| (least..LARGEST).contains(value)) {
        return Err(n.error(format!(
            "needs {count} values from {least} to 2³⁰ for `{key}`, got {:?}",
            &values[..values.len().min(16)]
        )));
    }
    Ok(values)
}

fn with_bias(n: &Node, y: Atom) -> Result<Atom> {
    Ok(if n.has(2) {
        op!(n, "add", y, n.along(&n.input(2)?, 1, n.shape(0)?.len())?)
    } else {
        y
    })
}

fn convolve(n: &Node, x: Atom, weight: Atom) -> Result<Atom> {
    let window = Window::of_weight(n)?.padded_as_asked(n)?;
    n.emit(
        &format!("nn.conv{}d", window.rank),
        vec![x, weight],
        window.attrs().with("groups", n.int("group", 1)),
    )
}

fn convolve_transposed(n: &Node) -> Result<Atom> {
    let (mut window, same) = (Window::of_weight(n)?, same_padding(n)?);
    let rank = window.rank;
    let extra = list(n, "output_padding", vec![0; rank], rank, 0)?;
    let wanted = n
        .attribute("output_shape")
        .map(|_| list(n, "output_shape", Vec::new(), rank, 0))
        .transpose()?;
    for (axis, size) in n.shape(0)?[2..]
        .iter()
        .enumerate()
        .filter(|_| wanted.is_some() || same.is_some())
    {
        let overhang = window.reach(axis) + extra[axis] - window.strides[axis];
        let total = wanted.as_ref().map_or(Expr::i64(overhang), |wanted| {
            size * window.strides[axis] + (overhang - wanted[axis])
        });
        let total = total
            .as_int()
            .filter(|total| (-LARGEST..LARGEST).contains(total));
        let total = total.ok_or_else(|| n.unsupported("an `output_shape` and symbolic sizes"))?;
        window.share(axis, total.max(0), same == Some(true));
        // A shape beyond the last window's reach is filled out at the end.
        window.pads[axis + rank] += total.min(0);
    }
    let beyond: Vec<_> = window.pads[rank..]
        .iter_mut()
        .flat_map(|pad| [0, -std::mem::replace(pad, (*pad).max(0)).min(0)])
        .collect();
    let attrs = window
        .attrs()
        .with("groups", n.int("group", 1))
        .with("output_padding", extra);
    let y = n.emit(
        &format!("nn.conv{rank}d_transpose"),
        vec![n.input(0)?, n.input(1)?],
        attrs,
    )?;
    with_bias(
        n,
        if beyond.iter().any(|pad| *pad > 0) {
            op!(n, "nn.pad", y; pad_width = [vec![0; 4], beyond].concat())
        } else {
            y
        },
    )
}

fn pool(n: &Node, kind: &str, x: Atom, count_padding: bool) -> Result<Atom> {
    let window = Window::of_pool(n)?;
    let attrs = window
        .attrs()
        .with("ceil_mode", n.flag("ceil_mode", false))
        .with("count_include_pad", count_padding);
    n.emit(
        &format!("nn.{kind}_pool{}d", window.rank),
        vec![x],
        attrs.with("pool_size", window.taps),
    )
}

fn globally(n: &Node, name: &str, x: Atom) -> Result<Atom> {
    Ok(op!(n, name, x; axis = axes(2..n.shape(0)?.len()), keepdims = true))
}
