//! The reducer: it keeps making a program smaller while a test still holds for it.
//!
//! Edits of the text come first, since they also drop schedule steps, a script's passes and whatever
//! tirlab cannot read. Edits of the IR follow, if the test also holds for the module as tirlab prints it.

mod goal;
mod graph;
mod kernel;
mod lines;
mod shapes;

pub(crate) use goal::Goal;

use crate::pipeline::{Compilation, Compiler, Input, Options};
use tirlab_interp::{self as interp, Limits};
use tirlab_ir::print::{self, PrintOptions};
use tirlab_ir::{Module, Set};
use tirlab_source::{DiagnosticKind, Result, Span, bail};

/// Enough to see whether a small candidate leaves its buffers, without holding up the search.
const TRIAL_STEPS: u64 = 2_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Candidate {
    pub(crate) text: String,
    pub(crate) options: Options,
}

impl Candidate {
    pub(crate) fn check(&self, compiler: &Compiler) -> Compilation {
        compiler.check(
            Input::new("candidate.py", self.text.as_str()),
            &self.options,
        )
    }

    /// Every accepted candidate is strictly smaller by this measure, so the search ends.
    fn size(&self) -> (usize, usize, &str) {
        (
            self.options.passes.as_ref().map_or(usize::MAX, Vec::len),
            self.text.len(),
            &self.text,
        )
    }
}

pub(crate) struct Progress<'a> {
    pub(crate) best: &'a Candidate,
    /// Whether `best` has just changed.
    pub(crate) improved: bool,
    pub(crate) tests: usize,
}

/// How sound a program is. A candidate must be at least as sound as the original, so that
/// the reducer never trades the fault for undefined behaviour.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Soundness {
    HasErrors,
    Traps,
    Sound,
}

/// The edits of one kind that apply to a module, each made on demand.
type Edits<'m> = Vec<Box<dyn Fn() -> Option<Module> + 'm>>;

/// Coarse edits come first, since each test may take seconds.
const EDIT_KINDS: [for<'m> fn(&'m Module, &'m str) -> Edits<'m>; 8] = [
    graph::drop_functions,
    graph::cut_bindings,
    kernel::drop_statements,
    kernel::unwrap_statements,
    kernel::drop_unused,
    kernel::simplify_expressions,
    shapes::shrink_sizes,
    kernel::drop_attributes,
];

/// Shrinks `start` while `test` holds. `progress` hears of every test, and stops the search by answering false.
pub(crate) fn reduce(
    compiler: &Compiler,
    start: Candidate,
    test: &mut dyn FnMut(&Candidate) -> bool,
    progress: &mut dyn FnMut(Progress) -> bool,
) -> Result<Candidate> {
    if !test(&start) {
        bail!(
            Span::NONE,
            "the test does not hold for the program as it is, so there is nothing to keep"
        );
    }
    let required = soundness(&start.check(compiler));
    let mut search = Search {
        compiler,
        best: start,
        required,
        test,
        progress,
        tried: Set::default(),
        tests: 1,
        stopped: false,
    };
    loop {
        let before = search.best.clone();
        search.edit_module();
        search.drop_lines();
        search.drop_passes();
        if search.best == before || search.stopped {
            return Ok(search.best);
        }
    }
}

fn soundness(compilation: &Compilation) -> Soundness {
    let (Ok(module), Ok((entry, _))) = (compilation.checked(), compilation.entry()) else {
        return Soundness::HasErrors;
    };
    let limits = Limits {
        memory_bytes: compilation.compiler().max_memory(),
        steps: TRIAL_STEPS,
    };
    match compilation
        .seeded_inputs()
        .and_then(|inputs| interp::run(module, entry, &inputs, &limits))
    {
        Err(error) if error.kind() == DiagnosticKind::Trap => Soundness::Traps,
        _ => Soundness::Sound,
    }
}

struct Search<'a> {
    compiler: &'a Compiler,
    best: Candidate,
    required: Soundness,
    test: &'a mut dyn FnMut(&Candidate) -> bool,
    progress: &'a mut dyn FnMut(Progress) -> bool,
    /// Digests of the candidates that were turned down.
    tried: Set<u64>,
    tests: usize,
    stopped: bool,
}

