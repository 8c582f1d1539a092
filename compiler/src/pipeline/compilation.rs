//! The record of one compilation, and the runner that writes it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::PoisonError;
use std::time::Duration;

use super::steps::{self, Step};
use super::{Compiler, Options};
use crate::target::Target;
use tirlab_frontend::{Candidate, Language, Parameter, Program, Reading, SyntaxNode};
use tirlab_ir::{self as ir, Func, Module, Name, Tensor};
use tirlab_passes::{Context, Machine, Pass, Remark, front, graph};
use tirlab_schedule::Trace;
use tirlab_source::{
    Diagnostic, DiagnosticKind, Diagnostics, Result, SourceFile, Span, with_deep_stack,
};

/// What made a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StageKind {
    /// The program as it was read.
    Read,
    /// A pass of the pipeline.
    Pass,
    /// A pass that the pasted script applies, before the standard ones.
    PastedPass,
    /// One primitive of the schedule in the text.
    ScheduleStep,
}

/// The module after one step. It shares whatever the step left alone with the stage before.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stage {
    /// The step's name.
    pub name: String,
    /// What the step does, in one line.
    pub summary: String,
    /// What kind of step it was.
    pub kind: StageKind,
    /// The pass that made it, if one did.
    pub pass: Option<Pass>,
    /// For a schedule step, its call.
    pub span: Span,
    /// The program after it.
    pub module: Module,
    /// How long it took.
    pub time: Duration,
    /// Whether the module differs from the one before.
    pub changed: bool,
    /// What the pass says of its choices.
    pub remarks: Vec<Remark>,
    /// For each kernel that this pass scheduled, the calls that did it.
    pub traces: Vec<(Name, String)>,
}

impl Stage {
    /// Whether `name` is its own, or that of its pass, with or without the namespace.
    pub fn is_named(&self, name: &str) -> bool {
        let names_pass = |pass: &Pass| pass.name() == name || pass.short_name() == name;
        self.name == name || self.pass.as_ref().is_some_and(names_pass)
    }
}

/// A program on its way through the pipeline. It stops at the first step that fails, and keeps those before it.
pub struct Compilation {
    pub(super) compiler: Compiler,
    pub(super) options: Options,
    /// `None` if it could not be settled, which is an error.
    pub(super) target: Option<Target>,
    pub(super) machine: Machine,
    /// The kernels of the checked program, which are kept even where stages are not.
    pub(super) own_kernels: Module,
    source: SourceFile,
    language: Language,
    candidates: Vec<Candidate>,
    parameters: Vec<Parameter>,
    tree: Vec<SyntaxNode>,
    stages: Vec<Stage>,
    /// The first stage that is typed and verified.
    typed: Option<usize>,
    /// The stage that is the user's program: typed, verified and scheduled as the text asks.
    checked: Option<usize>,
    pending: VecDeque<Step>,
    failed_step: Option<String>,
    diagnostics: Diagnostics,
}

impl Compilation {
    pub(super) fn start(
        compiler: &Compiler,
        reading: Reading,
        options: &Options,
        time: Duration,
    ) -> Compilation {
        let mut compilation = Compilation {
            compiler: compiler.clone(),
            options: options.clone(),
            target: None,
            machine: Machine::SIMD128,
            own_kernels: Module::default(),
            source: reading.source,
            language: reading.language,
            candidates: reading.candidates,
            parameters: reading.parameters,
            tree: reading.tree,
            stages: Vec::new(),
            typed: None,
            checked: None,
            failed_step: None,
            pending: VecDeque::new(),
            diagnostics: reading.diagnostics,
        };
        let Some(program) = reading.program else {
            return compilation;
        };
        compilation.choose_target(&program);
        let plan = steps::plan(
            &compilation.passes(),
            &program,
            options,
            &mut compilation.diagnostics,
        );
        compilation.pending = compilation
            .diagnostics
            .recover(plan)
            .unwrap_or_default()
            .into();
        compilation.record(
            "Parse",
            "Reads the program",
            StageKind::Read,
            program.module,
            time,
        );
        compilation.run_while(|compilation| compilation.pending.iter().any(Step::defines_program));
        if compilation.typed.is_some() && !compilation.diagnostics.has_errors() {
            compilation.checked = Some(compilation.stages.len() - 1);
            for (name, kernel) in compilation.latest().clone().prim_funcs() {
                compilation
                    .own_kernels
                    .set(name.clone(), Func::Prim(kernel.clone()));
            }
        }
        compilation
    }

