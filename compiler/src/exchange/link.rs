//! Share links, `BASE#vN.DATA`, and the file that holds the same where a link would be too long.
//!
//! `DATA` is a payload, compressed by zlib, in URL-safe base64. It travels in the fragment, which a browser never
//! sends to a server.

use std::io::{Read, Write};

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tirlab_frontend::decode;
use tirlab_ir::Module;
use tirlab_ir::graph::{Atom, Binding, Constant, Type, Value, Var};
use tirlab_ir::print::{self, PrintOptions};
use tirlab_source::{Diagnostic, Result, Span, bail, limits, with_deep_stack};

use super::{payload, recording};
use crate::pipeline::{Compiler, Input, Options};

/// Firefox opens no address longer than 1 MiB.
const FRAGMENT_BYTES: usize = 1_000_000;

/// A print keeps the values of constants up to this size, such as shapes and scales.
const SMALL_ELEMENTS: usize = 8;

/// A shared file starts with this, its version and a line break.
const FILE_MARK: &str = "tirlab shared file v";

/// What a link restores.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Link {
    /// The program, or a log of TVM's stages. It is empty if there are `files`.
    pub source: String,
    /// What the user chose.
    pub options: Options,
    /// What the page was showing. Commands ignore it.
    pub view: serde_json::Value,
    /// An ONNX model with its external data, or the stages of a dump.
    pub files: Vec<SharedFile>,
    /// The inputs, as an `.npz` file.
    pub inputs: Option<Vec<u8>>,
    /// What the sender's check of the stages found.
    pub verdict: Option<SharedVerdict>,
    /// What the sender left out, in plain words, such as "the weights".
    pub left_out: Vec<String>,
}

/// One of the files in a link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedFile {
    /// Its name, or for external data the path by which the model names it. Nothing is ever written there.
    pub name: String,
    /// Its contents.
    pub bytes: Vec<u8>,
}

/// The result of a check, as links store it. A field keeps its name and meaning for ever.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SharedVerdict {
    /// The conclusion in plain words.
    pub summary: String,
    /// False if the check could say nothing.
    pub is_conclusive: bool,
    /// The stage to blame, if there is just one.
    pub first_bad: Option<String>,
    /// The stages that may be to blame, if there are several.
    pub suspects: Vec<String>,
    /// The first function to go wrong.
    pub function: Option<String>,
    /// The store that wrote the first wrong value.
    pub statement: Option<String>,
    /// Each stage, up to the one that failed.
    pub stages: Vec<SharedStage>,
}

