//! Conversions between floats and quantized integers.

use super::indexing::from_the_front;
use super::linear::matmul;
use super::prelude::*;

pub(super) fn define(t: &mut Table) {
    for name in ["QuantizeLinear", "com.microsoft.QuantizeLinear"] {
        t.one(name, quantize);
    }
    for name in ["DequantizeLinear", "com.microsoft.DequantizeLinear"] {
        t.one(name, |n| dequantize(&n.with_nibbles_as_bytes()));
    }
    t.many("DynamicQuantizeLinear", |n| {
        Ok(quantize_dynamically(n, &n.input(0)?)?.into())
    });
    t.one("com.microsoft.MatMulNBits", packed_matmul);
    t.one("com.microsoft.MatMulBnb4", coded_matmul);
    t.one("com.microsoft.GatherBlockQuantized", gather_blocks);
}

/// A zero point that is left out is 0.
pub(super) fn zero_point(n: &Node, index: usize) -> Result<Atom> {
    Ok(n.optional(index)?
        .unwrap_or_else(|| Tensor::scalar(DType::I8, Scalar::Int(0)).into()))
}

/// `x` as int32, less its zero point.
pub(super) fn centred(n: &Node, x: &Atom, zero: Option<Atom>) -> Result<Atom> {
    let x = n.cast(x, DType::I32)?;
    match zero {
        Some(zero) => Ok(op!(n, "subtract", x, n.cast(&zero, DType::I32)?)),
        None => Ok(x),
    }
}

/// ONNX ignores the axis of a lone scale, but TVM checks it.
fn scale_axis(n: &Node) -> Result<i64> {
    let is_alone = n.shape(1)?.is_empty() && n.shape(0)?.len() < 2;
    Ok(if is_alone { 0 } else { n.int("axis", 1) })
}

/// Repeats each value along `axis` for every element of its block, up to `size` in all.
fn spread(n: &Node, values: &Atom, axis: usize, block: i64, size: &Expr) -> Result<Atom> {
    let values = n.with_size(values, axis, &simplified(size.clone().ceil_div(block)))?;
    let repeated = op!(n, "repeat", values; repeats = block, axis = axis as i64);
    if n.type_of(&repeated)?.0[axis] == *size {
        return Ok(repeated);
    }
    n.with_size(
        &n.slice(&repeated, axis, Expr::i64(0), size.clone())?,
        axis,
        size,
    )
}

/// An input with one value for each block of input 0, as one for each element.
fn per_element(n: &Node, index: usize, axis: usize, block: i64) -> Result<Option<Atom>> {
    let size = n.shape(0)?.remove(axis);
    n.optional(index)?
        .map(|values| spread(n, &values, axis, block, &size))
        .transpose()
}

fn quantize(n: &Node) -> Result<Atom> {
    let dtype = if n.has(2) {
        n.dtype(2)?
    } else {
        n.dtype_or("output_dtype", DType::U8)?
    };
    let precision = n.dtype_or("precision", n.dtype(1)?)?;
    let x = n.cast(&n.input(0)?, precision)?;
    if n.int("block_size", 0) == 0 {
        let scale = n.cast(&n.input(1)?, precision)?;
        return Ok(
            op!(n, "quantize", x, scale, zero_point(n, 2)?; axis = scale_axis(n)?, out_dtype = dtype),
        );
    }
    let (axis, block) = (n.axis(1)?, n.positive("block_size", 0)?);
    let scale = spread(
        n,
        &n.cast(&n.input(1)?, precision)?,
        axis,
        block,
        &n.shape(0)?[axis],
    )?;
    let zero = per_element(n, 2, axis, block)?.unwrap_or(zero_point(n, 2)?);
    let flat = [x, scale, zero]
        .iter()
        .map(|part| Ok(op!(n, "flatten", part)))
        .collect::<Result<_>>()?;
    n.reshape(
        &n.emit(
            "quantize",
            flat,
            Attrs::new().with("axis", 0).with("out_dtype", dtype),
        )?,
        n.shape(0)?,
    )
}

