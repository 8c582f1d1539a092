use super::lane_conflicts::conflicting_buffer;
use super::masked_tail;
use super::scoped::{ScopedMutator, entry_facts, jumps_out, stmt_children};
use super::simplify::simplify_in;
use super::widen::Widener;
use crate::Context;
use tirlab_arith::Analyzer;
use tirlab_ir::Set;
use tirlab_ir::tir::{
    Buffer, Expr, Intrinsic, Loop, LoopKind, Mutator, PrimFunc, Stmt, StmtKind, Substitution,
};
use tirlab_source::Result;

/// A longer loop is cut into vectors of the machine's width.
pub(crate) const MAX_LANES: i64 = 64;

/// Replaces each vectorized loop with operations on vectors.
///
/// The result is always that of running the iterations in order. Where that cannot be shown, the loop becomes
/// serial and a remark says why.
pub(super) fn vectorize_loops(kernel: &PrimFunc, context: &Context) -> Result<Stmt> {
    let has_aliases = has_aliases(kernel);
    let mut vectorizer = Vectorizer {
        context,
        has_aliases,
        tiles: Set::default(),
        blended: Set::default(),
    };
    let body = vectorizer.stmt(&kernel.body, &mut entry_facts(kernel));
    Ok(if vectorizer.blended.is_empty() {
        body
    } else {
        masked_tail::zeroed(&body, &vectorizer.blended, context.machine().lanes())
    })
}

/// Whether the function computes pointers, so that buffers with different data may overlap.
pub(crate) fn has_aliases(kernel: &PrimFunc) -> bool {
    let binds_pointer =
        |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Bind { var, .. } if var.dtype().is_handle());
    kernel.body.any(&mut |stmt| binds_pointer(stmt))
}

/// Why the iterations of a loop may not run side by side, if there is a reason.
pub(crate) fn lane_obstacle(
    found: &Loop,
    lanes: u16,
    has_aliases: bool,
    analyzer: &mut Analyzer,
) -> Option<String> {
    analyzer.bind_range(&found.var, &found.range());
    unknown_iterations(found, has_aliases).or_else(|| lane_conflict(found, lanes, analyzer))
}

fn unknown_iterations(found: &Loop, has_aliases: bool) -> Option<String> {
    if has_aliases {
        return Some("the function computes pointers, which may overlap".into());
    }
    if jumps_out(&found.body) || !found.min.is_pure() || !found.extent.is_pure() {
        return Some("its iterations are not known in advance".into());
    }
    None
}

fn lane_conflict(found: &Loop, lanes: u16, analyzer: &mut Analyzer) -> Option<String> {
    let unchecked = found.body.rewrite_exprs(|expr| match expr.as_intrinsic() {
        Some((Intrinsic::CheckedIndex, [index, _])) => Some(index.clone()),
        _ => None,
    });
    let buffer = conflicting_buffer(&unchecked, &found.var, lanes, analyzer)?;
    Some(format!(
        "one iteration may write an element of `{}` that another uses",
        buffer.name
    ))
}

struct Vectorizer<'a> {
    context: &'a Context<'a>,
    has_aliases: bool,
    /// The small buffers that only this thread can reach.
    tiles: Set<Buffer>,
    /// Those of them that a masked tail reads before it writes.
    blended: Set<Buffer>,
}

impl ScopedMutator for Vectorizer<'_> {
    fn expr(&mut self, expr: &Expr, _: &mut Analyzer) -> Expr {
        expr.clone()
    }

    fn stmt(&mut self, stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
        let mut shared = None;
        match stmt.kind() {
            StmtKind::Allocate { buffer, .. } if masked_tail::is_tile(buffer) => {
                _ = self.tiles.insert(buffer.clone())
            }
            StmtKind::For(Loop {
                kind: LoopKind::Parallel | LoopKind::Thread(_),
                ..
            }) => shared = Some(std::mem::take(&mut self.tiles)),
            _ => {}
        }
        let stmt = stmt_children(self, stmt, analyzer);
        if let Some(shared) = shared {
            self.tiles = shared;
        }
        let Some(found) = stmt
            .as_loop()
            .filter(|found| found.kind == LoopKind::Vectorized)
        else {
            return stmt;
        };
        let serial = stmt.with_kind(StmtKind::For(Loop {
            kind: LoopKind::Serial,
            ..found.clone()
        }));
        self.vectorize(&serial, found, analyzer)
            .unwrap_or_else(|reason| {
                self.context.remark(
                    None,
                    stmt.span(),
                    format!("`{}` not vectorized: {reason}", found.var.name()),
                );
                serial
            })
    }
}

impl Vectorizer<'_> {
    fn vectorize(
        &mut self,
        serial: &Stmt,
        found: &Loop,
        analyzer: &mut Analyzer,
    ) -> Result<Stmt, String> {
        if let Some(reason) = unknown_iterations(found, self.has_aliases) {
            return Err(reason);
        }
        let lanes = match found.extent.as_int() {
            Some(..=1) => return Ok(simplify_in(serial, analyzer)),
            Some(lanes @ ..=MAX_LANES) => {
                return self.side_by_side(serial, found, lanes as u16, analyzer);
            }
            _ => self.context.machine().lanes(),
        };
        let piece = |min: Expr, extent: Expr| {
            let piece = Loop {
                min,
                extent,
                kind: LoopKind::Serial,
                ..found.clone()
            };
            Substitution::renewing().stmt(&serial.with_kind(StmtKind::For(piece)))
        };
        let count = analyzer.simplify(&found.extent.clone().max(0));
        let chunk = found.var.fresh(format!("{}_outer", found.var.name()));
        let mut outer = Loop::new(chunk.clone(), &count / lanes, Stmt::nop());
        analyzer.bind_range(&outer.var, &outer.range());
        let whole = piece(
            &found.min + chunk.expr() * lanes,
            Expr::int(lanes, found.var.dtype()),
        );
        outer.body = self.vectorize(&whole, whole.as_loop().unwrap_or(found), analyzer)?;
        let mut rest = piece(&found.min + &outer.extent * lanes, &count % lanes);
        if let Some(tail) = rest.as_loop().filter(|tail| tail.extent.as_int().is_some()) {
            rest = self
                .vectorize(&rest, tail, analyzer)
                .unwrap_or(rest.clone());
        }
        Ok(Stmt::seq([serial.with_kind(StmtKind::For(outer)), rest]))
    }

    fn side_by_side(
        &mut self,
        serial: &Stmt,
        found: &Loop,
        lanes: u16,
        analyzer: &mut Analyzer,
    ) -> Result<Stmt, String> {
        analyzer.bind_range(&found.var, &found.range());
        let (body, assumed) = Widener::new(found, lanes).widen(&found.body, analyzer)?;
        if let Some(reason) = lane_conflict(found, lanes, analyzer) {
            return Err(reason);
        }
        let condition = analyzer.simplify(&assumed);
        if condition.is_int(1) {
            return Ok(body);
        }
        if let Some((masked, blended)) = masked_tail::masked(found, &self.tiles, analyzer)
            && let Ok((body, assumed)) = Widener::new(found, lanes)
                .keeping_selects()
                .widen(&masked, analyzer)
            && analyzer.can_prove(&assumed)
        {
            self.blended.extend(blended);
            return Ok(body);
        }
        if condition.is_int(0) {
            return Err("a guard or a bound does not hold in every lane".into());
        }
        let otherwise = Some(Substitution::renewing().stmt(serial));
        Ok(serial.with_kind(StmtKind::If {
            condition,
            then: body,
            otherwise,
        }))
    }
}
