//! Checks the analyzer against plain evaluation.

use super::Analyzer;
use tirlab_ir::tir::{BinaryOp, Expr, ExprKind, Range, Var, apply_binary};
use tirlab_ir::{DType, Scalar};

/// `None` is a trap.
fn evaluate(expr: &Expr, values: &[(Var, i64)]) -> Option<i64> {
    let of = |expr| evaluate(expr, values);
    Some(match expr.kind() {
        ExprKind::Int(value) => *value,
        ExprKind::Var(var) => {
            values
                .iter()
                .find(|(found, _)| found == var)
                .expect("a bound variable")
                .1
        }
        ExprKind::Cast(value) => expr.dtype().wrap(of(value)?),
        ExprKind::Not(value) => 1 - of(value)?,
        ExprKind::Binary(BinaryOp::And, a, _) if of(a)? == 0 => 0,
        ExprKind::Binary(BinaryOp::Or, a, _) if of(a)? == 1 => 1,
        ExprKind::Binary(op, a, b) => {
            apply_binary(*op, a.dtype(), Scalar::Int(of(a)?), Scalar::Int(of(b)?))?.to_i64()
        }
        ExprKind::Select(condition, a, b) => of(if of(condition)? != 0 { a } else { b })?,
        ExprKind::Call { args, .. } => of(&args[if of(&args[0])? != 0 { 1 } else { 2 }])?,
        other => panic!("unexpected {other:?}"),
    })
}

struct Generator {
    random: fastrand::Rng,
    vars: Vec<Var>,
}

impl Generator {
    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())].clone()
    }

    fn integer(&mut self, dtype: DType, depth: u32) -> Expr {
        use BinaryOp::*;
        let small = Expr::int(self.pick(&[2, 3, 4, 6, 8, 12, 18, 24, -3, 1]), dtype);
        if depth == 0 {
            return if self.random.u8(..4) == 0 {
                small
            } else {
                self.pick(&self.vars.clone()).expr().cast(dtype)
            };
        }
        let a = self.integer(dtype, depth - 1);
        let other_depth = self.random.u32(..depth);
        let b = self.integer(dtype, other_depth);
        match self.random.u8(..16) {
            0..4 => Expr::binary(self.pick(&[Add, Add, Sub]), a, b),
            4..10 => Expr::binary(
                self.pick(&[
                    Mul, Mul, FloorDiv, FloorDiv, FloorMod, FloorMod, Div, Mod, Shr, BitAnd,
                ]),
                a,
                small,
            ),
            10 => Expr::binary(self.pick(&[Min, Max]), a, b),
            11 => Expr::binary(self.pick(&[Mul, Min, Max, BitOr]), a, b),
            12 => {
                &a / &small * &small
                    + Expr::binary(FloorMod, if self.random.bool() { a } else { b }, small)
            }
            13 => Expr::if_then_else(self.condition(dtype, depth - 1), a, b),
            14 => {
                let through =
                    self.pick(&[DType::I8, DType::U8, DType::I32, DType::U32, DType::I64]);
                self.integer(through, depth - 1).cast(dtype)
            }
            _ => Expr::binary(
                self.pick(&[FloorDiv, FloorMod]),
                a,
                self.pick(&self.vars.clone()).expr().cast(dtype),
            ),
        }
    }

    fn condition(&mut self, dtype: DType, depth: u32) -> Expr {
        use BinaryOp::*;
        match self.random.u8(..8) {
            0 if depth > 0 => Expr::binary(
                self.pick(&[And, Or]),
                self.condition(dtype, depth - 1),
                self.condition(dtype, depth - 1),
            ),
            1 if depth > 0 => !self.condition(dtype, depth - 1),
            _ => Expr::binary(
                self.pick(&[Lt, Le, Gt, Ge, Eq, Ne]),
                self.integer(dtype, depth),
                self.integer(dtype, depth / 2),
            ),
        }
    }
}

