//! The lower code generator.
