//! Fusion, layouts and automatic schedules keep the answer, at sizes that no tile divides.

mod chains;
mod exactness;
mod mixed_types;
mod narrow;
mod networks;

use tirlab::ir::Tensor;
use tirlab::pipeline::{Compilation, Engine, Options};
use tirlab_tests::{WIDEST, compile_with, expect};

use crate::sandbox::Sandbox;

const TARGETS: [Option<&str>; 3] = [None, Some(WIDEST), Some("x86-64")];

/// A function of float32 tensors, each given as a name and a shape, whose last line binds `y`.
fn program(params: &[(&str, &str)], lines: &[&str]) -> String {
    let params: Vec<_> = params
        .iter()
        .map(|(name, shape)| format!("{name}: R.Tensor(({shape},), \"float32\")"))
        .collect();
    let body: String = lines
        .iter()
        .map(|line| format!("        {line}\n"))
        .collect();
    format!(
        "@R.function\ndef main({}):\n    with R.dataflow():\n{body}        R.output(y)\n    return y\n",
        params.join(", ")
    )
}

/// Values that repeat rarely and are exact in float32.
fn values(count: usize) -> Vec<f64> {
    (0..count)
        .map(|at| ((at * 37 + at / 11) % 65) as f64 / 64.0 - 0.5)
        .collect()
}

fn constant(shape: &[usize]) -> String {
    fn nested(shape: &[usize], values: &[f64]) -> String {
        let Some((count, rest)) = shape.split_first() else {
            return format!("{:?}", values[0]);
        };
        let items: Vec<_> = values
            .chunks(values.len() / count)
            .map(|item| nested(rest, item))
            .collect();
        format!("[{}]", items.join(", "))
    }
    format!(
        "R.const({}, \"float32\")",
        nested(shape, &values(shape.iter().product()))
    )
}

fn compile(text: &str, target: Option<&str>, size: i64) -> Compilation {
    let mut options = Options::default();
    options.target = target.map(str::to_owned);
    options
        .dims
        .extend(text.contains("\"n\"").then(|| ("n".to_owned(), size)));
    let compilation = compile_with(text, &options);
    expect(&compilation, compilation.result());
    let refusals: Vec<_> = remarks(&compilation)
        .filter(|text| text.contains("simpler") || text.contains("serial"))
        .collect();
    assert!(refusals.is_empty(), "{refusals:?}");
    compilation
}

fn remarks(compilation: &Compilation) -> impl Iterator<Item = &str> {
    compilation
        .stages()
        .iter()
        .flat_map(|stage| &stage.remarks)
        .map(|remark| remark.text.as_str())
}

fn changed(compilation: &Compilation, pass: &str) -> bool {
    compilation
        .stages()
        .iter()
        .any(|stage| stage.name == pass && stage.changed)
}

fn kernels(compilation: &Compilation) -> usize {
    compilation.result().unwrap().prim_funcs().count()
}

fn assert_close(found: &Tensor, expected: &[f64]) {
    let tolerance = 1e-4
        * expected
            .iter()
            .fold(0.0, |most, value| value.abs().max(most));
    assert_eq!(found.len(), expected.len());
    for (at, (found, expected)) in found.to_f64s().iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance,
            "element {at} is {found}, expected {expected}"
        );
    }
}

/// Checks each target against `reference`, with the symbolic size `n` set to `size`.
fn check_with(
    text: &str,
    size: i64,
    reference: impl Fn(&Compilation, &[Tensor]) -> Vec<f64>,
) -> Compilation {
    let [default, widest, narrow] = TARGETS.map(|target| compile(text, target, size));
    let inputs = default.seeded_inputs().unwrap();
    let expected = reference(&default, &inputs);
    for compilation in [&default, &widest, &narrow] {
        assert_close(
            compilation
                .load(Engine::Native)
                .unwrap()
                .run(&inputs)
                .unwrap()
                .last()
                .unwrap(),
            &expected,
        );
    }
    default
}

fn check(text: &str, size: i64) -> Compilation {
    check_with(text, size, |compilation, inputs| {
        compilation
            .load(Engine::Interp)
            .unwrap()
            .run(inputs)
            .unwrap()
            .last()
            .unwrap()
            .to_f64s()
    })
}

#[test]
fn a_dense_layer_is_one_kernel_with_packed_weights() {
    for (rows, depth, columns) in [(13, 9, 53), (1, 33, 77), (7, 20, 41)] {
        let product = format!(
            "p = R.matmul(x, R.permute_dims({}))",
            constant(&[columns, depth])
        );
        let params = [
            ("x", &*format!("{rows}, {depth}")),
            ("b", &*columns.to_string()),
        ];
        let compilation = check(
            &program(&params, &[&product, "y = R.nn.relu(R.add(p, b))"]),
            0,
        );
        assert!(changed(&compilation, "PackWeights"));
        assert_eq!(kernels(&compilation), 1);
    }
}

