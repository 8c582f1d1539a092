//! Backends that stand in the program's text.

use tirlab_tests::{assert_passes_agree, assert_rejected, check, compile, diagnostics};

const RELAX: &str = r#"@R.function
def main(x: R.Tensor((2, 8), "float32"), w: R.Tensor((4, 8), "float32"), b: R.Tensor((4,), "float32")):
    return R.nn.relu(R.add(R.matmul(x, R.permute_dims(w)), b))
"#;

const RELAY: &str = r#"mod = tvm.relay.fromtext("""
#[version = "0.0.5"]
def @main(%x: Tensor[(2, 8), float32], %w: Tensor[(4, 8), float32], %b: Tensor[(4), float32]) {
  %0 = nn.dense(%x, %w, units=4);
  %1 = nn.bias_add(%0, %b);
  nn.relu(%1)
}
""")
"#;

/// Its constructor's one statement is on line 9, after `RELAX`.
fn backend(statement: &str) -> String {
    format!(
        "\nclass Chip(UMABackend):\n    target_name = \"chip\"\n    def __init__(self):\n        super().__init__()\n        {statement}\nChip().register()\n"
    )
}

#[track_caller]
fn assert_offloaded_whole(program: &str) {
    assert_passes_agree(program);
    let compilation = compile(program);
    let module = &compilation.stage("FuseOpsByPattern").unwrap().module;
    assert_eq!(
        module
            .get("main")
            .unwrap()
            .as_graph()
            .unwrap()
            .body
            .bindings
            .len(),
        1,
        "{module}"
    );
}

#[test]
fn relay_and_relax_names_match_programs_of_both_languages() {
    let patterns = [
        r#"is_op("nn.relu")(is_op("nn.bias_add")(is_op("nn.dense")(wildcard(), wildcard()), wildcard()))"#,
        r#"is_op("relax.nn.relu")(is_op("relax.matmul")(wildcard(), is_op("relax.permute_dims")(wildcard())) + wildcard())"#,
    ];
    for program in [RELAX, RELAY] {
        for pattern in patterns {
            assert_offloaded_whole(
                &(program.to_owned()
                    + &backend(&format!("self._register_pattern(\"layer\", {pattern})"))),
            );
        }
    }
}

#[test]
fn reads_the_style_of_umas_template() {
    let declaration = r#"
def layer_pattern():
    """Dense, with or without its bias."""
    pattern = is_op("nn.dense")(wildcard(), wildcard()).has_dtype("float32")
    pattern = pattern.optional(lambda x: is_op("nn.bias_add")(x, wildcard()))
    return (is_op("tanh") | is_op("nn.relu"))(pattern)

class Chip(UMABackend):
    def __init__(self):
        super().__init__(merge_compiler_regions=False)
        self._register_target_attr("dimension")
        self._register_pattern("layer", layer_pattern())
        self._register_codegen(fmt="c", includes=gen_includes)

    @property
    def target_name(self):
        return "chip"
"#;
    let program = RELAX.to_owned() + declaration;
    assert_offloaded_whole(&program);
    assert!(diagnostics(&check(&program)).contains("skipped `_register_codegen`"));
}

#[test]
fn mistakes_are_located() {
    let mistakes = [
        (
            r#"self._register_target_attr("device", default="x")"#,
            "reserved",
        ),
        (
            r#"self._register_target_attr("scale", default=0.5)"#,
            "float",
        ),
        (
            r#"self._register_target_attr("scale", default=None)"#,
            "no default",
        ),
        (
            r#"self._register_pattern("p", is_op("relax.nn.rellu")(wildcard()))"#,
            "did you mean `relax.nn.relu`",
        ),
        (
            r#"self._register_pattern("p", is_op("nn.relu")(wildcard()), lambda call: True)"#,
            "not supported",
        ),
    ];
    for (statement, mention) in mistakes {
        assert_rejected(RELAX.to_owned() + &backend(statement), 9, &[mention]);
    }
    assert_rejected(
        RELAX.to_owned() + &backend("pass").replace("\"chip\"", "\"wasm\""),
        6,
        &["already registered"],
    );
}

#[test]
fn a_pattern_that_doubles_or_recurses_is_refused() {
    let doubling = format!(
        "p = wildcard()\n        {}self._register_pattern('p', p)",
        "p = p + p\n        ".repeat(40)
    );
    assert!(diagnostics(&check(RELAX.to_owned() + &backend(&doubling))).contains("limit"));
    let recursive = format!(
        "{RELAX}def again():\n    return again()\n{}",
        backend("self._register_pattern(\"p\", again())")
    );
    assert!(diagnostics(&check(recursive)).contains("levels deep"));
}
