use super::Style;
use super::accesses::{Accesses, Frame, Usage};
use super::linear::Linear;
use super::scoped::{entry_facts, proves_within};
use tirlab_arith::Analyzer;
use tirlab_ir::tir::{
    Block, Buffer, Expr, ExprKind, Mutator, PrimFunc, Range, Stmt, StmtKind, Var,
    mutate_expr_children, mutate_stmt_children,
};
use tirlab_ir::{Attr, DType, Map, Set};

/// A larger constant bound on part of a symbolic dimension is likely to be far more than the whole of it.
const LARGEST_SYMBOLIC_WINDOW: i64 = 1024;

/// Shrinks each buffer that a block allocates to the box that one run of the block touches.
///
/// A buffer that the threads of a GPU share holds what all of them touch. A dimension keeps its size unless every index is provably within it, so that a stray index still traps.
pub(crate) fn compact(kernel: &PrimFunc, style: Style) -> Stmt {
    let all = match style {
        Style::Own => Accesses::of(&kernel.body),
        Style::Tvm => Some(Accesses::of_all(&kernel.body)),
    };
    let Some(all) = all else {
        return kernel.body.clone();
    };
    let analyzer = &mut entry_facts(kernel);
    let symbols: Set<Var> = kernel.symbols().into_iter().collect();
    let mut compactor = Compactor::default();
    for (buffer, usage) in &all.buffers {
        if usage.escapes || !buffer.strides.is_empty() || !buffer.layout_exprs().all(Expr::is_pure)
        {
            continue;
        }
        let mut decl = buffer.decl();
        let mut origin = Vec::new();
        for (axis, extent) in decl.shape.iter_mut().enumerate() {
            let is_fixed =
                |var: &Var| symbols.contains(var) || is_outside(&all, usage, buffer, var);
            let mut window = constant_window(&all, usage, axis, extent, &is_fixed, analyzer);
            if window.is_none() && style == Style::Tvm {
                window = covering_window(&all, usage, buffer, axis, &is_fixed, analyzer);
            }
            origin.push(window.map(|window| {
                *extent = window.extent.cast(extent.dtype());
                window.min
            }));
        }
        if style == Style::Tvm {
            decl.strides = aligned_strides(&kernel.body, buffer, &decl.shape);
        }
        if origin.iter().any(Option::is_some) || !decl.strides.is_empty() {
            compactor
                .compacted
                .insert(buffer.clone(), (decl.build(), origin));
        }
    }
    if compactor.compacted.is_empty() {
        kernel.body.clone()
    } else {
        compactor.stmt(&kernel.body)
    }
}

/// Whether `var` belongs to a loop around the allocation, each of whose iterations has a buffer of its own.
fn is_outside(all: &Accesses, usage: &Usage, buffer: &Buffer, var: &Var) -> bool {
    usage.outside.iter().any(|frame| match &all.frames[*frame] {
        Frame::Loop {
            var: outer, kind, ..
        } => outer == var && !kind.shares(buffer),
        _ => false,
    })
}

/// The annotation by which `storage_align` asks for `[position among the block's outputs, axis, factor, offset]`.
pub(super) const DIM_ALIGN: &str = "buffer_dim_align";

/// What `storage_align` asks of `buffer`, on the blocks that write it or on its allocation: axis, factor and offset.
pub(super) fn alignments(body: &Stmt, buffer: &Buffer) -> Vec<[i64; 3]> {
    let mut requests = Vec::new();
    body.walk(&mut |stmt| {
        let (annotations, position) = match stmt.kind() {
            StmtKind::Block(block) if block.annotations.get(DIM_ALIGN).is_some() => {
                (&block.annotations, output_position(block, buffer))
            }
            StmtKind::Allocate {
                buffer: own,
                annotations,
            } if own == buffer => (annotations, Some(-1)),
            _ => return,
        };
        let entries = annotations.get(DIM_ALIGN).and_then(Attr::as_list);
        for entry in entries.into_iter().flatten().filter_map(Attr::as_ints) {
            if let [index, axis, factor, offset] = entry[..]
                && factor > 0
                && Some(index) == position
            {
                requests.push([axis, factor, offset]);
            }
        }
    });
    requests
}

