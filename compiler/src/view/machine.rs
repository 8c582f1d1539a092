//! The listings of generated code. Nothing else in the panes needs a code generator,
//! so the page's first worker, which never calls this, is built without them.

use super::listing::CodeLine;
use super::origins::Origins;
use super::{Explorer, Listing, Syntax};

impl Explorer {
    /// The listing that a [`Tab::Generated`](super::Tab::Generated) names. `None` if the program has an error.
    pub fn generated_code(&mut self, name: &str) -> Option<Listing> {
        self.compilation.checked_index()?;
        self.compilation.finish();
        let lines = match self.compilation.listing(name) {
            Ok(lines) => lines,
            Err(error) => {
                return Some(Listing::note(&format!(
                    "There is no code to show:\n{error}"
                )));
            }
        };
        let lines: Vec<CodeLine> = lines
            .iter()
            .map(|line| CodeLine {
                text: &line.text,
                function: line.function.as_ref(),
                spans: vec![line.span],
            })
            .collect();
        let origins = Origins::of_stage(&self.compilation, self.compilation.stages().len() - 1);
        Some(Listing::of_code(
            Syntax::Machine,
            &lines,
            &origins,
            &self.places,
        ))
    }
}