#[test]
fn simplifying_bounding_and_covering_agree_with_evaluation() {
    for seed in 0..6_000 {
        let vars: Vec<Var> = ["n", "i", "j", "k"]
            .map(|name| Var::new(name, DType::I32))
            .into();
        let mut generator = Generator {
            random: fastrand::Rng::with_seed(seed),
            vars: vars.clone(),
        };
        let n = vars[0].expr();
        let mut analyzer = Analyzer::new();
        analyzer.assume_nonnegative(&vars[0]);
        let extents = [
            Expr::i32(1),
            Expr::i32(3),
            Expr::i32(4),
            Expr::i32(8),
            Expr::i32(40),
            n.clone(),
            &n * 4,
            (&n + 3) / 4,
        ];
        let mut ranges = Vec::new();
        for var in &vars[1..] {
            let range = Range {
                min: Expr::i32(generator.pick(&[0, 0, 0, -5, 2])),
                extent: generator.pick(&extents),
            };
            analyzer.bind_range(var, &range);
            ranges.push((var.clone(), range));
        }
        let dtype = generator.pick(&[
            DType::I32,
            DType::I32,
            DType::I64,
            DType::I64,
            DType::I8,
            DType::U8,
            DType::U32,
            DType::U64,
        ]);
        let expr = if seed % 3 == 0 {
            generator.condition(dtype, 3)
        } else {
            generator.integer(dtype, 4)
        };
        let assumed = if seed % 2 == 0 {
            generator.condition(DType::I32, 1)
        } else {
            Expr::bool(true)
        };
        let (simplified, bounds, cover) = analyzer.with_assumption(&assumed, |analyzer| {
            (
                analyzer.simplify(&expr),
                analyzer.bounds(&expr),
                analyzer.cover(&expr, &ranges[1..]),
            )
        });
        assert_eq!(simplified.dtype(), expr.dtype(), "seed {seed}");
        for _ in 0..24 {
            let mut values = vec![(vars[0].clone(), generator.random.i64(1..12))];
            for (var, range) in &ranges {
                let (min, extent) = (
                    evaluate(&range.min, &values).unwrap(),
                    evaluate(&range.extent, &values).unwrap(),
                );
                values.push((var.clone(), min + generator.random.i64(0..extent)));
            }
            if evaluate(&assumed, &values) != Some(1) {
                continue;
            }
            let expected = evaluate(&expr, &values);
            let context =
                || format!("seed {seed}: {expr} given {assumed} and {ranges:?} at {values:?}");
            assert_eq!(
                evaluate(&simplified, &values),
                expected,
                "{} became {simplified}",
                context()
            );
            let (Some(value), false) = (expected, dtype == DType::U64) else {
                continue;
            };
            assert!(
                (bounds.min..=bounds.max).contains(&value),
                "{} is outside {bounds:?}",
                context()
            );
            if let Some(cover) = &cover {
                let (min, extent) = (
                    evaluate(&cover.min, &values[..2]),
                    evaluate(&cover.extent, &values[..2]),
                );
                assert!(
                    min.zip(extent)
                        .is_none_or(|(min, extent)| (min..min + extent).contains(&value)),
                    "{} is outside {cover:?}",
                    context()
                );
            }
        }
    }
}

#[test]
fn index_arithmetic_of_split_and_fused_loops_cancels() {
    let [m, n, i, j, f, outer, inner, g] =
        ["m", "n", "i", "j", "f", "outer", "inner", "g"].map(|name| Var::new(name, DType::I64));
    let mut analyzer = Analyzer::new();
    analyzer.assume_nonnegative(&m);
    analyzer.assume_nonnegative(&n);
    let (m, n) = (m.expr(), n.expr());
    for (var, extent) in [
        (&i, m.clone()),
        (&j, n.clone()),
        (&f, &m * &n),
        (&outer, (&n + 7) / 8),
        (&inner, Expr::i64(8)),
        (&g, Expr::i64(840)),
    ] {
        analyzer.bind_range(var, &Range::up_to(extent));
    }
    let [i, j, f, outer, inner, g] = [i, j, f, outer, inner, g].map(|var| var.expr());
    let (flat, tiled) = (&i * &n + &j, &outer * 8 + &inner);
    for (expr, expected) in [
        (&flat / &n, &i),
        (&flat % &n, &j),
        (&tiled / 8, &outer),
        (&tiled % 8, &inner),
        (&f / &n * &n + &f % &n, &f),
        (&g / 28 * 28 + &g / 7 % 4 * 7 + &g % 7, &g),
        (&g / 28 * 4 + &g % 28 / 7, &(&g / 7)),
    ] {
        assert_eq!(analyzer.simplify(&expr), *expected);
    }
    assert!(analyzer.can_prove(&flat.lt(&m * &n)));
    assert!(analyzer.can_prove(&(&f / &n).lt(&m)));
    assert!(analyzer.can_prove(&(&outer * 8).lt(&n)));
    assert!(!analyzer.can_prove(&tiled.clone().lt(&n)));
    let guarded = (&i * &n + &tiled).lt(&m * &n);
    assert!(analyzer.with_assumption(&tiled.lt(&n), |analyzer| analyzer.can_prove(&guarded)));
}

#[test]
fn nested_products_of_sums_stay_small() {
    let [i, j, n] = ["i", "j", "n"].map(|name| Var::new(name, DType::I32).expr());
    let nested = (0..60).fold(i.clone(), |inner, level| (inner + &j + level) * (&i + &n));
    assert!(super::simplify(&nested).size() < 8 * nested.size());
}
