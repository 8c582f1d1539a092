//! Finds the 8-bit levels behind an operand: in `dequantize`, or in a cast to int32 less a zero point.

use tirlab_ir::graph::{Atom, Call};
use tirlab_ir::{DType, Scalar, Tensor};
use tirlab_ops::attribute;
use tirlab_source::Result;

use crate::layout::rewriter::{Definitions, Rewriter};

/// The operators that stand between levels and a product.
pub(super) const OPERATORS: &[&str] = &[
    "astype",
    "dequantize",
    "permute_dims",
    "reshape",
    "subtract",
];
/// The transposes and reshapes that are looked through. Importers and `ConvertLayout` add one each.
const MAX_VIEWS: usize = 4;

fn is_byte(dtype: DType) -> bool {
    dtype == DType::U8 || dtype == DType::I8
}

/// An operand that is computed while running, with one zero point and one scale.
pub(super) struct Data<'a> {
    source: &'a Atom,
    /// The transposes and reshapes that the operand went through once it was widened, last first.
    views: Vec<&'a Call>,
    /// That of the levels.
    pub(super) dtype: DType,
    /// One element, in the range of the levels.
    pub(super) zero: Atom,
    /// `None` for an operand of integers.
    pub(super) scale: Option<f32>,
}

impl<'a> Data<'a> {
    pub(super) fn of(
        mut operand: &'a Atom,
        rewriter: &Rewriter,
        definitions: &Definitions<'a>,
    ) -> Option<Data<'a>> {
        let (shape, operand_type) = rewriter.tensor_type(operand)?;
        let mut views = Vec::new();
        while views.len() < MAX_VIEWS
            && let Some(view) = view_of(operand, definitions)
        {
            views.push(view);
            operand = view.args.first()?;
        }
        let (source, zero, scale) = match operand_type {
            DType::F32 => {
                let [source, scale, zero] = &definitions.call(operand, "dequantize")?.args[..]
                else {
                    return None;
                };
                let scale = scale.as_tensor().filter(|scale| scale.len() == 1)?;
                (source, Some(zero), Some(scale.to_f64s()[0] as f32))
            }
            DType::I32 => {
                let (wide, zero) = minuend(operand, definitions);
                (definitions.call(wide, "astype")?.args.first()?, zero, None)
            }
            _ => return None,
        };
        let (source_shape, dtype) = rewriter.tensor_type(source)?;
        // A zero point of a higher rank would have added axes.
        let keeps_rank = rewriter.tensor_type(operand)?.0.len() == source_shape.len();
        if !is_byte(dtype) || !keeps_rank || shape.is_empty() {
            return None;
        }
        let zero = match zero {
            Some(zero) => lone_zero(zero, dtype, rewriter, definitions)?,
            None => Tensor::scalar(dtype, Scalar::Int(0)).into(),
        };
        Some(Data {
            source,
            views,
            dtype,
            zero,
            scale,
        })
    }

    /// The levels, in the operand's shape.
    pub(super) fn levels(&self, rewriter: &mut Rewriter) -> Result<Atom> {
        let mut levels = self.source.clone();
        for view in self.views.iter().rev() {
            let mut view = Call::clone(view);
            view.args[0] = levels;
            levels = rewriter.builder.emit(view)?;
        }
        Ok(levels)
    }
}

fn view_of<'a>(atom: &Atom, definitions: &Definitions<'a>) -> Option<&'a Call> {
    let transpose = definitions.call(atom, "permute_dims");
    transpose.or_else(|| definitions.call(atom, "reshape"))
}

/// The two sides of a subtraction, or else `atom` alone.
fn minuend<'a>(atom: &'a Atom, definitions: &Definitions<'a>) -> (&'a Atom, Option<&'a Atom>) {
    match definitions
        .call(atom, "subtract")
        .map(|call| &call.args[..])
    {
        Some([minuend, subtrahend]) => (minuend, Some(subtrahend)),
        _ => (atom, None),
    }
}

/// What `atom` was before it was cast to int32, or else `atom` itself.
fn before_widening<'a>(atom: &'a Atom, definitions: &Definitions<'a>) -> &'a Atom {
    let widens = |call: &&Call| attribute(call, "dtype").as_dtype() == Some(DType::I32);
    let cast = definitions.call(atom, "astype").filter(widens);
    cast.and_then(|cast| cast.args.first()).unwrap_or(atom)
}

/// The value of a constant, or of a reshape of one.
fn reshaped_constant(atom: &Atom, definitions: &Definitions) -> Option<Tensor> {
    let Some(reshape) = definitions.call(atom, "reshape") else {
        return atom.as_tensor().cloned();
    };
    let [constant, Atom::Shape(shape)] = &reshape.args[..] else {
        return None;
    };
    let shape = shape
        .iter()
        .map(|extent| usize::try_from(extent.as_int()?).ok());
    constant
        .as_tensor()?
        .reshaped(shape.collect::<Option<_>>()?)
        .ok()
}

/// The zero point, if it is one number that levels of `dtype` can hold.
fn lone_zero<'a>(
    zero: &'a Atom,
    dtype: DType,
    rewriter: &Rewriter,
    definitions: &Definitions<'a>,
) -> Option<Atom> {
    let unshaped = definitions
        .call(zero, "reshape")
        .and_then(|call| call.args.first());
    let zero = before_widening(unshaped.unwrap_or(zero), definitions);
    let (shape, own_type) = rewriter.tensor_type(zero)?;
    let is_level = match zero.as_tensor().and_then(|constant| constant.get(0)) {
        Some(Scalar::Int(value)) => dtype.wrap(value) == value,
        _ => own_type == dtype,
    };
    (is_level && shape.iter().all(|extent| extent.is_int(1))).then(|| zero.clone())
}

