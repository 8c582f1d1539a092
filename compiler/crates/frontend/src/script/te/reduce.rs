//! Reductions: `te.reduce_axis`, `te.sum`, `te.max`, `te.min` and `te.comm_reducer`.

use std::rc::Rc;

use tirlab_ir::tir::{BinaryOp, Expr, Range, Var};
use tirlab_source::{Diagnostic, Result, Span, bail};

use super::compute::{element, name_or};
use super::state;
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value};
use crate::te::{Axis, Reducer, Reduction};

const REDUCTION: &str = "reduction";
const REDUCER: &str = "te.CommReducer";

/// A reduction that waits for `te.compute` to make it a tensor.
pub(super) struct Reduced {
    pub(super) values: Vec<Expr>,
    pub(super) reduction: Reduction,
}

/// One of the results of a reduction.
struct Part(Rc<Reduced>, usize);

/// The two functions that `te.comm_reducer` was given.
struct Functions {
    combine: Operand,
    identity: Operand,
}

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_function(
        "te.reduce_axis",
        "An axis to reduce over: ((start, end), name).",
        |parser, call| {
            let [bounds, name, _] = call.bind(1, ["dom", "name", "thread_tag"])?;
            let range = range_of(&bounds)?;
            let var = Var::new(name_or(&name, "rv")?, range.extent.dtype());
            state(parser).ranges.insert(var.clone(), range);
            state(parser).reduce_axes.insert(var.clone());
            Ok(var.expr().into())
        },
    );
    dialects.register_family(
        "te",
        ["sum", "max", "min"],
        "A reduction: (expr, axis).",
        |parser, call| {
            if let Some(reduced) = reduce_call(parser, &call)? {
                return Ok(reduced);
            }
            let name = if call.member() == "sum" {
                "T.add".to_owned()
            } else {
                format!("T.{}", call.member())
            };
            fold(&call, call.variadic()?, |pair| {
                parser.call_named(&name, Arguments::new(pair.to_vec(), call.span))
            })
        },
    );
    dialects.register_alias("T.sum", "te.sum");
    dialects.register_function(
        "te.comm_reducer",
        "A reduction of one's own: (fcombine, fidentity).",
        |_, call| {
            let [combine, identity, _] = call.bind(2, ["fcombine", "fidentity", "name"])?;
            Ok(Value::object(REDUCER, Functions { combine, identity }))
        },
    );
    dialects.register_method(REDUCER, "__call__", call_reducer);
    for operator in [
        Operator::Add,
        Operator::Sub,
        Operator::Mul,
        Operator::Div,
        Operator::FloorDiv,
    ] {
        for position in 0..2 {
            dialects.register_operator(REDUCTION, operator, position, |_, _, _, span| {
                Err(not_alone(span))
            });
        }
    }
}

fn not_alone(span: Span) -> Diagnostic {
    Diagnostic::invalid(span, "a reduction must be the whole of a `te.compute`")
        .with_help("give it a `te.compute` of its own, and use that tensor here")
}

fn range_of(bounds: &Operand) -> Result<Range> {
    if let Some(range) = bounds.value.as_object::<Range>() {
        return Ok(range.clone());
    }
    let [start, end] = &bounds.one_or_items()[..] else {
        return Err(bounds.expected("a start and an end, such as `(0, n)`"));
    };
    let (start, end) = (start.index()?, end.index()?);
    let extent = if start.is_int(0) {
        end
    } else {
        tirlab_arith::simplify(&(end - &start))
    };
    Ok(Range {
        min: start.cast(extent.dtype()),
        extent,
    })
}

/// Without an axis, a reducer merges its arguments.
fn fold(
    call: &Arguments,
    operands: &[Operand],
    mut merge: impl FnMut([Operand; 2]) -> Result<Value>,
) -> Result<Value> {
    let [first, rest @ ..] = operands else {
        bail!(
            call.span,
            "`{}` needs an expression and an axis",
            call.name()
        );
    };
    if rest.is_empty() {
        bail!(call.span, "`{}` needs the argument `axis`", call.name());
    }
    let step = |so_far: Operand, next: &Operand| {
        merge([so_far, next.clone()]).map(|it| Operand::new(it, call.span))
    };
    Ok(rest.iter().try_fold(first.clone(), step)?.value)
}

/// The reduction that `parts` are all of, if any of them is a part of one.
pub(super) fn reduced_parts(parts: &[Operand]) -> Result<Option<&Reduced>> {
    let Some(Part(whole, _)) = parts.iter().find_map(|part| part.value.as_object()) else {
        return Ok(None);
    };
    let is_in_place = |(index, part): (usize, &Operand)| {
        part.value
            .as_object()
            .is_some_and(|Part(of, at)| Rc::ptr_eq(of, whole) && *at == index)
    };
    if parts.len() != whole.values.len() || !parts.iter().enumerate().all(is_in_place) {
        return Err(not_alone(parts[0].span));
    }
    Ok(Some(whole))
}

