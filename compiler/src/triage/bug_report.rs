//! A report that can be pasted into TVM's issue tracker as it is.

use std::time::Duration;

use tirlab_ir::Set;
use tirlab_source::{Result, Span, bail, with_deep_stack};

use super::kernels::with_callees;
use super::text::{functions, retain_functions};
use super::{Candidate, Checker, Dump, Goal, Progress, Verdicts, reduce, reproducer};
use crate::exchange::link::Link;
use crate::exchange::npz;
use crate::pipeline::{Compilation, Compiler, Input, Options};

/// Someone is waiting for the report, so reducing for it stops after this long, or after this many tests.
const REDUCING_TIME: Duration = Duration::from_secs(20);
const REDUCING_TESTS: usize = 1_000;

/// GitHub takes 65,536 characters in an issue, and half is left for the rest of the report.
const SCRIPT_BYTES: usize = 32_000;

impl Checker<'_> {
    /// Markdown on what [`check_dump`](Self::check_dump) found, with a script for TVM 0.27 and a link to the stages
    /// in the playground at `base`. If one kernel alone shows the same fault, the report is about that kernel.
    pub fn report_dump(
        &self,
        dump: &Dump,
        options: &Options,
        verdicts: &Verdicts,
        base: &str,
    ) -> Result<String> {
        with_deep_stack(|| {
            if let Some((alone, options, verdicts)) = self.kernel_alone(dump, options, verdicts) {
                let link = Link::of_files(alone.to_files(), options);
                return self.quiet().markdown(&verdicts, link, base);
            }
            let files = dump.truncated(verdicts.stages.len()).to_files();
            self.markdown(verdicts, Link::of_files(files, options.clone()), base)
        })
    }

    /// As [`report_dump`](Self::report_dump), for [`check_passes`](Self::check_passes). The program is reduced
    /// first, if made-up inputs show the same fault.
    pub fn report_passes(
        &self,
        compilation: &Compilation,
        verdicts: &Verdicts,
        base: &str,
    ) -> Result<String> {
        with_deep_stack(|| {
            let whole = Candidate::of(compilation)?;
            if let Some((small, verdicts)) = self.reduced(whole.clone(), verdicts) {
                let link = Link::new(small.text, small.options);
                return self.quiet().markdown(&verdicts, link, base);
            }
            self.markdown(verdicts, Link::new(whole.text, whole.options), base)
        })
    }

    /// The dump with only the kernel at fault, if the same stage is then the first bad one.
    fn kernel_alone(
        &self,
        dump: &Dump,
        options: &Options,
        verdicts: &Verdicts,
    ) -> Option<(Dump, Options, Verdicts)> {
        let (bad, fault) = verdicts.first_bad()?;
        let kernel = fault.function.as_deref()?;
        let stages = dump.stages().get(..verdicts.stages.len())?;
        let has_kernel = |text: &str| functions(text).iter().any(|(name, _)| *name == kernel);
        // From the stage where TVM sets the graph aside, every pass works on kernels one by one.
        let graph_ends = stages
            .iter()
            .rposition(|stage| stage.text.contains("@R.function"))?;
        let stages: Vec<_> = stages[graph_ends..]
            .iter()
            .filter(|stage| has_kernel(&stage.text))
            .collect();
        let first = Input::new("", &*stages.first()?.text_alone());
        let first = self.compiler.check(first, &Options::default());
        let needed = with_callees(first.checked().ok()?, kernel).into_iter();
        let needed: Set<String> = needed.map(|(name, _)| name.to_string()).collect();
        let stages = stages.iter().map(|stage| {
            let text = retain_functions(&stage.text_alone(), |name| needed.contains(name));
            (stage.name.clone(), text)
        });
        let alone = Dump::from_stages(stages).ok()?;
        let options = Options {
            entry: Some(kernel.to_owned()),
            seed: options.seed,
            ..Options::default()
        };
        let again = self.quiet().check_dump(&alone, &options).ok()?;
        (again.first_bad()?.0 == bad).then_some((alone, options, again))
    }

    fn reduced(&self, mut start: Candidate, verdicts: &Verdicts) -> Option<(Candidate, Verdicts)> {
        let (bad, _) = verdicts.first_bad()?;
        let (checker, host) = (self.quiet(), self.compiler.host());
        let goal = Goal::same_bad_pass(&mut start, &checker)?;
        if goal != Goal::SameBadPass(bad.to_owned()) {
            return None;
        }
        let deadline = host.now() + REDUCING_TIME;
        let mut judge = |candidate: &Candidate| goal.holds(candidate, &checker);
        let mut goes_on = |now: Progress| now.tests < REDUCING_TESTS && host.now() < deadline;
        let small = reduce(self.compiler, start, &mut judge, &mut goes_on).ok()?;
        let verdicts = checker.check_passes(&mut small.check(self.compiler)).ok()?;
        Some((small, verdicts))
    }

    fn markdown(&self, verdicts: &Verdicts, mut link: Link, base: &str) -> Result<String> {
        let Some(reference) = &verdicts.reference else {
            bail!(
                Span::NONE,
                "no stage ran to its end, so there is no expected result to report"
            );
        };
        let mut report = format!("### What happens\n\n{}", fenced("text", &finding(verdicts)));
        for (title, results) in [
            ("Expected", &verdicts.expected),
            ("Actual", &verdicts.actual),
        ] {
            let lines = results.iter().enumerate();
            let lines = lines.map(|(index, result)| format!("result {index}: {result:?}\n"));
            if !results.is_empty() {
                report += &format!(
                    "\n### {title}\n\n{}",
                    fenced("text", &lines.collect::<String>())
                );
            }
        }
        let script = reproducer::script(reference, &verdicts.expected)?;
        report += "\n### Steps to reproduce\n\n";
        if script.len() > SCRIPT_BYTES {
            report += "The script is too long to paste into an issue, so attach this report as a file.\n\n";
        }
        report += &fenced("python", &script);
        report += &format!(
            "\n### Versions\n\nThe script is for Apache TVM 0.27. Expected values are from tirlab {}.\n",
            env!("CARGO_PKG_VERSION")
        );
        link.verdict = Some(verdicts.to_shared());
        link.inputs = self.arrays.as_deref().map(npz::write_named).transpose()?;
        Ok(report
            + &link_line(
                link,
                &base.replace(['<', '>', ' ', '\n'], ""),
                self.compiler,
            ))
    }
}

