//! `te.create_schedule`: each primitive keeps the answer, and is a step.

use tirlab::pipeline::Engine;
use tirlab_tests::{assert_close, assert_rejected, check, compile, expect, for_each_seed};

use super::{array, assert_builds, counting, printed, with_imports};

/// A padded window, a product and a sum of two stages, with sizes that no factor divides.
const FORMULAS: &str = r#"
A = te.placeholder((7, 5), name="A")
W = te.placeholder((7, 6), name="W")
P = te.compute((9, 5), lambda i, j: te.if_then_else(te.all(i >= 1, i < 8), A[i - 1, j], 0.0), name="P")
Q = te.compute((7, 5), lambda i, j: P[i, j] + P[i + 2, 4 - j] * 2, name="Q")
k = te.reduce_axis((1, 7), name="k")
C = te.compute((5, 6), lambda i, j: te.sum(Q[k, i] * W[k, j], axis=k), name="C")
D = te.compute((5, 6), lambda i, j: C[i, j] - C[i, 5 - j] * 3, name="D")
s = te.create_schedule(D.op)
"#;

fn scheduled(primitives: &str) -> String {
    format!(
        "{}{primitives}\ntvm.lower(s, [A, W, D])",
        FORMULAS.trim_start()
    )
}

/// A few splits, fusions and reorderings of each stage, which is then placed in its reader.
fn random_schedule(random: &mut fastrand::Rng) -> String {
    let mut lines = Vec::new();
    let mut chain = vec!["D", "C", "Q", "P"];
    match random.u8(..4) {
        0 => lines.push("X = s.cache_write(C, 'local')".to_owned()),
        1 => lines.push(format!(
            "X = s.rfactor(C, s[C].split(k, factor=4)[{}], {})",
            random.u8(..2),
            random.u8(..3)
        )),
        2 => lines.push("X = s.cache_read(Q, 'local', [C])".to_owned()),
        _ => {}
    }
    chain.splice(2..2, lines.first().map(|_| "X"));
    for (position, stage) in chain.iter().enumerate() {
        let mut leaf = |stage: &str| {
            format!(
                "s[{stage}].leaf_iter_vars[{} % len(s[{stage}].leaf_iter_vars)]",
                random.u8(..)
            )
        };
        let (first, second, third, place) = (
            leaf(stage),
            leaf(stage),
            leaf(stage),
            leaf(chain[position.max(1) - 1]),
        );
        if *stage == "P" && random.bool() {
            lines.push("s[P].compute_inline()".to_owned());
            continue;
        }
        if random.bool() {
            lines.push(format!("s[{stage}].fuse(*s[{stage}].op.axis[:2])"));
        }
        for axis in [first, second].into_iter().take(random.usize(..3)) {
            let kind = if random.bool() { "factor" } else { "nparts" };
            lines.push(format!(
                "s[{stage}].split({axis}, {kind}={})",
                random.u8(1..5)
            ));
        }
        if random.bool() {
            lines.push(format!(
                "s[{stage}].reorder(*s[{stage}].leaf_iter_vars[::-1])"
            ));
        }
        if random.u8(..4) == 0 {
            lines.push(format!("s[{stage}].unroll({third})"));
        }
        if position > 0 && random.u8(..4) > 0 {
            lines.push(format!(
                "s[{stage}].compute_at(s[{}], {place})",
                chain[position - 1]
            ));
        }
    }
    lines.join("\n")
}

#[test]
fn random_schedules_keep_the_answer() {
    let blocks = compile(with_imports(&format!(
        "{FORMULAS}te.create_prim_func([A, W, D])"
    )));
    let inputs = expect(&blocks, blocks.seeded_inputs());
    let expected = expect(
        &blocks,
        blocks
            .load(Engine::Interp)
            .and_then(|code| code.run(&inputs)),
    );
    for_each_seed(40, |seed| {
        let script = with_imports(&scheduled(&random_schedule(&mut fastrand::Rng::with_seed(
            seed,
        ))));
        let compilation = check(&script);
        let results = expect(
            &compilation,
            compilation
                .load(Engine::Interp)
                .and_then(|code| code.run(&inputs)),
        );
        assert_close(&results, &expected, &script);
    });
}

