//! Each construct of a GPU gives the answer that its definition says, on every engine.

use tirlab::ir::DType;
use tirlab::pipeline::Engine;
use tirlab::source::DiagnosticKind;
use tirlab_tests::{ENGINES, assert_runs, compile, tensor};

use super::{SYNC, assert_gives, block, example, inputs, kernel, vector, x};

#[test]
fn loops_bound_to_one_axis_are_one_index_with_barriers_implied() {
    let body = r#"
tile = T.alloc_buffer((16,), "int32", scope="shared")
for b in T.thread_binding(2, thread="blockIdx.x"):
    for t in T.thread_binding(8, thread="threadIdx.x"):
        for u in T.thread_binding(8, thread="threadIdx.x"):
            tile[b * 8 + u] = X[b * 8 + u]
        Y[b * 8 + t] = Y[b * 8 + t] + tile[b * 8 + 7 - t]
"#;
    assert_gives(&kernel(16, body), 16, |i| x(i / 8 * 8 + 7 - i % 8));
}

#[test]
fn virtual_threads_have_their_own_locals_and_meet_at_barriers() {
    let body = r#"
tile = T.alloc_buffer((8,), "int32", scope="shared")
own = T.alloc_buffer((1,), "int32", scope="local")
for v in T.thread_binding(2, thread="vthread.x"):
    for t in T.thread_binding(4, thread="threadIdx.x"):
        own[0] = X[v * 4 + t]
        tile[v * 4 + t] = own[0]
        Y[t] = Y[t] + 1000
        Y[v * 4 + t] = Y[v * 4 + t] + own[0] * 2 + tile[7 - v * 4 - t]
"#;
    // The statement that does not depend on the virtual thread runs once.
    assert_gives(&kernel(8, body), 8, |i| {
        x(i) * 2 + x(7 - i) + if i < 4 { 1000 } else { 0 }
    });
}

#[test]
fn a_reduction_across_threads_may_start_anywhere_and_have_loops_inside() {
    let body = r#"
for outer, row in T.grid(3, 2):
    with T.sblock("clear"):
        Y[outer * 2 + row] = 0
for t in T.thread_binding(5, thread="threadIdx.x"):
    for outer, row in T.grid(3, 2):
        with T.sblock("sum"):
            i = T.axis.spatial(2, row)
            k = T.axis.reduce(12, outer * 5 + t)
            T.where(outer * 5 + t < 12)
            with T.init():
                Y[i] = 7
            Y[i] = Y[i] + X[i * 12 + k]
"#;
    let sum = |row: usize| 7 + (0..12).map(|k| x(row * 12 + k)).sum::<i32>();
    assert_gives(&kernel(24, body), 24, |i| if i < 2 { sum(i) } else { 0 });
}

#[test]
fn an_argmax_across_threads_reaches_every_thread_and_is_stored_by_one() {
    let body = r#"
at = T.alloc_buffer((1,), "int32", scope="local")
best = T.alloc_buffer((1,), "int32", scope="local")
for b in T.thread_binding(1, thread="blockIdx.x"):
    for t in T.thread_binding(12, thread="threadIdx.x"):
        with T.sblock("argmax"):
            k = T.axis.reduce(12, t)
            with T.init():
                at[0] = -1
                best[0] = -2147483648
            new_at: T.let[T.int32] = T.Select(best[0] >= X[k], at[0], k)
            new_best: T.let[T.int32] = T.Select(best[0] >= X[k], best[0], X[k])
            at[0] = new_at
            best[0] = new_best
    with T.sblock("use"):
        Y[0] = Y[0] + at[0] * 1000 + best[0]
"#;
    let at = (0..12).max_by_key(|i| x(*i)).unwrap();
    assert_gives(&kernel(12, body), 12, |i| {
        if i == 0 { at as i32 * 1000 + x(at) } else { 0 }
    });
}

