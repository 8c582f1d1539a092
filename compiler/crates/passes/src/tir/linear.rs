use tirlab_arith::Analyzer;
use tirlab_ir::DType;
use tirlab_ir::tir::{Expr, ExprKind, Var};

/// An index as a constant plus multiples of atoms, to be sorted into what varies in a loop and what does not.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Linear {
    pub(super) terms: Vec<(Expr, i64)>,
    pub(super) constant: i64,
}

impl Linear {
    /// Uses no facts, so that one index has one form wherever it stands.
    pub(super) fn of(expr: &Expr) -> Linear {
        let (terms, constant) = Analyzer::new().terms(&expr.clone().cast(DType::I64));
        let narrowest = |atom: Expr| match atom.kind() {
            ExprKind::Cast(value) if value.dtype() == DType::I32 => value.clone(),
            _ => atom,
        };
        Linear {
            terms: terms
                .into_iter()
                .map(|(factor, atom)| (narrowest(atom), factor))
                .collect(),
            constant,
        }
    }

    /// The terms whose atoms pass `test`, and the others with the constant.
    pub(super) fn partition(&self, mut test: impl FnMut(&Expr) -> bool) -> (Linear, Linear) {
        let (passed, others) = self.terms.iter().cloned().partition(|term| test(&term.0));
        (
            Linear {
                terms: passed,
                constant: 0,
            },
            Linear {
                terms: others,
                constant: self.constant,
            },
        )
    }

    /// The factor of the term that is `var` alone.
    pub(super) fn factor_of(&self, var: &Var) -> i64 {
        self.terms
            .iter()
            .find(|term| term.0.as_var() == Some(var))
            .map_or(0, |term| term.1)
    }

    pub(super) fn to_expr(&self, dtype: DType) -> Expr {
        let products = self
            .terms
            .iter()
            .map(|(atom, factor)| atom.clone().cast(dtype) * *factor);
        products.fold(Expr::int(0, dtype), |sum, product| sum + product) + self.constant
    }
}
