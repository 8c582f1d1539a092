//! Errors name the place, the values and the rule.

use tirlab_tests::{assert_rejected, check};

const KERNEL: &str = "@T.prim_func\ndef main(A: T.Buffer((8,), 'int32'), F: T.Buffer((8,), 'float32')):\n    index = A[0]\n    ";
const GRAPH: &str =
    "@R.function\ndef main(x: R.Tensor((2,), 'float32'), c: R.Tensor((), 'bool')):\n    pass\n    ";

#[test]
fn faults_in_a_kernel() {
    let cases: [(&str, &[&str]); 16] = [
        ("A[indx] = 0", &["`indx`", "did you mean `index`"]),
        ("A[0] = T.flor(F[0])", &["did you mean `T.floor`"]),
        ("A[0] = A[1, 2]", &["`A`", "1", "2", "(8,)"]),
        ("A[F[0]] = 0", &["integer", "float32"]),
        ("A[0] = index / 2", &["//", "T.truncdiv"]),
        ("A[0] = index // 0", &["zero"]),
        ("A[0] = index << 32", &["31", "32"]),
        ("A[0] = index == 1.5", &["1.5", "int32"]),
        ("A[0] = T.int8(300)", &["300", "127"]),
        ("A[0] = max(index, 1)", &["T.max"]),
        (
            "A[0] = T.Select(index > 0, index, F[0])",
            &["int32", "float32"],
        ),
        ("A[0:4] = T.Broadcast(1, 2)", &["int32x2", "int32x4"]),
        (
            "B = T.alloc_buffer((4,), 'flaot32')",
            &["did you mean `float32`"],
        ),
        (
            "B = T.alloc_buffer((4,), scoep='local')",
            &["did you mean `scope`"],
        ),
        ("v = T.axis.spatial(4, index)", &["T.sblock"]),
        ("for i in [1, 2]: pass", &["T.serial", "tuple"]),
    ];
    for (statement, mentions) in cases {
        assert_rejected(format!("{KERNEL}{statement}\n"), 4, mentions);
    }
}

#[test]
fn faults_in_a_graph() {
    let cases: [(&str, usize, &[&str]); 5] = [
        ("y = x + 1", 4, &["R.const"]),
        ("y = R.nn.rleu(x)", 4, &["nn.relu"]),
        (
            "if c:\n        y = x\n    else:\n        z = x",
            4,
            &["`y`", "`z`"],
        ),
        ("if c:\n        y = x", 4, &["else"]),
        (
            "with R.dataflow():\n        y = R.exp(x)\n    z = R.exp(y)",
            6,
            &["R.output(y)"],
        ),
    ];
    for (statement, line, mentions) in cases {
        assert_rejected(
            format!("{GRAPH}{statement}\n    return x\n"),
            line,
            mentions,
        );
    }
}

#[test]
fn each_fault_is_reported_once_and_hides_no_other() {
    let compilation = check(
        "@I.ir_module
class Module:
    @T.prim_func
    def kernel(A: T.Buffer(4)):
        broken = first
        A[0] = broken + 1
        for i in range(4):
            A[i] = second
    @R.functoin
    def third():
        pass
    @R.function
    def main(x: R.Tensor):
        return Module.kernle(x)
",
    );
    let line =
        |error: &tirlab::source::Diagnostic| compilation.source().position(error.span().start).line;
    let mut lines: Vec<_> = compilation.diagnostics().iter().map(line).collect();
    lines.sort();
    assert_eq!(lines, [5, 8, 9, 14]);
}

#[test]
fn several_syntax_errors_are_reported_without_their_echoes() {
    let compilation = check(
        "@T.prim_func
def main(A: T.Buffer(4)):
    for i in range(4)
        A[i] = 0
    A[0] = 1
    A[1] = (1 +* 2)
    A[2] = 3
    A[3] = T.exp(A[0]
    A[0] = 4
",
    );
    let line =
        |error: &tirlab::source::Diagnostic| compilation.source().position(error.span().start).line;
    let lines: Vec<_> = compilation.diagnostics().iter().map(line).collect();
    assert!(
        matches!(lines[..], [3, 6, 8 | 9]),
        "{}",
        tirlab_tests::diagnostics(&compilation)
    );
}