/// Whether the call's arguments are those of a reduction, and not just values to merge.
fn has_axis(parser: &mut Parser<'_>, call: &Arguments) -> bool {
    match call.positional.get(1).map(|second| &second.value) {
        Some(Value::Expr(expr)) => expr
            .as_var()
            .is_some_and(|var| state(parser).reduce_axes.contains(var)),
        Some(other) => matches!(other, Value::Tuple(_)),
        None => call.keywords.iter().any(|(name, _)| &**name == "axis"),
    }
}

/// The value of a call of `sum`, `max` or `min`, if it reduces over an axis.
pub(in crate::script) fn reduce_call(
    parser: &mut Parser<'_>,
    call: &Arguments,
) -> Result<Option<Value>> {
    if !has_axis(parser, call) {
        return Ok(None);
    }
    let reduced = reduce(parser, call, |_, values| {
        let [value] = values else {
            bail!(call.span, "`{}` reduces one expression", call.name())
        };
        let dtype = value.dtype();
        let (op, identity) = match call.member() {
            "max" => (BinaryOp::Max, Expr::lowest(dtype)),
            "min" => (BinaryOp::Min, Expr::highest(dtype)),
            _ => (BinaryOp::Add, Expr::int(0, dtype)),
        };
        Ok(Reducer::new(identity, |a, b| Expr::binary(op, a, b)))
    });
    reduced.map(Some)
}

fn reduce(
    parser: &mut Parser<'_>,
    call: &Arguments,
    reducer: impl FnOnce(&mut Parser<'_>, &[Expr]) -> Result<Reducer>,
) -> Result<Value> {
    let [source, over, condition, init] = call.bind(2, ["expr", "axis", "where", "init"])?;
    let values = source
        .one_or_items()
        .iter()
        .map(element)
        .collect::<Result<Vec<_>>>()?;
    if !values.iter().all(|value| value.dtype().is_number()) {
        return Err(source.expected("numbers"));
    }
    let mut axes: Vec<Axis> = Vec::new();
    for axis in over.one_or_items() {
        let (known, var) = (state(parser), axis.expr()?.as_var().cloned());
        match var {
            Some(var) if axes.iter().any(|earlier| earlier.var == var) => {
                bail!(axis.span, "the axis `{}` is given twice", var.name())
            }
            Some(var) if known.reduce_axes.contains(&var) => axes.push(Axis {
                range: known.ranges[&var].clone(),
                var,
            }),
            _ => return Err(axis.expected("an axis from `te.reduce_axis`")),
        }
    }
    if axes.is_empty() && condition.given().is_none() && init.given().is_none() {
        return Ok(source.value);
    }
    let reducer = reducer(parser, &values)?;
    let starts = match init.given() {
        Some(init) => like(init, &values)?,
        None => reducer.identities.clone(),
    };
    let condition = condition
        .given()
        .map_or(Ok(Expr::bool(true)), Operand::condition)?;
    let (count, reduction) = (
        values.len(),
        Reduction {
            axes,
            reducer,
            condition,
            starts,
        },
    );
    let whole = Rc::new(Reduced { values, reduction });
    Ok(Value::one_or_tuple(
        (0..count)
            .map(|index| Value::object(REDUCTION, Part(whole.clone(), index)))
            .collect(),
    ))
}

/// One expression for each of `values`, in its type.
fn like(given: &Operand, values: &[Expr]) -> Result<Vec<Expr>> {
    let parts = given.one_or_items();
    if parts.len() != values.len() {
        return Err(given.expected(&format!(
            "{} values, one for each that is reduced",
            values.len()
        )));
    }
    let convert = |(part, value): (&Operand, &Expr)| {
        let expr = if part.is_number() {
            part.literal(value.dtype())
        } else {
            element(part)
        };
        Ok(expr?.cast(value.dtype()))
    };
    parts.iter().zip(values).map(convert).collect()
}

fn call_reducer(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let (reducer, span) = (call.positional.remove(0), call.span);
    let Some(Functions { combine, identity }) = reducer.value.as_object() else {
        return Err(reducer.expected("a reducer"));
    };
    if !has_axis(parser, &call) {
        return fold(&call, call.variadic()?, |pair| {
            parser.call(combine, Arguments::new(pair.to_vec(), span))
        });
    }
    let is_tuple = matches!(
        call.bind(2, ["expr", "axis", "where", "init"])?[0].value,
        Value::Tuple(_)
    );
    reduce(parser, &call, |parser, values| {
        let vars = |name: &str| {
            values
                .iter()
                .map(|value| Var::new(name, value.dtype()))
                .collect::<Vec<_>>()
        };
        let (left, right) = (vars("x"), vars("y"));
        let side = |vars: &[Var]| {
            let parts = vars.iter().map(|var| Value::from(var.expr()));
            Operand::new(
                if is_tuple {
                    Value::tuple(parts)
                } else {
                    Value::one_or_tuple(parts.collect())
                },
                span,
            )
        };
        let results = parser.call(
            combine,
            Arguments::new(vec![side(&left), side(&right)], span),
        )?;
        let dtypes = values
            .iter()
            .map(|value| Operand::new(value.dtype().to_string(), span));
        let identities = parser.call(identity, Arguments::new(dtypes.collect(), span))?;
        Ok(Reducer {
            results: like(&Operand::new(results, combine.span), values)?,
            identities: like(&Operand::new(identities, identity.span), values)?,
            left,
            right,
        })
    })
}
