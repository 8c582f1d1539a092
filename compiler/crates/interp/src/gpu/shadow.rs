//! Remembers who touched each element, and notices two accesses that nothing puts in order.
//!
//! Two accesses are in order if one thread makes both, or if a barrier that both threads reach lies between them.
//! Otherwise they race, unless no order of the two could matter:
//!
//! - both read, or both are atomic;
//! - one is a store of the value that is already there, and the other reads or stores that value too.

use tirlab_ir::Map;
use tirlab_ir::tir::Thread;
use tirlab_source::{Diagnostic, Result, Span};

use super::ThreadId;

/// A block has at most 1,024 threads, which leaves the rest of a word for the number of a place in the text.
const THREAD_BITS: u32 = 10;

/// The elements whose records are made at once.
const PAGE_CELLS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Action {
    Read,
    Write,
    Atomic,
}

/// One access by one thread. The default, at time zero, is none.
#[derive(Clone, Copy, Default)]
pub(super) struct Access {
    time: u32,
    site_and_thread: u32,
}

impl Access {
    pub(super) fn thread(self) -> ThreadId {
        (self.site_and_thread & ((1 << THREAD_BITS) - 1)) as ThreadId
    }

    fn warp(self) -> i64 {
        i64::from(self.thread()) / Thread::WARP_SIZE
    }

    pub(super) fn by(self, thread: ThreadId) -> Access {
        Access {
            site_and_thread: self.site_and_thread | u32::from(thread),
            ..self
        }
    }
}

/// Counts barriers, and knows which threads have passed which.
pub(super) struct Clock {
    now: u32,
    /// The time at which each block started, and its number.
    blocks: Vec<(u32, i64)>,
    block_start: u32,
    last_barrier: u32,
    /// For each thread, its last warp barrier.
    last_warp_barrier: Vec<u32>,
    sites: Vec<(Span, Action)>,
    site_numbers: Map<(Span, Action), u32>,
}

impl Clock {
    pub(super) fn new(threads: usize) -> Clock {
        Clock {
            now: 0,
            blocks: Vec::new(),
            block_start: 0,
            last_barrier: 0,
            last_warp_barrier: vec![0; threads],
            sites: Vec::new(),
            site_numbers: Map::default(),
        }
    }

    fn tick(&mut self) -> Result<u32> {
        let too_long =
            || Diagnostic::limit(Span::NONE, "the launch passes more than 2^32 barriers");
        self.now = self.now.checked_add(1).ok_or_else(too_long)?;
        Ok(self.now)
    }

    pub(super) fn start_block(&mut self, number: i64) -> Result<()> {
        self.barrier()?;
        self.block_start = self.now;
        self.blocks.push((self.now, number));
        Ok(())
    }

    pub(super) fn barrier(&mut self) -> Result<()> {
        self.last_barrier = self.tick()?;
        Ok(())
    }

    pub(super) fn warp_barrier(&mut self, threads: &[ThreadId]) -> Result<()> {
        let now = self.tick()?;
        for thread in threads {
            self.last_warp_barrier[usize::from(*thread)] = now;
        }
        Ok(())
    }

    /// The number of the running block.
    pub(super) fn block(&self) -> i64 {
        self.blocks.last().map_or(0, |(_, number)| *number)
    }

    pub(super) fn is_first_block(&self) -> bool {
        self.blocks.len() == 1
    }

    /// An access at this moment, yet to be given its thread with [`Access::by`].
    pub(super) fn access(&mut self, span: Span, action: Action) -> Access {
        let site = *self.site_numbers.entry((span, action)).or_insert_with(|| {
            self.sites.push((span, action));
            self.sites.len() as u32 - 1
        });
        Access {
            time: self.now,
            site_and_thread: site << THREAD_BITS,
        }
    }

    /// Where an access stands in the text, what it did, and the number of its block.
    pub(super) fn describe(&self, access: Access) -> (Span, Action, i64) {
        let (span, action) = self.sites[(access.site_and_thread >> THREAD_BITS) as usize];
        let started = self
            .blocks
            .partition_point(|(start, _)| *start <= access.time);
        (span, action, self.blocks[started - 1].1)
    }

    fn is_of_earlier_block(&self, access: Access) -> bool {
        access.time != 0 && access.time < self.block_start
    }

    /// Whether `earlier` is an access that might also come after `later`.
    #[inline]
    fn is_unordered(&self, earlier: Access, later: Access) -> bool {
        if earlier.time < self.last_barrier {
            return self.is_of_earlier_block(earlier);
        }
        let has_waited =
            |access: Access| self.last_warp_barrier[usize::from(access.thread())] > earlier.time;
        let in_warp = earlier.warp() == later.warp() && has_waited(earlier) && has_waited(later);
        earlier.thread() != later.thread() && !in_warp
    }
}

/// Enough of the accesses of one kind that, if any is out of order with a later one, so is one of these.
#[derive(Clone, Copy, Default)]
struct Accesses {
    latest: Access,
    /// The latest by another thread of the same warp.
    near: Access,
    /// One by an earlier block, or else the latest by another warp.
    far: Access,
}

