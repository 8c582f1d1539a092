//! Sorting, searching, and the operators whose result's size depends on the data.

use super::prelude::*;

pub(super) fn define(t: &mut Table) {
    t.family("Sorting and searching");
    t.kernel(
        "sort",
        "x; axis=-1, descending=False",
        "Sorts along `axis`. NaN counts as the greatest value.",
        |c| {
            let sorted = Sorted::along_axis(c, c.flag("descending")?)?;
            Ok(sorted.values(c, &sorted.x.shape))
        },
    );
    t.kernel(
        "argsort",
        "data; axis=-1, descending=False, dtype='int32'",
        "The indices that sort `axis`, stably.",
        |c| {
            let sorted = Sorted::along_axis(c, c.flag("descending")?)?;
            Ok(sorted.indices(c, &sorted.x.shape, c.dtype("dtype", DType::I32)?))
        },
    );
    t.kernel(
        "topk",
        "data; k=1, axis=-1, ret_type='both', largest=True, dtype='int32'",
        "The `k` greatest or least elements along `axis`, in order, and their indices. A `k` below 1 means all.",
        |c| {
            let (sorted, k) = (Sorted::along_axis(c, c.flag("largest")?)?, Expr::i64(c.int("k")?));
            let size = &sorted.x.shape[sorted.axis];
            c.require(k.clone().le(size), || format!("cannot take {k} of {size} elements"))?;
            let shape = replaced(&sorted.x.shape, sorted.axis, if c.int("k")? < 1 { size.clone() } else { k });
            let dtype = c.dtype("dtype", DType::I32)?;
            Ok(match c.choice("ret_type", &["both", "values", "indices"])? {
                "values" => Outputs::Single(sorted.values(c, &shape)),
                "indices" => Outputs::Single(sorted.indices(c, &shape, dtype)),
                _ => Outputs::Tuple(vec![sorted.values(c, &shape), sorted.indices(c, &shape, dtype)]),
            })
        },
    );
    t.expansion(
        "median",
        "x; axis=None, keepdims=False",
        "The lower median; along one axis, with its index.",
        median,
    );
    t.kernel(
        "bucketize",
        "input_tensor, boundaries; out_int32=False, right=False",
        "How many of the sorted boundaries are below each element, or with `right` not above it.",
        |c| {
            let (x, boundaries, right) = (c.tensor(0)?, c.ranked(1, 1)?, c.flag("right")?);
            let dtype = if c.flag("out_int32")? {
                DType::I32
            } else {
                DType::I64
            };
            Ok(c.reduce(
                "T_bucketize",
                (&x.shape, dtype),
                Reducer::Sum,
                &boundaries.shape,
                |i, r| {
                    if right {
                        boundaries.at(r).le(x.at(i))
                    } else {
                        boundaries.at(r).lt(x.at(i))
                    }
                },
            ))
        },
    );
    t.kernel(
        "multinomial_from_uniform",
        "prob, uniform_sample, sample_indices; dtype='int64'",
        "For each sample, the first class at which the running probability of its row exceeds it.",
        |c| {
            let (probabilities, samples, rows) = (c.ranked(0, 2)?, c.ranked(1, 2)?, c.integers(2)?);
            c.equal_shapes(&samples.shape, &rows.shape, "one row index for each sample")?;
            let row = super::gather::checked(c, rows, &[(0, &probabilities.shape[0])])?;
            let (class, total) = (
                c.allocate("class", &samples.shape, c.dtype("dtype", DType::I64)?),
                c.allocate("total", &samples.shape, DType::F32),
            );
            c.block(
                "T_multinomial",
                &[(IterKind::Spatial, &samples.shape)],
                |i| {
                    let search = c.repeat("k", &(&probabilities.shape[1] - 1), |k| {
                        let add = c.store(
                            &total,
                            i,
                            total.at(i) + probabilities.at(&[row(i, 0), k.clone()]),
                        );
                        Stmt::seq([
                            add,
                            c.when(total.at(i).le(samples.at(i)), [c.store(&class, i, k + 1)]),
                        ])
                    });
                    Stmt::seq([
                        c.store(&total, i, Expr::i64(0)),
                        c.store(&class, i, Expr::i64(0)),
                        search,
                    ])
                },
            );
            Ok(class)
        },
    );
    t.expansion(
        "nonzero",
        "x",
        "The coordinates of the nonzero elements, one row for each axis.",
        |c, b| {
            let count = b.call("_count_nonzero", &[&c.arg(0)])?;
            let size = Atom::Shape(b.bind_sizes(&count, 1)?);
            b.call("_nonzero", &[&c.arg(0), &size])
        },
    );
    t.kernel(
        "_count_nonzero",
        "x",
        "How many elements are nonzero.",
        |c| {
            let x = c.tensor(0)?;
            Ok(c.reduce(
                "T_count",
                (&[Expr::i64(1)], DType::I64),
                Reducer::Sum,
                &x.shape,
                |_, r| x.at(r).cast(DType::BOOL),
            ))
        },
    );
    t.kernel(
        "_nonzero",
        "x, size",
        "The coordinates of the `size` nonzero elements.",
        |c| {
            let x = c.tensor(0)?;
            let result = c.allocate(
                "T_nonzero",
                &inserted(&c.shape(1)?, 0, Expr::i64(x.rank().max(1) as i64)),
                DType::I64,
            );
            ensure!(c, result.rank() == 2, "needs one size");
            let found = c.stage("found", &[], DType::I64, |_| Expr::i64(0));
            c.block("T_nonzero", &[(IterKind::Opaque, &x.shape)], |i| {
                let coordinates = if i.is_empty() {
                    vec![Expr::i64(0)]
                } else {
                    i.to_vec()
                };
                let stores = coordinates
                    .into_iter()
                    .zip(0..)
                    .map(|(i, axis)| c.store(&result, &[Expr::i64(axis), found.at(&[])], i));
                c.when(
                    x.at(i).cast(DType::BOOL),
                    stores.chain([c.store(&found, &[], found.at(&[]) + 1)]),
                )
            });
            Ok(result)
        },
    );
    t.expansion(
        "unique",
        "x; sorted=True, return_index=False, return_inverse=False, return_counts=False, axis=None",
        "The distinct elements, or slices along `axis`: sorted, or in order of first appearance.",
        unique,
    );
    t.kernel(
        "_unique_groups",
        "rows; sorted",
        "Numbers the distinct rows.",
        unique_groups,
    );
}

