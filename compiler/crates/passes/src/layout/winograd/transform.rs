//! Winograd's matrices, which interpolate at 0, ±1, ±2 and infinity, and products with them.

use std::ops::{Add, Mul};

use tirlab_ir::tir::Expr;
use tirlab_ir::{DType, Tensor};
use tirlab_source::Result;

/// The matrices of one size of tile, by rows.
pub(super) struct Transform {
    /// `Bᵀ`.
    pub(super) input: &'static [&'static [f64]],
    /// `G`.
    weight: &'static [[f32; 3]],
    /// `Aᵀ`.
    pub(super) output: &'static [&'static [f64]],
}

pub(super) const TWO_BY_TWO: Transform = Transform {
    input: &[
        &[1., 0., -1., 0.],
        &[0., 1., 1., 0.],
        &[0., -1., 1., 0.],
        &[0., 1., 0., -1.],
    ],
    weight: &[
        [1., 0., 0.],
        [0.5, 0.5, 0.5],
        [0.5, -0.5, 0.5],
        [0., 0., 1.],
    ],
    output: &[&[1., 1., 1., 0.], &[0., 1., -1., -1.]],
};

pub(super) const FOUR_BY_FOUR: Transform = Transform {
    input: &[
        &[4., 0., -5., 0., 1., 0.],
        &[0., -4., -4., 1., 1., 0.],
        &[0., 4., -4., -1., 1., 0.],
        &[0., -2., -1., 2., 1., 0.],
        &[0., 2., -1., -2., 1., 0.],
        &[0., 4., 0., -5., 0., 1.],
    ],
    weight: &[
        [1. / 4., 0., 0.],
        [-1. / 6., -1. / 6., -1. / 6.],
        [-1. / 6., 1. / 6., -1. / 6.],
        [1. / 24., 1. / 12., 1. / 6.],
        [1. / 24., -1. / 12., 1. / 6.],
        [0., 0., 1.],
    ],
    output: &[
        &[1., 1., 1., 1., 1., 0.],
        &[0., 1., -1., 2., -2., 0.],
        &[0., 1., 1., 4., 4., 0.],
        &[0., 1., -1., 8., -8., 1.],
    ],
};

impl Transform {
    /// The side of a tile of results.
    pub(super) fn step(&self) -> i64 {
        self.output.len() as i64
    }

    /// The side of a tile of the image, and of a transformed tile.
    pub(super) fn side(&self) -> i64 {
        self.input.len() as i64
    }

    /// `G g Gᵀ` of a float32 `[filters, channels, 3, 3]`, as `[side², panels, channels, width]`.
    pub(super) fn weights(&self, weight: &Tensor, width: usize) -> Result<Tensor> {
        let (side, channels) = (self.weight.len(), weight.shape()[1]);
        let (panels, size) = (weight.shape()[0].div_ceil(width), channels * width);
        let source: &[[u8; 4]] = weight.bytes().as_chunks().0;
        Tensor::filled(
            DType::F32,
            vec![side * side, panels, channels, width],
            |bytes| {
                let target: &mut [[u8; 4]] = bytes.as_chunks_mut().0;
                // One panel with its taps outermost, and then one row of `G g`.
                let (mut taps, mut row) = (vec![0f32; 9 * size], vec![0f32; 3 * size]);
                for (panel, filters) in source.chunks(9 * size).enumerate() {
                    transpose_panel(filters, &mut taps, channels, width);
                    for (a, left) in self.weight.iter().enumerate() {
                        for (slot, value) in row.iter_mut().zip(mix(left, &taps)) {
                            *slot = value;
                        }
                        for (b, right) in self.weight.iter().enumerate() {
                            let slots = &mut target[((a * side + b) * panels + panel) * size..];
                            for (slot, value) in slots.iter_mut().zip(mix(right, &row)) {
                                *slot = value.to_le_bytes();
                            }
                        }
                    }
                }
            },
        )
    }
}

/// Copies `[lane, channel, tap]` to `[tap, channel, lane]`. The lanes that `filters` lacks are zero.
fn transpose_panel(filters: &[[u8; 4]], taps: &mut [f32], channels: usize, width: usize) {
    if filters.len() < taps.len() {
        taps.fill(0.0);
    }
    let windows: &[[[u8; 4]; 9]] = filters.as_chunks().0;
    for channel in 0..channels {
        for (lane, window) in windows[channel..].iter().step_by(channels).enumerate() {
            for (tap, value) in window.iter().enumerate() {
                taps[(tap * channels + channel) * width + lane] = f32::from_le_bytes(*value);
            }
        }
    }
}

/// The sums of the three thirds of `values`, each times its factor.
pub(super) fn mix<'a, T>(factors: &'a [T; 3], values: &'a [T]) -> impl Iterator<Item = T> + 'a
where
    T: Copy + Add<Output = T> + Mul<Output = T>,
{
    let (first, rest) = values.split_at(values.len() / 3);
    let (second, third) = rest.split_at(first.len());
    first
        .iter()
        .zip(second)
        .zip(third)
        .map(|((a, b), c)| factors[0] * *a + factors[1] * *b + factors[2] * *c)
}

/// Row `row` of the matrix times the vector of `term`s. The choice disappears when the scheduler unrolls `row`.
pub(super) fn combination(matrix: &[&[f64]], row: &Expr, term: impl Fn(i64) -> Expr) -> Expr {
    let last = matrix.len() - 1;
    let mut chosen = dot(matrix[last], &term);
    for at in (0..last).rev() {
        chosen = Expr::select(
            row.clone().equals(at as i64),
            dot(matrix[at], &term),
            chosen,
        );
    }
    chosen
}

/// It starts from a term whose factor is one, which every row has, so that each other term is one operation.
fn dot(factors: &[f64], term: &impl Fn(i64) -> Expr) -> Expr {
    let first = factors.iter().take_while(|factor| **factor != 1.0).count();
    let mut sum = term(first as i64);
    for (at, factor) in factors.iter().enumerate() {
        let term = term(at as i64);
        sum = match *factor {
            _ if at == first => sum,
            0.0 => sum,
            1.0 => sum + term,
            -1.0 => sum - term,
            factor => sum + term * factor,
        };
    }
    sum
}
