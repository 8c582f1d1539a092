//! The inference rule of the canonical dialect.

use super::infer_call;
use tirlab_infer::relation::{self, Sizes};
use tirlab_infer::{Answer, Node, Rule, function_type};
use tirlab_ir::graph::{Atom, CallTir, Dims, Op, TensorType, Type, Value};
use tirlab_ir::{DType, Func, tir};
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

/// Types Relax: its operators, and the calls, tuples and branches between them.
#[derive(Clone, Copy, Debug, Default)]
pub struct RelaxRule;

impl Rule for RelaxRule {
    fn recognizes(&self, dialect: &str) -> bool {
        dialect == Op::RELAX
    }

    fn infer(&self, node: &Node<'_>) -> Result<Answer> {
        let span = node.span();
        Ok(Answer::Type(match node.value() {
            Value::Atom(atom) => node.type_of(atom).into_owned(),
            Value::Call(call) => infer_call(call, &types_of(node, &call.args), span)?,
            Value::CallTir(call) => call_tir(node, call)?,
            Value::Apply { callee, args } => apply(node, callee, args)?,
            Value::GetItem(tuple, index) => field_type(&node.type_of(tuple), *index, span)?,
            Value::MatchCast(atom, ty) => {
                let found = node.type_of(atom);
                if !relation::compatible(ty, &found) {
                    bail!(
                        span,
                        "`match_cast` can never succeed: the value is {found}, not {ty}"
                    );
                }
                ty.clone()
            }
            Value::If {
                condition,
                then,
                otherwise,
            } => {
                check_condition(&node.type_of(condition), span)?;
                relation::join(&node.result_of(then), &node.result_of(otherwise))
            }
            Value::Closure(function) => {
                let own: Vec<_> = function
                    .params
                    .iter()
                    .filter_map(|p| p.declared.as_ref())
                    .flat_map(Type::symbols)
                    .collect();
                let hidden = |symbol: &tir::Var| !node.in_scope(symbol) && !own.contains(symbol);
                let found = || relation::forget(&node.type_of(&function.body.result), &hidden);
                function_type(
                    function,
                    function
                        .returns
                        .clone()
                        .filter(|ty| *ty != Type::UNIT)
                        .unwrap_or_else(found),
                )
            }
            Value::Construct { .. } | Value::Match { .. } => {
                unsupported!(span, "a data type in a Relax function")
            }
        }))
    }
}

fn types_of(node: &Node<'_>, atoms: &[Atom]) -> Vec<Type> {
    atoms
        .iter()
        .map(|atom| node.type_of(atom).into_owned())
        .collect()
}

pub(super) fn field_type(tuple: &Type, index: usize, span: Span) -> Result<Type> {
    match tuple {
        Type::Tuple(fields) if index < fields.len() => Ok(fields[index].clone()),
        Type::Tuple(fields) => bail!(
            span,
            "a tuple of {} fields has no field {index}",
            fields.len()
        ),
        Type::Any => Ok(Type::Any),
        other => bail!(span, "only a tuple has fields, and this is {other}"),
    }
}

fn check_condition(ty: &Type, span: Span) -> Result<()> {
    let single = |dims: &Dims| {
        dims.known()
            .unwrap_or_default()
            .iter()
            .all(|extent| extent.as_int().is_none_or(|n| n == 1))
    };
    match ty {
        Type::Tensor(TensorType { dims, dtype }) if !dtype.is_float() && single(dims) => Ok(()),
        Type::Prim(dtype) if !dtype.is_float() => Ok(()),
        Type::Any => Ok(()),
        other => bail!(
            span,
            "the condition of `if` must be a single bool, got {other}"
        ),
    }
}

