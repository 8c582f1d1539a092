//! An unscheduled kernel, read as its checks and a list of stages.

use tirlab_ir::Set;
use tirlab_ir::tir::{Block, Buffer, Expr, IterKind, LoopKind, PrimFunc, Stmt, StmtKind};

use super::stage::{Stage, perfect_nest};

/// The statements of a root block, sorted by what they do.
#[derive(Default)]
pub(crate) struct Outline {
    /// Assertions about sizes.
    pub(crate) checks: Vec<Stmt>,
    /// A reduction that may be empty has its init in a nest of its own. Here the two are one nest.
    pub(crate) nests: Vec<Stmt>,
    /// The extents that must be positive for `nests` to mean what the kernel does.
    pub(crate) nonempty: Vec<Expr>,
}

impl Outline {
    pub(crate) fn of(kernel: &PrimFunc) -> Outline {
        let mut outline = Outline::default();
        let statements = kernel
            .body
            .as_block()
            .map_or(&[][..], |root| root.body.as_slice());
        let binds = statements
            .iter()
            .any(|stmt| matches!(stmt.kind(), StmtKind::Bind { .. }));
        for stmt in statements {
            if !binds
                && matches!(stmt.kind(), StmtKind::Assert { condition, .. } if condition.is_pure())
            {
                outline.checks.push(stmt.clone());
            } else if let Some((whole, stage)) =
                outline.nests.last().and_then(|init| with_init(stmt, init))
            {
                let extents = stage.reduce_axes().map(|axis| axis.extent.clone());
                outline
                    .nonempty
                    .extend(extents.filter(|extent| extent.as_int().is_none_or(|count| count < 1)));
                outline.nests.pop();
                outline.nests.push(whole);
            } else {
                outline.nests.push(stmt.clone());
            }
        }
        outline
    }
}

/// The reduction `update` with the constant that `init` fills its buffer with as its own init.
fn with_init(update: &Stmt, init: &Stmt) -> Option<(Stmt, Stage)> {
    let block = perfect_nest(update).1.as_block()?;
    let reduces = block.iters.iter().any(|iter| iter.kind == IterKind::Reduce);
    if !reduces || block.init.is_some() {
        return None;
    }
    let ((buffer, indices, _), start) = (block.body.as_store()?, Stage::of(init)?);
    if start.output.buffer != *buffer || start.value.as_scalar().is_none() {
        return None;
    }
    let init = Stmt::store(buffer, indices.to_vec(), start.value, init.span());
    let whole = update.rewrite(|stmt| {
        let mut block = stmt.as_block()?.clone();
        (block.init, block.reads) = (Some(init.clone()), None);
        Some(stmt.with_kind(StmtKind::Block(block)))
    });
    Stage::of(&whole).map(|stage| (whole, stage))
}

/// The kernel as stages that each write a dense buffer of their own, if it is nothing else.
pub(crate) fn stages(kernel: &PrimFunc) -> Option<Vec<Stage>> {
    let root = kernel.body.as_block()?;
    let is_dense = |buffer: &Buffer| buffer.strides.is_empty() && buffer.elem_offset.is_none();
    if !root.iters.is_empty()
        || !root.matches.is_empty()
        || !kernel.buffers().chain(&root.allocs).all(is_dense)
    {
        return None;
    }
    let stages: Vec<Stage> = Outline::of(kernel)
        .nests
        .iter()
        .map(Stage::of)
        .collect::<Option<_>>()?;
    let mut touched = Set::default();
    for stage in &stages {
        touched.extend(stage.reads.iter().map(|read| &read.buffer.data));
        if !touched.insert(&stage.output.buffer.data) {
            return None;
        }
    }
    Some(stages)
}

/// Whether the kernel's author chose its loops, so that no automatic pass may change them.
pub(crate) fn is_left_as_written(kernel: &PrimFunc) -> bool {
    let has_chosen_loop = &mut |stmt: &Stmt| match stmt.kind() {
        StmtKind::For(found) => found.kind != LoopKind::Serial,
        StmtKind::Block(block) => !is_bound_one_to_one(block),
        _ => false,
    };
    kernel.attrs.flag(PrimFunc::IS_SCHEDULED)
        || !kernel.has_blocks()
        || kernel.body.any(has_chosen_loop)
}

fn is_bound_one_to_one(block: &Block) -> bool {
    let mut seen = Set::default();
    block.iters.iter().all(|iter| match iter.value.as_var() {
        Some(var) => seen.insert(var),
        None => iter.value.is_int(0) && iter.domain.extent.is_int(1),
    })
}
