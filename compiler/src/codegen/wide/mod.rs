//! The wide code generator.
