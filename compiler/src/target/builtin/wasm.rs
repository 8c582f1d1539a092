//! WebAssembly with SIMD.

use super::LIR;
use crate::target::{Artifact, Code, CodeGenerator, CodeKind, Generator, Purpose, Request};
use tirlab_codegen::Line;
use tirlab_codegen::wasm::{self, WasmOptions};
use tirlab_ir::Machine;
use tirlab_source::Result;

const TEXT: &str = "wat";
pub(super) const LISTINGS: &[&str] = &[LIR, TEXT];

impl CodeGenerator {
    /// WebAssembly with SIMD.
    pub fn wasm() -> CodeGenerator {
        CodeGenerator::new(Wasm)
    }
}

struct Wasm;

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
        LISTINGS
    }

    fn listing(&self, name: &str, request: &Request) -> Result<Vec<Line>> {
        match name {
            TEXT => self.module(request)?.listing(),
            _ => Ok(request.lower(self.machine(), &[])?.listing()),
        }
    }
}
