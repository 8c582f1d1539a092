//! Decodes 64-bit Arm code.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{self, InstDecoder, Opcode, Operand};

use super::{Instruction, Section};

const INSTRUCTION_BYTES: usize = 4;

pub(super) fn decode(bytes: &[u8], section: &Section) -> Vec<Instruction> {
    let (words, _) = bytes[section.start..].as_chunks::<INSTRUCTION_BYTES>();
    let mut instructions = Vec::new();
    for (word, address) in words
        .iter()
        .zip((section.start..).step_by(INSTRUCTION_BYTES))
    {
        // A long function has islands of constants between its instructions.
        let Ok(decoded) = InstDecoder::default().decode(&mut U8Reader::new(word)) else {
            let text = format!(".word {:#010x}", u32::from_le_bytes(*word));
            instructions.push(Instruction {
                address,
                text,
                target: None,
            });
            continue;
        };
        instructions.push(describe(&decoded, address));
        let leaves = matches!(decoded.opcode, Opcode::RET | Opcode::B | Opcode::UDF);
        if leaves && address + INSTRUCTION_BYTES >= section.start + section.length {
            break;
        }
    }
    instructions
}

fn describe(decoded: &a64::Instruction, address: usize) -> Instruction {
    use Opcode::{B, BL, Bcc, CBNZ, CBZ, TBNZ, TBZ};
    let text = decoded.to_string();
    let is_branch = matches!(decoded.opcode, B | BL | Bcc(_) | CBZ | CBNZ | TBZ | TBNZ);
    let distance = decoded.operands.iter().find_map(|operand| match operand {
        Operand::PCOffset(distance) => Some(*distance as isize),
        _ => None,
    });
    // A branch's distance is its last operand.
    match (distance, text.rsplit_once(' ')) {
        (Some(distance), Some((rest, _))) if is_branch => Instruction {
            address,
            text: rest.to_owned(),
            target: address.checked_add_signed(distance),
        },
        _ => Instruction {
            address,
            text,
            target: None,
        },
    }
}
