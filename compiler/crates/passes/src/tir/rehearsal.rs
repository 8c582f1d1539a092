//! Finds races in loops that were marked parallel by hand, by working out what their first iterations touch.

use tirlab_ir::tir::{Buffer, Expr, Loop, LoopKind, PrimFunc, Stmt, StmtKind, Var};
use tirlab_ir::{Map, Set};

/// The iterations of a parallel loop that are compared, and the statements that are followed in each.
const ITERATIONS: i64 = 9;
const STATEMENTS: usize = 256;

/// Stands for every symbolic size. It leaves room for all those iterations after a split by 8.
const SYMBOLIC_SIZE: i64 = 8 * ITERATIONS;

/// Each outermost parallel loop in which one iteration writes an element that another uses, with that buffer.
pub(super) fn colliding_loops(kernel: &PrimFunc) -> Map<Var, Buffer> {
    // A schedule has proved its loops independent.
    if kernel.attrs.flag(PrimFunc::IS_SCHEDULED) {
        return Map::default();
    }
    let sizes = kernel.symbols().into_iter();
    let mut rehearsal = Rehearsal {
        values: sizes.map(|size| (size, SYMBOLIC_SIZE)).collect(),
        shared: kernel.buffers().map(|param| param.data.clone()).collect(),
        ..Rehearsal::default()
    };
    rehearsal.outside(&kernel.body);
    rehearsal.colliding
}

/// How the iterations so far have used one element.
struct Usage {
    first_iteration: i64,
    has_several_users: bool,
    is_written: bool,
}

#[derive(Default)]
struct Rehearsal {
    values: Map<Var, i64>,
    /// The storage that iterations have in common. A block's buffers are not here, since they can be moved inside.
    shared: Set<Var>,
    iteration: i64,
    statements_left: usize,
    elements: Map<(Buffer, Vec<i64>), Usage>,
    collision: Option<Buffer>,
    colliding: Map<Var, Buffer>,
}

impl Rehearsal {
    /// `None` if it depends on memory.
    fn value(&self, expr: &Expr) -> Option<i64> {
        let known = |part: &Expr| Some(Expr::int(*self.values.get(part.as_var()?)?, part.dtype()));
        expr.rewrite(known).as_int()
    }

    fn bind(&mut self, var: &Var, value: &Expr) {
        match self.value(value) {
            Some(value) => self.values.insert(var.clone(), value),
            None => self.values.remove(var),
        };
    }

    fn bind_definitions(&mut self, stmt: &Stmt) {
        match stmt.kind() {
            StmtKind::Bind { var, value } => self.bind(var, value),
            StmtKind::For(found) => self.bind(&found.var, &found.min),
            StmtKind::Block(block) => {
                for iter in &block.iters {
                    self.bind(&iter.var, &iter.value);
                }
            }
            _ => {}
        }
    }

    /// Looks for parallel loops, in the first iteration of the loops around them.
    fn outside(&mut self, stmt: &Stmt) {
        self.bind_definitions(stmt);
        match stmt.kind() {
            StmtKind::For(found) if found.kind == LoopKind::Parallel => {
                return self.parallel(found);
            }
            StmtKind::Allocate { buffer, .. } => self.shared.extend([buffer.data.clone()]),
            _ => {}
        }
        stmt.for_each_child(|child| self.outside(child));
    }

    fn parallel(&mut self, found: &Loop) {
        self.elements.clear();
        for iteration in self.range(found).take(ITERATIONS as usize) {
            self.values.insert(found.var.clone(), iteration);
            (self.iteration, self.statements_left) = (iteration, STATEMENTS);
            self.inside(&found.body);
        }
        if let Some(buffer) = self.collision.take() {
            self.colliding.insert(found.var.clone(), buffer);
        }
    }

    /// It is empty if its bounds depend on memory.
    fn range(&self, found: &Loop) -> std::ops::Range<i64> {
        let bounds = self.value(&found.min).zip(self.value(&found.extent));
        bounds.map_or(0..0, |(min, extent)| min..min.saturating_add(extent))
    }

    fn inside(&mut self, stmt: &Stmt) {
        if self.statements_left == 0 {
            return;
        }
        self.statements_left -= 1;
        self.bind_definitions(stmt);
        let guard = stmt.as_block().and_then(|block| block.predicate.as_ref());
        if guard.is_some_and(|guard| self.value(guard) == Some(0)) {
            return;
        }
        stmt.for_each_expr(|expr| {
            expr.walk(&mut |part| {
                if let Some((buffer, indices)) = part.as_load() {
                    self.touch(buffer, indices, false);
                }
            });
        });
        match stmt.kind() {
            StmtKind::Store {
                buffer, indices, ..
            } => self.touch(buffer, indices, true),
            StmtKind::For(found) => {
                for step in self.range(found).take(self.statements_left) {
                    self.values.insert(found.var.clone(), step);
                    self.inside(&found.body);
                }
            }
            StmtKind::If {
                condition,
                then,
                otherwise,
            } => {
                let known = self.value(condition);
                if known != Some(0) {
                    self.inside(then);
                }
                if let (Some(otherwise), None | Some(0)) = (otherwise, known) {
                    self.inside(otherwise);
                }
            }
            _ => stmt.for_each_child(|child| self.inside(child)),
        }
    }

    fn touch(&mut self, buffer: &Buffer, indices: &[Expr], is_write: bool) {
        if !self.shared.contains(&buffer.data) {
            return;
        }
        let Some(place) = indices.iter().map(|index| self.value(index)).collect() else {
            return;
        };
        let usage = self
            .elements
            .entry((buffer.clone(), place))
            .or_insert(Usage {
                first_iteration: self.iteration,
                has_several_users: false,
                is_written: false,
            });
        usage.has_several_users |= usage.first_iteration != self.iteration;
        usage.is_written |= is_write;
        if usage.has_several_users && usage.is_written {
            self.collision = Some(buffer.clone());
        }
    }
}
