//! Runs a case before and after its passes. A pinned output shows change; this shows that the output is right.

use libtest_mimic::{Completion, Failed};
use tirlab::ir::Tensor;
use tirlab::ir::print::{self, PrintOptions};
use tirlab::pipeline::{Compilation, Engine};
use tirlab_tests::{assert_close, expect, processor_has};

use crate::case::Case;

pub fn check(case: &Case) -> Result<Completion, Failed> {
    let after = case.compile();
    let (printed, reread) = read_back(case, &after);
    expect(&reread, reread.result());
    if let Some(reason) = &case.skip {
        return Ok(Completion::ignored_with(reason));
    }
    let before = case.as_written(&case.text);
    let inputs = expect(&before, before.seeded_inputs());
    let expected = run(&before, Engine::Interp, &inputs);
    assert_close(&run(&reread, Engine::Interp, &inputs), &expected, &printed);
    if let Some(feature) = case.needs.iter().find(|feature| !processor_has(feature)) {
        let reason = format!("only interpreted: this processor lacks {feature}");
        return Ok(Completion::ignored_with(reason));
    }
    for engine in &case.engines {
        assert_close(
            &run(&after, *engine, &inputs),
            &expected,
            &format!("{engine:?}"),
        );
    }
    Ok(Completion::Completed)
}

/// The text of the last stage, and that text as a program. Going through it also shows that the stage reads back.
pub fn read_back(case: &Case, compilation: &Compilation) -> (String, Compilation) {
    let options = PrintOptions {
        constants: true,
        ..PrintOptions::default()
    };
    let printed = print::script(expect(compilation, compilation.result()), &options).text;
    let reread = case.as_written(&printed);
    (printed, reread)
}

fn run(compilation: &Compilation, engine: Engine, inputs: &[Tensor]) -> Vec<Tensor> {
    expect(
        compilation,
        compilation.load(engine).and_then(|code| code.run(inputs)),
    )
}
