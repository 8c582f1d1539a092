//! What the scheduler decides for a kernel, as data. Nothing here touches a schedule.

use std::fmt;

use tirlab_ir::tir::Buffer;
use tirlab_ir::{Name, Set, join};

use super::access::Stride;
use super::rows::RowNest;
use super::strips::Strips;
use super::tile::{Tile, tiles};
use super::tiled::TiledNest;
use crate::Machine;
use crate::fuse::{Stage, likely_bytes};

/// The part of the second-level cache that one block of work may keep. The operand that streams past the block and
/// the results need room too, and many processors have half the cache that a [`Machine`] states.
const CACHE_SHARE: (i64, i64) = (5, 32);
/// Independent vectors that hide the four cycles of an addition.
const VECTORS_IN_FLIGHT: i64 = 4;
/// How many of the cost model's best tiles tuning tries.
const TILES_TRIED: usize = 8;

/// The settings that planning starts from, and that tuning may overrule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Choices {
    /// Which tile to take, counting from the one that the cost model likes best.
    pub(super) tile_rank: usize,
    /// Bytes that a block of work may keep in the second-level cache.
    pub(super) cache_bytes: i64,
    /// Vectors in one step of an elementwise loop, and partial vectors in a row's reduction.
    pub(super) vectors: i64,
    pub(super) parallel: bool,
    pub(super) prefetches: bool,
    pub(super) strips: bool,
}

impl Choices {
    pub(super) fn for_machine(machine: Machine) -> Choices {
        Choices {
            tile_rank: 0,
            cache_bytes: machine.caches.level2_bytes * CACHE_SHARE.0 / CACHE_SHARE.1,
            vectors: VECTORS_IN_FLIGHT,
            parallel: true,
            prefetches: machine.prefetches,
            strips: true,
        }
    }

    /// These choices, and then those that tuning tries in their place.
    pub(super) fn alternatives(self) -> Vec<Choices> {
        let mut all = vec![self; 4];
        all[1].parallel = false;
        all[2].prefetches = false;
        all[3].strips = false;
        all.extend([1, 2, 8].map(|vectors| Choices { vectors, ..self }));
        // Beside the usual block: one that fits the first-level cache, and one that takes much of the second.
        let blocks = [20, 3, 50].map(|twentieths| self.cache_bytes * twentieths / 20);
        for tile_rank in 0..TILES_TRIED {
            all.extend(blocks.map(|cache_bytes| Choices {
                tile_rank,
                cache_bytes,
                ..self
            }));
        }
        all
    }
}

/// The loops that a kernel is to get. Stages are known by their position in `stages`.
pub(super) struct Plan {
    /// The stages that are computed where they are read.
    pub(super) inlined: Vec<Name>,
    /// The stages that are left.
    pub(super) stages: Vec<Stage>,
    pub(super) strips: Option<Strips>,
    /// Consumers first, which is the order that they are applied in.
    pub(super) nests: Vec<Nest>,
}

/// One loop nest, with the stages in it.
pub(super) enum Nest {
    Tiled(TiledNest),
    Rows(RowNest),
    /// One stage in loops of its own.
    Alone(usize),
}

/// A kind of nest, for the stage that it ends in.
pub(super) type NestKey = (usize, std::mem::Discriminant<Nest>);

impl Nest {
    /// The stage whose result leaves the nest.
    pub(super) fn last(&self) -> usize {
        match self {
            Nest::Tiled(nest) => nest.epilogue.unwrap_or(nest.stage),
            Nest::Rows(nest) => nest.last,
            Nest::Alone(stage) => *stage,
        }
    }

    /// The stage whose loops the nest is made of.
    pub(super) fn anchor(&self) -> usize {
        match self {
            Nest::Tiled(nest) => nest.stage,
            _ => self.last(),
        }
    }

    pub(super) fn key(&self) -> NestKey {
        (self.last(), std::mem::discriminant(self))
    }

    fn stages(&self) -> Vec<usize> {
        let mut stages = vec![self.last(), self.anchor()];
        match self {
            Nest::Tiled(nest) => {
                stages.extend(nest.band.as_ref().map(|band| band.producer));
                stages.extend(nest.decoder);
            }
            Nest::Rows(nest) => stages.extend(nest.producers.iter().map(|(stage, _)| *stage)),
            Nest::Alone(_) => {}
        }
        stages
    }
}

