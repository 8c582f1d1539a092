//! Answers the page's questions about one compilation.

use tirlab_frontend::Language;
use tirlab_ir::graph::{Function, Op};
use tirlab_ir::print::Filter;
use tirlab_ir::{Func, Module};
use tirlab_passes::graph::{LEGALIZE_OPS, first_omitted_constant};
use tirlab_source::{Diagnostic, Result};

use super::base_pipeline::short_name;
use super::listing::CodeLine;
use super::origins::{Origins, operator_spans};
use super::outline::{code_tabs, fields};
use super::{
    Drawing, Focus, Listing, Outline, Places, Problem, Settings, Step, StepState, StoragePlan,
    Syntax, Tab, Tree,
};
use super::{graph, steps, types};
use crate::pipeline::{Compilation, StageKind};
use crate::target::target_for_listing;

/// A pane is `None` if the program has an error that leaves nothing to show there.
pub struct Panes {
    pub outline: Outline,
    /// What the editor shows in place of files.
    pub text: Option<String>,
    pub drawing: Option<Drawing>,
    pub listing: Option<Listing>,
}

/// One compilation, whose passes run only as far as the page's questions need.
pub struct Explorer {
    pub(super) compilation: Compilation,
    pub(super) places: Places,
    /// Those that are in effect.
    pub(super) settings: Settings,
    /// Whether it was opened from files that are not text, so that the editor must be given its listing.
    pub(super) is_from_files: bool,
}

/// The stages that the graph and the listing show, and what their captions call them.
struct Shown {
    graph: usize,
    graph_caption: String,
    kernels: usize,
    /// The other side of a diff.
    base: Option<usize>,
    kernels_caption: String,
}

impl Explorer {
    pub(super) fn new(compilation: Compilation) -> Explorer {
        Explorer {
            places: Places::new(compilation.source().text()),
            settings: compilation.options().clone().into(),
            compilation,
            is_from_files: false,
        }
    }

    pub fn tree(&self) -> Tree {
        Tree::new(self.compilation.tree(), &self.places)
    }

    pub fn problem(&self, diagnostic: &Diagnostic) -> Problem {
        Problem::new(diagnostic, self.compilation.source(), &self.places)
    }

    pub fn type_at(&self, offset: u32) -> Option<String> {
        // Relay's names are gone once it has become Relax, so the earliest stage that knows is asked.
        let stages = self.compilation.stages();
        let mut typed = stages.iter().take(
            self.compilation
                .checked_index()
                .map_or(stages.len(), |checked| checked + 1),
        );
        typed.find_map(|stage| {
            types::type_at(
                &stage.module,
                self.compilation.source().text(),
                self.places.in_bytes(offset),
            )
        })
    }

    /// The listing is left out if its tab shows [generated code](Self::generated_code).
    pub(super) fn panes(&mut self, focus: &Focus) -> Panes {
        self.reach(focus);
        let steps = self.steps();
        let shown = match find(&steps, &focus.stage) {
            Some(step) => Shown::at(step, &steps, focus),
            None => self.overview(),
        };
        let mut panes = Panes {
            outline: Outline {
                steps,
                ..self.outline()
            },
            text: None,
            drawing: None,
            listing: None,
        };
        if self.is_from_files {
            panes.text = Some(self.compilation.source().text().to_owned());
        }
        if let Some(shown) = shown {
            panes.drawing = self.drawing(shown.graph, &focus.toggled);
            panes.listing = self.listing(&shown, focus);
            panes.outline.graph_stage = shown.graph_caption;
            panes.outline.listing_stage = if focus.tab.is_script() {
                shown.kernels_caption
            } else {
                "after every pass".to_owned()
            };
        }
        panes
    }

    pub(super) fn steps(&self) -> Vec<Step> {
        let mut steps = steps::steps(&self.compilation, &self.settings);
        for call in steps.iter_mut().filter_map(|step| step.call.as_mut()) {
            *call = self.places.in_page(*call);
        }
        steps
    }

    fn module(&self, stage: usize) -> &Module {
        &self.compilation.stages()[stage].module
    }

    /// Runs the passes that `focus` needs.
    fn reach(&mut self, focus: &Focus) {
        if !focus.tab.is_script() {
            return self.compilation.finish();
        }
        let legalize = LEGALIZE_OPS;
        self.reach_step(focus.stage.as_deref().unwrap_or(legalize.name()));
        if let Some(base) = &focus.base {
            self.reach_step(base);
        }
    }

