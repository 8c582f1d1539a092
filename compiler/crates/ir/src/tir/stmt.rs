use std::sync::Arc;

use super::{Buffer, BufferRegion, Expr, Range, Thread, ThreadAxis, Var};
use crate::{Attr, Attrs, Name};
use tirlab_source::{Span, with_room_for_a_level};

/// How a loop's iterations run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LoopKind {
    /// In order.
    Serial,
    /// On several threads.
    Parallel,
    /// At once, one in each lane of a vector.
    Vectorized,
    /// In order, each with code of its own.
    Unrolled,
    /// Bound to a GPU thread index, by `T.thread_binding` or `T.launch_thread`.
    Thread(Thread),
}

impl LoopKind {
    /// Whether, on a GPU, the iterations of such a loop all see one copy of `buffer`, even if it is allocated inside.
    pub fn shares(&self, buffer: &Buffer) -> bool {
        self.axis()
            .is_some_and(|axis| buffer.scope.is_shared_along(axis))
    }

    /// The kind of a `T.thread_binding`.
    pub fn bound(axis: impl Into<ThreadAxis>) -> LoopKind {
        LoopKind::Thread(Thread {
            axis: axis.into(),
            is_launched: false,
        })
    }

    /// The kind of a `T.launch_thread`.
    pub fn launched(axis: impl Into<ThreadAxis>) -> LoopKind {
        LoopKind::Thread(Thread {
            axis: axis.into(),
            is_launched: true,
        })
    }

    /// The GPU's index that such a loop stands for, if any.
    pub fn axis(&self) -> Option<&ThreadAxis> {
        match self {
            LoopKind::Thread(thread) => Some(&thread.axis),
            _ => None,
        }
    }
}

/// A loop with a step of one. Front ends rewrite other steps to it.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The counter.
    pub var: Var,
    /// The counter's first value.
    pub min: Expr,
    /// The number of iterations.
    pub extent: Expr,
    /// How the iterations run.
    pub kind: LoopKind,
    /// Hints for passes.
    pub annotations: Attrs,
    /// One iteration.
    pub body: Stmt,
}

impl Loop {
    /// A serial loop from zero.
    pub fn new(var: Var, extent: Expr, body: Stmt) -> Loop {
        let (min, extent) = (Expr::int(0, var.dtype()), extent.cast(var.dtype()));
        Loop {
            var,
            min,
            extent,
            kind: LoopKind::Serial,
            annotations: Attrs::new(),
            body,
        }
    }

    /// The values that the counter takes.
    pub fn range(&self) -> Range {
        Range {
            min: self.min.clone(),
            extent: self.extent.clone(),
        }
    }
}

/// What a block promises of one of its iterators.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IterKind {
    /// Different values write different elements.
    Spatial,
    /// Its values are combined into one element.
    Reduce,
    /// Each value depends on those before it.
    Scan,
    /// Nothing.
    Opaque,
}

/// `var = T.axis.kind(domain, value)`, where `value` is written in the loops outside the block.
#[derive(Clone, Debug)]
pub struct BlockIter {
    /// The iterator.
    pub var: Var,
    /// What the block promises of it.
    pub kind: IterKind,
    /// The values that it may take.
    pub domain: Range,
    /// Its value, in terms of the loops around the block.
    pub value: Expr,
}

/// `buffer = T.match_buffer(source, …)`. Variables that stand alone in `buffer`'s layout are bound by it.
#[derive(Clone, Debug)]
pub struct MatchBuffer {
    /// The view.
    pub buffer: Buffer,
    /// The part of another buffer that it shows.
    pub source: BufferRegion,
}

/// The unit of scheduling: one instance of a computation, at the point that its iterators name.
#[derive(Clone, Debug)]
pub struct Block {
    /// The name by which a schedule finds it.
    pub name: Name,
    /// Its iterators.
    pub iters: Vec<BlockIter>,
    /// `T.where`: guards the whole block, and is written in the loops outside it.
    pub predicate: Option<Expr>,
    /// As declared, for printing; `None` if left to be inferred. Never trusted: analyses read the body.
    pub reads: Option<Vec<BufferRegion>>,
    /// What `T.writes` declares.
    pub writes: Option<Vec<BufferRegion>>,
    /// The buffers that live as long as it runs.
    pub allocs: Vec<Buffer>,
    /// The views that it defines.
    pub matches: Vec<MatchBuffer>,
    /// What `T.sblock_attr` sets.
    pub annotations: Attrs,
    /// Runs before the body whenever every reduce iterator is at the start of its domain.
    pub init: Option<Stmt>,
    /// What it does.
    pub body: Stmt,
}

impl Block {
    /// A block with nothing but iterators and a body.
    pub fn new(name: impl Into<Name>, iters: Vec<BlockIter>, body: Stmt) -> Block {
        Block {
            name: name.into(),
            iters,
            predicate: None,
            reads: None,
            writes: None,
            allocs: Vec::new(),
            matches: Vec::new(),
            annotations: Attrs::new(),
            init: None,
            body,
        }
    }
}

