//! `te` and `topi`.

use tirlab::ir::DType;
use tirlab_tests::{assert_rejected, ints, tensor};

use super::{array, assert_builds, counting, printed, with_imports};

#[test]
fn formulas_become_blocks_with_their_names() {
    let script = r#"
n = te.var("n")
A = te.placeholder((n, 3), name="A")
k = te.reduce_axis((1, 3), name="k")
S = te.compute((n,), lambda i: te.sum(A[i][k], axis=k))
B = te.compute(A.shape, lambda *i: A(*i) - S[i[0]])
te.create_prim_func([A, B])
"#;
    assert_builds(
        script,
        &[counting(&[2, 3])],
        &[array(&[2, 3], &[-3, -2, -1, -6, -5, -4])],
    );
    let text = printed(script);
    assert!(
        text.contains("T.sblock(\"compute\")") && text.contains("T.sblock(\"compute_1\")"),
        "{text}"
    );
}

#[test]
fn a_reducer_may_have_several_parts_a_condition_and_a_start() {
    let script = r#"
A = te.placeholder((2, 3), name="A")
k = te.reduce_axis((0, 3))
def pick(x, y):
    return tvm.tir.Select(x[1] >= y[1], x[0], y[0]), tvm.tir.Select(x[1] >= y[1], x[1], y[1])
argmax = te.comm_reducer(pick, lambda a, b: (tvm.tir.const(-1, a), te.min_value(b)))
at, best = te.compute((2,), lambda i: argmax((k, A[i, k]), axis=k))
even = te.compute((2,), lambda i: te.sum(A[i, k], axis=k, where=k != 1, init=100))
te.create_prim_func([A, at, best, even])
"#;
    let expected = [
        ints(&[1, 0]),
        array(&[2], &[7, 9]),
        array(&[2], &[104, 112]),
    ];
    assert_builds(script, &[array(&[2, 3], &[1, 7, 3, 9, 2, 3])], &expected);
}

#[test]
fn a_scan_reads_its_earlier_steps() {
    let script = r#"
X = te.placeholder((3, 2))
state = te.placeholder((3, 2))
init = te.compute((1, 2), lambda _, i: X[0, i])
doubled = te.compute((3, 2), lambda t, i: state[t - 1, i] * 2)
update = te.compute((3, 2), lambda t, i: doubled[t, i] + X[t, i])
result = te.scan(init, update, state, inputs=[X])
tvm.lower(te.create_schedule(result.op), [X, result])
"#;
    assert_builds(
        script,
        &[counting(&[3, 2])],
        &[array(&[3, 2], &[0, 1, 2, 5, 8, 15])],
    );
}

