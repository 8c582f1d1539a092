//! Tensors from and to slices of Rust's own numbers.

use std::borrow::Cow;
use std::marker::PhantomData;

use bytes::Bytes;
use tirlab_source::{Result, Span, bail};

use crate::{DType, Tensor};

/// A Rust number that a [`Tensor`] can hold.
pub trait Element: bytemuck::Pod + Send {
    /// The element type of such a tensor.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident,)*) => {
        $(impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        })*
    };
}

elements! {
    i8 => I8,
    i16 => I16,
    i32 => I32,
    i64 => I64,
    u8 => U8,
    u16 => U16,
    u32 => U32,
    u64 => U64,
    half::f16 => F16,
    half::bf16 => BF16,
    f32 => F32,
    f64 => F64,
}

/// Shows an owner's elements as bytes.
struct AsBytes<Owner, T>(Owner, PhantomData<T>);

impl<Owner: AsRef<[T]>, T: Element> AsRef<[u8]> for AsBytes<Owner, T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(self.0.as_ref())
    }
}

impl Tensor {
    /// A tensor over the elements of `owner`, such as a `Vec` or an `Arc<[T]>`, with no copy. tirlab never writes
    /// them, and drops `owner` with the tensor's last clone. Fails unless they fill the shape.
    pub fn lend<T: Element>(
        shape: Vec<usize>,
        owner: impl AsRef<[T]> + Send + 'static,
    ) -> Result<Tensor> {
        Tensor::lend_bytes(T::DTYPE, shape, AsBytes(owner, PhantomData))
    }

    /// As [`Tensor::lend`], for an element type that is known only when the program runs.
    pub fn lend_bytes(
        dtype: DType,
        shape: Vec<usize>,
        owner: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<Tensor> {
        Tensor::from_shared(dtype, shape, Bytes::from_owner(owner))
    }

    /// The elements in row-major order. They are copied only if they are not aligned, as in a slice of a file.
    /// Fails unless `T` is the tensor's element type.
    pub fn values<T: Element>(&self) -> Result<Cow<'_, [T]>> {
        if self.dtype().element() != T::DTYPE {
            bail!(
                Span::NONE,
                "the tensor holds {}, not {}",
                self.dtype(),
                T::DTYPE
            );
        }
        Ok(match bytemuck::try_cast_slice(self.bytes()) {
            Ok(values) => Cow::Borrowed(values),
            Err(_) => Cow::Owned(bytemuck::pod_collect_to_vec(self.bytes())),
        })
    }
}
