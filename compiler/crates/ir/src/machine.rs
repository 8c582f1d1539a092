//! A processor, as the numbers that schedules and lowering need. A backend supplies them.

use crate::{DType, TypeCode};

/// What schedules need to know of the processor and of the generator that writes its code.
///
/// To describe another processor, copy the nearest constant and change its fields.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Machine {
    /// The size of a vector register: 16, 32 or 64.
    pub vector_bytes: usize,
    /// How many vector registers there are.
    pub vector_registers: usize,
    /// The elements of each type that one instruction computes on.
    pub vector_lanes: VectorLanes,
    /// The data caches of one core.
    pub caches: Caches,
    /// What the steps of a matrix tile take.
    pub costs: Costs,
    /// Whether the generator emits prefetch instructions.
    pub prefetches: bool,
    /// Whether the generator loads all of a step's operands before its first multiplication, as Cranelift and the
    /// Wasm engines do. Each operand then needs a register of its own.
    pub loads_operands_early: bool,
    /// Whether one instruction converts between float16 and float32.
    pub converts_halves: bool,
    /// Whether one instruction adds up four products of bytes in each lane. Every machine has that for two products
    /// of 16-bit integers.
    pub multiplies_bytes: bool,
    /// Whether one instruction loads or stores only some of the 32-bit lanes of a vector.
    pub masks_memory: bool,
}

/// The lanes of a vector, by element type. A type with one lane is computed as scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VectorLanes {
    /// float32, int32 and uint32.
    pub bits32: u8,
    /// float64, int64 and uint64.
    pub bits64: u8,
    /// float16 and bfloat16, which a register holds as float32.
    pub half_floats: u8,
    /// bool and the 8- and 16-bit integers, which a register holds as int32.
    pub narrow_integers: u8,
}

/// The data caches of one core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Caches {
    /// What one miss fetches.
    pub line_bytes: i64,
    /// The size of the first level.
    pub level1_bytes: i64,
    /// The size of the second level.
    pub level2_bytes: i64,
}

/// What the steps of a matrix tile take, in cycles.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Costs {
    /// The wait before an accumulator can be updated again, with a margin for the loop around it.
    pub multiply_add_latency: f64,
    /// The multiply-adds, and the loads, that start in one cycle.
    pub ports: f64,
    /// Entering a tile, or adding up the lanes of a vector.
    pub tile_setup: f64,
    /// What loading a scalar into every lane takes away from the multiply-adds.
    pub broadcast: f64,
    /// The extra cost of a streamed vector that misses the second-level cache.
    pub cache_miss: f64,
}

impl VectorLanes {
    /// The lanes of generated code whose registers hold `vector_bytes`.
    pub const fn for_registers(vector_bytes: usize) -> VectorLanes {
        VectorLanes {
            bits32: (vector_bytes / 4) as u8,
            bits64: (vector_bytes / 8) as u8,
            half_floats: (vector_bytes / 4) as u8,
            narrow_integers: (vector_bytes / 4) as u8,
        }
    }
}

impl Machine {
    /// Cranelift's x86 code, Wasm and C. The caches and costs are those that recent x86 and Arm cores have in
    /// common: two loads and two multiply-adds start in a cycle, and a multiply-add takes four.
    pub const SIMD128: Machine = Machine {
        vector_bytes: 16,
        vector_registers: 16,
        vector_lanes: VectorLanes::for_registers(16),
        caches: Caches {
            line_bytes: 64,
            level1_bytes: 32 << 10,
            level2_bytes: 1 << 20,
        },
        costs: Costs {
            multiply_add_latency: 4.4,
            ports: 2.0,
            tile_setup: 20.0,
            broadcast: 0.0,
            cache_miss: 2.0,
        },
        prefetches: false,
        loads_operands_early: true,
        converts_halves: false,
        multiplies_bytes: false,
        masks_memory: false,
    };

    /// 64-bit Arm through Cranelift.
    pub const NEON: Machine = Machine {
        vector_registers: 32,
        ..Machine::SIMD128
    };

    /// x86 with 256-bit vectors.
    pub const AVX2: Machine = Machine {
        vector_bytes: 32,
        vector_lanes: VectorLanes::for_registers(32),
        prefetches: true,
        loads_operands_early: false,
        converts_halves: true,
        masks_memory: true,
        ..Machine::SIMD128
    };

    /// x86 with 512-bit vectors. The cost of a broadcast was measured on Ice Lake.
    pub const AVX512: Machine = Machine {
        vector_bytes: 64,
        vector_registers: 32,
        vector_lanes: VectorLanes::for_registers(64),
        costs: Costs {
            broadcast: 0.3,
            ..Machine::AVX2.costs
        },
        ..Machine::AVX2
    };

    /// The same with VNNI's dot products.
    pub const AVX512_VNNI: Machine = Machine {
        multiplies_bytes: true,
        ..Machine::AVX512
    };

    /// Whether its vectors are longer than 128 bits.
    pub fn is_wide(self) -> bool {
        self.vector_bytes > Machine::SIMD128.vector_bytes
    }

    /// The 32-bit elements in a vector.
    pub fn lanes(self) -> i64 {
        self.vector_lanes.bits32.into()
    }

    /// The elements of `dtype` in a vector, or 1 if they are computed as scalars.
    pub fn lanes_of(self, dtype: DType) -> i64 {
        let lanes = self.vector_lanes;
        let count = match (dtype.code, dtype.bits) {
            _ if !dtype.is_runnable() => 1,
            (_, 64) => lanes.bits64,
            (_, 32) => lanes.bits32,
            (TypeCode::Float | TypeCode::BFloat, _) => lanes.half_floats,
            _ => lanes.narrow_integers,
        };
        count.into()
    }

    /// The shortest run of elements that counts as a whole vector. Half of a 512-bit one does.
    pub fn least_lanes(self) -> i64 {
        self.lanes().min(Machine::AVX2.lanes())
    }
}
