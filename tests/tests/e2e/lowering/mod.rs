//! The TIR passes and the Wasm back end.

mod passes;
mod random_kernels;
mod wasm;

use tirlab::ir::Tensor;
use tirlab::pipeline::{Compilation, Engine, Options};
use tirlab::source::Result;
use tirlab_tests::{assert_close, compile_with, expect};

const PASSES: [&str; 12] = [
    "LowerInitBlock",
    "LowerMatchBuffer",
    "PlanAndUpdateBufferAllocationLocation",
    "ConvertBlocksToOpaque",
    "CompactBufferAllocation",
    "LowerOpaqueBlock",
    "StmtSimplify",
    "FlattenBuffer",
    "LoopPartition",
    "VectorizeLoop",
    "UnrollLoop",
    "RemoveNoOp",
];

/// A TIR function with these parameters. `body` may have any common indentation.
fn kernel(params: &str, body: &str) -> String {
    format!("@T.prim_func(s_tir=True)\ndef main({params}):\n{body}\n")
}

fn compiled(text: &str, passes: &[&str]) -> Compilation {
    let mut options = Options::default();
    options.passes = Some(passes.iter().map(|name| name.to_string()).collect());
    if text.contains("n = T.int64()") {
        options.dims.insert("n".into(), 21);
    }
    let compilation = compile_with(text, &options);
    expect(&compilation, compilation.result());
    compilation
}

fn printed(compilation: &Compilation) -> String {
    compilation.result().unwrap().to_string()
}

fn run(compilation: &Compilation, engine: Engine, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    compilation.load(engine)?.run(inputs)
}

/// Lowers `text`, and checks each stage that changed, read back from its print, and each engine against the
/// interpreter's answer for the text as written. Where that traps, they must too.
fn lowered(text: &str) -> Compilation {
    let compilation = compiled(text, &PASSES);
    let inputs = compilation.seeded_inputs().unwrap();
    let expected = run(&compilation, Engine::Interp, &inputs);
    let check = |what: &str, code: &str, actual: Result<Vec<Tensor>>| {
        let context = format!("{what} on\n{text}\n{code}");
        match (&actual, &expected) {
            (Ok(actual), Ok(expected)) => assert_close(actual, expected, &context),
            (Err(actual), Err(expected)) if actual.kind() == expected.kind() => {}
            _ => panic!("{actual:?}, not {expected:?}, from {context}"),
        }
    };
    for stage in compilation.stages().iter().filter(|stage| stage.changed) {
        let code = stage.module.to_string();
        check(
            &stage.name,
            &code,
            run(&compiled(&code, &[]), Engine::Interp, &inputs),
        );
    }
    for engine in [Engine::Native, Engine::Wasm] {
        check(
            &format!("{engine:?}"),
            &printed(&compilation),
            run(&compilation, engine, &inputs),
        );
    }
    compilation
}
