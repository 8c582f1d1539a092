//! Literals, variables, casts and vectors.

use super::{opaque, operators};
use crate::script::operand::COMMON_DTYPES;
use crate::script::{Arguments, Dialects, Operand, Parser, Value};
use tirlab_ir::DType;
use tirlab_ir::tir::{Expr, ExprKind, Var};
use tirlab_source::{Result, bail, unsupported};

pub(super) fn register(dialects: &mut Dialects) {
    let help = "A literal or a cast to this type. With no argument, a new variable.";
    dialects.register_family("T", COMMON_DTYPES, help, call_unlisted);
    let short_names = [
        ("T.Bool", "T.bool"),
        ("T.boolean", "T.bool"),
        ("T.i8", "T.int8"),
        ("T.i16", "T.int16"),
        ("T.i32", "T.int32"),
        ("T.i64", "T.int64"),
        ("T.u8", "T.uint8"),
        ("T.u16", "T.uint16"),
        ("T.u32", "T.uint32"),
        ("T.u64", "T.uint64"),
        ("T.f16", "T.float16"),
        ("T.bf16", "T.bfloat16"),
        ("T.f32", "T.float32"),
        ("T.f64", "T.float64"),
    ];
    short_names
        .into_iter()
        .for_each(|(alias, name)| dialects.register_alias(alias, name));
    dialects.register_family(
        "T",
        ["handle", "Ptr", "ptr", "buffer_var"],
        "A pointer: (dtype, scope).",
        pointer,
    );
    dialects.register_family(
        "T",
        ["var", "Var", "SizeVar", "size_var"],
        "A new variable.",
        declare_named,
    );
    dialects.register_family(
        "T",
        ["IntImm", "FloatImm"],
        "A literal: (dtype, value).",
        |_, call| {
            let [dtype, value] = call.bind(2, ["dtype", "value"])?;
            Ok(construct(dtype.dtype()?, &value)?.into())
        },
    );
    dialects.register_function("T.const", "A literal: (value, dtype).", |_, call| {
        let [value, dtype] = call.bind(1, ["value", "dtype"])?;
        Ok(construct(dtype.dtype_or(value.expr()?.dtype())?, &value)?.into())
    });
    dialects.register_function("T.StringImm", "A string.", |_, call| {
        Ok(call.bind(1, ["value"])?[0].expr()?.into())
    });
    dialects.register_function("T.dtype", "A data type.", |_, call| {
        Ok(call.bind(1, ["name"])?[0].value.clone())
    });
    dialects.register_function("T.cast", "Converts a value: (value, dtype).", cast);
    dialects.register_function("T.Cast", "Converts a value: (dtype, value).", |_, call| {
        let [dtype, value] = call.bind(2, ["dtype", "value"])?;
        Ok(converted(&value, with_lanes_of(&value, dtype.dtype()?)?)?.into())
    });
    dialects.register_function(
        "T.reinterpret",
        "The same bits as another type: (dtype, value).",
        reinterpret,
    );
    dialects.register_family(
        "T",
        ["min_value", "max_value", "infinity"],
        "An extreme value of a type.",
        |_, call| {
            let [dtype] = call.bind(1, ["dtype"])?;
            Ok(Value::Expr(match (call.member(), sized(&dtype)?) {
                ("min_value", dtype) => Expr::lowest(dtype),
                ("max_value", dtype) => Expr::highest(dtype),
                (_, float) if float.is_float() => Expr::float(f64::INFINITY, float),
                _ => return Err(dtype.expected("a float type")),
            }))
        },
    );
    dialects.register_family(
        "T",
        ["Ramp", "ramp"],
        "The vector base, base + stride, …: (base, stride, lanes).",
        |_, call| {
            let [base, stride, count] = call.bind(3, ["base", "stride", "lanes"])?;
            let (base, stride) = operators::alike(&base, &stride)?;
            Ok(Expr::ramp(scalar(base, &call)?, scalar(stride, &call)?, lanes(&count)?).into())
        },
    );
    dialects.register_family(
        "T",
        ["Broadcast", "broadcast"],
        "A vector of one value: (value, lanes).",
        |_, call| {
            let [value, count] = call.bind(2, ["value", "lanes"])?;
            Ok(scalar(value.expr()?, &call)?
                .broadcast(lanes(&count)?)
                .into())
        },
    );
    dialects.register_function("T.Shuffle", "Picks lanes: (vectors, indices).", shuffle);
}

