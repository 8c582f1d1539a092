//! Repeats a simulated run on the browser's GPU. static/glue/webgpu.ts makes the calls.

use js_sys::Promise;
use serde::Deserialize;
use serde_bytes::ByteBuf;
use tirlab::source::{Diagnostic, Result};
use tirlab::view::{GpuRun, Simulation};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use crate::protocol::{GpuOutcome, to_js};

#[wasm_bindgen(js_namespace = glue)]
extern "C" {
    #[wasm_bindgen(js_name = runOnGpu)]
    fn run_on_gpu(work: JsValue) -> Promise;
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    adapter: String,
    time: f64,
    read_back: Vec<ByteBuf>,
}

pub(super) async fn repeat(prepared: Result<(GpuRun, Simulation)>) -> GpuOutcome {
    attempt(prepared).await.unwrap_or_else(GpuOutcome::Refused)
}

async fn attempt(prepared: Result<(GpuRun, Simulation)>) -> Result<GpuOutcome, String> {
    let reason = |error: Diagnostic| error.message().to_owned();
    let (run, simulation) = prepared.map_err(reason)?;
    let answer = JsFuture::from(run_on_gpu(to_js(&run.work))).await;
    let answer = answer.map_err(|error| String::from(js_sys::Error::from(error).message()))?;
    let answer: Option<Answer> =
        serde_wasm_bindgen::from_value(answer).map_err(|error| error.to_string())?;
    let Some(answer) = answer else {
        return Ok(GpuOutcome::Absent);
    };
    let results = run.results(answer.read_back).map_err(reason)?;
    Ok(GpuOutcome::Ran {
        adapter: answer.adapter,
        time: answer.time,
        agreement: simulation.judge(&results),
    })
}
