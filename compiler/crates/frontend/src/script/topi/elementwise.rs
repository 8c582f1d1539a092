//! The functions that compute each element from those at the same place, and Python's operators on tensors.

use tirlab_ir::tir::{Buffer, Expr};
use tirlab_ir::tuple;
use tirlab_source::{Result, Span, bail};

use crate::script::te::{TENSOR, add_operation, shape_of, tensor_of};
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value};
use crate::te::{Axis, Compute, Operation};

/// Those that `T` has under the same name.
const UNARY: &str = "abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh erf exp floor isfinite isinf \
    isnan log log10 log2 round rsqrt sigmoid sin sinh sqrt tan tanh trunc fast_erf fast_exp fast_tanh";

/// Each with the function of `T`, or else the operator, that it applies.
const BINARY: [(&str, Result<&str, Operator>); 25] = [
    ("add", Err(Operator::Add)),
    ("subtract", Err(Operator::Sub)),
    ("multiply", Err(Operator::Mul)),
    ("divide", Ok("T.div")),
    ("floor_divide", Err(Operator::FloorDiv)),
    ("mod", Ok("T.truncmod")),
    ("floor_mod", Err(Operator::Mod)),
    ("maximum", Ok("T.max")),
    ("minimum", Ok("T.min")),
    ("power", Ok("T.pow")),
    ("left_shift", Err(Operator::Shl)),
    ("right_shift", Err(Operator::Shr)),
    ("greater", Err(Operator::Gt)),
    ("less", Err(Operator::Lt)),
    ("equal", Err(Operator::Eq)),
    ("not_equal", Err(Operator::Ne)),
    ("greater_equal", Err(Operator::Ge)),
    ("less_equal", Err(Operator::Le)),
    ("logical_and", Err(Operator::And)),
    ("logical_or", Err(Operator::Or)),
    ("logical_xor", Err(Operator::BitXor)),
    ("bitwise_and", Err(Operator::BitAnd)),
    ("bitwise_or", Err(Operator::BitOr)),
    ("bitwise_xor", Err(Operator::BitXor)),
    ("log_add_exp", Ok("T.logaddexp")),
];

const OPERATORS: [(Operator, &str); 6] = [
    (Operator::Add, "topi.add"),
    (Operator::Sub, "topi.subtract"),
    (Operator::Mul, "topi.multiply"),
    (Operator::Div, "topi.divide"),
    (Operator::FloorDiv, "topi.floor_divide"),
    (Operator::Neg, "topi.negative"),
];

pub(super) fn register(dialects: &mut Dialects) {
    let help = "A function of each element.";
    dialects.register_family("topi", UNARY.split_whitespace(), help, |parser, call| {
        let name = format!("T.{}", call.member().trim_start_matches("fast_"));
        map(
            parser,
            "compute",
            &call.bind(1, ["x"])?,
            call.span,
            |parser, x| parser.call_named(&name, Arguments::new(x.to_vec(), call.span)),
        )
    });
    dialects.register_family("topi", BINARY.map(|(name, _)| name), help, binary);
    dialects.register_family(
        "topi",
        ["negative", "logical_not", "identity"],
        help,
        |parser, call| {
            map(
                parser,
                "compute",
                &call.bind(1, ["x"])?,
                call.span,
                |parser, x| match call.member() {
                    "negative" => parser.apply(Operator::Neg, x, call.span),
                    "logical_not" => parser.apply(Operator::Not, x, call.span),
                    _ => Ok(x[0].value.clone()),
                },
            )
        },
    );
    dialects.register_family("topi", ["cast", "reinterpret"], help, convert);
    dialects.register_method(TENSOR, "astype", convert);
    dialects.register_function("topi.elemwise_sum", help, |parser, call| {
        let terms = call.bind(1, ["xs"])?[0].items()?;
        map(
            parser,
            "T_elemwise_sum",
            &terms,
            call.span,
            |parser, terms| {
                let sum = terms.iter().try_fold(None, |sum, term| {
                    parser.join(Operator::Add, sum, term.clone()).map(Some)
                })?;
                Ok(sum.map_or(Value::None, |sum| sum.value))
            },
        )
    });
    dialects.register_function("topi.full", "A tensor of one value.", |parser, call| {
        let [shape, dtype, value] = call.bind(3, ["shape", "dtype", "fill_value"])?;
        let value = crate::script::tir::converted(&value, dtype.dtype()?)?;
        formula(parser, "T_full", &shape_of(&shape)?, call.span, |_, _| {
            Ok(value)
        })
    });
    for (operator, _) in OPERATORS {
        for position in 0..2 {
            dialects.register_operator(
                TENSOR,
                operator,
                position,
                |parser, operator, operands, span| {
                    let name = OPERATORS
                        .iter()
                        .find(|(known, _)| *known == operator)
                        .map_or("", |(_, name)| name);
                    parser.call_named(name, Arguments::new(operands.to_vec(), span))
                },
            );
        }
    }
}

