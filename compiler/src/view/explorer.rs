use serde::{Deserialize, Serialize};

use super::{
    Drawing, Listing, Outline, Places, Problem, Slot, Step, StepState, StoragePlan, Syntax, Tree,
};
use super::{graph, steps, types};
use crate::pipeline::Compilation;
use tirlab_codegen::x86::Line;
use tirlab_frontend::Language;
use tirlab_ir::Module;
use tirlab_ir::graph::Function;
use tirlab_ir::print::Filter;
use tirlab_source::{Diagnostic, Result};

/// The first pass after which every operator has its TIR. The overview shows the kernels as it leaves them.
const LEGALIZE: &str = "LegalizeOps";

/// What the panes are asked to show. Links store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Focus {
    /// A step's key. `None` is the overview: the graph as it was typed, and its kernels as they were first written.
    pub stage: Option<String>,
    pub diff: bool,
    /// The other side of the diff. `None` is the stage before.
    pub base: Option<String>,
    pub tab: Tab,
    /// The boxes of the graph that were folded or unfolded.
    pub toggled: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tab {
    #[default]
    Tir,
    Module,
    /// The schedules that were chosen automatically.
    Trace,
    Clif,
    X86,
    Wasm,
}

/// A pane is `None` if the program has an error that leaves nothing to show there.
pub struct Panes {
    pub outline: Outline,
    /// What the editor shows in place of files.
    pub text: Option<String>,
    pub drawing: Option<Drawing>,
    pub listing: Option<Listing>,
}

/// Answers the page's questions about one compilation, and runs its passes only as far as they need.
pub struct Explorer {
    pub(super) compilation: Compilation,
    pub(super) places: Places,
    pub(super) arranged: Option<Vec<Slot>>,
    /// Whether the editor must be given the text, because the file was not plain text.
    pub(super) stands_in: bool,
}