/// `Bind`, `Allocate` and `Declare` have no body: what they define lasts to the end of the enclosing
/// sequence. So a long chain of them is flat, not nested.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum StmtKind {
    /// `value` has the access's own type. Lanes that `predicate` turns off are not written.
    Store {
        buffer: Buffer,
        indices: Vec<Expr>,
        value: Expr,
        predicate: Option<Expr>,
    },
    /// Never directly inside another, and never of one statement. An empty one does nothing.
    Seq(Vec<Stmt>),
    /// A counted loop.
    For(Loop),
    /// Runs `body` as long as `condition` holds.
    While { condition: Expr, body: Stmt },
    /// Runs `then` if `condition` holds, else `otherwise`.
    If {
        condition: Expr,
        then: Stmt,
        otherwise: Option<Stmt>,
    },
    /// A unit that schedules move.
    Block(Block),
    /// Gives `var` its `value` until the end of the sequence.
    Bind { var: Var, value: Expr },
    /// Defines the buffer and its `data`, with contents that must be written before they are read.
    /// A mutable scalar is such a buffer of one element.
    Allocate { buffer: Buffer, annotations: Attrs },
    /// Defines another view of a `data` pointer that is already in scope.
    Declare(Buffer),
    /// `with T.attr(node, key, value):`. It does not change what the body computes.
    Attr {
        node: Attr,
        key: Name,
        value: Expr,
        body: Stmt,
    },
    /// Traps with `message` unless the condition holds. `error` is the Python exception that TVM would raise.
    Assert {
        condition: Expr,
        error: Name,
        message: Name,
    },
    /// Computes an expression for its effects.
    Evaluate(Expr),
    /// Leaves the kernel with a value.
    Return(Expr),
    /// Leaves the innermost loop.
    Break,
    /// Goes on to the innermost loop's next iteration.
    Continue,
}

/// A statement. It never changes, and clones share it.
#[derive(Clone)]
pub struct Stmt(Arc<StmtData>);

struct StmtData {
    kind: StmtKind,
    span: Span,
}

impl Drop for StmtData {
    fn drop(&mut self) {
        let kind = std::mem::replace(&mut self.kind, StmtKind::Break);
        with_room_for_a_level(|| drop(kind));
    }
}

impl Stmt {
    /// A statement placed at `span`.
    pub fn new(kind: StmtKind, span: Span) -> Stmt {
        Stmt(Arc::new(StmtData { kind, span }))
    }

    /// Its form and its parts.
    pub fn kind(&self) -> &StmtKind {
        &self.0.kind
    }

    /// Where it came from.
    pub fn span(&self) -> Span {
        self.0.span
    }

    /// Another statement in this one's place, with its span.
    pub fn with_kind(&self, kind: StmtKind) -> Stmt {
        Stmt::new(kind, self.span())
    }

    /// Whether the two are the very same node.
    pub fn same(&self, other: &Stmt) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// A statement that does nothing.
    pub fn nop() -> Stmt {
        Stmt::new(StmtKind::Seq(Vec::new()), Span::NONE)
    }

    /// Whether it is an empty sequence.
    pub fn is_nop(&self) -> bool {
        matches!(self.kind(), StmtKind::Seq(items) if items.is_empty())
    }

    /// The statements in order, with nested sequences spliced in.
    pub fn seq(statements: impl IntoIterator<Item = Stmt>) -> Stmt {
        let mut items = Vec::new();
        for statement in statements {
            items.extend_from_slice(statement.as_slice());
        }
        if items.len() == 1 {
            return items.remove(0);
        }
        let span = items
            .iter()
            .fold(Span::NONE, |span, item| span.join(item.span()));
        Stmt::new(StmtKind::Seq(items), span)
    }

    /// The items of a sequence, or this statement alone.
    pub fn as_slice(&self) -> &[Stmt] {
        match self.kind() {
            StmtKind::Seq(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// `buffer[indices] = value`, with the value cast to the access's type.
    pub fn store(buffer: &Buffer, indices: Vec<Expr>, value: Expr, span: Span) -> Stmt {
        let value = value.cast(buffer.access_dtype(&indices));
        Stmt::new(
            StmtKind::Store {
                buffer: buffer.clone(),
                indices,
                value,
                predicate: None,
            },
            span,
        )
    }

    /// `for var in range(extent): body`.
    pub fn serial(var: Var, extent: Expr, body: Stmt, span: Span) -> Stmt {
        Stmt::new(StmtKind::For(Loop::new(var, extent, body)), span)
    }

    /// `if condition: then`, or what is left of that when the condition is a literal.
    pub fn guarded(condition: Expr, then: Stmt, span: Span) -> Stmt {
        match condition.as_int() {
            Some(0) => Stmt::nop(),
            Some(_) => then,
            None => Stmt::new(
                StmtKind::If {
                    condition,
                    then,
                    otherwise: None,
                },
                span,
            ),
        }
    }

    /// Gives `var` its value.
    pub fn bind(var: Var, value: Expr, span: Span) -> Stmt {
        Stmt::new(StmtKind::Bind { var, value }, span)
    }

    /// Allocates `buffer`.
    pub fn allocate(buffer: Buffer, span: Span) -> Stmt {
        Stmt::new(
            StmtKind::Allocate {
                buffer,
                annotations: Attrs::new(),
            },
            span,
        )
    }

    /// Traps with `message` unless `condition` holds.
    pub fn assert(condition: Expr, message: impl Into<Name>, span: Span) -> Stmt {
        Stmt::new(
            StmtKind::Assert {
                condition,
                error: "RuntimeError".into(),
                message: message.into(),
            },
            span,
        )
    }

    /// The loop, if it is one.
    pub fn as_loop(&self) -> Option<&Loop> {
        match self.kind() {
            StmtKind::For(found) => Some(found),
            _ => None,
        }
    }

    /// The block, if it is one.
    pub fn as_block(&self) -> Option<&Block> {
        match self.kind() {
            StmtKind::Block(block) => Some(block),
            _ => None,
        }
    }

    /// The buffer, indices and value of a store that has no predicate.
    pub fn as_store(&self) -> Option<(&Buffer, &[Expr], &Expr)> {
        match self.kind() {
            StmtKind::Store {
                buffer,
                indices,
                value,
                predicate: None,
            } => Some((buffer, indices, value)),
            _ => None,
        }
    }
}

impl std::fmt::Debug for Stmt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}
