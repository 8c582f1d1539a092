//! Products of quantized tensors and of 16-bit floats give what the interpreter gives for their operators.

use fastrand::Rng;
use tirlab::ir::{DType, Scalar, Tensor};
use tirlab::pipeline::{Compilation, Engine, Options};
use tirlab_tests::{
    WIDEST, assert_close, assert_runs, assert_traps, compile_with, expect, for_each_seed, ints,
    tensor,
};

use super::changed;

/// A product of `x` with a constant, with `{0}` and `{1}` in place of the operands.
struct Product {
    call: String,
    /// The first extent is symbolic.
    input: Vec<usize>,
    weight: Vec<usize>,
    filter_axis: usize,
}

impl Product {
    fn random(random: &mut Rng, options: &str) -> Product {
        let (channels, filters) = (pick(random, &[3, 8, 13]), pick(random, &[16, 19]));
        let (rank, taps) = (random.usize(..3), pick(random, &[1, 3]));
        if rank == 0 {
            let is_transposed = random.bool();
            let (operand, weight) = match is_transposed {
                true => ("R.permute_dims({1})", vec![filters, channels]),
                false => ("{1}", vec![channels, filters]),
            };
            return Product {
                call: format!("R.matmul({{0}}, {operand}{options})"),
                input: vec![random.usize(1..4), 5, channels],
                weight,
                filter_axis: usize::from(!is_transposed),
            };
        }
        let (stride, dilation, padding) = (random.u8(1..3), random.u8(1..3), random.u8(..3));
        let window = format!("strides={stride}, dilation={dilation}, padding={padding}");
        let layout = ["NWC", "NHWC"][rank - 1];
        Product {
            call: format!(
                "R.nn.conv{rank}d({{0}}, {{1}}, {window}, data_layout=\"{layout}\"{options})"
            ),
            input: [vec![random.usize(1..3)], vec![5; rank], vec![channels]].concat(),
            weight: [vec![filters, channels], vec![taps; rank]].concat(),
            filter_axis: 0,
        }
    }

    /// A function of `x` and of one more number of its type, `z`.
    fn program(&self, dtype: DType, [data, weight]: [&str; 2]) -> String {
        let sizes: Vec<String> = self.input[1..].iter().map(usize::to_string).collect();
        let x = format!("x: R.Tensor((\"n\", {}), \"{dtype}\")", sizes.join(", "));
        let value = self.call.replace("{0}", data).replace("{1}", weight);
        format!("@R.function\ndef main({x}, z: R.Tensor((), \"{dtype}\")):\n    return {value}\n")
    }
}

fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

/// Any of the 256 values, and often the least or the greatest.
fn level(random: &mut Rng, dtype: DType) -> i64 {
    let any = random.i64(..);
    dtype.wrap(pick(random, &[any, any, 127, 128, 255]))
}

fn literal(shape: &[usize], dtype: DType, element: &mut dyn FnMut() -> String) -> String {
    fn nested(shape: &[usize], element: &mut dyn FnMut() -> String) -> String {
        let Some((count, rest)) = shape.split_first() else {
            return element();
        };
        let items: Vec<String> = (0..*count).map(|_| nested(rest, element)).collect();
        format!("[{}]", items.join(", "))
    }
    format!("R.const({}, \"{dtype}\")", nested(shape, element))
}

/// Asserts that `pass` rewrites the program for each kind of machine, and that all keep the answer.
fn check(text: &str, pass: &str, inputs: &[Tensor]) {
    let mut expected = None;
    for (target, engine) in [
        (None, Engine::Native),
        (Some(WIDEST), Engine::Native),
        (Some("wasm"), Engine::Wasm),
    ] {
        let mut options = Options::default();
        options.target = target.map(str::to_owned);
        let compilation = compile_with(text, &options);
        let run = |engine| {
            expect(
                &compilation,
                compilation.load(engine).and_then(|code| code.run(inputs)),
            )
        };
        let expected = expected.get_or_insert_with(|| run(Engine::Interp));
        assert_close(&run(engine), expected, &format!("{target:?} on\n{text}"));
        assert!(changed(&compilation, pass), "{pass} left alone\n{text}");
    }
}

#[test]
fn random_quantized_products_agree_with_the_interpreter() {
    for_each_seed(12, |seed| {
        let random = &mut Rng::with_seed(seed);
        let product = Product::random(random, "");
        let [data_type, weight_type] = [(); 2].map(|()| pick(random, &[DType::U8, DType::I8]));
        let mut levels = |shape: &[usize], dtype| {
            literal(shape, dtype, &mut || level(random, dtype).to_string())
        };
        let (axis, filters) = (product.filter_axis, product.weight[product.filter_axis]);
        let weight = levels(&product.weight, weight_type);
        let zero = match seed % 3 {
            0 => "z".to_owned(),
            _ => levels(&[], data_type),
        };
        // A weight fits in bytes only around the middle of its range.
        let mut per_filter = vec![1; product.weight.len()];
        per_filter[axis] = filters;
        let is_float = seed % 2 == 0;
        let shape = if is_float {
            &per_filter[axis..=axis]
        } else {
            &per_filter[..]
        };
        let weight_zero = match seed % 4 {
            0 | 1 => literal(shape, weight_type, &mut || {
                if weight_type == DType::U8 { "128" } else { "0" }.into()
            }),
            _ => levels(shape, weight_type),
        };
        let operands = if is_float {
            // With powers of two as scales, float32 sums are exact too.
            let scales = literal(&[filters], DType::F32, &mut || {
                pick(random, &["0.125", "0.5"]).into()
            });
            [
                format!("R.dequantize(x, R.const(0.25, \"float32\"), {zero})"),
                format!("R.dequantize({weight}, {scales}, {weight_zero}, axis={axis})"),
            ]
        } else {
            let centred = |x: &str, zero: &str| {
                format!("R.subtract(R.astype({x}, \"int32\"), R.astype({zero}, \"int32\"))")
            };
            [centred("x", &zero), centred(&weight, &weight_zero)]
        };
        let inputs = [product.input.clone(), Vec::new()].map(|shape| {
            Tensor::from_fn(data_type, shape, |_| Scalar::Int(level(random, data_type))).unwrap()
        });
        check(
            &product.program(data_type, [&operands[0], &operands[1]]),
            "UseDotProducts",
            &inputs,
        );
    });
}

