//! Tensors and operations as Python sees them.

use std::rc::Rc;

use tirlab_ir::tir::{Buffer, Expr};
use tirlab_source::{Diagnostic, Result, Span, bail, limits};

use super::state;
use crate::script::{Dialects, Operand, Operator, Parser, Value, program};
use crate::te::{Axis, Body, Operation};

pub(in crate::script) const TENSOR: &str = "te.Tensor";
const OPERATION: &str = "te.Operation";
const RANGE: &str = "Range";

struct Tensor {
    buffer: Buffer,
    /// The indices so far, in `A[i][j]`.
    indices: Vec<Expr>,
}

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_operator(TENSOR, Operator::Attribute, 0, tensor_attribute);
    dialects.register_operator(TENSOR, Operator::Index, 0, |_, _, operands, span| {
        index(&operands[0], &operands[1].one_or_items(), span)
    });
    dialects.register_method(TENSOR, "__call__", |_, call| {
        let operands = call.variadic()?;
        index(&operands[0], &operands[1..], call.span)
    });
    dialects.register_operator(OPERATION, Operator::Attribute, 0, operation_attribute);
    dialects.register_query(OPERATION, "__program__", |parser, call| {
        let params = state(parser)
            .graph
            .interface(&[key_of(&call.positional[0])?])?;
        let kernel = super::kernel::prim_func(parser, params, call.span)?;
        Ok(program::function(parser, "main", kernel.into(), call.span))
    });
    dialects.register_method(OPERATION, "output", |_, call| {
        let [operation, index] = call.bind(2, ["self", "index"])?;
        let output = usize::try_from(index.int()?).ok().and_then(|index| {
            operation
                .value
                .as_object::<Rc<Operation>>()?
                .outputs
                .get(index)
        });
        Ok(tensor_value(output.ok_or_else(|| {
            index.expected("the number of one of the operation's outputs")
        })?))
    });
    for type_name in [TENSOR, OPERATION] {
        for operator in [Operator::Eq, Operator::Ne, Operator::Is] {
            dialects.register_operator(type_name, operator, 0, |_, operator, operands, _| {
                let is_same = operands[0].value.type_name() == operands[1].value.type_name()
                    && key_of(&operands[0]).ok() == key_of(&operands[1]).ok();
                Ok(Value::Bool(is_same == (operator != Operator::Ne)))
            });
        }
    }
    dialects.register_operator(
        RANGE,
        Operator::Attribute,
        0,
        |_, _, operands, span| match (
            operands[0].value.as_object::<tirlab_ir::tir::Range>(),
            &*operands[1].string()?,
        ) {
            (Some(range), "min") => Ok(range.min.clone().into()),
            (Some(range), "extent") => Ok(range.extent.clone().into()),
            (_, name) => bail!(span, "a range has no `{name}`"),
        },
    );
}

impl super::State {
    /// `axis.dom`.
    pub(in crate::script) fn domain(&self, axis: &Expr) -> Option<Value> {
        Some(Value::object(
            RANGE,
            self.ranges.get(axis.as_var()?)?.clone(),
        ))
    }
}

pub(in crate::script) fn tensor_value(buffer: &Buffer) -> Value {
    Value::object(
        TENSOR,
        Tensor {
            buffer: buffer.clone(),
            indices: Vec::new(),
        },
    )
}

/// The operation's only tensor, or a tuple of them all.
pub(super) fn outputs_value(operation: &Operation) -> Value {
    Value::one_or_tuple(operation.outputs.iter().map(tensor_value).collect())
}

pub(in crate::script) fn add_operation(parser: &mut Parser<'_>, operation: Operation) -> Value {
    let operation = state(parser).graph.add(operation);
    note_latest(parser, operation.key());
    outputs_value(&operation)
}

/// Notes `tensor` as the one that a snippet may stop at.
pub(in crate::script) fn note_latest(parser: &mut Parser<'_>, tensor: &Buffer) {
    if let Ok(operation) = state(parser).graph.producer(tensor).cloned()
        && !matches!(operation.body, Body::Placeholder)
    {
        program::note_unfinished(
            parser,
            Operand::new(operation_value(&operation), operation.span),
        );
    }
}

pub(super) fn operation_value(operation: &Rc<Operation>) -> Value {
    Value::object(OPERATION, operation.clone())
}

