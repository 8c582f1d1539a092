//! Dataflow patterns.
