//! Loads, stores and regions.

use super::buffers::{self, buffer_of};
use super::frames::emit;
use super::{assignment, loops, opaque, scalars};
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value};
use tirlab_ir::tir::{
    Buffer, BufferDecl, BufferRegion, Expr, ExprKind, Intrinsic, Range, StmtKind,
};
use tirlab_ir::{DType, tuple};
use tirlab_source::{Diagnostic, Result, Span, bail};

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_operator("Buffer", Operator::Index, 0, subscript);
    dialects.register_operator("name", Operator::Index, 0, subscript_type);
    dialects.register_function(
        "T.BufferLoad",
        "Reads an element: (buffer, indices).",
        |_, call| {
            let [buffer, indices, predicate] = call.bind(2, ["buffer", "indices", "predicate"])?;
            load(&buffer_of(&buffer)?, &indices, predicate.given())
        },
    );
    dialects.register_function(
        "T.buffer_store",
        "Writes an element: (buffer, value, indices).",
        |parser, call| {
            let [buffer, value, indices, predicate] =
                call.bind(3, ["buffer", "value", "indices", "predicate"])?;
            store(
                parser,
                &buffer_of(&buffer)?,
                &indices,
                &value,
                predicate.given(),
                call.span,
            )
            .map(|()| Value::None)
        },
    );
    dialects.register_function(
        "T.masked_load",
        "Reads some lanes: (dtype, buffer, indices…, mask).",
        |_, call| {
            let [_, buffer, indices @ .., mask] = call.variadic()? else {
                return Err(too_few(&call));
            };
            load(&buffer_of(buffer)?, &joined(indices, call.span), Some(mask))
        },
    );
    dialects.register_function(
        "T.masked_store",
        "Writes some lanes: (buffer, value, indices…, mask).",
        |parser, call| {
            let [buffer, value, indices @ .., mask] = call.variadic()? else {
                return Err(too_few(&call));
            };
            let indices = joined(indices, call.span);
            store(
                parser,
                &buffer_of(buffer)?,
                &indices,
                value,
                Some(mask),
                call.span,
            )
            .map(|()| Value::None)
        },
    );
    dialects.register_method("Buffer", "vload", |_, call| {
        let [buffer, begin, dtype, predicate] =
            call.bind(2, ["self", "begin", "dtype", "predicate"])?;
        let buffer = buffer_of(&buffer)?;
        load(
            &buffer,
            &widened(&buffer, &begin, dtype.dtype_or(buffer.dtype)?)?,
            predicate.given(),
        )
    });
    dialects.register_method("Buffer", "vstore", |parser, call| {
        let [buffer, begin, value, predicate] =
            call.bind(3, ["self", "begin", "value", "predicate"])?;
        let buffer = buffer_of(&buffer)?;
        let indices = widened(&buffer, &begin, value.expr()?.dtype())?;
        store(
            parser,
            &buffer,
            &indices,
            &value,
            predicate.given(),
            call.span,
        )
        .map(|()| Value::None)
    });
    dialects.register_function("T.address_of", "The address of an element.", address_of);
    dialects.register_method("Buffer", "offset_of", |_, call| {
        Ok(Value::tuple([offset_of(&call)?.into()]))
    });
    dialects.register_method("Buffer", "elem_offset_of", |_, call| {
        offset_of(&call).map(Value::from)
    });
    dialects.register_method("Buffer", "ptr_to", |_, call| {
        let [buffer, indices] = call.bind(2, ["self", "indices"])?;
        let element = Operand::new(load(&buffer_of(&buffer)?, &indices, None)?, call.span);
        Ok(element.expr()?.apply(Intrinsic::AddressOf).into())
    });
}

fn too_few(call: &Arguments) -> Diagnostic {
    Diagnostic::invalid(
        call.span,
        format!(
            "`{}` needs at least 3 arguments, got {}",
            call.name,
            call.positional.len()
        ),
    )
}

pub(super) fn joined(operands: &[Operand], span: Span) -> Operand {
    Operand::new(
        Value::tuple(operands.iter().map(|operand| operand.value.clone())),
        span,
    )
}

/// One item for each dimension.
fn subscripts(buffer: &Buffer, indices: &Operand) -> Result<Vec<Operand>> {
    let items = indices.one_or_items();
    if items.len() != buffer.rank() {
        let (name, rank) = (&buffer.name, buffer.rank());
        let message = format!(
            "`{name}` needs one index for each of its dimensions: it has {rank}, but got {}",
            items.len()
        );
        let error = Diagnostic::invalid(indices.span, message);
        return Err(error.with_label(
            buffer.span,
            format!("its shape is {}", tuple(&buffer.shape)),
        ));
    }
    Ok(items)
}