fn binary(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let Some((name, meaning)) = BINARY.iter().find(|(name, _)| *name == call.member()) else {
        return Err(parser.unknown_function(&call));
    };
    map(
        parser,
        &format!("T_{name}"),
        &call.bind(2, ["lhs", "rhs"])?,
        call.span,
        |parser, pair| match meaning {
            Ok(function) => parser.call_named(function, Arguments::new(pair.to_vec(), call.span)),
            // Two of Python's numbers would otherwise follow Python's rules.
            Err(operator) => parser.apply(
                *operator,
                &[Operand::new(pair[0].expr()?, pair[0].span), pair[1].clone()],
                call.span,
            ),
        },
    )
}

fn convert(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [x, dtype] = call.bind(2, ["x", "dtype"])?;
    map(parser, "compute", &[x], call.span, |parser, x| {
        match call.member() {
            "reinterpret" => parser.call_named(
                "T.reinterpret",
                Arguments::new(vec![dtype, x[0].clone()], call.span),
            ),
            _ => parser.call_named(
                "T.cast",
                Arguments::new(vec![x[0].clone(), dtype], call.span),
            ),
        }
    })
}

/// The tensor whose elements `element` gives for those of `operands`, which are broadcast. If none is a tensor, the
/// result is none either.
fn map(
    parser: &mut Parser<'_>,
    name: &str,
    operands: &[Operand],
    span: Span,
    element: impl FnOnce(&mut Parser<'_>, &[Operand]) -> Result<Value>,
) -> Result<Value> {
    let tensors: Vec<_> = operands
        .iter()
        .filter_map(|operand| tensor_of(operand).ok())
        .collect();
    if tensors.is_empty() {
        return element(parser, operands);
    }
    formula(
        parser,
        name,
        &broadcast_shape(&tensors, span)?,
        span,
        |parser, indices| {
            let pick = |operand: &Operand| match tensor_of(operand) {
                Ok(tensor) => {
                    let own = tensor
                        .shape
                        .iter()
                        .zip(&indices[indices.len() - tensor.rank()..]);
                    let own = own.map(|(extent, index)| {
                        if extent.is_int(1) {
                            Expr::int(0, index.dtype())
                        } else {
                            index.clone()
                        }
                    });
                    Operand::new(
                        tensor.at(own.collect::<Vec<_>>()).at(operand.span),
                        operand.span,
                    )
                }
                Err(_) => operand.clone(),
            };
            Operand::new(
                element(parser, &operands.iter().map(pick).collect::<Vec<_>>())?,
                span,
            )
            .expr()
        },
    )
}

fn formula(
    parser: &mut Parser<'_>,
    name: &str,
    shape: &[Expr],
    span: Span,
    element: impl FnOnce(&mut Parser<'_>, &[Expr]) -> Result<Expr>,
) -> Result<Value> {
    let axes: Vec<_> = shape
        .iter()
        .enumerate()
        .map(|(axis, extent)| Axis::up_to(format!("ax{axis}"), extent))
        .collect();
    let value = element(
        parser,
        &axes.iter().map(|axis| axis.var.expr()).collect::<Vec<_>>(),
    )?;
    Ok(add_operation(
        parser,
        Operation::compute(
            name,
            Compute {
                axes,
                values: vec![value],
                reduction: None,
            },
            span,
        ),
    ))
}

fn broadcast_shape(tensors: &[Buffer], span: Span) -> Result<Vec<Expr>> {
    let rank = tensors.iter().map(Buffer::rank).max().unwrap_or(0);
    let mut shape = vec![None::<Expr>; rank];
    for tensor in tensors {
        for (joined, extent) in shape[rank - tensor.rank()..].iter_mut().zip(&tensor.shape) {
            match joined {
                Some(known) if extent.is_int(1) || tirlab_arith::equal(known, extent) => {}
                Some(known) if !known.is_int(1) => {
                    let shapes = tirlab_ir::join(tensors.iter().map(|tensor| tuple(&tensor.shape)));
                    bail!(
                        span,
                        "the shapes {shapes} cannot be broadcast: {known} is not known to be {extent}"
                    );
                }
                _ => *joined = Some(extent.clone()),
            }
        }
    }
    Ok(shape.into_iter().flatten().collect())
}
