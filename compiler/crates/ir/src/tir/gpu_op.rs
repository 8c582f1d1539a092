//! The operations by which a GPU's threads work together.
//!
//! A call keeps TVM's flat list of arguments, so that every traversal sees them. [`GpuOp`] names them.

use super::{Callee, Expr, ExprKind, Stmt, StmtKind, Var};
use crate::DType;
use tirlab_source::Span;

/// A function that only has a meaning inside a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "`GpuOp` describes each")]
pub enum GpuIntrinsic {
    Barrier,
    AllReduce,
    Shuffle(ShuffleKind),
    ActiveMask,
    Invariant,
    AtomicAdd,
    FillFragment,
    LoadMatrix,
    StoreMatrix,
    MultiplyMatrices,
}

/// Which lane a warp shuffle reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ShuffleKind {
    /// The lane that the operand names.
    Index,
    /// An earlier one.
    Up,
    /// A later one.
    Down,
    /// The one whose number differs in the operand's bits.
    Xor,
}

impl GpuIntrinsic {
    const ALL: [GpuIntrinsic; 13] = [
        GpuIntrinsic::Barrier,
        GpuIntrinsic::AllReduce,
        GpuIntrinsic::Shuffle(ShuffleKind::Index),
        GpuIntrinsic::Shuffle(ShuffleKind::Up),
        GpuIntrinsic::Shuffle(ShuffleKind::Down),
        GpuIntrinsic::Shuffle(ShuffleKind::Xor),
        GpuIntrinsic::ActiveMask,
        GpuIntrinsic::Invariant,
        GpuIntrinsic::AtomicAdd,
        GpuIntrinsic::FillFragment,
        GpuIntrinsic::LoadMatrix,
        GpuIntrinsic::StoreMatrix,
        GpuIntrinsic::MultiplyMatrices,
    ];

    /// The name after `T.`.
    pub fn name(self) -> &'static str {
        match self {
            GpuIntrinsic::Barrier => "tvm_storage_sync",
            GpuIntrinsic::AllReduce => "tvm_thread_allreduce",
            GpuIntrinsic::Shuffle(ShuffleKind::Index) => "tvm_warp_shuffle",
            GpuIntrinsic::Shuffle(ShuffleKind::Up) => "tvm_warp_shuffle_up",
            GpuIntrinsic::Shuffle(ShuffleKind::Down) => "tvm_warp_shuffle_down",
            GpuIntrinsic::Shuffle(ShuffleKind::Xor) => "tvm_warp_shuffle_xor",
            GpuIntrinsic::ActiveMask => "tvm_warp_activemask",
            GpuIntrinsic::Invariant => "tvm_thread_invariant",
            GpuIntrinsic::AtomicAdd => "cuda.atomic_add",
            GpuIntrinsic::FillFragment => "tvm_fill_fragment",
            GpuIntrinsic::LoadMatrix => "tvm_load_matrix_sync",
            GpuIntrinsic::StoreMatrix => "tvm_store_matrix_sync",
            GpuIntrinsic::MultiplyMatrices => "tvm_mma_sync",
        }
    }

    /// The intrinsic that TVMScript calls `name`.
    pub fn named(name: &str) -> Option<GpuIntrinsic> {
        GpuIntrinsic::ALL.into_iter().find(|it| it.name() == name)
    }

    /// A call of it, with the type that its arguments imply.
    pub fn call(self, args: Vec<Expr>) -> Expr {
        let like = |position: usize| args.get(position).map_or(DType::VOID, Expr::dtype);
        let dtype = match self {
            GpuIntrinsic::Shuffle(_) | GpuIntrinsic::AtomicAdd => like(1),
            GpuIntrinsic::Invariant => like(0),
            GpuIntrinsic::ActiveMask => DType::U32,
            _ => DType::I32,
        };
        let callee = Callee::Gpu(self);
        Expr::new(ExprKind::Call { callee, args }, dtype)
    }
}

/// Whose accesses to memory a barrier puts in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    /// Those of a block, all of whose threads must reach it.
    Block,
    /// Those of the lanes of one warp that reach it.
    Warp,
    /// Those of a block, however few of its threads reach it. It stands where a program leaves a barrier implied.
    Implied,
}

impl Barrier {
    /// The statement that waits at it.
    pub fn stmt(self, span: Span) -> Stmt {
        let scope = match self {
            Barrier::Block => "shared",
            Barrier::Warp => "warp",
            Barrier::Implied => "implied",
        };
        let call = GpuIntrinsic::Barrier.call(vec![Expr::string(scope)]);
        Stmt::new(StmtKind::Evaluate(call), span)
    }
}

