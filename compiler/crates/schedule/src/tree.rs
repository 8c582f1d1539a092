//! Finding statements, and rebuilding the tree around a changed one.

use tirlab_ir::tir::{
    Block, BlockIter, Buffer, Expr, IterKind, Loop, Mutator, Range, Stmt, StmtKind, Var,
    mutate_expr_children, mutate_stmt_children,
};
use tirlab_ir::{DType, Name};
use tirlab_source::Span;

/// A statement, with all those around it from the kernel's body down.
#[derive(Clone)]
pub(super) struct Site(Vec<Stmt>);

struct ChildSwap<'a> {
    old: &'a Stmt,
    new: Stmt,
}

impl Mutator for ChildSwap<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        expr.clone()
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        if stmt.same(self.old) {
            self.new.clone()
        } else {
            stmt.clone()
        }
    }
}

impl Site {
    pub(super) fn root(body: &Stmt) -> Site {
        Site(vec![body.clone()])
    }

    fn find(body: &Stmt, test: &impl Fn(&Stmt) -> bool) -> Option<Site> {
        fn search(stmt: &Stmt, test: &impl Fn(&Stmt) -> bool, path: &mut Vec<Stmt>) -> bool {
            let mut found = test(stmt);
            stmt.for_each_child(|child| found = found || search(child, test, path));
            path.extend(found.then(|| stmt.clone()));
            found
        }
        let mut path = Vec::new();
        search(body, test, &mut path).then(|| Site(path.into_iter().rev().collect()))
    }

    pub(super) fn of_block(body: &Stmt, name: &str) -> Option<(Site, Block)> {
        let site = Site::find(body, &|stmt| {
            stmt.as_block().is_some_and(|block| *block.name == *name)
        })?;
        let block = site.stmt().as_block()?.clone();
        Some((site, block))
    }

    pub(super) fn of_loop(body: &Stmt, var: &Var) -> Option<(Site, Loop)> {
        let site = Site::find(body, &|stmt| {
            stmt.as_loop().is_some_and(|found| found.var == *var)
        })?;
        let found = site.stmt().as_loop()?.clone();
        Some((site, found))
    }

    pub(super) fn path(&self) -> &[Stmt] {
        &self.0
    }

    pub(super) fn stmt(&self) -> &Stmt {
        &self.0[self.0.len() - 1]
    }

    pub(super) fn child(&self, child: &Stmt) -> Site {
        Site(self.0.iter().chain([child]).cloned().collect())
    }

    /// The first `length` statements of the path, of which there is at least one.
    pub(super) fn prefix(&self, length: usize) -> Site {
        Site(self.0[..length.max(1)].to_vec())
    }

    /// Whether `other` is this statement or lies inside it.
    pub(super) fn contains(&self, other: &Site) -> bool {
        other
            .0
            .get(self.0.len() - 1)
            .is_some_and(|stmt| stmt.same(self.stmt()))
    }

    /// The innermost statement that holds both.
    pub(super) fn shared_with(&self, other: &Site) -> Site {
        self.prefix(
            self.0
                .iter()
                .zip(&other.0)
                .take_while(|(a, b)| a.same(b))
                .count(),
        )
    }

    /// The innermost block around this statement, or the kernel's body.
    pub(super) fn scope(&self) -> Site {
        self.prefix(
            self.0[..self.0.len() - 1]
                .iter()
                .rposition(|stmt| stmt.as_block().is_some())
                .map_or(1, |at| at + 1),
        )
    }

    /// The loops from the enclosing block down, this statement included.
    pub(super) fn loops(&self) -> Vec<&Loop> {
        let start = self.0[..self.0.len() - 1]
            .iter()
            .rposition(|stmt| stmt.as_block().is_some())
            .unwrap_or(0);
        self.0[start..].iter().filter_map(Stmt::as_loop).collect()
    }

    /// The loops between `outer` and this statement, neither included.
    pub(super) fn loops_below(&self, outer: &Site) -> Vec<&Loop> {
        self.0
            .get(outer.0.len()..self.0.len() - 1)
            .unwrap_or_default()
            .iter()
            .filter_map(Stmt::as_loop)
            .collect()
    }

