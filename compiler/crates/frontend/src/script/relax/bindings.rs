//! The bindings of the function being read. A nested call is bound to a variable as soon as it is evaluated.

use crate::script::unbound::Unbound;
use crate::script::{Operand, Parser, Value, ir};
use tirlab_ir::graph::{self, Atom, Binding, Body, Type, Var};
use tirlab_ir::{Attr, Attrs, Map, Name, tir};
use tirlab_source::{Result, Span, bail};

#[derive(Default)]
pub(super) struct Builder {
    /// The bodies that are open, innermost last.
    pub(super) bodies: Vec<OpenBody>,
    /// What the text says of each variable, for the few spellings that need to know while parsing.
    pub(super) declared: Map<Var, Type>,
    aliases: Map<Var, Atom>,
    /// The `value=` of the last `R.Prim`.
    pub(super) stated_value: Option<tir::Expr>,
    /// The scalar parameters whose names also serve as symbolic sizes.
    pub(super) scalars: Map<tir::Var, Var>,
    /// The expressions that Python has written outside any `@R.function`.
    pub(super) unbound: Unbound,
    /// Each `relax.Var`, as the parameter that it can be.
    pub(super) variables: Map<Var, graph::Param>,
    /// The types that have been [inferred](super::inference) while reading.
    pub(super) inferred: graph::Annotations,
    /// What the functions that a `BlockBuilder` has finished give.
    pub(super) results: Map<Name, Type>,
}

#[derive(Default)]
pub(super) struct OpenBody {
    pub(super) bindings: Vec<Binding>,
    /// Inside `with R.dataflow():`, the variables that `R.output` has named.
    pub(super) outputs: Option<Vec<Var>>,
    pub(super) result: Option<Atom>,
    pub(super) attrs: Attrs,
    pub(super) is_branch: bool,
}

pub(super) fn builder<'p>(parser: &'p mut Parser<'_>) -> &'p mut Builder {
    parser.state()
}

pub(super) fn open_body<'p>(parser: &'p mut Parser<'_>, span: Span) -> Result<&'p mut OpenBody> {
    match builder(parser).bodies.last_mut() {
        Some(body) => Ok(body),
        None => bail!(span, "this can only stand in the body of an `@R.function`"),
    }
}

/// Runs `work` with a new body open, and returns that.
pub(super) fn collect(
    parser: &mut Parser<'_>,
    work: impl FnOnce(&mut Parser<'_>) -> Result<()>,
) -> Result<OpenBody> {
    builder(parser).bodies.push(OpenBody::default());
    let result = work(parser);
    let body = builder(parser).bodies.pop().unwrap_or_default();
    result.map(|()| body)
}

impl OpenBody {
    pub(super) fn yielding(self, result: Atom) -> Body {
        Body {
            bindings: self.bindings,
            result,
        }
    }
}

pub(super) fn bind(
    parser: &mut Parser<'_>,
    var: Var,
    value: graph::Value,
    span: Span,
) -> Result<Atom> {
    match &value {
        graph::Value::Atom(atom) => drop(builder(parser).aliases.insert(var.clone(), atom.clone())),
        graph::Value::MatchCast(_, ty)
        | graph::Value::CallTir(graph::CallTir { result: ty, .. }) => {
            builder(parser).declared.insert(var.clone(), ty.clone());
        }
        _ => {}
    }
    if builder(parser).bodies.is_empty() && parser.symbols.is_none() {
        super::inference::record(parser, &var, &value, span)?;
        return Ok(builder(parser).unbound.add(var, value, span));
    }
    let body = open_body(parser, span)?;
    let mut binding = Binding::new(var.clone(), value, span);
    binding.dataflow = body.outputs.is_some();
    body.bindings.push(binding);
    Ok(var.into())
}

/// Binds the value of the expression at `span`, under the name that it is being assigned to if it has one.
pub(super) fn emit(
    parser: &mut Parser<'_>,
    value: impl Into<graph::Value>,
    span: Span,
) -> Result<Value> {
    let name: Name = match parser.targets.get(&span).map(Vec::as_slice) {
        Some([name]) => name.clone(),
        _ => "lv".into(),
    };
    bind(parser, Var::new(name), value.into(), span).map(Value::from)
}

pub(super) fn atom(parser: &mut Parser<'_>, operand: &Operand) -> Result<Atom> {
    parser.spend(operand.value.extent().size, operand.span)?;
    Ok(match &operand.value {
        Value::Atom(atom) => (**atom).clone(),
        Value::Tuple(_) => Atom::Tuple(atoms(parser, &operand.items()?)?),
        value if let Some(parameter) = scalar_parameter(parser, value) => parameter.into(),
        Value::None => Atom::UNIT,
        Value::Str(text) => Atom::Str(text.clone()),
        Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Expr(_) => {
            Atom::Prim(super::values::prim(operand)?)
        }
        Value::Attr(attr) if let Attr::Meta(reference) = &**attr => {
            Atom::Meta(reference.clone(), None)
        }
        other => Atom::Global(
            ir::function_name(parser, other).ok_or_else(|| operand.expected("a Relax value"))?,
        ),
    })
}

/// The parameter that `value` is, if it is one that also serves as a symbolic size.
pub(super) fn scalar_parameter(parser: &mut Parser<'_>, value: &Value) -> Option<Var> {
    let Value::Expr(expr) = value else {
        return None;
    };
    builder(parser).scalars.get(expr.as_var()?).cloned()
}

pub(super) fn atoms(parser: &mut Parser<'_>, operands: &[Operand]) -> Result<Vec<Atom>> {
    operands
        .iter()
        .map(|operand| atom(parser, operand))
        .collect()
}

/// What a variable was bound to, if that is an atom.
pub(super) fn resolved(parser: &mut Parser<'_>, atom: Atom) -> Atom {
    atom.as_var()
        .and_then(|var| builder(parser).aliases.get(var))
        .cloned()
        .unwrap_or(atom)
}

/// The expression that a variable was bound to, as in `m = n + 1`. Any other operand stays as it is.
pub(super) fn scalar_behind(parser: &mut Parser<'_>, operand: &Operand) -> Operand {
    match &operand.value {
        Value::Atom(atom) if let Atom::Prim(expr) = resolved(parser, (**atom).clone()) => {
            Operand::new(expr, operand.span)
        }
        _ => operand.clone(),
    }
}

/// The type of an atom, as far as the text has stated it or it has been inferred.
pub(super) fn stated_type(parser: &mut Parser<'_>, atom: &Atom) -> Option<Type> {
    match atom
        .as_var()
        .and_then(|var| builder(parser).declared.get(var))
    {
        Some(ty) => Some(ty.clone()),
        None => match resolved(parser, atom.clone()) {
            Atom::Var(var) => {
                let state = builder(parser);
                state
                    .declared
                    .get(&var)
                    .or(state.inferred.get(&var))
                    .cloned()
            }
            other => graph::Annotations::default().of(&other),
        },
    }
}
