//! One node as its importer sees it: inputs, attributes, and a way to emit Relax.

use tirlab_infer::relation::same_extent;
use tirlab_ir::graph::{Atom, Dims, Type, Value};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attr, Attrs, DType, Scalar, Tensor};
use tirlab_ops::Builder;
use tirlab_source::{Diagnostic, Result, Span, limits, unsupported};

use super::emitter::{Emitter, InputSet};
use super::sizes::Sizes;
use super::{listing, proto};

/// Emits a Relax operator: `op!(node, "sum", x; axis = 1)`.
macro_rules! op {
    ($node:expr, $name:expr $(, $arg:expr)* $(; $($key:ident = $value:expr),*)?) => {
        $node.emit(
            $name,
            vec![$(Atom::clone(&$arg)),*],
            tirlab_ir::Attrs::new()$($(.with(stringify!($key), $value))*)?,
        )?
    };
}
pub(super) use op;

/// What the importer knows of a value.
#[derive(Clone)]
pub(super) enum Known {
    Atom(Atom),
    /// A few integers, some of them symbolic. They become a tensor only if a node needs one.
    Sizes(Sizes),
    /// A weight of 4-bit integers, held one to a byte. It may only be dequantized, since any other
    /// operator would give it the range of a byte.
    Nibbles(Tensor),
}

impl Known {
    pub(super) fn sizes(&self) -> Option<Sizes> {
        match self {
            Known::Atom(atom) => Sizes::of(atom.as_tensor()?),
            Known::Sizes(sizes) => Some(sizes.clone()),
            Known::Nibbles(_) => None,
        }
    }

    pub(super) fn atom(&self, builder: &mut Builder) -> Result<Atom> {
        let sizes = match self {
            Known::Atom(atom) => return Ok(atom.clone()),
            Known::Sizes(sizes) => sizes,
            Known::Nibbles(_) => {
                unsupported!(
                    builder.span(),
                    "using 4-bit integers, other than to dequantize them,"
                )
            }
        };
        // TVM's `full` takes no scalar value, so the way to a tensor is through a shape.
        let items = sizes.items.iter().map(|item| item.clone().cast(DType::I64));
        let vector = builder.call("shape_to_tensor", &[&Atom::Shape(items.collect())])?;
        let tensor = builder.reshape(&vector, literal_shape(&sizes.shape))?;
        if sizes.dtype == DType::I64 {
            return Ok(tensor);
        }
        builder.op("astype", [tensor], Attrs::new().with("dtype", sizes.dtype))
    }
}

#[derive(Clone)]
pub(super) struct Node<'a> {
    pub(super) proto: &'a proto::Node,
    pub(super) inputs: Vec<Known>,
    /// For each input, the model's inputs that it is computed from.
    pub(super) sources: Vec<InputSet>,
    /// With references to a function's attributes resolved.
    pub(super) attributes: Vec<(&'a str, &'a proto::Attribute)>,
    /// The version of the default operator set.
    pub(super) opset: i64,
    pub(super) span: Span,
    pub(super) emitter: &'a Emitter<'a>,
}