fn finding(verdicts: &Verdicts) -> String {
    let Some((stage, fault)) = verdicts.failure() else {
        return verdicts.summary();
    };
    let mut lines = match verdicts.first_bad() {
        Some(_) => format!("first bad stage: {stage}\n{}\n", fault.message),
        None => format!("{}\n{}\n", verdicts.summary(), fault.message),
    };
    let details = [
        ("function", &fault.function),
        ("written by", &fault.statement),
    ];
    for (label, detail) in details {
        if let Some(detail) = detail {
            lines += &format!("{label}: {detail}\n");
        }
    }
    lines
}

fn link_line(mut link: Link, base: &str, compiler: &Compiler) -> String {
    if let Ok(address) = link.to_address(base) {
        return format!("\n[Open it in tirlab](<{address}>)\n");
    }
    if let Ok(bare) = link.without_weights(compiler) {
        link = bare;
    }
    if link.to_address(base).is_err() && link.inputs.take().is_some() {
        link.left_out.push("the inputs".to_owned());
    }
    let left_out = link.left_out.join(" and ");
    match link.to_address(base) {
        Ok(address) => format!("\n[Open it in tirlab](<{address}>), without {left_out}.\n"),
        Err(_) => "\nIt is too large for a link. tirlab can share it as a file.\n".to_owned(),
    }
}

/// A fence longer than any run of backticks in `text`, so that nothing in it can end the block.
fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(
        text.split(|c| c != '`')
            .map(str::len)
            .max()
            .unwrap_or(0)
            .max(2)
            + 1,
    );
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_end())
}
