use super::Candidate;
use crate::pipeline::{Compiler, Engine};
use crate::triage::check_passes;

/// A test that tirlab can judge by itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    /// Compiling, or running on seeded inputs, fails with this message. Numbers in it may change.
    SameError(String),
    /// The pass checker names this pass.
    SameBadPass(String),
}

impl Goal {
    /// The error that `candidate` shows, if it has one.
    pub(crate) fn error_of(
        candidate: &Candidate,
        compiler: &Compiler,
        engine: Engine,
    ) -> Option<Goal> {
        let mut compilation = candidate.check(compiler);
        compilation.finish();
        let error = compilation
            .load(engine)
            .and_then(|code| code.run(&compilation.seeded_inputs()?))
            .err()?;
        let words = error
            .message()
            .split(|c: char| c.is_ascii_digit())
            .filter(|words| !words.is_empty());
        Some(Goal::SameError(words.collect::<Vec<_>>().join("N")))
    }

    /// The first pass that goes wrong on `candidate`, if one does.
    pub(crate) fn bad_pass_of(
        candidate: &Candidate,
        compiler: &Compiler,
        engine: Engine,
    ) -> Option<Goal> {
        let mut compilation = candidate.check(compiler);
        let inputs = compilation.seeded_inputs().ok()?;
        compilation.finish();
        Some(Goal::SameBadPass(
            check_passes(&compilation, &inputs, engine)
                .ok()?
                .first_bad()?
                .0
                .to_owned(),
        ))
    }

    pub(crate) fn holds(&self, candidate: &Candidate, compiler: &Compiler, engine: Engine) -> bool {
        let found = match self {
            Goal::SameError(_) => Goal::error_of(candidate, compiler, engine),
            Goal::SameBadPass(_) => Goal::bad_pass_of(candidate, compiler, engine),
        };
        found.as_ref() == Some(self)
    }
}
