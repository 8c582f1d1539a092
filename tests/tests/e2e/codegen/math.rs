//! The error bounds that `docs/codegen.md` states, against the system's float64 functions.

use tirlab::ir::{DType, Scalar, Tensor};

use super::{GENERATORS, INTERPRETER, run_as_written};

const COUNT: usize = 8192;

#[rustfmt::skip]
const SPECIAL: [f64; 16] = [
    0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 0.5, 3.0, -3.0, 10.0, 1000.0, 1e-42, 1e-310, f64::INFINITY, f64::NEG_INFINITY, f64::NAN,
];

/// Every pair of special values, and then numbers near zero and of every size.
fn arguments(dtype: DType, which: usize) -> Tensor {
    let mut random = fastrand::Rng::with_seed(which as u64);
    let largest_power = if dtype == DType::F32 { 127.0 } else { 1023.0 };
    let value = |index: usize| {
        let (signed, sign) = (
            random.f64() * 2.0 - 1.0,
            if random.bool() { 1.0 } else { -1.0 },
        );
        Scalar::Float(match index % 4 {
            _ if index < SPECIAL.len().pow(2) => {
                SPECIAL[index / SPECIAL.len().pow(which as u32) % SPECIAL.len()]
            }
            0 => signed,
            1 => signed * 10.0,
            2 => signed * largest_power * 0.8,
            _ => sign * (signed * largest_power).exp2(),
        })
    };
    Tensor::from_fn(dtype, vec![COUNT], value).unwrap()
}

fn program(name: &str, arity: usize, dtype: DType) -> String {
    let (buffer, at) = (
        format!("T.Buffer(({COUNT},), \"{dtype}\")"),
        "[T.Ramp(i * 8, 1, 8)]",
    );
    let second = if arity == 2 {
        format!(", Y{at}")
    } else {
        String::new()
    };
    let trips = COUNT / 8;
    let call = match name {
        "capped_exp" => format!("T.exp(T.min(T.Broadcast(T.{dtype}(0), 8), X{at}))"),
        _ if let Some(exponent) = name.strip_prefix("pow to ") => {
            format!("T.pow(X{at}, T.Broadcast(T.{dtype}({exponent}), 8))")
        }
        _ => format!("T.{name}(X{at}{second})"),
    };
    format!(
        "@T.prim_func\ndef main(X: {buffer}, Y: {buffer}, Z: {buffer}):\n    for i in range({trips}):\n        Z{at} = {call}\n"
    )
}

/// In units of the last place of `wanted` as a `dtype`.
fn error(got: f64, wanted: f64, dtype: DType) -> f64 {
    let (rounded, digits, least) = if dtype == DType::F32 {
        (f64::from(wanted as f32), 23.0, -126.0)
    } else {
        (wanted, 52.0, -1022.0)
    };
    if got.to_bits() == rounded.to_bits() || got.is_nan() && wanted.is_nan() {
        return 0.0;
    }
    let is_comparable = got.is_finite()
        && rounded.is_finite()
        && got.is_sign_negative() == wanted.is_sign_negative();
    if is_comparable {
        (got - wanted).abs() / (wanted.abs().log2().floor().max(least) - digits).exp2()
    } else {
        f64::INFINITY
    }
}

