//! Helpers that the end-to-end tests share. Tests hand them text, as users do.

mod choices;

pub use choices::{Choices, for_each_case};

use std::path::{Path, PathBuf};

use tirlab::ir::{DType, Scalar, Tensor};
use tirlab::pipeline::{Compilation, Compiler, Engine, Input, Options};
use tirlab::source::Diagnostic;
use tirlab::triage::{Outcome, check_passes};

pub const ENGINES: [Engine; 3] = [Engine::Interp, Engine::Native, Engine::Wasm];

/// The target with the longest vectors. A processor without AVX-512 runs its schedules in shorter ones.
pub const WIDEST: &str = if cfg!(target_arch = "aarch64") {
    "aarch64"
} else {
    "wide -avx512 -vnni"
};

/// Says that the current test cannot run here. It goes past the harness, which hides what a passing test prints.
pub fn say_skipped(reason: &str) {
    use std::io::Write;
    let test = std::thread::current();
    let name = test.name().unwrap_or("a test");
    writeln!(std::io::stderr(), "SKIPPED {name}: {reason}").expect("standard error is open");
}

/// Whether this processor runs `target` in its own vectors. If not, it says that the test is skipped.
pub fn runs_here(target: &str) -> bool {
    let best = Compiler::new().default_target().to_owned();
    let runs = best.starts_with(target);
    if !runs {
        say_skipped(&format!(
            "it needs `{target}`, and this processor's target is `{best}`"
        ));
    }
    runs
}

/// The repository's top folder.
pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Whether this processor has `avx2` or `avx512f`.
pub fn processor_has(feature: &str) -> bool {
    #[cfg(target_arch = "x86_64")]
    match feature {
        "avx2" => return is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
        "avx512f" => return is_x86_feature_detected!("avx512f"),
        _ => {}
    }
    assert!(
        ["avx2", "avx512f"].contains(&feature),
        "no test can ask for `{feature}`"
    );
    false
}

/// The first `count` seeds, or those of `TIRLAB_SEEDS=START..END`.
fn seeds(count: u64) -> std::ops::Range<u64> {
    let Ok(text) = std::env::var("TIRLAB_SEEDS") else {
        return 0..count;
    };
    let range = text
        .split_once("..")
        .and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    range.expect("TIRLAB_SEEDS is START..END")
}

/// Runs a test on each of the first `count` seeds, and names all that fail. Unlike [`for_each_case`], it does not shrink.
#[track_caller]
pub fn for_each_seed(count: u64, mut test: impl FnMut(u64)) {
    let fails = |seed: &u64| {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(*seed))).is_err()
    };
    let failed: Vec<u64> = seeds(count).filter(fails).collect();
    assert!(failed.is_empty(), "the seeds {failed:?} failed");
}

/// Reads, types and verifies a program. It may have errors.
pub fn check(program: impl AsRef<[u8]>) -> Compilation {
    Compiler::new().check(Input::new("test.py", program.as_ref()), &Options::default())
}

/// Runs the whole pipeline, with two threads. The result may have errors.
pub fn compile(program: impl AsRef<[u8]>) -> Compilation {
    compile_with(program, &Options::default())
}

pub fn compile_with(program: impl AsRef<[u8]>, options: &Options) -> Compilation {
    Compiler::new()
        .with_threads(2)
        .compile(Input::new("test.py", program.as_ref()), options)
}

/// Every error and warning, as the command shows them.
pub fn diagnostics(compilation: &Compilation) -> String {
    let rendered = compilation
        .diagnostics()
        .iter()
        .map(|found| compilation.source().render(found, false));
    rendered.collect::<Vec<_>>().join("\n")
}

/// The value, or a panic that shows the error at its place in the text.
#[track_caller]
pub fn expect<T>(compilation: &Compilation, result: Result<T, Diagnostic>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{}", compilation.source().render(&error, false)),
    }
}

/// Runs a sound program.
#[track_caller]
pub fn run(program: impl AsRef<[u8]>, engine: Engine, inputs: &[Tensor]) -> Vec<Tensor> {
    let compilation = compile(program);
    expect(
        &compilation,
        compilation.load(engine).and_then(|code| code.run(inputs)),
    )
}

/// Asserts that every engine gives `expected`. For a TIR function that is all its buffers.
#[track_caller]
pub fn assert_runs(program: impl AsRef<[u8]>, inputs: &[Tensor], expected: &[Tensor]) {
    let compilation = compile(program);
    for engine in ENGINES {
        let results = expect(
            &compilation,
            compilation.load(engine).and_then(|code| code.run(inputs)),
        );
        assert_close(&results, expected, &format!("{engine:?}"));
    }
}

/// Asserts that generated code gives what the interpreter gives, on seeded inputs.
#[track_caller]
pub fn assert_engines_agree(program: impl AsRef<[u8]>) {
    let compilation = compile(program);
    let inputs = expect(&compilation, compilation.seeded_inputs());
    let run = |engine| compilation.load(engine).and_then(|code| code.run(&inputs));
    let expected = expect(&compilation, run(Engine::Interp));
    for engine in [Engine::Native, Engine::Wasm] {
        assert_close(
            &expect(&compilation, run(engine)),
            &expected,
            &format!("{engine:?} on\n{}", compilation.source().text()),
        );
    }
}

