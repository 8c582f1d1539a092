//! TVM's binary form of a tensor, which both layouts hold in base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::{Buf, Bytes, TryGetError};

use tirlab_ir::{DType, Tensor, TypeCode};
use tirlab_source::{Diagnostic, Result, Span, bail, limits, unsupported};

const MAGIC: u64 = 0xDD5E_40F0_96B4_A13F;

pub(super) fn decode(base64: &str) -> Result<Tensor> {
    let mut bytes = match STANDARD.decode(base64.trim()) {
        Ok(decoded) => Bytes::from(decoded),
        Err(error) => bail!(Span::NONE, "a tensor is not in base64: {error}"),
    };
    let cut_short =
        |_: TryGetError| Diagnostic::invalid(Span::NONE, "a tensor ends inside its header");
    if bytes.try_get_u64_le().map_err(cut_short)? != MAGIC {
        bail!(
            Span::NONE,
            "a tensor does not start with TVM's magic number"
        );
    }
    // A reserved word, then the device's type and number.
    bytes.try_get_u128_le().map_err(cut_short)?;
    let rank = bytes.try_get_u32_le().map_err(cut_short)?;
    if rank > limits::RANK as u32 {
        return Err(Diagnostic::limit(
            Span::NONE,
            format!("a tensor has {rank} dimensions, past {}", limits::RANK),
        ));
    }
    let [code, bits, low, high] = bytes.try_get_u32_le().map_err(cut_short)?.to_le_bytes();
    let dtype = element_type(code, bits, u16::from_le_bytes([low, high]))?;
    let mut next_size = || {
        let size = bytes.try_get_i64_le().map_err(cut_short)?;
        usize::try_from(size).or_else(|_| bail!(Span::NONE, "a tensor has the size {size}"))
    };
    let shape = (0..rank).map(|_| next_size()).collect::<Result<Vec<_>>>()?;
    let length = next_size()?;
    if length > bytes.len() {
        bail!(
            Span::NONE,
            "a tensor says that it has {length} bytes, but has {}",
            bytes.len()
        );
    }
    Tensor::from_shared(dtype, shape, bytes.slice(..length))
}

/// DLPack's codes. Before 0.23 a bool is an unsigned integer of one bit.
fn element_type(code: u8, bits: u8, lanes: u16) -> Result<DType> {
    let dtype = match (code, bits) {
        (6, _) | (1, 1) => DType::BOOL,
        (0, 8 | 16 | 32 | 64) => DType::scalar(TypeCode::Int, bits),
        (1, 8 | 16 | 32 | 64) => DType::scalar(TypeCode::UInt, bits),
        (2, 16 | 32 | 64) => DType::scalar(TypeCode::Float, bits),
        (4, 16) => DType::BF16,
        _ => unsupported!(Span::NONE, "a tensor with type code {code} and {bits} bits"),
    };
    if lanes != 1 {
        unsupported!(Span::NONE, "a tensor whose elements have {lanes} lanes");
    }
    Ok(dtype)
}
