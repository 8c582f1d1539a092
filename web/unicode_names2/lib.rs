//! The Python parser looks up `\N{NAME}` escapes here. The table of names would be an eighth of the site,
//! so in the browser such an escape is an error.

#[cfg(not(target_arch = "wasm32"))]
pub use names::character;

#[cfg(target_arch = "wasm32")]
pub fn character(_name: &str) -> Option<char> {
    None
}
