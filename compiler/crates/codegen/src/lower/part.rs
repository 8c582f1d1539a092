//! Cutting a TIR vector of any length into registers.

use tirlab_ir::DType;

/// The lanes of a TIR value that one register holds. The register's lanes past `count` hold anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub(super) start: u16,
    pub(super) count: u8,
}

impl Part {
    pub(super) const SCALAR: Part = Part::lane(0);

    pub(super) const fn lane(start: u16) -> Part {
        Part { start, count: 1 }
    }

    /// The parts of a value of `dtype`, for registers of `register_lanes` 32-bit lanes. 64-bit lanes stay scalar.
    pub(super) fn split(dtype: DType, register_lanes: u8) -> impl Iterator<Item = Part> {
        let step = if dtype.bits > 32 {
            1
        } else {
            u16::from(register_lanes)
        };
        // A register of 16 lanes is always full, so what is left over goes in shorter ones.
        let whole = dtype.lanes / step * step;
        let cut = |lanes: std::ops::Range<u16>, step: u16| {
            lanes.clone().step_by(step.into()).map(move |start| Part {
                start,
                count: step.min(lanes.end - start) as u8,
            })
        };
        cut(0..whole, step).chain(cut(whole..dtype.lanes, 8))
    }

    /// The lanes of the register.
    pub(super) fn width(self) -> u8 {
        match self.count {
            1 => 1,
            2..=4 => 4,
            5..=8 => 8,
            _ => 16,
        }
    }

    pub(super) fn is_scalar(self) -> bool {
        self.count == 1
    }

    pub(super) fn lanes(self) -> std::ops::Range<u16> {
        self.start..self.start + u16::from(self.count)
    }
}
