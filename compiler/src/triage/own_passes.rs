//! Checks tirlab's own passes, a script's schedule steps, and the generated code.

use tirlab_ir::Tensor;
use tirlab_source::{DiagnosticKind, Result, with_deep_stack};

use super::baseline::Failure;
use super::search::{Search, Track};
use super::{Checker, Fault, Outcome, Verdicts};
use crate::pipeline::{Compilation, Engine};

/// The name under which the generated code is checked, after the last pass.
pub const GENERATED_CODE: &str = "CodeGen";

/// Compares every stage of a finished `compilation`, and the code that `engine` generates, on `inputs` alone.
///
/// [`Checker::check_passes`] also makes sure that the inputs would show a fault.
pub fn check_passes(
    compilation: &Compilation,
    inputs: &[Tensor],
    engine: Engine,
) -> Result<Verdicts> {
    let arrays = inputs.iter().enumerate();
    let arrays = arrays.map(|(position, input)| (format!("arr_{position}"), input.clone()));
    Checker::new(compilation.compiler())
        .with_engine(engine)
        .with_only_inputs(arrays.collect())
        .check_finished(compilation)
}

impl Checker<'_> {
    /// Runs the passes that `compilation` has left, and finds the first stage that changes the answer.
    ///
    /// The reference is the typed program before any schedule, and the generated code comes last.
    /// Fails if the program has an error, or the inputs do not suit it.
    pub fn check_passes(&self, compilation: &mut Compilation) -> Result<Verdicts> {
        if !compilation.is_finished() {
            let inputs = match &self.arrays {
                Some(arrays) => compilation.bind_inputs(arrays.clone()),
                None => compilation.seeded_inputs(),
            };
            // Inputs that do not fit the scheduled program may fit it as it was written.
            if let Ok(inputs) = inputs {
                compilation.specialize(&inputs);
            }
            compilation.finish();
        }
        self.check_finished(compilation)
    }

    fn check_finished(&self, compilation: &Compilation) -> Result<Verdicts> {
        with_deep_stack(|| self.check_stages(compilation))
    }

    fn check_stages(&self, compilation: &Compilation) -> Result<Verdicts> {
        let (first, entry) = compilation.typed_entry()?;
        let (options, stages) = (compilation.options(), compilation.stages());
        compilation.require_constants()?;
        if self.arrays.is_none() {
            compilation.seeded_inputs()?;
        }
        let mut search = self.search(compilation.compiler(), options);
        let mut track = None;
        for (position, stage) in stages.iter().enumerate() {
            let (name, module) = (&stage.name, &stage.module);
            match &mut track {
                _ if position < first => {
                    let reason = "it comes before the typed program, which is the reference";
                    search.push(name, Outcome::Skipped(reason.to_owned()));
                }
                track if position > first && !stage.changed => search.repeat(name, track.as_mut()),
                Some(track) => search.compare(name, module, track),
                None => track = search.start(name, module, std::slice::from_ref(entry), None),
            }
            self.report_progress(search.last());
            if search.has_failed() {
                break;
            }
        }
        if !search.has_failed() {
            check_ending(compilation, &mut search, track.as_ref())?;
        }
        search.finish(|position| Some(stages.get(position)?.module.to_string()))
    }
}

/// Checks what comes after the last stage: a pass that failed, or the generated code.
fn check_ending(
    compilation: &Compilation,
    search: &mut Search,
    track: Option<&Track>,
) -> Result<()> {
    let engine = search.bench.executor.engine;
    match (compilation.failed_step(), track) {
        // A refused schedule or an unsupported operator is an error of the program, not a fault of a pass.
        (Some((_, error)), _) if error.kind() != DiagnosticKind::Bug => return Err(error.clone()),
        (Some((pass, error)), _) => {
            search.fail(pass, Failure::of(Fault::of("it fails", error)), track)
        }
        (None, Some(track)) if engine.generates_code() => {
            let run = |_: &str, inputs: &[Tensor]| Some(engine.run(compilation, inputs));
            search.compare_code(GENERATED_CODE, track, &run);
        }
        (None, _) => {}
    }
    Ok(())
}
