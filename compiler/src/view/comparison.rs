//! Two programs side by side: how their texts differ once both are printed alike, and whether their results agree.

use serde::{Deserialize, Serialize};
use tirlab_ir::print::Filter;
use tirlab_source::Result;

use super::origins::Origins;
use super::verdicts::with_checker;
use super::{Explorer, Focus, Listing, WasmHost};

/// How two programs' texts differ.
pub struct TextDifference {
    /// A diff that leaves no line out or, if there is none, the one text.
    pub listing: Listing,
    pub is_same: bool,
    /// A unified diff of TVM's exact texts.
    pub unified: String,
}

/// Whether two programs gave the same results on the same inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agreement {
    pub agree: bool,
    pub summary: String,
}

impl Explorer {
    /// `None` if either program has an error.
    pub fn difference(&self, second: &Explorer, focus: &Focus) -> Option<TextDifference> {
        let print = |explorer: &Explorer, compact| {
            let module = explorer.compilation.checked().ok()?;
            Some(Listing::of_module(
                module,
                Filter::All,
                compact,
                &Origins::default(),
                &explorer.places,
            ))
        };
        let exact = Listing::diff(&print(self, None)?, &print(second, None)?);
        let before = print(self, focus.compact())?;
        let after = print(second, focus.compact())?;
        Some(TextDifference {
            listing: Listing::whole_diff(&before, &after).unwrap_or(after),
            is_same: exact.is_none(),
            unified: exact.map(Listing::into_copy).unwrap_or_default(),
        })
    }

    /// Runs both, on the inputs in an `.npz` file and on made-up ones. They agree only if that was shown.
    pub fn agreement(
        &mut self,
        second: &mut Explorer,
        file: Option<&[u8]>,
        host: &dyn WasmHost,
    ) -> Result<Agreement> {
        let (first, second) = (&self.compilation, &second.compilation);
        let found = with_checker(first.compiler(), file, host, |checker| {
            checker.compare(first, second)
        })?;
        Ok(Agreement {
            agree: found.same_results() == Some(true),
            summary: found.results.to_string(),
        })
    }
}