/// What came of one stage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SharedStage {
    /// The stage's name.
    pub name: String,
    /// `reference`, `passed`, `skipped` or `failed`.
    pub outcome: String,
    /// Why it is a new reference, was skipped or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Link {
    /// A link to a text.
    pub fn new(source: impl Into<String>, options: Options) -> Link {
        Link {
            source: source.into(),
            options,
            ..Link::default()
        }
    }

    /// A link to a model or to a dump.
    pub fn of_files(files: Vec<SharedFile>, options: Options) -> Link {
        Link {
            files,
            options,
            ..Link::default()
        }
    }

    /// The ONNX model among the files, if there is one.
    pub fn model(&self) -> Option<&SharedFile> {
        let mut files = self.files.iter();
        files.find(|file| file.name.ends_with(".onnx"))
    }

    /// The file of external data that the model names by `path`.
    pub fn external_data(&self, path: &str) -> Result<Vec<u8>> {
        // A browser tells only the last part of a file's path.
        let names = [Some(path), path.rsplit('/').next()].into_iter().flatten();
        let mut found = names.filter_map(|name| self.files.iter().find(|file| file.name == name));
        match found.next() {
            Some(file) => Ok(file.bytes.clone()),
            None => bail!(Span::NONE, "the link lacks the model's weights, `{path}`"),
        }
    }

    /// The program as TVMScript, with the types of its large constants and not their values. A dump loses its metadata.
    ///
    /// Fails if it has errors, or no such constants.
    pub fn without_weights(&self, compiler: &Compiler) -> Result<Link> {
        let external = |path: &str| self.external_data(path);
        let input = match self.model() {
            Some(model) => Input::new(&model.name, &*model.bytes).with_external_data(&external),
            None if self.files.is_empty() => Input::new("", &*self.source),
            None => return self.stages_without_weights(),
        };
        let compilation = compiler.check(input, &self.options);
        let module = compilation.checked()?;
        let source = with_deep_stack(|| {
            print::script(&weights_named(module), &PrintOptions::default()).text
        });
        if !source.contains("metadata[") {
            bail!(Span::NONE, "the program has no weights to leave out");
        }
        let mut link = Link::new(source, self.options.clone());
        link.options.program = 0;
        link.view = self.view.clone();
        link.inputs = self.inputs.clone();
        link.left_out = [&self.left_out[..], &["the weights".to_owned()]].concat();
        Ok(link)
    }

    fn stages_without_weights(&self) -> Result<Link> {
        let mut link = self.clone();
        link.files
            .retain(|file| recording::hash_in_path(&file.name).is_none());
        for file in &mut link.files {
            if let Some(bare) =
                decode(&file.bytes).and_then(|text| recording::without_metadata(&text))
            {
                file.bytes = bare.into_bytes();
            }
        }
        if link.files == self.files {
            bail!(Span::NONE, "the dump has no weights to leave out");
        }
        link.left_out.push("the weights".to_owned());
        Ok(link)
    }

    /// The part of the address after `#`. Fails with a limit if it would be too long.
    pub fn to_fragment(&self) -> Result<String> {
        let too_large = || {
            Diagnostic::limit(Span::NONE, "this is too large for a link")
                .with_help("share it as a file, or leave out the weights or the inputs")
        };
        let (version, payload) = payload::write(self)?;
        if payload.len() > limits::LINK_BYTES || self.size() > limits::LINK_FILES_BYTES {
            return Err(too_large());
        }
        let compressed = compress(&payload, Compression::best())?;
        let fragment = format!("v{version}.{}", URL_SAFE_NO_PAD.encode(compressed));
        if fragment.len() > FRAGMENT_BYTES {
            return Err(too_large());
        }
        Ok(fragment)
    }

    /// The whole address, for a playground that is served at `base`.
    pub fn to_address(&self, base: &str) -> Result<String> {
        let base = base.split('#').next().unwrap_or_default();
        Ok(format!("{base}#{}", self.to_fragment()?))
    }

    /// One file that holds all of it, to be saved as `NAME.tirlab`.
    pub fn to_file(&self) -> Result<Vec<u8>> {
        let (version, payload) = payload::write(self)?;
        if payload.len().max(self.size()) > limits::SHARED_FILE_BYTES {
            let limit = limits::SHARED_FILE_BYTES >> 20;
            let message = format!("a shared file holds at most {limit} MiB");
            return Err(Diagnostic::limit(Span::NONE, message));
        }
        // Weights hardly compress, so effort would be wasted on them.
        let compressed = compress(&payload, Compression::fast())?;
        Ok([format!("{FILE_MARK}{version}\n").into_bytes(), compressed].concat())
    }

    fn size(&self) -> usize {
        let files: usize = self.files.iter().map(|file| file.bytes.len()).sum();
        self.source.len() + files + self.inputs.as_ref().map_or(0, Vec::len)
    }

    /// Whether `bytes` are meant as a shared file, be it sound or damaged.
    pub fn is_file(bytes: &[u8]) -> bool {
        bytes.starts_with(FILE_MARK.as_bytes())
    }

    /// Opens what [`to_file`](Self::to_file) wrote.
    pub fn from_file(bytes: &[u8]) -> Result<Link> {
        let parts = bytes.strip_prefix(FILE_MARK.as_bytes()).and_then(|rest| {
            let end = rest.iter().position(|byte| *byte == b'\n')?;
            let version = str::from_utf8(&rest[..end]).ok()?.trim().parse().ok()?;
            Some((version, &rest[end + 1..]))
        });
        let damaged = || {
            let message = "the shared file is damaged: it has been cut short or changed";
            Diagnostic::invalid(Span::NONE, message).with_help("ask for it again")
        };
        let (version, compressed) = parts.ok_or_else(damaged)?;
        let limit = limits::SHARED_FILE_BYTES;
        open(version, compressed, [limit, limit])?.ok_or_else(damaged)
    }

    /// Whether `text` is meant as a link, be it sound or damaged.
    pub fn looks_like(text: &str) -> bool {
        let text = text.trim_start_matches(|c: char| c.is_whitespace() || "<>(\"'".contains(c));
        let starts = ["http://", "https://", "file://", "#"];
        if !starts.iter().any(|start| text.starts_with(start)) {
            return false;
        }
        // A comment such as `#v1.2 of the kernel` has spaces, and a report that cites an address has more lines.
        let head = match text.split_once('#') {
            Some(("", rest)) => rest.trim_end(),
            Some((base, _)) if base.lines().count() <= 3 => base,
            _ => return false,
        };
        let mut lines = head.lines().map(|line| line.trim_matches(['>', ' ']));
        lines.all(|line| !line.contains(' ')) && split(&unwrapped(text)).is_some()
    }

    /// Opens a whole address, or its fragment alone, as it comes out of a mail or a chat.
    pub fn parse(text: &str) -> Result<Link> {
        let damaged = |how: &str| {
            Diagnostic::invalid(Span::NONE, format!("the link is damaged: {how}")).with_help(
                "chat and mail programs often cut long links short; ask for it again, or for a file",
            )
        };
        let text = unwrapped(text);
        let (version, data) = split(&text)
            .ok_or_else(|| damaged("the part after `#`, which holds the program, is missing"))?;
        let limits = [limits::LINK_BYTES, limits::LINK_FILES_BYTES];
        open(version, &decode_prefix(data), limits)?
            .ok_or_else(|| damaged("it has been cut short or changed"))
    }
}