/// Errors, and standing in for another operator.
impl<'a> Node<'a> {
    pub(super) fn kind(&self) -> &'a str {
        &self.proto.op_type
    }

    /// The message goes on from the operator's name.
    pub(super) fn error(&self, message: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::invalid(
            self.span,
            format!("`{}` {message}", listing::name(self.kind())),
        )
    }

    pub(super) fn unsupported(&self, what: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::unsupported(
            self.span,
            format!("`{}` with {what}", listing::name(self.kind())),
        )
    }

    /// Fails if the node has one of these inputs, or one of these attributes with a value other than 0.
    pub(super) fn refuse(
        &self,
        inputs: impl IntoIterator<Item = usize>,
        flags: &[&str],
    ) -> Result<()> {
        if let Some(index) = inputs.into_iter().find(|index| self.has(*index)) {
            return Err(self.unsupported(format_args!("an input at position {index}")));
        }
        match flags.iter().find(|key| self.flag(key, false)) {
            Some(key) => Err(self.unsupported(format_args!("`{key}`"))),
            None => Ok(()),
        }
    }

    pub(super) fn with_inputs(&self, inputs: Vec<Known>) -> Node<'a> {
        Node {
            inputs,
            ..self.clone()
        }
    }

    pub(super) fn with_tensors(&self, inputs: impl IntoIterator<Item = Atom>) -> Node<'a> {
        self.with_inputs(inputs.into_iter().map(Known::Atom).collect())
    }

    /// The same node with its float16 and bfloat16 inputs as float32.
    pub(super) fn widened(&self) -> Result<Node<'a>> {
        let widen = |input: &Known| match input {
            Known::Atom(atom) if *atom != Atom::None => self.widen(atom).map(Known::Atom),
            other => Ok(other.clone()),
        };
        Ok(self.with_inputs(self.inputs.iter().map(widen).collect::<Result<_>>()?))
    }
}

