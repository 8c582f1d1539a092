//! Compiling a program, and calling it.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tirlab::ir::Tensor;
use tirlab::ir::graph::{Dims, TensorType};
use tirlab::pipeline::{Engine, Runnable};
use tirlab::source::{Cancellation, SourceFile};

use crate::arrays::{self, Given, Lent};
use crate::error::{self, Locate, Outcome};
use crate::interrupt::detached;
use crate::source::{Source, compiler};

/// A name, a dtype and the text of each extent, as far as they are known.
type Port = (String, Option<String>, Option<Vec<Option<String>>>);

#[pyclass(frozen, module = "tirlab._native")]
pub(crate) struct Model {
    runnable: Runnable,
    engine: Engine,
    source: SourceFile,
    max_memory: u64,
    #[pyo3(get)]
    warnings: Vec<String>,
}

#[pymethods]
impl Model {
    /// With `only_for`, the model is right for those very arrays alone.
    #[new]
    fn new(
        py: Python<'_>,
        source: &Source,
        engine: &str,
        threads: Option<usize>,
        max_memory: Option<u64>,
        only_for: Option<Vec<(String, Lent)>>,
    ) -> PyResult<Model> {
        let engine = match engine {
            "native" => Engine::Native,
            "interp" => Engine::Interp,
            _ => {
                return Err(PyValueError::new_err(
                    "the engine is \"native\" or \"interp\"",
                ));
            }
        };
        let only_for = only_for.map(arrays::borrow_named).transpose()?;
        detached(py, |cancellation| {
            let mut compiler = compiler(cancellation).forgetting_stages();
            if let Some(threads) = threads {
                compiler = compiler.with_threads(threads);
            }
            if let Some(max_memory) = max_memory {
                compiler = compiler.with_max_memory(max_memory);
            }
            let mut compilation = source
                .0
                .clone()
                .check_for(&compiler, only_for.as_deref().unwrap_or_default());
            let source = compilation.source().clone();
            compilation.checked().within(&source)?;
            let sizes = compilation.options().dims.clone();
            compilation.fix_sizes(&sizes).within(&source)?;
            if let Some(arrays) = &only_for {
                let inputs = compilation.bind_inputs(arrays.clone()).within(&source)?;
                compilation.specialize(&inputs);
            }
            if engine != Engine::Interp {
                compilation.finish();
            }
            compilation.result().within(&source)?;
            Ok(Model {
                runnable: compilation.load(engine).within(&source)?,
                engine,
                source,
                max_memory: compiler.max_memory(),
                warnings: error::warnings(&compilation),
            })
        })
    }

    #[getter]
    fn inputs(&self) -> Vec<Port> {
        let slots = self.runnable.signature().slots().iter();
        slots.map(|slot| port(&slot.name, &slot.ty)).collect()
    }

    #[getter]
    fn outputs(&self) -> Vec<Port> {
        let outputs = self.runnable.signature().outputs().iter();
        outputs
            .map(|output| port(&output.name, &output.ty))
            .collect()
    }

    /// Arrays are keyed by a parameter's name, or as `arr_0`, `arr_1` and so on.
    fn run(&self, py: Python<'_>, arrays: Vec<(String, Lent)>) -> PyResult<Vec<Given>> {
        let arrays = arrays::borrow_named(arrays)?;
        detached(py, |cancellation| self.call(&arrays, cancellation))
    }
}

impl Model {
    fn call(
        &self,
        arrays: &[(String, Tensor)],
        cancellation: &Cancellation,
    ) -> Outcome<Vec<Given>> {
        let signature = self.runnable.signature();
        let inputs = signature.bind_inputs(arrays.to_vec(), &Default::default(), self.max_memory);
        let inputs = inputs.within(&self.source)?;
        let results = self.runnable.run_cancellable(&inputs, cancellation);
        let is_input = |result: &Tensor| {
            inputs
                .iter()
                .any(|input| std::ptr::eq(input.bytes(), result.bytes()))
        };
        let mut given = Vec::new();
        for mut result in results.within(&self.source)? {
            if self.engine == Engine::Interp {
                // The interpreter's result may be one of the program's constants.
                result = Tensor::new(
                    result.dtype(),
                    result.shape().to_vec(),
                    result.bytes().to_vec(),
                )?;
            }
            let is_own = !is_input(&result);
            given.push(arrays::give(result, is_own));
        }
        Ok(given)
    }
}

fn port(name: &str, ty: &TensorType) -> Port {
    let dtype = (!ty.dtype.is_void()).then(|| ty.dtype.to_string());
    let shape = match &ty.dims {
        Dims::Known(extents) => {
            let text = |extent: &tirlab::ir::tir::Expr| match extent.as_int() {
                Some(size) => size.to_string(),
                None => extent.to_string(),
            };
            Some(extents.iter().map(|extent| Some(text(extent))).collect())
        }
        Dims::Rank(rank) => Some(vec![None; *rank]),
        Dims::Unknown => None,
    };
    (name.to_owned(), dtype, shape)
}
