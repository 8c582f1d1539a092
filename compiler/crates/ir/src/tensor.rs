use std::fmt;

use bytes::Bytes;

use super::{DType, Scalar, tuple};
use tirlab_source::{Diagnostic, Result, Span, bail};

/// A cache line, so that no vector load from a tensor that tirlab made straddles two.
const ALIGNMENT: usize = 64;

/// A dense, row-major, little-endian array. Clones share the data.
///
/// The data may be a slice of the file that it came from, so it need not be aligned.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    data: Bytes,
}

impl Tensor {
    /// Fails unless `data` has exactly the size that the shape needs.
    pub fn new(dtype: DType, shape: Vec<usize>, data: Vec<u8>) -> Result<Tensor> {
        Tensor::from_shared(dtype, shape, data.into())
    }

    /// As [`Tensor::new`], for data that is shared. It is hidden so that `bytes` is no part of the public interface.
    #[doc(hidden)]
    pub fn from_shared(dtype: DType, shape: Vec<usize>, data: Bytes) -> Result<Tensor> {
        let size = Tensor::size_in_bytes(dtype, &shape)?;
        if size != data.len() {
            bail!(
                Span::NONE,
                "a {dtype} tensor of shape {} needs {size} bytes, got {}",
                tuple(&shape),
                data.len()
            );
        }
        // Generated code relies on a bool being 0 or 1.
        if dtype.is_bool() && data.iter().any(|byte| *byte > 1) {
            return Ok(Tensor {
                dtype,
                shape,
                data: data.iter().map(|byte| u8::from(*byte != 0)).collect(),
            });
        }
        Ok(Tensor { dtype, shape, data })
    }

    /// Makes a tensor in aligned, zeroed memory, which `fill` writes. The caller has checked the size against its limit.
    pub fn filled(dtype: DType, shape: Vec<usize>, fill: impl FnOnce(&mut [u8])) -> Result<Tensor> {
        let size = Tensor::size_in_bytes(dtype, &shape)?;
        let data = zeroed_memory(size, fill).ok_or_else(|| too_large(dtype, &shape))?;
        Ok(Tensor { dtype, shape, data })
    }

    /// A tensor of zeros. Fails if no memory could hold it.
    pub fn zeros(dtype: DType, shape: Vec<usize>) -> Result<Tensor> {
        Tensor::filled(dtype, shape, |_| ())
    }

    /// Element `index`, counted in row-major order, is `element(index)` rounded or wrapped to `dtype`.
    pub fn from_fn(
        dtype: DType,
        shape: Vec<usize>,
        mut element: impl FnMut(usize) -> Scalar,
    ) -> Result<Tensor> {
        Tensor::filled(dtype, shape, |bytes| {
            for (index, slot) in bytes
                .chunks_exact_mut(dtype.element().bytes().max(1))
                .enumerate()
            {
                element(index).write(dtype, slot);
            }
        })
    }

    /// Random values that depend only on `seed`: floats in `[-1, 1)`, and small integers.
    ///
    /// An int64 is usually an index, so it is 0 or 1. Other integers may be divisors, so they are 1 to 9.
    pub fn seeded(dtype: DType, shape: Vec<usize>, seed: u64) -> Result<Tensor> {
        // Only whole 64-bit draws are the same on 32-bit targets, and a link must give the same values everywhere.
        let mut random = fastrand::Rng::with_seed(seed);
        Tensor::from_fn(dtype, shape, |_| match random.u64(..) >> 40 {
            bits if dtype.is_float() => Scalar::Float(bits as f64 / f64::from(1 << 23) - 1.0),
            bits if dtype.is_bool() || dtype == DType::I64 => Scalar::Int(bits as i64 % 2),
            bits => Scalar::Int(1 + bits as i64 % 9),
        })
    }

    /// A float32 tensor with a copy of `values`. Fails unless they fill the shape.
    pub fn from_f32(shape: Vec<usize>, values: &[f32]) -> Result<Tensor> {
        Tensor::new(DType::F32, shape, bytemuck::cast_slice(values).to_vec())
    }

    /// A one-dimensional int64 tensor, which is also how a shape value is passed.
    pub fn from_i64(values: &[i64]) -> Tensor {
        Tensor {
            dtype: DType::I64,
            shape: vec![values.len()],
            data: bytemuck::cast_slice(values).to_vec().into(),
        }
    }

