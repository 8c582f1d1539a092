//! Schedule primitives and traces.
