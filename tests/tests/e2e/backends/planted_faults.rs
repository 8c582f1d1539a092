//! The pass checker names a faulty pass at each level: the graph, the schedule and lowered TIR.

use tirlab::ir::graph::{Op, Value};
use tirlab::ir::tir::{BinaryOp, Expr, IterKind, Stmt, StmtKind};
use tirlab::ir::{Attrs, Module};
use tirlab::passes::Pass;
use tirlab::pattern::{NamedPattern, is_op, wildcard};
use tirlab::pipeline::Engine;
use tirlab::source::Result;
use tirlab::target::{Backend, Phase};
use tirlab::triage::{Fault, check_passes};

use super::compile_for;

const PROGRAM: &str = r#"@R.function
def main(x: R.Tensor((3, 5), "float32"), w: R.Tensor((5, 4), "float32")):
    return R.exp(R.nn.relu(R.matmul(x, w)))
"#;

struct Faulty(Phase, fn(&Module) -> Module);

impl Backend for Faulty {
    fn name(&self) -> &str {
        "faulty"
    }

    fn patterns(&self, _: &Attrs) -> Result<Vec<NamedPattern>> {
        Ok(vec![NamedPattern::new(
            "layer",
            is_op(
                "nn.relu",
                [is_op("relax.matmul", [wildcard(), wildcard()])?],
            )?,
        )])
    }

    fn passes(&self, phase: Phase, _: &Attrs) -> Vec<Pass> {
        let rewrite = self.1;
        (phase == self.0)
            .then(|| Pass::new("Planted", "", move |module, _| Ok(rewrite(module))))
            .into_iter()
            .collect()
    }
}

#[track_caller]
fn fault_of(backend: Faulty) -> Fault {
    let compilation = compile_for(backend, "faulty", PROGRAM);
    let verdicts = check_passes(
        &compilation,
        &compilation.seeded_inputs().unwrap(),
        Engine::Native,
    )
    .unwrap();
    let (name, fault) = verdicts.first_bad().expect("no pass was named");
    assert_eq!(name, "Planted");
    fault.clone()
}

fn each_kernel(module: &Module, rewrite: impl Fn(&Stmt) -> Stmt) -> Module {
    let mut result = module.clone();
    module.prim_funcs().for_each(|(name, kernel)| {
        result.set(name.clone(), kernel.with_body(rewrite(&kernel.body)))
    });
    result
}

#[test]
fn a_graph_pass_that_swaps_an_operator() {
    let fault = fault_of(Faulty(Phase::BeforePartitioning, |module| {
        let mut main = (**module.get("main").unwrap().as_graph().unwrap()).clone();
        if let Value::Call(call) = &mut main.body.bindings[2].value {
            call.op = Op::relax("sigmoid");
        }
        let mut result = module.clone();
        result.set("main", main);
        result
    }));
    assert!(
        fault.message.starts_with("element [0, 0] of result 0 is"),
        "{fault:?}"
    );
    assert!(fault.statement.unwrap().contains("T.sigmoid"));
}

#[test]
fn a_schedule_that_runs_a_reduction_backwards() {
    let fault = fault_of(Faulty(Phase::Blocks, |module| {
        let reverse = |stmt: &Stmt| {
            let mut block = stmt.as_block()?.clone();
            let iter = block
                .iters
                .iter_mut()
                .find(|iter| iter.kind == IterKind::Reduce)?;
            iter.value = &iter.domain.extent - 1 - &iter.value;
            Some(stmt.with_kind(StmtKind::Block(block)))
        };
        each_kernel(module, |body| body.rewrite(reverse))
    }));
    assert!(
        fault.message.contains("read before it is written"),
        "{fault:?}"
    );
}

#[test]
fn a_tir_pass_that_turns_max_into_min() {
    let fault = fault_of(Faulty(Phase::Flattened, |module| {
        each_kernel(module, |body| {
            body.rewrite_exprs(|expr| expr.as_binary(BinaryOp::Max).map(|(a, b)| a.clone().min(b)))
        })
    }));
    assert!(fault.message.contains("expected"), "{fault:?}");
}

#[test]
fn a_tir_pass_that_loses_a_definition() {
    let fault = fault_of(Faulty(Phase::Final, |module| {
        each_kernel(module, |body| {
            body.rewrite_exprs(|expr: &Expr| Some(expr.as_var()?.fresh("lost").expr()))
        })
    }));
    assert!(fault.message.contains("ill-formed"), "{fault:?}");
}
