//! One node as its importer sees it: inputs, attributes, and a way to emit Relax.

use std::cell::RefCell;

use super::sizes::Sizes;
use super::tensor::Weights;
use super::{listing, proto};
use tirlab_ir::graph::{Atom, Dims};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attrs, DType, Scalar, Tensor};
use tirlab_ops::Builder;
use tirlab_source::{Diagnostic, Result, Span, limits};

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
}

impl Known {
    pub(super) fn sizes(&self) -> Option<Sizes> {
        match self {
            Known::Atom(atom) => Sizes::of(atom.as_tensor()?),
            Known::Sizes(sizes) => Some(sizes.clone()),
        }
    }

    pub(super) fn atom(&self, builder: &mut Builder) -> Result<Atom> {
        let sizes = match self {
            Known::Atom(atom) => return Ok(atom.clone()),
            Known::Sizes(sizes) => sizes,
        };
        // TVM's `full` takes no scalar value, so the way to a tensor is through a shape.
        let items = sizes
            .items
            .iter()
            .map(|item| item.clone().cast(DType::I64))
            .collect();
        let mut tensor = builder.call("shape_to_tensor", &[&Atom::Shape(items)])?;
        if !sizes.is_vector {
            tensor = builder.reshape(&tensor, Vec::new())?;
        }
        if sizes.dtype == DType::I64 {
            return Ok(tensor);
        }
        builder.op("astype", [tensor], Attrs::new().with("dtype", sizes.dtype))
    }
}

pub(super) struct Node<'a> {
    pub(super) proto: &'a proto::Node,
    pub(super) inputs: Vec<Known>,
    pub(super) opset: i64,
    pub(super) span: Span,
    pub(super) builder: &'a RefCell<Builder>,
    pub(super) weights: &'a Weights<'a>,
}

