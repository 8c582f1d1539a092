//! Which threads may touch which memory, as far as a barrier cares.

use std::rc::Rc;

use tirlab_arith::{Analyzer, conjuncts};
use tirlab_ir::tir::{
    BinaryOp, Buffer, Expr, ExprKind, GpuOp, MemoryScope, Mutator, Range, Stmt, StmtKind,
    Substitution, Var,
};
use tirlab_ir::{DType, Map, Set};

use crate::launch::{Launch, defined_vars};
use crate::rewrite::{as_counter, is_inlinable};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Read,
    Write,
    Atomic,
}

/// A rule that gives each element at most one thread. Accesses under equal rules need no barrier between them.
#[derive(PartialEq)]
struct Ownership {
    /// The conditions that fix a thread's index, as in `tx == 0`.
    pins: Vec<Expr>,
    /// An element whose index tells the thread's other indices, if there are any.
    element: Option<Expr>,
}

/// The memory that some code touches, by its pointer. `None` means that any thread may touch any element.
#[derive(Clone, Default)]
pub(super) struct Accesses(Map<(Var, Kind), Option<Rc<Ownership>>>);

impl Accesses {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn extend(&mut self, other: &Accesses) {
        for (key, owner) in &other.0 {
            self.add(key.clone(), owner.clone());
        }
    }

    fn add(&mut self, key: (Var, Kind), owner: Option<Rc<Ownership>>) {
        let known = self.0.entry(key).or_insert_with(|| owner.clone());
        if *known != owner {
            *known = None;
        }
    }

    /// Whether a barrier is implied between these and `later`. As in TVM, none is between two stores.
    pub(super) fn conflict_with(&self, later: &Accesses) -> bool {
        later.0.iter().any(|((data, kind), owner)| {
            let others = [Kind::Read, Kind::Write, Kind::Atomic].into_iter();
            let mut earlier = others
                .filter(|other| other != kind)
                .filter_map(|other| self.0.get(&(data.clone(), other)));
            earlier.any(|known| known.is_none() || known != owner)
        })
    }
}

/// Reads the accesses of statements, which it must be shown in the order that they run.
pub(super) struct Reader {
    /// The memory of interest.
    pointers: Set<Var>,
    threads: Vec<Var>,
    /// What may change while one block runs.
    changing: Set<Var>,
    values: Substitution,
    analyzer: Analyzer,
    /// A variable for the lanes of a vector of each length.
    lanes: Map<u16, Var>,
    pub(super) pins: Vec<Expr>,
}

impl Reader {
    pub(super) fn new(launch: &Launch, scopes: &[&MemoryScope]) -> Reader {
        let mut pointers = Set::default();
        launch.body.walk(&mut |stmt| match stmt.kind() {
            StmtKind::Allocate { buffer, .. } if scopes.contains(&&plain_scope(buffer)) => {
                pointers.insert(buffer.data.clone());
            }
            _ => {}
        });
        let mut analyzer = Analyzer::new();
        for axis in &launch.axes {
            analyzer.bind_range(&axis.var, &Range::up_to(axis.extent.clone()));
        }
        let (threads, mut changing) = (launch.thread_vars(), defined_vars(&launch.body));
        changing.extend(threads.iter().cloned());
        Reader {
            pointers,
            threads,
            changing,
            values: Substitution::default(),
            analyzer,
            lanes: Map::default(),
            pins: Vec::new(),
        }
    }

    pub(super) fn has_memory(&self) -> bool {
        !self.pointers.is_empty()
    }

    /// The accesses of `stmt` itself, and not of the statements inside it.
    pub(super) fn head(&mut self, stmt: &Stmt) -> Accesses {
        let mut found = Accesses::default();
        stmt.for_each_expr(|expr| self.expr(expr, &mut found));
        match stmt.kind() {
            StmtKind::Store {
                buffer, indices, ..
            } => self.element(buffer, indices, Kind::Write, &mut found),
            StmtKind::For(it) => self.analyzer.bind_range(&it.var, &it.range()),
            StmtKind::Bind { var, value } => {
                let value = self.values.expr(value);
                if is_inlinable(&value) {
                    self.values.set_var(var, value);
                }
            }
            _ => {}
        }
        found
    }

    /// Notes which threads' indices `condition` fixes.
    pub(super) fn assume(&mut self, condition: &Expr) {
        let parts = conjuncts(&self.values.expr(condition));
        let pins: Vec<Expr> = parts
            .into_iter()
            .filter(|part| self.pinned(part).is_some())
            .collect();
        self.pins.extend(pins);
    }

