//! Recognises a file by its content and hands it to the front end for its language.

use bytes::Bytes;

use super::{
    Candidate, Language, Program, ReadOptions, Reading, database, decode, notebook_script, onnx,
    paste, text,
};
use tirlab_source::{Diagnostic, SourceFile, Span, limits};

/// Reads TVMScript, Relay text or ONNX, alone or inside a script or a bug report.
pub fn read(name: &str, bytes: Bytes, options: &ReadOptions) -> Reading {
    if onnx::looks_like(&bytes) {
        return read_onnx(name, bytes, options);
    }
    let refused = |error: Diagnostic| Reading {
        diagnostics: error.into(),
        ..Reading::empty(SourceFile::new(name, ""), Language::TvmScript)
    };
    let given = decode(&bytes[..bytes.len().min(limits::TEXT_BYTES + 1)]);
    if given.as_deref().map_or(0, str::len).max(bytes.len()) > limits::TEXT_BYTES {
        let message = format!(
            "the text is longer than the limit of {} MiB",
            limits::TEXT_BYTES >> 20
        );
        return refused(Diagnostic::limit(Span::NONE, message));
    }
    let Some(given) = given else {
        let error = Diagnostic::invalid(
            Span::NONE,
            "no program found: this is a binary file, but not an ONNX model",
        );
        return refused(error.with_help(
            "export a model to ONNX; save text as UTF-8, or as UTF-16 with a byte order mark",
        ));
    };
    if database::is_database(&given) {
        return database::read(name, &given, options);
    }
    let script = notebook_script(&given);
    let source = SourceFile::new(name, paste::clean(script.as_deref().unwrap_or(&given)));
    let mut reading = Reading::empty(source.clone(), Language::TvmScript);
    if let Err(error) = text::read(source.text(), options, &mut reading) {
        reading.diagnostics.push(error);
    }
    reading
}

fn read_onnx(name: &str, bytes: Bytes, options: &ReadOptions) -> Reading {
    let mut diagnostics = Default::default();
    let onnx::Imported {
        listing,
        module,
        tree,
    } = onnx::import(bytes, options, &mut diagnostics);
    let candidates = vec![Candidate {
        title: "ONNX model".to_owned(),
        span: Span::new(0..listing.len()),
    }];
    let empty = Reading::empty(SourceFile::new(name, listing), Language::Onnx);
    Reading {
        candidates,
        program: module.map(Program::new),
        tree,
        diagnostics,
        ..empty
    }
}
