//! Cutting one function out of a module's text, and showing how two texts differ.

use std::ops::Range;
use std::time::Duration;

use similar::TextDiff;

/// A function's name, and its lines with their decorators.
pub(super) fn functions(text: &str) -> Vec<(&str, Range<usize>)> {
    let mut found: Vec<(&str, Range<usize>)> = Vec::new();
    // The indentation of the function that is open, and where the decorators of the next one start.
    let (mut margin, mut decorators) = (None, None);
    let mut end = 0;
    for line in text.split_inclusive('\n') {
        let (start, code) = (end, line.trim_start());
        end += line.len();
        let indent = line.len() - code.len();
        let is_inside = |margin: usize| code.is_empty() || indent > margin || code.starts_with(')');
        if margin.is_some_and(is_inside) {
            if let Some((_, lines)) = found.last_mut() {
                lines.end = end;
            }
            continue;
        }
        margin = None;
        if code.starts_with('@') {
            decorators.get_or_insert(start);
            continue;
        }
        let start = decorators.take().unwrap_or(start);
        if let Some(rest) = code.strip_prefix("def ") {
            let name = rest.split(['(', '[']).next().unwrap_or(rest).trim();
            found.push((name, start..end));
            margin = Some(indent);
        }
    }
    found
}

fn function<'t>(text: &'t str, name: &str) -> Option<&'t str> {
    let mut functions = functions(text).into_iter();
    let (_, lines) = functions.find(|(found, _)| *found == name)?;
    Some(&text[lines])
}

/// The module with only the functions that `keeps` accepts.
pub(super) fn retain_functions(text: &str, keeps: impl Fn(&str) -> bool) -> String {
    let (mut kept, mut copied) = (String::new(), 0);
    for (name, lines) in functions(text) {
        if !keeps(name) {
            kept += &text[copied..lines.start];
            copied = lines.end;
        }
    }
    kept + &text[copied..]
}

/// A unified diff of two texts, each with its title. It is empty if they are the same.
pub(super) fn unified_diff([before, after]: [(&str, &str); 2]) -> String {
    let [old, new] = [before.1, after.1].map(|text| match text.trim_end() {
        "" => String::new(),
        text => format!("{text}\n"),
    });
    let mut config = TextDiff::configure();
    // A browser has no clock that the library could read.
    if cfg!(not(target_family = "wasm")) {
        config.timeout(Duration::from_secs(2));
    }
    let diff = config.diff_lines(&old, &new);
    diff.unified_diff().header(before.0, after.0).to_string()
}

/// The diff of one function if that has changed, and else of the whole texts.
pub(super) fn diff_of_function(texts: [(&str, &str); 2], name: Option<&str>) -> String {
    let [before, after] = texts;
    if let Some(name) = name
        && let Some(new) = function(after.1, name)
    {
        let old = function(before.1, name).unwrap_or_default();
        if old.trim_end() != new.trim_end() {
            return unified_diff([(before.0, old), (after.0, new)]);
        }
    }
    unified_diff(texts)
}
