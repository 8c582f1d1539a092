//! `bisect` on the stages of a GPU build.

use super::{SYNC, block};
use crate::sandbox::Sandbox;

fn first_bad(stages: &[(&str, String)]) -> (serde_json::Value, usize) {
    let numbered = stages.iter().enumerate();
    let sandbox = numbered.fold(Sandbox::new(), |sandbox, (number, (name, text))| {
        sandbox.with(&format!("dump/{number:03}_{name}.py"), text)
    });
    let report = sandbox.tirlab(&["bisect", "dump", "--json"]).json();
    let outcomes = report["stages"].as_array().unwrap().iter();
    (
        report["first_bad"].clone(),
        outcomes
            .filter(|stage| stage["outcome"] == "passed")
            .count(),
    )
}

fn reversal(barrier: &str) -> String {
    block(
        4,
        &format!("tile[tx] = X[tx]\n{barrier}\nY[tx] = tile[3 - tx]"),
    )
}

#[test]
fn barriers_are_implied_until_thread_sync_has_run() {
    let stages = |synced: String| {
        [
            ("s_tir.LowerOpaqueBlock", reversal("")),
            ("tirx.FlattenBuffer", reversal("pass")),
            ("s_tir.ThreadSync", synced),
        ]
    };
    assert_eq!(
        first_bad(&stages(reversal(SYNC))),
        (serde_json::Value::Null, 2)
    );
    // A pass that should have added a barrier is at fault even if it changed nothing.
    assert_eq!(
        first_bad(&stages(reversal("pass"))).0,
        "002_s_tir.ThreadSync"
    );
}

#[test]
fn a_size_that_only_a_shape_mentions_may_be_unbound() {
    let split = |value: &str| {
        format!(
            r#"@I.ir_module
class Module:
    @T.prim_func(private=True)
    def main_kernel(x: T.handle("int32", "global"), y: T.handle("int32", "global")):
        n = T.int32()
        X = T.decl_buffer((n,), "int32", data=x)
        Y = T.decl_buffer((n,), "int32", data=y)
        tx = T.launch_thread("threadIdx.x", 4)
        Y[tx] = {value}

    @T.prim_func
    def main(X: T.Buffer((4,), "int32"), Y: T.Buffer((4,), "int32")):
        Module.main_kernel(X.data, Y.data)
"#
        )
    };
    let stages = |value| {
        [
            ("s_tir.ThreadSync", reversal(SYNC)),
            ("tirx.SplitHostDevice", split(value)),
        ]
    };
    assert_eq!(
        first_bad(&stages("X[3 - tx]")),
        (serde_json::Value::Null, 1)
    );
    assert_eq!(
        first_bad(&stages("X[n - 1 - tx]")).0,
        "001_tirx.SplitHostDevice"
    );
}