fn precedes(a: Expr, b: Expr) -> Expr {
    let less = a.clone().lt(&b);
    if a.dtype().is_float() {
        less.or(b.apply(Intrinsic::IsNan).and(!a.apply(Intrinsic::IsNan)))
    } else {
        less
    }
}

/// Sorts the numbers below `count` stably, once for each index of `batch`, by merging runs that double.
///
/// `compare(i, a, b)` gives any statements that it needs, and whether `a` goes strictly before `b`.
pub(super) fn merge_sort(
    c: &Context,
    batch: &[Expr],
    count: &Expr,
    compare: impl FnOnce(&[Expr], Expr, Expr) -> (Stmt, Expr),
) -> Array {
    let shape = [batch, std::slice::from_ref(count)].concat();
    let order = c.stage("order", &shape, DType::I64, |i| i[batch.len()].clone());
    let merged = c.allocate("merged", &shape, DType::I64);
    let [left, right, from_right] =
        ["left", "right", "from_right"].map(|name| c.allocate(name, batch, DType::I64));
    let rounds = count.as_int().map_or(40, |count| {
        i64::from(64 - (count.max(1) - 1).leading_zeros())
    });
    c.block("merge_sort", &[(IterKind::Spatial, batch)], |i| {
        let at = |k: Expr| [i, &[k]].concat();
        c.repeat("round", &Expr::i64(rounds), |round| {
            let width = Expr::i64(1) << round;
            let merge = c.repeat("k", count, |k| {
                let start = k - k % (&width * 2);
                let (middle, end) = (
                    (&start + &width).min(count),
                    (&start + &width * 2).min(count),
                );
                let (has_left, has_right) = (left.at(i).lt(&middle), right.at(i).lt(end));
                let (setup, right_first) =
                    compare(i, order.at(&at(right.at(i))), order.at(&at(left.at(i))));
                let advance = |side: &Array| {
                    [
                        c.store(&merged, &at(k.clone()), order.at(&at(side.at(i)))),
                        c.store(side, i, side.at(i) + 1),
                    ]
                };
                Stmt::seq([
                    c.when(
                        k.clone().equals(start),
                        [c.store(&left, i, k.clone()), c.store(&right, i, middle)],
                    ),
                    c.store(&from_right, i, !has_left.clone()),
                    c.when(
                        has_left.and(has_right),
                        [setup, c.store(&from_right, i, right_first)],
                    ),
                    c.when(from_right.at(i).equals(0), advance(&left)),
                    c.when(from_right.at(i).differs(0), advance(&right)),
                ])
            });
            let keep = c.repeat("k", count, |k| {
                c.store(&order, &at(k.clone()), merged.at(&at(k.clone())))
            });
            c.when(width.lt(count), [merge, keep])
        })
    });
    order
}

