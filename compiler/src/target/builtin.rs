//! The targets that tirlab comes with. They register as any other does.

use super::backend::Generator;
use super::{Backend, CodeGenerator};
use tirlab_ir::{Attr, Attrs};

pub(crate) const WIDE: &str = "wide";
#[cfg(feature = "cli")]
pub(crate) const WIDEST: &str = "wide -avx512";
pub(crate) const X86_64: &str = "x86-64";
pub(crate) const WASM: &str = "wasm";

const AVX512: &str = "avx512";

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

    fn attributes(&self) -> Vec<(String, Attr)> {
        Vec::from_iter((self.name == WIDE).then(|| (AVX512.to_owned(), Attr::Bool(false))))
    }

    fn code_generator(&self, attributes: &Attrs) -> Option<CodeGenerator> {
        Some(match attributes.get(AVX512) {
            Some(&Attr::Bool(avx512)) => CodeGenerator(Generator::Wide { avx512 }),
            _ => self.generator.clone(),
        })
    }
}

pub(super) fn all() -> [Builtin; 4] {
    let target = |name, summary, generator| Builtin {
        name,
        summary,
        generator,
    };
    [
        target(
            WIDE,
            "x86-64 with AVX2 and FMA: Cranelift, with hot loops in 256 or 512 bits",
            CodeGenerator::WIDE,
        ),
        target(
            X86_64,
            "x86-64 through Cranelift alone, with 128-bit vectors",
            CodeGenerator::CRANELIFT,
        ),
        target(
            WASM,
            "WebAssembly with SIMD, as the playground runs it",
            CodeGenerator::WASM,
        ),
        target(
            "c",
            "C source; its libraries are compiled by the system's `cc`",
            CodeGenerator::c("", [""; 0]),
        ),
    ]
}
