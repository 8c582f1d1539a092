//! Primitives that restructure loops.

use super::dependence::check_no_jumps;
use super::state::{bounded_name, refuse};
use super::tree::{Site, new_loop, predicate, wrapped};
use super::{LoopRef, NodeRef, Schedule};
use tirlab_arith::{Analyzer, conjuncts};
use tirlab_ir::tir::{
    Block, Expr, ExprKind, Loop, LoopKind, Mutator, Stmt, StmtKind, Substitution, Var,
};
use tirlab_ir::{DType, join};
use tirlab_source::Result;

fn check_plain(found: &Loop) -> Result<()> {
    if !found.annotations.is_empty() || matches!(found.kind, LoopKind::Thread(_)) {
        refuse!(
            "loop `{}` has an annotation or a thread binding, which the new loops could not keep",
            found.var.name()
        );
    }
    if !found.min.is_pure() || !found.extent.is_pure() {
        refuse!("the bounds of loop `{}` read memory", found.var.name());
    }
    check_no_jumps(found)
}

fn factor_list(factors: &[Option<i64>]) -> String {
    join(
        factors
            .iter()
            .map(|factor| factor.map_or("None".to_owned(), |factor| factor.to_string())),
    )
}

/// Checks the factors, and gives their product or their sum.
fn known_total(
    factors: &[Option<i64>],
    start: i64,
    combine: fn(i64, i64) -> Option<i64>,
    dtype: DType,
) -> Result<i64> {
    if factors.is_empty() || factors.iter().filter(|factor| factor.is_none()).count() > 1 {
        refuse!(
            "there must be a factor, and at most one may be None, but the factors are [{}]",
            factor_list(factors)
        );
    }
    if let Some(factor) = factors.iter().flatten().find(|factor| **factor <= 0) {
        refuse!("every factor must be positive, but one is {factor}");
    }
    match factors
        .iter()
        .flatten()
        .try_fold(start, |total, factor| combine(total, *factor))
    {
        Some(total) if fits(total, dtype) => Ok(total),
        _ => refuse!(
            "the factors [{}] overflow the loop's type, {dtype}",
            factor_list(factors)
        ),
    }
}

fn fits(value: i64, dtype: DType) -> bool {
    dtype
        .integer_range()
        .is_some_and(|(_, greatest)| i128::from(value) <= greatest)
}

/// Simplifies the bindings of the blocks in `stmt`, and runs them only where `guard` holds.
fn rebound(analyzer: &mut Analyzer, stmt: &Stmt, guard: &Expr) -> Stmt {
    let is_nest = |stmt: &Stmt| matches!(stmt.kind(), StmtKind::For(_) | StmtKind::Block(_));
    match stmt.kind() {
        StmtKind::Seq(items) if items.iter().all(is_nest) => {
            Stmt::seq(items.iter().map(|item| rebound(analyzer, item, guard)))
        }
        StmtKind::For(found)
            if [&found.min, &found.extent]
                .iter()
                .all(|bound| bound.is_pure() && !bound.may_trap()) =>
        {
            let range = analyzer.simplify_range(&found.range());
            analyzer.bind_range(&found.var, &range);
            let body = rebound(analyzer, &found.body, guard);
            stmt.with_kind(StmtKind::For(Loop {
                min: range.min,
                extent: range.extent,
                body,
                ..found.clone()
            }))
        }
        StmtKind::Block(block) => {
            let mut block = block.clone();
            block
                .iters
                .iter_mut()
                .for_each(|iter| iter.value = analyzer.simplify(&iter.value));
            // Each is simplified on its own, so that it keeps the shape of the index that it guards.
            let conditions = [guard]
                .into_iter()
                .chain(&block.predicate)
                .flat_map(conjuncts);
            block.predicate = predicate(conditions.map(|condition| {
                if analyzer.can_prove(&condition) {
                    Expr::bool(true)
                } else {
                    tidy(analyzer, &condition)
                }
            }));
            stmt.with_kind(StmtKind::Block(block))
        }
        _ => Stmt::guarded(guard.clone(), stmt.clone(), stmt.span()),
    }
}

