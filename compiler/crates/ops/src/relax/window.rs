//! The geometry of a window that slides over the spatial axes, for convolution and pooling.

use super::prelude::*;

/// The window along one axis.
pub(super) struct Window {
    pub(super) taps: Expr,
    pub(super) stride: i64,
    pub(super) dilation: i64,
    pub(super) before: i64,
    pub(super) after: i64,
}

impl Window {
    /// Reads `strides`, `dilation` and `padding`. Padding is one value, one for each axis, or starts then ends.
    pub(super) fn all(c: &Context, taps: &[Expr]) -> Result<Vec<Window>> {
        let rank = taps.len();
        let (strides, dilation) = (
            c.per_axis("strides", rank, 1)?,
            c.per_axis("dilation", rank, 1)?,
        );
        let padding = c.per_axis(
            "padding",
            if c.ints("padding")?.len() == rank {
                rank
            } else {
                2 * rank
            },
            0,
        )?;
        let window = |axis: usize| Window {
            taps: taps[axis].clone(),
            stride: strides[axis],
            dilation: dilation[axis],
            before: padding[axis],
            after: padding[(axis + rank) % padding.len()],
        };
        Ok((0..rank).map(window).collect())
    }

    /// From its first tap to just past its last.
    pub(super) fn reach(&self) -> Expr {
        (&self.taps - 1) * self.dilation + 1
    }

    /// How many places it takes on an axis of `size`.
    pub(super) fn places(&self, c: &Context, size: &Expr, ceil_mode: bool) -> Result<Expr> {
        let padded = size + (self.before + self.after);
        let room = &padded - self.reach() + if ceil_mode { self.stride - 1 } else { 0 };
        let places = simplified(room / self.stride + 1);
        let fits = places.as_int().is_none_or(|places| places >= 0);
        ensure!(
            c,
            fits,
            "has a window of {}, which does not fit an axis of {padded} with its padding",
            self.reach()
        );
        if !ceil_mode {
            return Ok(places);
        }
        // A window that would start in the trailing padding is dropped.
        let starts_outside = ((&places - 1) * self.stride).ge(size + self.before);
        Ok(simplified(Expr::select(
            starts_outside,
            &places - 1,
            places,
        )))
    }

    /// Where a tap falls on the padded axis.
    pub(super) fn tap(&self, place: &Expr, tap: &Expr) -> Expr {
        place * self.stride + tap * self.dilation
    }
}

/// The indices that the taps at a place fall on, after the two `leading` ones.
pub(super) fn taps_at(
    windows: &[Window],
    leading: [Expr; 2],
    place: &[Expr],
    taps: &[Expr],
) -> Vec<Expr> {
    leading
        .into_iter()
        .chain(
            windows
                .iter()
                .zip(place)
                .zip(taps)
                .map(|((window, place), tap)| window.tap(place, tap)),
        )
        .collect()
}