fn dequantize(n: &Node) -> Result<Atom> {
    let (x, scale, dtype) = (
        n.input(0)?,
        n.input(1)?,
        n.dtype_or("output_dtype", n.dtype(1)?)?,
    );
    if n.int("block_size", 0) == 0 {
        return Ok(
            op!(n, "dequantize", x, scale, zero_point(n, 2)?; axis = scale_axis(n)?, out_dtype = dtype),
        );
    }
    let (axis, block) = (n.axis(1)?, n.positive("block_size", 0)?);
    let levels = n.cast(
        &centred(n, &x, per_element(n, 2, axis, block)?)?,
        DType::F32,
    )?;
    let scale = spread(n, &n.widen(&scale)?, axis, block, &n.shape(0)?[axis])?;
    n.cast(&op!(n, "multiply", levels, scale), dtype)
}

/// The uint8 values, their scale and their zero point, for a range that holds all of `x` and 0.
pub(super) fn quantize_dynamically(n: &Node, x: &Atom) -> Result<[Atom; 3]> {
    let low = n.with_number("minimum", &op!(n, "min", x), 0.0)?;
    let high = n.with_number("maximum", &op!(n, "max", x), 0.0)?;
    let range = op!(n, "subtract", high, low);
    let step = n.with_number("divide", &range, u8::MAX.into())?;
    let scale = op!(
        n,
        "where",
        n.with_number("equal", &range, 0.0)?,
        n.number(1.0, x)?,
        step
    );
    let no_offset = Atom::from(Tensor::scalar(DType::U8, Scalar::Int(0)));
    let zero = op!(n, "quantize", op!(n, "negative", low), scale, no_offset; out_dtype = DType::U8);
    Ok([
        op!(n, "quantize", x, scale, zero; out_dtype = DType::U8),
        scale,
        zero,
    ])
}

/// The geometry of `MatMulNBits`'s weight, which has `columns` rows of `blocks` blocks in the file.
struct Packing {
    bits: usize,
    block: usize,
    blocks: usize,
    columns: usize,
}

const WORD_BITS: usize = 32;

impl Packing {
    fn of(n: &Node) -> Result<Packing> {
        let (bits, block) = (
            n.positive("bits", 4)? as usize,
            n.positive("block_size", 0)? as usize,
        );
        if ![2, 4, 8].contains(&bits) || block < 16 || !block.is_power_of_two() {
            return Err(n.unsupported(format_args!("{bits} bits in blocks of {block}")));
        }
        let blocks = (n.positive("K", 0)? as usize).div_ceil(block);
        Ok(Packing {
            bits,
            block,
            blocks,
            columns: n.positive("N", 0)? as usize,
        })
    }

