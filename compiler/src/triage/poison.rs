//! Compiled code reads memory that was never written as zeros, which would hide a dropped initial value.
//! Such memory is therefore filled with values that spoil a maximum, a minimum and a sum alike.

use tirlab_interp::{Argument, Written};
use tirlab_ir::tir::{BinaryOp, Block, Buffer, Expr, PrimFunc, Stmt, StmtKind, Var};
use tirlab_ir::{DType, Scalar, Set, Tensor};
use tirlab_source::{Result, Span};

/// Inside a loop, only a buffer of up to this many elements is filled. One that has not been compacted yet has its
/// full shape there, and filling it in every iteration would cost more than the kernel.
const ELEMENTS_IN_A_LOOP: i64 = 1_024;

/// The argument's values, with poison where it holds none.
pub(super) fn argument(argument: &Argument) -> Result<Tensor> {
    let tensor = &argument.tensor;
    if argument.written == Written::All {
        return Ok(tensor.clone());
    }
    let poison = values(tensor.dtype());
    Tensor::from_fn(
        tensor.dtype(),
        tensor.shape().to_vec(),
        |index| match tensor.get(index) {
            Some(value) if argument.holds(index) => value,
            _ => poison[index % poison.len()],
        },
    )
}

/// Whether an element holds what [`argument`] puts there.
pub(super) fn is_at(tensor: &Tensor, index: usize) -> bool {
    let poison = values(tensor.dtype());
    match (tensor.get(index), poison[index % poison.len()]) {
        (Some(Scalar::Float(found)), Scalar::Float(poison)) if poison.is_nan() => found.is_nan(),
        (found, poison) => found == Some(poison),
    }
}

fn values(dtype: DType) -> [Scalar; 3] {
    match dtype.integer_range() {
        Some((least, greatest)) => [greatest, least, greatest / 3].map(|n| Scalar::Int(n as i64)),
        None => [f64::INFINITY, f64::NEG_INFINITY, f64::NAN].map(Scalar::Float),
    }
}

/// The kernel, with each of its temporaries filled where it is allocated.
pub(super) fn temporaries(kernel: &PrimFunc) -> PrimFunc {
    let mut outside_loops = Set::default();
    collect_outside_loops(&kernel.body, &mut outside_loops);
    let fill_if_cheap = |buffer: &Buffer| {
        let count = Expr::product(buffer.shape.iter().cloned()).as_int();
        let is_small = count.is_some_and(|count| count <= ELEMENTS_IN_A_LOOP);
        if buffer.dtype.is_number() && (is_small || outside_loops.contains(buffer)) {
            fill(buffer)
        } else {
            Stmt::nop()
        }
    };
    kernel.with_body(kernel.body.rewrite(|stmt| match stmt.kind() {
        StmtKind::Allocate { buffer, .. } => Some(Stmt::seq([stmt.clone(), fill_if_cheap(buffer)])),
        // An `init` runs before the body, so a fill there would undo it.
        StmtKind::Block(block) if block.init.is_none() && !block.allocs.is_empty() => {
            let fills = block.allocs.iter().map(fill_if_cheap);
            Some(stmt.with_kind(StmtKind::Block(Block {
                body: Stmt::seq(fills.chain([block.body.clone()])),
                ..block.clone()
            })))
        }
        _ => None,
    }))
}

fn collect_outside_loops(stmt: &Stmt, buffers: &mut Set<Buffer>) {
    match stmt.kind() {
        StmtKind::For(_) | StmtKind::While { .. } => return,
        StmtKind::Allocate { buffer, .. } => buffers.extend([buffer.clone()]),
        StmtKind::Block(block) => buffers.extend(block.allocs.iter().cloned()),
        _ => {}
    }
    stmt.for_each_child(|child| collect_outside_loops(child, buffers));
}

/// Stores the type's highest and lowest values in turn.
fn fill(buffer: &Buffer) -> Stmt {
    let index = |extent: &Expr| Var::new("poison", extent.dtype());
    let vars: Vec<Var> = buffer.shape.iter().map(index).collect();
    let indices: Vec<Expr> = vars.iter().map(Var::expr).collect();
    let sum = indices.iter().fold(Expr::i64(0), |sum, index| {
        Expr::binary(BinaryOp::Add, sum, index.clone().cast(DType::I64))
    });
    let parity = Expr::binary(BinaryOp::BitAnd, sum, Expr::i64(1));
    let is_even = Expr::binary(BinaryOp::Eq, parity, Expr::i64(0));
    let dtype = buffer.dtype.element();
    let value = Expr::select(is_even, Expr::highest(dtype), Expr::lowest(dtype));
    let value = value.broadcast(buffer.dtype.lanes);
    let mut nest = Stmt::store(buffer, indices, value, Span::NONE);
    for (var, extent) in vars.into_iter().zip(&buffer.shape).rev() {
        nest = Stmt::serial(var, extent.clone(), nest, Span::NONE);
    }
    nest
}
