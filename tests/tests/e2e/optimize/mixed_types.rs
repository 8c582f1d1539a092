//! Random graphs of symbolic size, in every element type, give the interpreter's answer on every engine.
//!
//! Floats hold small whole numbers, so no order of a sum changes it. Integers may wrap around.

use tirlab::pipeline::{Engine, Options};
use tirlab_tests::{Choices, WIDEST, assert_close, compile_with, expect, for_each_case};

const TYPES: [&str; 9] = [
    "int8", "uint8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64",
];
/// Less than a vector, whole vectors, and vectors with a rest.
const WIDTHS: [usize; 6] = [1, 3, 8, 16, 19, 37];

/// A tensor of the shape `(n, rows, width)`.
#[derive(Clone)]
struct Value {
    name: String,
    dtype: &'static str,
    width: usize,
}

impl Value {
    fn is_float(&self) -> bool {
        self.dtype.contains("float")
    }

    /// The type in which its sums are exact.
    fn sum_type(&self) -> &'static str {
        match self.dtype {
            "int64" | "float64" => self.dtype,
            _ if self.is_float() => "float32",
            _ => "int32",
        }
    }
}

fn pick<T: Clone>(random: &mut Choices, items: &[T]) -> T {
    items[random.usize(..items.len())].clone()
}

fn constant(random: &mut Choices, shape: &[usize], dtype: &str) -> String {
    fn nested(random: &mut Choices, shape: &[usize], least: i8) -> String {
        let Some((count, rest)) = shape.split_first() else {
            return random.i8(least..4).to_string();
        };
        let items: Vec<String> = (0..*count).map(|_| nested(random, rest, least)).collect();
        format!("[{}]", items.join(","))
    }
    let least = if dtype == "uint8" { 0 } else { -3 };
    format!("R.const({}, \"{dtype}\")", nested(random, shape, least))
}

/// One more operator on `x`, with the type and the width of its result.
fn operator(random: &mut Choices, x: &Value, earlier: &[Value]) -> (String, &'static str, usize) {
    let (name, dtype, width, wide) = (&x.name, x.dtype, x.width, x.sum_type());
    let is_alike = |other: &&Value| (other.dtype, other.width) == (dtype, width);
    let alike: Vec<&Value> = earlier.iter().filter(is_alike).collect();
    let other = match random.bool() {
        true => pick(random, &alike).name.clone(),
        false => constant(random, &[width], dtype),
    };
    let (columns, new_type) = (pick(random, &WIDTHS), pick(random, &TYPES));
    match random.u8(..9) {
        0 | 1 if x.is_float() => (
            format!("R.astype(R.abs({name}), \"{new_type}\")"),
            new_type,
            width,
        ),
        0 | 1 if new_type.contains("float") => {
            let seven = format!("R.const(7, \"{dtype}\")");
            (
                format!("R.astype(R.bitwise_and({name}, {seven}), \"{new_type}\")"),
                new_type,
                width,
            )
        }
        0 | 1 => (format!("R.astype({name}, \"{new_type}\")"), new_type, width),
        2 => {
            let weight = constant(random, &[width, columns], dtype);
            (
                format!("R.matmul({name}, {weight}, out_dtype=\"{wide}\")"),
                wide,
                columns,
            )
        }
        3 => {
            let weight = constant(random, &[columns, width.min(8), 3], dtype);
            let image = format!("R.strided_slice({name}, axes=[2], begin=[0], end=[8])");
            let options = format!("padding=1, data_layout=\"NWC\", out_dtype=\"{wide}\"");
            (
                format!("R.nn.conv1d({image}, {weight}, {options})"),
                wide,
                columns,
            )
        }
        4 => {
            let (reduction, axis) = (pick(random, &["sum", "max", "min"]), random.usize(..3));
            let widened = format!("R.astype({name}, \"{wide}\")");
            (
                format!("{widened} - R.{reduction}({widened}, axis=[{axis}], keepdims=True)"),
                wide,
                width,
            )
        }
        5 => (
            format!("R.where(R.less({name}, {other}), {name} + {name}, {other})"),
            dtype,
            width,
        ),
        6 if width < 37 => (
            format!("R.concat(({name}, {name} * {other}), axis=2)"),
            dtype,
            2 * width,
        ),
        _ => {
            let binary = pick(
                random,
                &["add", "subtract", "multiply", "maximum", "minimum"],
            );
            (format!("R.{binary}({name}, {other})"), dtype, width)
        }
    }
}

fn random_graph(random: &mut Choices) -> String {
    let (dtype, width) = (pick(random, &TYPES), pick(random, &WIDTHS));
    let name = "x".to_owned();
    let mut values = vec![Value { name, dtype, width }];
    let rows = pick(random, &["\"rows\"", "1", "7"]);
    let mut text = format!(
        "@R.function\ndef main(given: R.Tensor((\"n\", {rows}, {width}), \"{dtype}\")):\n    with R.dataflow():\n"
    );
    text += &match values[0].is_float() {
        true => format!("        x = R.floor(given * R.const(4, \"{dtype}\"))\n"),
        false => "        x = given * given + given\n".to_owned(),
    };
    for step in 0..random.usize(2..8) {
        let (call, dtype, width) = operator(random, &values[values.len() - 1], &values);
        let name = format!("v{step}");
        let value = Value { name, dtype, width };
        let call = if value.is_float() {
            format!("R.clip({call}, -9, 9)")
        } else {
            call
        };
        text += &format!("        {} = {call}\n", value.name);
        values.push(value);
    }
    let (last, other) = (&values[values.len() - 1].name, pick(random, &values).name);
    text + &format!("        out = ({last}, {other})\n        R.output(out)\n    return out\n")
}

#[test]
fn random_graphs_of_mixed_types_agree_with_the_interpreter() {
    for_each_case(20, |random| {
        let text = random_graph(random);
        let mut options = Options::default();
        options.dims.insert("n".to_owned(), random.i64(1..4));
        if text.contains("rows") {
            options.dims.insert("rows".to_owned(), random.i64(1..15));
        }
        let run = |target: &str, engine| {
            let compilation = compile_with(&text, &options.clone().with_target(target));
            let inputs = expect(&compilation, compilation.seeded_inputs());
            let code = compilation.load(engine);
            expect(&compilation, code.and_then(|code| code.run(&inputs)))
        };
        let expected = run("wasm", Engine::Interp);
        for (target, engine) in [
            ("", Engine::Native),
            (WIDEST, Engine::Native),
            ("wasm", Engine::Wasm),
        ] {
            assert_close(
                &run(target, engine),
                &expected,
                &format!("`{target}` on\n{text}"),
            );
        }
    });
}
