//! `WinogradConvolution`: a 3×3 convolution as `Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A` on overlapping tiles of the image.
//!
//! A tile of 4×4 results takes 36 products for each pair of channels in place of 144, and one of 2×2 takes 16
//! in place of 36. The tiles in which that would spoil a result are [computed directly](guard).

mod guard;
mod pairs;
mod stages;
mod transform;

use tirlab_ir::graph::{Atom, Binding, CallTir, Type, Value};
use tirlab_ir::tir::Expr;
use tirlab_ir::{DType, Module, Tensor};
use tirlab_source::Result;

pub(super) use self::pairs::PairConvolution;
use self::stages::{Elements, Geometry};
use self::transform::{FOUR_BY_FOUR, TWO_BY_TWO, Transform};
use super::convolution::Convolution;
use super::rewriter::{Rewriter, rewrite_bindings};
use crate::autoschedule::panel_width;
use crate::fuse::{LONG_AXIS, likely_shape};
use crate::{Context, Machine};

/// Bytes of weights that arrive from memory in a cycle: 20 GB/s at 3.3 GHz. Transformed weights are larger, which
/// small images cannot repay.
const BYTES_PER_CYCLE: f64 = 6.0;
/// Cycles to transform one vector of one tile element: about six operations, and its trips through the cache.
const TRANSFORM_CYCLES: f64 = 9.0;
/// It must win clearly, since it costs memory, compile time and a little accuracy.
const REQUIRED_GAIN: f64 = 1.3;
/// A convolution of fewer cycles would have to run a hundred times to repay the kernels that it adds.
const SMALLEST_CYCLES: f64 = 200_000.0;
/// With fewer channels or filters, the transforms cannot fill the longest vectors.
const LEAST_CHANNELS: i64 = 16;
/// Vectors of filters below which the products wait for memory: the transformed image is over twice as large as the
/// image, and each of its elements serves just one multiply-add for each vector.
const LEAST_VECTORS: i64 = 2;
/// Keeps the cost model's products of sides far from overflow.
const LARGEST_SIDE: i64 = 1 << 20;

/// Rewrites the channels-last, unit-stride 3×3 convolutions by constant float32 weights that a cost model favours.
pub(super) fn use_winograd(module: &Module, context: &Context) -> Result<Module> {
    let applies = |value: &Value| value.as_op("nn.conv2d").is_some();
    rewrite_bindings(module, applies, |rewriter, binding| {
        let plan = Plan::of(binding, rewriter, context.machine);
        plan.map(|plan| plan.emit(rewriter)).transpose()
    })
}

struct Plan<'a> {
    image: &'a Atom,
    weight: &'a Atom,
    weight_value: &'a Tensor,
    panel_width: i64,
    /// In the caller's sizes.
    geometry: Geometry,
}

