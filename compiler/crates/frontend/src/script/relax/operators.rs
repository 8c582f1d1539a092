//! Python's operators on Relax values.

use super::bindings::{atom, emit, scalar_behind, stated_type};
use super::calls::call_operator;
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value};
use tirlab_ir::graph::{self, Type};
use tirlab_ir::tir::Expr;
use tirlab_source::{Diagnostic, Result, Span, bail};

const OPERATORS: [(Operator, &str); 13] = [
    (Operator::Add, "R.add"),
    (Operator::Sub, "R.subtract"),
    (Operator::Mul, "R.multiply"),
    (Operator::Div, "R.divide"),
    (Operator::FloorDiv, "R.floor_divide"),
    (Operator::Mod, "R.mod"),
    (Operator::Pow, "R.power"),
    (Operator::MatMul, "R.matmul"),
    (Operator::Lt, "R.less"),
    (Operator::Le, "R.less_equal"),
    (Operator::Gt, "R.greater"),
    (Operator::Ge, "R.greater_equal"),
    (Operator::Neg, "R.negative"),
];

pub(super) fn register(dialects: &mut Dialects) {
    for (operator, _) in OPERATORS {
        dialects.register_operator("relax.Expr", operator, 0, apply);
        dialects.register_operator("relax.Expr", operator, 1, apply);
    }
    dialects.register_operator("relax.Expr", Operator::Index, 0, get_item);
    dialects.register_operator("relax.Expr", Operator::Attribute, 0, property);
    dialects.register_query("relax.Expr", "__iter__", |parser, call| {
        let tuple = &call.positional[0];
        let value = atom(parser, tuple)?;
        let count = match super::inferred_type(parser, &value)? {
            Type::Tuple(fields) => fields.len(),
            Type::Shape(graph::Dims::Known(extents)) => extents.len(),
            _ => return Err(tuple.expected("a tuple or a shape")),
        };
        let field = |index| {
            get_item(
                parser,
                Operator::Index,
                &[tuple.clone(), tuple.with(index as i64)],
                tuple.span,
            )
        };
        Ok(Value::tuple(
            (0..count).map(field).collect::<Result<Vec<_>>>()?,
        ))
    });
    dialects.register_method("relax.Expr", "astype", |parser, call| {
        call_operator(
            parser,
            Arguments {
                name: "R.astype".into(),
                ..call
            },
        )
    });
    dialects.register_function("R.TupleGetItem", "A field of a tuple.", |parser, call| {
        get_item(
            parser,
            Operator::Index,
            &call.bind(2, ["tuple_value", "index"])?,
            call.span,
        )
    });
}

fn apply(
    parser: &mut Parser<'_>,
    operator: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Value> {
    let scalars: Vec<_> = operands
        .iter()
        .map(|operand| scalar_behind(parser, operand))
        .collect();
    if !scalars
        .iter()
        .any(|scalar| matches!(scalar.value, Value::Atom(_)))
    {
        return parser.apply(operator, &scalars, span);
    }
    let mut operands = operands.to_vec();
    if super::nn::is_exporting(parser) {
        operands = super::nn::with_constants(parser, &operands)?;
    }
    if let Some(number) = operands.iter().find(|operand| operand.is_number()) {
        let error = Diagnostic::invalid(number.span, "a Python number is not a tensor");
        return Err(error.with_help("write it as a constant, such as `R.const(1, \"float32\")`"));
    }
    let name = OPERATORS
        .iter()
        .find(|(known, _)| *known == operator)
        .map_or("", |(_, name)| name);
    call_operator(
        parser,
        Arguments {
            name: name.into(),
            ..Arguments::new(operands, span)
        },
    )
}

fn get_item(
    parser: &mut Parser<'_>,
    _: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Value> {
    let (tuple, index) = (atom(parser, &operands[0])?, operands[1].int()?);
    let Ok(index) = usize::try_from(index) else {
        bail!(
            operands[1].span,
            "the index of a tuple's field cannot be negative, got {index}"
        );
    };
    match &stated_type(parser, &tuple) {
        Some(Type::Shape(dims))
            if let Some(extent) = dims.known().and_then(|extents| extents.get(index)) =>
        {
            Ok(extent.clone().into())
        }
        _ => emit(parser, graph::Value::GetItem(tuple, index), span),
    }
}

fn property(
    parser: &mut Parser<'_>,
    _: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Value> {
    let (value, name) = (atom(parser, &operands[0])?, operands[1].string()?);
    let ty = super::inferred_type(parser, &value)?;
    match &*name {
        "struct_info" | "ty" => Ok(ty.into()),
        "name_hint" if let Some(var) = value.as_var() => Ok(Value::Str(var.name().clone())),
        // A model's own Python computes with its sizes.
        "shape" if super::nn::is_exporting(parser) => {
            let size = |extent: &Expr| extent.as_int().map_or(extent.clone().into(), Value::from);
            Ok(Value::tuple(ty.extents().map(size)))
        }
        _ => parser.apply(
            Operator::Attribute,
            &[Operand::new(ty, operands[0].span), operands[1].clone()],
            span,
        ),
    }
}