#[test]
fn products_of_two_inputs_pack_while_running() {
    let lines = [
        "s = R.matmul(q, R.permute_dims(k, axes=[0, 2, 1]))",
        "y = R.matmul(R.nn.softmax(s), k)",
    ];
    assert_eq!(
        kernels(&check(
            &program(&[("q", "3, 29, 10"), ("k", "3, 35, 10")], &lines),
            0
        )),
        3
    );
}

#[test]
fn every_extent_of_a_product_may_be_symbolic_or_zero() {
    for (a, b) in [
        ("\"n\", 19", "19, 37"),
        ("9, \"n\"", "\"n\", 37"),
        ("27, 5", "5, \"n\""),
    ] {
        for size in [0, 23] {
            check(
                &program(&[("a", a), ("b", b)], &["y = R.tanh(R.matmul(a, b))"]),
                size,
            );
        }
    }
}

#[test]
fn a_normalisation_written_out_is_one_kernel() {
    let lines = [
        "d = R.subtract(x, R.mean(x, axis=[-1], keepdims=True))",
        "v = R.mean(R.multiply(d, d), axis=[-1], keepdims=True)",
        "y = R.divide(d, R.sqrt(R.add(v, R.const(0.001, \"float32\"))))",
    ];
    for shape in ["5, 7", "5, 103", "\"n\", 64", "3, \"n\""] {
        assert_eq!(
            kernels(&check(&program(&[("x", shape)], &lines), 45)),
            1,
            "{shape}"
        );
    }
}

#[test]
fn rows_of_symbolic_length_stay_parallel() {
    let lines = ["y = R.nn.softmax(R.add(R.divide(x, R.const(3, \"float32\")), mask))"];
    let compilation = check(
        &program(&[("x", "2, \"n\", \"n\""), ("mask", "\"n\"")], &lines),
        47,
    );
    for (name, kernel) in compilation.result().unwrap().prim_funcs() {
        let is_parallel =
            |found: &tirlab::ir::tir::Loop| found.kind == tirlab::ir::tir::LoopKind::Parallel;
        assert!(
            kernel
                .body
                .any(&mut |stmt| stmt.as_loop().is_some_and(is_parallel)),
            "`{name}` is serial"
        );
    }
}

#[test]
fn reductions_and_transposes_work_along_any_axis() {
    for line in [
        "y = R.sum(x, axis=[0])",
        "y = R.max(x, axis=[1, 2])",
        "y = R.min(x)",
        "y = R.nn.softmax(x, axis=1)",
        "y = R.exp(R.permute_dims(x, axes=[2, 0, 1]))",
    ] {
        check(&program(&[("x", "5, 21, 27")], &[line]), 0);
    }
}

#[test]
fn convolutions_stay_channels_last_through_a_block() {
    let lines = [
        "a = R.nn.relu(R.nn.conv2d(x, w, strides=[2, 1], padding=[1, 0, 1, 2]))",
        "b = R.add(R.nn.conv2d(a, d, padding=[1, 1], groups=19), a)",
        "y = R.nn.max_pool2d(b, pool_size=[3, 3], strides=[2, 2], padding=[1, 1])",
    ];
    let compilation = check(
        &program(
            &[
                ("x", "1, 3, 17, 11"),
                ("w", "19, 3, 3, 3"),
                ("d", "19, 1, 3, 3"),
            ],
            &lines,
        ),
        0,
    );
    assert!(changed(&compilation, "ConvertLayout"));
    assert_eq!(kernels(&compilation), 3);
}

#[test]
fn winograd_matches_a_plain_loop() {
    let (channels, filters, height, width) = (40, 51, 23, 26);
    let weights = values(filters * channels * 9);
    let line = format!(
        "y = R.nn.conv2d(x, {}, padding=[1, 1])",
        constant(&[filters, channels, 3, 3])
    );
    for (batch, images) in [("1", 1), ("\"n\"", 2)] {
        let text = program(
            &[("x", &format!("{batch}, {channels}, {height}, {width}"))],
            &[&line],
        );
        let compilation = check_with(&text, 2, |_, inputs| {
            let image = inputs[0].to_f64s();
            let result = |at: usize| {
                let (plane, y, x) = (at / (height * width), at / width % height, at % width);
                let taps = (0..channels * 9).filter_map(|tap| {
                    let y = (y + tap / 3 % 3).checked_sub(1).filter(|y| *y < height)?;
                    let x = (x + tap % 3).checked_sub(1).filter(|x| *x < width)?;
                    let pixel =
                        image[((plane / filters * channels + tap / 9) * height + y) * width + x];
                    Some(pixel * weights[plane % filters * channels * 9 + tap])
                });
                taps.sum()
            };
            (0..images * filters * height * width).map(result).collect()
        });
        assert!(changed(&compilation, "WinogradConvolution"));
    }
}

