//! A TIR function is well formed when:
//! - each variable and buffer is defined before its uses, and not again while it is in scope;
//! - an access has one integer index for each dimension, and only the last is a vector;
//! - the operands of an operation share a type that the operation takes, and a store has its buffer's;
//! - conditions are bool, and the bounds of loops and block iterators are integers;
//! - `break` and `continue` are inside a loop;
//! - a call has the right number of arguments, and a function that it names is in the module;
//! - a GPU operation has the arguments that it takes, and an all-reduce has values of its reducer's types;
//! - no `break` or `continue` leaves a loop over a GPU's index.

use super::scope::Scope;
use crate::tir::{
    BinaryOp, Block, Buffer, BufferRegion, Callee, Expr, ExprKind, GpuOp, Intrinsic, Param,
    PrimFunc, Stmt, StmtKind, Var,
};
use crate::{Attr, DType, Func, Module};
use tirlab_source::{Diagnostic, Diagnostics, Span};

pub(super) fn verify(function: &PrimFunc, module: &Module, found: &mut Diagnostics) {
    let mut verifier = Verifier {
        module,
        found,
        vars: Scope::default(),
        buffers: Scope::default(),
        span: function.span,
        loops: 0,
        reduced: Vec::new(),
    };
    for param in &function.params {
        match param {
            Param::Scalar(var) => verifier.vars.define(var),
            Param::Buffer(buffer) => {
                verifier.buffers.define(buffer) & verifier.vars.define(&buffer.data)
            }
        };
    }
    for symbol in function.symbols() {
        verifier.vars.define(&symbol);
    }
    verifier.scoped(&function.body);
}

struct Verifier<'a> {
    module: &'a Module,
    found: &'a mut Diagnostics,
    vars: Scope<Var>,
    buffers: Scope<Buffer>,
    /// The innermost place that is known.
    span: Span,
    loops: usize,
    /// The types that the innermost reducer combines.
    reduced: Vec<DType>,
}

