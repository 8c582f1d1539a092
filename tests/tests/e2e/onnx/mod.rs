//! ONNX import. Expected values are worked out from the operators' specifications.

mod checks;
pub mod model;
mod random;
mod values;

use model::{Graph, branch, int, ints, text};
use tirlab::frontend::{ReadOptions, read};
use tirlab::ir::{DType, Tensor};
use tirlab::source::DiagnosticKind;
use tirlab_tests::{
    assert_rejected, assert_runs, assert_traps, check, diagnostics, floats, tensor,
};

fn counting(shape: &[usize]) -> Tensor {
    tensor(
        DType::F32,
        shape,
        &(0..shape.iter().product::<usize>() as i32).collect::<Vec<_>>(),
    )
}

fn sizes(values: &[i64]) -> Tensor {
    Tensor::from_i64(values)
}

#[test]
fn a_convolution_with_a_bias_and_automatic_padding() {
    let graph = Graph::default()
        .input("x", DType::F32, &["1", "1", "4"])
        .weight("w", tensor(DType::F32, &[1, 1, 2], &[1, 10]))
        .weight("b", floats(&[0.5]))
        .node("y = Conv(x, w, b)", &[text("auto_pad", "SAME_UPPER")]);
    assert_runs(
        graph.model(18),
        &[counting(&[1, 1, 4])],
        &[tensor(DType::F32, &[1, 1, 4], &[10.5, 21.5, 32.5, 3.5])],
    );
}

#[test]
fn arithmetic_on_symbolic_shapes_folds_at_import() {
    let model = Graph::default()
        .input("x", DType::F32, &["batch", "4"])
        .weight("first", tensor(DType::I64, &[], &[0]))
        .weight("two", sizes(&[2]))
        .node("shape = Shape(x)", &[])
        .node("batch = Gather(shape, first)", &[])
        .node("vector = Unsqueeze(batch)", &[ints("axes", &[0])])
        .node("rows = Mul(vector, two)", &[])
        .node("target = Concat(rows, two)", &[int("axis", 0)])
        .node("y = Reshape(x, target)", &[])
        .model(11);
    let compilation = check(&model);
    let main = compilation.stages()[0]
        .module
        .get("main")
        .unwrap()
        .as_graph()
        .unwrap();
    assert_eq!(main.body.bindings.len(), 1);
    assert_eq!(
        main.returns.as_ref().unwrap().to_string(),
        "float32[batch * 2, 2]"
    );
    assert_runs(&model, &[counting(&[3, 4])], &[counting(&[6, 2])]);
}

#[test]
fn shapes_and_bounds_may_be_inputs() {
    let data = || Graph::default().input("x", DType::F32, &["2", "6"]);
    let reshape = data()
        .input("shape", DType::I64, &["3"])
        .node("y = Reshape(x, shape)", &[]);
    assert_runs(
        reshape.model(18),
        &[counting(&[2, 6]), sizes(&[0, -1, 2])],
        &[counting(&[2, 3, 2])],
    );
    let slice = data()
        .input("start", DType::I64, &["1"])
        .weight("end", sizes(&[-1]))
        .weight("axes", sizes(&[1]));
    let expected = tensor(DType::F32, &[2, 2], &[3, 4, 9, 10]);
    assert_runs(
        slice.node("y = Slice(x, start, end, axes)", &[]).model(18),
        &[counting(&[2, 6]), sizes(&[-3])],
        &[expected],
    );
}

#[test]
fn softmax_changed_its_meaning_in_operator_set_13() {
    let graph = Graph::default()
        .input("x", DType::F32, &["1", "2", "2"])
        .node("y = Softmax(x)", &[int("axis", 1)]);
    for (opset, share) in [(11, 0.25), (13, 0.5)] {
        let filled = |value: f32| [tensor(DType::F32, &[1, 2, 2], &[value; 4])];
        assert_runs(graph.clone().model(opset), &filled(3.0), &filled(share));
    }
}

#[test]
fn cast_and_layer_normalization() {
    let graph = Graph::default()
        .input("x", DType::I32, &["2"])
        .weight("scale", floats(&[2.0, 3.0]))
        .node("real = Cast(x)", &[int("to", 1)])
        .node("y = LayerNormalization(real, scale)", &[]);
    assert_runs(
        graph.model(17),
        &[tirlab_tests::ints(&[10, 30])],
        &[floats(&[-2.0, 3.0])],
    );
}

#[test]
fn scatter_nd_wraps_negative_indices_and_traps_at_its_line() {
    let model = Graph::default()
        .input("x", DType::F32, &["3"])
        .input("at", DType::I64, &["2", "1"])
        .weight("new", floats(&[10.0, 20.0]))
        .node("y = ScatterND(x, at, new)", &[text("reduction", "add")])
        .model(18);
    let inputs = |at: [i32; 2]| [counting(&[3]), tensor(DType::I64, &[2, 1], &at)];
    assert_runs(&model, &inputs([2, -1]), &[floats(&[0.0, 1.0, 32.0])]);
    assert_traps(&model, &inputs([0, 3]), 5, &["out of range"]);
}

