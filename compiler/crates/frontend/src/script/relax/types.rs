//! Annotations: `R.Tensor`, `R.Shape`, `R.Tuple` and the rest.

use std::sync::Arc;

use ruff_python_ast as ast;

use super::bindings::{builder, scalar_behind, stated_type};
use super::values;
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value};
use tirlab_ir::DType;
use tirlab_ir::graph::{Dims, FuncType, TensorType, Type};
use tirlab_ir::tir::Expr;
use tirlab_source::{Diagnostic, Result, Span, bail, limits, unsupported};

pub(super) fn register(dialects: &mut Dialects) {
    let class_names = [
        ("R.TensorStructInfo", "R.Tensor"),
        ("R.TensorType", "R.Tensor"),
        ("R.ShapeStructInfo", "R.Shape"),
        ("R.ShapeType", "R.Shape"),
        ("R.TupleStructInfo", "R.Tuple"),
        ("R.TupleType", "R.Tuple"),
        ("R.ObjectStructInfo", "R.Any"),
        ("R.AnyType", "R.Any"),
        ("R.PrimStructInfo", "R.Prim"),
    ];
    class_names
        .into_iter()
        .for_each(|(alias, name)| dialects.register_alias(alias, name));
    dialects.register_function("R.Tensor", "The type of a tensor: (shape, dtype).", tensor);
    dialects.register_function(
        "R.DTensor",
        "The type of a tensor that spans devices.",
        |_, call| unsupported!(call.span, "a distributed tensor"),
    );
    dialects.register_function(
        "R.Shape",
        "The type of a shape value: (extents).",
        |parser, call| {
            let [extents, rank] = call.bind(0, ["values", "ndim"])?;
            Ok(Type::Shape(dims(parser, &extents, &rank)?).into())
        },
    );
    dialects.register_function("R.Tuple", "The type of a tuple.", |parser, call| {
        let fields = call.spread()?;
        // Outside TVMScript, the class of this name is that of a tuple of expressions.
        if fields
            .iter()
            .any(|field| matches!(field.value, Value::Atom(_)))
        {
            return Ok(Value::tuple(fields.into_iter().map(|field| field.value)));
        }
        Ok(Type::Tuple(types(parser, &fields)?).into())
    });
    dialects.register_family("R", ["Any", "Object"], "The type of any value.", |_, _| {
        Ok(Type::Any.into())
    });
    dialects.register_function(
        "R.Prim",
        "The type of a number that is not a tensor.",
        |parser, call| {
            let [dtype, value] = call.bind(0, ["dtype", "value"])?;
            let value = value
                .given()
                .map(|value| values::prim(&parser.unquote(value, DType::I64)?))
                .transpose()?;
            let dtype = value
                .as_ref()
                .map_or_else(|| dtype.dtype(), |value| dtype.dtype_or(value.dtype()))?;
            builder(parser).stated_value = value;
            Ok(Type::Prim(dtype).into())
        },
    );
    dialects.register_function(
        "R.Callable",
        "The type of a function: (parameters, result).",
        callable,
    );
    dialects.register_operator("Type", Operator::Attribute, 0, property);
}

pub(super) fn eval(parser: &mut Parser<'_>, annotation: &ast::Expr) -> Result<Type> {
    super::early::declare_sizes(parser, annotation);
    let annotation = parser.eval(annotation)?;
    parser.spend(annotation.value.extent().size, annotation.span)?;
    type_of(parser, &annotation)
}

/// Whether the value is a type, as `R.Tensor` is even without a call.
pub(super) fn is_type(value: &Value) -> bool {
    match value {
        Value::Type(_) => true,
        Value::Tuple(items) => items.iter().any(is_type),
        _ => {
            let names = [
                "R.Tensor",
                "R.Shape",
                "R.Tuple",
                "R.Any",
                "R.Object",
                "R.Callable",
            ];
            value.as_path().is_some_and(|name| names.contains(&name))
        }
    }
}

pub(super) fn type_of(parser: &mut Parser<'_>, annotation: &Operand) -> Result<Type> {
    match &annotation.value {
        Value::Type(ty) => Ok((**ty).clone()),
        Value::None => Ok(Type::UNIT),
        Value::Tuple(_) => Ok(Type::Tuple(types(parser, &annotation.items()?)?)),
        Value::Expr(declared) if declared.as_var().is_some() => Ok(Type::Prim(declared.dtype())),
        path if is_type(path) => {
            let called = parser.call(annotation, Arguments::new(Vec::new(), annotation.span))?;
            type_of(parser, &Operand::new(called, annotation.span))
        }
        Value::Path(_) if let Ok(dtype) = annotation.dtype() => Ok(Type::Prim(dtype)),
        _ => Err(annotation.expected("a type such as `R.Tensor((4,), \"float32\")`")),
    }
}

