use tirlab::ir::DType;
use tirlab::pipeline::Engine;
use tirlab_tests::{assert_close, tensor};

use super::{GATHER, documented, network};
use crate::sandbox::Sandbox;

const LOAD: &str = r#"import { readFileSync } from "node:fs";
import { load } from "./net.mjs";
const net = await load(readFileSync("net.wasm"));
"#;

fn build_and_run(program: &str, script: &str) -> String {
    let sandbox = Sandbox::new()
        .with("net.py", program)
        .with("main.mjs", script);
    sandbox
        .tirlab(&["build", "net.py", "-o", "net.wasm"])
        .exits_with(0);
    sandbox.run("node", &["main.mjs"]).exits_with(0).stdout
}

#[test]
fn the_documented_example_runs() {
    assert_eq!(
        build_and_run(&documented("python", 0), &documented("js", 0)),
        "0.865 0.250\n"
    );
}

#[test]
fn a_network_matches_the_interpreter() {
    let values: Vec<f32> = (0..35)
        .map(|index| (index * 5 % 13) as f32 / 4.0 - 1.5)
        .collect();
    let expected = tirlab_tests::run(
        network(),
        Engine::Interp,
        &[tensor(DType::F32, &[7, 5], &values)],
    );
    let script = format!(
        "{LOAD}const outputs = net.run({{ data: new Float32Array({values:?}), shape: [7, 5] }});
        console.log(JSON.stringify(outputs.map(({{ data, shape }}) => [shape, Array.from(data, Number)])));"
    );
    let outputs: Vec<(Vec<usize>, Vec<f64>)> =
        serde_json::from_str(&build_and_run(&network(), &script)).unwrap();
    let results = outputs
        .iter()
        .zip([DType::F32, DType::I64])
        .map(|((shape, data), dtype)| tensor(dtype, shape, data));
    assert_close(&results.collect::<Vec<_>>(), &expected, "Node");
}

#[test]
fn traps_and_bad_inputs_throw_and_leave_the_module_usable() {
    let script = format!(
        "{LOAD}const attempt = (indices) => {{
            try {{ console.log(net.run(new Int32Array([5, 6, 7, 8]), indices, new Int32Array(64))[2].data[63]); }}
            catch (error) {{ console.log(error.message); }}
        }};
        [new Int32Array(64).fill(41), new Int32Array(3), new Float32Array(64), new Int32Array(64).fill(2)].forEach(attempt);"
    );
    let printed = build_and_run(GATHER, &script);
    let mentions = ["41", "needs the shape [64]", "of type Int32Array", "7"];
    assert!(
        printed.lines().count() == 4
            && printed
                .lines()
                .zip(mentions)
                .all(|(line, text)| line.contains(text)),
        "{printed}"
    );
}
