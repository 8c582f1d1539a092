//! A backend that stands in a program's text.

use super::Backend;
use tirlab_frontend::backend::Declaration;
use tirlab_ir::{Attr, Attrs};
use tirlab_pattern::NamedPattern;
use tirlab_source::Result;

impl Backend for Declaration {
    fn name(&self) -> &str {
        &self.name
    }

    fn summary(&self) -> &str {
        "Declared in the program's text"
    }

    fn attributes(&self) -> Vec<(String, Attr)> {
        self.attributes
            .iter()
            .map(|attribute| (attribute.name.clone(), attribute.default.clone()))
            .collect()
    }

    fn patterns(&self, _: &Attrs) -> Result<Vec<NamedPattern>> {
        Ok(self.patterns.clone())
    }

    fn merges_regions(&self) -> bool {
        self.merges_regions
    }
}
