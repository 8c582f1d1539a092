//! Winograd's 2×2 tiles on words that hold two int16. With `G` doubled, every step is in integers, so the sums are
//! exactly four times the convolution's and need no guard.

use tirlab_ir::graph::{Atom, Value};
use tirlab_ir::tir::{BinaryOp, Expr};
use tirlab_ir::{DType, Tensor};
use tirlab_source::Result;

use super::stages::{Elements, Geometry};
use super::transform::{TWO_BY_TWO, mix};
use super::{LEAST_CHANNELS, cheapest_transform, likely_result};
use crate::Machine;
use crate::layout::rewriter::Rewriter;

/// The largest difference of two bytes.
const LARGEST_LEVEL: i16 = 255;
/// The most channels for which four times a sum over a 3×3 window fits an int32.
const MOST_CHANNELS: usize = i32::MAX as usize / (4 * 9 * 255 * 255);
/// A product of pairs and its addition take this many times as long as one fused multiply-add.
const STEP_COST: f64 = 1.25;
/// Twice the rows of `G`.
const DOUBLED: [[i16; 3]; 4] = [[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]];

/// A unit-stride 3×3 convolution of differences of bytes.
pub(in crate::layout) struct PairConvolution<'a> {
    /// Channels-last, in words.
    pub(in crate::layout) image: &'a Atom,
    /// By filter, row, column and channel.
    pub(in crate::layout) weight: &'a [i16],
    pub(in crate::layout) channels: usize,
    /// Above, to the left, below and to the right.
    pub(in crate::layout) padding: [i64; 4],
    pub(in crate::layout) result: &'a [Expr],
}

impl PairConvolution<'_> {
    /// Emits all but the last call, which it gives. `None`, with nothing emitted, if a direct convolution is better.
    pub(in crate::layout) fn emit(
        &self,
        rewriter: &mut Rewriter,
        machine: Machine,
    ) -> Result<Option<Value>> {
        let Some(geometry) = self.geometry(rewriter, machine) else {
            return Ok(None);
        };
        let (words, filters, span) = (geometry.channels, geometry.filters, rewriter.builder.span());
        let (kernel, shape) = (geometry.input_kernel(span), geometry.tiled_shape(words));
        let tiles = rewriter.call("winograd_input", kernel, vec![self.image.clone()], shape);
        let tiles = rewriter.builder.emit(tiles)?;
        let rows = rewriter
            .builder
            .reshape(&tiles, geometry.matrix_shape(words))?;

        let args = vec![rows, self.transformed_weight()?.into()];
        let (kernel, shape) = (
            geometry.product_kernel(span),
            geometry.matrix_shape(filters),
        );
        let products = rewriter.call("winograd_product", kernel, args, shape);
        let products = rewriter.builder.emit(products)?;
        let products = rewriter
            .builder
            .reshape(&products, geometry.tiled_shape(filters))?;

        let (kernel, shape) = (geometry.output_kernel(span), geometry.result_shape());
        let sums = rewriter.call("winograd_output", kernel, vec![products], shape);
        Ok(Some(sums.into()))
    }

    fn geometry(&self, rewriter: &Rewriter, machine: Machine) -> Option<Geometry> {
        let (input, _) = rewriter.tensor_type(self.image)?;
        let [batch, height, width, words] = <[Expr; 4]>::try_from(input).ok()?;
        let (words, filters) = (words.as_int()?, self.result.get(3)?.as_int()?);
        let levels = -LARGEST_LEVEL..=LARGEST_LEVEL;
        let is_exact = self.channels <= MOST_CHANNELS
            && self.weight.iter().all(|value| levels.contains(value));
        if !is_exact || words.min(filters) < LEAST_CHANNELS {
            return None;
        }
        let likely = likely_result(self.result)?;
        let transform =
            cheapest_transform(&[&TWO_BY_TWO], STEP_COST, likely, [words, filters], machine)?;
        Some(Geometry {
            transform,
            elements: Elements::Pairs,
            batch,
            sides: [height, width],
            padding: self.padding,
            channels: words,
            filters,
        })
    }

    /// `4 G g Gᵀ`, by element of a tile, filter and word.
    fn transformed_weight(&self) -> Result<Tensor> {
        let channels = self.channels;
        let (filters, words) = (self.weight.len() / (9 * channels), channels.div_ceil(2));
        let side = DOUBLED.len();
        Tensor::filled(DType::I32, vec![side * side, filters, words], |bytes| {
            let target: &mut [[u8; 2]] = bytes.as_chunks_mut().0;
            for (filter, window) in self.weight.chunks(9 * channels).enumerate() {
                for (a, left) in DOUBLED.iter().enumerate() {
                    let row: Vec<i16> = mix(left, window).collect();
                    for (b, right) in DOUBLED.iter().enumerate() {
                        let start = ((a * side + b) * filters + filter) * 2 * words;
                        for (slot, value) in target[start..].iter_mut().zip(mix(right, &row)) {
                            *slot = value.to_le_bytes();
                        }
                    }
                }
            }
        })
    }
}

/// The borrow that a negative low half has taken from the high one, or would take.
fn borrow(word: &Expr) -> Expr {
    let sign = Expr::binary(BinaryOp::BitAnd, word.clone(), Expr::i32(0x8000));
    Expr::binary(BinaryOp::Shl, sign, Expr::i32(1))
}

/// A pair as the number `high * 65536 + low`, in which form both halves are added by one addition.
pub(super) fn as_number(pair: Expr) -> Expr {
    &pair - borrow(&pair)
}

/// The inverse of [`as_number`].
pub(super) fn as_pair(number: Expr) -> Expr {
    &number + borrow(&number)
}

/// Undoes the doubling of `G` on both sides.
pub(super) fn quarter(sum: Expr) -> Expr {
    Expr::binary(BinaryOp::Shr, sum, Expr::i32(2))
}