/// Emitting operators.
impl Node<'_> {
    pub(super) fn emit(&self, name: &str, args: Vec<Atom>, attrs: Attrs) -> Result<Atom> {
        self.emitter.builder.borrow_mut().op(name, args, attrs)
    }

    pub(super) fn field(&self, tuple: &Atom, index: usize) -> Result<Atom> {
        self.emitter.builder.borrow_mut().field(tuple, index)
    }

    pub(super) fn type_of(&self, x: &Atom) -> Result<(Vec<Expr>, DType)> {
        let ty = self.emitter.builder.borrow().type_of(x);
        let parts = ty
            .as_tensor()
            .and_then(|tensor| Some((tensor.dims.known()?.to_vec(), tensor.dtype)));
        parts.ok_or_else(|| self.error(format!("needs a tensor, got {ty}")))
    }

    /// The sizes of a tensor that must have rank `N`.
    pub(super) fn dims<const N: usize>(&self, x: &Atom) -> Result<[Expr; N]> {
        let wrong = |shape: Vec<Expr>| {
            self.error(format!(
                "needs a tensor of rank {N}, got rank {}",
                shape.len()
            ))
        };
        self.type_of(x)?.0.try_into().map_err(wrong)
    }

    /// A constant stays one, so that passes can see a reshaped weight as it is.
    pub(super) fn reshape(&self, x: &Atom, shape: Vec<Expr>) -> Result<Atom> {
        if shape.len() <= limits::RANK
            && let Some(constant) = x.as_tensor()
            && let Some(literal) = Dims::Known(shape.clone()).literal()
            && let Ok(reshaped) = constant.reshaped(literal)
        {
            return Ok(reshaped.into());
        }
        self.emitter.builder.borrow_mut().reshape(x, shape)
    }

    pub(super) fn permute(&self, x: &Atom, order: impl IntoIterator<Item = usize>) -> Result<Atom> {
        Ok(op!(self, "permute_dims", x; axes = axes(order)))
    }

    pub(super) fn concat(&self, parts: Vec<Atom>, axis: i64) -> Result<Atom> {
        if let [only] = &parts[..] {
            return Ok(only.clone());
        }
        Ok(op!(self, "concat", Atom::Tuple(parts); axis = axis))
    }

    pub(super) fn cast(&self, x: &Atom, dtype: DType) -> Result<Atom> {
        if self.type_of(x)?.1 == dtype {
            return Ok(x.clone());
        }
        Ok(op!(self, "astype", x; dtype = dtype))
    }

    /// Converts float16 and bfloat16 to float32. A constant stays one.
    pub(super) fn widen(&self, x: &Atom) -> Result<Atom> {
        let dtype = self.type_of(x)?.1;
        match x.as_tensor() {
            Some(constant) if accumulator(dtype) != dtype => {
                let element = |index| constant.get(index).unwrap_or(Scalar::Int(0));
                Ok(Tensor::from_fn(DType::F32, constant.shape().to_vec(), element)?.into())
            }
            _ => self.cast(x, accumulator(dtype)),
        }
    }

    /// A constant of rank 0, in the element type of `like`.
    pub(super) fn number(&self, value: f64, like: &Atom) -> Result<Atom> {
        Ok(Tensor::scalar(self.type_of(like)?.1, Scalar::Float(value)).into())
    }

    /// Applies a binary operator to a tensor and a number.
    pub(super) fn with_number(&self, name: &str, x: &Atom, value: f64) -> Result<Atom> {
        Ok(op!(self, name, x, self.number(value, x)?))
    }

    /// `x * factor`, or `x` itself for a factor of 1.
    pub(super) fn scaled(&self, x: &Atom, factor: f64) -> Result<Atom> {
        if factor == 1.0 {
            return Ok(x.clone());
        }
        self.with_number("multiply", x, factor)
    }

    /// `x` plus an input, if the node has it.
    pub(super) fn plus_input(&self, x: Atom, index: usize) -> Result<Atom> {
        match self.optional(index)? {
            Some(addend) => self.elementwise("add", vec![x, self.widen(&addend)?]),
            None => Ok(x),
        }
    }

    pub(super) fn zeros(&self, shape: Vec<Expr>, dtype: DType) -> Result<Atom> {
        Ok(op!(self, "zeros", Atom::Shape(shape); dtype = dtype))
    }

    /// The int64 vector 0, 1, … of `count` elements.
    pub(super) fn arange(&self, count: &Expr) -> Result<Atom> {
        Ok(op!(self, "arange", Atom::Prim(count.clone()); dtype = DType::I64))
    }

    pub(super) fn tensor_of(&self, sizes: Sizes) -> Result<Atom> {
        let known = sizes.clone().known().unwrap_or(Known::Sizes(sizes));
        known.atom(&mut self.emitter.builder.borrow_mut())
    }

    /// A size as an int64 tensor of rank 0.
    pub(super) fn size_tensor(&self, size: Expr) -> Result<Atom> {
        self.tensor_of(Sizes::scalar(size))
    }

    /// A vector laid along `axis` of a tensor of `rank`, ready to broadcast.
    pub(super) fn along(&self, vector: &Atom, axis: usize, rank: usize) -> Result<Atom> {
        let mut shape = vec![Expr::product(self.type_of(vector)?.0)];
        shape.resize(rank.saturating_sub(axis).max(1), Expr::i64(1));
        self.reshape(vector, shape)
    }

    /// `x[begin:end]` on one axis.
    pub(super) fn slice(&self, x: &Atom, axis: usize, begin: Expr, end: Expr) -> Result<Atom> {
        let axis = prims([Expr::i64(axis as i64)]);
        Ok(op!(
            self,
            "strided_slice",
            x,
            axis,
            prims([begin]),
            prims([end])
        ))
    }

    /// `x[index]` on one axis, which it drops. A part of a constant along its first axis stays a constant.
    pub(super) fn pick(&self, x: &Atom, axis: usize, index: Expr) -> Result<Atom> {
        if axis == 0
            && let Some(constant) = x.as_tensor()
            && let Some((count, shape)) = constant.shape().split_first()
            && let Some(index) = index.as_int().and_then(|index| usize::try_from(index).ok())
            && index < *count
        {
            let size = constant.bytes().len() / count;
            let bytes = &constant.bytes()[index * size..][..size];
            let part = Tensor::filled(constant.dtype(), shape.to_vec(), |to| {
                to.copy_from_slice(bytes)
            });
            return Ok(part?.into());
        }
        Ok(op!(self, "take", x, Atom::Prim(index); axis = axis as i64))
    }

    /// The same tensor, after a check that `axis` has `size`. A symbolic size is checked while running.
    pub(super) fn with_size(&self, x: &Atom, axis: usize, size: &Expr) -> Result<Atom> {
        let (mut shape, dtype) = self.type_of(x)?;
        let axis = self.position_in(axis as i64, shape.len())?;
        match same_extent(&shape[axis], size) {
            Some(true) => Ok(x.clone()),
            Some(false) => Err(self.error(format!(
                "needs a size of {size} on axis {axis}, got {}",
                shape[axis]
            ))),
            None => {
                shape[axis] = size.clone();
                let checked = Value::MatchCast(x.clone(), Type::tensor(shape, dtype));
                self.emitter.builder.borrow_mut().emit(checked)
            }
        }
    }

    /// Binds a new symbolic size to each element of a tensor.
    pub(super) fn bind_sizes(&self, tensor: &Atom) -> Result<Vec<Expr>> {
        let count = self.length(tensor)?;
        let vector = self.reshape(&self.cast(tensor, DType::I64)?, literal_shape(&[count]))?;
        self.emitter.builder.borrow_mut().bind_sizes(&vector, count)
    }

    /// How many sizes or bounds a tensor holds.
    pub(super) fn length(&self, tensor: &Atom) -> Result<usize> {
        match Expr::product(self.type_of(tensor)?.0).as_int() {
            Some(count) if (0..=limits::RANK as i64).contains(&count) => Ok(count as usize),
            _ => Err(self.unsupported("a rank that depends on the data")),
        }
    }
}

