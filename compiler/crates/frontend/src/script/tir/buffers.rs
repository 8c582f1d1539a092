//! The ways to declare, allocate, match and view a buffer.

use super::frames::{FrameKind, builder, emit, in_body};
use super::function::annotations;
use super::{assignment, indexing, scalars};
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value, python};
use tirlab_ir::tir::{Buffer, BufferDecl, Expr, MatchBuffer, Param, StmtKind, Var};
use tirlab_ir::{Attrs, DType, Name};
use tirlab_source::{Diagnostic, Result, Span, bail, limits, unsupported};

pub(super) fn register(dialects: &mut Dialects) {
    let declarations = ["Buffer", "buffer", "buffer_decl", "decl_buffer"];
    dialects.register_family(
        "T",
        declarations,
        "A buffer: (shape, dtype). With `data=`, a view of that storage.",
        declare,
    );
    dialects.register_function(
        "T.match_buffer",
        "Describes a handle parameter or a region as a buffer.",
        match_buffer,
    );
    dialects.register_function(
        "T.sblock_alloc_buffer",
        "A buffer that the enclosing block owns.",
        |parser, call| {
            let (span, buffer) = (call.span, describe(parser, call, None)?.build());
            builder(parser)
                .innermost_block(span)?
                .allocs
                .push(buffer.clone());
            Ok(buffer.into())
        },
    );
    dialects.register_family(
        "T",
        ["alloc_buffer", "alloc_local", "alloc_shared"],
        "Allocates a buffer.",
        alloc_buffer,
    );
    dialects.register_function(
        "T.allocate",
        "Allocates storage, and gives a pointer to it.",
        |parser, call| {
            let [extents, dtype, scope, _, notes] =
                call.bind(2, ["extents", "dtype", "scope", "condition", "annotations"])?;
            let decl = BufferDecl::new(
                call.target(0, "data"),
                dtype.dtype()?,
                shape(parser, &extents)?,
                scope_of(&scope)?,
            );
            let buffer = BufferDecl {
                span: call.span,
                ..decl
            }
            .build();
            emit(
                parser,
                StmtKind::Allocate {
                    buffer: buffer.clone(),
                    annotations: annotations(&notes)?,
                },
                call.span,
            )?;
            Ok(buffer.data.expr().into())
        },
    );
    dialects.register_function(
        "T.allocate_const",
        "Allocates storage that holds the given numbers.",
        allocate_constant,
    );
    dialects.register_function(
        "T.preflattened_buffer",
        "Gives a flat parameter the shape that callers see.",
        preflattened_buffer,
    );
    // The buffer was given storage where it was declared.
    dialects.register_function("T.realize", "Marks where a buffer is live.", |_, _| {
        Ok(Value::None)
    });
    dialects.register_operator("Buffer", Operator::Attribute, 0, property);
    dialects.register_method("Buffer", "scope", |_, call| {
        Ok(Value::Str(
            buffer_of(&call.positional[0])?.scope.clone().into(),
        ))
    });
    dialects.register_method("Buffer", "view", view);
}

pub(super) fn buffer_of(operand: &Operand) -> Result<Buffer> {
    match &operand.value {
        Value::Buffer(buffer) => Ok(buffer.clone()),
        Value::Expr(expr) if expr.dtype().is_handle() => Err(operand
            .expected("a buffer")
            .with_help("describe the pointer with `T.match_buffer` or `T.decl_buffer`")),
        _ => Err(operand.expected("a buffer")),
    }
}

fn scope_of(scope: &Operand) -> Result<Name> {
    let scope = scope.given().map(Operand::string).transpose()?;
    Ok(scope
        .filter(|scope| !scope.is_empty())
        .unwrap_or_else(|| "global".into()))
}

