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

use super::lir::Program;
use crate::source::{Host, Result, Span, unsupported};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct X86Options {
    /// Whether the processor has AVX2, FMA and BMI2. Without them the code needs SSE4.2.
    pub(crate) avx2: bool,
    /// Whether loop nests with 8-lane vectors go to the `wide` back end. It needs `avx2`.
    pub(crate) wide: bool,
    /// Whether to fill in [`Code::clif`] and [`Code::assembly`].
    pub(crate) listings: bool,
    /// Whether hosts call the context's `clock` around each kernel.
    pub(crate) profile: bool,
}

impl X86Options {
    pub(crate) const BASELINE: X86Options = X86Options { avx2: false, wide: false, listings: false, profile: false };
    pub(crate) const WIDE: X86Options = X86Options { avx2: true, wide: true, ..X86Options::BASELINE };
}

/// One line of a listing, and the source that it came from.
#[derive(Clone, Debug)]
pub(crate) struct Line {
    pub(crate) text: String,
    pub(crate) span: Span,
}

#[derive(Clone, Debug)]
pub(crate) struct Code {
    /// To be placed at a multiple of 64 bytes.
    pub(crate) bytes: Vec<u8>,
    /// Where the entry starts in `bytes`.
    pub(crate) entry: usize,
    pub(crate) clif: Vec<Line>,
    pub(crate) assembly: Vec<Line>,
}

pub(crate) fn compile(_program: &Program, _options: &X86Options, _host: &dyn Host) -> Result<Code> {
    unsupported!(Span::NONE, "code generation")
}
