//! Finds the memory that a kernel may read, or hand back, before it has written it.

use super::accesses::{Access, Accesses, Usage};
use super::lower_match_buffer::without_views;
use super::scoped::entry_facts;
use super::written_before::covering_depth;
use crate::fuse::stages;
use tirlab_arith::Analyzer;
use tirlab_ir::tir::{Block, Buffer, Expr, PrimFunc, Stmt, StmtKind, Var};
use tirlab_source::Span;

/// Bounds the search in code that was unrolled by hand.
const STORES_TRIED: usize = 32;

/// What could not be proved to be written first.
#[derive(Debug)]
pub struct Unwritten {
    /// Whether one of the kernel's own buffers may be read before it is written.
    pub has_temporaries: bool,
    /// The positions of the parameters that may be read before they are written, or be left partly unwritten.
    pub params: Vec<usize>,
}

/// Looks for a store that comes before each load of `kernel`, and before a load of every element of its parameters.
pub fn unwritten_memory(kernel: &PrimFunc) -> Unwritten {
    // The proof takes loops in order, and knows nothing of each thread's own memory.
    if kernel.body.has_threads() {
        return Unwritten {
            has_temporaries: true,
            params: params_outside(kernel, &[]),
        };
    }
    if let Some(written) = outputs_of_stages(kernel) {
        return Unwritten {
            has_temporaries: false,
            params: params_outside(kernel, &written),
        };
    }
    let mut body = vec![without_views(kernel)];
    body.extend(kernel.buffers().map(read_whole));
    let mut outer = Block::new("outer", Vec::new(), Stmt::seq(body));
    outer.allocs = kernel.buffers().cloned().collect();
    let mut all = Accesses::of(&Stmt::new(StmtKind::Block(outer), Span::NONE)).unwrap_or_default();

    // The analysis follows only the buffers of blocks, and only loops that run to their end.
    let has_untracked = kernel
        .body
        .any(&mut |stmt| matches!(stmt.kind(), StmtKind::Allocate { .. }));
    let has_jumps = all.has_jumps
        || kernel
            .body
            .any(&mut |stmt| matches!(stmt.kind(), StmtKind::Return(_)));
    let (analyzer, mut written) = (&mut entry_facts(kernel), Vec::new());
    let mut has_temporaries = has_untracked;
    for (buffer, mut usage) in std::mem::take(&mut all.buffers) {
        // The zeros are a store outside every loop, so the proof may not assume that some loop must have run.
        usage.accesses.push(Access {
            indices: Vec::new(),
            is_write: true,
            path: Vec::new(),
        });
        if !has_jumps && is_written_first(&all, &usage, analyzer) {
            written.push(buffer);
        } else {
            has_temporaries |= !kernel.buffers().any(|param| *param == buffer);
        }
    }
    Unwritten {
        has_temporaries,
        params: params_outside(kernel, &written),
    }
}

fn params_outside(kernel: &PrimFunc, written: &[Buffer]) -> Vec<usize> {
    let is_written = |position: &usize| {
        kernel.params[*position]
            .as_buffer()
            .is_some_and(|buffer| written.contains(buffer))
    };
    (0..kernel.params.len())
        .filter(|position| !is_written(position))
        .collect()
}

/// The buffers that `kernel` writes, if it is plainly a list of stages that each write one whole.
fn outputs_of_stages(kernel: &PrimFunc) -> Option<Vec<Buffer>> {
    let stages = stages(kernel)?;
    // An empty reduction never reaches its init.
    let mut reductions = stages.iter().flat_map(|stage| stage.reduce_axes());
    let reach_inits = reductions.all(|axis| axis.extent.as_int().is_some_and(|extent| extent > 0));
    let written: Vec<Buffer> = stages
        .iter()
        .map(|stage| stage.output.buffer.clone())
        .collect();
    let writes_temporaries = kernel
        .body
        .as_block()?
        .allocs
        .iter()
        .all(|buffer| written.contains(buffer));
    (reach_inits && writes_temporaries).then_some(written)
}

/// A loop nest that loads every element of `buffer`.
fn read_whole(buffer: &Buffer) -> Stmt {
    let counters: Vec<Var> = buffer
        .shape
        .iter()
        .map(|extent| Var::new("i", extent.dtype()))
        .collect();
    let indices: Vec<Expr> = counters.iter().map(Var::expr).collect();
    let mut nest = Stmt::new(StmtKind::Evaluate(buffer.at(indices)), Span::NONE);
    for (counter, extent) in counters.into_iter().zip(&buffer.shape).rev() {
        nest = Stmt::serial(counter, extent.clone(), nest, Span::NONE);
    }
    nest
}

fn is_written_first(all: &Accesses, usage: &Usage, analyzer: &mut Analyzer) -> bool {
    if usage.escapes {
        return false;
    }
    let mut writes: Vec<&Access> = Vec::new();
    for access in &usage.accesses {
        if access.is_write {
            writes.push(access);
            continue;
        }
        let frames = [&usage.outside[..], &access.path].concat();
        let is_covered = all.within(&frames, analyzer, |analyzer| {
            let mut nearest = writes.iter().rev().take(STORES_TRIED);
            nearest.any(|write| covering_depth(all, usage, write, access, analyzer).is_some())
        });
        if !is_covered {
            return false;
        }
    }
    true
}
