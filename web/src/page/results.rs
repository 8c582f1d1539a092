//! What a run gave: values, a heat map, and time by kernel.

use tirlab::view::{KernelTime, Outcome, Values};
use wasm_bindgen::{Clamped, JsCast};
use web_sys::{CanvasRenderingContext2d, HtmlCanvasElement, ImageData};
use yew::prelude::*;

use super::controls::{checkbox, duration, hint, number};
use super::jobs::{Done, Job};
use super::{App, glue};

/// The longer side of a heat map, in pixels.
const HEAT_MAP_SIDE: f64 = 160.0;

impl App {
    pub(super) fn results(&self) -> Html {
        let values = self.outcome(|outcome| {
            html! {
                <>
                    <p class="timing">
                        {timing(outcome)}
                        <button onclick={self.on(|app, _| glue::download("results.npz", &app.jobs.results_file))}>{"Save as .npz"}</button>
                    </p>
                    {for outcome.values.iter().map(values)}
                    if outcome.count > outcome.values.len() {
                        {hint(format!("The file holds all {} results.", outcome.count))}
                    }
                </>
            }
        });
        html! { <>{self.input_choices()}{values}</> }
    }

    pub(super) fn profile(&self) -> Html {
        self.outcome(|outcome| {
            let total: f64 = outcome.kernels.iter().map(|kernel| kernel.time).sum();
            let row = |kernel: &KernelTime| {
                let (span, share) = (kernel.span, 100.0 * kernel.time / total.max(f64::MIN_POSITIVE));
                html! {
                    <tr>
                        <th scope="row">
                            <button class="place" onclick={self.on_point(None).reform(move |_| (span, true))}>{&kernel.name}</button>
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

    fn outcome(&self, show: impl FnOnce(&Outcome) -> Html) -> Html {
        match &self.jobs.run {
            _ if self.jobs.running == Some(Job::Run) => hint("Running…"),
            None => hint("Run compiles the program to WebAssembly, and runs it in this tab."),
            Some(done) => self.done(done, show),
        }
    }

    pub(super) fn done<T>(&self, done: &Done<T>, show: impl FnOnce(&T) -> Html) -> Html {
        html! {
            <>
                if done.outdated {
                    {hint("The program or its inputs have changed since.")}
                }
                {done.result.as_ref().map_or_else(|problems| self.problems(problems), show)}
            </>
        }
    }

    pub(super) fn input_choices(&self) -> Html {
        let options = &self.document.settings.options;
        let size = |(name, value): &(String, u32)| {
            let key = name.clone();
            let on_change = self.on_change(move |document, size| {
                _ = document
                    .settings
                    .options
                    .dims
                    .insert(key.clone(), i64::from(size))
            });
            number(name, *value, on_change)
        };
        let forget = self.on(|app, _| {
            app.inputs = None;
            app.jobs.outdate();
        });
        let random_constants =
            self.on_change(|document, on| document.settings.options.random_constants = on);
        html! {
            <div class="inputs">
                if let Some(file) = &self.inputs {
                    <span>{"Inputs from "}<code>{&file.name}</code></span>
                    <button onclick={forget}>{"Use seeded inputs"}</button>
                } else {
                    {number("Seed", options.seed, self.on_change(|document, seed| document.settings.options.seed = seed))}
                    {for self.outline.sizes.iter().map(size)}
                    <button onclick={self.on(|app, _| glue::pick_files(false, app.on_files()))}>{"Inputs from .npz"}</button>
                }
                if self.outline.omits_constants || options.random_constants {
                    {checkbox("Random values for omitted constants", options.random_constants, random_constants)}
                }
            </div>
        }
    }
}

fn timing(outcome: &Outcome) -> String {
    match outcome.unscheduled_time {
        None => format!("Ran in {}.", duration(outcome.time)),
        Some(before) => format!(
            "Ran in {} with the schedule, and in {} without: {:.2} times as fast.",
            duration(outcome.time),
            duration(before),
            before / outcome.time
        ),
    }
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
    const LEGEND: &str = "Heat map: blue is positive, orange negative, and magenta not finite";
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
    let cell = (HEAT_MAP_SIDE / columns.max(rows) as f64).min(20.0);
    let style = format!(
        "width:{}px;height:{}px",
        (cell * columns as f64).max(20.0),
        (cell * rows as f64).max(20.0)
    );
    html! { <canvas ref={canvas} role="img" aria-label={LEGEND} title={LEGEND} width={columns.to_string()} height={rows.to_string()} {style} /> }
}
