//! Maps from indices to indices, and their inverses.

use std::fmt;

use tirlab_arith::Analyzer;
use tirlab_ir::tir::{BinaryOp, Expr, ExprKind, Mutator, Range, Substitution, Var};
use tirlab_ir::{DType, join};

/// `lambda i, j: (i, j // 4, j % 4)`.
#[derive(Clone, Debug)]
pub struct IndexMap {
    params: Vec<Var>,
    results: Vec<Expr>,
}

impl IndexMap {
    /// The map that `results` computes from `rank` indices.
    pub fn new(rank: usize, results: impl FnOnce(&[Expr]) -> Vec<Expr>) -> IndexMap {
        let params: Vec<Var> = (0..rank)
            .map(|axis| Var::new(format!("i{axis}"), DType::I32))
            .collect();
        let results = results(&params.iter().map(Var::expr).collect::<Vec<_>>());
        IndexMap { params, results }
    }

    pub(super) fn rank(&self) -> usize {
        self.params.len()
    }

    /// As a lambda that gives its results two by two.
    pub(super) fn in_pairs(&self) -> String {
        let pair = |ends: &[Expr]| format!("({})", join(ends.iter().map(python)));
        let params = join(self.params.iter().map(Var::name));
        format!(
            "lambda {params}: [{}]",
            join(self.results.chunks(2).map(pair))
        )
    }

    /// The results take the types of the indices.
    pub(super) fn apply(&self, indices: &[Expr]) -> Vec<Expr> {
        let value = |part: &Expr| {
            Some(
                indices
                    .get(
                        self.params
                            .iter()
                            .position(|param| part.as_var() == Some(param))?,
                    )?
                    .clone(),
            )
        };
        self.results
            .iter()
            .map(|result| result.rewrite(value))
            .collect()
    }
}

fn python(expr: &Expr) -> String {
    let operand = |part: &Expr| {
        if matches!(part.kind(), ExprKind::Binary(..)) {
            format!("({})", python(part))
        } else {
            python(part)
        }
    };
    let infix = |a, symbol, b| format!("{} {symbol} {}", operand(a), operand(b));
    match expr.kind() {
        ExprKind::Int(value) => value.to_string(),
        ExprKind::Cast(value) => operand(value),
        ExprKind::Binary(BinaryOp::Add, a, b) => infix(a, "+", b),
        ExprKind::Binary(BinaryOp::Sub, a, b) => infix(a, "-", b),
        ExprKind::Binary(BinaryOp::Mul, a, b) => infix(a, "*", b),
        ExprKind::Binary(BinaryOp::FloorDiv, a, b) => infix(a, "//", b),
        ExprKind::Binary(BinaryOp::FloorMod, a, b) => infix(a, "%", b),
        _ => expr.to_string(),
    }
}

impl fmt::Display for IndexMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "lambda {}: [{}]",
            join(self.params.iter().map(Var::name)),
            join(self.results.iter().map(python))
        )
    }
}

/// The values of `vars` for which `indices` are `outputs`, wherever there are any. Each index must be a sum of
/// digits of the variables, or a digit of such a sum. The answer is checked by putting the indices back in.
pub(super) fn invert(
    analyzer: &mut Analyzer,
    vars: &[(Var, Range)],
    indices: &[Expr],
    outputs: &[Expr],
) -> Option<Vec<Expr>> {
    vars.iter()
        .for_each(|(var, range)| analyzer.bind_range(var, range));
    let position = |var: &Var| indices.iter().position(|index| index.as_var() == Some(var));
    if vars
        .iter()
        .all(|(var, range)| position(var).is_some() || range.extent.is_int(1))
    {
        return Some(
            vars.iter()
                .map(|(var, range)| position(var).map_or(&range.min, |at| &outputs[at]).clone())
                .collect(),
        );
    }
    if !indices
        .iter()
        .all(|index| index.is_pure() && index.dtype().is_signed() && !index.dtype().is_vector())
    {
        return None;
    }
    let slots: Vec<Var> = indices
        .iter()
        .map(|index| Var::new("index", index.dtype()))
        .collect();
    let mut pending: Vec<(Expr, Expr)> = indices
        .iter()
        .cloned()
        .zip(slots.iter().map(Var::expr))
        .collect();
    // For each variable or sum, the digits of it that are known so far, with their weights.
    let mut digits: Vec<(Expr, Expr, Expr)> = Vec::new();
    let mut values: Vec<Option<Expr>> = vec![None; vars.len()];
    let varies = |expr: &Expr| vars.iter().any(|(var, _)| expr.uses(var));
    for _ in 0..4 {
        for (index, output) in std::mem::take(&mut pending) {
            let (mut terms, constant) = analyzer.terms(&index);
            let mut rest = terms
                .iter()
                .filter(|(_, term)| !varies(term))
                .fold(output - constant, |rest, (scale, term)| {
                    rest - term * *scale
                });
            terms.retain(|(_, term)| varies(term));
            terms.sort_by_key(|(scale, _)| std::cmp::Reverse(scale.unsigned_abs()));
            let count = terms.len();
            for (at, (scale, term)) in terms.into_iter().enumerate() {
                let symbolic = vars.iter().find_map(|(var, _)| {
                    Some((
                        var,
                        analyzer
                            .linear(&term, var)
                            .filter(|(step, _)| !step.is_int(0))?
                            .0,
                    ))
                });
                let (term, step) = symbolic.map_or(
                    (term.clone(), Expr::int(scale, term.dtype())),
                    |(var, step)| (var.expr(), step * scale),
                );
                let value = if step.is_int(-1) {
                    -rest.clone()
                } else {
                    &rest / &step
                };
                if at + 1 < count {
                    rest = rest % step;
                }
                let (whole, weight) = dividend(&term);
                match digits.iter_mut().find(|(found, ..)| *found == whole) {
                    Some((_, sum, known)) => {
                        (*sum, *known) = (&*sum + value * &weight, &*known + term * weight)
                    }
                    None => digits.push((whole, value * &weight, term * weight)),
                }
            }
        }
        digits.retain(|(whole, sum, known)| {
            let is_complete = analyzer.can_prove_equal(whole, known);
            match vars.iter().position(|(var, _)| whole.as_var() == Some(var)) {
                Some(at) if is_complete => values[at] = Some(sum.clone()),
                None if is_complete => pending.push((whole.clone(), sum.clone())),
                _ => {}
            }
            !is_complete
        });
    }
    let mut forward: Substitution = slots.iter().zip(indices.iter().cloned()).collect();
    let mut given: Substitution = slots.iter().zip(outputs.iter().cloned()).collect();
    let checked = vars.iter().zip(values).map(|((var, range), value)| {
        let value = value.unwrap_or_else(|| range.min.clone()).cast(var.dtype());
        analyzer
            .can_prove_equal(&forward.expr(&value), &var.expr())
            .then(|| given.expr(&value))
    });
    checked.collect()
}

/// What `term` is a run of digits of, and the weight of the lowest of them.
fn dividend(term: &Expr) -> (Expr, Expr) {
    match term.kind() {
        ExprKind::Cast(inner) | ExprKind::Binary(BinaryOp::FloorMod, inner, _) => dividend(inner),
        ExprKind::Binary(BinaryOp::FloorDiv, inner, divisor) => {
            let (whole, weight) = dividend(inner);
            (whole, weight * divisor)
        }
        _ => (term.clone(), Expr::int(1, term.dtype())),
    }
}
