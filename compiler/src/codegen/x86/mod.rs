//! The x86 code generator.