/// Extents or strides. A name that is new in quotes is an int32.
fn shape(parser: &mut Parser<'_>, extents: &Operand) -> Result<Vec<Expr>> {
    let items = extents
        .given()
        .map(Operand::one_or_items)
        .unwrap_or_default();
    if items.len() > limits::RANK {
        return Err(Diagnostic::limit(
            extents.span,
            format!("a buffer may have {} dimensions", limits::RANK),
        ));
    }
    items
        .iter()
        .map(|extent| parser.unquote(extent, DType::I32)?.index())
        .collect()
}

/// Reads the arguments that all these functions share. `matched` is what `T.match_buffer` takes defaults from.
fn describe(
    parser: &mut Parser<'_>,
    mut call: Arguments,
    matched: Option<BufferDecl>,
) -> Result<BufferDecl> {
    call.ignore(&[
        "layout",
        "allocated_addr",
        "buffer_name",
        "name",
        "annotations",
        "buffer_type",
        "type",
        "axis_separators",
        "data_alignment",
    ]);
    let is_intrinsics = parser.symbols.is_none() && call.member() == "decl_buffer";
    let is_matched = is_intrinsics || matches!(call.member(), "match_buffer" | "Buffer");
    let byte_offset = call.take("byte_offset");
    let parameters = [
        "shape",
        "dtype",
        "data",
        "strides",
        "elem_offset",
        "scope",
        "align",
        "offset_factor",
    ];
    let [
        extents,
        dtype,
        data,
        strides,
        offset,
        scope,
        _,
        offset_factor,
    ] = call.bind(usize::from(matched.is_none()), parameters)?;
    let dtype = dtype.dtype_or(matched.as_ref().map_or(DType::F32, |matched| matched.dtype))?;
    let extents = match &matched {
        Some(matched) if extents.given().is_none() => matched.shape.clone(),
        _ => shape(parser, &extents)?,
    };
    let pointer = data.given().map(Operand::expr).transpose()?;
    let scope = match (
        pointer
            .as_ref()
            .and_then(Expr::as_var)
            .and_then(Var::pointee),
        &matched,
    ) {
        _ if scope.given().is_some() => scope_of(&scope)?,
        (Some((_, scope)), _) if !scope.is_empty() => scope.clone(),
        (_, Some(matched)) => matched.scope.clone().into(),
        _ => "global".into(),
    };
    let mut decl = BufferDecl::new(call.target(0, "buffer"), dtype, extents, scope);
    decl.span = call.span;
    decl.strides = shape(parser, &strides)?;
    if !decl.strides.is_empty() && decl.strides.len() != decl.shape.len() {
        bail!(
            strides.span,
            "there are {} strides for {} dimensions",
            decl.strides.len(),
            decl.shape.len()
        );
    }
    decl.elem_offset = match (offset.given(), byte_offset) {
        (Some(offset), _) => Some(parser.unquote(offset, DType::I32)?.index()?),
        (None, Some(bytes)) => Some(bytes.index()? / dtype.bytes().max(1) as i64),
        // The offset is a variable that the match binds. That holds for a parameter too, and for a buffer
        // outside a function, since `tensorize` matches an intrinsic's to a region.
        (None, None) if is_matched && offset_factor.flag()? => {
            let dtype = decl.shape.first().map_or(DType::I32, Expr::dtype);
            Some(Var::new(format!("{}_elem_offset", decl.name), dtype).expr())
        }
        (None, None) => None,
    }
    .filter(|offset| !offset.is_int(0));
    match &pointer {
        Some(pointer) if !pointer.dtype().is_handle() => return Err(data.expected("a pointer")),
        Some(pointer) if let Some(var) = pointer.as_var() => decl.data = var.clone(),
        Some(_) => {
            decl.data = decl.data.fresh(format!("{}_data", decl.name));
            assignment::emit_bind(parser, decl.data.clone(), &data, call.span)?;
        }
        None => {}
    }
    Ok(decl)
}

/// The buffer of a parameter. One annotation may serve several, if it was given a name.
pub(super) fn parameter(annotation: &Buffer, name: &str, span: Span) -> Buffer {
    let data = if annotation.data.name() == &annotation.name {
        annotation.data.fresh(name)
    } else {
        annotation.data.clone()
    };
    BufferDecl {
        name: name.into(),
        data,
        span,
        ..annotation.decl()
    }
    .build()
}

