//! What Check passes found, and the ways on from there: Reduce, and Copy as a bug report.

use tirlab::view::{Reduction, Verdict, Verdicts};
use yew::prelude::*;

use super::App;
use super::controls::{hint, prose};
use super::jobs::{Done, Job};
use crate::protocol::Settings;

impl App {
    pub(super) fn verdict_mark(&self, key: &str) -> Html {
        let Some(Done {
            result: Ok(verdicts),
            outdated: false,
        }) = &self.jobs.check
        else {
            return Html::default();
        };
        let (class, mark, label) = match verdicts
            .steps
            .iter()
            .find(|(step, _)| step == key)
            .map(|(_, verdict)| verdict)
        {
            Some(Verdict::Passed) => ("passed", "✓", "passed".to_owned()),
            Some(Verdict::Failed) => ("error", "✗", "wrong".to_owned()),
            Some(Verdict::Skipped(reason)) => ("skipped", "–", format!("skipped: {reason}")),
            None => return Html::default(),
        };
        html! { <span class={classes!("verdict", class)} role="img" aria-label={label.clone()} title={label}>{mark}</span> }
    }

    pub(super) fn check_results(&self) -> Html {
        let verdicts = match &self.jobs.check {
            _ if self.jobs.running == Some(Job::Check) => hint("Running every stage…"),
            None if self.jobs.reduction.is_some() || self.jobs.running == Some(Job::Reduce) => {
                Html::default()
            }
            None => hint(
                "Check passes runs every stage on the same inputs, and names the first that changes the answer.",
            ),
            Some(done) => self.done(done, |verdicts| self.verdicts(verdicts)),
        };
        let reduction = match &self.jobs.reduction {
            None if self.jobs.running == Some(Job::Reduce) => hint("Reducing…"),
            None => Html::default(),
            Some(Ok(reduction)) => self.reduction(reduction),
            Some(Err(problems)) => self.problems(problems),
        };
        html! { <>{self.input_choices()}{verdicts}{reduction}</> }
    }

    fn verdicts(&self, verdicts: &Verdicts) -> Html {
        html! {
            <>
                <p class="timing">
                    <span>{prose(&verdicts.summary)}</span>
                    if verdicts.can_reduce {
                        <button onclick={self.on(|app, _| app.reduce())} title="Shrink the program while it goes wrong in the same way">{"Reduce"}</button>
                    }
                    if verdicts.can_report {
                        <button onclick={self.on(|app, _| app.copy_report())}>{"Copy as a bug report"}</button>
                    }
                </p>
                {self.problems(verdicts.fault.as_slice())}
            </>
        }
    }

    fn reduction(&self, reduction: &Reduction) -> Html {
        let best = reduction.clone();
        let open = self.on(move |app, _| {
            let mut document = app.fresh_document(best.text.clone());
            document.settings = Settings::from(best.options.clone());
            document.edited = true;
            app.open(document);
        });
        let state = if self.jobs.running == Some(Job::Reduce) {
            "Reducing: so far"
        } else {
            "Reduced to"
        };
        let (lines, Reduction { kept, tests, .. }) = (reduction.text.lines().count(), reduction);
        html! {
            <div role="group" aria-label="Reduced program">
                <p class="timing">
                    {format!("{state} {lines} lines with {kept}, after {tests} tests.")}
                    <button onclick={open}>{"Open in the editor"}</button>
                </p>
                <pre>{&reduction.text}</pre>
            </div>
        }
    }
}
