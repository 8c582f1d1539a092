//! The three kernels of a Winograd convolution: the tiles' transform, their products, and the transform back.

use tirlab_arith::simplify;
use tirlab_ir::DType;
use tirlab_ir::tir::{Buffer, Expr, Intrinsic, PrimFunc, Stmt};
use tirlab_source::Span;

use super::pairs;
use super::transform::{Transform, combination};
use crate::fuse::{ANCHOR_PATTERN, PATTERN_KEY};
use crate::layout::kernels::{f32_buffer, kernel, own_extent, stage, sum};

/// What the image and the weights hold.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Elements {
    /// float32, with the weights packed in panels.
    Floats { panel_width: i64 },
    /// [Words of two int16](super::pairs). The channels are counted in words.
    Pairs,
}

/// The sizes of one convolution.
#[derive(Clone)]
pub(super) struct Geometry {
    pub(super) transform: &'static Transform,
    pub(super) elements: Elements,
    pub(super) batch: Expr,
    /// The image's height and width.
    pub(super) sides: [Expr; 2],
    /// Above, to the left, below and to the right.
    pub(super) padding: [i64; 4],
    pub(super) channels: i64,
    pub(super) filters: i64,
}

impl Geometry {
    /// The same, with a kernel's own symbols for the image's sizes.
    pub(super) fn for_kernel(&self) -> Geometry {
        Geometry {
            batch: own_extent(&self.batch, "n"),
            sides: [
                own_extent(&self.sides[0], "h"),
                own_extent(&self.sides[1], "w"),
            ],
            ..self.clone()
        }
    }

    fn buffer(&self, name: &str, shape: Vec<Expr>) -> Buffer {
        match self.elements {
            Elements::Floats { .. } => f32_buffer(name, shape),
            Elements::Pairs => Buffer::new(name, DType::I32, shape),
        }
    }

    /// `value`, after `change` if the elements are pairs.
    fn for_pairs(&self, change: fn(Expr) -> Expr, value: Expr) -> Expr {
        match self.elements {
            Elements::Floats { .. } => value,
            Elements::Pairs => change(value),
        }
    }

    /// What the result's side has more than the image's.
    fn growth(&self, axis: usize) -> i64 {
        self.padding[axis] + self.padding[axis + 2] - 2
    }

    fn result_side(&self, axis: usize) -> Expr {
        simplify(&(&self.sides[axis] + self.growth(axis)))
    }

    fn tiles_along(&self, axis: usize) -> Expr {
        simplify(&self.result_side(axis).ceil_div(self.transform.step()))
    }

    /// One element for each pixel of the image.
    pub(super) fn pixel_shape(&self) -> Vec<Expr> {
        [std::slice::from_ref(&self.batch), &self.sides[..]].concat()
    }

    /// One element for each tile.
    pub(super) fn grid_shape(&self) -> Vec<Expr> {
        vec![self.batch.clone(), self.tiles_along(0), self.tiles_along(1)]
    }

    /// The transformed tiles.
    pub(super) fn tiled_shape(&self, channels: i64) -> Vec<Expr> {
        let side = self.transform.side();
        extended(self.grid_shape(), [side, side, channels])
    }

    /// The same, with one row for each tile. Images are laid end to end, unless only their number is symbolic: a
    /// literal count of rows needs no guards.
    pub(super) fn matrix_shape(&self, channels: i64) -> Vec<Expr> {
        let tiles = simplify(&(self.tiles_along(0) * self.tiles_along(1)));
        let rows = match (self.batch.as_int(), tiles.as_int()) {
            (None, Some(_)) => vec![self.batch.clone(), tiles],
            _ => vec![Expr::i64(1), simplify(&(&self.batch * tiles))],
        };
        extended(rows, [self.transform.side().pow(2), channels])
    }

    pub(super) fn result_shape(&self) -> Vec<Expr> {
        let pixels = vec![self.batch.clone(), self.result_side(0), self.result_side(1)];
        extended(pixels, [self.filters])
    }

    /// The pixel at row `y` and column `x` of the padded image.
    pub(super) fn padded_pixel(&self, image: &Buffer, [n, y, x, c]: [&Expr; 4]) -> Expr {
        let is_inside = |at: &Expr, axis: usize| {
            let start = self.padding[axis];
            at.clone()
                .ge(start)
                .and(at.clone().lt(&image.shape[axis + 1] + start))
        };
        let pixel = image.at([
            n.clone(),
            y - self.padding[0],
            x - self.padding[1],
            c.clone(),
        ]);
        let (pixel, zero) = (
            self.for_pairs(pairs::as_number, pixel),
            Expr::int(0, image.dtype),
        );
        Expr::if_then_else(is_inside(y, 0).and(is_inside(x, 1)), pixel, zero)
    }

