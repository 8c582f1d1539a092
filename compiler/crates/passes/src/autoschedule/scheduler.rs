//! Applies a [`Plan`] with schedule primitives, and plans again without a nest that one of them refuses.

use std::rc::Rc;

use tirlab_ir::tir::{Block, Buffer, Expr, Mutator, PrimFunc, Stmt, StmtKind, Substitution};
use tirlab_ir::{Name, Set};
use tirlab_schedule::Schedule;
use tirlab_source::{Diagnostic, DiagnosticKind, Result, Span};

use super::plan::{Choices, Nest, Plan, Planner};
use super::strips::{StripLoops, Strips};
use crate::Machine;
use crate::fuse::{Outline, Stage, stages};

/// Each primitive takes time in proportion to its whole kernel. Fusion makes at most a fifth of this many stages.
const MAX_STAGES: usize = 128;

/// What became of a kernel.
pub(super) struct Outcome {
    /// `None` if no primitive applied.
    pub(super) scheduled: Option<Scheduled>,
    /// Why it has less of a schedule than was planned.
    pub(super) refusals: Vec<String>,
}

pub(super) struct Scheduled {
    pub(super) kernel: PrimFunc,
    /// `None` for a kernel that is not all stages.
    pub(super) plan: Option<Plan>,
    pub(super) trace: String,
}

/// Fails only by a bug: a primitive that is refused leaves a simpler schedule.
pub(super) fn schedule(
    name: &Name,
    kernel: &PrimFunc,
    machine: Machine,
    choices: Choices,
) -> Result<Outcome> {
    let mut outcome = Outcome {
        scheduled: None,
        refusals: Vec::new(),
    };
    let Some(root) = kernel.body.as_block() else {
        return Ok(outcome);
    };
    let outline = Outline::of(kernel);
    if outline.nests.len() > MAX_STAGES {
        outcome.refusals.push(format!(
            "it has {} stages, and one of more than {MAX_STAGES} is compiled as written",
            outline.nests.len()
        ));
        return Ok(outcome);
    }
    let bare = with_body(&kernel.body, root, Stmt::seq(outline.nests.iter().cloned()));
    let mut scheduler = Scheduler {
        sch: Schedule::new(name.clone(), kernel.with_body(bare)),
        machine,
        choices,
        within: None,
        refusals: Vec::new(),
    };
    let bare = scheduler.sch.func().clone();
    let plan = scheduler.run(&bare, &outline.nests)?;
    let Scheduler { sch, refusals, .. } = scheduler;
    outcome.refusals = refusals;
    if !sch.func().body.same(&bare.body) {
        let body = with_checks(kernel, &sch.func().body, outline)?;
        let mut kernel = sch.func().with_body(body);
        kernel.attrs.set(PrimFunc::IS_SCHEDULED, true);
        outcome.scheduled = Some(Scheduled {
            kernel,
            plan,
            trace: sch.trace_text(),
        });
    }
    Ok(outcome)
}

fn with_body(stmt: &Stmt, block: &Block, body: Stmt) -> Stmt {
    stmt.with_kind(StmtKind::Block(Block {
        body,
        ..block.clone()
    }))
}

/// Puts back what `outline` took out of `original`: its assertions, and its meaning when a reduction is empty.
fn with_checks(original: &PrimFunc, scheduled: &Stmt, outline: Outline) -> Result<Stmt> {
    let root_of = |body: &Stmt| {
        let root = body.as_block().cloned();
        root.ok_or_else(|| bug("a kernel has lost its root block"))
    };
    let root = root_of(scheduled)?;
    let after_checks = |body: Stmt| Stmt::seq(outline.checks.iter().cloned().chain([body]));
    if outline.nonempty.is_empty() {
        return Ok(with_body(scheduled, &root, after_checks(root.body.clone())));
    }
    let named = |block: Block, name: &str| {
        scheduled.with_kind(StmtKind::Block(Block {
            name: name.into(),
            ..block
        }))
    };
    let mut seen = Set::default();
    let extents = outline
        .nonempty
        .iter()
        .filter(|extent| seen.insert(*extent));
    let as_written = root_of(&Substitution::renewing().stmt(&original.body))?;
    let either = scheduled.with_kind(StmtKind::If {
        condition: Expr::all(extents.map(|extent| extent.clone().gt(0))),
        then: named(root, "unless_empty"),
        otherwise: Some(named(as_written, "if_empty")),
    });
    let root = Block::new("root", Vec::new(), after_checks(either));
    Ok(scheduled.with_kind(StmtKind::Block(root)))
}

