//! What Check passes found, and the ways on from there: Reduce, and Copy as a bug report.

use tirlab::view::{Reduction, Verdict, Verdicts};
use yew::prelude::*;

use super::controls::{hint, prose};
use super::dock::{latest, problems};
use super::results::input_choices;
use crate::page::address;
use crate::page::app::App;
use crate::page::jobs::JobEvent;
use crate::page::opening::Opening;
use crate::protocol::Job;

const ABOUT: &str = "Check passes runs every stage on the same inputs, and names the first that changes the answer.";

/// The tick or the cross of the step with this key.
pub(super) fn mark(app: &App, key: &str) -> Html {
    let Some(verdicts) = app.jobs.check.current() else {
        return Html::default();
    };
    let (class, mark, label) = match verdicts.steps.iter().find(|(step, _)| step == key) {
        Some((_, Verdict::Passed)) => ("passed", "✓", "passed".to_owned()),
        Some((_, Verdict::Failed)) => ("error", "✗", "wrong".to_owned()),
        Some((_, Verdict::Skipped(reason)))
            if verdicts.suspects.iter().any(|suspect| suspect == key) =>
        {
            (
                "error",
                "?",
                format!("a suspect, which could not be compared: {reason}"),
            )
        }
        Some((_, Verdict::Skipped(reason))) => ("skipped", "–", format!("skipped: {reason}")),
        None => return Html::default(),
    };
    html! { <span class={classes!("verdict", class)} role="img" aria-label={label.clone()} title={label}>{mark}</span> }
}

pub(super) fn check(app: &App) -> Html {
    let jobs = &app.jobs;
    html! {
        <>
            {input_choices(app)}
            {latest(app, &jobs.check, [ABOUT, "Running every stage…"], |found| verdicts(app, found))}
            {latest(app, &jobs.reduction, ["", "Reducing…"], |best| reduction(app, best))}
        </>
    }
}

fn verdicts(app: &App, verdicts: &Verdicts) -> Html {
    let reduce = app.sender.on(|_| JobEvent::Start(Job::Reduce));
    let report = app
        .sender
        .on(|_| JobEvent::Start(Job::Report(address::base())));
    html! {
        <>
            <p class="timing">
                <span>{prose(&verdicts.summary)}</span>
                if verdicts.can_reduce {
                    <button onclick={reduce} title="Shrink the program while it goes wrong in the same way">{"Reduce"}</button>
                }
                if verdicts.can_report {
                    <button onclick={report}>{"Copy as a bug report"}</button>
                }
            </p>
            {problems(app, verdicts.fault.as_slice())}
            if let Some(how) = &verdicts.how_to_reduce {
                <p class="hint">{prose(how)}</p>
            }
            if app.jobs.is_recalled {
                {hint("This verdict came with the link. Check passes runs the stages here.")}
            }
        </>
    }
}

fn reduction(app: &App, reduction: &Reduction) -> Html {
    let best = Box::new(reduction.clone());
    let open = app.sender.on(move |_| Opening::Reduced(best.clone()));
    let state = if app.jobs.running == Some(Job::Reduce) {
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
