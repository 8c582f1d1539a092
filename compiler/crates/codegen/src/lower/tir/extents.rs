//! Binding symbolic sizes to real extents, and checking the sizes that are already bound.

use super::{Bound, TirLowerer};
use crate::lir::Comparison;
use crate::lower::bounds::{Poly, message};
use tirlab_ir::Name;
use tirlab_ir::tir::{Expr, Var};
use tirlab_source::{DiagnosticKind, Result};

/// The greatest value of a symbolic size. The product of two then fits an `I64`, which keeps proofs simple.
pub(crate) const LARGEST_SYMBOL: i64 = i32::MAX as i64;

/// A declared size, to be bound to or compared with the real one.
pub(crate) struct Extent {
    pub(crate) declared: Expr,
    pub(crate) found: Poly,
    /// Such as "dimension", with `axis` and `owner` after it in a message.
    pub(crate) what: &'static str,
    pub(crate) axis: usize,
    pub(crate) owner: Name,
}

impl Extent {
    pub(crate) fn all<'e>(
        what: &'static str,
        owner: &'e Name,
        declared: &'e [Expr],
        found: &'e [Poly],
    ) -> impl Iterator<Item = Extent> + 'e {
        let pairs = declared
            .iter()
            .cloned()
            .zip(found.iter().cloned())
            .enumerate();
        pairs.map(move |(axis, (declared, found))| Extent {
            declared,
            found,
            what,
            axis,
            owner: owner.clone(),
        })
    }
}

impl TirLowerer<'_> {
    /// Binds each unknown symbol that stands alone, and then checks the rest.
    pub(crate) fn match_extents(&mut self, extents: &[Extent]) -> Result<()> {
        for extent in extents {
            if let Some(var) = extent
                .declared
                .as_var()
                .filter(|var| !self.vars.contains_key(var))
            {
                self.bind_symbol(var, &extent.found);
            }
        }
        for Extent {
            declared,
            found,
            what,
            axis,
            owner,
        } in extents
        {
            let expected = self.poly(declared, 0)?;
            self.checks.check_equal(found, &expected, || {
                let spelled = if declared.as_int().is_some() {
                    String::new()
                } else {
                    format!("`{declared}` = ")
                };
                message!(
                    "{what} {axis} of `{owner}` is ",
                    ", but must be {spelled}",
                    ""
                )()
            });
        }
        Ok(())
    }

    pub(crate) fn bind_symbol(&mut self, var: &Var, value: &Poly) {
        let (name, largest) = (
            var.name(),
            var.dtype()
                .integer_range()
                .map_or(0, |range| range.1.min(LARGEST_SYMBOL.into())) as i64,
        );
        let mut value = value.clone();
        if !self
            .checks
            .proves_range(&value, &value, &(largest + 1).into())
        {
            let found = self.builder.emit(&value);
            let message = message!("the size `{name}` is ", ", but must be from 0 to {largest}");
            self.checks.trap_if(
                found.like(largest).compare(Comparison::LtU, found),
                DiagnosticKind::Trap,
                &[found],
                message,
            );
            self.checks.facts.restrict(found.reg, 0, largest.into());
            if !self.checks.facts.fits_register(&value) {
                value = self.builder.atom(found);
            }
            self.checks.facts.assume(Some(value.clone()));
            self.checks.facts.assume_at_most(&value, &largest.into());
        }
        self.vars.insert(var.clone(), Bound::Index(value));
    }
}
