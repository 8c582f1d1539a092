//! Keeps a pixel from spoiling the results whose window does not hold it.
//!
//! Winograd's sums mix all pixels of a tile, and count on those outside a result's window to cancel. A NaN or an
//! infinity never cancels, and a pixel that is far larger than its neighbours leaves its rounding error. So each tile
//! is judged by the *energy* of its pixels, which is the sum of the squares of their channels. One that fails is
//! convolved directly.

use tirlab_ir::tir::{Buffer, Expr, Loop, LoopKind, PrimFunc, Stmt, StmtKind, Var};
use tirlab_ir::{DType, Tensor};
use tirlab_source::Span;

use super::stages::{Geometry, extended};
use crate::layout::kernels::{f32_buffer, kernel, private_kernel, sum};
use crate::tir::UNPARTITIONED_KEY;

/// How many times the energy of the faintest centre of a window a whole tile may have. Even pixels give 36, and the
/// rounding error grows as the square root, so a result keeps all but one of the digits that it usually has.
const MOST_CONTRAST: f64 = 4096.0;
/// No larger weight or pixel is transformed. The transforms together multiply by less than 2¹⁶, so a product of two
/// such numbers is below 2⁹⁶, and no sum of those reaches float32's 2¹²⁸.
const LARGEST_NUMBER: f32 = (1u64 << 40) as f32;

/// Whether every window holds the pixel of the image that is nearest to its centre, which is what it is judged by.
pub(super) fn covers(sides: &[Expr; 2], padding: [i64; 4]) -> bool {
    let most = |side: &Expr| match side.as_int() {
        Some(1..) => 2,
        // The side may be zero, and then there must be no window.
        _ => 1,
    };
    let sides = sides.iter().cycle();
    padding
        .iter()
        .zip(sides)
        .all(|(padding, side)| *padding <= most(side))
}

/// Whether the float32 weight is finite, and small enough that no transform overflows.
pub(super) fn accepts_weight(weight: &Tensor) -> bool {
    let elements: &[[u8; 4]] = weight.bytes().as_chunks().0;
    // Without their signs floats are in the order of their bits, with NaN last.
    let magnitudes = elements
        .iter()
        .map(|bytes| i32::from_le_bytes(*bytes) & i32::MAX);
    magnitudes.fold(0, i32::max) <= LARGEST_NUMBER.to_bits().cast_signed()
}

/// The energy of each pixel.
pub(super) fn energy_kernel(geometry: &Geometry, span: Span) -> PrimFunc {
    let pixels = geometry.for_kernel().pixel_shape();
    let image = f32_buffer("image", extended(pixels.clone(), [geometry.channels]));
    let energies = f32_buffer("energies", pixels);
    let squares = sum(&energies, &image.shape[3..], span, |pixel, channel| {
        let element = image.at([pixel, channel].concat());
        &element * &element
    });
    kernel(vec![image, energies], Vec::new(), [squares], span)
}

/// Judges each tile, and overwrites the products of one that fails with its results.
///
/// It takes the image, the weight and the energies, and writes the products and a bool for each tile. All its sizes
/// are symbolic, so that the convolutions of a model share it.
pub(super) fn guard_kernel(geometry: &Geometry, span: Span) -> PrimFunc {
    let names = [
        "n", "h", "w", "channels", "filters", "down", "across", "matrices", "rows",
    ];
    let [n, h, w, channels, filters, down, across, matrices, rows] =
        names.map(|name| Var::new(name, DType::I64).expr());
    let taps = Expr::i64(geometry.transform.side().pow(2));
    let guard = Guard {
        geometry,
        image: f32_buffer(
            "image",
            vec![n.clone(), h.clone(), w.clone(), channels.clone()],
        ),
        weight: f32_buffer("weight", extended(vec![filters.clone(), channels], [3, 3])),
        energies: f32_buffer("energies", vec![n.clone(), h, w]),
        products: f32_buffer("products", vec![matrices, rows, taps, filters]),
        is_direct: Buffer::new(
            "is_direct",
            DType::BOOL,
            vec![n.clone(), down.clone(), across.clone()],
        ),
        span,
    };
    let body = guard.repeat("image", n, LoopKind::Serial, |image| {
        guard.repeat("y", down, LoopKind::Parallel, |y| {
            guard.repeat("x", across, LoopKind::Serial, |x| {
                let tile = [image, y, x];
                let is_direct = guard.is_direct.at(tile.clone());
                Stmt::seq([
                    guard.judge(&tile),
                    Stmt::guarded(is_direct, guard.convolve(&tile), span),
                ])
            })
        })
    });
    let params = vec![
        guard.image,
        guard.weight,
        guard.energies,
        guard.products,
        guard.is_direct,
    ];
    private_kernel(params, body, span)
}

/// The parameters of the guard's kernel. A tile is given as its image, its row and its column.
struct Guard<'a> {
    geometry: &'a Geometry,
    image: Buffer,
    weight: Buffer,
    energies: Buffer,
    products: Buffer,
    is_direct: Buffer,
    span: Span,
}

