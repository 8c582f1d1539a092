//! TIR: loops, blocks and buffers. `docs/semantics.md` says what each operation computes.

mod buffer;
mod build;
mod expr;
mod fingerprint;
mod fold;
mod function;
mod gpu_op;
mod intrinsic;
mod memory_scope;
mod mutate;
mod reducer;
mod stmt;
mod stream;
mod substitute;
mod thread;
mod walk;

pub use buffer::{Buffer, BufferDecl, BufferRegion, Range};
pub use build::Operand;
pub use expr::{BinaryOp, Callee, Expr, ExprKind, Var};
pub use fingerprint::Fingerprint;
pub use fold::apply_binary;
pub use function::{Param, PrimFunc};
pub use gpu_op::{Barrier, GpuIntrinsic, GpuOp, Matrix, ShuffleKind, Tile};
pub use intrinsic::Intrinsic;
pub use memory_scope::{MemoryLevel, MemoryScope};
pub use mutate::{Mutator, mutate_expr_children, mutate_stmt_children};
pub use reducer::Reducer;
pub use stmt::{Block, BlockIter, IterKind, Loop, LoopKind, MatchBuffer, Stmt, StmtKind};
pub use stream::Stream;
pub use substitute::Substitution;
pub use thread::{Dimension, Thread, ThreadAxis};
