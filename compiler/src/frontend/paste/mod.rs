//! The paste reader.