#[test]
fn each_primitive_is_a_step_and_a_placed_stage_shrinks() {
    let script = scheduled(
        "io, ii = s[D].split(D.op.axis[0], factor=2)\ns[C].compute_at(s[D], io)\ns[P].compute_inline()",
    );
    let compilation = check(with_imports(&script));
    let steps = compilation
        .stages()
        .iter()
        .filter(|stage| !stage.span.is_none() && stage.changed);
    let lines: Vec<_> = steps
        .map(|stage| compilation.source().position(stage.span.start).line)
        .collect();
    assert_eq!(lines, [10, 11, 12]);
    let text = printed(&script);
    assert!(
        text.contains("C = T.alloc_buffer((2, 6)") && !text.contains("P = "),
        "{text}"
    );
    tirlab_tests::assert_engines_agree(with_imports(&script));
}

#[test]
fn shared_memory_holds_what_all_threads_read() {
    let script = scheduled(
        "X = s.cache_read(W, 'shared', [C])\ns[C].bind(C.op.axis[1], te.thread_axis('threadIdx.x'))\ns[X].compute_at(s[C], k)",
    );
    let text = printed(&script);
    assert!(text.contains("W_shared = T.alloc_buffer((1, 6)"), "{text}");
}

#[test]
fn a_primitive_that_cannot_be_followed_stops_the_program() {
    for (primitive, words) in [
        ("s[C].parallel(k)", "build on each other"),
        ("s[C].compute_inline()", "reduction"),
        ("s[C].fuse(C.op.axis[1], k)", "reduction"),
        ("s[C].split(D.op.axis[0], factor=2)", "not a loop of `C`"),
        ("s[P].compute_at(s[D], D.op.axis[0])", "nothing reads it"),
        ("s[C].tensorize(k, None)", "intrinsic"),
        ("s[C].split(k, factor=int(input()))", "input"),
    ] {
        assert_rejected(with_imports(&scheduled(primitive)), 10, &[words]);
    }
}

/// A matrix product whose rows of two are an intrinsic, which sums two steps at a time.
const TENSORIZED: &str = r#"
A, B = te.placeholder((2, 4), name="A"), te.placeholder((4, 4), name="B")
k = te.reduce_axis((0, 4))
C = te.compute((2, 4), lambda i, j: te.sum(A[i, k] * B[j, k], axis=k), name="C")
a, b, r = te.placeholder((2,)), te.placeholder((2, 2)), te.reduce_axis((0, 2))
c = te.compute((2,), lambda j: te.sum(a[r] * b[j, r], axis=r))
def code(ins, outs):
    def part(resets):
        ib = tvm.tir.ir_builder.create()
        x, y, z = (ib.buffer_ptr(it) for it in ins + outs)
        with ib.for_range(0, 2) as j:
            z[j] = 0 if resets else z[j] + x[0] * y[j, 0] + x[1] * y[j, 1]
        return ib.get()
    return part(True), part(True), part(False)
view = tvm.tir.decl_buffer(b.shape, b.dtype, offset_factor=1, strides=[te.var("s"), 1])
s = te.create_schedule(C.op)
jo, ko, ji, ki = s[C].tile(C.op.axis[1], k, 2, 2)
s[C].tensorize(ji, te.decl_tensor_intrin(c.op, code, binds={b: view}))
tvm.lower(s, [A, B, C])
"#;

#[test]
fn an_intrinsic_takes_the_place_of_the_loops_that_it_describes() {
    let expected = array(&[2, 4], &[14, 38, 62, 86, 38, 126, 214, 302]);
    assert_builds(
        TENSORIZED,
        &[counting(&[2, 4]), counting(&[4, 4])],
        &[expected],
    );
    assert_eq!(
        printed(TENSORIZED).matches("T.sblock(\"tensorize").count(),
        2
    );
    for (old, new, words) in [
        ("a[r] * b[j, r]", "a[r] + b[j, r]", "another formula"),
        ("b[j, r]", "b[r, j]", "index `B`"),
        ("k, 2, 2", "k, 4, 2", "a loop of 2"),
    ] {
        assert_rejected(with_imports(&TENSORIZED.replace(old, new)), 18, &[words]);
    }
    let stray = TENSORIZED.replace("x[0] *", "te.var('q') *");
    assert_rejected(with_imports(&stray), 12, &["`q`"]);
}

#[test]
fn a_schedule_that_is_lowered_on_its_way_opens_as_it_ends() {
    let script = scheduled("tvm.lower(s, [A, W, D])\ns[P].compute_inline()");
    assert!(!printed(&script).contains("P = "));
}
