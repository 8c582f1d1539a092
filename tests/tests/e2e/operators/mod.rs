//! Operators and their types.
