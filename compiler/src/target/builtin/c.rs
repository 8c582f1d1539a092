//! C source.

use super::LIR;
use crate::target::{Artifact, Code, CodeGenerator, CodeKind, Generator, Purpose, Request};
use tirlab_codegen::{Line, c};
use tirlab_ir::{Machine, Name};
use tirlab_source::Result;

impl CodeGenerator {
    /// C source that starts with `preamble`. In a built library, kernels may `T.call_extern` the functions
    /// `externs`, which it declares.
    pub fn c(
        preamble: impl Into<String>,
        externs: impl IntoIterator<Item = impl Into<String>>,
    ) -> CodeGenerator {
        CodeGenerator::new(C {
            preamble: preamble.into(),
            externs: externs
                .into_iter()
                .map(|name| Name::from(name.into()))
                .collect(),
        })
    }
}

struct C {
    preamble: String,
    externs: Vec<Name>,
}

impl Generator for C {
    fn machine(&self) -> Machine {
        Machine::SIMD128
    }

    fn kind(&self) -> CodeKind {
        CodeKind::C
    }

    fn generate(&self, request: &Request) -> Result<Artifact> {
        let (preamble, externs) = match request.purpose {
            Purpose::Run => ("", &[][..]),
            _ => (&*self.preamble, &self.externs[..]),
        };
        let program = request.lower(self.machine(), externs)?;
        let functions = c::functions(&program, preamble)?;
        Ok(Artifact::of(Code::C {
            program: program.into(),
            functions,
        }))
    }

    fn listings(&self) -> &[&str] {
        &[LIR]
    }

    fn listing(&self, _: &str, request: &Request) -> Result<Vec<Line>> {
        Ok(request.lower(self.machine(), &self.externs)?.listing())
    }
}
