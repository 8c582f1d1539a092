//! Matches, regions and their order.

use tirlab::ir::graph::Value;
use tirlab::ir::{Attrs, Module};
use tirlab::pattern::{NamedPattern, is_op, wildcard};
use tirlab::pipeline::{Compilation, Engine};
use tirlab::source::Result;
use tirlab::target::Backend;
use tirlab::triage::{Outcome, check_passes};
use tirlab_tests::expect;

use super::{compile_for, remarks};

struct Arithmetic;

impl Backend for Arithmetic {
    fn name(&self) -> &str {
        "alu"
    }

    fn patterns(&self, _: &Attrs) -> Result<Vec<NamedPattern>> {
        let pair = |name| is_op(name, [wildcard(), wildcard()]);
        let x = wildcard();
        Ok(vec![
            NamedPattern::new("ratio", is_op("divide", [wildcard(), pair("subtract")?])?),
            NamedPattern::new("square", is_op("multiply", [x.clone(), x])?),
            NamedPattern::new("add", pair("add")?),
        ])
    }
}

#[track_caller]
fn partition(body: &str) -> Compilation {
    let params = ["a", "b", "c"]
        .map(|name| format!("{name}: R.Tensor((\"n\",), \"float32\")"))
        .join(", ");
    let compilation = compile_for(
        Arithmetic,
        "alu",
        &format!(
            "@R.function\ndef main({params}):\n    {}\n",
            body.replace("; ", "\n    ")
        ),
    );
    let inputs = expect(&compilation, compilation.seeded_inputs());
    let verdicts = expect(
        &compilation,
        check_passes(&compilation, &inputs, Engine::Native),
    );
    assert!(
        matches!(verdicts.stages.last().unwrap().outcome, Outcome::Passed),
        "{:?} on {body}",
        verdicts.stages.last()
    );
    compilation
}

fn regions(compilation: &Compilation) -> &Module {
    &compilation.stage("MergeCompositeFunctions").unwrap().module
}

/// How many matches each region holds.
fn region_sizes(compilation: &Compilation) -> Vec<usize> {
    let regions = regions(compilation)
        .graph_functions()
        .filter(|(_, function)| function.attrs.get("Codegen").is_some());
    regions
        .map(|(_, region)| region.body.bindings.len())
        .collect()
}

#[test]
fn neighbours_merge_even_with_several_results() {
    assert_eq!(
        region_sizes(&partition(
            "x = a + b; y = x * x; z = y + c; return (R.exp(x), z)"
        )),
        [3]
    );
}

#[test]
fn a_path_through_the_cpu_splits_a_region() {
    assert_eq!(
        region_sizes(&partition("x = a + b; y = R.exp(x); return x + y")),
        [1, 1]
    );
}

#[test]
fn arguments_keep_the_patterns_order_not_the_order_of_use() {
    let compilation = partition("d = R.subtract(c, a); return R.divide(b, d)");
    let main = regions(&compilation)
        .get("main")
        .unwrap()
        .as_graph()
        .unwrap();
    let Value::Apply { args, .. } = &main.body.bindings[0].value else {
        panic!("{}", regions(&compilation))
    };
    assert_eq!(
        args.iter()
            .map(|arg| arg.as_var().unwrap().name().to_string())
            .collect::<Vec<_>>(),
        ["b", "c", "a"]
    );
}

#[test]
fn near_matches_say_why() {
    assert!(
        remarks(&partition(
            "d = R.subtract(c, a); return (R.divide(b, d), d)"
        ))
        .contains("`d` is also used outside the match")
    );
    assert!(
        remarks(&partition("return R.divide(b, R.exp(a))"))
            .contains("it needs `subtract` where there is `exp`")
    );
    assert!(remarks(&partition("return a * b")).contains("the same value again"));
}

#[test]
fn random_graphs_keep_their_answers() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..12 {
        let (mut names, mut body) = (["a", "b", "c"].map(str::to_owned).to_vec(), String::new());
        for step in 0..9 {
            let (x, y) = (
                random.choice(&names).unwrap(),
                random.choice(&names).unwrap(),
            );
            let values = [
                format!("{x} + {y}"),
                format!("{x} + {y}"),
                format!("{x} * {x}"),
                format!("R.tanh({x})"),
                format!("R.maximum({x}, {y})"),
            ];
            body += &format!("v{step} = {}; ", random.choice(values).unwrap());
            names.push(format!("v{step}"));
        }
        partition(&format!("{body}return (v8, v7, v5)"));
    }
}
