//! The record of what a script does to its modules.

use crate::script::heap::DoubtKind;
use crate::script::{Operand, Parser};
use crate::{Parameter, Program, ScriptStep};
use tirlab_ir::{Attrs, Module, Name, PassCall, Set};
use tirlab_schedule::{Instruction, Trace};
use tirlab_source::{Diagnostic, Diagnostics, Result, Span, limits, unsupported};

/// What running one pass while parsing counts as: a hundredth of the allowance, so that a script can run a hundred.
const STEPS_PER_PASS: usize = limits::EVALUATION_STEPS / 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// An `@I.ir_module` class.
    Class,
    /// Neighbouring decorated functions that stand in no class, made in this call or cell.
    Functions {
        flow: usize,
    },
    /// The program at this position among those that are written in a string or in another language.
    Embedded(usize),
    BuiltFunction,
    BuiltModule,
    /// What the script compiles, schedules or transforms, but which could not be made.
    Unknown,
}

/// How far the script takes a program. The further, the likelier that it is the one that the script is about.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    Compiled,
    Lowered,
    None,
}

/// A module before any pass or schedule.
pub(super) struct Root {
    pub(super) name: Name,
    pub(super) span: Span,
    /// Where the fence or the cell that it stands in starts.
    pub(super) block: u32,
    /// Where the top-level statement that made it starts.
    statement: u32,
    pub(super) origin: Origin,
    /// Functions with errors are left out.
    pub(super) module: Module,
    pub(super) diagnostics: Diagnostics,
    pub(super) parameters: Vec<Parameter>,
    /// Its functions that have become part of another program, or of a tensor intrinsic.
    pub(super) taken: Set<Name>,
    /// The root that has taken its place, by a change in place or by being built again.
    pub(super) successor: Option<usize>,
    pub(super) used: Use,
    /// Whether it comes from a function that the script never calls.
    pub(super) is_uncalled: bool,
}

impl Root {
    pub(super) fn is_written(&self) -> bool {
        matches!(
            self.origin,
            Origin::Class | Origin::Functions { .. } | Origin::Embedded(_)
        )
    }

    /// Its place in the order of the text.
    pub(super) fn turn(&self) -> u32 {
        if self.is_written() {
            self.span.start
        } else {
            self.statement
        }
    }

    /// Whether it is only a part of other programs.
    pub(super) fn is_absorbed(&self) -> bool {
        let all_taken = self
            .module
            .functions()
            .all(|(name, _)| self.taken.contains(name));
        match self.origin {
            _ if self.diagnostics.has_errors() => false,
            Origin::Class | Origin::Embedded(_) | Origin::Unknown => false,
            Origin::Functions { .. } | Origin::BuiltFunction => all_taken,
            Origin::BuiltModule => self.successor.is_some() || self.module.functions().len() == 0,
        }
    }
}

pub(super) enum Action {
    Pass(PassCall),
    Schedule(Vec<Instruction>),
}

/// An action, after those on the way from the root.
pub(super) struct Step {
    pub(super) root: usize,
    pub(super) parent: Option<usize>,
    pub(super) action: Action,
    /// Orders steps by when the script began them. A schedule is recorded later than that.
    pub(super) order: usize,
    /// The one function that the script had picked out.
    pub(super) function: Option<Name>,
    /// The module after it, once that has been needed.
    pub(super) result: Option<Module>,
    /// Whether a later step of the same schedule includes it.
    pub(super) is_outgrown: bool,
    pub(super) is_compiled: bool,
    /// Why it is not known whether the script takes this step.
    pub(super) doubt: Option<Diagnostic>,
}

impl Step {
    /// The place of the pass, or of the schedule's last call.
    pub(super) fn span(&self) -> Span {
        match &self.action {
            Action::Pass(call) => call.span,
            Action::Schedule(instructions) => match instructions.last() {
                Some(Instruction::Call(call)) => call.span,
                Some(Instruction::Finished(step)) => step.span,
                Some(Instruction::Failure(cause)) => cause.span(),
                _ => Span::NONE,
            },
        }
    }

    /// Whether it is a schedule that could not be followed to its end.
    pub(super) fn fails(&self) -> bool {
        matches!(&self.action, Action::Schedule(all) if matches!(all.last(), Some(Instruction::Failure(_))))
    }
}

/// One function of a module, as the script has picked it out, renamed it or given it attributes.
#[derive(Clone)]
pub(super) struct View {
    pub(super) name: Name,
    pub(super) alias: Name,
    pub(super) attrs: Attrs,
}

/// A module or a function of the script.
#[derive(Clone)]
pub(super) struct Version {
    pub(super) root: usize,
    /// `None` for the root itself.
    pub(super) step: Option<usize>,
    pub(super) view: Option<View>,
}

impl Version {
    pub(super) fn of(root: usize) -> Version {
        Version {
            root,
            step: None,
            view: None,
        }
    }

    /// The name in the root of the function that the script calls `name`.
    pub(super) fn own_name(&self, name: Name) -> Name {
        match &self.view {
            Some(view) if view.alias == name => view.name.clone(),
            _ => name,
        }
    }
}

#[derive(Default)]
pub(super) struct History {
    pub(super) roots: Vec<Root>,
    pub(super) steps: Vec<Step>,
    /// Counts the passes that have been applied and the schedules that have been opened.
    pub(super) clock: usize,
    /// The start of the fence or cell that is running.
    pub(super) block: u32,
    /// The start of the top-level statement that is running.
    pub(super) statement: u32,
    /// The places of the names that nothing defines.
    pub(super) undefined: Set<Span>,
    /// Where a pass or a schedule last had to find its module in the text.
    pub(super) last_orphan: Option<u32>,
}

