//! Share links: `BASE#v1.DATA`, where `DATA` is JSON, compressed by zlib, in URL-safe base64.
//!
//! The program travels in the fragment, which a browser never sends to a server.

use std::io::{Read, Write};

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use serde::{Deserialize, Serialize};

use crate::pipeline::Options;
use tirlab_source::{Diagnostic, Result, Span, limits};

const VERSION: u32 = 1;

/// Firefox opens no address longer than 1 MiB.
const FRAGMENT_BYTES: usize = 1_000_000;

/// What a link restores.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Link {
    pub source: String,
    #[serde(default)]
    pub options: Options,
    /// What the page was showing. Commands ignore it.
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub view: serde_json::Value,
}

impl Link {
    pub fn new(source: impl Into<String>, options: Options) -> Link {
        Link {
            source: source.into(),
            options,
            view: serde_json::Value::Null,
        }
    }

    /// The part of the address after `#`.
    pub fn to_fragment(&self) -> Result<String> {
        let failed = |error: std::io::Error| {
            Diagnostic::bug(Span::NONE, format!("cannot make a link: {error}"))
        };
        let too_large = || {
            Diagnostic::limit(Span::NONE, "the program is too large for a link")
                .with_help("share it as a file")
        };
        let json = serde_json::to_vec(self).map_err(|error| failed(error.into()))?;
        if json.len() > limits::LINK_BYTES {
            return Err(too_large());
        }
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::best());
        let compressed = encoder
            .write_all(&json)
            .and_then(|()| encoder.finish())
            .map_err(failed)?;
        let fragment = format!("v{VERSION}.{}", URL_SAFE_NO_PAD.encode(compressed));
        if fragment.len() > FRAGMENT_BYTES {
            Err(too_large())
        } else {
            Ok(fragment)
        }
    }

    /// Whether `text` is meant as a link, be it sound or damaged.
    pub fn looks_like(text: &str) -> bool {
        let text = unwrapped(text);
        let is_address = ["http://", "https://", "file://", "#"]
            .iter()
            .any(|start| text.starts_with(start));
        is_address && split(text).is_some() && (!text.starts_with('#') || !text.contains(' '))
    }

    /// Opens a whole address, or its fragment alone.
    pub fn parse(text: &str) -> Result<Link> {
        let damaged = |cause: &dyn std::fmt::Display| {
            Diagnostic::invalid(Span::NONE, format!("the link is damaged: {cause}"))
                .with_help("chat and mail programs often cut long links short; ask for it again, or for a file")
        };
        let (version, data) =
            split(unwrapped(text)).ok_or_else(|| damaged(&"it holds no program"))?;
        if version != VERSION {
            return Err(Diagnostic::unsupported(
                Span::NONE,
                format!("version {version} of the link format"),
            )
            .with_help("a newer tirlab made this link"));
        }
        // Mail programs break long lines.
        let data: String = data.split_whitespace().collect();
        let compressed = URL_SAFE_NO_PAD
            .decode(data)
            .map_err(|error| damaged(&error))?;
        let mut json = Vec::new();
        ZlibDecoder::new(&compressed[..])
            .take(limits::LINK_BYTES as u64 + 1)
            .read_to_end(&mut json)
            .map_err(|error| damaged(&error))?;
        if json.len() > limits::LINK_BYTES {
            return Err(Diagnostic::limit(
                Span::NONE,
                format!(
                    "the link inflates past the limit of {} MiB",
                    limits::LINK_BYTES >> 20
                ),
            ));
        }
        serde_json::from_slice(&json).map_err(|error| damaged(&error))
    }
}

/// Without the brackets, quotes and punctuation of the sentence that it was copied from.
fn unwrapped(text: &str) -> &str {
    text.trim()
        .trim_start_matches(['<', '(', '"', '\''])
        .trim_end_matches(['>', ')', '"', '\'', '.', ','])
}

fn split(text: &str) -> Option<(u32, &str)> {
    let fragment = text.split_once('#').map_or(text, |(_, fragment)| fragment);
    let (version, data) = fragment.strip_prefix('v')?.split_once('.')?;
    Some((version.parse().ok()?, data))
}