impl Node<'_> {
    pub(super) fn kind(&self) -> &str {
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

    pub(super) fn emit(&self, name: &str, args: Vec<Atom>, attrs: Attrs) -> Result<Atom> {
        self.builder.borrow_mut().op(name, args, attrs)
    }

    pub(super) fn field(&self, tuple: &Atom, index: usize) -> Result<Atom> {
        self.builder.borrow_mut().field(tuple, index)
    }

    /// A constant stays one, so that passes can see a reshaped weight as it is.
    pub(super) fn reshape(&self, x: &Atom, shape: Vec<Expr>) -> Result<Atom> {
        match x
            .as_tensor()
            .zip(Dims::Known(shape.clone()).literal())
            .and_then(|(tensor, shape)| tensor.reshaped(shape).ok())
        {
            Some(tensor) if shape.len() <= limits::RANK => Ok(tensor.into()),
            _ => self.builder.borrow_mut().reshape(x, shape),
        }
    }

    pub(super) fn cast(&self, x: &Atom, dtype: DType) -> Result<Atom> {
        Ok(if self.type_of(x)?.1 == dtype {
            x.clone()
        } else {
            op!(self, "astype", x; dtype = dtype)
        })
    }

    /// A constant of rank 0, in the element type of `like`.
    pub(super) fn number(&self, value: f64, like: &Atom) -> Result<Atom> {
        Ok(Tensor::scalar(self.type_of(like)?.1, Scalar::Float(value)).into())
    }

    /// Sizes as a tensor of `dtype`: a vector, or one alone.
    pub(super) fn tensor_of(
        &self,
        items: Vec<Expr>,
        is_vector: bool,
        dtype: DType,
    ) -> Result<Atom> {
        let sizes = Sizes {
            items,
            is_vector,
            dtype,
        };
        sizes
            .clone()
            .known()
            .unwrap_or(Known::Sizes(sizes))
            .atom(&mut self.builder.borrow_mut())
    }

    pub(super) fn type_of(&self, x: &Atom) -> Result<(Vec<Expr>, DType)> {
        let ty = self.builder.borrow().type_of(x);
        let parts = ty
            .as_tensor()
            .and_then(|tensor| Some((tensor.dims.known()?.to_vec(), tensor.dtype)));
        parts.ok_or_else(|| self.error(format!("needs a tensor, got {ty}")))
    }

    pub(super) fn has(&self, index: usize) -> bool {
        self.inputs
            .get(index)
            .is_some_and(|input| !matches!(input, Known::Atom(Atom::None)))
    }

    pub(super) fn wants(&self, output: usize) -> bool {
        self.proto
            .output
            .get(output)
            .is_some_and(|name| !name.is_empty())
    }

    fn known(&self, index: usize) -> Result<&Known> {
        self.inputs
            .get(index)
            .filter(|_| self.has(index))
            .ok_or_else(|| self.error(format!("needs an input at position {index}")))
    }

    pub(super) fn input(&self, index: usize) -> Result<Atom> {
        self.known(index)?.atom(&mut self.builder.borrow_mut())
    }

    pub(super) fn optional(&self, index: usize) -> Result<Option<Atom>> {
        self.has(index).then(|| self.input(index)).transpose()
    }

    pub(super) fn all_inputs(&self) -> Result<Vec<Atom>> {
        (0..self.inputs.len().max(1))
            .map(|index| self.input(index))
            .collect()
    }

    pub(super) fn shape(&self, index: usize) -> Result<Vec<Expr>> {
        match self.known(index)? {
            Known::Atom(atom) => Ok(self.type_of(atom)?.0),
            Known::Sizes(sizes) => Ok(Vec::from_iter(
                sizes.is_vector.then(|| Expr::i64(sizes.items.len() as i64)),
            )),
        }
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

    /// An input that must be known at import.
    pub(super) fn constant(&self, index: usize) -> Result<&Tensor> {
        let tensor = if let Known::Atom(atom) = self.known(index)? {
            atom.as_tensor()
        } else {
            None
        };
        tensor.ok_or_else(|| {
            self.unsupported(format_args!("an input {index} that is not a constant"))
        })
    }

    /// The only element of an input that must be known at import.
    pub(super) fn constant_number(&self, index: usize) -> Result<Expr> {
        let tensor = self.constant(index)?;
        let value = tensor
            .get(0)
            .filter(|_| tensor.len() == 1)
            .map(|value| Expr::scalar(value, tensor.dtype()));
        value.ok_or_else(|| {
            self.error(format!(
                "needs one number for input {index}, got {}",
                tensor.len()
            ))
        })
    }

    /// The integers of an input, if they are known without running.
    pub(super) fn static_sizes(&self, index: usize) -> Option<Vec<Expr>> {
        Some(
            self.inputs
                .get(index)?
                .sizes()?
                .items
                .into_iter()
                .map(|item| item.cast(DType::I64))
                .collect(),
        )
    }

    /// An input that holds sizes. Those only known while running are bound to new symbols.
    pub(super) fn sizes(&self, index: usize) -> Result<Vec<Expr>> {
        self.static_sizes(index)
            .map_or_else(|| self.bind_sizes(&self.input(index)?), Ok)
    }

    pub(super) fn bind_sizes(&self, tensor: &Atom) -> Result<Vec<Expr>> {
        let count = self.length(tensor)?;
        let vector = self.reshape(
            &self.cast(tensor, DType::I64)?,
            vec![Expr::i64(count as i64)],
        )?;
        self.builder.borrow_mut().bind_sizes(&vector, count)
    }

    /// How many sizes or bounds a tensor holds.
    pub(super) fn length(&self, tensor: &Atom) -> Result<usize> {
        let count = Expr::product(self.type_of(tensor)?.0)
            .as_int()
            .and_then(|count| usize::try_from(count).ok());
        count
            .filter(|count| *count <= limits::RANK)
            .ok_or_else(|| self.unsupported("a rank that depends on the data"))
    }

    pub(super) fn attribute(&self, key: &str) -> Option<&proto::Attribute> {
        self.proto
            .attribute
            .iter()
            .find(|attribute| attribute.name == key)
    }

    // A writer may leave out a value that is zero.
    pub(super) fn int(&self, key: &str, default: i64) -> i64 {
        self.attribute(key)
            .map_or(default, |attribute| attribute.i.unwrap_or(0))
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
        let bytes = self
            .attribute(key)
            .and_then(|attribute| attribute.s.as_deref());
        bytes.map_or(default, |bytes| str::from_utf8(bytes).unwrap_or("\u{fffd}"))
    }

    /// What a text attribute stands for. The first of `choices` is its default.
    pub(super) fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text(key, choices[0].0);
        let found = choices
            .iter()
            .find(|(name, _)| *name == text)
            .map(|(_, value)| *value);
        found.ok_or_else(|| {
            self.unsupported(format_args!("{key}={text:?}"))
                .with_suggestion(text, choices.iter().map(|(name, _)| name))
        })
    }

    pub(super) fn ints(&self, key: &str) -> Option<Vec<i64>> {
        self.attribute(key).map(|attribute| attribute.ints.clone())
    }

    /// A list that older operator sets keep in an attribute, and newer ones in an input.
    pub(super) fn ints_or_input(&self, key: &str, index: usize) -> Result<Option<Vec<i64>>> {
        if self.has(index) {
            Ok(Some(self.constant(index)?.to_i64s()))
        } else {
            Ok(self.ints(key))
        }
    }

    /// An axis of the first input, counted from the front.
    pub(super) fn position(&self, axis: i64) -> Result<usize> {
        let rank = self.shape(0)?.len() as i64;
        if !(-rank..rank).contains(&axis) {
            return Err(self.error(format!("got axis {axis} for a tensor of rank {rank}")));
        }
        Ok(axis.rem_euclid(rank) as usize)
    }

    pub(super) fn axis(&self, default: i64) -> Result<usize> {
        self.position(self.int("axis", default))
    }

    /// A vector laid along `axis` of a tensor of `rank`, ready to broadcast.
    pub(super) fn along(&self, vector: &Atom, axis: usize, rank: usize) -> Result<Atom> {
        let count = Expr::product(self.type_of(vector)?.0);
        self.reshape(
            vector,
            [
                vec![count],
                vec![Expr::i64(1); rank.saturating_sub(axis + 1)],
            ]
            .concat(),
        )
    }

    /// `x[begin:end]` on one axis.
    pub(super) fn slice(&self, x: &Atom, axis: usize, begin: Expr, end: Expr) -> Result<Atom> {
        Ok(op!(
            self,
            "strided_slice",
            x,
            prims([Expr::i64(axis as i64)]),
            prims([begin]),
            prims([end])
        ))
    }
}

pub(super) fn prims(items: impl IntoIterator<Item = Expr>) -> Atom {
    Atom::Tuple(items.into_iter().map(Atom::Prim).collect())
}
