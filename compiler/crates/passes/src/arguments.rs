//! The arguments of a pass, bound to its parameters as Python would bind them.

use tirlab_ir::{Attr, Attrs, Name, PassCall, join};
use tirlab_source::{Diagnostic, Result, Span, bail};

/// What a parameter takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParameterKind {
    /// `True` or `False`.
    Flag,
    /// A whole number.
    Integer,
    /// A string.
    Text,
    /// A list of strings.
    Names,
    /// A dictionary whose keys are strings.
    Dictionary,
    /// `True`, `False` or a list of strings.
    FlagOrNames,
    /// A Python function, which tirlab cannot call: only the default is taken.
    Function,
}

impl ParameterKind {
    fn admits(self, value: &Attr) -> bool {
        match self {
            ParameterKind::Flag | ParameterKind::Integer => value.as_int().is_some(),
            ParameterKind::Text => value.as_str().is_some() || value.as_dtype().is_some(),
            ParameterKind::Names => value
                .as_list()
                .is_some_and(|items| items.iter().all(|item| item.as_str().is_some())),
            ParameterKind::Dictionary => matches!(value, Attr::Map(_)),
            ParameterKind::FlagOrNames => {
                ParameterKind::Flag.admits(value) || ParameterKind::Names.admits(value)
            }
            ParameterKind::Function => false,
        }
    }

    /// A few words, such as `an integer`.
    pub fn described(self) -> &'static str {
        match self {
            ParameterKind::Flag => "True or False",
            ParameterKind::Integer => "an integer",
            ParameterKind::Text => "a string",
            ParameterKind::Names => "a list of strings",
            ParameterKind::Dictionary => "a dictionary with strings for keys",
            ParameterKind::FlagOrNames => "True, False or a list of strings",
            ParameterKind::Function => "None, since tirlab does not call Python",
        }
    }
}

/// One parameter of a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// Its keyword, as in TVM.
    pub name: &'static str,
    /// What it takes.
    pub kind: ParameterKind,
    /// The default, as Python writes it. `None` if the argument must be given.
    pub default: Option<&'static str>,
}

impl Parameter {
    pub(crate) const fn required(name: &'static str, kind: ParameterKind) -> Parameter {
        Parameter {
            name,
            kind,
            default: None,
        }
    }

    pub(crate) const fn optional(
        name: &'static str,
        kind: ParameterKind,
        default: &'static str,
    ) -> Parameter {
        Parameter {
            name,
            kind,
            default: Some(default),
        }
    }

    /// Reads the default, which is one of Python's constants, an integer or a string.
    fn default_value(&self) -> Option<Attr> {
        Some(match self.default? {
            "None" => Attr::None,
            "True" => Attr::Bool(true),
            "False" => Attr::Bool(false),
            text => text
                .parse()
                .map_or_else(|_| text.trim_matches('"').into(), Attr::Int),
        })
    }
}

impl std::fmt::Display for Parameter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.default {
            Some(default) => write!(f, "{}={default}", self.name),
            None => f.write_str(self.name),
        }
    }
}

/// A value of the right kind for each parameter, and the settings of TVM's `PassContext`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Arguments {
    values: Attrs,
    config: Attrs,
}

impl Arguments {
    /// Refuses an argument that no parameter takes, so that none is ever ignored.
    pub(crate) fn bind(parameters: &[Parameter], call: &PassCall) -> Result<Arguments> {
        let (pass, span) = (&call.name, call.span);
        let signature = format!("its signature is `{pass}({})`", join(parameters));
        if call.args.len() > parameters.len() {
            let message = format!("too many arguments for `{pass}`: got {}", call.args.len());
            return Err(Diagnostic::invalid(span, message).with_help(signature));
        }
        let (by_position, by_keyword) = parameters.split_at(call.args.len());
        let names = by_position.iter().map(|parameter| parameter.name);
        let mut values: Attrs = names.zip(call.args.iter().cloned()).collect();
        for (keyword, value) in call.keywords.iter() {
            if by_keyword
                .iter()
                .all(|parameter| parameter.name != &**keyword)
            {
                let message = format!("`{pass}` has no parameter `{keyword}` left to give");
                return Err(Diagnostic::invalid(span, message).with_help(signature));
            }
            values.set(keyword, value.clone());
        }
        for parameter in parameters {
            let (name, default) = (parameter.name, parameter.default_value());
            match (values.get(name), default) {
                (None, None) => bail!(span, "`{pass}` needs the argument `{name}`"),
                (None, Some(default)) => values.set(name, default),
                (Some(Attr::None), Some(Attr::None)) => {}
                (Some(value), _) if parameter.kind.admits(value) => {}
                _ => bail!(
                    span,
                    "`{name}` of `{pass}` must be {}",
                    parameter.kind.described()
                ),
            }
        }
        Ok(Arguments {
            values,
            config: call.config.clone(),
        })
    }

    pub(crate) fn get(&self, name: &str) -> &Attr {
        self.values.get(name).unwrap_or(&Attr::None)
    }

    pub(crate) fn flag(&self, name: &str) -> bool {
        self.values.flag(name)
    }

    pub(crate) fn integer(&self, name: &str) -> Result<i64> {
        let value = self.get(name).as_int();
        value.ok_or_else(|| Diagnostic::bug(Span::NONE, format!("`{name}` was not bound")))
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        self.get(name).as_str()
    }

    pub(crate) fn names(&self, name: &str) -> Vec<Name> {
        let items = self.get(name).as_list().unwrap_or_default();
        items
            .iter()
            .filter_map(Attr::as_str)
            .map(Name::from)
            .collect()
    }

    /// A setting by its dotted path: `tirx.UnrollLoop.auto_max_step` is a key of the dictionary `tirx.UnrollLoop`.
    pub(crate) fn setting(&self, path: &str) -> Option<i64> {
        let found = settings(&self.config)
            .into_iter()
            .find(|(key, _)| key == path);
        found.and_then(|(_, value)| value.as_int())
    }
}

/// Each setting of a `PassContext`'s `config` by its dotted path, in TVM 0.27's spelling.
pub fn settings(config: &Attrs) -> Vec<(String, &Attr)> {
    let mut found = Vec::new();
    for (key, value) in config.iter() {
        let key = key
            .strip_prefix("tir.")
            .map_or_else(|| key.to_string(), |rest| format!("tirx.{rest}"));
        match value {
            Attr::Map(group) => found.extend(
                group
                    .iter()
                    .map(|(field, value)| (format!("{key}.{field}"), value)),
            ),
            _ => found.push((key, value)),
        }
    }
    found
}
