//! The last part of a backend: what turns TIR into code.

use std::ops::Deref;
use std::sync::Arc;

use super::Artifact;
use tirlab_codegen::lower::{self, Zeroing};
use tirlab_codegen::{Architecture, InstructionSet, Line, lir};
use tirlab_ir::{Machine, Module, Name};
use tirlab_source::{Host, Result, Span, unsupported};

/// Makes code of the last stage. [`CodeGenerator::new`] puts one in a backend.
pub trait Generator: Send + Sync {
    /// The processor that kernels are scheduled for.
    fn machine(&self) -> Machine;

    /// What [`generate`](Self::generate) gives. A generator that hands its work on to another has that one's kind.
    fn kind(&self) -> CodeKind {
        CodeKind::Custom
    }

    /// The code of the request's entry function, and of all that it calls.
    fn generate(&self, request: &Request) -> Result<Artifact>;

    /// The names that [`listing`](Self::listing) takes.
    fn listings(&self) -> &[&str] {
        &[]
    }

    /// Its code, or a step on the way there, for people to read.
    fn listing(&self, name: &str, _request: &Request) -> Result<Vec<Line>> {
        unsupported!(Span::NONE, "the listing `{name}`")
    }
}

/// What a generator makes, and so what can load or write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CodeKind {
    /// Position-independent code that calls tirlab's runtime.
    MachineCode(Architecture),
    /// A Wasm module.
    Wasm,
    /// C that calls tirlab's runtime.
    C,
    /// Source for a GPU, as [`Artifact::files`]. To run the program, another generator simulates its threads.
    Gpu,
    /// [`Artifact::callable`] or [`Artifact::files`].
    Custom,
}

/// What code is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// To be run in this process, where it must not call outside the module.
    Run,
    /// To be written out as a library.
    Build,
    /// To be read. Omitted constants have arbitrary values.
    Read,
}

/// A program for a generator.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The last stage.
    pub module: &'a Module,
    /// The function that callers run.
    pub entry: &'a str,
    /// What the code is wanted for.
    pub purpose: Purpose,
    /// Lends threads.
    pub host: &'a dyn Host,
    /// The bytes that the running program may hold.
    pub max_memory: u64,
    /// The processor that will run the code, if that is known.
    pub(crate) processor: Option<InstructionSet>,
    /// Whether Wasm may use relaxed SIMD.
    pub(crate) relaxed_simd: bool,
    pub(crate) zeroing: &'a Zeroing,
}

impl Request<'_> {
    /// The program in the low-level IR. Its kernels may call the C functions `externs`.
    pub(crate) fn lower(&self, machine: Machine, externs: &[Name]) -> Result<lir::Program> {
        let options = lower::Options {
            machine,
            externs,
            zeroing: self.zeroing,
        };
        let module = tirlab_passes::gpu::simulated(self.module)?;
        lower::lower(&module, self.entry, options, self.host)
    }
}

/// A shared [`Generator`], as a backend supplies it.
#[derive(Clone)]
pub struct CodeGenerator(Arc<dyn Generator>);

impl CodeGenerator {
    /// A generator of your own.
    pub fn new(generator: impl Generator + 'static) -> CodeGenerator {
        CodeGenerator(Arc::new(generator))
    }
}

impl Deref for CodeGenerator {
    type Target = dyn Generator;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}
