//! The pass list that the user's changes apply to.

use serde::{Deserialize, Serialize};
use tirlab_passes::front;

use super::tvm_pipeline;
use crate::pipeline::Compilation;

/// Which passes run, unless the user changes them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pipeline {
    /// tirlab's own, with those of the target's backend.
    #[default]
    Tirlab,
    /// TVM's default for a CPU.
    Tvm,
    /// Only those that read and type the program.
    Empty,
}

impl Pipeline {
    /// The names of its passes for `compilation`'s target.
    pub(super) fn passes(self, compilation: &Compilation) -> Vec<String> {
        match self {
            Pipeline::Tirlab => {
                let passes = compilation.passes();
                passes.iter().map(|pass| pass.name().to_owned()).collect()
            }
            Pipeline::Tvm => with_front_passes(tvm_pipeline()),
            Pipeline::Empty => front_passes(),
        }
    }

    /// The one that `listed` is best shown as a change to: the one that lacks the fewest of its passes. A short list
    /// that does not spell out the front end was not cut from a pipeline, and stands for itself.
    pub(super) fn nearest(listed: &[String], compilation: &Compilation) -> Pipeline {
        let shared = |pipeline: Pipeline| {
            let passes = pipeline.passes(compilation);
            listed.iter().filter(|name| passes.contains(name)).count()
        };
        let mut nearest = Pipeline::Tirlab;
        if shared(Pipeline::Tvm) > shared(nearest) {
            nearest = Pipeline::Tvm;
        }
        let is_short = 2 * shared(nearest) < nearest.passes(compilation).len();
        if is_short && !listed.starts_with(&front_passes()) {
            return Pipeline::Empty;
        }
        nearest
    }

    /// `passes` as a link lists them, so that [`nearest`](Self::nearest) finds this pipeline again.
    pub(super) fn listed(self, passes: Vec<String>) -> Vec<String> {
        match passes.strip_prefix(&front_passes()[..]) {
            Some(rest) if self == Pipeline::Empty && with_front_passes(rest.to_vec()) == passes => {
                rest.to_vec()
            }
            _ => passes,
        }
    }
}

fn front_passes() -> Vec<String> {
    let passes = front::PASSES.iter();
    passes.map(|pass| pass.name().to_owned()).collect()
}

/// The front end's passes run before a list that names none of them.
pub(super) fn with_front_passes(listed: Vec<String>) -> Vec<String> {
    let front = front_passes();
    if listed.iter().any(|name| front.contains(name)) {
        return listed;
    }
    [front, listed].concat()
}

/// The name of the pass that an entry of a list asks for, without its namespace and its arguments.
pub(super) fn short_name(entry: &str) -> &str {
    let name = entry.split('(').next().unwrap_or(entry);
    name.rsplit('.').next().unwrap_or(name)
}
