//! Making and opening links, and the files that stand in for links that would be too long.

use tirlab::exchange::link::{Link, SharedFile};
use tirlab::frontend::decode;
use tirlab::pipeline::{Compiler, Options};
use tirlab::source::{Diagnostic, DiagnosticKind, Result, Span};
use tirlab::view::{Settings, Subject};

use crate::protocol::{File, Form, Offer, Opened, Reply, Sharing, Source};

pub(super) fn share(
    source: &Source,
    options: Options,
    extras: Sharing,
    compiler: &Compiler,
) -> Result<Reply> {
    let shared = |file: &File| SharedFile {
        name: file.name.clone(),
        bytes: file.bytes.clone(),
    };
    let mut link = match source {
        Source::Text(text) => Link::new(text, options),
        Source::Files(files) => Link::of_files(files.iter().map(shared).collect(), options),
    };
    link.view = serde_json::from_str(&extras.view).unwrap_or_default();
    link.inputs = extras.inputs.map(|file| file.bytes);
    if let Some(verdict) = extras.verdict {
        link.verdict = serde_json::from_str(&verdict).ok();
    }
    if extras.form == Form::File {
        return Ok(Reply::File(link.to_file()?.into()));
    }
    if extras.form == Form::LinkWithoutWeights {
        link = link.without_weights(compiler)?;
    }
    if let Some(offer) = offer(link.clone())? {
        return Ok(Reply::Link(offer));
    }
    let fits_without_weights = match link.without_weights(compiler) {
        Ok(light) => offer(light)?.is_some(),
        Err(_) => false,
    };
    Ok(Reply::Link(Offer::TooLarge {
        fits_without_weights,
    }))
}

/// The link, without its inputs if they do not fit. `None` if it is too long even so.
fn offer(mut link: Link) -> Result<Option<Offer>> {
    match link.to_fragment() {
        Ok(fragment) => Ok(Some(Offer::Link {
            fragment,
            left_out: link.left_out,
        })),
        Err(error) if error.kind() != DiagnosticKind::Limit => Err(error),
        Err(_) if link.inputs.is_none() => Ok(None),
        Err(_) => {
            link.inputs = None;
            link.left_out.push("the inputs".to_owned());
            offer(link)
        }
    }
}

pub(super) fn open_link(text: &str) -> Result<Reply> {
    Link::parse(text).map(opened)
}

pub(super) fn open_file(file: &File) -> Result<Reply> {
    if Link::is_file(&file.bytes) {
        return Link::from_file(&file.bytes).map(opened);
    }
    Ok(match decode(&file.bytes) {
        Some(text) => opened(Link::new(text, Options::default())),
        None => Reply::NotText,
    })
}

pub(super) fn recall(subject: &mut Subject, verdict: &str) -> Result<Reply> {
    let verdict = serde_json::from_str(verdict)
        .map_err(|error| Diagnostic::bug(Span::NONE, format!("a verdict was lost: {error}")))?;
    Ok(Reply::Checked(subject.recall(&verdict).into()))
}

fn opened(link: Link) -> Reply {
    let file = |SharedFile { name, bytes }| File { name, bytes };
    let source = if link.files.is_empty() {
        Source::Text(link.source)
    } else {
        Source::Files(link.files.into_iter().map(file).collect())
    };
    let inputs = link.inputs.map(|bytes| File {
        name: "inputs.npz".to_owned(),
        bytes,
    });
    Reply::Opened(Box::new(Opened {
        source,
        settings: Settings::from(link.options),
        view: link.view.is_object().then(|| link.view.to_string()),
        verdict: link
            .verdict
            .and_then(|verdict| serde_json::to_string(&verdict).ok()),
        inputs,
        left_out: link.left_out,
    }))
}
