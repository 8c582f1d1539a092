use tirlab::ir::DType;
use tirlab::pipeline::{Compiler, Input, Options};
use tirlab::source::DiagnosticKind;
use tirlab_tests::{assert_rejected, assert_runs, check, diagnostics, floats, tensor};

use super::{assert_returns, typed};

#[test]
fn operators_bind_as_in_arithmetic() {
    let expected = [
        tensor(DType::I32, &[], &[3]),
        tensor(DType::BOOL, &[], &[1]),
    ];
    assert_runs(
        "def @main() { (10 - 2 * 3 - 8 / 4 - -1, 1 + 1 < 3 == True) }",
        &[],
        &expected,
    );
}

#[test]
fn literals_have_the_type_of_their_suffix() {
    let program =
        "def @main() { (1, 3000000000, 1i16, -2147483648, 1f, 1e-05f, 2.5f16, -inff64, False) }";
    assert_returns(
        program,
        "(int32, int64, int16, int32, float32, float32, float16, float64, bool)",
    );
    assert_rejected("def @main() {\n 1.5 }", 2, &["1.5f"]);
    assert_rejected("def @main() {\n 40000i16 }", 2, &["int16"]);
}

#[test]
fn a_name_with_dots_wins_over_a_projection() {
    let program = "def @main(%input.1: Tensor[(1), float32], %onnx::Add_0: Tensor[(1), float32]) {
        let %t = ((%input.1, %onnx::Add_0),); /* comments /* nest */ */
        %t.0.1/* ty=ignored */ - %input.1
    }";
    assert_runs(
        program,
        &[floats(&[1.0]), floats(&[5.0])],
        &[floats(&[4.0])],
    );
}

#[test]
fn a_bare_expression_is_main() {
    assert_runs(
        "free_var %x: Tensor[(2), float32];\nnegative(%x)",
        &[floats(&[1.0, 2.0])],
        &[floats(&[-1.0, -2.0])],
    );
    assert_runs(
        "fn (%x: Tensor[(1), float32]) {\n  abs(%x)\n}",
        &[floats(&[-3.0])],
        &[floats(&[3.0])],
    );
}

#[test]
fn several_syntax_errors_are_reported_at_once() {
    let compilation = check(
        "def @main(%value: float32) {
            %0 = add(%value %value);
            %1 = nn.rleu(%0);
            %2 = exp(%valeu)
            @missing(%2)
        }
        def @other(%x: Tensor[(2), flaot32]) { %x }",
    );
    let line =
        |error: &tirlab::source::Diagnostic| compilation.source().position(error.span().start).line;
    let mut lines: Vec<_> = compilation.diagnostics().iter().map(line).collect();
    lines.sort_unstable();
    let shown = diagnostics(&compilation);
    assert_eq!(lines, [2, 3, 4, 4, 5, 7], "{shown}");
    ["`nn.relu`", "`%value`", "`float32`", "`;`"]
        .iter()
        .for_each(|help| assert!(shown.contains(help), "{shown}"));
}

#[test]
fn the_tree_nests_as_the_text_does() {
    let input = Input::new("test", "def @main(%x: int32) { abs(%x) + 1 }").with_tree();
    let compilation = Compiler::new().check(input, &Options::default());
    let nodes: Vec<_> = compilation
        .tree()
        .iter()
        .map(|node| (node.depth, node.kind))
        .collect();
    let expected = [
        (0, "Module"),
        (1, "Def"),
        (2, "Param"),
        (3, "Type"),
        (2, "Binary"),
        (3, "Call"),
        (4, "Var"),
        (3, "Literal"),
    ];
    assert_eq!(nodes, expected);
}

#[test]
fn printed_relay_reads_back() {
    let once = typed(
        "type Tree[A] { Leaf(A), Node(Tree[A], Tree[A]) }
        def @first[A](%t: Tree[A]) -> A { match (%t) { Leaf(%a) => %a, Node(%l, _) => @first(%l) } }
        def @main(%x: Tensor[(?, 2), float32]) {
            let %r = ref(1.5f);
            let %f = fn (%y, Primitive=1) { clip(%y, a_min=-inff, a_max=0.1f) };
            ref_write(%r, 2f);
            if (ref_read(%r) > 0f) { (@first(Leaf(%f(%x))),).0 } else { %x }
        }",
    );
    assert_eq!(typed(&once), once);
}

#[test]
fn a_long_chain_is_not_nesting() {
    let chain: String = (1..=10_000)
        .map(|n| format!("let %v{n} = abs(%v{});\n", n - 1))
        .collect();
    assert_returns(
        &format!("def @main(%v0: float32) {{\n{chain}%v10000\n}}"),
        "float32",
    );
}

#[test]
fn deep_nesting_is_refused() {
    // The stack of the playground's worker: unoptimised code needs more than a test's thread has.
    let thread = std::thread::Builder::new()
        .stack_size(8 << 20)
        .spawn(refuses_each_kind_of_nesting);
    thread
        .expect("a thread starts")
        .join()
        .expect("each is refused");
}

fn refuses_each_kind_of_nesting() {
    for (open, close) in [
        ("(", ")"),
        ("abs(", ")"),
        ("{", "}"),
        ("fn () {", "}"),
        ("if (True) { 1 } else ", ""),
    ] {
        let compilation = check(format!(
            "def @main() {{ {}1{} }}",
            open.repeat(5_000),
            close.repeat(5_000)
        ));
        assert_eq!(
            compilation
                .diagnostics()
                .first_error()
                .map(|error| error.kind()),
            Some(DiagnosticKind::Limit),
            "{open}"
        );
    }
}