/// Inputs and outputs.
impl Node<'_> {
    pub(super) fn has(&self, index: usize) -> bool {
        self.known(index).is_some()
    }

    pub(super) fn wants(&self, output: usize) -> bool {
        self.proto
            .output
            .get(output)
            .is_some_and(|name| !name.is_empty())
    }

    fn known(&self, index: usize) -> Option<&Known> {
        self.inputs
            .get(index)
            .filter(|input| !matches!(input, Known::Atom(Atom::None)))
    }

    fn required(&self, index: usize) -> Result<&Known> {
        self.known(index)
            .ok_or_else(|| self.error(format!("needs an input at position {index}")))
    }

    pub(super) fn input(&self, index: usize) -> Result<Atom> {
        self.required(index)?
            .atom(&mut self.emitter.builder.borrow_mut())
    }

    pub(super) fn optional(&self, index: usize) -> Result<Option<Atom>> {
        self.has(index).then(|| self.input(index)).transpose()
    }

    pub(super) fn all_inputs(&self) -> Result<Vec<Atom>> {
        (0..self.inputs.len().max(1))
            .map(|index| self.input(index))
            .collect()
    }

    /// The same node with its 4-bit inputs as bytes, for an operator that only dequantizes them.
    pub(super) fn with_nibbles_as_bytes(&self) -> Self {
        let as_bytes = |input: &Known| match input {
            Known::Nibbles(tensor) => Known::Atom(tensor.clone().into()),
            other => other.clone(),
        };
        self.with_inputs(self.inputs.iter().map(as_bytes).collect())
    }

    fn input_type(&self, index: usize) -> Result<(Vec<Expr>, DType)> {
        match self.required(index)? {
            Known::Atom(atom) => self.type_of(atom),
            Known::Sizes(sizes) => Ok((literal_shape(&sizes.shape), sizes.dtype)),
            Known::Nibbles(tensor) => Ok((literal_shape(tensor.shape()), tensor.dtype())),
        }
    }

    pub(super) fn shape(&self, index: usize) -> Result<Vec<Expr>> {
        Ok(self.input_type(index)?.0)
    }

    pub(super) fn dtype(&self, index: usize) -> Result<DType> {
        Ok(self.input_type(index)?.1)
    }

    /// The shape of an input that has at least `least` axes.
    pub(super) fn shape_of_rank(&self, index: usize, least: usize) -> Result<Vec<Expr>> {
        let shape = self.shape(index)?;
        if shape.len() < least {
            return Err(self.error(format!(
                "needs input {index} to have rank {least} or more, got {}",
                shape.len()
            )));
        }
        Ok(shape)
    }

    /// The value of an input, if it is known at import.
    pub(super) fn value(&self, index: usize) -> Option<&Tensor> {
        match self.known(index)? {
            Known::Atom(atom) => atom.as_tensor(),
            Known::Sizes(_) | Known::Nibbles(_) => None,
        }
    }

    /// An input that must be known at import.
    pub(super) fn constant(&self, index: usize) -> Result<&Tensor> {
        self.required(index)?;
        self.value(index).ok_or_else(|| {
            let wanted = &self.emitter.wanted;
            wanted.set(wanted.get() | self.sources.get(index).copied().unwrap_or(0));
            let error = self.unsupported(format_args!("an input {index} that is not a constant"));
            error.with_help("store it in the model, or run the model with inputs that settle it")
        })
    }

    /// The only element of an input that must be known at import.
    pub(super) fn constant_number(&self, index: usize) -> Result<Expr> {
        let tensor = self.constant(index)?;
        match tensor.get(0) {
            Some(value) if tensor.len() == 1 => Ok(Expr::scalar(value, tensor.dtype())),
            _ => Err(self.error(format!(
                "needs one number for input {index}, got {}",
                tensor.len()
            ))),
        }
    }

    pub(super) fn constant_int(&self, index: usize) -> Result<i64> {
        Ok(self
            .constant_number(index)?
            .cast(DType::I64)
            .as_int()
            .unwrap_or(0))
    }

    /// The integers of an input, if they are known without running.
    pub(super) fn static_sizes(&self, index: usize) -> Option<Vec<Expr>> {
        let items = self.inputs.get(index)?.sizes()?.items;
        Some(
            items
                .into_iter()
                .map(|item| item.cast(DType::I64))
                .collect(),
        )
    }

    /// An input that holds sizes. Those only known while running are bound to new symbols.
    pub(super) fn sizes(&self, index: usize) -> Result<Vec<Expr>> {
        match self.static_sizes(index) {
            Some(sizes) => Ok(sizes),
            None => self.bind_sizes(&self.input(index)?),
        }
    }

    /// An input that holds one size.
    pub(super) fn size(&self, index: usize) -> Result<Expr> {
        match &self.sizes(index)?[..] {
            [size] if size.as_int().is_none_or(|size| size >= 0) => Ok(size.clone()),
            _ => Err(self.error(format!("needs one number, not below 0, for input {index}"))),
        }
    }
}

