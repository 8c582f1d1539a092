//! 256-bit code for hot loop nests, called from Cranelift's.

use super::lir::{Function, Inst, Reg, walk};
use crate::source::Span;

/// Room for the widest register.
pub(crate) const SLOT_BYTES: usize = 32;

/// How each register of a function is used.
pub(crate) struct Summary {
    sets: Vec<u32>,
}

impl Summary {
    pub(crate) fn of(function: &Function) -> Summary {
        let mut sets = vec![0; function.regs.len()];
        walk(&function.body, &mut |inst| inst.result().into_iter().for_each(|reg| sets[reg.index()] += 1));
        Summary { sets }
    }

    pub(crate) fn is_variable(&self, reg: Reg) -> bool {
        self.sets[reg.index()] > 1
    }
}

pub(crate) struct Shared {
    pub(crate) reg: Reg,
    pub(crate) is_set: bool,
}

pub(crate) struct WideLoop {
    pub(crate) bytes: Vec<u8>,
    pub(crate) length: usize,
    pub(crate) spans: Vec<(usize, Span)>,
    pub(crate) shared: Vec<Shared>,
}

pub(crate) fn compile(_: &Function, _: &Summary, _: &Inst) -> Option<WideLoop> {
    None
}