/// Handles the types that are too many to list, such as `T.int8x4`, and the calls that only parse.
pub(super) fn call_unlisted(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let Some(dtype) = DType::parse(call.member()) else {
        return opaque::call(parser, call);
    };
    call.ignore(&["is_size_var"]);
    let [value] = call.bind(0, ["expr"])?;
    value
        .given()
        .map_or_else(
            || declare(parser, &call, "v", dtype),
            |value| construct(dtype, value),
        )
        .map(Value::from)
}

/// `n = T.int64()`, which is the signature's `n` if it has one.
fn declare(
    parser: &Parser<'_>,
    call: &Arguments,
    default_name: &str,
    dtype: DType,
) -> Result<Expr> {
    let name = call.target(0, default_name);
    // Only a variable that is assigned to a name can be the signature's size of that name.
    let known = if call.targets.is_empty() {
        None
    } else {
        parser.known_symbol(&name)
    };
    match known {
        Some(symbol) if symbol.dtype() != dtype => {
            bail!(
                call.span,
                "`{name}` is declared here as {dtype}, but the signature made it {}",
                symbol.dtype()
            )
        }
        Some(symbol) => Ok(symbol.expr()),
        None => Ok(Var::new(name, dtype).expr()),
    }
}

/// `T.var(dtype)`, `T.Var(name, dtype)` and `te.var(name)`.
fn declare_named(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [first, second] = call
        .bind(0, ["name", "dtype"])
        .or_else(|_| call.bind(0, ["name", "ty"]))?;
    let (name, dtype) = match (first.dtype(), second.dtype()) {
        (_, Ok(dtype)) => (first, dtype),
        (Ok(dtype), _) => (second, dtype),
        _ => (first, second.dtype_or(DType::I32)?),
    };
    Ok(declare(parser, &call, &name.string().unwrap_or("v".into()), dtype)?.into())
}

pub(super) fn pointer(_: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    call.ignore(&["is_size_var"]);
    let ([dtype, scope], name) = (
        call.bind(0, ["dtype", "storage_scope"])?,
        call.target(0, "pointer"),
    );
    let var = match &dtype.value {
        Value::None => Var::new(name, DType::HANDLE),
        Value::Str(opaque) if &**opaque == "tensormap" => Var::new(name, DType::HANDLE),
        Value::Expr(_) => Var::pointer(name, DType::HANDLE, "global"),
        _ => Var::pointer(
            name,
            dtype.dtype()?,
            scope.given().map_or(Ok("global".into()), Operand::string)?,
        ),
    };
    Ok(var.expr().into())
}

/// A new variable of the type that an annotation such as `T.int32` or `T.handle("float32")` gives.
pub(super) fn variable(name: &str, annotation: &Operand) -> Result<Var> {
    match &annotation.value {
        Value::Expr(expr) if let Some(var) = expr.as_var() => Ok(var.fresh(name)),
        _ => Ok(Var::new(
            name,
            annotation
                .dtype()
                .map_err(|_| annotation.expected("a type such as `T.int32`"))?,
        )),
    }
}

pub(super) fn existing_variable(operand: &Operand) -> Result<Var> {
    operand
        .expr()?
        .as_var()
        .cloned()
        .ok_or_else(|| operand.expected("a variable"))
}

/// A type of number.
pub(super) fn sized(dtype: &Operand) -> Result<DType> {
    Some(dtype.dtype()?)
        .filter(|dtype| dtype.is_number())
        .ok_or_else(|| dtype.expected("a type of number"))
}

/// `T.float32(value)`.
fn construct(dtype: DType, value: &Operand) -> Result<Expr> {
    match &value.value {
        Value::Str(text) if dtype.is_float() => text
            .parse()
            .map(|number| Expr::float(number, dtype))
            .map_err(|_| value.expected("a number, \"inf\" or \"nan\"")),
        Value::Float(number) if !dtype.is_float() => {
            Operand::new(number.trunc(), value.span).literal(dtype)
        }
        _ if value.is_number() && dtype.is_number() => value.literal(dtype),
        _ => converted(value, dtype),
    }
}

