//! The storage plan, as a picture of lifetimes: a row for each storage, and a column for each kernel call.

use tirlab::view::{Lifetime, Storage};
use yew::prelude::*;

use super::App;
use super::controls::{hint, size};

/// Past this many, storages and tensors are counted but not drawn.
const MOST_DRAWN: usize = 100;

impl App {
    pub(super) fn memory(&self) -> Html {
        let plan = &self.outline.storage;
        if plan.storages.is_empty() {
            return hint("No storage is planned. The plan places the tensors between the kernels of a graph function.");
        }
        let planned = || plan.storages.iter().filter(|storage| storage.planned);
        let tensors = || planned().flat_map(|storage| &storage.tensors);
        let bytes = |bytes: Option<u64>| bytes.map_or_else(|| "a symbolic size".to_owned(), size);
        let total =
            |sizes: Vec<Option<u64>>| bytes(sizes.into_iter().try_fold(0, |sum: u64, size| sum.checked_add(size?)));
        let summary = match tensors().count() {
            0 => "There are no intermediate tensors, only results.".to_owned(),
            count => format!(
                "Intermediate tensors: {count}, of {} in all. Storages for them: {}, of {}.",
                total(tensors().map(|tensor| tensor.bytes).collect()),
                planned().count(),
                total(planned().map(|storage| storage.bytes).collect()),
            ),
        };
        let tensor = |tensor: &Lifetime| {
            let (span, step) = (tensor.span, |index: usize| plan.steps.get(index).map_or("the end", String::as_str));
            html! {
                <button
                    style={format!("grid-column:{}/{}", tensor.first + 2, tensor.last + 3)}
                    title={format!("{}: {}, from {} to {}", tensor.name, tensor.ty, step(tensor.first), step(tensor.last))}
                    onclick={self.on_point(None).reform(move |_| (span, true))}
                >
                    {&tensor.ty}
                </button>
            }
        };
        let row = |storage: &Storage| {
            html! {
                <div class={classes!("storage", (!storage.planned).then_some("own"))}>
                    <span>{if storage.planned { &storage.name } else { "result" }}{" "}<span class="caption">{bytes(storage.bytes)}</span></span>
                    {for storage.tensors.iter().take_while(|tensor| tensor.first < MOST_DRAWN).map(tensor)}
                </div>
            }
        };
        html! {
            <>
                <p class="timing">{summary}</p>
                <div class="lifetimes" style={format!("--steps:{}", plan.steps.len().clamp(1, MOST_DRAWN))}>
                    <div class="calls"><span />{for plan.steps.iter().take(MOST_DRAWN).map(|step| html! { <span title={step.clone()}>{step}</span> })}</div>
                    {for plan.storages.iter().take(MOST_DRAWN).map(row)}
                </div>
                if plan.steps.len().max(plan.storages.len()) > MOST_DRAWN {
                    {hint(format!("The first {MOST_DRAWN} calls and storages are drawn."))}
                }
            </>
        }
    }
}