    /// A constant input that has `per_column` elements for each column.
    fn constant<'n>(&self, n: &'n Node, index: usize, per_column: usize) -> Result<&'n Tensor> {
        let tensor = n.constant(index)?;
        if per_column.checked_mul(self.columns) != Some(tensor.len()) {
            let (columns, found) = (self.columns, tensor.len());
            return Err(n.error(format!(
                "needs {columns} times {per_column} elements in input {index}, got {found}"
            )));
        }
        Ok(tensor)
    }

    /// The weight as words, with the columns innermost so that neighbours unpack alike.
    fn words(&self, n: &Node) -> Result<Atom> {
        let per_block = self.block / (WORD_BITS / self.bits);
        let per_column = self.blocks * per_block;
        let bytes = self.constant(n, 1, per_column * size_of::<u32>())?.bytes();
        let (words, _) = bytes.as_chunks();
        let word = |index: usize| words[index % self.columns * per_column + index / self.columns];
        let shape = vec![self.blocks, per_block, 1, self.columns];
        Ok(Tensor::from_fn(DType::U32, shape, |index| {
            Scalar::Int(u32::from_le_bytes(word(index)).into())
        })?
        .into())
    }

    /// One float32 for each block of each column, laid out to broadcast with the words.
    fn per_block(&self, value: impl Fn(usize, usize) -> Scalar) -> Result<Atom> {
        let shape = vec![self.blocks, 1, 1, self.columns];
        Ok(Tensor::from_fn(DType::F32, shape, |index| {
            value(index % self.columns, index / self.columns)
        })?
        .into())
    }

    fn floats(&self, n: &Node, index: usize) -> Result<Atom> {
        let values = self.constant(n, index, self.blocks)?;
        self.per_block(|column, block| {
            values
                .get(column * self.blocks + block)
                .unwrap_or(Scalar::Int(0))
        })
    }

    /// They are left out, or floats, or packed like the weight with each column starting a byte.
    fn zero_points(&self, n: &Node) -> Result<Atom> {
        if !n.has(3) {
            return Ok(Tensor::scalar(DType::F32, Scalar::Int(1 << (self.bits - 1))).into());
        }
        if n.dtype(3)?.is_float() {
            return self.floats(n, 3);
        }
        let per_column = (self.blocks * self.bits).div_ceil(8);
        let bytes = self.constant(n, 3, per_column)?.bytes();
        self.per_block(|column, block| {
            let (byte, shift) = (block * self.bits / 8, block * self.bits % 8);
            Scalar::Int(
                (i64::from(bytes[column * per_column + byte]) >> shift) & ((1 << self.bits) - 1),
            )
        })
    }

    /// Multiplying moves each field to the top of its word, so that one fixed shift serves them all.
    fn levels(&self, n: &Node) -> Result<Atom> {
        let top = WORD_BITS - self.bits;
        let factor = |field: usize| Scalar::Int(1 << (top - field * self.bits));
        let factors = Atom::from(Tensor::from_fn(
            DType::U32,
            vec![WORD_BITS / self.bits, 1],
            factor,
        )?);
        let fields = n.with_number(
            "right_shift",
            &op!(n, "multiply", self.words(n)?, factors),
            top as f64,
        )?;
        n.cast(&n.cast(&fields, DType::I32)?, DType::F32)
    }
}

fn packed_matmul(n: &Node) -> Result<Atom> {
    n.refuse([4], &["weight_prepacked"])?;
    let (packing, inner) = (Packing::of(n)?, n.int("K", 0));
    let centred = op!(n, "subtract", packing.levels(n)?, packing.zero_points(n)?);
    let rows = packing.blocks * packing.block;
    let weight = op!(n, "multiply", centred, packing.floats(n, 2)?);
    let mut weight = n.reshape(&weight, literal_shape(&[rows, packing.columns]))?;
    if rows as i64 != inner {
        weight = n.slice(&weight, 0, Expr::i64(0), Expr::i64(inner))?;
    }
    let product = matmul(n, n.widen(&n.input(0)?)?, weight)?;
    n.cast(&n.plus_input(product, 5)?, n.dtype(0)?)
}

/// The magnitudes of bitsandbytes' 4-bit floats, in twelfths. The highest bit of a code is its sign.
const FP4_TWELFTHS: [f64; 8] = [0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0];

/// NF4, from the QLoRA paper: sixteen quantiles of the normal distribution.
#[rustfmt::skip]
const NF4: [f64; 16] = [
    -1.0, -0.696_192_801, -0.525_073_051, -0.394_917_488, -0.284_441_382, -0.184_773_430, -0.091_050_036, 0.0,
    0.079_580_300, 0.160_930_201, 0.246_112_302, 0.337_915_242, 0.440_709_829, 0.562_617_004, 0.722_956_836, 1.0,
];

