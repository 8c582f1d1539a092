//! Evaluates code of which it is not known whether it runs, and goes on after a statement that cannot be followed.

use ruff_python_ast::Stmt;

use super::heap::{Doubt, DoubtKind};
use super::node::mentioned_names;
use super::scope::Write;
use super::{Node, NodeKind, Parser, Value, program};
use tirlab_source::{Diagnostic, DiagnosticKind, Result, Span};

/// A statement that leaves its block, other than `return`.
pub(super) enum Jump {
    Break,
    Continue,
    /// An exception that nothing catches. It ends the function, whose result is this error.
    Stop(Diagnostic),
}

/// The control flow of one call of a Python function, or of the top level.
#[derive(Default)]
pub(super) struct Flow {
    /// Tells this call from every other.
    pub(super) serial: usize,
    /// The age of the first cell that the call made.
    pub(super) since: usize,
    /// The loops that are running.
    pub(super) loops: usize,
    pub(super) jump: Option<Jump>,
    /// Why it is not known whether the function has returned.
    pub(super) may_have_returned: Option<Diagnostic>,
    /// Why it is not known whether the body of the innermost loop has been left.
    pub(super) may_have_jumped: Option<Diagnostic>,
}

/// What one way through doubtful code did. Its assignments have been undone.
#[derive(Default)]
pub(super) struct Outcome {
    writes: Vec<Write>,
    returned: Option<Value>,
    jump: Option<Jump>,
}

impl Outcome {
    fn goes_on(&self) -> bool {
        self.returned.is_none() && self.jump.is_none()
    }
}

impl Parser<'_> {
    /// Evaluates `work` as code that may never run.
    pub(super) fn in_doubt(
        &mut self,
        kind: DoubtKind,
        cause: &Diagnostic,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Outcome> {
        let depth = self.heap.doubts.len();
        self.heap.doubts.push(Doubt {
            cause: cause.clone(),
            kind,
            since: self.heap.next_age(),
        });
        let outer = self.variables.start_journal();
        let tries = std::mem::take(&mut self.tries);
        let result = work(self);
        self.tries = tries;
        let writes = self.variables.undo(outer);
        self.heap.doubts.truncate(depth);
        let outcome = Outcome {
            writes,
            returned: self.returned.take(),
            jump: self.flow.jump.take(),
        };
        result.map(|()| outcome)
    }

    /// Goes on after one of `outcomes`, without knowing which. They all started when the heap had this `age`.
    pub(super) fn merge(&mut self, mut outcomes: Vec<Outcome>, age: usize, cause: &Diagnostic) {
        // The script ends on a way that raises, so what follows can assume another.
        outcomes.retain(|outcome| !matches!(outcome.jump, Some(Jump::Stop(_))));
        let ways_on = outcomes.iter().filter(|outcome| outcome.goes_on()).count();
        let jumps = outcomes.iter().any(|outcome| outcome.jump.is_some());
        let returns = outcomes.iter().any(|outcome| outcome.returned.is_some());
        let unknown = Value::Failed(cause.clone());
        match &mut outcomes[..] {
            [] => self.flow.jump = Some(Jump::Stop(cause.clone())),
            [only] => (self.returned, self.flow.jump) = (only.returned.take(), only.jump.take()),
            _ if ways_on == 0 && !jumps => self.returned = Some(unknown.clone()),
            _ => {
                if returns {
                    self.flow.may_have_returned = Some(cause.clone());
                }
                if jumps {
                    self.flow.may_have_jumped = Some(cause.clone());
                }
            }
        }
        let is_one_way = outcomes.len() == 1 || (ways_on == 1 && !jumps);
        for outcome in outcomes {
            if let Some(value) = &outcome.returned {
                self.escape_older(value, age, cause);
                continue;
            }
            for mut write in outcome.writes {
                if !is_one_way && !is_import(&write.value) {
                    self.escape_older(&write.value, age, cause);
                    write.value = unknown.clone();
                }
                self.variables.redo(write);
            }
        }
        self.doubt_the_rest();
    }

    /// Puts in doubt the statements that an earlier `return`, `break` or `continue` may have passed over.
    pub(super) fn doubt_the_rest(&mut self) {
        if let Some(cause) = self.flow.may_have_returned.clone() {
            self.heap.doubts.push(Doubt {
                cause,
                kind: DoubtKind::AfterReturn,
                since: self.flow.since,
            });
        }
        if let Some(cause) = self.flow.may_have_jumped.clone() {
            self.heap.doubts.push(Doubt {
                cause,
                kind: DoubtKind::Branch,
                since: self.heap.next_age(),
            });
        }
    }

    /// Whether evaluation can go on with an unknown value in place of what just failed.
    pub(super) fn can_recover(&self) -> bool {
        !self.is_strict && self.raised.is_none() && self.steps_left > 0
    }

    /// Makes unknown what a statement that failed would have defined or changed.
    pub(super) fn skip(&mut self, node: Node<'_>, cause: Diagnostic) {
        let is_compound = !node.bodies().is_empty() || node.kind() == NodeKind::Other;
        if self.steps_left == 0 {
            self.heap.spoil_all(&cause);
        } else if is_compound {
            for name in mentioned_names(std::slice::from_ref(node.0)) {
                if let Some(value) = self.variables.get(name).cloned() {
                    self.escape(&value, &cause);
                }
            }
        }
        self.forget(std::slice::from_ref(node.0), &cause);
        // A value that is merely too large is an error where it is used, and nothing else was left out.
        let is_worth_telling = cause.kind() != DiagnosticKind::Limit || self.steps_left == 0;
        if is_worth_telling {
            self.note_skipped(node.span(), cause);
        }
    }

    /// Records for the user that the code at `span` was not followed.
    pub(super) fn note_skipped(&mut self, span: Span, cause: Diagnostic) {
        let record = if self.heap.is_in(DoubtKind::Uncalled) {
            &mut self.stopped
        } else {
            &mut self.skipped
        };
        record.entry(span).or_insert(cause);
    }

    /// Makes unknown each name that these statements assign.
    pub(super) fn forget(&mut self, body: &[Stmt], cause: &Diagnostic) {
        for node in body.iter().map(Node) {
            for name in node.names() {
                let defined = program::defined_in_place_of(self, name, cause);
                self.define(
                    name,
                    defined.unwrap_or_else(|| Value::Failed(cause.clone())),
                );
            }
            if !matches!(node.kind(), NodeKind::FunctionDef | NodeKind::ClassDef) {
                for inner in node.bodies() {
                    self.forget(inner, cause);
                }
            }
        }
    }
}

/// A module that is imported under a condition is taken to be there, as it is wherever the script uses it.
fn is_import(value: &Value) -> bool {
    matches!(value, Value::Path(name) if !name.contains('.'))
}
