//! Stands in for the TVMScript and metadata readers until they exist.

pub(super) mod script {
    use ruff_python_ast::ModModule;

    use crate::frontend::SyntaxNode;
    use crate::ir::{Module, Name};
    use crate::source::{Diagnostic, Diagnostics, Result, Span};

    #[derive(Default)]
    pub struct Dialects;

    pub(crate) struct ParsedModule {
        pub(crate) name: Name,
        pub(crate) span: Span,
        pub(crate) module: Module,
        pub(crate) diagnostics: Diagnostics,
    }

    pub(crate) fn parse_python(_: &str) -> Result<ModModule> {
        Err(Diagnostic::unsupported(Span::NONE, "TVMScript"))
    }

    pub(crate) fn parse(_: &str, _: &ModModule, _: &Dialects) -> Vec<ParsedModule> {
        Vec::new()
    }

    pub(crate) fn syntax_tree(_: &ModModule) -> Vec<SyntaxNode> {
        Vec::new()
    }
}

pub(super) mod metadata {
    use crate::source::{Diagnostic, Result, Span};

    pub(crate) fn parse(_: &str, span: Span) -> Result<crate::ir::MetaTable> {
        Err(Diagnostic::unsupported(span, "metadata"))
    }
}
