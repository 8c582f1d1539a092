//! `te.create_prim_func`: one block for each formula, under one loop for each axis.

use tirlab_ir::tir::{
    Block, BlockIter, Buffer, IterKind, Loop, Mutator, Param, PrimFunc, Range, Stmt, StmtKind,
    Substitution,
};
use tirlab_ir::{Map, Name, Set};
use tirlab_source::{Result, Span};

use super::graph::require_parameter;
use super::{Body, Compute, Graph, Operation, Schedule};

impl Graph {
    /// The kernel that computes the tensors among `params` from the placeholders among them.
    pub fn prim_func(&self, params: Vec<Param>, span: Span) -> Result<PrimFunc> {
        let tensors: Vec<_> = params
            .iter()
            .filter_map(Param::as_buffer)
            .cloned()
            .collect();
        let operations = self.needed_by(&tensors)?;
        // A recurrence is no block of independent elements.
        if operations.iter().any(|it| matches!(it.body, Body::Scan(_))) {
            return Schedule::new(self, &tensors)?.lower(params, span);
        }
        let is_param: Set<_> = tensors.iter().collect();
        let (mut body, mut allocs, mut names) = (Vec::new(), Vec::new(), Names::default());
        body.extend(
            operations
                .iter()
                .flat_map(|operation| operation.checks.clone()),
        );
        for operation in &operations {
            match &operation.body {
                Body::Placeholder | Body::Scan(_) => require_parameter(operation, &params, span)?,
                Body::Compute(compute) => body.extend(nests(operation, compute, &mut names)),
                Body::Opaque {
                    code, temporaries, ..
                } => {
                    allocs.extend(temporaries.iter().cloned());
                    body.push(with_unique_names(code, &mut names));
                }
            }
            allocs.extend(
                operation
                    .outputs
                    .iter()
                    .filter(|it| !is_param.contains(it))
                    .cloned(),
            );
        }
        let root = Block {
            allocs,
            ..Block::new("root", Vec::new(), Stmt::seq(body))
        };
        let mut kernel = PrimFunc::new(params, Stmt::new(StmtKind::Block(root), span), span);
        kernel.attrs.set(PrimFunc::NO_ALIAS, true);
        Ok(kernel)
    }
}

/// Schedules find a block by its name, so namesakes are numbered: `compute`, `compute_1`.
#[derive(Default)]
struct Names(Map<Name, usize>);

impl Names {
    fn unique(&mut self, wanted: &Name) -> Name {
        let mut name = wanted.clone();
        while self.0.contains_key(&name) {
            let count = self.0.entry(wanted.clone()).or_default();
            *count += 1;
            name = format!("{wanted}_{count}").into();
        }
        self.0.insert(name.clone(), 0);
        name
    }
}

fn with_unique_names(code: &Stmt, names: &mut Names) -> Stmt {
    code.rewrite(|stmt| {
        let block = stmt.as_block()?;
        let name = names.unique(&block.name);
        Some(stmt.with_kind(StmtKind::Block(Block {
            name,
            ..block.clone()
        })))
    })
}

/// The parts of a reduction share a block. Other outputs have one each.
fn nests(operation: &Operation, compute: &Compute, names: &mut Names) -> Vec<Stmt> {
    if compute.reduction.is_some() || operation.outputs.len() == 1 {
        return vec![nest(
            names.unique(&operation.name),
            operation,
            compute,
            &operation.outputs,
        )];
    }
    let mut nests = Vec::new();
    for (output, value) in operation.outputs.iter().zip(&compute.values) {
        let part = Compute {
            values: vec![value.clone()],
            ..compute.clone()
        };
        nests.push(nest(
            names.unique(&output.name),
            operation,
            &part,
            std::slice::from_ref(output),
        ));
    }
    nests
}

fn nest(name: Name, operation: &Operation, compute: &Compute, outputs: &[Buffer]) -> Stmt {
    let span = operation.span;
    let spatial = compute.axes.iter().map(|axis| (axis, IterKind::Spatial));
    let reduced = compute
        .reduce_axes()
        .iter()
        .map(|axis| (axis, IterKind::Reduce));
    // A range may depend on an earlier axis, which is one variable among the loops and another in the block.
    let (mut outside, mut inside) = (Substitution::default(), Substitution::default());
    let range_in = |values: &mut Substitution, range: &Range| Range {
        min: values.expr(&range.min),
        extent: values.expr(&range.extent),
    };
    let (mut loops, mut iters) = (Vec::new(), Vec::new());
    for (axis, kind) in spatial.chain(reduced) {
        let counter = axis.var.fresh(axis.var.name().clone());
        let var = axis.var.fresh(format!("v_{}", axis.var.name()));
        let range = range_in(&mut outside, &axis.range);
        outside.set_var(&axis.var, counter.expr());
        inside.set_var(&axis.var, var.expr());
        iters.push(BlockIter {
            var,
            kind,
            domain: range.clone(),
            value: counter.expr(),
        });
        loops.push((counter, range));
    }
    let block = Block {
        init: compute.init(outputs, span).map(|init| inside.stmt(&init)),
        annotations: operation.annotations.clone(),
        ..Block::new(name, iters, inside.stmt(&compute.update(outputs, span)))
    };
    let mut nest = Stmt::new(StmtKind::Block(block), span);
    for (var, Range { min, extent }) in loops.into_iter().rev() {
        nest = Stmt::new(
            StmtKind::For(Loop {
                min,
                ..Loop::new(var, extent, nest)
            }),
            span,
        );
    }
    nest
}
