//! `for` loops, and the thread launches that are loops too.

use ruff_python_ast as ast;

use super::frames::{FrameKind, builder, nested, open};
use super::function::annotations;
use super::{TOKEN, scalars};
use crate::script::dispatch::statements;
use crate::script::node::elements;
use crate::script::parser::bind_plainly;
use crate::script::{Arguments, Dialects, Operand, Parser, Value, span_of};
use tirlab_arith as arith;
use tirlab_ir::tir::{BinaryOp, Expr, Loop, LoopKind, Range, Stmt, Var};
use tirlab_ir::{Attr, Attrs, DType, Name};
use tirlab_source::{Result, Span, bail, unsupported};

/// What `T.serial`, `T.grid` and the like give: the loops that a `for` will open.
struct Nest {
    axes: Vec<Axis>,
    kind: LoopKind,
    annotations: Attrs,
}

struct Axis {
    range: Range,
    step: Option<Expr>,
}

const NEST: &str = "loop";

pub(super) fn register(dialects: &mut Dialects) {
    statements!(dialects, TOKEN, For => visit_for);
    dialects.register_function("T.serial", "A loop that runs in order.", |_, call| {
        single(call, LoopKind::Serial)
    });
    dialects.register_function("T.parallel", "A loop across threads.", |_, call| {
        single(call, LoopKind::Parallel)
    });
    dialects.register_function("T.vectorized", "A loop across lanes.", |_, call| {
        single(call, LoopKind::Vectorized)
    });
    dialects.register_function("T.unroll", "A loop to be unrolled.", |_, call| {
        single(call, LoopKind::Unrolled)
    });
    dialects.register_function(
        "T.thread_binding",
        "A loop across GPU threads.",
        |_, mut call| {
            let last = call
                .positional
                .pop_if(|last| matches!(last.value, Value::Str(_)));
            let Some(thread) = call.take("thread").or(last) else {
                bail!(call.span, "`T.thread_binding` needs `thread`")
            };
            single(call, LoopKind::bound(&*thread.string()?))
        },
    );
    dialects.register_function(
        "T.grid",
        "Nested serial loops, one for each extent.",
        |_, mut call| {
            let dtype = call.take("dtype");
            let axes = call
                .variadic()?
                .iter()
                .map(|extent| axis(domain(extent)?, None, dtype.as_ref()));
            let axes = axes.collect::<Result<_>>()?;
            Ok(Value::object(
                NEST,
                Nest {
                    axes,
                    kind: LoopKind::Serial,
                    annotations: Attrs::new(),
                },
            ))
        },
    );
    dialects.register_function(
        "T.env_thread",
        "A GPU thread index, to be launched later.",
        |parser, call| {
            let [tag, dtype] = call.bind(1, ["thread_tag", "dtype"])?;
            let var = Var::new(call.target(0, "thread"), dtype.dtype_or(DType::I32)?);
            builder(parser).threads.insert(var.clone(), tag.string()?);
            Ok(var.expr().into())
        },
    );
    dialects.register_function(
        "T.launch_thread",
        "Runs what follows once for each GPU thread.",
        |parser, call| {
            let [thread, extent] = call.bind(2, ["thread", "extent"])?;
            let (var, tag) = match &thread.value {
                Value::Str(tag) => (
                    Var::new(call.target(0, "thread"), extent.index()?.dtype()),
                    tag.clone(),
                ),
                _ => thread_of(parser, &thread.attr()?)
                    .ok_or_else(|| thread.expected("the result of `T.env_thread`"))?,
            };
            Ok(launch(parser, &var, tag, &extent, call.span)?.into())
        },
    );
}

/// The range from `start` up to `stop`, in the wider of their types.
pub(super) fn between(start: &Operand, stop: &Operand) -> Result<Range> {
    let (min, end) = (start.index()?, stop.index()?);
    let dtype = match (start.is_number(), stop.is_number()) {
        (true, false) if start.literal(end.dtype()).is_ok() => end.dtype(),
        (false, true) if stop.literal(min.dtype()).is_ok() => min.dtype(),
        _ => min.dtype().promote(end.dtype()).unwrap_or(DType::I64),
    };
    if dtype.is_vector() {
        bail!(
            start.span.join(stop.span),
            "the bounds of a range are scalars, got {dtype}"
        );
    }
    let (min, end) = (min.cast(dtype), end.cast(dtype));
    let extent = match end.as_binary(BinaryOp::Add) {
        _ if min.is_int(0) => end,
        Some((first, extent)) if *first == min => extent.clone(),
        _ => arith::simplify(&(&end - &min)),
    };
    Ok(Range { min, extent })
}

/// An extent, a pair `(start, stop)`, or a `T.Range`.
pub(super) fn domain(operand: &Operand) -> Result<Range> {
    let bounds = match &operand.value {
        Value::Attr(attr) if let Attr::Call { args, .. } = &**attr => {
            let bound = |attr: &Attr| match attr {
                Attr::Expr(expr) => Value::Expr(expr.clone()),
                other => other.as_int().map_or(Value::None, Value::from),
            };
            args.iter()
                .map(|attr| Operand::new(bound(attr), operand.span))
                .collect()
        }
        _ => operand.one_or_items(),
    };
    match &bounds[..] {
        [extent] => between(&Operand::new(0, operand.span), extent),
        [start, stop] => between(start, stop),
        _ => Err(operand.expected("an extent or a pair (start, stop)")),
    }
}

