//! Traps, and bounds checks that are proved, moved out of loops or made in place.
//!
//! A program stays within its buffers because of this folder alone. It sees registers and polynomials, never TIR,
//! and so takes no pass's word for anything.

mod emit;
mod facts;
mod poly;
mod ranges;

pub(crate) use poly::Poly;

use self::facts::Facts;
use super::builder::Builder;
use super::value::Value;
use crate::lir::{Comparison, InstKind, Lane, Reg, TrapSite, Type};
use tirlab_source::{DiagnosticKind, Setting};

/// No memory is this large, and sums of such sizes do not overflow.
const HUGE: f64 = (1u64 << 58) as f64;

/// A counted loop that is being lowered.
pub(crate) struct LoopScope {
    /// The depth of its body.
    pub(crate) depth: usize,
    /// Counts from zero.
    pub(crate) counter: Reg,
    /// The exact number of iterations, if it always makes all of them.
    pub(crate) trips: Option<Poly>,
}

/// The pieces of a trap's message, formatted only if the trap is needed.
macro_rules! message {
    ($($piece:literal),+) => {
        || vec![$(format!($piece)),+]
    };
}

pub(crate) use message;

/// What is known about one function's registers, and the traps for what is not.
pub(crate) struct Checker<'a> {
    builder: &'a Builder,
    pub(crate) facts: Facts,
    /// The open loops, outermost first.
    pub(crate) loops: Vec<LoopScope>,
    /// While an arm is tried outside its branch: whether it has needed no check so far.
    pub(crate) speculation: Option<bool>,
    pub(crate) traps: Vec<TrapSite>,
    /// While a masked access is checked: how many lanes it touches. If that is none, it needs no bounds.
    pub(crate) active_lanes: Option<Poly>,
}

