//! `UseDotProducts`: products of quantized tensors as exact dot products of the integers in 32-bit words.
//!
//! A quantized number is `(level - zero) * scale`. The weight's zero point is taken off while compiling. The data's is
//! taken off as it is widened to 16 bits. Where the machine multiplies bytes, the data stays as it is, and
//! `Σ (level - zero) * w` is computed as `Σ level * w - zero * Σ w`.

mod kernel;
mod operands;
mod words;

use tirlab_ir::graph::{Atom, Binding, Call, CallTir, Function, Type, Value};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attr, Attrs, DType, Module, Scalar, Tensor};
use tirlab_source::Result;

use self::kernel::{Geometry, Window};
use self::operands::{Data, OPERATORS, Weight};
use self::words::{Filters, Word};
use super::convolution::{Convolution, channels_last, is_product};
use super::rewriter::{Definitions, Rewriter, rewrite_bindings};
use super::winograd::PairConvolution;
use crate::graph::remove_dead_bindings;
use crate::{Context, Machine};

/// The most products of two differences of bytes whose sum cannot overflow an int32.
const MAX_EXACT_DEPTH: usize = i32::MAX as usize / (255 * 255);
/// What makes a uint8 of an int8.
const SIGN_OFFSET: i64 = 128;

/// Rewrites the matrix products and channels-last convolutions of 8-bit data with a constant 8-bit weight.
pub(super) fn use_dot_products(module: &Module, context: &Context) -> Result<Module> {
    let definitions = Definitions::of(module, OPERATORS);
    let mut changed = false;
    let mut result = rewrite_bindings(module, is_product, |rewriter, binding| {
        let product = Product::of(binding, rewriter, &definitions);
        changed |= product.is_some();
        let value = product.map(|product| product.emit(rewriter, context.machine));
        value.transpose()
    })?;
    if changed {
        // The widened operands would keep their sources from fusing.
        let rewritten = result.clone();
        for (name, function) in rewritten.graph_functions() {
            let mut function = Function::clone(function);
            remove_dead_bindings(&mut function.body, &rewritten);
            result.set(name.clone(), function);
        }
    }
    Ok(result)
}

/// A matrix product or a convolution that dot products can compute.
struct Product<'a> {
    data: Data<'a>,
    filters: Filters,
    /// None for a matrix product.
    windows: Vec<Window>,
    /// What the sums of each filter are multiplied by, if the result is a float.
    scales: Option<Vec<f32>>,
    result: Vec<Expr>,
}