#[test]
fn if_runs_one_branch() {
    let arm = |line: &str| Graph::default().node(line, &[]).output("z");
    let model = Graph::default()
        .input("c", DType::BOOL, &[])
        .input("x", DType::F32, &["2"])
        .node(
            "z = If(c)",
            &[
                branch("then_branch", arm("z = Neg(x)")),
                branch("else_branch", arm("z = Mul(x, x)")),
            ],
        )
        .node("y = Add(z, x)", &[])
        .model(18);
    for (condition, expected) in [(1, [0.0, 0.0]), (0, [6.0, 12.0])] {
        assert_runs(
            &model,
            &[tensor(DType::BOOL, &[], &[condition]), floats(&[2.0, 3.0])],
            &[floats(&expected)],
        );
    }
}

#[test]
fn external_data_is_read_only_from_within_the_folder() {
    let load = |path: &str| {
        assert_eq!(path, "data/weights.bin");
        Ok(floats(&[1.0, 2.0, 3.0]).bytes().to_vec().into())
    };
    let import = |location: &str, offset: &str| {
        let options = ReadOptions {
            external: Some(&load),
            ..ReadOptions::default()
        };
        read(
            "m.onnx",
            Graph::default()
                .external("y", location, offset)
                .model(18)
                .as_ref()
                .to_vec()
                .into(),
            &options,
        )
    };
    let module = import("data/weights.bin", "4").program.unwrap().module;
    assert_eq!(
        module
            .get("main")
            .unwrap()
            .as_graph()
            .unwrap()
            .body
            .result
            .as_tensor(),
        Some(&floats(&[2.0, 3.0]))
    );
    assert!(
        import("data/weights.bin", "8")
            .diagnostics
            .to_string()
            .contains("do not fit the 12 bytes")
    );
    for outside in [
        "../weights.bin",
        "/weights.bin",
        "data/../../weights.bin",
        "C:\\weights.bin",
        "",
    ] {
        assert!(
            import(outside, "0")
                .diagnostics
                .to_string()
                .contains("within the model's folder"),
            "{outside}"
        );
    }
}

#[test]
fn errors_point_into_the_listing() {
    let graph = || Graph::default().input("x", DType::F32, &["2", "3"]);
    assert_rejected(
        graph().node("y = MatMul(x, x)", &[]).model(18),
        3,
        &["3 and 2"],
    );
    assert_rejected(
        graph().node("y = Relux(x)", &[]).model(18),
        3,
        &["not supported", "did you mean `Relu`"],
    );
    assert_rejected(
        graph().node("y = Relu(z)", &[]).model(18),
        3,
        &["`z` is not an input"],
    );
}

#[test]
fn a_damaged_model_is_refused_or_read_but_never_panics() {
    let model = Graph::default()
        .input("x", DType::F32, &["1", "2", "4", "n"])
        .weight("w", counting(&[2, 2, 1, 1]))
        .weight("shape", sizes(&[0, -1]))
        .node("c = Conv(x, w)", &[ints("pads", &[1, 0, 1, 0])])
        .node("p = MaxPool(c)", &[ints("kernel_shape", &[2, 1])])
        .node("y = Reshape(p, shape)", &[])
        .model(18);
    assert_eq!(diagnostics(&check(&model)), "");
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..500 {
        let mut bytes = model.as_ref().to_vec();
        let place = rng.usize(2..bytes.len());
        bytes[place] = if rng.bool() { rng.u8(..8) } else { rng.u8(..) };
        assert!(
            check(bytes)
                .diagnostics()
                .iter()
                .all(|found| found.kind() != DiagnosticKind::Bug)
        );
    }
}

/// TVM's gathers and scatters read outside their buffers at a negative index, so the printed program must have none.
#[test]
fn negative_indices_are_wrapped_before_the_operator() {
    let cases: [(&str, &[i32], &[usize], Tensor); 3] = [
        (
            "Gather",
            &[-1],
            &[1],
            tensor(DType::F32, &[1, 3], &[3, 4, 5]),
        ),
        (
            "GatherElements",
            &[-1, 0, -2],
            &[1, 3],
            tensor(DType::F32, &[1, 3], &[3, 1, 2]),
        ),
        ("GatherND", &[-2, -1], &[1, 2], floats(&[2.0])),
    ];
    for (name, indices, shape, expected) in cases {
        let extents: Vec<String> = shape.iter().map(usize::to_string).collect();
        let model = Graph::default()
            .input("x", DType::F32, &["n", "3"])
            .input(
                "at",
                DType::I64,
                &extents.iter().map(String::as_str).collect::<Vec<_>>(),
            )
            .node(&format!("y = {name}(x, at)"), &[])
            .model(18);
        assert!(
            check(&model).stages()[0]
                .module
                .to_string()
                .contains("R.where("),
            "{name}"
        );
        assert_runs(
            &model,
            &[counting(&[2, 3]), tensor(DType::I64, shape, indices)],
            &[expected],
        );
        let too_low = vec![-3; indices.len()];
        assert_traps(
            &model,
            &[counting(&[2, 3]), tensor(DType::I64, shape, &too_low)],
            4,
            &["out of range"],
        );
    }
}

#[test]
fn a_symbolic_size_becomes_a_tensor_even_if_it_is_negative() {
    let model = Graph::default()
        .input("x", DType::F32, &["n"])
        .weight("five", sizes(&[5]))
        .node("shape = Shape(x)", &[])
        .node("y = Sub(shape, five)", &[])
        .model(18);
    assert_runs(&model, &[counting(&[2])], &[sizes(&[-3])]);
}
