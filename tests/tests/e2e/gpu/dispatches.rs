//! The work that the page gives to WebGPU. `tests/browser` carries it out.

use tirlab::source::DiagnosticKind;
use tirlab::view::GpuRun;
use tirlab_tests::{check, expect};

use super::{inputs, kernel, vector, x};

const STEPS: &str = r#"
for step in range(3):
    for b in T.thread_binding(step + 1, thread="blockIdx.x"):
        for t in T.thread_binding(2, thread="threadIdx.x"):
            Y[b * 2 + t] = X[b * 2 + t] + step
"#;

#[test]
fn a_loop_on_the_host_becomes_a_dispatch_for_each_turn() {
    let compilation = check(kernel(6, STEPS));
    let run = expect(&compilation, GpuRun::new(&compilation, &inputs(6)));
    let dispatches = run.work.dispatches.iter();
    let found: Vec<_> = dispatches
        .map(|it| (it.workgroups, it.uniforms.clone()))
        .collect();
    assert_eq!(
        found,
        [
            ([1, 1, 1], vec![0]),
            ([2, 1, 1], vec![1]),
            ([3, 1, 1], vec![2])
        ]
    );

    let bindings = &run.work.dispatches[0].bindings;
    let read = bindings.iter().find(|binding| !binding.is_written).unwrap();
    assert_eq!(**run.work.buffers[read.buffer], *vector(6, x).bytes());

    // A device that does nothing gives the inputs back, in the order of the parameters.
    let untouched = run
        .work
        .read_back
        .iter()
        .map(|at| run.work.buffers[*at].clone());
    assert_eq!(run.results(untouched.collect()).unwrap(), inputs(6));
}

#[test]
fn a_host_that_needs_what_a_launch_wrote_is_refused() {
    let body = r#"
for t in T.thread_binding(6, thread="threadIdx.x"):
    Y[t] = X[t]
for b in T.thread_binding(T.min(Y[0], 6), thread="blockIdx.x"):
    Y[b] = 0
"#;
    let compilation = check(kernel(6, body));
    let error = GpuRun::new(&compilation, &inputs(6)).err().unwrap();
    assert_eq!(error.kind(), DiagnosticKind::Unsupported);
    assert!(error.message().contains("host"), "{error}");
}
