//! The functions that make tensors: `te.placeholder`, `te.compute`, `te.scan` and `te.extern`.

use tirlab_ir::tir::{Buffer, Expr, Range, Var};
use tirlab_ir::{DType, Name};
use tirlab_source::{Result, bail};

use super::ir_builder::statement_of;
use super::reduce::{Reduced, reduced_parts};
use super::tensor::{add_operation, shape_of, tensor_of};
use crate::script::closure::Closure;
use crate::script::{Arguments, Dialects, Operand, Parser, Value};
use crate::te::{Axis, Body, Compute, Operation, Scan};

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_function(
        "te.placeholder",
        "An input tensor: (shape, dtype, name).",
        |parser, call| {
            let [shape, dtype, name] = call.bind(1, ["shape", "dtype", "name"])?;
            let outputs = vec![(shape_of(&shape)?, dtype.dtype_or(DType::F32)?)];
            let name = name_or(&name, "placeholder")?;
            Ok(add_operation(
                parser,
                Operation::new(&name, outputs, Body::Placeholder, call.span),
            ))
        },
    );
    dialects.register_function(
        "te.compute",
        "A tensor, by a formula for its elements: (shape, fcompute, name).",
        compute,
    );
    dialects.register_function(
        "te.scan",
        "A recurrence: (init, update, state_placeholder).",
        scan,
    );
    dialects.register_function(
        "te.extern",
        "A tensor that a call writes: (shape, inputs, fcompute).",
        external,
    );
}

pub(super) fn name_or(name: &Operand, default: &str) -> Result<Name> {
    name.given().map_or(Ok(default.into()), Operand::string)
}

fn compute(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [shape, formula, name, _, attrs, _] = call.bind(
        2,
        ["shape", "fcompute", "name", "tag", "attrs", "varargs_names"],
    )?;
    let shape = shape_of(&shape)?;
    let closure = formula.value.as_object::<Closure>();
    let mut names = closure.into_iter().flat_map(Closure::parameter_names);
    let axis = |(axis, extent)| {
        Axis::up_to(
            names
                .next()
                .cloned()
                .unwrap_or_else(|| format!("i{axis}").into()),
            extent,
        )
    };
    let axes: Vec<_> = shape.iter().enumerate().map(axis).collect();
    let indices = axes
        .iter()
        .map(|axis| Operand::new(axis.var.expr(), call.span))
        .collect();
    let parts = Operand::new(
        parser.call(&formula, Arguments::new(indices, call.span))?,
        formula.span,
    )
    .one_or_items();

    let (values, reduction) = match reduced_parts(&parts)? {
        Some(Reduced {
            values, reduction, ..
        }) => (values.clone(), Some(reduction.clone())),
        None => (parts.iter().map(element).collect::<Result<_>>()?, None),
    };
    if values.is_empty() {
        return Err(formula.expected("a function that gives an element"));
    }
    let mut operation = Operation::compute(
        &name_or(&name, "compute")?,
        Compute {
            axes,
            values,
            reduction,
        },
        call.span,
    );
    // An annotation never changes a result, and one that holds tensors only guides TVM's tuners.
    for (key, value) in attrs.given().map_or(Ok(Vec::new()), Operand::entries)? {
        if let Ok(value) = value.attr() {
            operation.annotations.set(&key.string()?, value);
        }
    }
    Ok(add_operation(parser, operation))
}

/// An expression, or a tensor of rank 0 that stands for its element.
pub(super) fn element(operand: &Operand) -> Result<Expr> {
    match tensor_of(operand) {
        Ok(tensor) if tensor.rank() == 0 => Ok(tensor.at([])),
        _ => operand.expr(),
    }
}

fn tensors(operand: &Operand) -> Result<Vec<Buffer>> {
    operand.one_or_items().iter().map(tensor_of).collect()
}

