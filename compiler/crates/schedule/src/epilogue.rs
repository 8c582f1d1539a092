//! Starting a sum from the bias that a later block would add to it.

use super::reduction::Update;
use super::scope::Scope;
use super::state::{refusal, refuse};
use super::tree::{Accessing, Redeclaring, Site, undeclared, with_allocs};
use super::{BlockRef, Schedule};
use tirlab_ir::tir::{
    BinaryOp, Block, Buffer, Expr, IterKind, Mutator, Stmt, StmtKind, Substitution,
};
use tirlab_source::Result;

/// A block that stores `output[indices] = sums[point] + bias`, for every `point` of `sums`.
struct Epilogue<'a> {
    output: &'a Buffer,
    indices: &'a [Expr],
    point: &'a [Expr],
    bias: &'a Expr,
}

impl<'a> Epilogue<'a> {
    fn of(block: &'a Block, sums: &Buffer) -> Option<Epilogue<'a>> {
        let (output, indices, value) = block.body.as_store()?;
        let (a, b) = value.as_binary(BinaryOp::Add)?;
        let is_sum = |part: &Expr| part.as_load().is_some_and(|(buffer, _)| buffer == sums);
        let (sum, bias) = if is_sum(a) { (a, b) } else { (b, a) };
        let (_, point) = sum.as_load()?;
        let spans_axis = |(axis, index): (usize, &Expr)| {
            let mut iters = block.iters.iter();
            let iter = iters.find(|iter| index.as_var() == Some(&iter.var));
            !point[..axis].contains(index)
                && iter.is_some_and(|iter| {
                    iter.kind == IterKind::Spatial
                        && iter.domain.min.is_int(0)
                        && tirlab_arith::equal(&iter.domain.extent, &sums.shape[axis])
                })
        };
        let is_plain = block.init.is_none() && block.matches.is_empty() && block.allocs.is_empty();
        let is_linear = is_sum(sum) && !bias.any(&mut |part| is_sum(part));
        let is_whole = point.len() == block.iters.len() && point.iter().enumerate().all(spans_axis);
        let epilogue = Epilogue {
            output,
            indices,
            point,
            bias,
        };
        (is_plain && is_linear && is_whole && output.dtype == sums.dtype).then_some(epilogue)
    }

    /// `expr`, in the instance that takes the sum at `indices`.
    fn at(&self, indices: &[Expr], expr: &Expr) -> Expr {
        let vars = self.point.iter().filter_map(Expr::as_var);
        let mut values: Substitution = vars.zip(indices.iter().cloned()).collect();
        values.expr(expr)
    }
}

impl Schedule {
    /// Has a sum accumulate in the output of the block that adds a bias to it, starting from that bias.
    pub fn fuse_reduction_epilogue(&mut self, reduction: BlockRef, target: BlockRef) -> Result<()> {
        let ((site, sum), (later, found)) = (self.block_site(reduction)?, self.block_site(target)?);
        let (scope, later_scope) = (Scope::around(&site, &sum)?, Scope::around(&later, &found)?);
        scope.check_self_contained(self)?;
        later_scope.check_self_contained(self)?;
        let update = Update::of(&sum)?;
        let start = sum.init.as_ref().and_then(Stmt::as_store);
        let (Some((sums, _, start)), BinaryOp::Add) = (start, update.op) else {
            refuse!("block `{}` must be a sum with an init", sum.name);
        };
        scope.check_owns(sums, "it cannot be left out")?;
        let Some(epilogue) = Epilogue::of(&found, sums) else {
            let message = format!(
                "block `{}` must add a bias to each element of buffer `{}`",
                found.name, sums.name
            );
            let help = "TVM would apply any other epilogue at every step of the sum, which changes the answer; reverse_compute_at keeps it";
            return Err(refusal(message).with_help(help));
        };
        self.check_epilogue_can_move(&scope, &later_scope, sums)?;

        let in_output = |at: &[Expr]| -> Vec<Expr> {
            let indices = epilogue.indices.iter();
            indices.map(|index| epilogue.at(at, index)).collect()
        };
        let mut first = epilogue.at(update.indices, epilogue.bias);
        if !start.is_int(0) && start.as_float() != Some(0.0) {
            first = start + first;
        }
        let indices = update.indices.to_vec();
        let block = Block {
            init: Some(Stmt::store(sums, indices, first, found.body.span())),
            ..undeclared(sum.clone())
        };
        let mut redirect = Redeclaring(Accessing {
            old: sums,
            new: epilogue.output,
            indices: in_output,
        });
        let fused = redirect.stmt(&site.stmt().with_kind(StmtKind::Block(block)));
        let mut body = later.own_nest().replaced(Stmt::nop());
        if let Some((site, _)) = Site::of_block(&body, &sum.name) {
            body = site.replaced(fused);
        }
        let body = with_allocs(&body, &scope.site, |all| all.retain(|it| it != sums));
        self.check_kinds_around(&body, &sum.name)?;
        self.commit(body)?;
        self.record(format_args!(
            "fuse_reduction_epilogue(reduction_block={reduction}, epilogue_block={target})"
        ));
        Ok(())
    }

    /// Checks that the epilogue alone reads the sums, and that its bias is ready before they are begun.
    fn check_epilogue_can_move(&self, scope: &Scope, later: &Scope, sums: &Buffer) -> Result<()> {
        let (sum, epilogue) = (scope.leaf(), later.leaf());
        let is_only_reader =
            matches!(scope.consumers()[..], [only] if only.site.stmt().same(epilogue.site.stmt()));
        if !is_only_reader || sum.shares_loop(epilogue) || !self.fills(sum, sums) {
            refuse!(
                "{} must be the only reader of buffer `{}`, after the loops that make all of it",
                epilogue.describe(),
                sums.name
            );
        }
        let mut inputs = epilogue.inputs();
        inputs.retain(|buffer| *buffer != sums);
        let beside = scope.before().iter().filter(|other| sum.shares_loop(other));
        for other in beside.chain(scope.after()) {
            if let Some(buffer) = inputs.iter().find(|buffer| other.writes(buffer)) {
                refuse!(
                    "{} writes buffer `{}` too late for the sum to start from it",
                    other.describe(),
                    buffer.name
                );
            }
        }
        Ok(())
    }
}
