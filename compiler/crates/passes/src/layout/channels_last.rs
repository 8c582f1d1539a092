//! `ConvertLayout`: NCHW to NHWC, where a convolution is a matrix product whose vectors run along channels.

use std::mem::take;

use crate::Context;
use tirlab_ir::graph::{Atom, Binding, Call, Function, Type, Value, Var};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attr, Attrs, DType, Map, Module};
use tirlab_ops::{Builder, attribute};
use tirlab_source::Result;

const TO_CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];
const TO_CHANNELS_FIRST: [usize; 4] = [0, 3, 1, 2];
/// Multiplications below which a convolution is not worth two transposes.
const SMALLEST_CONVERTED: i64 = 1 << 15;

/// Operators that treat each element alone, broadcasting their operands.
const ELEMENTWISE: &[&str] = &[
    "abs",
    "add",
    "astype",
    "clip",
    "divide",
    "erf",
    "exp",
    "log",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "nn.gelu",
    "nn.gelu_tanh",
    "nn.leakyrelu",
    "nn.relu",
    "nn.relu6",
    "nn.selu",
    "nn.silu",
    "nn.softplus",
    "power",
    "rsqrt",
    "sigmoid",
    "sqrt",
    "square",
    "subtract",
    "tanh",
    "greater",
    "less",
    "where",
];

/// Converts each convolution that gains by it. The layout then spreads through the operators that follow,
/// and is undone only where some other operator, or the caller, needs the value.
pub(super) fn convert_layout(
    function: &Function,
    _: &Module,
    context: &Context,
) -> Result<Option<Function>> {
    if function
        .body
        .bindings
        .iter()
        .all(|binding| binding.value.as_op("nn.conv2d").is_none())
    {
        return Ok(None);
    }
    let mut function = function.clone();
    let mut converter = Converter {
        builder: Builder::new(take(&mut function.types)),
        lanes: context.machine.least_lanes(),
        twins: Map::default(),
        owed: Map::default(),
    };
    for binding in take(&mut function.body.bindings) {
        converter.builder.in_place_of(&binding);
        if converter.defers(&binding) {
            converter.owed.insert(binding.var.clone(), binding);
            continue;
        }
        match converter.converted(&binding)? {
            Some(twin) => {
                converter.twins.insert(binding.var.clone(), twin);
                converter.owed.insert(binding.var.clone(), binding);
            }
            None => {
                let mut used = Vec::new();
                binding.value.for_each_atom(&mut |atom| used.push(atom));
                converter.restore(&used)?;
                converter.builder.bindings.push(binding);
            }
        }
    }
    let mut results = Vec::new();
    function
        .body
        .result
        .for_each_leaf(&mut |atom| results.push(atom));
    converter.restore(&results)?;
    converter
        .owed
        .keys()
        .for_each(|var| converter.builder.types.erase(var));
    (function.body.bindings, function.types) =
        (converter.builder.bindings, converter.builder.types);
    Ok((!converter.twins.is_empty()).then_some(function))
}

struct Converter {
    builder: Builder,
    lanes: i64,
    /// The channels-last form of each converted variable.
    twins: Map<Var, Atom>,
    /// The converted and deferred bindings whose own variable nothing has needed yet.
    owed: Map<Var, Binding>,
}

impl Converter {
    /// A batch normalisation gives a tuple, so it is converted where its first field is taken.
    fn defers(&self, binding: &Binding) -> bool {
        let image = binding
            .value
            .as_op("nn.batch_norm")
            .and_then(|call| call.args.first()?.as_var());
        image.is_some_and(|image| self.twins.contains_key(image))
    }

    /// Emits the binding's channels-last form, if it should have one.
    fn converted(&mut self, binding: &Binding) -> Result<Option<Atom>> {
        let call = match &binding.value {
            Value::Call(call) => call.clone(),
            Value::GetItem(Atom::Var(tuple), 0) => {
                match self.owed.get(tuple).map(|deferred| &deferred.value) {
                    Some(Value::Call(call)) => call.clone(),
                    _ => return Ok(None),
                }
            }
            _ => return Ok(None),
        };
        let call = &call;
        let result = self
            .shape(&Atom::from(&binding.var))
            .filter(|shape| shape.len() == 4);
        let (Some(name), Some(result), Some(first)) =
            (call.op.as_relax(), result, call.args.first())
        else {
            return Ok(None);
        };
        let (mut follows, mut is_known) = (false, true);
        Atom::Tuple(call.args.clone()).for_each_leaf(&mut |atom| {
            follows |= atom
                .as_var()
                .is_some_and(|var| self.twins.contains_key(var));
            is_known &= matches!(atom, Atom::Prim(_)) || self.shape(atom).is_some();
        });
        let is_nchw = |key: &str| {
            attribute(call, key)
                .as_str()
                .is_none_or(|layout| layout == "NCHW")
        };
        let new_axis =
            |axis: &Attr| Some(TO_CHANNELS_FIRST[axis.as_int()?.rem_euclid(4) as usize] as i64);
        let mut attrs = call.attrs.clone();
        let mut images = 1;
        match name {
            _ if !is_known => return Ok(None),
            "nn.conv2d"
                if is_nchw("data_layout") && is_nchw("out_layout") && self.gains(call, &result) =>
            {
                attrs = attrs.with("data_layout", "NHWC").with("out_layout", "NHWC");
            }
            _ if !follows => return Ok(None),
            "nn.max_pool2d" | "nn.avg_pool2d" | "nn.adaptive_avg_pool2d"
                if is_nchw("layout") && is_nchw("out_layout") =>
            {
                attrs = attrs.with("layout", "NHWC").with("out_layout", "NHWC");
            }
            "mean" | "sum" | "max" | "min" => {
                let axes = attribute(call, "axis")
                    .as_list()
                    .and_then(|axes| axes.iter().map(new_axis).collect());
                let Some(axes): Option<Vec<i64>> = axes else {
                    return Ok(None);
                };
                attrs.set("axis", axes);
            }
            "concat" | "nn.batch_norm" if name != "concat" || matches!(first, Atom::Tuple(_)) => {
                let Some(axis) = new_axis(attribute(call, "axis")) else {
                    return Ok(None);
                };
                attrs.set("axis", axis);
            }
            _ if ELEMENTWISE.contains(&name) => images = call.args.len(),
            _ => return Ok(None),
        }
        let mut args = call.args.clone();
        for arg in &mut args[..images] {
            *arg = self.channels_last(arg)?;
        }
        self.restore(&call.args[images..].iter().collect::<Vec<_>>())?;
        self.builder.in_place_of(binding);
        let twin = Var::new(format!("{}_nhwc", binding.var.name()));
        let mut value = Value::from(Call::relax(name, args, attrs));
        if name == "nn.batch_norm" {
            value = Value::GetItem(self.builder.emit(value)?, 0);
        }
        self.builder.bind(twin, value).map(Some)
    }

