//! The trace reader.
