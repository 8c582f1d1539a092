//! What each primitive makes, and what it refuses. The expected loops are those that TVM 0.27 gives.

use super::{DENSE, assert_refused, assert_scheduled};

const START: &str = "sch = tir.Schedule(main); C = sch.get_block('C'); D = sch.get_block('D'); i, j, k = sch.get_loops(C)\n";

#[track_caller]
fn gives(calls: &str, loops: &str) {
    assert_scheduled(DENSE, &format!("{START}{calls}"), loops);
}

#[track_caller]
fn refuses(calls: &str, mentions: &[&str]) {
    assert_refused(DENSE, &format!("{START}{calls}"), mentions);
}

#[test]
fn loops_split_fuse_and_reorder() {
    gives("sch.split(k, [None, 4])", "12(16(3(4(C)))) 12(16(D))");
    gives("sch.split(j, [3, None, 2])", "12(3(3(2(10(C))))) 12(16(D))");
    gives("sch.parallel(sch.fuse(i, j))", "p192(10(C)) 12(16(D))");
    gives(
        "sch.reorder(k, i); sch.vectorize(j); sch.unroll(i)",
        "10(v16(u12(C))) 12(16(D))",
    );
    refuses("sch.split(k, [3, 3])", &["9", "10"]);
    refuses("sch.split(k, [None, None])", &["at most one"]);
    refuses("sch.split(k, [None, 0])", &["positive"]);
    refuses("sch.fuse(i, k)", &["`k`", "`i`"]);
    refuses(
        "sch.reorder(i, sch.get_loops(D)[1])",
        &["not inside one another"],
    );
    refuses("sch.split(k, [None, 2])\nsch.unroll(k)", &["`k` is gone"]);
}

#[test]
fn a_reduction_loop_cannot_run_at_once() {
    refuses("sch.parallel(k)", &["`k`", "reduction", "`C`"]);
    refuses("sch.vectorize(sch.fuse(j, k))", &["reduction", "`C`"]);
}

#[test]
fn iterators_that_claim_to_be_spatial_are_not_believed() {
    let kernel = r#"
@T.prim_func(s_tir=True)
def main(A: T.Buffer((9, 9), "int32")):
    for i, j in T.grid(8, 8):
        with T.sblock("wave"):
            vi, vj = T.axis.remap("SS", [i, j])
            T.reads()
            T.writes()
            A[vi + 1, vj] = A[vi, vj + 1] + 1
sch = tir.Schedule(main)
i, j = sch.get_loops("wave")"#;
    assert_refused(kernel, "sch.parallel(i)", &["`wave`", "`A`"]);
    assert_refused(kernel, "sch.reorder(j, i)", &["`wave`", "`A`"]);
}

#[test]
fn blocks_move_under_loops() {
    gives(
        "sch.compute_at(C, sch.get_loops(D)[0])",
        "12(16(10(C)) 16(D))",
    );
    gives(
        "sch.compute_at(C, sch.split(sch.get_loops(D)[1], [None, 5])[0], True)",
        "12(4(1(5(10(C))) 5(D)))",
    );
    gives(
        "sch.reverse_compute_at(D, sch.split(i, [None, 5])[0])",
        "3(5(16(10(C))) 5(16(D)))",
    );
    gives("sch.reverse_compute_at(D, sch.fuse(i, j))", "192(10(C) D)");
    refuses("sch.compute_at(D, i)", &["`D`", "output"]);
    refuses("sch.compute_at(C, j)", &["already"]);
    gives(
        "sch.reverse_compute_at(D, sch.split(sch.fuse(i, j), [None, 48])[0])",
        "4(48(10(C)) 3(16(D)))",
    );
    gives(
        "sch.reverse_compute_at(D, sch.split(j, [None, 4])[1])",
        "12(4(4(10(C) D)))",
    );
}

#[test]
fn buffers_are_staged_and_inlined() {
    gives(
        "sch.compute_at(sch.cache_read(C, 1, 'local'), j)",
        "12(16(10(B_local) 10(C))) 12(16(D))",
    );
    gives(
        "sch.reverse_compute_at(sch.cache_write(C, 0, 'local'), i)",
        "12(16(10(C)) 16(C_local)) 12(16(D))",
    );
    gives(
        "sch.compute_inline(sch.cache_read(C, 'A', 'global'))",
        "12(16(10(C))) 12(16(D))",
    );
    gives(
        "sch.cache_write(C, 0, 'local'); sch.reverse_compute_inline(D)",
        "12(16(10(C))) 12(16(C_local))",
    );
    refuses("sch.compute_inline(C)", &["`C`", "spatial"]);
    refuses("sch.compute_inline(D)", &["`D`", "output"]);
    refuses("sch.cache_read(C, 2, 'local')", &["A, B", "2"]);
    refuses("sch.cache_read(C, 0, 'locl')", &["did you mean `local`"]);
}

#[test]
fn reductions_come_apart() {
    gives(
        "sch.decompose_reduction(C, j)",
        "12(16(C_init) 16(10(C_update))) 12(16(D))",
    );
    gives(
        "sch.rfactor(sch.split(k, [None, 4])[1], 0)",
        "12(16(3(4(C_rf)))) 12(16(4(C))) 12(16(D))",
    );
    refuses(
        "sch.reorder(k, j)\nsch.decompose_reduction(C, j)",
        &["`k`", "`C`"],
    );
    refuses(
        "sch.decompose_reduction(D, sch.get_loops(D)[0])",
        &["no init"],
    );
    refuses("sch.rfactor(j, 0)", &["`j`", "reduction"]);
}

