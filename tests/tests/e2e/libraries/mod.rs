//! Built libraries, compiled with `cc` and called from C and from Node.

mod from_c;
mod from_javascript;
mod on_arm;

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

const CONVERSIONS: &str = r#"
@R.function
def main(x: R.Tensor((23,), "float32"), d: R.Tensor((7,), "float64"), k: R.Tensor((23,), "int8")):
    y = R.multiply(x, R.const(40.5, "float32"))
    wide = R.astype(k, "int32")
    odd = R.add(R.multiply(wide, R.const(2, "int32")), R.const(1, "int32"))
    return (R.floor(y), R.ceil(y), R.round(y), R.trunc(y), R.sqrt(R.abs(y)), R.astype(y, "int32"), R.astype(y, "float16"),
            R.floor(d), R.sqrt(R.abs(d)), R.erf(x), R.floor_divide(R.astype(y, "int32"), odd), R.maximum(R.negative(wide), odd),
            R.astype(odd, "float32"), R.less(k, R.const(2, "int8")))
"#;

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

#[test]
fn a_build_replaces_all_of_its_files_or_none() {
    let weights = vec![1.5; 10_000];
    let large = format!(
        "@R.function\ndef main(x: R.Tensor((10000,), \"float32\")):\n    return R.add(x, R.const({weights:?}, \"float32\"))\n"
    );
    let old = |name| Sandbox::new().with("net.py", &large).with(name, "old");
    let assert_untouched = |sandbox: &Sandbox, name, entries| {
        assert_eq!(sandbox.read(name), b"old");
        assert_eq!(
            std::fs::read_dir(sandbox.path("")).unwrap().count(),
            entries
        );
    };

    let blocked = old("net.h").with("net.c/inside", "");
    blocked
        .tirlab(&["build", "net.py", "-o", "net.c"])
        .exits_with(1);
    assert_untouched(&blocked, "net.h", 3);

    // The limit on a file's size lets the loader through, and stops the module.
    let full = old("net.mjs");
    let script = r#"ulimit -f 16; exec "$0" build net.py -o net.wasm"#;
    let finished = full
        .run("sh", &["-c", script, crate::sandbox::TIRLAB])
        .exits_with(1);
    assert!(
        finished.stderr.contains("cannot write net.wasm"),
        "{finished:?}"
    );
    assert_untouched(&full, "net.mjs", 2);
}
