//! What goes into a front end, and what comes out.

use bytes::Bytes;

use super::SyntaxNode;
use super::script::Dialects;
use tirlab_ir::{Module, PassCall};
use tirlab_schedule::Trace;
use tirlab_source::{Diagnostics, Result, SourceFile, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    TvmScript,
    Relay,
    Onnx,
}

/// Loads a file of an ONNX model's external data, by the name that the model gives it.
pub type ExternalData<'a> = &'a dyn Fn(&str) -> Result<Bytes>;

#[derive(Clone, Copy, Default)]
pub struct ReadOptions<'a> {
    /// Which of the text's [candidates](Reading::candidates) to read.
    pub candidate: usize,
    /// Whether to build the parse tree.
    pub tree: bool,
    /// The dialects of TVMScript, if they are not the standard ones.
    pub dialects: Option<&'a Dialects>,
    pub external: Option<ExternalData<'a>>,
}

/// One of the programs that a text holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Candidate {
    /// Such as `Before (line 12)`.
    pub title: String,
    pub span: Span,
}

/// A module, and what stood beside it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Program {
    pub module: Module,
    pub schedule: Option<Trace>,
    pub backends: Vec<super::backend::Declaration>,
    /// The passes that a script's harness applies, in order, by TVM's names. tirlab may lack some of them.
    pub passes: Option<Vec<PassCall>>,
}

impl Program {
    pub fn new(module: Module) -> Program {
        Program {
            module,
            schedule: None,
            backends: Vec::new(),
            passes: None,
        }
    }
}

/// All that was made of one file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reading {
    /// The text as given, which every span points into.
    pub source: SourceFile,
    pub language: Language,
    pub candidates: Vec<Candidate>,
    /// The chosen candidate. After an error it is missing, or lacks the parts that were at fault.
    pub program: Option<Program>,
    pub tree: Vec<SyntaxNode>,
    pub diagnostics: Diagnostics,
}

impl Reading {
    /// A module that was built and not read. It has no text.
    pub fn of_module(module: Module) -> Reading {
        Reading {
            program: Some(Program::new(module)),
            ..Reading::empty(SourceFile::default(), Language::TvmScript)
        }
    }

    pub(super) fn empty(source: SourceFile, language: Language) -> Reading {
        let diagnostics = Diagnostics::default();
        Reading {
            source,
            language,
            candidates: Vec::new(),
            program: None,
            tree: Vec::new(),
            diagnostics,
        }
    }
}
