use tirlab_ir::DType;

/// The integers from `min` to `max`, both included. `i64::MIN` and `i64::MAX` stand for no bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub min: i64,
    pub max: i64,
}

impl Interval {
    pub(crate) const EVERYTHING: Interval = Interval {
        min: i64::MIN,
        max: i64::MAX,
    };

    pub fn new(min: i64, max: i64) -> Interval {
        // A bound that saturated on the far side must not read as infinite.
        Interval {
            min: min.min(i64::MAX - 1),
            max: max.max(i64::MIN + 1),
        }
    }

    pub fn point(value: i64) -> Interval {
        Interval::new(value, value)
    }

    /// Every value of `dtype`.
    pub fn of(dtype: DType) -> Interval {
        dtype
            .integer_range()
            .map_or(Interval::EVERYTHING, |(min, max)| {
                Interval::clamped(min, max)
            })
    }

    fn clamped(min: i128, max: i128) -> Interval {
        let clamp = |value: i128| value.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        Interval::new(clamp(min), clamp(max))
    }

    pub fn as_constant(self) -> Option<i64> {
        (self.min == self.max).then_some(self.min)
    }

    pub fn is_finite(self) -> bool {
        self.min != i64::MIN && self.max != i64::MAX
    }

    pub fn contains(self, other: Interval) -> bool {
        self.min <= other.min && other.max <= self.max
    }

    pub fn union(self, other: Interval) -> Interval {
        Interval {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
        }
    }

    /// Disjoint intervals only meet in code that never runs, where either will do.
    pub(crate) fn intersect(self, other: Interval) -> Interval {
        let both = Interval {
            min: self.min.max(other.min),
            max: self.max.min(other.max),
        };
        if both.min <= both.max { both } else { self }
    }

    pub(super) fn plus(self, other: Interval) -> Interval {
        let add = |a: i64, b: i64, none: i64| {
            if a == none || b == none {
                none
            } else {
                a.saturating_add(b)
            }
        };
        Interval::new(
            add(self.min, other.min, i64::MIN),
            add(self.max, other.max, i64::MAX),
        )
    }

    pub(super) fn times(self, other: Interval) -> Interval {
        let multiply = |a: i64, b: i64| match (a, b) {
            (0, _) | (_, 0) => 0,
            (i64::MIN | i64::MAX, _) | (_, i64::MIN | i64::MAX) if (a < 0) == (b < 0) => i64::MAX,
            (i64::MIN | i64::MAX, _) | (_, i64::MIN | i64::MAX) => i64::MIN,
            _ => a.saturating_mul(b),
        };
        let (a, b) = (multiply(self.min, other.min), multiply(self.min, other.max));
        let (c, d) = (multiply(self.max, other.min), multiply(self.max, other.max));
        Interval::new(a.min(b).min(c.min(d)), a.max(b).max(c.max(d)))
    }

    /// The floor of the quotient, where the divisor is never negative.
    pub(super) fn floor_div(self, divisor: Interval) -> Interval {
        let (least, most) = (divisor.min.max(1), divisor.max.max(1));
        let divide = |value: i64, by: i64| {
            if value == i64::MIN || value == i64::MAX {
                value
            } else {
                value.div_euclid(by)
            }
        };
        Interval::new(
            divide(self.min, if self.min < 0 { least } else { most }),
            divide(self.max, if self.max < 0 { most } else { least }),
        )
    }

    /// The remainder of [`Interval::floor_div`].
    pub(super) fn floor_mod(self, divisor: Interval) -> Interval {
        let most = if divisor.max == i64::MAX {
            i64::MAX
        } else {
            divisor.max.max(1) - 1
        };
        Interval::new(
            0,
            if self.min >= 0 {
                most.min(self.max)
            } else {
                most
            },
        )
    }

    pub(super) fn least(self, other: Interval) -> Interval {
        Interval {
            min: self.min.min(other.min),
            max: self.max.min(other.max),
        }
    }

    pub(super) fn greatest(self, other: Interval) -> Interval {
        Interval {
            min: self.min.max(other.min),
            max: self.max.max(other.max),
        }
    }
}
