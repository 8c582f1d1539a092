use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What a user chooses about a compilation. Links store it, so a field keeps its name and meaning for ever.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Options {
    /// `NAME -attr=value …`. By default, the best built-in target for this processor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The function to run. By default `main`, else the only public function.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<String>,
    /// Which program to take from a text that holds several, counted from 0.
    #[serde(skip_serializing_if = "is_default")]
    pub program: usize,
    /// The passes to run, in order, in place of the standard list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passes: Option<Vec<String>>,
    /// Compiles every kernel as it is written.
    #[serde(skip_serializing_if = "is_default")]
    pub no_auto_schedule: bool,
    /// Ignores a schedule that stands in the text.
    #[serde(skip_serializing_if = "is_default")]
    pub no_schedule: bool,
    /// Fills omitted constants with seeded values, so that the program can run.
    #[serde(skip_serializing_if = "is_default")]
    pub random_constants: bool,
    /// The symbolic sizes of generated inputs.
    #[serde(skip_serializing_if = "is_default")]
    pub dims: BTreeMap<String, i64>,
    /// Values for the parameters of a kernel factory, and for names that the text leaves undefined.
    /// Each is a Python literal, or a string that needs no quotes.
    #[serde(skip_serializing_if = "is_default")]
    pub definitions: BTreeMap<String, String>,
    /// The seed of generated inputs and constants.
    #[serde(skip_serializing_if = "is_default")]
    pub seed: u32,
}

impl Options {
    /// Sets [`target`](Self::target).
    pub fn with_target(mut self, target: impl Into<String>) -> Options {
        self.target = Some(target.into());
        self
    }

    /// Sets [`entry`](Self::entry).
    pub fn with_entry(mut self, entry: impl Into<String>) -> Options {
        self.entry = Some(entry.into());
        self
    }

    /// Sets [`passes`](Self::passes).
    pub fn with_passes(mut self, passes: impl IntoIterator<Item: Into<String>>) -> Options {
        self.passes = Some(passes.into_iter().map(Into::into).collect());
        self
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
