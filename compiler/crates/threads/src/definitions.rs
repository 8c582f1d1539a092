//! Cutting a loop in two cuts the scope of what its body defines. Such definitions are made again in each part.

use tirlab_ir::tir::{Mutator, Stmt, StmtKind, Substitution, Var};
use tirlab_source::{Result, unsupported};

use crate::rewrite::{first, register};
use crate::uses::Uses;

/// The bindings and views in scope that depend on the variables of the loops which are being cut.
pub(crate) struct Definitions {
    counters: Vec<Var>,
    pub(crate) held: Vec<Stmt>,
}

impl Definitions {
    pub(crate) fn new(counters: Vec<Var>) -> Definitions {
        let held = Vec::new();
        Definitions { counters, held }
    }

    fn are_among(&self, uses: &Uses) -> bool {
        self.counters.iter().any(|var| uses.has_var(var))
            || self.held.iter().any(|it| uses.needs(it))
    }

    /// Whether anything in `stmt` depends on the loops.
    pub(crate) fn reach(&self, stmt: &Stmt) -> bool {
        self.are_among(&Uses::of(stmt))
    }

    /// Whether what `stmt` itself computes depends on the loops.
    pub(crate) fn reach_head(&self, stmt: &Stmt) -> bool {
        let mut uses = Uses::default();
        uses.add_head(stmt);
        self.are_among(&uses)
    }

    /// Refuses an allocation that cannot stand outside the loops.
    pub(crate) fn check_allocation(&self, stmt: &Stmt) -> Result<()> {
        if self.reach_head(stmt) {
            unsupported!(
                stmt.span(),
                "a buffer whose size differs from one thread to another"
            );
        }
        Ok(())
    }

    /// `body`, after those of the first `count` definitions that it needs.
    pub(crate) fn before(&self, count: usize, body: Stmt) -> Stmt {
        let (mut uses, mut items) = (Uses::of(&body), vec![body]);
        for definition in self.held[..count].iter().rev() {
            if uses.needs(definition) {
                uses.add(definition);
                items.push(definition.clone());
            }
        }
        Stmt::seq(items.into_iter().rev())
    }
}

/// A copy of `stmt` that defines nothing that the original does.
pub(crate) fn renewed(stmt: &Stmt) -> Stmt {
    Substitution::renewing().stmt(stmt)
}

/// Memory may change, so a binding that reads it can be made again only from a private copy of its value.
pub(crate) fn repeatable(stmt: &Stmt) -> Stmt {
    match stmt.kind() {
        StmtKind::Bind { var, value } if !value.is_pure() && !var.dtype().is_handle() => {
            let (copy, span) = (
                register(format!("{}_held", var.name()), var.dtype()),
                stmt.span(),
            );
            Stmt::seq([
                Stmt::allocate(copy.clone(), span),
                Stmt::store(&copy, first(), value.clone(), span),
                Stmt::bind(var.clone(), copy.at(first()), span),
            ])
        }
        _ => stmt.clone(),
    }
}