/// The first operand, sorted along `axis`.
struct Sorted<'a> {
    x: &'a Array,
    axis: usize,
    order: Array,
}

impl<'a> Sorted<'a> {
    fn along_axis(c: &'a Context, descending: bool) -> Result<Sorted<'a>> {
        let x = c.tensor(0)?;
        let axis = c.axis("axis", x.rank())?;
        let order = merge_sort(
            c,
            &spliced(&x.shape, axis, &[]),
            &x.shape[axis],
            |i, a, b| {
                let (a, b) = (x.at(&inserted(i, axis, a)), x.at(&inserted(i, axis, b)));
                (
                    Stmt::nop(),
                    if descending {
                        precedes(b, a)
                    } else {
                        precedes(a, b)
                    },
                )
            },
        );
        Ok(Sorted { x, axis, order })
    }

    fn source(&self, i: &[Expr]) -> Expr {
        self.order.at(&inserted(
            &spliced(i, self.axis, &[]),
            i.len() - 1,
            i[self.axis].clone(),
        ))
    }

    fn values(&self, c: &Context, shape: &[Expr]) -> Array {
        c.stage("T_values", shape, self.x.dtype, |i| {
            self.x.at(&replaced(i, self.axis, self.source(i)))
        })
    }

    fn indices(&self, c: &Context, shape: &[Expr], dtype: DType) -> Array {
        c.stage("T_indices", shape, dtype, |i| self.source(i))
    }
}

fn median(c: &Context, b: &mut Builder) -> Result<Atom> {
    let x = c.tensor(0)?;
    let axes = c.axes("axis", x.rank())?;
    let over = super::reduce::Reduction::new(&x.shape, axes.clone(), c.flag("keepdims")?);
    let kept: Vec<_> = (0..x.rank()).filter(|axis| !axes.contains(axis)).collect();
    let order = Attr::ints(kept.iter().chain(&axes).map(|axis| *axis as i64));
    let moved = b.op("permute_dims", [c.arg(0)], Attrs::new().with("axes", order))?;
    let count = Expr::product(over.extents.iter().cloned());
    let rows = b.reshape(
        &moved,
        inserted(&over.shape, over.shape.len(), count.clone()),
    )?;
    let mut middle = |name: &str, attrs: Attrs| {
        let sorted = b.op(name, [rows.clone()], attrs)?;
        b.op(
            "take",
            [sorted, Atom::Prim((&count - 1) / 2)],
            Attrs::new().with("axis", -1),
        )
    };
    let values = middle("sort", Attrs::new())?;
    if !c.is_set("axis") || axes.len() != 1 {
        return Ok(values);
    }
    Ok(Atom::Tuple(vec![
        values,
        middle("argsort", Attrs::new().with("dtype", DType::I64))?,
    ]))
}

fn unique(c: &Context, b: &mut Builder) -> Result<Atom> {
    let x = c.tensor(0)?;
    let (source, shape, axis) = match c.is_set("axis") {
        true => (c.arg(0), x.shape.clone(), c.axis("axis", x.rank())?),
        false => (b.call("flatten", &[&c.arg(0)])?, vec![x.count()], 0),
    };
    let order = Attr::ints(
        [axis as i64]
            .into_iter()
            .chain((0..shape.len() as i64).filter(|other| *other != axis as i64)),
    );
    let moved = b.op(
        "permute_dims",
        [source.clone()],
        Attrs::new().with("axes", order),
    )?;
    let rows = b.reshape(
        &moved,
        vec![
            shape[axis].clone(),
            Expr::product(spliced(&shape, axis, &[])),
        ],
    )?;
    let groups = b.op(
        "_unique_groups",
        [rows],
        Attrs::new().with("sorted", c.flag("sorted")?),
    )?;
    let count = b.field(&groups, 0)?;
    let bounds = [
        vec![Expr::i64(0)],
        vec![Expr::i64(0)],
        b.bind_sizes(&count, 1)?,
    ]
    .map(|bound| Atom::Tuple(bound.into_iter().map(Atom::Prim).collect()));
    let leading = |b: &mut Builder, field: usize| {
        let padded = b.field(&groups, field)?;
        b.op(
            "strided_slice",
            [&[padded][..], &bounds].concat(),
            Attrs::new().with("assume_inbound", true),
        )
    };
    let first = leading(b, 1)?;
    let mut results = vec![b.op(
        "take",
        [source, first.clone()],
        Attrs::new().with("axis", axis as i64),
    )?];
    results.extend(c.flag("return_index")?.then_some(first));
    results.extend(
        c.flag("return_inverse")?
            .then(|| b.field(&groups, 2))
            .transpose()?,
    );
    results.extend(
        c.flag("return_counts")?
            .then(|| leading(b, 3))
            .transpose()?,
    );
    Ok(if results.len() == 1 {
        results.remove(0)
    } else {
        Atom::Tuple(results)
    })
}

/// Gives the number of groups of equal rows, each group's first row, each row's group, and each group's size.
fn unique_groups(c: &Context) -> Result<Vec<Array>> {
    let (rows, sorted) = (c.ranked(0, 2)?, c.flag("sorted")?);
    let (count, zero) = (&rows.shape[..1], [Expr::i64(0)]);
    // -1, 0 or 1, from the first column in which two rows differ.
    let sign = c.allocate("sign", &[], DType::I32);
    let compare = |a: Expr, b: Expr| {
        let scan = c.repeat("column", &rows.shape[1], |column| {
            let (a, b) = (rows.at(&[a, column.clone()]), rows.at(&[b, column.clone()]));
            let difference =
                precedes(b.clone(), a.clone()).cast(DType::I32) - precedes(a, b).cast(DType::I32);
            c.when(sign.at(&[]).equals(0), [c.store(&sign, &[], difference)])
        });
        Stmt::seq([c.store(&sign, &[], Expr::i32(0)), scan])
    };
    let order = merge_sort(c, &[], &count[0], |_, a, b| {
        (compare(a, b), sign.at(&[]).lt(0))
    });
    // The sort is stable, so each run of equal rows starts with the first of them.
    let leader = c.allocate("leader", count, DType::I64);
    c.block("leader", &[(IterKind::Opaque, count)], |k| {
        let (row, previous) = (order.at(k), order.at(&[(&k[0] - 1).max(0)]));
        let follows = c.store(
            &leader,
            std::slice::from_ref(&row),
            leader.at(std::slice::from_ref(&previous)),
        );
        Stmt::seq([
            c.store(&leader, &[order.at(k)], row.clone()),
            compare(row, previous),
            c.when(sign.at(&[]).equals(0), [follows]),
        ])
    });
    let groups = c.stage("groups", &[Expr::i64(1)], DType::I64, |_| Expr::i64(0));
    let [first, sizes] =
        ["first", "sizes"].map(|name| c.stage(name, count, DType::I64, |_| Expr::i64(0)));
    let group = c.allocate("group", count, DType::I64);
    c.block("number", &[(IterKind::Opaque, count)], |k| {
        let row = [if sorted { order.at(k) } else { k[0].clone() }];
        let open = [
            c.store(&group, &row, groups.at(&zero)),
            c.store(&first, &[groups.at(&zero)], row[0].clone()),
            c.store(&groups, &zero, groups.at(&zero) + 1),
        ];
        let own = [group.at(&row)];
        let join = [
            c.store(&group, &row, group.at(&[leader.at(&row)])),
            c.store(&sizes, &own, sizes.at(&own) + 1),
        ];
        Stmt::seq(
            [c.when(leader.at(&row).equals(&row[0]), open)]
                .into_iter()
                .chain(join),
        )
    });
    Ok(vec![groups, first, group, sizes])
}