/// Simplifies the two sides of a comparison, and moves nothing between them.
fn tidy(analyzer: &Analyzer, condition: &Expr) -> Expr {
    match condition.kind() {
        ExprKind::Binary(op, a, b) if op.is_comparison() => {
            Expr::binary(*op, analyzer.simplify(a), analyzer.simplify(b))
        }
        _ => condition.clone(),
    }
}

impl Schedule {
    /// Puts `loops` around `body` in the place of `site`.
    fn renest(&self, site: &Site, loops: &[Loop], body: &Stmt, guard: &Expr) -> Stmt {
        let mut analyzer = self.informed(Analyzer::keeping_unit_loops(), site);
        loops
            .iter()
            .for_each(|found| analyzer.bind_range(&found.var, &found.range()));
        let body = rebound(&mut analyzer, body, guard);
        loops.iter().rev().fold(body, |body, found| {
            site.stmt().with_kind(StmtKind::For(Loop {
                body,
                ..found.clone()
            }))
        })
    }

    /// Splits a loop into one for each factor, outermost first. A `None` takes what the others leave.
    /// If the factors do not divide the extent, the blocks inside get a `T.where`.
    pub fn split(&mut self, target: LoopRef, factors: &[Option<i64>]) -> Result<Vec<LoopRef>> {
        let (site, old) = self.loop_site(target)?;
        check_plain(&old)?;
        let (dtype, name) = (old.var.dtype(), old.var.name());
        let known = known_total(factors, 1, i64::checked_mul, dtype)?;
        let analyzer = self.analyzer(&site);
        let is_open = factors.contains(&None);
        if !is_open && !analyzer.can_prove(&old.extent.clone().le(known)) {
            refuse!(
                "the factors of loop `{name}` multiply to {known}, which must be at least its extent, {}",
                old.extent
            );
        }
        if old.extent.as_int().is_some_and(|extent| {
            is_open
                && !extent
                    .checked_add(known - 1)
                    .is_some_and(|end| fits(end, dtype))
        }) {
            refuse!(
                "splitting loop `{name}` of extent {} by {known} overflows {dtype}",
                old.extent
            );
        }
        let open = analyzer.simplify(&old.extent.clone().ceil_div(known));
        let part = |(at, factor): (usize, &Option<i64>)| {
            let extent = factor.map_or_else(|| open.clone(), |factor| Expr::int(factor, dtype));
            Loop::new(
                old.var
                    .fresh(bounded_name(format!("{name}_{at}"), &format!("part_{at}"))),
                extent,
                Stmt::nop(),
            )
        };
        let loops: Vec<Loop> = factors.iter().enumerate().map(part).collect();
        let count = loops.iter().fold(Expr::int(0, dtype), |count, found| {
            count * &found.extent + found.var.expr()
        });
        let is_exact = analyzer.can_prove_equal(
            &Expr::product(loops.iter().map(|found| found.extent.clone())),
            &old.extent,
        );
        let guard = if is_exact {
            Expr::bool(true)
        } else {
            count.clone().lt(&old.extent)
        };
        let body = old.body.substitute(&old.var, &(count + &old.min));
        self.commit(site.replaced(self.renest(&site, &loops, &body, &guard)))?;
        let handles = loops
            .iter()
            .map(|found| self.loop_handle(&found.var))
            .collect();
        Ok(self.record_many(
            handles,
            format_args!("split(loop={target}, factors=[{}])", factor_list(factors)),
        ))
    }

