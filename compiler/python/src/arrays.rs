//! Arrays in both directions, with no copy. `tirlab/_arrays.py` is NumPy's side.

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tirlab::ir::{DType, Tensor};
use tirlab::source::{Diagnostic, Span};

use crate::error::Failure;

/// An array from Python: its dtype's name, its shape, and an object that exports its bytes.
pub(crate) type Lent<'py> = (String, Vec<usize>, Bound<'py, PyAny>);

/// An array for Python, in the same form.
pub(crate) type Given = (String, Vec<usize>, Memory);

struct Exported(PyUntypedBuffer);

impl AsRef<[u8]> for Exported {
    fn as_ref(&self) -> &[u8] {
        if self.0.len_bytes() == 0 {
            return &[];
        }
        // SAFETY: the buffer is contiguous, and its exporter keeps it in place for as long as it is held.
        unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), self.0.len_bytes()) }
    }
}

pub(crate) fn borrow((dtype, shape, exporter): Lent) -> PyResult<Tensor> {
    let Some(dtype) = DType::parse(&dtype).filter(|dtype| dtype.is_runnable()) else {
        let error = Diagnostic::unsupported(Span::NONE, format!("an array of {dtype}"));
        return Err(Failure::from(error).into());
    };
    let buffer = PyUntypedBuffer::get(&exporter)?;
    if !buffer.is_c_contiguous() {
        return Err(PyBufferError::new_err("the array is not contiguous"));
    }
    Ok(Tensor::lend_bytes(dtype, shape, Exported(buffer)).map_err(Failure::from)?)
}

pub(crate) fn borrow_named(arrays: Vec<(String, Lent)>) -> PyResult<Vec<(String, Tensor)>> {
    let arrays = arrays.into_iter();
    arrays
        .map(|(name, array)| Ok((name, borrow(array)?)))
        .collect()
}

/// Hands a tensor over. It is `writable` only if nothing else holds its bytes.
pub(crate) fn give(tensor: Tensor, writable: bool) -> Given {
    let (dtype, mut shape) = (tensor.dtype(), tensor.shape().to_vec());
    if dtype.is_vector() {
        shape.push(usize::from(dtype.lanes));
    }
    (
        dtype.element().to_string(),
        shape,
        Memory { tensor, writable },
    )
}

/// A tensor's bytes, which live for as long as a NumPy array refers to this.
#[pyclass(frozen, module = "tirlab._native")]
pub(crate) struct Memory {
    tensor: Tensor,
    writable: bool,
}

#[pymethods]
impl Memory {
    #[getter(__array_interface__)]
    fn array_interface<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (bytes, interface) = (self.tensor.bytes(), PyDict::new(py));
        interface.set_item("version", 3)?;
        interface.set_item("typestr", "|u1")?;
        interface.set_item("shape", (bytes.len(),))?;
        interface.set_item("data", (bytes.as_ptr().expose_provenance(), !self.writable))?;
        Ok(interface)
    }
}