/// The implicit conversion of a store, and the explicit one of a cast.
pub(in crate::script) fn converted(value: &Operand, dtype: DType) -> Result<Expr> {
    let expr = match value.value {
        // A float literal keeps its double value.
        Value::Float(_) if dtype.is_float() => value.literal(dtype)?,
        _ => value.expr()?,
    };
    let from = expr.dtype();
    if from.is_vector() && from.lanes != dtype.lanes || from.is_void() != dtype.is_void() {
        bail!(
            value.span,
            "a value of type {from} cannot be converted to {dtype}"
        );
    }
    if from.is_handle() != dtype.is_handle() && (from.is_float() || dtype.is_float()) {
        bail!(
            value.span,
            "a pointer and a float do not convert, got {from} and {dtype}"
        );
    }
    Ok(expr.cast(dtype))
}

fn with_lanes_of(value: &Operand, dtype: DType) -> Result<DType> {
    Ok(if dtype.is_vector() {
        dtype
    } else {
        dtype.with_lanes(value.expr()?.dtype().lanes)
    })
}

pub(super) fn cast(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [value, dtype] = call.bind(2, ["value", "dtype"])?;
    Ok(converted(&value, with_lanes_of(&value, dtype.dtype()?)?)?.into())
}

fn reinterpret(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    // Early releases write `T.reinterpret(value, dtype=…)`.
    let [dtype, value] =
        if call.positional.len() == 1 && call.keywords.iter().any(|(name, _)| &**name == "dtype") {
            call.bind(2, ["value", "dtype"])
                .map(|[value, dtype]| [dtype, value])?
        } else {
            call.bind(2, ["dtype", "value"])?
        };
    let (dtype, value) = (dtype.dtype()?, value.expr()?);
    let bits = |dtype: DType| u32::from(dtype.bits) * u32::from(dtype.lanes);
    if bits(dtype) != bits(value.dtype()) && dtype.bytes() != value.dtype().bytes() {
        let (from, to) = (bits(value.dtype()), bits(dtype));
        bail!(
            call.span,
            "`T.reinterpret` keeps the bits, but {} has {from} and {dtype} has {to}",
            value.dtype()
        );
    }
    Ok(value.reinterpret(dtype).into())
}

fn scalar(expr: Expr, call: &Arguments) -> Result<Expr> {
    if expr.dtype().is_vector() {
        bail!(
            call.span,
            "`{}` makes a vector from scalars, got {}",
            call.name,
            expr.dtype()
        );
    }
    Ok(expr)
}

fn lanes(count: &Operand) -> Result<u16> {
    if matches!(&count.value, Value::Expr(expr) if expr.as_int().is_none()) {
        unsupported!(count.span, "a vector whose length is not a constant");
    }
    u16::try_from(count.int()?)
        .ok()
        .filter(|lanes| *lanes > 0)
        .ok_or_else(|| count.expected("from 1 to 65535 lanes"))
}

fn shuffle(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [sources, picks] = call.bind(2, ["vectors", "indices"])?;
    let vectors = sources
        .items()?
        .iter()
        .map(Operand::expr)
        .collect::<Result<Vec<_>>>()?;
    let element = vectors.first().map(|first| first.dtype().element());
    let Some(element) = element.filter(|element| {
        vectors
            .iter()
            .all(|vector| vector.dtype().element() == *element)
    }) else {
        return Err(sources.expected("vectors of one element type"));
    };
    let available: i64 = vectors
        .iter()
        .map(|vector| i64::from(vector.dtype().lanes))
        .sum();
    let indices = picks.items()?.into_iter().map(|pick| match pick.int()? {
        lane if (0..available).contains(&lane) => Ok(lane as u32),
        lane => bail!(pick.span, "there is no lane {lane} among {available}"),
    });
    let indices = indices.collect::<Result<Vec<_>>>()?;
    let dtype = element.with_lanes(lanes(&Operand::new(indices.len() as i64, picks.span))?);
    Ok(Expr::new(ExprKind::Shuffle { vectors, indices }, dtype).into())
}
