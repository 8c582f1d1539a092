//! Every operation on every type, at the edges of its range, bit for bit.

use tirlab::ir::{DType, Scalar, Tensor};

use super::{GENERATORS, INTERPRETER, run_as_written};

const INTEGERS: [DType; 8] = [
    DType::I8,
    DType::I16,
    DType::I32,
    DType::I64,
    DType::U8,
    DType::U16,
    DType::U32,
    DType::U64,
];
const FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];

const EDGE_INTEGERS: [i64; 21] = [
    0,
    1,
    -1,
    2,
    -2,
    3,
    7,
    -7,
    8,
    31,
    32,
    63,
    64,
    127,
    -128,
    32767,
    -32768,
    0x7fff_ffff,
    -0x8000_0000,
    i64::MAX,
    i64::MIN,
];
#[rustfmt::skip]
const EDGE_FLOATS: [f64; 21] = [
    0.0, -0.0, 0.5, 1.5, -2.5, 0.1, -7.0, 255.9, 2049.0, 65504.0, 65520.0, 3e-8, 1e-5, 1e-40, 3e9, -3e9, 1e19, 1e30,
    f64::INFINITY, f64::NEG_INFINITY, f64::NAN,
];

/// Every pair of edge values. 21 lanes are two whole registers and a partial one.
const LANES: usize = 21;
const PAIRS: usize = LANES * LANES;

fn edges(dtype: DType, pick: impl Fn(usize) -> usize) -> Tensor {
    let value = |index| match dtype.is_float() {
        true => Scalar::Float(EDGE_FLOATS[pick(index)]),
        false => Scalar::Int(EDGE_INTEGERS[pick(index)]),
    };
    Tensor::from_fn(dtype, vec![PAIRS], value).unwrap()
}

/// Computes each `(result type, formula of a and b)` on scalars and on vectors.
fn assert_formulas(dtype: DType, formulas: &[(DType, String)], has_zero: bool) {
    let divisors = edges(dtype, |index| index / LANES);
    let nonzero = |index| {
        divisors
            .get(index)
            .filter(|value| has_zero || *value != Scalar::Int(0))
            .unwrap_or(Scalar::Int(5))
    };
    let mut inputs = vec![
        edges(dtype, |index| index % LANES),
        Tensor::from_fn(dtype, vec![PAIRS], nonzero).unwrap(),
    ];
    inputs.extend(
        formulas
            .iter()
            .map(|(result, _)| Tensor::zeros(*result, vec![PAIRS]).unwrap()),
    );
    for (trips, index) in [
        (PAIRS, "i".to_owned()),
        (LANES, format!("T.Ramp(i * {LANES}, 1, {LANES})")),
    ] {
        let lanes = if trips == PAIRS {
            String::new()
        } else {
            format!("x{LANES}")
        };
        let mut program = format!(
            "@T.prim_func\ndef main(A: T.Buffer(({PAIRS},), \"{dtype}\"), B: T.Buffer(({PAIRS},), \"{dtype}\")"
        );
        let mut body = String::new();
        for (number, (result, formula)) in formulas.iter().enumerate() {
            program += &format!(", R{number}: T.Buffer(({PAIRS},), \"{result}\")");
            let formula = formula
                .replace("$a", &format!("A[{index}]"))
                .replace("$b", &format!("B[{index}]"))
                .replace("$x", &lanes);
            body +=
                &format!("    for i in range({trips}):\n        R{number}[{index}] = {formula}\n");
        }
        let program = format!("{program}):\n{body}");
        let expected = run_as_written(&program, INTERPRETER, &inputs).unwrap();
        for generator in GENERATORS {
            let results = run_as_written(&program, generator, &inputs).unwrap();
            for (((result, formula), got), wanted) in
                formulas.iter().zip(&results[2..]).zip(&expected[2..])
            {
                let differs = |at: &usize| {
                    got.get(*at).map(|got| got.display(*result))
                        != wanted.get(*at).map(|wanted| wanted.display(*result))
                };
                if let Some(at) = (0..PAIRS).find(differs) {
                    let [a, b, got, wanted] =
                        [&inputs[0], &inputs[1], got, wanted].map(|tensor| tensor.get(at).unwrap());
                    panic!(
                        "{formula} of {dtype}{lanes} {a:?} and {b:?} is {got:?}, not {wanted:?}, on {generator:?}"
                    );
                }
            }
        }
    }
}

fn typed(result: DType, formulas: &[&str]) -> Vec<(DType, String)> {
    formulas
        .iter()
        .map(|formula| (result, (*formula).to_owned()))
        .collect()
}

const COMMON: [&str; 7] = [
    "$a + $b",
    "$a - $b",
    "$a * $b",
    "T.min($a, $b)",
    "T.max($a, $b)",
    "T.abs($a)",
    "T.Select($a < $b, $b, $a)",
];
const COMPARISONS: [&str; 7] = [
    "$a == $b",
    "$a != $b",
    "$a < $b",
    "$a <= $b",
    "$a > $b",
    "$a >= $b",
    "T.Not(T.Or($a < $b, $b < $a))",
];

#[test]
fn integer_operations_wrap_and_shift_out() {
    let own = [
        "$a & $b",
        "$a | $b",
        "$a ^ $b",
        "~$a",
        "T.shift_left($a, $b)",
        "T.shift_right($a, $b)",
        "T.popcount($a)",
    ];
    for dtype in INTEGERS {
        let by_three = format!("T.shift_right($a, T.{dtype}(3))");
        let formulas = [
            typed(dtype, &COMMON),
            typed(dtype, &own),
            typed(dtype, &[&by_three]),
            typed(DType::BOOL, &COMPARISONS),
        ];
        assert_formulas(dtype, &formulas.concat(), true);
    }
}

#[test]
fn integer_divisions_round_as_their_names_say() {
    for dtype in INTEGERS {
        let mut formulas = Vec::new();
        for divisor in [
            "$b".to_owned(),
            format!("T.{dtype}(7)"),
            format!("T.{dtype}(8)"),
        ] {
            formulas.extend(
                ["floordiv", "floormod", "truncdiv", "truncmod"]
                    .map(|name| (dtype, format!("T.{name}($a, {divisor})"))),
            );
        }
        assert_formulas(dtype, &formulas, false);
    }
}

#[test]
fn float_operations_round_to_their_type() {
    let own = [
        "$a / $b",
        "T.truncmod($a, $b)",
        "T.floor($a)",
        "T.ceil($a)",
        "T.trunc($a)",
        "T.round($a)",
        "T.sqrt($a)",
        "T.copysign($b, T.abs($a))",
    ];
    for dtype in FLOATS {
        let tests = [
            typed(DType::BOOL, &COMPARISONS),
            typed(DType::BOOL, &["T.isnan($a)"]),
        ];
        assert_formulas(
            dtype,
            &[typed(dtype, &COMMON), typed(dtype, &own), tests.concat()].concat(),
            true,
        );
    }
    for dtype in [DType::F32, DType::F64] {
        assert_formulas(dtype, &typed(dtype, &["T.nextafter($a, $b)"]), true);
    }
}

#[test]
fn casts_saturate_wrap_and_round() {
    let all = [&INTEGERS[..], &FLOATS, &[DType::BOOL]].concat();
    for from in &all {
        let casts: Vec<_> = all
            .iter()
            .map(|to| (*to, format!("T.Cast(\"{to}$x\", $a)")))
            .collect();
        assert_formulas(*from, &casts, true);
    }
}
