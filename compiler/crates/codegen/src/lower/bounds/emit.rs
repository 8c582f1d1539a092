//! Computing polynomials in registers.

use super::Poly;
use crate::lower::builder::Builder;
use crate::lower::numbers;
use crate::lower::value::Value;
use tirlab_ir::DType;

impl Builder {
    /// An `I64` register as a polynomial.
    pub(crate) fn atom(&self, value: Value<'_>) -> Poly {
        value.as_int().map_or_else(|| value.reg.into(), Poly::from)
    }

    /// The terms of `poly`, the outermost first, so that as much as possible is computed outside loops.
    pub(crate) fn emit_terms(&self, poly: &Poly) -> Vec<Value<'_>> {
        let mut terms: Vec<Value<'_>> = Vec::with_capacity(poly.terms().len());
        for (monomial, coefficient) in poly.terms() {
            let mut factors = monomial.factors().to_vec();
            factors.sort_by_key(|factor| self.depth_of(*factor));
            terms.push(
                factors
                    .iter()
                    .fold(self.i64(*coefficient), |product, factor| {
                        product * self.value(*factor)
                    }),
            );
        }
        terms.sort_by_key(|term| self.depth_of(term.reg));
        terms
    }

    pub(crate) fn emit(&self, poly: &Poly) -> Value<'_> {
        self.emit_terms(poly)
            .into_iter()
            .reduce(|sum, term| sum + term)
            .unwrap_or(self.i64(0))
            + poly.constant
    }

    /// `a + b * factor`. What is too large to follow is computed, wrapping, and becomes an atom.
    pub(crate) fn add_scaled(&self, a: &Poly, b: &Poly, factor: i64) -> Poly {
        a.add_scaled(b, factor)
            .unwrap_or_else(|| self.atom(self.emit(a) + self.emit(b) * factor))
    }

    pub(crate) fn multiply(&self, a: &Poly, b: &Poly) -> Poly {
        a.times(b)
            .unwrap_or_else(|| self.atom(self.emit(a) * self.emit(b)))
    }

    /// The value of `poly` in a register of the integer `dtype`.
    pub(crate) fn emit_as(&self, poly: &Poly, dtype: DType) -> Value<'_> {
        numbers::cast(self.emit(poly), DType::I64, dtype.element())
    }
}
