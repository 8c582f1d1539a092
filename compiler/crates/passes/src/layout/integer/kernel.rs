//! The kernel that sums dot products of words. A matrix product is a convolution with no spatial axis.

use tirlab_arith::simplify;
use tirlab_ir::DType;
use tirlab_ir::tir::{Buffer, Expr, PrimFunc, Stmt};
use tirlab_source::Span;

use super::words::Word;
use crate::layout::kernels::{kernel, own_extent, stage, sum};

/// A convolution's window along one axis.
pub(super) struct Window {
    pub(super) taps: i64,
    pub(super) stride: i64,
    pub(super) dilation: i64,
    pub(super) before: i64,
    pub(super) after: i64,
}

impl Window {
    pub(super) fn is_padded(&self) -> bool {
        self.before > 0 || self.after > 0
    }

    fn padded(&self, side: &Expr) -> Expr {
        simplify(&(side + (self.before + self.after)))
    }

    fn places(&self, side: &Expr) -> Expr {
        let reach = (self.taps - 1) * self.dilation + 1;
        simplify(&((self.padded(side) - reach) / self.stride + 1))
    }
}

/// What a kernel is made for.
pub(super) struct Geometry<'a> {
    pub(super) word: Word,
    /// The data's shape in the caller's sizes: any leading axes, one for each window, and the words.
    pub(super) input: Vec<Expr>,
    pub(super) windows: &'a [Window],
    /// The word that stands around the data.
    pub(super) padding: i32,
    pub(super) filters: i64,
}

impl Geometry<'_> {
    /// It takes the data and the weight, and writes the sums.
    pub(super) fn kernel(&self, span: Span) -> PrimFunc {
        let own = |(axis, extent): (usize, &Expr)| own_extent(extent, &format!("n{axis}"));
        let input: Vec<Expr> = self.input.iter().enumerate().map(own).collect();
        let last = input.len() - 1;
        let mut depths: Vec<Expr> = self
            .windows
            .iter()
            .map(|window| Expr::i64(window.taps))
            .collect();
        depths.push(input[last].clone());
        let mut result = self.along_windows(&input, |window, _, side| window.places(side));
        result[last] = Expr::i64(self.filters);

        let weight = Buffer::new("weight", DType::I32, [&result[last..], &depths].concat());
        let sums = Buffer::new("sums", DType::I32, result);
        let data = Buffer::new("data", DType::I32, input);
        let (padded, padding) = self.padded(&data, span).unzip();
        let source = padded.as_ref().unwrap_or(&data);
        let products = sum(&sums, &depths, span, |place, steps| {
            let mut at = self.along_windows(place, |window, axis, index| {
                index * window.stride + &steps[axis] * window.dilation
            });
            at[last] = steps[self.windows.len()].clone();
            let factors = vec![source.at(at), weight.at([&place[last..], steps].concat())];
            Expr::intrinsic(self.word.dot_product(), factors)
        });
        let stages = padding.into_iter().chain([products]);
        kernel(
            vec![data, weight, sums],
            padded.into_iter().collect(),
            stages,
            span,
        )
    }

    /// The data with its padding, and the stage that makes that, if it has any.
    fn padded(&self, data: &Buffer, span: Span) -> Option<(Buffer, Stmt)> {
        if !self.windows.iter().any(Window::is_padded) {
            return None;
        }
        let shape = self.along_windows(&data.shape, |window, _, side| window.padded(side));
        let padded = Buffer::new("padded", DType::I32, shape);
        let nest = stage(&padded, span, |indices| {
            let at = self.along_windows(indices, |window, _, index| index - window.before);
            let sides = self.first_side()..indices.len() - 1;
            let is_inside = |axis: usize| {
                at[axis]
                    .clone()
                    .ge(0)
                    .and(at[axis].clone().lt(&data.shape[axis]))
            };
            let is_inside = Expr::all(sides.map(is_inside));
            Expr::if_then_else(is_inside, data.at(at), Expr::i32(self.padding))
        });
        Some((padded, nest))
    }

    fn first_side(&self) -> usize {
        self.input.len() - 1 - self.windows.len()
    }

    /// `items`, which has one for each axis of the data, with `change` made to those of the spatial axes.
    fn along_windows(
        &self,
        items: &[Expr],
        change: impl Fn(&Window, usize, &Expr) -> Expr,
    ) -> Vec<Expr> {
        let mut changed = items.to_vec();
        for (axis, window) in self.windows.iter().enumerate() {
            let item = &mut changed[self.first_side() + axis];
            *item = change(window, axis, item);
        }
        changed
    }
}
