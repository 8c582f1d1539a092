/// What schedules need to know of the processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    pub vector_bytes: usize,
    pub vector_registers: usize,
    /// Whether one instruction loads a scalar into every lane, and one multiplies and adds. It is for a backend's own
    /// passes: tirlab's do not ask.
    pub has_fma: bool,
}

impl Machine {
    pub const AVX512: Machine = Machine {
        vector_bytes: 64,
        vector_registers: 32,
        has_fma: true,
    };
    pub const AVX2: Machine = Machine {
        vector_bytes: 32,
        vector_registers: 16,
        has_fma: true,
    };
    /// Cranelift's x86 code and Wasm.
    pub const SIMD128: Machine = Machine {
        vector_bytes: 16,
        vector_registers: 16,
        has_fma: true,
    };

    /// Whether its code is beyond Cranelift and Wasm, which have 128-bit vectors and no prefetch instruction.
    pub fn is_wide(self) -> bool {
        self.vector_bytes > Machine::SIMD128.vector_bytes
    }

    /// The 32-bit elements in a vector.
    pub fn lanes(self) -> i64 {
        self.vector_bytes as i64 / 4
    }

    /// The shortest run of elements that counts as a whole vector. Half of a 512-bit one does.
    pub fn least_lanes(self) -> i64 {
        self.lanes().min(Machine::AVX2.lanes())
    }
}