impl Search<'_> {
    fn holds(&mut self, candidate: &Candidate) -> bool {
        let digest = std::hash::BuildHasher::hash_one(
            &rustc_hash::FxBuildHasher,
            (&candidate.text, &candidate.options.passes),
        );
        if self.stopped || self.tried.contains(&digest) {
            return false;
        }
        let is_sound = soundness(&candidate.check(self.compiler)) >= self.required;
        self.tests += usize::from(is_sound);
        let holds = is_sound && (self.test)(candidate);
        if !holds {
            self.tried.insert(digest);
        }
        holds
    }

    fn report(&mut self, improved: bool) {
        self.stopped |= !(self.progress)(Progress {
            best: &self.best,
            improved,
            tests: self.tests,
        });
    }

    /// Tests `candidate` if it is smaller than `rival`, and keeps it if it is the smallest so far.
    fn improves_on(&mut self, candidate: &Candidate, rival: &Candidate) -> bool {
        let holds = candidate.size() < rival.size() && self.holds(candidate);
        let is_best = holds && candidate.size() < self.best.size();
        if is_best {
            self.best = candidate.clone();
        }
        self.report(is_best);
        holds
    }

    fn offer(&mut self, candidate: &Candidate) -> bool {
        self.improves_on(candidate, &self.best.clone())
    }

    fn printed(&self, module: &Module) -> Candidate {
        let text = print::script(
            module,
            &PrintOptions {
                constants: true,
                ..PrintOptions::default()
            },
        )
        .text;
        // The comments that stand for imports say nothing in a small report.
        let lines = text
            .lines()
            .filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with("# "));
        Candidate {
            text: lines.flat_map(|line| [line, "\n"]).collect(),
            options: Options {
                program: 0,
                ..self.best.options.clone()
            },
        }
    }

    /// The print may be longer than the text, so it is reduced beside the best until it wins.
    fn edit_module(&mut self) {
        let compilation = self.best.check(self.compiler);
        let (Ok(module), Ok((entry, _))) = (compilation.checked(), compilation.entry()) else {
            return;
        };
        let (mut module, entry) = (module.clone(), entry.clone());
        let mut current = self.printed(&module);
        if current != self.best && !self.holds(&current) {
            return;
        }
        if current.size() < self.best.size() {
            self.best = current.clone();
            self.report(true);
        }
        for edits_of in EDIT_KINDS {
            let mut next = 0;
            loop {
                let Some(accepted) =
                    self.first_good_edit(&edits_of(&module, &entry), next, &current)
                else {
                    break;
                };
                (next, module, current) = accepted;
            }
        }
    }

    fn first_good_edit(
        &mut self,
        edits: &Edits,
        from: usize,
        current: &Candidate,
    ) -> Option<(usize, Module, Candidate)> {
        for (position, edit) in edits.iter().enumerate().skip(from) {
            if self.stopped {
                break;
            }
            let Some(candidate) = edit().map(|edited| self.printed(&edited)) else {
                continue;
            };
            // Reading it back gives the edited module its types.
            if self.improves_on(&candidate, current) {
                return Some((
                    position,
                    candidate.check(self.compiler).checked().ok()?.clone(),
                    candidate,
                ));
            }
        }
        None
    }

    fn drop_lines(&mut self) {
        let mut next = 0;
        loop {
            let Candidate { text, options } = self.best.clone();
            let mut cuts = lines::cuts(&text).into_iter().enumerate().skip(next);
            let accepted = cuts.find(|(_, cut)| {
                self.stopped
                    || self.offer(&Candidate {
                        text: [&text[..cut.start], &text[cut.end..]].concat(),
                        options: options.clone(),
                    })
            });
            match accepted {
                Some((position, _)) if !self.stopped => next = position,
                _ => return,
            }
        }
    }

    /// Only for a pass list that the user, or the goal, has spelled out.
    fn drop_passes(&mut self) {
        for position in (0..self.best.options.passes.as_ref().map_or(0, Vec::len)).rev() {
            let mut candidate = self.best.clone();
            candidate
                .options
                .passes
                .iter_mut()
                .for_each(|passes| drop(passes.remove(position)));
            self.offer(&candidate);
        }
    }
}

/// The runs of a list to try removing: halves first, then quarters, and so on down to single items.
fn runs(length: usize) -> Vec<std::ops::Range<usize>> {
    let sizes = std::iter::successors(Some(length.div_ceil(2).max(1)), |size| {
        (*size > 1).then(|| size.div_ceil(2))
    });
    sizes
        .flat_map(|size| {
            (0..length)
                .step_by(size)
                .map(move |start| start..length.min(start + size))
        })
        .collect()
}