    /// Which statement of this loop's or block's body holds `inner`.
    pub(super) fn position_of(&self, inner: &Site) -> Option<usize> {
        if !self.contains(inner) {
            return None;
        }
        let below = &inner.0[self.0.len()..];
        body_of(self.stmt())
            .as_slice()
            .iter()
            .position(|item| below.iter().take(2).any(|stmt| stmt.same(item)))
    }

    /// The outermost loop that holds this statement and nothing else, or the statement itself.
    pub(super) fn own_nest(&self) -> Site {
        self.prefix(
            self.0.len()
                - self
                    .0
                    .iter()
                    .rev()
                    .skip(1)
                    .take_while(|stmt| stmt.as_loop().is_some())
                    .count(),
        )
    }

    /// The kernel's body with `new` in this statement's place.
    pub(super) fn replaced(&self, new: Stmt) -> Stmt {
        self.0.windows(2).rev().fold(new, |new, pair| {
            mutate_stmt_children(&mut ChildSwap { old: &pair[1], new }, &pair[0])
        })
    }

    /// The kernel's body with `new` at `position` in this loop's or block's body.
    pub(super) fn inserted(&self, position: usize, new: Stmt) -> Stmt {
        let body = body_of(self.stmt());
        let (before, after) = body.as_slice().split_at(position);
        let site = if body.same(self.stmt()) {
            self.clone()
        } else {
            self.child(body)
        };
        site.replaced(Stmt::seq(before.iter().chain([&new]).chain(after).cloned()))
    }

    /// The kernel's body with `changed` in the place of the block at `inner`, and `new` just before or after the
    /// statement of this loop's or block's body that holds it.
    pub(super) fn beside(&self, inner: &Site, changed: Stmt, new: Stmt, is_after: bool) -> Stmt {
        let mut start = self.0.len();
        if matches!(inner.0[start].kind(), StmtKind::Seq(_)) {
            start += 1;
        }
        let mut both = [new, Site(inner.0[start..].to_vec()).replaced(changed)];
        if is_after {
            both.reverse();
        }
        inner.prefix(start + 1).replaced(Stmt::seq(both))
    }

    pub(super) fn with_block(&self, block: Block) -> Stmt {
        self.replaced(self.stmt().with_kind(StmtKind::Block(block)))
    }

    pub(super) fn with_loop(&self, found: Loop) -> Stmt {
        self.replaced(self.stmt().with_kind(StmtKind::For(found)))
    }
}

pub(super) fn body_of(stmt: &Stmt) -> &Stmt {
    match stmt.kind() {
        StmtKind::For(found) => &found.body,
        StmtKind::Block(block) => &block.body,
        _ => stmt,
    }
}

pub(super) fn ranges_of(loops: &[&Loop]) -> Vec<(Var, Range)> {
    loops
        .iter()
        .map(|found| (found.var.clone(), found.range()))
        .collect()
}

pub(super) fn domains_of(block: &Block) -> Vec<(Var, Range)> {
    block
        .iters
        .iter()
        .map(|iter| (iter.var.clone(), iter.domain.clone()))
        .collect()
}

/// `body` inside copies of `loops`, outermost first.
pub(super) fn wrapped<'a>(loops: impl DoubleEndedIterator<Item = &'a Loop>, body: Stmt) -> Stmt {
    let span = body.span();
    loops.rev().fold(body, |body, found| {
        Stmt::new(
            StmtKind::For(Loop {
                body,
                ..found.clone()
            }),
            span,
        )
    })
}

/// A serial loop from zero, still without a body.
pub(super) fn new_loop(name: impl Into<Name>, extent: &Expr) -> Loop {
    let dtype = if extent.dtype().bits > 32 {
        DType::I64
    } else {
        DType::I32
    };
    Loop::new(Var::new(name, dtype), extent.clone(), Stmt::nop())
}

/// A block's predicate: nothing, if all of `conditions` are plainly true.
pub(super) fn predicate(conditions: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    Some(Expr::all(conditions)).filter(|all| !all.is_int(1))
}

