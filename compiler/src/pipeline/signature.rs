//! What an entry function takes and gives.

use tirlab_codegen::lower::written_params;
use tirlab_ir::graph::{Dims, TensorType, Type};
use tirlab_ir::tir::{Expr, Param, PrimFunc, Var};
use tirlab_ir::{DType, Func, Set, Tensor};
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

#[derive(Clone, Debug)]
pub(super) enum Role {
    Tensor,
    /// A buffer that a TIR function writes or ignores, which starts as zeros if no input is given.
    Buffer,
    /// A number. If it is a symbolic size, this is its expression.
    Scalar(Option<Expr>),
    /// A shape value with these extents.
    Shape(Dims),
}

/// One array that the entry takes. A shape value is a 1-D int64 array, and a scalar is 0-D.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Slot {
    /// A field of a tuple is `name.0`, `name.1` and so on.
    pub name: String,
    /// Its element type and shape.
    pub ty: TensorType,
    /// Where the parameter is declared.
    pub span: Span,
    pub(super) role: Role,
}

/// One array that the entry gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// The model's name for it, a TIR function's buffer, or else `output0`, `output1` and so on.
    pub name: String,
    /// Its element type and shape, as far as they are known before a run.
    pub ty: TensorType,
}

/// The arrays that an entry function takes and gives, in order, with tuples flattened.
#[derive(Clone, Debug)]
pub struct Signature {
    pub(super) slots: Vec<Slot>,
    outputs: Vec<Output>,
    pub(super) span: Span,
}

/// The `data` of each buffer that `kernel` loads from, directly or through a block's view.
fn read_buffers(kernel: &PrimFunc) -> Set<&Var> {
    let mut read = Set::default();
    kernel
        .body
        .walk_exprs(&mut |expr| read.extend(expr.as_load().map(|(buffer, _)| &buffer.data)));
    kernel.body.walk(&mut |stmt| {
        let views = stmt.as_block().into_iter().flat_map(|block| &block.matches);
        read.extend(views.map(|view| &view.source.buffer.data));
    });
    read
}

/// The array that stands for a value of type `leaf`, if one can.
fn array_type(leaf: &Type) -> Option<TensorType> {
    match leaf {
        Type::Tensor(tensor) => Some(tensor.clone()),
        Type::Prim(dtype) => Some(TensorType::new(Dims::Known(Vec::new()), *dtype)),
        Type::Shape(dims) => {
            let length = match dims.rank() {
                Some(rank) => Dims::Known(vec![Expr::i64(rank as i64)]),
                None => Dims::Rank(1),
            };
            Some(TensorType::new(length, DType::I64))
        }
        _ => None,
    }
}

fn outputs(function: &Func) -> Vec<Output> {
    match function {
        Func::Graph(function) => {
            let result = function
                .types
                .of(&function.body.result)
                .unwrap_or(Type::Any);
            let output = |(index, leaf)| Output {
                name: function.result_name(index),
                ty: array_type(leaf).unwrap_or_else(|| TensorType::new(Dims::Unknown, DType::VOID)),
            };
            result
                .leaves()
                .into_iter()
                .enumerate()
                .map(output)
                .collect()
        }
        Func::Prim(kernel) => kernel
            .buffers()
            .map(|buffer| Output {
                name: buffer.name.to_string(),
                ty: TensorType::new(Dims::Known(buffer.shape.clone()), buffer.dtype),
            })
            .collect(),
    }
}

impl Signature {
    /// Fails if a parameter cannot be passed as arrays.
    pub fn of(function: &Func) -> Result<Signature> {
        let mut signature = Signature {
            slots: Vec::new(),
            outputs: outputs(function),
            span: function.span(),
        };
        match function {
            Func::Graph(function) => {
                for param in &function.params {
                    signature.add_leaves(
                        param.var.name().to_string(),
                        function.param_type(param).unwrap_or(&Type::Any),
                        param.span,
                    )?;
                }
            }
            Func::Prim(function) => {
                let read = read_buffers(function);
                for (param, is_written) in function.params.iter().zip(written_params(function)) {
                    let is_read = param
                        .as_buffer()
                        .is_some_and(|buffer| read.contains(&buffer.data));
                    signature.add_param(param, is_read && !is_written)?;
                }
            }
        }
        Ok(signature)
    }