    /// The target in the options, else the last backend that the text declares, else the compiler's default.
    fn choose_target(&mut self, program: &Program) {
        for declaration in &program.backends {
            self.diagnostics
                .recover(self.compiler.registry.declare(declaration));
        }
        let declared = match program.backends.last() {
            Some(backend) if !self.diagnostics.has_errors() => Some(&backend.name),
            _ => None,
        };
        let requested = self
            .options
            .target
            .as_ref()
            .or(declared)
            .map_or("", String::as_str);
        self.target = self.diagnostics.recover(
            self.compiler
                .registry
                .resolve(requested, self.compiler.default_target()),
        );
        if let Some(target) = &self.target {
            self.machine = target.generator().machine();
        }
    }

    /// The standard passes for this program's target, its backend's own included.
    pub fn passes(&self) -> Vec<Pass> {
        let standard = steps::passes_for(self.target.as_ref());
        match &self.target {
            Some(target) => target.pipeline(standard),
            None => standard,
        }
    }

    /// The pass that an entry of [`Options::passes`] asks for, such as `relax.transform.FuseOps(fuse_opt_level=0)`.
    pub fn find_pass(&self, entry: &str) -> Result<Pass> {
        steps::listed(&self.passes(), entry)
    }

    /// For an entry that takes a tensor of unknown rank or dtype: compiles it for those of `inputs`.
    /// Call it between [`Compiler::check`] and [`finish`](Self::finish).
    pub fn specialize(&mut self, inputs: &[Tensor]) {
        let entry = self
            .entry()
            .ok()
            .and_then(|(name, function)| Some((name, function.as_graph()?)));
        if let Some(pass) =
            entry.and_then(|(name, function)| graph::bind_input_types(name, function, inputs))
        {
            self.narrow_entry(pass);
        }
    }

    /// Compiles the entry for these values of its symbolic sizes alone. Those that are not named stay symbolic.
    /// Call it between [`Compiler::check`] and [`finish`](Self::finish).
    pub fn fix_sizes(&mut self, sizes: &BTreeMap<String, i64>) -> Result<()> {
        if sizes.is_empty() {
            return Ok(());
        }
        self.signature()?.check_sizes(sizes)?;
        let pass = graph::fix_sizes(self.entry()?.0, sizes);
        self.narrow_entry(pass);
        Ok(())
    }

    /// Runs a pass after which the entry takes fewer inputs. Its result stands for the checked program.
    fn narrow_entry(&mut self, pass: Pass) {
        self.pending.push_front(Step::Pass(pass.clone()));
        self.run_through_pass(&pass);
        self.checked = self.checked.map(|_| self.stages.len() - 1);
    }

    /// Runs the passes that are left.
    pub fn finish(&mut self) {
        self.run_while(|_| true);
    }

    /// Runs up to and including the next pass called `name`, or to the end if there is none.
    pub fn run_through(&mut self, name: &str) {
        self.run_until(|stage| stage.is_named(name));
    }

    /// Runs up to and including the next application of `pass`, or to the end if there is none.
    pub fn run_through_pass(&mut self, pass: &Pass) {
        self.run_until(|stage| stage.pass.as_ref() == Some(pass));
    }

    fn run_until(&mut self, is_last: impl Fn(&Stage) -> bool) {
        let before = self.stages.len();
        self.run_while(|compilation| !compilation.stages[before..].last().is_some_and(&is_last));
    }

    /// Fails if the script applies a pass that tirlab lacks and that may change the answer.
    pub(crate) fn require_passes(&self) -> Result<()> {
        for step in &self.pending {
            if let Step::Lacking(call) = step {
                return Err(steps::lacking(call));
            }
        }
        Ok(())
    }

    /// Runs the passes that the pasted script applies, and says whether there were any.
    pub fn run_pasted_passes(&mut self) -> bool {
        self.run_while(|compilation| {
            matches!(
                compilation.pending.front(),
                Some(Step::Pasted(_) | Step::Lacking(_))
            )
        });
        self.stages
            .iter()
            .any(|stage| stage.kind == StageKind::PastedPass)
    }

    /// Whether no step is left to run.
    pub fn is_finished(&self) -> bool {
        self.pending.is_empty()
    }

    fn run_while(&mut self, goes_on: impl Fn(&Compilation) -> bool) {
        with_deep_stack(|| {
            while goes_on(self)
                && let Some(step) = self.pending.pop_front()
            {
                let outcome = self.run_step(&step);
                let went_wrong = self.diagnostics.recover(outcome).is_none();
                // Up to the check, going on finds more of the user's errors at once.
                let is_checked = self.typed.is_some() || matches!(step, Step::Check);
                if went_wrong || is_checked && self.diagnostics.has_errors() {
                    self.pending.clear();
                    self.failed_step = Some(step.name().to_owned());
                }
            }
        });
    }

