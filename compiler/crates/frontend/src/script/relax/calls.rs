//! Calls to operators, to kernels and to other functions.

use std::sync::Arc;

use super::bindings::{atom, atoms, bind, emit, resolved, scalar_parameter, stated_type};
use super::{TOKEN, types};
use crate::script::closure::Closure;
use crate::script::te::{TeCall, call_te};
use crate::script::{Arguments, Dialects, Operand, Parser, Value, ir, tir};
use tirlab_ir::graph::{self, Atom, CallTir, Dims, Type, Var};
use tirlab_ir::{Func, Module, Name};
use tirlab_ops::{self as ops, Argument};
use tirlab_source::{Result, bail, unsupported};

pub(super) fn register(dialects: &mut Dialects) {
    let help = "Calls a TIR function, which writes the results: (kernel, (arguments), type).";
    dialects.register_family(
        "R",
        ["call_tir", "call_tir_inplace", "call_tir_with_grad"],
        help,
        call_kernel,
    );
    dialects.register_function(
        "R.match_cast",
        "Checks a value's type, and binds the new sizes in it.",
        |parser, call| {
            let [value, ty] = call
                .bind(2, ["value", "ty"])
                .or_else(|_| call.bind(2, ["value", "struct_info"]))?;
            let cast = graph::Value::MatchCast(atom(parser, &value)?, types::type_of(parser, &ty)?);
            emit(parser, cast, call.span)
        },
    );
    dialects.register_function(
        "R.emit_te",
        "Builds a kernel from a tensor expression.",
        |parser, call| {
            let span = call.span;
            let TeCall {
                name,
                kernel,
                args,
                result,
            } = call_te(parser, call)?;
            // Its name depends on the module around it.
            super::bindings::open_body(parser, span)?;
            let kernel = ir::add_helper(parser, &name, kernel.into());
            emit(parser, CallTir::new(kernel, args, result), span)
        },
    );
    dialects.register_method(ir::GLOBAL, TOKEN, call_function);
    dialects.register_method("relax.Expr", "__call__", call_function);
}

fn call_function(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let mut args = atoms(parser, call.variadic()?)?;
    let callee = args.remove(0);
    emit(parser, graph::Value::Apply { callee, args }, call.span)
}

/// Whether the value holds anything that only exists once the program runs.
fn holds_atom(value: &Value) -> bool {
    match value {
        Value::Tuple(items) => items.iter().any(holds_atom),
        other => matches!(other, Value::Atom(_)) || other.type_name() == ir::GLOBAL,
    }
}

fn argument(parser: &mut Parser<'_>, operand: &Operand, is_type: bool) -> Result<Argument> {
    Ok(match &operand.value {
        Value::None => Argument::Attr(operand.attr()?),
        value if is_type || types::is_type(value) => {
            Argument::Types(types::types(parser, &operand.one_or_items())?)
        }
        value if value.as_object::<Closure>().is_some() => {
            Argument::Attr(tir::index_map(parser, operand)?)
        }
        value if holds_atom(value) || scalar_parameter(parser, value).is_some() => {
            Argument::Atom(atom(parser, operand)?)
        }
        _ => Argument::Attr(operand.attr()?),
    })
}

/// `R.name(…)`, for every name that is an operator's.
pub(super) fn call_operator(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let positional = call
        .positional
        .iter()
        .map(|operand| argument(parser, operand, false))
        .collect::<Result<_>>()?;
    let keywords = call.keywords.iter().map(|(name, operand)| {
        let is_type = matches!(&**name, "sinfo_args" | "ty_args" | "out_sinfo" | "out_ty");
        Ok((name.clone(), argument(parser, operand, is_type)?))
    });
    let mut bound = ops::bind_arguments(
        call.member(),
        positional,
        keywords.collect::<Result<_>>()?,
        call.span,
    )?;
    bound.arg_spans = call
        .positional
        .iter()
        .take(bound.args.len())
        .map(|operand| operand.span)
        .collect();
    if super::link::may_name_kernel(&bound) && parser.symbols.is_some() {
        ir::amend_once(parser, &"the calls by name".into(), |module| {
            super::link::link_kernels(module);
            Ok(())
        });
    }
    if parser.era.rounds_away {
        return super::classic::emit_call(parser, bound, call.span);
    }
    emit(parser, bound, call.span)
}

