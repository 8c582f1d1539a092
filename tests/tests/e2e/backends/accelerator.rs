//! The worked example, from its pattern to its C.

#[path = "../../../../compiler/examples/accelerator/quartz.rs"]
mod quartz;

use tirlab::ir::Tensor;
use tirlab::pipeline::{Engine, Format};
use tirlab_tests::{assert_close, expect};

use super::{compile_for, remarks};
use crate::sandbox::Sandbox;

const NETWORK: &str = include_str!("../../../../compiler/examples/accelerator/network.py");

/// Reads the five inputs from `in`, writes the result to `out`, and prints how often the accelerator was called.
const CALLER: &str = r#"
#include <stdint.h>
#include <stdio.h>
#include "network.h"
extern int64_t quartz_calls;
static float image[216], w1[108], b1[4], w2[60], w3[90], result[16];
#define READ(array) if (fread(array, sizeof array, 1, in) != 1) return 2
int main(void) {
    FILE *in = fopen("in", "rb"), *out = fopen("out", "wb");
    READ(image); READ(w1); READ(b1); READ(w2); READ(w3);
    void *args[] = {image, w1, b1, w2, w3, result};
    if (network_main(args) != 0) return 1;
    fwrite(result, sizeof result, 1, out);
    printf("%d", (int)quartz_calls);
    return fclose(out);
}
"#;

#[test]
fn the_accelerators_c_matches_the_interpreter() {
    let compilation = compile_for(quartz::Quartz, "quartz", NETWORK);
    let inputs = expect(&compilation, compilation.seeded_inputs());
    let expected = expect(
        &compilation,
        compilation
            .load(Engine::Interp)
            .and_then(|code| code.run(&inputs)),
    );
    let mut sandbox = Sandbox::new().with("caller.c", CALLER).with(
        "in",
        inputs
            .iter()
            .flat_map(Tensor::bytes)
            .copied()
            .collect::<Vec<_>>(),
    );
    for file in expect(&compilation, compilation.build("network", Format::C)) {
        sandbox = sandbox.with(&format!("network.{}", file.extension), file.contents);
    }
    sandbox
        .run(
            "cc",
            &["-O1", "caller.c", "network.c", "-o", "caller", "-lm"],
        )
        .exits_with(0);
    assert_eq!(
        sandbox
            .run(sandbox.path("caller").to_str().unwrap(), &[])
            .exits_with(0)
            .stdout,
        "2"
    );
    let result = Tensor::new(
        expected[0].dtype(),
        expected[0].shape().to_vec(),
        sandbox.read("out"),
    )
    .unwrap();
    assert_close(&[result], &expected, "the accelerator");
}

#[test]
fn attributes_reach_the_predicate_and_refusals_are_explained() {
    let remarks = remarks(&compile_for(
        quartz::Quartz,
        "quartz -max_window=1",
        NETWORK,
    ));
    assert!(
        remarks.contains("a 3×3 window is larger than max_window=1"),
        "{remarks}"
    );
    assert!(remarks.contains("strides=1, got [2, 2]"), "{remarks}");
}

#[test]
fn only_a_built_library_calls_external_functions() {
    let error = compile_for(quartz::Quartz, "quartz", NETWORK)
        .load(Engine::Native)
        .err()
        .unwrap();
    assert!(
        error.message().contains("quartz_conv2d_relu") && error.message().contains("not supported"),
        "{error}"
    );
}
