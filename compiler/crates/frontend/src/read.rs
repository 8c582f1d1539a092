//! Recognises a file by its content and hands it to the front end for its language.

use std::cell::LazyCell;

use bytes::Bytes;

use super::paste::{self, Excerpt, Harness, Script};
use super::script::{self, Dialects, ParsedModule};
use super::{Candidate, Language, Program, ReadOptions, Reading, onnx, relay, trace};
use tirlab_ir::{Module, join};
use tirlab_schedule::Trace;
use tirlab_source::{Diagnostic, Result, SourceFile, Span, limits};

/// Reads TVMScript, Relay text or ONNX, alone or inside a script or a bug report.
pub fn read(name: &str, bytes: Bytes, options: &ReadOptions) -> Reading {
    if onnx::looks_like(&bytes) {
        return read_onnx(name, bytes, options);
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(limits::TEXT_BYTES + 1)]);
    if text.len().max(bytes.len()) > limits::TEXT_BYTES {
        let mut reading = Reading::empty(SourceFile::new(name, ""), Language::TvmScript);
        let message = format!(
            "the text is longer than the limit of {} MiB",
            limits::TEXT_BYTES >> 20
        );
        reading
            .diagnostics
            .push(Diagnostic::limit(Span::NONE, message));
        return reading;
    }
    // No program has a NUL, and searching a checkpoint for one would take long.
    if text.bytes().take(1 << 13).any(|byte| byte == 0) {
        let mut reading = Reading::empty(SourceFile::new(name, ""), Language::TvmScript);
        let error = Diagnostic::invalid(
            Span::NONE,
            "no program found: this is a binary file, but not an ONNX model",
        );
        reading.diagnostics.push(error.with_help(
            "export a model to ONNX; save text as UTF-8, or as UTF-16 with a byte order mark",
        ));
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
    let onnx::Imported {
        listing,
        module,
        tree,
    } = onnx::import(bytes, options.external, options.tree, &mut diagnostics);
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

/// A candidate, read as far as listing it needs.
enum Found {
    Relay,
    Module(Box<ParsedModule>),
    /// Python with syntax errors.
    Broken(Vec<Diagnostic>),
}

/// The Python of an excerpt, and what it does besides defining modules.
struct Surroundings {
    /// The script that holds the modules, if they are not Relay, and then any that stands apart from it.
    scripts: Vec<Script>,
    schedule: Result<Option<Trace>>,
}

fn read_text(text: &str, options: &ReadOptions, reading: &mut Reading) -> Result<()> {
    let mut chosen = None;
    for excerpt in paste::find(text) {
        let (found, surroundings) = candidates(text, &excerpt, options);
        let first = reading.candidates.len();
        for candidate in &found {
            let (name, span) = match candidate {
                Found::Module(parsed) => (&*parsed.name, parsed.span),
                Found::Relay => ("Relay", excerpt.span()),
                Found::Broken(_) => ("TVMScript", excerpt.span()),
            };
            let title = format!("{name} (line {})", reading.source.position(span.start).line);
            reading.candidates.push(Candidate { title, span });
        }
        if let Some(found) = options
            .candidate
            .checked_sub(first)
            .and_then(|index| found.into_iter().nth(index))
        {
            chosen = Some((excerpt, found, surroundings));
        }
    }
    let Some((excerpt, found, surroundings)) = chosen else {
        return Err(not_found(text, options, reading));
    };
    reading.language = excerpt.language;
    let module = match found {
        Found::Broken(errors) => {
            reading.diagnostics.extend(errors);
            None
        }
        Found::Relay => {
            let parsed = relay::parse(&excerpt.relay(text), options.tree, &mut reading.diagnostics);
            reading.tree = parsed.tree;
            parsed.module
        }
        Found::Module(parsed) => {
            let script = surroundings.scripts.first().filter(|_| options.tree);
            reading.tree = script
                .map(|script| script::syntax_tree(&script.syntax))
                .unwrap_or_default();
            reading.diagnostics.extend(parsed.diagnostics);
            Some(parsed.module)
        }
    };
    reading.program = module.map(|module| program(module, surroundings, reading));
    Ok(())
}

fn candidates(text: &str, excerpt: &Excerpt, options: &ReadOptions) -> (Vec<Found>, Surroundings) {
    let (mut found, mut modules, mut scripts) = (Vec::new(), Vec::new(), Vec::new());
    match (excerpt.language == Language::TvmScript).then(|| excerpt.script(text)) {
        None => found.push(Found::Relay),
        Some(Err(errors)) => {
            found.extend(paste::mentions_script(text).then_some(Found::Broken(errors)))
        }
        Some(Ok(script)) => {
            let standard = LazyCell::new(Dialects::default);
            modules = script::parse(
                &script.text,
                &script.syntax,
                options.dialects.unwrap_or_else(|| &standard),
            );
            scripts.push(script);
        }
    }
    scripts.extend(excerpt.harness(text));
    let mut schedule = scripts
        .iter()
        .find_map(|script| trace::read(&script.text, &script.syntax).transpose())
        .transpose();
    if let Ok(Some(trace)) = &mut schedule {
        // The functions that describe a tensor intrinsic belong to the schedule, not to a program.
        modules.retain_mut(|parsed| {
            let had_functions = parsed.module.functions().len() > 0;
            trace.find_intrinsics(&parsed.module);
            parsed.module.retain(|name, _| !trace.uses_function(name));
            !had_functions || parsed.module.functions().len() > 0 || parsed.diagnostics.has_errors()
        });
    }
    found.extend(modules.into_iter().map(Box::new).map(Found::Module));
    (found, Surroundings { scripts, schedule })
}

fn program(module: Module, surroundings: Surroundings, reading: &mut Reading) -> Program {
    let mut program = Program::new(module);
    let mut harness = Harness::default();
    for script in &surroundings.scripts {
        harness.read(script);
        program.backends.extend(super::backend::read(
            &script.syntax,
            &mut reading.diagnostics,
        ));
    }
    reading
        .diagnostics
        .extend(harness.warning(|span| reading.source.position(span.start).line));
    program.passes = Some(harness.passes).filter(|passes| !passes.is_empty());
    program.schedule = reading.diagnostics.recover(surroundings.schedule).flatten();
    program
}

fn not_found(text: &str, options: &ReadOptions, reading: &Reading) -> Diagnostic {
    let (number, count) = (
        options.candidate.saturating_add(1),
        reading.candidates.len(),
    );
    if count == 0 {
        return paste::no_program(text);
    }
    let titles = join(
        reading
            .candidates
            .iter()
            .take(20)
            .map(|candidate| &candidate.title),
    );
    Diagnostic::invalid(
        Span::NONE,
        format!("there is no program number {number}: the text holds {count}"),
    )
    .with_help(format!("they are {titles}"))
}
