//! Made-up values for inputs and omitted constants, in several ranges, since no one range suits every program.

use std::cell::RefCell;
use std::collections::BTreeMap;

use tirlab_ir::graph::{Atom, Constant, TensorType};
use tirlab_ir::{Attr, DType, Func, Map, Module, Name, Scalar, Tensor};
use tirlab_source::{Diagnostic, Result, Span, bail};

use crate::pipeline::{Options, Signature};

/// The range that made-up values are drawn from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Range {
    /// What `run` uses.
    Seeded,
    /// As in a trained network: weights shrink with their fan-in, and vectors such as variances are positive.
    Balanced,
    /// Below 1, for roots, logarithms and powers. Integers are 1.
    Positive,
    /// From 1 to 2, for `acosh` and the logarithm of a logarithm.
    AboveOne,
    /// Near zero, for what overflows. Integers are 0 or 1, which suits indices.
    Small,
    /// Up to 8, to reach both sides of a clip. Bools are the opposite of the seeded ones, to take the other branch.
    Wide,
    /// Larger integers of both signs, for rounding in divisions and shifts.
    Integers,
}

impl Range {
    pub(super) fn describe(self) -> &'static str {
        match self {
            Range::Seeded => "seeded inputs",
            Range::Balanced => "inputs scaled like trained weights",
            Range::Positive => "positive inputs",
            Range::AboveOne => "inputs above 1",
            Range::Small => "small inputs",
            Range::Wide => "inputs up to ±8",
            Range::Integers => "larger integer inputs",
        }
    }

    /// Moves a tensor of [`Tensor::seeded`] values into this range.
    fn apply(self, seeded: &Tensor, is_weight: bool) -> Result<Tensor> {
        let (dtype, shape) = (seeded.dtype(), seeded.shape());
        // A lone integer is a size, which must go on agreeing with the shapes.
        if self == Range::Seeded || dtype.is_integer() && shape.is_empty() {
            return Ok(seeded.clone());
        }
        let fan_in = if is_weight { fan_in(shape) } else { None };
        let mut random = fastrand::Rng::with_seed(seeded.len() as u64);
        let mut values = seeded.scalars();
        Tensor::from_fn(dtype, shape.to_vec(), |_| match values.next() {
            Some(Scalar::Float(unit)) => Scalar::Float(self.float(unit, is_weight, fan_in)),
            Some(Scalar::Int(value)) => Scalar::Int(self.integer(value, dtype, random.u64(..))),
            None => Scalar::Int(0),
        })
    }

    /// `unit` lies in [-1, 1).
    fn float(self, unit: f64, is_weight: bool, fan_in: Option<f64>) -> f64 {
        match (self, fan_in) {
            // Such a weight's variance is 1 / fan-in, so a layer keeps the size of its input.
            (Range::Balanced, Some(fan_in)) => unit * (3.0 / fan_in).sqrt(),
            (Range::Balanced, None) if is_weight => 0.25 + 0.75 * unit.abs(),
            (Range::Positive, Some(fan_in)) => (0.1 + 1.8 * unit.abs()) / fan_in,
            (Range::Positive, None) => 0.05 + 0.9 * unit.abs(),
            (Range::AboveOne, _) => 1.05 + 0.9 * unit.abs(),
            (Range::Small, _) => unit / 64.0,
            (Range::Wide, _) => unit * 8.0,
            _ => unit,
        }
    }

    fn integer(self, seeded: i64, dtype: DType, random: u64) -> i64 {
        let below = |limit: u64| ((random >> 32).wrapping_add(seeded as u64 * 37) % limit) as i64;
        match self {
            Range::Wide if dtype.is_bool() => 1 - seeded,
            _ if dtype.is_bool() => seeded,
            Range::Positive => 1,
            Range::Small => seeded % 2,
            // An int64 is usually an index.
            Range::Integers if dtype == DType::I64 => below(4),
            Range::Integers if dtype.is_signed() && random.is_multiple_of(2) => -1 - below(100),
            Range::Integers => 1 + below(100),
            _ => seeded,
        }
    }
}

