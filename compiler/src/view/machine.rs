//! The listings of generated code. Nothing else in the panes needs a code generator,
//! so the page's first worker, which never calls this, is built without them.

use tirlab_codegen::Line;
use tirlab_source::Result;

use super::listing::CodeLine;
use super::origins::Origins;
use super::{Explorer, Listing, Syntax, Tab};

impl Explorer {
    /// The listing of a tab that [shows generated code](Tab::is_generated). `None` if the program has an error.
    pub fn generated_code(&mut self, tab: Tab) -> Option<Listing> {
        self.compilation.checked_index()?;
        self.compilation.finish();
        let lines = match self.generated_lines(tab) {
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

    fn generated_lines(&self, tab: Tab) -> Result<Vec<Line>> {
        let compilation = &self.compilation;
        Ok(match tab {
            Tab::Clif => compilation.listing("clif")?,
            Tab::X86 => compilation.listing("asm")?,
            _ => compilation.listing("wat")?,
        })
    }
}
