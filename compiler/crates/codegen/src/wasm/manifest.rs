//! The description that a standalone module carries in its custom section `tirlab`, and the JavaScript that reads it.

use serde_json::{Value, json};

use super::layout::Layout;
use crate::lir::{Port, Program};

/// An ES module that loads and calls any standalone module.
pub const LOADER: &str = include_str!("loader.mjs");

const VERSION: u32 = 1;

pub(super) fn describe(program: &Program, layout: &Layout) -> String {
    let signature = &program.signature;
    let port = |port: &Port, address: u32| {
        let shape: Vec<Value> = match port.dims.known() {
            Some(extents) => extents
                .iter()
                .map(|extent| {
                    extent
                        .as_int()
                        .map_or_else(|| json!(extent.to_string()), Value::from)
                })
                .collect(),
            None => vec![Value::Null; port.rank],
        };
        json!({
            "name": &*port.name,
            "dtype": port.dtype.to_string(),
            "shape": shape,
            "data": address,
            "extents": layout.slot(port.slot + 1),
        })
    };
    let inputs = signature
        .inputs
        .iter()
        .map(|input| port(input, layout.slot(input.slot)));
    let outputs = signature
        .outputs
        .iter()
        .zip(0..)
        .map(|(output, index)| match output.input {
            Some(input) => port(
                &signature.inputs[input],
                layout.slot(signature.inputs[input].slot),
            ),
            None => port(output, layout.outputs + 8 * index),
        });
    json!({
        "version": VERSION,
        "entry": &*signature.name,
        "inputs": inputs.collect::<Vec<_>>(),
        "outputs": outputs.collect::<Vec<_>>(),
        "trap": layout.trap,
        "messages": program.traps.iter().map(|site| &site.pieces).collect::<Vec<_>>(),
    })
    .to_string()
}