#[test]
fn topi_gives_what_its_operators_give() {
    let cases: [super::Case; 13] = [
        (&[2], "topi.squeeze(A)", &[2], &[0, 1]),
        (
            &[2, 2],
            "A * topi.sum(A, axis=0) - 1",
            &[2, 2],
            &[-1, 3, 3, 11],
        ),
        (
            &[2, 2],
            "topi.nn.dense(A, A, topi.max(A, axis=1))",
            &[2, 2],
            &[2, 6, 4, 16],
        ),
        (
            &[2, 2],
            "topi.matmul(A, A, transp_a=True)",
            &[2, 2],
            &[4, 6, 6, 10],
        ),
        (
            &[2, 3],
            "topi.reshape(topi.transpose(A), (6,))",
            &[6],
            &[0, 3, 1, 4, 2, 5],
        ),
        (
            &[4],
            "topi.concatenate(topi.split(A, 2)[::-1])",
            &[4],
            &[2, 3, 0, 1],
        ),
        (
            &[3],
            "topi.nn.pad(A, [1], [2], pad_value=7)",
            &[6],
            &[7, 0, 1, 2, 7, 7],
        ),
        (
            &[3],
            "topi.where(topi.greater(A, 0), topi.clip(A, 0, 1), topi.full_like(A, 5))",
            &[3],
            &[5, 1, 1],
        ),
        (
            &[3],
            "topi.cumsum(topi.sort(A, is_ascend=0))",
            &[3],
            &[2, 3, 3],
        ),
        (
            &[1, 1, 2, 2],
            "topi.nn.conv2d(A, A, 1, 'SAME', 1)",
            &[1, 1, 2, 2],
            &[0, 3, 6, 14],
        ),
        (
            &[1, 1, 2, 2],
            "topi.nn.pool2d(A + 1, (2, 2), (2, 2), (1, 1), (1, 1, 1, 1), 'avg') * 4",
            &[1, 1, 2, 2],
            &[1, 2, 3, 4],
        ),
        (&[2, 2], "topi.einsum('ij,jk->k', A, A)", &[2], &[8, 14]),
        (&[2], "topi.broadcast_to(A, (2, 2))", &[2, 2], &[0, 1, 0, 1]),
    ];
    for (shape, formula, result, values) in cases {
        let script = format!("A = te.placeholder({shape:?})\nte.create_prim_func([A, {formula}])");
        assert_builds(&script, &[counting(shape)], &[array(result, values)]);
    }
    let symbolic = "A = te.placeholder((te.var('n'), te.var('m')))\nte.create_prim_func([A, topi.argmax(topi.nn.softmax(A), axis=1)])";
    assert_builds(
        symbolic,
        &[counting(&[2, 3])],
        &[tensor(DType::I32, &[2], &[2, 2])],
    );
}

#[test]
fn mistakes_are_shown_where_they_stand() {
    let start = "A = te.placeholder((4,), name='A')\nk = te.reduce_axis((0, 4))\n";
    for (line, formula, words) in [
        (4, "A[i, i]", "rank 1"),
        (4, "te.sum(A[k], axis=k) / 4", "whole of a `te.compute`"),
        (4, "te.sum(A[i], axis=i)", "te.reduce_axis"),
        (5, "A[i] + te.placeholder((4,), name='Z')[i]", "`Z`"),
    ] {
        let script = format!(
            "{start}B = te.compute((4,), lambda i: {formula})\ntvm.build(te.create_prim_func([A, B]))"
        );
        assert_rejected(with_imports(&script), line, &[words]);
    }
}

#[test]
fn an_external_operation_is_written_with_the_ir_builder() {
    let script = r#"
A = te.placeholder((2, 2))
def running_sum(ins, outs):
    ib = tvm.tir.ir_builder.create()
    a, b, total = ib.buffer_ptr(ins[0]), ib.buffer_ptr(outs[0]), ib.allocate("float32", 1)
    total[0] = 0
    with ib.for_range(0, 4) as i:
        total[0] += a[i]
        with ib.if_scope(i < 3):
            b[i] = total[0]
        with ib.else_scope():
            b[i] = -total[0]
    return ib.get()
te.create_prim_func([A, te.extern((4,), [A], running_sum)])
"#;
    assert_builds(script, &[counting(&[2, 2])], &[array(&[4], &[0, 1, 3, -6])]);
}

#[test]
fn a_kernel_may_be_made_of_buffers_and_a_statement() {
    let script = r#"
A, B = (tvm.tir.decl_buffer((2,), "float32", name) for name in "AB")
ib = tvm.tir.ir_builder.create()
with ib.for_range(0, 2) as i:
    ib.buffer_ptr(B)[i] = ib.buffer_ptr(A)[1 - i]
tvm.build(tvm.tir.PrimFunc([A, B], ib.get()))
"#;
    assert_builds(script, &[counting(&[2])], &[array(&[2], &[1, 0])]);
}

#[test]
fn a_shape_of_nested_lists_is_refused() {
    let script = "te.create_prim_func([topi.reshape(te.placeholder((4,)), (2, []))])";
    assert_rejected(with_imports(script), 2, &["expected"]);
}