    /// `Bᵀ d B` for each tile `d`.
    pub(super) fn input_kernel(&self, span: Span) -> PrimFunc {
        let own = self.for_kernel();
        let (step, matrix) = (self.transform.step(), self.transform.input);
        let image = self.buffer("image", extended(own.pixel_shape(), [self.channels]));
        let covered = |axis| simplify(&(own.tiles_along(axis) * step + 2));
        let padded = vec![own.batch.clone(), covered(0), covered(1)];
        let padded = self.buffer("padded", extended(padded, [self.channels]));
        let columns = self.buffer("columns", own.tiled_shape(self.channels));
        let tiles = self.buffer("tiles", own.tiled_shape(self.channels));
        let stages = [
            stage(&padded, span, |i| {
                own.padded_pixel(&image, [&i[0], &i[1], &i[2], &i[3]])
            }),
            stage(&columns, span, |i| {
                let (top, x) = (&i[1] * step, &i[2] * step + &i[4]);
                combination(matrix, &i[3], |row| {
                    padded.at([i[0].clone(), &top + row, x.clone(), i[5].clone()])
                })
            }),
            stage(&tiles, span, |i| {
                let element =
                    combination(matrix, &i[4], |column| columns.at(replaced(i, 4, column)));
                self.for_pairs(pairs::as_pair, element)
            }),
        ];
        anchor(vec![image, tiles], vec![padded, columns], stages, span)
    }

    /// For each element of a tile, the product of all tiles' channels with the weights.
    pub(super) fn product_kernel(&self, span: Span) -> PrimFunc {
        let rows = self.matrix_shape(self.channels);
        let rows = vec![own_extent(&rows[0], "n"), own_extent(&rows[1], "rows")];
        let taps = self.transform.side().pow(2);
        let tiles = self.buffer("tiles", extended(rows.clone(), [taps, self.channels]));
        let products = self.buffer("products", extended(rows, [taps, self.filters]));
        let weights = match self.elements {
            Elements::Floats { panel_width: width } => extended(
                Vec::new(),
                [taps, (self.filters - 1) / width + 1, self.channels, width],
            ),
            Elements::Pairs => extended(Vec::new(), [taps, self.filters, self.channels]),
        };
        let weights = self.buffer("weights", weights);
        let sums = sum(&products, &tiles.shape[3..], span, |i, k| {
            let (tap, filter, channel) = (&i[2], &i[3], &k[0]);
            let element = tiles.at([&i[0], &i[1], tap, channel].map(Expr::clone));
            match self.elements {
                Elements::Floats { panel_width: width } => {
                    element
                        * weights.at([tap.clone(), filter / width, channel.clone(), filter % width])
                }
                Elements::Pairs => {
                    let weight = weights.at([tap, filter, channel].map(Expr::clone));
                    Expr::intrinsic(Intrinsic::Dot2, vec![element, weight])
                }
            }
        });
        anchor(vec![tiles, weights, products], Vec::new(), [sums], span)
    }

    /// `Aᵀ m A` for each tile of products `m`. A tile that was computed directly has its results in its corner.
    pub(super) fn output_kernel(&self, span: Span) -> PrimFunc {
        // Its symbols are the result's sides, since no argument has the image's.
        let image_side = |axis, name| own_extent(&self.result_side(axis), name) - self.growth(axis);
        let own = Geometry {
            sides: [image_side(0, "h"), image_side(1, "w")],
            ..self.for_kernel()
        };
        let (step, matrix) = (self.transform.step(), self.transform.output);
        let products = self.buffer("products", own.tiled_shape(self.filters));
        let is_guarded = self.elements != Elements::Pairs;
        let is_direct = is_guarded.then(|| Buffer::new("is_direct", DType::BOOL, own.grid_shape()));
        let rows = extended(
            own.grid_shape(),
            [step, self.transform.side(), self.filters],
        );
        let rows = self.buffer("rows", rows);
        let result = self.buffer("convolved", own.result_shape());
        let stages = [
            stage(&rows, span, |i| {
                combination(matrix, &i[3], |row| products.at(replaced(i, 3, row)))
            }),
            stage(&result, span, |i| {
                let (y, x) = (&i[1], &i[2]);
                let at = [
                    i[0].clone(),
                    y / step,
                    x / step,
                    y % step,
                    x % step,
                    i[3].clone(),
                ];
                let transformed =
                    combination(matrix, &at[4], |column| rows.at(replaced(&at, 4, column)));
                match &is_direct {
                    Some(is_direct) => {
                        Expr::if_then_else(is_direct.at(&at[..3]), products.at(at), transformed)
                    }
                    None => pairs::quarter(transformed),
                }
            }),
        ];
        let params = [products].into_iter().chain(is_direct).chain([result]);
        anchor(params.collect(), vec![rows], stages, span)
    }
}

pub(super) fn extended<const N: usize>(mut shape: Vec<Expr>, literals: [i64; N]) -> Vec<Expr> {
    shape.extend(literals.map(Expr::i64));
    shape
}

fn replaced(indices: &[Expr], position: usize, literal: i64) -> Vec<Expr> {
    let mut indices = indices.to_vec();
    indices[position] = Expr::i64(literal);
    indices
}

/// A kernel that fusion treats as it does a convolution: it takes in no producer but a transpose.
fn anchor(
    params: Vec<Buffer>,
    allocs: Vec<Buffer>,
    stages: impl IntoIterator<Item = Stmt>,
    span: Span,
) -> PrimFunc {
    let mut kernel = kernel(params, allocs, stages, span);
    kernel.attrs.set(PATTERN_KEY, ANCHOR_PATTERN);
    kernel
}
