//! Machine code: Cranelift, and `wide` for the vectors that are too long for it.

use super::LIR;
use crate::target::{
    Artifact, Code, CodeGenerator, CodeKind, Generator, MachineCode, Purpose, Request,
};
use tirlab_codegen::{InstructionSet, Line, cranelift, lir};
use tirlab_ir::Machine;
use tirlab_source::Result;

const CLIF: &str = "clif";
const ASSEMBLY: &str = "asm";
pub(super) const LISTINGS: &[&str] = &[LIR, CLIF, ASSEMBLY];

impl CodeGenerator {
    /// x86-64 through Cranelift alone, with 128-bit vectors.
    pub fn x86_64() -> CodeGenerator {
        generator(InstructionSet::Sse42)
    }

    /// x86-64 with AVX2 and FMA: Cranelift, with hot loops in 256-bit code.
    pub fn wide() -> CodeGenerator {
        generator(InstructionSet::Avx2)
    }

    /// 64-bit Arm through Cranelift.
    pub fn aarch64() -> CodeGenerator {
        generator(InstructionSet::Neon)
    }
}

pub(super) fn generator(instruction_set: InstructionSet) -> CodeGenerator {
    CodeGenerator::new(Native(instruction_set))
}

pub(super) fn machine(instruction_set: InstructionSet) -> Machine {
    match instruction_set {
        InstructionSet::Sse42 => Machine::SIMD128,
        InstructionSet::Avx2 => Machine::AVX2,
        InstructionSet::Avx512 => Machine::AVX512,
        InstructionSet::Avx512Vnni => Machine::AVX512_VNNI,
        InstructionSet::Neon => Machine::NEON,
    }
}

struct Native(InstructionSet);

impl Native {
    /// The program, and how to compile it. Code for a known processor fits that processor: tiles that are too
    /// wide for it run in pieces, and 128-bit code takes its multiply-add.
    fn lower(&self, request: &Request) -> Result<(lir::Program, cranelift::Options)> {
        let (vectors, instruction_set) = match request.processor {
            Some(known) if known.architecture() == self.0.architecture() => (
                self.0.min(known),
                self.0.max(InstructionSet::Avx2).min(known),
            ),
            _ => (self.0, self.0),
        };
        let options = cranelift::Options {
            instruction_set,
            wide: vectors.includes(InstructionSet::Avx2),
            listings: request.purpose == Purpose::Read,
            profile: false,
            cancellable: request.purpose == Purpose::Run,
        };
        Ok((request.lower(machine(vectors), &[])?, options))
    }
}

impl Generator for Native {
    fn machine(&self) -> Machine {
        machine(self.0)
    }

    fn kind(&self) -> CodeKind {
        CodeKind::MachineCode(self.0.architecture())
    }

    fn generate(&self, request: &Request) -> Result<Artifact> {
        let (program, options) = self.lower(request)?;
        let mut code = cranelift::compile(&program, &options, request.host)?;
        Ok(Artifact {
            remarks: std::mem::take(&mut code.remarks),
            code: Code::Machine(MachineCode {
                program: program.into(),
                options,
                code,
            }),
        })
    }

    fn listings(&self) -> &[&str] {
        LISTINGS
    }

    fn listing(&self, name: &str, request: &Request) -> Result<Vec<Line>> {
        let (program, options) = self.lower(request)?;
        if name == LIR {
            return Ok(program.listing());
        }
        let mut code = cranelift::compile(&program, &options, request.host)?;
        for remark in &mut code.remarks {
            remark.text.insert_str(0, "; remark: ");
        }
        Ok([
            code.remarks,
            if name == CLIF {
                code.clif
            } else {
                code.assembly
            },
        ]
        .concat())
    }
}
