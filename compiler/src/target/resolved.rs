//! A backend with its attributes settled: what `--target "NAME -key=value"` means.

use std::sync::Arc;

use super::{Backend, CodeGenerator, Phase, Registry};
use tirlab_ir::{Attr, Attrs, join};
use tirlab_passes::{Pass, partition};
use tirlab_source::{Diagnostic, Result, Span, bail};

#[derive(Clone)]
pub(crate) struct Target {
    backend: Arc<dyn Backend>,
    attributes: Attrs,
    generator: CodeGenerator,
    partitioning: Vec<Pass>,
    /// The text that it was resolved from, if that left the choice of a generator to the default target.
    pub(crate) open_request: Option<String>,
}

impl Registry {
    /// `default` stands for an empty `text`, and generates code for a backend that has no generator of its own.
    pub(crate) fn resolve(&self, text: &str, default: &str) -> Result<Target> {
        let mut words = if text.trim().is_empty() {
            default
        } else {
            text
        }
        .split_whitespace();
        let name = words.next().unwrap_or_default();
        let backend = self.get(name).cloned().ok_or_else(|| {
            let names = || self.backends().map(Backend::name);
            Diagnostic::invalid(Span::NONE, format!("there is no target `{name}`"))
                .with_suggestion(name, names())
                .with_help(format!("the targets are {}", join(names())))
        })?;
        let mut attributes: Attrs = backend.attributes().into_iter().collect();
        while let Some(word) = words.next() {
            let Some(option) = word.strip_prefix("--").or(word.strip_prefix('-')) else {
                bail!(
                    Span::NONE,
                    "expected `-key=value` after the target's name, got `{word}`"
                );
            };
            // TVM also takes `-key value`, and a bare `-key` for a flag.
            let (key, value) = match option.split_once('=') {
                Some(pair) => pair,
                None if matches!(attributes.get(option), Some(Attr::Bool(_))) => (option, "1"),
                None => (option, words.next().unwrap_or_default()),
            };
            attributes.set(key, parse_value(name, key, value, &attributes)?);
        }
        let own = backend.code_generator(&attributes);
        let is_open = own.is_none() || text.trim().is_empty();
        let generator = match own {
            Some(own) => own,
            None if default.is_empty() => bail!(
                Span::NONE,
                "the default target `{name}` has no code generator"
            ),
            None => self.resolve(default, "")?.generator,
        };
        let patterns = backend.patterns(&attributes)?;
        let partitioning = if patterns.is_empty() {
            Vec::new()
        } else {
            partition::partitioning(name, patterns, backend.merges_regions()).into()
        };
        Ok(Target {
            open_request: is_open.then(|| text.to_owned()),
            generator,
            backend,
            attributes,
            partitioning,
        })
    }
}

fn parse_value(target: &str, key: &str, text: &str, defaults: &Attrs) -> Result<Attr> {
    let (value, kind) = match defaults.get(key) {
        Some(Attr::Int(_)) => (text.parse().ok().map(Attr::Int), "an integer"),
        Some(Attr::Bool(_)) => {
            let truth = match &*text.to_ascii_lowercase() {
                "0" | "false" => Some(false),
                "1" | "true" => Some(true),
                _ => None,
            };
            (truth.map(Attr::Bool), "true or false")
        }
        Some(_) => (Some(text.trim_matches(['"', '\'']).into()), "a string"),
        None => {
            let known = || defaults.iter().map(|(key, _)| key);
            let help = if defaults.is_empty() {
                "it has none".to_owned()
            } else {
                format!("it has {}", join(known()))
            };
            let error = Diagnostic::invalid(
                Span::NONE,
                format!("the target `{target}` has no attribute `{key}`"),
            );
            return Err(error.with_suggestion(key, known()).with_help(help));
        }
    };
    value.ok_or_else(|| {
        Diagnostic::invalid(
            Span::NONE,
            format!("the attribute `{key}` of `{target}` must be {kind}, got `{text}`"),
        )
    })
}

impl Target {
    pub(crate) fn generator(&self) -> &CodeGenerator {
        &self.generator
    }

    /// The passes that the backend runs in place of the `standard` ones.
    pub(crate) fn pipeline(&self, standard: Vec<Pass>) -> Vec<Pass> {
        self.backend.pipeline(standard, &self.attributes)
    }

    /// From the typed graph to regions that are kernels.
    pub(crate) fn graph_passes(&self) -> Vec<Pass> {
        let own = |phase| self.backend.passes(phase, &self.attributes);
        let mut passes = own(Phase::BeforePartitioning);
        passes.extend(self.partitioning.iter().cloned());
        passes.extend(own(Phase::AfterPartitioning));
        if !self.partitioning.is_empty() {
            passes.push(partition::region_lowering(self.backend.name()));
        }
        passes
    }

    /// The backend's passes of one TIR phase, each confined to the backend's own kernels.
    pub(crate) fn kernel_passes(&self, phase: Phase) -> Vec<Pass> {
        let confined = |pass: Pass| {
            let target = self.backend.name().to_owned();
            Pass::new(
                pass.name().to_owned(),
                pass.summary().to_owned(),
                move |module, context| {
                    let (mut own, mut result) = (module.clone(), module.clone());
                    own.retain(|_, function| {
                        function.as_prim().is_some() && partition::belongs_to(function, &target)
                    });
                    pass.run(&own, context)?
                        .functions()
                        .for_each(|(name, function)| result.set(name.clone(), function.clone()));
                    Ok(result)
                },
            )
        };
        self.backend
            .passes(phase, &self.attributes)
            .into_iter()
            .map(confined)
            .collect()
    }
}