    /// Fuses loops, each the only statement of the one before, into one.
    pub fn fuse(&mut self, targets: &[LoopRef]) -> Result<LoopRef> {
        let found: Vec<(Site, Loop)> = targets
            .iter()
            .map(|target| self.loop_site(*target))
            .collect::<Result<_>>()?;
        let (Some((site, _)), Some((innermost, last))) = (found.first(), found.last()) else {
            refuse!("there must be a loop to fuse")
        };
        for (at, (inner_site, inner)) in found.iter().enumerate() {
            check_plain(inner)?;
            if let Some((_, outer)) = found[..at]
                .last()
                .filter(|(_, outer)| !outer.body.same(inner_site.stmt()))
            {
                refuse!(
                    "loop `{}` must be the only statement of loop `{}`",
                    inner.var.name(),
                    outer.var.name()
                );
            }
            if let Some((_, outer)) = found[..at]
                .iter()
                .find(|(_, outer)| inner.extent.uses(&outer.var) || inner.min.uses(&outer.var))
            {
                refuse!(
                    "the bounds of loop `{}` depend on loop `{}`",
                    inner.var.name(),
                    outer.var.name()
                );
            }
        }
        let analyzer = self.analyzer(innermost);
        let mut extents: Vec<Expr> = found.iter().map(|(_, old)| old.extent.clone()).collect();
        // Two negative extents would multiply to a positive one.
        let signed = extents
            .iter_mut()
            .filter(|extent| !analyzer.can_prove(&(*extent).clone().ge(0)));
        signed
            .skip(1)
            .for_each(|extent| *extent = extent.clone().max(0));
        let is_wide = found.iter().any(|(_, old)| old.var.dtype().bits > 32);
        let count = extents
            .iter()
            .filter_map(Expr::as_int)
            .try_fold(1i64, i64::checked_mul);
        let Some(count) = count else {
            refuse!("the product of the extents overflows int64")
        };
        let dtype = if is_wide || !fits(count, DType::I32) {
            DType::I64
        } else {
            DType::I32
        };
        let name = found
            .iter()
            .map(|(_, old)| &**old.var.name())
            .chain(["fused"])
            .collect::<Vec<_>>()
            .join("_");
        let var = Var::new(bounded_name(name, "fused"), dtype);
        let (mut values, mut low) = (Substitution::default(), Expr::int(1, dtype));
        for (at, ((_, old), extent)) in found.iter().zip(extents).enumerate().rev() {
            let high = analyzer.simplify(&(extent.clone().cast(dtype) * &low));
            let digits = if at == 0 {
                var.expr()
            } else {
                var.expr() % &high
            };
            let is_trivial = extent.is_int(1) && found.len() > 1 || count == 0;
            values.set_var(
                &old.var,
                if is_trivial {
                    old.min.clone()
                } else {
                    digits / &low + &old.min
                },
            );
            low = high;
        }
        let fused = Loop::new(var.clone(), low, Stmt::nop());
        self.commit(site.replaced(self.renest(
            site,
            &[fused],
            &values.stmt(&last.body),
            &Expr::bool(true),
        )))?;
        let handle = self.loop_handle(&var);
        Ok(self.record_one(handle, format_args!("fuse({})", join(targets))))
    }

    /// Nests the loops in the order given, in the places that they now have. Loops between them stay.
    pub fn reorder(&mut self, targets: &[LoopRef]) -> Result<()> {
        let found: Vec<(Site, Loop)> = targets
            .iter()
            .map(|target| self.loop_site(*target))
            .collect::<Result<_>>()?;
        let by_depth = |(site, _): &&(Site, Loop)| site.path().len();
        if let (Some((top, _)), Some((bottom, last))) = (
            found.iter().min_by_key(by_depth),
            found.iter().max_by_key(by_depth),
        ) {
            for (at, (site, named)) in found.iter().enumerate() {
                if found[..at].iter().any(|(_, other)| other.var == named.var) {
                    refuse!("loop `{}` is given twice", named.var.name());
                }
                if !site.contains(bottom) {
                    refuse!(
                        "loops `{}` and `{}` are not inside one another",
                        named.var.name(),
                        last.var.name()
                    );
                }
            }
            let chain = &bottom.path()[top.path().len() - 1..];
            let old: Vec<&Loop> = chain.iter().map_while(Stmt::as_loop).collect();
            if old.len() < chain.len()
                && let Some(outer) = old.last()
            {
                refuse!(
                    "loop `{}` holds more than the next loop, so the loops are not a perfect nest",
                    outer.var.name()
                );
            }
            let mut given = found.iter().map(|(_, named)| named);
            let is_given = |old: &Loop| found.iter().any(|(_, named)| named.var == old.var);
            let new: Vec<&Loop> = old
                .iter()
                .map(|old| {
                    if is_given(old) {
                        given.next().unwrap_or(old)
                    } else {
                        old
                    }
                })
                .collect();
            for (at, outer) in new.iter().enumerate() {
                if let Some(inner) = new[at..]
                    .iter()
                    .find(|inner| outer.min.uses(&inner.var) || outer.extent.uses(&inner.var))
                {
                    refuse!(
                        "the bounds of loop `{}` depend on loop `{}`, which would be inside it",
                        outer.var.name(),
                        inner.var.name()
                    );
                }
                if !outer.min.is_pure() || !outer.extent.is_pure() {
                    refuse!("the bounds of loop `{}` read memory", outer.var.name());
                }
            }
            self.check_reorder(top, &old, &new)?;
            let body = top.replaced(wrapped(new.iter().copied(), last.body.clone()));
            for moved in new
                .iter()
                .filter(|moved| !matches!(moved.kind, LoopKind::Serial | LoopKind::Unrolled))
            {
                Site::of_loop(&body, &moved.var)
                    .map_or(Ok(()), |(site, moved)| self.check_parallel(&site, &moved))?;
            }
            self.commit(body)?;
        }
        self.record(format_args!("reorder({})", join(targets)));
        Ok(())
    }

