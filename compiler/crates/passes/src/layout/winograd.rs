//! `WinogradConvolution`: a 3×3 convolution as `Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A` on overlapping tiles of the image.
//!
//! A tile of 4×4 results takes 36 products for each pair of channels in place of 144, and one of 2×2 takes 16
//! in place of 36. The matrices interpolate at 0, ±1, ±2 and infinity.

use std::mem::take;

use crate::Context;
use crate::autoschedule::panel_width;
use crate::fuse::{ANCHOR_PATTERN, PATTERN_KEY};
use tirlab_ir::graph::{Atom, Binding, CallTir, Function, Type};
use tirlab_ir::tir::{
    Block, BlockIter, Buffer, Expr, Fingerprint, IterKind, Param, PrimFunc, Range, Stmt, StmtKind,
    Var,
};
use tirlab_ir::{Attr, DType, Map, Module, Name, Tensor};
use tirlab_ops::{Builder, attribute};
use tirlab_source::{Result, Span};

struct Transform {
    /// `Bᵀ`, `G` and `Aᵀ`, by rows.
    input: &'static [&'static [f64]],
    weight: &'static [[f32; 3]],
    output: &'static [&'static [f64]],
}

const TWO_BY_TWO: Transform = Transform {
    input: &[
        &[1., 0., -1., 0.],
        &[0., 1., 1., 0.],
        &[0., -1., 1., 0.],
        &[0., 1., 0., -1.],
    ],
    weight: &[
        [1., 0., 0.],
        [0.5, 0.5, 0.5],
        [0.5, -0.5, 0.5],
        [0., 0., 1.],
    ],
    output: &[&[1., 1., 1., 0.], &[0., 1., -1., -1.]],
};

const FOUR_BY_FOUR: Transform = Transform {
    input: &[
        &[4., 0., -5., 0., 1., 0.],
        &[0., -4., -4., 1., 1., 0.],
        &[0., 4., -4., -1., 1., 0.],
        &[0., -2., -1., 2., 1., 0.],
        &[0., 2., -1., -2., 1., 0.],
        &[0., 4., 0., -5., 0., 1.],
    ],
    weight: &[
        [1. / 4., 0., 0.],
        [-1. / 6., -1. / 6., -1. / 6.],
        [-1. / 6., 1. / 6., -1. / 6.],
        [1. / 24., 1. / 12., 1. / 6.],
        [1. / 24., -1. / 12., 1. / 6.],
        [0., 0., 1.],
    ],
    output: &[
        &[1., 1., 1., 1., 1., 0.],
        &[0., 1., -1., 2., -2., 0.],
        &[0., 1., 1., 4., 4., 0.],
        &[0., 1., -1., 8., -8., 1.],
    ],
};

/// Bytes of weights that arrive from memory in a cycle. Transformed weights are larger, which small images cannot repay.
const BYTES_PER_CYCLE: f64 = 6.0;
/// Cycles to transform one vector of one tile element, with its trips through the cache.
const TRANSFORM_CYCLES: f64 = 9.0;
/// It must win clearly, since it costs memory, compile time and a little accuracy.
const REQUIRED_GAIN: f64 = 1.3;
const SMALLEST_CYCLES: f64 = 200_000.0;

