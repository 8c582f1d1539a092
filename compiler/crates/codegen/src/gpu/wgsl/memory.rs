//! WGSL has no pointers to cast, and no types under 32 bits. Memory that needs either is an array of words.

use tirlab_ir::DType;
use tirlab_ir::tir::MemoryLevel;
use tirlab_source::{Result, Span, unsupported};

use super::{Wgsl, value_type};
use crate::gpu::code::Code;
use crate::gpu::kernel::{Kernel, Memory};
use crate::gpu::writer::Place;

/// What every WebGPU device gives a workgroup. Past it, narrow elements no longer get a word each.
const GUARANTEED_SHARED_BYTES: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// An array of the elements' own type, or of the wider one that they are computed in.
    Elements,
    /// Their bits, packed in `u32`.
    Words,
    /// The same in `atomic<u32>`, since two threads may write parts of one word.
    AtomicWords,
}

impl Layout {
    pub(super) fn of(memory: &Memory, kernel: &Kernel) -> Result<Layout> {
        if let Some(wide) = memory.elements.iter().find(|dtype| dtype.bits > 32) {
            unsupported!(
                memory.owner.span,
                "`{}`, a buffer of {wide}, in WGSL",
                memory.owner.name
            );
        }
        let is_narrow = memory.elements.iter().any(|dtype| dtype.bits < 32);
        let must_pack = match memory.level {
            MemoryLevel::Device => is_narrow,
            MemoryLevel::Block if is_narrow => {
                let lengths = kernel
                    .memories_at(MemoryLevel::Block)
                    .map(|it| it.length(it.element()));
                lengths.sum::<Result<u64>>()? * 4 > GUARANTEED_SHARED_BYTES
            }
            _ => false,
        };
        if !must_pack && !memory.has_atomics && memory.elements.len() <= 1 {
            return Ok(Layout::Elements);
        }
        let is_contended = memory.level != MemoryLevel::Thread
            && memory.is_written
            && (is_narrow || memory.has_atomics);
        Ok(if is_contended {
            Layout::AtomicWords
        } else {
            Layout::Words
        })
    }

    /// The type of the whole of `memory`.
    pub(super) fn array(self, memory: &Memory) -> Result<String> {
        let (element, unit) = match self {
            Layout::Elements => (value_type(memory.element())?, memory.element()),
            Layout::Words => ("u32", DType::U32),
            Layout::AtomicWords => ("atomic<u32>", DType::U32),
        };
        if memory.level == MemoryLevel::Device {
            return Ok(format!("array<{element}>"));
        }
        Ok(format!("array<{element}, {}>", memory.length(unit)?))
    }
}

/// The statements that find the word and the first bit of element number `index`.
fn locate(dtype: DType) -> String {
    let (count, bits) = (32 / dtype.bits, dtype.bits);
    format!("  let word = u32(index) / {count}u;\n  let first = u32(index) % {count}u * {bits}u;\n")
}

impl Wgsl {
    fn layout(&self, place: &Place) -> Layout {
        self.layouts
            .get(&place.memory.name)
            .copied()
            .unwrap_or(Layout::Elements)
    }

    /// The value of `dtype` that the low bits of `bits` stand for.
    pub(super) fn decode(&mut self, bits: Code, dtype: DType) -> Result<Code> {
        Ok(match dtype {
            DType::BOOL => bits.infix("!=", &Code::atom("0u")),
            DType::F16 => Code::atom(format!("unpack2x16float({bits}).x")),
            _ if dtype.is_unsigned() => bits,
            _ => {
                let wide = Code::call(
                    &format!("bitcast<{}>", value_type(dtype)?),
                    [&bits.enclosed()],
                );
                self.narrowed(wide, dtype)
            }
        })
    }

    /// The bits of a value of `dtype`, as the low ones of a `u32`.
    pub(super) fn encode(&mut self, value: Code, dtype: DType) -> Code {
        match dtype {
            DType::BOOL => Code::call("u32", [&value.enclosed()]),
            DType::F16 => Code::atom(format!("pack2x16float(vec2<f32>({value}, 0.0))")),
            _ if dtype.is_unsigned() => value,
            DType::F32 => Code::call("bitcast<u32>", [&value.enclosed()]),
            _ => Code::atom(format!(
                "extractBits(bitcast<u32>(i32({value})), 0u, {}u)",
                dtype.bits
            )),
        }
    }

    pub(super) fn load_element(&mut self, place: Place) -> Result<Code> {
        let Place {
            memory,
            dtype,
            index,
        } = &place;
        let (name, bits) = (&memory.name, dtype.bits);
        let word = match self.layout(&place) {
            Layout::Elements => return Ok(Code::atom(format!("{name}[{index}]"))),
            Layout::Words => format!("{name}[word]"),
            Layout::AtomicWords => format!("atomicLoad(&{name}[word])"),
        };
        let body = format!(
            "{}  return extractBits({word}, first, {bits}u);\n",
            locate(*dtype)
        );
        let function = self.helper(&format!("load_{bits}_{name}"), "(index: i32) -> u32", &body);
        self.decode(Code::atom(format!("{function}(i32({index}))")), *dtype)
    }

    pub(super) fn store_element(&mut self, place: Place, value: Code) -> String {
        let Place {
            memory,
            dtype,
            index,
        } = &place;
        let (name, bits) = (&memory.name, dtype.bits);
        let updated = format!("insertBits(old, value, first, {bits}u)");
        let body = match self.layout(&place) {
            Layout::Elements => return format!("{name}[{index}] = {value};"),
            Layout::Words => format!("  let old = {name}[word];\n  {name}[word] = {updated};\n"),
            Layout::AtomicWords => exchange(name, &updated, ""),
        };
        let function = self.helper(
            &format!("store_{bits}_{name}"),
            "(index: i32, value: u32)",
            &(locate(*dtype) + &body),
        );
        format!("{function}(i32({index}), {});", self.encode(value, *dtype))
    }

    pub(super) fn add_to_element(&mut self, place: Place, value: Code) -> Result<Code> {
        let Place {
            memory,
            dtype,
            index,
        } = &place;
        let name = &memory.name;
        match (self.layout(&place), *dtype) {
            (Layout::AtomicWords, DType::I32 | DType::U32) => {
                let old = Code::atom(format!(
                    "atomicAdd(&{name}[{index}], {})",
                    self.encode(value, *dtype)
                ));
                self.decode(old, *dtype)
            }
            (Layout::AtomicWords, DType::F32) => {
                let body = exchange(
                    name,
                    "bitcast<u32>(bitcast<f32>(old) + value)",
                    " bitcast<f32>(old)",
                );
                let function = self.helper(
                    &format!("add_{name}"),
                    "(word: i32, value: f32) -> f32",
                    &body,
                );
                Ok(Code::atom(format!("{function}(i32({index}), {value})")))
            }
            _ => unsupported!(
                Span::NONE,
                "an atomic addition of {dtype} to `{}` in WGSL",
                memory.owner.name
            ),
        }
    }
}

/// The statements that replace the `old` word with `updated` in one step, and then return `result`.
fn exchange(name: &str, updated: &str, result: &str) -> String {
    let attempt = format!("atomicCompareExchangeWeak(&{name}[word], old, {updated})");
    format!(
        "  loop {{\n    let old = atomicLoad(&{name}[word]);\n    if ({attempt}.exchanged) {{ return{result}; }}\n  }}\n"
    )
}
