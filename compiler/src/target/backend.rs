use std::sync::Arc;

use super::CodeGenerator;
use tirlab_infer::Rule;
use tirlab_ir::{Attr, Attrs};
use tirlab_passes::Pass;
use tirlab_pattern::NamedPattern;
use tirlab_source::Result;

/// When a backend's pass runs. A pass of a TIR phase is handed a module with only that backend's kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Phase {
    /// On the typed graph, before patterns are matched. UMA's `PRE_PARTITIONING`.
    BeforePartitioning,
    /// On the graph with its regions, which still hold operators. UMA's `POST_PARTITIONING_0`.
    AfterPartitioning,
    /// On kernels with their blocks intact. UMA's `TIR_PHASE_0`.
    Blocks,
    /// After `FlattenBuffer`. UMA's `TIR_PHASE_1`.
    Flattened,
    /// After `UnrollLoop`. UMA's `TIR_PHASE_2`.
    Unrolled,
    /// After every standard pass. UMA's `TIR_PHASE_3`.
    Final,
}

/// A target. Only its name is required. `attributes`, where a method takes them, are the defaults with the user's on top.
pub trait Backend: Send + Sync {
    /// Letters, digits, `_` and `-`.
    fn name(&self) -> &str;

    /// One line for `tirlab targets`.
    fn summary(&self) -> &str {
        ""
    }

    /// The options of `--target "NAME -key=value"`, each with a default that is a string, an integer or a bool.
    fn attributes(&self) -> Vec<(String, Attr)> {
        Vec::new()
    }

    /// What it offloads. Where two match at one value, the earlier wins.
    fn patterns(&self, _attributes: &Attrs) -> Result<Vec<NamedPattern>> {
        Ok(Vec::new())
    }

    /// Whether matches that touch are joined into one region.
    fn merges_regions(&self) -> bool {
        true
    }

    /// The passes that it adds to the standard ones in one phase.
    fn passes(&self, _phase: Phase, _attributes: &Attrs) -> Vec<Pass> {
        Vec::new()
    }

    /// Its whole list of passes, given the `standard` one with its own in their phases. It may drop, move or add any.
    fn pipeline(&self, standard: Vec<Pass>, _attributes: &Attrs) -> Vec<Pass> {
        standard
    }

    /// A dialect of its own, and the rule that types it. Its passes must replace those operators before `LowerRegions`.
    fn dialect(&self) -> Option<(&str, Arc<dyn Rule>)> {
        None
    }

    /// `None` leaves the code to the default target, as ordinary TIR.
    fn code_generator(&self, _attributes: &Attrs) -> Option<CodeGenerator> {
        None
    }
}
