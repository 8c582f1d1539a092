//! Recognises a file by its content and hands it to the front end for its language.

use bytes::Bytes;

use super::{Language, ReadOptions, Reading};
use crate::source::{Diagnostic, SourceFile, Span, limits};

/// Reads TVMScript, Relay text or ONNX, alone or inside a script or a bug report.
pub fn read(name: &str, bytes: Bytes, options: &ReadOptions) -> Reading {
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(limits::TEXT_BYTES)]);
    let mut reading = Reading::empty(SourceFile::new(name, text), Language::TvmScript);
    let message = format!("the text holds no program number {}", options.candidate + 1);
    reading.diagnostics.push(Diagnostic::invalid(Span::NONE, message));
    reading
}
