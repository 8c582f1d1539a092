//! MetaSchedule's JSON database. TVM 0.27 wrote the two files in `database`, for `KERNEL`, with made-up run times.

use tirlab::pipeline::{Compilation, Compiler, Engine, Input, Options, StageKind};
use tirlab_tests::{ENGINES, assert_close, check, diagnostics, expect};

const WORKLOADS: &str = include_str!("database/database_workload.json");
const RECORDS: &str = include_str!("database/database_tuning_record.json");

const KERNEL: &str = r#"
@T.prim_func(s_tir=True)
def main(A: T.Buffer((16, 8), "float32"), B: T.Buffer((8, 16), "float32"), C: T.Buffer((16, 16), "float32")):
    for i, j, k in T.grid(16, 16, 8):
        with T.sblock("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] = C[vi, vj] + T.if_then_else(vi > 2, T.exp(A[vi, vk]), T.float32(1)) * B[vk, vj]
"#;

fn open(program: usize) -> Compilation {
    let mut options = Options::default();
    options.program = program;
    let beside = |name: &str| {
        assert_eq!(name, "database_workload.json");
        Ok(WORKLOADS.as_bytes().to_vec())
    };
    let input = Input::new("database_tuning_record.json", RECORDS).with_external_data(&beside);
    Compiler::new().compile(input, &options)
}

#[test]
fn each_record_is_a_schedule_of_its_workload() {
    let plain = check(KERNEL);
    let inputs = expect(&plain, plain.seeded_inputs());
    let expected = plain
        .load(Engine::Interp)
        .and_then(|code| code.run(&inputs));
    let expected = expect(&plain, expected);
    for (program, title) in ["record 2: 1.0", "record 1: 2.0", "record 0: 3.0"]
        .iter()
        .enumerate()
    {
        let record = open(program);
        assert_eq!(diagnostics(&record), "");
        assert!(record.candidates()[program].title.contains(title));
        let steps = record.stages().iter();
        let mut steps = steps.filter(|stage| stage.kind == StageKind::ScheduleStep);
        assert!(steps.any(|stage| stage.name == "decompose_reduction"));
        for engine in ENGINES {
            let results = record.load(engine).and_then(|code| code.run(&inputs));
            assert_close(&expect(&record, results), &expected, title);
        }
    }
    assert!(diagnostics(&open(3)).contains("the database holds 3"));
}

#[test]
fn the_files_may_be_joined_and_a_missing_one_is_named() {
    for text in [[WORKLOADS, RECORDS].concat(), [RECORDS, WORKLOADS].concat()] {
        assert_eq!(diagnostics(&check(text)), "");
    }
    assert_eq!(check(WORKLOADS).candidates()[0].title, "Workload 0");
    assert!(diagnostics(&check(RECORDS)).contains("database_workload.json"));
}

#[test]
fn a_damaged_record_is_refused_and_never_becomes_code() {
    for (old, new, mention) in [
        ("\"b0\"", "\"b0 = 1; b1\"", "damaged"),
        ("GetLoops", "Explode", "`Explode`"),
        ("]]]]]\n[0,", "]]]]\n[0,", "damaged"),
    ] {
        let text = [WORKLOADS, &RECORDS.replace(old, new)].concat();
        assert!(diagnostics(&check(text)).contains(mention), "{new}");
    }
}

/// The file follows the layout of TVM 0.21 and before, but no such release wrote it.
#[test]
fn the_older_layout_of_nodes_is_read() {
    let record = check(include_str!("database/older_layout.json"));
    assert_eq!(record.candidates()[0].title, "Workload 0, record 0: failed");
    let text = expect(&record, record.checked()).to_string();
    assert!(text.contains("T.vectorized(4)"), "{text}");
    assert!(text.contains("T.exp(A[vi]) + T.float32(1.5)"), "{text}");
}