impl<'a> Plan<'a> {
    fn of(binding: &'a Binding, rewriter: &Rewriter, machine: Machine) -> Option<Plan<'a>> {
        let convolution = Convolution::of(&binding.value)?;
        let is_plain = convolution.has_layout("NHWC")
            && convolution.has_usual_weight()
            && convolution.groups() == Some(1)
            && convolution.is_one("strides")
            && convolution.is_one("dilation");
        let [image, weight] = &convolution.call.args[..] else {
            return None;
        };
        let weight_value = weight.as_tensor()?;
        let input = rewriter.f32_shape(image)?;
        let result = rewriter.f32_shape(&Atom::from(&binding.var))?;
        let [batch, height, width, channels] = <[Expr; 4]>::try_from(input).ok()?;
        let (channels, filters) = (channels.as_int()?, result.get(3)?.as_int()?);
        let padding: [i64; 4] = convolution.padding()?.try_into().ok()?;
        let sides = [height, width];
        if !is_plain
            || weight_value.shape() != [filters as usize, channels as usize, 3, 3]
            || weight_value.dtype() != DType::F32
            || channels.min(filters) < LEAST_CHANNELS
            || filters < LEAST_VECTORS * machine.lanes()
            || !guard::covers(&sides, padding)
        {
            return None;
        }
        let likely = likely_result(&result)?;
        let transform = cheapest_transform(
            &[&FOUR_BY_FOUR, &TWO_BY_TWO],
            1.0,
            likely,
            [channels, filters],
            machine,
        )?;
        if !guard::accepts_weight(weight_value) {
            return None;
        }
        let tiles = likely[0] * tile_count(likely, transform);
        let panel_width = panel_width(tiles, channels, filters, machine);
        let geometry = Geometry {
            transform,
            elements: Elements::Floats { panel_width },
            batch,
            sides,
            padding,
            channels,
            filters,
        };
        Some(Plan {
            image,
            weight,
            weight_value,
            panel_width,
            geometry,
        })
    }

    /// Emits all but the last call, which it gives.
    fn emit(&self, rewriter: &mut Rewriter) -> Result<Value> {
        let (geometry, span) = (&self.geometry, rewriter.builder.span());
        let (channels, filters) = (geometry.channels, geometry.filters);
        let mut emit = |name, kernel, args, shape| {
            let call = rewriter.call(name, kernel, args, shape);
            rewriter.builder.emit(call)
        };
        let image = || vec![self.image.clone()];
        let (kernel, shape) = (guard::energy_kernel(geometry, span), geometry.pixel_shape());
        let energies = emit("winograd_energy", kernel, image(), shape)?;
        let (kernel, shape) = (geometry.input_kernel(span), geometry.tiled_shape(channels));
        let tiles = emit("winograd_input", kernel, image(), shape)?;

        let rows = rewriter
            .builder
            .reshape(&tiles, geometry.matrix_shape(channels))?;
        let width = self.panel_width as usize;
        let weights = geometry.transform.weights(self.weight_value, width)?;
        let (kernel, shape) = (
            geometry.product_kernel(span),
            geometry.matrix_shape(filters),
        );
        let products = rewriter.call(
            "winograd_product",
            kernel,
            vec![rows, weights.into()],
            shape,
        );
        let products = rewriter.builder.emit(products)?;

        let [products, is_direct] = self.emit_guard(rewriter, energies, products)?;
        let products = rewriter
            .builder
            .reshape(&products, geometry.tiled_shape(filters))?;
        let (kernel, shape) = (geometry.output_kernel(span), geometry.result_shape());
        let args = vec![products, is_direct];
        Ok(rewriter.call("winograd_output", kernel, args, shape).into())
    }

    /// Gives the products, with direct results in place of some tiles, and which tiles those are.
    fn emit_guard(
        &self,
        rewriter: &mut Rewriter,
        energies: Atom,
        products: Atom,
    ) -> Result<[Atom; 2]> {
        let kernel = guard::guard_kernel(&self.geometry, rewriter.builder.span());
        let results = vec![
            rewriter.builder.type_of(&products),
            Type::tensor(self.geometry.grid_shape(), DType::BOOL),
        ];
        let args = vec![self.image.clone(), self.weight.clone(), energies, products];
        let call = CallTir {
            kernel: rewriter.add_kernel("winograd_guard", kernel),
            inplace: vec![Some(args.len() - 1), None],
            args,
            result: Type::Tuple(results),
        };
        let both = rewriter.builder.emit(call)?;
        Ok([
            rewriter.builder.field(&both, 0)?,
            rewriter.builder.field(&both, 1)?,
        ])
    }
}

/// The likely batch, height and width of a result, unless one is empty or huge.
fn likely_result(shape: &[Expr]) -> Option<[i64; 3]> {
    let by_place = likely_shape(shape);
    let mut likely = [by_place[0], by_place[1], by_place[2]];
    // A side such as `(h + 31) // 32` shows how deep in the network it is, and so that it is small.
    for side in [1, 2] {
        let sized = shape[side].rewrite(|part| Some(Expr::int(LONG_AXIS, part.as_var()?.dtype())));
        if let Some(size @ 1..) = tirlab_arith::simplify(&sized).as_int() {
            likely[side] = likely[side].min(size);
        }
    }
    let is_moderate = |size: &i64| (1..LARGEST_SIDE).contains(size);
    likely.iter().all(is_moderate).then_some(likely)
}

/// The tiles of one image.
fn tile_count([_, height, width]: [i64; 3], transform: &Transform) -> i64 {
    let along = |side: i64| (side - 1) / transform.step() + 1;
    along(height) * along(width)
}

/// `None` if a direct convolution is nearly as fast. `step_cost` is a product's time, in fused multiply-adds.
fn cheapest_transform(
    transforms: &[&'static Transform],
    step_cost: f64,
    result: [i64; 3],
    [channels, filters]: [i64; 2],
    machine: Machine,
) -> Option<&'static Transform> {
    let lanes = machine.lanes() as f64;
    let product_cycles = |places: i64, taps: i64| {
        let weights = (channels * filters * taps) as f64;
        let multiplying = places as f64 * step_cost / (machine.costs.ports * lanes);
        weights * (multiplying + size_of::<f32>() as f64 / BYTES_PER_CYCLE)
    };
    let priced = transforms.iter().map(|&transform| {
        let (tiles, taps) = (
            result[0] * tile_count(result, transform),
            transform.side().pow(2),
        );
        let vectors = tiles as f64 * (taps * (channels + filters)) as f64 / lanes;
        (
            transform,
            product_cycles(tiles, taps) + vectors * TRANSFORM_CYCLES,
        )
    });
    let (transform, cycles) = priced.min_by(|a, b| a.1.total_cmp(&b.1))?;
    let direct = product_cycles(result.iter().product(), 9);
    (direct > SMALLEST_CYCLES && direct > REQUIRED_GAIN * cycles).then_some(transform)
}
