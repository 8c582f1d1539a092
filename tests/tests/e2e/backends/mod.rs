//! Backends that plug in.
