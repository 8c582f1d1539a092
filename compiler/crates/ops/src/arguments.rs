//! Matches the arguments of a Python call with an operator's parameters.

use super::definition::{OpDef, Parameter, ParameterKind, lookup};
use tirlab_ir::graph::{Atom, Call, Type};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attr, Attrs, DType, Name, Scalar, join};
use tirlab_source::{Diagnostic, Result, Span, bail};

/// A value as the parser has it. Numbers, strings and tuples may come as either an atom or an attribute.
#[derive(Clone, Debug)]
pub enum Argument {
    /// An operand.
    Atom(Atom),
    /// A value that is known when the program is read.
    Attr(Attr),
    /// For `out_ty=` and `ty_args=`, and their older names.
    Types(Vec<Type>),
}

type Keywords = Vec<(Name, Argument)>;

/// Makes the call `R.name(positional…, keywords…)`. Positional operand `i` becomes `args[i]`.
pub fn bind_arguments(
    name: &str,
    positional: Vec<Argument>,
    keywords: Keywords,
    span: Span,
) -> Result<Call> {
    let op = lookup(name, span)?;
    let (positional, keywords) = upgrade(name, positional, keywords);
    let mut given: Vec<Vec<Argument>> = vec![Vec::new(); op.params.len()];
    let (mut position, count) = (0, positional.len());
    for argument in positional {
        let Some(param) = op.params.get(position) else {
            let message = format!("`{name}` takes at most {position} arguments, got {count}");
            return Err(Diagnostic::invalid(span, message).with_help(usage(op)));
        };
        given[position].push(argument);
        position += usize::from(param.kind != ParameterKind::Rest);
    }
    let mut call = Call::relax(op.name, Vec::new(), Attrs::new());
    for (key, argument) in keywords {
        let is_types = matches!(&*key, "sinfo_args" | "out_sinfo" | "ty_args" | "out_ty");
        let wanted = |param: &Parameter| {
            param.name == &*key || is_types && param.kind == ParameterKind::Types
        };
        let Some(position) = op.params.iter().position(wanted) else {
            // TVM prints the types that a pass left on a call, although the operator's own rule gives them too.
            if is_types {
                continue;
            }
            if op.takes_any_attribute()
                && let Some(value) = attribute(argument)
            {
                call.attrs.set(&key, value);
                continue;
            }
            let error = Diagnostic::invalid(span, format!("`{name}` has no parameter `{key}`"));
            return Err(error
                .with_suggestion(&key, op.params.iter().map(|param| param.name))
                .with_help(usage(op)));
        };
        if !given[position].is_empty() {
            bail!(span, "`{name}` got two values for `{key}`");
        }
        given[position].push(argument);
    }

    let mut kept = 0;
    for (param, arguments) in op.params.iter().zip(given) {
        let wrong = |what: &str| {
            Diagnostic::invalid(span, format!("`{}` of `{name}` must be {what}", param.name))
        };
        if arguments.is_empty() && param.kind != ParameterKind::Rest {
            let Some(default) = &param.default else {
                return Err(
                    Diagnostic::invalid(span, format!("`{name}` needs `{}`", param.name))
                        .with_help(usage(op)),
                );
            };
            if param.is_operand() {
                call.args
                    .extend(operand(Argument::Attr(default.clone()), param.kind));
            }
        }
        for argument in arguments {
            match (param.kind, argument) {
                (ParameterKind::Types, Argument::Types(types)) => call.type_args = types,
                (ParameterKind::Types, Argument::Attr(Attr::None) | Argument::Atom(Atom::None)) => {
                }
                (ParameterKind::Types, Argument::Attr(Attr::List(items))) if items.is_empty() => {}
                (ParameterKind::Types, Argument::Atom(Atom::Tuple(items))) if items.is_empty() => {}
                (ParameterKind::Types, _) => return Err(wrong("a type or a list of types")),
                (ParameterKind::Attribute, argument) => {
                    let value =
                        attribute(argument).ok_or_else(|| wrong("known at compile time"))?;
                    // Releases before 0.26 write an element type that is not set as "void".
                    let unset = param.name.ends_with("dtype")
                        && value.as_dtype().is_some_and(DType::is_void);
                    call.attrs
                        .set(param.name, if unset { Attr::None } else { value });
                }
                (kind, argument) => {
                    let atom = operand(argument, kind).ok_or_else(|| wrong("a value"))?;
                    let left_out = atom == Atom::None && param.default.is_some();
                    call.args.push(atom);
                    kept = if left_out { kept } else { call.args.len() };
                }
            }
        }
    }
    call.args.truncate(kept);
    Ok(call)
}

