//! The loops of one stage of a `te` schedule.

use tirlab_ir::Map;
use tirlab_ir::tir::{Expr, Loop, LoopKind, Mutator, Range, Stmt, StmtKind, Substitution, Var};

use super::graph::guarded;
use super::schedule::Relation;
use super::{Axis, Compute, Factor, Stage};

/// What a stage's splits and fusions make of the ranges of its axes.
pub(super) struct Domain {
    extents: Map<Var, Expr>,
    /// How far each axis is from its start, written in the stage's loops.
    offsets: Map<Var, Expr>,
    /// For each axis that a split overshoots, the condition that the loops are within it.
    pub(super) guards: Vec<(Var, Expr)>,
}

impl Domain {
    pub(super) fn new(stage: &Stage, axes: &[Axis]) -> Domain {
        let mut domain = Domain {
            extents: axes
                .iter()
                .map(|axis| (axis.var.clone(), axis.range.extent.clone()))
                .collect(),
            offsets: Map::default(),
            guards: Vec::new(),
        };
        for relation in &stage.relations {
            domain.find_extents(relation);
        }
        for relation in stage.relations.iter().rev() {
            domain.find_offsets(relation);
        }
        domain.guards.reverse();
        domain
    }

    fn extent(&self, var: &Var) -> Expr {
        self.extents[var].clone().cast(var.dtype())
    }

    fn offset(&self, var: &Var) -> Expr {
        self.offsets.get(var).cloned().unwrap_or_else(|| var.expr())
    }

    pub(super) fn range(&self, leaf: &Var) -> Range {
        Range::up_to(self.extent(leaf))
    }

    /// An axis of the formula, written in the stage's loops.
    pub(super) fn value(&self, axis: &Axis) -> Expr {
        &axis.range.min + self.offset(&axis.var)
    }

    fn find_extents(&mut self, relation: &Relation) {
        match relation {
            Relation::Split {
                parent,
                outer,
                inner,
                factor,
            } => {
                let (fixed, other, length) = match factor {
                    Factor::Inner(length) => (inner, outer, length),
                    Factor::Outer(length) => (outer, inner, length),
                };
                let length = length.clone().cast(parent.dtype());
                self.extents
                    .insert(other.clone(), self.extent(parent).ceil_div(&length));
                self.extents.insert(fixed.clone(), length);
            }
            Relation::Fuse {
                outer,
                inner,
                fused,
            } => {
                self.extents
                    .insert(fused.clone(), self.extent(outer) * self.extent(inner));
            }
            Relation::Unit(unit) => drop(self.extents.insert(unit.clone(), Expr::i32(1))),
        }
    }

    fn find_offsets(&mut self, relation: &Relation) {
        match relation {
            Relation::Split {
                parent,
                outer,
                inner,
                ..
            } => {
                let offset = self.offset(outer) * self.extent(inner) + self.offset(inner);
                if !tirlab_arith::equal(
                    &(self.extent(outer) * self.extent(inner)),
                    &self.extent(parent),
                ) {
                    self.guards
                        .push((parent.clone(), offset.clone().lt(self.extent(parent))));
                }
                self.offsets.insert(parent.clone(), offset);
            }
            Relation::Fuse {
                outer,
                inner,
                fused,
            } => {
                // An empty loop runs nothing, but a literal zero must not become a divisor.
                let length = self.extent(inner);
                let length = if length.is_int(0) { length + 1 } else { length };
                self.offsets
                    .insert(outer.clone(), self.offset(fused) / &length);
                self.offsets
                    .insert(inner.clone(), self.offset(fused) % length);
            }
            Relation::Unit(_) => {}
        }
    }
}

/// A stage's code, and the variable that each of its loops has there.
pub(super) struct Nest {
    pub(super) code: Stmt,
    pub(super) loops: Map<Var, Var>,
}

