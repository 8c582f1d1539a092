//! Generated code against the reference interpreter and Rust's own arithmetic.

mod bounds;
mod hosts;
mod listings;
mod masked;
mod math;
mod numbers;
mod other_lanes;
mod unwritten;
mod wide;

use tirlab::ir::Tensor;
use tirlab::pipeline::{Engine, Options};
use tirlab::source::Diagnostic;
use tirlab_tests::{WIDEST, compile_with, diagnostics};

/// Every way to run generated code: AVX2, AVX-512 with and without VNNI, Cranelift alone, and Wasm.
#[cfg(target_arch = "x86_64")]
const GENERATORS: [(Option<&str>, Engine); 5] = [
    (Some("wide"), Engine::Native),
    (Some("wide -avx512"), Engine::Native),
    (Some(WIDEST), Engine::Native),
    (Some("x86-64"), Engine::Native),
    (None, Engine::Wasm),
];
#[cfg(not(target_arch = "x86_64"))]
const GENERATORS: [(Option<&str>, Engine); 2] =
    [(Some(WIDEST), Engine::Native), (None, Engine::Wasm)];

const INTERPRETER: (Option<&str>, Engine) = (None, Engine::Interp);

/// Runs a TIR function with no pass at all, so that code generation alone is judged.
#[track_caller]
fn run_as_written(
    program: &str,
    (target, engine): (Option<&str>, Engine),
    inputs: &[Tensor],
) -> Result<Vec<Tensor>, Diagnostic> {
    let mut options = Options::default();
    options.target = target.map(str::to_owned);
    options.passes = Some(Vec::new());
    let compilation = compile_with(program, &options);
    assert!(
        !compilation.diagnostics().has_errors(),
        "{}",
        diagnostics(&compilation)
    );
    compilation.load(engine).and_then(|code| code.run(inputs))
}
