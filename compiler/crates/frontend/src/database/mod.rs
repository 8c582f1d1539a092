//! MetaSchedule's JSON database. Each record is a program: its workload as TVMScript, and then its trace as calls.
//!
//! The database is two files with one JSON value to a line. A workload is `[hash, module]`, and a record is
//! `[position of its workload, [trace, run times, target, arguments]]`.

mod graph;
mod kernel;
mod trace;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;

use super::{Candidate, Language, ReadOptions, Reading, decode, text};
use tirlab_source::{Diagnostic, Result, SourceFile, Span, bail};

const WORKLOADS: &str = "database_workload.json";
/// MetaSchedule gives a candidate that failed to build or run a time of at least this many seconds.
const FAILED: f64 = 1e9;

/// Whether `text` starts as a file of a database does. The two files may be joined, in either order.
pub fn is_database(text: &str) -> bool {
    let first = lines(text).next().filter(|line| line.starts_with('['));
    let first = first.and_then(|line| serde_json::from_str::<Json>(line).ok());
    first.is_some_and(|line| is_workload(&line) || is_record(&line))
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#') && !line.starts_with("//"))
}

fn is_workload(line: &Json) -> bool {
    let is_hash = line[0]
        .as_str()
        .is_some_and(|it| it.parse::<i128>().is_ok());
    is_hash && line[1].is_string()
}

fn is_record(line: &Json) -> bool {
    line[0].is_u64() && line[1][0][0].is_array()
}

fn damaged(reason: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::invalid(Span::NONE, format!("the database is damaged: {reason}"))
}

/// A program of the database.
struct Entry<'a> {
    workload: usize,
    /// Its position among the records, and its line. A workload that has no record is listed without.
    record: Option<(usize, &'a str)>,
    /// The mean of its run times, in seconds.
    time: Option<f64>,
}

impl Entry<'_> {
    fn title(&self) -> String {
        let workload = self.workload;
        let Some((number, _)) = self.record else {
            return format!("Workload {workload}");
        };
        let time = match self.time {
            Some(time) if time < FAILED => format!("{:.4} ms", time * 1e3),
            Some(_) => "failed".to_owned(),
            None => "not measured".to_owned(),
        };
        format!("Workload {workload}, record {number}: {time}")
    }
}

#[derive(Default)]
struct Database<'a> {
    workloads: Vec<&'a str>,
    entries: Vec<Entry<'a>>,
}

impl<'a> Database<'a> {
    /// Only the lines are kept, since all but one workload and one record go unread.
    fn add(&mut self, text: &'a str) -> Result<()> {
        for line in lines(text) {
            let json: Json = serde_json::from_str(line).map_err(damaged)?;
            if is_workload(&json) {
                self.workloads.push(line);
                continue;
            }
            let (Some(workload), true) = (json[0].as_u64(), is_record(&json)) else {
                return Err(damaged("a line is neither a workload nor a record"));
            };
            let times = json[1][1].as_array().into_iter().flatten();
            let times: Vec<f64> = times.filter_map(Json::as_f64).collect();
            let mean = times.iter().sum::<f64>() / times.len() as f64;
            self.entries.push(Entry {
                workload: workload.try_into().unwrap_or(usize::MAX),
                record: Some((self.entries.len(), line)),
                time: mean.is_finite().then_some(mean),
            });
        }
        Ok(())
    }

    /// Lists every workload, each with its fastest record first.
    fn sort(&mut self) {
        let mut is_tuned = vec![false; self.workloads.len()];
        for entry in &self.entries {
            if let Some(is_tuned) = is_tuned.get_mut(entry.workload) {
                *is_tuned = true;
            }
        }
        let untuned = (0..is_tuned.len()).filter(|workload| !is_tuned[*workload]);
        self.entries.extend(untuned.map(|workload| Entry {
            workload,
            record: None,
            time: None,
        }));
        let time = |entry: &Entry| entry.time.unwrap_or(FAILED);
        let order = |a: &Entry, b: &Entry| {
            a.workload
                .cmp(&b.workload)
                .then(time(a).total_cmp(&time(b)))
        };
        self.entries.sort_by(order);
    }

    fn script(&self, position: usize) -> Result<String> {
        let Some(entry) = self.entries.get(position) else {
            let (number, count) = (position.saturating_add(1), self.entries.len());
            bail!(
                Span::NONE,
                "there is no program number {number}: the database holds {count}"
            );
        };
        let Some(workload) = self.workloads.get(entry.workload) else {
            let message = format!(
                "the record needs workload {}, which is missing",
                entry.workload
            );
            let help =
                format!("keep `{WORKLOADS}` beside the records, or join the two files into one");
            return Err(Diagnostic::invalid(Span::NONE, message).with_help(help));
        };
        let module = kernel::read_module(&module_json(workload)?)?;
        let mut script = format!("# {}\n{module}\n", entry.title());
        if let Some((_, line)) = entry.record {
            let record: Json = serde_json::from_str(line).map_err(damaged)?;
            script += "sch = s_tir.Schedule(Module)\n";
            script += &trace::calls(&record[1][0])?;
        }
        Ok(script)
    }
}

/// A workload's module is a graph of nodes in JSON, after its length in eight bytes, all in Base64.
fn module_json(workload: &str) -> Result<Json> {
    let line: Json = serde_json::from_str(workload).map_err(damaged)?;
    let bytes = STANDARD.decode(line[1].as_str().unwrap_or_default());
    let bytes = bytes.map_err(damaged)?;
    serde_json::from_slice(bytes.get(8..).unwrap_or_default()).map_err(damaged)
}

/// The file of workloads that lies beside the records in `name`.
fn workloads_beside(name: &str, options: &ReadOptions) -> Option<String> {
    let file = name.rsplit(['/', '\\']).next()?;
    let beside = match file.strip_suffix("tuning_record.json") {
        Some(prefix) => format!("{prefix}workload.json"),
        None => WORKLOADS.to_owned(),
    };
    let bytes = options.external?(&beside).ok()?;
    Some(decode(&bytes)?.to_string())
}

/// The titles of the programs, and the script of the chosen one.
fn open(name: &str, text: &str, options: &ReadOptions) -> Result<(Vec<String>, Result<String>)> {
    let beside;
    let mut database = Database::default();
    database.add(text)?;
    if database.workloads.is_empty() {
        beside = workloads_beside(name, options).unwrap_or_default();
        database.add(&beside)?;
    }
    database.sort();
    let titles = database.entries.iter().map(Entry::title).collect();
    Ok((titles, database.script(options.candidate)))
}

/// Reads the chosen record. Its script is the text that spans point into.
pub(super) fn read(name: &str, text: &str, options: &ReadOptions) -> Reading {
    let opened = open(name, text, options);
    let (titles, script) = opened.unwrap_or_else(|error| (Vec::new(), Err(error)));
    let source = SourceFile::new(name, script.clone().unwrap_or_default());
    let mut reading = Reading::empty(source.clone(), Language::TvmScript);
    let options = ReadOptions {
        candidate: 0,
        ..*options
    };
    if let Err(error) = script.and_then(|_| text::read(source.text(), &options, &mut reading)) {
        reading.diagnostics.push(error);
    }
    let span = Span::new(0..source.text().len());
    let candidates = titles.into_iter().map(|title| Candidate { title, span });
    reading.candidates = candidates.collect();
    reading
}
