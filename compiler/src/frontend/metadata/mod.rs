//! The metadata reader.
