//! The targets that tirlab comes with. They register as any other does.

mod c;
mod gpu;
mod native;
mod wasm;

pub use self::gpu::target_for_listing;
use self::gpu::{Emitter, Gpu};
use super::{Artifact, Backend, CodeGenerator, Generator, Request};
use tirlab_codegen::InstructionSet;
use tirlab_ir::{Attr, Attrs, Machine};
use tirlab_source::{Result, Span, unsupported};

const WIDE: &str = "wide";

const X86_64: &str = "x86-64";
const AARCH64: &str = "aarch64";
pub(crate) const WASM: &str = "wasm";

/// The flags of `wide`, each with the set that it asks for. A later one includes the earlier.
const EXTENSIONS: [(&str, InstructionSet); 2] = [
    ("avx512", InstructionSet::Avx512),
    ("vnni", InstructionSet::Avx512Vnni),
];

/// The listing that every generator here has: the low-level IR.
pub(crate) const LIR: &str = "lir";

/// The best target for a processor. Without one, code can only run as Wasm.
pub(crate) fn target_for(processor: Option<InstructionSet>) -> &'static str {
    match processor {
        Some(InstructionSet::Sse42) => X86_64,
        Some(InstructionSet::Avx2) => WIDE,
        Some(InstructionSet::Avx512) => "wide -avx512",
        Some(InstructionSet::Avx512Vnni) => "wide -avx512 -vnni",
        Some(InstructionSet::Neon) => AARCH64,
        None => WASM,
    }
}

/// What stands for a default `target` in code that other machines will run too. They seldom have AVX-512.
pub(crate) fn portable(target: &'static str) -> &'static str {
    target.split(' ').next().unwrap_or(target)
}

/// How the built-in targets get their generators. Only those that are named here are linked.
pub(super) struct Generators {
    native: fn(InstructionSet) -> CodeGenerator,
    wasm: fn() -> CodeGenerator,
    c: fn() -> CodeGenerator,
    cuda: Option<Emitter>,
    wgsl: Option<Emitter>,
}

impl Generators {
    pub(super) fn all() -> Generators {
        Generators {
            native: native::generator,
            wasm: CodeGenerator::wasm,
            c: || CodeGenerator::c("", [""; 0]),
            cuda: Some(tirlab_codegen::gpu::cuda),
            wgsl: Some(tirlab_codegen::gpu::wgsl),
        }
    }

    pub(super) fn none() -> Generators {
        Generators {
            native: |set| CodeGenerator::new(Absent(native::machine(set), native::LISTINGS)),
            wasm: || CodeGenerator::new(Absent(Machine::SIMD128, wasm::LISTINGS)),
            c: || CodeGenerator::new(Absent(Machine::SIMD128, &[LIR])),
            cuda: None,
            wgsl: None,
        }
    }

    pub(super) fn gpu_backends(&self) -> [Gpu; 2] {
        [Gpu::cuda(self.cuda), Gpu::webgpu(self.wgsl)]
    }

    pub(super) fn backends(&self) -> [Builtin; 5] {
        let Generators {
            native, wasm, c, ..
        } = self;
        let target = |name, summary, generator| Builtin {
            name,
            summary,
            generator,
            variants: Vec::new(),
        };
        let wide = target(
            WIDE,
            "x86-64 with AVX2 and FMA: Cranelift, with hot loops in 256 or 512 bits",
            native(InstructionSet::Avx2),
        );
        [
            Builtin {
                variants: EXTENSIONS.map(|(flag, set)| (flag, native(set))).into(),
                ..wide
            },
            target(
                X86_64,
                "x86-64 through Cranelift alone, with 128-bit vectors",
                native(InstructionSet::Sse42),
            ),
            target(
                AARCH64,
                "64-bit Arm through Cranelift, with NEON",
                native(InstructionSet::Neon),
            ),
            target(
                WASM,
                "WebAssembly with SIMD, as the playground runs it",
                wasm(),
            ),
            target("c", "C source, which the system's `cc` compiles", c()),
        ]
    }
}

pub(super) struct Builtin {
    name: &'static str,
    summary: &'static str,
    generator: CodeGenerator,
    /// Its flags, each with the generator that it chooses. The last that is set counts.
    variants: Vec<(&'static str, CodeGenerator)>,
}

impl Backend for Builtin {
    fn name(&self) -> &str {
        self.name
    }

    fn summary(&self) -> &str {
        self.summary
    }

    fn attributes(&self) -> Vec<(String, Attr)> {
        self.variants
            .iter()
            .map(|(flag, _)| (flag.to_string(), Attr::Bool(false)))
            .collect()
    }

    fn code_generator(&self, attributes: &Attrs) -> Option<CodeGenerator> {
        let chosen = self
            .variants
            .iter()
            .rfind(|(flag, _)| attributes.flag(flag));
        Some(
            chosen
                .map_or(&self.generator, |(_, generator)| generator)
                .clone(),
        )
    }
}

/// Stands for a generator that was left out, so that its target can still be scheduled for and its listings named.
struct Absent(Machine, &'static [&'static str]);

impl Generator for Absent {
    fn machine(&self) -> Machine {
        self.0
    }

    fn listings(&self) -> &[&str] {
        self.1
    }

    fn generate(&self, _: &Request) -> Result<Artifact> {
        unsupported!(
            Span::NONE,
            "generating code with a registry that has no generators"
        )
    }
}
