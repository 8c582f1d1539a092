//! WebAssembly with SIMD.

use super::LIR;
use crate::target::{Artifact, Code, CodeGenerator, CodeKind, Generator, Purpose, Request};
use tirlab_codegen::Line;
use tirlab_codegen::wasm::{self, WasmOptions};
use tirlab_ir::Machine;
use tirlab_source::Result;

const TEXT: &str = "wat";

type Printer = fn(&wasm::Module) -> Result<Vec<Line>>;

impl CodeGenerator {
    /// WebAssembly with SIMD.
    pub fn wasm() -> CodeGenerator {
        CodeGenerator::new(Wasm {
            printer: Some(wasm::Module::listing),
        })
    }
}

/// The same without the text format, whose printer is large.
pub(super) fn without_text() -> CodeGenerator {
    CodeGenerator::new(Wasm { printer: None })
}

struct Wasm {
    printer: Option<Printer>,
}

impl Wasm {
    fn module(&self, request: &Request) -> Result<wasm::Module> {
        let options = WasmOptions {
            relaxed_fma: request.relaxed_simd,
            profile: false,
            standalone: request.purpose == Purpose::Build,
            max_memory: request.max_memory,
        };
        wasm::compile(request.lower(self.machine(), &[])?.into(), &options)
    }
}

impl Generator for Wasm {
    fn machine(&self) -> Machine {
        Machine::SIMD128
    }

    fn kind(&self) -> CodeKind {
        CodeKind::Wasm
    }

    fn generate(&self, request: &Request) -> Result<Artifact> {
        Ok(Artifact::of(Code::Wasm(self.module(request)?)))
    }

    fn listings(&self) -> &[&str] {
        if self.printer.is_some() {
            &[LIR, TEXT]
        } else {
            &[LIR]
        }
    }

    fn listing(&self, name: &str, request: &Request) -> Result<Vec<Line>> {
        match self.printer {
            Some(print) if name == TEXT => print(&self.module(request)?),
            _ => Ok(request.lower(self.machine(), &[])?.listing()),
        }
    }
}
