//! Schedule primitives.
