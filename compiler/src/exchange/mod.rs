//! What users carry in and out: NumPy's arrays, and share links.

pub mod link;
pub mod npz;
mod payload;
pub(crate) mod recording;
