//! x86-64 and 64-bit Arm code through Cranelift. It does no I/O, so listings are also made in the browser.
//!
//! The result is one block of position-independent code with no relocations. Its entry follows the C calling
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
//!     const _Atomic bool *cancelled; /* only in code that can be cancelled */
//!     /* the runtime's own fields */
//! };
//! ```
//!
//! `parallel` gives each task the context of the thread that runs it.

mod cancellation;
mod control;
mod link;
mod listing;
mod masked;
mod narrow;
mod ops;

pub use link::PAGE_BYTES;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::ExternalName;
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CompiledCode, Context, FinalizedRelocTarget};

use self::listing::Section;
use crate::lir::{Function, Program};
use crate::{InstructionSet, Line};
use tirlab_source::{Diagnostic, Host, Result, Span, parallel_map};

/// The namespaces of the names that Cranelift's code refers to: the program's functions, and the
/// function's own wide nests.
const FUNCTIONS: u32 = 0;
const WIDE_LOOPS: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    pub instruction_set: InstructionSet,
    /// Whether loop nests with vectors go to the `wide` generator. It needs AVX2.
    pub wide: bool,
    /// Whether to fill in [`Code::clif`] and [`Code::assembly`].
    pub listings: bool,
    /// Whether hosts call the context's `clock` around each kernel.
    pub profile: bool,
    /// Whether long work reads the context's `cancelled`, and returns nonzero once that is set.
    pub cancellable: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Code {
    /// To be placed at a multiple of [`PAGE_BYTES`].
    pub bytes: Vec<u8>,
    /// Where the entry starts in `bytes`.
    pub entry: usize,
    pub clif: Vec<Line>,
    pub assembly: Vec<Line>,
    /// For each loop with vectors that `wide` declined, the reason.
    pub remarks: Vec<Line>,
}

/// One function's code, followed by that of its wide nests.
#[derive(Default)]
struct Object {
    bytes: Vec<u8>,
    references: Vec<Reference>,
    sections: Vec<Section>,
    clif: Vec<Line>,
    remarks: Vec<Line>,
}

/// An address to be filled in at `at`: that of `offset` bytes into `function`, or into this object.
struct Reference {
    kind: Reloc,
    at: usize,
    function: Option<usize>,
    offset: i64,
}

pub fn compile(program: &Program, options: &Options, host: &dyn Host) -> Result<Code> {
    let isa = target(options.instruction_set).map_err(|error| {
        Diagnostic::bug(Span::NONE, format!("cannot set up Cranelift: {error}"))
    })?;
    let objects = parallel_map(host, &program.functions, |function| {
        compile_function(program, function, &*isa, options)
    });
    let objects = objects.into_iter().collect::<Result<Vec<_>>>()?;
    let mut code = Code::default();
    let starts: Vec<usize> = objects
        .iter()
        .map(|object| link::append(&mut code.bytes, &object.bytes))
        .collect();
    let mut sections = Vec::new();
    for (object, &start) in objects.into_iter().zip(&starts) {
        for reference in &object.references {
            let base = reference
                .function
                .map_or(start, |function| starts[function]);
            let target = base as i64 + reference.offset;
            link::patch(
                &mut code.bytes,
                reference.kind,
                start + reference.at,
                target,
            )?;
        }
        sections.extend(object.sections.into_iter().map(|section| Section {
            start: start + section.start,
            ..section
        }));
        code.clif.extend(object.clif);
        code.remarks.extend(object.remarks);
    }
    code.entry = starts[program.entry.index()];
    code.assembly = listing::assembly(
        options.instruction_set.architecture(),
        &code.bytes,
        &sections,
    );
    Ok(code)
}

fn target(instruction_set: InstructionSet) -> Result<OwnedTargetIsa, Box<dyn std::error::Error>> {
    let mut flags = settings::builder();
    // Lowering has already shared, folded and hoisted. Cranelift's optimiser would only add compile time, and it
    // moves loads in ways that spill accumulators.
    flags.set("opt_level", "none")?;
    flags.set("enable_verifier", &cfg!(debug_assertions).to_string())?;
    flags.set("unwind_info", "false")?;
    flags.set("enable_probestack", "true")?;
    flags.set("probestack_strategy", "inline")?;
    // Calls between generated code and its runtime pass only registers, which Linux and macOS assign alike.
    let (triple, extensions): (&str, &[&str]) = match instruction_set {
        InstructionSet::Sse42 => ("x86_64-unknown-linux-gnu", &["nehalem"]),
        InstructionSet::Avx2 | InstructionSet::Avx512 | InstructionSet::Avx512Vnni => (
            "x86_64-unknown-linux-gnu",
            &[
                "nehalem",
                "has_avx",
                "has_avx2",
                "has_fma",
                "has_bmi1",
                "has_bmi2",
                "has_lzcnt",
            ],
        ),
        InstructionSet::Neon => ("aarch64-unknown-linux-gnu", &[]),
    };
    let mut isa = isa::lookup_by_name(triple)?;
    for extension in extensions {
        isa.enable(extension)?;
    }
    Ok(isa.finish(settings::Flags::new(flags))?)
}

fn compile_function(
    program: &Program,
    function: &Function,
    isa: &dyn TargetIsa,
    options: &Options,
) -> Result<Object> {
    let bug = |what: String| {
        Diagnostic::bug(
            function.span,
            format!("cannot compile `{}`: {what}", function.name),
        )
    };
    let control::Translated {
        clif,
        spans,
        loops,
        remarks,
    } = control::translate(program, function, isa, options)?;
    let mut object = Object {
        remarks,
        ..Object::default()
    };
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
        .map(|found| link::append(&mut object.bytes, &found.bytes) + found.entry)
        .collect();
    for relocation in compiled.buffer.relocs() {
        let FinalizedRelocTarget::ExternalName(ExternalName::User(name)) = &relocation.target
        else {
            return Err(bug(format!("it needs {:?}", relocation.target)));
        };
        let index = names[*name].index as usize;
        let (function, offset) = match names[*name].namespace {
            FUNCTIONS => (Some(index), 0),
            _ => (None, loop_starts[index] as i64),
        };
        object.references.push(Reference {
            kind: relocation.kind,
            at: relocation.offset as usize,
            function,
            offset: offset + relocation.addend,
        });
    }
    if options.listings {
        object
            .sections
            .push(own_section(function, compiled, &spans));
        for (index, (nest, start)) in loops.into_iter().zip(loop_starts).enumerate() {
            object.sections.push(Section {
                name: format!("{}.wide{index}", function.name),
                origin: function.origin.clone(),
                start,
                length: nest.bytes.len() - nest.entry,
                spans: nest.spans,
            });
        }
    }
    Ok(object)
}

/// The part of `function` that Cranelift compiled. Each source location is an index into `spans`.
fn own_section(function: &Function, compiled: &CompiledCode, spans: &[Span]) -> Section {
    let places = compiled.buffer.get_srclocs_sorted();
    let span_of = |number: u32| spans.get(number as usize).copied().unwrap_or(function.span);
    let located = places
        .iter()
        .map(|place| (place.start as usize, span_of(place.loc.bits())));
    Section {
        name: function.name.to_string(),
        origin: function.origin.clone(),
        start: 0,
        length: places.last().map_or(0, |last| last.end as usize),
        spans: [(0, function.span)].into_iter().chain(located).collect(),
    }
}
