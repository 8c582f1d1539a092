//! What is saved of a piece of work, and the changes that the controls make to it.

use serde::{Deserialize, Serialize};
use tirlab::view::{Focus, PassChanges, Pipeline, Settings, Tab};

use crate::protocol::Second;

/// The least share of the width that a pane can be dragged to, in percent.
pub(super) const NARROWEST: f64 = 8.0;
/// Heights of the dock, in pixels: of its tabs alone, with a few problems, and with a heat map.
pub(super) const LOWEST_DOCK: f64 = 32.0;
const PROBLEMS_DOCK: f64 = 125.0;
const ROOMY_DOCK: f64 = 260.0;

/// A piece of work, without its files. The browser stores it as JSON, so its fields keep their names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Document {
    pub text: String,
    pub settings: Settings,
    pub view: View,
    /// Whether it is more than one of the examples, and so is kept.
    pub edited: bool,
}

/// What the page shows of a program. A link carries it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    pub focus: Focus,
    pub dock: Dock,
    /// Whether the pass list also names the passes that changed nothing.
    pub all_passes: bool,
    /// Each main pane's share of the width.
    pub widths: [f64; 4],
    pub collapsed: [bool; 4],
    pub maximised: Option<Pane>,
    /// The one pane that a phone shows.
    #[serde(skip)]
    pub front: Pane,
    /// In pixels.
    pub dock_height: f64,
    /// Whether the program is shown beside `second`.
    pub comparing: bool,
    pub second: Second,
}

impl Default for View {
    fn default() -> View {
        View {
            focus: Focus::default(),
            dock: Dock::Problems,
            all_passes: false,
            widths: [29.0, 14.0, 21.0, 36.0],
            collapsed: [false; 4],
            maximised: None,
            front: Pane::Source,
            dock_height: 72.0,
            comparing: false,
            second: Second::default(),
        }
    }
}

/// A part of the page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pane {
    #[default]
    Source,
    Tree,
    Graph,
    Listing,
    Second,
    Difference,
    Passes,
    Output,
}

impl Pane {
    /// Those that have a width and can be collapsed, in order.
    pub(super) const MAIN: [Pane; 4] = [Pane::Source, Pane::Tree, Pane::Graph, Pane::Listing];
    pub(super) const EMBEDDABLE: [Pane; 6] = [
        Pane::Source,
        Pane::Tree,
        Pane::Graph,
        Pane::Listing,
        Pane::Passes,
        Pane::Output,
    ];

    pub(super) fn name(self) -> &'static str {
        self.words().0
    }

    /// What an embedding's address calls it.
    pub(super) fn key(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Pane::Source => ("Source", "source"),
            Pane::Tree => ("Parse tree", "tree"),
            Pane::Graph => ("Typed graph", "graph"),
            Pane::Listing => ("TIR", "tir"),
            Pane::Second => ("Second program", "second"),
            Pane::Difference => ("Difference", "difference"),
            Pane::Passes => ("Passes", "passes"),
            Pane::Output => ("Output", "output"),
        }
    }

    /// Its place among the main panes.
    pub(super) fn index(self) -> Option<usize> {
        Pane::MAIN.iter().position(|pane| *pane == self)
    }
}

/// A tab of the dock under the panes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dock {
    #[default]
    Problems,
    Results,
    Profile,
    Memory,
    Threads,
    Check,
}

/// A change to what is compiled or run.
#[derive(Clone)]
pub(super) enum Setting {
    Program(usize),
    Entry(String),
    Target(Option<String>),
    Seed(u32),
    Size(String, u32),
    /// Gives a parameter a value, or with an empty one takes it back.
    Define(String, String),
    RandomConstants(bool),
    Pipeline(Pipeline),
    /// Adds a pass after the one with this key.
    InsertPass {
        entry: String,
        after: Option<String>,
    },
    RemovePass(String),
    SwitchPass(String),
    MovePass {
        key: String,
        later: bool,
    },
    ResetPasses,
}

impl Setting {
    /// `standard` is the pass list that the changes apply to.
    pub(super) fn apply(self, settings: &mut Settings, standard: &[String]) {
        let Settings {
            options,
            pipeline,
            pass_changes,
        } = settings;
        match self {
            Setting::Program(program) => options.program = program,
            Setting::Entry(entry) => options.entry = Some(entry),
            Setting::Target(target) => options.target = target,
            Setting::Seed(seed) => options.seed = seed,
            Setting::Size(name, size) => _ = options.dims.insert(name, size.into()),
            Setting::Define(name, value) if value.is_empty() => {
                options.definitions.remove(&name);
            }
            Setting::Define(name, value) => _ = options.definitions.insert(name, value),
            Setting::RandomConstants(on) => options.random_constants = on,
            Setting::Pipeline(chosen) => *pipeline = chosen,
            Setting::InsertPass { entry, after } => {
                pass_changes.insert(standard, after.as_deref(), &entry);
            }
            Setting::RemovePass(key) => pass_changes.remove(&key),
            Setting::SwitchPass(key) => pass_changes.switch(&key),
            Setting::MovePass { key, later } => pass_changes.shift(standard, &key, later),
            Setting::ResetPasses => {
                *pipeline = Pipeline::default();
                *pass_changes = PassChanges::default();
                options.passes = None;
                options.no_auto_schedule = false;
                options.no_schedule = false;
            }
        }
    }
}