    /// A tensor of rank 0.
    pub fn scalar(dtype: DType, value: Scalar) -> Tensor {
        let dtype = dtype.element();
        Tensor {
            dtype,
            shape: Vec::new(),
            data: value.to_bits(dtype).to_le_bytes()[..dtype.bytes()]
                .to_vec()
                .into(),
        }
    }

    /// The bytes that such a tensor takes, or an error if no memory could hold it.
    pub fn size_in_bytes(dtype: DType, shape: &[usize]) -> Result<usize> {
        let mut nonzero = shape.iter().map(|extent| (*extent).max(1));
        let size = nonzero
            .try_fold(dtype.bytes(), usize::checked_mul)
            .filter(|size| *size < isize::MAX as usize / 2);
        Ok(size.ok_or_else(|| too_large(dtype, shape))? * usize::from(!shape.contains(&0)))
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The extent of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements in row-major order.
    pub fn bytes(&self) -> &[u8] {
        &self.data
    }

    /// The number of scalars.
    pub fn len(&self) -> usize {
        self.shape.iter().product::<usize>() * usize::from(self.dtype.lanes)
    }

    /// Whether some extent is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The scalar at `index` in row-major order.
    pub fn get(&self, index: usize) -> Option<Scalar> {
        (index < self.len()).then(|| {
            Scalar::read(
                self.dtype,
                &self.data[index * self.dtype.element().bytes()..],
            )
        })
    }

    /// Every scalar in row-major order.
    pub fn scalars(&self) -> impl Iterator<Item = Scalar> + '_ {
        self.data
            .chunks_exact(self.dtype.element().bytes().max(1))
            .map(|bytes| Scalar::read(self.dtype, bytes))
    }

    /// Every scalar, converted to a double.
    pub fn to_f64s(&self) -> Vec<f64> {
        self.scalars()
            .map(|value| value.to_f64(self.dtype))
            .collect()
    }

    /// Every scalar, converted to an integer.
    pub fn to_i64s(&self) -> Vec<i64> {
        self.scalars().map(Scalar::to_i64).collect()
    }

    /// The same data under another shape.
    pub fn reshaped(&self, shape: Vec<usize>) -> Result<Tensor> {
        Tensor::from_shared(self.dtype, shape, self.data.clone())
    }

    /// The position of the element at `index`, one number for each dimension.
    pub fn coordinates(&self, mut index: usize) -> Vec<usize> {
        let mut position = vec![0; self.shape.len()];
        for (coordinate, extent) in position.iter_mut().zip(&self.shape).rev() {
            (index, *coordinate) = (index / extent.max(&1), index % extent.max(&1));
        }
        position
    }
}

fn zeroed_memory(size: usize, fill: impl FnOnce(&mut [u8])) -> Option<Bytes> {
    // With small pages, packing a large weight spends most of its time in page faults.
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        if size >= HUGE_PAGE {
            let storage = memmap2::MmapMut::map_anon(size + HUGE_PAGE).ok()?;
            let start = storage.as_ptr().align_offset(HUGE_PAGE);
            // Only advice: a kernel without huge pages gives small ones.
            let _ = storage.advise_range(memmap2::Advice::HugePage, start, size - size % HUGE_PAGE);
            return Some(filled_part(storage, start..start + size, fill));
        }
    }
    let storage = bytemuck::try_zeroed_vec::<u8>(size + ALIGNMENT).ok()?;
    let start = storage.as_ptr().align_offset(ALIGNMENT);
    Some(filled_part(storage, start..start + size, fill))
}

fn filled_part<S>(
    mut storage: S,
    part: std::ops::Range<usize>,
    fill: impl FnOnce(&mut [u8]),
) -> Bytes
where
    S: AsRef<[u8]> + AsMut<[u8]> + Send + 'static,
{
    fill(&mut storage.as_mut()[part.clone()]);
    Bytes::from_owner(storage).slice(part)
}

fn too_large(dtype: DType, shape: &[usize]) -> Diagnostic {
    Diagnostic::limit(
        Span::NONE,
        format!(
            "a {dtype} tensor of shape {} does not fit in memory",
            tuple(shape)
        ),
    )
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = super::join(
            self.scalars()
                .take(16)
                .map(|value| value.display(self.dtype)),
        );
        write!(
            f,
            "{}{} [{first}{}]",
            self.dtype,
            tuple(&self.shape),
            if self.len() > 16 { ", …" } else { "" }
        )
    }
}
