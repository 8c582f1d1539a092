//! The compact form, which is only for reading.

use tirlab::ir::print::{Filter, PrintOptions, Printed, script};
use tirlab_tests::{check, compile, expect, repository};

fn kernels(program: &str, stage: &str, width: usize) -> Printed {
    let compilation = compile(program);
    let module = &expect(&compilation, compilation.stage(stage)).module;
    let options = PrintOptions {
        filter: Filter::Tir,
        compact: Some(width),
        ..PrintOptions::default()
    };
    script(module, &options)
}

fn example(name: &str) -> String {
    std::fs::read_to_string(repository().join("static/examples").join(name)).unwrap()
}

fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}

#[test]
fn compact_text_has_no_boilerplate() {
    let text = kernels(&example("symbolic_shapes.py"), "LegalizeOps", 200).text;
    for noise in [
        "T.int64(",
        "T.reads",
        "T.writes",
        "noalias",
        "match_buffer",
        "# ",
        "s_tir",
    ] {
        assert!(!text.contains(noise), "{noise} in\n{text}");
    }
    assert!(text.contains("T.Buffer((n, "), "{text}");
}

#[test]
fn wrapping_fits_the_width_and_changes_only_spaces() {
    for name in ["dense_layer.py", "convolution.py", "attention.py"] {
        for stage in ["LegalizeOps", "VectorizeLoop"] {
            let program = example(name);
            let (wide, narrow) = (
                kernels(&program, stage, usize::MAX),
                kernels(&program, stage, 72),
            );
            assert_eq!(without_spaces(&narrow.text), without_spaces(&wide.text));
            let longest = narrow.text.lines().max_by_key(|line| line.len()).unwrap();
            assert!(longest.len() <= 72, "{name} after {stage}: {longest}");
        }
    }
}

#[test]
fn a_line_breaks_at_its_loosest_operator_and_never_in_a_string() {
    let compilation = check(
        r#"
@T.prim_func
def main(First: T.Buffer((4,), "float32"), Second: T.Buffer((4,), "float32")):
    for i in range(4):
        assert i < 4, "a + b, and then (a long message"
        Second[i] = First[i] * First[i] + Second[i] * Second[i]
"#,
    );
    let options = PrintOptions {
        compact: Some(44),
        ..PrintOptions::default()
    };
    let printed = script(expect(&compilation, compilation.checked()), &options);
    let lines: Vec<&str> = printed.text.lines().map(str::trim).collect();
    let formula = [
        "Second[i] =",
        "First[i] * First[i]",
        "+ Second[i] * Second[i]",
    ];
    assert!(lines.ends_with(&formula), "{}", printed.text);
    assert!(
        printed.text.contains("\"a + b, and then (a long message\""),
        "{}",
        printed.text
    );
    let has_origin = |row: &str| {
        printed
            .origins
            .iter()
            .any(|(range, _)| printed.text[range.clone()] == *row)
    };
    assert!(formula.into_iter().all(has_origin));
}
