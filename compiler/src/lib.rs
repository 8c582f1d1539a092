//! tirlab reads TVMScript, Relay text and ONNX, keeps every stage of compiling them, and runs the result.
//!
//! Start at [`pipeline`], which compiles and runs. [`triage`] compares stages and programs, `measure` times and tunes,
//! and [`target`] is where a backend plugs in. `docs/embedding.md` is the guide.

#![deny(missing_docs)]
// Parts that only the command or the native runtime call are unused without them. The full build finds real dead code.
#![cfg_attr(
    not(all(feature = "cli", feature = "wasm-engine")),
    allow(dead_code, unused_imports)
)]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod exchange;
#[cfg(feature = "native")]
pub mod files;
#[cfg(feature = "native")]
pub mod measure;
pub mod pipeline;
#[cfg(feature = "native")]
mod runtime;
pub mod target;
pub mod triage;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod view;

/// The parse tree as text, and the graph and a GPU's threads as pictures.
pub mod drawing {
    pub use crate::view::{
        AccessPicture, LanePicture, RacePicture, RacingThread, ThreadPictures, WarpCost,
        WarpPicture, graph_dot, graph_svg, tree_text,
    };
}

/// Spans, diagnostics and limits.
pub mod source {
    pub use tirlab_source::{
        Cancellation, Diagnostic, DiagnosticKind, Diagnostics, Host, Position, Result, STACK_BYTES,
        SerialHost, Setting, SourceFile, Span, limits, with_deep_stack,
    };
}

/// The typed graph and TIR.
pub mod ir {
    pub use tirlab_ir::{
        Attr, Attrs, Constructor, DType, DataType, Element, Func, MetaRef, MetaTable, Module, Name,
        Scalar, Tensor, TypeCode, join, verify,
    };

    /// Graph functions: Relax, Relay and a backend's own dialect.
    pub mod graph {
        pub use tirlab_ir::graph::{
            Annotations, Arm, Atom, Binding, Body, Call, CallTir, Constant, Dims, FuncType,
            Function, Op, Param, Pattern, TensorType, Type, Value, Var,
        };
    }

    /// Printing a module as TVMScript or Relay text.
    pub mod print {
        pub use tirlab_ir::print::{Era, Filter, PrintOptions, Printed, script};
    }

    /// Kernels: loops, blocks, buffers and scalar expressions.
    pub mod tir {
        pub use tirlab_ir::tir::{
            Barrier, BinaryOp, Block, BlockIter, Buffer, BufferDecl, BufferRegion, Callee,
            Dimension, Expr, ExprKind, GpuIntrinsic, GpuOp, Intrinsic, IterKind, Loop, LoopKind,
            MatchBuffer, Matrix, MemoryLevel, MemoryScope, Mutator, Operand, Param, PrimFunc,
            Range, Reducer, ShuffleKind, Stmt, StmtKind, Thread, ThreadAxis, Tile, Var,
            mutate_expr_children, mutate_stmt_children,
        };
    }
}

/// The type inference driver, and binding a rule to a dialect.
pub mod infer {
    pub use tirlab_infer::{Answer, Application, MultiDialectRule, Node, Rule, apply, dialect_of};
}

/// The operators.
pub mod ops {
    pub use tirlab_ops::{RelaxRule, reference};
}

/// Dataflow patterns, by which a backend claims its share of a graph.
pub mod pattern {
    pub use tirlab_pattern::{
        Match, NamedPattern, Pattern, is_constant, is_op, is_tuple, is_tuple_get_item, wildcard,
    };
}

/// Schedule primitives and traces.
pub mod schedule {
    pub use tirlab_schedule::{
        BlockRef, BufferIndex, IndexMap, LoopRef, NodeRef, Schedule, Step, TensorIntrin, Trace,
        primitives,
    };
}

/// From the bytes of a file to a module.
pub mod frontend {
    pub use tirlab_frontend::{
        Candidate, ExternalData, Language, Parameter, ParameterOrigin, Prepare, Program,
        ReadOptions, Reading, ScriptStep, SyntaxNode, decode, is_database, notebook_script, read,
    };

    pub use tirlab_frontend::onnx::operator_names as onnx_operators;

    /// The TVMScript parser's dispatch tables, for adding a dialect.
    pub mod script {
        pub use tirlab_frontend::script::{
            Arguments, Dialects, FunctionHandler, Items, Node, NodeKind, Object, Operand, Operator,
            OperatorHandler, Parser, StatementHandler, Value,
        };
    }
}

/// What a pass is, and what it is told.
pub mod passes {
    pub use tirlab_ir::{Caches, Costs, Machine, VectorLanes};
    pub use tirlab_passes::tvm::passes as tvm_passes;
    pub use tirlab_passes::{Context, Fidelity, Parameter, ParameterKind, Pass, Remark, reference};
}
