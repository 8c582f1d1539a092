//! TVM's tensor intrinsics for wmma, which a trace names without defining them.

use tirlab_ir::DType;
use tirlab_ir::tir::{
    Block, BlockIter, Buffer, BufferDecl, Callee, Expr, ExprKind, GpuIntrinsic, IterKind,
    MemoryScope, Param, PrimFunc, Range, Stmt, StmtKind, Var,
};
use tirlab_source::Span;

use super::TensorIntrin;

/// Every side of a tile, in all the intrinsics here.
const SIDE: i32 = 16;

impl TensorIntrin {
    /// The intrinsic that TVM registers as `name`, such as `wmma_load_16x16x16_f16_b_trans_shared_dyn`.
    pub fn wmma(name: &str) -> Option<TensorIntrin> {
        let words: Vec<&str> = name.strip_prefix("wmma_")?.split('_').collect();
        let [operation, "16x16x16", types, rest @ ..] = &words[..] else {
            return None;
        };
        let (description, implementation) = match (*operation, rest) {
            ("fill", []) => fill(accumulator_type(types)?),
            ("load", [operand, "trans", scope @ ..]) => {
                load(operand_type(types)?, operand, true, memory(scope)?)?
            }
            ("load", [operand, scope @ ..]) => {
                load(operand_type(types)?, operand, false, memory(scope)?)?
            }
            ("store", scope) => store(accumulator_type(types)?, memory(scope)?),
            ("sync", [] | ["trans"]) => product(types, !rest.is_empty())?,
            _ => return None,
        };
        TensorIntrin::new(name, description, implementation).ok()
    }
}

fn operand_type(name: &str) -> Option<DType> {
    match name {
        "f16" => Some(DType::F16),
        "s8" => Some(DType::I8),
        _ => None,
    }
}

fn accumulator_type(name: &str) -> Option<DType> {
    match name {
        "f16" => Some(DType::F16),
        "f32" => Some(DType::F32),
        "s32" => Some(DType::I32),
        _ => None,
    }
}

fn memory(words: &[&str]) -> Option<MemoryScope> {
    match words {
        ["global"] => Some(MemoryScope::Global),
        ["shared"] => Some(MemoryScope::Shared),
        ["shared", "dyn"] => Some(MemoryScope::DynamicShared),
        _ => None,
    }
}

/// A tile that may lie anywhere in a larger buffer.
struct Tile {
    buffer: Buffer,
    stride: Expr,
    offset: Expr,
}

impl Tile {
    fn new(name: &str, dtype: DType, scope: MemoryScope) -> Tile {
        let symbol = |what: &str| Var::new(format!("{name}_{what}"), DType::I32).expr();
        let (stride, offset) = (symbol("s0"), symbol("elem_offset"));
        let mut decl = BufferDecl::new(name, dtype, vec![Expr::i32(SIDE); 2], scope);
        decl.strides = vec![stride.clone(), symbol("s1")];
        decl.elem_offset = Some(offset.clone());
        let buffer = decl.build();
        Tile {
            buffer,
            stride,
            offset,
        }
    }

    /// Its number among the tiles of its fragment, row by row.
    fn number(&self) -> Expr {
        let side = i64::from(SIDE);
        &self.offset / &self.stride / side * (&self.stride / side)
            + &self.offset % &self.stride / side
    }

    /// The arguments that name it as a fragment's tile, with the shape of the product.
    fn arguments(&self) -> Vec<Expr> {
        let side = Expr::i32(SIDE);
        vec![
            self.buffer.data.expr(),
            side.clone(),
            side.clone(),
            side,
            self.number(),
        ]
    }

    /// The arguments that name it as a matrix in memory. `access` is 1 for reading and 2 for writing.
    fn matrix(&self, access: i32, layout: &str) -> Vec<Expr> {
        let opaque = |name: &str, args, dtype| {
            let (name, keywords) = (name.into(), Vec::new());
            let callee = Callee::Opaque { name, keywords };
            Expr::new(ExprKind::Call { callee, args }, dtype)
        };
        let (dtype, extent) = (self.buffer.dtype, &self.stride * i64::from(SIDE));
        let element = opaque(
            "type_annotation",
            vec![Expr::string(dtype.to_string())],
            dtype,
        );
        let args = vec![
            element,
            self.buffer.data.expr(),
            self.offset.clone(),
            extent,
            Expr::i32(access),
        ];
        let address = opaque("tvm_access_ptr", args, DType::HANDLE);
        vec![address, self.stride.clone(), Expr::string(layout)]
    }
}

