//! Shared libraries and object files. The system's C compiler joins the code, the weights and the small C runtime.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use tirlab_codegen::c::Library;
use tirlab_codegen::lir::ALIGNMENT;
use tirlab_codegen::x86::{self, Extensions, X86Options};
use tirlab_source::{Diagnostic, Host, Result, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Linkage {
    Shared,
    Object,
}

/// What makes a library's code.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Generator<'a> {
    /// The same code that runs in this process, `wide` included.
    X86(X86Options),
    /// C, after a backend's preamble.
    C { preamble: &'a str },
}

/// The bytes of the library. The compiler is `$CC`, or else `cc`.
pub(crate) fn build(
    library: &Library,
    generator: Generator,
    linkage: Linkage,
    host: &dyn Host,
) -> Result<Vec<u8>> {
    let failed = |error: io::Error| {
        Diagnostic::invalid(
            Span::NONE,
            format!("cannot use a temporary folder: {error}"),
        )
    };
    let folder = tempfile::tempdir().map_err(failed)?;
    let code = match generator {
        Generator::C { preamble } => library.c_functions(preamble)?,
        Generator::X86(options) => {
            let code = x86::compile(library.program, &options, host)?;
            std::fs::write(folder.path().join("code.bin"), &code.bytes).map_err(failed)?;
            machine_code_glue(code.entry, options.extensions)
        }
    };
    let offsets = write_weights(library, &folder.path().join("weights.bin")).map_err(failed)?;
    let addresses = offsets.iter().map(|offset| format!("tlWeights + {offset}"));
    let source = library.around(
        &included("tlWeights", ".rodata", "weights.bin"),
        addresses,
        &code,
    );
    std::fs::write(folder.path().join("library.c"), source).map_err(failed)?;
    run_compiler(folder.path(), linkage)?;
    std::fs::read(folder.path().join("library")).map_err(failed)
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
fn included(symbol: &str, section: &str, file: &str) -> String {
    format!(
        r#"__asm__(".pushsection {section}\n.balign {ALIGNMENT}\n{symbol}:\n.incbin \"{file}\"\n.popsection");
extern const char {symbol}[] __attribute__((visibility("hidden")));
"#
    )
}

fn machine_code_glue(entry: usize, extensions: Extensions) -> String {
    let features: &[&str] = match extensions {
        Extensions::Sse42 => &["sse4.2"],
        Extensions::Avx2 => &["avx2", "fma", "bmi2"],
        Extensions::Avx512 => &["avx512f", "avx512vl", "avx512dq", "bmi2"],
    };
    let tests: Vec<String> = features
        .iter()
        .map(|feature| format!("__builtin_cpu_supports(\"{feature}\")"))
        .collect();
    format!(
        "{}#define tlEntry ((int (*)(tlContext *, uintptr_t))(uintptr_t)(tlCode + {entry}))\n\
         static int tlSupported(void) {{ return __builtin_cpu_init(), {}; }}\n",
        included("tlCode", ".text", "code.bin"),
        tests.join(" && ")
    )
}

fn run_compiler(folder: &Path, linkage: Linkage) -> Result<()> {
    let configured = std::env::var("CC").unwrap_or_default();
    let mut words = configured.split_whitespace();
    let compiler = words.next().unwrap_or("cc");
    let output = Command::new(compiler)
        .args(words)
        .args([
            "-O2",
            "-fPIC",
            "-pthread",
            if linkage == Linkage::Shared {
                "-shared"
            } else {
                "-c"
            },
        ])
        .args(["library.c", "-o", "library"])
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| {
            Diagnostic::invalid(
                Span::NONE,
                format!("cannot run the C compiler `{compiler}`: {error}"),
            )
            .with_help(
                "install GCC or Clang, or name one in CC; `.c` and `.wasm` outputs need neither",
            )
        })?;
    if output.status.success() {
        return Ok(());
    }
    let complaints = String::from_utf8_lossy(&output.stderr)
        .lines()
        .take(20)
        .collect::<Vec<_>>()
        .join("\n");
    Err(Diagnostic::invalid(
        Span::NONE,
        format!("the C compiler `{compiler}` failed:\n{complaints}"),
    ))
}