    fn reach_step(&mut self, key: &str) {
        while !self.compilation.is_finished() {
            match self.steps().into_iter().find(|step| step.key == key) {
                Some(step) if step.state == StepState::NotReached => {
                    self.compilation.run_through(&step.name)
                }
                Some(step) if step.state != StepState::Off => break,
                _ => self.compilation.finish(),
            }
        }
    }

    /// What the panes show when no step is picked. `None` if the program has an error.
    fn overview(&self) -> Option<Shown> {
        let (checked, stages) = (self.compilation.checked_index()?, self.compilation.stages());
        let mut shown = Shown {
            graph: self.as_written(checked),
            graph_caption: "as written, with inferred types".to_owned(),
            kernels: checked,
            base: None,
            kernels_caption: "as written".to_owned(),
        };
        if stages[checked].kind == StageKind::ScheduleStep {
            shown.kernels_caption = "with the text's schedule".to_owned();
        }
        if self.module(checked).graph_functions().next().is_none() {
            return Some(shown);
        }
        let later = || checked..stages.len();
        if let Some(stage) = later().find(|stage| has_regions(self.module(*stage))) {
            (shown.graph, shown.graph_caption) = (stage, "partitioned".to_owned());
        }
        let is_legalized = |stage: &usize| short_name(&stages[*stage].name) == LEGALIZE_OPS.name();
        if let Some(stage) = later().find(is_legalized) {
            shown.kernels = stage;
            shown.kernels_caption = format!("after {}", stages[stage].name);
        }
        Some(shown)
    }

    /// The typed stage that is still in the user's own terms: Relay is not yet Relax, and no step of the script has run.
    fn as_written(&self, checked: usize) -> usize {
        let stages = &self.compilation.stages()[..=checked];
        let is_relay = |function: &Function| &*function.dialect == Op::RELAY;
        let last_in_relay = stages.iter().rposition(|stage| {
            let mut functions = stage.module.graph_functions();
            functions.any(|(_, function)| is_relay(function))
        });
        let before_script = stages
            .iter()
            .rposition(|stage| matches!(stage.kind, StageKind::Read | StageKind::Pass));
        last_in_relay.or(before_script).unwrap_or(checked)
    }

    fn drawing(&self, stage: usize, toggled: &[String]) -> Option<Drawing> {
        let stages = self.compilation.stages();
        let remarks: Vec<_> = stages.iter().flat_map(|stage| &stage.remarks).collect();
        let entry = self.compilation.entry_name();
        let origins = Origins::of_stage(&self.compilation, stage);
        graph::draw(
            self.module(stage),
            entry,
            &remarks,
            toggled,
            &origins,
            &self.places,
        )
        .ok()
    }

    /// Refuses an entry for the pass list that names no pass, or gives it arguments that it cannot take.
    pub fn check_pass(&self, entry: &str) -> Result<()> {
        self.compilation.find_pass(entry).map(drop)
    }

    /// Everything around the panes, but for the pass list.
    pub fn outline(&self) -> Outline {
        let compilation = &self.compilation;
        let (language, syntax) = match compilation.language() {
            Language::TvmScript => ("TVMScript", Syntax::Python),
            Language::Relay => ("Relay", Syntax::Relay),
            Language::PrimFn => ("TIR (primfn)", Syntax::Relay),
            Language::Onnx => ("ONNX, read-only", Syntax::Python),
        };
        let read = compilation.stages().first().map(|stage| &stage.module);
        let names = read
            .into_iter()
            .flat_map(Module::functions)
            .map(|(name, _)| name.to_string());
        let entry =
            read.and_then(|module| module.entry(compilation.options().entry.as_deref()).ok());
        let planned = compilation
            .entry()
            .ok()
            .and_then(|(_, function)| function.as_graph());
        let sizes = compilation
            .signature()
            .map(|signature| signature.sizes_and_defaults())
            .unwrap_or_default();
        let size = |(name, default): (String, i64)| {
            let size = *compilation.options().dims.get(&name).unwrap_or(&default);
            (name, size as u32)
        };
        Outline {
            language: language.to_owned(),
            syntax,
            problems: compilation
                .diagnostics()
                .iter()
                .map(|diagnostic| self.problem(diagnostic))
                .collect(),
            candidates: compilation
                .candidates()
                .iter()
                .map(|candidate| candidate.title.clone())
                .collect(),
            functions: names.collect(),
            entry: entry.map(|(name, _)| name.to_string()).unwrap_or_default(),
            sizes: sizes.into_iter().map(size).collect(),
            targets: compilation
                .compiler()
                .registry()
                .backends()
                .map(|backend| backend.name().to_owned())
                .collect(),
            listings: code_tabs(compilation),
            has_threads: compilation
                .listings()
                .iter()
                .any(|name| target_for_listing(name).is_some()),
            parameters: fields(compilation),
            omits_constants: compilation
                .checked()
                .is_ok_and(|module| first_omitted_constant(module).is_some()),
            storage: planned
                .map(|function| StoragePlan::new(function, &self.places))
                .unwrap_or_default(),
            operators: compilation.checked().map_or(Vec::new(), |module| {
                self.places.all_in_page(&operator_spans(module))
            }),
            settings: self.settings.clone(),
            standard_passes: self.settings.pipeline.passes(compilation),
            ..Outline::default()
        }
    }