pub(in crate::script) fn tensor_of(operand: &Operand) -> Result<Buffer> {
    match operand.value.as_object::<Tensor>() {
        Some(tensor) if tensor.indices.is_empty() => Ok(tensor.buffer.clone()),
        _ => Err(operand.expected("a tensor of `te`")),
    }
}

/// A tensor, or the first one of an operation. Either picks a stage of a schedule.
pub(super) fn key_of(operand: &Operand) -> Result<Buffer> {
    match operand.value.as_object::<Rc<Operation>>() {
        Some(operation) => Ok(operation.key().clone()),
        None => tensor_of(operand),
    }
}

/// Extents, or one alone. As in TVM, a whole number may be written as a float.
pub(in crate::script) fn shape_of(shape: &Operand) -> Result<Vec<Expr>> {
    let extents = shape.one_or_items();
    if extents.len() > limits::RANK {
        return Err(Diagnostic::limit(
            shape.span,
            format!("a tensor may have {} dimensions", limits::RANK),
        ));
    }
    let extent = |extent: &Operand| match extent.value {
        Value::Float(_) => extent.literal(tirlab_ir::DType::I32),
        _ => extent.index(),
    };
    let extents = extents.iter().map(extent).collect::<Result<Vec<_>>>()?;
    if let Some(negative) = extents
        .iter()
        .find(|extent| extent.as_int().is_some_and(|it| it < 0))
    {
        bail!(shape.span, "a size cannot be negative, got {negative}");
    }
    Ok(extents)
}

fn index(tensor: &Operand, more: &[Operand], span: Span) -> Result<Value> {
    let Some(Tensor { buffer, indices }) = tensor.value.as_object() else {
        return Err(tensor.expected("a tensor"));
    };
    let mut indices = indices.clone();
    for index in more {
        indices.push(index.index()?);
    }
    if indices.len() > buffer.rank() {
        bail!(
            span,
            "`{}` has rank {}, but is given {} indices",
            buffer.name,
            buffer.rank(),
            indices.len()
        );
    }
    if indices.len() < buffer.rank() {
        return Ok(Value::object(
            TENSOR,
            Tensor {
                buffer: buffer.clone(),
                indices,
            },
        ));
    }
    Ok(buffer.at(indices).into())
}

fn tensor_attribute(
    parser: &mut Parser<'_>,
    _: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Value> {
    let (tensor, name) = (tensor_of(&operands[0])?, operands[1].string()?);
    let operation = state(parser).graph.producer(&tensor)?.clone();
    Ok(match &*name {
        "shape" => Value::tuple(tensor.shape.iter().cloned().map(Value::from)),
        "ndim" => (tensor.rank() as i64).into(),
        "dtype" => tensor.dtype.to_string().into(),
        "name" => Value::Str(tensor.name.clone()),
        "op" => operation_value(&operation),
        "value_index" => (operation
            .outputs
            .iter()
            .position(|it| *it == tensor)
            .unwrap_or(0) as i64)
            .into(),
        _ => bail!(span, "a tensor has no `{name}`"),
    })
}

fn operation_attribute(
    parser: &mut Parser<'_>,
    _: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Value> {
    let Some(operation) = operands[0].value.as_object::<Rc<Operation>>() else {
        return Err(operands[0].expected("an operation"));
    };
    let mut axes = |axes: &[Axis]| {
        state(parser).ranges.extend(
            axes.iter()
                .map(|axis| (axis.var.clone(), axis.range.clone())),
        );
        Value::tuple(axes.iter().map(|axis| axis.var.expr().into()))
    };
    Ok(match (&*operands[1].string()?, &operation.body) {
        ("name", _) => Value::Str(operation.name.clone()),
        ("num_outputs", _) => (operation.outputs.len() as i64).into(),
        ("input_tensors", _) => Value::tuple(operation.inputs().iter().map(tensor_value)),
        ("axis", Body::Compute(compute)) => axes(&compute.axes),
        ("reduce_axis", Body::Compute(compute)) => axes(compute.reduce_axes()),
        ("scan_axis", Body::Scan(scan)) => scan.time.var.expr().into(),
        (name, _) => bail!(span, "the operation `{}` has no `{name}`", operation.name),
    })
}