/// `bounds` are for float32 and float64.
fn assert_within(
    name: &str,
    arity: usize,
    bounds: [f64; 2],
    reference: impl Fn(&[f64], &[f64]) -> Vec<f64>,
) {
    let mut faults = Vec::new();
    for (dtype, bound) in [DType::F32, DType::F64].into_iter().zip(bounds) {
        let inputs = [
            arguments(dtype, 0),
            arguments(dtype, 1),
            Tensor::zeros(dtype, vec![COUNT]).unwrap(),
        ];
        let (x, y) = (inputs[0].to_f64s(), inputs[1].to_f64s());
        let wanted = reference(&x, &y);
        for generator in GENERATORS {
            let got = run_as_written(&program(name, arity, dtype), generator, &inputs).unwrap()[2]
                .to_f64s();
            let least_normal = if dtype == DType::F32 {
                f32::MIN_POSITIVE.into()
            } else {
                f64::MIN_POSITIVE
            };
            let may_flush = |at: usize| name == "sigmoid" && got[at].max(wanted[at]) < least_normal;
            let errors = (0..COUNT)
                .filter(|at| !may_flush(*at))
                .map(|at| (error(got[at], wanted[at], dtype), at));
            let (worst, at) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            if worst > bound {
                faults.push(format!(
                    "{dtype} {name}({:e}, {:e}) is {:e}, {worst} ulp from {:e}, on {generator:?}",
                    x[at], y[at], got[at], wanted[at]
                ));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

macro_rules! bounds {
    ($($name:ident $arity:literal $bounds:tt $reference:expr;)*) => {$(
        #[test]
        fn $name() {
            let reference: fn(f64, f64) -> f64 = $reference;
            assert_within(stringify!($name), $arity, $bounds, |x, y| x.iter().zip(y).map(|(x, y)| reference(*x, *y)).collect());
        }
    )*};
}

bounds! {
    exp 1 [2.0, 2.0] |x, _| x.exp();
    capped_exp 1 [2.0, 2.0] |x, _| if x > 0.0 { 1.0 } else { x.exp() };
    exp2 1 [2.0, 2.0] |x, _| x.exp2();
    log 1 [2.0, 2.0] |x, _| x.ln();
    tanh 1 [8.0, 8.0] |x, _| x.tanh();
    sigmoid 1 [4.0, 4.0] |x, _| if x < 0.0 { x.exp() / (1.0 + x.exp()) } else { 1.0 / (1.0 + (-x).exp()) };
    rsqrt 1 [2.0, 2.0] |x, _| 1.0 / x.sqrt();
    log2 1 [1.0, 8.0] |x, _| x.log2();
    log10 1 [1.0, 8.0] |x, _| x.log10();
    log1p 1 [1.0, 8.0] |x, _| x.ln_1p();
    sin 1 [1.0, 8.0] |x, _| x.sin();
    cos 1 [1.0, 8.0] |x, _| x.cos();
    tan 1 [1.0, 8.0] |x, _| x.tan();
    asin 1 [1.0, 8.0] |x, _| x.asin();
    acos 1 [1.0, 8.0] |x, _| x.acos();
    atan 1 [1.0, 8.0] |x, _| x.atan();
    atan2 2 [1.0, 8.0] f64::atan2;
    sinh 1 [1.0, 8.0] |x, _| x.sinh();
    cosh 1 [1.0, 8.0] |x, _| x.cosh();
    hypot 2 [1.0, 8.0] f64::hypot;
    pow 2 [1.0, 2048.0] f64::powf;
    exp10 1 [1.0, 2048.0] |x, _| 10f64.powf(x);
}

#[test]
fn powers_that_are_made_of_roots() {
    for exponent in [0.25, -0.5, 0.5, 0.75, -0.75, -1.0] {
        assert_within(&format!("pow to {exponent}"), 1, [4.0, 2048.0], |x, _| {
            x.iter().map(|x| x.powf(exponent)).collect()
        });
    }
}

/// Rust has no `erf`, and its inverse hyperbolic functions lose digits. The interpreter has libm's.
#[test]
fn functions_that_rust_lacks() {
    for (name, bounds) in [
        ("erf", [8.0, 64.0]),
        ("asinh", [1.0, 8.0]),
        ("acosh", [1.0, 8.0]),
        ("atanh", [1.0, 8.0]),
    ] {
        assert_within(name, 1, bounds, |x, _| {
            // libm's acosh gives numbers for some arguments outside its domain.
            let in_domain = |x: f64| {
                if name == "acosh" && x < 1.0 {
                    f64::NAN
                } else {
                    x
                }
            };
            let x = Tensor::from_fn(DType::F64, vec![COUNT], |at| {
                Scalar::Float(in_domain(x[at]))
            })
            .unwrap();
            run_as_written(
                &program(name, 1, DType::F64),
                INTERPRETER,
                &[x.clone(), x.clone(), x],
            )
            .unwrap()[2]
                .to_f64s()
        });
    }
}