pub(super) fn allocate(parser: &mut Parser<'_>, buffer: Buffer, span: Span) -> Result<Buffer> {
    emit(
        parser,
        StmtKind::Allocate {
            buffer: buffer.clone(),
            annotations: Attrs::new(),
        },
        span,
    )
    .map(|()| buffer)
}

pub(super) fn declare(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    // Outside TVMScript, `tir.decl_buffer` takes a name before the pointer.
    if let (None, Some(Value::Str(name))) = (
        &parser.symbols,
        call.positional.get(2).map(|it| it.value.clone()),
    ) {
        call.positional.remove(2);
        call.targets = vec![name];
    }
    let data = call.positional.get(2).or(call
        .keywords
        .iter()
        .find(|(name, _)| &**name == "data")
        .map(|(_, data)| data));
    let (is_view, span) = (data.and_then(Operand::given).is_some(), call.span);
    let buffer = describe(parser, call, None)?.build();
    match (in_body(parser), is_view) {
        (false, _) => {}
        (true, true) => emit(parser, StmtKind::Declare(buffer.clone()), span)?,
        (true, false) => drop(allocate(parser, buffer.clone(), span)?),
    }
    Ok(buffer.into())
}

fn alloc_buffer(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let span = call.span;
    if let Some(scope @ ("local" | "shared")) = call.member().strip_prefix("alloc_") {
        let scope = Operand::new(scope, span);
        call.keywords.push(("scope".into(), scope));
    }
    let annotations = call
        .take("annotations")
        .map_or(Ok(Attrs::new()), |notes| annotations(&notes))?;
    let buffer = describe(parser, call, None)?.build();
    let owned_by_block = parser.era.blocks_own_allocations;
    match builder(parser)
        .frames
        .last_mut()
        .map(|frame| &mut frame.kind)
    {
        Some(FrameKind::Block(block)) if owned_by_block => block.allocs.push(buffer.clone()),
        _ => emit(
            parser,
            StmtKind::Allocate {
                buffer: buffer.clone(),
                annotations,
            },
            span,
        )?,
    }
    Ok(buffer.into())
}

fn allocate_constant(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let ([data, dtype, _, _], span) = (
        call.bind(3, ["data", "dtype", "extents", "annotations"])?,
        call.span,
    );
    let values = python::tensor(&data, Some(dtype.dtype()?))?;
    let buffer = Buffer::new(
        call.target(0, "data"),
        values.dtype(),
        vec![Operand::new(values.len() as i64, span).index()?],
    );
    allocate(parser, buffer.clone(), span)?;
    for (index, value) in (0i64..).zip(values.scalars()) {
        let value = Operand::new(Expr::scalar(value, values.dtype()), span);
        indexing::store(
            parser,
            &buffer,
            &Operand::new(index, span),
            &value,
            None,
            span,
        )?;
    }
    Ok(buffer.data.expr().into())
}

/// Up to 0.10, a lowered function has flat parameters, and callers pass the shapes that they had before.
/// So that shape becomes the parameter, and the flat buffer a view of it.
fn preflattened_buffer(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    if call.positional.is_empty() {
        bail!(call.span, "`T.preflattened_buffer` needs a parameter");
    }
    let (operand, span) = (call.positional.remove(0), call.span);
    let flat = buffer_of(&operand)?;
    let described = describe(parser, call, Some(flat.decl()))?;
    let (name, data) = (flat.name.clone(), flat.data.clone());
    let whole = BufferDecl {
        name,
        data,
        ..described
    }
    .build();
    let mut params = builder(parser).params.iter_mut();
    let Some(param) = params.find(|param| param.as_buffer() == Some(&flat)) else {
        return Err(operand.expected("a buffer that is a parameter"));
    };
    *param = Param::Buffer(whole);
    emit(parser, StmtKind::Declare(flat), span)?;
    Ok(Value::None)
}

