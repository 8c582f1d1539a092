//! What a backend that is declared in a program's text says of itself.

use tirlab_ir::Attr;
use tirlab_pattern::NamedPattern;
use tirlab_source::Span;

/// A subclass of `UMABackend`.
#[derive(Clone, Debug)]
pub struct Declaration {
    /// Its `target_name`.
    pub name: String,
    /// Where the name is given.
    pub span: Span,
    /// The options of its target.
    pub attributes: Vec<Attribute>,
    /// What it claims of a graph.
    pub patterns: Vec<NamedPattern>,
    /// Whether matches that touch are joined.
    pub merges_regions: bool,
}

/// An option of a declared target.
#[derive(Clone, Debug)]
pub struct Attribute {
    /// The option's name.
    pub name: String,
    /// Its default, which gives its type.
    pub default: Attr,
    /// The call that registers it.
    pub span: Span,
}
