//! One launch: its axes, and the code that each of its threads runs.

use tirlab_ir::tir::{
    Dimension, Expr, Loop, LoopKind, MemoryLevel, Mutator, Stmt, StmtKind, Substitution, Thread,
    ThreadAxis, Var,
};
use tirlab_ir::{DType, Set};
use tirlab_source::{Diagnostic, Result, Span, unsupported};

use crate::rewrite::map_children;

/// One index of a launch.
#[derive(Clone, Debug)]
pub struct Axis {
    /// Which it is.
    pub axis: ThreadAxis,
    /// Its value, from zero.
    pub var: Var,
    /// The number of its values.
    pub extent: Expr,
    /// The first loop that is bound to it.
    pub span: Span,
}

impl Axis {
    /// A `threadIdx.x` of one thread.
    pub fn single(span: Span) -> Axis {
        Axis {
            axis: ThreadAxis::Thread(Dimension::X),
            var: Var::new("tx", DType::I32),
            extent: Expr::i32(1),
            span,
        }
    }

    /// Whether it has one value.
    pub fn is_unit(&self) -> bool {
        self.extent.is_int(1)
    }

    /// A loop of this kind over its values.
    pub(crate) fn around(&self, kind: LoopKind, body: Stmt) -> Stmt {
        let serial = Loop::new(self.var.clone(), self.extent.clone(), body);
        Stmt::new(StmtKind::For(Loop { kind, ..serial }), self.span)
    }
}

/// An outermost loop over a GPU's index, with all such loops inside it made one for each axis.
#[derive(Clone, Debug)]
pub struct Launch {
    /// Blocks, then virtual threads, then threads; of each, the slowest first.
    pub axes: Vec<Axis>,
    /// Whether its barriers are written out.
    pub is_launched: bool,
    /// What every thread runs.
    pub body: Stmt,
    /// The outermost loop.
    pub span: Span,
}

/// Whether `stmt` is a loop over a GPU's index.
pub fn is_launch(stmt: &Stmt) -> bool {
    thread_loop(stmt).is_some()
}

pub(crate) fn thread_loop(stmt: &Stmt) -> Option<(&Thread, &Loop)> {
    let found = stmt.as_loop()?;
    match &found.kind {
        LoopKind::Thread(thread) => Some((thread, found)),
        _ => None,
    }
}

/// Visits the statements that the host runs, parents first. Those include each launch, but nothing inside one.
pub fn walk_host<'a>(stmt: &'a Stmt, visit: &mut impl FnMut(&'a Stmt)) {
    visit(stmt);
    if !is_launch(stmt) {
        stmt.for_each_child(|child| walk_host(child, visit));
    }
}

/// Replaces each outermost loop over a GPU's index.
pub fn replace_launches(
    body: &Stmt,
    mut replace: impl FnMut(&Stmt) -> Result<Stmt>,
) -> Result<Stmt> {
    fn visit(stmt: &Stmt, replace: &mut dyn FnMut(&Stmt) -> Result<Stmt>) -> Result<Stmt> {
        if is_launch(stmt) {
            return replace(stmt).map_err(|error| error.or_at(stmt.span()));
        }
        map_children(stmt, |child| visit(child, replace))
    }
    visit(body, &mut replace)
}

/// Rewrites each launch. One that is left as it was keeps its identity.
pub fn map_launches(
    body: &Stmt,
    mut rewrite: impl FnMut(Launch) -> Result<Launch>,
) -> Result<Stmt> {
    replace_launches(body, |stmt| {
        let launch = rewrite(Launch::of(stmt)?)?;
        Ok(if launch.is_spelt_by(stmt) {
            stmt.clone()
        } else {
            launch.to_stmt()
        })
    })
}

/// The row-major number of a point among `axes`, and the count of such points, as int32.
pub fn numbering<'a>(axes: impl IntoIterator<Item = &'a Axis>) -> (Expr, Expr) {
    let (mut number, mut count) = (Expr::i32(0), Expr::i32(1));
    for axis in axes.into_iter().filter(|axis| !axis.is_unit()) {
        let extent = axis.extent.clone().cast(DType::I32);
        number = number * &extent + axis.var.expr().cast(DType::I32);
        count = count * extent;
    }
    (number, count)
}