fn output_position(block: &Block, buffer: &Buffer) -> Option<i64> {
    let mut outputs: Vec<&Buffer> = Vec::new();
    block.body.walk(&mut |stmt| {
        if let Some((output, ..)) = stmt.as_store()
            && !outputs.contains(&output)
        {
            outputs.push(output);
        }
    });
    Some(outputs.iter().position(|output| *output == buffer)? as i64)
}

/// The strides that `storage_align` asks for, or none.
fn aligned_strides(body: &Stmt, buffer: &Buffer, shape: &[Expr]) -> Vec<Expr> {
    let requests = alignments(body, buffer);
    let (Some(last), false) = (shape.last(), requests.is_empty()) else {
        return Vec::new();
    };
    let (mut strides, mut stride) = (shape.to_vec(), Expr::int(1, last.dtype()));
    for axis in (0..shape.len()).rev() {
        if let Some([_, factor, offset]) =
            requests.iter().rfind(|request| request[0] == axis as i64)
        {
            stride = &stride + (Expr::int(*offset, stride.dtype()) - &stride) % *factor;
        }
        strides[axis] = stride.clone();
        stride = stride * &shape[axis];
    }
    strides
}

/// A range, whose size may be symbolic, that holds every index into `axis`, if it is not all of it.
fn covering_window(
    all: &Accesses,
    usage: &Usage,
    buffer: &Buffer,
    axis: usize,
    is_fixed: &impl Fn(&Var) -> bool,
    analyzer: &mut Analyzer,
) -> Option<Range> {
    let (mut window, whole): (Option<Range>, _) = (None, Range::up_to(buffer.shape[axis].clone()));
    for access in &usage.accesses {
        let frames = [&usage.outside[..], &access.path].concat();
        let mut moving = Vec::new();
        for frame in &frames {
            if let Frame::Loop { var, range, .. } = &all.frames[*frame]
                && !is_fixed(var)
            {
                moving.push((var.clone(), range.clone()));
            }
        }
        let mut cover = analyzer.cover(&access.indices[axis], &moving)?;
        // A guard may cut the end off.
        let offset = tirlab_arith::simplify(&(&access.indices[axis] - &cover.min));
        let last = all.within(&frames, analyzer, |analyzer| analyzer.bounds(&offset).max);
        if (0..cover.extent.as_int().unwrap_or(0)).contains(&last) {
            cover.extent = Expr::int(last + 1, cover.extent.dtype());
        }
        window = Some(all.within(&usage.outside, analyzer, |analyzer| {
            let cover = analyzer.simplify_range(&cover);
            window
                .as_ref()
                .map_or(cover.clone(), |window| analyzer.union(window, &cover))
        }));
    }
    let window = window?;
    let is_known = |end: &Expr| !end.may_trap() && end.vars().iter().all(is_fixed);
    let varies = window
        .extent
        .vars()
        .iter()
        .any(|var| is_outside(all, usage, buffer, var));
    let is_smaller = all.within(&usage.outside, analyzer, |analyzer| {
        !analyzer.can_prove(&window.extent.clone().ge(&whole.extent))
            && analyzer.can_prove(&window.extent.clone().ge(0))
    });
    if is_known(&window.min) && is_known(&window.extent) && !varies && is_smaller {
        Some(window)
    } else {
        None
    }
}

