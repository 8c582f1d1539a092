//! The primitives of a `te` schedule that add a stage, and so rewrite formulas.

use std::rc::Rc;

use tirlab_ir::Name;
use tirlab_ir::tir::{Buffer, Expr, Mutator, Substitution, Var};
use tirlab_source::{Result, Span, bail, unsupported};

use super::nest::Domain;
use super::{Axis, Compute, Graph, Operation, Reduction, Schedule, Stage};

impl Schedule {
    /// Adds a copy of `tensor` in `scope`, which `readers` then read instead.
    pub fn cache_read(
        &mut self,
        graph: &mut Graph,
        tensor: &Buffer,
        scope: &Name,
        readers: &[Buffer],
        span: Span,
    ) -> Result<Rc<Operation>> {
        let axes = tensor
            .shape
            .iter()
            .enumerate()
            .map(|(axis, extent)| Axis::up_to(format!("ax{axis}"), extent));
        let mut copy = Compute {
            axes: axes.collect(),
            values: Vec::new(),
            reduction: None,
        };
        copy.values.push(tensor.at(copy.indices()));
        let cache = graph.add(Operation::compute(
            &cache_name(&tensor.name, scope),
            copy,
            span,
        ));
        for reader in readers {
            let stage = self.stage_mut(reader)?;
            let compute = formula(stage)?;
            if !stage.operation.inputs().contains(tensor) {
                bail!(span, "`{}` does not read `{}`", reader.name, tensor.name);
            }
            let redirected = compute.map(|expr| {
                expr.rewrite(|part| match part.as_load() {
                    Some((buffer, indices)) if buffer == tensor => {
                        Some(cache.key().at(indices).at(part.span()))
                    }
                    _ => None,
                })
            });
            stage.operation = stage.operation.with_compute(redirected);
        }
        let stage = Stage {
            scope: scope.clone(),
            ..Stage::new(cache.clone())
        };
        self.stages
            .insert(self.position(tensor)? + 1, Rc::new(stage));
        Ok(cache)
    }

    /// Moves the formula of `tensor` to a new stage in `scope`, which `tensor` then copies.
    pub fn cache_write(
        &mut self,
        graph: &mut Graph,
        tensor: &Buffer,
        scope: &Name,
        span: Span,
    ) -> Result<Rc<Operation>> {
        let stage = self.stage(tensor)?;
        let compute = formula(stage)?.clone();
        if !stage.relations.is_empty() {
            unsupported!(
                span,
                "`cache_write` of a stage whose loops have been split or fused"
            );
        }
        // The cache has its axes in the order of the stage's loops.
        let order: Vec<&Axis> = (stage.leaves.iter())
            .filter_map(|leaf| compute.axes.iter().find(|axis| axis.var == *leaf))
            .collect();
        let axes: Vec<_> = order.iter().map(|axis| axis.renewed("_c")).collect();
        let mut renaming = Substitution::from_iter(
            order
                .iter()
                .zip(&axes)
                .map(|(old, new)| (&old.var, new.var.expr())),
        );
        let moved = Compute {
            axes,
            ..compute.map(|expr| renaming.expr(expr))
        };
        let name = cache_name(&stage.operation.name, scope);
        let cache = graph.add(Operation::compute(&name, moved, stage.operation.span));

        let indices: Vec<_> = order.iter().map(|axis| axis.var.expr()).collect();
        let values = cache
            .outputs
            .iter()
            .map(|output| output.at(indices.clone()))
            .collect();
        let copy = Compute {
            axes: compute.axes.clone(),
            values,
            reduction: None,
        };
        self.put_before(
            tensor,
            copy,
            Stage {
                scope: scope.clone(),
                ..Stage::new(cache.clone())
            },
        )?;
        Ok(cache)
    }

    /// Adds a stage with one partial result for each step of the reduction's loop `axis`, which `tensor` then merges.
    /// The steps are along dimension `position` of the new tensor.
    pub fn rfactor(
        &mut self,
        graph: &mut Graph,
        tensor: &Buffer,
        axis: &Var,
        position: i64,
        span: Span,
    ) -> Result<Rc<Operation>> {
        let stage = self.stage(tensor)?;
        let compute = formula(stage)?.clone();
        stage.position(axis)?;
        let (Some(reduction), true) = (&compute.reduction, stage.reduced.contains(axis)) else {
            bail!(span, "`{}` is not a loop of a reduction", axis.name());
        };
        let rank = compute.axes.len() as i64 + 1;
        if !(-rank..rank).contains(&position) {
            bail!(
                span,
                "the partial results have rank {rank}, so they have no axis {position}"
            );
        }
        let position = position.rem_euclid(rank) as usize;

        let domain = Domain::new(stage, &[&compute.axes[..], &reduction.axes].concat());
        let as_axis = |leaf: &Var| Axis {
            var: leaf.clone(),
            range: domain.range(leaf),
        };
        let mut values =
            Substitution::from_iter(reduction.axes.iter().map(|it| (&it.var, domain.value(it))));
        let remaining = stage
            .leaves
            .iter()
            .filter(|leaf| stage.reduced.contains(leaf) && *leaf != axis);
        let guards = domain
            .guards
            .iter()
            .filter(|(var, _)| stage.reduced.contains(var));
        let mut partial = compute.map(|expr| values.expr(expr));
        partial.axes.insert(position, as_axis(axis));
        partial.reduction = Some(Reduction {
            axes: remaining.map(as_axis).collect(),
            condition: Expr::all(
                guards
                    .map(|(_, guard)| guard.clone())
                    .chain([values.expr(&reduction.condition)]),
            ),
            starts: reduction.reducer.identities.clone(),
            reducer: reduction.reducer.clone(),
        });
        let name = format!("{}_rf", stage.operation.name);
        let factored = graph.add(Operation::compute(&name, partial, stage.operation.span));

        let step = as_axis(axis).renewed("_v");
        let mut indices = compute.indices();
        indices.insert(position, step.var.expr());
        let merge = Compute {
            axes: compute.axes.clone(),
            values: factored
                .outputs
                .iter()
                .map(|output| output.at(indices.clone()))
                .collect(),
            reduction: Some(Reduction {
                axes: vec![step],
                condition: Expr::bool(true),
                ..reduction.clone()
            }),
        };
        self.put_before(tensor, merge, Stage::new(factored.clone()))?;
        Ok(factored)
    }

    /// Gives `tensor` a new formula, with plain loops, that reads the new stage `source`.
    fn put_before(&mut self, tensor: &Buffer, compute: Compute, source: Stage) -> Result<()> {
        let stage = self.stage_mut(tensor)?;
        let plain = Stage::new(stage.operation.with_compute(compute));
        *stage = Stage {
            place: stage.place.clone(),
            scope: stage.scope.clone(),
            ..plain
        };
        self.stages.insert(self.position(tensor)?, Rc::new(source));
        Ok(())
    }
}

fn formula(stage: &Stage) -> Result<&Compute> {
    match stage.operation.as_compute() {
        Some(compute) => Ok(compute),
        None => bail!(
            Span::NONE,
            "`{}` cannot be rewritten: it is no `te.compute`",
            stage.operation.name
        ),
    }
}

fn cache_name(name: &str, scope: &str) -> String {
    format!("{name}_{}", scope.replace('.', "_"))
}
