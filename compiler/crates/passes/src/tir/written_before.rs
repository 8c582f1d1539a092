//! Proves that the element that a load reads was stored earlier, by finding the iteration that stored it.

use super::accesses::{Access, Accesses, Frame, FrameId, Usage, shared_depth};
use super::linear::Linear;
use tirlab_arith::Analyzer;
use tirlab_ir::DType;
use tirlab_ir::tir::{BinaryOp, Expr, Mutator, Range, Substitution, Var};

/// The number of frames within one pass through which `write` always stores what `read` then loads.
///
/// `write` stands before `read` in the text, and `analyzer` knows what holds at `read`.
pub(super) fn covering_depth(
    all: &Accesses,
    usage: &Usage,
    write: &Access,
    read: &Access,
    analyzer: &mut Analyzer,
) -> Option<usize> {
    let shared = shared_depth(&write.path, &read.path);
    let (common, own) = write.path.split_at(shared);
    let mut witness = Witness::default();

    // An init runs in the first iteration of the reduction's loops, which is no later than the read.
    let starts: Vec<&Expr> = guards(all, own)
        .filter(|guard| guard.as_binary(BinaryOp::Eq).is_some())
        .collect();
    let mut depth = shared;
    for (position, &frame) in common.iter().enumerate() {
        match &all.frames[frame] {
            Frame::Loop { var, range, .. } if starts.iter().any(|guard| guard.uses(var)) => {
                depth = depth.min(position);
                let (min, extent) = (
                    witness.values.expr(&range.min),
                    witness.values.expr(&range.extent),
                );
                if extent != range.extent {
                    witness.obligations.push(extent.gt(0));
                }
                witness.values.set_var(var, min);
            }
            Frame::Loop { range, .. }
                if [&range.min, &range.extent]
                    .iter()
                    .any(|end| witness.values.expr(end) != **end) =>
            {
                return None;
            }
            Frame::Guard(condition) if position > depth => {
                witness.obligations.push(condition.clone())
            }
            Frame::Unknown if position > depth => return None,
            _ => {}
        }
    }
    for &frame in own {
        match &all.frames[frame] {
            Frame::Loop { var, range, .. } => {
                // A copy counted from zero, since the read may be inside other iterations of the same ranges.
                let step = var.fresh(var.name().clone());
                let (min, extent) = (
                    witness.values.expr(&range.min),
                    witness.values.expr(&range.extent),
                );
                witness.values.set_var(var, min + step.expr());
                let is_vital = is_invariant(all, &write.path, &range.extent)
                    && usage
                        .accesses
                        .iter()
                        .all(|other| !other.is_write || other.path.contains(&frame));
                witness.free.push(FreeLoop {
                    step,
                    extent,
                    is_vital,
                });
            }
            Frame::Guard(condition) => witness.obligations.push(condition.clone()),
            Frame::Unknown => return None,
        }
    }
    let is_opaque = |expr: &Expr| expr.vars().iter().any(|var| all.opaque.contains(var));
    let extents = witness.free.iter().map(|free| &free.extent);
    if depth < shared
        && write
            .indices
            .iter()
            .chain(&witness.obligations)
            .chain(extents)
            .any(is_opaque)
    {
        return None;
    }
    let mut equations = Vec::new();
    for (stored, loaded) in write.indices.iter().zip(&read.indices) {
        if !stored.is_pure() || !loaded.is_pure() {
            return None;
        }
        equations.push((witness.values.expr(stored), loaded.clone()));
    }
    witness.obligations = witness
        .obligations
        .iter()
        .map(|condition| witness.values.expr(condition))
        .collect();
    witness.solve(equations, analyzer)?;
    witness.holds(analyzer).then_some(depth)
}

fn guards<'a>(all: &'a Accesses, path: &'a [FrameId]) -> impl Iterator<Item = &'a Expr> {
    path.iter().filter_map(|&frame| match &all.frames[frame] {
        Frame::Guard(condition) => Some(condition),
        _ => None,
    })
}

fn is_invariant(all: &Accesses, path: &[FrameId], expr: &Expr) -> bool {
    !path
        .iter()
        .any(|&frame| matches!(&all.frames[frame], Frame::Loop { var, .. } if expr.uses(var)))
}

/// A loop around the store alone, whose iteration is to be chosen.
struct FreeLoop {
    step: Var,
    extent: Expr,
    /// If it is empty then nothing ever writes the buffer, so it need not be proved to run.
    is_vital: bool,
}

/// `whole // divisor % modulus`, which is what fusing loops makes of an index.
struct Digit {
    whole: Expr,
    divisor: i64,
    modulus: Option<i64>,
}

#[derive(Default)]
struct Witness {
    values: Substitution,
    free: Vec<FreeLoop>,
    /// The steps that were solved for, in terms of the read's indices and of the steps that stay free.
    solved: Substitution,
    chosen: Vec<Var>,
    obligations: Vec<Expr>,
}

