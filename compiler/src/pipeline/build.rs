//! Ahead-of-time output.

use super::{Compilation, Options};
#[cfg(feature = "native")]
use crate::runtime::aot::{self, Linkage};
use crate::target::{BuiltFile, Code, CodeKind, Purpose};
use tirlab_codegen::c::Library;
use tirlab_codegen::lir::Program;
use tirlab_codegen::wasm;
use tirlab_source::{Result, Span, bail};

/// A kind of built library. `docs/libraries.md` says how each is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A shared library, with a header. Making it runs the system's C compiler.
    #[cfg(feature = "native")]
    Shared,
    /// An object file, with a header. Making it runs the system's C compiler.
    #[cfg(feature = "native")]
    Object,
    /// C source, with a header.
    C,
    /// A Wasm module, with its JavaScript loader.
    Wasm,
    /// The same with relaxed SIMD's multiply-add, which is faster. An engine without it rejects the module.
    RelaxedWasm,
    /// The files of a generator with a format of its own.
    Custom,
}

impl Format {
    /// Whether it can hold code of this kind.
    fn holds(self, kind: CodeKind) -> bool {
        match self {
            #[cfg(feature = "native")]
            Format::Shared | Format::Object => {
                matches!(kind, CodeKind::MachineCode(_) | CodeKind::C)
            }
            Format::C => kind == CodeKind::C,
            Format::Wasm | Format::RelaxedWasm => kind == CodeKind::Wasm,
            Format::Custom => matches!(kind, CodeKind::Custom | CodeKind::Gpu),
        }
    }

    /// How the C compiler makes it, and its extension.
    #[cfg(feature = "native")]
    fn linkage(self) -> Option<(Linkage, &'static str)> {
        match self {
            Format::Shared => Some((Linkage::Shared, "so")),
            Format::Object => Some((Linkage::Object, "o")),
            _ => None,
        }
    }
}

impl Compilation {
    /// The files of the library `name`, weights included, with the library itself first.
    ///
    /// If `format` cannot hold the target's own code, another backend's generator compiles the same schedules.
    pub fn build(&self, name: &str, format: Format) -> Result<Vec<BuiltFile>> {
        let what = format!("code for the format {format:?}");
        let relaxed_simd = format == Format::RelaxedWasm;
        let portable = self.for_libraries()?;
        let artifact = portable.as_ref().unwrap_or(self).generate(
            &what,
            |kind| format.holds(kind),
            Purpose::Build,
            relaxed_simd,
        )?;
        let with_header =
            |library: Library, file| vec![file, BuiltFile::new("h", library.header())];
        Ok(match artifact.code {
            #[cfg(feature = "native")]
            Code::Machine(machine) if let Some((linkage, extension)) = format.linkage() => {
                let library = self.library(name, &machine.program);
                let bytes = aot::from_machine_code(&library, &machine, linkage)?;
                with_header(library, BuiltFile::new(extension, bytes))
            }
            #[cfg(feature = "native")]
            Code::C { program, functions } if let Some((linkage, extension)) = format.linkage() => {
                let library = self.library(name, &program);
                let bytes = aot::from_c(&library, &functions, linkage)?;
                with_header(library, BuiltFile::new(extension, bytes))
            }
            Code::C { program, functions } if format.holds(CodeKind::C) => {
                let library = self.library(name, &program);
                let source = library.c_source(&functions);
                with_header(library, BuiltFile::new("c", source))
            }
            Code::Wasm(module) if format.holds(CodeKind::Wasm) => {
                vec![
                    BuiltFile::new("wasm", module.bytes),
                    BuiltFile::new("mjs", wasm::LOADER),
                ]
            }
            Code::Files(files) => files,
            _ => bail!(Span::NONE, "the target's generator made no {what}"),
        })
    }

    /// The program compiled again, if it was scheduled for this processor only because no target was named.
    fn for_libraries(&self) -> Result<Option<Compilation>> {
        let compiler = self.compiler.clone().for_libraries();
        let request = self
            .target
            .as_ref()
            .and_then(|target| target.open_request.clone());
        if request.is_none() || compiler.default_target() == self.compiler.default_target() {
            return Ok(None);
        }
        self.result()?;
        let options = Options {
            target: request,
            ..self.options.clone()
        };
        Ok(Some(
            compiler.compile_module(self.checked()?.clone(), &options),
        ))
    }

    fn library<'a>(&'a self, name: &'a str, program: &'a Program) -> Library<'a> {
        Library {
            name,
            program,
            source: self.source(),
            max_memory: self.compiler.max_memory,
        }
    }
}
