//! Lines of code with their origins, and the difference between two such listings.

use serde::{Deserialize, Serialize};

use super::Places;
use super::diff::{CONTEXT_LINES, edits, sign, unified};
use super::origins::Origins;
use tirlab_ir::graph::Op;
use tirlab_ir::print::{self, Filter, PrintOptions, Printed};
use tirlab_ir::{Map, Module, Name, Set};
use tirlab_source::Span;

/// How a text is coloured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Syntax {
    #[default]
    Python,
    Relay,
    Machine,
}

/// Lines of code, each with the source that it came from.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Listing {
    pub text: String,
    pub syntax: Syntax,
    /// For each line, the position of its origins in `origin_sets`.
    pub origins: Vec<u32>,
    /// The places that a line came from. The first of each set is the main one.
    pub origin_sets: Vec<Vec<Span>>,
    #[serde(skip)]
    set_positions: Map<Vec<Span>, u32>,
    /// For each line of a module, the function that it is a part of.
    #[serde(skip)]
    functions: Vec<Option<Name>>,
    /// In a diff, one character a line: `+`, `-`, a space, or `@` for lines that are left out.
    pub changes: String,
    /// In a diff, the whole of the two texts.
    #[serde(skip)]
    sides: Option<[String; 2]>,
}

/// A line of TIR or of generated code.
pub(super) struct CodeLine<'a> {
    pub(super) text: &'a str,
    /// The module's function that it is a part of.
    pub(super) function: Option<&'a Name>,
    /// Where its statement came from, and then its operations.
    pub(super) spans: Vec<Span>,
}

impl Listing {
    pub(super) fn of_lines<'a>(
        syntax: Syntax,
        lines: impl IntoIterator<Item = (&'a str, Span)>,
        places: &Places,
    ) -> Listing {
        let mut listing = Listing {
            syntax,
            ..Listing::default()
        };
        for (text, span) in lines {
            let origins = listing.intern(&places.all_in_page(&[span]));
            listing.push(text, origins);
        }
        listing
    }

    /// Code, of which each line may stand for several operators.
    pub(super) fn of_code(
        syntax: Syntax,
        lines: &[CodeLine],
        origins: &Origins,
        places: &Places,
    ) -> Listing {
        let mut listing = Listing {
            syntax,
            ..Listing::default()
        };
        let mut shown = Map::<Option<&Name>, Set<Span>>::default();
        for line in lines {
            shown.entry(line.function).or_default().extend(&line.spans);
        }
        let functions: Map<_, _> = shown
            .into_iter()
            .map(|(function, spans)| (function, origins.of_function(function, spans)))
            .collect();
        // A kernel that many calls share has large sets, so each is worked out once.
        let mut known = Map::default();
        for line in lines {
            let set = *known
                .entry((line.function, &line.spans))
                .or_insert_with(|| {
                    let spans = functions[&line.function].of_line(&line.spans);
                    listing.intern(&places.all_in_page(&spans))
                });
            listing.push(line.text, set);
            listing.functions.push(line.function.cloned());
        }
        listing
    }

    /// What stands for an empty diff.
    pub(super) fn same() -> Listing {
        Listing::note("The two stages are the same.")
    }

    /// A remark in place of code.
    pub(super) fn note(text: &str) -> Listing {
        let lines: Vec<_> = text.lines().map(|line| format!("# {line}")).collect();
        Listing::of_lines(
            Syntax::Python,
            lines.iter().map(|line| (line.as_str(), Span::NONE)),
            &Places::default(),
        )
    }

    pub(super) fn of_module(
        module: &Module,
        filter: Filter,
        compact: Option<usize>,
        origins: &Origins,
        places: &Places,
    ) -> Listing {
        let printed = print::script(
            module,
            &PrintOptions {
                filter,
                compact,
                ..PrintOptions::default()
            },
        );
        let is_relay = module
            .graph_functions()
            .any(|(_, function)| &*function.dialect == Op::RELAY);
        let syntax = if is_relay {
            Syntax::Relay
        } else {
            Syntax::Python
        };
        Listing::of_code(syntax, &code_lines(&printed), origins, places)
    }

    /// The lines that differ, with a few around them. `None` if none do.
    ///
    /// A line is only paired with one of the same function. Otherwise a kernel that a pass left alone would seem to
    /// be new whenever the loops of its neighbours moved past it.
    pub(super) fn diff(before: &Listing, after: &Listing) -> Option<Listing> {
        Listing::diff_within(before, after, CONTEXT_LINES, true)
    }

    /// All the lines of two programs, whose functions may have other names. `None` if none differ.
    pub(super) fn whole_diff(before: &Listing, after: &Listing) -> Option<Listing> {
        let every_line = before.origins.len() + after.origins.len();
        Listing::diff_within(before, after, every_line, false)
    }

