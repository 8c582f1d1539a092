//! The graph passes.
