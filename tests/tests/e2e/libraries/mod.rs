//! Built libraries, compiled with `cc` and called from C and from Node.

mod from_c;
mod from_javascript;

use crate::sandbox::Sandbox;

/// A small network with weights, a symbolic batch and two results.
fn network() -> String {
    let weights = |rows: usize, columns: usize| {
        let row = |row| {
            (0..columns)
                .map(|column| ((row * 7 + column * 3) % 11) as f32 / 8.0 - 0.6)
                .collect::<Vec<_>>()
        };
        format!(
            "R.const({:?}, \"float32\")",
            (0..rows).map(row).collect::<Vec<_>>()
        )
    };
    format!(
        r#"
@R.function
def main(x: R.Tensor(("n", 5), "float32")):
    hidden = R.nn.relu(R.matmul(x, {}))
    scores = R.nn.softmax(R.matmul(R.tanh(hidden), {}))
    return scores, R.argmax(R.concat([hidden, hidden], axis=0), axis=1)
"#,
        weights(5, 19),
        weights(19, 3)
    )
}

const GATHER: &str = r#"@T.prim_func
def main(A: T.Buffer((4,), "int32"), I: T.Buffer((64,), "int32"), B: T.Buffer((64,), "int32")):
    for i in T.parallel(64):
        B[i] = A[I[i]]
"#;

/// The example in `docs/libraries.md` that is fenced as `language`, counted from 0.
fn documented(language: &str, index: usize) -> String {
    let page =
        std::fs::read_to_string(tirlab_tests::repository().join("docs/libraries.md")).unwrap();
    page.split(&format!("```{language}\n"))
        .nth(index + 1)
        .unwrap()
        .split("```")
        .next()
        .unwrap()
        .to_string()
}

#[test]
fn an_unknown_extension_is_wrong_usage() {
    let sandbox = Sandbox::new().with("net.py", GATHER);
    assert!(
        sandbox
            .tirlab(&["build", "net.py", "-o", "net.dll"])
            .exits_with(2)
            .stderr
            .contains(".wasm")
    );
}

#[test]
fn a_failed_build_leaves_the_old_library() {
    let sandbox = Sandbox::new().with("net.py", GATHER).with("net.so", "old");
    let args = [
        "CC=./no-such-compiler",
        crate::sandbox::TIRLAB,
        "build",
        "net.py",
        "-o",
        "net.so",
    ];
    assert!(
        sandbox
            .run("env", &args)
            .exits_with(1)
            .stderr
            .contains("cannot run the C compiler")
    );
    assert_eq!(sandbox.read("net.so"), b"old");
    assert!(!sandbox.path("net.h").exists());
}
