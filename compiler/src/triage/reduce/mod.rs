//! The reducer: it keeps making a program smaller while a test still holds for it.
//!
//! It edits the IR, if the test also holds for the module as tirlab prints it. It also edits the text, which drops
//! schedule steps, a script's passes and whatever tirlab cannot read.

mod candidate;
mod goal;
mod graph;
mod kernel;
mod lines;
mod shapes;

use std::hash::BuildHasher;
use std::ops::Range;

use tirlab_ir::{Module, Set};
use tirlab_source::{Result, Span, bail, with_deep_stack};

pub use self::candidate::Candidate;
use self::candidate::{Examined, Soundness};
pub use self::goal::Goal;
use crate::pipeline::Compiler;

/// How far a reduction has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The smallest program so far.
    pub best: &'a Candidate,
    /// Whether `best` has just changed.
    pub improved: bool,
    /// How often the judge has been asked.
    pub tests: usize,
}

/// The edits of one kind that apply to a module, each made on demand.
type Edits<'m> = Vec<Box<dyn Fn() -> Option<Module> + 'm>>;

type EditKind = for<'m> fn(&'m Module, &'m str) -> Edits<'m>;

/// The edited versions of a text, without the given number of them at the start.
type TextEdits = fn(&str, usize) -> Box<dyn Iterator<Item = String> + '_>;

/// Coarse edits come first, since each test may take seconds.
const EDIT_KINDS: [EditKind; 9] = [
    graph::drop_functions,
    graph::cut_bindings,
    kernel::drop_statements,
    kernel::unwrap_statements,
    kernel::inline_bindings,
    kernel::drop_unused,
    kernel::simplify_expressions,
    shapes::shrink_sizes,
    kernel::drop_attributes,
];

/// Shrinks `start` while `judge` holds for it. `progress` hears of every candidate, and stops the search by
/// answering false.
///
/// The judge sees only candidates that are as sound as `start`, so a fault is never traded for undefined behaviour.
/// Fails if the judge does not hold for `start`.
///
/// ```
/// use tirlab::pipeline::{Compiler, Options};
/// use tirlab::triage::{Candidate, reduce};
///
/// let text = "@R.function\ndef main(x: R.Tensor((4,), 'float32')):\n    return R.exp(R.tanh(R.abs(x)))\n";
/// let mut has_tanh = |candidate: &Candidate| candidate.text.contains("R.tanh");
/// let small = reduce(&Compiler::new(), Candidate::new(text, Options::default()), &mut has_tanh, &mut |_| true)?;
/// assert!(!small.text.contains("R.exp") && !small.text.contains("R.abs"));
/// # Ok::<(), tirlab::source::Diagnostic>(())
/// ```
pub fn reduce(
    compiler: &Compiler,
    start: Candidate,
    judge: &mut dyn FnMut(&Candidate) -> bool,
    progress: &mut dyn FnMut(Progress) -> bool,
) -> Result<Candidate> {
    if !judge(&start) {
        bail!(
            Span::NONE,
            "the test does not hold for the program as it is, so there is nothing to keep"
        );
    }
    with_deep_stack(|| {
        let best = Examined::new(start, compiler);
        let search = Search {
            compiler,
            original: best.soundness(compiler),
            best,
            judge,
            progress,
            refused: Set::default(),
            tests: 1,
            stopped: false,
        };
        Ok(search.run())
    })
}

struct Search<'a> {
    compiler: &'a Compiler,
    best: Examined,
    original: Soundness,
    judge: &'a mut dyn FnMut(&Candidate) -> bool,
    progress: &'a mut dyn FnMut(Progress) -> bool,
    /// Digests of the candidates that were turned down.
    refused: Set<u64>,
    tests: usize,
    stopped: bool,
}

/// The position in a list of edits that is made anew, coarsest first, after each one that is accepted.
struct Cursor {
    next: usize,
    length_at_start: usize,
}

impl Cursor {
    fn new(program: &Examined) -> Cursor {
        Cursor {
            next: 0,
            length_at_start: program.candidate.text.len(),
        }
    }

    /// Goes back to the coarse edits whenever a quarter of the program has gone. The tests on a large program are
    /// then few, and their total cost is a small multiple of one.
    fn accepted(&mut self, position: usize, program: &Examined) {
        self.next = position;
        if 4 * program.candidate.text.len() <= 3 * self.length_at_start {
            *self = Cursor::new(program);
        }
    }
}

