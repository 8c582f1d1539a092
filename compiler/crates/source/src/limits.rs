//! The sizes past which tirlab refuses. `docs/limits.md` gives the reason for each.

/// Bytes of program text, constants included.
pub const TEXT_BYTES: usize = 512 << 20;

/// Levels of nested statements, or of nested brackets, in a source text.
pub const NESTING: usize = 100;

/// Levels of one expression tree. `a + b + c + …` is as deep as it is long.
pub const EXPRESSION_DEPTH: usize = 1_000;

/// Nodes of one expression, with shared parts counted each time that they are used.
pub const EXPRESSION_NODES: usize = 1_000_000;

/// Dimensions of a tensor.
pub const RANK: usize = 64;

/// Statements that unrolling one loop nest may make. A longer loop stays rolled.
pub const UNROLLED_STATEMENTS: usize = 4_096;

/// Levels of macros that expand inside macros.
pub const MACRO_DEPTH: usize = 32;

/// Steps of Python evaluation while parsing, on top of a fixed allowance for each byte of text.
pub const EVALUATION_STEPS: usize = 2_000_000;

/// Elements that a script's arrays may compute while parsing. Those that no program needs are not computed.
pub const ARRAY_ELEMENTS: usize = 1 << 25;

/// Programs that one text may offer.
pub const PROGRAMS: usize = 1_000;

/// Levels of calls in a running program.
pub const CALL_DEPTH: usize = 200;

/// Bytes that a running program may hold, unless `--max-memory` says otherwise.
pub const DEFAULT_MEMORY_BYTES: u64 = if cfg!(target_pointer_width = "64") {
    8 << 30
} else {
    1 << 30
};

/// Bytes that a share link may inflate to.
pub const LINK_BYTES: usize = 16 << 20;

/// Bytes that the files in a link may take, once the lines that they share have been copied into each.
pub const LINK_FILES_BYTES: usize = 256 << 20;

/// Bytes that a shared file may inflate to.
pub const SHARED_FILE_BYTES: usize = (DEFAULT_MEMORY_BYTES / 4) as usize;

/// Errors, and also warnings, that are reported for one program.
pub const DIAGNOSTICS: usize = 100;