fn axis(range: Range, step: Option<&Operand>, dtype: Option<&Operand>) -> Result<Axis> {
    let place = dtype.map_or(Span::NONE, |dtype| dtype.span);
    let dtype = dtype.map_or(Ok(range.extent.dtype()), Operand::dtype)?;
    if !dtype.is_integer() || dtype.is_vector() {
        bail!(place, "a loop counts in an integer type, got {dtype}");
    }
    let step = step.map(|step| match step.index()? {
        zero if zero.is_int(0) => bail!(step.span, "the step of a loop cannot be zero"),
        _ => scalars::converted(step, dtype),
    });
    let range = Range {
        min: range.min.cast(dtype),
        extent: range.extent.cast(dtype),
    };
    Ok(Axis {
        range,
        step: step.transpose()?.filter(|step| !step.is_int(1)),
    })
}

fn single(call: Arguments, kind: LoopKind) -> Result<Value> {
    let [start, stop, step, notes, dtype, _] = call.bind(
        1,
        ["start", "stop", "step", "annotations", "dtype", "unroll"],
    )?;
    let range = match stop.given() {
        Some(stop) => between(&start, stop)?,
        None => between(&Operand::new(0, start.span), &start)?,
    };
    let axes = vec![axis(range, step.given(), dtype.given())?];
    Ok(Value::object(
        NEST,
        Nest {
            axes,
            kind,
            annotations: annotations(&notes)?,
        },
    ))
}

pub(super) fn refuse_else(otherwise: &[ast::Stmt]) -> Result<()> {
    otherwise.first().map_or(Ok(()), |first| {
        unsupported!(span_of(first), "`else` after a loop")
    })
}

fn visit_for(parser: &mut Parser<'_>, node: &ast::StmtFor) -> Result<()> {
    refuse_else(&node.orelse)?;
    let iterated = match node.iter.as_call_expr() {
        Some(call) if parser.eval(&call.func)?.value.as_path() == Some("range") => {
            let arguments = Arguments {
                name: "range".into(),
                ..parser.eval_arguments(call)?
            };
            Operand::new(single(arguments, LoopKind::Serial)?, span_of(call))
        }
        _ => parser.eval(&node.iter)?,
    };
    let Some(nest) = iterated.value.as_object::<Nest>() else {
        return Err(iterated.expected(
            "`range`, `T.serial`, `T.grid`, `T.parallel`, `T.vectorized` or `T.unroll`",
        ));
    };
    nested(parser, &node.body, |parser| {
        let mut values = Vec::new();
        for (index, axis) in nest.axes.iter().enumerate() {
            let var = Var::new(
                variable_name(&node.target, index, nest.axes.len()),
                axis.range.extent.dtype(),
            );
            let (range, value) = axis.with_unit_step(&var);
            let header = Loop::new(var, range.extent, Stmt::nop());
            let header = Loop {
                min: range.min,
                kind: nest.kind.clone(),
                annotations: nest.annotations.clone(),
                ..header
            };
            open(parser, FrameKind::Loop(header), span_of(node))?;
            values.push(value.into());
        }
        parser.assign(
            &node.target,
            Operand::new(Value::one_or_tuple(values), iterated.span),
            &bind_plainly,
        )
    })
}

impl Axis {
    /// The range of a counter `var` that steps by one, and the value that the program's variable then has.
    fn with_unit_step(&self, var: &Var) -> (Range, Expr) {
        let Some(step) = &self.step else {
            return (self.range.clone(), var.expr());
        };
        let count = match step.as_int() {
            Some(..0) => (-self.range.extent.clone()).ceil_div(-step.clone()),
            _ => self.range.extent.clone().ceil_div(step),
        };
        (Range::up_to(count), var.expr() * step + &self.range.min)
    }
}

fn variable_name(target: &ast::Expr, index: usize, count: usize) -> Name {
    let targets = elements(target).unwrap_or(std::slice::from_ref(target));
    match targets.get(index).and_then(ast::Expr::as_name_expr) {
        Some(name) if targets.len() == count => name.id.as_str().into(),
        _ => format!("ax{index}").into(),
    }
}

/// The variable and thread index that a result of `T.env_thread` or `T.iter_var` stands for.
pub(super) fn thread_of(parser: &mut Parser<'_>, node: &Attr) -> Option<(Var, Name)> {
    match node {
        Attr::Expr(expr) => Some((
            expr.as_var()?.clone(),
            builder(parser).threads.get(expr.as_var()?)?.clone(),
        )),
        Attr::Call { args, .. } if let [Attr::Expr(var), _, _, tag] = &args[..] => {
            Some((var.as_var()?.clone(), tag.as_str()?.into()))
        }
        _ => None,
    }
}

/// Opens a loop across a thread index. One index may be launched many times, so each launch has its own variable.
pub(super) fn launch(
    parser: &mut Parser<'_>,
    thread: &Var,
    tag: Name,
    extent: &Operand,
    span: Span,
) -> Result<Expr> {
    let extent = extent.index()?;
    let var = Var::new(thread.name().clone(), extent.dtype());
    builder(parser).threads.insert(var.clone(), tag.clone());
    if matches!(parser.variables.get(thread.name()), Some(Value::Expr(named)) if named.as_var() == Some(thread))
    {
        parser.define(thread.name(), var.expr());
    }
    let header = Loop {
        kind: LoopKind::launched(&*tag),
        ..Loop::new(var.clone(), extent, Stmt::nop())
    };
    open(parser, FrameKind::Loop(header), span).map(|()| var.expr())
}
