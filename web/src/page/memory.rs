//! The storage plan, as a picture of lifetimes: a row for each place in memory, and a column for each kernel call.

use std::collections::BTreeMap;

use tirlab::view::{Lifetime, Storage};
use yew::prelude::*;

use super::App;
use super::controls::{hint, size};

/// Past this many kernel calls, tensors are counted but not drawn.
const MOST_DRAWN: usize = 100;

impl App {
    pub(super) fn memory(&self) -> Html {
        let plan = &self.outline.storage;
        if plan.storages.is_empty() {
            return hint(
                "No storage is planned. The plan places the tensors between the kernels of a graph function.",
            );
        }
        let planned = || plan.storages.iter().filter(|storage| storage.planned);
        let tensors = || planned().flat_map(|storage| &storage.tensors);
        let bytes = |bytes: Option<u64>| bytes.map_or_else(|| "a symbolic size".to_owned(), size);
        let total = |sizes: Vec<Option<u64>>| {
            bytes(
                sizes
                    .into_iter()
                    .try_fold(0, |sum: u64, size| sum.checked_add(size?)),
            )
        };
        let summary = match tensors().count() {
            0 => "There are no intermediate tensors, only results.".to_owned(),
            count => format!(
                "The intermediate tensors, {count} in all, would take {} apart. The plan fits them in {}.",
                total(tensors().map(|tensor| tensor.bytes).collect()),
                total(planned().map(|storage| storage.bytes).collect()),
            ),
        };
        let tensor = |tensor: &Lifetime| {
            let (span, step) = (tensor.span, |index: usize| {
                plan.steps.get(index).map_or("the end", String::as_str)
            });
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
        let mut rows: BTreeMap<_, Vec<&Lifetime>> = BTreeMap::new();
        for (index, storage) in plan.storages.iter().enumerate() {
            for tensor in storage
                .tensors
                .iter()
                .take_while(|tensor| tensor.first < MOST_DRAWN)
            {
                rows.entry((!storage.planned, index, tensor.offset))
                    .or_default()
                    .push(tensor);
            }
        }
        let row = |((own, index, offset), tensors): ((bool, usize, u64), Vec<&Lifetime>)| {
            let Storage {
                name, bytes: whole, ..
            } = &plan.storages[index];
            let (name, place) = if own {
                ("result", bytes(*whole))
            } else {
                (&**name, format!("+ {}", size(offset)))
            };
            html! {
                <div class={classes!("storage", own.then_some("own"))}>
                    <span>{name}{" "}<span class="caption">{place}</span></span>
                    {for tensors.into_iter().map(tensor)}
                </div>
            }
        };
        html! {
            <>
                <p class="timing">{summary}</p>
                <div class="lifetimes" style={format!("--steps:{}", plan.steps.len().clamp(1, MOST_DRAWN))}>
                    <div class="calls"><span />{for plan.steps.iter().take(MOST_DRAWN).map(|step| html! { <span title={step.clone()}>{step}</span> })}</div>
                    {for rows.into_iter().map(row)}
                </div>
                if plan.steps.len() > MOST_DRAWN {
                    {hint(format!("The first {MOST_DRAWN} calls are drawn."))}
                }
            </>
        }
    }
}
