//! The script reader.
