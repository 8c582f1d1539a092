//! Built libraries.