    /// What the function takes.
    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    /// What it gives.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    fn add(
        &mut self,
        name: String,
        dims: Dims,
        dtype: DType,
        span: Span,
        role: Role,
    ) -> Result<()> {
        let span = span.or(self.span);
        if !dtype.is_runnable() && !dtype.is_void() {
            unsupported!(span, "passing `{name}`, of type {dtype},");
        }
        self.slots.push(Slot {
            name,
            ty: TensorType::new(dims, dtype),
            span,
            role,
        });
        Ok(())
    }

    fn add_param(&mut self, param: &Param, is_only_read: bool) -> Result<()> {
        let name = param.name().to_string();
        match param {
            Param::Buffer(buffer) => self.add(
                name,
                Dims::Known(buffer.shape.clone()),
                buffer.dtype,
                buffer.span,
                if is_only_read {
                    Role::Tensor
                } else {
                    Role::Buffer
                },
            ),
            Param::Scalar(var) => self.add(
                name,
                Dims::Known(Vec::new()),
                var.dtype(),
                Span::NONE,
                Role::Scalar(Some(var.expr())),
            ),
        }
    }

    fn add_leaves(&mut self, name: String, ty: &Type, span: Span) -> Result<()> {
        if let Type::Tuple(fields) = ty {
            for (index, field) in fields.iter().enumerate() {
                self.add_leaves(format!("{name}.{index}"), field, span)?;
            }
            return Ok(());
        }
        let Some(array) = array_type(ty) else {
            unsupported!(
                span.or(self.span),
                "passing `{name}`, of type {ty}, from outside"
            );
        };
        let role = match ty {
            Type::Prim(_) => Role::Scalar(None),
            Type::Shape(dims) => Role::Shape(dims.clone()),
            _ => Role::Tensor,
        };
        self.add(name, array.dims, array.dtype, span, role)
    }

    /// Checks the count, and each input's dtype, rank and literal extents. Running checks the symbolic ones.
    pub(crate) fn check(&self, inputs: &[Tensor]) -> Result<()> {
        if inputs.len() != self.slots.len() {
            bail!(
                self.span,
                "the function takes {} inputs, got {}",
                self.slots.len(),
                inputs.len()
            );
        }
        self.slots
            .iter()
            .zip(inputs)
            .try_for_each(|(slot, input)| slot.check(input))
    }
}

impl Slot {
    /// The Python expression that hands the NumPy `array` to TVM for this slot.
    pub(crate) fn tvm_argument(&self, array: &str) -> String {
        match self.role {
            Role::Tensor | Role::Buffer => format!("tvm.runtime.tensor({array})"),
            Role::Scalar(_) => format!("{array}.item()"),
            Role::Shape(_) => format!("tvm.runtime.ShapeTuple({array}.tolist())"),
        }
    }

    pub(super) fn check(&self, input: &Tensor) -> Result<()> {
        let mismatch = || {
            let message = format!(
                "the input for `{}` is {}, but the function takes {}",
                self.name,
                TensorType::of(input),
                self.ty
            );
            Diagnostic::invalid(self.span, message)
        };
        if input.dtype() != self.ty.dtype && !self.ty.dtype.is_void() {
            return Err(
                mismatch().with_help(format!("convert it with `.astype(\"{}\")`", self.ty.dtype))
            );
        }
        let mut extents = self
            .ty
            .dims
            .known()
            .unwrap_or_default()
            .iter()
            .zip(input.shape());
        let fits = extents
            .all(|(extent, given)| extent.as_int().is_none_or(|extent| extent == *given as i64));
        if fits
            && self
                .ty
                .dims
                .rank()
                .is_none_or(|rank| rank == input.shape().len())
        {
            Ok(())
        } else {
            Err(mismatch())
        }
    }
}
