//! Encodes instructions, with labels and a pool of constants.

use iced_x86::{Code, Encoder, Instruction, MemoryOperand, Register};

use super::{SLOT_BYTES, evex};
use tirlab_ir::Map;
use tirlab_source::Span;

/// Where the code is taken to start. Constants lie just below, so their distances are known at once.
const ORIGIN: u64 = 1 << 30;

/// The one mask register in use. It holds nothing from one instruction of the nest to the next.
pub(super) const MASK: Register = Register::K1;

/// Recommended encodings of one to eight bytes that do nothing.
const NOPS: [&[u8]; 8] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0],
    &[0x0f, 0x1f, 0x40, 0],
    &[0x0f, 0x1f, 0x44, 0, 0],
    &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
    &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
    &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arg {
    Reg(Register),
    Memory(MemoryOperand),
    Immediate(i32),
}

pub(super) fn memory(base: Register, offset: i32) -> Arg {
    Arg::Memory(MemoryOperand::with_base_displ(base, offset.into()))
}

/// A test of the flags.
#[derive(Clone, Copy)]
pub(super) enum Condition {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Below,
    BelowOrEqual,
    Above,
    AboveOrEqual,
}

pub(super) struct ConditionCodes {
    pub(super) jump: Code,
    pub(super) jump_unless: Code,
    pub(super) set: Code,
    /// Of 32 and of 64 bits.
    pub(super) moves: [Code; 2],
}

