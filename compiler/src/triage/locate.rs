//! Finds the function at fault in a stage that has been shown to be wrong.

use tirlab_ir::print::{self, PrintOptions};
use tirlab_ir::{DType, Func, Map, Module, Name, Tensor};
use tirlab_source::Span;

use super::compare::Tolerance;
use super::execute::KernelCall;
use super::kernels::{fingerprint, with_callees};

/// A wrong stage, after the last sound one.
pub(super) struct Change<'a> {
    pub(super) before: &'a Module,
    pub(super) after: &'a Module,
    pub(super) entry: &'a Name,
}

/// The values that the calls of one run computed, by dtype and length. A reshape keeps both.
struct Values<'a>(Map<(DType, usize), Vec<(&'a Tensor, Tolerance)>>);

impl<'a> Values<'a> {
    fn of(calls: &'a [KernelCall]) -> Values<'a> {
        let mut values: Map<_, Vec<_>> = Map::default();
        for (_, output) in calls.iter().flat_map(KernelCall::outputs) {
            let tensor = &output.tensor;
            let alike = values.entry((tensor.dtype(), tensor.len())).or_default();
            alike.push((tensor, Tolerance::of(tensor)));
        }
        Values(values)
    }

    fn alike(&self, tensor: &Tensor) -> &[(&'a Tensor, Tolerance)] {
        let alike = self.0.get(&(tensor.dtype(), tensor.len()));
        alike.map_or(&[], Vec::as_slice)
    }

    fn has(&self, tensor: &Tensor) -> bool {
        let mut alike = self.alike(tensor).iter();
        alike.any(|(known, tolerance)| tolerance.first_mismatch(tensor, known, |_| 0.0).is_none())
    }
}

impl Change<'_> {
    /// The first new call with an output that stands in for a value which the stage no longer computes, and
    /// the argument and element where the two first differ.
    ///
    /// Calls are paired by their values, since a pass may have renamed, fused or reordered the kernels.
    pub(super) fn first_wrong_call<'c>(
        &self,
        old_calls: &[KernelCall],
        new_calls: &'c [KernelCall],
    ) -> Option<(&'c KernelCall, (usize, usize))> {
        // A TIR entry is its own only call. An output may differ by having been left alone.
        if let ([old], [new]) = (old_calls, new_calls)
            && new.name == *self.entry
        {
            let mut pairs = new.after.iter().zip(&old.after).enumerate();
            return pairs.find_map(|(position, (actual, expected))| {
                let tolerance = Tolerance::of(&expected.tensor);
                let element = tolerance.first_mismatch(&actual.tensor, &expected.tensor, |_| 0.0);
                Some((new, (position, element?)))
            });
        }
        let (old_values, new_values) = (Values::of(old_calls), Values::of(new_calls));
        for call in new_calls {
            for (position, output) in call.outputs() {
                let output = &output.tensor;
                if old_values.has(output) {
                    continue;
                }
                let mut alike = old_values.alike(output).iter();
                let lost =
                    alike.find(|(old, _)| old.shape() == output.shape() && !new_values.has(old));
                if let Some((old, tolerance)) = lost
                    && let Some(element) = tolerance.first_mismatch(output, old, |_| 0.0)
                {
                    return Some((call, (position, element)));
                }
            }
        }
        None
    }

    /// The function whose change made a call of `kernel` go wrong: that kernel, one that it calls, or else a graph.
    pub(super) fn function_to_blame(&self, kernel: Option<&Name>) -> Name {
        let kernels = kernel.map_or(Vec::new(), |name| with_callees(self.after, name));
        for (name, kernel) in kernels {
            let old = self.before.get(&name).and_then(Func::as_prim);
            if old.is_none_or(|old| fingerprint(old) != fingerprint(kernel)) {
                return name;
            }
        }
        let graphs = self.after.graph_functions().map(|(name, _)| name);
        let mut graphs = std::iter::once(self.entry).chain(graphs);
        let changed = graphs.find(|name| text(self.before, name) != text(self.after, name));
        changed.unwrap_or(self.entry).clone()
    }
}

fn text(module: &Module, name: &Name) -> Option<String> {
    let mut alone = Module::default();
    alone.set(name.clone(), module.get(name)?.clone());
    Some(print::script(&alone, &PrintOptions::default()).text)
}

/// The last function that starts at or before `span`.
pub(super) fn function_at(module: &Module, span: Span) -> Option<&Name> {
    let starts = module.functions();
    let starts = starts.map(|(name, function)| (function.span(), name));
    let before = starts.filter(|(start, _)| *start != Span::NONE && start.start <= span.start);
    let (_, name) = before.max_by_key(|(start, _)| start.start)?;
    (span != Span::NONE).then_some(name)
}
