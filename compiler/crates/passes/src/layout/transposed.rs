//! `DecomposeTransposedConvolution`: a transposed convolution as plain ones, with no multiplication by a spread zero.
//!
//! Along an axis of stride `s`, result `u` takes only the taps `u % s`, `u % s + s` and so on. So the results of one
//! *phase* `u % s` are a plain convolution of the data with those taps. The phases that have equally many taps are
//! computed together, as extra channels, and one more kernel interleaves them.

use std::ops::Range;

use tirlab_ir::graph::{Atom, Binding, Value};
use tirlab_ir::tir::{Buffer, Expr, PrimFunc};
use tirlab_ir::{Attr, Attrs, DType, Module, Tensor};
use tirlab_source::{Result, Span};

use super::convolution::{Convolution, channels_last};
use super::kernels::{f32_buffer, kernel, own_extent, stage};
use super::rewriter::{Rewriter, rewrite_bindings};
use crate::Context;

/// Rewrites the channels-last transposed convolutions that [`Phases::of`] accepts.
pub(super) fn decompose_transposed(module: &Module, _: &Context) -> Result<Module> {
    let applies = |value: &Value| Convolution::of(value).is_some_and(|found| found.is_transposed);
    rewrite_bindings(module, applies, decompose)
}

fn decompose(rewriter: &mut Rewriter, binding: &Binding) -> Result<Option<Value>> {
    let Some(convolution) = Convolution::of(&binding.value) else {
        return Ok(None);
    };
    let (layout, image) = (channels_last(convolution.rank), &convolution.call.args[0]);
    let result = rewriter.f32_shape(&Atom::from(&binding.var));
    let (Some(phases), Some(result)) = (Phases::of(convolution), result) else {
        return Ok(None);
    };
    if !convolution.has_layout(&layout) || rewriter.f32_shape(image).is_none() {
        return Ok(None);
    }
    let (mut parts, mut part_shape) = (Vec::new(), Vec::new());
    for classes in phases.combinations() {
        let attrs = Attrs::new()
            .with("padding", Attr::ints(phases.padding(&classes)))
            .with("data_layout", &*layout);
        let args = [image.clone(), phases.weight(&classes)?.into()];
        let name = format!("nn.conv{}d", convolution.rank);
        let part = rewriter.builder.op(&name, args, attrs)?;
        part_shape = rewriter.f32_shape(&part).unwrap_or_default();
        parts.push(part);
    }
    let kernel = phases.interleaving_kernel(&part_shape, &result, binding.span);
    Ok(Some(
        rewriter.call("interleave", kernel, parts, result).into(),
    ))
}

/// The phases of a transposed convolution.
pub(super) struct Phases<'a> {
    weight: &'a Tensor,
    axes: Vec<PhaseAxis>,
}

struct PhaseAxis {
    taps: i64,
    stride: i64,
    /// The results that padding cuts from the start.
    cropped: i64,
    /// The places at the start that no result needs, and that the plain convolutions leave out.
    skipped: i64,
    /// The padding after the data that the last result needs.
    after: i64,
}

/// Phases of one axis that have the same number of taps.
#[derive(Clone)]
struct Class {
    phases: Range<i64>,
    taps: i64,
}

impl Class {
    fn len(&self) -> i64 {
        self.phases.end - self.phases.start
    }
}

impl PhaseAxis {
    /// One class if the stride divides the taps, and else two: the first few phases have one tap more.
    fn classes(&self) -> Vec<Class> {
        let (taps, longer) = (self.taps / self.stride, self.taps % self.stride);
        let classes = [(0..longer, taps + 1), (longer..self.stride, taps)];
        let classes = classes.into_iter().filter(|(phases, _)| !phases.is_empty());
        classes
            .map(|(phases, taps)| Class { phases, taps })
            .collect()
    }
}