/// Asserts that every stage, native code of both widths and Wasm give what the typed program gives on seeded inputs.
#[track_caller]
pub fn assert_passes_agree(program: impl AsRef<[u8]>) {
    let compilation = compile(&program);
    let inputs = expect(&compilation, compilation.seeded_inputs());
    let verdicts = expect(
        &compilation,
        check_passes(&compilation, &inputs, Engine::Native),
    );
    let last = verdicts.stages.last();
    assert!(
        last.is_some_and(|last| matches!(last.outcome, Outcome::Passed)),
        "{last:?} on\n{}",
        compilation.source().text()
    );
    let results = expect(
        &compilation,
        compilation
            .load(Engine::Wasm)
            .and_then(|code| code.run(&inputs)),
    );
    assert_close(
        &results,
        &verdicts.expected,
        &format!("Wasm on\n{}", compilation.source().text()),
    );
    let mut options = Options::default();
    options.target = Some(WIDEST.to_owned());
    let widest = compile_with(program, &options);
    let results = expect(
        &widest,
        widest
            .load(Engine::Native)
            .and_then(|code| code.run(&inputs)),
    );
    assert_close(
        &results,
        &verdicts.expected,
        &format!("`{WIDEST}` on\n{}", widest.source().text()),
    );
}

/// Asserts that checking fails at `line`, counted from 1, with each of `mentions` in its words.
#[track_caller]
pub fn assert_rejected(program: impl AsRef<[u8]>, line: usize, mentions: &[&str]) {
    let compilation = check(program);
    let error = compilation
        .diagnostics()
        .first_error()
        .expect("the program was accepted");
    assert_error(&compilation, error, line, mentions);
}

/// Asserts that compiling or running fails at `line` on every engine, with each of `mentions` in its words.
#[track_caller]
pub fn assert_traps(program: impl AsRef<[u8]>, inputs: &[Tensor], line: usize, mentions: &[&str]) {
    let compilation = compile(program);
    for engine in ENGINES {
        match compilation.load(engine).and_then(|code| code.run(inputs)) {
            Ok(results) => panic!("{engine:?} gave {results:?}"),
            Err(error) => assert_error(&compilation, &error, line, mentions),
        }
    }
}

#[track_caller]
fn assert_error(compilation: &Compilation, error: &Diagnostic, line: usize, mentions: &[&str]) {
    let shown = compilation.source().render(error, false);
    assert_eq!(
        compilation.source().position(error.span().start).line,
        line,
        "{shown}"
    );
    let labels = error.labels().iter().map(|(_, label)| label);
    let words = labels
        .chain(error.help())
        .fold(error.message().to_owned(), |words, more| {
            words + "\n" + more
        });
    for mention in mentions {
        assert!(words.contains(mention), "`{mention}` is not in\n{shown}");
    }
}

/// Integers must be equal. Floats may differ by what reordering a short sum explains.
#[track_caller]
pub fn assert_close(actual: &[Tensor], expected: &[Tensor], context: &str) {
    assert_eq!(
        actual.len(),
        expected.len(),
        "the number of results, for {context}"
    );
    for (result, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let dtype = expected.dtype();
        assert_eq!(
            (actual.dtype(), actual.shape()),
            (dtype, expected.shape()),
            "result {result}, for {context}"
        );
        let tolerance = match dtype.bits {
            _ if !dtype.is_float() => 0.0,
            16 => 1e-2,
            32 => 1e-4,
            _ => 1e-9,
        };
        for (element, (got, wanted)) in actual.scalars().zip(expected.scalars()).enumerate() {
            let (a, b) = (got.to_f64(dtype), wanted.to_f64(dtype));
            let is_close = b.is_finite() && (a - b).abs() < tolerance * (1.0 + b.abs())
                || a.is_nan() && b.is_nan();
            assert!(
                got == wanted || is_close,
                "element {element} of result {result} is {got:?}, not {wanted:?}, for {context}"
            );
        }
    }
}

/// A tensor of any dtype, from numbers that it can hold.
#[track_caller]
pub fn tensor<T: Into<f64> + Copy>(dtype: DType, shape: &[usize], values: &[T]) -> Tensor {
    assert_eq!(
        shape.iter().product::<usize>(),
        values.len(),
        "the shape and the values differ in size"
    );
    Tensor::from_fn(dtype, shape.to_vec(), |index| {
        Scalar::Float(values[index].into())
    })
    .expect("the tensor is small")
}

/// A float32 vector.
pub fn floats(values: &[f32]) -> Tensor {
    tensor(DType::F32, &[values.len()], values)
}

/// An int32 vector.
pub fn ints(values: &[i32]) -> Tensor {
    tensor(DType::I32, &[values.len()], values)
}