impl Guard<'_> {
    /// Sets `is_direct` for the tile.
    fn judge(&self, tile: &[Expr; 3]) -> Stmt {
        let (step, side) = (
            self.geometry.transform.step(),
            self.geometry.transform.side(),
        );
        let [total, least] = ["total", "least"].map(|name| f32_buffer(name, vec![Expr::i64(1)]));
        let first = || vec![Expr::i64(0)];
        let set = |buffer: &Buffer, value| Stmt::store(buffer, first(), value, self.span);
        // Outside the image, the nearest pixel stands in. That can only add to the total.
        let nearest = |axis: usize, offset: Expr| {
            let place = &tile[axis + 1] * step + offset - self.geometry.padding[axis];
            place.max(0).min(&self.energies.shape[axis + 1] - 1)
        };
        let energy = |y, x| {
            self.energies
                .at([tile[0].clone(), nearest(0, y), nearest(1, x)])
        };
        let largest = f64::from(LARGEST_NUMBER).powi(2);
        // A NaN in the total fails the comparison.
        let is_even = total
            .at(first())
            .le((least.at(first()) * MOST_CONTRAST).min(largest));
        Stmt::seq([
            Stmt::allocate(total.clone(), self.span),
            Stmt::allocate(least.clone(), self.span),
            set(&total, Expr::float(0.0, DType::F32)),
            set(&least, Expr::float(largest, DType::F32)),
            self.square(side, |y, x| set(&total, total.at(first()) + energy(y, x))),
            self.square(step, |y, x| {
                set(&least, least.at(first()).min(energy(y + 1, x + 1)))
            }),
            Stmt::store(&self.is_direct, tile.to_vec(), !is_even, self.span),
        ])
    }

    /// Convolves the tile directly. A vector holds all its results for one filter, so the weight needs no packing.
    fn convolve(&self, tile: &[Expr; 3]) -> Stmt {
        let step = self.geometry.transform.step();
        let (filters, channels) = (&self.weight.shape[0], &self.weight.shape[1]);
        let windows = f32_buffer(
            "windows",
            extended(vec![channels.clone()], [3, 3, step * step]),
        );
        let gather = self.repeat("c", channels.clone(), LoopKind::Serial, |c| {
            self.square(3, |dy, dx| {
                self.square(step, |y, x| {
                    let (row, column) = (&tile[1] * step + &y + &dy, &tile[2] * step + &x + &dx);
                    let pixel = self
                        .geometry
                        .padded_pixel(&self.image, [&tile[0], &row, &column, &c]);
                    Stmt::store(&windows, vec![c, dy, dx, y * step + x], pixel, self.span)
                })
            })
        });
        let each_filter = self.repeat("f", filters.clone(), LoopKind::Serial, |filter| {
            self.apply_filter(tile, &windows, &filter)
        });
        Stmt::seq([Stmt::allocate(windows, self.span), gather, each_filter])
    }

    /// Stores the tile's results for one filter. Each column of taps has a sum of its own, to hide their latency.
    fn apply_filter(&self, tile: &[Expr; 3], windows: &Buffer, filter: &Expr) -> Stmt {
        let (step, side) = (
            self.geometry.transform.step(),
            self.geometry.transform.side(),
        );
        let sums = f32_buffer("sums", extended(Vec::new(), [3, step * step]));
        let update = |value: &dyn Fn(Expr, Expr) -> Expr| {
            self.repeat("dx", Expr::i64(3), LoopKind::Unrolled, |dx| {
                self.repeat(
                    "lane",
                    Expr::i64(step * step),
                    LoopKind::Vectorized,
                    |lane| {
                        Stmt::store(
                            &sums,
                            vec![dx.clone(), lane.clone()],
                            value(dx, lane),
                            self.span,
                        )
                    },
                )
            })
        };
        let accumulate = self.repeat("c", windows.shape[0].clone(), LoopKind::Serial, |c| {
            self.repeat("dy", Expr::i64(3), LoopKind::Serial, |dy| {
                update(&|dx, lane| {
                    let weight = self.weight.at([filter, &c, &dy, &dx].map(Expr::clone));
                    let pixel = windows.at([&c, &dy, &dx, &lane].map(Expr::clone));
                    sums.at([dx, lane]) + pixel * weight
                })
            })
        });
        let (grid, rows) = (&self.is_direct.shape, &self.products.shape[1]);
        let number = (&tile[0] * &grid[1] + &tile[1]) * &grid[2] + &tile[2];
        let store = self.square(step, |y, x| {
            let [a, b, c] = [0, 1, 2].map(|dx| sums.at([Expr::i64(dx), &y * step + &x]));
            let at = vec![&number / rows, &number % rows, y * side + x, filter.clone()];
            Stmt::store(&self.products, at, a + b + c, self.span)
        });
        let clear = update(&|_, _| Expr::float(0.0, DType::F32));
        Stmt::seq([
            Stmt::allocate(sums.clone(), self.span),
            clear,
            accumulate,
            store,
        ])
    }

    /// Two serial loops, over the rows and the columns of a square.
    fn square(&self, side: i64, body: impl FnOnce(Expr, Expr) -> Stmt) -> Stmt {
        self.repeat("i", Expr::i64(side), LoopKind::Serial, |y| {
            self.repeat("j", Expr::i64(side), LoopKind::Serial, |x| body(y, x))
        })
    }

    fn repeat(
        &self,
        name: &str,
        extent: Expr,
        kind: LoopKind,
        body: impl FnOnce(Expr) -> Stmt,
    ) -> Stmt {
        let var = Var::new(name, DType::I64);
        let mut each = Loop::new(var.clone(), extent, body(var.expr()));
        each.kind = kind;
        // Copies for the edges of the image would take longer to compile than all the rest of the convolution.
        if matches!(each.kind, LoopKind::Serial | LoopKind::Parallel) {
            each.annotations.set(UNPARTITIONED_KEY, 1);
        }
        Stmt::new(StmtKind::For(each), self.span)
    }
}
