//! Traps, and bounds checks that are proved, moved out of loops or made in place.

use super::lowerer::Lowerer;
use super::poly::Poly;
use super::value::Value;
use crate::lir::{Comparison, InstKind, Lane, Reg, TrapSite, Type};
use tirlab_ir::tir::Expr;
use tirlab_source::{DiagnosticKind, Result, Span, limits};

/// No memory is this large, and sums of such sizes do not overflow.
const HUGE: f64 = (1u64 << 58) as f64;

/// A counted loop that is being lowered.
pub(super) struct LoopScope {
    /// The depth of its body.
    pub(super) depth: usize,
    /// Counts from zero.
    pub(super) counter: Reg,
    /// The exact number of iterations, if it always makes all of them.
    pub(super) trips: Option<Poly>,
}

/// The pieces of a trap's message, formatted only if the trap is needed.
macro_rules! message {
    ($($piece:literal),+) => {
        || vec![$(format!($piece)),+]
    };
}

pub(super) use message;

impl<'a> Lowerer<'a> {
    /// Stops the program if `condition` holds, with up to two `I64` values between the message's pieces.
    pub(super) fn trap_if(
        &mut self,
        condition: Value<'a>,
        kind: DiagnosticKind,
        values: &[Value<'a>],
        message: impl FnOnce() -> Vec<String>,
    ) {
        self.trap_at(self.builder.depth(), condition, kind, values, message);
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
        if let Some(safe) = &mut self.speculation {
            *safe = false;
            return;
        }
        let site = self.unit.traps.len() as u32;
        self.unit.traps.push(TrapSite {
            kind,
            span: self.builder.span(),
            pieces: message(),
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

    pub(super) fn check_divisor(&mut self, divisor: Value<'a>) {
        self.trap_if(
            divisor.equals(0),
            DiagnosticKind::Trap,
            &[],
            message!("integer division by zero"),
        );
    }

    /// The depth to give a callee, which is checked against the limit.
    pub(super) fn deeper(&mut self) -> Value<'a> {
        let (depth, limit) = (self.call_depth + 1, limits::CALL_DEPTH);
        let message = message!("calls are nested more than {limit} deep");
        self.trap_if(
            depth.above(limit as i64),
            DiagnosticKind::Limit,
            &[],
            message,
        );
        depth
    }

    /// Traps unless the two are equal. The message is given `found` and then `expected`.
    pub(super) fn check_equal(
        &mut self,
        found: &Poly,
        expected: &Poly,
        message: impl FnOnce() -> Vec<String>,
    ) {
        if found != expected {
            let values = [self.emit(found), self.emit(expected)];
            self.trap_if(
                values[0].differs(values[1]),
                DiagnosticKind::Trap,
                &values,
                message,
            );
        }
    }

    pub(super) fn checked_index(
        &mut self,
        index: &Expr,
        extent: &Expr,
        lane: u16,
        span: Span,
    ) -> Result<Poly> {
        let (index, extent) = (self.poly(index, lane)?, self.poly(extent, lane)?);
        let outer = self.builder.enter_span(span);
        let of = self
            .indexed
            .as_ref()
            .map(|name| format!(" of `{name}`"))
            .unwrap_or_default();
        self.check_range(
            &index,
            &index,
            &extent,
            &message!(
                "index ",
                " is out of bounds for a dimension{of} with extent ",
                ""
            ),
        );
        self.builder.enter_span(outer);
        Ok(index)
    }

    pub(super) fn proves_range(&self, low: &Poly, high: &Poly, extent: &Poly) -> bool {
        self.facts.proves(low) && self.facts.proves_below(high, extent)
    }

    /// Traps unless `0 <= low` and `high < extent`, where `low <= high`. The message is given the value that
    /// is out of range and then the extent.
    pub(super) fn check_range(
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
        if let Some(safe) = &mut self.speculation {
            *safe = false;
            return;
        }
        let is_exact = [low, high, extent]
            .iter()
            .all(|poly| self.facts.fits_register(poly));
        let mut check = Hoisted {
            depth: self.builder.depth(),
            ends: [low.clone(), high.clone()],
            trips: Vec::new(),
        };
        for scope in self.loops.iter().rev() {
            match self.hoist(&check, scope, extent) {
                Some(outer) if is_exact => check = outer,
                _ => break,
            }
        }
        let limit = self.emit(extent);
        let bound = if self.facts.proves(extent) {
            limit
        } else {
            limit.at_least(0)
        };
        let needs_low = !(low_is_proved && is_exact) && check.ends[0] != check.ends[1];
        for end in &check.ends[usize::from(!needs_low)..] {
            let end = self.emit(end);
            let outside = bound.compare(Comparison::LeU, end);
            let condition = check
                .trips
                .iter()
                .fold(outside, |all, trips| all & self.emit(trips).above(0));
            self.trap_at(
                check.depth,
                condition,
                DiagnosticKind::Trap,
                &[end, limit],
                message,
            );
        }
        if is_exact {
            self.facts.assume(Some(low.clone()));
            self.facts.assume_below(high, extent);
        }
    }

    /// The check that covers every iteration of `scope`, to be made once before it.
    fn hoist(&self, check: &Hoisted, scope: &LoopScope, extent: &Poly) -> Option<Hoisted> {
        let trips = scope
            .trips
            .as_ref()
            .filter(|_| scope.depth == check.depth)?;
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
        ends.iter()
            .chain(&check.trips)
            .chain([extent])
            .all(is_invariant)
            .then(|| Hoisted {
                depth: scope.depth - 1,
                ends: ends.clone(),
                trips: check
                    .trips
                    .iter()
                    .chain(may_be_empty.then_some(trips))
                    .cloned()
                    .collect(),
            })
    }

    /// The bytes of a dense array, after trapping if an extent is negative or the size could overflow.
    pub(super) fn checked_size(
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
            size = self.multiply(&size, extent);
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
                let value = self.emit(extent);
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