fn scan(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [inits, updates, states, _, name, ..] = call.bind(
        3,
        [
            "init",
            "update",
            "state_placeholder",
            "inputs",
            "name",
            "tag",
            "attrs",
        ],
    )?;
    let (inits, updates, states) = (tensors(&inits)?, tensors(&updates)?, tensors(&states)?);
    let steps = |tensors: &[Buffer]| tensors.first()?.shape.first().cloned();
    let (Some(start), Some(end), true) = (
        steps(&inits),
        steps(&updates),
        [inits.len(), updates.len()] == [states.len(); 2],
    ) else {
        bail!(
            call.span,
            "`te.scan` needs an `init`, an `update` and a state for each result, with the steps on the first axis"
        );
    };
    for ((init, update), state) in inits.iter().zip(&updates).zip(&states) {
        let graph = &super::state(parser).graph;
        let is_formula = |part| {
            graph
                .producer(part)
                .is_ok_and(|it| it.as_compute().is_some() && it.outputs.len() == 1)
        };
        if !is_formula(init)
            || !is_formula(update)
            || !matches!(graph.producer(state)?.body, Body::Placeholder)
        {
            bail!(
                call.span,
                "`te.scan` needs a `te.compute` for each `init` and `update`, and a placeholder for each state"
            );
        }
        let fits = |part: &Buffer, steps: &Expr| {
            let wanted = [steps].into_iter().chain(state.shape.iter().skip(1));
            (part.dtype, part.rank()) == (state.dtype, state.rank().max(1))
                && part
                    .shape
                    .iter()
                    .zip(wanted)
                    .all(|(a, b)| tirlab_arith::equal(a, b))
        };
        if !fits(init, &start) || !fits(update, &end) || !fits(state, &end) {
            bail!(
                call.span,
                "`{}` and `{}` must have the type of `{}`, but for the steps of `init`",
                init.name,
                update.name,
                state.name
            );
        }
    }
    let range = Range {
        min: start.clone().cast(end.dtype()),
        extent: (&end - start).cast(end.dtype()),
    };
    let time = Axis {
        var: Var::new("scan_idx", end.dtype()),
        range,
    };
    let outputs = states
        .iter()
        .map(|state| (state.shape.clone(), state.dtype))
        .collect();
    let body = Body::Scan(Scan {
        time,
        inits,
        updates,
        states,
    });
    Ok(add_operation(
        parser,
        Operation::new(&name_or(&name, "scan")?, outputs, body, call.span),
    ))
}

fn external(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    call.ignore(&["tag", "attrs"]);
    let [shapes, inputs, code, name, dtypes] =
        call.bind(3, ["shape", "inputs", "fcompute", "name", "dtype"])?;
    let (inputs, mut shapes) = (tensors(&inputs)?, vec![shapes]);
    if shapes[0]
        .one_or_items()
        .iter()
        .any(|item| matches!(item.value, Value::Tuple(_)))
    {
        shapes = shapes[0].items()?;
    }
    let (dtypes, default) = (
        dtypes.one_or_items(),
        inputs.first().map_or(DType::F32, |input| input.dtype),
    );
    let output =
        |(shape, dtype): (&Operand, &Operand)| Ok((shape_of(shape)?, dtype.dtype_or(default)?));
    let outputs: Vec<_> = shapes
        .iter()
        .zip(dtypes.iter().cycle())
        .map(output)
        .collect::<Result<_>>()?;
    if outputs.is_empty() {
        bail!(
            call.span,
            "`te.extern` needs an element type for each result"
        );
    }
    let mut operation = Operation::new(
        &name_or(&name, "extern")?,
        outputs,
        Body::Placeholder,
        call.span,
    );
    let buffers = |buffers: &[Buffer]| {
        Operand::new(
            Value::tuple(buffers.iter().cloned().map(Value::from)),
            call.span,
        )
    };
    let arguments = Arguments::new(
        vec![buffers(&inputs), buffers(&operation.outputs)],
        call.span,
    );
    let code = statement_of(&code.with(parser.call(&code, arguments)?))?;
    operation.body = Body::Opaque {
        code,
        inputs,
        temporaries: Vec::new(),
    };
    Ok(add_operation(parser, operation))
}
