use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use similar::TextDiff;

use super::failure::{Failure, Locate, Outcome};
use super::files;
use super::program::{self, Inputs, Opened, ProgramArguments};
use super::share::DEFAULT_BASE;
use crate::pipeline::{Compiler, Options, Signature};
use crate::triage::{self, Dump, Verdicts};
use tirlab_source::{Diagnostic, SourceFile, Span};

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
    /// Print the finding as JSON
    #[arg(long)]
    json: bool,
    /// Also write a bug report in Markdown, with a script for TVM 0.27
    #[arg(long, value_name = "REPORT.md")]
    report: Option<PathBuf>,
    /// Where the playground is served, for the report's link
    #[arg(long, value_name = "URL", default_value = DEFAULT_BASE)]
    base: String,
    #[command(flatten)]
    program: ProgramArguments,
}

/// What was checked and what came of it.
struct Finding {
    verdicts: Verdicts,
    /// The text that the fault's span points into.
    source: SourceFile,
    /// The first bad stage's text, after that of the stage before it.
    change: Option<[String; 2]>,
}

pub(super) fn bisect(arguments: &Arguments) -> Outcome {
    let (program, compiler) = (&arguments.program, arguments.program.common.compiler());
    let finding = if program.file.is_dir() {
        check_dump(
            &read_folder(&program.file)?,
            &compiler,
            program.common.options(Options::default()),
            arguments,
        )?
    } else {
        let opened = program.open()?;
        match program::as_text(&opened.bytes).and_then(|text| Dump::from_log(&text)) {
            Some(dump) => check_dump(&dump, &compiler, opened.options, arguments)?,
            None => check_own_passes(opened, &compiler, arguments)?,
        }
    };
    if let Some(path) = &arguments.report {
        files::write(
            path,
            triage::bug_report(&finding.verdicts, &arguments.base)?.as_bytes(),
        )?;
    }
    files::print(&if arguments.json {
        finding.json()
    } else {
        finding.text()
    })?;
    match (
        finding.verdicts.first_bad(),
        finding.verdicts.has_reference(),
    ) {
        (Some(_), _) => Err(Failure::Reported),
        (None, false) => Err(Diagnostic::invalid(
            Span::NONE,
            "no stage could be run, so nothing was compared",
        )
        .into()),
        (None, true) => Ok(()),
    }
}

fn read_folder(folder: &Path) -> Outcome<Dump> {
    let failed = |error: std::io::Error| {
        Failure::io(format_args!("cannot read {}", folder.display()), &error)
    };
    let mut stages = Vec::new();
    for entry in std::fs::read_dir(folder).map_err(failed)? {
        let path = entry.map_err(failed)?.path();
        let name = path.display().to_string();
        if Dump::stage_name(&name).is_some() {
            stages.push((name, files::read(&path)?));
        }
    }
    Ok(Dump::from_files(stages)?)
}

fn check_dump(
    dump: &Dump,
    compiler: &Compiler,
    options: Options,
    arguments: &Arguments,
) -> Outcome<Finding> {
    let arrays = arguments.inputs.arrays(compiler.max_memory())?;
    let make_inputs = |signature: &Signature| match arrays.clone() {
        Some(arrays) => signature.bind_inputs(arrays, &options.dims, compiler.max_memory()),
        None => signature.seeded_inputs(&options.dims, options.seed, compiler.max_memory()),
    };
    let verdicts = dump.check(compiler, &options, &make_inputs)?;
    let last = verdicts.stages.len() - 1;
    let stage = &dump.stages[last];
    let file = match stage.lines_before {
        0 => arguments.program.file.join(format!("{}.py", stage.name)),
        _ => arguments.program.file.clone(),
    };
    Ok(Finding {
        change: last
            .checked_sub(1)
            .map(|before| [dump.stages[before].text.clone(), stage.text.clone()]),
        source: SourceFile::new(file.display().to_string(), stage.text.as_str())
            .starting_after_line(stage.lines_before),
        verdicts,
    })
}

fn check_own_passes(
    opened: Opened,
    compiler: &Compiler,
    arguments: &Arguments,
) -> Outcome<Finding> {
    let mut compilation = program::reported(opened.check(compiler, false))?;
    let inputs = arguments.inputs.bind(&mut compilation)?;
    compilation.finish();
    let verdicts = triage::check_passes(&compilation, &inputs, arguments.program.common.engine()?)
        .within(compilation.source())?;
    let last = verdicts.stages.len() - 1;
    let pair = compilation
        .stages()
        .get(last.saturating_sub(1)..=last)
        .and_then(<[_]>::as_array::<2>);
    Ok(Finding {
        change: pair.map(|pair| pair.each_ref().map(|stage| stage.module.to_string())),
        source: compilation.source().clone(),
        verdicts,
    })
}

impl Finding {
    fn diff(&self) -> Option<String> {
        let ([before, after], [.., good, bad]) = (self.change.as_ref()?, &self.verdicts.stages[..])
        else {
            return None;
        };
        let [before, after] = [before, after].map(|text| format!("{}\n", text.trim_end()));
        Some(
            TextDiff::from_lines(&before, &after)
                .unified_diff()
                .header(&good.name, &bad.name)
                .to_string(),
        )
    }

    fn text(&self) -> String {
        let mut text = String::new();
        for stage in &self.verdicts.stages {
            let (word, reason) = stage.outcome.describe();
            text += format!(
                "{word:11}{:48}{}",
                stage.name.escape_debug().to_string(),
                reason.filter(|_| word != "failed").unwrap_or_default()
            )
            .trim_end();
            text += "\n";
        }
        let Some((name, fault)) = self.verdicts.first_bad() else {
            return text
                + "\nNo stage changes the result on these inputs. That is a test, not a proof.";
        };
        if self.verdicts.fails_as_written {
            let message = format!(
                "no pass is at fault, since the program fails as it was written: {}",
                fault.message
            );
            return format!(
                "{text}\n{}",
                self.source
                    .render(&Diagnostic::invalid(fault.span, message), false)
            );
        }
        let mut error = Diagnostic::invalid(
            fault.span,
            format!("the first bad stage is `{name}`: {}", fault.message),
        );
        if let Some(statement) = &fault.statement {
            error = error.with_help(format!("that element was written by: {statement}"));
        }
        format!(
            "{text}\n{}\n\n{}",
            self.source.render(&error, false),
            self.diff().unwrap_or_default()
        )
    }

    fn json(&self) -> String {
        let first_bad = self
            .verdicts
            .first_bad()
            .filter(|_| !self.verdicts.fails_as_written);
        let stages = self.verdicts.stages.iter().map(|stage| {
            let (outcome, reason) = stage.outcome.describe();
            json!({ "name": stage.name, "outcome": outcome, "reason": reason })
        });
        let report = json!({
            "first_bad": first_bad.map(|(name, _)| name),
            "statement": first_bad.and_then(|(_, fault)| fault.statement.as_ref()),
            "diff": first_bad.and_then(|_| self.diff()),
            "stages": stages.collect::<Vec<_>>(),
        });
        report.to_string()
    }
}
