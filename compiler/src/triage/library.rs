//! TVM lowers a few operators to calls of its runtime library. They are put back, so that those stages can run.

use tirlab_infer::relation::same_extent;
use tirlab_ir::graph::{Annotations, Atom, Call, Function, Type, Value, Var};
use tirlab_ir::tir::{Buffer, Callee, Expr, ExprKind, PrimFunc, StmtKind};
use tirlab_ir::{Attrs, DType, Module};
use tirlab_ops::Builder;

/// The flags that follow the data in a call of `relax.run.unique`.
const UNIQUE_FLAGS: [&str; 4] = ["sorted", "return_index", "return_inverse", "return_counts"];

/// The same program, with tirlab's operators and kernels for the library functions that it knows.
pub(super) fn without_library_calls(module: &Module) -> Module {
    let mut result = module.clone();
    for (name, kernel) in module.prim_funcs() {
        if let Some(sorting) = sorting_kernel(kernel) {
            result.set(name.clone(), sorting);
        }
    }
    for (name, function) in module.graph_functions() {
        let (mut function, mut has_changed) = (Function::clone(function), false);
        function.body.walk_mut(&mut |binding| {
            if let Value::Call(call) = &binding.value
                && let Some(value) = operator_for(call)
            {
                binding.value = value;
                has_changed = true;
            }
        });
        if has_changed {
            result.set(name.clone(), function);
        }
    }
    result
}

fn operator_for(call: &Call) -> Option<Value> {
    // What a program prints is not among its results.
    if call.op.as_relax() == Some("print") {
        return Some(Value::Atom(Atom::UNIT));
    }
    let [Atom::Extern(callee), data, settings @ ..] = &call.args[..] else {
        return None;
    };
    if !matches!(call.op.as_relax()?, "call_packed" | "call_pure_packed") {
        return None;
    }
    let operator = callee.strip_prefix("relax.run.")?;
    let attrs = match operator {
        "print" => return Some(Value::Atom(Atom::UNIT)),
        "assert_op" | "nonzero" | "shape_to_tensor" => Attrs::new(),
        "unique" => unique_attributes(settings)?,
        _ => return None,
    };
    Some(Call::relax(operator, vec![data.clone()], attrs).into())
}

fn unique_attributes(settings: &[Atom]) -> Option<Attrs> {
    let number = |setting: &Atom| match setting {
        Atom::Prim(value) => value.as_int(),
        _ => None,
    };
    let mut attrs = Attrs::new();
    for (key, flag) in UNIQUE_FLAGS.into_iter().zip(settings) {
        attrs.set(key, number(flag)? != 0);
    }
    if let Some(axis) = settings.get(UNIQUE_FLAGS.len()) {
        attrs.set("axis", number(axis)?);
    }
    Some(attrs)
}

/// tirlab's kernel for one that only hands all its buffers to a function of `tvm.contrib.sort`.
fn sorting_kernel(kernel: &PrimFunc) -> Option<PrimFunc> {
    let (callee, args) = opaque_call(only_effect(kernel)?, "call_packed")?.split_first()?;
    let operator = text(callee)?.strip_prefix("tvm.contrib.sort.")?;
    let buffers: Vec<&Buffer> = kernel.buffers().collect();
    let (arrays, settings) = args.split_at_checked(buffers.len())?;
    let mut passed = arrays.iter().zip(&buffers);
    if !passed.all(|(array, buffer)| is_whole(array, buffer)) {
        return None;
    }
    let attrs = sorting_attributes(operator, settings, buffers.last()?.dtype)?;

    let mut builder = Builder::new(Annotations::default());
    builder.at(kernel.span);
    let data = Type::tensor(buffers[0].shape.clone(), buffers[0].dtype);
    let data = builder.param(Var::new("data"), data);
    let sorted = builder.op(operator, [Atom::from(&data.var)], attrs).ok()?;
    let mut alone = Module::default();
    alone.set("main", builder.finish(vec![data], sorted, kernel.span));
    let legalized = tirlab_ops::legalize(&alone).ok()?;
    let (_, own) = legalized.prim_funcs().next()?;
    (own.params.len() == kernel.params.len()).then(|| PrimFunc {
        private: kernel.private,
        ..PrimFunc::clone(own)
    })
}

fn sorting_attributes(operator: &str, settings: &[Expr], last_output: DType) -> Option<Attrs> {
    let is_descending = settings.last()?.as_int()? == 0;
    let attrs = match (operator, settings) {
        ("sort" | "argsort", [axis, _]) => Attrs::new()
            .with("axis", axis.as_int()?)
            .with("descending", is_descending),
        ("topk", [k, axis, returned, _]) => Attrs::new()
            .with("k", k.as_int()?)
            .with("axis", axis.as_int()?)
            .with("ret_type", text(returned)?)
            .with("largest", is_descending),
        _ => return None,
    };
    if operator == "sort" || !last_output.is_integer() {
        return Some(attrs);
    }
    Some(attrs.with("dtype", last_output))
}

/// The one expression that the kernel evaluates, if it does nothing else.
fn only_effect(kernel: &PrimFunc) -> Option<&Expr> {
    let mut effects = Vec::new();
    kernel.body.walk(&mut |stmt| match stmt.kind() {
        StmtKind::Seq(_) | StmtKind::Declare(_) | StmtKind::Attr { .. } => {}
        StmtKind::Block(block) if block.predicate.is_none() => {}
        effect => effects.push(effect),
    });
    match effects[..] {
        [StmtKind::Evaluate(expr)] => Some(expr),
        _ => None,
    }
}

/// Whether `array` describes all of `buffer`, densely.
fn is_whole(array: &Expr, buffer: &Buffer) -> bool {
    let Some([data, shape, strides, _, _, offset]) = opaque_call(array, "tvm_stack_make_array")
    else {
        return false;
    };
    let extents = opaque_call(shape, "tvm_stack_make_shape").unwrap_or_default();
    let is_same = |(stated, own): (&Expr, &Expr)| {
        let [stated, own] = [stated, own].map(|extent| extent.clone().cast(DType::I64));
        same_extent(&stated, &own) == Some(true)
    };
    data.as_var() == Some(&buffer.data)
        && strides.is_int(0)
        && offset.is_int(0)
        && extents.len() == buffer.rank()
        && extents.iter().zip(&buffer.shape).all(is_same)
}

/// The arguments, if `expr` is a call of `T.name`.
fn opaque_call<'e>(expr: &'e Expr, wanted: &str) -> Option<&'e [Expr]> {
    match expr.kind() {
        ExprKind::Call {
            callee: Callee::Opaque { name, .. },
            args,
        } if **name == *wanted => Some(args),
        _ => None,
    }
}

fn text(expr: &Expr) -> Option<&str> {
    match expr.kind() {
        ExprKind::Str(text) => Some(text),
        _ => None,
    }
}
