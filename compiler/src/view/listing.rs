use serde::{Deserialize, Serialize};
use similar::{Algorithm, ChangeTag, TextDiff};

use super::Places;
use tirlab_ir::Module;
use tirlab_ir::graph::{Op, Value};
use tirlab_ir::print::{self, Filter, PrintOptions};
use tirlab_source::Span;

/// Unchanged lines that a diff keeps around each change.
const CONTEXT_LINES: usize = 3;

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
    /// The two ends of each line's span.
    pub origins: Vec<u32>,
    /// In a diff, one character a line: `+`, `-`, a space, or `@` for lines that are left out.
    pub changes: String,
    /// The two ends of each call's span, and of its kernel's. Calls that share a kernel find their lines by these.
    pub calls: Vec<u32>,
    pub kernels: Vec<u32>,
    /// In a diff, the whole of the two texts.
    #[serde(skip)]
    sides: Option<[String; 2]>,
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
        lines
            .into_iter()
            .for_each(|(text, span)| listing.push(text, places.in_page(span)));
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
        let (mut origins, mut end) = (printed.origins.iter().peekable(), 0);
        let lines = printed.text.split_terminator('\n').map(|line| {
            end += line.len() + 1;
            let on_line = std::iter::from_fn(|| origins.next_if(|(range, _)| range.start < end));
            (
                line,
                on_line.fold(Span::NONE, |first, (_, span)| first.or(*span)),
            )
        });
        // The imports that a printed module opens with are the same for all.
        let lines = lines.skip_while(|(line, _)| line.is_empty() || line.starts_with("# from tvm"));
        let is_relay = module
            .graph_functions()
            .any(|(_, function)| &*function.dialect == Op::RELAY);
        Listing::of_lines(
            if is_relay {
                Syntax::Relay
            } else {
                Syntax::Python
            },
            lines,
            places,
        )
    }

    /// `module` is the stage in which each operator first has a kernel.
    pub(super) fn with_calls(mut self, module: &Module, places: &Places) -> Listing {
        for (_, function) in module.graph_functions() {
            function.body.walk(&mut |binding| {
                if let Value::CallTir(call) = &binding.value
                    && let Some(kernel) = module.get(&call.kernel)
                {
                    let (call, kernel) =
                        (places.in_page(binding.span), places.in_page(kernel.span()));
                    self.calls.extend([call.start, call.end]);
                    self.kernels.extend([kernel.start, kernel.end]);
                }
            });
        }
        self
    }

    /// The lines that differ, with a few around them. `None` if none do.
    pub(super) fn diff(before: &Listing, after: &Listing) -> Option<Listing> {
        Listing::diff_with_context(before, after, CONTEXT_LINES)
    }

    /// As [`diff`](Self::diff), with `context` unchanged lines around each change.
    pub(super) fn diff_with_context(
        before: &Listing,
        after: &Listing,
        context: usize,
    ) -> Option<Listing> {
        let [old, new] =
            [before, after].map(|listing| listing.text.split('\n').collect::<Vec<_>>());
        // Passes move loops in and out of blocks all the time. Lines that only change their depth would drown the rest.
        let [old_words, new_words] = [&old, &new].map(|lines| {
            lines
                .iter()
                .map(|line| line.trim_start())
                .collect::<Vec<_>>()
        });
        let (old_keys, new_keys) = if old_words == new_words {
            (&old, &new)
        } else {
            (&old_words, &new_words)
        };
        let edits = similar::capture_diff_slices(Algorithm::Patience, old_keys, new_keys);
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
                .flat_map(|edit| edit.iter_changes(old_keys, new_keys))
            {
                match change.new_index() {
                    Some(line) => diff.push(new[line], after.origin(line)),
                    None => change
                        .old_index()
                        .into_iter()
                        .for_each(|line| diff.push(old[line], before.origin(line))),
                }
                diff.changes.push(match change.tag() {
                    ChangeTag::Equal => ' ',
                    ChangeTag::Delete => '-',
                    ChangeTag::Insert => '+',
                });
            }
        }
        let changed = !diff.changes.is_empty();
        diff.skip(new.len().saturating_sub(shown));
        changed.then_some(diff)
    }

    /// What Copy gives: the text or, of a diff, a unified diff that `patch` reads.
    pub fn into_copy(self) -> String {
        let Some([before, after]) = &self.sides else {
            return self.text;
        };
        let diff = TextDiff::configure()
            .algorithm(Algorithm::Patience)
            .diff_lines(before, after);
        diff.unified_diff().header("before", "after").to_string()
    }

    fn skip(&mut self, lines: usize) {
        if lines > 0 {
            self.push(
                &format!(
                    "⋯ {lines} unchanged {}",
                    if lines == 1 { "line" } else { "lines" }
                ),
                Span::NONE,
            );
            self.changes.push('@');
        }
    }

    fn origin(&self, line: usize) -> Span {
        self.origins
            .get(2 * line..2 * line + 2)
            .map_or(Span::NONE, |ends| Span {
                start: ends[0],
                end: ends[1],
            })
    }

    fn push(&mut self, line: &str, origin: Span) {
        self.text.extend((!self.origins.is_empty()).then_some('\n'));
        // A line break inside a name would put the lines and their origins out of step.
        self.text.extend(line.split(['\r', '\n']));
        self.origins.extend([origin.start, origin.end]);
    }
}
