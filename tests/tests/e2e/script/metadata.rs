//! The table of constants, in both layouts.

use tirlab_tests::{assert_rejected, floats};

use super::last_result;

/// float32 `[1, 2]`, as TVM saves it.
const TENSOR: &str = "P6G0lvBAXt0AAAAAAAAAAAEAAAAAAAAAAQAAAAIgAQACAAAAAAAAAAgAAAAAAAAAAACAPwAAAEA=";

const THROUGH_0_21: &str = r#"{"root": 1, "nodes": [{"type_key": ""},
    {"type_key": "Map", "keys": ["relax.expr.Constant"], "data": [2]}, {"type_key": "Array", "data": [3]},
    {"type_key": "relax.expr.Constant", "attrs": {"data": "0", "span": "0"}}], "b64ndarrays": ["TENSOR"]}"#;

const FROM_0_22: &str = r#"{"root_index": 4, "nodes": [{"type": "ffi.String", "data": "relax.expr.Constant"},
    {"type": "ffi.Tensor", "data": "TENSOR"}, {"type": "relax.expr.Constant", "data": {"data": 1}},
    {"type": "ffi.Array", "data": [2]}, {"type": "ffi.Map", "data": [0, 3]}]}"#;

fn program(json: &str) -> String {
    let table = json.replace("TENSOR", TENSOR).replace('\n', " ");
    format!(
        "metadata = tvm.ir.load_json('{table}')\n@R.function\ndef main(x: R.Tensor((2,), 'float32')):\n    \
         return R.add(x, metadata['relax.expr.Constant'][0])\n"
    )
}

#[test]
fn both_layouts_give_their_constants() {
    for json in [THROUGH_0_21, FROM_0_22] {
        assert_eq!(
            last_result(&program(json), &[floats(&[10.0, 20.0])]),
            [11.0, 22.0]
        );
    }
}

#[test]
fn a_damaged_table_is_an_error_at_the_table() {
    let damages = [
        ("\"data\": [2]", "\"data\": [9]", "node 9"),
        ("\"data\": [2]", "\"data\": [3]", "nested"),
        ("TENSOR", &TENSOR[..64], "8 bytes"),
        ("TENSOR", &TENSOR[4..], "magic"),
        ("TENSOR", "!", "base64"),
        ("]}]}", "", "EOF"),
    ];
    for (sound, damaged, mention) in damages {
        assert_rejected(
            program(&FROM_0_22.replace(sound, damaged)),
            1,
            &["metadata", mention],
        );
    }
}
