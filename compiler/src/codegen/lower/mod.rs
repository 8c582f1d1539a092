//! Lowers graph functions and TIR to the low-level IR.

use super::lir::Program;
use crate::ir::Module;
use crate::passes::Machine;
use crate::source::{Host, Result, Span, unsupported};

/// Lowers `entry` and everything that it calls.
pub(crate) fn lower(_module: &Module, _entry: &str, _machine: Machine, _host: &dyn Host) -> Result<Program> {
    unsupported!(Span::NONE, "code generation")
}
