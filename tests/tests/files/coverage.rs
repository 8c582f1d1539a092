//! No pass and no kind of diagnostic lacks a file, and no pinned output lacks its program.

use std::path::PathBuf;
use std::sync::Arc;

use libtest_mimic::{Failed, Trial};
use tirlab::passes::tvm_passes;
use tirlab::pipeline::Compiler;

use crate::case::Case;

pub fn trials(cases: &[Arc<Case>], files: &[PathBuf]) -> Vec<Trial> {
    let (for_passes, files) = (cases.to_vec(), files.to_vec());
    vec![
        Trial::test("coverage::every_pass_changes_its_example", move || {
            every_pass(&for_passes)
        }),
        Trial::test("coverage::every_output_has_a_program", move || {
            every_output(&files)
        }),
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
