//! Meta references, which are the same in Relay and TVMScript.

use tirlab::pipeline::Options;
use tirlab_tests::{
    assert_rejected, assert_runs, assert_traps, check, compile_with, diagnostics, expect, floats,
};

/// float32 `[1, 2]`.
const PAYLOAD: &str =
    "P6G0lvBAXt0AAAAAAAAAAAEAAAAAAAAAAQAAAAIgAQACAAAAAAAAAAgAAAAAAAAAAACAPwAAAEA=";

fn with_table(reference: &str, json: &str) -> String {
    format!(
        "def @main(%x: Tensor[(2), float32]) {{\n  add(%x, {reference})\n}}\n#[metadata]\n{json}"
    )
}

fn old_layout() -> String {
    let nodes = r#"{"type_key": ""}, {"type_key": "Map", "keys": ["relay.Constant"], "data": [2]},
        {"type_key": "Array", "data": [3]}, {"type_key": "relay.Constant", "attrs": {"data": "0", "span": "0"}}"#;
    format!(r#"{{"root": 1, "nodes": [{nodes}], "b64ndarrays": ["{PAYLOAD}"]}}"#)
}

#[test]
fn both_layouts_are_read() {
    let new_layout = format!(
        r#"{{"root_index": 4, "nodes": [{{"type": "ffi.String", "data": "relay.Constant"}},
        {{"type": "ffi.Tensor", "data": "{PAYLOAD}"}}, {{"type": "relay.Constant", "data": {{"data": 1}}}},
        {{"type": "ffi.Array", "data": [2]}}, {{"type": "ffi.Map", "data": [0, 3]}}]}}"#
    );
    for json in [old_layout(), new_layout] {
        assert_runs(
            with_table("meta[relay.Constant][0]", &json),
            &[floats(&[10.0, 20.0])],
            &[floats(&[11.0, 22.0])],
        );
    }
}

#[test]
fn a_wrong_key_or_index_is_one_error_at_the_reference() {
    for (reference, mention) in [
        ("meta[relay.Constnat][0]", "`relay.Constant`"),
        ("meta[relay.Constant][1]", "1 entry"),
    ] {
        let program = with_table(reference, &old_layout());
        assert_rejected(&program, 2, &[mention]);
        assert_eq!(check(&program).diagnostics().iter().count(), 1);
    }
}

#[test]
fn inference_refuses_a_placeholder() {
    let mut options = Options::default();
    options.passes = Some(vec!["InferType".to_owned()]);
    let shown = diagnostics(&compile_with(
        with_table("meta[relay.Constant][0]", &old_layout()),
        &options,
    ));
    assert!(
        shown.contains("placeholder") && shown.contains("ExpandMeta"),
        "{shown}"
    );
}

#[test]
fn an_omitted_table_checks_with_a_warning_and_does_not_run() {
    let program = "def @main(%x: Tensor[(2), float32]) {\n  add(%x, meta[relay.Constant][3] /* ty=Tensor[(4, 1), float32] */)\n}";
    let compilation = check(program);
    assert!(
        expect(&compilation, compilation.checked())
            .to_string()
            .contains(r#"-> R.Tensor((4, 2), dtype="float32")"#)
    );
    assert!(diagnostics(&compilation).contains("warning: the metadata is omitted"));
    assert_traps(program, &[floats(&[1.0, 2.0])], 2, &["relay.Constant"]);
}

#[test]
fn an_operator_tells_the_type_of_an_omitted_constant() {
    let compilation = check(
        r#"
@R.function
def main(x: R.Tensor((1, 6, 8, 8), "float32")) -> R.Tensor((1, 4, 6, 3), "float32"):
    a: R.Tensor((1, 4, 6, 7), "float32") = R.nn.conv2d(x, metadata["ir.GenericConst"][0], groups=2)
    b = R.nn.layer_norm(a, metadata["ir.GenericConst"][1], metadata["ir.GenericConst"][2], axes=[-1])
    c = R.matmul(b, metadata["ir.GenericConst"][3])
    return c
"#,
    );
    let main = expect(&compilation, compilation.checked())
        .get("main")
        .and_then(|main| main.as_graph())
        .expect("main");
    let mut types = Vec::new();
    main.body.for_each_atom(&mut |atom| {
        if let tirlab::ir::graph::Atom::Constant(constant) = atom {
            types.push(constant.ty().to_string());
        }
    });
    assert_eq!(
        types,
        [
            "float32[4, 3, 3, 2]",
            "float32[7]",
            "float32[7]",
            "float32[7, 3]"
        ]
    );
}
