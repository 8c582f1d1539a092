use super::{Fault, Outcome, Verdicts};
use crate::pipeline::{Compilation, Engine};
use tirlab_ir::Tensor;
use tirlab_source::{DiagnosticKind, Result};

/// The name under which the generated code is checked, after the last pass.
pub(crate) const GENERATED_CODE: &str = "CodeGen";

/// Interprets every stage of `compilation` on `inputs`, then runs the code that `engine` generates.
///
/// The reference is the typed program before any schedule. Fails only if there is no such program.
pub fn check_passes(
    compilation: &Compilation,
    inputs: &[Tensor],
    engine: Engine,
) -> Result<Verdicts> {
    let (first, entry) = compilation.typed_entry()?;
    let max_memory = compilation.compiler().max_memory();
    compilation.require_runnable(inputs)?;
    let mut verdicts = Verdicts::default();
    for (index, stage) in compilation.stages().iter().enumerate() {
        let outcome = match verdicts.repeated() {
            _ if index < first => Outcome::Skipped("it is not typed yet".to_owned()),
            Some(outcome) if index > first && (!stage.changed || !verdicts.has_reference()) => {
                outcome
            }
            _ => verdicts.interpret(&stage.module, entry, inputs, max_memory, index == first),
        };
        verdicts.push(&stage.name, outcome);
        if verdicts.first_bad().is_some() {
            verdicts.fails_as_written = index == first;
            return Ok(verdicts);
        }
    }
    if let Some((pass, error)) = compilation.failed_step() {
        // A refused schedule or an unsupported operator is an error of the program, not a fault of a pass.
        if error.kind() != DiagnosticKind::Bug {
            return Err(error.clone());
        }
        verdicts.push(pass, Outcome::Failed(Fault::of("it fails", error)));
    } else if engine != Engine::Interp && verdicts.has_reference() {
        let outcome =
            verdicts.judge_results(compilation.load(engine).and_then(|code| code.run(inputs)));
        verdicts.push(GENERATED_CODE, outcome);
    }
    Ok(verdicts)
}
