use tirlab::source::DiagnosticKind;
use tirlab_tests::{assert_rejected, check};

use super::{assert_returns, typed};

const LIST: &str = "type List[A] { Cons(A, List[A]), Nil }\n";

#[test]
fn weights_take_their_types_from_their_operators() {
    let text = typed(
        "def @main(%x: Tensor[(1, 6, 8, 8), float32], %w, %b, %d) {
            %0 = nn.conv2d(%x, %w, channels=4, kernel_size=[3, 2], groups=2);
            nn.dense(nn.batch_flatten(nn.bias_add(%0, %b)), %d, units=5)
        }",
    );
    for param in [
        "%w: Tensor[(4, 3, 3, 2), float32]",
        "%b: Tensor[(4), float32]",
        "%d: Tensor[(5, 168), float32]",
    ] {
        assert!(text.contains(param), "{text}");
    }
}

#[test]
fn a_closure_is_typed_by_its_call() {
    assert_returns(
        "def @main(%x: Tensor[(2, 3), int8]) { let %f = fn (%p) { transpose(%p.0) }; %f((%x, 1)) }",
        "Tensor[(3, 2), int8]",
    );
}

#[test]
fn a_generic_function_is_used_at_two_types() {
    let map = "def @map[A, B](%f: fn (A) -> B, %xs: List[A]) -> List[B] {
        match (%xs) { Cons(%x, %rest) => Cons(%f(%x), @map(%f, %rest)), Nil => Nil }
    }";
    let main = "def @main() { (@map(fn (%x) { %x > 1 }, Cons(1, Nil)), @map(exp, Cons(1f, Nil))) }";
    assert_returns(
        &format!("{LIST}{map}\n{main}"),
        "(List[bool], List[float32])",
    );
}

#[test]
fn references_keep_their_type() {
    assert_returns(
        "def @main() { let %r = ref(1); ref_write(%r, 2); (%r, ref_read(%r)) }",
        "(ref(int32), int32)",
    );
    assert_rejected(
        "def @main() { let %r = ref(1);\n ref_write(%r, 2f) }",
        2,
        &["ref(float32", "ref(int32"],
    );
}

#[test]
fn mismatches_name_both_types() {
    assert_rejected(
        "def @main(%x: Tensor[(2), float32], %y: Tensor[(3), float32]) {\n %x + %y }",
        2,
        &["2", "3"],
    );
    assert_rejected(
        "def @main() {\n if (True) { 1 } else { 1f } }",
        2,
        &["int32", "float32"],
    );
    assert_rejected(
        "def @f(%x: int32) { %x }\ndef @main() {\n @f(1f) }",
        3,
        &["`@f`", "int32", "float32"],
    );
    assert_rejected("def @main[A](%x: A) -> int32 { %x }", 1, &["int32", "A"]);
    assert_rejected("def @main(%f) {\n %f(%f) }", 2, &["contain itself"]);
    assert_rejected(
        "def @main(%x: float32) {\n nn.softmax(%x, axs=0) }",
        2,
        &["`axis`"],
    );
}

#[test]
fn a_parameter_that_nothing_types_is_blamed() {
    assert_rejected("def @main(\n%x) {\n exp(%x) }", 2, &["`%x`", "annotate"]);
}

#[test]
fn a_match_must_cover_every_value() {
    let program = |keyword: &str| {
        format!(
            "{LIST}def @main(%xs: List[int32]) {{\n{keyword} (%xs) {{ Nil => 0, Cons(%x, Nil) => %x }} }}"
        )
    };
    assert_rejected(program("match"), 3, &["Cons(_, Cons(_, _))"]);
    assert_returns(&program("match?"), "int32");
}

#[test]
fn a_type_that_keeps_doubling_is_refused() {
    let chain: String = (1..=60)
        .map(|n| format!("%{n} = (%{0}, %{0});\n", n - 1))
        .collect();
    let compilation = check(format!("def @main() {{\n%0 = 1;\n{chain}%60\n}}"));
    assert_eq!(
        compilation
            .diagnostics()
            .first_error()
            .map(|error| error.kind()),
        Some(DiagnosticKind::Limit)
    );
}
