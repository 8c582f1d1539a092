//! The partition passes.
