//! Decodes x86 code, in Intel's syntax.

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter, Mnemonic, OpKind};

use super::{Instruction, Section};

pub(super) fn decode(bytes: &[u8], section: &Section) -> Vec<Instruction> {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_space_after_operand_separator(true);
    options.set_rip_relative_addresses(true);

    let start = section.start;
    let mut instructions = Vec::new();
    for decoded in Decoder::with_ip(64, &bytes[start..], start as u64, DecoderOptions::NONE) {
        let mut instruction = Instruction {
            address: decoded.ip() as usize,
            text: String::new(),
            target: None,
        };
        if decoded.op0_kind() == OpKind::NearBranch64 {
            formatter.format_mnemonic(&decoded, &mut instruction.text);
            instruction.target = Some(decoded.near_branch_target() as usize);
        } else {
            formatter.format(&decoded, &mut instruction.text);
        }
        instructions.push(instruction);
        let leaves = matches!(
            decoded.mnemonic(),
            Mnemonic::Ret | Mnemonic::Jmp | Mnemonic::Ud2 | Mnemonic::Int3
        );
        if leaves && decoded.next_ip() as usize >= start + section.length {
            break;
        }
    }
    instructions
}
