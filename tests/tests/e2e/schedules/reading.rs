//! The ways that people write schedules.

use tirlab::pipeline::StageKind;
use tirlab_tests::check;

use super::{DENSE, assert_refused, assert_scheduled};

const TILED: &str = "12(4(10(v4(C)))) 12(16(D))";

#[test]
fn a_printed_trace_replays_its_decisions() {
    let trace = r#"
def apply_trace(sch: tir.Schedule) -> None:
  b0 = sch.get_block(name="C", func_name="main")
  b1 = sch.get_sblock(name="root", func_name="main")
  l2, l3, l4 = sch.get_loops(block=b0)
  v5, v6 = sch.sample_perfect_tile(loop=l3, n=2, max_innermost_factor=64, decision=[4, 4])
  l7, l8 = sch.split(loop=l3, factors=[v5, v6], preserve_unit_iters=True, disable_predication=False)
  v9 = sch.sample_categorical(candidates=[0, 16, 64], probs=[0.25, 0.25, 0.5], decision=1)
  sch.annotate(block_or_loop=b1, ann_key="meta_schedule.unroll_explicit", ann_val=v9)
  l10 = sch.sample_compute_location(block=b0, decision=-1)
  sch.compute_at(block=b0, loop=l10, preserve_unit_loops=True, index=-1)
  sch.enter_postproc()
  sch.unannotate(block_or_loop=b1, ann_key="meta_schedule.unroll_explicit")
  sch.reorder(l4, l8)
  sch.vectorize(loop=l8)
"#;
    assert_scheduled(DENSE, trace, TILED);
}

#[test]
fn a_script_may_use_lists_loops_and_helpers() {
    let script = r#"
import numpy as np
LANES = 2 * 2
data = np.zeros(3)

def tile(s, loop, size=LANES):
    outer, inner = s.split(loop, factors=[None, size])
    return outer, inner

if __name__ == "__main__":
    sch = tvm.s_tir.Schedule(tvm.IRModule({"main": main}))
    *_, j, k = sch.get_loops(sch.get_sblock("C"))
    print(sch.get(j))
    parts = tile(sch, j)
    sch.reorder(*[k, parts[-1]])
    for loop in [found for found in sch.get_loops("C")][3:]:
        sch.vectorize(loop)
    sch.mod.show()
    built = tvm.build(sch.mod)
"#;
    assert_scheduled(DENSE, script, TILED);
}

#[test]
fn each_rewrite_is_a_stage_and_queries_are_not() {
    let text = format!(
        "{DENSE}sch = tir.Schedule(main)\ni, j, k = sch.get_loops('C')\nsch.parallel(sch.fuse(i, j))\n"
    );
    let compilation = check(&text);
    let steps = compilation
        .stages()
        .iter()
        .filter(|stage| stage.kind == StageKind::ScheduleStep);
    let calls: Vec<&str> = steps.map(|stage| &text[stage.span.range()]).collect();
    assert_eq!(calls, ["sch.fuse(i, j)", "sch.parallel(sch.fuse(i, j))"]);
}

#[test]
fn mistakes_are_named_at_their_call() {
    let refuses = |calls: &str, mentions: &[&str]| {
        assert_refused(
            DENSE,
            &format!("sch = tir.Schedule(main)\n{calls}"),
            mentions,
        )
    };
    refuses("sch.get_block('c')", &["did you mean `C`"]);
    refuses(
        "sch.get_block('C', func_name='mian')",
        &["did you mean `main`"],
    );
    refuses(
        "sch.vectorise(sch.get_loops('C')[0])",
        &["did you mean `vectorize`"],
    );
    refuses(
        "sch.split(sch.get_loops('C')[0], factor=[2, 6])",
        &["did you mean `factors`"],
    );
    refuses(
        "i, j = sch.get_loops('C'); sch.unroll(i)",
        &["3 values", "2 names"],
    );
    refuses("sch.unroll(sch.get_block('C'))", &["expected a loop"]);
    refuses("sch.unroll(sch.get_loops('C')[3])", &["out of range"]);
    refuses(
        "sch.set_axis_separator('C', ('write', 0), [1])",
        &["not supported"],
    );
    refuses(
        "if fast: sch.unroll(sch.get_loops('C')[0])",
        &["not supported"],
    );
    refuses(
        "sch.split(sch.get_loops('C')[0], [1] * 10000000000)",
        &["steps"],
    );
    refuses("for _ in range(200): sch.add_unit_loop('C')", &["nest"]);
}

#[test]
fn the_bare_lines_of_a_printed_trace_are_a_schedule() {
    let trace = "b0 = sch.get_sblock('D')\nl1, l2 = sch.get_loops(b0)\nsch.vectorize(l2)\n";
    super::assert_scheduled(super::DENSE, trace, "12(16(10(C))) 12(v16(D))");
    assert_eq!(
        tirlab_tests::diagnostics(&tirlab_tests::check(format!("{}\n{trace}", super::DENSE))),
        ""
    );
}