/// A change to what is shown.
#[derive(Clone)]
pub(super) enum ViewChange {
    /// Picks a step by its key, or the overview.
    Pick(Option<String>),
    /// Picks a step, and compares it with the one that was picked before.
    PickAndCompare(Option<String>),
    /// Picks a step, and compares it with the stage before.
    PickWithDiff(Option<String>),
    Diff(bool),
    Base(Option<String>),
    Tab(Tab),
    Exact(bool),
    /// Folds or unfolds the graph's box with this key.
    Fold(String),
    AllPasses(bool),
    Dock(Dock),
    /// Raises the dock by some pixels, up to a height.
    RaiseDock {
        by: f64,
        highest: f64,
    },
    /// Moves a share of the width to one main pane from another.
    Widen {
        to: usize,
        from: usize,
        by: f64,
    },
    Collapse(usize, bool),
    Maximise(Option<Pane>),
    Front(Pane),
    Comparing(bool),
    SecondText(String),
    Second(Second),
}

impl ViewChange {
    pub(super) fn apply(self, view: &mut View) {
        let focus = &mut view.focus;
        match self {
            ViewChange::Pick(key) => pick(focus, key, None),
            ViewChange::PickAndCompare(key) => {
                let base = focus.base.take().or(focus.stage.take());
                pick(focus, key, base);
            }
            ViewChange::PickWithDiff(key) => {
                focus.diff = true;
                pick(focus, key, None);
            }
            ViewChange::Diff(on) => {
                focus.diff = on;
                let stage = focus.stage.take();
                pick(focus, stage, None);
            }
            ViewChange::Base(base) => focus.base = base,
            ViewChange::Tab(tab) => focus.tab = tab,
            ViewChange::Exact(on) => focus.exact = on,
            ViewChange::Fold(key) => match focus.toggled.iter().position(|other| *other == key) {
                Some(index) => _ = focus.toggled.remove(index),
                None => focus.toggled.push(key),
            },
            ViewChange::AllPasses(on) => view.all_passes = on,
            ViewChange::Dock(dock) => view.open_dock(dock),
            ViewChange::RaiseDock { by, highest } => {
                view.dock_height = (view.dock_height + by).min(highest).max(LOWEST_DOCK);
            }
            ViewChange::Widen { to, from, by } => {
                let by = by.max(NARROWEST - view.widths[to]);
                let by = by.min(view.widths[from] - NARROWEST);
                view.widths[to] += by;
                view.widths[from] -= by;
            }
            ViewChange::Collapse(index, on) => view.collapsed[index] = on,
            ViewChange::Maximise(pane) => view.maximised = pane,
            ViewChange::Front(pane) => view.bring_forward(pane),
            ViewChange::Comparing(on) => (view.comparing, view.maximised) = (on, None),
            ViewChange::SecondText(text) => view.second.text = Some(text),
            ViewChange::Second(second) => view.second = second,
        }
    }
}

fn pick(focus: &mut Focus, key: Option<String>, base: Option<String>) {
    focus.diff = key.is_some() && (focus.diff || base.is_some());
    // The other tabs show the end of the pipeline, whatever is picked.
    if key.is_some() && !focus.tab.is_script() {
        focus.tab = Tab::Tir;
    }
    (focus.stage, focus.base) = (key, base);
}

impl View {
    /// The view of another program, with the panes as the user has arranged them.
    pub(super) fn for_another_program(&self) -> View {
        let mut view = View {
            widths: self.widths,
            collapsed: self.collapsed,
            front: self.front,
            all_passes: self.all_passes,
            ..View::default()
        };
        view.focus.exact = self.focus.exact;
        view
    }

    fn open_dock(&mut self, dock: Dock) {
        let least = match dock {
            Dock::Problems => PROBLEMS_DOCK,
            _ => ROOMY_DOCK,
        };
        self.dock = dock;
        self.dock_height = self.dock_height.max(least);
    }

    /// Makes sure that `pane` can be seen.
    fn bring_forward(&mut self, pane: Pane) {
        self.front = pane;
        self.maximised.take_if(|maximised| *maximised != pane);
        if let Some(index) = pane.index() {
            self.collapsed[index] = false;
        }
    }
}
