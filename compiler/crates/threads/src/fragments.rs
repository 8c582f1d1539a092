//! Replaces wmma operations with loops, in which the lanes of a warp take turns at the elements of a tile.
//!
//! A fragment becomes its tiles laid end to end, each in row-major order.

use tirlab_ir::tir::{
    Barrier, Buffer, Expr, GpuIntrinsic, GpuOp, Intrinsic, Matrix, MemoryScope, Stmt, StmtKind,
    Thread, Tile, Var,
};
use tirlab_ir::{DType, Map, Set};
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

use crate::launch::Launch;
use crate::rewrite::{first, map_children, register};
use crate::storage::Storage;
use crate::varying::Varying;

impl Launch {
    /// The same launch, without blocks, and with plain loads and stores in place of its wmma operations.
    pub fn without_wmma(self, host: &Storage) -> Result<Launch> {
        let launch = self.without_blocks();
        if !launch
            .body
            .any(&mut |stmt| stmt.as_gpu_op().is_some_and(GpuOp::is_wmma))
        {
            return Ok(launch);
        }
        let lanes = launch.lanes_of_fragments();
        if launch
            .thread_count()
            .as_int()
            .is_none_or(|count| count % lanes != 0)
        {
            let count = launch.thread_count();
            bail!(
                launch.span,
                "wmma operations need whole warps, but a block has {count} threads"
            );
        }
        let rows_are_warps = |row: i64| row % Thread::WARP_SIZE == 0;
        let within_warp = match launch.fastest_axis() {
            Some(axis) if axis.extent.as_int().is_some_and(rows_are_warps) => {
                vec![axis.var.clone()]
            }
            Some(_) => launch.thread_vars(),
            None => Vec::new(),
        };
        let lowerer = Lowerer {
            storage: host.with(&launch.body),
            shapes: shapes(&launch.body)?,
            varying: Varying::of(&launch.body, within_warp),
            lane: launch.thread_number() % lanes,
            lanes,
        };
        let body = lowerer.stmt(&launch.body, false)?;
        Ok(launch.with_body(body))
    }
}

/// The `[m, n, k]` of each fragment, which only the operations that fill, load or store it state.
fn shapes(body: &Stmt) -> Result<Map<Var, [i64; 3]>> {
    let (mut stated, mut indexed) = (Vec::new(), Set::default());
    body.walk_exprs(&mut |expr| indexed.extend(expr.as_load().map(|(buffer, _)| &buffer.data)));
    body.walk(&mut |stmt| {
        indexed.extend(stmt.as_store().map(|(buffer, ..)| &buffer.data));
        if let Some(
            GpuOp::FillFragment { tile, shape, .. }
            | GpuOp::LoadMatrix { tile, shape, .. }
            | GpuOp::StoreMatrix { tile, shape, .. },
        ) = stmt.as_gpu_op()
        {
            stated.push((tile.fragment, shape, stmt.span()));
        }
    });
    let mut shapes = Map::default();
    for (fragment, shape, span) in stated {
        let name = fragment.name();
        if indexed.contains(fragment) {
            unsupported!(
                span,
                "using the fragment `{name}` both by index and in wmma operations"
            );
        }
        if *shapes.entry(fragment.clone()).or_insert(shape) != shape {
            bail!(
                span,
                "the fragment `{name}` is used with two shapes of tile"
            );
        }
    }
    Ok(shapes)
}

/// A tile or a matrix, in a flat view of its memory.
struct Grid {
    view: Buffer,
    start: Expr,
    /// The elements from one row to the next, and from one column to the next.
    steps: [Expr; 2],
}

impl Grid {
    fn indices(&self, row: &Expr, column: &Expr) -> Vec<Expr> {
        vec![&self.start + row * &self.steps[0] + column * &self.steps[1]]
    }

    fn at(&self, row: &Expr, column: &Expr, span: Span) -> Expr {
        self.view.at(self.indices(row, column)).at(span)
    }

    fn set(&self, row: &Expr, column: &Expr, value: Expr, span: Span) -> Stmt {
        Stmt::store(&self.view, self.indices(row, column), value, span)
    }
}

struct Lowerer {
    storage: Storage,
    shapes: Map<Var, [i64; 3]>,
    /// What may differ among the lanes of one warp.
    varying: Varying,
    lane: Expr,
    lanes: i64,
}

impl Lowerer {
    fn stmt(&self, stmt: &Stmt, is_divergent: bool) -> Result<Stmt> {
        let Some(op) = stmt.as_gpu_op().filter(|op| op.is_wmma()) else {
            let is_divergent = is_divergent || self.varying.decides(stmt);
            return map_children(stmt, |child| self.stmt(child, is_divergent));
        };
        let span = stmt.span();
        let (grids, work) = self
            .operation(op, span)
            .map_err(|error| error.or_at(span))?;
        let mut items = Vec::new();
        if is_divergent && self.lanes > 1 {
            let is_whole = GpuIntrinsic::ActiveMask.call(Vec::new()).equals(-1);
            items.push(Stmt::assert(
                is_whole,
                "only some lanes of a warp reach this wmma operation",
                span,
            ));
        }
        items.extend(
            grids
                .into_iter()
                .map(|grid| Stmt::new(StmtKind::Declare(grid.view), span)),
        );
        items.push(work);
        Ok(Stmt::seq(items))
    }

