//! ONNX's element types and stored tensors, external data included.

use std::cell::RefCell;

use bytes::Bytes;

use super::{External, proto};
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
            "ONNX's element type {code}, one of those narrower than a byte or a half,"
        ),
        _ => bail!(Span::NONE, "ONNX has no element type {code}"),
    })
}

/// Reads stored tensors, loading each external file once.
pub(super) struct Weights<'a> {
    external: External<'a>,
    files: RefCell<Map<String, Bytes>>,
}

impl<'a> Weights<'a> {
    pub(super) fn new(external: External<'a>) -> Weights<'a> {
        Weights {
            external,
            files: RefCell::default(),
        }
    }

    pub(super) fn read(&self, tensor: &proto::Tensor) -> Result<Tensor> {
        let dtype = dtype(tensor.data_type.into())?;
        let shape = tensor
            .dims
            .iter()
            .map(|size| usize::try_from(*size).ok())
            .collect::<Option<Vec<_>>>();
        let Some(shape) = shape.filter(|shape| shape.len() <= limits::RANK) else {
            bail!(
                Span::NONE,
                "a tensor needs at most {} sizes, none of them negative",
                limits::RANK
            );
        };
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
