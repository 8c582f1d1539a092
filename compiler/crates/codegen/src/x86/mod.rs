//! x86-64 code through Cranelift. It does no I/O, so listings are also made in the browser.
//!
//! The result is one block of position-independent code with no relocations. Its entry follows the System V
//! convention, as `int entry(struct context *, void *slots)`, and reaches the outside only through
//!
//! ```c
//! struct context {
//!     const void *const *constants;
//!     void *(*allocate)(struct context *, uint64_t bytes);
//!     void (*release)(struct context *, void *);
//!     void *(*output)(struct context *, uint64_t index, uint64_t bytes);
//!     void *(*copy)(void *to, const void *from, size_t bytes); /* memmove */
//!     int (*parallel)(struct context *, int (*task)(struct context *, void *, int64_t, int64_t), void *, int64_t);
//!     void (*trap)(struct context *, uint64_t site, int64_t, int64_t);
//!     void (*clock)(struct context *, int64_t kernel); /* only in code compiled for profiling */
//!     /* the runtime's own fields */
//! };
//! ```
//!
//! `parallel` gives each task the context of the thread that runs it.

mod control;
mod listing;
mod ops;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::ExternalName;
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, FinalizedRelocTarget};

use super::lir::{Function, Program};
use super::wide;
use tirlab_source::{Diagnostic, Host, Result, Span, parallel_map};

/// Loops are aligned within a function, so functions start on a cache line.
const CODE_ALIGNMENT: usize = 64;

/// The namespaces of the names that Cranelift's code refers to: the program's functions, and the
/// function's own wide loops.
const FUNCTIONS: u32 = 0;
const WIDE_LOOPS: u32 = 1;

/// What code needs of the processor. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extensions {
    Sse42,
    /// With FMA and BMI2.
    Avx2,
    /// The F, VL and DQ sets.
    Avx512,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct X86Options {
    pub extensions: Extensions,
    /// Whether loop nests with vectors go to the `wide` back end. It needs AVX2.
    pub wide: bool,
    /// Whether to fill in [`Code::clif`] and [`Code::assembly`].
    pub listings: bool,
    /// Whether hosts call the context's `clock` around each kernel.
    pub profile: bool,
}

impl X86Options {
    pub fn new(extensions: Extensions) -> X86Options {
        X86Options {
            extensions,
            wide: extensions >= Extensions::Avx2,
            listings: false,
            profile: false,
        }
    }
}

