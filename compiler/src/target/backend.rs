use std::sync::Arc;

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

/// What turns the last stage into code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeGenerator(pub(super) Generator);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Generator {
    Cranelift,
    Wide {
        avx512: bool,
    },
    Wasm,
    C {
        preamble: String,
        externs: Vec<String>,
    },
}

impl CodeGenerator {
    /// x86-64 through Cranelift alone, with 128-bit vectors.
    pub const CRANELIFT: CodeGenerator = CodeGenerator(Generator::Cranelift);
    /// Cranelift, with hot loops in 256-bit code.
    pub const WIDE: CodeGenerator = CodeGenerator(Generator::Wide { avx512: false });
    pub const WASM: CodeGenerator = CodeGenerator(Generator::Wasm);

    /// C source that starts with `preamble`. Kernels may `T.call_extern` the functions `externs`, which it declares.
    pub fn c(
        preamble: impl Into<String>,
        externs: impl IntoIterator<Item = impl Into<String>>,
    ) -> CodeGenerator {
        CodeGenerator(Generator::C {
            preamble: preamble.into(),
            externs: externs.into_iter().map(Into::into).collect(),
        })
    }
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

    fn passes(&self, _phase: Phase, _attributes: &Attrs) -> Vec<Pass> {
        Vec::new()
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
