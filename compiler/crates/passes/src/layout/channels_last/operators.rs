//! Which calls have a channels-last form, and what that is.

use tirlab_ir::graph::{Atom, Call, Value};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attr, DType};
use tirlab_ops::attribute;

use super::{Converter, permuted, to_channels_first, to_channels_last};
use crate::layout::convolution::{Convolution, channels_first, channels_last};
use crate::layout::transposed::Phases;

/// Multiplications below which a convolution takes a microsecond or two, and is not worth two transposes.
const SMALLEST_CONVERTED: i64 = 1 << 15;
/// What a symbolic extent counts as beside that.
const SYMBOLIC_EXTENT: i64 = 64;
/// The lanes of the shortest vector.
const SHORTEST_VECTOR: i64 = 4;

/// Operators that treat each element alone, broadcasting their operands.
#[rustfmt::skip]
const ELEMENTWISE: &[&str] = &[
    "abs", "add", "astype", "ceil", "clip", "cos", "divide", "equal", "erf", "exp", "floor", "greater",
    "greater_equal", "isnan", "less", "less_equal", "log", "maximum", "minimum", "multiply", "negative", "nn.gelu",
    "nn.gelu_tanh", "nn.leakyrelu", "nn.relu", "nn.relu6", "nn.selu", "nn.silu", "nn.softplus", "power", "round",
    "rsqrt", "sigmoid", "sign", "sin", "sqrt", "square", "subtract", "tanh", "where",
];

impl Converter {
    /// The call with its attributes changed for channels-last images, and how many of its first operands those are.
    ///
    /// `None` unless it is a convolution that gains by that, or takes an image that has a twin.
    pub(super) fn channels_last_form(
        &self,
        value: &Value,
        result: &[Expr],
    ) -> Option<(Call, usize)> {
        let Value::Call(call) = value else {
            return None;
        };
        let (name, rank) = (call.op.as_relax()?, result.len());
        let images = if ELEMENTWISE.contains(&name) {
            call.args.len()
        } else {
            1
        };
        let takes_twin = self.takes_twin(call.args.get(..images)?, rank)?;
        let mut call = Call::relax(name, call.args.clone(), call.attrs.clone());
        if let Some(convolution) = Convolution::of(value) {
            if !self.gains(convolution, result) {
                return None;
            }
            if !takes_twin && has_few_channels(convolution) {
                set_layout(&mut call, &["out_layout"], rank)?;
                return Some((call, 0));
            }
            set_layout(&mut call, &["data_layout", "out_layout"], rank)?;
        } else if !takes_twin {
            return None;
        } else if !ELEMENTWISE.contains(&name) {
            move_axes(&mut call, name, rank)?;
        }
        Some((call, images))
    }

    /// `None` if one of `images` has no known shape, or has a twin that would be broadcast to a higher `rank`.
    fn takes_twin(&self, images: &[Atom], rank: usize) -> Option<bool> {
        let mut leaves = Vec::new();
        for image in images {
            image.for_each_leaf(&mut |leaf| leaves.push(leaf));
        }
        let mut takes_twin = false;
        for leaf in leaves
            .into_iter()
            .filter(|leaf| !matches!(leaf, Atom::Prim(_)))
        {
            let (own_rank, has_twin) = (self.shape(leaf)?.len(), self.twin(leaf).is_some());
            if own_rank > rank || (has_twin && own_rank < rank) {
                return None;
            }
            takes_twin |= has_twin;
        }
        Some(takes_twin)
    }