    fn run_step(&mut self, step: &Step) -> Result<()> {
        self.compiler.cancellation.check()?;
        match step {
            Step::Pass(pass) => self.run_pass(pass, StageKind::Pass),
            Step::Pasted(pass) => self.run_pass(pass, StageKind::PastedPass),
            Step::Lacking(call) => Err(steps::lacking(call)),
            Step::Check => self.check(),
            Step::Schedule(trace) => self.apply_schedule(trace),
        }
    }

    fn latest(&self) -> &Module {
        &self.stages[self.stages.len() - 1].module
    }

    fn record(
        &mut self,
        name: &str,
        summary: &str,
        kind: StageKind,
        module: Module,
        time: Duration,
    ) -> &mut Stage {
        let changed = self
            .stages
            .last()
            .is_none_or(|before| !before.module.same(&module));
        let is_newest_checked = self.checked.is_some_and(|at| at + 1 == self.stages.len());
        // Launches are checked for races as they were written, whenever the program runs.
        let is_needed = is_newest_checked && super::threads::has_threads(self.latest());
        if !self.compiler.keeps_stages
            && !is_needed
            && let Some(before) = self.stages.last_mut()
        {
            before.module = Module::default();
        }
        let (name, summary) = (name.to_owned(), summary.to_owned());
        let (remarks, traces) = (Vec::new(), Vec::new());
        self.stages.push_mut(Stage {
            name,
            summary,
            kind,
            pass: None,
            span: Span::NONE,
            module,
            time,
            changed,
            remarks,
            traces,
        })
    }

    fn run_pass(&mut self, pass: &Pass, kind: StageKind) -> Result<()> {
        let (compiler, before) = (&self.compiler, self.latest());
        let entry = before
            .entry(self.entry_name())
            .ok()
            .map(|(name, _)| &**name);
        if self.typed.is_some() {
            front::require_relax(before, entry)?;
        }
        let (host, machine) = (compiler.host(), self.machine);
        let context = Context {
            host,
            machine,
            rule: compiler.registry.rule(),
            entry,
            report: Default::default(),
        };
        let started = host.now();
        let outcome = pass.run(before, &context);
        let time = host.now() - started;
        let report = context
            .report
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        let broken = match &outcome {
            Ok(module) if self.typed.is_some() => {
                ir::verify_changed(module, before).into_result().err()
            }
            _ => None,
        };
        self.diagnostics.extend(report.diagnostics);
        let stage = self.record(pass.title(), pass.summary(), kind, outcome?, time);
        stage.pass = Some(pass.clone());
        (stage.remarks, stage.traces) = (report.remarks, report.traces);
        if !pass.keeps_meaning() && self.typed.is_some() {
            // Later stages are to agree with this one, and not with the text.
            self.typed = Some(self.stages.len() - 1);
        }
        broken.map_or(Ok(()), |error| Err(self.blame(pass, &error)))
    }

    fn apply_schedule(&mut self, trace: &Trace) -> Result<()> {
        let (module, host) = (self.latest().clone(), self.compiler.host.clone());
        let mut started = host.now();
        let outcome = trace.apply(&module, |step| {
            let time = host.now() - std::mem::replace(&mut started, host.now());
            self.record(
                &step.name,
                &step.text,
                StageKind::ScheduleStep,
                step.module,
                time,
            )
            .span = step.span;
        });
        let broken = ir::verify_changed(&outcome?, &module).into_result();
        broken.map_err(|error| {
            Diagnostic::bug(
                error.span(),
                format!("the schedule left an ill-formed program: {error}"),
            )
        })
    }

    fn blame(&self, pass: &Pass, error: &Diagnostic) -> Diagnostic {
        let is_own = self.compiler.passes().contains(pass);
        let is_reordered = self.options.passes.is_some()
            || self
                .stages
                .iter()
                .any(|stage| stage.kind == StageKind::PastedPass);
        let is_standard = is_own && !is_reordered;
        let kind = if is_standard {
            DiagnosticKind::Bug
        } else {
            DiagnosticKind::Invalid
        };
        let error = Diagnostic::new(
            kind,
            error.span(),
            format!("`{}` left an ill-formed program: {error}", pass.name()),
        );
        if is_reordered {
            error.with_help("it may need a pass that was switched off or moved")
        } else {
            error
        }
    }