#[test]
fn layouts_change() {
    gives(
        "sch.transform_layout(C, 'C', lambda i, j: (j // 4, i, j % 4)); sch.set_scope(C, 0, 'local')",
        "12(16(10(C))) 12(16(D))",
    );
    gives(
        "sch.transform_block_layout(D, lambda i, j: (j // 4, i, j % 4))",
        "12(16(10(C))) 4(12(4(D)))",
    );
    gives(
        "sch.pad_einsum(C, [8, 8, 4])",
        "16(12(A_pad)) 12(16(B_pad)) 16(16(12(C))) 12(16(C_pad)) 12(16(D))",
    );
    refuses(
        "sch.transform_layout(C, ('write', 0), lambda i, j: (i + j,))",
        &["`C`", "different places"],
    );
    refuses("sch.set_scope(D, 0, 'local')", &["`D`"]);
}

const TILE: &str = r#"
@T.prim_func(s_tir=True)
def dot(a: T.handle, b: T.handle, c: T.handle):
    A = T.match_buffer(a, (5,), "float32", offset_factor=1)
    B = T.match_buffer(b, (5, 4), "float32", offset_factor=1)
    C = T.match_buffer(c, (4,), "float32", offset_factor=1)
    with T.sblock("root"):
        for j, k in T.grid(4, 5):
            with T.sblock("update"):
                vj, vk = T.axis.remap("SR", [j, k])
                C[vj] = C[vj] + A[vk] * B[vk, vj]

@T.prim_func(s_tir=True)
def fast_dot(a: T.handle, b: T.handle, c: T.handle):
    row = T.int32()
    A = T.match_buffer(a, (5,), "float32", offset_factor=1)
    B = T.match_buffer(b, (5, 4), "float32", offset_factor=1, strides=[row, 1])
    C = T.match_buffer(c, (4,), "float32", offset_factor=1)
    with T.sblock("root"):
        for k in T.unroll(5):
            for j in T.vectorized(4):
                C[j] = C[j] + A[k] * B[k, j]

tir.TensorIntrin.register("dot", dot, fast_dot)
"#;

#[test]
fn tiles_become_blocks_and_intrinsics() {
    let tiled =
        "jo, ji = sch.split(j, [None, 4]); ko, ki = sch.split(k, [None, 5]); sch.reorder(ko, ji)\n";
    gives(
        &format!("{tiled}sch.blockize(ji)"),
        "12(4(2(C_o[4(C_init) 4(5(C))]))) 12(16(D))",
    );
    gives(
        &format!("{TILE}{tiled}sch.tensorize(ji, 'dot')"),
        "12(4(2(C_o[4(C_init) u5(v4())]))) 12(16(D))",
    );
    refuses(
        &format!("{TILE}sch.tensorize(j, 'dot')"),
        &["`dot`", "16", "4"],
    );
    refuses(
        &format!("{TILE}sch.tensorize(j, 'dots')"),
        &["did you mean `dot`"],
    );
    refuses("sch.blockize(sch.split(j, [None, 5])[1])", &["ragged"]);
}

#[test]
fn a_copy_follows_a_block_that_runs_only_in_a_later_iteration() {
    let kernel = r#"
@T.prim_func(s_tir=True)
def main(X: T.Buffer((3, 2), "int32"), Y: T.Buffer((3, 1), "int32")):
    t = T.sblock_alloc_buffer((3, 2), "int32")
    for a, b in T.grid(3, 2):
        with T.sblock("t"):
            i, j = T.axis.remap("SS", [a, b])
            t[i, j] = X[i, j] + 1
    for a, b in T.grid(3, 1):
        with T.sblock("Y"):
            i, j = T.axis.remap("SS", [a, b])
            Y[i, j] = t[i, j * 2 + 1]
"#;
    let calls = "sch = tir.Schedule(main); sch.reverse_compute_inline('Y'); sch.cache_write('t', 0, 'local')";
    assert_scheduled(kernel, calls, "3(2(t)) 3(2(Y_local))");
}

#[test]
fn an_intrinsics_parameter_has_the_offset_of_its_tile() {
    let program = r#"
@T.prim_func
def described(a: T.handle):
    A = T.match_buffer(a, (4,), "int32", offset_factor=1)
    with T.sblock("root"):
        for i in range(4):
            with T.sblock("fill"):
                vi = T.axis.spatial(4, i)
                A[vi] = 0

@T.prim_func
def implemented(a: T.handle):
    A = T.match_buffer(a, (4,), "int32", offset_factor=1)
    with T.sblock("root"):
        for i in range(4):
            A[i] = A.elem_offset

s_tir.TensorIntrin.register("fill", described, implemented)

@I.ir_module
class Module:
    @T.prim_func
    def main(X: T.Buffer((8,), "int32")):
        for i in range(8):
            with T.sblock("X"):
                vi = T.axis.spatial(8, i)
                X[vi] = 0

sch = s_tir.Schedule(Module)
(i,) = sch.get_loops(sch.get_sblock("X"))
_, inner = sch.split(i, factors=[None, 4])
sch.tensorize(inner, "fill")
"#;
    let ints = tirlab_tests::ints;
    tirlab_tests::assert_runs(
        program,
        &[ints(&[9; 8])],
        &[ints(&[0, 0, 0, 0, 4, 4, 4, 4])],
    );
}
