//! Registering a backend, and naming one with `--target`.

use std::sync::Arc;

use tirlab::infer::{Answer, Node, Rule};
use tirlab::ir::graph::{Op, Value};
use tirlab::ir::{Attr, Attrs, Func, Module};
use tirlab::passes::Pass;
use tirlab::pipeline::Engine;
use tirlab::source::Result;
use tirlab::target::{Backend, Phase, Registry};
use tirlab_tests::{diagnostics, floats};

use super::compile_for;
use crate::sandbox::Sandbox;

const RELU: &str =
    "@R.function\ndef main(x: R.Tensor((2,), \"float32\")):\n    return R.nn.relu(x)\n";

struct Plain(&'static str, Vec<(&'static str, Attr)>);

impl Backend for Plain {
    fn name(&self) -> &str {
        self.0
    }

    fn attributes(&self) -> Vec<(String, Attr)> {
        self.1
            .iter()
            .map(|(key, default)| (key.to_string(), default.clone()))
            .collect()
    }

    /// One pass in each phase, named after the phase and the attributes that it was given.
    fn passes(&self, phase: Phase, attributes: &Attrs) -> Vec<Pass> {
        vec![Pass::new(
            format!("{phase:?}"),
            Attr::Map(attributes.clone()).to_string(),
            |module, _| Ok(module.clone()),
        )]
    }

    fn dialect(&self) -> Option<(&str, Arc<dyn Rule>)> {
        Some(("plain", Arc::new(LikeItsOperand)))
    }
}

struct LikeItsOperand;

impl Rule for LikeItsOperand {
    fn recognizes(&self, dialect: &str) -> bool {
        dialect == "plain"
    }

    fn infer(&self, node: &Node<'_>) -> Result<Answer> {
        Ok(Answer::Type(
            node.type_of(node.value().operands().next().unwrap())
                .into_owned(),
        ))
    }
}

#[test]
fn a_refused_backend_leaves_nothing_behind() {
    let reserved = [
        "keys",
        "tag",
        "device",
        "model",
        "libs",
        "host",
        "from_device",
    ];
    let mut refusals: Vec<_> = reserved
        .map(|key| (Plain("new", vec![(key, Attr::Int(1))]), "reserved"))
        .into();
    refusals.extend([
        (Plain("x86-64", Vec::new()), "already registered"),
        (Plain("two words", Vec::new()), "letters"),
        (Plain("new", vec![("scale", Attr::Float(0.5))]), "float"),
        (Plain("new", vec![("scale", Attr::None)]), "no default"),
        (
            Plain("new", vec![("a", Attr::Int(1)), ("a", Attr::Int(2))]),
            "twice",
        ),
    ]);
    let mut registry = Registry::default();
    for (backend, reason) in refusals {
        let error = registry.register(backend).unwrap_err();
        assert!(error.message().contains(reason), "{error}");
        assert_eq!(
            registry.backends().map(Backend::name).collect::<Vec<_>>(),
            ["wide", "x86-64", "aarch64", "wasm", "c", "cuda", "webgpu"]
        );
    }
    registry.register(Plain("new", Vec::new())).unwrap();
    assert!(
        registry
            .register(Plain("other", Vec::new()))
            .unwrap_err()
            .message()
            .contains("dialect `plain`")
    );
    assert_eq!(registry.backends().count(), 8);
}

fn with_options(target: &str) -> tirlab::pipeline::Compilation {
    compile_for(
        Plain(
            "chip",
            vec![
                ("lanes", Attr::Int(8)),
                ("fast", Attr::Bool(false)),
                ("mode", "a".into()),
            ],
        ),
        target,
        RELU,
    )
}

#[test]
fn options_are_checked_by_name_and_type() {
    let compilation = with_options("chip -lanes=4 -fast -mode b");
    assert_eq!(
        compilation.stage("Final").unwrap().summary,
        r#"{"fast": True, "lanes": 4, "mode": "b"}"#
    );
    let mistakes = [
        ("chip -lane=4", "did you mean `lanes`"),
        ("chip -lanes=wide", "an integer"),
        ("chip -fast=2", "true or false"),
        ("chop", "did you mean `chip`"),
    ];
    for (target, mention) in mistakes {
        assert!(
            diagnostics(&with_options(target)).contains(mention),
            "{target}"
        );
    }
}

#[test]
fn passes_run_in_their_phases() {
    let compilation = with_options("chip");
    let order = [
        "InferType",
        "BeforePartitioning",
        "AfterPartitioning",
        "LegalizeOps",
        "Blocks",
        "LowerInitBlock",
        "FlattenBuffer",
        "Flattened",
        "UnrollLoop",
        "Unrolled",
        "RemoveNoOp",
        "Final",
    ];
    let names = compilation.stages().iter().map(|stage| stage.name.as_str());
    assert_eq!(
        names
            .filter(|name| order.contains(name))
            .collect::<Vec<_>>(),
        order
    );
}

/// Renames `relu` into the backend's dialect and, once that is typed, back.
struct RoundTrip;

fn rename(module: &Module, op: Op) -> Module {
    let mut function = (**module.get("main").and_then(Func::as_graph).unwrap()).clone();
    let binding = &mut function.body.bindings[0];
    if let Value::Call(call) = &mut binding.value {
        call.op = op;
    }
    function.types.erase(&binding.var);
    let mut result = module.clone();
    result.set("main", function);
    result
}

impl Backend for RoundTrip {
    fn name(&self) -> &str {
        "round-trip"
    }

    fn passes(&self, phase: Phase, _: &Attrs) -> Vec<Pass> {
        let op = match phase {
            Phase::BeforePartitioning => Op::new("plain", "clamp"),
            Phase::AfterPartitioning => Op::relax("nn.relu"),
            _ => return Vec::new(),
        };
        vec![Pass::new(op.to_string(), "", move |module, context| {
            context.infer_types(rename(module, op.clone()))
        })]
    }

    fn dialect(&self) -> Option<(&str, Arc<dyn Rule>)> {
        Some(("plain", Arc::new(LikeItsOperand)))
    }
}

#[test]
fn a_backends_dialect_is_typed_by_its_rule() {
    let compilation = compile_for(RoundTrip, "round-trip", RELU);
    let function = compilation
        .stage("plain.clamp")
        .unwrap()
        .module
        .get("main")
        .and_then(Func::as_graph)
        .unwrap();
    assert_eq!(
        function
            .types
            .get(&function.body.bindings[0].var)
            .unwrap()
            .to_string(),
        "float32[2]"
    );
    assert_eq!(
        compilation
            .load(Engine::Native)
            .unwrap()
            .run(&[floats(&[-1., 1.])])
            .unwrap(),
        [floats(&[0., 1.])]
    );
}

#[test]
fn the_command_lists_and_takes_the_built_in_targets() {
    let sandbox = Sandbox::new().with("relu.py", RELU);
    let (listing, default) = (
        sandbox.tirlab(&["targets"]).exits_with(0).stdout,
        sandbox.tirlab(&["run", "relu.py"]).stdout,
    );
    for target in ["wide", "x86-64", "wasm", "c"] {
        assert!(
            listing.lines().any(|line| line.starts_with(target)),
            "{listing}"
        );
        assert_eq!(
            sandbox
                .tirlab(&["run", "relu.py", "--target", target])
                .exits_with(0)
                .stdout,
            default
        );
    }
}
