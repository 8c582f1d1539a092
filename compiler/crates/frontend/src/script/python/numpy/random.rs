//! `np.random`. The values are seeded, so a script gives the same program each time, but they are not NumPy's.

use super::array::{Elements, Recipe};
use super::called_as;
use super::convert::dtype_or;
use super::create::shape_of;
use crate::script::dispatch::{Function, Passing};
use crate::script::python::builtins::number;
use crate::script::{Arguments, Dialects, Operand, Parser, Value};
use tirlab_ir::{DType, Scalar};
use tirlab_source::{Result, bail};

/// How many arrays have been drawn, which seeds the next.
#[derive(Default)]
struct Draws(u64);

#[derive(Clone, Copy)]
enum Distribution {
    Uniform { low: f64, high: f64 },
    Normal { mean: f64, deviation: f64 },
    Integers { low: i64, high: i64 },
}

pub(super) fn register(dialects: &mut Dialects) {
    const MODULE: &str = "np.random";
    for name in [
        "rand",
        "randn",
        "random",
        "random_sample",
        "standard_normal",
        "uniform",
        "normal",
        "randint",
        "integers",
    ] {
        dialects.define_member(MODULE, name, Function::new(Passing::Live, draw));
    }
    // A generator has the methods of the module.
    let generator = Function::new(Passing::Unknown, |_, _| Ok(Value::Path(MODULE.into())));
    for name in ["default_rng", "RandomState", "seed"] {
        dialects.define_member(MODULE, name, generator);
    }
}

fn draw(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let (unit, standard) = (
        Distribution::Uniform {
            low: 0.0,
            high: 1.0,
        },
        Distribution::Normal {
            mean: 0.0,
            deviation: 1.0,
        },
    );
    let mut dtype = call
        .take("dtype")
        .unwrap_or(Operand::new(Value::None, call.span));
    let mut or =
        |operand: &Operand, default| operand.given().map_or(Ok(default), |it| number(parser, it));
    let (distribution, size) = match called_as(&call) {
        name @ ("rand" | "randn") => {
            let size = Value::tuple(call.variadic()?.iter().map(|extent| extent.value.clone()));
            (
                if name == "rand" { unit } else { standard },
                Operand::new(size, call.span),
            )
        }
        "uniform" => {
            let [low, high, size] = call.bind(0, ["low", "high", "size"])?;
            (
                Distribution::Uniform {
                    low: or(&low, 0.0)?,
                    high: or(&high, 1.0)?,
                },
                size,
            )
        }
        "normal" => {
            let [mean, deviation, size] = call.bind(0, ["loc", "scale", "size"])?;
            (
                Distribution::Normal {
                    mean: or(&mean, 0.0)?,
                    deviation: or(&deviation, 1.0)?,
                },
                size,
            )
        }
        "randint" | "integers" => {
            let [first, second, size, fourth] = call.bind(1, ["low", "high", "size", "dtype"])?;
            dtype = fourth.given().cloned().unwrap_or(dtype);
            let (first, is_range) = (or(&first, 0.0)? as i64, second.given().is_some());
            let (low, high) = if is_range {
                (first, or(&second, 0.0)? as i64)
            } else {
                (0, first)
            };
            if low >= high {
                bail!(call.span, "there is no integer from {low} to below {high}");
            }
            (Distribution::Integers { low, high }, size)
        }
        name => {
            let [size, second] = call.bind(0, ["size", "dtype"])?;
            dtype = second.given().cloned().unwrap_or(dtype);
            (
                if name == "standard_normal" {
                    standard
                } else {
                    unit
                },
                size,
            )
        }
    };
    let own = if matches!(distribution, Distribution::Integers { .. }) {
        DType::I64
    } else {
        DType::F64
    };
    let dtype = dtype_or(&dtype, own)?;
    let shape = size
        .given()
        .map_or(Ok(Vec::new()), |size| shape_of(parser, size))?;
    let draws = &mut parser.state::<Draws>().0;
    *draws += 1;
    let seed = *draws << 40;
    let element =
        move |_: &[Elements], at: usize| distribution.sample(seed + at as u64).cast(own, dtype);
    let recipe = Recipe {
        is_random: true,
        ..Recipe::new(dtype, shape, &[])
    };
    recipe.make(parser, element)?.into_result(parser)
}

impl Distribution {
    fn sample(self, seed: u64) -> Scalar {
        let mut generator = fastrand::Rng::with_seed(seed);
        // Neighbouring seeds give related first numbers, so that one only seeds the rest.
        let mut generator = generator.fork();
        match self {
            Distribution::Uniform { low, high } => {
                Scalar::Float(low + (high - low) * generator.f64())
            }
            Distribution::Integers { low, high } => Scalar::Int(generator.i64(low..high)),
            Distribution::Normal { mean, deviation } => {
                // The Box-Muller transform.
                let radius = (-2.0 * libm::log(1.0 - generator.f64())).sqrt();
                let angle = std::f64::consts::TAU * generator.f64();
                Scalar::Float(mean + deviation * radius * libm::cos(angle))
            }
        }
    }
}
