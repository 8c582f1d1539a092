//! Random GPU schedules. None may give a wrong answer, and those like real ones may have no race.

use tirlab::pipeline::Engine;
use tirlab::source::DiagnosticKind;
use tirlab_tests::{
    Choices, assert_close, check, compile, diagnostics, expect, for_each_case, run,
};

use super::lowered;

/// A product and an epilogue, of small sizes that tiles seldom divide.
fn module(choices: &mut Choices) -> String {
    let [m, n, k] = [(); 3].map(|()| choices.usize(2..=9));
    format!(
        r#"@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer(({m}, {k}), "float32"), B: T.Buffer(({k}, {n}), "float32"), D: T.Buffer(({m}, {n}), "float32")):
        C = T.sblock_alloc_buffer(({m}, {n}), "float32")
        for i, j, k in T.grid({m}, {n}, {k}):
            with T.sblock("C"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    C[vi, vj] = T.float32(0)
                C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]
        for i, j in T.grid({m}, {n}):
            with T.sblock("D"):
                vi, vj = T.axis.remap("SS", [i, j])
                D[vi, vj] = C[vi, vj] * T.float32(2)

"#
    )
}

const START: &str = "sch = s_tir.Schedule(Module)\nc, d = sch.get_sblock(\"C\"), sch.get_sblock(\"D\")\ni, j, k = sch.get_loops(c)\n";

/// Has the threads fetch some of the operands together, at the loop `step`.
fn fetches(choices: &mut Choices, ty: usize, tx: usize) -> String {
    let mut trace = String::new();
    for operand in 0..2 {
        if choices.usize(0..4) == 3 {
            continue;
        }
        let (scope, lanes) = (
            choices.choice(["shared", "shared.dyn"]).unwrap(),
            choices.usize(1..=2),
        );
        trace += &format!(
            "t = sch.cache_read(c, {operand}, \"{scope}\")\nsch.compute_at(t, step, preserve_unit_loops=True)\n\
             _, y, x, v = sch.split(sch.fuse(*sch.get_loops(t)[-2:]), factors=[None, {ty}, {tx}, {lanes}])\n\
             sch.bind(y, \"threadIdx.y\")\nsch.bind(x, \"threadIdx.x\")\nsch.vectorize(v)\n"
        );
    }
    trace
}

/// Each thread computes a tile, as in dlight's matmul.
fn tiled(choices: &mut Choices) -> String {
    let [ty, tx] = [(); 2].map(|()| choices.usize(2..=4));
    let [virtual_threads, rows, depth] = [(); 3].map(|()| choices.usize(1..=3));
    let mut trace = format!(
        "by, ty, i = sch.split(i, factors=[None, {ty}, {rows}])\nbx, vx, tx = sch.split(j, factors=[None, {virtual_threads}, {tx}])\n\
         step, k = sch.split(k, factors=[None, {depth}])\nsch.reorder(by, bx, vx, ty, tx, step, k, i)\n\
         sch.reverse_compute_at(d, tx)\nsch.set_scope(c, 0, \"local\")\n"
    );
    for (name, axis) in [
        ("by", "blockIdx.y"),
        ("bx", "blockIdx.x"),
        ("vx", "vthread.x"),
        ("ty", "threadIdx.y"),
        ("tx", "threadIdx.x"),
    ] {
        trace += &format!("sch.bind({name}, \"{axis}\")\n");
    }
    trace += &fetches(choices, ty, tx);
    if choices.bool() {
        trace += "sch.decompose_reduction(c, step)\n";
    }
    trace
}

/// A row of threads shares each sum, as in dlight's GEMV.
fn across_threads(choices: &mut Choices) -> String {
    let (ty, tx) = (choices.usize(1..=3), choices.usize(2..=6));
    let scope = choices.choice(["shared", "local"]).unwrap();
    let trace = format!(
        "bx, ty = sch.split(j, factors=[None, {ty}])\nstep, tx = sch.split(k, factors=[None, {tx}])\n\
         sch.reverse_compute_at(d, ty)\nsch.set_scope(c, 0, \"{scope}\")\nsch.bind(i, \"blockIdx.y\")\nsch.bind(bx, \"blockIdx.x\")\n\
         sch.bind(ty, \"threadIdx.y\")\nsch.bind(tx, \"threadIdx.x\")\n"
    );
    trace + &fetches(choices, ty, tx)
}