/// Numbers that go with a weight: one for all of it, or one for each index of an axis of its levels.
struct Along {
    values: Vec<f64>,
    axis: Option<usize>,
}

impl Along {
    /// The `values` of a `dequantize` of `levels`.
    fn of_attribute(values: &Tensor, call: &Call, levels: &Tensor) -> Option<Along> {
        let rank = levels.shape().len().max(1) as i64;
        let axis = attribute(call, "axis").as_int()?.rem_euclid(rank);
        Along::new(values, Some(axis as usize), levels)
    }

    /// The `values` that are broadcast over `levels`.
    fn of_broadcast(values: &Tensor, levels: &Tensor) -> Option<Along> {
        let added = levels.shape().len().checked_sub(values.shape().len())?;
        let long = values
            .shape()
            .iter()
            .position(|extent| *extent == values.len());
        Along::new(values, long.map(|axis| axis + added), levels)
    }

    fn new(values: &Tensor, axis: Option<usize>, levels: &Tensor) -> Option<Along> {
        let axis = match values.len() {
            1 => None,
            count if levels.shape().get(axis?) == Some(&count) => axis,
            _ => return None,
        };
        Some(Along {
            values: values.to_f64s(),
            axis,
        })
    }
}

/// A constant operand.
pub(super) struct Weight<'a> {
    /// Of bytes, or of int32 if they were widened while importing.
    pub(super) levels: &'a Tensor,
    /// For each axis of the operand, that of the levels.
    pub(super) axes: Vec<usize>,
    zero: Option<Along>,
    scale: Option<Along>,
}

impl<'a> Weight<'a> {
    pub(super) fn of(operand: &'a Atom, definitions: &Definitions<'a>) -> Option<Weight<'a>> {
        let Some(transpose) = definitions.call(operand, "permute_dims") else {
            return Weight::untransposed(operand, definitions);
        };
        let weight = Weight::untransposed(transpose.args.first()?, definitions)?;
        weight.transposed(transpose)
    }

    fn untransposed(operand: &'a Atom, definitions: &Definitions<'a>) -> Option<Weight<'a>> {
        if let Some(call) = definitions.call(operand, "dequantize") {
            let [levels, scale, zero] = [0, 1, 2].map(|at| call.args.get(at)?.as_tensor());
            let (levels, zero) = (levels?, zero.filter(|zero| zero.dtype().is_integer())?);
            let is_exact = attribute(call, "out_dtype").as_dtype() == Some(DType::F32);
            if !is_exact || !is_byte(levels.dtype()) {
                return None;
            }
            return Some(Weight {
                zero: Some(Along::of_attribute(zero, call, levels)?),
                scale: Some(Along::of_attribute(scale?, call, levels)?),
                ..Weight::plain(levels)
            });
        }
        let is_integer =
            |constant: &Tensor| is_byte(constant.dtype()) || constant.dtype() == DType::I32;
        let (wide, zero) = minuend(operand, definitions);
        let levels = before_widening(wide, definitions).as_tensor()?;
        let mut weight = Weight::plain(levels);
        if let Some(zero) = zero {
            let zero = reshaped_constant(before_widening(zero, definitions), definitions);
            weight.zero = Some(Along::of_broadcast(&zero.filter(is_integer)?, levels)?);
        }
        // A difference of bytes wraps around, and so is not the difference of their values.
        let wraps = zero.is_some()
            && wide
                .as_tensor()
                .is_some_and(|constant| is_byte(constant.dtype()));
        (is_integer(levels) && !wraps).then_some(weight)
    }

    fn plain(levels: &'a Tensor) -> Weight<'a> {
        Weight {
            levels,
            axes: (0..levels.shape().len()).collect(),
            zero: None,
            scale: None,
        }
    }

    fn transposed(self, transpose: &Call) -> Option<Weight<'a>> {
        let rank = self.axes.len();
        let axes: Vec<usize> = match attribute(transpose, "axes").as_ints() {
            Some(axes) => axes
                .iter()
                .map(|axis| axis.rem_euclid(rank as i64) as usize)
                .collect(),
            None => (0..rank).rev().collect(),
        };
        self.permuted(&axes)
    }

    /// The same weight with its axes in another order. `None` unless it has just as many.
    pub(super) fn permuted(mut self, axes: &[usize]) -> Option<Weight<'a>> {
        if axes.len() != self.axes.len() {
            return None;
        }
        self.axes = axes.iter().map(|axis| self.axes[*axis]).collect();
        Some(self)
    }

    pub(super) fn shape(&self) -> Vec<usize> {
        self.axes
            .iter()
            .map(|axis| self.levels.shape()[*axis])
            .collect()
    }

    pub(super) fn is_scaled(&self) -> bool {
        self.scale.is_some()
    }

    /// The scale for each index of the first axis, unless it has none or that changes along another axis.
    pub(super) fn filter_scales(&self) -> Option<Vec<f32>> {
        let scales = self.for_each_filter(self.scale.as_ref()?)?;
        Some(scales.into_iter().map(|scale| scale as f32).collect())
    }

    /// The zero point for each index of the first axis, unless it changes along another axis.
    pub(super) fn filter_zeros(&self) -> Option<Vec<i64>> {
        let Some(zero) = &self.zero else {
            return Some(vec![0; *self.shape().first()?]);
        };
        let zeros = self.for_each_filter(zero)?;
        Some(zeros.into_iter().map(|zero| zero as i64).collect())
    }

    fn for_each_filter(&self, along: &Along) -> Option<Vec<f64>> {
        match along.axis {
            None => Some(vec![along.values[0]; *self.shape().first()?]),
            Some(axis) => (self.axes.first() == Some(&axis)).then(|| along.values.clone()),
        }
    }
}