/// What `start:stop:step` covers in a dimension of this extent, and the step unless that is left out.
fn sliced(parts: &[Value], extent: &Expr, span: Span) -> Result<(Range, Option<Operand>)> {
    let part = |at: usize| Operand::new(parts[at].clone(), span).given().cloned();
    let (start, stop) = (
        part(0).unwrap_or(Operand::new(0, span)),
        part(1).unwrap_or(Operand::new(extent.clone(), span)),
    );
    Ok((loops::between(&start, &stop)?, part(2)))
}

fn ramp(range: &Range, step: i64, span: Span) -> Result<Expr> {
    let lanes = match range.extent.as_int() {
        Some(extent) if step > 0 => Some(extent.saturating_add(step - 1) / step),
        _ => None,
    };
    match lanes.and_then(|lanes| u16::try_from(lanes).ok()) {
        Some(lanes @ 1..) => Ok(Expr::ramp(
            range.min.clone(),
            Expr::int(step, range.min.dtype()),
            lanes,
        )),
        _ => bail!(
            span,
            "a slice that is read or written needs a constant, positive length, got {}",
            range.extent
        ),
    }
}

fn index_exprs(buffer: &Buffer, indices: &Operand) -> Result<Vec<Expr>> {
    let exprs = subscripts(buffer, indices)?
        .into_iter()
        .zip(&buffer.shape)
        .map(|(item, extent)| match &item.value {
            Value::Slice(parts) => {
                let (range, step) = sliced(parts, extent, item.span)?;
                ramp(&range, step.map_or(Ok(1), |step| step.int())?, item.span)
            }
            _ => item.index(),
        });
    only_last_is_vector(exprs.collect::<Result<_>>()?, indices.span)
}

fn only_last_is_vector(indices: Vec<Expr>, span: Span) -> Result<Vec<Expr>> {
    if indices
        .iter()
        .rev()
        .skip(1)
        .any(|index| index.dtype().is_vector())
    {
        bail!(span, "only the last index may be a vector or a slice");
    }
    Ok(indices)
}

/// `begin`, with a ramp for its last index if an access of `dtype` needs one.
fn widened(buffer: &Buffer, begin: &Operand, dtype: DType) -> Result<Operand> {
    let mut indices = index_exprs(buffer, begin)?;
    if let Some(last) = indices.last_mut().filter(|last| !last.dtype().is_vector()) {
        *last = Expr::ramp(
            last.clone(),
            Expr::int(1, last.dtype()),
            (dtype.lanes / buffer.dtype.lanes).max(1),
        );
    }
    Ok(Operand::new(
        Value::tuple(indices.into_iter().map(Value::from)),
        begin.span,
    ))
}

fn load(buffer: &Buffer, indices: &Operand, predicate: Option<&Operand>) -> Result<Value> {
    let (indices, predicate) = (
        index_exprs(buffer, indices)?,
        predicate.map(Operand::condition).transpose()?,
    );
    let dtype = buffer.access_dtype(&indices);
    Ok(Expr::new(
        ExprKind::Load {
            buffer: buffer.clone(),
            indices,
            predicate,
        },
        dtype,
    )
    .into())
}

pub(super) fn store(
    parser: &mut Parser<'_>,
    buffer: &Buffer,
    indices: &Operand,
    value: &Operand,
    predicate: Option<&Operand>,
    span: Span,
) -> Result<()> {
    let (indices, predicate) = (
        index_exprs(buffer, indices)?,
        predicate.map(Operand::condition).transpose()?,
    );
    let value = scalars::converted(value, buffer.access_dtype(&indices))?;
    emit(
        parser,
        StmtKind::Store {
            buffer: buffer.clone(),
            indices,
            value,
            predicate,
        },
        span,
    )
}

/// `A[i, j]` is a load. `A[i, 0:4]` is a region, which becomes a vector load where a value is needed.
fn subscript(_: &mut Parser<'_>, _: Operator, operands: &[Operand], _: Span) -> Result<Value> {
    let (buffer, indices) = (buffer_of(&operands[0])?, &operands[1]);
    let items = subscripts(&buffer, indices)?;
    let is_range = |item: &Operand| matches!(&item.value, Value::Slice(parts) if matches!(parts[2], Value::None | Value::Int(1)));
    let is_slice = |item: &Operand| matches!(item.value, Value::Slice(_));
    if !items.iter().any(is_slice) || items.iter().any(|item| is_slice(item) && !is_range(item)) {
        return load(&buffer, indices, None);
    }
    let ranges = items
        .iter()
        .zip(&buffer.shape)
        .map(|(item, extent)| match &item.value {
            Value::Slice(parts) => Ok(sliced(parts, extent, item.span)?.0),
            _ => Ok(Range::point(item.index()?)),
        });
    Ok(BufferRegion {
        ranges: ranges.collect::<Result<_>>()?,
        buffer,
    }
    .into())
}

