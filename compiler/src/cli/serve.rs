//! `tirlab serve`: the playground on 127.0.0.1. It gives out the site's own files and one program, and nothing else.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use clap::Args;
use tiny_http::{Header, Method, Request, Response, ResponseBox, Server};

use super::failure::{Failure, Outcome};
use super::files;
use super::program::{Common, ProgramArguments};
use crate::source::{Diagnostic, Span};
use crate::triage::Checker;

/// Where the built site is. The Python package sets it to its own copy.
const SITE_VARIABLE: &str = "TIRLAB_SITE";

/// The name under which the page asks for the file that it follows.
const FOLLOWED: &str = "program.tirlab";

/// The port of `./dev serve`, and so of the links that `share` prints.
const USUAL_PORT: u16 = 8080;

#[derive(Args)]
pub(super) struct Arguments {
    /// A program, a model or a folder of dumps for the page to open, again whenever it changes
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    /// The port to listen on [default: 8080, or a free one if that is taken]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    #[command(flatten)]
    common: Common,
}

pub(super) fn serve(arguments: &Arguments) -> Outcome {
    let site = site_files()?;
    let common = arguments.common.clone();
    let program = arguments
        .file
        .clone()
        .map(|file| ProgramArguments { file, common });
    let mut followed = program.map(Followed::new).transpose()?;
    let server = listen(arguments.port)?;
    let query = match followed {
        Some(_) => format!("?follow={FOLLOWED}"),
        None => String::new(),
    };
    files::print(&format!("http://{}/{query}", server.server_addr()))?;
    for request in server.incoming_requests() {
        let response = answer(&request, &site, followed.as_mut());
        // The browser may have stopped listening, which is its own affair.
        let _ = request.respond(response);
    }
    Ok(())
}

/// Each file of the site by its name. Requests are looked up here, so no path is ever made from one.
fn site_files() -> Outcome<HashMap<String, PathBuf>> {
    let folder = std::env::var_os(SITE_VARIABLE).map(PathBuf::from);
    let Some(folder) = folder.filter(|folder| folder.join("index.html").is_file()) else {
        let error = Diagnostic::invalid(
            Span::NONE,
            "this build of tirlab does not hold the playground",
        );
        let help = format!(
            "install the Python package, which does; or run `./dev dist` and set {SITE_VARIABLE} to `dist`"
        );
        return Err(error.with_help(help).into());
    };
    let failed = |error| Failure::io(format_args!("cannot read {}", folder.display()), &error);
    let mut site = HashMap::new();
    for entry in std::fs::read_dir(&folder).map_err(failed)? {
        let entry = entry.map_err(failed)?;
        site.insert(
            entry.file_name().to_string_lossy().into_owned(),
            entry.path(),
        );
    }
    site.retain(|_, path| path.is_file());
    Ok(site)
}

fn listen(port: Option<u16>) -> Outcome<Server> {
    let bind = |port| Server::http((Ipv4Addr::LOCALHOST, port));
    let server = match port {
        Some(port) => bind(port),
        None => bind(USUAL_PORT).or_else(|_| bind(0)),
    };
    Ok(server.map_err(|error| {
        Diagnostic::invalid(Span::NONE, format!("cannot listen on that port: {error}"))
    })?)
}

fn answer(
    request: &Request,
    site: &HashMap<String, PathBuf>,
    followed: Option<&mut Followed>,
) -> ResponseBox {
    // Another site can point its own name at this address, and would then read the program as its own.
    let host = header_of(request, "Host").unwrap_or_default();
    if !matches!(host.split(':').next(), Some("127.0.0.1" | "localhost")) {
        return Response::empty(403).boxed();
    }
    if !matches!(request.method(), Method::Get | Method::Head) {
        return Response::empty(405).boxed();
    }
    let name = match request.url().split('?').next() {
        Some("/") => "index.html",
        path => path
            .and_then(|path| path.strip_prefix('/'))
            .unwrap_or_default(),
    };
    if name == FOLLOWED
        && let Some(followed) = followed
    {
        return followed.answer(header_of(request, "If-None-Match"));
    }
    match site.get(name).map(std::fs::File::open) {
        Some(Ok(file)) => with_header(
            Response::from_file(file).boxed(),
            "Content-Type",
            media_type(name),
        ),
        _ => Response::empty(404).boxed(),
    }
}

fn header_of<'a>(request: &'a Request, name: &'static str) -> Option<&'a str> {
    let header = request
        .headers()
        .iter()
        .find(|header| header.field.equiv(name))?;
    Some(header.value.as_str())
}

fn with_header(response: ResponseBox, name: &str, value: &str) -> ResponseBox {
    match Header::from_bytes(name, value) {
        Ok(header) => response.with_header(header),
        Err(()) => response,
    }
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("wasm") => "application/wasm",
        Some("json") => "application/json",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    }
}

/// The program that the page follows, packed as `share -o` packs it.
struct Followed {
    program: ProgramArguments,
    modified: Option<SystemTime>,
    packed: Vec<u8>,
}

impl Followed {
    fn new(program: ProgramArguments) -> Outcome<Followed> {
        Ok(Followed {
            modified: modified(&program.file),
            packed: pack(&program)?,
            program,
        })
    }

    fn answer(&mut self, known_version: Option<&str>) -> ResponseBox {
        self.refresh();
        let mut hasher = DefaultHasher::new();
        self.modified.hash(&mut hasher);
        let version = format!("\"{:x}\"", hasher.finish());
        let response = if known_version == Some(&version) {
            Response::empty(304).boxed()
        } else {
            Response::from_data(self.packed.clone()).boxed()
        };
        with_header(response, "ETag", &version)
    }

    /// A file that is missing or unreadable may be in the middle of being saved, so the last version stays.
    fn refresh(&mut self) {
        let modified = modified(&self.program.file);
        if modified.is_none() || modified == self.modified {
            return;
        }
        self.modified = modified;
        match pack(&self.program) {
            Ok(packed) => self.packed = packed,
            Err(failure) => {
                failure.report();
            }
        }
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    std::fs::metadata(path).ok()?.modified().ok()
}

fn pack(program: &ProgramArguments) -> Outcome<Vec<u8>> {
    let compiler = program.common.compiler();
    Ok(program
        .open()?
        .to_link(&Checker::new(&compiler))?
        .to_file()?)
}