fn apply(node: &Node<'_>, callee: &Atom, args: &[Atom]) -> Result<Type> {
    let name = match callee {
        Atom::Global(name) => name,
        Atom::Var(var) => var.name(),
        _ => return Ok(Type::Any),
    };
    let function = match &*node.type_of(callee) {
        Type::Func(function) => function.clone(),
        Type::Any => return Ok(Type::Any),
        other => bail!(node.span(), "`{name}` is {other}, which cannot be called"),
    };
    let Some(params) = &function.params else {
        return Ok(function.result.clone());
    };
    let types = types_of(node, args);
    if params.len() != types.len() {
        bail!(
            node.span(),
            "`{name}` takes {} arguments, got {}",
            params.len(),
            types.len()
        );
    }
    let mut sizes = Sizes::default();
    params
        .iter()
        .zip(&types)
        .for_each(|(param, ty)| sizes.bind(param, ty));
    for (index, (param, ty)) in params.iter().zip(&types).enumerate() {
        let expected = sizes.apply(&relation::forget(param, &|symbol| !sizes.has(symbol)));
        if !relation::compatible(&expected, ty) {
            bail!(
                node.span(),
                "`{name}` needs {expected} for argument {}, got {ty}",
                index + 1
            );
        }
    }
    // A closure's result may mention sizes that it captured.
    let own: Vec<_> = params.iter().flat_map(Type::symbols).collect();
    let unknown =
        |symbol: &tir::Var| !sizes.has(symbol) && (own.contains(symbol) || !node.in_scope(symbol));
    Ok(sizes.apply(&relation::forget(&function.result, &unknown)))
}

fn call_tir(node: &Node<'_>, call: &CallTir) -> Result<Type> {
    let (span, name) = (node.span(), &call.kernel);
    let Some(kernel) = node.module().get(name).and_then(Func::as_prim) else {
        let error = Diagnostic::invalid(span, format!("the module has no TIR function `{name}`"));
        return Err(error.with_suggestion(name, node.module().prim_funcs().map(|(name, _)| name)));
    };
    let mut passed = types_of(node, &call.args);
    for (index, result) in call.result.leaves().into_iter().enumerate() {
        if result
            .as_tensor()
            .is_none_or(|tensor| tensor.dims.known().is_none())
        {
            bail!(
                span,
                "`call_tir` must state each result of `{name}` as a tensor with a shape, got {result}"
            );
        }
        match call.inplace.get(index).copied().flatten() {
            None => passed.push(result.clone()),
            Some(position) => match passed[..call.args.len()].get(position) {
                Some(ty) if relation::compatible(ty, result) => {}
                Some(ty) => bail!(
                    span,
                    "`{name}` cannot overwrite argument {position}, which is {ty}, with {result}"
                ),
                None => bail!(
                    span,
                    "`{name}` cannot overwrite argument {position}: there are {}",
                    call.args.len()
                ),
            },
        }
    }
    let at_kernel = |message| {
        Diagnostic::invalid(span, message)
            .with_label(kernel.span, format!("`{name}` is defined here"))
    };
    if passed.len() != kernel.params.len() {
        let (wanted, args) = (kernel.params.len(), call.args.len());
        let results = passed.len() - args;
        return Err(at_kernel(format!(
            "`{name}` has {wanted} parameters, got {args} arguments and {results} results"
        )));
    }
    let mut sizes = Sizes::default();
    for (index, (param, ty)) in kernel.params.iter().zip(&passed).enumerate() {
        match (param, call.args.get(index)) {
            (tir::Param::Scalar(var), Some(Atom::Prim(value))) if value.dtype().is_integer() => {
                sizes.set(var, &value.clone().cast(DType::I64));
            }
            _ => sizes.bind(&relation::param_type(param), ty),
        }
    }
    for (index, (param, ty)) in kernel.params.iter().zip(&passed).enumerate() {
        let expected = sizes.apply(&relation::param_type(param));
        let fits = match (&expected, ty) {
            (Type::Prim(_), Type::Prim(_)) => true,
            _ => relation::compatible(&expected, ty),
        };
        if !fits {
            let role = if index < call.args.len() {
                "the argument is"
            } else {
                "the result is stated as"
            };
            return Err(at_kernel(format!(
                "`{name}` needs {expected} for `{}`, but {role} {ty}",
                param.name()
            )));
        }
    }
    Ok(call.result.clone())
}
