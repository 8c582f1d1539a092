//! The tests that tirlab can judge by itself.

use super::Candidate;
use crate::triage::Checker;

/// A test that needs no outside judge.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Goal {
    /// Compiling, or running on seeded inputs, fails with this message. `N` stands for each number in it.
    SameError(String),
    /// [`Checker::check_passes`] names this pass.
    SameBadPass(String),
}

impl Goal {
    /// Keeps the error that `candidate` shows, if it has one.
    pub fn same_error(candidate: &Candidate, checker: &Checker) -> Option<Goal> {
        let mut compilation = candidate.check(checker.compiler);
        compilation.finish();
        let inputs = compilation.seeded_inputs();
        let results = inputs.and_then(|inputs| checker.engine.run(&compilation, &inputs));
        let error = results.err()?;
        let words = error.message().split(|c: char| c.is_ascii_digit());
        let words: Vec<&str> = words.filter(|words| !words.is_empty()).collect();
        Some(Goal::SameError(words.join("N")))
    }

    /// Keeps the first pass that goes wrong on `candidate`, if one does.
    ///
    /// It spells out the candidate's list of passes, where that keeps the fault, so that the others can be dropped.
    pub fn same_bad_pass(candidate: &mut Candidate, checker: &Checker) -> Option<Goal> {
        let goal = Goal::bad_pass(candidate, checker)?;
        if candidate.options.passes.is_none() {
            let passes = candidate.check(checker.compiler).passes();
            let names = passes.iter().map(|pass| pass.name().to_owned());
            candidate.options.passes = Some(names.collect());
            if !goal.holds(candidate, checker) {
                candidate.options.passes = None;
            }
        }
        Some(goal)
    }

    fn bad_pass(candidate: &Candidate, checker: &Checker) -> Option<Goal> {
        let mut compilation = candidate.check(checker.compiler);
        let verdicts = checker.quiet().check_passes(&mut compilation).ok()?;
        Some(Goal::SameBadPass(verdicts.first_bad()?.0.to_owned()))
    }

    /// Whether `candidate` still goes wrong in this way.
    pub fn holds(&self, candidate: &Candidate, checker: &Checker) -> bool {
        let found = match self {
            Goal::SameError(_) => Goal::same_error(candidate, checker),
            Goal::SameBadPass(_) => Goal::bad_pass(candidate, checker),
        };
        found.as_ref() == Some(self)
    }
}