/// The terms of each sum that a weight of this shape takes part in, with its outputs on the first or the last axis.
/// `None` for a vector, whatever axes of one element it has.
fn fan_in(shape: &[usize]) -> Option<f64> {
    let [first, .., last] = squeezed(shape)[..] else {
        return None;
    };
    Some(shape.iter().product::<usize>() as f64 / first.max(last).max(1) as f64)
}

fn squeezed(shape: &[usize]) -> Vec<usize> {
    let extents = shape.iter().copied();
    extents.filter(|extent| *extent != 1).collect()
}

/// Values for the symbolic sizes, in order of appearance. The last serves all the rest.
pub(super) type Sizes = &'static [i64];

/// Inputs for one run of `function`, and the sizes that they have. Sizes that `options` name stay as they are.
pub(super) fn make_inputs(
    function: &Func,
    (range, sizes): (Range, Sizes),
    options: &Options,
    max_memory: u64,
) -> Result<(Vec<Tensor>, BTreeMap<String, i64>)> {
    let signature = Signature::of(function)?;
    let mut dims = BTreeMap::new();
    for (position, (name, default)) in signature.sizes_and_defaults().into_iter().enumerate() {
        let size = *sizes.get(position).or(sizes.last()).unwrap_or(&default);
        // TVM plans storage by these bounds, so a size outside them would make a sound stage trap.
        let size = size
            .min(bound(function, "tir_var_upper_bound", &name).unwrap_or(i64::MAX))
            .max(bound(function, "tir_var_lower_bound", &name).unwrap_or(0));
        let size = options.dims.get(&name).copied().unwrap_or(size);
        dims.insert(name, size);
    }
    let seeded = signature.seeded_inputs(&dims, options.seed, max_memory)?;
    let inputs = seeded.iter().enumerate();
    let inputs = inputs.map(|(position, input)| range.apply(input, position > 0));
    Ok((inputs.collect::<Result<_>>()?, dims))
}

/// Refuses a value for a size that the function does not have.
pub(super) fn check_sizes(signature: &Signature, dims: &BTreeMap<String, i64>) -> Result<()> {
    let sizes = signature.sizes_and_defaults();
    let known = || sizes.iter().map(|(name, _)| name);
    match dims.keys().find(|name| known().all(|known| known != *name)) {
        None => Ok(()),
        Some(name) => {
            let message = format!("the function has no symbolic size `{name}`");
            Err(Diagnostic::invalid(Span::NONE, message).with_suggestion(name, known()))
        }
    }
}

fn bound(function: &Func, key: &str, symbol: &str) -> Option<i64> {
    match function.attrs().get(key)? {
        Attr::Map(bounds) => bounds.get(symbol)?.as_int(),
        _ => None,
    }
}

/// What stays the same about an omitted constant while passes renumber and reshape it.
pub(super) type ConstantKind = (DType, Vec<usize>);

/// The types of a module's omitted constants, by their places in the table.
pub(super) type OmittedTypes = BTreeMap<(Name, usize), TensorType>;

pub(super) fn omitted_types(module: &Module) -> OmittedTypes {
    let mut types = OmittedTypes::new();
    for (_, function) in module.graph_functions() {
        function.body.for_each_atom(&mut |atom| {
            if let Atom::Constant(constant) = atom
                && let Some(reference) = constant.omitted_at()
            {
                let place = (reference.key.clone(), reference.index);
                types.insert(place, constant.ty().clone());
            }
        });
    }
    types
}

/// Whether a value of this type can be made up.
pub(super) fn is_complete(ty: &TensorType) -> bool {
    ty.dims.literal().is_some() && ty.dtype.is_runnable()
}