fn match_buffer(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let first = (!call.positional.is_empty()).then(|| call.positional.remove(0));
    let Some(source) = first.or_else(|| call.take("param")) else {
        bail!(call.span, "`T.match_buffer` needs a parameter or a region");
    };
    let span = call.span;
    if let Value::Expr(expr) = &source.value
        && let Some(handle) = expr.as_var()
    {
        let buffer = describe(parser, call, None)?.build();
        let is_it = |param: &&mut Param| matches!(param, Param::Scalar(var) if var == handle && var.dtype().is_handle());
        match builder(parser).params.iter_mut().find(is_it) {
            Some(param) => *param = Param::Buffer(buffer.clone()),
            None => bail!(
                source.span,
                "`{}` is not a `T.handle` parameter that is still to be matched",
                handle.name()
            ),
        }
        parser.define(handle.name(), buffer.data.expr());
        return Ok(buffer.into());
    }
    let source = indexing::region(&source)?;
    let shape = source
        .ranges
        .iter()
        .map(|range| range.extent.clone())
        .collect();
    let buffer = describe(
        parser,
        call,
        Some(BufferDecl {
            shape,
            ..source.buffer.decl()
        }),
    )?
    .build();
    builder(parser)
        .innermost_block(span)?
        .matches
        .push(MatchBuffer {
            buffer: buffer.clone(),
            source,
        });
    Ok(buffer.into())
}

fn property(_: &mut Parser<'_>, _: Operator, operands: &[Operand], span: Span) -> Result<Value> {
    let (buffer, name) = (buffer_of(&operands[0])?, operands[1].string()?);
    let tuple = |exprs: &[Expr]| Value::tuple(exprs.iter().cloned().map(Value::from));
    Ok(match &*name {
        "data" => buffer.data.expr().into(),
        "shape" => tuple(&buffer.shape),
        "strides" => tuple(&buffer.strides),
        "elem_offset" => buffer.elem_offset.clone().unwrap_or(Expr::i32(0)).into(),
        "dtype" => buffer.dtype.to_string().into(),
        "name" => Value::Str(buffer.name.clone()),
        "ty" => buffer.into(),
        _ => {
            let known = [
                "data",
                "shape",
                "strides",
                "elem_offset",
                "dtype",
                "view",
                "vload",
                "vstore",
                "access_ptr",
            ];
            return Err(
                Diagnostic::invalid(span, format!("a buffer has no `{name}`"))
                    .with_suggestion(&name, known),
            );
        }
    })
}

/// `A.view(4, -1)` or `A.view("int32")`: the same storage under another shape or type.
fn view(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    call.ignore(&["layout"]);
    let source = buffer_of(&call.positional.remove(0))?;
    let mut decl = BufferDecl {
        name: call.target(0, &source.name),
        span: call.span,
        ..source.decl()
    };
    match &call.spread()?[..] {
        _ if !source.strides.is_empty() => {
            unsupported!(call.span, "a view of a buffer with strides")
        }
        [dtype] if matches!(dtype.value, Value::Str(_)) => {
            decl.dtype = scalars::sized(dtype)?;
            let (from, to) = (source.dtype.bytes() as i64, decl.dtype.bytes() as i64);
            decl.shape
                .last_mut()
                .into_iter()
                .chain(&mut decl.elem_offset)
                .for_each(|count| *count = &*count * from / to);
        }
        extents => {
            decl.shape = shape(parser, &indexing::joined(extents, call.span))?;
            if let Some(open) = decl.shape.iter().position(|extent| extent.is_int(-1)) {
                let others = Expr::product(
                    decl.shape
                        .iter()
                        .filter(|extent| !extent.is_int(-1))
                        .cloned(),
                );
                let total = Expr::product(source.shape.iter().cloned());
                decl.shape[open] = (&total / others).cast(total.dtype());
            }
        }
    }
    let buffer = decl.build();
    emit(parser, StmtKind::Declare(buffer.clone()), call.span)?;
    Ok(buffer.into())
}
