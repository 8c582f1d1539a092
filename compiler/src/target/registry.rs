use std::sync::Arc;

use super::builtin::Generators;
use super::{Backend, CodeGenerator};
use tirlab_frontend::backend::Declaration;
use tirlab_infer::MultiDialectRule;
use tirlab_ir::graph::Op;
use tirlab_ir::{Attr, Attrs, Set, join};
use tirlab_ops::RelaxRule;
use tirlab_ops::relay::RelayRule;
use tirlab_source::{Diagnostic, Result, Span, bail};

/// Every TVM target has these, so no backend may add them.
const RESERVED_ATTRIBUTES: [&str; 7] = [
    "keys",
    "tag",
    "device",
    "model",
    "libs",
    "host",
    "from_device",
];

/// The backends that `--target` can name, and the inference rules of their dialects.
#[derive(Clone)]
pub struct Registry {
    backends: Vec<Arc<dyn Backend>>,
    rule: MultiDialectRule,
}

/// A registry of the built-in targets.
impl Default for Registry {
    fn default() -> Registry {
        Registry::of_builtin(Generators::all())
    }
}

impl Registry {
    /// The built-in targets, which choose schedules as usual and generate no code. A program that uses no other
    /// registry links no code generator.
    pub fn without_generators() -> Registry {
        Registry::of_builtin(Generators::none())
    }

    fn of_builtin(generators: Generators) -> Registry {
        let fill = || -> Result<Registry> {
            let rule = MultiDialectRule::new()
                .bind(Op::RELAX, Arc::new(RelaxRule))?
                .bind(Op::RELAY, Arc::new(RelayRule))?;
            let mut registry = Registry {
                backends: Vec::new(),
                rule,
            };
            for backend in generators.backends() {
                registry.register(backend)?;
            }
            for backend in generators.gpu_backends() {
                registry.register(backend)?;
            }
            Ok(registry)
        };
        fill().expect("the built-in targets and dialects have names of their own")
    }

    /// Adds a backend. If it is refused, the registry is as it was.
    pub fn register(&mut self, backend: impl Backend + 'static) -> Result<()> {
        let name = backend.name();
        if !is_word(name) {
            bail!(
                Span::NONE,
                "a target's name is made of letters, digits, `_` and `-`, got `{name}`"
            );
        }
        if self.get(name).is_some() {
            bail!(Span::NONE, "the target `{name}` is already registered");
        }
        let mut defaults = Attrs::new();
        for (key, default) in backend.attributes() {
            check_attribute(&key, &default, &defaults)?;
            defaults.set(&key, default);
        }
        let patterns = backend.patterns(&defaults)?;
        let mut names = Set::default();
        if let Some(twice) = patterns
            .iter()
            .find(|pattern| !names.insert(pattern.name()))
        {
            bail!(
                Span::NONE,
                "the target `{name}` has two patterns called `{}`",
                twice.name()
            );
        }
        if let Some((dialect, rule)) = backend.dialect() {
            self.rule = self.rule.clone().bind(dialect, rule)?;
        }
        self.backends.push(Arc::new(backend));
        Ok(())
    }

    /// As [`register`](Self::register), with each error at its place in the text.
    pub(crate) fn declare(&mut self, declaration: &Declaration) -> Result<()> {
        let mut defaults = Attrs::new();
        for attribute in &declaration.attributes {
            check_attribute(&attribute.name, &attribute.default, &defaults)
                .map_err(|error| error.or_at(attribute.span))?;
            defaults.set(&attribute.name, attribute.default.clone());
        }
        self.register(declaration.clone())
            .map_err(|error| error.or_at(declaration.span))
    }

    /// In the order of registration.
    pub fn backends(&self) -> impl Iterator<Item = &dyn Backend> {
        self.backends.iter().map(|backend| &**backend)
    }

    /// The generator of each backend that has one, with its default attributes.
    pub(crate) fn generators(&self) -> impl Iterator<Item = CodeGenerator> {
        self.backends().filter_map(|backend| {
            backend.code_generator(&backend.attributes().into_iter().collect())
        })
    }

    pub(super) fn get(&self, name: &str) -> Option<&Arc<dyn Backend>> {
        self.backends.iter().find(|backend| backend.name() == name)
    }

    /// Types Relax, Relay and every backend's dialect.
    pub(crate) fn rule(&self) -> &MultiDialectRule {
        &self.rule
    }
}

fn is_word(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

fn check_attribute(key: &str, default: &Attr, earlier: &Attrs) -> Result<()> {
    let problem = match default {
        _ if RESERVED_ATTRIBUTES.contains(&key) => {
            let error =
                Diagnostic::invalid(Span::NONE, format!("the attribute `{key}` is reserved"));
            return Err(error.with_help(format!("every target has {}", join(RESERVED_ATTRIBUTES))));
        }
        _ if !is_word(key) => {
            "has a name that is not made of letters, digits, `_` and `-`".to_owned()
        }
        _ if earlier.get(key).is_some() => "is registered twice".to_owned(),
        Attr::Str(_) | Attr::Int(_) | Attr::Bool(_) => return Ok(()),
        Attr::None => "has no default; it needs a string, an integer or a bool".to_owned(),
        Attr::Float(value) => {
            format!(
                "has the float {value:?} as its default; it needs a string, an integer or a bool"
            )
        }
        other => format!("has {other} as its default; it needs a string, an integer or a bool"),
    };
    bail!(Span::NONE, "the attribute `{key}` {problem}")
}