    fn diff_within(
        before: &Listing,
        after: &Listing,
        context: usize,
        by_function: bool,
    ) -> Option<Listing> {
        let [old, new] =
            [before, after].map(|listing| listing.text.split('\n').collect::<Vec<_>>());
        // Passes move loops in and out of blocks all the time. Lines that only change their depth would drown the rest.
        let [old_words, new_words] =
            [&old, &new].map(|lines| lines.iter().map(|line| line.trim_start()));
        let only_depth_differs = old_words.eq(new_words);
        let [old_keys, new_keys] = [(before, &old), (after, &new)].map(|(listing, lines)| {
            let key = |(index, line): (usize, &&str)| {
                let function = if by_function {
                    listing.functions.get(index)
                } else {
                    None
                };
                let function = function.and_then(Option::as_deref).unwrap_or("");
                let words = if only_depth_differs {
                    line
                } else {
                    line.trim_start()
                };
                format!("{function} {words}")
            };
            lines.iter().enumerate().map(key).collect::<Vec<_>>()
        });
        let [old_keys, new_keys] =
            [&old_keys, &new_keys].map(|keys| Vec::from_iter(keys.iter().map(String::as_str)));
        let edits = edits(&old_keys, &new_keys);
        let mut diff = Listing {
            syntax: after.syntax,
            sides: Some([before, after].map(|side| format!("{}\n", side.text))),
            ..Listing::default()
        };
        let mut shown = 0;
        for group in similar::group_diff_ops(edits, context) {
            diff.skip(
                group
                    .first()
                    .map_or(0, |edit| edit.new_range().start)
                    .saturating_sub(shown),
            );
            shown = group.last().map_or(shown, |edit| edit.new_range().end);
            for change in group
                .iter()
                .flat_map(|edit| edit.iter_changes(&old_keys, &new_keys))
            {
                match (change.new_index(), change.old_index()) {
                    (Some(line), _) => diff.push_copy(new[line], after, line),
                    (None, Some(line)) => diff.push_copy(old[line], before, line),
                    (None, None) => continue,
                }
                diff.changes.push(sign(change.tag()));
            }
        }
        let changed = !diff.changes.is_empty();
        diff.skip(new.len().saturating_sub(shown));
        changed.then_some(diff)
    }

    /// What Copy gives: the text or, of a diff, a unified diff that `patch` reads.
    pub fn into_copy(self) -> String {
        match &self.sides {
            Some([before, after]) => unified(before, after),
            None => self.text,
        }
    }

    fn skip(&mut self, lines: usize) {
        if lines > 0 {
            let noun = if lines == 1 { "line" } else { "lines" };
            let nowhere = self.intern(&[]);
            self.push(&format!("⋯ {lines} unchanged {noun}"), nowhere);
            self.changes.push('@');
        }
    }

    /// The places that a line came from.
    pub fn origins_of(&self, line: usize) -> &[Span] {
        self.origins
            .get(line)
            .map_or(&[], |set| &self.origin_sets[*set as usize])
    }

    /// The position of `set` in `origin_sets`.
    fn intern(&mut self, set: &[Span]) -> u32 {
        if let Some(position) = self.set_positions.get(set) {
            return *position;
        }
        let position = self.origin_sets.len() as u32;
        self.origin_sets.push(set.to_vec());
        self.set_positions.insert(set.to_vec(), position);
        position
    }

    fn push_copy(&mut self, text: &str, source: &Listing, line: usize) {
        let origins = self.intern(source.origins_of(line));
        self.push(text, origins);
    }

    fn push(&mut self, line: &str, origins: u32) {
        if !self.origins.is_empty() {
            self.text.push('\n');
        }
        // A line break inside a name would put the lines and their origins out of step.
        self.text.extend(line.split(['\r', '\n']));
        self.origins.push(origins);
    }
}

/// The lines of a printed module, without the imports that all modules open with.
fn code_lines(printed: &Printed) -> Vec<CodeLine<'_>> {
    let mut origins = printed.origins.iter().peekable();
    let mut functions = printed.functions.iter().peekable();
    let (mut lines, mut end) = (Vec::new(), 0);
    for text in printed.text.split_terminator('\n') {
        let start = end;
        end += text.len() + 1;
        let on_line = std::iter::from_fn(|| origins.next_if(|(range, _)| range.start < end));
        let spans = on_line.map(|(_, span)| *span).collect();
        while functions.next_if(|(range, _)| range.end <= start).is_some() {}
        let around = functions
            .peek()
            .copied()
            .filter(|(range, _)| range.contains(&start));
        let is_import = text.is_empty() || text.starts_with("# from tvm");
        if !is_import || !lines.is_empty() {
            let function = around.map(|(_, name)| name);
            lines.push(CodeLine {
                text,
                function,
                spans,
            });
        }
    }
    lines
}
