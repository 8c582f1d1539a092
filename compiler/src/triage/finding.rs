//! A check's verdicts together with what was checked, from which the table and the report are written.

use std::fmt;

use tirlab_source::{Result, SourceFile};

use super::{BUILT_MODULE, Checked, Checker, Conclusion, Dump, Opened, Outcome, Verdicts};
use crate::pipeline::{Compilation, Options};

/// What was checked, and what came of it. It displays as a table of the stages, the fault and the summary.
pub struct Finding {
    /// What came of each stage.
    pub verdicts: Verdicts,
    /// The text that the fault's span points into.
    source: SourceFile,
    subject: Subject,
}

enum Subject {
    Dump(Dump, Options),
    OwnPasses(Box<Compilation>),
}

impl Finding {
    /// Checks TVM's stages in `dump`, which `opened` holds.
    pub fn of_dump(checker: &Checker, dump: Dump, opened: &Opened) -> Result<Finding> {
        let verdicts = checker.check_dump(&dump, &opened.options)?;
        checker.compiler.cancellation().check()?;
        // A built module is checked as a stage, but has no text.
        let dumped = verdicts
            .stages
            .iter()
            .filter(|stage| stage.name != BUILT_MODULE);
        let last = &dump.stages()[dumped.count().saturating_sub(1)];
        let source = SourceFile::new(opened.file_of_stage(&last.name), last.text.clone());
        Ok(Finding {
            source: source.starting_after_line(last.lines_before),
            verdicts,
            subject: Subject::Dump(dump, opened.options.clone()),
        })
    }

    /// Checks tirlab's own passes on a program. An error's span points into the compilation's source.
    pub fn of_passes(checker: &Checker, mut compilation: Compilation) -> Result<Finding> {
        let verdicts = checker.check_passes(&mut compilation)?;
        checker.compiler.cancellation().check()?;
        Ok(Finding {
            source: compilation.source().clone(),
            verdicts,
            subject: Subject::OwnPasses(Box::new(compilation)),
        })
    }

    /// A bug report in Markdown, with a link to the playground at `base`.
    pub fn report(&self, checker: &Checker, base: &str) -> Result<String> {
        match &self.subject {
            Subject::Dump(dump, options) => {
                checker.report_dump(dump, options, &self.verdicts, base)
            }
            Subject::OwnPasses(compilation) => {
                checker.report_passes(compilation, &self.verdicts, base)
            }
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdicts = &self.verdicts;
        for Checked { name, outcome } in &verdicts.stages {
            let reason = match outcome {
                Outcome::Failed(_) => "",
                _ => outcome.reason().unwrap_or_default(),
            };
            let name = name.escape_debug().to_string();
            let row = format!("{:11}{name:48}{reason}", outcome.word());
            writeln!(f, "{}", row.trim_end())?;
        }
        if let Some((name, fault)) = verdicts.failure() {
            let lead = match verdicts.conclusion {
                Conclusion::FirstBad => format!("the first bad stage is `{name}`: "),
                Conclusion::FailsAsWritten => "no pass is at fault, since ".to_owned(),
                _ => format!("`{name}` is wrong: "),
            };
            writeln!(
                f,
                "\n{}",
                self.source.render(&fault.to_diagnostic(&lead), false)
            )?;
        }
        if let Some(diff) = &verdicts.diff {
            write!(f, "\n{diff}")?;
        }
        write!(f, "\n{}", verdicts.summary())
    }
}
