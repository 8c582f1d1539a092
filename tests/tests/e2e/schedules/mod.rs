//! Schedule primitives, and the reading of schedules from text.

mod database;
mod kernels;
mod primitives;
mod random;
mod reading;

use tirlab::ir::tir::{LoopKind, Stmt, StmtKind};
use tirlab::pipeline::Engine;
use tirlab_tests::{ENGINES, assert_close, assert_rejected, check, compile, expect};

/// `D = max(A @ B, 0)`, through the temporary `C`.
const DENSE: &str = r#"
@T.prim_func(s_tir=True)
def main(A: T.Buffer((12, 10), "float32"), B: T.Buffer((10, 16), "float32"), D: T.Buffer((12, 16), "float32")):
    C = T.sblock_alloc_buffer((12, 16))
    for i, j, k in T.grid(12, 16, 10):
        with T.sblock("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = T.float32(0)
            C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]
    for i, j in T.grid(12, 16):
        with T.sblock("D"):
            vi, vj = T.axis.remap("SS", [i, j])
            D[vi, vj] = T.max(C[vi, vj], T.float32(0))
"#;

/// The loops and blocks on one line: `p4(8(C) 2(D))` is a parallel loop around two nests.
fn outline(stmt: &Stmt) -> String {
    let mut inside = Vec::new();
    stmt.for_each_child(|child| inside.push(outline(child)));
    inside.retain(|part| !part.is_empty());
    let inside = inside.join(" ");
    match stmt.kind() {
        StmtKind::For(found) => {
            let kinds = [
                (LoopKind::Parallel, "p"),
                (LoopKind::Vectorized, "v"),
                (LoopKind::Unrolled, "u"),
            ];
            let kind = kinds
                .iter()
                .find(|(kind, _)| *kind == found.kind)
                .map_or("", |(_, letter)| letter);
            format!("{kind}{}({inside})", found.extent)
        }
        StmtKind::Block(block) if inside.is_empty() => block.name.to_string(),
        StmtKind::Block(block) if &*block.name != "root" => format!("{}[{inside}]", block.name),
        _ => inside,
    }
}

/// Asserts that the text after `kernel` gives it these loops, and keeps its answer on every engine.
#[track_caller]
fn assert_scheduled(kernel: &str, schedule: &str, loops: &str) {
    let (plain, scheduled) = (compile(kernel), compile(format!("{kernel}\n{schedule}")));
    let module = expect(&scheduled, scheduled.checked());
    let main = module
        .get("main")
        .and_then(|main| main.as_prim())
        .expect("main is a kernel");
    assert_eq!(outline(&main.body), loops, "in\n{module}");
    assert!(
        !check(module.to_string()).diagnostics().has_errors(),
        "this does not read back:\n{module}"
    );
    let inputs = expect(&plain, plain.seeded_inputs());
    let expected = expect(
        &plain,
        plain
            .load(Engine::Interp)
            .and_then(|code| code.run(&inputs)),
    );
    for engine in ENGINES {
        let results = expect(
            &scheduled,
            scheduled.load(engine).and_then(|code| code.run(&inputs)),
        );
        assert_close(&results, &expected, &format!("{engine:?} on\n{module}"));
    }
}

/// Asserts that the last line of `schedule` is refused.
#[track_caller]
fn assert_refused(kernel: &str, schedule: &str, mentions: &[&str]) {
    let text = format!("{kernel}\n{schedule}");
    assert_rejected(&text, text.lines().count(), mentions);
}
