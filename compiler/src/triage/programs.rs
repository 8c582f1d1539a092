//! Compares two programs, in any two languages: their text and their results.

use std::fmt;

use tirlab_ir::{Func, Module, Name, Tensor};
use tirlab_source::{Diagnostic, DiagnosticKind, Result, Span, bail, with_deep_stack};

use super::baseline::Baseline;
use super::text::unified_diff;
use super::trials::{Bench, Trial};
use super::values::{check_sizes, omitted_types};
use super::{Checker, Probe, first_difference_beyond_rounding};
use crate::pipeline::{Compilation, Signature};

/// How two programs differ.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// Both programs, printed alike.
    pub texts: [String; 2],
    /// A unified diff of those texts, which is empty if they are the same.
    pub diff: String,
    /// What running them showed.
    pub results: Agreement,
}

/// Whether two programs give the same results.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Agreement {
    /// They do, on these inputs.
    Same(Vec<String>),
    /// They do not: this says where, and on which inputs.
    Different(String),
    /// Nothing can be said, for this reason.
    Unknown(String),
}

impl Comparison {
    /// `None` if nothing can be said.
    pub fn same_results(&self) -> Option<bool> {
        match self.results {
            Agreement::Same(_) => Some(true),
            Agreement::Different(_) => Some(false),
            Agreement::Unknown(_) => None,
        }
    }

    /// Both findings in plain words.
    pub fn summary(&self) -> String {
        let texts = if self.diff.is_empty() {
            "The texts are the same once printed alike."
        } else {
            "The texts differ."
        };
        format!("{texts} {}", self.results)
    }
}

impl fmt::Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Agreement::Same(inputs) => write!(f, "The results agree on {}.", inputs.join("; ")),
            Agreement::Different(how) => write!(f, "The results differ: {how}."),
            Agreement::Unknown(why) => write!(f, "Nothing can be said of the results: {why}."),
        }
    }
}

/// One of the two programs.
struct Side<'a> {
    title: &'a str,
    module: &'a Module,
    entry: &'a Name,
    function: &'a Func,
    signature: Signature,
}

impl<'a> Side<'a> {
    fn of(compilation: &'a Compilation, title: &'a str) -> Result<Side<'a>> {
        let module = compilation.checked()?;
        let (entry, function) = module.entry(compilation.entry_name())?;
        Ok(Side {
            title,
            module,
            entry,
            function,
            signature: Signature::of(function)?,
        })
    }

    fn is_kernel(&self) -> bool {
        self.function.as_prim().is_some()
    }
}

impl Checker<'_> {
    /// Compares two checked programs, each as it is written, with its schedule applied. Sizes and the seed are
    /// those of the first.
    ///
    /// Parameters are paired by name if both have the same names, and else by position. A TIR function may stand
    /// for a graph function, with the results as its last buffers.
    pub fn compare(&self, first: &Compilation, second: &Compilation) -> Result<Comparison> {
        let texts = [first.checked()?.to_string(), second.checked()?.to_string()];
        let (a, b) = (first.source().name(), second.source().name());
        let (a, b) = if a == b { ("first", "second") } else { (a, b) };
        let diff = unified_diff([(a, &texts[0]), (b, &texts[1])]);
        let sides =
            Side::of(first, "the first").and_then(|a| Ok([a, Side::of(second, "the second")?]));
        let results = match sides {
            Ok(mut sides) => {
                // A graph says how large its results are, which a kernel needs to be told.
                sides.sort_by_key(Side::is_kernel);
                let bench = self.bench(self.compiler, first.options());
                with_deep_stack(|| self.compare_results(&bench, &sides[0], &sides[1]))?
            }
            Err(error) => Agreement::Unknown(error.to_string()),
        };
        Ok(Comparison {
            texts,
            diff,
            results,
        })
    }

    fn compare_results(&self, bench: &Bench, reference: &Side, other: &Side) -> Result<Agreement> {
        if [reference, other]
            .iter()
            .any(|side| !omitted_types(side.module).is_empty())
        {
            let reason = "the values of some constants are omitted";
            return Ok(Agreement::Unknown(reason.to_owned()));
        }
        let (dims, max_memory) = (&bench.options.dims, self.compiler.max_memory());
        let signature = &reference.signature;
        let given = (self.arrays.clone())
            .map(|arrays| signature.bind_inputs(arrays, dims, max_memory))
            .transpose()
            .and_then(|given| check_sizes(signature, dims).map(|()| given))
            .map_err(|error| error.map_spans(|_| Span::NONE))?;
        let entries = std::slice::from_ref(reference.entry);
        let baseline = match Baseline::new(bench, reference.module, entries, given) {
            Ok(baseline) => baseline,
            Err(error) => return Ok(Agreement::Unknown(cannot_run(reference, &error))),
        };
        let mut agreed = Vec::new();
        for trial in &baseline.trials {
            let inputs = match inputs_for(other, reference, trial) {
                Ok(inputs) => inputs,
                // One program may fix a size that the other leaves open.
                Err(_) if !agreed.is_empty() => continue,
                Err(error) => {
                    let how = format!("{} takes other inputs: {error}", other.title);
                    return Ok(Agreement::Different(how));
                }
            };
            let on = trial.describe();
            let mut results =
                match bench
                    .executor
                    .run(other.module, other.entry, &inputs, &trial.calls)
                {
                    Ok(execution) => execution.results,
                    Err(stop) if stop.error.kind() == DiagnosticKind::Trap => {
                        let how = format!("on {on}, {} traps: {}", other.title, stop.error);
                        return Ok(Agreement::Different(how));
                    }
                    Err(stop) => return Ok(Agreement::Unknown(cannot_run(other, &stop.error))),
                };
            if other.is_kernel() && !reference.is_kernel() {
                results.drain(..results.len().saturating_sub(trial.expected.len()));
            }
            if let Some(difference) = baseline.difference(bench, trial, &results) {
                let how = format!("on {on}, in {} program {}", other.title, difference.message);
                return Ok(Agreement::Different(how));
            }
            agreed.push(on);
        }
        Ok(baseline
            .doubt
            .map_or(Agreement::Same(agreed), Agreement::Unknown))
    }
}

