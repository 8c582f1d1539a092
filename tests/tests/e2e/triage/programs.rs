//! `diff` and `run --expect`.

use tirlab::exchange::npz;
use tirlab_tests::floats;

use super::{REORDERED, SOUND, WRONG, kernel};
use crate::sandbox::Sandbox;

const RELAX: &str = r#"@R.function
def main(x: R.Tensor((4,), "float32")):
    return R.add(R.add(x, x), R.const(1, "float32"))
"#;

const RELAY: &str = "def @main(%x: Tensor[(4), float32]) { add(multiply(%x, 2f), 1f) }";

fn programs() -> Sandbox {
    Sandbox::new()
        .with("relax.py", RELAX)
        .with("main.relay", RELAY)
        .with("sound.py", kernel(SOUND))
        .with("reordered.py", kernel(REORDERED))
        .with("wrong.py", kernel(WRONG))
        .with("in.npz", npz::write(&[floats(&[0., 1., 2., 3.])]).unwrap())
}

#[test]
fn programs_in_any_two_languages_are_compared() {
    let sandbox = programs();
    for (first, second, code) in [
        ("relax.py", "main.relay", 0),
        ("sound.py", "reordered.py", 0),
        ("sound.py", "main.relay", 0),
        ("relax.py", "wrong.py", 1),
        ("wrong.py", "sound.py", 1),
    ] {
        let report = sandbox
            .tirlab(&["diff", first, second, "--json"])
            .exits_with(code)
            .json();
        assert_eq!(report["same_results"], code == 0, "{report}");
        assert_eq!(report["same_text"], false);
    }
    let text = sandbox
        .tirlab(&["diff", "sound.py", "wrong.py", "--inputs", "in.npz"])
        .stdout;
    assert!(
        text.contains("\n+") && text.contains("[2] of result 1 is 9.0, expected 5.0"),
        "{text}"
    );
}

#[test]
fn texts_are_compared_once_printed_alike() {
    let respelled = format!(
        "# A comment.\n{}",
        RELAX.replace("\"float32\"", "dtype='float32'")
    );
    let sandbox = programs().with("respelled.py", respelled);
    let report = sandbox
        .tirlab(&["diff", "relax.py", "respelled.py", "--json"])
        .exits_with(0)
        .json();
    assert_eq!(report["same_text"], true);
}

#[test]
fn one_paste_with_two_programs_is_compared_with_itself() {
    let paste =
        kernel(SOUND).replace("Module", "Before") + &kernel(WRONG).replace("Module", "Expected");
    let report = Sandbox::new()
        .with("test.py", paste)
        .tirlab(&["diff", "test.py", "--json"]);
    assert_eq!(report.exits_with(1).json()["same_results"], false);
}

#[test]
fn two_programs_of_nan_are_not_called_the_same() {
    let nan = kernel("B[i] = T.sqrt(-T.exp(A[i]))");
    let report = Sandbox::new()
        .with("nan.py", nan)
        .tirlab(&["diff", "nan.py", "nan.py", "--json"]);
    assert!(report.exits_with(1).json()["same_results"].is_null());
}

#[test]
fn expected_results_are_matched_by_position_or_by_name() {
    let named =
        |name: &str, values| npz::write_named(&[(name.to_owned(), floats(values))]).unwrap();
    let sandbox = programs()
        .with("right.npz", named("arr_0", &[1., 3., 5., 7.0001]))
        .with("B.npz", named("B", &[1., 3., 5., 7.]))
        .with("wrong.npz", named("y", &[1., 3., 5.5, 7.5]));
    let run = |file, want| sandbox.tirlab(&["run", file, "--inputs", "in.npz", "--expect", want]);
    run("relax.py", "right.npz").exits_with(0);
    run("sound.py", "B.npz").exits_with(0);
    let error = run("relax.py", "wrong.npz").exits_with(1).stderr;
    assert!(
        error.contains("element [2] of result 0 is 5.0, expected 5.5"),
        "{error}"
    );
    assert!(
        run("wrong.py", "B.npz")
            .exits_with(1)
            .stderr
            .contains("`B`")
    );
    assert!(
        run("sound.py", "right.npz")
            .exits_with(1)
            .stderr
            .contains("by name: A, B")
    );
}