impl Witness {
    fn is_free(&self, expr: &Expr) -> bool {
        self.free.iter().any(|free| expr.uses(&free.step))
    }

    /// Chooses steps so that each stored index equals the loaded one.
    fn solve(&mut self, mut equations: Vec<(Expr, Expr)>, analyzer: &mut Analyzer) -> Option<()> {
        while !equations.is_empty() {
            let mut digits: Vec<(Digit, Expr)> = Vec::new();
            for (stored, loaded) in equations.drain(..) {
                let (mut moving, fixed) = Linear::of(&stored).partition(|atom| self.is_free(atom));
                let dtype = if loaded.dtype() == DType::I32 {
                    DType::I32
                } else {
                    DType::I64
                };
                let offset = analyzer.simplify(&(loaded.cast(dtype) - fixed.to_expr(dtype)));
                moving.terms.sort_by_key(|term| term.1);
                match &moving.terms[..] {
                    [] => self.obligations.push(offset.equals(0)),
                    [(atom, 1)] if atom.as_var().is_none() => {
                        digits.push((Digit::of(atom)?, offset))
                    }
                    terms => self.solve_tiling(terms, offset)?,
                }
            }
            digits.sort_by_key(|(digit, _)| digit.divisor);
            while let Some(whole) = digits.first().map(|(digit, _)| digit.whole.clone()) {
                let (mut value, mut next_place) = (Expr::i32(0), Some(1));
                for (digit, offset) in digits.extract_if(.., |(digit, _)| digit.whole == whole) {
                    if digit.divisor % next_place? != 0 {
                        return None;
                    }
                    next_place = digit
                        .modulus
                        .and_then(|modulus| digit.divisor.checked_mul(modulus));
                    if let Some(modulus) = digit.modulus {
                        self.obligations
                            .extend([offset.clone().ge(0), offset.clone().lt(modulus)]);
                    }
                    value = value + offset * digit.divisor;
                }
                equations.push((whole, value));
            }
        }
        Some(())
    }

    /// Solves `Σ step × stride = offset`, where the steps count through a range without gaps.
    fn solve_tiling(&mut self, terms: &[(Expr, i64)], offset: Expr) -> Option<()> {
        let mut covered = Expr::i32(1);
        let mut lowest: Option<(Var, Expr)> = None;
        for (atom, stride) in terms {
            let step = atom.as_var().filter(|step| !self.chosen.contains(step))?;
            let extent = &self.free.iter().find(|free| free.step == *step)?.extent;
            if self.is_free(extent) {
                return None;
            }
            if extent.is_int(1) {
                self.solved.set_var(step, Expr::i64(0));
            } else {
                if !covered.is_int(*stride) {
                    return None;
                }
                covered = covered * extent;
                lowest = Some(match lowest {
                    None => (step.clone(), offset.clone()),
                    Some((lowest, rest)) => (lowest, rest - atom * *stride),
                });
            }
            self.chosen.push(step.clone());
        }
        // The higher steps stay unknown: they cancel in any guard that depends on the index alone.
        if let Some((step, value)) = lowest {
            self.solved.set_var(&step, value);
        }
        self.obligations
            .extend([offset.clone().ge(0), offset.lt(covered)]);
        Some(())
    }

    fn holds(mut self, analyzer: &mut Analyzer) -> bool {
        for free in &self.free {
            if !self.chosen.contains(&free.step) {
                self.solved.set_var(&free.step, Expr::i64(0));
                if !free.is_vital {
                    self.obligations.push(free.extent.clone().gt(0));
                }
            } else if !self.free.iter().any(|other| free.extent.uses(&other.step)) {
                analyzer.bind_range(&free.step, &Range::up_to(free.extent.clone()));
            }
        }
        self.obligations
            .iter()
            .all(|condition| analyzer.can_prove(&self.solved.expr(condition)))
    }
}

impl Digit {
    fn of(expr: &Expr) -> Option<Digit> {
        let positive = |op| {
            expr.as_binary(op)
                .and_then(|(a, b)| Some((a, b.as_int().filter(|&b| b > 0)?)))
        };
        let inner = |a: &Expr| {
            Digit::of(a).unwrap_or(Digit {
                whole: a.clone(),
                divisor: 1,
                modulus: None,
            })
        };
        if let Some((a, by)) = positive(BinaryOp::FloorDiv) {
            let digit = inner(a);
            let fits = digit.modulus.is_none_or(|modulus| modulus % by == 0);
            let divisor = digit.divisor.checked_mul(by)?;
            return fits.then(|| Digit {
                divisor,
                modulus: digit.modulus.map(|modulus| modulus / by),
                ..digit
            });
        }
        let (a, by) = positive(BinaryOp::FloorMod)?;
        let digit = inner(a);
        digit
            .modulus
            .is_none_or(|modulus| modulus % by == 0)
            .then_some(Digit {
                modulus: Some(by),
                ..digit
            })
    }
}