fn cannot_run(side: &Side, error: &Diagnostic) -> String {
    format!("{} program cannot run: {error}", side.title)
}

/// The inputs of `trial`, which are those of `reference`, as `other` takes them.
fn inputs_for(other: &Side, reference: &Side, trial: &Trial) -> Result<Vec<Tensor>> {
    let (theirs, ours) = (reference.signature.slots(), other.signature.slots());
    let by_name = |name: &str| {
        let position = theirs.iter().position(|slot| slot.name == name)?;
        trial.inputs.get(position).cloned()
    };
    let named: Option<Vec<Tensor>> = ours.iter().map(|slot| by_name(&slot.name)).collect();
    let mut inputs = match named {
        Some(inputs) if ours.len() == theirs.len() => inputs,
        _ => trial.inputs.clone(),
    };
    if other.is_kernel() && !reference.is_kernel() {
        for result in &trial.expected {
            inputs.push(Tensor::zeros(result.dtype(), result.shape().to_vec())?);
        }
    }
    other.signature.check(&inputs)?;
    Ok(inputs)
}

/// Fails, naming the first element that differs, unless the results in `probe` match the `expected` arrays.
///
/// An array is keyed by position, as `arr_0`, or by one of `names`, which are a TIR function's buffers. Only named
/// ones may leave results out. Arrays with other names count in their order.
pub fn check_expected(
    expected: Vec<(String, Tensor)>,
    names: &[String],
    probe: Probe,
) -> Result<()> {
    let mut wanted = probe.results.to_vec();
    for (position, array) in pair_with_results(expected, names, wanted.len())? {
        wanted[position] = array;
    }
    let Some(difference) = first_difference_beyond_rounding(probe.results, &wanted, probe) else {
        return Ok(());
    };
    let result = difference.result;
    let mut message = format!("the results differ: {}", difference.message);
    if let Some(name) = names.get(result) {
        message += &format!("; result {result} is `{name}`");
    }
    Err(Diagnostic::invalid(Span::NONE, message))
}

/// The arrays, each with the position of the result that it stands for.
fn pair_with_results(
    arrays: Vec<(String, Tensor)>,
    names: &[String],
    count: usize,
) -> Result<Vec<(usize, Tensor)>> {
    let by_name =
        |(key, _): &(String, Tensor)| names.iter().take(count).position(|name| name == key);
    let by_number = |(key, _): &(String, Tensor)| {
        let position: usize = key.strip_prefix("arr_")?.parse().ok()?;
        (position < count).then_some(position)
    };
    let positions: Vec<usize> = match arrays.iter().map(by_name).collect::<Option<Vec<_>>>() {
        Some(positions) if !positions.is_empty() => positions,
        _ if arrays.len() != count && names.is_empty() => {
            bail!(
                Span::NONE,
                "the program gives {count} results, expected {}",
                arrays.len()
            );
        }
        _ if arrays.len() != count => {
            let message = format!(
                "the function gives {count} buffers, expected {}",
                arrays.len()
            );
            let help = format!("save all of them, or some by name: {}", names.join(", "));
            return Err(Diagnostic::invalid(Span::NONE, message).with_help(help));
        }
        _ => {
            let numbers: Option<Vec<usize>> = arrays.iter().map(by_number).collect();
            numbers.unwrap_or_else(|| (0..count).collect())
        }
    };
    let tensors = arrays.into_iter().map(|(_, tensor)| tensor);
    Ok(positions.into_iter().zip(tensors).collect())
}
