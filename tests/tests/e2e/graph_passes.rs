//! The graph passes, and the pipeline that runs them.

use tirlab::ir::graph::{Atom, Function, Value};
use tirlab::ir::{Func, Module};
use tirlab::pipeline::{Compilation, Engine, Options};
use tirlab::triage::check_passes;
use tirlab_tests::{
    assert_close, assert_passes_agree, assert_runs, compile, compile_with, diagnostics, expect,
    floats,
};

fn with_passes(program: &str, passes: &[&str]) -> Compilation {
    let mut options = Options::default();
    options.passes = Some(passes.iter().map(|name| name.to_string()).collect());
    compile_with(program, &options)
}

fn main_of(module: &Module) -> &Function {
    module.get("main").and_then(Func::as_graph).unwrap()
}

const NETWORK: &str = r#"
@I.ir_module
class Module:
    @R.function(private=True)
    def twice(x: R.Tensor((4, 4), "float32")):
        return R.add(x, x)

    @R.function
    def main(x: R.Tensor((4, 4), "float32")):
        cls = Module
        with R.dataflow():
            unused = R.exp(x)
            scale = R.multiply(R.const(2.0, "float32"), R.const(3.0, "float32"))
            a = R.matmul(cls.twice(x), x)
            b = R.nn.softmax(R.multiply(a, scale))
            c = R.matmul(b, R.reshape(a, (4, 4)))
            pair = (c, b)
            d = R.matmul(pair[0], x)
            R.output(d)
        return d
"#;

#[test]
fn every_stage_gives_the_same_answer_and_reads_back() {
    assert_passes_agree(NETWORK);
    for stage in compile(NETWORK)
        .stages()
        .iter()
        .filter(|stage| stage.changed)
    {
        let read_back = tirlab_tests::check(stage.module.to_string());
        assert!(
            !read_back.diagnostics().has_errors(),
            "after {}: {}",
            stage.name,
            diagnostics(&read_back)
        );
    }
}

#[test]
fn any_one_pass_can_be_switched_off() {
    let standard = compile(NETWORK);
    let inputs = standard.seeded_inputs().unwrap();
    let expected = standard.load(Engine::Interp).unwrap().run(&inputs).unwrap();
    let names: Vec<&str> = standard.stages()[1..]
        .iter()
        .map(|stage| stage.name.as_str())
        .collect();
    for off in 0..names.len() {
        let compilation = with_passes(NETWORK, &[&names[..off], &names[off + 1..]].concat());
        match compilation
            .load(Engine::Native)
            .and_then(|code| code.run(&inputs))
        {
            Ok(results) => assert_close(&results, &expected, names[off]),
            Err(error) => {
                assert!(
                    format!("{error} {:?}", error.help()).contains(names[off]),
                    "without {}: {error}",
                    names[off]
                )
            }
        }
    }
}

#[test]
fn dead_code_and_inlined_functions_go() {
    let compilation = with_passes(NETWORK, &["InlinePrivateFunctions", "DeadCodeElimination"]);
    let module = expect(&compilation, compilation.result());
    assert!(module.get("twice").is_none());
    assert!(
        main_of(module)
            .body
            .bindings
            .iter()
            .all(|binding| &**binding.var.name() != "unused")
    );
}

#[test]
fn constants_fold_to_their_value() {
    let program = r#"@R.function
def main():
    return R.multiply(R.add(R.const([1.0, 2.0], "float32"), R.const(1.0, "float32")), R.const(2.0, "float32"))
"#;
    let compilation = with_passes(program, &["LegalizeOps", "FoldConstant"]);
    let body = &main_of(expect(&compilation, compilation.result())).body;
    assert_eq!(body.result.as_tensor(), Some(&floats(&[4.0, 6.0])));
    assert_runs(program, &[], &[floats(&[4.0, 6.0])]);
}

#[test]
fn a_chain_needs_storage_for_two_tensors_whatever_its_length() {
    let chain = "    x = R.negative(x)\n".repeat(9);
    let program =
        format!("@R.function\ndef main(x: R.Tensor((64,), \"float32\")):\n{chain}    return x\n");
    let compilation = with_passes(
        &program,
        &["LegalizeOps", "CallTIRRewrite", "StaticPlanBlockMemory"],
    );
    let bindings = &main_of(expect(&compilation, compilation.result()))
        .body
        .bindings;
    let sizes: Vec<_> = bindings
        .iter()
        .filter_map(|binding| binding.value.as_op("memory.alloc_storage"))
        .map(|call| &call.args[0])
        .collect();
    assert!(
        matches!(&sizes[..], [Atom::Shape(size)] if size[0].is_int(2 * 64 * 4)),
        "{sizes:?}"
    );
    assert!(
        bindings
            .iter()
            .all(|binding| !matches!(binding.value, Value::CallTir(_)))
    );
    let verdicts = check_passes(&compilation, &[floats(&[1.5; 64])], Engine::Interp).unwrap();
    assert!(verdicts.first_bad().is_none(), "{verdicts:?}");
    assert_eq!(verdicts.expected, [floats(&[-1.5; 64])]);
}

#[test]
fn planned_storage_is_right_for_views_branches_and_symbolic_sizes() {
    assert_passes_agree(
        r#"@R.function
def main(x: R.Tensor(("n", 4), "float32"), flag: R.Tensor((), "bool")):
    n = T.int64()
    a = R.nn.softmax(x)
    view = R.reshape(a, (n * 4,))
    b = R.nn.softmax(R.nn.softmax(R.nn.softmax(x, axis=0)))
    if flag:
        c = R.nn.softmax(R.nn.softmax(b))
    else:
        c = b
    return (R.nn.softmax(view), R.nn.softmax(c))
"#,
    );
}

#[test]
fn a_pipeline_that_cannot_work_says_why() {
    assert!(
        diagnostics(&with_passes(NETWORK, &["ExpandMeta", "LegalizeOps"])).contains("InferType")
    );
    assert!(diagnostics(&with_passes(NETWORK, &["FuseOp"])).contains("did you mean `FuseOps`"));
}

#[test]
fn a_lone_private_function_stays_the_entry_when_kernels_join_it() {
    let text = "@R.function(private=True)\ndef before(x: R.Tensor((2,), 'float32')):\n    return R.add(x, x)\n";
    tirlab_tests::assert_runs(text, &[floats(&[1.0, 2.0])], &[floats(&[2.0, 4.0])]);
}

#[test]
fn a_match_that_tvm_left_as_a_local_function_runs() {
    let text = r#"
@R.function
def main(x: R.Tensor((2,), "float32")):
    @R.function
    def matched(y: R.Tensor((2,), "float32")) -> R.Tensor((2,), "float32"):
        R.func_attr({"Composite": "other.relu"})
        return R.nn.relu(y)
    return matched(x)
"#;
    tirlab_tests::assert_runs(text, &[floats(&[-1.0, 2.0])], &[floats(&[0.0, 2.0])]);
}