/// Whether `after` has more constants of some kind than `before`.
pub(super) fn has_new_constants(before: &OmittedTypes, after: &OmittedTypes) -> bool {
    let mut surplus: Map<Option<ConstantKind>, i64> = Map::default();
    for (types, sign) in [(before, -1), (after, 1)] {
        for ty in types.values() {
            let kind = ty.dims.literal().map(|shape| (ty.dtype, squeezed(&shape)));
            *surplus.entry(kind).or_default() += sign;
        }
    }
    surplus.values().any(|surplus| *surplus > 0)
}

/// Replaces each omitted constant with what `replacement` makes of it.
fn replace_omitted(
    module: &Module,
    mut replacement: impl FnMut(&Constant) -> Result<Constant>,
) -> Result<Module> {
    let mut result = module.clone();
    for (name, function) in module.graph_functions() {
        let (mut function, mut outcome) = ((**function).clone(), Ok(false));
        function.body.for_each_atom_mut(&mut |atom| {
            if let Atom::Constant(constant) = atom
                && constant.value().is_none()
                && outcome.is_ok()
            {
                outcome = replacement(constant).map(|new| {
                    *constant = new;
                    true
                });
            }
        });
        if outcome? {
            result.set(name.clone(), function);
        }
    }
    Ok(result)
}

/// Gives omitted constants the types that a later stage has for the same places of the table.
pub(super) fn with_omitted_types(module: &Module, types: &OmittedTypes) -> Result<Module> {
    replace_omitted(module, |constant| {
        let retyped = constant.omitted_at().and_then(|reference| {
            let ty = types.get(&(reference.key.clone(), reference.index))?;
            Some(Constant::omitted(ty.clone(), reference.clone()))
        });
        Ok(retyped.unwrap_or_else(|| constant.clone()))
    })
}

/// Values for omitted constants. Passes renumber constants, so a value depends on its kind alone.
pub(super) struct MadeUpConstants {
    seed: u32,
    max_memory: u64,
    made: RefCell<Map<(ConstantKind, Range), Tensor>>,
}

impl MadeUpConstants {
    pub(super) fn new(seed: u32, max_memory: u64) -> MadeUpConstants {
        MadeUpConstants {
            seed,
            max_memory,
            made: RefCell::default(),
        }
    }

    /// The module with a value for every constant, to go with inputs from `range`.
    pub(super) fn fill(&self, module: &Module, range: Range) -> Result<Module> {
        let range = match range {
            Range::Seeded | Range::Wide | Range::Integers => Range::Balanced,
            other => other,
        };
        replace_omitted(module, |constant| {
            self.value(constant, range).map(Constant::new)
        })
    }

    fn value(&self, constant: &Constant, range: Range) -> Result<Tensor> {
        let (ty, span) = (constant.ty(), Atom::Constant(constant.clone()).span());
        let (Some(shape), true) = (ty.dims.literal(), ty.dtype.is_runnable()) else {
            bail!(span, "a constant is omitted, and only {ty} is known of it");
        };
        let mut made = self.made.borrow_mut();
        let key = ((ty.dtype, squeezed(&shape)), range);
        if let Some(value) = made.get(&key) {
            return value.reshaped(shape);
        }
        let held: usize = made.values().map(|value| value.bytes().len()).sum();
        if held as u64 + Tensor::size_in_bytes(ty.dtype, &shape)? as u64 > self.max_memory {
            let message = "the omitted constants pass the memory limit";
            return Err(Diagnostic::limit(span, message));
        }
        // An int64 constant is usually an index, and only 0 is in range for every axis. A step needs a positive one.
        let value = if ty.dtype == DType::I64 && range != Range::Positive {
            Tensor::zeros(ty.dtype, shape)?
        } else {
            let mix = |seed: u64, extent: &usize| seed.wrapping_mul(1_000_003) ^ *extent as u64;
            let seed = key.0.1.iter().fold(u64::from(self.seed) + 1, mix);
            range.apply(&Tensor::seeded(ty.dtype, shape, seed)?, true)?
        };
        made.insert(key, value.clone());
        Ok(value)
    }
}
