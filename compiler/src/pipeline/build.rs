//! Ahead-of-time output.

use super::Compilation;
use tirlab_codegen::c::Library;
use tirlab_codegen::lir::Program;
use tirlab_codegen::wasm::{self, WasmOptions};
use tirlab_passes::Machine;
use tirlab_source::Result;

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
}

/// One file of a built library.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BuiltFile {
    /// Without its dot.
    pub extension: &'static str,
    pub contents: Vec<u8>,
}

impl Compilation {
    /// The files of the library `name`, weights included, with the library itself first.
    pub fn build(&self, name: &str, format: Format) -> Result<Vec<BuiltFile>> {
        let file = |extension, contents: Vec<u8>| BuiltFile {
            extension,
            contents,
        };
        let preamble = self.target.as_ref().and_then(|target| target.c_preamble());
        let (code, program) = match format {
            Format::Wasm | Format::RelaxedWasm => {
                let (relaxed_fma, max_memory) =
                    (format == Format::RelaxedWasm, self.compiler.max_memory);
                let options = WasmOptions {
                    relaxed_fma,
                    profile: false,
                    standalone: true,
                    max_memory,
                };
                let module = wasm::compile(self.lower(Machine::SIMD128)?.into(), &options)?;
                return Ok(vec![
                    file("wasm", module.bytes),
                    file("mjs", wasm::LOADER.into()),
                ]);
            }
            Format::C => {
                let program = self.lower(Machine::SIMD128)?;
                (
                    file(
                        "c",
                        self.library(name, &program)
                            .c_source(preamble.unwrap_or_default())?
                            .into(),
                    ),
                    program,
                )
            }
            #[cfg(feature = "native")]
            Format::Shared | Format::Object => {
                use crate::runtime::aot::{self, Generator, Linkage};
                use tirlab_codegen::x86::{Extensions, X86Options};
                let (generator, machine) = match preamble {
                    Some(preamble) => (Generator::C { preamble }, Machine::SIMD128),
                    None if self.x86_options().wide => {
                        (Generator::X86(self.x86_options()), self.x86_machine())
                    }
                    None => (
                        Generator::X86(X86Options::new(Extensions::Sse42)),
                        Machine::SIMD128,
                    ),
                };
                let (linkage, extension) = if format == Format::Shared {
                    (Linkage::Shared, "so")
                } else {
                    (Linkage::Object, "o")
                };
                let program = self.lower(machine)?;
                (
                    file(
                        extension,
                        aot::build(
                            &self.library(name, &program),
                            generator,
                            linkage,
                            self.compiler.host(),
                        )?,
                    ),
                    program,
                )
            }
        };
        Ok(vec![
            code,
            file("h", self.library(name, &program).header().into()),
        ])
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
