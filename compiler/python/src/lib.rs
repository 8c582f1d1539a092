//! `tirlab._native`: a thin layer over the library. `tirlab/_native.pyi` gives its types.

mod arrays;
mod error;
mod interrupt;
mod model;
mod source;
mod triage;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `tirlab` command, and gives its exit status.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| tirlab::cli::main(arguments))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<arrays::Memory>()?;
    module.add_class::<model::Model>()?;
    module.add_class::<source::Source>()?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(triage::bisect, module)?)?;
    module.add_function(wrap_pyfunction!(triage::compare, module)?)?;
    module.add_function(wrap_pyfunction!(triage::reduce, module)?)
}
