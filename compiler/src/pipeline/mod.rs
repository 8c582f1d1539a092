//! The one pipeline and its record.
