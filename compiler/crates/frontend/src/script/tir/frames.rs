//! The statements that are open while a function is read.
//!
//! A call such as `T.sblock` or `T.attr` opens a frame. `with` closes it after its body; otherwise it takes in the
//! rest of the enclosing body.

use ruff_python_ast as ast;

use crate::script::Parser;
use crate::script::parser::too_deep;
use tirlab_ir::tir::{Block, Buffer, Expr, Loop, Param, Stmt, StmtKind, Var};
use tirlab_ir::{Attr, Attrs, DType, Map, Name, Set};
use tirlab_source::{Diagnostic, Result, Span, bail, limits, unsupported};

pub(super) enum FrameKind {
    /// Statements that the caller of [`collect`] takes.
    Body,
    Loop(Loop),
    Block(Box<Block>),
    Init,
    Attr {
        node: Attr,
        key: Name,
        value: Expr,
    },
    While(Expr),
    If {
        condition: Expr,
        then: Stmt,
        otherwise: Option<Stmt>,
    },
    Then,
    Else,
}

pub(super) struct Frame {
    pub(super) kind: FrameKind,
    span: Span,
    statements: Vec<Stmt>,
}

/// The function being read.
#[derive(Default)]
pub(super) struct Builder {
    /// The first is the root block. There are none outside a body.
    pub(super) frames: Vec<Frame>,
    pub(super) params: Vec<Param>,
    pub(super) attrs: Attrs,
    pub(super) returns: Option<DType>,
    /// For each variable that an assignment made, the place of its name there.
    pub(super) assigned_at: Map<Var, Span>,
    /// The places whose variables turned out to change later, and so need storage.
    pub(super) mutable: Set<Span>,
    /// The storage of those variables.
    pub(super) scalars: Set<Buffer>,
    /// The thread index that each result of `T.env_thread` stands for.
    pub(super) threads: Map<Var, Name>,
}

impl Builder {
    pub(super) fn open_root(&mut self, span: Span) {
        let kind = FrameKind::Block(Box::new(Block::new("root", Vec::new(), Stmt::nop())));
        self.frames.push(Frame {
            kind,
            span,
            statements: Vec::new(),
        });
    }

    pub(super) fn innermost_block(&mut self, span: Span) -> Result<&mut Block> {
        let found = self
            .frames
            .iter_mut()
            .rev()
            .find_map(|frame| match &mut frame.kind {
                FrameKind::Block(block) => Some(&mut **block),
                _ => None,
            });
        found.ok_or_else(|| outside(span))
    }

    /// Closes the innermost frame, and returns the statement that it made unless that went into its parent's header.
    pub(super) fn close(&mut self) -> Option<Stmt> {
        let Frame {
            kind,
            span,
            statements,
        } = self.frames.pop()?;
        let body = Stmt::seq(statements);
        let span = span.join(body.span());
        let parent = self.frames.last_mut().map(|frame| &mut frame.kind);
        let made = match (kind, parent) {
            (FrameKind::Loop(header), _) => StmtKind::For(Loop { body, ..header }),
            (FrameKind::Block(header), _) => StmtKind::Block(Block { body, ..*header }),
            (FrameKind::Attr { node, key, value }, _) => StmtKind::Attr {
                node,
                key,
                value,
                body,
            },
            (FrameKind::While(condition), _) => StmtKind::While { condition, body },
            (
                FrameKind::If {
                    condition,
                    then,
                    otherwise,
                },
                _,
            ) => StmtKind::If {
                condition,
                then,
                otherwise,
            },
            (FrameKind::Then, Some(FrameKind::If { then, .. })) => {
                *then = body;
                return None;
            }
            (FrameKind::Else, Some(FrameKind::If { otherwise, .. })) => {
                *otherwise = Some(body);
                return None;
            }
            (FrameKind::Init, _) => {
                self.innermost_block(span).ok()?.init = Some(body);
                return None;
            }
            (FrameKind::Body | FrameKind::Then | FrameKind::Else, _) => return Some(body),
        };
        Some(Stmt::new(made, span))
    }

    /// Closes frames until `depth` are left.
    pub(super) fn close_to(&mut self, depth: usize) {
        while self.frames.len() > depth {
            if let Some(statement) = self.close()
                && let Some(parent) = self.frames.last_mut()
            {
                parent.statements.push(statement);
            }
        }
    }
}

fn outside(span: Span) -> Diagnostic {
    Diagnostic::invalid(span, "this can only stand in the body of a `@T.prim_func`")
}

pub(super) fn builder<'p>(parser: &'p mut Parser<'_>) -> &'p mut Builder {
    parser.state()
}

pub(super) fn in_body(parser: &mut Parser<'_>) -> bool {
    !builder(parser).frames.is_empty()
}

pub(super) fn emit(parser: &mut Parser<'_>, kind: StmtKind, span: Span) -> Result<()> {
    let statement = Stmt::new(kind, span);
    // Later stages walk a shared expression each time that it is used.
    let mut size = 0usize;
    statement.for_each_expr(|expr| size = size.saturating_add(expr.size()));
    parser.spend(size, span)?;
    let frame = builder(parser)
        .frames
        .last_mut()
        .ok_or_else(|| outside(span))?;
    if let FrameKind::If { .. } = frame.kind {
        bail!(
            span,
            "a statement in `T.If` must stand in `T.Then` or `T.Else`"
        );
    }
    frame.statements.push(statement);
    Ok(())
}

pub(super) fn open(parser: &mut Parser<'_>, kind: FrameKind, span: Span) -> Result<()> {
    let frames = &mut builder(parser).frames;
    match frames.len() {
        0 => Err(outside(span)),
        depth if depth > limits::NESTING => Err(too_deep(span)),
        _ => {
            frames.push(Frame {
                kind,
                span,
                statements: Vec::new(),
            });
            Ok(())
        }
    }
}

/// Runs `enter` and visits `body` in a scope of their own, and then closes the frames that they opened.
pub(super) fn nested(
    parser: &mut Parser<'_>,
    body: &[ast::Stmt],
    enter: impl FnOnce(&mut Parser<'_>) -> Result<()>,
) -> Result<()> {
    let depth = builder(parser).frames.len();
    let result = parser.scoped(|parser| enter(parser).and_then(|()| parser.visit_all(body)));
    builder(parser).close_to(depth);
    if parser.returned.take().is_some() {
        unsupported!(
            Span::NONE,
            "returning from a macro inside a loop, a branch or a `with`"
        );
    }
    result
}

/// The statement that `body` makes, which is not emitted.
pub(super) fn collect(parser: &mut Parser<'_>, body: &[ast::Stmt], span: Span) -> Result<Stmt> {
    open(parser, FrameKind::Body, span)?;
    let result = nested(parser, body, |_| Ok(()));
    let statement = builder(parser).close();
    result.map(|()| statement.unwrap_or_else(Stmt::nop))
}
