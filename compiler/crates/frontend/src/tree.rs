use tirlab_source::Span;

/// One node of a parse tree, the same for every language. A tree is a list of these, parents first.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SyntaxNode {
    /// 0 for the root.
    pub depth: u32,
    /// What the parent calls it, such as `body` or `left`. May be empty.
    pub role: &'static str,
    /// Such as `FunctionDef` or `Call`.
    pub kind: &'static str,
    /// A name, an operator or a shortened literal. May be empty.
    pub detail: String,
    /// The text that it covers.
    pub span: Span,
}