impl Explorer {
    /// `arranged` is the pass list that the compilation's options were made from.
    pub(super) fn new(compilation: Compilation, arranged: Option<Vec<Slot>>) -> Explorer {
        Explorer {
            places: Places::new(compilation.source().text()),
            compilation,
            arranged,
            stands_in: false,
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

    pub(super) fn panes(&mut self, focus: &Focus) -> Panes {
        self.reach(focus);
        let steps = self.steps();
        let find = |key: &Option<String>| steps.iter().find(|step| Some(&step.key) == key.as_ref());
        let picked = find(&focus.stage);
        let mut outline = self.outline();
        let (mut drawing, mut listing) = (None, None);
        // A stage from before a type error is worth showing only to someone who asks for it.
        let at =
            |step: &Step| (step.state != StepState::NotReached).then_some((step.stage, step.stage));
        if let Some((graph, kernels)) = picked.map_or_else(|| self.overview(), at) {
            let after = |stage: usize| {
                steps
                    .iter()
                    .find(|step| step.stage == stage)
                    .map_or("", |step| &step.key)
            };
            let remarks: Vec<_> = self
                .compilation
                .stages()
                .iter()
                .flat_map(|stage| &stage.remarks)
                .collect();
            let entry = self.compilation.entry_name();
            drawing = graph::draw(
                self.module(graph),
                entry,
                &remarks,
                &focus.toggled,
                &self.places,
            )
            .ok();
            outline.graph_stage = if picked.is_some() {
                format!("after {}", after(graph))
            } else if Some(graph) == self.compilation.checked_index() {
                "as written, with inferred types".to_owned()
            } else {
                "partitioned".to_owned()
            };
            let before = |step: &Step| {
                step.stage
                    .saturating_sub(usize::from(step.milliseconds.is_some()))
            };
            let base = picked
                .filter(|_| focus.diff)
                .map(|step| find(&focus.base).map_or(before(step), |base| base.stage));
            outline.listing_stage = match (focus.tab, base) {
                (Tab::Tir | Tab::Module, Some(base)) => {
                    format!("from {} to {}", after(base), after(kernels))
                }
                (Tab::Tir | Tab::Module, None)
                    if picked.is_none() && Some(kernels) == self.compilation.checked_index() =>
                {
                    "as the text defines it".to_owned()
                }
                (Tab::Tir | Tab::Module, None) => format!("after {}", after(kernels)),
                _ => "after every pass".to_owned(),
            };
            let legalized = self
                .compilation
                .stages()
                .iter()
                .find(|stage| stage.name == LEGALIZE);
            let calls = legalized.map_or(self.module(kernels), |stage| &stage.module);
            listing = Some(match self.listing(focus.tab, kernels, base) {
                Ok(listing) => listing.with_calls(calls, &self.places),
                Err(error) => Listing::note(&format!("There is no code to show:\n{error}")),
            });
        }
        let text = self
            .stands_in
            .then(|| self.compilation.source().text().to_owned());
        Panes {
            outline: Outline { steps, ..outline },
            text,
            drawing,
            listing,
        }
    }

    pub(super) fn steps(&self) -> Vec<Step> {
        let mut steps = steps::steps(&self.compilation, self.arranged.as_deref());
        steps
            .iter_mut()
            .filter_map(|step| step.call.as_mut())
            .for_each(|call| *call = self.places.in_page(*call));
        steps
    }

    fn module(&self, stage: usize) -> &Module {
        &self.compilation.stages()[stage].module
    }

    /// Runs the passes that `focus` needs.
    fn reach(&mut self, focus: &Focus) {
        if !matches!(focus.tab, Tab::Tir | Tab::Module) {
            return self.compilation.finish();
        }
        for key in [focus.stage.as_deref().unwrap_or(LEGALIZE)]
            .into_iter()
            .chain(focus.base.as_deref())
        {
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
    }

    /// The stages that the graph and the listing show when none is picked.
    fn overview(&self) -> Option<(usize, usize)> {
        let (checked, stages) = (self.compilation.checked_index()?, self.compilation.stages());
        if stages[checked].module.graph_functions().next().is_none() {
            return Some((checked, checked));
        }
        let has_regions = |module: &Module| {
            module
                .functions()
                .any(|(_, function)| function.attrs().get(Function::CODEGEN).is_some())
        };
        let partitioned = (checked..stages.len()).find(|stage| has_regions(&stages[*stage].module));
        let legalized = (checked..stages.len()).find(|stage| stages[*stage].name == LEGALIZE);
        Some((partitioned.unwrap_or(checked), legalized.unwrap_or(checked)))
    }

    fn outline(&self) -> Outline {
        let compilation = &self.compilation;
        let (language, syntax) = match compilation.language() {
            Language::TvmScript => ("TVMScript", Syntax::Python),
            Language::Relay => ("Relay", Syntax::Relay),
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
            omits_constants: compilation
                .checked()
                .is_ok_and(|module| tirlab_passes::graph::first_omitted_constant(module).is_some()),
            storage: planned
                .map(|function| StoragePlan::new(function, &self.places))
                .unwrap_or_default(),
            ..Outline::default()
        }
    }

    fn listing(&self, tab: Tab, stage: usize, base: Option<usize>) -> Result<Listing> {
        let compilation = &self.compilation;
        let script = |stage, filter| Listing::of_module(self.module(stage), filter, &self.places);
        let has_kernels = self.module(stage).prim_funcs().next().is_some();
        let filter = if tab == Tab::Tir && has_kernels {
            Filter::Tir
        } else {
            Filter::All
        };
        let diff = |base, filter| Listing::diff(&script(base, filter), &script(stage, filter));
        let machine = |lines: Vec<Line>| {
            Listing::of_lines(
                Syntax::Machine,
                lines.iter().map(|line| (&*line.text, line.span)),
                &self.places,
            )
        };
        Ok(match (tab, base) {
            (Tab::Tir | Tab::Module, None) => script(stage, filter),
            (Tab::Tir | Tab::Module, Some(base)) => diff(base, filter)
                .or_else(|| diff(base, Filter::All))
                .unwrap_or_else(Listing::same),
            (Tab::Trace, _) => self.traces(),
            (Tab::Clif, _) => machine(compilation.x86_listings()?.clif),
            (Tab::X86, _) => machine(compilation.x86_listings()?.assembly),
            (Tab::Wasm, _) => machine(compilation.wasm_listing()?),
        })
    }

    fn traces(&self) -> Listing {
        let mut lines = Vec::new();
        for stage in self.compilation.stages() {
            for (kernel, trace) in &stage.traces {
                let span = stage
                    .module
                    .get(kernel)
                    .map(|kernel| kernel.span())
                    .unwrap_or_default();
                lines.extend(
                    format!("# {kernel}\n{}\n ", trace.trim_end())
                        .lines()
                        .map(|line| (line.trim_end().to_owned(), span)),
                );
            }
        }
        if lines.is_empty() {
            return Listing::note("No kernel was scheduled automatically.");
        }
        Listing::of_lines(
            Syntax::Python,
            lines.iter().map(|(line, span)| (&**line, *span)),
            &self.places,
        )
    }
}
