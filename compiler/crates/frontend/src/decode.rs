//! Turns the bytes of a file into text.

use std::borrow::Cow;

use super::onnx;

/// How far into a file a NUL is looked for. Searching all of a checkpoint would take long.
const SNIFFED_BYTES: usize = 8 << 10;

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark. `None` for a model or another binary file.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    if onnx::looks_like(bytes) {
        return None;
    }
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // No program has a NUL.
    if text.bytes().take(SNIFFED_BYTES).any(|byte| byte == 0) {
        return None;
    }
    Some(text)
}
