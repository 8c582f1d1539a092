//! The text of WGSL and CUDA. `tests/browser/webgpu.spec.ts` runs some of the first.

use tirlab::source::DiagnosticKind;
use tirlab_tests::{check, compile, expect};

use super::{block, example, for_target};
use crate::sandbox::Sandbox;

fn listing(program: &str, name: &str) -> String {
    let compilation = check(program);
    let lines = expect(&compilation, compilation.listing(name));
    lines.into_iter().map(|line| line.text + "\n").collect()
}

#[test]
fn the_code_has_tiles_and_barriers_and_its_lines_keep_their_places() {
    let program = example("gpu_matmul.py");
    let compilation = compile(&program);
    for (name, tile, barrier) in [
        ("cuda", "float A_shared[64];", "__syncthreads();"),
        (
            "wgsl",
            "var<workgroup> A_shared: array<f32, 64>;",
            "workgroupBarrier();",
        ),
    ] {
        assert!(compilation.listings().contains(&name.to_owned()));
        let lines = expect(&compilation, compilation.listing(name));
        assert!(
            lines.iter().any(|line| line.text.contains(tile)),
            "{lines:#?}"
        );
        assert_eq!(
            lines
                .iter()
                .filter(|line| line.text.contains(barrier))
                .count(),
            2
        );
        let product = lines
            .iter()
            .find(|line| line.text.contains("] * B_shared["))
            .unwrap();
        assert!(program[product.span.range()].contains("A[vi, vk] * B[vk, vj]"));
    }
}

#[test]
fn written_barriers_are_kept_as_they_are() {
    assert_eq!(
        listing(&example("gpu_race.py"), "cuda")
            .matches("__syncthreads")
            .count(),
        1
    );
}

#[test]
fn cuda_has_its_own_warp_operations_and_wgsl_makes_them() {
    let wmma = listing(super::running::WMMA, "cuda");
    assert!(
        wmma.contains("matrix_b, 16, 16, 16, signed char, nvcuda::wmma::col_major>"),
        "{wmma}"
    );
    assert!(wmma.contains("nvcuda::wmma::mma_sync("));
    let shuffle = block(
        32,
        "Y[tx] = T.tvm_warp_shuffle_down(T.tvm_warp_activemask(), X[tx], 1, 32, 32)",
    );
    assert!(listing(&shuffle, "cuda").contains("__shfl_down_sync(__activemask(), X[tx], 1, 32)"));
    assert!(listing(&shuffle, "wgsl").contains("var<workgroup> offers: array<i32, 32>;"));
}

#[test]
fn a_graph_with_no_schedule_gets_a_binding_that_keeps_its_answer() {
    let program = example("dense_layer.py");
    assert!(listing(&program, "cuda").contains("__global__"));
    let (plain, bound) = (check(&program), for_target(&program, "webgpu"));
    let inputs = expect(&plain, plain.seeded_inputs());
    let results = [
        (&plain, tirlab::pipeline::Engine::Interp),
        (&bound, tirlab::pipeline::Engine::Native),
    ]
    .map(|(compilation, engine)| {
        expect(
            compilation,
            compilation.load(engine).and_then(|code| code.run(&inputs)),
        )
    });
    tirlab_tests::assert_close(&results[1], &results[0], "webgpu");
}

#[test]
fn names_never_become_keywords_and_wide_data_is_refused_in_wgsl() {
    let text = listing(
        &block(
            4,
            "loop: T.let[T.int32] = X[tx]\nfloat: T.let[T.int32] = X[0]\nY[tx] = loop + float",
        ),
        "wgsl",
    );
    assert!(text.contains("= loop_1 + float_1;"), "{text}");
    let wide = check(block(4, "Y[tx] = X[tx]").replace("int32", "int64"));
    assert_eq!(
        wide.listing("wgsl").unwrap_err().kind(),
        DiagnosticKind::Unsupported
    );
}

#[test]
fn the_command_shows_both() {
    let sandbox = Sandbox::new().with("matmul.py", example("gpu_matmul.py"));
    for stage in ["wgsl", "cuda"] {
        let shown = sandbox
            .tirlab(&["show", "matmul.py", "--stage", stage])
            .exits_with(0);
        assert_eq!(shown.stdout, listing(&example("gpu_matmul.py"), stage));
    }
}
