//! Relay's operators, each written as an expansion into Relax.
