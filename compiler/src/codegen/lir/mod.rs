//! The lir code generator.