/// Rewrites the channels-last, unit-stride 3×3 convolutions by constant float32 weights that a cost model favours.
pub(super) fn use_winograd(module: &Module, context: &Context) -> Result<Module> {
    let (mut result, mut kernels) = (module.clone(), Map::<Fingerprint, Name>::default());
    for (name, function) in module.graph_functions() {
        let plans: Vec<_> = function
            .body
            .bindings
            .iter()
            .map(|binding| Plan::of(binding, function, context))
            .collect();
        if plans.iter().all(Option::is_none) {
            continue;
        }
        let mut function = Function::clone(function);
        let mut builder = Builder::new(take(&mut function.types));
        for (binding, plan) in take(&mut function.body.bindings).into_iter().zip(plans) {
            let Some(plan) = plan else {
                builder.bindings.push(binding);
                continue;
            };
            builder.in_place_of(&binding);
            let mut call = |name: &str, kernel: PrimFunc, args: Vec<Atom>, shape: Vec<Expr>| {
                let name = kernels
                    .entry(Fingerprint::of(&kernel))
                    .or_insert_with(|| result.add(name, kernel));
                CallTir::new(name.clone(), args, Type::tensor(shape, DType::F32))
            };
            let (batch, span) = (&plan.batch, binding.span);
            let own = || {
                batch
                    .as_int()
                    .map_or_else(|| Var::new("n", DType::I64).expr(), Expr::i64)
            };
            let (image, spread) = (
                vec![plan.image.clone()],
                plan.tiled_shape(batch, plan.channels),
            );
            let spread = builder.emit(call(
                "winograd_input",
                plan.input_kernel(&own(), span),
                image,
                spread,
            ))?;
            let rows = builder.call(
                "reshape",
                &[
                    &spread,
                    &Atom::Shape(plan.matrix_shape(batch, plan.channels)),
                ],
            )?;
            let (operands, shape) = (
                vec![rows, plan.weights()?.into()],
                plan.matrix_shape(batch, plan.filters),
            );
            let sums = builder.emit(call(
                "winograd_product",
                plan.product_kernel(&own(), span),
                operands,
                shape,
            ))?;
            let tiles = builder.call(
                "reshape",
                &[&sums, &Atom::Shape(plan.tiled_shape(batch, plan.filters))],
            )?;
            let output = call(
                "winograd_output",
                plan.output_kernel(&own(), span),
                vec![tiles],
                plan.result_shape(batch),
            );
            builder.bind(binding.var, output)?;
        }
        (function.body.bindings, function.types) = (builder.bindings, builder.types);
        result.set(name.clone(), function);
    }
    Ok(result)
}

struct Plan {
    transform: &'static Transform,
    image: Atom,
    weight: Tensor,
    batch: Expr,
    /// Each as height and width.
    input: [i64; 2],
    output: [i64; 2],
    padding: [i64; 2],
    tiles: [i64; 2],
    channels: i64,
    filters: i64,
    width: i64,
}

impl Plan {
    fn of(binding: &Binding, function: &Function, context: &Context) -> Option<Plan> {
        let call = binding.value.as_op("nn.conv2d")?;
        let is = |key: &str, layout: &str| attribute(call, key).as_str() == Some(layout);
        let numbers = |key: &str| {
            attribute(call, key)
                .as_ints()
                .or_else(|| Some(vec![attribute(call, key).as_int()?]))
        };
        let is_one =
            |key: &str| numbers(key).is_some_and(|values| values.iter().all(|value| *value == 1));
        let is_nhwc = is("data_layout", "NHWC")
            && (is("out_layout", "NHWC") || *attribute(call, "out_layout") == Attr::None);
        if !is_nhwc
            || !is("kernel_layout", "OIHW")
            || !["strides", "dilation", "groups"].into_iter().all(is_one)
        {
            return None;
        }
        let shape = |ty: &Type| {
            Some(
                ty.as_tensor()
                    .filter(|ty| ty.dtype == DType::F32)?
                    .dims
                    .known()?
                    .to_vec(),
            )
        };
        let (image, weight) = (call.args.first()?, call.args.get(1)?.as_tensor()?);
        let (input, output) = (
            shape(&function.types.of(image)?)?,
            shape(function.types.get(&binding.var)?)?,
        );
        let size = |shape: &[Expr], axis: usize| {
            shape
                .get(axis)?
                .as_int()
                .filter(|size| (1..1 << 20).contains(size))
        };
        let (channels, filters, padding) =
            (size(&input, 3)?, size(&output, 3)?, numbers("padding")?);
        if weight.shape() != [filters as usize, channels as usize, 3, 3]
            || weight.dtype() != DType::F32
        {
            return None;
        }
        let (batch, results) = (input[0].clone(), [size(&output, 1)?, size(&output, 2)?]);
        let images = if batch.as_int().is_some() {
            size(&input, 0)?
        } else {
            1
        };
        let lanes = context.machine.lanes() as f64;
        let cycles = |places: i64, taps: usize| {
            let weights = (channels * filters) as f64 * taps as f64;
            weights * (places as f64 / (2.0 * lanes) + 4.0 / BYTES_PER_CYCLE)
        };
        let direct = cycles(images * results[0] * results[1], 9);
        let priced = [&FOUR_BY_FOUR, &TWO_BY_TWO].map(|transform| {
            let tiles = results.map(|size| (size - 1) / transform.output.len() as i64 + 1);
            let (places, taps) = (images * tiles[0] * tiles[1], transform.input.len().pow(2));
            let moving = places as f64 * taps as f64 * (channels + filters) as f64 / lanes
                * TRANSFORM_CYCLES;
            (transform, tiles, cycles(places, taps) + moving)
        });
        let (transform, tiles, cost) = priced.into_iter().min_by(|a, b| a.2.total_cmp(&b.2))?;
        (direct > SMALLEST_CYCLES && direct > REQUIRED_GAIN * cost && channels.min(filters) >= 16)
            .then_some(())?;
        Some(Plan {
            transform,
            image: image.clone(),
            weight: weight.clone(),
            batch,
            input: [size(&input, 1)?, size(&input, 2)?],
            output: results,
            padding: [*padding.first()?, *padding.get(1).or(padding.first())?],
            tiles,
            channels,
            filters,
            width: panel_width(
                images * tiles[0] * tiles[1],
                channels,
                filters,
                context.machine,
            ),
        })
    }

