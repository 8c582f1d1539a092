//! What is past a limit is refused, and what is long but flat is not.

use tirlab::source::DiagnosticKind;
use tirlab_tests::{check, diagnostics};

fn kernel(before: &str, body: &str) -> String {
    format!("{before}\n@T.prim_func\ndef main(A: T.Buffer((1,), 'int32')):\n    {body}\n")
}

fn stored(expression: String) -> String {
    kernel("", &format!("A[0] = {expression}"))
}

#[test]
fn each_way_to_nest_or_multiply_is_refused() {
    let many = 50_000;
    let indented: String = (1..200)
        .map(|depth| format!("if A[0] > 0:\n    {}", " ".repeat(depth)))
        .collect();
    let programs = [
        stored(format!("{}1{}", "(".repeat(many), ")".repeat(many))),
        stored(format!("{}A[0]", "-".repeat(many))),
        stored(format!("{}A[0]", "not ".repeat(many))),
        stored(format!("{}1", "lambda a, b: ".repeat(many))),
        stored(format!("{}1", "1 if A[0] else ".repeat(many))),
        stored(format!("{}1", "2 ** ".repeat(many))),
        stored(format!("A{}", ".data".repeat(many))),
        stored(format!("{}1", "A[0] + ".repeat(1_100))),
        stored(format!("{}True", "A[0] > 0 and ".repeat(2_000))),
        stored("len([0] * 10 ** 12)".to_owned()),
        stored("len(range(10 ** 12))".to_owned()),
        kernel("", &format!("{indented}pass")),
        kernel(
            "",
            &format!(
                "if A[0] == 0: pass{}",
                "\n    elif A[0] == 1: pass".repeat(500)
            ),
        ),
        kernel("", "for i in T.grid(*[1] * 500): pass"),
        kernel("@T.macro\ndef again():\n    again()", "again()"),
        kernel(
            "",
            &format!(
                "x = T.meta_var(A[0]){}",
                "\n    x = T.meta_var(x * x)".repeat(60)
            ),
        ),
        kernel(
            &format!("t = 1{}", "\nt = (t, t)".repeat(200)),
            "T.func_attr({'a': t})",
        ),
        kernel(
            &format!("s = 'ab'{}", "\ns = s + s".repeat(200)),
            "A[0] = len(s)",
        ),
        kernel(
            "",
            &format!(
                "x = T.meta_var(A[0]){}\n    T.reads([A[x]] * 100000)",
                "\n    x = T.meta_var(x * x)".repeat(17)
            ),
        ),
        kernel(
            "a = np.zeros(10 ** 9)\nfor _ in range(100): a = np.array(a)",
            "A[0] = int(a[0])",
        ),
        kernel(
            "def spread(n):\n    return n and spread(n - 1) + spread(n - 1)",
            "A[0] = spread(30)",
        ),
    ];
    for program in programs {
        let compilation = check(&program);
        let kind = compilation
            .diagnostics()
            .first_error()
            .map(|error| error.kind());
        assert_eq!(
            kind,
            Some(DiagnosticKind::Limit),
            "{}",
            &program[..program.len().min(160)]
        );
    }
}

#[test]
fn long_flat_programs_are_ordinary() {
    let programs = [
        stored(format!("{}1", "A[0] * 3 + ".repeat(200))),
        kernel(
            "",
            &format!(
                "x0 = 1{}",
                (0..3_000)
                    .map(|at| format!("\n    x{} = x{at} + A[0]", at + 1))
                    .collect::<String>()
            ),
        ),
        format!(
            "@R.function\ndef main(x: R.Tensor((2,), 'float32')):{}\n    return x\n",
            "\n    x = R.exp(x)".repeat(3_000)
        ),
        kernel("waste = list(range(10 ** 9))", "A[0] = 1"),
    ];
    for program in programs {
        assert_eq!(
            diagnostics(&check(&program)),
            "",
            "{}",
            &program[..program.len().min(160)]
        );
    }
}