    fn check(&mut self) -> Result<()> {
        let mut module = self.latest().clone();
        if self.diagnostics.has_errors() {
            // A graph with errors is only partly typed, and a function with errors is missing: say nothing about either.
            module.retain(|_, function| {
                function
                    .as_prim()
                    .is_some_and(|kernel| !kernel.calls_functions())
            });
        }
        self.diagnostics.extend(ir::verify(&module));
        if self.diagnostics.has_errors() {
            return Ok(());
        }
        self.diagnostics
            .extend(ir::literal_indices_out_of_bounds(&module));
        let is_untyped = |function: &ir::graph::Function| {
            function
                .body
                .bindings
                .iter()
                .any(|binding| !function.types.known(&binding.var))
        };
        if let Some((name, function)) = module
            .graph_functions()
            .find(|(_, function)| is_untyped(function))
        {
            let error = Diagnostic::invalid(
                function.span,
                format!("`{name}` has no types, which every later pass needs"),
            );
            return Err(error.with_help("put `InferType` before them"));
        }
        if self.options.random_constants && graph::first_omitted_constant(&module).is_some() {
            let seed = u64::from(self.options.seed) << 32 | 1 << 31;
            let seed_of = |constant: &ir::graph::Constant| {
                seed ^ constant.omitted_at().map_or(0, |at| at.index as u64)
            };
            let module = graph::randomize_constants(&module, self.compiler.max_memory, seed_of)?;
            self.record(
                "RandomConstants",
                "Fills the omitted constants with seeded values",
                StageKind::Read,
                module,
                Duration::ZERO,
            );
        }
        self.typed = Some(self.stages.len() - 1);
        Ok(())
    }

    /// The text that spans point into.
    pub fn source(&self) -> &SourceFile {
        &self.source
    }

    /// The language that the program was read as.
    pub fn language(&self) -> Language {
        self.language
    }

    /// The programs that the text holds, of which [`Options::program`] chose one.
    pub fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }

    /// What the text leaves for [`Options::definitions`] to give.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// Empty unless [`Input::with_tree`](super::Input::with_tree) asked for it.
    pub fn tree(&self) -> &[SyntaxNode] {
        &self.tree
    }

    /// The options that it was started with.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The processor that kernels are scheduled for.
    pub fn machine(&self) -> Machine {
        self.machine
    }

    /// The compiler that made it. Its registry also has the backends that the text declares.
    pub fn compiler(&self) -> &Compiler {
        &self.compiler
    }

    /// The stages so far, from the program as it was read.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// The errors and warnings so far.
    pub fn diagnostics(&self) -> &Diagnostics {
        &self.diagnostics
    }

    /// The position in [`stages`](Self::stages) of [`checked`](Self::checked).
    pub fn checked_index(&self) -> Option<usize> {
        self.checked
    }

    /// The user's program: typed, verified, and scheduled as the text asks. Fails with the first error.
    pub fn checked(&self) -> Result<&Module> {
        self.checked
            .map(|index| &self.stages[index].module)
            .ok_or_else(|| self.first_error())
    }

    /// The newest stage's module. Fails with the first error, if there was one.
    pub fn result(&self) -> Result<&Module> {
        if self.diagnostics.has_errors() || self.stages.is_empty() {
            Err(self.first_error())
        } else {
            Ok(self.latest())
        }
    }

    /// The function that runs, in the newest stage.
    pub fn entry(&self) -> Result<(&Name, &Func)> {
        self.result()?.entry(self.entry_name())
    }

    /// The function that was asked for, or else the one that the typed program offers. Passes add others beside it.
    pub fn entry_name(&self) -> Option<&str> {
        let offered = || Some(&**self.stages[self.typed?].module.entry(None).ok()?.0);
        self.options.entry.as_deref().or_else(offered)
    }

    /// The position of the first stage that can run, and the name of its entry function.
    pub(crate) fn typed_entry(&self) -> Result<(usize, &Name)> {
        let index = self.typed.ok_or_else(|| self.first_error())?;
        Ok((
            index,
            self.stages[index]
                .module
                .entry(self.options.entry.as_deref())?
                .0,
        ))
    }

    /// The newest stage that a pass of this name made.
    pub fn stage(&self, name: &str) -> Result<&Stage> {
        self.stages
            .iter()
            .rfind(|stage| stage.is_named(name))
            .ok_or_else(|| {
                Diagnostic::invalid(Span::NONE, format!("there is no stage `{name}`"))
                    .with_suggestion(name, self.stages.iter().map(|stage| &stage.name))
            })
    }

    /// The step that the pipeline stopped at, and why.
    pub(crate) fn failed_step(&self) -> Option<(&str, &Diagnostic)> {
        Some((self.failed_step.as_ref()?, self.diagnostics.first_error()?))
    }

    fn first_error(&self) -> Diagnostic {
        self.diagnostics
            .first_error()
            .cloned()
            .unwrap_or_else(|| Diagnostic::invalid(Span::NONE, "there is no program here"))
    }
}