    /// The side of a tile of results, and of a transformed tile.
    fn sides(&self) -> (i64, i64) {
        (
            self.transform.output.len() as i64,
            self.transform.input.len() as i64,
        )
    }

    fn tiled_shape(&self, batch: &Expr, channels: i64) -> Vec<Expr> {
        batched(
            batch,
            [
                self.tiles[0],
                self.tiles[1],
                self.sides().1,
                self.sides().1,
                channels,
            ],
        )
    }

    /// One row for each tile. Images of a known count are laid end to end.
    fn matrix_shape(&self, batch: &Expr, channels: i64) -> Vec<Expr> {
        let (batch, images) = batch
            .as_int()
            .map_or((batch.clone(), 1), |count| (Expr::i64(1), count));
        batched(
            &batch,
            [
                images * self.tiles[0] * self.tiles[1],
                self.sides().1.pow(2),
                channels,
            ],
        )
    }

    fn result_shape(&self, batch: &Expr) -> Vec<Expr> {
        batched(batch, [self.output[0], self.output[1], self.filters])
    }

    fn weight_shape(&self) -> [i64; 4] {
        [
            self.sides().1.pow(2),
            (self.filters - 1) / self.width + 1,
            self.channels,
            self.width,
        ]
    }

    /// `G g Gᵀ`, written straight into the panels that the product reads.
    fn weights(&self) -> Result<Tensor> {
        let shape = self.weight_shape().map(|extent| extent as usize);
        let ([_, panels, channels, width], matrix) = (shape, self.transform.weight);
        let source: &[[u8; 4]] = self.weight.bytes().as_chunks().0;
        Tensor::filled(DType::F32, shape.to_vec(), |bytes| {
            let target: &mut [[u8; 4]] = bytes.as_chunks_mut().0;
            let size = channels * width;
            let (mut taps, mut half) = (vec![0f32; 9 * size], vec![0f32; 3 * size]);
            for (panel, filters) in source.chunks(9 * size).enumerate() {
                taps.fill(0.0);
                for (lane, filter) in filters.chunks(9 * channels).enumerate() {
                    for (at, value) in filter.iter().enumerate() {
                        taps[at % 9 * size + at / 9 * width + lane] = f32::from_le_bytes(*value);
                    }
                }
                for (a, row) in matrix.iter().enumerate() {
                    half.iter_mut()
                        .zip(mix(row, &taps))
                        .for_each(|(slot, value)| *slot = value);
                    for (b, column) in matrix.iter().enumerate() {
                        let slots = &mut target[((a * matrix.len() + b) * panels + panel) * size..];
                        slots
                            .iter_mut()
                            .zip(mix(column, &half))
                            .for_each(|(slot, value)| *slot = value.to_le_bytes());
                    }
                }
            }
        })
    }

