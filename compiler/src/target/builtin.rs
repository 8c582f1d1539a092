//! The targets that tirlab comes with. They register as any other does.

use super::{Backend, CodeGenerator};
use crate::ir::Attrs;

pub(crate) const WIDE: &str = "wide";
pub(crate) const X86_64: &str = "x86-64";
pub(crate) const WASM: &str = "wasm";

pub(super) struct Builtin {
    name: &'static str,
    summary: &'static str,
    generator: CodeGenerator,
}

impl Backend for Builtin {
    fn name(&self) -> &str {
        self.name
    }

    fn summary(&self) -> &str {
        self.summary
    }

    fn code_generator(&self, _: &Attrs) -> Option<CodeGenerator> {
        Some(self.generator.clone())
    }
}

pub(super) fn all() -> [Builtin; 4] {
    let target = |name, summary, generator| Builtin { name, summary, generator };
    [
        target(WIDE, "x86-64 with AVX2 and FMA: Cranelift, with hot loops in 256-bit code", CodeGenerator::WIDE),
        target(X86_64, "x86-64 through Cranelift alone, with 128-bit vectors", CodeGenerator::CRANELIFT),
        target(WASM, "WebAssembly with SIMD, as the playground runs it", CodeGenerator::WASM),
        target("c", "C source; its libraries are compiled by the system's `cc`", CodeGenerator::c("", [""; 0])),
    ]
}
