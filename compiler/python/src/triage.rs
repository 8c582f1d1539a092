//! Bisecting, comparing and reducing, with Python's functions as the built module and the judge.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use tirlab::ir::Tensor;
use tirlab::pipeline::Compiler;
use tirlab::source::{Cancellation, Diagnostic, Span};
use tirlab::triage::{Candidate, Checker, Finding};

use crate::arrays::{self, Lent};
use crate::error::{Locate, Outcome};
use crate::interrupt::detached;
use crate::source::{Source, compiler};

/// A Python function that the library calls. An exception cannot pass through the library, so the first is kept
/// here, and the function is not called again.
struct Callback {
    function: Py<PyAny>,
    raised: Mutex<Option<PyErr>>,
}

impl Callback {
    fn new(function: Py<PyAny>) -> Callback {
        Callback {
            function,
            raised: Mutex::new(None),
        }
    }

    fn has_raised(&self) -> bool {
        self.raised
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .is_some()
    }

    fn call<T>(&self, call: impl FnOnce(&Bound<PyAny>) -> PyResult<T>) -> Option<T> {
        if self.has_raised() {
            return None;
        }
        let outcome = Python::attach(|py| call(self.function.bind(py)));
        let keep =
            |error| *self.raised.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
        outcome.map_err(keep).ok()
    }

    /// Ends work whose outcome means nothing, since the function raised.
    fn check(&self) -> Outcome<()> {
        if self.has_raised() {
            return Err(Diagnostic::invalid(Span::NONE, "a callback raised").into());
        }
        Ok(())
    }

    fn reraise(self) -> PyResult<()> {
        let raised = self
            .raised
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        raised.map_or(Ok(()), Err)
    }
}

/// What the built module's function answers: its results, or how it failed.
#[derive(FromPyObject)]
enum Answer<'py> {
    Failed(String),
    Results(Vec<Lent<'py>>),
}

fn call_built_module(
    built: &Bound<PyAny>,
    program: usize,
    entry: &str,
    inputs: &[Tensor],
) -> PyResult<Option<tirlab::source::Result<Vec<Tensor>>>> {
    let inputs: Vec<_> = inputs
        .iter()
        .map(|input| arrays::give(input.clone(), false))
        .collect();
    Ok(match built.call1((program, entry, inputs))?.extract()? {
        None => None,
        Some(Answer::Failed(how)) => Some(Err(Diagnostic::trap(Span::NONE, how))),
        Some(Answer::Results(results)) => Some(Ok(results
            .into_iter()
            .map(arrays::borrow)
            .collect::<PyResult<_>>()?)),
    })
}

fn checker<'a>(compiler: &'a Compiler, inputs: &Option<Vec<(String, Tensor)>>) -> Checker<'a> {
    match inputs {
        Some(arrays) => Checker::new(compiler).with_inputs(arrays.clone()),
        None => Checker::new(compiler),
    }
}

fn find(source: &Source, checker: &Checker, compiler: &Compiler) -> Outcome<Finding> {
    if let Some(dump) = source.0.dump() {
        return Ok(Finding::of_dump(checker, dump, &source.0)?);
    }
    let compilation = source.0.clone().check(compiler, false);
    let text = compilation.source().clone();
    compilation.checked().within(&text)?;
    Finding::of_passes(checker, compilation).within(&text)
}

/// The verdicts as JSON, the table that the command prints and, given a `base` for its link, the report.
#[pyfunction]
pub(crate) fn bisect(
    py: Python<'_>,
    source: &Source,
    inputs: Option<Vec<(String, Lent)>>,
    built: Py<PyAny>,
    base: Option<&str>,
) -> PyResult<(String, String, Option<String>)> {
    let inputs = inputs.map(arrays::borrow_named).transpose()?;
    let built = Callback::new(built);
    let work = |cancellation: &Cancellation| {
        let call = |program: usize, entry: &str, inputs: &[Tensor]| {
            built.call(|built| call_built_module(built, program, entry, inputs))?
        };
        let compiler = compiler(cancellation);
        let checker = checker(&compiler, &inputs).with_built_module(&call);
        let finding = find(source, &checker, &compiler);
        built.check()?;
        let finding = finding?;
        let report = base.map(|base| finding.report(&checker, base));
        cancellation.check()?;
        let verdicts = serde_json::json!(finding.verdicts.to_shared());
        Ok((
            verdicts.to_string(),
            finding.to_string(),
            report.transpose()?,
        ))
    };
    let outcome = detached(py, work);
    built.reraise().and(outcome)
}

/// Whether the results are the same, if that could be told; the finding in words; the texts' diff; and the texts.
#[pyfunction]
pub(crate) fn compare(
    py: Python<'_>,
    first: &Source,
    second: &Source,
    inputs: Option<Vec<(String, Lent)>>,
) -> PyResult<(Option<bool>, String, String, [String; 2])> {
    let inputs = inputs.map(arrays::borrow_named).transpose()?;
    detached(py, |cancellation| {
        let compiler = compiler(cancellation);
        let [first, second] =
            [first, second].map(|source| source.0.clone().check(&compiler, false));
        for compilation in [&first, &second] {
            compilation.checked().within(compilation.source())?;
        }
        let comparison = checker(&compiler, &inputs).compare(&first, &second);
        cancellation.check()?;
        let comparison = comparison.within(first.source())?;
        Ok((
            comparison.same_results(),
            comparison.results.to_string(),
            comparison.diff,
            comparison.texts,
        ))
    })
}

/// The smallest text that was found for which `judge` is true.
#[pyfunction]
pub(crate) fn reduce(py: Python<'_>, source: &Source, judge: Py<PyAny>) -> PyResult<String> {
    let judge = Callback::new(judge);
    let work = |cancellation: &Cancellation| {
        let compiler = compiler(cancellation);
        let compilation = source.0.clone().check(&compiler, false);
        let start = Candidate::of(&compilation).within(compilation.source())?;
        let mut holds = |candidate: &Candidate| {
            judge.call(|judge| judge.call1((&candidate.text,))?.is_truthy()) == Some(true)
        };
        let best = tirlab::triage::reduce(&compiler, start, &mut holds, &mut |_| {
            !judge.has_raised() && !cancellation.is_cancelled()
        });
        judge.check()?;
        cancellation.check()?;
        Ok(best?.text)
    };
    let outcome = detached(py, work);
    judge.reraise().and(outcome)
}
