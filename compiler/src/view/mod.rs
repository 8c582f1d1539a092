//! What the page shows, as plain data made from the pipeline's record. It is no part of the library's promises.
//!
//! Every span in this data counts UTF-16 units, as a browser does. Times are in milliseconds.

mod base_pipeline;
mod catalogue;
mod comparison;
mod diff;
mod dumps;
mod explorer;
mod focus;
mod graph;
mod listing;
mod machine;
mod origins;
mod outline;
mod pass_changes;
mod places;
mod run;
mod settings;
mod steps;
mod storage;
mod subject;
mod threads;
mod tree;
mod types;
mod values;
mod verdicts;
mod webgpu;

pub use base_pipeline::Pipeline;
pub use catalogue::{CatalogueEntry, PassExample, PassParameter, catalogue, tvm_pipeline};
pub use comparison::{Agreement, TextDifference};
pub use explorer::{Explorer, Panes};
pub use focus::{Focus, Tab};
pub use graph::{Drawing, Node, Rect, Shape, graph_dot, graph_svg};
pub use listing::{Listing, Syntax};
pub use outline::{CodeTab, Completion, Field, Outline, Problem, completions};
pub use pass_changes::{PassChanges, Slot, numbered};
use places::Places;
pub use run::{Baseline, KernelTime, Outcome, Simulation, WasmHost};
pub use settings::Settings;
pub use steps::{Step, StepState};
pub use storage::{Lifetime, Storage, StoragePlan};
pub use subject::Subject;
pub use threads::{
    AccessPicture, LanePicture, RacePicture, RacingThread, ThreadPictures, ThreadView, WarpCost,
    WarpPicture,
};
pub use tirlab_codegen::wasm::Instance;
pub use tree::{Tree, TreeRow, tree_text};
pub use values::Values;
pub use verdicts::{Reduction, Verdict, Verdicts};
pub use webgpu::{GpuRun, GpuWork};
