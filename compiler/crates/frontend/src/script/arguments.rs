//! The arguments of a call, and their matching to parameters.

use super::{Operand, Value};
use tirlab_ir::{Attr, Name};
use tirlab_source::{Diagnostic, Result, Span, bail};

/// A call that a function handler is asked to answer.
#[derive(Clone, Debug)]
pub struct Arguments {
    pub(super) name: Name,
    pub(super) span: Span,
    pub(super) positional: Vec<Operand>,
    pub(super) keywords: Vec<(Name, Operand)>,
    /// The names that the results are about to be given. IR is immutable, so things are named as they are made.
    pub(super) targets: Vec<Name>,
}

impl Arguments {
    pub(super) fn new(positional: Vec<Operand>, span: Span) -> Arguments {
        Arguments {
            name: "".into(),
            span,
            positional,
            keywords: Vec::new(),
            targets: Vec::new(),
        }
    }

    /// The dotted name of the function.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The whole call.
    pub fn span(&self) -> Span {
        self.span
    }

    /// Every argument, positional or not.
    pub(super) fn operands(&self) -> impl Iterator<Item = &Operand> {
        let keywords = self.keywords.iter().map(|(_, operand)| operand);
        self.positional.iter().chain(keywords)
    }

    /// Matches them to `parameters` as Python does. The first `required` must be given; the rest default to `None`.
    pub fn bind<const N: usize>(
        &self,
        required: usize,
        parameters: [&str; N],
    ) -> Result<[Operand; N]> {
        if self.positional.len() > N {
            let (name, count) = (&self.name, self.positional.len());
            bail!(
                self.positional[N].span,
                "`{name}` takes at most {N} arguments, got {count}"
            );
        }
        let mut slots: [Option<&Operand>; N] =
            std::array::from_fn(|index| self.positional.get(index));
        for (keyword, operand) in &self.keywords {
            let Some(index) = parameters
                .iter()
                .position(|parameter| *parameter == &**keyword)
            else {
                return Err(self.unknown_keyword(keyword, operand.span, parameters));
            };
            if slots[index].replace(operand).is_some() {
                bail!(operand.span, "`{}` got `{keyword}` twice", self.name);
            }
        }
        if let Some(missing) = slots.iter().take(required).position(Option::is_none) {
            bail!(
                self.span,
                "`{}` needs the argument `{}`",
                self.name,
                parameters[missing]
            );
        }
        Ok(slots.map(|slot| {
            slot.cloned().unwrap_or(Operand {
                value: Value::None,
                span: self.span,
            })
        }))
    }

    pub(super) fn unknown_keyword<S: AsRef<str>>(
        &self,
        keyword: &str,
        span: Span,
        known: impl IntoIterator<Item = S>,
    ) -> Diagnostic {
        Diagnostic::invalid(
            span,
            format!("`{}` has no parameter `{keyword}`", self.name),
        )
        .with_suggestion(keyword, known)
    }

    /// The arguments of a function that takes any number and no keywords.
    pub(super) fn variadic(&self) -> Result<&[Operand]> {
        match self.keywords.first() {
            Some((keyword, operand)) => {
                Err(self.unknown_keyword::<&str>(keyword, operand.span, []))
            }
            None => Ok(&self.positional),
        }
    }

    /// The arguments, or the elements of the only one if that is a list.
    pub(super) fn spread(&self) -> Result<Vec<Operand>> {
        Ok(match self.variadic()? {
            [only] => only.one_or_items(),
            several => several.to_vec(),
        })
    }

    /// Removes a keyword argument, and returns it unless it is `None`.
    pub(super) fn take(&mut self, keyword: &str) -> Option<Operand> {
        let index = self
            .keywords
            .iter()
            .position(|(name, _)| &**name == keyword)?;
        Some(self.keywords.remove(index).1).filter(|operand| operand.given().is_some())
    }

    /// Removes keyword arguments that make no difference on a CPU.
    pub(super) fn ignore(&mut self, keywords: &[&str]) {
        self.keywords
            .retain(|(name, _)| !keywords.contains(&&**name));
    }

    /// The name without its namespace.
    pub(super) fn member(&self) -> &str {
        self.name
            .split_once('.')
            .map_or(&self.name, |(_, member)| member)
    }

    /// The name for the result at `index`.
    pub(super) fn target(&self, index: usize, default: &str) -> Name {
        self.targets
            .get(index)
            .cloned()
            .unwrap_or_else(|| default.into())
    }

    /// The call itself, as a value that is carried into the IR and printed again.
    pub(super) fn carried(&self) -> Result<Value> {
        let args = self
            .positional
            .iter()
            .map(Operand::attr)
            .collect::<Result<_>>()?;
        let keywords = self
            .keywords
            .iter()
            .map(|(name, operand)| Ok((name.clone(), operand.attr()?)));
        Ok(Attr::Call {
            name: self.name.clone(),
            args,
            keywords: keywords.collect::<Result<_>>()?,
        }
        .into())
    }
}
