//! Generated code, before it is loaded or written.

use std::sync::Arc;

use tirlab_codegen::{Line, cranelift, lir, wasm};
use tirlab_ir::Tensor;
use tirlab_source::Result;

/// What a [`Generator`](super::Generator) made.
pub struct Artifact {
    pub(crate) code: Code,
    /// What the generator could not do as well as usual, and why.
    pub(crate) remarks: Vec<Line>,
}

pub(crate) type Callable = Box<dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync>;

pub(crate) enum Code {
    Machine(MachineCode),
    Wasm(wasm::Module),
    /// The program's functions, without the runtime around them.
    C {
        program: Arc<lir::Program>,
        functions: String,
    },
    Callable(Callable),
    Files(Vec<BuiltFile>),
}

pub(crate) struct MachineCode {
    pub(crate) program: Arc<lir::Program>,
    pub(crate) options: cranelift::Options,
    pub(crate) code: cranelift::Code,
}

/// One file of a built library.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BuiltFile {
    /// Without its dot.
    pub extension: &'static str,
    /// The whole file.
    pub contents: Vec<u8>,
}

impl BuiltFile {
    /// A file that is named after the library, with this extension.
    pub fn new(extension: &'static str, contents: impl Into<Vec<u8>>) -> BuiltFile {
        BuiltFile {
            extension,
            contents: contents.into(),
        }
    }
}

impl Artifact {
    /// Code that the generator runs by its own means. `run` is handed inputs of the entry's types and literal
    /// extents, and gives what [`Runnable::run`](crate::pipeline::Runnable::run) does.
    pub fn callable(
        run: impl Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync + 'static,
    ) -> Artifact {
        Artifact::of(Code::Callable(Box::new(run)))
    }

    /// A library in the generator's own format.
    pub fn files(files: Vec<BuiltFile>) -> Artifact {
        Artifact::of(Code::Files(files))
    }

    pub(super) fn of(code: Code) -> Artifact {
        Artifact {
            code,
            remarks: Vec::new(),
        }
    }
}
