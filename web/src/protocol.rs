//! What the page and its workers say to each other. It is plain data, carried by serde-wasm-bindgen.

use serde::{Deserialize, Serialize};
use tirlab::pipeline::Options;
use tirlab::view::{Completion, Focus, Outcome, Outline, Problem, Reduction, Slot, Tree, Verdicts};
use wasm_bindgen::JsValue;

/// Undefined for a value that JavaScript cannot hold, which the reader then refuses.
pub fn to_js(value: &impl Serialize) -> JsValue {
    serde_wasm_bindgen::to_value(value).unwrap_or_default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    Text(String),
    /// A model with its external data, or a folder of dumps.
    Files(Vec<File>),
}

/// What the user has chosen that changes the program or its inputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Without the pass list, which is made from `passes`.
    pub options: Options,
    /// `None` until a pass is moved or switched off.
    pub passes: Option<Vec<Slot>>,
}

impl Settings {
    /// With the passes that are switched on.
    pub fn to_options(&self) -> Options {
        let names = |slots: &Vec<Slot>| {
            slots
                .iter()
                .filter(|slot| slot.on)
                .map(|slot| slot.name.clone())
                .collect()
        };
        let mut options = self.options.clone();
        options.passes = self.passes.as_ref().map(names);
        options
    }
}

impl From<Options> for Settings {
    fn from(mut options: Options) -> Settings {
        let passes = options.passes.take().map(|names| {
            names
                .into_iter()
                .map(|name| Slot { name, on: true })
                .collect()
        });
        Settings { options, passes }
    }
}

/// A request, and the program that it is about.
#[derive(Serialize, Deserialize)]
pub struct Letter<S> {
    /// `None` if it is the one that this worker was last given.
    pub source: Option<S>,
    pub settings: Settings,
    /// The step that is picked, which for dumps says what the program is.
    pub stage: Option<String>,
    pub request: Request,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// With `quick`, only the passes that the panes need are run.
    Show {
        focus: Focus,
        quick: bool,
        with_tree: bool,
    },
    TypeAt(u32),
    Completions,
    /// `view` is JSON.
    MakeLink {
        view: String,
    },
    OpenLink(String),
    Run {
        inputs: Option<File>,
    },
    Check {
        inputs: Option<File>,
    },
    Reduce,
    Report {
        inputs: Option<File>,
        base: String,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// The worker has loaded, and can be sent letters.
    Ready,
    Shown(Box<Shown>),
    Type(Option<String>),
    Completions(Vec<Completion>),
    Link(String),
    Opened {
        text: String,
        settings: Settings,
        view: String,
    },
    /// With the results as an `.npz` file.
    Ran(Outcome, serde_bytes::ByteBuf),
    Checked(Verdicts),
    /// The smallest program so far. More replies follow until `done`.
    Reduced {
        best: Reduction,
        done: bool,
    },
    Report(String),
    Failed(Vec<Problem>),
    /// The worker is gone, for this reason.
    Died(String),
}

impl Reply {
    pub fn is_last(&self) -> bool {
        !matches!(self, Reply::Reduced { done: false, .. })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Shown {
    pub outline: Outline,
    /// Whether every pass was tried, so that the outline is whole.
    pub complete: bool,
    /// What stands in the editor for files that are not text.
    pub text: Option<String>,
    pub tree: Option<Tree>,
    /// A `view::Drawing` and a `view::Listing`, or undefined after an error. Only the glue reads them.
    #[serde(with = "serde_wasm_bindgen::preserve")]
    pub drawing: JsValue,
    #[serde(with = "serde_wasm_bindgen::preserve")]
    pub listing: JsValue,
}
