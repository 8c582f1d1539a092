//! The geometry that convolutions and pools share.

use super::pad::pad_axis_with;
use super::prelude::*;

/// Sizes of windows stay below this, so that arithmetic on them cannot overflow.
pub(super) const LARGEST: i64 = 1 << 30;

/// A window's attributes, with one value for each spatial axis.
pub(super) struct Window {
    pub(super) rank: usize,
    pub(super) taps: Vec<i64>,
    pub(super) strides: Vec<i64>,
    pub(super) dilations: Vec<i64>,
    /// All starts, then all ends.
    pub(super) pads: Vec<i64>,
}

impl Window {
    /// `taps` stands in for a `kernel_shape` that is left out.
    pub(super) fn stated(n: &Node, rank: usize, taps: Vec<i64>) -> Result<Window> {
        Ok(Window {
            rank,
            taps: list(n, "kernel_shape", taps, rank, 1)?,
            strides: list(n, "strides", vec![1; rank], rank, 1)?,
            dilations: list(n, "dilations", vec![1; rank], rank, 1)?,
            pads: list(n, "pads", vec![0; 2 * rank], 2 * rank, 0)?,
        })
    }

    /// The window of the filters in input 1, before any `auto_pad`.
    pub(super) fn of_weight(n: &Node) -> Result<Window> {
        let filter = n.shape_of_rank(1, 2)?.split_off(2);
        let taps: Option<Vec<i64>> = filter.iter().map(Expr::as_int).collect();
        let window = Window::stated(n, spatial_rank(n)?, taps.clone().unwrap_or_default())?;
        if taps.is_some_and(|taps| taps != window.taps) {
            return Err(n.error("has a `kernel_shape` that differs from its weight's"));
        }
        Ok(window)
    }

    /// The window of a pool, before any `auto_pad`.
    pub(super) fn of_pool(n: &Node) -> Result<Window> {
        Window::stated(n, spatial_rank(n)?, Vec::new())
    }

    /// From the first tap to just past the last.
    pub(super) fn reach(&self, axis: usize) -> i64 {
        (self.taps[axis] - 1) * self.dilations[axis] + 1
    }

    /// The padding that gives one result for each stride of an axis of `size`.
    fn same_total(&self, axis: usize, size: &Expr) -> Expr {
        let past_last_start = (size - 1) % self.strides[axis];
        (Expr::i64(self.reach(axis) - 1) - past_last_start).max(0)
    }

    /// Applies `auto_pad`. An attribute cannot hold padding that depends on a symbolic size, so that
    /// is added to `x`, as `fill`.
    pub(super) fn pad_as_asked(&mut self, n: &Node, x: &Atom, fill: &Atom) -> Result<Atom> {
        let mut x = x.clone();
        let Some(extra_at_end) = same_padding(n)? else {
            return Ok(x);
        };
        for (axis, size) in n.shape(0)?[2..].iter().enumerate() {
            let total = simplified(self.same_total(axis, size));
            self.share(axis, total.as_int().unwrap_or(0), extra_at_end);
            if total.as_int().is_none() {
                let before = (&total + i64::from(!extra_at_end)) / 2;
                let after = total - &before;
                x = pad_axis_with(n, &x, axis + 2, [before, after], fill)?;
            }
        }
        Ok(x)
    }

    /// Shares `total` padding between the two ends of an axis.
    pub(super) fn share(&mut self, axis: usize, total: i64, extra_at_end: bool) {
        let half = total.div_euclid(2);
        self.pads[axis] = if extra_at_end { half } else { total - half };
        self.pads[axis + self.rank] = total - self.pads[axis];
    }

    pub(super) fn attrs(&self) -> Attrs {
        Attrs::new()
            .with("strides", self.strides.clone())
            .with("dilation", self.dilations.clone())
            .with("padding", self.pads.clone())
    }
}

fn spatial_rank(n: &Node) -> Result<usize> {
    let rank = n.shape(0)?.len().saturating_sub(2);
    if !(1..=3).contains(&rank) {
        return Err(n.unsupported(format_args!("{rank} spatial axes")));
    }
    Ok(rank)
}

/// With `SAME_UPPER` or `SAME_LOWER`, whether an odd cell of padding goes at the end.
pub(super) fn same_padding(n: &Node) -> Result<Option<bool>> {
    let modes = [
        ("NOTSET", None),
        ("", None),
        ("VALID", None),
        ("SAME_UPPER", Some(true)),
        ("SAME_LOWER", Some(false)),
    ];
    n.choice("auto_pad", &modes)
}

/// An attribute of `count` integers, none below `least`.
pub(super) fn list(
    n: &Node,
    key: &str,
    default: Vec<i64>,
    count: usize,
    least: i64,
) -> Result<Vec<i64>> {
    let values = n.ints(key).unwrap_or(default);
    if values.len() != count || !values.iter().all(|value| (least..LARGEST).contains(value)) {
        let shown = crate::onnx::listing::list(&values);
        return Err(n.error(format!(
            "needs {count} values from {least} to 2³⁰ for `{key}`, got {shown}"
        )));
    }
    Ok(values)
}
