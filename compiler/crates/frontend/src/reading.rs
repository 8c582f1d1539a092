//! What goes into a front end, and what comes out.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::SyntaxNode;
use super::script::Dialects;
use tirlab_ir::{Module, Name, PassCall};
use tirlab_schedule::Trace;
use tirlab_source::{Diagnostics, Result, SourceFile, Span};

/// What a file was read as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// TVMScript, or a Python script that builds a program.
    TvmScript,
    /// Relay's text format.
    Relay,
    /// TIR as TVM printed it up to 0.11.
    PrimFn,
    /// An ONNX model.
    Onnx,
}

/// Loads a file of an ONNX model's external data, by the name that the model gives it.
pub type ExternalData<'a> = &'a dyn Fn(&str) -> Result<Bytes>;

/// Types a program and takes its steps, for a script that goes on to use the kernels which its passes make.
pub type Prepare<'a> = &'a dyn Fn(Program) -> Result<Module>;

/// How to read a file.
#[derive(Clone, Copy, Default)]
pub struct ReadOptions<'a> {
    /// Which of the text's [candidates](Reading::candidates) to read.
    pub candidate: usize,
    /// Whether to build the parse tree.
    pub tree: bool,
    /// The dialects of TVMScript, if they are not the standard ones.
    pub dialects: Option<&'a Dialects>,
    /// Loads an ONNX model's external data.
    pub external: Option<ExternalData<'a>>,
    /// Values for the [parameters](Reading::parameters), each a Python literal or a bare string.
    pub definitions: Option<&'a BTreeMap<String, String>>,
    /// Without it, a schedule that follows a pass cannot be read.
    pub prepare: Option<Prepare<'a>>,
    /// The arrays that the program will be run on, by name or as `arr_0`, `arr_1`, …. An ONNX model
    /// takes one as a constant where an operator needs its value, as for axes.
    pub inputs: &'a [(String, tirlab_ir::Tensor)],
}

/// One of the programs that a text holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Candidate {
    /// Such as `Before (line 12)`.
    pub title: String,
    /// Where it stands in the text.
    pub span: Span,
}

/// A module, and what stood beside it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Program {
    /// The program as it was written.
    pub module: Module,
    /// What its script does to it, in order.
    pub steps: Vec<ScriptStep>,
    /// The backends that its script declares.
    pub backends: Vec<super::backend::Declaration>,
}

/// One thing that a script does to its program.
#[derive(Clone, Debug)]
pub enum ScriptStep {
    /// A pass, by TVM's name. tirlab may lack it.
    Pass(PassCall),
    /// The calls of one schedule.
    Schedule(Trace),
}

/// A value that the text leaves open: a parameter of a function that it never calls, or a name that it never defines.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// The name under which it is given a value.
    pub name: Name,
    /// The function that it belongs to, if any.
    pub function: Option<Name>,
    /// The value in force, as text. It is `symbolic` for a number that is left open, and empty if there is none.
    pub value: String,
    /// Where that value comes from.
    pub origin: ParameterOrigin,
}

/// Where the value of a [`Parameter`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterOrigin {
    /// The user has defined it.
    Defined,
    /// The function has a default for it, or a first test case.
    Default,
    /// It is a number that is left symbolic, or a data type that is taken to be float32.
    Assumed,
    /// It has none, and using it is an error.
    Missing,
}

impl Program {
    /// A program with no steps and no backends.
    pub fn new(module: Module) -> Program {
        Program {
            module,
            steps: Vec::new(),
            backends: Vec::new(),
        }
    }
}

/// All that was made of one file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reading {
    /// The text that every span points into: as given, less colour codes and HTML escapes, or a notebook's script.
    pub source: SourceFile,
    /// What the file was read as.
    pub language: Language,
    /// The programs that it holds.
    pub candidates: Vec<Candidate>,
    /// The chosen candidate. After an error it is missing, or lacks the parts that were at fault.
    pub program: Option<Program>,
    /// What the chosen candidate leaves for the user to define.
    pub parameters: Vec<Parameter>,
    /// The parse tree, if it was asked for.
    pub tree: Vec<SyntaxNode>,
    /// The errors and warnings.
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
            parameters: Vec::new(),
            tree: Vec::new(),
            diagnostics,
        }
    }
}