/// One line of a listing, and the source that it came from.
#[derive(Clone, Debug)]
pub struct Line {
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Code {
    /// To be placed at a multiple of 64 bytes.
    pub bytes: Vec<u8>,
    /// Where the entry starts in `bytes`.
    pub entry: usize,
    pub clif: Vec<Line>,
    pub assembly: Vec<Line>,
}

/// One function's code, followed by that of its wide loops.
#[derive(Default)]
struct Object {
    bytes: Vec<u8>,
    references: Vec<Reference>,
    sections: Vec<listing::Section>,
    clif: Vec<Line>,
}

/// A 32-bit distance to be filled in at `at`: to `offset` bytes into `function`, or into this object.
struct Reference {
    at: usize,
    function: Option<usize>,
    offset: i64,
}

pub fn compile(program: &Program, options: &X86Options, host: &dyn Host) -> Result<Code> {
    let isa = target(options).map_err(|error| {
        Diagnostic::bug(Span::NONE, format!("cannot set up Cranelift: {error}"))
    })?;
    let objects = parallel_map(host, &program.functions, |function| {
        compile_function(program, function, &*isa, options)
    });
    let objects = objects.into_iter().collect::<Result<Vec<_>>>()?;
    let mut bytes = Vec::new();
    let starts: Vec<usize> = objects
        .iter()
        .map(|object| append(&mut bytes, &object.bytes))
        .collect();
    for (object, start) in objects.iter().zip(&starts) {
        for Reference {
            at,
            function,
            offset,
        } in &object.references
        {
            let target = function.map_or(*start, |function| starts[function]) as i64 + offset;
            bytes[start + at..][..4]
                .copy_from_slice(&((target - (start + at) as i64) as i32).to_le_bytes());
        }
    }
    let assembly = listing::assembly(
        &bytes,
        objects
            .iter()
            .map(|object| &object.sections[..])
            .zip(starts.iter().copied()),
    );
    let clif = objects.into_iter().flat_map(|object| object.clif).collect();
    Ok(Code {
        bytes,
        entry: starts[program.entry.index()],
        clif,
        assembly,
    })
}

/// Returns where `code` starts.
fn append(bytes: &mut Vec<u8>, code: &[u8]) -> usize {
    const BREAKPOINT: u8 = 0xcc;
    bytes.resize(bytes.len().next_multiple_of(CODE_ALIGNMENT), BREAKPOINT);
    bytes.extend_from_slice(code);
    bytes.len() - code.len()
}

fn target(options: &X86Options) -> Result<OwnedTargetIsa, Box<dyn std::error::Error>> {
    let mut flags = settings::builder();
    // Lowering has already shared, folded and hoisted. Cranelift's optimiser would only add compile time, and it
    // moves loads in ways that spill accumulators.
    flags.set("opt_level", "none")?;
    flags.set(
        "enable_verifier",
        if cfg!(debug_assertions) {
            "true"
        } else {
            "false"
        },
    )?;
    flags.set("unwind_info", "false")?;
    flags.set("enable_probestack", "true")?;
    flags.set("probestack_strategy", "inline")?;
    let mut isa = isa::lookup_by_name("x86_64-unknown-linux-gnu")?;
    isa.enable("nehalem")?;
    if options.extensions >= Extensions::Avx2 {
        for extension in [
            "has_avx",
            "has_avx2",
            "has_fma",
            "has_bmi1",
            "has_bmi2",
            "has_lzcnt",
        ] {
            isa.enable(extension)?;
        }
    }
    Ok(isa.finish(settings::Flags::new(flags))?)
}

fn compile_function(
    program: &Program,
    function: &Function,
    isa: &dyn TargetIsa,
    options: &X86Options,
) -> Result<Object> {
    let bug = |what: String| {
        Diagnostic::bug(
            function.span,
            format!("cannot compile `{}`: {what}", function.name),
        )
    };
    let control::Translated { clif, spans, loops } =
        control::translate(program, function, isa, options)?;
    let mut object = Object::default();
    if options.listings {
        object.clif = listing::clif(function, &clif, &spans);
    }
    let names = clif.params.user_named_funcs().clone();
    let mut context = Context::for_function(clif);
    let compiled = context
        .compile(isa, &mut ControlPlane::default())
        .map_err(|error| bug(format!("{:?}", error.inner)))?;
    object.bytes = compiled.code_buffer().to_vec();
    let loop_starts: Vec<usize> = loops
        .iter()
        .map(|found| append(&mut object.bytes, &found.bytes) + found.entry)
        .collect();
    for relocation in compiled.buffer.relocs() {
        let FinalizedRelocTarget::ExternalName(ExternalName::User(name)) = &relocation.target
        else {
            return Err(bug(format!("it needs {:?}", relocation.target)));
        };
        let (at, index) = (relocation.offset as usize, names[*name].index as usize);
        object.references.push(match names[*name].namespace {
            FUNCTIONS => Reference {
                at,
                function: Some(index),
                offset: relocation.addend,
            },
            _ => Reference {
                at,
                function: None,
                offset: loop_starts[index] as i64 + relocation.addend,
            },
        });
    }
    if options.listings {
        let places = compiled.buffer.get_srclocs_sorted();
        let span_of = |number: u32| spans.get(number as usize).copied().unwrap_or(function.span);
        object.sections.push(listing::Section {
            name: function.name.to_string(),
            start: 0,
            length: places.last().map_or(0, |last| last.end as usize),
            spans: [(0, function.span)]
                .into_iter()
                .chain(
                    places
                        .iter()
                        .map(|place| (place.start as usize, span_of(place.loc.bits()))),
                )
                .collect(),
        });
        for (
            index,
            (
                wide::WideLoop {
                    bytes,
                    entry,
                    spans,
                    ..
                },
                start,
            ),
        ) in loops.into_iter().zip(loop_starts).enumerate()
        {
            let length = bytes.len() - entry;
            object.sections.push(listing::Section {
                name: format!("{}.wide{index}", function.name),
                start,
                length,
                spans,
            });
        }
    }
    Ok(object)
}
