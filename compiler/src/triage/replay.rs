//! Calls the kernels that a stage has changed on the arguments that they had before, and compares what they leave.

use tirlab_interp::{Argument, Written};
use tirlab_ir::{Func, Map, Name, Scalar, Set, Tensor};
use tirlab_source::Result;

use super::baseline::Objection;
use super::compare::{Difference, Probe, describe, first_difference_beyond_rounding};
use super::execute::KernelCall;
use super::locate::Change;
use super::trials::{Bench, Trial};
use super::{Fault, poison};

/// Further calls of one kernel are replayed until they add up to this much: about 50 ms of compiled code.
const REPLAYED_NODES: f64 = 3e8;

/// Repeats the trial's calls of the `changed` kernels, and gives the new calls if all agree with the old.
pub(super) fn replay(
    bench: &Bench,
    change: &Change,
    trial: &Trial,
    changed: &Set<Name>,
) -> Result<Vec<KernelCall>, Objection> {
    let mut old_calls = calls_to_replay(&trial.calls, changed);
    let varied = calls_without_twins(bench, change, &old_calls);
    old_calls.extend(&varied);
    let new_calls = bench.executor.replay(change.after, &old_calls);
    let mut agreed = Vec::new();
    for (old, new) in old_calls.into_iter().zip(new_calls) {
        let new = new.map_err(|error| {
            let function = change.function_to_blame(Some(&old.name));
            Objection::of_error(&error, Some(&function))
        })?;
        compare_calls(bench, change, old, &new, trial.is_given)?;
        agreed.push(new);
    }
    Ok(agreed)
}

/// Each changed kernel's first call with each set of shapes, and as many more as are cheap.
fn calls_to_replay<'c>(calls: &'c [KernelCall], changed: &Set<Name>) -> Vec<&'c KernelCall> {
    let mut spent: Map<(&Name, Vec<&[usize]>), f64> = Map::default();
    let mut chosen = Vec::new();
    for call in calls.iter().filter(|call| changed.contains(&call.name)) {
        let shapes = call.before.iter().map(|argument| argument.tensor.shape());
        let spent = spent.entry((&call.name, shapes.collect())).or_default();
        if *spent == 0.0 || *spent + call.nodes <= REPLAYED_NODES {
            *spent += call.nodes;
            chosen.push(call);
        }
    }
    chosen
}

/// A kernel that is given equal arguments, as made-up constants of one type are, could read one for the other
/// unseen. So its old code is called once more, on arguments that differ.
fn calls_without_twins(bench: &Bench, change: &Change, calls: &[&KernelCall]) -> Vec<KernelCall> {
    let (mut varied, mut done) = (Vec::new(), Set::default());
    for call in calls.iter().filter(|call| call.nodes <= REPLAYED_NODES) {
        if let Some(arguments) = without_twins(&call.before)
            && done.insert(&call.name)
        {
            varied.extend(
                bench
                    .executor
                    .call(change.before, &call.name, arguments)
                    .ok(),
            );
        }
    }
    varied
}

/// Shrinks each float argument that equals an earlier one. `None` if there is no such argument.
fn without_twins(arguments: &[Argument]) -> Option<Vec<Argument>> {
    let (mut varied, mut factor) = (arguments.to_vec(), 1.0);
    for (position, argument) in arguments.iter().enumerate() {
        let tensor = &argument.tensor;
        let is_twin = |earlier: &Argument| earlier.tensor.bytes() == tensor.bytes();
        if argument.written == Written::All
            && tensor.dtype().is_float()
            && arguments[..position].iter().any(is_twin)
        {
            factor *= 0.75;
            let (values, shape) = (tensor.to_f64s(), tensor.shape().to_vec());
            let shrunk = |index: usize| Scalar::Float(values[index] * factor);
            varied[position].tensor = Tensor::from_fn(tensor.dtype(), shape, shrunk).ok()?;
        }
    }
    (factor < 1.0).then_some(varied)
}

/// Objects unless `new` left its arguments as `old` did.
fn compare_calls(
    bench: &Bench,
    change: &Change,
    old: &KernelCall,
    new: &KernelCall,
    are_chosen: bool,
) -> Result<(), Objection> {
    if old.after == new.after {
        return Ok(());
    }
    let failed = |position: usize, element: Option<usize>, words: &dyn Fn(&str) -> String| {
        let kernel = change.after.get(&new.name).and_then(Func::as_prim);
        let param = kernel.and_then(|kernel| kernel.params.get(position));
        let param = format!("`{}`", param.map_or("", |param| param.name()));
        let function = change.function_to_blame(Some(&new.name));
        let writer = element.and_then(|element| {
            let place = (position, element);
            bench.executor.writer(change.after, new, place)
        });
        let message = format!("on equal arguments to `{}`, {}", new.name, words(&param));
        Objection::of(Fault::in_function(message, change.after, &function, writer))
    };
    let (inputs, expected) = (tensors(&old.before), tensors(&old.after));
    let mut actual = Vec::new();
    for (position, (left, wanted)) in new.after.iter().zip(&expected).enumerate() {
        let matters = |index: usize| holds_a_value(old, position, index);
        if left.written != Written::All
            && let Some(lost) = (0..wanted.len()).find(|at| !left.holds(*at) && matters(*at))
        {
            let place = wanted.coordinates(lost);
            let words = |param: &str| format!("element {place:?} of {param} is never written");
            return Err(failed(position, None, &words));
        }
        let masked = masked(left, &old.after[position]);
        actual.push(masked.map_err(|error| Objection::Unknown(error.to_string()))?);
    }
    let run = |inputs: &[Tensor]| {
        let mut arguments = old.before.clone();
        for (argument, input) in arguments.iter_mut().zip(inputs) {
            argument.tensor = input.clone();
        }
        let call = bench.executor.call(change.before, &old.name, arguments);
        Some(tensors(&call.ok()?.after))
    };
    let probe = Probe {
        inputs: &inputs,
        results: &expected,
        are_chosen,
        run: &run,
    };
    match first_difference_beyond_rounding(&actual, &expected, probe) {
        None => Ok(()),
        Some(Difference {
            result, element, ..
        }) => {
            let words = |param: &str| describe(param, &actual[result], &expected[result], element);
            Err(failed(result, element, &words))
        }
    }
}

/// Whether `call` left a value in an element of an argument. Compiled code leaves poison where it writes none.
fn holds_a_value(call: &KernelCall, position: usize, index: usize) -> bool {
    let (before, after) = (&call.before[position], &call.after[position]);
    before.holds(index) || after.holds(index) && !poison::is_at(&after.tensor, index)
}

fn tensors(arguments: &[Argument]) -> Vec<Tensor> {
    let arguments = arguments.iter();
    arguments.map(|argument| argument.tensor.clone()).collect()
}

/// The values of `new` where both hold one, and else those of `old`: a kernel may put anything where `old` has none.
fn masked(new: &Argument, old: &Argument) -> Result<Tensor> {
    let tensor = &new.tensor;
    if old.written == Written::All && new.written == Written::All {
        return Ok(tensor.clone());
    }
    Tensor::from_fn(tensor.dtype(), tensor.shape().to_vec(), |index| {
        let is_compared = old.holds(index) && new.holds(index);
        let source = if is_compared { tensor } else { &old.tensor };
        source.get(index).unwrap_or(Scalar::Int(0))
    })
}