    /// Whether the convolution is large, and has enough channels side by side to fill a vector.
    fn gains(&self, call: &Call, result: &[Expr]) -> bool {
        let is_f32 = |arg: &Atom| {
            self.builder
                .type_of(arg)
                .as_tensor()
                .is_some_and(|ty| ty.dtype == DType::F32)
        };
        let weight = call
            .args
            .get(1)
            .and_then(|weight| self.shape(weight))
            .unwrap_or_default();
        let likely = |extent: &Expr| extent.as_int().unwrap_or(64);
        let work = result
            .iter()
            .chain(weight.iter().skip(1))
            .map(likely)
            .fold(1, i64::saturating_mul);
        let (Some(channels), Some(groups @ 1..)) =
            (result[1].as_int(), attribute(call, "groups").as_int())
        else {
            return false;
        };
        let fills_vectors =
            groups == 1 || groups == channels || (channels / groups) % self.lanes == 0;
        call.args.iter().all(is_f32)
            && channels >= self.lanes
            && fills_vectors
            && work >= SMALLEST_CONVERTED
    }

    fn shape(&self, atom: &Atom) -> Option<Vec<Expr>> {
        match self.builder.type_of(atom) {
            Type::Tensor(tensor) => tensor.dims.known().map(<[Expr]>::to_vec),
            _ => None,
        }
    }

    /// Each use gets a transpose of its own, which fusion then folds into that use.
    fn channels_last(&mut self, atom: &Atom) -> Result<Atom> {
        if let Atom::Tuple(fields) = atom {
            return fields
                .iter()
                .map(|field| self.channels_last(field))
                .collect::<Result<_>>()
                .map(Atom::Tuple);
        }
        if let Some(twin) = atom.as_var().and_then(|var| self.twins.get(var)) {
            return Ok(twin.clone());
        }
        let Some(shape) = self.shape(atom).filter(|shape| !shape.is_empty()) else {
            return Ok(atom.clone());
        };
        let padded = [vec![Expr::i64(1); 4 - shape.len().min(4)], shape.clone()].concat();
        if let Some(shape) = as_reshape(&padded, TO_CHANNELS_LAST) {
            return self.reshaped(atom, shape);
        }
        let image = if shape.len() < 4 {
            self.reshaped(atom, padded)?
        } else {
            atom.clone()
        };
        self.builder.emit(transpose(image, TO_CHANNELS_LAST))
    }

    fn reshaped(&mut self, atom: &Atom, shape: Vec<Expr>) -> Result<Atom> {
        let literal = shape
            .iter()
            .map(|extent| usize::try_from(extent.as_int()?).ok())
            .collect();
        match (atom.as_tensor(), literal) {
            (Some(constant), Some(literal)) => constant.reshaped(literal).map(Atom::from),
            _ => self.builder.call("reshape", &[atom, &Atom::Shape(shape)]),
        }
    }

    /// Binds those of `atoms` that so far exist only channels-last.
    fn restore(&mut self, atoms: &[&Atom]) -> Result<()> {
        for var in atoms.iter().filter_map(|atom| atom.as_var()) {
            let Some(binding) = self.owed.remove(var) else {
                continue;
            };
            let Some(twin) = self.twins.get(var).cloned() else {
                self.restore(&binding.value.operands().collect::<Vec<_>>())?;
                self.builder.bindings.push(binding);
                continue;
            };
            let call = match self
                .shape(&twin)
                .and_then(|shape| as_reshape(&shape, TO_CHANNELS_FIRST))
            {
                Some(shape) => Call::relax("reshape", vec![twin, Atom::Shape(shape)], Attrs::new()),
                None => transpose(twin, TO_CHANNELS_FIRST),
            };
            self.builder.at(binding.span);
            self.builder.bind(binding.var, call)?;
        }
        Ok(())
    }
}

fn transpose(image: Atom, axes: [usize; 4]) -> Call {
    Call::relax(
        "permute_dims",
        vec![image],
        Attrs::new().with("axes", Attr::ints(axes.map(|axis| axis as i64))),
    )
}

/// The permuted shape, if permuting moves no element.
fn as_reshape(shape: &[Expr], axes: [usize; 4]) -> Option<Vec<Expr>> {
    let keeps_order = axes
        .iter()
        .filter(|axis| !shape[**axis].is_int(1))
        .is_sorted();
    (keeps_order && shape.iter().all(|extent| !extent.is_int(0)))
        .then(|| axes.map(|axis| shape[axis].clone()).to_vec())
}
