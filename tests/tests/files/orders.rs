//! Any order of passes keeps the answer, or is refused with a reason.

use std::sync::Arc;

use libtest_mimic::Trial;
use tirlab::ir::Tensor;
use tirlab::passes::{Pass, tvm_passes};
use tirlab::pipeline::{Compiler, Engine};
use tirlab::source::DiagnosticKind;
use tirlab_tests::{Choices, assert_close, diagnostics, expect, for_each_case};

use crate::answer::read_back;
use crate::case::Case;

/// The programs are the examples of the passes and of the schedule primitives.
pub fn trial(cases: &[Arc<Case>]) -> Trial {
    let is_example = |case: &&Arc<Case>| {
        ["passes/", "schedules/"]
            .iter()
            .any(|folder| case.name.starts_with(folder))
    };
    let runs = |case: &&Arc<Case>| case.skip.is_none() && !case.fails && case.text.len() < 4096;
    let cases: Vec<Arc<Case>> = cases
        .iter()
        .filter(is_example)
        .filter(runs)
        .cloned()
        .collect();
    Trial::test("random_orders_of_passes_keep_the_answer", move || {
        let pipeline = Compiler::new().passes();
        // The front end's passes run in any case.
        let own = pipeline
            .iter()
            .skip_while(|pass| pass.name() != "RelayToRelax")
            .skip(1);
        let passes: Vec<&Pass> = own
            .chain(tvm_passes())
            .filter(|pass| pass.keeps_meaning())
            .collect();
        let mut answers = vec![None; cases.len()];
        for_each_case(200, |random| {
            let number = random.usize(..cases.len());
            let case = &cases[number];
            let answer = answers[number].get_or_insert_with(|| Answer::of(case));
            try_order(case, answer, &passes, random);
        });
        Ok(())
    })
}

/// What a program gives before any pass.
#[derive(Clone)]
struct Answer {
    inputs: Vec<Tensor>,
    results: Vec<Tensor>,
}

impl Answer {
    fn of(case: &Case) -> Answer {
        let before = case.as_written(&case.text);
        let inputs = expect(&before, before.seeded_inputs());
        let results = before
            .load(Engine::Interp)
            .and_then(|code| code.run(&inputs));
        Answer {
            results: expect(&before, results),
            inputs,
        }
    }
}

/// Mixes random passes in with the case's own, which bring the program to where most passes find work.
fn try_order(case: &Case, answer: &Answer, passes: &[&Pass], random: &mut Choices) {
    let mut options = case.options.clone();
    let entries = options.passes.get_or_insert_default();
    entries.retain(|entry| !["ExpandMeta", "InferType", "RelayToRelax"].contains(&entry.as_str()));
    while random.u8(..12) > 0 {
        let pass = passes[random.usize(..passes.len())];
        let entry = pass.name().to_owned();
        let position = entries.len()
            - if random.bool() {
                random.usize(..=entries.len())
            } else {
                0
            };
        entries.insert(position, entry);
    }
    let context = format!("{} after {}", case.name, entries.join(","));
    let mut after = case.check(&case.text, &options);
    after.finish();
    if let Err(error) = after.result() {
        let is_broken =
            error.kind() == DiagnosticKind::Bug || error.message().contains("ill-formed");
        return assert!(!is_broken, "{context}: {}", diagnostics(&after));
    }
    let (_, reread) = read_back(case, &after);
    match reread
        .load(Engine::Interp)
        .and_then(|code| code.run(&answer.inputs))
    {
        Ok(results) => assert_close(&results, &answer.results, &context),
        Err(error) => assert!(
            error.kind() == DiagnosticKind::Unsupported,
            "{context}: {error}"
        ),
    }
}
