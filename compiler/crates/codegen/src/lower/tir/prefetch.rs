//! Prefetching a parameter that a loop nest goes through from its start to its end.
//!
//! The nest uses its data in bursts: a block of weights is read by the first row of tiles and then only reused.
//! So the hints do not follow the loads. They move at the nest's average pace, a fixed distance ahead.

use super::TirLowerer;
use crate::lir::{Address, InstKind};
use crate::lower::value::Value;
use tirlab_ir::tir::{Loop, Stream};

impl<'a> TirLowerer<'a> {
    /// Emits the hints that `found` asks for, at the start of its body.
    pub(crate) fn prefetch(&mut self, found: &Loop) {
        if !self.program.options.machine.prefetches {
            return;
        }
        for stream in Stream::of(found) {
            let Some(cursor) = self.cursor(stream.param) else {
                continue;
            };
            for line in 0..stream.lines {
                let offset = stream.distance + line * Stream::LINE_BYTES;
                self.builder.push(InstKind::Prefetch(Address {
                    base: cursor.reg,
                    offset,
                }));
            }
        }
    }

    /// The address that is as far into a parameter as the open loops are through their iterations.
    fn cursor(&self, param: usize) -> Option<Value<'a>> {
        let pointer = self.memory.param_pointers.get(&param)?;
        let (mut cursor, mut share) = (pointer.base, self.builder.emit(&pointer.size));
        for scope in &self.checks.loops {
            let trips = self.builder.emit(scope.trips.as_ref()?);
            share = match (share.as_int(), trips.as_int()) {
                (Some(bytes), Some(trips @ 1..)) => {
                    share.like(bytes / trips + i64::from(bytes % trips != 0))
                }
                _ => (share - 1) / trips.at_least(1) + 1,
            };
            cursor = cursor.offset(self.builder.value(scope.counter) * share);
        }
        Some(cursor)
    }
}