impl Launch {
    /// Reads the launch whose outermost loop is `stmt`.
    pub fn of(stmt: &Stmt) -> Result<Launch> {
        let mut loops = Vec::new();
        stmt.walk(&mut |inner| loops.extend(thread_loop(inner).map(|found| (found, inner.span()))));
        let inner_vars = defined_vars(stmt);
        let (mut axes, mut values) = (Vec::<Axis>::new(), Substitution::default());
        let mut is_launched = !stmt.any(&mut |inner| inner.as_block().is_some());
        for ((thread, found), span) in loops {
            check_loop(thread, found, span, &inner_vars)?;
            is_launched &= thread.is_launched && !matches!(thread.axis, ThreadAxis::Virtual(_));
            let is_same = |known: &&Axis| known.axis == thread.axis;
            let is_unnamed = thread.axis == ThreadAxis::Virtual(None);
            let known = if is_unnamed {
                None
            } else {
                axes.iter().find(is_same)
            };
            let index = match known {
                Some(known) => {
                    check_extent(known, found, span)?;
                    known.var.clone()
                }
                None => axes.push_mut(new_axis(thread, found, span)).var.clone(),
            };
            if index != found.var {
                values.set_var(&found.var, &found.min + index.expr());
            }
        }
        axes.sort_by_key(|axis| nesting_order(&axis.axis));
        let bare = stmt.rewrite(|inner| Some(thread_loop(inner)?.1.body.clone()));
        Ok(Launch {
            axes,
            is_launched,
            body: values.stmt(&bare),
            span: stmt.span(),
        })
    }

    /// One loop for each axis, around the body.
    pub fn to_stmt(&self) -> Stmt {
        let axes = self.axes.iter().rev();
        axes.fold(self.body.clone(), |body, axis| {
            axis.around(self.kind_of(axis), body)
        })
    }

    fn kind_of(&self, axis: &Axis) -> LoopKind {
        LoopKind::Thread(Thread {
            axis: axis.axis.clone(),
            is_launched: self.is_launched,
        })
    }

    fn is_spelt_by(&self, stmt: &Stmt) -> bool {
        let innermost = self.axes.iter().try_fold(stmt, |outer, axis| {
            let found = outer.as_loop()?;
            (found.var == axis.var && found.kind == self.kind_of(axis)).then_some(&found.body)
        });
        innermost.is_some_and(|body| body.same(&self.body))
    }

    /// The same launch with another body.
    pub fn with_body(self, body: Stmt) -> Launch {
        Launch { body, ..self }
    }

    /// The axes of the grid, slowest first.
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = &Axis> {
        let axes = self.axes.iter();
        axes.filter(|axis| matches!(axis.axis, ThreadAxis::Block(_)))
    }

    /// The axes of a block, slowest first.
    pub fn threads(&self) -> impl DoubleEndedIterator<Item = &Axis> {
        let axes = self.axes.iter();
        axes.filter(|axis| matches!(axis.axis, ThreadAxis::Thread(_)))
    }

    /// The indices that differ among the threads of a block.
    pub fn thread_vars(&self) -> Vec<Var> {
        let axes = self.threads().filter(|axis| !axis.is_unit());
        axes.map(|axis| axis.var.clone()).collect()
    }

    /// The index along `axis`, if the launch has it.
    pub fn axis(&self, axis: &ThreadAxis) -> Option<&Axis> {
        self.axes.iter().find(|known| known.axis == *axis)
    }

    /// The thread's number in its block, as an int32.
    pub fn thread_number(&self) -> Expr {
        numbering(self.threads()).0
    }

    /// The threads of a block, as an int32.
    pub fn thread_count(&self) -> Expr {
        numbering(self.threads()).1
    }

    /// `threadIdx.x`, if the launch has it.
    pub(crate) fn fastest_axis(&self) -> Option<&Axis> {
        self.axis(&ThreadAxis::Thread(Dimension::X))
    }
}

