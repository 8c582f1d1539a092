//! What a link or a shared file holds, before compression.
//!
//! Version 1 is JSON: `source`, `options` and `view`. Version 2 is one line of JSON, and then the bytes of the
//! binary files. Its texts are runs of a shared table of lines, since the stages of a dump are near copies of each
//! other and lie too far apart for zlib to notice.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use tirlab_source::{Diagnostic, Result, Span};

use super::link::{Link, SharedFile, SharedVerdict};
use crate::pipeline::Options;

pub(super) const NEWEST_VERSION: u32 = 2;

/// How far back zlib looks for a repeat. A shorter text gains nothing from the table of lines.
const ZLIB_WINDOW: usize = 32 << 10;

/// The options that every reader of version 1 knows. It would drop any other without a word.
const OPTIONS_OF_VERSION_1: [&str; 9] = [
    "target",
    "entry",
    "program",
    "passes",
    "no_auto_schedule",
    "no_schedule",
    "random_constants",
    "dims",
    "seed",
];

#[derive(Serialize, Deserialize)]
struct Version1 {
    source: String,
    #[serde(default)]
    options: Options,
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    view: serde_json::Value,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Version2 {
    /// Each distinct line, with its line break.
    lines: Vec<String>,
    source: Option<Contents>,
    files: Vec<(String, Contents)>,
    inputs: Option<Contents>,
    options: Options,
    view: serde_json::Value,
    verdict: Option<SharedVerdict>,
    left_out: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Contents {
    /// Runs of the table, each as its first line and its length.
    Lines(Vec<(usize, usize)>),
    /// A start and a length in the bytes after the JSON.
    Bytes(usize, usize),
}

/// The payload, in the oldest version that holds the link well, so that older playgrounds open it too.
pub(super) fn write(link: &Link) -> Result<(u32, Vec<u8>)> {
    let failed = |error| Diagnostic::bug(Span::NONE, format!("cannot make a link: {error}"));
    let (options, view) = (link.options.clone(), link.view.clone());
    let chosen = serde_json::to_value(&options).map_err(failed)?;
    let mut chosen = chosen.as_object().into_iter().flat_map(|all| all.keys());
    let is_plain = link.files.is_empty()
        && link.inputs.is_none()
        && link.verdict.is_none()
        && link.left_out.is_empty()
        && link.source.len() <= ZLIB_WINDOW
        && chosen.all(|key| OPTIONS_OF_VERSION_1.contains(&key.as_str()));
    if is_plain {
        let source = link.source.clone();
        let json = serde_json::to_vec(&Version1 {
            source,
            options,
            view,
        });
        return Ok((1, json.map_err(failed)?));
    }
    let mut packer = Packer::default();
    let source = Some(packer.add(link.source.as_bytes()));
    let files = link.files.iter();
    let files = files.map(|file| (file.name.clone(), packer.add(&file.bytes)));
    let header = Version2 {
        source,
        files: files.collect(),
        inputs: link.inputs.as_ref().map(|bytes| packer.add(bytes)),
        lines: packer.lines.into_iter().map(str::to_owned).collect(),
        options,
        view,
        verdict: link.verdict.clone(),
        left_out: link.left_out.clone(),
    };
    let mut payload = serde_json::to_vec(&header).map_err(failed)?;
    payload.push(b'\n');
    payload.append(&mut packer.bytes);
    Ok((2, payload))
}

#[derive(Default)]
struct Packer<'a> {
    lines: IndexSet<&'a str>,
    bytes: Vec<u8>,
}

impl<'a> Packer<'a> {
    fn add(&mut self, contents: &'a [u8]) -> Contents {
        // JSON spends six bytes on a NUL, and weights that are all zero are valid UTF-8.
        let (Ok(text), false) = (str::from_utf8(contents), contents.contains(&0)) else {
            let start = self.bytes.len();
            self.bytes.extend_from_slice(contents);
            return Contents::Bytes(start, contents.len());
        };
        let mut runs: Vec<(usize, usize)> = Vec::new();
        for line in text.split_inclusive('\n') {
            let (number, _) = self.lines.insert_full(line);
            match runs.last_mut() {
                Some((first, length)) if *first + *length == number => *length += 1,
                _ => runs.push((number, 1)),
            }
        }
        Contents::Lines(runs)
    }
}

/// `None` if the payload is damaged. Fails if its files would take more than `limit` bytes.
pub(super) fn read(version: u32, payload: &[u8], limit: usize) -> Result<Option<Link>> {
    if version == 1 {
        let link = |found: Version1| {
            let mut link = Link::new(found.source, found.options);
            link.view = found.view;
            link
        };
        return Ok(serde_json::from_slice(payload).ok().map(link));
    }
    let mut parts = payload.splitn(2, |byte| *byte == b'\n');
    let header = parts.next().map(serde_json::from_slice::<Version2>);
    let (Some(Ok(header)), Some(bytes)) = (header, parts.next()) else {
        return Ok(None);
    };
    let mut unpacker = Unpacker {
        lines: &header.lines,
        bytes,
        taken: 0,
        limit,
    };
    let link = unpacker.link(&header);
    if unpacker.taken > limit {
        return Err(past_limit(limit));
    }
    Ok(link)
}

pub(super) fn past_limit(limit: usize) -> Diagnostic {
    let message = format!("it inflates past the limit of {} MiB", limit >> 20);
    Diagnostic::limit(
        Span::NONE,
        format!("cannot open what was shared: {message}"),
    )
}

struct Unpacker<'a> {
    lines: &'a [String],
    bytes: &'a [u8],
    taken: usize,
    limit: usize,
}

impl Unpacker<'_> {
    fn link(&mut self, header: &Version2) -> Option<Link> {
        let mut link = Link::new("", header.options.clone());
        if let Some(source) = &header.source {
            link.source = String::from_utf8(self.contents(source)?).ok()?;
        }
        for (name, contents) in &header.files {
            let (name, bytes) = (name.clone(), self.contents(contents)?);
            link.files.push(SharedFile { name, bytes });
        }
        if let Some(inputs) = &header.inputs {
            link.inputs = Some(self.contents(inputs)?);
        }
        link.view = header.view.clone();
        link.verdict = header.verdict.clone();
        link.left_out = header.left_out.clone();
        Some(link)
    }

    fn contents(&mut self, contents: &Contents) -> Option<Vec<u8>> {
        let mut unpacked = Vec::new();
        let (lines, bytes) = (self.lines, self.bytes);
        let mut take = |piece: &[u8]| {
            // An empty line costs time too.
            self.taken = self.taken.saturating_add(piece.len().max(1));
            (self.taken <= self.limit).then(|| unpacked.extend_from_slice(piece))
        };
        match contents {
            Contents::Bytes(start, length) => take(bytes.get(*start..)?.get(..*length)?)?,
            Contents::Lines(runs) => {
                for (first, length) in runs {
                    for line in lines.get(*first..)?.get(..*length)? {
                        take(line.as_bytes())?;
                    }
                }
            }
        }
        Some(unpacked)
    }
}
