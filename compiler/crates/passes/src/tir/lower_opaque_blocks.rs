use tirlab_ir::tir::{Block, Buffer, Expr, Loop, LoopKind, PrimFunc, Stmt, StmtKind};
use tirlab_ir::{Attr, Attrs, DType};

use super::Style;
use super::compact_buffers::{DIM_ALIGN, alignments};
use super::scoped::jumps_out;
use crate::Context;

/// The alignment in bytes that TVM gives every buffer that does not ask for another.
const TVM_ALIGNMENT: i64 = 64;

/// Replaces each block with its allocations and its body, under its predicate. Its pragmas become attributes.
///
/// A function is left whole if any of its blocks still has iterators, an init or a matched buffer.
/// TVM also makes attributes of the pragmas of loops, and drops loops of one iteration.
pub(crate) fn lower_blocks(kernel: &PrimFunc, style: Style, context: &Context) -> Stmt {
    let is_opaque =
        |block: &Block| block.iters.is_empty() && block.init.is_none() && block.matches.is_empty();
    if kernel
        .body
        .any(&mut |stmt| stmt.as_block().is_some_and(|block| !is_opaque(block)))
    {
        let text = "blocks kept: LowerInitBlock, LowerMatchBuffer and ConvertBlocksToOpaque must run first";
        context.remark(None, kernel.span, text);
        return kernel.body.clone();
    }
    kernel.body.rewrite(|stmt| match stmt.kind() {
        StmtKind::Block(block) => Some(lower_block(stmt, block, &kernel.body, style, context)),
        StmtKind::For(found) if style == Style::Tvm => lower_loop(stmt, found, context),
        _ => None,
    })
}

/// `original` is the whole body, with the blocks inside this one not yet lowered.
fn lower_block(
    stmt: &Stmt,
    block: &Block,
    original: &Stmt,
    style: Style,
    context: &Context,
) -> Stmt {
    let guarded = |body: Stmt| match &block.predicate {
        Some(predicate) => Stmt::guarded(predicate.clone(), body, stmt.span()),
        None => body,
    };
    let allocate = |buffer: &Buffer| {
        let mut annotations = Attrs::new();
        if style == Style::Tvm {
            annotations.set("buffer_allocated_addr", Attr::List(Vec::new()));
            annotations.set("buffer_data_alignment", TVM_ALIGNMENT);
            let requests = alignments(original, buffer).into_iter();
            let entries: Vec<Attr> = requests
                .map(|[axis, factor, offset]| Attr::ints([-1, axis, factor, offset]))
                .collect();
            if !entries.is_empty() {
                annotations.set(DIM_ALIGN, entries);
            }
        }
        Stmt::new(
            StmtKind::Allocate {
                buffer: buffer.clone(),
                annotations,
            },
            buffer.span.or(stmt.span()),
        )
    };
    let allocated = |body: Stmt| {
        let body = Stmt::seq(block.allocs.iter().map(allocate).chain([body]));
        under_pragmas(stmt, &block.annotations, body, context)
    };
    // A size that is not a constant may be valid only where the predicate holds.
    if style == Style::Tvm
        && block
            .allocs
            .iter()
            .all(|buffer| buffer.static_shape().is_some())
    {
        allocated(guarded(block.body.clone()))
    } else {
        guarded(allocated(block.body.clone()))
    }
}

fn lower_loop(stmt: &Stmt, found: &Loop, context: &Context) -> Option<Stmt> {
    if found.annotations.is_empty() {
        let is_thread = matches!(found.kind, LoopKind::Thread(_));
        if !found.extent.is_int(1) || is_thread || !found.min.is_pure() || jumps_out(&found.body) {
            return None;
        }
        return Some(found.body.substitute(&found.var, &found.min));
    }
    let others = found.annotations.iter().filter(|(key, _)| !is_pragma(key));
    let annotations: Attrs = others
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    if annotations.len() == found.annotations.len() {
        return None;
    }
    let bare = stmt.with_kind(StmtKind::For(Loop {
        annotations,
        ..found.clone()
    }));
    Some(under_pragmas(stmt, &found.annotations, bare, context))
}

fn is_pragma(key: &str) -> bool {
    key.starts_with("pragma_")
}

/// `body` inside an attribute for each pragma, with the first outermost.
fn under_pragmas(stmt: &Stmt, annotations: &Attrs, mut body: Stmt, context: &Context) -> Stmt {
    let pragmas: Vec<_> = annotations
        .iter()
        .filter(|(key, _)| is_pragma(key))
        .collect();
    for (key, value) in pragmas.into_iter().rev() {
        let value = match value {
            Attr::Expr(value) => value.clone(),
            Attr::Str(text) => Expr::string(text.clone()),
            Attr::Bool(value) => Expr::bool(*value),
            Attr::Int(value) => i32::try_from(*value).map_or(Expr::i64(*value), Expr::i32),
            Attr::Float(value) => Expr::float(*value, DType::F32),
            other => {
                let message = format!(
                    "dropped `{key}`: an attribute holds one number or string, and this is {other}"
                );
                context.diagnose(tirlab_source::Diagnostic::warning(stmt.span(), message));
                continue;
            }
        };
        body = stmt.with_kind(StmtKind::Attr {
            node: Attr::Int(0),
            key: key.clone(),
            value,
            body,
        });
    }
    body
}