fn call_kernel(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    if let Some(upgraded) = super::early::call_tir(parser, &mut call)? {
        return Ok(upgraded);
    }
    // A gradient's name matters only to training.
    call.ignore(&["te_grad_name", "te_grad_kwargs"]);
    if call.member() == "call_tir_with_grad" {
        call.positional.truncate(3);
    }
    for (keyword, _) in &mut call.keywords {
        match &**keyword {
            "out_sinfo" => *keyword = "out_ty".into(),
            "func" => *keyword = "gvar".into(),
            _ => {}
        }
    }
    let (span, mut inplace) = (call.span, Vec::new());
    let [kernel, args, result, sizes] = if call.member() == "call_tir_inplace" {
        let [kernel, args, indices, result, sizes] =
            call.bind(4, ["gvar", "args", "inplace_indices", "out_ty", "tir_vars"])?;
        inplace = indices
            .one_or_items()
            .iter()
            .map(|index| Ok(usize::try_from(index.int()?).ok()))
            .collect::<Result<_>>()?;
        [kernel, args, result, sizes]
    } else {
        call.bind(3, ["gvar", "args", "out_ty", "tir_vars"])?
    };
    let Atom::Global(name) = atom(parser, &kernel).map(|callee| resolved(parser, callee))? else {
        return Err(kernel.expected("a TIR function of the module, such as `cls.add`"));
    };
    let mut args = kernel_arguments(parser, &args)?;
    let result = match &result.one_or_items()[..] {
        [only] => types::type_of(parser, only)?,
        _ => types::type_of(parser, &result)?,
    };
    if let Some(sizes) = sizes.given() {
        let (inputs, sizes) = (args.len(), size_arguments(parser, sizes)?);
        move_scalars(parser, &name, inputs, sizes.len());
        args.extend(sizes);
    }
    emit(
        parser,
        CallTir {
            inplace,
            ..CallTir::new(name, args, result)
        },
        span,
    )
}

/// The arguments are a tuple, a variable that holds one, or a single tensor.
fn kernel_arguments(parser: &mut Parser<'_>, args: &Operand) -> Result<Vec<Atom>> {
    let given = atom(parser, args)?;
    match (resolved(parser, given.clone()), stated_type(parser, &given)) {
        (Atom::Tuple(fields), _) => Ok(fields),
        (_, Some(Type::Tuple(fields))) => {
            let field = |index| {
                bind(
                    parser,
                    Var::new("lv"),
                    graph::Value::GetItem(given.clone(), index),
                    args.span,
                )
            };
            (0..fields.len()).map(field).collect()
        }
        _ => Ok(vec![given]),
    }
}

/// `tir_vars=R.shape([n])`.
fn size_arguments(parser: &mut Parser<'_>, sizes: &Operand) -> Result<Vec<Atom>> {
    let extents = match &sizes.value {
        Value::Atom(shape) => match stated_type(parser, shape) {
            Some(Type::Shape(Dims::Known(extents))) => extents,
            _ => unsupported!(sizes.span, "`tir_vars` whose extents are not written out"),
        },
        _ => types::extents(parser, sizes)?,
    };
    Ok(extents.into_iter().map(Atom::Prim).collect())
}

/// Before 0.26 a kernel took its `count` scalars last. Now they follow its `inputs`, before the outputs.
fn move_scalars(parser: &mut Parser<'_>, kernel: &Name, inputs: usize, count: usize) {
    let name = kernel.clone();
    ir::amend_once(parser, kernel, move |module: &mut Module| {
        let Some(Func::Prim(function)) = module.get(&name) else {
            return Ok(());
        };
        let mut function = Arc::unwrap_or_clone(function.clone());
        match function.params.get_mut(inputs..) {
            Some(rest) if rest.len() >= count => rest.rotate_right(count),
            _ => bail!(
                function.span,
                "`{name}` has too few parameters for {inputs} inputs and {count} `tir_vars`"
            ),
        }
        module.set(name, function);
        Ok(())
    });
}
