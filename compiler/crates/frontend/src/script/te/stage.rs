//! `s[tensor]`: the primitives that arrange one stage.

use tirlab_ir::tir::{Buffer, LoopKind, Var};
use tirlab_ir::{Attr, DType};
use tirlab_source::{Result, bail, unsupported};

use super::compute::name_or;
use super::schedule::{apply, history};
use super::state;
use super::tensor::operation_value;
use crate::script::dispatch::{Function, Passing};
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value, program};
use crate::te::{Factor, Place, Stage};

const STAGE: &str = "te.Stage";

#[derive(Clone)]
struct Handle {
    schedule: Operand,
    key: Buffer,
}

/// A stage is a part of its schedule, so a primitive that cannot be followed spoils the whole.
pub(super) fn stage_value(schedule: &Operand, key: Buffer) -> Result<Value> {
    let cell = schedule
        .value
        .cell()
        .ok_or_else(|| schedule.expected("a schedule"))?;
    Ok(Value::in_cell(
        STAGE,
        Handle {
            schedule: schedule.clone(),
            key,
        },
        cell.clone(),
    ))
}

fn handle(stage: &Operand) -> Result<Handle> {
    stage
        .value
        .as_object()
        .cloned()
        .ok_or_else(|| stage.expected("a stage, such as `s[C]`"))
}

pub(super) fn axis_of(axis: &Operand) -> Result<Var> {
    match &axis.value {
        Value::Expr(expr) if let Some(var) = expr.as_var() => Ok(var.clone()),
        _ => Err(axis.expected("an axis, such as `C.op.axis[0]`")),
    }
}

fn axes_value(axes: &[Var]) -> Value {
    Value::tuple(axes.iter().map(|axis| axis.expr().into()))
}

/// Makes a step of a method of a stage.
fn change(
    parser: &mut Parser<'_>,
    call: &Arguments,
    work: impl FnOnce(&mut Stage) -> Result<Value>,
) -> Result<Value> {
    let Handle { schedule, key } = handle(&call.positional[0])?;
    apply(parser, &schedule, call, |schedule, _| {
        work(schedule.stage_mut(&key)?)
    })
}

/// The same, for one that gives nothing.
fn mark(
    parser: &mut Parser<'_>,
    call: &Arguments,
    work: impl FnOnce(&mut Stage) -> Result<()>,
) -> Result<Value> {
    change(parser, call, |stage| work(stage).map(|()| Value::None))
}

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_operator(
        STAGE,
        Operator::Attribute,
        0,
        |parser, _, operands, span| {
            let Handle { schedule, key } = handle(&operands[0])?;
            let history = history(&schedule)?.borrow();
            let stage = history.current().stage(&key)?;
            Ok(match &*operands[1].string()? {
                "op" => operation_value(&stage.operation),
                "origin_op" => operation_value(state(parser).graph.producer(&key)?),
                "leaf_iter_vars" => axes_value(&stage.leaves),
                "scope" => Value::Str(stage.scope.clone()),
                name => bail!(span, "a stage has no `{name}`"),
            })
        },
    );
    dialects.register_function(
        "te.thread_axis",
        "A GPU's thread index, by its tag.",
        |parser, call| {
            let [first, tag, name] = call.bind(0, ["dom", "tag", "name"])?;
            let tag = tag.given().unwrap_or(&first).string()?;
            let var = Var::new(name_or(&name, &tag)?, DType::I32);
            state(parser).threads.insert(var.clone(), tag);
            Ok(var.expr().into())
        },
    );
    register_loops(dialects);
    register_marks(dialects);
    for name in ["compute_at", "compute_inline", "compute_root"] {
        dialects.register_method(STAGE, name, place);
    }
    dialects.register_method(STAGE, "tensorize", |parser, call| {
        let [stage, axis, intrinsic] = call.bind(3, ["self", "var", "tensor_intrin"])?;
        let (axis, intrinsic) = (axis_of(&axis)?, super::intrinsic::intrinsic_of(&intrinsic)?);
        let Handle { schedule, key } = handle(&stage)?;
        apply(parser, &schedule, &call, |schedule, _| {
            schedule.tensorize(&key, &axis, intrinsic, call.span)?;
            Ok(Value::None)
        })
    });
    for name in ["env_threads", "transform_layout"] {
        dialects.register_method(STAGE, name, |_, call| {
            unsupported!(call.span, "`{}` in a `te` schedule", call.name())
        });
    }
}