impl Accesses {
    fn add(&mut self, access: Access, clock: &Clock) {
        let previous = std::mem::replace(&mut self.latest, access);
        if previous.time == 0 || clock.is_of_earlier_block(self.far) {
            return;
        }
        if clock.is_of_earlier_block(previous) || previous.warp() != access.warp() {
            self.far = previous;
        } else if previous.thread() != access.thread() {
            self.near = previous;
        }
    }

    fn check(&self, access: Access, clock: &Clock) -> Result<(), Access> {
        let mut known = [self.latest, self.near, self.far].into_iter();
        known
            .find(|earlier| clock.is_unordered(*earlier, access))
            .map_or(Ok(()), Err)
    }
}

/// What few elements need.
#[derive(Default)]
struct Rare {
    atomics: Accesses,
    /// The threads of one block that have stored the present value again, and so know it, and when the first did.
    repeaters: Vec<u64>,
    repeated_at: u32,
}

#[derive(Default)]
struct Cell {
    reads: Accesses,
    /// The stores of the present value.
    writes: Accesses,
    /// The store that made it the present value.
    change: Access,
    rare: Option<Box<Rare>>,
}

impl Cell {
    fn check_atomics(&self, access: Access, clock: &Clock) -> Result<(), Access> {
        self.rare
            .as_ref()
            .map_or(Ok(()), |rare| rare.atomics.check(access, clock))
    }

    fn read(&mut self, access: Access, clock: &Clock) -> Result<(), Access> {
        self.check_atomics(access, clock)?;
        if clock.is_unordered(self.change, access) && !self.is_repeated_before(access, clock) {
            return Err(self.change);
        }
        self.reads.add(access, clock);
        Ok(())
    }

    fn is_repeated_before(&self, access: Access, clock: &Clock) -> bool {
        let Some(rare) = self
            .rare
            .as_ref()
            .filter(|rare| rare.repeated_at >= clock.block_start)
        else {
            return false;
        };
        let thread = usize::from(access.thread());
        let is_repeater = rare
            .repeaters
            .get(thread / 64)
            .is_some_and(|word| word >> (thread % 64) & 1 == 1);
        is_repeater || rare.repeated_at < clock.last_barrier
    }

    fn change(&mut self, access: Access, clock: &Clock) -> Result<(), Access> {
        self.check_atomics(access, clock)?;
        self.writes.check(access, clock)?;
        self.reads.check(access, clock)?;
        self.writes = Accesses::default();
        self.writes.add(access, clock);
        self.change = access;
        if let Some(rare) = &mut self.rare {
            rare.repeated_at = 0;
        }
        Ok(())
    }

    fn repeat(&mut self, access: Access, clock: &Clock) -> Result<(), Access> {
        self.check_atomics(access, clock)?;
        self.writes.add(access, clock);
        if clock.is_unordered(self.change, access) {
            let (rare, thread) = (
                self.rare.get_or_insert_default(),
                usize::from(access.thread()),
            );
            if rare.repeated_at < clock.block_start {
                rare.repeaters = vec![0; clock.last_warp_barrier.len().div_ceil(64)];
                rare.repeated_at = access.time;
            }
            rare.repeaters[thread / 64] |= 1 << (thread % 64);
        }
        Ok(())
    }

    fn add_atomically(&mut self, access: Access, clock: &Clock) -> Result<(), Access> {
        self.writes.check(access, clock)?;
        self.reads.check(access, clock)?;
        self.rare.get_or_insert_default().atomics.add(access, clock);
        Ok(())
    }
}

/// What an access does to an element.
#[derive(Clone, Copy)]
pub(super) enum Effect {
    Read,
    /// A store of another value, or the first.
    Change,
    /// A store of the value that is there.
    Repeat,
    Atomic,
}

/// The records of one piece of memory.
pub(super) struct Shadow {
    /// The bytes that one record stands for: the size of the smallest element of any view.
    grain: i64,
    pages: Map<i64, Box<[Cell; PAGE_CELLS]>>,
}

impl Shadow {
    pub(super) fn new(grain: usize) -> Shadow {
        Shadow {
            grain: grain.max(1) as i64,
            pages: Map::default(),
        }
    }

    pub(super) fn clear(&mut self) {
        self.pages.clear();
    }

    /// The bytes that it takes.
    pub(super) fn footprint(&self) -> u64 {
        self.pages.len() as u64 * size_of::<[Cell; PAGE_CELLS]>() as u64
    }

    /// Records an access to the `bytes` at `offset`. Fails with an earlier one that it races with.
    pub(super) fn record(
        &mut self,
        (offset, bytes): (i64, usize),
        effect: Effect,
        access: Access,
        clock: &Clock,
    ) -> Result<(), Access> {
        for number in offset / self.grain..(offset + bytes as i64) / self.grain {
            let page = self.pages.entry(number / PAGE_CELLS as i64).or_default();
            let cell = &mut page[number as usize % PAGE_CELLS];
            match effect {
                Effect::Read => cell.read(access, clock),
                Effect::Change => cell.change(access, clock),
                Effect::Repeat => cell.repeat(access, clock),
                Effect::Atomic => cell.add_atomically(access, clock),
            }?;
        }
        Ok(())
    }
}
