//! The verifier.

pub fn verify(_module: &super::Module) -> crate::source::Diagnostics {
    crate::source::Diagnostics::default()
}