#[test]
fn an_all_reduce_combines_over_the_named_index_alone() {
    let body = r#"
ty = T.launch_thread("threadIdx.y", 3)
tx = T.launch_thread("threadIdx.x", 4)
total = T.alloc_buffer((1,), "int32", scope="local")
with T.attr(T.comm_reducer(lambda a, b: a + b, [0]), "reduce_scope", 0):
    T.tvm_thread_allreduce(T.uint32(1), X[ty * 4 + tx], ty != 1, total[0], ty)
Y[ty * 4 + tx] = total[0]
"#;
    assert_gives(&kernel(12, body), 12, |i| x(i % 4) + x(8 + i % 4));
}

#[test]
fn shuffles_stay_within_their_segments() {
    let shuffled = |call: &str| {
        block(
            64,
            &format!(
                "Y[tx] = T.tvm_warp_shuffle{}",
                call.replace('@', "T.tvm_warp_activemask(), X[tx]")
            ),
        )
    };
    assert_gives(&shuffled("_down(@, 3, 8, 32)"), 64, |i| {
        x(if i % 8 < 5 { i + 3 } else { i })
    });
    assert_gives(&shuffled("_up(@, 2, 32, 32)"), 64, |i| {
        x(if i % 32 >= 2 { i - 2 } else { i })
    });
    assert_gives(&shuffled("_xor(@, 5, 32, 32)"), 64, |i| x(i ^ 5));
    assert_gives(&shuffled("(@, 19, 16, 32)"), 64, |i| x(i / 16 * 16 + 3));
}

#[test]
fn the_active_mask_has_the_lanes_that_took_the_branch() {
    let program = block(
        40,
        "if tx % 32 < 4:\n    Y[tx] = T.Cast(\"int32\", T.tvm_warp_activemask())",
    );
    assert_gives(&program, 40, |i| if i % 32 < 4 { 15 } else { 0 });
}

#[test]
fn atomic_additions_do_not_race() {
    let body = r#"
bx = T.launch_thread("blockIdx.x", 4)
tx = T.launch_thread("threadIdx.x", 8)
T.cuda.atomic_add(T.address_of(Y[X[bx * 8 + tx] % 4]), 1)
"#;
    let count = |bin: usize| (0..32).filter(|i| x(*i) % 4 == bin as i32).count() as i32;
    assert_gives(&kernel(32, body), 32, count);
}

