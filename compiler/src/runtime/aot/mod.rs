//! Shared libraries and object files. The system's C compiler joins the code, the weights and the small C runtime.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

pub(crate) use super::c_compiler::Linkage;

use super::c_compiler::{BuildFolder, folder_error};
use crate::target::MachineCode;
use tirlab_codegen::c::Library;
use tirlab_codegen::cranelift::PAGE_BYTES;
use tirlab_codegen::lir::ALIGNMENT;
use tirlab_codegen::{Architecture, InstructionSet};
use tirlab_source::Result;

/// The names of sections in Mach-O and in ELF.
const SECTIONS: &str = r#"#ifdef __APPLE__
#define TL_CODE "__TEXT,__text,regular,pure_instructions"
#define TL_DATA "__TEXT,__const"
#else
#define TL_CODE ".text"
#define TL_DATA ".rodata"
#endif
"#;

/// The bytes of a library around generated C.
pub(crate) fn from_c(library: &Library, functions: &str, linkage: Linkage) -> Result<Vec<u8>> {
    build(&BuildFolder::new()?, library, functions, linkage, None)
}

/// The bytes of a library around machine code.
pub(crate) fn from_machine_code(
    library: &Library,
    machine: &MachineCode,
    linkage: Linkage,
) -> Result<Vec<u8>> {
    let (folder, instruction_set) = (BuildFolder::new()?, machine.options.instruction_set);
    std::fs::write(folder.path().join("code.bin"), &machine.code.bytes).map_err(folder_error)?;
    let glue = machine_code_glue(machine.code.entry, instruction_set);
    build(
        &folder,
        library,
        &glue,
        linkage,
        Some(instruction_set.architecture()),
    )
}

fn build(
    folder: &BuildFolder,
    library: &Library,
    code: &str,
    linkage: Linkage,
    architecture: Option<Architecture>,
) -> Result<Vec<u8>> {
    let offsets =
        write_weights(library, &folder.path().join("weights.bin")).map_err(folder_error)?;
    let addresses = offsets.iter().map(|offset| format!("tlWeights + {offset}"));
    let data = SECTIONS.to_owned() + &included("tlWeights", "TL_DATA", ALIGNMENT, "weights.bin");
    let built = folder.compile(
        &library.around(&data, addresses, code),
        linkage,
        architecture,
    )?;
    std::fs::read(built).map_err(folder_error)
}

/// Gives the offset of each constant in the file.
fn write_weights(library: &Library, path: &Path) -> io::Result<Vec<usize>> {
    let mut file = BufWriter::new(File::create(path)?);
    let (mut offsets, mut end) = (Vec::new(), 0);
    for bytes in library
        .program
        .constants
        .iter()
        .map(|constant| constant.bytes())
    {
        let padded = bytes.len().next_multiple_of(ALIGNMENT);
        file.write_all(bytes)?;
        file.write_all(&[0; ALIGNMENT][..padded - bytes.len()])?;
        offsets.push(end);
        end += padded;
    }
    file.flush()?;
    Ok(offsets)
}

/// C that has the assembler copy `file` in under a local symbol, which is far quicker than parsing it as C.
fn included(symbol: &str, section: &str, alignment: usize, file: &str) -> String {
    format!(
        r#"__asm__(".pushsection " {section} "\n.balign {alignment}\n{symbol}:\n.incbin \"{file}\"\n.popsection");
extern const char {symbol}[] __asm__("{symbol}") __attribute__((visibility("hidden")));
"#
    )
}

/// Defines `tlEntry` and `tlSupported`, and stops a compiler for any other architecture.
fn machine_code_glue(entry: usize, instruction_set: InstructionSet) -> String {
    let features: &[&str] = match instruction_set {
        InstructionSet::Sse42 => &["sse4.2"],
        InstructionSet::Avx2 => &["avx2", "fma", "bmi2"],
        InstructionSet::Avx512 => &["avx512vl", "avx512dq", "avx512bw", "bmi2"],
        InstructionSet::Avx512Vnni => &["avx512vl", "avx512dq", "avx512bw", "avx512vnni", "bmi2"],
        InstructionSet::Neon => &[],
    };
    let tests: Vec<String> = features
        .iter()
        .map(|feature| format!("__builtin_cpu_supports(\"{feature}\")"))
        .collect();
    let architecture = instruction_set.architecture();
    let (defined, supported) = match architecture {
        Architecture::X86_64 => (
            "__x86_64__",
            format!("__builtin_cpu_init(), {}", tests.join(" && ")),
        ),
        _ => ("__aarch64__", "1".to_owned()),
    };
    let code = included("tlCode", "TL_CODE", PAGE_BYTES, "code.bin");
    format!(
        r#"#ifndef {defined}
#error "the target is {architecture}, so CC must name a C compiler for {architecture}"
#endif
{code}#define tlEntry ((int (*)(tlContext *, uintptr_t))(uintptr_t)(tlCode + {entry}))
static int tlSupported(void) {{ return {supported}; }}
"#
    )
}
