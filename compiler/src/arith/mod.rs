//! Integer reasoning: bounds, proofs and simplification.
