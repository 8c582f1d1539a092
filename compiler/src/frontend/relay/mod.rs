//! The relay reader.