impl Condition {
    pub(super) fn codes(self) -> ConditionCodes {
        use Code::*;
        let (jump, jump_unless, set, moves) = match self {
            Condition::Equal => (
                Je_rel32_64,
                Jne_rel32_64,
                Sete_rm8,
                [Cmove_r32_rm32, Cmove_r64_rm64],
            ),
            Condition::NotEqual => (
                Jne_rel32_64,
                Je_rel32_64,
                Setne_rm8,
                [Cmovne_r32_rm32, Cmovne_r64_rm64],
            ),
            Condition::Less => (
                Jl_rel32_64,
                Jge_rel32_64,
                Setl_rm8,
                [Cmovl_r32_rm32, Cmovl_r64_rm64],
            ),
            Condition::LessOrEqual => (
                Jle_rel32_64,
                Jg_rel32_64,
                Setle_rm8,
                [Cmovle_r32_rm32, Cmovle_r64_rm64],
            ),
            Condition::Below => (
                Jb_rel32_64,
                Jae_rel32_64,
                Setb_rm8,
                [Cmovb_r32_rm32, Cmovb_r64_rm64],
            ),
            Condition::BelowOrEqual => (
                Jbe_rel32_64,
                Ja_rel32_64,
                Setbe_rm8,
                [Cmovbe_r32_rm32, Cmovbe_r64_rm64],
            ),
            Condition::Above => (
                Ja_rel32_64,
                Jbe_rel32_64,
                Seta_rm8,
                [Cmova_r32_rm32, Cmova_r64_rm64],
            ),
            Condition::AboveOrEqual => (
                Jae_rel32_64,
                Jb_rel32_64,
                Setae_rm8,
                [Cmovae_r32_rm32, Cmovae_r64_rm64],
            ),
        };
        ConditionCodes {
            jump,
            jump_unless,
            set,
            moves,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Label(usize);

pub(super) struct Assembler {
    encoder: Encoder,
    length: usize,
    labels: Vec<usize>,
    /// Where each jump ends, and its target.
    jumps: Vec<(usize, Label)>,
    pool: Map<[u32; 16], usize>,
    spans: Vec<(usize, Span)>,
    /// Whether an instruction could not be encoded. The nest is then left to Cranelift.
    has_failed: bool,
}

impl Assembler {
    pub(super) fn new() -> Assembler {
        let (labels, jumps, pool, spans) = Default::default();
        Assembler {
            encoder: Encoder::new(64),
            length: 0,
            labels,
            jumps,
            pool,
            spans,
            has_failed: false,
        }
    }

    pub(super) fn locate(&mut self, span: Span) {
        if self.spans.last().is_none_or(|last| last.1 != span) {
            self.spans.push((self.length, span));
        }
    }

    pub(super) fn emit(&mut self, code: Code, args: &[Arg]) {
        self.emit_under(Register::None, evex::encoding(code, args), args);
    }

    /// Emits an instruction that acts on the lanes that [`MASK`] has set.
    pub(super) fn emit_masked(&mut self, code: Code, args: &[Arg]) {
        self.emit_under(MASK, code, args);
    }

    fn emit_under(&mut self, mask: Register, code: Code, args: &[Arg]) {
        use Arg::{Immediate as I, Memory as M, Reg as R};
        let instruction = match *args {
            [] => Some(Ok(Instruction::with(code))),
            [R(a)] => Some(Instruction::with1(code, a)),
            [M(a)] => Some(Instruction::with1(code, a)),
            [R(a), R(b)] => Some(Instruction::with2(code, a, b)),
            [R(a), M(b)] => Some(Instruction::with2(code, a, b)),
            [R(a), I(b)] => Some(Instruction::with2(code, a, b)),
            [M(a), R(b)] => Some(Instruction::with2(code, a, b)),
            [M(a), I(b)] => Some(Instruction::with2(code, a, b)),
            [R(a), R(b), R(c)] => Some(Instruction::with3(code, a, b, c)),
            [R(a), R(b), M(c)] => Some(Instruction::with3(code, a, b, c)),
            [R(a), R(b), I(c)] => Some(Instruction::with3(code, a, b, c)),
            [R(a), M(b), R(c)] => Some(Instruction::with3(code, a, b, c)),
            [R(a), M(b), I(c)] => Some(Instruction::with3(code, a, b, c)),
            [M(a), R(b), R(c)] => Some(Instruction::with3(code, a, b, c)),
            [M(a), R(b), I(c)] => Some(Instruction::with3(code, a, b, c)),
            [R(a), R(b), R(c), R(d)] => Some(Instruction::with4(code, a, b, c, d)),
            [R(a), R(b), M(c), R(d)] => Some(Instruction::with4(code, a, b, c, d)),
            [R(a), R(b), R(c), I(d)] => Some(Instruction::with4(code, a, b, c, d)),
            [R(a), R(b), M(c), I(d)] => Some(Instruction::with4(code, a, b, c, d)),
            _ => None,
        };
        let mut instruction = instruction.and_then(Result::ok);
        instruction
            .iter_mut()
            .for_each(|instruction| instruction.set_op_mask(mask));
        self.encode(code, instruction);
    }

    fn encode(&mut self, code: Code, instruction: Option<Instruction>) {
        let length = instruction.and_then(|instruction| {
            self.encoder
                .encode(&instruction, ORIGIN + self.length as u64)
                .ok()
        });
        match length {
            Some(length) => self.length += length,
            None => self.fail(code),
        }
    }

    pub(super) fn fail(&mut self, code: Code) {
        self.has_failed = true;
        debug_assert!(!self.has_failed, "cannot encode {code:?}");
    }

    /// Leaves the flags alone.
    pub(super) fn load_immediate(&mut self, register: Register, bits: u64) {
        let (code, instruction) = match u32::try_from(bits) {
            Ok(bits) => (
                Code::Mov_r32_imm32,
                Instruction::with2(Code::Mov_r32_imm32, Register::EAX + number(register), bits),
            ),
            Err(_) => (
                Code::Mov_r64_imm64,
                Instruction::with2(Code::Mov_r64_imm64, Register::RAX + number(register), bits),
            ),
        };
        self.encode(code, instruction.ok());
    }

    pub(super) fn constant(&mut self, lanes: [u32; 16]) -> Arg {
        let count = self.pool.len();
        let address = ORIGIN as usize - (*self.pool.entry(lanes).or_insert(count) + 1) * SLOT_BYTES;
        Arg::Memory(MemoryOperand::with_base_displ(
            Register::RIP,
            address as i64,
        ))
    }

    pub(super) fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub(super) fn place(&mut self, label: Label) {
        self.labels[label.0] = self.length;
    }

    pub(super) fn jump(&mut self, code: Code, target: Label) {
        self.encode(code, Instruction::with_branch(code, ORIGIN).ok());
        self.jumps.push((self.length, target));
    }

    /// Pads up to a multiple of `bytes`.
    pub(super) fn align(&mut self, bytes: usize) {
        while !self.length.is_multiple_of(bytes) {
            let nop = NOPS[(bytes - self.length % bytes).min(NOPS.len()) - 1];
            nop.iter().for_each(|byte| self.encoder.write_u8(*byte));
            self.length += nop.len();
        }
    }

    /// The bytes, where the code starts in them, and its spans.
    pub(super) fn finish(mut self) -> Option<Assembled> {
        let mut code = self.encoder.take_buffer();
        if self.has_failed {
            return None;
        }
        for (end, target) in self.jumps {
            code[end - 4..end]
                .copy_from_slice(&(self.labels[target.0] as i32 - end as i32).to_le_bytes());
        }
        let entry = self.pool.len() * SLOT_BYTES;
        let mut bytes = vec![0; entry];
        for (lanes, index) in self.pool {
            bytes[entry - (index + 1) * SLOT_BYTES..][..SLOT_BYTES]
                .copy_from_slice(lanes.map(u32::to_le_bytes).as_flattened());
        }
        bytes.extend(code);
        Some((bytes, entry, self.spans))
    }
}

type Assembled = (Vec<u8>, usize, Vec<(usize, Span)>);

/// Of a general register of 32 or 64 bits.
fn number(register: Register) -> u32 {
    register as u32
        - if register >= Register::RAX {
            Register::RAX
        } else {
            Register::EAX
        } as u32
}
