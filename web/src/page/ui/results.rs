//! What a run gave: values, a heat map, and time by kernel.

use tirlab::view::{KernelTime, Outcome, Values};
use wasm_bindgen::{Clamped, JsCast};
use web_sys::{CanvasRenderingContext2d, HtmlCanvasElement, ImageData};
use yew::prelude::*;

use super::controls::{checkbox, duration, hint, number, prose};
use super::dock::{latest, point_at};
use crate::page::app::App;
use crate::page::document::Setting;
use crate::page::glue;
use crate::page::jobs::JobEvent;
use crate::page::opening::{Opening, file_events};
use crate::protocol::{GpuOutcome, Job};

/// The longer side of a heat map, and the most that one cell takes of it, in pixels.
const HEAT_MAP_SIDE: f64 = 160.0;
const LARGEST_CELL: f64 = 20.0;

pub(super) fn results(app: &App) -> Html {
    let values = outcome(app, |outcome| {
        html! {
            <>
                <p class="timing">
                    {timing(outcome)}
                    <button onclick={app.sender.on(|_| JobEvent::SaveResults)}>{"Save as .npz"}</button>
                </p>
                if outcome.is_simulated {
                    {on_gpu(app)}
                }
                {for outcome.notes.iter().cloned().map(hint)}
                {for outcome.values.iter().map(values)}
                if outcome.count > outcome.values.len() {
                    {hint(format!("The file holds all {} results.", outcome.count))}
                }
            </>
        }
    });
    html! { <>{input_choices(app)}{values}</> }
}

pub(super) fn profile(app: &App) -> Html {
    outcome(app, |outcome| {
        let total: f64 = outcome.kernels.iter().map(|kernel| kernel.time).sum();
        let row = |kernel: &KernelTime| {
            let share = 100.0 * kernel.time / total.max(f64::MIN_POSITIVE);
            html! {
                <tr>
                    <th scope="row">
                        <button class="place" onclick={point_at(app, kernel.span)}>{&kernel.name}</button>
                    </th>
                    <td>{kernel.calls}</td>
                    <td>{duration(kernel.time)}</td>
                    <td>{format!("{share:.0}%")}</td>
                    <td class="bar"><div style={format!("width:{share:.1}%")} /></td>
                </tr>
            }
        };
        html! {
            <>
                <p class="timing">{timing(outcome)}</p>
                <table class="profile">
                    <thead><tr><th>{"Kernel"}</th><th>{"Calls"}</th><th>{"Time"}</th><th colspan="2">{"Share"}</th></tr></thead>
                    <tbody>{for outcome.kernels.iter().map(row)}</tbody>
                </table>
            </>
        }
    })
}

fn outcome(app: &App, show: impl FnOnce(&Outcome) -> Html) -> Html {
    let idle = "Run compiles the program to WebAssembly, and runs it in this tab.";
    latest(app, &app.jobs.run, [idle, "Running…"], show)
}

pub(super) fn input_choices(app: &App) -> Html {
    let (sender, outline) = (&app.sender, &app.display.outline);
    let options = &app.work.document.settings.options;
    let size = |(name, fitted): &(String, u32)| {
        // The outline lags behind the typing.
        let value = options.dims.get(name).map_or(*fitted, |size| *size as u32);
        let key = name.clone();
        number(
            name,
            value,
            sender.on(move |size| Setting::Size(key.clone(), size)),
        )
    };
    let picker = sender.clone();
    html! {
        <div class="inputs">
            if let Some(file) = &app.work.inputs {
                <span>{"Inputs from "}<code>{&file.name}</code></span>
                <button onclick={sender.on(|_| Opening::NoInputs)}>{"Use seeded inputs"}</button>
            } else {
                {number("Seed", options.seed, sender.on(Setting::Seed))}
                {for outline.sizes.iter().map(size)}
                <button onclick={move |_| glue::pick_files(false, &file_events(&picker))}>{"Inputs from .npz"}</button>
            }
            if outline.omits_constants || options.random_constants {
                {checkbox("Random values for omitted constants", options.random_constants, sender.on(Setting::RandomConstants))}
            }
        </div>
    }
}

