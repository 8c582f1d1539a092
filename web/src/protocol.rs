//! What the page and its workers say to each other. It is plain data, carried by serde-wasm-bindgen.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tirlab::view::{
    Agreement, CatalogueEntry, Completion, Focus, Outcome, Outline, Problem, Reduction, Settings,
    ThreadView, Tree, Verdicts,
};
use wasm_bindgen::JsValue;

/// Undefined for a value that JavaScript cannot hold, which the reader then refuses.
pub fn to_js(value: &impl Serialize) -> JsValue {
    serde_wasm_bindgen::to_value(value).unwrap_or_default()
}

/// A file that the user opened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// What the compiler reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    Text(String),
    /// A model with its external data, or a folder of dumps.
    Files(Vec<File>),
}

/// The program that the open one is compared with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Second {
    /// `None` if it stands in the same text as the first.
    pub text: Option<String>,
    /// Which program of that text it is.
    pub program: usize,
}

/// A request, and the program that it is about.
#[derive(Serialize, Deserialize)]
pub struct Call<S> {
    /// `None` if it is the one that this worker was last given.
    pub source: Option<S>,
    pub settings: Settings,
    /// The step that is picked, which for dumps says what the program is.
    pub stage: Option<String>,
    pub request: Request,
}

/// What a worker is asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// With `quick`, only the passes that the panes need are run.
    Show {
        focus: Focus,
        quick: bool,
        with_tree: bool,
    },
    /// The listing as Copy gives it.
    Copy(Focus),
    /// How the second program's text differs.
    Difference(Second, Focus),
    TypeAt(u32),
    Completions,
    Catalogue,
    /// Whether this may be an entry of the pass list.
    CheckPass(String),
    Share(Sharing),
    OpenLink(String),
    /// Reads a text, or a file that Share saved.
    OpenFile(File),
    /// Shows a link's verdict, which is JSON, without running anything.
    Recall(String),
    /// A job and its `.npz` inputs. Only the runner takes these.
    Job(Job, Option<File>),
}

/// Work that runs the program, and so may never end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Job {
    Run,
    /// Watches which GPU thread touches what.
    Threads,
    Check,
    Reduce,
    /// A bug report, whose link starts with this address.
    Report(String),
    Compare(Second),
}

/// What goes with the program when it is shared.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sharing {
    pub form: Form,
    /// JSON, as is `verdict`.
    pub view: String,
    pub verdict: Option<String>,
    pub inputs: Option<File>,
}

/// How a program is shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    Link,
    LinkWithoutWeights,
    File,
}

/// What a worker answers.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// The worker has loaded, and can be called.
    Ready,
    Shown(Box<Shown>),
    /// A listing or a report, for the clipboard.
    Text(String),
    Difference(Box<Difference>),
    Type(Option<String>),
    Completions(Vec<Completion>),
    Catalogue(Vec<CatalogueEntry>),
    /// The entry of the pass list, which is sound.
    Pass(String),
    Link(Offer),
    File(ByteBuf),
    Opened(Box<Opened>),
    /// The file is a model, or something else that no editor can hold.
    NotText,
    /// With the results as an `.npz` file. After a simulation, `RanOnGpu` follows.
    Ran(Outcome, ByteBuf),
    RanOnGpu(GpuOutcome),
    Threads(ThreadView),
    Checked(Box<Verdicts>),
    Compared(Agreement),
    /// The smallest program so far. More replies follow until `done`.
    Reduced {
        best: Box<Reduction>,
        done: bool,
    },
    Failed(Problem),
    /// The worker is gone, for this reason.
    Died(String),
}

impl Reply {
    /// Whether it ends its call.
    pub fn is_last(&self) -> bool {
        match self {
            Reply::Reduced { done, .. } => *done,
            Reply::Ran(outcome, _) => !outcome.is_simulated,
            _ => true,
        }
    }
}

/// What came of repeating a simulated run through WebGPU.
#[derive(Serialize, Deserialize)]
pub enum GpuOutcome {
    /// The browser offers no adapter.
    Absent,
    /// The program or the device does not allow it, for this reason.
    Refused(String),
    Ran {
        adapter: String,
        /// In milliseconds, from submitting the dispatches to their end.
        time: f64,
        agreement: Agreement,
    },
}

/// What the panes show.
#[derive(Serialize, Deserialize)]
pub struct Shown {
    pub outline: Outline,
    /// What stands in the editor for files that are not text.
    pub text: Option<String>,
    pub tree: Option<Tree>,
    /// A `view::Drawing` and a `view::Listing`, or undefined after an error. Only the glue reads them.
    #[serde(with = "serde_wasm_bindgen::preserve")]
    pub drawing: JsValue,
    #[serde(with = "serde_wasm_bindgen::preserve")]
    pub listing: JsValue,
}

/// How two programs' texts differ.
#[derive(Serialize, Deserialize)]
pub struct Difference {
    /// The outline of the second.
    pub second: Outline,
    /// A `view::Listing`, or undefined if either has an error.
    #[serde(with = "serde_wasm_bindgen::preserve")]
    pub listing: JsValue,
    pub is_same: bool,
    pub unified: String,
}

/// A link, or what can be done for lack of one.
#[derive(Clone, Serialize, Deserialize)]
pub enum Offer {
    Link {
        fragment: String,
        /// In plain words.
        left_out: Vec<String>,
    },
    TooLarge {
        fits_without_weights: bool,
    },
}

/// What a link or a file held.
#[derive(Serialize, Deserialize)]
pub struct Opened {
    pub source: Source,
    pub settings: Settings,
    /// JSON, as is `verdict`.
    pub view: Option<String>,
    pub verdict: Option<String>,
    pub inputs: Option<File>,
    /// What its maker left out, in plain words.
    pub left_out: Vec<String>,
}
