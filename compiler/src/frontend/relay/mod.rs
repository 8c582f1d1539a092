//! Relay's text format, read straight into graph functions of the `relay` dialect.
//!
//! A numbered graph node becomes a binding marked `dataflow`, and a `let` one that is not.

mod attribute;
mod expression;
mod item;
mod lexer;
mod parser;
mod pattern;
mod types;

use super::SyntaxNode;
use crate::ir::Module;
use crate::source::Diagnostics;

pub(crate) struct Parsed {
    /// `None` after any error.
    pub(crate) module: Option<Module>,
    pub(crate) tree: Vec<SyntaxNode>,
}

pub(crate) fn parse(text: &str, want_tree: bool, diagnostics: &mut Diagnostics) -> Parsed {
    let mut parser = parser::Parser::new(text, want_tree);
    parser.file();
    let tree = parser.tree();
    let module = (!parser.diagnostics.has_errors()).then_some(parser.module);
    diagnostics.extend(parser.diagnostics);
    Parsed { module, tree }
}
