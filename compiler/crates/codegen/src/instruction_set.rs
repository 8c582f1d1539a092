//! What machine code needs of the processor.

use std::fmt;

/// A family of processors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Architecture {
    /// 64-bit x86.
    X86_64,
    /// 64-bit Arm.
    Aarch64,
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Architecture::X86_64 => "x86-64",
            Architecture::Aarch64 => "aarch64",
        })
    }
}

/// An architecture with its extensions. Within an architecture, each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InstructionSet {
    /// x86-64 with SSE4.2 and POPCNT.
    Sse42,
    /// Also AVX2, FMA, F16C and BMI2.
    Avx2,
    /// Also AVX-512's F, VL, DQ and BW sets.
    Avx512,
    /// Also its dot products.
    Avx512Vnni,
    /// Armv8-A, which always has NEON.
    Neon,
}

impl InstructionSet {
    pub fn architecture(self) -> Architecture {
        match self {
            InstructionSet::Neon => Architecture::Aarch64,
            _ => Architecture::X86_64,
        }
    }

    /// Whether a processor with this set runs code for `other`.
    pub fn includes(self, other: InstructionSet) -> bool {
        self.architecture() == other.architecture() && self >= other
    }

    pub(crate) fn has_multiply_add(self) -> bool {
        self != InstructionSet::Sse42
    }
}