/// The weight's codes stand for numbers that are not evenly spaced, so it is decoded at import.
fn coded_matmul(n: &Node) -> Result<Atom> {
    let size = |key: &str| n.positive(key, 0).map(|size| size as usize);
    let (inner, columns, block) = (size("K")?, size("N")?, size("block_size")?);
    let table: [f64; 16] = match n.int("quant_type", 0) {
        0 => std::array::from_fn(|code| FP4_TWELFTHS[code % 8] / [12.0, -12.0][code / 8]),
        1 => NF4,
        other => return Err(n.error(format!("has no `quant_type` {other}"))),
    };
    if !n.flag("transB", true) {
        return Err(n.unsupported("`transB=0`"));
    }
    let (codes, scales) = (n.constant(1)?.bytes(), n.constant(2)?.to_f64s());
    let count = inner.saturating_mul(columns);
    if codes.len() != count.div_ceil(2) || scales.len() != count.div_ceil(block) {
        return Err(n.error("needs `K` times `N` codes, and a scale for each block of them"));
    }
    let weight = Tensor::from_fn(DType::F32, vec![inner, columns], |index| {
        let stored = index % columns * inner + index / columns;
        // The first of a pair is in the high half of its byte.
        let code = (codes[stored / 2] >> (4 - stored % 2 * 4)) & 15;
        Scalar::Float(table[usize::from(code)] * scales[stored / block])
    })?;
    let product = matmul(n, n.widen(&n.input(0)?)?, weight.into())?;
    n.cast(&product, n.dtype(0)?)
}

/// Gathers first, so that only the chosen rows are dequantized.
fn gather_blocks(node: &Node) -> Result<Atom> {
    let n = &node.with_nibbles_as_bytes();
    let gather = n.position(n.int("gather_axis", 0))?;
    let (blocked, block) = (
        n.position(n.int("quantize_axis", 1))?,
        n.positive("block_size", 128)?,
    );
    if gather >= blocked {
        return Err(n.unsupported("a `gather_axis` that is not before its `quantize_axis`"));
    }
    let indices = from_the_front(n, vec![n.shape(0)?.remove(gather)])?;
    let axis = blocked + n.shape(1)?.len() - 1;
    // Unlike 4-bit types, uint8 holds its fields side by side along the last axis.
    let bits = if node.value(0).is_some() || n.value(0).is_none() {
        Some(n.positive("bits", 4)?)
    } else {
        None
    };
    let rows = |index: usize| Ok(op!(n, "take", n.input(index)?, indices; axis = gather as i64));
    let fields = |index: usize| match bits {
        Some(bits) => unpacked(n, &rows(index)?, bits),
        None => rows(index),
    };
    let (x, scales) = (fields(0)?, n.widen(&rows(2)?)?);
    let size = n.type_of(&x)?.0.remove(axis);
    let zero = if n.has(3) {
        let zero = n.slice(
            &fields(3)?,
            axis,
            Expr::i64(0),
            size.clone().ceil_div(block),
        )?;
        Some(spread(n, &zero, axis, block, &size)?)
    } else {
        bits.map(|bits| Tensor::scalar(DType::I32, Scalar::Int(1 << (bits - 1))).into())
    };
    let levels = n.cast(&centred(n, &x, zero)?, DType::F32)?;
    n.cast(
        &op!(
            n,
            "multiply",
            levels,
            spread(n, &scales, axis, block, &size)?
        ),
        n.dtype(2)?,
    )
}

/// Splits each byte into its fields of `bits`, the lowest first.
fn unpacked(n: &Node, bytes: &Atom, bits: i64) -> Result<Atom> {
    if ![2, 4, 8].contains(&bits) {
        return Err(n.unsupported(format_args!("{bits} bits")));
    }
    let (mut shape, per_byte) = (n.type_of(bytes)?.0, 8 / bits);
    let shifts = Tensor::from_fn(DType::U8, vec![per_byte as usize], |field| {
        Scalar::Int(field as i64 * bits)
    })?;
    let shifted = op!(
        n,
        "right_shift",
        op!(n, "expand_dims", bytes; axis = -1),
        Atom::from(shifts)
    );
    if let Some(last) = shape.last_mut() {
        *last = &*last * per_byte;
    }
    n.reshape(
        &n.with_number("bitwise_and", &shifted, ((1 << bits) - 1) as f64)?,
        shape,
    )
}
