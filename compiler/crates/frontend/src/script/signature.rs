//! Python signatures as text, for the libraries whose functions only pass their arguments on to an operator.
//!
//! A signature is a list of parameters, such as `"%data %weight stride>strides padding=0 out_dtype? | groups=1"`.
//!
//! | Form | Means |
//! |---|---|
//! | `%name` | An operand. The others are attributes |
//! | `name>other` | The operator calls it `other`. With nothing after the `>`, it makes no difference and is dropped |
//! | `name=value`, `name?` | It has this default, or may be left out |
//! | after `\|` | Attributes that always have these values |

use tirlab_ir::{Attr, Attrs, Name};
use tirlab_source::{Result, Span, bail};

use super::{Arguments, Operand, Value};

/// A call's arguments as an operator takes them.
pub(super) struct Bound {
    /// In the order of the signature. One that was left out is `None`.
    pub(super) operands: Vec<Operand>,
    /// The other arguments that were given, unless as `None`, by the operator's names for them.
    pub(super) given: Vec<(&'static str, Operand)>,
    defaults: Attrs,
}

struct Parameter {
    name: &'static str,
    target: &'static str,
    is_operand: bool,
    is_required: bool,
    default: Option<Attr>,
}

impl Parameter {
    fn parse(text: &'static str) -> Parameter {
        let (head, default) = match text.split_once('=') {
            Some((head, default)) => (head, Some(literal(default))),
            None => (text.trim_end_matches('?'), None),
        };
        let names = head.trim_start_matches('%');
        let (name, target) = names.split_once('>').unwrap_or((names, names));
        Parameter {
            name,
            target,
            is_operand: head != names,
            is_required: head == text,
            default,
        }
    }
}

fn literal(text: &str) -> Attr {
    match (text, text.parse(), text.parse()) {
        ("True" | "False", ..) => Attr::Bool(text == "True"),
        (_, Ok(integer), _) => Attr::Int(integer),
        (_, _, Ok(float)) => Attr::Float(float),
        _ => text.into(),
    }
}

impl Bound {
    /// Matches the arguments of `call` to `signature` as Python does.
    pub(super) fn new(signature: &'static str, call: &Arguments) -> Result<Bound> {
        let (parameters, fixed) = signature.split_once('|').unwrap_or((signature, ""));
        let parameters: Vec<_> = parameters
            .split_whitespace()
            .map(Parameter::parse)
            .collect();
        let (name, count) = (call.name(), parameters.len());
        if let Some(extra) = call.positional.get(count) {
            bail!(
                extra.span,
                "`{name}` takes at most {count} arguments, got {}",
                call.positional.len()
            );
        }
        let mut slots: Vec<_> = (0..count).map(|index| call.positional.get(index)).collect();
        for (keyword, operand) in &call.keywords {
            let Some(index) = parameters.iter().position(|it| it.name == &**keyword) else {
                return Err(call.unknown_keyword(
                    keyword,
                    operand.span,
                    parameters.iter().map(|it| it.name),
                ));
            };
            if slots[index].replace(operand).is_some() {
                bail!(operand.span, "`{name}` got `{keyword}` twice");
            }
        }

        let mut bound = Bound {
            operands: Vec::new(),
            given: Vec::new(),
            defaults: Attrs::new(),
        };
        let fixed = fixed
            .split_whitespace()
            .map(|text| (Parameter::parse(text), None));
        for (parameter, slot) in parameters.into_iter().zip(slots).chain(fixed) {
            match (slot, parameter.default) {
                (None, _) if parameter.is_required => {
                    bail!(
                        call.span,
                        "`{name}` needs the argument `{}`",
                        parameter.name
                    )
                }
                _ if parameter.target.is_empty() => {}
                _ if parameter.is_operand => {
                    bound.operands.push(
                        slot.cloned()
                            .unwrap_or(Operand::new(Value::None, call.span)),
                    );
                }
                (Some(operand), _) if operand.given().is_some() => {
                    bound.given.push((parameter.target, operand.clone()));
                }
                (_, Some(default)) => bound.defaults.set(parameter.target, default),
                _ => {}
            }
        }
        Ok(bound)
    }

    /// Removes the argument that the operator calls `key`.
    pub(super) fn take(&mut self, key: &str) -> Option<Operand> {
        let index = self.given.iter().position(|(given, _)| *given == key)?;
        Some(self.given.remove(index).1)
    }

    /// The attributes, as the keywords of another call.
    pub(super) fn keywords(&self, span: Span) -> Vec<(Name, Operand)> {
        let is_given = |key: &str| self.given.iter().any(|(given, _)| *given == key);
        let defaults = self.defaults.iter().filter(|(key, _)| !is_given(key));
        let defaults =
            defaults.map(|(key, value)| (key.clone(), Operand::new(value.clone(), span)));
        defaults
            .chain(
                self.given
                    .iter()
                    .map(|(key, operand)| (Name::from(*key), operand.clone())),
            )
            .collect()
    }

    pub(super) fn attrs(&self) -> Result<Attrs> {
        let mut attrs = self.defaults.clone();
        for (key, operand) in &self.given {
            attrs.set(key, plain(operand.attr()?));
        }
        Ok(attrs)
    }
}

/// The attribute with Python's own numbers and lists in place of literal expressions and NumPy's arrays.
pub(super) fn plain(attr: Attr) -> Attr {
    match attr {
        Attr::List(items) => Attr::List(items.into_iter().map(plain).collect()),
        Attr::Expr(expr) if let Some(value) = expr.as_int() => Attr::Int(value),
        Attr::Expr(expr) if let Some(value) = expr.as_float() => Attr::Float(value),
        Attr::Tensor(array) if array.shape().len() <= 1 => {
            let mut items: Vec<_> = if array.dtype().is_float() {
                array.to_f64s().into_iter().map(Attr::Float).collect()
            } else {
                array.to_i64s().into_iter().map(Attr::Int).collect()
            };
            if array.shape().is_empty() {
                items.remove(0)
            } else {
                Attr::List(items)
            }
        }
        other => other,
    }
}