/// Attributes. The schema has checked their types, and a writer may leave out a value that is zero.
impl<'a> Node<'a> {
    pub(super) fn attribute(&self, key: &str) -> Option<&'a proto::Attribute> {
        self.attributes
            .iter()
            .find(|(name, _)| *name == key)
            .map(|(_, attribute)| *attribute)
    }

    pub(super) fn int(&self, key: &str, default: i64) -> i64 {
        self.attribute(key)
            .map_or(default, |attribute| attribute.i.unwrap_or(0))
    }

    /// An integer that counts something. It stays below 2³⁰, so that a product of two cannot overflow.
    pub(super) fn positive(&self, key: &str, default: i64) -> Result<i64> {
        let value = self.int(key, default);
        if !(1..1 << 30).contains(&value) {
            return Err(self.error(format!("needs a positive `{key}` below 2³⁰, got {value}")));
        }
        Ok(value)
    }

    pub(super) fn flag(&self, key: &str, default: bool) -> bool {
        self.int(key, default.into()) != 0
    }

    pub(super) fn float(&self, key: &str, default: f32) -> f64 {
        self.attribute(key)
            .map_or(default, |attribute| attribute.f.unwrap_or(0.0))
            .into()
    }

    pub(super) fn text<'t>(&'t self, key: &str, default: &'t str) -> &'t str {
        let Some(attribute) = self.attribute(key) else {
            return default;
        };
        str::from_utf8(attribute.s.as_deref().unwrap_or_default()).unwrap_or("\u{fffd}")
    }

    /// What a text attribute stands for. The first of `choices` is its default.
    pub(super) fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text(key, choices[0].0);
        if let Some((_, value)) = choices.iter().find(|(name, _)| *name == text) {
            return Ok(*value);
        }
        let error = self.unsupported(format_args!("{key}={text:?}"));
        Err(error.with_suggestion(text, choices.iter().map(|(name, _)| name)))
    }

    pub(super) fn ints(&self, key: &str) -> Option<Vec<i64>> {
        self.attribute(key).map(|attribute| attribute.ints.clone())
    }

    pub(super) fn floats(&self, key: &str) -> &'a [f32] {
        self.attribute(key)
            .map_or(&[], |attribute| &attribute.floats)
    }

    pub(super) fn graph(&self, key: &str) -> Result<&'a proto::Graph> {
        let graph = self
            .attribute(key)
            .and_then(|attribute| attribute.g.as_deref());
        graph.ok_or_else(|| self.error(format!("needs a graph for `{key}`")))
    }

    /// The element type that an attribute names. A code of 0 names none.
    pub(super) fn dtype_or(&self, key: &str, default: DType) -> Result<DType> {
        match self.int(key, 0) {
            0 => Ok(default),
            code => super::tensor::dtype(code),
        }
    }

    /// A list that older operator sets keep in an attribute, and newer ones in an input.
    pub(super) fn ints_or_input(&self, key: &str, index: usize) -> Result<Option<Vec<i64>>> {
        if self.has(index) {
            return Ok(Some(self.constant(index)?.to_i64s()));
        }
        Ok(self.ints(key))
    }

    /// An axis of a tensor of `rank`, counted from the front.
    pub(super) fn position_in(&self, axis: i64, rank: usize) -> Result<usize> {
        let rank = rank as i64;
        if !(-rank..rank).contains(&axis) {
            return Err(self.error(format!("got axis {axis} for a tensor of rank {rank}")));
        }
        Ok(axis.rem_euclid(rank) as usize)
    }

    /// An axis of the first input, counted from the front.
    pub(super) fn position(&self, axis: i64) -> Result<usize> {
        self.position_in(axis, self.shape(0)?.len())
    }

    /// Distinct axes of the first input. `None` means all of them.
    pub(super) fn positions(&self, axes: Option<Vec<i64>>) -> Result<Vec<usize>> {
        let Some(axes) = axes else {
            return Ok((0..self.shape(0)?.len()).collect());
        };
        let mut positions = Vec::new();
        for axis in axes {
            let position = self.position(axis)?;
            if positions.contains(&position) {
                return Err(self.error(format!("got axis {position} twice")));
            }
            positions.push(position);
        }
        Ok(positions)
    }

    pub(super) fn axis(&self, default: i64) -> Result<usize> {
        self.position(self.int("axis", default))
    }
}

/// The type in which to compute with elements of `dtype`: float32 for the 16-bit floats.
pub(super) fn accumulator(dtype: DType) -> DType {
    if dtype.is_float() && dtype.bits < 32 {
        DType::F32
    } else {
        dtype
    }
}

pub(super) fn prims(items: impl IntoIterator<Item = Expr>) -> Atom {
    Atom::Tuple(items.into_iter().map(Atom::Prim).collect())
}

pub(super) fn axes(axes: impl IntoIterator<Item = usize>) -> Attr {
    Attr::ints(axes.into_iter().map(|axis| axis as i64))
}

pub(super) fn literal_shape(shape: &[usize]) -> Vec<Expr> {
    shape.iter().map(|size| Expr::i64(*size as i64)).collect()
}