fn nesting_order(axis: &ThreadAxis) -> impl Ord + use<> {
    match axis {
        ThreadAxis::Block(dimension) => (0, std::cmp::Reverse(Some(*dimension))),
        ThreadAxis::Virtual(dimension) => (1, std::cmp::Reverse(*dimension)),
        ThreadAxis::Thread(dimension) => (2, std::cmp::Reverse(Some(*dimension))),
        ThreadAxis::Other(_) => (3, std::cmp::Reverse(None)),
    }
}

/// The first loop over an axis lends it its variable, so that the user's name for it stays.
fn new_axis(thread: &Thread, found: &Loop, span: Span) -> Axis {
    let var = if found.min.is_int(0) {
        found.var.clone()
    } else {
        found.var.fresh(found.var.name().clone())
    };
    Axis {
        axis: thread.axis.clone(),
        extent: found.extent.clone().cast(var.dtype()),
        var,
        span,
    }
}

/// The variables that `stmt` gives a value, and the pointers of the buffers that it allocates.
pub(crate) fn defined_vars(stmt: &Stmt) -> Set<Var> {
    let mut vars = Set::default();
    stmt.walk(&mut |inner| match inner.kind() {
        StmtKind::For(Loop { var, .. }) | StmtKind::Bind { var, .. } => {
            _ = vars.insert(var.clone())
        }
        StmtKind::Allocate { buffer, .. } => _ = vars.insert(buffer.data.clone()),
        StmtKind::Block(block) => {
            vars.extend(block.iters.iter().map(|iter| iter.var.clone()));
            vars.extend(block.allocs.iter().map(|buffer| buffer.data.clone()));
        }
        _ => {}
    });
    vars
}

fn check_loop(thread: &Thread, found: &Loop, span: Span, inner_vars: &Set<Var>) -> Result<()> {
    let axis = &thread.axis;
    if let ThreadAxis::Other(_) = axis {
        unsupported!(span, "running a loop that is bound to `{axis}`");
    }
    let is_inner = &mut |part: &Expr| {
        let pointer = part.as_load().map(|(buffer, _)| &buffer.data);
        part.as_var()
            .or(pointer)
            .is_some_and(|var| inner_vars.contains(var))
    };
    if found.extent.any(is_inner) {
        unsupported!(
            span,
            "an extent for `{axis}` that is computed inside the launch"
        );
    }
    if thread.is_launched && matches!(axis, ThreadAxis::Virtual(_)) && !found.extent.is_int(1) {
        check_virtual_locals(found)?;
    }
    Ok(())
}

/// Each virtual thread is given its own local buffers, but a lowered program means that only of those inside its loop.
fn check_virtual_locals(found: &Loop) -> Result<()> {
    let (own, mut outcome) = (defined_vars(&found.body), Ok(()));
    found.body.walk(&mut |stmt| {
        if let StmtKind::Store { buffer, .. } = stmt.kind()
            && buffer.scope.level() == Some(MemoryLevel::Thread)
            && !own.contains(&buffer.data)
        {
            let what = format!(
                "sharing the local buffer `{}` among virtual threads",
                buffer.name
            );
            outcome = Err(Diagnostic::unsupported(stmt.span(), what));
        }
    });
    outcome
}

fn check_extent(known: &Axis, found: &Loop, span: Span) -> Result<()> {
    let extent = found.extent.clone().cast(known.extent.dtype());
    if tirlab_arith::equal(&known.extent, &extent) {
        return Ok(());
    }
    let wide = |extent: &Expr| {
        extent
            .as_int()
            .map_or(extent.to_string(), |it| it.to_string())
    };
    let (first, second) = (wide(&known.extent), wide(&extent));
    let message = format!(
        "the loops bound to `{}` must have one extent, but have {first} and {second}",
        known.axis
    );
    Err(Diagnostic::invalid(span, message)
        .with_label(known.span, format!("{first} here"))
        .with_help("within one launch they are one index: split this loop by the other's extent"))
}