/// The part of `axis` that is touched, if it has a constant size and is less than all of it.
fn constant_window(
    all: &Accesses,
    usage: &Usage,
    axis: usize,
    extent: &Expr,
    is_fixed: &impl Fn(&Var) -> bool,
    analyzer: &mut Analyzer,
) -> Option<Range> {
    let mut start: Option<Linear> = None;
    let (mut least, mut greatest) = (i128::MAX, i128::MIN);
    for access in &usage.accesses {
        let index = &access.indices[axis];
        let (moving, mut fixed) = Linear::of(index).partition(|atom| {
            !atom.is_pure() || atom.may_trap() || !atom.vars().iter().all(is_fixed)
        });
        let shift = i128::from(std::mem::take(&mut fixed.constant));
        if *start.get_or_insert_with(|| fixed.clone()) != fixed {
            return None;
        }
        let frames = [&usage.outside[..], &access.path].concat();
        let bounds = all.within(&frames, analyzer, |analyzer| {
            let bounds = analyzer.bounds(&moving.to_expr(DType::I64));
            let size = i128::from(bounds.max).saturating_sub(bounds.min.into()) + 1;
            let is_smaller = size < extent.as_int().unwrap_or(LARGEST_SYMBOLIC_WINDOW).into();
            (is_smaller && proves_within(analyzer, index, extent)).then_some(bounds)
        })?;
        least = least.min(i128::from(bounds.min) + shift);
        greatest = greatest.max(i128::from(bounds.max) + shift);
    }
    let mut start = start?;
    start.constant = least.try_into().ok()?;
    let size = i64::from(i32::try_from(greatest - least + 1).ok()?).max(1);
    if size >= extent.as_int().unwrap_or(LARGEST_SYMBOLIC_WINDOW) {
        return None;
    }
    Some(Range {
        min: start.to_expr(DType::I64),
        extent: Expr::i64(size),
    })
}

#[derive(Default)]
struct Compactor {
    /// The new buffer, and where each dimension that shrank starts in the old one.
    compacted: Map<Buffer, (Buffer, Vec<Option<Expr>>)>,
}

impl Compactor {
    fn indices(&mut self, buffer: &Buffer, indices: &[Expr]) -> Option<(Buffer, Vec<Expr>)> {
        let (compact, origin) = self.compacted.get(buffer)?.clone();
        let shifted = indices.iter().zip(origin).map(|(index, start)| {
            let index = self.expr(index);
            let Some(start) = start else { return index };
            let dtype = if index.dtype() == DType::I32 {
                DType::I32
            } else {
                DType::I64
            };
            Linear::of(&(index.cast(DType::I64) - start)).to_expr(dtype)
        });
        Some((compact, shifted.collect()))
    }
}

impl Mutator for Compactor {
    fn expr(&mut self, expr: &Expr) -> Expr {
        match expr
            .as_load()
            .and_then(|(buffer, indices)| self.indices(buffer, indices))
        {
            Some((buffer, indices)) => Expr::spanned(
                ExprKind::Load {
                    buffer,
                    indices,
                    predicate: None,
                },
                expr.dtype(),
                expr.span(),
            ),
            None => mutate_expr_children(self, expr),
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        if let Some((buffer, indices, value)) = stmt.as_store()
            && let Some((buffer, indices)) = self.indices(buffer, indices)
        {
            return Stmt::store(&buffer, indices, self.expr(value), stmt.span());
        }
        let is_outdated = |block: &&Block| {
            let mut regions = block.reads.iter().chain(&block.writes).flatten();
            regions.any(|region| self.compacted.contains_key(&region.buffer))
        };
        match stmt.as_block().filter(is_outdated) {
            Some(block) => {
                let undeclared = Block {
                    reads: None,
                    writes: None,
                    ..block.clone()
                };
                mutate_stmt_children(self, &stmt.with_kind(StmtKind::Block(undeclared)))
            }
            None => mutate_stmt_children(self, stmt),
        }
    }

    fn define_buffer(&mut self, buffer: &Buffer, _: bool) -> Buffer {
        self.compacted
            .get(buffer)
            .map_or(buffer, |(compact, _)| compact)
            .clone()
    }
}