/// A program whose schedule is of a kind that real ones are.
pub(super) fn sound_program(choices: &mut Choices) -> String {
    let (module, schedule) = (
        module(choices),
        [tiled, across_threads][usize::from(choices.bool())],
    );
    module + START + &schedule(choices)
}

/// Binds any loops to any axes, and moves the epilogue anywhere.
fn wild_program(choices: &mut Choices) -> String {
    let mut trace = format!(
        "i, ii = sch.split(i, factors=[None, {}])\n",
        choices.usize(1..=3)
    );
    let mut loops = ["i", "ii", "j", "k"];
    choices.shuffle(&mut loops);
    trace += &format!("sch.reorder({})\n", loops.join(", "));
    if choices.bool() {
        trace += &format!(
            "sch.reverse_compute_at(d, {})\n",
            choices.choice(loops).unwrap()
        );
        trace += &format!(
            "sch.set_scope(c, 0, \"{}\")\n",
            choices.choice(["global", "shared", "local"]).unwrap()
        );
    }
    let mut axes = ["blockIdx.x", "threadIdx.x", "threadIdx.y", "vthread.x"];
    choices.shuffle(&mut axes);
    for (name, axis) in loops.into_iter().zip(axes) {
        if choices.bool() {
            trace += &format!("sch.bind({name}, \"{axis}\")\n");
        }
    }
    module(choices) + START + &trace
}

/// Says whether the program was accepted.
fn assert_refused_or_right(program: &str) -> bool {
    let (plain, _) = program.split_once("sch = ").unwrap();
    let (plain, scheduled) = (check(plain), compile(program));
    if let Err(error) = scheduled.result() {
        let is_refusal = matches!(
            error.kind(),
            DiagnosticKind::Invalid | DiagnosticKind::Unsupported
        );
        assert!(is_refusal, "{}\n{program}", diagnostics(&scheduled));
        return false;
    }
    let inputs = expect(&plain, plain.seeded_inputs());
    let expected = expect(
        &plain,
        plain
            .load(Engine::Interp)
            .and_then(|code| code.run(&inputs)),
    );
    // A primitive sees one loop. That threads pass values through memory which nothing orders shows only in the whole.
    if let Err(error) = scheduled.check_threads(&inputs) {
        let reasons = [
            "race on",
            "never written",
            "no thread of its block",
            "only some threads",
        ];
        assert!(
            reasons
                .iter()
                .any(|reason| error.message().contains(reason)),
            "{error}\n{program}"
        );
        return false;
    }
    for engine in [Engine::Interp, Engine::Native] {
        let results = scheduled.load(engine).and_then(|code| code.run(&inputs));
        let results = results.unwrap_or_else(|error| panic!("{error}\n{program}"));
        assert_close(&results, &expected, program);
    }
    assert_close(
        &run(lowered(program, "cuda"), Engine::Interp, &inputs),
        &expected,
        program,
    );
    true
}

#[test]
fn schedules_like_real_ones_are_accepted_and_right() {
    for_each_case(12, |choices| {
        let program = sound_program(choices);
        assert!(
            assert_refused_or_right(&program),
            "{}\n{program}",
            diagnostics(&compile(&program))
        );
    });
}

#[test]
fn a_reduction_across_threads_keeps_the_guard_of_an_uneven_split() {
    let program = r#"
@T.prim_func
def main(A: T.Buffer((3, 2), "float32"), C: T.Buffer((3,), "float32")):
    for i, k in T.grid(3, 2):
        with T.sblock("C"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                C[vi] = T.float32(0)
            C[vi] = C[vi] + A[vi, vk]

sch = s_tir.Schedule(main)
i, k = sch.get_loops(sch.get_sblock("C"))
sch.split(i, factors=[None, 2])
sch.bind(k, "threadIdx.x")
"#;
    assert!(assert_refused_or_right(program));
}

#[test]
fn any_binding_is_refused_or_right() {
    let mut accepted = 0;
    for_each_case(40, |choices| {
        accepted += usize::from(assert_refused_or_right(&wild_program(choices)))
    });
    assert!(accepted >= 10, "only {accepted} were accepted");
}
