//! Programs that Python builds. The expected values are worked out from the definitions.

mod block_builder;
mod older_text;
mod onnx;
mod relay;
mod te;
mod te_schedules;

use tirlab::ir::print::{PrintOptions, script};
use tirlab::ir::{DType, Tensor};
use tirlab::pipeline::Engine;
use tirlab_tests::{assert_close, check, compile, expect, tensor};

const IMPORTS: &str = "import numpy as np, tvm, onnx; from tvm import te, topi, relax, relay; from onnx import helper, TensorProto";

/// The shape of a counting input, a formula of it, and the shape and the elements of the result.
type Case = (
    &'static [usize],
    &'static str,
    &'static [usize],
    &'static [i32],
);

/// `body` as a script whose first line has the imports, so that its own first line is line 2.
fn with_imports(body: &str) -> String {
    format!("{IMPORTS}\n{}\n", body.trim_start_matches('\n'))
}

fn array(shape: &[usize], values: &[i32]) -> Tensor {
    tensor(DType::F32, shape, values)
}

/// 0, 1, 2, … in `shape`.
fn counting(shape: &[usize]) -> Tensor {
    array(
        shape,
        &Vec::from_iter(0..shape.iter().product::<usize>() as i32),
    )
}

/// The program after its own steps, as TVMScript.
#[track_caller]
fn printed(body: &str) -> String {
    let compilation = check(with_imports(body));
    script(
        expect(&compilation, compilation.checked()),
        &PrintOptions::default(),
    )
    .text
}

/// Asserts that the script's last results are `expected` on every engine, and that its printed form gives them too.
///
/// A kernel is also given zeros for the results.
#[track_caller]
fn assert_builds(body: &str, inputs: &[Tensor], expected: &[Tensor]) {
    let text = printed(body);
    let mut inputs = inputs.to_vec();
    if !text.contains("@R.function") {
        inputs.extend(
            expected
                .iter()
                .map(|it| Tensor::zeros(it.dtype(), it.shape().to_vec()).unwrap()),
        );
    }
    let mut programs = vec![(with_imports(body), &tirlab_tests::ENGINES[..])];
    if !text.contains("metadata[") {
        programs.push((text, &[Engine::Interp]));
    }
    for (program, engines) in programs {
        let compilation = compile(&program);
        for engine in engines {
            let results = expect(
                &compilation,
                compilation.load(*engine).and_then(|code| code.run(&inputs)),
            );
            assert_close(
                &results[results.len() - expected.len()..],
                expected,
                &format!("{engine:?} on\n{program}"),
            );
        }
    }
}

#[test]
fn the_examples_loops_point_at_their_python() {
    for (name, formula) in [
        ("tensor_expression.py", "te.max(C[i, j], 0)"),
        ("block_builder.py", "factors[i]"),
    ] {
        let text = std::fs::read_to_string(
            tirlab_tests::repository()
                .join("static/examples")
                .join(name),
        )
        .unwrap();
        let compilation = check(&text);
        let mut places = Vec::new();
        for (_, kernel) in expect(&compilation, compilation.checked()).prim_funcs() {
            kernel.body.walk(&mut |stmt| {
                places.extend(stmt.as_loop().map(|_| &text[stmt.span().range()]))
            });
        }
        assert!(
            places.iter().all(|place| place.starts_with("te.compute(")),
            "{places:?}"
        );
        assert!(
            places.iter().any(|place| place.contains(formula)),
            "{places:?}"
        );
        tirlab_tests::assert_engines_agree(&text);
    }
}

#[test]
fn a_snippet_that_stops_short_of_a_program_is_offered_as_far_as_it_goes() {
    let tensor = "A = te.placeholder((1, 2))\nB = A * A";
    for script in [
        tensor.to_owned(),
        format!("{tensor}\ns = topi.generic.schedule_injective([B])\ntvm.contrib.tedd.show(s)"),
        "x = relay.var('x', shape=(1, 2))\nprint(x * x)".to_owned(),
        "x = relay.var('x', shape=(1, 2))\nrelay.create_executor('vm').evaluate(x * x)(data)"
            .to_owned(),
    ] {
        assert_builds(
            &script,
            &[array(&[1, 2], &[2, 3])],
            &[array(&[1, 2], &[4, 9])],
        );
    }
    let cut_short = with_imports("A = te.placeholder((2,))\nB = A * A\nC = topi.sharpen(B)");
    tirlab_tests::assert_rejected(cut_short, 4, &["topi.sharpen"]);
}
