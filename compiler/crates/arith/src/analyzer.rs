//! What is known at one place in a program, and the questions that can be asked there.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use super::Interval;
use super::normalize::is_polynomial;
use super::poly::{Atom, AtomKind, Poly};
use tirlab_ir::tir::{Expr, Range, Var};
use tirlab_ir::{DType, Map};

/// What a symbolic size counts as when judging overflow. An index of any real rank fits int32 with sizes this small,
/// while the products in a hash function still do not.
const NOMINAL_SIZE: i64 = 16;
/// The terms, and the nodes of each atom, of a value that is put in its variable's place. That is enough for the index
/// of a tiled nest, and keeps a chain of bindings that each use the last one twice from growing exponentially.
const MOST_INLINED_TERMS: usize = 12;
const LARGEST_INLINED_ATOM: usize = 32;

/// Every question is answered soundly: `false` and `None` mean "not known".
#[derive(Clone, Default)]
pub struct Analyzer {
    pub(super) vars: RefCell<Map<Var, Poly>>,
    /// Polynomials that are never negative here.
    pub(super) facts: RefCell<Vec<Poly>>,
    /// Conditions that hold here.
    pub(super) truths: RefCell<Vec<Expr>>,
    /// The parts of the expression being simplified that could trap, and so must survive.
    pub(super) traps: RefCell<Vec<Expr>>,
    /// Stands for the lane while a vector is treated as a scalar.
    pub(super) lane: OnceCell<Var>,
    pub(super) is_assuming: Cell<bool>,
    bindings: Cell<usize>,

    pub(super) keeps_unit_loops: bool,
}

impl Analyzer {
    pub fn new() -> Analyzer {
        Analyzer::default()
    }

    /// An analyzer that leaves the variable of a loop of one iteration where it stands.
    pub fn keeping_unit_loops() -> Analyzer {
        Analyzer {
            keeps_unit_loops: true,
            ..Analyzer::default()
        }
    }

    /// From now on `var` is in `range`. It replaces what was known of `var`.
    pub fn bind_range(&mut self, var: &Var, range: &Range) {
        self.set_range(var, range);
    }

    /// From now on `var` is `value`. A small sum is put in its place; of any other value, the bounds are kept.
    pub fn bind_value(&mut self, var: &Var, value: &Expr) {
        if !is_polynomial(var.dtype()) || value.dtype() != var.dtype() {
            return;
        }
        let poly = self.exact(value);
        let is_plain = |atom: &Rc<Atom>| {
            atom.pure && atom.expr.size() <= LARGEST_INLINED_ATOM && !atom.expr.may_trap()
        };
        if poly.terms.len() <= MOST_INLINED_TERMS && poly.atoms().all(is_plain) {
            self.vars.get_mut().insert(var.clone(), poly);
        } else {
            self.set_between(var, poly.clone(), poly);
        }
    }

    /// `var` is data, such as a scalar argument: it may have any value of its type, and overflow.
    pub fn bind_unknown(&mut self, var: &Var) {
        let bounds = Interval::of(var.dtype());
        let atom = Atom {
            expr: var.expr(),
            kind: AtomKind::Opaque,
            bounds,
            nominal: bounds,
            symbolic: false,
            pure: true,
        };
        self.vars
            .get_mut()
            .insert(var.clone(), Rc::new(atom).into());
    }

    /// `var` is a symbolic size, and never negative.
    pub fn assume_nonnegative(&mut self, var: &Var) {
        let size = self.size(var.expr(), Interval::new(0, Interval::of(var.dtype()).max));
        self.vars.get_mut().insert(var.clone(), size.into());
    }

    /// Runs `inside` with `condition` known to hold. Its parts that read memory are ignored, since a store may follow.
    pub fn with_assumption<T>(
        &mut self,
        condition: &Expr,
        inside: impl FnOnce(&mut Analyzer) -> T,
    ) -> T {
        let mark = self.mark();
        self.assume(condition);
        let result = inside(self);
        self.rewind(mark);
        result
    }

    /// The position in the list of assumptions, for [`Analyzer::rewind`].
    pub fn mark(&self) -> (usize, usize) {
        (self.facts.borrow().len(), self.truths.borrow().len())
    }

    /// Forgets what was assumed since `mark`.
    pub(crate) fn rewind(&self, (facts, truths): (usize, usize)) {
        self.facts.borrow_mut().truncate(facts);
        self.truths.borrow_mut().truncate(truths);
    }

    /// Whether `condition` holds, in every lane, whenever computing it does not trap.
    pub fn can_prove(&self, condition: &Expr) -> bool {
        self.rewrite(&self.one_lane(condition)).is_int(1)
    }

    /// Integers of different types are compared by value.
    pub fn can_prove_equal(&self, a: &Expr, b: &Expr) -> bool {
        if a == b {
            return true;
        }
        if !is_polynomial(a.dtype()) || !is_polynomial(b.dtype()) {
            return self.rewrite(a) == self.rewrite(b);
        }
        let difference = if a.dtype() == b.dtype() {
            self.poly(a).minus(&self.poly(b))
        } else {
            self.exact(a).minus(&self.exact(b))
        };
        self.proves_zero(&self.recombined(difference))
    }

