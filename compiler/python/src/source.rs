//! What the user holds, opened once, with the options that every later call uses.

use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde_json::{Map, Value};
use tirlab::exchange::link::Link;
use tirlab::pipeline::{Compiler, Options};
use tirlab::source::Cancellation;
use tirlab::triage::{Checker, Opened};

use crate::error::Outcome;
use crate::interrupt::detached;

#[pyclass(frozen, module = "tirlab._native")]
pub(crate) struct Source(pub(crate) Opened);

pub(crate) fn compiler(cancellation: &Cancellation) -> Compiler {
    Compiler::new().with_cancellation(cancellation.clone())
}

impl Source {
    /// `options` is JSON, as links store it. It goes on top of a link's own.
    fn new(mut opened: Opened, options: &str) -> PyResult<Source> {
        let merge = |own: &Options| -> serde_json::Result<Options> {
            let mut fields: Map<String, Value> =
                serde_json::from_value(serde_json::to_value(own)?)?;
            fields.append(&mut serde_json::from_str(options)?);
            serde_json::from_value(fields.into())
        };
        opened.options =
            merge(&opened.options).map_err(|error| PyValueError::new_err(error.to_string()))?;
        Ok(Source(opened))
    }

    fn link(&self, without_weights: bool, cancellation: &Cancellation) -> Outcome<Link> {
        let compiler = compiler(cancellation);
        let mut link = self.0.to_link(&Checker::new(&compiler))?;
        if without_weights {
            link = link.without_weights(&compiler)?;
        }
        cancellation.check()?;
        // The inputs of a link that is shared again stay with it.
        link.inputs.clone_from(&self.0.inputs);
        Ok(link)
    }
}

#[pymethods]
impl Source {
    #[staticmethod]
    fn of_path(py: Python<'_>, path: PathBuf, options: &str) -> PyResult<Source> {
        Source::new(detached(py, |_| Ok(tirlab::files::open(&path)?))?, options)
    }

    #[staticmethod]
    fn of_bytes(py: Python<'_>, name: &str, contents: &[u8], options: &str) -> PyResult<Source> {
        Source::new(
            detached(py, |_| Ok(Opened::of_bytes(name, contents)?))?,
            options,
        )
    }

    fn to_address(&self, py: Python<'_>, base: &str, without_weights: bool) -> PyResult<String> {
        detached(py, |cancellation| {
            Ok(self.link(without_weights, cancellation)?.to_address(base)?)
        })
    }

    fn to_file(&self, py: Python<'_>, without_weights: bool) -> PyResult<Vec<u8>> {
        detached(py, |cancellation| {
            Ok(self.link(without_weights, cancellation)?.to_file()?)
        })
    }
}
