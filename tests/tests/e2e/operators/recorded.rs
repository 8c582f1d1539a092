//! Each operator against the results of TVM 0.27, which `record.py` wrote to `recorded.jsonl`.

use serde_json::Value;
use tirlab::ir::{DType, Tensor};
use tirlab::pipeline::Engine;
use tirlab_tests::{assert_close, compile, expect, tensor};

use super::{params, program};

fn tensors(list: &Value) -> Vec<Tensor> {
    let numbers = |list: &Value| {
        list.as_array()
            .unwrap()
            .iter()
            .map(|item| item.as_f64().unwrap())
            .collect::<Vec<_>>()
    };
    let read = |entry: &Value| {
        let shape: Vec<_> = numbers(&entry["shape"])
            .into_iter()
            .map(|size| size as usize)
            .collect();
        tensor(
            DType::parse(entry["dtype"].as_str().unwrap()).unwrap(),
            &shape,
            &numbers(&entry["values"]),
        )
    };
    list.as_array().unwrap().iter().map(read).collect()
}

/// Checks one call in every `step`.
fn check(engine: Engine, params: fn(&[Tensor]) -> String, step: usize) {
    for line in include_str!("recorded.jsonl").lines().rev().step_by(step) {
        let case: Value = serde_json::from_str(line).unwrap();
        let (call, inputs) = (case["call"].as_str().unwrap(), tensors(&case["inputs"]));
        let compilation = compile(program(&params(&inputs), call));
        let results = expect(
            &compilation,
            compilation.load(engine).and_then(|code| code.run(&inputs)),
        );
        assert_close(&results, &tensors(&case["expected"]), call);
    }
}

#[test]
fn the_interpreter_agrees_with_tvm() {
    check(Engine::Interp, params, 1);
}

#[test]
fn native_code_agrees_with_tvm() {
    check(Engine::Native, params, 1);
}

#[test]
fn wasm_agrees_with_tvm() {
    check(Engine::Wasm, params, 5);
}

/// Every size but 1 becomes a symbol of its own, so each condition on sizes is left to run time.
fn symbolic_params(inputs: &[Tensor]) -> String {
    let param = |(name, input): (char, &Tensor)| {
        let size = |(axis, size): (usize, &usize)| {
            if *size == 1 {
                "1".to_owned()
            } else {
                format!("'{name}{axis}'")
            }
        };
        let sizes: Vec<_> = input.shape().iter().enumerate().map(size).collect();
        format!(
            "{name}: R.Tensor([{}], '{}')",
            sizes.join(", "),
            input.dtype()
        )
    };
    ('a'..)
        .zip(inputs)
        .map(param)
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn symbolic_sizes_give_the_same_results() {
    check(Engine::Interp, symbolic_params, 1);
    check(Engine::Native, symbolic_params, 5);
}