    fn listing(&self, shown: &Shown, focus: &Focus) -> Option<Listing> {
        match focus.tab {
            Tab::Tir | Tab::Module => Some(self.script(shown, focus)),
            Tab::Trace => Some(self.traces()),
            Tab::Generated(_) => None,
        }
    }

    fn script(&self, shown: &Shown, focus: &Focus) -> Listing {
        let print = |stage, filter| {
            let origins = Origins::of_stage(&self.compilation, stage);
            Listing::of_module(
                self.module(stage),
                filter,
                focus.compact(),
                &origins,
                &self.places,
            )
        };
        let has_kernels = self.module(shown.kernels).prim_funcs().next().is_some();
        let filter = if focus.tab == Tab::Tir && has_kernels {
            Filter::Tir
        } else {
            Filter::All
        };
        let Some(base) = shown.base else {
            return print(shown.kernels, filter);
        };
        let diff = |filter| Listing::diff(&print(base, filter), &print(shown.kernels, filter));
        diff(filter)
            .or_else(|| diff(Filter::All))
            .unwrap_or_else(Listing::same)
    }

    fn traces(&self) -> Listing {
        let stages = self.compilation.stages();
        let Some(position) = stages.iter().rposition(|stage| !stage.traces.is_empty()) else {
            return Listing::note("No kernel was scheduled automatically.");
        };
        let traces = stages.iter().flat_map(|stage| &stage.traces);
        let texts: Vec<_> = traces
            .map(|(kernel, trace)| (kernel, format!("# {kernel}\n{}\n\n", trace.trim_end())))
            .collect();
        let mut lines = Vec::new();
        for (kernel, text) in &texts {
            let span = self.module(position).get(kernel).map(Func::span);
            lines.extend(text.lines().map(|text| CodeLine {
                text,
                function: Some(kernel),
                spans: Vec::from_iter(span),
            }));
        }
        let origins = Origins::of_stage(&self.compilation, position);
        Listing::of_code(Syntax::Python, &lines, &origins, &self.places)
    }
}

impl Shown {
    /// What the panes show of a picked step. `None` if the pipeline stopped before it.
    fn at(step: &Step, steps: &[Step], focus: &Focus) -> Option<Shown> {
        if step.state == StepState::NotReached {
            return None;
        }
        let maker = |stage: usize| {
            let step = steps.iter().find(|step| step.stage == stage);
            step.map_or("", |step| &step.key)
        };
        let after = format!("after {}", maker(step.stage));
        let mut shown = Shown {
            graph: step.stage,
            graph_caption: after.clone(),
            kernels: step.stage,
            base: None,
            kernels_caption: after,
        };
        if focus.diff {
            let has_run = step.milliseconds.is_some();
            let before = step.stage.saturating_sub(usize::from(has_run));
            let base = find(steps, &focus.base).map_or(before, |base| base.stage);
            shown.base = Some(base);
            shown.kernels_caption = format!("from {} to {}", maker(base), maker(step.stage));
        }
        Some(shown)
    }
}

fn find<'a>(steps: &'a [Step], key: &Option<String>) -> Option<&'a Step> {
    steps.iter().find(|step| Some(&step.key) == key.as_ref())
}

/// Whether a backend has claimed a part of `module`.
fn has_regions(module: &Module) -> bool {
    let mut functions = module.functions();
    functions.any(|(_, function)| function.attrs().get(Function::CODEGEN).is_some())
}
