//! The listings of generated code. Nothing else in the panes needs a code generator,
//! so the page's first worker, which never calls this, is built without them.

use tirlab_codegen::Line;
use tirlab_source::Result;

use super::{Explorer, Listing, Syntax, Tab};

impl Explorer {
    /// The listing of a tab that [shows generated code](Tab::is_generated). `None` if the program has an error.
    pub fn generated_code(&mut self, tab: Tab) -> Option<Listing> {
        self.compilation.checked_index()?;
        self.compilation.finish();
        let listing = match self.generated_lines(tab) {
            Ok(lines) => {
                let lines = lines.iter().map(|line| (&*line.text, line.span));
                Listing::of_lines(Syntax::Machine, lines, &self.places)
            }
            Err(error) => {
                return Some(Listing::note(&format!(
                    "There is no code to show:\n{error}"
                )));
            }
        };
        Some(self.with_calls(listing, self.compilation.stages().len() - 1))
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