    fn pinned<'e>(&self, condition: &'e Expr) -> Option<&'e Var> {
        let (index, value) = condition.as_binary(BinaryOp::Eq)?;
        value.as_int()?;
        as_counter(index).filter(|var| self.threads.contains(var))
    }

    fn expr(&mut self, expr: &Expr, found: &mut Accesses) {
        match expr.as_gpu_op() {
            Some(GpuOp::AtomicAdd { address, value }) => {
                self.address(address, Kind::Atomic, found);
                self.expr(value, found);
            }
            Some(GpuOp::LoadMatrix { matrix, .. }) => {
                self.address(matrix.address, Kind::Read, found)
            }
            Some(GpuOp::StoreMatrix { matrix, .. }) => {
                self.address(matrix.address, Kind::Write, found)
            }
            _ => {
                expr.kind().for_each_child(|child| self.expr(child, found));
                if let Some((buffer, indices)) = expr.as_load() {
                    self.element(buffer, indices, Kind::Read, found);
                }
            }
        }
    }

    fn address(&mut self, address: &Expr, kind: Kind, found: &mut Accesses) {
        let element = address
            .as_intrinsic()
            .and_then(|(_, args)| args.first()?.as_load());
        let data = match (element, address.as_access_pointer()) {
            (Some((buffer, indices)), _) => {
                indices.iter().for_each(|index| self.expr(index, found));
                &buffer.data
            }
            (_, Some((data, _, offset))) => {
                self.expr(offset, found);
                data
            }
            _ => return,
        };
        if self.pointers.contains(data) {
            found.add((data.clone(), kind), None);
        }
    }

    fn element(&mut self, buffer: &Buffer, indices: &[Expr], kind: Kind, found: &mut Accesses) {
        if self.pointers.contains(&buffer.data) {
            let owner = self.ownership(buffer, indices).map(Rc::new);
            found.add((buffer.data.clone(), kind), owner);
        }
    }

    fn ownership(&mut self, buffer: &Buffer, indices: &[Expr]) -> Option<Ownership> {
        let pins = self.pins.clone();
        let mut open = self.threads.clone();
        open.retain(|var| !pins.iter().any(|pin| self.pinned(pin) == Some(var)));
        if open.is_empty() {
            return Some(Ownership {
                pins,
                element: None,
            });
        }
        if buffer.layout_exprs().any(|it| self.changes(it)) {
            return None;
        }
        let indices = indices.iter().map(|index| self.scalar(index));
        let indices: Vec<Expr> = indices.collect::<Option<_>>()?;
        for index in &indices {
            let told = self.digits(index);
            open.retain(|var| !told.contains(var));
        }
        let element = Some(buffer.at(indices));
        open.is_empty().then_some(Ownership { pins, element })
    }

    fn changes(&self, expr: &Expr) -> bool {
        !expr.is_pure() || expr.vars().iter().any(|var| self.changing.contains(var))
    }

    /// The index in terms of loops alone, with a variable for the lane if it is a ramp.
    fn scalar(&mut self, index: &Expr) -> Option<Expr> {
        let index = self.values.expr(index);
        let ExprKind::Ramp { base, stride } = index.kind() else {
            return (!index.dtype().is_vector() && index.is_pure()).then_some(index);
        };
        let count = index.dtype().lanes;
        let lane = self
            .lanes
            .entry(count)
            .or_insert_with(|| Var::new("lane", DType::I32));
        self.analyzer
            .bind_range(lane, &Range::up_to(Expr::i32(count.into())));
        self.changing.insert(lane.clone());
        index.is_pure().then(|| base + stride * lane.expr())
    }

    /// The variables that can be read back from the value of `index`, as the digits of a number can.
    fn digits(&self, index: &Expr) -> Vec<Var> {
        let (mut terms, _) = self.analyzer.terms(index);
        terms.retain(|(_, term)| self.changes(term));
        terms.sort_by_key(|(factor, _)| factor.unsigned_abs());
        let mut reach = 0i128;
        for (factor, term) in &terms {
            let (factor, bounds) = (i128::from(*factor).abs(), self.analyzer.bounds(term));
            if factor <= reach {
                return Vec::new();
            }
            let width = i128::from(bounds.max).saturating_sub(bounds.min.into());
            reach = reach.saturating_add(factor.saturating_mul(width));
        }
        terms
            .iter()
            .filter_map(|(_, term)| as_counter(term).cloned())
            .collect()
    }
}

/// The scope whose barriers a buffer follows: `shared.tile` follows those of `shared`.
fn plain_scope(buffer: &Buffer) -> MemoryScope {
    match &buffer.scope {
        MemoryScope::Other(name) => MemoryScope::from(name.split('.').next().unwrap_or(name)),
        fragment if fragment.is_fragment() => MemoryScope::Warp,
        known => known.clone(),
    }
}
