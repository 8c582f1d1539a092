//! The c code generator.