impl History {
    /// The steps from the root to `step`.
    pub(super) fn path(&self, step: Option<usize>) -> Vec<usize> {
        let mut path: Vec<usize> =
            std::iter::successors(step, |at| self.steps[*at].parent).collect();
        path.reverse();
        path
    }

    pub(super) fn script_step(&self, step: usize) -> ScriptStep {
        match &self.steps[step].action {
            Action::Pass(call) => ScriptStep::Pass(call.clone()),
            Action::Schedule(instructions) => {
                ScriptStep::Schedule(Trace::new(instructions.clone()))
            }
        }
    }

    /// Adds a step after `version`, and gives the version after it.
    pub(super) fn extend(
        &mut self,
        version: &Version,
        action: Action,
        result: Option<Module>,
    ) -> Version {
        self.clock += 1;
        self.steps.push(Step {
            root: version.root,
            parent: version.step,
            action,
            order: self.clock,
            function: version.view.as_ref().map(|view| view.name.clone()),
            result,
            is_outgrown: false,
            is_compiled: false,
            doubt: None,
        });
        Version {
            step: Some(self.steps.len() - 1),
            ..version.clone()
        }
    }

    /// The written programs that a pass or a schedule at `at` means if it names none: those of the nearest fence
    /// before it, but for any that an earlier one has claimed.
    pub(super) fn nearby(&self, at: Span, claimed_before: Option<u32>) -> Vec<usize> {
        let mut found: Vec<usize> = (0..self.roots.len()).collect();
        found.retain(|root| self.roots[*root].is_written() && !self.roots[*root].is_absorbed());
        found.sort_by_key(|root| self.roots[*root].span);
        let root = |position: &usize| &self.roots[*position];
        let Some(nearest) = found
            .iter()
            .rfind(|it| root(it).span.start < at.start)
            .copied()
        else {
            let first = found.first().map(|first| root(first).block);
            found.retain(|it| Some(root(it).block) == first);
            return found;
        };
        found.retain(|it| {
            let start = root(it).span.start;
            let is_free = Some(start) > claimed_before || *it == nearest;
            is_free && start < at.start && root(it).block == root(&nearest).block
        });
        found
    }
}

pub(super) fn history<'p>(parser: &'p mut Parser<'_>) -> &'p mut History {
    parser.state()
}

pub(super) fn add_root(
    parser: &mut Parser<'_>,
    name: &str,
    span: Span,
    origin: Origin,
    module: Module,
) -> usize {
    let root = Root {
        name: name.into(),
        span,
        block: history(parser).block,
        statement: history(parser).statement,
        origin,
        module,
        diagnostics: Diagnostics::default(),
        parameters: super::factories::parameters_in_force(parser),
        taken: Set::default(),
        successor: None,
        used: Use::None,
        is_uncalled: parser.heap.is_in(DoubtKind::Uncalled),
    };
    let roots = &mut history(parser).roots;
    roots.push(root);
    roots.len() - 1
}

/// The program that the text has where the script, at `at`, names one that it does not define.
pub(super) fn stand_in(parser: &mut Parser<'_>, at: Span) -> Result<Option<Version>> {
    let roots = history(parser).roots.len();
    parser.spend(roots, at)?;
    let history = history(parser);
    let claimed_before = history.last_orphan.replace(at.start);
    Ok(history
        .nearby(at, claimed_before)
        .first()
        .copied()
        .map(Version::of))
}

/// For a module that the script works on but that is unknown: its stand-in, or else the reason, which is offered as
/// a program so that the user sees it.
pub(super) fn in_place_of(
    parser: &mut Parser<'_>,
    operand: &Operand,
    cause: Diagnostic,
) -> Result<Version> {
    if history(parser).undefined.contains(&cause.span())
        && let Some(version) = stand_in(parser, operand.span)?
    {
        return Ok(version);
    }
    let roots = history(parser).roots.len();
    parser.spend(roots / 16, operand.span)?;
    let is_known = |root: &Root| root.diagnostics.iter().any(|known| *known == cause);
    if !history(parser).roots.iter().any(is_known) {
        let root = add_root(
            parser,
            "Not built",
            operand.span,
            Origin::Unknown,
            Module::default(),
        );
        history(parser).roots[root].diagnostics.push(cause.clone());
    }
    Err(cause)
}

/// The whole module of `version`, if it takes no pass to make it.
pub(super) fn at_hand<'p>(parser: &'p mut Parser<'_>, version: &Version) -> Option<&'p Module> {
    let history = history(parser);
    match version.step {
        None => Some(&history.roots[version.root].module),
        Some(step) => history.steps[step].result.as_ref(),
    }
}

/// The whole module of `version`. Passes that it is the result of are run now.
pub(super) fn whole_module(
    parser: &mut Parser<'_>,
    version: &Version,
    span: Span,
) -> Result<Module> {
    if let Some(module) = at_hand(parser, version) {
        return Ok(module.clone());
    }
    let record = history(parser);
    let mut program = Program::new(record.roots[version.root].module.clone());
    for step in record.path(version.step) {
        match &record.steps[step].result {
            Some(module) => program = Program::new(module.clone()),
            None => program.steps.push(record.script_step(step)),
        }
    }
    parser.afford(program.steps.len().saturating_mul(STEPS_PER_PASS), span)?;
    let Some(prepare) = parser.prepare else {
        unsupported!(span, "looking into the result of a pass without a compiler");
    };
    let module = prepare(program).map_err(|error| error.or_at(span))?;
    if let Some(step) = version.step {
        history(parser).steps[step].result = Some(module.clone());
    }
    Ok(module)
}
