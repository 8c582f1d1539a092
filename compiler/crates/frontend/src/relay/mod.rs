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
use tirlab_ir::Module;
use tirlab_source::Diagnostics;

/// What a Relay text holds.
pub struct Parsed {
    /// `None` after any error.
    pub module: Option<Module>,
    /// The parse tree, if it was asked for.
    pub tree: Vec<SyntaxNode>,
}

/// Reads Relay text.
pub fn parse(text: &str, want_tree: bool, diagnostics: &mut Diagnostics) -> Parsed {
    let mut parser = parser::Parser::new(text, want_tree);
    parser.file();
    let tree = parser.tree();
    let module = (!parser.diagnostics.has_errors()).then_some(parser.module);
    diagnostics.extend(parser.diagnostics);
    Parsed { module, tree }
}
