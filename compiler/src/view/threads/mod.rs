//! Which thread touches which element, and what that costs a warp.

mod cost;
mod svg;

use serde::{Deserialize, Serialize};

pub use self::cost::WarpCost;
use super::{Explorer, Problem};
use crate::pipeline::Compilation;
use tirlab_interp::{AccessSample, Race, RacingAccess, ThreadReport};
use tirlab_ir::tir::Thread;
use tirlab_ir::{Tensor, join};
use tirlab_source::{Diagnostic, Result, SourceFile, Span};

/// The loads and stores of a program's launches, and its first race.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadPictures {
    /// Those of shared and global memory, in the order that they first ran.
    pub accesses: Vec<AccessPicture>,
    /// The first that was found.
    pub race: Option<RacePicture>,
}

/// One load or store, the first time that the most threads of a launch's first block ran it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AccessPicture {
    /// From 1, or 0 if it stands nowhere in the text.
    pub line: usize,
    /// The buffer's name.
    pub buffer: String,
    /// Whether the memory is shared, and not global.
    pub is_shared: bool,
    /// Whether it writes.
    pub is_store: bool,
    /// The bytes that each thread accesses.
    pub bytes: usize,
    /// The warps that take part.
    pub warps: Vec<WarpPicture>,
}

/// One warp's part in an access.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WarpPicture {
    /// Its number in the block.
    pub number: i64,
    /// The lanes that take part.
    pub lanes: Vec<LanePicture>,
    /// Transactions for global memory, and passes over the banks for shared.
    pub cost: WarpCost,
}

/// One thread's part in an access.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LanePicture {
    /// Its number in the warp.
    pub lane: i64,
    /// Its index, as `3` or `(3, 1)`.
    pub thread: String,
    /// The indices of its element.
    pub element: Vec<i64>,
    /// The bytes from the start of the buffer's memory.
    pub offset: i64,
}

/// Two accesses to one element that nothing puts in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RacePicture {
    /// As `A[3, 1]`.
    pub element: String,
    /// The threads of a block.
    pub threads: i64,
    /// The two accesses.
    pub sides: [RacingThread; 2],
}

/// One side of a race.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RacingThread {
    /// From 1, or 0 if it stands nowhere in the text.
    pub line: usize,
    /// The thread's number in its block.
    pub number: i64,
    /// The thread's index, as `3` or `(3, 1)`.
    pub thread: String,
    /// The block's index.
    pub block: String,
    /// Whether it writes.
    pub is_store: bool,
}

/// The pictures as the page shows them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadView {
    pub pictures: ThreadPictures,
    /// The place of each access in the text.
    pub spans: Vec<Span>,
    /// Warnings and, last, the first fault.
    pub problems: Vec<Problem>,
}

impl Explorer {
    /// Watches the program's launches, on the inputs in an `.npz` file or on seeded ones.
    pub fn threads(&mut self, file: Option<&[u8]>) -> Result<ThreadView> {
        let inputs = self.inputs(file)?;
        let report = self.compilation.inspect_threads(&inputs)?;
        let spans = report
            .samples
            .iter()
            .map(|sample| self.places.in_page(sample.span));
        let problems = report.warnings.iter().chain(&report.fault);
        Ok(ThreadView {
            pictures: ThreadPictures::of_report(&report, self.compilation.source()),
            spans: spans.collect(),
            problems: problems
                .map(|diagnostic| self.problem(diagnostic))
                .collect(),
        })
    }
}

fn line_of(span: Span, source: &SourceFile) -> usize {
    if span.is_none() {
        0
    } else {
        source.position(span.start).line
    }
}

impl ThreadPictures {
    /// Runs the program on `inputs`. Also gives its warnings and, last, its first fault. The pictures end there.
    pub fn of(
        compilation: &Compilation,
        inputs: &[Tensor],
    ) -> Result<(ThreadPictures, Vec<Diagnostic>)> {
        let report = compilation.inspect_threads(inputs)?;
        let pictures = ThreadPictures::of_report(&report, compilation.source());
        let diagnostics = report.warnings.into_iter().chain(report.fault);
        Ok((pictures, diagnostics.collect()))
    }

    fn of_report(report: &ThreadReport, source: &SourceFile) -> ThreadPictures {
        let samples = report.samples.iter();
        ThreadPictures {
            accesses: samples
                .map(|sample| AccessPicture::of(sample, source))
                .collect(),
            race: report
                .race
                .as_ref()
                .map(|race| RacePicture::of(race, source)),
        }
    }
}

impl AccessPicture {
    fn of(sample: &AccessSample, source: &SourceFile) -> AccessPicture {
        let size = Thread::WARP_SIZE;
        let warps = sample
            .touches
            .chunk_by(|a, b| a.thread / size == b.thread / size)
            .map(|touches| {
                let lanes = touches.iter().map(|touch| LanePicture {
                    lane: touch.thread % size,
                    thread: sample.block.name(touch.thread),
                    element: touch.indices.clone(),
                    offset: touch.offset,
                });
                let lanes: Vec<LanePicture> = lanes.collect();
                WarpPicture {
                    number: touches[0].thread / size,
                    cost: WarpCost::of(&lanes, sample.bytes as i64, sample.is_shared),
                    lanes,
                }
            });
        AccessPicture {
            line: line_of(sample.span, source),
            buffer: sample.buffer.to_string(),
            is_shared: sample.is_shared,
            is_store: sample.is_store,
            bytes: sample.bytes,
            warps: warps.collect(),
        }
    }

    /// Such as "line 12: loads 4 bytes of shared `A`".
    pub fn title(&self) -> String {
        let verb = if self.is_store { "stores" } else { "loads" };
        let memory = if self.is_shared { "shared" } else { "global" };
        format!(
            "line {}: {verb} {} bytes of {memory} `{}`",
            self.line,
            self.bytes,
            self.buffer.escape_debug()
        )
    }

    /// What the warp that fares worst pays, in words.
    pub fn verdict(&self) -> String {
        let costs = self.warps.iter().map(|warp| warp.cost);
        let worst = costs.max_by_key(|cost| (cost.actual - cost.least, cost.actual));
        worst.map_or(String::new(), |cost| cost.describe(self.is_shared))
    }
}

impl RacePicture {
    fn of(race: &Race, source: &SourceFile) -> RacePicture {
        let side = |access: RacingAccess| RacingThread {
            line: line_of(access.span, source),
            number: access.thread,
            thread: race.block.name(access.thread),
            block: race.grid.name(access.block),
            is_store: access.is_store,
        };
        RacePicture {
            element: format!("{}[{}]", race.buffer, join(&race.indices)),
            threads: race.block.count(),
            sides: race.accesses.map(side),
        }
    }
}
