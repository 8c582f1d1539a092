//! The passes that lower TIR.