impl<'a> Product<'a> {
    fn of(
        binding: &'a Binding,
        rewriter: &Rewriter,
        definitions: &Definitions<'a>,
    ) -> Option<Product<'a>> {
        let Value::Call(Call { args, .. }) = &binding.value else {
            return None;
        };
        let data = Data::of(args.first()?, rewriter, definitions)?;
        let weight = Weight::of(args.get(1)?, definitions)?;
        let (result, dtype) = rewriter.tensor_type(&Atom::from(&binding.var))?;
        let (windows, axes) = match Convolution::of(&binding.value) {
            Some(convolution) => {
                let taps = 2..2 + convolution.rank;
                let axes = [0].into_iter().chain(taps).chain([1]).collect();
                (windows_of(convolution, &weight)?, axes)
            }
            None => (Vec::new(), vec![1, 0]),
        };
        let weight = weight.permuted(&axes)?;
        let filters = Filters::of(&weight)?;
        let (input, _) = rewriter.tensor_type(&args[0])?;
        if !input.last()?.is_int(filters.channels as i64) || input.iter().any(|size| size.is_int(0))
        {
            return None;
        }
        let scales = match (dtype, data.scale) {
            (DType::I32, None) if !weight.is_scaled() => None,
            (DType::F32, Some(scale)) if filters.depth() <= MAX_EXACT_DEPTH => {
                Some(joint_scales(scale, &weight.filter_scales()?)?)
            }
            _ => return None,
        };
        Some(Product {
            data,
            filters,
            windows,
            scales,
            result,
        })
    }

    /// Emits all but the last call, which it gives.
    fn emit(&self, rewriter: &mut Rewriter, machine: Machine) -> Result<Value> {
        let (word, padding) = self.choose_word(machine);
        let data = self.data_words(rewriter, word)?;
        let mut value = match self.in_winograd_tiles(&data, rewriter, machine)? {
            Some(sums) => sums,
            None => self.direct(data, (word, padding), rewriter)?,
        };
        if word == Word::Bytes && self.unsigned_zero() != Some(0) {
            let sums = rewriter.builder.emit(value)?;
            value = binary("subtract", sums, self.zero_term(rewriter)?);
        }
        if let Some(scales) = &self.scales {
            let sums = rewriter.builder.emit(value)?;
            let sums = cast(rewriter, sums, DType::F32)?;
            let scales = Tensor::from_f32(vec![scales.len()], scales)?;
            value = binary("multiply", sums, scales.into());
        }
        Ok(value)
    }

    fn direct(
        &self,
        data: Atom,
        (word, padding): (Word, i32),
        rewriter: &mut Rewriter,
    ) -> Result<Value> {
        let geometry = Geometry {
            word,
            input: rewriter
                .tensor_type(&data)
                .map(|(shape, _)| shape)
                .unwrap_or_default(),
            windows: &self.windows,
            padding,
            filters: self.filters.count as i64,
        };
        let hint = if self.windows.is_empty() {
            "dot_matmul"
        } else {
            "dot_conv"
        };
        let kernel = rewriter.add_kernel(hint, geometry.kernel(rewriter.builder.span()));
        let args = vec![data, self.filters.words(word)?.into()];
        let result = Type::tensor(self.result.clone(), DType::I32);
        Ok(CallTir::new(kernel, args, result).into())
    }

    /// `None` where the machine multiplies bytes, which is faster than what the tiles save.
    fn in_winograd_tiles(
        &self,
        data: &Atom,
        rewriter: &mut Rewriter,
        machine: Machine,
    ) -> Result<Option<Value>> {
        let is_plain = |window: &Window| (window.taps, window.stride, window.dilation) == (3, 1, 1);
        let [rows, columns] = &self.windows[..] else {
            return Ok(None);
        };
        if machine.multiplies_bytes || !is_plain(rows) || !is_plain(columns) {
            return Ok(None);
        }
        let convolution = PairConvolution {
            image: data,
            weight: &self.filters.values,
            channels: self.filters.channels,
            padding: [rows.before, columns.before, rows.after, columns.after],
            result: &self.result,
        };
        convolution.emit(rewriter, machine)
    }

    /// The kind of word, and the word that stands for zeros around the data.
    fn choose_word(&self, machine: Machine) -> (Word, i32) {
        if !machine.multiplies_bytes || !self.filters.fit_bytes() {
            return (Word::Pairs, 0);
        }
        match self.unsigned_zero() {
            Some(zero) => (Word::Bytes, i32::from_le_bytes([zero as u8; 4])),
            None if self.windows.iter().any(Window::is_padded) => (Word::Pairs, 0),
            None => (Word::Bytes, 0),
        }
    }

    /// What is added to the data's levels to make them unsigned.
    fn sign_offset(&self) -> i64 {
        if self.data.dtype.is_signed() {
            SIGN_OFFSET
        } else {
            0
        }
    }

    /// The zero point of the unsigned levels, if it is a constant.
    fn unsigned_zero(&self) -> Option<i64> {
        Some(self.data.zero.as_tensor()?.get(0)?.to_i64() + self.sign_offset())
    }

    /// The data's zero point, as an int32 vector of one element.
    fn zero(&self, rewriter: &mut Rewriter) -> Result<Atom> {
        let zero = rewriter
            .builder
            .reshape(&self.data.zero, vec![Expr::i64(1)])?;
        cast(rewriter, zero, DType::I32)
    }

    /// `zero * Σ w` for each filter.
    fn zero_term(&self, rewriter: &mut Rewriter) -> Result<Atom> {
        let totals = self.filters.totals();
        let times = |factor: i64| {
            let element = |filter: usize| Scalar::Int((factor * totals[filter]) as i32 as i64);
            Tensor::from_fn(DType::I32, vec![totals.len()], element).map(Atom::from)
        };
        if let Some(zero) = self.unsigned_zero() {
            return times(zero);
        }
        let zero = self.zero(rewriter)?;
        let zero = rewriter
            .builder
            .emit(binary("add", zero, int32(self.sign_offset())))?;
        rewriter.builder.emit(binary("multiply", zero, times(1)?))
    }

    /// The data, with its last axis as whole words.
    fn data_words(&self, rewriter: &mut Rewriter, word: Word) -> Result<Atom> {
        let mut parts = self.data.levels(rewriter)?;
        if word == Word::Pairs || self.data.dtype.is_signed() {
            let (offset, dtype) = match word {
                Word::Pairs => (self.zero(rewriter)?, DType::I16),
                Word::Bytes => (int32(-SIGN_OFFSET), DType::U8),
            };
            let wide = cast(rewriter, parts, DType::I32)?;
            let shifted = rewriter.builder.emit(binary("subtract", wide, offset))?;
            parts = cast(rewriter, shifted, dtype)?;
        }
        let mut shape = rewriter
            .tensor_type(&parts)
            .map(|(shape, _)| shape)
            .unwrap_or_default();
        let words = self.filters.channels.div_ceil(word.parts());
        let spare = words * word.parts() - self.filters.channels;
        if spare > 0 {
            // The weight has zeros there, so any value will do.
            let widths = std::iter::repeat_n(0, 2 * shape.len() - 1).chain([spare as i64]);
            let attrs = Attrs::new().with("pad_width", Attr::ints(widths));
            parts = rewriter.builder.op("nn.pad", [parts], attrs)?;
        }
        shape.pop();
        shape.push(Expr::i64(words as i64));
        let args = [parts, Atom::Shape(shape), Atom::DType(DType::I32)];
        rewriter.builder.op("memory.view", args, Attrs::new())
    }
}

