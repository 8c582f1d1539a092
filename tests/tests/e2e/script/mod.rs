//! Reading TVMScript. Expected values are worked out from the language's definition, and run in the interpreter.

mod cpython;
mod dialect;
mod eras;
mod errors;
mod limits;
mod literal_indices;
mod metadata;
mod numpy;
mod python;
mod relax;
mod round_trip;
mod tir;
mod unknowns;

use tirlab::ir::Tensor;
use tirlab::ir::print::{self, Era, PrintOptions};
use tirlab::pipeline::Engine;
use tirlab_tests::{check, expect, run};

#[track_caller]
fn printed(program: &str, era: Era) -> String {
    let mut options = PrintOptions::default();
    (options.era, options.constants) = (era, true);
    let compilation = check(program);
    print::script(expect(&compilation, compilation.checked()), &options).text
}

/// The program's text today, which must read back to itself.
#[track_caller]
fn reprinted(program: &str) -> String {
    let text = printed(program, Era::Current);
    assert_eq!(printed(&text, Era::Current), text, "for\n{program}");
    text
}

/// The elements of the last result, which must be the same once the program has been printed and read again.
#[track_caller]
fn last_result(program: &str, inputs: &[Tensor]) -> Vec<f64> {
    let results = run(program, Engine::Interp, inputs);
    assert_eq!(
        run(reprinted(program), Engine::Interp, inputs),
        results,
        "for\n{program}"
    );
    results.last().expect("there is a result").to_f64s()
}

/// Runs `body` in a function whose one parameter is `Y`, of `count` float64 zeros. `before` stands above it.
#[track_caller]
fn computed(before: &str, count: usize, body: &str) -> Vec<f64> {
    let program =
        format!("{before}\n@T.prim_func\ndef main(Y: T.Buffer(({count},), \"float64\")):{body}");
    last_result(
        &program,
        &[Tensor::zeros(tirlab::ir::DType::F64, vec![count]).unwrap()],
    )
}