impl Verifier<'_> {
    fn require(&mut self, holds: bool, message: impl FnOnce() -> String) {
        if !holds {
            self.found.push(Diagnostic::invalid(self.span, message()));
        }
    }

    fn define(&mut self, var: &Var) {
        let is_new = self.vars.define(var);
        self.require(is_new, || format!("`{}` is defined twice", var.name()));
    }

    fn use_var(&mut self, var: &Var) {
        self.require(self.vars.has(var), || {
            format!("`{}` is used where nothing gives it a value", var.name())
        });
    }

    /// Symbols that stand alone among the strides and the offset are defined by the buffer itself.
    fn define_buffer(&mut self, buffer: &Buffer) {
        for symbol in buffer
            .strides
            .iter()
            .chain(&buffer.elem_offset)
            .filter_map(Expr::as_var)
        {
            self.vars.define(symbol);
        }
        buffer
            .layout_exprs()
            .for_each(|expr| self.integer(expr, "a buffer's size"));
        let (name, rank, strides) = (&buffer.name, buffer.rank(), buffer.strides.len());
        self.require(strides == 0 || strides == rank, || {
            format!("`{name}` has {rank} dimensions but {strides} strides")
        });
        self.buffers.define(buffer);
    }

    fn use_buffer(&mut self, buffer: &Buffer, indices: usize) {
        self.require(self.buffers.has(buffer), || {
            format!("buffer `{}` is used outside its scope", buffer.name)
        });
        self.require(indices == buffer.rank(), || {
            format!(
                "`{}` has rank {}, but is given {indices} indices",
                buffer.name,
                buffer.rank()
            )
        });
    }

    fn in_scope(&mut self, verify: impl FnOnce(&mut Self)) {
        let marks = (self.vars.mark(), self.buffers.mark());
        verify(self);
        self.vars.leave(marks.0);
        self.buffers.leave(marks.1);
    }

    fn scoped(&mut self, body: &Stmt) {
        self.in_scope(|this| this.stmt(body));
    }

    fn loop_body(&mut self, body: &Stmt) {
        self.loops += 1;
        self.scoped(body);
        self.loops -= 1;
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let outer = self.span;
        self.span = stmt.span().or(outer);
        match stmt.kind() {
            StmtKind::Store {
                buffer,
                indices,
                value,
                predicate,
            } => {
                self.expr(value);
                self.access(buffer, indices, predicate.as_ref(), value.dtype());
            }
            StmtKind::Seq(items) => items.iter().for_each(|item| self.stmt(item)),
            StmtKind::For(found) => self.in_scope(|this| {
                this.integer(&found.min, "a loop's start");
                this.integer(&found.extent, "a loop's extent");
                this.define(&found.var);
                if found.kind.axis().is_some() {
                    let loops = std::mem::take(&mut this.loops);
                    this.scoped(&found.body);
                    this.loops = loops;
                } else {
                    this.loop_body(&found.body);
                }
            }),
            StmtKind::While { condition, body } => {
                // TVM also takes an integer here.
                self.expr(condition);
                let dtype = condition.dtype();
                self.require(dtype == DType::BOOL || is_index(dtype), || {
                    format!("a loop's condition must be a bool, got {dtype}")
                });
                self.loop_body(body);
            }
            StmtKind::If {
                condition,
                then,
                otherwise,
            } => {
                self.condition(condition, 1);
                std::iter::once(then)
                    .chain(otherwise)
                    .for_each(|branch| self.scoped(branch));
            }
            StmtKind::Block(block) => self.in_scope(|this| this.block(block)),
            StmtKind::Bind { var, value } => self.bind(var, value),
            StmtKind::Allocate { buffer, .. } => {
                self.define(&buffer.data);
                self.define_buffer(buffer);
            }
            StmtKind::Declare(buffer) => {
                self.use_var(&buffer.data);
                self.define_buffer(buffer);
            }
            StmtKind::Attr {
                node: Attr::Reducer(reducer),
                body,
                ..
            } => {
                self.require(reducer.is_well_formed(), || {
                    "the reducer does not combine two tuples like its identities".to_owned()
                });
                let types = reducer.identities.iter().map(Expr::dtype).collect();
                let outer = std::mem::replace(&mut self.reduced, types);
                self.scoped(body);
                self.reduced = outer;
            }
            StmtKind::Attr { value, body, .. } => {
                self.expr(value);
                self.scoped(body);
            }
            StmtKind::Assert { condition, .. } => self.condition(condition, 1),
            StmtKind::Evaluate(value) | StmtKind::Return(value) => self.expr(value),
            StmtKind::Break | StmtKind::Continue => {
                self.require(self.loops > 0, || {
                    "`break` and `continue` must be inside a loop that is not over threads"
                        .to_owned()
                });
            }
        }
        self.span = outer;
    }

    fn bind(&mut self, var: &Var, value: &Expr) {
        self.expr(value);
        let (declared, given) = (var.dtype(), value.dtype());
        self.require(declared == given, || {
            format!("`{}` is {declared}, but its value is {given}", var.name())
        });
        self.define(var);
    }

    fn block(&mut self, block: &Block) {
        block
            .predicate
            .iter()
            .for_each(|predicate| self.condition(predicate, 1));
        for iter in &block.iters {
            for expr in [&iter.value, &iter.domain.min, &iter.domain.extent] {
                self.integer(expr, "a block iterator");
            }
            self.define(&iter.var);
        }
        for buffer in &block.allocs {
            self.define(&buffer.data);
            self.define_buffer(buffer);
        }
        for matched in &block.matches {
            let (buffer, source) = (&matched.buffer, &matched.source);
            self.region(source);
            self.require(
                buffer.dtype == source.buffer.dtype && buffer.rank() <= source.ranges.len(),
                || {
                    let describe = |buffer: &Buffer| {
                        format!(
                            "`{}`, {} of rank {}",
                            buffer.name,
                            buffer.dtype,
                            buffer.rank()
                        )
                    };
                    format!(
                        "{}, cannot match {}",
                        describe(buffer),
                        describe(&source.buffer)
                    )
                },
            );
            for symbol in buffer
                .shape
                .iter()
                .filter_map(Expr::as_var)
                .chain([&buffer.data])
            {
                self.vars.define(symbol);
            }
            self.define_buffer(buffer);
        }
        block
            .reads
            .iter()
            .chain(&block.writes)
            .flatten()
            .for_each(|region| self.region(region));
        block
            .init
            .iter()
            .chain([&block.body])
            .for_each(|body| self.scoped(body));
    }

    fn region(&mut self, region: &BufferRegion) {
        self.use_buffer(&region.buffer, region.ranges.len());
        region
            .ranges
            .iter()
            .flat_map(|range| [&range.min, &range.extent])
            .for_each(|expr| self.expr(expr));
    }

    fn access(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        predicate: Option<&Expr>,
        dtype: DType,
    ) {
        self.use_buffer(buffer, indices.len());
        for (axis, index) in indices.iter().enumerate() {
            self.expr(index);
            let given = index.dtype();
            let fits = is_index(if axis + 1 == indices.len() {
                given.element()
            } else {
                given
            });
            self.require(fits, || {
                format!(
                    "index {axis} of `{}` must be an integer, got {given}",
                    buffer.name
                )
            });
        }
        let expected = buffer.access_dtype(indices);
        self.require(dtype == expected, || {
            format!(
                "this access to `{}` is {expected}, but its value is {dtype}",
                buffer.name
            )
        });
        predicate
            .into_iter()
            .for_each(|predicate| self.condition(predicate, dtype.lanes));
    }

    fn integer(&mut self, expr: &Expr, what: &str) {
        self.expr(expr);
        self.require(is_index(expr.dtype()), || {
            format!("{what} must be an integer, got {}", expr.dtype())
        });
    }

    fn condition(&mut self, expr: &Expr, lanes: u16) {
        self.expr(expr);
        let dtype = expr.dtype();
        self.require(
            dtype == DType::BOOL || dtype == DType::BOOL.with_lanes(lanes),
            || format!("a condition must be a bool, got {dtype}"),
        );
    }

    fn choice(&mut self, condition: &Expr, arms: [&Expr; 2], dtype: DType) {
        self.condition(condition, dtype.lanes);
        arms.into_iter().for_each(|arm| self.expr(arm));
        let [a, b] = arms.map(Expr::dtype);
        self.require(a == dtype && b == dtype, || {
            format!("the two arms must have one type, got {a} and {b}")
        });
    }

    fn expr(&mut self, expr: &Expr) {
        let (outer, dtype) = (self.span, expr.dtype());
        self.span = expr.span().or(outer);
        match expr.kind() {
            ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Str(_) | ExprKind::Verbatim(_) => {}
            ExprKind::Var(var) => self.use_var(var),
            ExprKind::Load {
                buffer,
                indices,
                predicate,
            } => self.access(buffer, indices, predicate.as_ref(), dtype),
            ExprKind::Select(condition, a, b) => self.choice(condition, [a, b], dtype),
            ExprKind::Not(value) => self.condition(value, dtype.lanes),
            ExprKind::Let { var, value, body } => self.in_scope(|this| {
                this.bind(var, value);
                this.expr(body);
            }),
            ExprKind::Call {
                callee: Callee::Intrinsic(Intrinsic::IfThenElse),
                args,
            } if args.len() == 3 => {
                self.choice(&args[0], [&args[1], &args[2]], dtype);
            }
            kind => {
                kind.for_each_child(|child| self.expr(child));
                self.operation(kind, dtype);
            }
        }
        self.span = outer;
    }

    fn operation(&mut self, kind: &ExprKind, dtype: DType) {
        match kind {
            ExprKind::Cast(value) => {
                self.require(value.dtype().lanes == dtype.lanes, || {
                    format!("cannot cast {} to {dtype}", value.dtype())
                });
            }
            ExprKind::Binary(op, a, b) => {
                let (a, b) = (a.dtype(), b.dtype());
                self.require(a == b, || {
                    format!("{op:?} needs operands of one type, got {a} and {b}")
                });
                self.require(takes(*op, a), || format!("{op:?} does not apply to {a}"));
            }
            ExprKind::Ramp { base, stride } => {
                let (base, stride) = (base.dtype(), stride.dtype());
                self.require(base == stride && !base.is_vector(), || {
                    format!("a ramp needs two scalars of one type, got {base} and {stride}")
                });
            }
            ExprKind::Shuffle { vectors, indices } => {
                let lanes: u32 = vectors
                    .iter()
                    .map(|vector| u32::from(vector.dtype().lanes))
                    .sum();
                let fits = indices.len() == usize::from(dtype.lanes)
                    && indices.iter().all(|index| *index < lanes);
                self.require(fits, || {
                    format!("the shuffle picks {indices:?} from {lanes} lanes")
                });
                self.require(
                    vectors
                        .iter()
                        .all(|vector| vector.dtype().element() == dtype.element()),
                    || "a shuffle needs vectors of one element type".to_owned(),
                );
            }
            ExprKind::Call {
                callee: Callee::Intrinsic(intrinsic),
                args,
            } => {
                let (name, arity) = (intrinsic.name(), intrinsic.arity());
                self.require(args.len() == arity, || {
                    format!("`T.{name}` takes {arity} arguments, got {}", args.len())
                });
                if let (Intrinsic::Reinterpret, [value]) = (intrinsic, &args[..]) {
                    let bits = |dtype: DType| u32::from(dtype.bits) * u32::from(dtype.lanes);
                    self.require(bits(value.dtype()) == bits(dtype), || {
                        format!("{} and {dtype} differ in size", value.dtype())
                    });
                }
            }
            ExprKind::Call {
                callee: Callee::Gpu(intrinsic),
                args,
            } => match GpuOp::parse(*intrinsic, args) {
                // One without a reducer can still be shown, as the tests of TVM's printer have it.
                Some(GpuOp::AllReduce { values, .. }) if !self.reduced.is_empty() => {
                    let given = values.iter().map(Expr::dtype);
                    self.require(given.eq(self.reduced.iter().copied()), || {
                        "the all-reduce's values do not have the types of its reducer".to_owned()
                    });
                }
                Some(_) => {}
                None => self.require(false, || {
                    format!("`T.{}` does not take these arguments", intrinsic.name())
                }),
            },
            ExprKind::Call {
                callee: Callee::Global(name),
                args,
            } => match self.module.get(name) {
                Some(Func::Prim(callee)) => {
                    let arity = callee.params.len();
                    self.require(args.len() == arity, || {
                        format!("`{name}` takes {arity} arguments, got {}", args.len())
                    });
                }
                _ => self.require(false, || {
                    format!("`{name}` is not a TIR function of this module")
                }),
            },
            _ => {}
        }
    }
}

fn is_index(dtype: DType) -> bool {
    dtype.is_integer() && !dtype.is_vector()
}

fn takes(op: BinaryOp, dtype: DType) -> bool {
    use BinaryOp::*;
    match op {
        And | Or => dtype.is_bool(),
        FloorDiv | FloorMod | BitAnd | BitOr | BitXor | Shl | Shr => {
            dtype.is_integer() || dtype.is_bool()
        }
        Eq | Ne => true,
        _ => dtype.is_number(),
    }
}
