//! Models that are refused, at import or while running.

use tirlab::ir::{DType, Tensor};
use tirlab::pipeline::{Compiler, Engine, Input, Options};
use tirlab_tests::{
    assert_close, assert_rejected, assert_runs, assert_traps, check, diagnostics, expect, floats,
    tensor,
};

use super::model::{Graph, Message, branch, float, function, int, ints};
use super::{counting, sizes};

fn matrix() -> Graph {
    Graph::default().input("x", DType::F32, &["2", "2"])
}

#[test]
fn attributes_are_checked_against_the_schema() {
    let cases: [(&str, Vec<Message>, i64, &str); 8] = [
        (
            "y = Gemm(x, x)",
            vec![int("alpha", 1)],
            21,
            "`alpha` of `Gemm` must be a float, got an integer",
        ),
        (
            "y = Softmax(x)",
            vec![float("axis", 1.0)],
            21,
            "must be an integer",
        ),
        (
            "y = Transpose(x)",
            vec![int("perm", 1)],
            21,
            "must be a list of integers",
        ),
        (
            "y = Softmax(x)",
            vec![ints("axes", &[0])],
            21,
            "did you mean `axis`",
        ),
        (
            "y = Softmax(x)",
            vec![int("axis", 0), int("axis", 1)],
            21,
            "twice",
        ),
        ("y = Concat(x, x)", vec![], 21, "needs the attribute `axis`"),
        (
            "y = ReduceSum(x)",
            vec![ints("axes", &[0])],
            13,
            "operator set 13",
        ),
        ("y = Clip(x, x, x)", vec![], 6, "at most 1 inputs"),
    ];
    for (line, attributes, opset, mention) in cases {
        assert_rejected(matrix().node(line, &attributes).model(opset), 3, &[mention]);
    }
}

#[test]
fn the_operator_set_must_have_the_operator_and_be_known() {
    let graph = || matrix().node("y = Gelu(x)", &[]);
    assert_rejected(graph().model(19), 3, &["needs operator set 20"]);
    assert_rejected(graph().model(99), 3, &["operator set 99", "not supported"]);
}

#[test]
fn everything_that_a_model_lacks_is_named_at_once_and_once() {
    let arm = |line: &str| Graph::default().node(line, &[]).output("z");
    let branches = [
        branch("then_branch", arm("z = Second(b)")),
        branch("else_branch", arm("z = Third(b)")),
    ];
    let model = matrix()
        .node("a = First(x)", &[])
        .node("b = First(a)", &[])
        .node("c = If(b)", &branches)
        .node("y = Relu(c)", &[int("fourth", 1)])
        .model(21);
    let compilation = check(model);
    let messages: Vec<_> = compilation
        .diagnostics()
        .iter()
        .map(|found| found.message())
        .collect();
    assert_eq!(messages.len(), 4, "{messages:?}");
    for (message, name) in messages.iter().zip(["First", "Second", "Third", "fourth"]) {
        assert!(message.contains(name), "{messages:?}");
    }
}

#[test]
fn symbolic_sizes_that_do_not_fit_trap() {
    let vector = || Graph::default().input("x", DType::F32, &["n"]);
    let split = vector()
        .weight("s", sizes(&[2, 2]))
        .node("y, z = Split(x, s)", &[]);
    assert_traps(split.model(21), &[counting(&[5])], 4, &["5"]);
    let halves = vector().node("y, z = Split(x)", &[]);
    assert_traps(halves.model(13), &[counting(&[5])], 3, &["5"]);
    let top = vector()
        .input("k", DType::I64, &["1"])
        .node("y, at = TopK(x, k)", &[]);
    assert_traps(top.model(21), &[counting(&[2]), sizes(&[3])], 4, &["2"]);
    let sum = vector()
        .input("z", DType::F32, &["m"])
        .node("y = Add(x, z)", &[]);
    assert_traps(
        sum.model(21),
        &[counting(&[2]), counting(&[3])],
        4,
        &["cannot broadcast"],
    );
}

#[test]
fn before_operator_set_7_an_axis_lines_up_the_exponent() {
    let graph = matrix().weight("e", floats(&[2.0, 3.0]));
    let model = graph
        .node("y = Pow(x, e)", &[int("broadcast", 1), int("axis", 0)])
        .model(6);
    assert_runs(
        model,
        &[counting(&[2, 2])],
        &[tensor(DType::F32, &[2, 2], &[0, 1, 8, 27])],
    );
}

#[test]
fn an_input_that_gives_axes_is_a_constant_once_its_value_is_at_hand() {
    let model = matrix()
        .input("axes", DType::I32, &["1"])
        .node("wide = Cast(axes)", &[int("to", 7)])
        .node("y = ReduceSum(x, wide)", &[int("keepdims", 0)])
        .model(21);
    assert_rejected(&model, 5, &["not a constant"]);
    let inputs = [counting(&[2, 2]), tirlab_tests::ints(&[1])];
    let arrays = [
        ("x".to_owned(), floats(&[0.0; 4])),
        ("arr_1".to_owned(), inputs[1].clone()),
    ];
    let input = Input::new("model.onnx", model.as_ref()).for_arrays(&arrays);
    let compilation = Compiler::new().compile(input, &Options::default());
    let results = compilation
        .load(Engine::Native)
        .and_then(|code| code.run(&inputs));
    assert_close(
        &expect(&compilation, results),
        &[floats(&[1.0, 5.0])],
        "the sums",
    );
}

#[test]
fn a_function_that_calls_itself_is_refused() {
    let body = Graph::default().node("b = Again(a)", &[]);
    let model = matrix()
        .node("y = Again(x)", &[])
        .model(21)
        .bytes(25, function("Again", body));
    assert!(diagnostics(&check(model)).contains("nested more than"));
}

#[test]
fn the_rows_of_a_loop_must_keep_their_shape() {
    let body = Graph::default()
        .input("step", DType::I64, &[])
        .input("goes_on", DType::BOOL, &[])
        .input("state", DType::F32, &["n"])
        .node("next = Concat(state, state)", &[int("axis", 0)])
        .output("goes_on")
        .output("next")
        .output("next");
    let model = Graph::default()
        .input("x", DType::F32, &["1"])
        .weight("count", tensor(DType::I64, &[], &[3]))
        .node("last, y = Loop(count, , x)", &[branch("body", body)])
        .model(21);
    assert_traps(model, &[counting(&[1])], 4, &["one shape"]);
}

#[test]
fn a_long_loop_frees_what_each_step_allocates() {
    let body = Graph::default()
        .input("step", DType::I64, &[])
        .input("goes_on", DType::BOOL, &[])
        .input("state", DType::F32, &["1024"])
        .node("next = Add(state, x)", &[])
        .output("goes_on")
        .output("next");
    let model = Graph::default()
        .input("x", DType::F32, &["1024"])
        .weight("count", tensor(DType::I64, &[], &[10_000]))
        .node("y = Loop(count, , x)", &[branch("body", body)])
        .model(21);
    let compiler = Compiler::new().with_max_memory(4 << 20);
    let compilation = compiler.compile(
        Input::new("model.onnx", model.as_ref()),
        &Options::default(),
    );
    let filled = |value: f32| -> [Tensor; 1] { [floats(&[value; 1024])] };
    for engine in [Engine::Native, Engine::Wasm] {
        let results = compilation
            .load(engine)
            .and_then(|code| code.run(&filled(1.0)));
        assert_close(
            &expect(&compilation, results),
            &filled(10_001.0),
            "the sums",
        );
    }
}