    fn operation(&self, op: GpuOp, span: Span) -> Result<(Vec<Grid>, Stmt)> {
        match op {
            GpuOp::FillFragment { tile, value, .. } => {
                let (tile, size) = self.tile(tile)?;
                let work = self.each(size, span, |i, j| tile.set(i, j, value.clone(), span));
                Ok((vec![tile], work))
            }
            GpuOp::LoadMatrix { tile, matrix, .. } => {
                let ((tile, size), matrix) = (self.tile(tile)?, self.matrix(matrix)?);
                let work = self.each(size, span, |i, j| {
                    tile.set(i, j, matrix.at(i, j, span), span)
                });
                Ok((vec![tile, matrix], work))
            }
            GpuOp::StoreMatrix { tile, matrix, .. } => {
                let ((tile, size), matrix) = (self.tile(tile)?, self.matrix(matrix)?);
                let work = self.each(size, span, |i, j| {
                    matrix.set(i, j, tile.at(i, j, span), span)
                });
                Ok((vec![tile, matrix], work))
            }
            GpuOp::MultiplyMatrices(tiles) => self.product(tiles, span),
            _ => Err(Diagnostic::bug(span, "this is no wmma operation")),
        }
    }

    fn product(&self, [d, a, b, c]: [Tile; 4], span: Span) -> Result<(Vec<Grid>, Stmt)> {
        let ((d, size), (c, added)) = (self.tile(d)?, self.tile(c)?);
        let ((a, [rows, depth]), (b, [inner, columns])) = (self.tile(a)?, self.tile(b)?);
        if size != [rows, columns] || size != added || depth != inner {
            bail!(span, "the shapes of these tiles do not fit a product");
        }
        // Tensor cores multiply exactly and add in at least single precision.
        let dtype = d.view.dtype;
        let sum = register(
            "sum",
            if dtype.is_float() && dtype.bits < 32 {
                DType::F32
            } else {
                dtype
            },
        );
        let work = self.each(size, span, |i, j| {
            let k = Var::new("k", DType::I32);
            let term =
                a.at(i, &k.expr(), span).cast(sum.dtype) * b.at(&k.expr(), j, span).cast(sum.dtype);
            let step = Stmt::store(&sum, first(), sum.at(first()) + term, span);
            Stmt::seq([
                Stmt::allocate(sum.clone(), span),
                Stmt::store(&sum, first(), c.at(i, j, span), span),
                Stmt::serial(k, Expr::i64(depth), step, span),
                d.set(i, j, sum.at(first()), span),
            ])
        });
        // Each lane reads what the others have loaded, and they may go on to load more.
        let wait = Barrier::Warp.stmt(span);
        Ok((vec![d, a, b, c], Stmt::seq([wait.clone(), work, wait])))
    }

    /// Runs `body` for each row and column. An element falls to the same lane in every operation.
    fn each(
        &self,
        [rows, columns]: [i64; 2],
        span: Span,
        body: impl FnOnce(&Expr, &Expr) -> Stmt,
    ) -> Stmt {
        let (turn, count) = (Var::new("turn", DType::I32), rows * columns);
        let (row, column) = (Var::new("row", DType::I32), Var::new("column", DType::I32));
        let element = turn.expr() * self.lanes + &self.lane;
        let mut work = Stmt::seq([
            Stmt::bind(row.clone(), &element / columns, span),
            Stmt::bind(column.clone(), &element % columns, span),
            body(&row.expr(), &column.expr()),
        ]);
        if count % self.lanes != 0 {
            work = Stmt::guarded(element.lt(count), work, span);
        }
        Stmt::serial(turn, Expr::i64(count).ceil_div(self.lanes), work, span)
    }

    /// The tile, with its rows and columns.
    fn tile(&self, tile: Tile) -> Result<(Grid, [i64; 2])> {
        let owner = self.storage.owner(tile.fragment)?;
        let Some([m, n, k]) = self.shapes.get(tile.fragment).copied() else {
            bail!(
                Span::NONE,
                "nothing fills or loads the fragment `{}`",
                owner.name
            );
        };
        let [rows, columns] = match &owner.scope {
            MemoryScope::MatrixA => [m, k],
            MemoryScope::MatrixB => [k, n],
            MemoryScope::Accumulator => [m, n],
            other => bail!(
                Span::NONE,
                "`{}` is in {other} memory, and so is no wmma fragment",
                owner.name
            ),
        };
        let grid = Grid {
            view: self
                .storage
                .flat_view(tile.fragment, owner.dtype.element())?,
            start: tile.index * (rows * columns),
            steps: [Expr::i32(columns as i32), Expr::i32(1)],
        };
        Ok((grid, [rows, columns]))
    }

    fn matrix(&self, matrix: Matrix) -> Result<Grid> {
        let (data, dtype, offset) = match (
            matrix.address.as_access_pointer(),
            matrix.address.as_intrinsic(),
        ) {
            (Some((data, dtype, offset)), _) => (data, dtype, offset.clone()),
            (_, Some((Intrinsic::AddressOf, [element])))
                if let Some((buffer, indices)) = element.as_load() =>
            {
                let start = buffer.elem_offset.clone().unwrap_or(Expr::i32(0));
                let steps = indices.iter().zip(buffer.effective_strides());
                (
                    &buffer.data,
                    buffer.dtype,
                    steps.fold(start, |sum, (index, stride)| sum + index * stride),
                )
            }
            _ => unsupported!(
                Span::NONE,
                "using {} as the address of a matrix",
                matrix.address
            ),
        };
        let mut steps = [matrix.stride.clone(), Expr::i32(1)];
        if !matrix.is_row_major {
            steps.reverse();
        }
        Ok(Grid {
            view: self.storage.flat_view(data, dtype.element())?,
            start: offset * i64::from(dtype.lanes),
            steps,
        })
    }
}