impl<'a> Phases<'a> {
    /// `None` unless it has a constant float32 weight, one group, no dilation, and a tap for every phase.
    pub(super) fn of(convolution: Convolution<'a>) -> Option<Phases<'a>> {
        let weight = convolution.call.args.get(1)?.as_tensor()?;
        let is_plain = convolution.groups() == Some(1)
            && convolution.is_one("dilation")
            && convolution.has_usual_weight();
        if !is_plain || weight.dtype() != DType::F32 || weight.is_empty() {
            return None;
        }
        let (strides, padding) = (convolution.per_axis("strides")?, convolution.padding()?);
        let extra = convolution.per_axis("output_padding")?;
        let mut axes = Vec::new();
        for (axis, stride) in strides.into_iter().enumerate() {
            let taps = *weight.shape().get(axis + 2)? as i64;
            if !(1..=taps).contains(&stride) {
                return None;
            }
            let last_tap = taps - 1 + extra[axis] - padding[convolution.rank + axis];
            axes.push(PhaseAxis {
                taps,
                stride,
                cropped: padding[axis],
                skipped: (padding[axis] / stride).min(taps / stride - 1),
                after: last_tap.div_euclid(stride).max(0),
            });
        }
        Some(Phases { weight, axes })
    }

    /// How many phases there are over all axes.
    pub(super) fn count(&self) -> i64 {
        self.axes.iter().map(|axis| axis.stride).product()
    }

    /// Each choice of one class for each axis. The last axis changes fastest.
    fn combinations(&self) -> Vec<Vec<Class>> {
        let mut combinations = vec![Vec::new()];
        for classes in self.axes.iter().map(PhaseAxis::classes) {
            let extend = |start: Vec<Class>| {
                let longer =
                    move |class: &Class| [&start[..], std::slice::from_ref(class)].concat();
                classes.iter().map(longer)
            };
            combinations = combinations.into_iter().flat_map(extend).collect();
        }
        combinations
    }

    /// The padding that gives every combination of classes the same places.
    fn padding(&self, classes: &[Class]) -> Vec<i64> {
        let before = self.axes.iter().zip(classes);
        let before = before.map(|(axis, class)| class.taps - 1 - axis.skipped);
        before
            .chain(self.axes.iter().map(|axis| axis.after))
            .collect()
    }

    /// The weight of the plain convolution whose channels are the filters of each phase of `classes` in turn.
    fn weight(&self, classes: &[Class]) -> Result<Tensor> {
        // For each phase, where its taps are among those of one filter and channel. They are mirrored.
        let mut phases = vec![vec![0]];
        for (axis, class) in self.axes.iter().zip(classes) {
            let taps_of = |outer: &[i64], phase: i64| -> Vec<i64> {
                let own = (0..class.taps).rev().map(|tap| phase + tap * axis.stride);
                let after = |start: &i64| own.clone().zip(std::iter::repeat(start * axis.taps));
                outer
                    .iter()
                    .flat_map(after)
                    .map(|(tap, start)| start + tap)
                    .collect()
            };
            let mut longer = Vec::new();
            for outer in &phases {
                longer.extend(class.phases.clone().map(|phase| taps_of(outer, phase)));
            }
            phases = longer;
        }
        let (channels, filters) = (self.weight.shape()[0], self.weight.shape()[1]);
        let window = self.weight.len() / (channels * filters);
        let source: &[[u8; 4]] = self.weight.bytes().as_chunks().0;
        let mut bytes = Vec::new();
        for taps in &phases {
            for filter in 0..filters {
                for channel in 0..channels {
                    let window = &source[(channel * filters + filter) * window..];
                    bytes.extend(taps.iter().flat_map(|tap| window[*tap as usize]));
                }
            }
        }
        let mut shape = vec![phases.len() * filters, channels];
        shape.extend(classes.iter().map(|class| class.taps as usize));
        Tensor::new(DType::F32, shape, bytes)
    }

    /// The kernel that takes each result from the plain convolution that has its phase.
    fn interleaving_kernel(&self, part_shape: &[Expr], result: &[Expr], span: Span) -> PrimFunc {
        let own = |(axis, extent): (usize, &Expr)| own_extent(extent, &format!("n{axis}"));
        let result = f32_buffer("interleaved", result.iter().enumerate().map(own).collect());
        let filters = self.weight.shape()[1] as i64;
        let mut places = vec![result.shape[0].clone()];
        let sides = part_shape.iter().skip(1).take(self.axes.len());
        places.extend(sides.map(|extent| own_extent(extent, "places")));
        let mut parts: Vec<Buffer> = Vec::new();
        for classes in self.combinations() {
            let channels = classes.iter().map(Class::len).product::<i64>() * filters;
            parts.push(f32_buffer(
                "phases",
                [&places[..], &[Expr::i64(channels)]].concat(),
            ));
        }
        let nest = stage(&result, span, |indices| {
            self.element(indices, 0, &parts, Expr::i64(0))
        });
        parts.push(result);
        kernel(parts, Vec::new(), [nest], span)
    }

    /// The result at `indices`. The axes before `axis` have left these `parts`, and give this `phase` within them.
    fn element(&self, indices: &[Expr], axis: usize, parts: &[Buffer], phase: Expr) -> Expr {
        let Some(along) = self.axes.get(axis) else {
            let place = |(axis, index): (&PhaseAxis, &Expr)| {
                (index + axis.cropped) / axis.stride - axis.skipped
            };
            let mut at = vec![indices[0].clone()];
            at.extend(self.axes.iter().zip(&indices[1..]).map(place));
            at.push(phase * self.weight.shape()[1] as i64 + &indices[axis + 1]);
            return parts[0].at(at);
        };
        let own = (&indices[axis + 1] + along.cropped) % along.stride;
        let classes = along.classes();
        let within = |position: usize| {
            let (class, share) = (&classes[position], parts.len() / classes.len());
            let phase = &phase * class.len() + &own - class.phases.start;
            self.element(
                indices,
                axis + 1,
                &parts[position * share..][..share],
                phase,
            )
        };
        match &classes[..] {
            [first, _] => {
                Expr::if_then_else(own.clone().lt(first.phases.end), within(0), within(1))
            }
            _ => within(0),
        }
    }
}
