//! Follows the values of local memory that was never written.
//!
//! Idle lanes compute with such values and throw the results away, so reading one is no fault. Storing what comes of it
//! where another thread can see it is.

use tirlab_ir::tir::Var;
use tirlab_ir::{Map, Name};

use super::ThreadId;

/// For some threads, what an undefined value comes from, in words.
pub(super) type Sources = Map<ThreadId, Name>;

#[derive(Default)]
pub(super) struct Undefined {
    /// Those of the expression that is being computed.
    pub(super) current: Sources,
    /// Those of each lane of a variable, if it has any.
    vars: Map<(Var, usize), Sources>,
}

impl Undefined {
    /// Ends one expression, and gives the threads in which its value is undefined.
    pub(super) fn take(&mut self) -> Sources {
        std::mem::take(&mut self.current)
    }

    pub(super) fn bind(&mut self, var: &Var, lane: usize, sources: Sources) {
        if !sources.is_empty() {
            self.vars.insert((var.clone(), lane), sources);
        } else if !self.vars.is_empty() {
            self.vars.remove(&(var.clone(), lane));
        }
    }

    /// Notes that the `active` threads read one lane of `var`.
    pub(super) fn read(&mut self, var: &Var, lane: usize, active: &[ThreadId]) {
        if !self.vars.is_empty()
            && let Some(sources) = self.vars.get(&(var.clone(), lane))
        {
            let read = sources
                .iter()
                .filter(|(thread, _)| active.binary_search(thread).is_ok());
            self.current
                .extend(read.map(|(thread, name)| (*thread, name.clone())));
        }
    }
}
