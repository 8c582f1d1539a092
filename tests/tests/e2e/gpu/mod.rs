//! GPU programs: running them, finding their races, lowering them and drawing them.

mod code;
mod dispatches;
mod dumps;
mod pictures;
mod races;
mod random;
mod running;

use tirlab::ir::{DType, Tensor};
use tirlab::pipeline::{Compilation, Engine, Options};
use tirlab_tests::{compile_with, expect, repository, tensor};

fn example(name: &str) -> String {
    std::fs::read_to_string(repository().join("static/examples").join(name)).unwrap()
}

/// A kernel from `X` to `Y`, both of `count` int32s. The first line of `body` is line 3.
fn kernel(count: usize, body: &str) -> String {
    let buffer = format!("T.Buffer(({count},), \"int32\")");
    let lines: Vec<String> = body
        .trim_matches('\n')
        .lines()
        .map(|line| format!("    {line}\n"))
        .collect();
    format!(
        "@T.prim_func\ndef main(X: {buffer}, Y: {buffer}):\n{}",
        lines.concat()
    )
}

/// A kernel of one block, with `tx` and a `tile` of shared memory. The first line of `body` is line 5.
fn block(threads: usize, body: &str) -> String {
    let launch = format!("tx = T.launch_thread(\"threadIdx.x\", {threads})");
    let tile = format!("tile = T.alloc_buffer(({threads},), \"int32\", scope=\"shared\")");
    kernel(
        threads,
        &format!("{launch}\n{tile}\n{}", body.trim_matches('\n')),
    )
}

const SYNC: &str = "T.tvm_storage_sync(\"shared\")";

/// The value of `X[i]`. No two neighbours are alike.
fn x(i: usize) -> i32 {
    (i * 37 % 101) as i32 + 1
}

fn vector(count: usize, element: impl Fn(usize) -> i32) -> Tensor {
    tensor(
        DType::I32,
        &[count],
        &(0..count).map(element).collect::<Vec<_>>(),
    )
}

/// `X`, and zeros for `Y`.
fn inputs(count: usize) -> [Tensor; 2] {
    [vector(count, x), vector(count, |_| 0)]
}

fn for_target(program: &str, target: &str) -> Compilation {
    let mut options = Options::default();
    options.target = Some(target.to_owned());
    compile_with(program, &options)
}

/// The text of the last stage for `target`.
fn lowered(program: &str, target: &str) -> String {
    let compilation = for_target(program, target);
    expect(&compilation, compilation.result()).to_string()
}

/// Checks `Y` on every engine, and in the interpreter once the kernel has been lowered for each GPU.
#[track_caller]
fn assert_gives(program: &str, count: usize, y: impl Fn(usize) -> i32) {
    let expected = [vector(count, x), vector(count, y)];
    tirlab_tests::assert_runs(program, &inputs(count), &expected);
    for target in ["cuda", "webgpu"] {
        let text = lowered(program, target);
        assert_eq!(
            tirlab_tests::run(&text, Engine::Interp, &inputs(count)),
            expected,
            "{text}"
        );
    }
}
