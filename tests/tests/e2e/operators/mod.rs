//! Relax's operators and type inference.

mod errors;
mod inference;
mod recorded;
mod rules;
mod scatter;
mod values;

use tirlab::ir::Tensor;
use tirlab_tests::repository;

/// The line of [`program`] on which its body starts.
const BODY_LINE: usize = 3;

/// A function of `params` whose body is `y = call`.
fn program(params: &str, call: &str) -> String {
    format!("@R.function\ndef main({params}):\n    y = {call}\n    return y\n")
}

/// Parameters named `a`, `b`, `c` and so on, with the types of `inputs`.
fn params(inputs: &[Tensor]) -> String {
    let param = |(name, input): (char, &Tensor)| {
        format!("{name}: R.Tensor({:?}, '{}')", input.shape(), input.dtype())
    };
    ('a'..)
        .zip(inputs)
        .map(param)
        .collect::<Vec<_>>()
        .join(", ")
}

/// With `TIRLAB_BLESS=1` this test rewrites the page instead.
#[test]
fn the_operator_reference_is_current() {
    const MARK: &str = "<!-- The rest is generated from compiler/src/ops. -->\n";
    let path = repository().join("docs/operators.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let current = format!(
        "{}{MARK}{}",
        page.split_once(MARK).unwrap().0,
        tirlab::ops::reference()
    );
    if std::env::var_os("TIRLAB_BLESS").is_some() {
        std::fs::write(&path, &current).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == current,
        "run this test with TIRLAB_BLESS=1"
    );
}