/// `None` unless the convolution is channels-last, with one group.
fn windows_of(convolution: Convolution, weight: &Weight) -> Option<Vec<Window>> {
    let rank = convolution.rank;
    let is_plain = !convolution.is_transposed
        && convolution.has_layout(&channels_last(rank))
        && convolution.has_usual_weight()
        && convolution.groups() == Some(1);
    if !is_plain {
        return None;
    }
    let (strides, dilation) = (
        convolution.per_axis("strides")?,
        convolution.per_axis("dilation")?,
    );
    let (padding, shape) = (convolution.padding()?, weight.shape());
    let window = |axis: usize| {
        Some(Window {
            taps: *shape.get(axis + 2)? as i64,
            stride: strides[axis],
            dilation: dilation[axis],
            before: padding[axis],
            after: padding[rank + axis],
        })
    };
    (0..rank).map(window).collect()
}

/// `None` if a product of two scales leaves the range in which float32 keeps its precision.
fn joint_scales(data: f32, filters: &[f32]) -> Option<Vec<f32>> {
    let joint = |filter: &f32| Some(data * filter).filter(|joint| joint.is_normal());
    filters.iter().map(joint).collect()
}

fn int32(value: i64) -> Atom {
    Tensor::scalar(DType::I32, Scalar::Int(value)).into()
}

fn binary(name: &str, a: Atom, b: Atom) -> Value {
    Call::relax(name, vec![a, b], Attrs::new()).into()
}

fn cast(rewriter: &mut Rewriter, x: Atom, dtype: DType) -> Result<Atom> {
    rewriter
        .builder
        .op("astype", [x], Attrs::new().with("dtype", dtype))
}