#[test]
fn a_value_that_two_groups_need_is_explained() {
    let lines = ["e = R.exp(x)", "y = R.add(R.matmul(e, x), R.matmul(x, e))"];
    let compilation = check(&program(&[("x", "4, 4")], &lines), 0);
    assert!(remarks(&compilation).any(|text| text.contains("`e` is needed in several places")));
}

#[test]
fn a_long_chain_of_diamonds_stays_small() {
    let lines: Vec<_> = (0..100)
        .map(|at| format!("v{} = R.maximum(v{at}, R.negative(v{at}))", at + 1))
        .collect();
    let lines: Vec<_> = lines
        .iter()
        .map(String::as_str)
        .chain(["y = R.tanh(v100)"])
        .collect();
    assert!(kernels(&check(&program(&[("v0", "3, 9")], &lines), 0)) <= 4);
}

#[test]
fn tuning_writes_a_program_with_the_same_answer() {
    let text = program(
        &[("a", "20, 24"), ("b", "24, 40")],
        &["y = R.nn.relu(R.matmul(a, b))"],
    );
    let sandbox = Sandbox::new().with("model.py", &text);
    sandbox
        .tirlab(&["tune", "model.py", "-o", "tuned.py", "--budget", "1"])
        .exits_with(0);
    let tuned = String::from_utf8(sandbox.read("tuned.py")).unwrap();
    assert!(
        tuned.contains("def apply_trace(sch):") && tuned.contains("sch.vectorize("),
        "{tuned}"
    );
    let (original, tuned) = (compile(&text, None, 0), compile(&tuned, None, 0));
    assert!(!changed(&tuned, "AutoSchedule"));
    let inputs = original.seeded_inputs().unwrap();
    let expected = original.load(Engine::Interp).unwrap().run(&inputs).unwrap();
    assert_close(
        &tuned.load(Engine::Native).unwrap().run(&inputs).unwrap()[0],
        &expected[0].to_f64s(),
    );
}

#[test]
fn a_weight_of_any_four_byte_type_is_packed_at_most_once() {
    let rows = (0..64).map(|row| {
        format!(
            "{:?}",
            (0..7).map(|column| (row + column) % 5).collect::<Vec<_>>()
        )
    });
    let weight = format!(
        "R.const([{}], \"float32\")",
        rows.collect::<Vec<_>>().join(", ")
    );
    let text = program(&[("x", "8, 64")], &[&format!("y = R.matmul(x, {weight})")]);
    for dtype in ["uint32", "int32", "float32"] {
        tirlab_tests::assert_engines_agree(text.replace("float32", dtype));
    }
}

#[test]
fn only_an_exponent_less_the_maximum_of_its_own_row_is_capped() {
    for (subtrahend, is_capped) in [
        ("R.max(x, axis=[1], keepdims=True)", true),
        ("R.max(x, axis=[0])", true),
        ("R.max(x, axis=[1])", false),
        ("R.min(x, axis=[1], keepdims=True)", false),
        ("R.max(z, axis=[1], keepdims=True)", false),
    ] {
        let kernel = format!("y = R.exp(R.subtract(x, {subtrahend}))");
        let compilation = check(&program(&[("x", "9, 9"), ("z", "9, 9")], &[&kernel]), 0);
        assert_eq!(
            changed(&compilation, "CapExponents"),
            is_capped,
            "{subtrahend}"
        );
    }
}

#[test]
fn a_normalised_convolution_and_its_activation_are_one_kernel() {
    let statistic = format!("R.const({:?}, \"float32\")", [0.5; 16]);
    let statistics = [&*statistic; 4].join(", ");
    let lines = [
        &*format!(
            "c = R.nn.conv2d(x, {}, padding=1)",
            constant(&[16, 3, 3, 3])
        ),
        &*format!("t = R.nn.batch_norm(c, {statistics}, axis=1, training=False)"),
        "y = R.nn.relu(t[0])",
    ];
    let compilation = check(&program(&[("x", "1, 3, 9, 9")], &lines), 1);
    assert_eq!(kernels(&compilation), 1);
}
