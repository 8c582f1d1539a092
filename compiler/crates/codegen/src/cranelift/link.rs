//! Lays functions end to end, and fills in the distances between them.

use cranelift_codegen::binemit::Reloc;

use tirlab_source::{Diagnostic, Result, Span};

/// Loops are aligned within a function, so functions start on a cache line.
const FUNCTION_ALIGNMENT: usize = 64;

/// Arm code takes an address as a page of this size and an offset, so the code must start on one.
pub const PAGE_BYTES: usize = 1 << PAGE_BITS;
const PAGE_BITS: u32 = 12;

/// Returns where `code` starts. The gap before it is x86's breakpoint, and is never run.
pub(super) fn append(bytes: &mut Vec<u8>, code: &[u8]) -> usize {
    const BREAKPOINT: u8 = 0xcc;
    bytes.resize(bytes.len().next_multiple_of(FUNCTION_ALIGNMENT), BREAKPOINT);
    bytes.extend_from_slice(code);
    bytes.len() - code.len()
}

/// Makes the four bytes at `at` refer to the offset `target`.
pub(super) fn patch(bytes: &mut [u8], kind: Reloc, at: usize, target: i64) -> Result<()> {
    let distance = target - at as i64;
    // The places of the fields are those of the Arm Architecture Reference Manual.
    let field = match kind {
        Reloc::X86PCRel4 | Reloc::X86CallPCRel4 => signed_field(distance, 32)?,
        Reloc::Arm64Call => signed_field(distance / 4, 26)?,
        Reloc::Aarch64AdrPrelPgHi21 => {
            let pages = signed_field((target >> PAGE_BITS) - (at as i64 >> PAGE_BITS), 21)?;
            (pages & 3) << 29 | (pages >> 2) << 5
        }
        Reloc::Aarch64AddAbsLo12Nc => (target as u32 % PAGE_BYTES as u32) << 10,
        other => {
            return Err(Diagnostic::bug(
                Span::NONE,
                format!("cannot link by {other:?}"),
            ));
        }
    };
    // Cranelift leaves the field zero.
    for (byte, bits) in bytes[at..][..4].iter_mut().zip(field.to_le_bytes()) {
        *byte |= bits;
    }
    Ok(())
}

fn signed_field(value: i64, bits: u32) -> Result<u32> {
    let reach = 1 << (bits - 1);
    if !(-reach..reach).contains(&value) {
        return Err(Diagnostic::limit(
            Span::NONE,
            "the machine code is too large for its calls to reach",
        ));
    }
    Ok((value & (2 * reach - 1)) as u32)
}
