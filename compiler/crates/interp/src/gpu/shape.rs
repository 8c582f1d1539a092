use tirlab_ir::join;

/// The extents of a grid or a block, along x, y and z.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape(pub [i64; 3]);

impl Shape {
    pub(super) const ONE: Shape = Shape([1; 3]);

    /// The number of its points.
    pub fn count(self) -> i64 {
        self.0.into_iter().fold(1, i64::saturating_mul)
    }

    /// The point with this number, counting with x fastest.
    pub fn point(self, number: i64) -> [i64; 3] {
        let [x, y, _] = self.0;
        [number % x, number / x % y, number / x / y]
    }

    /// That point as `3` or `(3, 1)`, up to the last direction that has more than one.
    pub fn name(self, number: i64) -> String {
        match self.0.iter().rposition(|extent| *extent > 1) {
            None | Some(0) => number.to_string(),
            Some(last) => format!("({})", join(&self.point(number)[..=last])),
        }
    }
}