    /// Whether `0 <= index < extent` in every lane. Unlike a comparison, it holds up when a sum wraps on its way.
    pub fn can_prove_in_range(&self, index: &Expr, extent: &Expr) -> bool {
        let index = self.one_lane(index);
        if !is_polynomial(index.dtype()) || !is_polynomial(extent.dtype()) {
            return false;
        }
        let (value, end) = (
            self.recombined(self.poly(&index)),
            self.exact_or_size(extent),
        );
        let holds_extent = index.dtype().bits >= extent.dtype().bits && index.dtype().is_signed();
        (holds_extent || value.fits(index.dtype()))
            && self.proves_nonnegative(&value)
            && self.proves_nonnegative(&end.minus(&value).shifted(-1))
    }

    /// Constant bounds of an integer or bool, over all its lanes.
    pub fn bounds(&self, expr: &Expr) -> Interval {
        let expr = self.one_lane(expr);
        match expr.as_int() {
            Some(value) => Interval::point(value),
            None if is_polynomial(expr.dtype()) => self
                .poly_bounds(&self.exact(&expr))
                .intersect(Interval::of(expr.dtype())),
            None => Interval::of(expr.dtype()),
        }
    }

    /// `(coefficient, rest)` with `expr = coefficient * var + rest`, where neither uses `var`.
    pub fn linear(&self, expr: &Expr, var: &Var) -> Option<(Expr, Expr)> {
        let dtype = expr.dtype();
        if !is_polynomial(dtype) {
            return None;
        }
        let poly = self.recombined(self.poly(expr));
        let (coefficient, rest) = match poly.atoms().find(|atom| atom.expr.as_var() == Some(var)) {
            Some(atom) => poly.split_by(1, std::slice::from_ref(atom)),
            None => (Poly::default(), poly.clone()),
        };
        let is_linear = !coefficient.is_invalid
            && !coefficient
                .atoms()
                .chain(rest.atoms())
                .any(|atom| atom.expr.uses(var));
        is_linear.then(|| (coefficient.build(dtype), rest.build(dtype)))
    }

    /// `expr` as a constant plus products, each with its coefficient.
    pub fn terms(&self, expr: &Expr) -> (Vec<(i64, Expr)>, i64) {
        if !is_polynomial(expr.dtype()) {
            return (vec![(1, expr.clone())], 0);
        }
        let poly = self.recombined(self.poly(expr));
        let product = |factors: &[Rc<Atom>]| {
            Expr::product(
                factors
                    .iter()
                    .map(|atom| atom.expr.clone().cast(expr.dtype())),
            )
        };
        (
            poly.terms
                .iter()
                .map(|term| (term.coefficient, product(&term.factors)))
                .collect(),
            poly.constant,
        )
    }

    /// An extent is the true size of something, so a product of sizes in it has not wrapped.
    fn exact_or_size(&self, extent: &Expr) -> Poly {
        let poly = self.poly(extent);
        let is_product_of_sizes = poly.terms.len() == 1
            && poly.constant == 0
            && extent.dtype() == DType::I64
            && poly.atoms().all(|atom| matches!(atom.kind, AtomKind::Size));
        if is_product_of_sizes {
            poly
        } else {
            self.made_exact(poly, extent.dtype())
        }
    }

    /// Returns what was known of `var` before.
    pub(super) fn set_range(&self, var: &Var, range: &Range) -> Option<Poly> {
        if ![var.dtype(), range.min.dtype(), range.extent.dtype()]
            .into_iter()
            .all(is_polynomial)
        {
            return self.vars.borrow_mut().remove(var);
        }
        let first = self.exact(&range.min);
        let last = first.plus(&self.exact(&range.extent)).shifted(-1);
        self.set_between(var, first, last)
    }

    fn set_between(&self, var: &Var, first: Poly, last: Poly) -> Option<Poly> {
        let whole = Interval::of(var.dtype());
        let between = |low: Interval, high: Interval| {
            whole.intersect(Interval::new(low.min, high.max.max(low.min)))
        };
        let bounds = between(self.poly_bounds(&first), self.poly_bounds(&last));
        let nominal = between(first.nominal(), last.nominal());
        let symbolic = !(first.terms.is_empty() && last.terms.is_empty());
        let is_stable = first.is_pure() && last.is_pure() && !first.is_invalid && !last.is_invalid;
        let order = self.bindings.replace(self.bindings.get() + 1);
        let kind = if is_stable {
            AtomKind::Ranged { first, last, order }
        } else {
            AtomKind::Opaque
        };
        let atom = Atom {
            expr: var.expr(),
            kind,
            bounds,
            nominal,
            symbolic: symbolic && is_stable,
            pure: true,
        };
        self.vars
            .borrow_mut()
            .insert(var.clone(), Rc::new(atom).into())
    }

    pub(super) fn size(&self, expr: Expr, bounds: Interval) -> Rc<Atom> {
        let is_small = expr.dtype().bits >= 32;
        let nominal = if is_small {
            bounds.intersect(Interval::new(-NOMINAL_SIZE, NOMINAL_SIZE))
        } else {
            bounds
        };
        Rc::new(Atom {
            expr,
            kind: AtomKind::Size,
            bounds,
            nominal,
            symbolic: true,
            pure: true,
        })
    }
}
