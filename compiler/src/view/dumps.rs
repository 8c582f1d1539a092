//! The stages that TVM dumped, shown in the pass list as if they were tirlab's own.

use super::{Explorer, Focus, Listing, Panes, Places, Step, StepState, Syntax, Tab};
use crate::pipeline::{Compiler, Input, Options};
use crate::triage::Dump;
use tirlab_source::Span;

pub struct Dumps {
    pub(super) dump: Dump,
    pub(super) compiler: Compiler,
    pub(super) options: Options,
    /// The log that the stages were cut from, which is then what the editor shows.
    log: Option<String>,
    open: Option<(usize, Explorer)>,
}

impl Dumps {
    pub(super) fn new(
        dump: Dump,
        log: Option<&str>,
        compiler: &Compiler,
        options: &Options,
    ) -> Dumps {
        Dumps {
            dump,
            compiler: compiler.clone(),
            options: options.clone(),
            log: log.map(str::to_owned),
            open: None,
        }
    }

    fn index(&self, key: Option<&str>) -> Option<usize> {
        self.dump
            .stages()
            .iter()
            .position(|stage| Some(&*stage.name) == key)
    }

    /// The stage with this key, or the first, as a program of its own.
    pub(super) fn explorer(&mut self, key: Option<&str>) -> &mut Explorer {
        let index = self.index(key).unwrap_or(0);
        let known = self.open.take().filter(|(open, _)| *open == index);
        let open = known.unwrap_or_else(|| {
            let stage = &self.dump.stages()[index];
            let input = Input::new(&stage.name, &*stage.text_alone()).with_tree();
            let mut explorer = Explorer::new(self.compiler.check(input, &self.options));
            let lines = self
                .log
                .iter()
                .flat_map(|log| log.split_inclusive('\n'))
                .take(stage.lines_before);
            explorer.places = Places::new(&stage.text).after(lines);
            (index, explorer)
        });
        &mut self.open.insert(open).1
    }

    pub(super) fn panes(&mut self, focus: &Focus) -> Panes {
        let picked = self.index(focus.stage.as_deref());
        let index = picked.unwrap_or(0);
        let base = (focus.diff && picked.is_some()).then(|| {
            self.index(focus.base.as_deref())
                .unwrap_or(index.saturating_sub(1))
        });
        let [text, before] =
            [index, base.unwrap_or(index)].map(|index| self.dump.stages()[index].text.to_string());
        let explorer = self.explorer(focus.stage.as_deref());
        let mut panes = explorer.panes(&Focus {
            stage: None,
            diff: false,
            base: None,
            ..focus.clone()
        });
        let as_dumped = listing(&text, Some(&explorer.places));
        let name = |index: usize| &self.dump.stages()[index].name;

        panes.outline.graph_stage = format!("after {}", name(index));
        if matches!(focus.tab, Tab::Tir | Tab::Module) {
            // TVM's own text is what a diff is wanted of, and it is there even where tirlab cannot read it.
            (panes.listing, panes.outline.listing_stage) = match base {
                Some(base) => {
                    let diff = Listing::diff(&listing(&before, None), &as_dumped)
                        .unwrap_or_else(Listing::same);
                    (
                        Some(diff),
                        format!("from {} to {}", name(base), name(index)),
                    )
                }
                None => (Some(as_dumped), panes.outline.graph_stage.clone()),
            };
        }
        panes
            .listing
            .get_or_insert_with(|| Listing::note("tirlab cannot compile this stage."));
        panes.drawing.get_or_insert_default();
        panes.text = self.log.is_none().then_some(text);
        panes.outline.language = if self.log.is_some() {
            "TVM's log".to_owned()
        } else {
            format!("{}.py, read-only", name(index))
        };
        (panes.outline.is_dump, panes.outline.steps) = (true, self.steps());
        panes
    }

    fn steps(&self) -> Vec<Step> {
        let stages = self.dump.stages();
        let step = |index: usize| Step {
            key: stages[index].name.clone(),
            name: stages[index].name.clone(),
            summary: "The module as TVM printed it after this pass".to_owned(),
            state: if index > 0 && stages[index].text == stages[index - 1].text {
                StepState::Unchanged
            } else {
                StepState::Changed
            },
            stage: index,
            ..Step::default()
        };
        (0..stages.len()).map(step).collect()
    }
}

/// With `places`, each line is its own origin.
fn listing(text: &str, places: Option<&Places>) -> Listing {
    let mut end = 0;
    let lines = text.split_terminator('\n').map(|line| {
        end += line.len() + 1;
        let span = Span::new(end - 1 - line.trim_start().len()..end - 1);
        (
            line,
            if places.is_some() && !line.trim().is_empty() {
                span
            } else {
                Span::NONE
            },
        )
    });
    Listing::of_lines(Syntax::Python, lines, places.unwrap_or(&Places::default()))
}
