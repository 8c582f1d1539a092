//! Cutting a TIR vector of any length into registers.

use tirlab_ir::DType;

/// The lanes of a TIR value that one register holds. The register's lanes past `count` hold anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub(super) start: u16,
    pub(super) count: u8,
    /// The lanes of the register.
    pub(super) width: u8,
}

impl Part {
    pub(super) const SCALAR: Part = Part::lane(0);

    pub(super) const fn lane(start: u16) -> Part {
        Part {
            start,
            count: 1,
            width: 1,
        }
    }

    /// The parts of a value of `dtype`, for registers of `register_lanes` 32-bit lanes. 64-bit lanes stay scalar.
    pub(super) fn split(dtype: DType, register_lanes: u8) -> Vec<Part> {
        if dtype.bits > 32 {
            return (0..dtype.lanes).map(Part::lane).collect();
        }
        Part::cut(dtype.lanes, |left| {
            // A register of 16 lanes is always full, so what is left over goes in shorter ones.
            let count = if left >= register_lanes.into() {
                register_lanes
            } else {
                left.min(8) as u8
            };
            (
                count,
                if count == 1 {
                    1
                } else {
                    count.next_power_of_two().max(4)
                },
            )
        })
    }

    /// As [`split`](Self::split), but 64-bit lanes go in vectors too, each of them full.
    pub(super) fn split_with_long_lanes(dtype: DType, register_lanes: u8) -> Vec<Part> {
        if dtype.bits <= 32 {
            return Part::split(dtype, register_lanes);
        }
        Part::cut(dtype.lanes, |left| {
            let count = 1 << left.min((register_lanes / 2).into()).ilog2();
            (count, count)
        })
    }

    /// `next` gives the count and width of a part, from the lanes that are left.
    fn cut(lanes: u16, next: impl Fn(u16) -> (u8, u8)) -> Vec<Part> {
        let (mut parts, mut start) = (Vec::new(), 0);
        while start < lanes {
            let (count, width) = next(lanes - start);
            parts.push(Part {
                start,
                count,
                width,
            });
            start += u16::from(count);
        }
        parts
    }

    pub(super) fn is_scalar(self) -> bool {
        self.count == 1
    }

    pub(super) fn lanes(self) -> std::ops::Range<u16> {
        self.start..self.start + u16::from(self.count)
    }
}