pub(in crate::script) fn vector_load(region: &BufferRegion, span: Span) -> Result<Expr> {
    let indices = region
        .ranges
        .iter()
        .map(|range| ramp(range, 1, span))
        .collect::<Result<_>>()?;
    Ok(Expr::load(&region.buffer, only_last_is_vector(indices, span)?).at(span))
}

/// A whole buffer, a slice of one, or the elements that a load names.
pub(super) fn region(operand: &Operand) -> Result<BufferRegion> {
    let covered = |index: &Expr| match index.kind() {
        ExprKind::Ramp { base, stride } => Range {
            min: base.clone(),
            extent: stride * (i64::from(index.dtype().lanes) - 1) + 1,
        },
        _ => Range::point(index.clone()),
    };
    match &operand.value {
        Value::Region(region) => Ok((**region).clone()),
        Value::Buffer(buffer) => Ok(BufferRegion::whole(buffer)),
        Value::Expr(expr) if let Some((buffer, indices)) = expr.as_load() => Ok(BufferRegion {
            buffer: buffer.clone(),
            ranges: indices.iter().map(covered).collect(),
        }),
        _ => Err(operand.expected("a region of a buffer, such as `A[i, 0:8]`")),
    }
}

/// How many elements lie between a buffer's pointer and one of its elements.
fn offset_of(call: &Arguments) -> Result<Expr> {
    let [buffer, indices] = call.bind(2, ["self", "indices"])?;
    let buffer = buffer_of(&buffer)?;
    let terms = index_exprs(&buffer, &indices)?
        .into_iter()
        .zip(buffer.effective_strides());
    Ok(terms.fold(
        buffer.elem_offset.clone().unwrap_or(Expr::i32(0)),
        |offset, (index, stride)| offset + index * stride,
    ))
}

fn address_of(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    call.ignore(&["dtype"]);
    let [element] = call.bind(1, ["obj"])?;
    let load = match &element.value {
        Value::Expr(expr)
            if expr.as_load().is_some() || assignment::require_storage(parser, expr) =>
        {
            expr.clone()
        }
        Value::Expr(expr) if expr.as_var().is_some() => {
            return Ok(
                opaque::make("address_of", vec![expr.clone()], Vec::new(), DType::HANDLE).into(),
            );
        }
        _ => region(&element).map(|region| {
            region.buffer.at(region
                .ranges
                .into_iter()
                .map(|it| it.min)
                .collect::<Vec<_>>())
        })?,
    };
    Ok(load.apply(Intrinsic::AddressOf).into())
}

/// The types that are written with brackets.
fn subscript_type(
    parser: &mut Parser<'_>,
    _: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Value> {
    let (items, targets) = (
        operands[1].one_or_items(),
        parser.targets.get(&span).cloned().unwrap_or_default(),
    );
    let mut call = Arguments {
        targets,
        name: "T.Buffer".into(),
        ..Arguments::new(items.clone(), span)
    };
    match operands[0].value.as_path().unwrap_or_default() {
        "T.let" => Ok(Value::object(
            "annotation",
            assignment::LetAnnotation(operands[1].clone()),
        )),
        // The parts of a GPU layout.
        "T.S" | "T.R" => Ok(Value::tuple([])),
        "T.Ptr" => scalars::pointer(parser, call),
        "T.Buffer" => {
            // `T.Buffer[4, 8]` has a shape alone.
            if !matches!(
                items.get(1).map(|second| &second.value),
                Some(Value::Str(_) | Value::Path(_))
            ) {
                call.positional = vec![operands[1].clone()];
            }
            buffers::declare(parser, call)
        }
        // `T.float32[4]`, a local array.
        _ => {
            let dtype = operands[0]
                .dtype()
                .map_err(|_| operands[0].expected("something to index"))?;
            let shape = items.iter().map(Operand::index).collect::<Result<_>>()?;
            Ok(BufferDecl {
                span,
                ..BufferDecl::new(call.target(0, "array"), dtype, shape, "local")
            }
            .build()
            .into())
        }
    }
}
