//! The storage plan, as a picture of lifetimes: a row for each place in memory, and a column for each kernel call.

use std::collections::BTreeMap;

use tirlab::view::{Lifetime, Storage, StoragePlan};
use yew::prelude::*;

use super::controls::{hint, size};
use super::dock::point_at;
use crate::page::app::App;

/// Past this many kernel calls, tensors are counted but not drawn.
const MOST_DRAWN: usize = 100;

pub(super) fn memory(app: &App) -> Html {
    let plan = &app.display.outline.storage;
    if plan.storages.is_empty() {
        return hint(
            "No storage is planned. The plan places the tensors between the kernels of a graph function.",
        );
    }
    // Results come last.
    let mut rows: BTreeMap<_, Vec<&Lifetime>> = BTreeMap::new();
    for (index, storage) in plan.storages.iter().enumerate() {
        for tensor in storage
            .tensors
            .iter()
            .filter(|tensor| tensor.first < MOST_DRAWN)
        {
            let place = (storage.is_result, index, tensor.offset);
            rows.entry(place).or_default().push(tensor);
        }
    }
    let calls = plan.steps.iter().take(MOST_DRAWN);
    html! {
        <>
            <p class="timing">{summary(plan)}</p>
            <div class="lifetimes" style={format!("--steps:{}", plan.steps.len().clamp(1, MOST_DRAWN))}>
                <div class="calls"><span />{for calls.map(|step| html! { <span title={step.clone()}>{step}</span> })}</div>
                {for rows.iter().map(|((_, index, offset), tensors)| row(app, &plan.storages[*index], *offset, tensors))}
            </div>
            if plan.steps.len() > MOST_DRAWN {
                {hint(format!("The first {MOST_DRAWN} calls are drawn."))}
            }
        </>
    }
}

fn summary(plan: &StoragePlan) -> String {
    let storages = || plan.storages.iter().filter(|storage| !storage.is_result);
    let tensors = || storages().flat_map(|storage| &storage.tensors);
    let count = tensors().count();
    let apart = total(tensors().map(|tensor| tensor.bytes));
    if count == 0 {
        "There are no intermediate tensors, only results.".to_owned()
    } else if storages().any(|storage| storage.planned) {
        let planned = total(storages().map(|storage| storage.bytes));
        format!(
            "The intermediate tensors, {count} in all, would take {apart} apart. The plan fits them in {planned}."
        )
    } else {
        format!(
            "The intermediate tensors, {count} in all, take {apart}. No plan lets them share memory."
        )
    }
}

fn total(sizes: impl IntoIterator<Item = Option<u64>>) -> String {
    let add = |sum: u64, size: Option<u64>| sum.checked_add(size?);
    let sum = sizes.into_iter().try_fold(0, add);
    sum.map_or_else(|| "a symbolic size".to_owned(), size)
}

fn row(app: &App, storage: &Storage, offset: u64, tensors: &[&Lifetime]) -> Html {
    let (name, place) = if storage.is_result {
        ("result", total([storage.bytes]))
    } else if storage.planned {
        (&*storage.name, format!("+ {}", size(offset)))
    } else {
        ("intermediate", total([storage.bytes]))
    };
    html! {
        <div class={classes!("storage", storage.is_result.then_some("own"))}>
            <span>{name}{" "}<span class="caption">{place}</span></span>
            {for tensors.iter().map(|tensor| bar(app, tensor))}
        </div>
    }
}

fn bar(app: &App, tensor: &Lifetime) -> Html {
    let steps = &app.display.outline.storage.steps;
    let step = |index: usize| steps.get(index).map_or("the end", String::as_str);
    // Grid lines count from 1, and the first column holds the row's name.
    let style = format!("grid-column:{}/{}", tensor.first + 2, tensor.last + 3);
    let (first, last) = (step(tensor.first), step(tensor.last));
    let title = format!("{}: {}, from {first} to {last}", tensor.name, tensor.ty);
    html! { <button {style} {title} onclick={point_at(app, tensor.span)}>{&tensor.ty}</button> }
}