pub(super) fn types(parser: &mut Parser<'_>, annotations: &[Operand]) -> Result<Vec<Type>> {
    annotations
        .iter()
        .map(|annotation| type_of(parser, annotation))
        .collect()
}

fn check_rank(rank: usize, span: Span) -> Result<usize> {
    if rank > limits::RANK {
        return Err(Diagnostic::limit(
            span,
            format!("a tensor may have {} dimensions, got {rank}", limits::RANK),
        ));
    }
    Ok(rank)
}

/// Sizes in the graph are int64, and so is a name that is new in quotes.
pub(super) fn extents(parser: &mut Parser<'_>, shape: &Operand) -> Result<Vec<Expr>> {
    let items = shape.one_or_items();
    check_rank(items.len(), shape.span)?;
    let extents = items.iter().map(|extent| {
        // Early releases write `_` for a size that nothing else mentions.
        if extent.value.as_path() == Some(super::early::ANY_SIZE) {
            return Ok(tirlab_ir::tir::Var::new("n", DType::I64).expr());
        }
        let extent = scalar_behind(parser, extent);
        Ok(parser
            .unquote(&extent, DType::I64)?
            .index()?
            .cast(DType::I64))
    });
    extents.collect()
}

fn dims(parser: &mut Parser<'_>, shape: &Operand, rank: &Operand) -> Result<Dims> {
    let found = match &shape.value {
        Value::None => Dims::Unknown,
        unknown if unknown.as_path() == Some(super::early::ANY_SIZE) => Dims::Unknown,
        Value::Atom(atom) => match stated_type(parser, atom) {
            Some(Type::Shape(dims)) => dims,
            None => Dims::Unknown,
            Some(_) => return Err(shape.expected("a shape")),
        },
        _ => Dims::Known(extents(parser, shape)?),
    };
    let stated = rank
        .given()
        .map(Operand::int)
        .transpose()?
        .and_then(|rank| usize::try_from(rank).ok());
    match (found.rank(), stated) {
        (None, Some(stated)) => Ok(Dims::Rank(check_rank(stated, rank.span)?)),
        (Some(own), Some(stated)) if own != stated => {
            bail!(
                rank.span,
                "the shape has {own} dimensions, but `ndim` is {stated}"
            )
        }
        _ => Ok(found),
    }
}

fn tensor(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [mut shape, mut dtype, _, rank] = call.bind(0, ["shape", "dtype", "vdevice", "ndim"])?;
    if matches!((&shape.value, &dtype.value), (Value::Str(_), Value::None)) {
        std::mem::swap(&mut shape, &mut dtype);
    }
    Ok(Type::from(TensorType::new(
        dims(parser, &shape, &rank)?,
        dtype.dtype_or(DType::VOID)?,
    ))
    .into())
}

fn callable(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [params, result, purity, _] = call.bind(0, ["params", "ret", "purity", "derive_func"])?;
    let params = params
        .given()
        .map(|params| types(parser, &params.one_or_items()))
        .transpose()?;
    let result = result
        .given()
        .map_or(Ok(Type::Any), |result| type_of(parser, result))?;
    let pure = purity.given().map_or(Ok(params.is_some()), Operand::flag)?;
    Ok(Type::Func(Arc::new(FuncType {
        type_params: Vec::new(),
        params,
        result,
        pure,
    }))
    .into())
}

/// `x.struct_info.shape` and the like.
fn property(_: &mut Parser<'_>, _: Operator, operands: &[Operand], span: Span) -> Result<Value> {
    let (Value::Type(ty), name) = (&operands[0].value, operands[1].string()?) else {
        return Err(operands[0].expected("a type"));
    };
    let dims = match &**ty {
        Type::Tensor(TensorType { dims, .. }) | Type::Shape(dims) => dims,
        _ => &Dims::Unknown,
    };
    match (&*name, &**ty) {
        ("shape" | "values", _) if let Some(extents) = dims.known() => {
            Ok(Value::tuple(extents.iter().cloned().map(Value::from)))
        }
        ("ndim", _) => Ok(dims.rank().map_or(-1, |rank| rank as i64).into()),
        ("dtype", Type::Tensor(TensorType { dtype, .. }) | Type::Prim(dtype)) => {
            Ok(dtype.to_string().into())
        }
        _ => bail!(span, "the type {ty} has no `{name}`"),
    }
}