    /// Cuts a loop into consecutive ones of the given extents, and one more for any that is left.
    /// Each gets its own copy of the blocks inside.
    pub fn loop_partition(
        &mut self,
        target: LoopRef,
        extents: &[Option<i64>],
    ) -> Result<Vec<LoopRef>> {
        let (site, old) = self.loop_site(target)?;
        check_plain(&old)?;
        let (dtype, name) = (old.var.dtype(), old.var.name());
        let known = known_total(extents, 0, i64::checked_add, dtype)?;
        let analyzer = self.analyzer(&site);
        let rest = analyzer.simplify(&(&old.extent - known));
        if !analyzer.can_prove(&rest.clone().ge(0)) {
            refuse!(
                "the parts of loop `{name}` add up to {known}, which must be at most its extent, {}",
                old.extent
            );
        }
        let last = (!extents.contains(&None) && !rest.is_int(0)).then_some(&None);
        let (mut start, mut parts, mut vars, mut names) =
            (old.min.clone(), Vec::new(), Vec::new(), Vec::new());
        for (at, extent) in extents.iter().chain(last).enumerate() {
            let extent = extent.map_or_else(|| rest.clone(), |extent| Expr::int(extent, dtype));
            let var = old.var.fresh(format!("{name}{at}"));
            let mut copy = Substitution::renewing();
            copy.set_var(&old.var, var.expr() + &start);
            let body = copy.stmt(&old.body).rewrite(|stmt| {
                let block = stmt.as_block()?;
                names.push(self.free_name(&format!("{}_{name}{at}", block.name)));
                Some(stmt.with_kind(StmtKind::Block(Block {
                    name: names.last()?.clone(),
                    ..block.clone()
                })))
            });
            start = analyzer.simplify(&(start + &extent));
            parts.push(self.renest(
                &site,
                &[Loop {
                    kind: old.kind.clone(),
                    ..Loop::new(var.clone(), extent, Stmt::nop())
                }],
                &body,
                &Expr::bool(true),
            ));
            vars.push(var);
        }
        self.commit(site.replaced(Stmt::seq(parts)))?;
        self.irregular.extend(names);
        let handles = vars.iter().map(|var| self.loop_handle(var)).collect();
        Ok(self.record_many(
            handles,
            format_args!(
                "loop_partition(loop={target}, factors=[{}])",
                factor_list(extents)
            ),
        ))
    }

    /// Puts a loop of one iteration around a block or a loop.
    pub fn add_unit_loop(&mut self, target: impl Into<NodeRef>) -> Result<LoopRef> {
        let target = target.into();
        let site = self.site(target)?;
        if site.path().len() == 1 && site.stmt().as_block().is_some() {
            refuse!("no loop can go around the root block");
        }
        let unit = new_loop("u", &Expr::i32(1));
        check_no_jumps(&Loop {
            body: site.stmt().clone(),
            ..unit.clone()
        })?;
        self.commit(site.replaced(wrapped([&unit].into_iter(), site.stmt().clone())))?;
        let handle = self.loop_handle(&unit.var);
        Ok(self.record_one(
            handle,
            format_args!("add_unit_loop(block_or_loop={target})"),
        ))
    }
}
