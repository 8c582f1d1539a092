//! Recognises a file by its content and hands it to the front end for its language.

use bytes::Bytes;

use super::paste::{self, Excerpt, Harness, Script};
use super::pending::script::{self, Dialects, ParsedModule};
use super::{Candidate, Language, Program, ReadOptions, Reading, onnx, relay};
use crate::source::{Diagnostic, Result, SourceFile, Span, limits};

/// Reads TVMScript, Relay text or ONNX, alone or inside a script or a bug report.
pub fn read(name: &str, bytes: Bytes, options: &ReadOptions) -> Reading {
    if onnx::looks_like(&bytes) {
        return read_onnx(name, bytes, options);
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(limits::TEXT_BYTES + 1)]);
    if text.len().max(bytes.len()) > limits::TEXT_BYTES {
        let mut reading = Reading::empty(SourceFile::new(name, ""), Language::TvmScript);
        let message = format!("the text is longer than the limit of {} MiB", limits::TEXT_BYTES >> 20);
        reading.diagnostics.push(Diagnostic::limit(Span::NONE, message));
        return reading;
    }
    let source = SourceFile::new(name, text);
    let mut reading = Reading::empty(source.clone(), Language::TvmScript);
    if let Err(error) = read_text(source.text(), options, &mut reading) {
        reading.diagnostics.push(error);
    }
    reading
}

fn read_onnx(name: &str, bytes: Bytes, options: &ReadOptions) -> Reading {
    let mut diagnostics = Default::default();
    let onnx::Imported { listing, module, tree } =
        onnx::import(bytes, options.external, options.tree, &mut diagnostics);
    let candidates = vec![Candidate { title: "ONNX model".to_owned(), span: Span::new(0..listing.len()) }];
    let empty = Reading::empty(SourceFile::new(name, listing), Language::Onnx);
    Reading { candidates, program: module.map(Program::new), tree, diagnostics, ..empty }
}

/// What is known of a candidate before it is chosen.
enum Found {
    Relay,
    Module(ParsedModule),
    /// Python with a syntax error.
    Broken(Diagnostic),
}

fn read_text(text: &str, options: &ReadOptions, reading: &mut Reading) -> Result<()> {
    let standard = std::cell::LazyCell::new(Dialects::default);
    let mut chosen = None;
    for excerpt in paste::find(text) {
        let (mut found, mut script) = (Vec::new(), None);
        match excerpt.language {
            Language::Relay => found.push(("Relay".to_owned(), excerpt.span(), Found::Relay)),
            _ => match excerpt.script(text) {
                Ok(parsed) => {
                    let modules =
                        script::parse(&parsed.text, &parsed.syntax, options.dialects.unwrap_or_else(|| &standard));
                    found.extend(
                        modules.into_iter().map(|module| (module.name.to_string(), module.span, Found::Module(module))),
                    );
                    script = Some(parsed);
                }
                Err(error) if paste::mentions_script(text) => {
                    found.push(("TVMScript".to_owned(), excerpt.span(), Found::Broken(error)))
                }
                Err(_) => {}
            },
        }
        let first = reading.candidates.len();
        for (name, span, _) in &found {
            let title = format!("{name} (line {})", reading.source.position(span.start).line);
            reading.candidates.push(Candidate { title, span: *span });
        }
        if let Some((.., found)) = options.candidate.checked_sub(first).and_then(|index| found.into_iter().nth(index)) {
            chosen = Some((excerpt, script, found));
        }
    }
    match (chosen, reading.candidates.len()) {
        (Some((excerpt, script, found)), _) => read_chosen(text, &excerpt, script, found, options, reading),
        (None, 0) => Err(paste::no_program(text)),
        (None, count) => {
            let titles = reading.candidates.iter().take(20).map(|candidate| &candidate.title);
            let message =
                format!("there is no program number {}: the text holds {count}", options.candidate.saturating_add(1));
            Err(Diagnostic::invalid(Span::NONE, message).with_help(format!("they are {}", crate::ir::join(titles))))
        }
    }
}

fn read_chosen(
    text: &str,
    excerpt: &Excerpt,
    script: Option<Script>,
    found: Found,
    options: &ReadOptions,
    reading: &mut Reading,
) -> Result<()> {
    reading.language = excerpt.language;
    let module = match found {
        Found::Broken(error) => return Err(error),
        Found::Relay => {
            let parsed = relay::parse(&excerpt.relay(text), options.tree, &mut reading.diagnostics);
            reading.tree = parsed.tree;
            parsed.module
        }
        Found::Module(parsed) => {
            reading.tree =
                script.iter().filter(|_| options.tree).flat_map(|script| script::syntax_tree(&script.syntax)).collect();
            reading.diagnostics.extend(parsed.diagnostics);
            Some(parsed.module)
        }
    };
    let Some(mut program) = module.map(Program::new) else { return Ok(()) };
    let mut harness = Harness::default();
    for script in script.into_iter().chain(excerpt.harness(text)) {
        harness.read(&script);
    }
    reading.diagnostics.extend(harness.warning(|span| reading.source.position(span.start).line));
    program.passes = Some(harness.passes).filter(|passes| !passes.is_empty());
    reading.program = Some(program);
    Ok(())
}
