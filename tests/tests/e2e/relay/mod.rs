//! Relay text.
