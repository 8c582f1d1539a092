//! What the panes are asked to show.

use serde::{Deserialize, Serialize};

/// Links store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Focus {
    /// A step's key. `None` is the overview: the graph as it was typed, and its kernels as they were first written.
    pub stage: Option<String>,
    pub diff: bool,
    /// The other side of the diff. `None` is the stage before.
    pub base: Option<String>,
    pub tab: Tab,
    /// The boxes of the graph that were folded or unfolded.
    pub toggled: Vec<String>,
    /// Whether scripts are TVM's exact text, and not the compact form.
    pub exact: bool,
    /// The width that the compact form is wrapped to, which only the reader's screen can tell. Without it the text is exact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns: Option<usize>,
}

impl Focus {
    /// The width of the compact form, unless the exact text is wanted.
    pub(super) fn compact(&self) -> Option<usize> {
        if self.exact { None } else { self.columns }
    }
}

/// A tab of the listing pane. Links store its name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Tab {
    /// The kernels.
    #[default]
    Tir,
    /// The kernels and the graph functions.
    Module,
    /// The schedules that were chosen automatically.
    Trace,
    /// A code generator's listing, by the name that [`Compilation::listing`](crate::pipeline::Compilation::listing) takes.
    Generated(String),
}

impl Tab {
    /// Whether it shows the module at the picked stage. The others show the end of the pipeline.
    pub fn is_script(&self) -> bool {
        matches!(self, Tab::Tir | Tab::Module)
    }

    /// Whether it shows what a code generator makes.
    pub fn is_generated(&self) -> bool {
        matches!(self, Tab::Generated(_))
    }
}

impl From<String> for Tab {
    fn from(name: String) -> Tab {
        match &*name {
            "tir" => Tab::Tir,
            "module" => Tab::Module,
            "trace" => Tab::Trace,
            // Links of version 1 call these two by their labels.
            "x86" => Tab::Generated("asm".to_owned()),
            "wasm" => Tab::Generated("wat".to_owned()),
            _ => Tab::Generated(name),
        }
    }
}

impl From<Tab> for String {
    fn from(tab: Tab) -> String {
        match tab {
            Tab::Tir => "tir".to_owned(),
            Tab::Module => "module".to_owned(),
            Tab::Trace => "trace".to_owned(),
            Tab::Generated(name) => name,
        }
    }
}