/// Too long for the interpreter, so the reference is the operator's own loops.
const PLAIN_LOWERING: [&str; 5] = [
    "LegalizeOps",
    "LowerInitBlock",
    "ConvertBlocksToOpaque",
    "LowerOpaqueBlock",
    "CallTIRRewrite",
];

#[test]
fn winograd_tiles_of_integers_are_exact_at_the_ends_of_their_range() {
    let random = &mut Rng::with_seed(0);
    let weight = literal(&[64, 127, 3, 3], DType::U8, &mut || {
        pick(random, &["0", "255", "3"]).into()
    });
    for (height, zero) in [("10", 0), ("\"h\"", 255)] {
        let text = format!(
            r#"@R.function
def main(x: R.Tensor((1, 127, {height}, 13), "uint8")):
    data = R.subtract(R.astype(x, "int32"), R.const({zero}, "int32"))
    return R.nn.conv2d(data, R.astype({weight}, "int32"), padding=[1, 1, 1, 1])
"#
        );
        let level = |_| Scalar::Int(pick(random, &[0, 255, 254]));
        let input = [Tensor::from_fn(DType::U8, vec![1, 127, 10, 13], level).unwrap()];
        let run = |compilation: &Compilation| {
            let code = compilation.load(Engine::Wasm);
            expect(compilation, code.and_then(|code| code.run(&input)))
        };
        let tiled = super::compile(&text, Some("wasm"), 10);
        let module = expect(&tiled, tiled.result());
        assert!(
            module
                .functions()
                .any(|(name, _)| name.contains("winograd"))
        );
        let as_written = Options::default().with_passes(PLAIN_LOWERING);
        assert_eq!(run(&tiled), run(&compile_with(&text, &as_written)));
    }
}

#[test]
fn random_products_of_half_floats_agree_with_the_interpreter() {
    for_each_seed(6, |seed| {
        let random = &mut Rng::with_seed(seed);
        let dtype = [DType::F16, DType::BF16][seed as usize % 2];
        let product = Product::random(random, ", out_dtype=\"float32\"");
        let weight = literal(&product.weight, dtype, &mut || {
            format!("{:.3}", random.f64() - 0.5)
        });
        let inputs = [product.input.clone(), Vec::new()]
            .map(|shape| Tensor::seeded(dtype, shape, seed).unwrap());
        check(
            &product.program(dtype, ["R.add(x, z)", &weight]),
            "WidenOperands",
            &inputs,
        );
    });
}

#[test]
fn a_weight_of_four_bits_is_unpacked_inside_its_product() {
    let random = &mut Rng::with_seed(0);
    let bytes = literal(&[36, 1, 70], DType::U8, &mut || random.u8(..).to_string());
    let scales = literal(&[70], DType::F32, &mut || format!("{:.2}", random.f64()));
    for (declared, rows) in [("1", 1), ("\"n\"", 7)] {
        let text = format!(
            r#"@R.function
def main(x: R.Tensor(({declared}, 72), "float32")):
    with R.dataflow():
        fields = R.right_shift(R.multiply({bytes}, R.const([[16], [1]], "uint8")), R.const(4, "uint8"))
        y = R.matmul(x, R.reshape(R.multiply(R.astype(fields, "float32"), {scales}), (72, 70)))
        R.output(y)
    return y
"#
        );
        let input = Tensor::seeded(DType::F32, vec![rows, 72], 0).unwrap();
        check(&text, "ReshapeComputedWeights", &[input]);
        let compilation = super::compile(&text, None, 1);
        assert!(super::remarks(&compilation).any(|text| text.contains("as it is computed")));
    }
}

#[test]
fn a_view_reads_bytes_as_words_and_no_more_than_there_are() {
    let text = "@R.function\ndef main(x: R.Tensor((\"n\",), \"uint8\")):\n    \
                y = R.memory.view(x, R.shape([2]), R.dtype(\"int32\"))\n    return R.add(y, y)\n";
    let bytes = [1, 0, 0, 0, 2, 1, 0, 0];
    assert_runs(text, &[tensor(DType::U8, &[8], &bytes)], &[ints(&[2, 516])]);
    assert_traps(text, &[tensor(DType::U8, &[7], &bytes[..7])], 3, &[]);
}