    fn input_kernel(&self, batch: &Expr, span: Span) -> PrimFunc {
        let ((step, _), matrix) = (self.sides(), self.transform.input);
        let image = buffer(
            "image",
            batched(batch, [self.input[0], self.input[1], self.channels]),
        );
        let padded = buffer(
            "padded",
            batched(
                batch,
                [
                    self.tiles[0] * step + 2,
                    self.tiles[1] * step + 2,
                    self.channels,
                ],
            ),
        );
        let [columns, tiles] =
            ["columns", "tiles"].map(|name| buffer(name, self.tiled_shape(batch, self.channels)));
        let nests = [
            nest(&padded, None, span, |[n, y, x, c]| {
                let within = |at: &Expr, axis: usize| {
                    let start = self.padding[axis];
                    at.clone()
                        .ge(start)
                        .and(at.clone().lt(start + self.input[axis]))
                };
                let (inside, zero) = (
                    within(&y, 0).and(within(&x, 1)),
                    Expr::float(0.0, DType::F32),
                );
                Expr::if_then_else(
                    inside,
                    image.at([n, y - self.padding[0], x - self.padding[1], c]),
                    zero,
                )
            }),
            nest(&columns, None, span, |[n, y, x, a, j, c]| {
                combination(matrix, &a, |i| {
                    padded.at([n.clone(), &y * step + i, &x * step + &j, c.clone()])
                })
            }),
            nest(&tiles, None, span, |[n, y, x, a, b, c]| {
                combination(matrix, &b, |j| {
                    columns.at([&n, &y, &x, &a, &Expr::i64(j), &c].map(Expr::clone))
                })
            }),
        ];
        kernel(vec![image, tiles], vec![padded, columns], nests, span)
    }

    fn product_kernel(&self, batch: &Expr, span: Span) -> PrimFunc {
        let tiles = buffer("tiles", self.matrix_shape(batch, self.channels));
        let weights = buffer("weights", self.weight_shape().map(Expr::i64).to_vec());
        let products = buffer("products", self.matrix_shape(batch, self.filters));
        let sums = nest(
            &products,
            Some(self.channels),
            span,
            |[n, tile, tap, filter, c]| {
                tiles.at([n, tile, tap.clone(), c.clone()])
                    * weights.at([tap, &filter / self.width, c, &filter % self.width])
            },
        );
        kernel(vec![tiles, weights, products], Vec::new(), [sums], span)
    }

    fn output_kernel(&self, batch: &Expr, span: Span) -> PrimFunc {
        let ((step, side), matrix) = (self.sides(), self.transform.output);
        let products = buffer("products", self.tiled_shape(batch, self.filters));
        let rows = buffer(
            "rows",
            batched(
                batch,
                [self.tiles[0], self.tiles[1], step, side, self.filters],
            ),
        );
        let result = buffer("convolved", self.result_shape(batch));
        let nests = [
            nest(&rows, None, span, |[n, y, x, i, b, c]| {
                combination(matrix, &i, |a| {
                    products.at([&n, &y, &x, &Expr::i64(a), &b, &c].map(Expr::clone))
                })
            }),
            nest(&result, None, span, |[n, y, x, c]| {
                let term = |b| {
                    rows.at([
                        n.clone(),
                        &y / step,
                        &x / step,
                        &y % step,
                        Expr::i64(b),
                        c.clone(),
                    ])
                };
                combination(matrix, &(&x % step), term)
            }),
        ];
        kernel(vec![products, result], vec![rows], nests, span)
    }
}

/// The sums of the three thirds of `values`, each times its factor.
fn mix<'a>(factors: &'a [f32; 3], values: &'a [f32]) -> impl Iterator<Item = f32> + 'a {
    let (first, rest) = values.split_at(values.len() / 3);
    let (second, third) = rest.split_at(first.len());
    first
        .iter()
        .zip(second)
        .zip(third)
        .map(|((a, b), c)| factors[0] * a + factors[1] * b + factors[2] * c)
}

