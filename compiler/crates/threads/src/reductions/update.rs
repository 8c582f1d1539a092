//! Reads a reduction block as a reducer that is applied to a tuple of terms.

use tirlab_ir::DType;
use tirlab_ir::tir::{
    BinaryOp, Block, Buffer, Expr, ExprKind, Mutator, Reducer, Stmt, StmtKind, Substitution, Var,
    mutate_expr_children,
};

/// What one instance of a reduction block does, in terms of the block's iterators.
pub(super) struct Update {
    /// The elements that hold the running totals.
    pub(super) totals: Vec<(Buffer, Vec<Expr>)>,
    /// What each takes in.
    pub(super) terms: Vec<Expr>,
    pub(super) reducer: Reducer,
    /// What the totals start from, unless that is the reducer's identities.
    pub(super) starts: Option<Vec<Expr>>,
}

/// One running total.
struct Slot {
    total: Expr,
    term: Expr,
    updated: Expr,
    /// `None` for a choice between the total and the term, as in an argmax.
    op: Option<BinaryOp>,
}

impl Update {
    /// `None` if the block is not a reduction whose terms can be combined in any order.
    pub(super) fn of(block: &Block) -> Option<Update> {
        let slots = slots(block)?;
        let inits: Vec<Expr> = match &block.init {
            Some(_) => slots
                .iter()
                .map(|slot| init_of(block, slot))
                .collect::<Option<_>>()?,
            None => slots.iter().map(|slot| slot.total.clone()).collect(),
        };
        let (identities, starts) = if slots
            .iter()
            .zip(&inits)
            .all(|(slot, init)| is_neutral(slot, init))
        {
            (inits, None)
        } else {
            let identities = slots
                .iter()
                .map(|slot| identity(slot.op?, slot.total.dtype()));
            (identities.collect::<Option<_>>()?, Some(inits))
        };
        let total = |slot: &Slot| {
            let (buffer, indices) = slot.total.as_load()?;
            Some((buffer.clone(), indices.to_vec()))
        };
        Some(Update {
            totals: slots.iter().map(total).collect::<Option<_>>()?,
            terms: slots.iter().map(|slot| slot.term.clone()).collect(),
            reducer: Some(reducer(&slots, identities)).filter(Reducer::is_well_formed)?,
            starts,
        })
    }
}

fn loads_from(expr: &Expr, slots: &[Slot]) -> bool {
    let pointer = |load: &Expr| load.as_load().map(|(buffer, _)| buffer.data.clone());
    expr.any(&mut |part| {
        let read = pointer(part);
        read.is_some() && slots.iter().any(|slot| pointer(&slot.total) == read)
    })
}

/// The body must be bindings and stores, none of which sees a total that this instance has already updated.
fn slots(block: &Block) -> Option<Vec<Slot>> {
    let (mut values, mut slots) = (Substitution::default(), Vec::new());
    for stmt in block.body.as_slice() {
        let mut sees_update = false;
        stmt.for_each_expr(|expr| sees_update |= loads_from(expr, &slots));
        if sees_update {
            return None;
        }
        if let StmtKind::Bind { var, value } = stmt.kind() {
            let value = values.expr(value);
            if value.size() > tirlab_source::limits::EXPRESSION_NODES {
                return None;
            }
            values.set_var(var, value);
            continue;
        }
        let (buffer, indices, value) = stmt.as_store()?;
        let indices: Vec<Expr> = indices.iter().map(|index| values.expr(index)).collect();
        slots.push(slot(buffer.at(indices), values.expr(value))?);
    }
    let is_plain = block.allocs.is_empty() && block.matches.is_empty() && !slots.is_empty();
    let feeds_back = slots.iter().any(|slot| loads_from(&slot.term, &slots));
    (is_plain && !feeds_back).then_some(slots)
}

fn slot(total: Expr, updated: Expr) -> Option<Slot> {
    let (op, a, b) = match (updated.as_update(), updated.kind()) {
        (Some((op, a, b)), _) => (Some(identity(op, total.dtype()).map(|_| op)?), a, b),
        (None, ExprKind::Select(_, a, b)) => (None, a, b),
        _ => return None,
    };
    let (_, term) = [(a, b), (b, a)]
        .into_iter()
        .find(|(kept, _)| **kept == total)?;
    Some(Slot {
        term: term.clone(),
        total,
        updated: updated.clone(),
        op,
    })
}

fn init_of(block: &Block, slot: &Slot) -> Option<Expr> {
    let stores = block.init.as_ref()?.as_slice();
    let is_store = |stmt: &&Stmt| matches!(stmt.kind(), StmtKind::Store { .. });
    if stores.len() != block.body.as_slice().iter().filter(is_store).count() {
        return None;
    }
    stores.iter().find_map(|stmt| {
        let (buffer, indices, value) = stmt.as_store()?;
        (buffer.at(indices) == slot.total).then(|| value.clone())
    })
}

/// Whether every thread may start from `init` without changing the result.
fn is_neutral(slot: &Slot, init: &Expr) -> bool {
    let counts_repeats = matches!(
        slot.op,
        Some(BinaryOp::Add | BinaryOp::Mul | BinaryOp::BitXor)
    );
    match slot.op {
        Some(op) if counts_repeats => identity(op, init.dtype()).as_ref() == Some(init),
        _ => init.is_pure() && init.vars().is_empty(),
    }
}

fn identity(op: BinaryOp, dtype: DType) -> Option<Expr> {
    Some(match op {
        BinaryOp::Add | BinaryOp::Or | BinaryOp::BitOr | BinaryOp::BitXor => Expr::int(0, dtype),
        BinaryOp::Mul | BinaryOp::And => Expr::int(1, dtype),
        BinaryOp::BitAnd => Expr::int(-1, dtype),
        BinaryOp::Min if dtype.is_float() => Expr::float(f64::INFINITY, dtype),
        BinaryOp::Max if dtype.is_float() => Expr::float(f64::NEG_INFINITY, dtype),
        BinaryOp::Min => Expr::highest(dtype),
        BinaryOp::Max => Expr::lowest(dtype),
        _ => return None,
    })
}

fn reducer(slots: &[Slot], identities: Vec<Expr>) -> Reducer {
    let tuple = |letter: char| -> Vec<Var> {
        let slots = slots.iter().enumerate();
        slots
            .map(|(at, slot)| Var::new(format!("{letter}{at}"), slot.total.dtype()))
            .collect()
    };
    let (left, right) = (tuple('x'), tuple('y'));
    let totals = slots.iter().map(|slot| &slot.total).zip(&left);
    let terms = slots.iter().map(|slot| &slot.term).zip(&right);
    let mut parameters = Parameters(totals.chain(terms).collect());
    let mut results = Vec::new();
    for ((slot, x), y) in slots.iter().zip(&left).zip(&right) {
        results.push(match slot.op {
            Some(op) => slot.updated.updated(op, x.expr(), y.expr()),
            None => parameters.expr(&slot.updated),
        });
    }
    Reducer {
        left,
        right,
        results,
        identities,
    }
}

/// Replaces the totals and the terms with the reducer's parameters, largest expression first.
struct Parameters<'a>(Vec<(&'a Expr, &'a Var)>);

impl Mutator for Parameters<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        match self.0.iter().find(|(known, _)| *known == expr) {
            Some((_, parameter)) => parameter.expr(),
            None => mutate_expr_children(self, expr),
        }
    }
}