/// The stages of a kernel, and what has been decided of them so far.
#[derive(Clone)]
pub(super) struct Planner<'a> {
    pub(super) stages: &'a [Stage],
    pub(super) machine: Machine,
    pub(super) choices: Choices,
    /// For each stage, its register tile, if one pays.
    pub(super) tiles: Vec<Option<Tile>>,
    /// The buffers that the caller sees.
    params: &'a Set<Buffer>,
    is_placed: Vec<bool>,
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        stages: &'a [Stage],
        params: &'a Set<Buffer>,
        machine: Machine,
        choices: Choices,
    ) -> Planner<'a> {
        let mut planner = Planner {
            stages,
            machine,
            choices,
            tiles: Vec::new(),
            params,
            is_placed: vec![false; stages.len()],
        };
        planner.tiles = stages
            .iter()
            .map(|stage| planner.tile_of(stage, None))
            .collect();
        planner
    }

    /// The best nest for each stage, leaving out those that a primitive has `refused`.
    pub(super) fn nests(mut self, strips: Option<&Strips>, refused: &[NestKey]) -> Vec<Nest> {
        if let Some(strips) = strips {
            self.retile_for(strips);
        }
        let mut nests = Vec::new();
        for last in (0..self.stages.len()).rev() {
            if self.is_placed[last] {
                continue;
            }
            let is_allowed = |nest: &Nest| !refused.contains(&nest.key());
            let tiled = self.tiled_nest(last, strips).map(Nest::Tiled);
            let nest = tiled
                .filter(is_allowed)
                .or_else(|| self.row_nest(last).map(Nest::Rows).filter(is_allowed))
                .or_else(|| Some(Nest::Alone(last)).filter(is_allowed));
            self.is_placed[last] = true;
            for stage in nest.iter().flat_map(Nest::stages) {
                self.is_placed[stage] = true;
            }
            nests.extend(nest);
        }
        nests
    }

    /// Chooses tiles for the rows that one strip has.
    fn retile_for(&mut self, strips: &Strips) {
        for (at, stage) in self.stages.iter().enumerate() {
            let (Some(tile), Some(narrowed)) = (&self.tiles[at], strips.narrowed(at, stage)) else {
                continue;
            };
            // The vector axis stays: panels along a strip's rows would be packed again for every strip.
            if let Some(tile) = self.tile_of(&narrowed, Some(tile.vector_axis)) {
                self.tiles[at] = Some(tile);
            }
        }
    }

    fn tile_of(&self, stage: &Stage, vector_axis: Option<usize>) -> Option<Tile> {
        let mut tiles = tiles(stage, self.machine, &|operand| {
            self.decoder_of(operand).is_some()
        });
        tiles.retain(|tile| vector_axis.is_none_or(|axis| axis == tile.vector_axis));
        tiles.get(self.choices.tile_rank).or(tiles.first()).cloned()
    }

    /// The stage that makes the matrix `operand` from far smaller parameters, in whole vectors along its rows.
    ///
    /// Packing can compute it on the way, so that it never lies in memory as a whole.
    pub(super) fn decoder_of(&self, operand: &Buffer) -> Option<usize> {
        let at = self
            .stages
            .iter()
            .position(|stage| stage.output.buffer == *operand)?;
        let stage = &self.stages[at];
        let columns = &stage.axes[stage.position(stage.output.fastest_index()?.as_var()?)?];
        let is_contiguous = |read| matches!(Stride::of(read, columns), Stride::Zero | Stride::Unit);
        let sources = stage.reads.iter().map(|read| likely_bytes(&read.buffer));
        let is_decoder = !stage.is_reduction()
            && operand.rank() == 2
            && !self.params.contains(operand)
            && self.consumers(at).count() == 1
            && stage
                .reads
                .iter()
                .all(|read| self.params.contains(&read.buffer) && is_contiguous(read))
            && sources.fold(0, i64::saturating_add) <= likely_bytes(operand) / 2;
        is_decoder.then_some(at)
    }

    /// The stages that read the result of `producer`.
    pub(super) fn consumers(&self, producer: usize) -> impl Iterator<Item = usize> {
        let buffer = &self.stages[producer].output.buffer;
        (producer + 1..self.stages.len())
            .filter(move |at| self.stages[*at].reads_of(buffer).next().is_some())
    }

    /// Whether the stage may still be moved into the loops of those that read it.
    pub(super) fn is_movable(&self, stage: usize) -> bool {
        !self.is_placed[stage] && !self.params.contains(&self.stages[stage].output.buffer)
    }

    /// The movable stages that only `consumer` reads, last first.
    pub(super) fn own_producers(&self, consumer: usize) -> impl Iterator<Item = usize> {
        (0..consumer)
            .rev()
            .filter(move |at| self.is_movable(*at) && self.consumers(*at).eq([consumer]))
    }
}

/// One clause for each decision, in the order that the code runs.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut clauses = Vec::new();
        if !self.inlined.is_empty() {
            let names = self.inlined.iter().rev().map(|name| format!("`{name}`"));
            clauses.push(format!("inlines {}", join(names)));
        }
        clauses.extend(
            self.strips
                .iter()
                .map(|strips| strips.describe(&self.stages)),
        );
        clauses.extend(self.nests.iter().rev().map(|nest| match nest {
            Nest::Tiled(nest) => nest.describe(&self.stages),
            Nest::Rows(nest) => nest.describe(&self.stages),
            Nest::Alone(stage) => format!("`{}` in its own loops", self.stages[*stage].name),
        }));
        f.write_str(&clauses.join("; "))
    }
}
