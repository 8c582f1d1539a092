//! ONNX's element types and stored tensors, external data included.

use std::cell::RefCell;

use bytes::Bytes;

use super::node::Known;
use super::proto;
use crate::ExternalData;
use tirlab_ir::{DType, Map, Scalar, Tensor};
use tirlab_source::{Diagnostic, Result, Span, bail, limits, unsupported};

pub(super) fn dtype(code: i64) -> Result<DType> {
    Ok(match code {
        1 => DType::F32,
        2 => DType::U8,
        3 => DType::I8,
        4 => DType::U16,
        5 => DType::I16,
        6 => DType::I32,
        7 => DType::I64,
        9 => DType::BOOL,
        10 => DType::F16,
        11 => DType::F64,
        12 => DType::U32,
        13 => DType::U64,
        16 => DType::BF16,
        8 => unsupported!(Span::NONE, "a tensor of strings"),
        14 | 15 => unsupported!(Span::NONE, "a tensor of complex numbers"),
        17.. => unsupported!(
            Span::NONE,
            "ONNX's element type {code}, a float of under 16 bits or an integer of under 8,"
        ),
        _ => bail!(Span::NONE, "ONNX has no element type {code}"),
    })
}

// ONNX's codes for the integers that it stores two to a byte.
const UINT4: i32 = 21;
const INT4: i32 = 22;

fn shape(tensor: &proto::Tensor) -> Result<Vec<usize>> {
    let sizes = tensor.dims.iter().map(|size| usize::try_from(*size).ok());
    match sizes.collect::<Option<Vec<_>>>() {
        Some(shape) if shape.len() <= limits::RANK => Ok(shape),
        _ => bail!(
            Span::NONE,
            "a tensor needs at most {} sizes, none of them negative",
            limits::RANK
        ),
    }
}

/// Reads stored tensors, loading each external file once.
pub(super) struct Weights<'a> {
    external: Option<ExternalData<'a>>,
    files: RefCell<Map<String, Bytes>>,
}

impl<'a> Weights<'a> {
    pub(super) fn new(external: Option<ExternalData<'a>>) -> Weights<'a> {
        Weights {
            external,
            files: RefCell::default(),
        }
    }

    pub(super) fn known(&self, tensor: &proto::Tensor) -> Result<Known> {
        match tensor.data_type {
            UINT4 => self.nibbles(tensor, DType::U8).map(Known::Nibbles),
            INT4 => self.nibbles(tensor, DType::I8).map(Known::Nibbles),
            _ => Ok(Known::Atom(self.read(tensor)?.into())),
        }
    }

    /// Unpacks 4-bit integers, of which the first of a pair is in the low half of its byte.
    fn nibbles(&self, tensor: &proto::Tensor, dtype: DType) -> Result<Tensor> {
        let shape = shape(tensor)?;
        let count = Tensor::size_in_bytes(dtype, &shape)?;
        let packed = self.read_as(tensor, DType::U8, vec![count.div_ceil(2)])?;
        let sign_bit = if dtype.is_signed() { 8 } else { 0 };
        Tensor::from_fn(dtype, shape, |index| {
            let nibble = (i64::from(packed.bytes()[index / 2]) >> (index % 2 * 4)) & 15;
            Scalar::Int((nibble ^ sign_bit) - sign_bit)
        })
    }

    pub(super) fn read(&self, tensor: &proto::Tensor) -> Result<Tensor> {
        self.read_as(tensor, dtype(tensor.data_type.into())?, shape(tensor)?)
    }

    fn read_as(&self, tensor: &proto::Tensor, dtype: DType, shape: Vec<usize>) -> Result<Tensor> {
        let bits = |bits: &mut dyn Iterator<Item = u64>| {
            bits.flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.bytes()))
                .collect()
        };
        let data: Bytes = match dtype {
            _ if tensor.data_location == 1 => {
                self.external(tensor, Tensor::size_in_bytes(dtype, &shape)?)?
            }
            _ if !tensor.raw_data.is_empty() => tensor.raw_data.clone(),
            DType::F32 => Bytes::copy_from_slice(bytemuck::cast_slice(&tensor.float_data)),
            DType::F64 => Bytes::copy_from_slice(bytemuck::cast_slice(&tensor.double_data)),
            DType::I64 => Bytes::copy_from_slice(bytemuck::cast_slice(&tensor.int64_data)),
            DType::U32 | DType::U64 => bits(&mut tensor.uint64_data.iter().copied()),
            // Half floats are stored as their bits.
            _ => bits(&mut tensor.int32_data.iter().map(|value| *value as u64)),
        };
        Tensor::from_shared(dtype, shape, data)
    }

    fn external(&self, tensor: &proto::Tensor, size: usize) -> Result<Bytes> {
        let entry = |key: &str| {
            tensor
                .external_data
                .iter()
                .find(|entry| entry.key == key)
                .map(|entry| entry.value.as_str())
        };
        let path = entry("location").unwrap_or_default();
        let shown = path.escape_debug();
        let mut parts = path.split(['/', '\\']);
        if path.is_empty()
            || path.starts_with(['/', '\\'])
            || path.contains([':', '\0'])
            || parts.any(|part| part == "..")
        {
            bail!(
                Span::NONE,
                "external data must lie within the model's folder, got \"{shown}\""
            );
        }
        let Some(load) = self.external else {
            let error = Diagnostic::invalid(
                Span::NONE,
                format!("the weights are in another file, \"{shown}\", which is not at hand"),
            );
            return Err(
                error.with_help("save the model as one file, or open it with the `tirlab` command")
            );
        };
        let known = self.files.borrow().get(path).cloned();
        let file = known.map_or_else(|| load(path), Ok)?;
        self.files
            .borrow_mut()
            .insert(path.to_owned(), file.clone());
        let number =
            |key: &str, default: usize| entry(key).map_or(Some(default), |text| text.parse().ok());
        let range = number("offset", 0)
            .zip(number("length", size))
            .and_then(|(start, length)| Some(start..start.checked_add(length)?));
        match range.filter(|range| range.end <= file.len()) {
            Some(range) => Ok(file.slice(range)),
            None => bail!(
                Span::NONE,
                "the offset and length of this tensor do not fit the {} bytes of \"{shown}\"",
                file.len()
            ),
        }
    }
}

pub(super) fn vector(
    dtype: DType,
    values: impl ExactSizeIterator<Item = Scalar>,
) -> Result<Tensor> {
    let values: Vec<_> = values.collect();
    Tensor::from_fn(dtype, vec![values.len()], |index| values[index])
}