/// The description, whose block has iterators of these `kinds` and the body `step`, and the implementation, one `call`.
fn pair(
    tiles: &[&Tile],
    kinds: &[IterKind],
    step: impl Fn(&[Expr]) -> Stmt,
    call: Expr,
) -> (PrimFunc, PrimFunc) {
    let counters: Vec<Var> = kinds.iter().map(|_| Var::new("i", DType::I32)).collect();
    let iter = |(kind, counter): (&IterKind, &Var)| BlockIter {
        var: counter.fresh("v"),
        kind: *kind,
        domain: Range::up_to(Expr::i32(SIDE)),
        value: counter.expr(),
    };
    let iters: Vec<BlockIter> = kinds.iter().zip(&counters).map(iter).collect();
    let body = step(&iters.iter().map(|iter| iter.var.expr()).collect::<Vec<_>>());
    let mut nest = Stmt::new(StmtKind::Block(Block::new("tile", iters, body)), Span::NONE);
    for counter in counters.into_iter().rev() {
        nest = Stmt::serial(counter, Expr::i32(SIDE), nest, Span::NONE);
    }
    let function = |body| {
        let params = tiles.iter().map(|tile| Param::Buffer(tile.buffer.clone()));
        PrimFunc::new(params.collect(), body, Span::NONE)
    };
    (
        function(nest),
        function(Stmt::new(StmtKind::Evaluate(call), Span::NONE)),
    )
}

const ELEMENTWISE: [IterKind; 2] = [IterKind::Spatial; 2];

fn fill(dtype: DType) -> (PrimFunc, PrimFunc) {
    let (tile, zero) = (
        Tile::new("C", dtype, MemoryScope::Accumulator),
        Expr::int(0, dtype),
    );
    let call = GpuIntrinsic::FillFragment.call([tile.arguments(), vec![zero.clone()]].concat());
    let step = |at: &[Expr]| Stmt::store(&tile.buffer, at.to_vec(), zero.clone(), Span::NONE);
    pair(&[&tile], &ELEMENTWISE, step, call)
}

fn copy(from: &Tile, to: &Tile, call: Expr) -> (PrimFunc, PrimFunc) {
    let step = |at: &[Expr]| Stmt::store(&to.buffer, at.to_vec(), from.buffer.at(at), Span::NONE);
    pair(&[from, to], &ELEMENTWISE, step, call)
}

fn load(
    dtype: DType,
    operand: &str,
    is_transposed: bool,
    scope: MemoryScope,
) -> Option<(PrimFunc, PrimFunc)> {
    let role = match operand {
        "a" => MemoryScope::MatrixA,
        "b" => MemoryScope::MatrixB,
        _ => return None,
    };
    let (from, to) = (Tile::new("A", dtype, scope), Tile::new("C", dtype, role));
    let layout = if is_transposed {
        "col_major"
    } else {
        "row_major"
    };
    let call = GpuIntrinsic::LoadMatrix.call([to.arguments(), from.matrix(1, layout)].concat());
    Some(copy(&from, &to, call))
}

fn store(dtype: DType, scope: MemoryScope) -> (PrimFunc, PrimFunc) {
    let (from, to) = (
        Tile::new("A", dtype, MemoryScope::Accumulator),
        Tile::new("C", dtype, scope),
    );
    let call =
        GpuIntrinsic::StoreMatrix.call([from.arguments(), to.matrix(2, "row_major")].concat());
    copy(&from, &to, call)
}

fn product(types: &str, is_transposed: bool) -> Option<(PrimFunc, PrimFunc)> {
    let (operand, total) = match types {
        "f16f16f16" => (DType::F16, DType::F16),
        "f16f16f32" => (DType::F16, DType::F32),
        "s8s8s32" => (DType::I8, DType::I32),
        _ => return None,
    };
    let a = Tile::new("A", operand, MemoryScope::MatrixA);
    let b = Tile::new("B", operand, MemoryScope::MatrixB);
    let c = Tile::new("C", total, MemoryScope::Accumulator);
    let args = [&c, &a, &b, &c].map(|tile| [tile.buffer.data.expr(), tile.number()]);
    let step = |at: &[Expr]| {
        let element = |tile: &Tile, row: usize, column: usize| {
            tile.buffer
                .at([at[row].clone(), at[column].clone()])
                .cast(total)
        };
        let right = if is_transposed {
            element(&b, 1, 2)
        } else {
            element(&b, 2, 1)
        };
        let sum = element(&c, 0, 1) + element(&a, 0, 2) * right;
        Stmt::store(&c.buffer, at[..2].to_vec(), sum, Span::NONE)
    };
    let kinds = [IterKind::Spatial, IterKind::Spatial, IterKind::Reduce];
    Some(pair(
        &[&a, &b, &c],
        &kinds,
        step,
        GpuIntrinsic::MultiplyMatrices.call(args.concat()),
    ))
}