/// One tile of a wmma fragment.
#[derive(Clone, Copy, Debug)]
pub struct Tile<'a> {
    /// The fragment's pointer.
    pub fragment: &'a Var,
    /// The tile's number in it.
    pub index: &'a Expr,
}

/// A matrix in ordinary memory.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    /// Points at its first element.
    pub address: &'a Expr,
    /// The elements from one row to the next, or from one column to the next.
    pub stride: &'a Expr,
    /// Whether the elements of a row are adjacent.
    pub is_row_major: bool,
}

/// A call of a [`GpuIntrinsic`], with its arguments named. A `shape` is the `[m, n, k]` of a product of tiles.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum GpuOp<'a> {
    /// Waits for other threads.
    Barrier(Barrier),
    /// Combines the `values` of the threads that differ only in `threads` and pass `predicate`.
    /// Each thread gets the result in `destinations`, which are loads that are not read.
    AllReduce {
        values: &'a [Expr],
        predicate: &'a Expr,
        destinations: &'a [Expr],
        threads: &'a [Expr],
    },
    /// The `value` of another lane, within a segment of `width` lanes.
    Shuffle {
        kind: ShuffleKind,
        mask: &'a Expr,
        value: &'a Expr,
        operand: &'a Expr,
        width: &'a Expr,
    },
    /// One bit for each lane of the warp that runs it.
    ActiveMask,
    /// Its operand, with the promise that every thread has the same.
    Invariant(&'a Expr),
    /// Adds `value` to the element at `address` in one step, and gives what that held.
    AtomicAdd { address: &'a Expr, value: &'a Expr },
    /// Sets every element of `tile` to `value`.
    FillFragment {
        tile: Tile<'a>,
        shape: [i64; 3],
        value: &'a Expr,
    },
    /// Copies `matrix` into `tile`.
    LoadMatrix {
        tile: Tile<'a>,
        shape: [i64; 3],
        matrix: Matrix<'a>,
    },
    /// Copies `tile` into `matrix`.
    StoreMatrix {
        tile: Tile<'a>,
        shape: [i64; 3],
        matrix: Matrix<'a>,
    },
    /// `d = a · b + c`, for the tiles `[d, a, b, c]`.
    MultiplyMatrices([Tile<'a>; 4]),
}

impl<'a> GpuOp<'a> {
    /// `None` if `args` are not those that `intrinsic` takes.
    pub fn parse(intrinsic: GpuIntrinsic, args: &'a [Expr]) -> Option<GpuOp<'a>> {
        Some(match (intrinsic, args) {
            (GpuIntrinsic::Barrier, [scope, ..]) => GpuOp::Barrier(match text(scope)? {
                "shared" | "shared.dyn" => Barrier::Block,
                "warp" => Barrier::Warp,
                "implied" => Barrier::Implied,
                _ => return None,
            }),
            (GpuIntrinsic::AllReduce, [count, rest @ ..]) => all_reduce(count, rest)?,
            (GpuIntrinsic::Shuffle(kind), [mask, value, operand, width, warp_size])
                if is_integer(operand)
                    && is_integer(width)
                    && warp_size.is_int(super::Thread::WARP_SIZE) =>
            {
                GpuOp::Shuffle {
                    kind,
                    mask,
                    value,
                    operand,
                    width,
                }
            }
            (GpuIntrinsic::ActiveMask, []) => GpuOp::ActiveMask,
            (GpuIntrinsic::Invariant, [value]) => GpuOp::Invariant(value),
            (GpuIntrinsic::AtomicAdd, [address, value]) if address.dtype().is_handle() => {
                GpuOp::AtomicAdd { address, value }
            }
            (GpuIntrinsic::FillFragment, [fragment, m, n, k, index, value]) => {
                GpuOp::FillFragment {
                    tile: tile(fragment, index)?,
                    shape: shape([m, n, k])?,
                    value,
                }
            }
            (GpuIntrinsic::LoadMatrix, [fragment, m, n, k, index, address, stride, layout]) => {
                GpuOp::LoadMatrix {
                    tile: tile(fragment, index)?,
                    shape: shape([m, n, k])?,
                    matrix: matrix(address, stride, layout)?,
                }
            }
            (GpuIntrinsic::StoreMatrix, [fragment, m, n, k, index, address, stride, layout]) => {
                GpuOp::StoreMatrix {
                    tile: tile(fragment, index)?,
                    shape: shape([m, n, k])?,
                    matrix: matrix(address, stride, layout)?,
                }
            }
            (GpuIntrinsic::MultiplyMatrices, [d, di, a, ai, b, bi, c, ci]) => {
                GpuOp::MultiplyMatrices([tile(d, di)?, tile(a, ai)?, tile(b, bi)?, tile(c, ci)?])
            }
            _ => return None,
        })
    }

    /// Whether it is a wmma operation.
    pub fn is_wmma(self) -> bool {
        matches!(
            self,
            GpuOp::FillFragment { .. }
                | GpuOp::LoadMatrix { .. }
                | GpuOp::StoreMatrix { .. }
                | GpuOp::MultiplyMatrices(_)
        )
    }
}

fn text(expr: &Expr) -> Option<&str> {
    match expr.kind() {
        ExprKind::Str(text) => Some(text),
        _ => None,
    }
}

fn is_integer(expr: &Expr) -> bool {
    expr.dtype().is_integer() && !expr.dtype().is_vector()
}

fn all_reduce<'a>(count: &Expr, rest: &'a [Expr]) -> Option<GpuOp<'a>> {
    let count = usize::try_from(count.as_int()?).ok()?;
    let (values, rest) = rest.split_at_checked(count)?;
    let (predicate, rest) = rest.split_first()?;
    let (destinations, threads) = rest.split_at_checked(count)?;
    let receives = |(destination, value): (&Expr, &Expr)| {
        destination.as_load().is_some() && destination.dtype() == value.dtype()
    };
    let is_sound =
        predicate.dtype() == DType::BOOL && destinations.iter().zip(values).all(receives);
    is_sound.then_some(GpuOp::AllReduce {
        values,
        predicate,
        destinations,
        threads,
    })
}

fn tile<'a>(fragment: &'a Expr, index: &'a Expr) -> Option<Tile<'a>> {
    let fragment = fragment.as_var().filter(|var| var.dtype().is_handle())?;
    is_integer(index).then_some(Tile { fragment, index })
}

fn shape(sizes: [&Expr; 3]) -> Option<[i64; 3]> {
    /// No GPU has a tile with a longer side.
    const LONGEST_SIDE: i64 = 256;
    let [m, n, k] = sizes.map(|size| size.as_int().filter(|it| (1..=LONGEST_SIDE).contains(it)));
    Some([m?, n?, k?])
}

fn matrix<'a>(address: &'a Expr, stride: &'a Expr, layout: &Expr) -> Option<Matrix<'a>> {
    let is_row_major = match text(layout)? {
        "row_major" => true,
        "col_major" => false,
        _ => return None,
    };
    (address.dtype().is_handle() && is_integer(stride)).then_some(Matrix {
        address,
        stride,
        is_row_major,
    })
}

impl Expr {
    /// The operation, if it calls a [`GpuIntrinsic`].
    pub fn as_gpu_op(&self) -> Option<GpuOp<'_>> {
        match self.kind() {
            ExprKind::Call {
                callee: Callee::Gpu(intrinsic),
                args,
            } => GpuOp::parse(*intrinsic, args),
            _ => None,
        }
    }

    /// The pointer, the type of an element and the offset in such elements, if it is a `T.tvm_access_ptr`.
    pub fn as_access_pointer(&self) -> Option<(&Var, DType, &Expr)> {
        match self.kind() {
            ExprKind::Call {
                callee: Callee::Opaque { name, .. },
                args,
            } if &**name == "tvm_access_ptr" => match &args[..] {
                [element, data, offset, ..] if is_integer(offset) => {
                    Some((data.as_var()?, element.dtype(), offset))
                }
                _ => None,
            },
            _ => None,
        }
    }
}

impl Stmt {
    /// The operation, if the statement does nothing but call a [`GpuIntrinsic`].
    pub fn as_gpu_op(&self) -> Option<GpuOp<'_>> {
        match self.kind() {
            StmtKind::Evaluate(call) => call.as_gpu_op(),
            _ => None,
        }
    }

    /// The barrier, if it is one.
    pub fn as_barrier(&self) -> Option<Barrier> {
        match self.as_gpu_op()? {
            GpuOp::Barrier(barrier) => Some(barrier),
            _ => None,
        }
    }

    /// Whether it holds a loop over a GPU's index.
    pub fn has_threads(&self) -> bool {
        self.any(&mut |stmt| stmt.as_loop().is_some_and(|it| it.kind.axis().is_some()))
    }
}