    /// Whether the convolution is large, and has enough channels side by side to fill a vector.
    fn gains(&self, convolution: Convolution, result: &[Expr]) -> bool {
        let args = &convolution.call.args;
        let has_word_lanes = |arg: &Atom| {
            let ty = self.builder.type_of(arg);
            ty.as_tensor()
                .is_some_and(|tensor| matches!(tensor.dtype, DType::F32 | DType::I32))
        };
        let weight = args.get(1).and_then(|weight| self.shape(weight));
        let (Some(weight), Some(filters), Some(groups)) =
            (weight, result[1].as_int(), convolution.groups())
        else {
            return false;
        };
        let fills_vectors = if convolution.is_transposed {
            // Its phases become channels.
            let phases = Phases::of(convolution).map_or(0, |phases| phases.count());
            phases.saturating_mul(filters) >= SHORTEST_VECTOR
        } else {
            filters >= self.lanes && (groups == filters || filters / groups >= SHORTEST_VECTOR)
        };
        // The first axis of a transposed convolution's weight is summed over, and its second is in the result.
        let summed = weight.iter().enumerate();
        let summed = summed.filter(|(axis, _)| *axis != usize::from(convolution.is_transposed));
        let extents = result.iter().chain(summed.map(|(_, extent)| extent));
        let extents = extents.map(|extent| extent.as_int().unwrap_or(SYMBOLIC_EXTENT));
        let multiplications = extents.fold(1, i64::saturating_mul);
        args.iter().all(has_word_lanes) && fills_vectors && multiplications >= SMALLEST_CONVERTED
    }
}

/// Whether it is a plain convolution of a channels-first image, such as a photograph, whose channels fill no vector.
///
/// Tiles read the image one element at a time in either layout, and it is padded faster along its rows.
fn has_few_channels(convolution: Convolution) -> bool {
    let weight = convolution.call.args.get(1).and_then(Atom::as_tensor);
    let channels = weight.and_then(|weight| weight.shape().get(1));
    channels.is_some_and(|channels| (*channels as i64) < SHORTEST_VECTOR)
        && !convolution.is_transposed
        && convolution.groups() == Some(1)
        && convolution.has_usual_weight()
        && convolution.has_layout(&channels_first(convolution.rank))
}

/// Changes the attributes, or the operands, by which the operator `name` speaks of axes. `None` if it has no such form.
fn move_axes(call: &mut Call, name: &str, rank: usize) -> Option<()> {
    let positions = to_channels_first(rank);
    let moved = |axis: i64| positions[axis.rem_euclid(rank as i64) as usize] as i64;
    let is_pool = name.starts_with("nn.") && name.contains("_pool") && !name.contains("backward");
    match name {
        _ if is_pool && name.ends_with('d') => set_layout(call, &["layout", "out_layout"], rank)?,
        "image.resize2d" | "image.resize3d" => set_layout(call, &["layout"], rank)?,
        "mean" | "sum" | "max" | "min" => {
            let axes = attribute(call, "axis").as_ints()?;
            call.attrs
                .set("axis", Attr::ints(axes.into_iter().map(moved)));
        }
        "concat" if !matches!(call.args.first()?, Atom::Tuple(_)) => return None,
        "concat" | "split" | "nn.batch_norm" | "nn.prelu" | "quantize" | "dequantize"
        | "_resize_axis" => {
            let axis = attribute(call, "axis").as_int()?;
            call.attrs.set("axis", moved(axis));
        }
        "nn.pad" => {
            let widths = attribute(call, "pad_width").as_ints()?;
            let (pairs, []) = widths.as_chunks::<2>() else {
                return None;
            };
            if pairs.len() != rank {
                return None;
            }
            let pairs = permuted(pairs, &to_channels_last(rank));
            call.attrs.set("pad_width", Attr::ints(pairs.concat()));
        }
        "strided_slice" => {
            let Some(Atom::Tuple(axes)) = call.args.get_mut(1) else {
                return None;
            };
            for axis in axes {
                let Atom::Prim(number) = axis else {
                    return None;
                };
                *number = Expr::i64(moved(number.as_int()?));
            }
        }
        _ => return None,
    }
    Some(())
}

/// Makes each of the attributes `keys` channels-last. `None` if one is set, and not to channels-first.
fn set_layout(call: &mut Call, keys: &[&str], rank: usize) -> Option<()> {
    for key in keys {
        let layout = attribute(call, key).as_str();
        if layout.is_some_and(|layout| layout != channels_first(rank - 2)) {
            return None;
        }
        call.attrs.set(key, &*channels_last(rank - 2));
    }
    Some(())
}
