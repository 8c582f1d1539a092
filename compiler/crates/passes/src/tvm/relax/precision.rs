//! `ToMixedPrecision`: contractions take float16, what follows them stays in float16, and the rest is cast back.

use tirlab_ir::graph::{Annotations, Atom, Binding, Body, Call, Function, Type, Value, Var};
use tirlab_ir::{Attrs, DType, Map, Module, Set};
use tirlab_ops::Builder;
use tirlab_source::{Result, Span, bail};

use super::rewrite::{block_locals, in_dataflow, retyped, share_block, used_vars, vars_in};
use crate::Context;
use crate::arguments::Arguments;
use crate::graph::replace_vars;
use crate::pass::map_functions;

/// Operators whose operands are always cast to float16.
const ALWAYS: &str = "matmul outer nn.attention nn.attention_bias nn.attention_var_len nn.conv1d nn.conv2d nn.conv3d \
    nn.conv1d_transpose nn.conv2d_transpose nn.conv3d_transpose";

/// Operators that work in float16 if all of their operands already are.
const FOLLOWING: &str = "abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh erf exp floor isfinite isinf isnan \
    log logical_not negative round rsqrt sigmoid sign sin sinh square sqrt tan tanh trunc \
    add atan2 divide floor_divide floor_mod log_add_exp maximum minimum mod multiply power subtract \
    equal greater greater_equal less less_equal not_equal ewise_fma \
    astype broadcast_to concat dynamic_strided_slice expand_dims flatten full full_like layout_transform meshgrid \
    permute_dims reshape split squeeze stack strided_slice \
    image.affine_grid image.grid_sample image.resize2d image.resize3d vision.roi_align vision.roi_pool \
    nn.adaptive_avg_pool1d nn.adaptive_avg_pool2d nn.adaptive_avg_pool3d nn.avg_pool1d nn.avg_pool2d nn.avg_pool3d \
    nn.max_pool1d nn.max_pool2d nn.max_pool3d nn.batch_flatten nn.dropout nn.gelu nn.gelu_tanh nn.group_norm \
    nn.instance_norm nn.layer_norm nn.relu nn.rms_norm nn.selu nn.silu";

/// The largest finite float16.
const HALF_MAX: f64 = 65504.0;

fn is_among(call: &Call, names: &str) -> bool {
    names
        .split_whitespace()
        .any(|name| call.op.as_relax() == Some(name))
}

pub(super) fn to_mixed_precision(
    module: &Module,
    arguments: &Arguments,
    context: &Context,
) -> Result<Module> {
    let Some(accumulator) = arguments
        .get("out_dtype")
        .as_dtype()
        .filter(|dtype| dtype.is_float())
    else {
        bail!(
            Span::NONE,
            "`out_dtype` of ToMixedPrecision must be a floating-point type"
        );
    };
    let half_inputs = arguments.names("fp16_input_names");
    let result = map_functions(module, |function| {
        let mut result = function.clone();
        let mut caster = Caster {
            builder: Builder::new(function.types.clone()),
            original: &function.types,
            only_half: used_only_as_half(function),
            current: Map::default(),
            accumulator,
            changed: false,
        };
        for param in result
            .params
            .iter_mut()
            .filter(|param| half_inputs.contains(param.var.name()))
        {
            if let Some(Type::Tensor(tensor)) = &mut param.declared {
                tensor.dtype = DType::F16;
                caster
                    .builder
                    .types
                    .set(param.var.clone(), Type::Tensor(tensor.clone()));
                caster.changed = true;
            }
        }
        let params: Vec<Var> = function
            .params
            .iter()
            .map(|param| param.var.clone())
            .collect();
        caster.body(&mut result.body, &params)?;
        result.types = caster.builder.types;
        Ok(if caster.changed { Some(result) } else { None })
    })?;
    retyped(module, result, context)
}