/// Rewrites the arguments that older releases print into those of today's signature.
fn upgrade(
    name: &str,
    mut positional: Vec<Argument>,
    mut keywords: Keywords,
) -> (Vec<Argument>, Keywords) {
    let has = |keywords: &Keywords, key: &str| keywords.iter().any(|(given, _)| **given == *key);
    match name {
        // The value used to be an operand, and then came before the mode.
        "nn.pad" if positional.len() == 2 && has(&keywords, "pad_width") => {
            keywords.extend(positional.pop().map(|value| ("pad_value".into(), value)));
        }
        "nn.pad"
            if positional.get(2).is_some_and(|third| {
                attribute(third.clone()).is_some_and(|third| third.as_float().is_some())
            }) =>
        {
            keywords.push(("pad_value".into(), positional.remove(2)));
        }
        // Separators only guide the flattening of buffers for accelerators.
        "layout_transform" => {
            positional.truncate(3);
            keywords.retain(|(key, _)| !key.ends_with("axis_separators"));
        }
        _ => {}
    }
    (positional, keywords)
}

pub(super) fn usage(op: &OpDef) -> String {
    format!(
        "it is called as R.{}({})",
        op.name,
        join(op.params.iter().map(|param| param.name))
    )
}

pub(super) fn operand(argument: Argument, kind: ParameterKind) -> Option<Atom> {
    let atom = match argument {
        Argument::Atom(atom) => atom,
        Argument::Attr(attr) => atom_of(attr)?,
        Argument::Types(_) => return None,
    };
    let extent = |atom: &Atom| match atom {
        Atom::Prim(extent) if extent.dtype().is_integer() => Some(extent.clone().cast(DType::I64)),
        _ => None,
    };
    Some(match (kind, atom) {
        (ParameterKind::Shape, Atom::Tuple(fields)) => {
            Atom::Shape(fields.iter().map(extent).collect::<Option<_>>()?)
        }
        (ParameterKind::Shape, atom @ Atom::Prim(_)) => Atom::Shape(vec![extent(&atom)?]),
        (ParameterKind::DType, Atom::Str(text)) => Atom::DType(DType::parse(&text)?),
        (ParameterKind::Function, Atom::Str(name)) => Atom::Extern(name),
        (ParameterKind::Tuple, atom @ (Atom::Constant(_) | Atom::Meta(..) | Atom::Prim(_))) => {
            Atom::Tuple(vec![atom])
        }
        (_, atom) => atom,
    })
}

fn atom_of(attr: Attr) -> Option<Atom> {
    Some(match attr {
        Attr::None => Atom::None,
        Attr::Bool(value) => Atom::Prim(Expr::bool(value)),
        Attr::Int(value) => Atom::Prim(Expr::i64(value)),
        Attr::Float(value) => Atom::Prim(Expr::float(value, DType::F64)),
        Attr::Str(text) => Atom::Str(text),
        Attr::DType(dtype) => Atom::DType(dtype),
        Attr::Expr(value) => Atom::Prim(value),
        Attr::Tensor(tensor) => tensor.into(),
        Attr::Meta(reference) => Atom::Meta(reference, None),
        Attr::List(items) => Atom::Tuple(items.into_iter().map(atom_of).collect::<Option<_>>()?),
        _ => return None,
    })
}

fn attribute(argument: Argument) -> Option<Attr> {
    let number = |value: Expr| match value.as_scalar() {
        Some(Scalar::Int(flag)) if value.dtype().is_bool() => Attr::Bool(flag != 0),
        Some(Scalar::Int(value)) => Attr::Int(value),
        Some(Scalar::Float(value)) => Attr::Float(value),
        None => Attr::Expr(value),
    };
    Some(match argument {
        Argument::Attr(Attr::List(items)) => Attr::List(
            items
                .into_iter()
                .map(|item| attribute(Argument::Attr(item)))
                .collect::<Option<_>>()?,
        ),
        Argument::Attr(Attr::Expr(value)) | Argument::Atom(Atom::Prim(value)) => number(value),
        Argument::Attr(attr) => attr,
        Argument::Atom(Atom::Tuple(fields)) => Attr::List(
            fields
                .into_iter()
                .map(|field| attribute(Argument::Atom(field)))
                .collect::<Option<_>>()?,
        ),
        Argument::Atom(Atom::Shape(extents)) => {
            Attr::List(extents.into_iter().map(number).collect())
        }
        Argument::Atom(Atom::Str(text)) => Attr::Str(text),
        Argument::Atom(Atom::DType(dtype)) => Attr::DType(dtype),
        Argument::Atom(Atom::None) => Attr::None,
        Argument::Atom(Atom::Meta(reference, _)) => Attr::Meta(reference),
        Argument::Atom(Atom::Constant(constant)) => {
            let tensor = constant
                .value()
                .filter(|tensor| tensor.shape().is_empty())?;
            number(Expr::scalar(tensor.get(0)?, tensor.dtype()))
        }
        _ => return None,
    })
}