/// The loops that compute `region` of a stage's tensors. What lies outside the tensors is skipped.
pub(super) fn nest(stage: &Stage, compute: &Compute, region: &[Range]) -> Nest {
    let (outputs, span) = (&stage.operation.outputs, stage.operation.span);
    let narrowed = compute.axes.iter().zip(region).map(|(axis, range)| Axis {
        var: axis.var.clone(),
        range: range.clone(),
    });
    let mut axes: Vec<_> = narrowed
        .chain(compute.reduce_axes().iter().cloned())
        .collect();
    // The range of a reduction may depend on the element, as in a triangular sum.
    let (spatial, domain) = (&axes[..region.len()], Domain::new(stage, &axes));
    let mut element =
        Substitution::from_iter(spatial.iter().map(|axis| (&axis.var, domain.value(axis))));
    for Axis { range, .. } in &mut axes[region.len()..] {
        *range = Range {
            min: element.expr(&range.min),
            extent: element.expr(&range.extent),
        };
    }
    let domain = Domain::new(stage, &axes);

    let (over_reduction, over_space): (Vec<_>, Vec<_>) = domain
        .guards
        .iter()
        .cloned()
        .partition(|(var, _)| stage.reduced.contains(var));
    let mut in_space: Vec<_> = over_space.into_iter().map(|(_, guard)| guard).collect();
    for (whole, part) in compute.axes.iter().zip(&axes) {
        if !part.range.min.is_int(0) || part.range.extent != whole.range.extent {
            let index = domain.value(part);
            in_space.extend([index.clone().ge(0), index.lt(&whole.range.extent)]);
        }
    }
    in_space.extend(store_predicate(stage));
    let in_all = in_space
        .iter()
        .cloned()
        .chain(over_reduction.into_iter().map(|(_, guard)| guard));

    // An axis that is not split is a loop itself, so the axes are replaced before the loops are renamed.
    let mut values =
        Substitution::from_iter(axes.iter().map(|axis| (&axis.var, domain.value(axis))));
    let loops_around = |leaves: &[Var], body: Stmt| {
        leaves.iter().rev().fold(body, |body, leaf| {
            let serial = Loop::new(leaf.clone(), domain.extent(leaf), body);
            let kind = stage.kinds.get(leaf).cloned().unwrap_or(LoopKind::Serial);
            let annotations = stage.annotations.get(leaf).cloned().unwrap_or_default();
            Stmt::new(
                StmtKind::For(Loop {
                    kind,
                    annotations,
                    ..serial
                }),
                span,
            )
        })
    };
    let update = guarded(
        Expr::all(in_all),
        values.stmt(&compute.update(outputs, span)),
        span,
    );

    // A reduction starts just outside its first loop, for all the elements that the loops inside that one reach.
    let first = stage
        .leaves
        .iter()
        .position(|leaf| stage.reduced.contains(leaf));
    let (outer, inner) = stage.leaves.split_at(first.unwrap_or(stage.leaves.len()));
    let mut steps = Vec::new();
    if let Some(init) = compute.init(outputs, span) {
        let spatial: Vec<_> = inner
            .iter()
            .filter(|leaf| !stage.reduced.contains(leaf))
            .cloned()
            .collect();
        let init = loops_around(
            &spatial,
            guarded(Expr::all(in_space), values.stmt(&init), span),
        );
        steps.push(Renaming::new(&spatial, "_init").stmt(&init));
    }
    steps.push(loops_around(inner, update));
    let mut renaming = Renaming::new(&stage.leaves, "");
    let code = renaming.stmt(&loops_around(outer, Stmt::seq(steps)));
    Nest {
        code,
        loops: renaming.0,
    }
}

/// The stage's predicate, written in its loops.
///
/// One that picks a thread of a reduction only says which of them stores what all have computed, so it is left out.
fn store_predicate(stage: &Stage) -> Option<Expr> {
    let threads = stage
        .threads
        .iter()
        .map(|(thread, leaf)| (thread, leaf.expr()));
    let predicate = Substitution::from_iter(threads).expr(stage.store_predicate.as_ref()?);
    let mut parts = tirlab_arith::conjuncts(&predicate);
    parts.retain(|part| !part.vars().iter().any(|var| stage.reduced.contains(var)));
    Some(Expr::all(parts))
}

/// Gives loops new variables, since two stages may share an axis.
struct Renaming(Map<Var, Var>);

impl Renaming {
    fn new(vars: &[Var], suffix: &str) -> Renaming {
        Renaming(
            vars.iter()
                .map(|var| (var.clone(), var.fresh(format!("{}{suffix}", var.name()))))
                .collect(),
        )
    }
}

impl Mutator for Renaming {
    fn expr(&mut self, expr: &Expr) -> Expr {
        expr.rewrite(|part| Some(self.0.get(part.as_var()?)?.expr()))
    }

    fn define_var(&mut self, var: &Var) -> Var {
        self.0.get(var).unwrap_or(var).clone()
    }
}