/// A broken invariant of the scheduler's own.
pub(super) fn bug(what: &str) -> Diagnostic {
    Diagnostic::bug(
        Span::NONE,
        format!("while scheduling automatically, {what}"),
    )
}

/// A schedule on its way to a plan. The steps for each kind of nest are beside that nest's planning.
pub(super) struct Scheduler {
    pub(super) sch: Schedule,
    pub(super) machine: Machine,
    pub(super) choices: Choices,
    /// The strips that the stage being scheduled is computed in.
    pub(super) within: Option<Rc<StripLoops>>,
    refusals: Vec<String>,
}

impl Scheduler {
    fn run(&mut self, kernel: &PrimFunc, nests: &[Stmt]) -> Result<Option<Plan>> {
        let Some(stages) = stages(kernel) else {
            for nest in nests {
                self.attempt(|scheduler| scheduler.lone_nest(nest))?;
            }
            return Ok(None);
        };
        let params: Set<Buffer> = kernel.buffers().cloned().collect();
        let (stages, inlined) = self.inline_stages(stages, &params)?;
        let planner = Planner::new(&stages, &params, self.machine, self.choices);
        let (strips, nests) = match self.apply_in_strips(&planner)? {
            Some((strips, nests)) => (Some(strips), nests),
            None => (None, self.apply_nests(&planner)?),
        };
        Ok(Some(Plan {
            inlined,
            stages,
            strips,
            nests,
        }))
    }

    /// Gives the nests that were applied.
    fn apply_nests(&mut self, planner: &Planner) -> Result<Vec<Nest>> {
        let mut refused = Vec::new();
        let mut nests = planner.clone().nests(None, &refused);
        let mut applied = 0;
        while let Some(nest) = nests.get(applied) {
            if self.attempt(|scheduler| scheduler.apply(nest, planner.stages))? {
                applied += 1;
            } else {
                // The nests before this one do not depend on it, so they are planned as they were.
                refused.push(nest.key());
                nests = planner.clone().nests(None, &refused);
            }
        }
        Ok(nests)
    }

    /// `None`, with no change, if the kernel is not a chain or if one of its stages cannot follow into the strips.
    fn apply_in_strips(&mut self, planner: &Planner) -> Result<Option<(Strips, Vec<Nest>)>> {
        let Some(strips) = planner.strips() else {
            return Ok(None);
        };
        let nests = planner.clone().nests(Some(&strips), &[]);
        let is_applied = self.attempt(|scheduler| {
            let loops = Rc::new(scheduler.cut_into_strips(&strips, planner.stages)?);
            for nest in &nests {
                scheduler.within = strips.holds(nest.anchor()).then(|| loops.clone());
                scheduler.apply(nest, planner.stages)?;
            }
            scheduler.within = None;
            scheduler.parallelize_strips(&loops)
        })?;
        self.within = None;
        if !is_applied {
            // Each stage still gets a whole nest, so there is nothing to remark on.
            self.refusals.pop();
            return Ok(None);
        }
        Ok(Some((strips, nests)))
    }

    fn apply(&mut self, nest: &Nest, stages: &[Stage]) -> Result<()> {
        match nest {
            Nest::Tiled(nest) => self.tiled(nest, stages),
            Nest::Rows(nest) => self.rows(nest, stages),
            Nest::Alone(stage) => self.lone_stage(&stages[*stage]),
        }
    }

    /// Applies all of `steps`, or none of them if one is refused, and says which. A bug is no refusal.
    pub(super) fn attempt(
        &mut self,
        steps: impl FnOnce(&mut Scheduler) -> Result<()>,
    ) -> Result<bool> {
        let before = self.sch.clone();
        match steps(self) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == DiagnosticKind::Bug => Err(error),
            Err(refusal) => {
                self.refusals.push(refusal.message().to_owned());
                self.sch = before;
                Ok(false)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_a_remark_and_a_bug_is_an_error() {
        let machine = Machine::SIMD128;
        let mut scheduler = Scheduler {
            sch: Schedule::new("main", PrimFunc::new(Vec::new(), Stmt::nop(), Span::NONE)),
            machine,
            choices: Choices::for_machine(machine),
            within: None,
            refusals: Vec::new(),
        };
        let refused = scheduler.attempt(|scheduler| scheduler.sch.get_block("absent").map(drop));
        assert!(matches!(refused, Ok(false)));
        let broken = scheduler.attempt(|_| Err(bug("an invariant broke")));
        assert!(broken.is_err_and(|error| error.kind() == DiagnosticKind::Bug));
        assert_eq!(scheduler.refusals.len(), 1);
    }
}