/// Row `row` of the matrix times the vector of `term`s. The choice disappears when the scheduler unrolls `row`.
fn combination(matrix: &[&[f64]], row: &Expr, term: impl Fn(i64) -> Expr) -> Expr {
    let sums = matrix.iter().map(|factors| {
        let mut terms: Vec<(i64, f64)> = (0..)
            .zip(factors.iter().copied())
            .filter(|(_, factor)| *factor != 0.0)
            .collect();
        terms.sort_by_key(|(_, factor)| *factor != 1.0);
        let sum = terms
            .into_iter()
            .fold(None, |sum: Option<Expr>, (at, factor)| {
                let scaled = |factor: f64| {
                    if factor == 1.0 {
                        term(at)
                    } else {
                        term(at) * factor
                    }
                };
                Some(match sum {
                    None => scaled(factor),
                    Some(sum) if factor == -1.0 => sum - term(at),
                    Some(sum) => sum + scaled(factor),
                })
            });
        sum.unwrap_or_else(|| Expr::float(0.0, DType::F32))
    });
    let choose = |(_, rest): (usize, Expr), (at, sum)| {
        (at, Expr::select(row.clone().equals(at as i64), sum, rest))
    };
    sums.enumerate()
        .rev()
        .reduce(choose)
        .map_or_else(|| Expr::float(0.0, DType::F32), |(_, chosen)| chosen)
}

fn batched<const N: usize>(batch: &Expr, rest: [i64; N]) -> Vec<Expr> {
    [batch.clone()]
        .into_iter()
        .chain(rest.map(Expr::i64))
        .collect()
}

fn buffer(name: &str, shape: Vec<Expr>) -> Buffer {
    Buffer::new(name, DType::F32, shape)
}

/// `output[i] = element(i)`, or with a `depth` the sum of `element(i, k)` over `k`.
fn nest<const N: usize>(
    output: &Buffer,
    depth: Option<i64>,
    span: Span,
    element: impl Fn([Expr; N]) -> Expr,
) -> Stmt {
    let spatial = output
        .shape
        .iter()
        .map(|extent| (IterKind::Spatial, extent.clone()));
    let axes = spatial.chain(depth.map(|depth| (IterKind::Reduce, Expr::i64(depth))));
    let counters: [Var; N] = std::array::from_fn(|axis| Var::new(format!("i{axis}"), DType::I64));
    let vars = counters
        .each_ref()
        .map(|counter| counter.fresh(format!("v_{}", counter.name())));
    let iters = axes
        .zip(vars.iter().zip(&counters))
        .map(|((kind, extent), (var, counter))| BlockIter {
            var: var.clone(),
            kind,
            domain: Range::up_to(extent),
            value: counter.expr(),
        });
    let (indices, value) = (
        vars.iter().take(output.rank()).map(Var::expr),
        element(vars.each_ref().map(Var::expr)),
    );
    let indices: Vec<Expr> = indices.collect();
    let store = |value| Stmt::store(output, indices.clone(), value, span);
    let body = store(if depth.is_some() {
        output.at(indices.clone()) + value
    } else {
        value
    });
    let mut block = Block::new(output.name.clone(), iters.collect(), body);
    block.init = depth.map(|_| store(Expr::float(0.0, DType::F32)));
    let loops: Vec<_> = counters
        .into_iter()
        .zip(block.iters.iter().map(|iter| iter.domain.extent.clone()))
        .collect();
    let block = Stmt::new(StmtKind::Block(block), span);
    loops
        .into_iter()
        .rev()
        .fold(block, |body, (counter, extent)| {
            Stmt::serial(counter, extent, body, span)
        })
}

fn kernel(
    params: Vec<Buffer>,
    allocs: Vec<Buffer>,
    nests: impl IntoIterator<Item = Stmt>,
    span: Span,
) -> PrimFunc {
    let mut root = Block::new("root", Vec::new(), Stmt::seq(nests));
    root.allocs = allocs;
    let params = params.into_iter().map(Param::Buffer).collect();
    let mut kernel = PrimFunc::new(params, Stmt::new(StmtKind::Block(root), span), span);
    kernel.private = true;
    kernel.attrs.set(PrimFunc::NO_ALIAS, true);
    kernel.attrs.set(PATTERN_KEY, ANCHOR_PATTERN);
    kernel
}
