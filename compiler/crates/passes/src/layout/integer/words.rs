//! A weight as the words that dot products take.

use tirlab_ir::tir::Intrinsic;
use tirlab_ir::{DType, Tensor};
use tirlab_source::Result;

use super::operands::Weight;

/// What a 32-bit word holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Word {
    /// Two int16.
    Pairs,
    /// Four uint8 of the data, or four int8 of the weight.
    Bytes,
}

impl Word {
    pub(super) fn parts(self) -> usize {
        match self {
            Word::Pairs => 2,
            Word::Bytes => 4,
        }
    }

    pub(super) fn dot_product(self) -> Intrinsic {
        match self {
            Word::Pairs => Intrinsic::Dot2,
            Word::Bytes => Intrinsic::Dot4,
        }
    }
}

/// A weight less its zero points, by filter, tap and channel.
pub(super) struct Filters {
    pub(super) count: usize,
    /// The extent of each axis of a window.
    taps: Vec<usize>,
    pub(super) channels: usize,
    pub(super) values: Vec<i16>,
}

impl Filters {
    /// `weight` has its filters first and its channels last. `None` if it is empty, or a value needs over 16 bits.
    pub(super) fn of(weight: &Weight) -> Option<Filters> {
        let shape = weight.shape();
        let [count, taps @ .., channels] = &shape[..] else {
            return None;
        };
        if weight.levels.is_empty() {
            return None;
        }
        let bytes = weight.levels.bytes();
        let values = match weight.levels.dtype() {
            DType::U8 => centred(weight, |at| bytes[at].into()),
            DType::I8 => centred(weight, |at| bytes[at].cast_signed().into()),
            _ => centred(weight, |at| {
                i32::from_le_bytes(bytes.as_chunks().0[at]).into()
            }),
        };
        Some(Filters {
            count: *count,
            taps: taps.to_vec(),
            channels: *channels,
            values: values?,
        })
    }

    /// The products in each sum.
    pub(super) fn depth(&self) -> usize {
        self.values.len() / self.count
    }

    pub(super) fn fit_bytes(&self) -> bool {
        // With no early exit, this is vectorized.
        let misfits = self
            .values
            .iter()
            .filter(|value| i8::try_from(**value).is_err());
        misfits.count() == 0
    }

    /// The sum of each filter.
    pub(super) fn totals(&self) -> Vec<i64> {
        let total = |filter: &[i16]| filter.iter().map(|value| i64::from(*value)).sum();
        self.values.chunks(self.depth()).map(total).collect()
    }

    /// An int32 tensor by filter, tap and word. The last word of each tap is filled up with zeros.
    pub(super) fn words(&self, word: Word) -> Result<Tensor> {
        let words = self.channels.div_ceil(word.parts());
        let shape = [&[self.count], &self.taps[..], &[words]].concat();
        Tensor::filled(DType::I32, shape, |target| {
            let rows = target.chunks_mut(words * size_of::<i32>());
            for (row, values) in rows.zip(self.values.chunks(self.channels)) {
                if word == Word::Bytes {
                    for (part, value) in row.iter_mut().zip(values) {
                        *part = *value as u8;
                    }
                } else {
                    for (part, value) in row.as_chunks_mut().0.iter_mut().zip(values) {
                        *part = value.to_le_bytes();
                    }
                }
            }
        })
    }
}

/// The weight's values in the order of its axes. `level` reads one by its place in memory.
fn centred(weight: &Weight, level: impl Fn(usize) -> i64) -> Option<Vec<i16>> {
    let source = weight.levels.shape();
    let stride = |axis: usize| source[axis + 1..].iter().product::<usize>();
    let (filter_axis, inner_axes) = weight.axes.split_first()?;
    let mut offsets = vec![0];
    for &axis in inner_axes {
        let step = stride(axis);
        let steps = |offset: usize| (0..source[axis]).map(move |index| offset + index * step);
        offsets = offsets.into_iter().flat_map(steps).collect();
    }
    let (mut values, mut all_fit) = (Vec::with_capacity(weight.levels.len()), true);
    for (filter, zero) in weight.filter_zeros()?.into_iter().enumerate() {
        let start = filter * stride(*filter_axis);
        values.extend(offsets.iter().map(|offset| {
            let value = level(start + offset).wrapping_sub(zero);
            all_fit &= i16::try_from(value).is_ok();
            value as i16
        }));
    }
    all_fit.then_some(values)
}
