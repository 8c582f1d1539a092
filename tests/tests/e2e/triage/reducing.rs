//! The reducer goes all the way, and its work grows no faster than the program.

use tirlab::pipeline::{Compiler, Options};
use tirlab::triage::{Candidate, Checker, Goal, reduce};

use crate::sandbox::Sandbox;

/// A chain of `length` operators, with `needle` a third of the way down.
fn chain(length: usize, needle: &str) -> String {
    let mut text = "@R.function\ndef main(v0: R.Tensor((4, 8), \"float32\"), w: R.Tensor((5, 3), \"float32\")):\n".to_owned();
    for number in 0..length {
        let value = if number == length / 3 {
            needle
        } else {
            "R.abs(_)"
        };
        let value = value.replace("(_", &format!("(v{number}"));
        text += &format!("    v{} = {value}\n", number + 1);
    }
    text + &format!("    return v{length}\n")
}

/// The reduced text, and the bytes of all the candidates that the judge read.
fn reduced(text: &str, holds: impl Fn(&Candidate) -> bool) -> (String, usize) {
    let mut work = 0;
    let mut judge = |candidate: &Candidate| {
        work += candidate.text.len();
        holds(candidate)
    };
    let start = Candidate::new(text, Options::default());
    let small = reduce(&Compiler::new(), start, &mut judge, &mut |_| true).unwrap();
    (small.text, work)
}

#[test]
fn one_operator_is_left_of_a_terse_program() {
    let text = r#"@R.function
def main(x: R.Tensor((4, 2), "float32"), i: R.Tensor((1, 1), "int64")):
    a = R.exp(x)
    u = R.sum(a, axis=0, keepdims=True)
    s = R.scatter_nd(a, i, u)
    return R.abs(s)
"#;
    let (small, _) = reduced(text, |candidate| candidate.text.contains("scatter_nd"));
    let has_others = ["R.exp", "R.sum", "R.abs"]
        .iter()
        .any(|op| small.contains(op));
    assert!(!has_others, "{small}");
}

#[test]
fn a_program_with_an_error_is_reduced_to_that_error() {
    for needle in ["R.matmul(_, w)", "R.no_such_operator(_)"] {
        let (compiler, text) = (Compiler::new(), chain(12, needle));
        let checker = Checker::new(&compiler);
        let goal = Goal::same_error(&Candidate::new(&text, Options::default()), &checker).unwrap();
        let (small, _) = reduced(&text, |candidate| goal.holds(candidate, &checker));
        assert!(
            small.contains(&needle[..8]) && !small.contains("R.abs"),
            "{small}"
        );
    }
}

#[test]
fn ten_times_the_program_is_not_much_more_than_ten_times_the_work() {
    let work = |length| {
        let has_tanh = |candidate: &Candidate| candidate.text.contains("R.tanh");
        let (small, work) = reduced(&chain(length, "R.tanh(_)"), has_tanh);
        assert!(!small.contains("R.abs"), "{small}");
        work
    };
    let (short, long) = (work(30), work(300));
    assert!(long <= 15 * short, "{short} became {long}");
}

#[test]
fn progress_is_written_to_a_log() {
    let sandbox = Sandbox::new().with("big.py", chain(5, "R.tanh(_)"));
    let finished = sandbox.tirlab(&[
        "reduce",
        "big.py",
        "--test",
        "grep -q tanh",
        "-o",
        "small.py",
    ]);
    assert!(finished.exits_with(0).stderr.contains("lines left"));
}
