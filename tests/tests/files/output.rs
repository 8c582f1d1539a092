//! Compares what a case prints with its `.out` file.

use std::fmt::Write;
use std::path::Path;

use libtest_mimic::Failed;
use similar::TextDiff;
use tirlab::ir::Tensor;
use tirlab::pipeline::{Compilation, Engine, StageKind};
use tirlab::source::Result;

use crate::case::{Case, Shown};

pub fn check(case: &Case) -> Result<(), Failed> {
    compare(&output(case)?, &case.path.with_extension("out"))
}

/// Fails unless the file holds `actual`, or writes it there if `TIRLAB_BLESS` is set.
pub fn compare(actual: &str, path: &Path) -> Result<(), Failed> {
    let pinned = std::fs::read_to_string(path).unwrap_or_default();
    if actual == pinned {
        return Ok(());
    }
    if std::env::var_os("TIRLAB_BLESS").is_some() {
        return Ok(std::fs::write(path, actual)?);
    }
    let diff = TextDiff::from_lines(pinned.as_str(), actual);
    let diff = diff.unified_diff().header("pinned", "actual").to_string();
    Err(format!("{diff}\nIf the change is right, run the test again with TIRLAB_BLESS=1.").into())
}

fn output(case: &Case) -> Result<String, Failed> {
    let compilation = case.compile();
    let mut text = tirlab_tests::diagnostics(&compilation);
    if !text.is_empty() {
        text.push('\n');
    }
    let module = match compilation.result() {
        Ok(module) => module,
        Err(_) if case.fails => return Ok(text),
        Err(_) => return Err(text.into()),
    };
    if case.fails {
        let trap = values(&compilation)
            .err()
            .ok_or("the program was accepted, and ran")?;
        return Ok(text + &compilation.source().render(&trap, false) + "\n");
    }
    for part in &case.shown {
        match part {
            Shown::Module => writeln!(text, "{}", module.to_string().trim_end())?,
            Shown::Remarks => text += &remarks(&compilation),
            Shown::Lir => {
                for line in compilation.listing("lir")? {
                    writeln!(text, "{}", line.text)?;
                }
            }
            Shown::Traces => {
                for (kernel, trace) in compilation.stages().iter().flat_map(|stage| &stage.traces) {
                    writeln!(text, "# {kernel}\n{trace}")?;
                }
            }
        }
    }
    if case.pins_values {
        for value in values(&compilation)? {
            let numbers: Vec<f64> = value
                .scalars()
                .map(|number| number.to_f64(value.dtype()))
                .collect();
            writeln!(
                text,
                "# gives {}{:?} {numbers:.4?}",
                value.dtype(),
                value.shape()
            )?;
        }
    }
    Ok(text)
}

/// What the passes explain, and which of those that the header names changed nothing.
fn remarks(compilation: &Compilation) -> String {
    let named = compilation.options().passes.as_deref().unwrap_or_default();
    let mut text = String::new();
    for stage in compilation.stages() {
        for remark in &stage.remarks {
            let line = compilation.source().position(remark.span.start).line;
            text += &format!("# {}, line {line}: {}\n", stage.name, remark.text);
        }
        if !stage.changed && (named.contains(&stage.name) || stage.kind == StageKind::PastedPass) {
            text += &format!("# {} changed nothing\n", stage.name);
        }
    }
    text
}

/// What the program gives on seeded inputs.
pub fn values(compilation: &Compilation) -> Result<Vec<Tensor>> {
    compilation
        .load(Engine::Interp)?
        .run(&compilation.seeded_inputs()?)
}
