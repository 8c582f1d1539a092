use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::infer::{self, Rule};
use crate::ir::graph::Var;
use crate::ir::{Module, Name};
use crate::source::{Diagnostic, Diagnostics, Host, Result, Span};

/// What schedules need to know of the processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Machine {
    pub vector_bytes: usize,
    pub vector_registers: usize,
    /// Whether one instruction loads a scalar into every lane, and one multiplies and adds. It is for a backend's own
    /// passes: tirlab's do not ask.
    pub has_fma: bool,
}

impl Machine {
    pub const AVX512: Machine = Machine {
        vector_bytes: 64,
        vector_registers: 32,
        has_fma: true,
    };
    pub const AVX2: Machine = Machine {
        vector_bytes: 32,
        vector_registers: 16,
        has_fma: true,
    };
    /// Cranelift's x86 code and Wasm.
    pub const SIMD128: Machine = Machine {
        vector_bytes: 16,
        vector_registers: 16,
        has_fma: true,
    };

    /// Whether its code is beyond Cranelift and Wasm, which have 128-bit vectors and no prefetch instruction.
    pub(crate) fn is_wide(self) -> bool {
        self.vector_bytes > Machine::SIMD128.vector_bytes
    }

    /// The 32-bit elements in a vector.
    pub(crate) fn lanes(self) -> i64 {
        self.vector_bytes as i64 / 4
    }

    /// The shortest run of elements that counts as a whole vector. Half of a 512-bit one does.
    pub(crate) fn least_lanes(self) -> i64 {
        self.lanes().min(Machine::AVX2.lanes())
    }
}

/// A decision that a pass explains, such as "not fused: `t3` has two consumers".
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Remark {
    /// The graph node that it is about, if it is about one.
    pub node: Option<Var>,
    pub span: Span,
    pub text: String,
}

/// What a pass reported besides its result.
#[derive(Debug, Default)]
pub(crate) struct Report {
    pub(crate) diagnostics: Diagnostics,
    pub(crate) remarks: Vec<Remark>,
    /// For each kernel that was scheduled automatically, the calls that did it, one to a line.
    pub(crate) traces: Vec<(Name, String)>,
}

/// What a pass is told, and where it reports.
pub struct Context<'a> {
    pub(crate) host: &'a dyn Host,
    pub(crate) machine: Machine,
    /// Types every dialect that is registered.
    pub(crate) rule: &'a dyn Rule,
    /// The function that will run, if one was chosen. It is kept even if it is private.
    pub(crate) entry: Option<&'a str>,
    pub(crate) report: Mutex<Report>,
}

impl Context<'_> {
    pub fn machine(&self) -> Machine {
        self.machine
    }

    /// Types whatever a pass has added or erased the type of, by the rule of its dialect.
    pub fn infer_types(&self, mut module: Module) -> Result<Module> {
        infer::apply(self.rule)
            .to(&mut module)
            .into_result()
            .map(|()| module)
    }

    /// Reports a warning, or an error after which the pass can go on to find more.
    pub fn diagnose(&self, diagnostic: Diagnostic) {
        self.report().diagnostics.push(diagnostic);
    }

    pub fn remark(&self, node: Option<&Var>, span: Span, text: impl Into<String>) {
        self.report().remarks.push(Remark {
            node: node.cloned(),
            span,
            text: text.into(),
        });
    }

    pub(crate) fn report(&self) -> MutexGuard<'_, Report> {
        self.report.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
