use std::sync::{Mutex, MutexGuard, PoisonError};

use tirlab_infer::{self as infer, Rule};
use tirlab_ir::graph::Var;
use tirlab_ir::{Machine, Module, Name};
use tirlab_source::{Diagnostic, Diagnostics, Host, Result, Span};

/// A decision that a pass explains, such as "not fused: `t3` has two consumers".
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Remark {
    /// The graph node that it is about, if it is about one.
    pub node: Option<Var>,
    /// What it is about.
    pub span: Span,
    /// What the pass says.
    pub text: String,
}

/// What a pass reported besides its result.
#[derive(Debug, Default)]
pub struct Report {
    /// Errors and warnings.
    pub diagnostics: Diagnostics,
    /// What the pass says of its choices.
    pub remarks: Vec<Remark>,
    /// For each kernel that was scheduled automatically, the calls that did it, one to a line.
    pub traces: Vec<(Name, String)>,
}

/// What a pass is told, and where it reports.
pub struct Context<'a> {
    /// Lends the clock and threads.
    pub host: &'a dyn Host,
    /// The processor that kernels are made for.
    pub machine: Machine,
    /// Types every dialect that is registered.
    pub rule: &'a dyn Rule,
    /// The function that will run, if one was chosen. It is kept even if it is private.
    pub entry: Option<&'a str>,
    /// What the pass has said so far.
    pub report: Mutex<Report>,
}

impl Context<'_> {
    /// The processor that kernels are made for.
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

    /// Says something of a choice. The graph shows it on `node`.
    pub fn remark(&self, node: Option<&Var>, span: Span, text: impl Into<String>) {
        self.report().remarks.push(Remark {
            node: node.cloned(),
            span,
            text: text.into(),
        });
    }

    /// What the pass has said so far.
    pub fn report(&self) -> MutexGuard<'_, Report> {
        self.report.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