#[test]
fn threads_may_part_ways_around_warp_barriers() {
    let body = r#"
tile[tx] = X[tx]
for step in range(X[tx // 32] % 3 + 1):
    T.tvm_storage_sync("warp")
    seen: T.let[T.int32] = tile[tx // 32 * 32 + (tx + 1) % 32]
    T.tvm_storage_sync("warp")
    if tx >= 32 and step == 1:
        break
    tile[tx] = seen
Y[tx] = tile[tx]
"#;
    // The first warp makes two turns, and the second leaves after one of its three.
    assert_eq!((x(0) % 3 + 1, x(1) % 3 + 1), (2, 3));
    let turned = |i: usize| x(i / 32 * 32 + (i + if i < 32 { 2 } else { 1 }) % 32);
    assert_runs(
        block(64, body),
        &inputs(64),
        &[vector(64, x), vector(64, turned)],
    );
}

#[test]
fn views_of_a_merged_pool_reach_past_their_shapes() {
    let body = format!(
        r#"
tx = T.launch_thread("threadIdx.x", 4)
pool = T.alloc_buffer((32,), "uint8", scope="shared.dyn")
words = T.decl_buffer((4,), "int32", data=pool.data, scope="shared.dyn")
halves = T.decl_buffer((4,), "int16", data=pool.data, scope="shared.dyn")
words[tx + 4] = X[tx] * 65536
{SYNC}
Y[tx] = T.Cast("int32", halves[15 - tx * 2])
"#
    );
    assert_gives(&kernel(4, &body), 4, |i| x(3 - i));
}

/// A product of one tile of int8s, scheduled with TVM's intrinsics by name.
pub(super) const WMMA: &str = r#"
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((16, 16), "int8"), B: T.Buffer((16, 16), "int8"), C: T.Buffer((16, 16), "int32")):
        for i, j, k in T.grid(16, 16, 16):
            with T.sblock("C"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    C[vi, vj] = 0
                C[vi, vj] = C[vi, vj] + T.Cast("int32", A[vi, vk]) * T.Cast("int32", B[vj, vk])

sch = s_tir.Schedule(Module)
block = sch.get_sblock("C")
i, j, k = sch.get_loops(block)
bx, i = sch.split(i, factors=[1, 16])
sch.bind(bx, "blockIdx.x")
for index, name in enumerate(["a", "b_trans"]):
    staged = sch.cache_read(block, index, "shared")
    fragment = sch.cache_read(block, index, "wmma.matrix_" + name[0])
    sch.compute_at(fragment, bx)
    sch.compute_at(staged, bx)
    _, lane = sch.split(sch.fuse(*sch.get_loops(staged)[-2:]), factors=[None, 32])
    sch.bind(lane, "threadIdx.x")
    sch.tensorize(sch.get_loops(fragment)[-2], f"wmma_load_16x16x16_s8_{name}_shared")
store = sch.cache_write(block, 0, "wmma.accumulator")
sch.reverse_compute_at(store, bx)
init = sch.decompose_reduction(block, i)
sch.tensorize(sch.get_loops(init)[-2], "wmma_fill_16x16x16_s32")
sch.tensorize(sch.get_loops(store)[-2], "wmma_store_16x16x16_s32_global")
sch.tensorize(i, "wmma_sync_16x16x16_s8s8s32_trans")
"#;

#[test]
fn wmma_intrinsics_multiply_tiles() {
    let (a, b) = (|i: usize| x(i) - 50, |i: usize| x(i + 7) - 60);
    let matrix = |dtype, element: &dyn Fn(usize) -> i32| {
        tensor(dtype, &[16, 16], &(0..256).map(element).collect::<Vec<_>>())
    };
    let product = |at: usize| {
        (0..16)
            .map(|k| a(at / 16 * 16 + k) * b(at % 16 * 16 + k))
            .sum()
    };
    let given = [
        matrix(DType::I8, &a),
        matrix(DType::I8, &b),
        matrix(DType::I32, &|_| 0),
    ];
    let expected = [
        given[0].clone(),
        given[1].clone(),
        matrix(DType::I32, &product),
    ];
    assert_runs(WMMA, &given, &expected);
    for target in ["cuda", "webgpu"] {
        assert_eq!(
            tirlab_tests::run(super::lowered(WMMA, target), Engine::Interp, &given),
            expected
        );
    }
}

#[test]
fn every_stage_of_a_gpu_target_keeps_the_answer() {
    let compilation = super::for_target(&example("gpu_matmul.py"), "cuda");
    let inputs = compilation.seeded_inputs().unwrap();
    let verdicts = tirlab::triage::check_passes(&compilation, &inputs, Engine::Native).unwrap();
    assert!(verdicts.failure().is_none(), "{:?}", verdicts.failure());
    let is_skipped = |name: &str| {
        let stage = verdicts
            .stages
            .iter()
            .find(|stage| stage.name == name)
            .unwrap();
        matches!(stage.outcome, tirlab::triage::Outcome::Skipped(_))
    };
    assert!(
        !["UnifyThreadBinding", "ThreadSync", "SplitHostDevice"]
            .into_iter()
            .any(is_skipped)
    );
}

#[test]
fn what_cannot_be_simulated_is_refused() {
    for body in [
        block(4, "T.ptx_wait_group(0)"),
        block(4, "T.tvm_storage_sync(\"global\")"),
        kernel(
            4,
            "for i in T.thread_binding(4, thread=\"cthread\"):\n    Y[i] = 1",
        ),
        kernel(
            4,
            "tx = T.launch_thread(\"threadIdx.x\", 4)\nown = T.alloc_buffer((4,), \"int32\", scope=\"tmem\")\nown[tx] = 1",
        ),
    ] {
        let compilation = compile(&body);
        for engine in ENGINES {
            let error = compilation
                .load(engine)
                .and_then(|code| code.run(&inputs(4)))
                .unwrap_err();
            assert_eq!(error.kind(), DiagnosticKind::Unsupported, "{error}\n{body}");
        }
    }
}