pub(super) fn spatial(name: impl Into<Name>, domain: Range, value: Expr) -> BlockIter {
    let dtype = if value.dtype().bits > 32 || domain.extent.dtype().bits > 32 {
        DType::I64
    } else {
        DType::I32
    };
    let domain = Range {
        min: domain.min.cast(dtype),
        extent: domain.extent.cast(dtype),
    };
    BlockIter {
        var: Var::new(name, dtype),
        kind: IterKind::Spatial,
        domain,
        value: value.cast(dtype),
    }
}

pub(super) fn iter_exprs(iters: &[BlockIter]) -> Vec<Expr> {
    iters.iter().map(|iter| iter.var.expr()).collect()
}

/// A nest over all of `shape` around one block, whose body is made from its iterators.
pub(super) fn elementwise(
    name: Name,
    shape: &[Expr],
    span: Span,
    make: impl FnOnce(Vec<Expr>) -> Stmt,
) -> Stmt {
    over_domains(name, shape.iter().cloned().map(Range::up_to), span, make)
}

/// A nest around one block that has these domains, and whose body is made from its iterators.
pub(super) fn over_domains(
    name: Name,
    domains: impl Iterator<Item = Range>,
    span: Span,
    make: impl FnOnce(Vec<Expr>) -> Stmt,
) -> Stmt {
    let (mut loops, mut iters) = (Vec::new(), Vec::new());
    for (axis, domain) in domains.enumerate() {
        let found = new_loop(format!("ax{axis}"), &domain.extent);
        let value = &domain.min + found.var.expr();
        iters.push(spatial(format!("v{axis}"), domain, value));
        loops.push(found);
    }
    let body = make(iter_exprs(&iters));
    wrapped(
        loops.iter(),
        Stmt::new(StmtKind::Block(Block::new(name, iters, body)), span),
    )
}

/// A block whose accesses have changed, so that what it declared no longer holds.
pub(super) fn undeclared(block: Block) -> Block {
    Block {
        reads: None,
        writes: None,
        ..block
    }
}

/// `body` with the allocations of the block at `scope` edited. That block must still be in `body`.
pub(super) fn with_allocs(body: &Stmt, scope: &Site, edit: impl FnOnce(&mut Vec<Buffer>)) -> Stmt {
    match scope
        .stmt()
        .as_block()
        .and_then(|block| Site::of_block(body, &block.name))
    {
        Some((site, mut block)) => {
            edit(&mut block.allocs);
            site.with_block(block)
        }
        None => body.clone(),
    }
}

/// Rewrites statements, and drops the declared regions of each block that changes.
pub(super) struct Redeclaring<M>(pub(super) M);

impl<M: Mutator> Mutator for Redeclaring<M> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        self.0.expr(expr)
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.0.buffer(buffer)
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let new = if matches!(stmt.kind(), StmtKind::Store { .. }) {
            self.0.stmt(stmt)
        } else {
            mutate_stmt_children(self, stmt)
        };
        match new.as_block() {
            Some(block) if !new.same(stmt) => {
                new.with_kind(StmtKind::Block(undeclared(block.clone())))
            }
            _ => new,
        }
    }
}

/// Uses one buffer in the place of another of the same shape.
pub(super) struct BufferSwap<'a> {
    pub(super) old: &'a Buffer,
    pub(super) new: &'a Buffer,
}

impl Mutator for BufferSwap<'_> {
    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        if buffer == self.old {
            self.new.clone()
        } else {
            buffer.clone()
        }
    }
}

/// Sends each load and store of `old` to `new`, at what `indices` makes of its own. Values keep their types.
pub(super) struct Accessing<'a, F> {
    pub(super) old: &'a Buffer,
    pub(super) new: &'a Buffer,
    pub(super) indices: F,
}

impl<F: Fn(&[Expr]) -> Vec<Expr>> Mutator for Accessing<'_, F> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        let expr = mutate_expr_children(self, expr);
        match expr.as_load() {
            Some((buffer, indices)) if buffer == self.old => {
                self.new.at((self.indices)(indices)).cast(expr.dtype())
            }
            _ => expr,
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let stmt = mutate_stmt_children(self, stmt);
        match stmt.as_store() {
            Some((buffer, indices, value)) if buffer == self.old => {
                let indices = (self.indices)(indices);
                Stmt::store(self.new, indices, value.clone(), stmt.span())
            }
            _ => stmt,
        }
    }
}