/// Binds each constant to a variable, whose type the print then states. A bare reference would lose it.
fn weights_named(module: &Module) -> Module {
    let mut named = module.clone();
    for (name, function) in module.graph_functions() {
        let mut function = (**function).clone();
        let mut weights: IndexMap<Constant, Var> = IndexMap::new();
        function.body.for_each_atom_mut(&mut |atom| {
            if let Atom::Constant(constant) = atom
                && constant
                    .value()
                    .is_some_and(|value| value.len() > SMALL_ELEMENTS)
            {
                let var = weights.entry(constant.clone());
                *atom = var.or_insert_with(|| Var::new("weight")).clone().into();
            }
        });
        let mut bindings = Vec::new();
        for (constant, var) in weights {
            let ty = Type::Tensor(constant.ty().clone());
            function.types.set(var.clone(), ty);
            let value = Value::Atom(Atom::Constant(constant));
            bindings.push(Binding {
                dataflow: false,
                ..Binding::new(var, value, function.span)
            });
        }
        function.body.bindings.splice(..0, bindings);
        named.set(name.clone(), function);
    }
    named
}

fn compress(payload: &[u8], effort: Compression) -> Result<Vec<u8>> {
    let mut encoder = ZlibEncoder::new(Vec::new(), effort);
    let compressed = encoder.write_all(payload).and_then(|()| encoder.finish());
    compressed.map_err(|error| Diagnostic::bug(Span::NONE, format!("cannot compress: {error}")))
}

/// `None` if it is damaged. The limits are on the payload, and on the files that it unpacks to.
fn open(version: u32, compressed: &[u8], limits: [usize; 2]) -> Result<Option<Link>> {
    if !(1..=payload::NEWEST_VERSION).contains(&version) {
        let what = format!("version {version} of the link format");
        return Err(Diagnostic::unsupported(Span::NONE, what).with_help("a newer tirlab made it"));
    }
    let [payload_limit, files_limit] = limits;
    let mut payload = Vec::new();
    let mut decoder = ZlibDecoder::new(compressed).take(payload_limit as u64 + 1);
    if decoder.read_to_end(&mut payload).is_err() {
        return Ok(None);
    }
    if payload.len() > payload_limit {
        return Err(payload::past_limit(payload_limit));
    }
    payload::read(version, &payload, files_limit)
}

/// Without what mail puts into a long line: breaks, the `>` of a quotation and the `=` of a soft break.
fn unwrapped(text: &str) -> String {
    let mut text = text.to_owned();
    // A browser escapes them once the link is in its address bar.
    for escape in ["%0A", "%0D", "%20", "%3E", "%0a", "%0d", "%3e"] {
        text = text.replace(escape, "");
    }
    text.retain(|c| !c.is_whitespace() && c != '>' && c != '=');
    text
}

fn split(text: &str) -> Option<(u32, &str)> {
    let fragment = text.split_once('#').map_or(text, |(_, fragment)| fragment);
    let (version, data) = fragment.strip_prefix('v')?.split_once('.')?;
    Some((version.parse().ok()?, data))
}

/// The bytes of as much of `data` as is base64. zlib knows where it ends, so the words after a link do no harm.
fn decode_prefix(data: &str) -> Vec<u8> {
    let is_digit = |c: &char| c.is_ascii_alphanumeric() || "-_".contains(*c);
    let mut digits: String = data.chars().take_while(is_digit).collect();
    let length = digits.len() * 6 / 8;
    while !digits.len().is_multiple_of(4) {
        digits.push('A');
    }
    let mut bytes = URL_SAFE_NO_PAD.decode(digits).unwrap_or_default();
    bytes.truncate(length);
    bytes
}