fn on_gpu(app: &App) -> Html {
    match &app.jobs.on_gpu {
        None if app.jobs.running == Some(Job::Run) => hint("Running on this browser's GPU…"),
        None => hint("It was stopped before this browser's GPU had run it."),
        Some(GpuOutcome::Absent) => hint("This browser has no WebGPU, so no GPU ran it."),
        Some(GpuOutcome::Refused(reason)) => {
            hint(format!("This browser's GPU did not run it: {reason}."))
        }
        Some(GpuOutcome::Ran {
            adapter,
            time,
            agreement,
        }) => html! {
            <p class="timing">
                <span>{format!("Through WebGPU, {adapter} ran it in {}.", duration(*time))}</span>
                <span class={classes!((!agreement.agree).then_some("error"))}>{prose(&agreement.summary)}</span>
            </p>
        },
    }
}

fn timing(outcome: &Outcome) -> Html {
    let time = duration(outcome.time);
    let text = match &outcome.baseline {
        _ if outcome.is_simulated => {
            format!("Ran in {time} on the CPU, which simulated the GPU's threads.")
        }
        None => format!("Ran in {time}."),
        Some(baseline) => format!(
            "Ran in {time} with the schedule, and in {} with the loops of `{}` as written: {:.2} times as fast.",
            duration(baseline.time),
            baseline.kernels.join("`, `"),
            baseline.time / outcome.time
        ),
    };
    html! { <span>{prose(&text)}</span> }
}

fn values(values: &Values) -> Html {
    let columns = values.table.first().map_or(0, |(_, cells)| cells.len());
    let row = |(position, cells): &(String, Vec<String>)| {
        html! { <tr><th scope="row">{format!("[{position}]")}</th>{for cells.iter().map(|cell| html! { <td>{cell}</td> })}</tr> }
    };
    html! {
        <div class="values" role="group" aria-label={values.name.clone()}>
            <h3>{&values.name}{" "}<code>{&values.ty}</code>{" "}<span class="caption">{&values.summary}</span></h3>
            if !values.heat.is_empty() {
                <HeatMap columns={values.heat_columns} cells={values.heat.clone()} />
                <table>
                    if (values.rows, values.columns) != (values.table.len(), columns) {
                        <caption>{format!("The first {} × {columns} of {} × {}", values.table.len(), values.rows, values.columns)}</caption>
                    }
                    <thead><tr><td />{for (0..columns).map(|column| html! { <th scope="col">{column}</th> })}</tr></thead>
                    <tbody>{for values.table.iter().map(row)}</tbody>
                </table>
            }
        </div>
    }
}

#[derive(PartialEq, Properties)]
struct HeatMapProps {
    columns: usize,
    cells: Vec<f32>,
}

#[function_component]
fn HeatMap(props: &HeatMapProps) -> Html {
    const LEGEND: &str = "Heat map of each area's extreme: blue is positive, orange negative, and magenta not finite";
    let (canvas, columns, rows) = (
        use_node_ref(),
        props.columns,
        props.cells.len() / props.columns.max(1),
    );
    // The magnitude is the opacity, so that zero is the background in both themes.
    let colour = |value: &f32| match *value {
        value if !value.is_finite() => [220, 0, 200, 255],
        value if value < 0.0 => [224, 120, 20, (-value * 255.0) as u8],
        value => [50, 110, 230, (value * 255.0) as u8],
    };
    let pixels: Vec<u8> = props.cells.iter().flat_map(colour).collect();
    use_effect({
        let canvas = canvas.clone();
        move || {
            let context = canvas
                .cast::<HtmlCanvasElement>()
                .and_then(|canvas| canvas.get_context("2d").ok()?);
            if let (Some(context), Ok(image)) = (
                context,
                ImageData::new_with_u8_clamped_array(Clamped(&pixels), columns as u32),
            ) {
                let _ = context
                    .unchecked_into::<CanvasRenderingContext2d>()
                    .put_image_data(&image, 0.0, 0.0);
            }
        }
    });
    let cell = (HEAT_MAP_SIDE / columns.max(rows) as f64).min(LARGEST_CELL);
    let style = format!(
        "width:{}px;height:{}px",
        (cell * columns as f64).max(LARGEST_CELL),
        (cell * rows as f64).max(LARGEST_CELL)
    );
    html! { <canvas ref={canvas} role="img" aria-label={LEGEND} title={LEGEND} width={columns.to_string()} height={rows.to_string()} {style} /> }
}
