//! No pass, no schedule primitive and no kind of diagnostic lacks a file, and no pinned output lacks its program.

use std::path::PathBuf;
use std::sync::Arc;

use libtest_mimic::{Failed, Trial};
use tirlab::passes::tvm_passes;
use tirlab::pipeline::Compiler;
use tirlab::schedule::primitives;
use tirlab::source::DiagnosticKind;

use crate::case::Case;

pub fn trials(cases: &[Arc<Case>], files: &[PathBuf]) -> Vec<Trial> {
    let over_cases = |name: &str, test: fn(&[Arc<Case>]) -> Result<(), Failed>| {
        let cases = cases.to_vec();
        Trial::test(format!("coverage::{name}"), move || test(&cases))
    };
    let files = files.to_vec();
    vec![
        over_cases("every_pass_changes_its_example", every_pass),
        over_cases("every_primitive_has_an_example", every_primitive),
        over_cases("every_kind_of_diagnostic_is_pinned", every_diagnostic),
        Trial::test("coverage::every_output_has_a_program", move || {
            every_output(&files)
        }),
        Trial::test("coverage::the_manual_lists_every_pass", manual),
    ]
}

fn none_of(lacking: Vec<String>, what: &str) -> Result<(), Failed> {
    if lacking.is_empty() {
        return Ok(());
    }
    Err(format!("{what}: {}", lacking.join(", ")).into())
}

/// `passes/NAME.py` is the example of the pass `NAME`.
fn every_pass(cases: &[Arc<Case>]) -> Result<(), Failed> {
    let mut lacking = Vec::new();
    for pass in Compiler::new().passes().iter().chain(tvm_passes()) {
        let example = cases
            .iter()
            .find(|case| case.name == format!("passes/{}", pass.name()));
        let is_changed = example.is_some_and(|case| {
            let compilation = case.compile();
            let mut stages = compilation.stages().iter();
            stages.any(|stage| stage.changed && stage.pass.as_ref() == Some(pass))
        });
        if !is_changed {
            lacking.push(pass.name().to_owned());
        }
    }
    none_of(lacking, "these passes change no program `passes/NAME.py`")
}

/// `schedules/NAME.py` calls the primitive `NAME`. Queries, which change nothing, need no file.
fn every_primitive(cases: &[Arc<Case>]) -> Result<(), Failed> {
    let is_query = |name: &str| {
        name.starts_with("get_") || ["enter_postproc", "seed", "work_on"].contains(&name)
    };
    let has_example = |name: &str| {
        let example = cases
            .iter()
            .find(|case| case.name == format!("schedules/{name}"));
        example.is_some_and(|case| case.text.contains(&format!("sch.{name}(")))
    };
    let lacking = primitives().filter(|name| !is_query(name) && !has_example(name));
    none_of(
        lacking.map(str::to_owned).collect(),
        "these primitives have no program `schedules/NAME.py`",
    )
}

/// A `Bug` is left out, since no program should cause one.
fn every_diagnostic(cases: &[Arc<Case>]) -> Result<(), Failed> {
    use DiagnosticKind::{Invalid, Limit, Trap, Unsupported, Warning};
    let mut lacking = vec![Invalid, Unsupported, Limit, Trap, Warning];
    for case in cases
        .iter()
        .filter(|case| case.name.starts_with("diagnostics/"))
    {
        let compilation = case.compile();
        let trap = crate::output::values(&compilation).err();
        for found in compilation.diagnostics().iter().chain(&trap) {
            lacking.retain(|kind| *kind != found.kind());
        }
    }
    none_of(
        lacking.iter().map(|kind| format!("{kind:?}")).collect(),
        "no program in `diagnostics` gives",
    )
}

fn manual() -> Result<(), Failed> {
    let page = tirlab::passes::reference(&Compiler::new().passes());
    crate::output::compare(&page, &tirlab_tests::repository().join("docs/passes.md"))
}

fn every_output(files: &[PathBuf]) -> Result<(), Failed> {
    let has_program = |output: &PathBuf| {
        ["py", "relay"]
            .iter()
            .any(|kind| files.contains(&output.with_extension(kind)))
    };
    let outputs = files
        .iter()
        .filter(|path| crate::has_extension(path, &["out"]));
    let stale = outputs.filter(|output| !has_program(output));
    none_of(
        stale.map(|path| path.display().to_string()).collect(),
        "these have no program",
    )
}