impl<'a> Checker<'a> {
    pub(crate) fn new(builder: &'a Builder) -> Checker<'a> {
        Checker {
            builder,
            facts: Facts::default(),
            loops: Vec::new(),
            speculation: None,
            traps: Vec::new(),
            active_lanes: None,
        }
    }

    /// If an arm is being tried outside its branch, notes that it needs the branch after all, and returns true.
    pub(crate) fn abandon_speculation(&mut self) -> bool {
        if let Some(is_safe) = &mut self.speculation {
            *is_safe = false;
        }
        self.speculation.is_some()
    }

    /// Traps unless `needed` bytes fit in those that are `available`.
    pub(crate) fn check_room(&mut self, needed: &Poly, available: &Poly, name: &str) {
        if !self.facts.proves_at_most(needed, available) {
            let values = [self.builder.emit(needed), self.builder.emit(available)];
            let message = message!(
                "`{name}` needs ",
                " bytes, but is given storage of ",
                " bytes"
            );
            self.trap_if(
                values[0].above(values[1]),
                DiagnosticKind::Trap,
                &values,
                message,
            );
        }
    }

    /// Stops the program if `condition` holds, with up to two `I64` values between the message's pieces.
    pub(crate) fn trap_if(
        &mut self,
        condition: Value<'a>,
        kind: DiagnosticKind,
        values: &[Value<'a>],
        message: impl FnOnce() -> Vec<String>,
    ) {
        self.trap_at(self.builder.depth(), condition, kind, values, message);
    }

    /// Stops the program if allocating `bytes` has `failed`.
    pub(crate) fn trap_if_out_of_memory(
        &mut self,
        failed: Value<'a>,
        bytes: Value<'a>,
        message: impl FnOnce() -> Vec<String>,
    ) {
        let first = self.traps.len();
        // The frame's prologue runs before the zero that would stand for a second value is set.
        self.trap_if(failed, DiagnosticKind::Limit, &[bytes, bytes], message);
        for site in &mut self.traps[first..] {
            site.setting = Some(Setting::MaxMemory);
        }
    }

    fn trap_at(
        &mut self,
        depth: usize,
        condition: Value<'a>,
        kind: DiagnosticKind,
        values: &[Value<'a>],
        message: impl FnOnce() -> Vec<String>,
    ) {
        if condition.as_int() == Some(0) {
            return;
        }
        if self.abandon_speculation() {
            return;
        }
        let site = self.traps.len() as u32;
        self.traps.push(TrapSite {
            kind,
            span: self.builder.span(),
            pieces: message(),
            setting: None,
        });
        let values = [0, 1].map(|index| {
            values
                .get(index)
                .copied()
                .unwrap_or_else(|| self.builder.i64(0))
                .reg
        });
        self.builder.push_at(
            depth,
            InstKind::Trap {
                condition: condition.reg,
                site,
                values,
            },
        );
    }

    pub(crate) fn check_divisor(&mut self, divisor: Value<'a>) {
        self.trap_if(
            divisor.equals(0),
            DiagnosticKind::Trap,
            &[],
            message!("integer division by zero"),
        );
    }

    /// Traps unless the two are equal. The message is given `found` and then `expected`.
    pub(crate) fn check_equal(
        &mut self,
        found: &Poly,
        expected: &Poly,
        message: impl FnOnce() -> Vec<String>,
    ) {
        if found != expected {
            let values = [self.builder.emit(found), self.builder.emit(expected)];
            self.trap_if(
                values[0].differs(values[1]),
                DiagnosticKind::Trap,
                &values,
                message,
            );
        }
    }

    pub(crate) fn proves_range(&self, low: &Poly, high: &Poly, extent: &Poly) -> bool {
        self.facts.proves(low) && self.facts.proves_below(high, extent)
    }

    /// Traps unless `0 <= low` and `high < extent`, where `low <= high`. The message is given the value that
    /// is out of range and then the extent.
    pub(crate) fn check_range(
        &mut self,
        low: &Poly,
        high: &Poly,
        extent: &Poly,
        message: &dyn Fn() -> Vec<String>,
    ) {
        let (low_is_proved, high_is_proved) = (
            self.facts.proves(low),
            self.facts.proves_below(high, extent),
        );
        if low_is_proved && high_is_proved {
            return;
        }
        if self.abandon_speculation() {
            return;
        }
        let is_exact = [low, high, extent]
            .iter()
            .all(|poly| self.facts.fits_register(poly));
        let mut check = Hoisted {
            depth: self.builder.depth(),
            ends: [low.clone(), high.clone()],
            trips: Vec::from_iter(self.active_lanes.clone()),
        };
        for scope in self.loops.iter().rev() {
            match self.hoist(&check, scope, extent) {
                Some(outer) if is_exact => check = outer,
                _ => break,
            }
        }
        let limit = self.builder.emit(extent);
        let bound = if self.facts.proves(extent) {
            limit
        } else {
            limit.at_least(0)
        };
        let needs_low = !(low_is_proved && is_exact) && check.ends[0] != check.ends[1];
        for end in &check.ends[usize::from(!needs_low)..] {
            let end = self.builder.emit(end);
            let outside = bound.compare(Comparison::LeU, end);
            let condition = check.trips.iter().fold(outside, |all, trips| {
                all & self.builder.emit(trips).above(0)
            });
            self.trap_at(
                check.depth,
                condition,
                DiagnosticKind::Trap,
                &[end, limit],
                message,
            );
        }
        if is_exact && self.active_lanes.is_none() {
            self.facts.assume(Some(low.clone()));
            self.facts.assume_below(high, extent);
        }
    }

    /// The check that covers every iteration of `scope`, to be made once before it.
    fn hoist(&self, check: &Hoisted, scope: &LoopScope, extent: &Poly) -> Option<Hoisted> {
        // A check under a condition is not made in every iteration.
        if scope.depth != check.depth {
            return None;
        }
        let trips = scope.trips.as_ref()?;
        let extreme = |end: &Poly, highest: bool| {
            let (slope, rest) = end.linear_in(scope.counter)?;
            let rises = self.facts.proves(&slope);
            if !rises && !self.facts.proves_at_most(&slope, &0.into()) {
                return None;
            }
            let extreme = if rises == highest {
                rest.add_scaled(&slope.times(&trips.plus(-1)?)?, 1)?
            } else {
                rest
            };
            self.facts.fits_register(&extreme).then_some(extreme)
        };
        let ends = [
            extreme(&check.ends[0], false)?,
            extreme(&check.ends[1], true)?,
        ];
        let is_invariant = |poly: &Poly| {
            poly.atoms()
                .all(|atom| self.builder.depth_of(atom) < scope.depth)
        };
        let may_be_empty = trips.as_constant().is_none_or(|trips| trips < 1);
        if !ends
            .iter()
            .chain(&check.trips)
            .chain([extent])
            .all(is_invariant)
        {
            return None;
        }
        let mut left = check.trips.clone();
        if may_be_empty {
            left.push(trips.clone());
        }
        Some(Hoisted {
            depth: scope.depth - 1,
            ends,
            trips: left,
        })
    }

    /// The bytes of a dense array, after trapping if an extent is negative or the size could overflow.
    pub(crate) fn checked_size(
        &mut self,
        extents: &[Poly],
        element_bytes: usize,
        name: &str,
    ) -> Poly {
        let builder = self.builder;
        let mut size = Poly::from(element_bytes as i64);
        let mut most = element_bytes as f64;
        for extent in extents {
            let (low, high) = self.facts.range(extent);
            most *= low.abs().max(high.abs()).max(1) as f64;
            size = self.builder.multiply(&size, extent);
        }
        if most > HUGE {
            let float = |value: f64| builder.float(value, Type::F64);
            let magnitude = |poly: &Poly| {
                poly.terms().iter().fold(
                    float((poly.constant as f64).abs()),
                    |sum, (monomial, coefficient)| {
                        let factors = monomial
                            .factors()
                            .iter()
                            .map(|atom| builder.value(*atom).convert(Lane::F64, true));
                        sum + factors
                            .fold(float(*coefficient as f64), |product, factor| {
                                product * factor
                            })
                            .abs()
                    },
                )
            };
            let estimate = extents
                .iter()
                .fold(float(element_bytes as f64), |size, extent| {
                    size * magnitude(extent).at_least(1.0)
                });
            self.trap_if(
                estimate.above(HUGE),
                DiagnosticKind::Limit,
                &[],
                message!("`{name}` does not fit in memory"),
            );
        }
        for extent in extents {
            if !self.facts.proves(extent) {
                let value = self.builder.emit(extent);
                self.trap_if(
                    value.below(0),
                    DiagnosticKind::Trap,
                    &[value],
                    message!("`{name}` has the negative extent ", ""),
                );
                self.facts.assume(Some(extent.clone()));
            }
        }
        size
    }
}

/// A bounds check on its way out of loops.
struct Hoisted {
    depth: usize,
    /// The least and the greatest index.
    ends: [Poly; 2],
    /// The lengths of the loops that it has left. If one is empty, no access is made.
    trips: Vec<Poly>,
}
