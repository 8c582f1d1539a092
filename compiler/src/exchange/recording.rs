//! What tirlab's recorder adds to a `DumpIR` folder: a mark on each program's first stage, and constants that are
//! stored once.
//!
//! A stage has its metadata, with `@constant:HASH` in place of each long base64 string. That string is in the file
//! `constants/HASH.b64`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use tirlab_source::{Diagnostic, Result, Span, limits};

const MARK: &str = "# tirlab trace v";
const PLACEHOLDER: &str = "@constant:";
const HASH_DIGITS: usize = 16;

const METADATA_START: &str = "metadata = tvm.ir.load_json(\"\"\"";
const METADATA_END: &str = "\"\"\")";

/// The base64 text of each constant, by its hash.
pub(crate) type Constants = BTreeMap<String, Arc<str>>;

/// Whether the stage is the input of another program. Fails for a version that is not known.
pub(crate) fn starts_a_program(text: &str) -> Result<bool> {
    let first_line = text.lines().next().unwrap_or_default();
    match first_line.trim_end().strip_prefix(MARK) {
        None => Ok(false),
        Some("1: input") => Ok(true),
        Some(rest) => {
            let version = rest.split(':').next().unwrap_or(rest).escape_debug();
            let what = format!("version {version} of the trace format");
            Err(Diagnostic::unsupported(Span::NONE, what).with_help("a newer tirlab recorded it"))
        }
    }
}

/// The hash in the name of a constant's file. A browser tells only the last part of a path.
pub(crate) fn hash_in_path(path: &str) -> Option<&str> {
    let hash = path.rsplit(['/', '\\']).next()?.strip_suffix(".b64")?;
    is_hash(hash).then_some(hash)
}

fn is_hash(text: &str) -> bool {
    text.len() == HASH_DIGITS && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Each placeholder's place, and its hash.
fn placeholders(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices(PLACEHOLDER).filter_map(|(start, _)| {
        let end = start + PLACEHOLDER.len() + HASH_DIGITS;
        let hash = text.get(end - HASH_DIGITS..end)?;
        is_hash(hash).then_some((start..end, hash))
    })
}

/// The text as TVM printed it. If a constant is missing, the metadata is blanked, as though it had been omitted.
pub(crate) fn with_constants<'t>(text: &'t str, constants: &Constants) -> Cow<'t, str> {
    let (mut whole, mut copied) = (String::new(), 0);
    for (place, hash) in placeholders(text) {
        let constant = constants.get(hash);
        let fits = |constant: &&Arc<str>| whole.len() + constant.len() <= limits::TEXT_BYTES;
        let Some(constant) = constant.filter(fits) else {
            return with_blank_metadata(text).into();
        };
        whole += &text[copied..place.start];
        whole += constant.trim();
        copied = place.end;
    }
    match copied {
        0 => text.into(),
        _ => (whole + &text[copied..]).into(),
    }
}

/// The place in `text` of a span in `whole`, which is that text with its constants. The code follows the metadata.
pub(crate) fn span_in_stage(span: Span, text: &str, whole_length: usize) -> Span {
    let growth = whole_length as i64 - text.len() as i64;
    let code_start = placeholders(text).last().map_or(0, |(place, _)| place.end);
    let [start, end] = [span.start, span.end].map(|offset| i64::from(offset) - growth);
    if span == Span::NONE || start < code_start as i64 {
        return Span::NONE;
    }
    Span::new(start as usize..end as usize)
}

fn metadata(text: &str) -> Option<Range<usize>> {
    let start = text.find(METADATA_START)?;
    let inside = start + METADATA_START.len();
    Some(start..inside + text[inside..].find(METADATA_END)? + METADATA_END.len())
}

/// The text with spaces in place of its metadata, so that every offset stays as it is.
fn with_blank_metadata(text: &str) -> String {
    let Some(range) = metadata(text) else {
        return text.to_owned();
    };
    let blank = |byte: u8| if byte == b'\n' { '\n' } else { ' ' };
    let blanks: String = text[range.clone()].bytes().map(blank).collect();
    [&text[..range.start], &blanks, &text[range.end..]].concat()
}

/// `None` if the text has no metadata.
pub(crate) fn without_metadata(text: &str) -> Option<String> {
    let range = metadata(text)?;
    Some([&text[..range.start], &text[range.end..]].concat())
}
