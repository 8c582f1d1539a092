//! The pass checker and the reducer.