fn register_loops(dialects: &mut Dialects) {
    dialects.register_method(STAGE, "split", |parser, call| {
        // Without its guard, a split that does not divide would write past the end.
        let [_, parent, inner, outer, _] = call.bind(
            2,
            ["self", "parent", "factor", "nparts", "disable_predication"],
        )?;
        let factor = match (inner.given(), outer.given()) {
            (Some(length), None) => Factor::Inner(length.index()?),
            (None, Some(length)) => Factor::Outer(length.index()?),
            _ => bail!(call.span, "`split` needs either `factor` or `nparts`"),
        };
        change(parser, &call, |stage| {
            Ok(axes_value(&stage.split(&axis_of(&parent)?, factor)?))
        })
    });
    dialects.register_method(STAGE, "tile", |parser, call| {
        let [_, x, y, x_factor, y_factor] =
            call.bind(5, ["self", "x_parent", "y_parent", "x_factor", "y_factor"])?;
        change(parser, &call, |stage| {
            let [x_outer, x_inner] =
                stage.split(&axis_of(&x)?, Factor::Inner(x_factor.index()?))?;
            let [y_outer, y_inner] =
                stage.split(&axis_of(&y)?, Factor::Inner(y_factor.index()?))?;
            let order = [x_outer, y_outer, x_inner, y_inner];
            stage.reorder(&order)?;
            Ok(axes_value(&order))
        })
    });
    dialects.register_method(STAGE, "fuse", |parser, call| {
        change(parser, &call, |stage| {
            Ok(stage.fuse(&all_axes(&call)?)?.expr().into())
        })
    });
    dialects.register_method(STAGE, "reorder", |parser, call| {
        mark(parser, &call, |stage| stage.reorder(&all_axes(&call)?))
    });
}

fn all_axes(call: &Arguments) -> Result<Vec<Var>> {
    call.variadic()?[1..].iter().map(axis_of).collect()
}

fn register_marks(dialects: &mut Dialects) {
    for name in ["parallel", "vectorize", "unroll"] {
        dialects.register_method(STAGE, name, |parser, call| {
            let [_, axis] = call.bind(2, ["self", "var"])?;
            let kind = match call.name() {
                "parallel" => LoopKind::Parallel,
                "vectorize" => LoopKind::Vectorized,
                _ => LoopKind::Unrolled,
            };
            mark(parser, &call, |stage| {
                stage.set_kind(&axis_of(&axis)?, kind)
            })
        });
    }
    dialects.register_method(STAGE, "bind", |parser, call| {
        let [_, axis, thread] = call.bind(3, ["self", "ivar", "thread_ivar"])?;
        let var = axis_of(&thread)?;
        let tag = state(parser)
            .threads
            .get(&var)
            .cloned()
            .ok_or_else(|| thread.expected("a `te.thread_axis`"))?;
        mark(parser, &call, |stage| {
            stage.bind(&axis_of(&axis)?, &var, tag)
        })
    });
    dialects.define_method(
        STAGE,
        "pragma",
        Function::changing(Passing::Unknown, pragma),
    );
    dialects.register_method(STAGE, "set_scope", |parser, call| {
        let scope = call.bind(2, ["self", "scope"])?[1].string()?;
        mark(parser, &call, |stage| {
            stage.scope = scope;
            Ok(())
        })
    });
    dialects.register_method(STAGE, "set_store_predicate", |parser, call| {
        let predicate = call.bind(2, ["self", "predicate"])?[1].condition()?;
        mark(parser, &call, |stage| {
            stage.store_predicate = Some(predicate);
            Ok(())
        })
    });
    // These choose how storage is padded, reused or fetched, and change no loop and no result.
    for name in [
        "storage_align",
        "double_buffer",
        "rolling_buffer",
        "prefetch",
    ] {
        dialects.register_method(STAGE, name, |parser, call| {
            let message = format!("`{}` changes no result, and is left out", call.name());
            parser.report(tirlab_source::Diagnostic::warning(call.span, message));
            Ok(Value::None)
        });
    }
}

fn place(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let place = match call.name() {
        "compute_at" => {
            let [_, parent, axis] = call.bind(3, ["self", "parent", "scope"])?;
            Place::At(handle(&parent)?.key, axis_of(&axis)?, call.span)
        }
        "compute_inline" => call.bind(1, ["self"]).map(|_| Place::Inline)?,
        _ => call.bind(1, ["self"]).map(|_| Place::Root)?,
    };
    let Handle { schedule, key } = handle(&call.positional[0])?;
    apply(parser, &schedule, &call, |schedule, _| {
        schedule.place(&key, place).map(|()| Value::None)
    })
}

fn pragma(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    if program::skips_imported_code(parser, &call) {
        return Ok(Value::None);
    }
    let call = parser.prepare(Passing::Frozen, call)?;

    let [_, axis, key, value] = call.bind(3, ["self", "var", "pragma_type", "pragma_value"])?;
    let (axis, value) = (
        axis_of(&axis)?,
        value.given().map_or(Ok(Attr::Int(1)), Operand::attr)?,
    );
    mark(parser, &call, |stage| match &*key.string()? {
        "unroll" => stage.set_kind(&axis, LoopKind::Unrolled),
        "vectorize" => stage.set_kind(&axis, LoopKind::Vectorized),
        "debug_skip_region" => unsupported!(key.span, "a pragma that skips code"),
        key => stage.annotate(&axis, &format!("pragma_{key}"), value),
    })
}
