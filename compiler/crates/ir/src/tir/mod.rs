//! TIR: loops, blocks and buffers. `docs/semantics.md` says what each operation computes.

mod buffer;
mod build;
mod expr;
mod fingerprint;
mod fold;
mod function;
mod intrinsic;
mod mutate;
mod stmt;
mod stream;
mod substitute;
mod walk;

pub use buffer::{Buffer, BufferDecl, BufferRegion, Range};
pub use build::Operand;
pub use expr::{BinaryOp, Callee, Expr, ExprKind, Var};
pub use fingerprint::Fingerprint;
pub use fold::apply_binary;
pub use function::{Param, PrimFunc};
pub use intrinsic::Intrinsic;
pub use mutate::{Mutator, mutate_expr_children, mutate_stmt_children};
pub use stmt::{Block, BlockIter, IterKind, Loop, LoopKind, MatchBuffer, Stmt, StmtKind};
pub use stream::Stream;
pub use substitute::Substitution;