/// The tensors that nothing but contractions use, directly or through tuples. Each is cast once, where it is made.
fn used_only_as_half(function: &Function) -> Set<Var> {
    let mut bindings = Vec::new();
    function.body.walk(&mut |binding| bindings.push(binding));
    let (mut half, mut full) = (
        Set::default(),
        Set::from_iter(vars_in(&function.body.result)),
    );
    for binding in bindings.into_iter().rev() {
        let wants_half = match &binding.value {
            _ if !in_dataflow(binding) => false,
            Value::Call(call) => is_among(call, ALWAYS),
            Value::Atom(Atom::Tuple(_)) => {
                half.contains(&binding.var) && !full.contains(&binding.var)
            }
            Value::GetItem(..) if !full.contains(&binding.var) => continue,
            _ => false,
        };
        if wants_half {
            half.extend(used_vars(&binding.value));
        } else {
            full.extend(used_vars(&binding.value));
        }
    }
    half.difference(&full).map(|var| (*var).clone()).collect()
}

struct Caster<'a> {
    builder: Builder,
    original: &'a Annotations,
    only_half: Set<Var>,
    /// The float16 copies that stand for variables in this block.
    current: Map<Var, Atom>,
    accumulator: DType,
    changed: bool,
}

impl Caster<'_> {
    fn body(&mut self, body: &mut Body, params: &[Var]) -> Result<()> {
        let (locals, outer) = (
            block_locals(body),
            std::mem::take(&mut self.builder.bindings),
        );
        for block in std::mem::take(&mut body.bindings).chunk_by(share_block) {
            let is_dataflow = in_dataflow(&block[0]);
            if is_dataflow {
                self.builder.in_place_of(&block[0]);
                let used: Set<&Var> = block
                    .iter()
                    .flat_map(|binding| used_vars(&binding.value))
                    .collect();
                for param in params.iter().filter(|param| used.contains(param)) {
                    self.copy_if_only_half(param)?;
                }
            }
            for binding in block {
                self.binding(binding.clone(), locals.contains(&binding.var), params)?;
            }
            self.current.clear();
        }
        body.bindings = std::mem::replace(&mut self.builder.bindings, outer);
        Ok(())
    }

    fn copy_if_only_half(&mut self, var: &Var) -> Result<()> {
        if self.only_half.contains(var) {
            let copy = self.cast_all(&var.into(), DType::F16)?;
            self.current.insert(var.clone(), copy);
        }
        Ok(())
    }

    fn binding(&mut self, mut binding: Binding, is_local: bool, params: &[Var]) -> Result<()> {
        self.builder.in_place_of(&binding);
        let (var, is_dataflow) = (binding.var.clone(), in_dataflow(&binding));
        if !self.retype(&mut binding.value, is_dataflow)? {
            if let Value::If {
                then, otherwise, ..
            } = &mut binding.value
            {
                self.body(then, params)?;
                self.body(otherwise, params)?;
            }
            self.builder.bindings.push(binding);
        } else {
            let is_contraction =
                matches!(&binding.value, Value::Call(call) if is_among(call, ALWAYS));
            let made = self.builder.emit(binding.value)?;
            let result = match self.original.get(&var) {
                Some(ty) if !is_local => self.cast_like(&made, ty)?,
                _ if is_contraction => self.cast_all(&made, DType::F16)?,
                _ => made,
            };
            // The last step takes the variable's name.
            let last = self
                .builder
                .bindings
                .pop_if(|last| result.as_var() == Some(&last.var));
            self.builder.bind(
                var.clone(),
                last.map_or(Value::Atom(result), |last| last.value),
            )?;
        }
        if is_dataflow {
            self.copy_if_only_half(&var)?;
        }
        Ok(())
    }

    /// Casts the operands, and says whether the value's own type may have changed.
    fn retype(&mut self, value: &mut Value, is_dataflow: bool) -> Result<bool> {
        let originals: Vec<Option<Type>> = value
            .operands()
            .map(|operand| self.original.of(operand))
            .collect();
        value
            .operands_mut()
            .for_each(|operand| replace_vars(operand, &self.current));
        match value {
            Value::Call(call) if is_dataflow && call.op.as_relax() == Some("wrap_param") => {
                *value = Value::Atom(call.args[0].clone());
                self.changed = true;
            }
            Value::Call(call)
                if is_dataflow && (is_among(call, ALWAYS) || is_among(call, FOLLOWING)) =>
            {
                let is_contraction = is_among(call, ALWAYS);
                let is_half = is_contraction || call.args.iter().all(|arg| self.fits_half(arg));
                for arg in &mut call.args {
                    *arg = self.cast_all(arg, if is_half { DType::F16 } else { DType::F32 })?;
                }
                let takes_half = self
                    .builder
                    .type_of(&call.args[0])
                    .as_tensor()
                    .is_some_and(|tensor| tensor.dtype == DType::F16);
                let accumulates =
                    call.op.as_relax() == Some("matmul") || call.op.name.starts_with("nn.conv");
                if accumulates && takes_half {
                    call.attrs.set("out_dtype", self.accumulator);
                    self.changed = true;
                }
            }
            Value::Atom(Atom::Tuple(_)) | Value::GetItem(..) if is_dataflow => {}
            _ => {
                for (operand, ty) in value.operands_mut().zip(originals) {
                    *operand = self.cast_like(operand, &ty.unwrap_or(Type::Any))?;
                }
                self.restore_captures(value)?;
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A closure sees what it captures in its original type.
    fn restore_captures(&mut self, value: &mut Value) -> Result<()> {
        let mut restored = Map::default();
        if matches!(value, Value::Closure(_)) {
            for var in used_vars(value) {
                if let Some(ty) = self.original.get(var) {
                    restored.insert(var.clone(), self.cast_like(&var.into(), ty)?);
                }
            }
            value.for_each_atom_mut(&mut |atom| replace_vars(atom, &restored));
        }
        Ok(())
    }

    fn fits_half(&self, atom: &Atom) -> bool {
        match atom {
            Atom::Tuple(fields) => fields.iter().all(|field| self.fits_half(field)),
            Atom::Constant(constant) if let Some(tensor) = constant.value() => !tensor
                .scalars()
                .any(|value| value.to_f64(tensor.dtype()).abs() > HALF_MAX),
            _ => match self.builder.type_of(atom) {
                Type::Tensor(tensor) => tensor.dtype == DType::F16,
                ty => ty.leaves().iter().all(|leaf| leaf.as_tensor().is_none()),
            },
        }
    }

    fn cast_all(&mut self, atom: &Atom, dtype: DType) -> Result<Atom> {
        fn with_dtype(ty: &Type, dtype: DType) -> Type {
            match ty {
                Type::Tuple(fields) => Type::Tuple(
                    fields
                        .iter()
                        .map(|field| with_dtype(field, dtype))
                        .collect(),
                ),
                Type::Tensor(tensor) => {
                    tirlab_ir::graph::TensorType::new(tensor.dims.clone(), dtype).into()
                }
                other => other.clone(),
            }
        }
        self.cast_like(atom, &with_dtype(&self.builder.type_of(atom), dtype))
    }

    /// Gives each float16 or float32 tensor in `atom` the element type that it has in `wanted`.
    fn cast_like(&mut self, atom: &Atom, wanted: &Type) -> Result<Atom> {
        let dtypes = |ty: &Type| {
            ty.leaves()
                .iter()
                .map(|leaf| Some(leaf.as_tensor()?.dtype))
                .collect::<Vec<_>>()
        };
        let given = self.builder.type_of(atom);
        if dtypes(&given) == dtypes(wanted) {
            return Ok(atom.clone());
        }
        match (&given, wanted) {
            (Type::Tensor(from), Type::Tensor(to))
                if [DType::F16, DType::F32].contains(&from.dtype) =>
            {
                self.changed = true;
                self.builder.op(
                    "astype",
                    [atom.clone()],
                    Attrs::new().with("dtype", to.dtype),
                )
            }
            (Type::Tuple(_), Type::Tuple(fields)) => {
                let mut cast = Vec::new();
                for (index, ty) in fields.iter().enumerate() {
                    let field = self.builder.field(atom, index)?;
                    cast.push(self.cast_like(&field, ty)?);
                }
                Ok(Atom::Tuple(cast))
            }
            _ => Ok(atom.clone()),
        }
    }
}