impl Search<'_> {
    fn run(mut self) -> Candidate {
        loop {
            let before = self.best.candidate.clone();
            let has_edited_module = self.edit_module();
            self.drop_lines();
            if !has_edited_module {
                self.bypass_lines();
            }
            self.drop_passes();
            if self.best.candidate == before || self.stopped {
                return self.best.candidate;
            }
        }
    }

    /// Gives `candidate` back if it is smaller than `rival`, where there is one, and the judge holds for it.
    fn test(&mut self, candidate: Candidate, rival: Option<&Examined>) -> Option<Examined> {
        let key = (&candidate.text, &candidate.options.passes);
        let digest = rustc_hash::FxBuildHasher.hash_one(key);
        if self.stopped || self.refused.contains(&digest) {
            return None;
        }
        let examined = Examined::new(candidate, self.compiler);
        if rival.is_some_and(|rival| examined.size() >= rival.size()) {
            return None;
        }
        let soundness = examined.soundness(self.compiler);
        let is_sound = soundness == self.original || soundness == Soundness::Sound;
        self.tests += usize::from(is_sound);
        let holds = is_sound && (self.judge)(&examined.candidate);
        let improved = holds && examined.size() < self.best.size();
        if improved {
            self.best = examined.clone();
        }
        self.stopped |= !(self.progress)(Progress {
            best: &self.best.candidate,
            improved,
            tests: self.tests,
        });
        if !holds {
            self.refused.insert(digest);
        }
        holds.then_some(examined)
    }

    /// Says whether the test holds for the print. That may be larger than the text, so it is reduced beside the
    /// best until it wins.
    fn edit_module(&mut self) -> bool {
        let Some((module, _)) = &self.best.module else {
            return false;
        };
        let printed = Candidate::printed(module, &self.best.candidate.options);
        let current = if printed == self.best.candidate {
            Some(self.best.clone())
        } else {
            self.test(printed, None)
        };
        let Some(mut current) = current else {
            return false;
        };
        for kind in EDIT_KINDS {
            let mut cursor = Cursor::new(&current);
            while let Some((position, smaller)) = self.first_good_edit(kind, cursor.next, &current)
            {
                cursor.accepted(position, &smaller);
                current = smaller;
            }
        }
        true
    }

    fn first_good_edit(
        &mut self,
        kind: EditKind,
        from: usize,
        current: &Examined,
    ) -> Option<(usize, Examined)> {
        let (module, entry) = current.module.as_ref()?;
        for (position, edit) in kind(module, entry).iter().enumerate().skip(from) {
            if self.stopped {
                break;
            }
            let Some(edited) = edit() else { continue };
            let candidate = Candidate::printed(&edited, &current.candidate.options);
            if let Some(smaller) = self.test(candidate, Some(current)) {
                return Some((position, smaller));
            }
        }
        None
    }

    /// Tries the texts that `edits_of` makes from the best one.
    fn edit_text(&mut self, edits_of: TextEdits) {
        let mut cursor = Cursor::new(&self.best);
        loop {
            let best = self.best.clone();
            let Candidate { text, options } = &best.candidate;
            let accepted = edits_of(text, cursor.next).position(|text| {
                let candidate = Candidate::new(text, options.clone());
                self.stopped || self.test(candidate, Some(&best)).is_some()
            });
            match accepted {
                Some(skipped) if !self.stopped => {
                    cursor.accepted(cursor.next + skipped, &self.best)
                }
                _ => return,
            }
        }
    }

    fn drop_lines(&mut self) {
        self.edit_text(|text, from| {
            let cuts = lines::cuts(text).into_iter().skip(from);
            Box::new(cuts.map(|cut| [&text[..cut.start], &text[cut.end..]].concat()))
        });
    }

    fn bypass_lines(&mut self) {
        self.edit_text(|text, from| {
            let bypasses = lines::bypasses(text).into_iter().skip(from);
            Box::new(bypasses.map(|bypass| bypass.apply(text)))
        });
    }

    /// Only for a list of passes that the user, or the goal, has spelled out.
    fn drop_passes(&mut self) {
        let passes = self.best.candidate.options.passes.as_ref();
        for position in (0..passes.map_or(0, Vec::len)).rev() {
            let mut candidate = self.best.candidate.clone();
            if let Some(passes) = &mut candidate.options.passes {
                passes.remove(position);
            }
            self.test(candidate, None);
        }
    }
}

/// The runs of a list to try removing: halves first, then quarters, and so on down to single items.
fn runs(length: usize) -> Vec<Range<usize>> {
    let (mut runs, mut size) = (Vec::new(), length);
    loop {
        size = size.div_ceil(2).max(1);
        let starts = (0..length).step_by(size);
        runs.extend(starts.map(|start| start..length.min(start + size)));
        if size == 1 {
            return runs;
        }
    }
}
