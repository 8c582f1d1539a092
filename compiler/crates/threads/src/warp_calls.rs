//! Replaces the calls that exchange values among threads, in the middle of an expression, with statements before it.

use tirlab_ir::DType;
use tirlab_ir::tir::{
    Barrier, BinaryOp, BufferDecl, Callee, Expr, ExprKind, GpuIntrinsic, GpuOp, Intrinsic,
    MemoryScope, Mutator, ShuffleKind, Stmt, StmtKind, Thread, Var, mutate_expr_children,
    mutate_stmt_children,
};
use tirlab_source::{Diagnostic, Result, Span};

use crate::launch::Launch;
use crate::varying::Varying;

const WARP: i64 = Thread::WARP_SIZE;

/// Where a call stands.
#[derive(Clone, Copy)]
struct Site {
    span: Span,
    /// Whether some threads may not reach it.
    is_divergent: bool,
}

impl Launch {
    /// The number of the thread that a shuffle reads. Where that lies outside its segment or the block, it is its own.
    pub fn shuffle_source(&self, kind: ShuffleKind, operand: &Expr, width: &Expr) -> Expr {
        let (operand, width) = (
            operand.clone().cast(DType::I32),
            width.clone().cast(DType::I32),
        );
        let own = self.thread_number();
        let (lane, place) = (&own % WARP, &own % &width);
        let (source, is_inside) = match kind {
            ShuffleKind::Index => (&own - &place + operand % width, Expr::bool(true)),
            ShuffleKind::Up => (&own - &operand, place.ge(operand)),
            ShuffleKind::Down => (&own + &operand, (place + operand).lt(width)),
            ShuffleKind::Xor => {
                let partner = &lane ^ operand;
                (&own - &lane + &partner, partner.lt(lane - place + width))
            }
        };
        let exists = source
            .clone()
            .ge(0)
            .and(source.clone().lt(self.thread_count()));
        Expr::select(is_inside.and(exists), source, own)
    }

    /// The same launch, which must have no blocks, with shared memory and warp barriers in place of its shuffles.
    pub fn without_shuffles(self) -> Result<Launch> {
        let promised = |expr: &Expr| match expr.as_gpu_op()? {
            GpuOp::Invariant(value) => Some(value.clone()),
            _ => None,
        };
        let body = self.body.rewrite_exprs(promised);
        let body = hoist(&self, &body, |op, site, before| match op {
            GpuOp::Shuffle {
                kind,
                value,
                operand,
                width,
                ..
            } => Some(self.shuffle(
                value,
                self.shuffle_source(kind, operand, width),
                site.span,
                before,
            )),
            GpuOp::ActiveMask => Some(self.active_mask(site, before)),
            _ => None,
        })?;
        Ok(self.with_body(body))
    }

    /// The same launch with a load and a store for each atomic addition, which is right if threads take turns.
    pub(crate) fn without_atomics(self) -> Result<Launch> {
        let body = hoist(&self, &self.body, |op, site, before| {
            let GpuOp::AtomicAdd { address, value } = op else {
                return None;
            };
            let (Intrinsic::AddressOf, [element]) = address.as_intrinsic()? else {
                return None;
            };
            let (buffer, indices) = element.as_load()?;
            let old = held("old", element.clone(), site.span, before);
            before.push(Stmt::store(
                buffer,
                indices.to_vec(),
                &old + value,
                site.span,
            ));
            Some(old)
        })?;
        Ok(self.with_body(body))
    }

    fn shuffle(&self, value: &Expr, source: Expr, span: Span, before: &mut Vec<Stmt>) -> Expr {
        let shape = vec![self.thread_count()];
        let offers = BufferDecl::new("offers", value.dtype(), shape, MemoryScope::Shared).build();
        before.push(Stmt::allocate(offers.clone(), span));
        before.push(Stmt::store(
            &offers,
            vec![self.thread_number()],
            value.clone(),
            span,
        ));
        before.push(Barrier::Warp.stmt(span));
        let received = held("shuffled", offers.at([source]), span, before);
        before.push(Barrier::Warp.stmt(span));
        received
    }

    fn active_mask(&self, Site { span, is_divergent }: Site, before: &mut Vec<Stmt>) -> Expr {
        let (own, count) = (self.thread_number(), self.thread_count());
        if !is_divergent {
            let absent = ((own / WARP + 1) * WARP - count).max(0);
            return Expr::int(-1, DType::U32) >> absent.cast(DType::U32);
        }
        let shape = vec![count.ceil_div(WARP)];
        let masks = BufferDecl::new("masks", DType::U32, shape, MemoryScope::Shared).build();
        let (warp, wait) = (vec![&own / WARP], Barrier::Warp.stmt(span));
        let bit = Expr::int(1, DType::U32) << (own % WARP).cast(DType::U32);
        let vote = GpuIntrinsic::AtomicAdd.call(vec![
            masks.at(warp.clone()).apply(Intrinsic::AddressOf),
            bit,
        ]);
        before.extend([
            Stmt::allocate(masks.clone(), span),
            Stmt::store(&masks, warp.clone(), Expr::i32(0), span),
            wait.clone(),
            Stmt::new(StmtKind::Evaluate(vote), span),
            wait.clone(),
        ]);
        let mask = held("mask", masks.at(warp), span, before);
        before.push(wait);
        mask
    }
}

fn held(name: &str, value: Expr, span: Span, before: &mut Vec<Stmt>) -> Expr {
    let var = Var::new(name, value.dtype());
    before.push(Stmt::bind(var.clone(), value, span));
    var.expr()
}

/// Offers each GPU operation to `lower`, which gives its value and may add statements to run before it.
fn hoist(
    launch: &Launch,
    body: &Stmt,
    lower: impl FnMut(GpuOp, Site, &mut Vec<Stmt>) -> Option<Expr>,
) -> Result<Stmt> {
    let mut hoister = Hoister {
        lower,
        varying: Varying::of(body, launch.thread_vars()),
        site: Site {
            span: launch.span,
            is_divergent: false,
        },
        is_divergent_inside: false,
        is_conditional: false,
        before: Vec::new(),
        outcome: Ok(()),
    };
    let body = hoister.stmt(body);
    hoister.outcome.map(|()| body)
}

struct Hoister<F> {
    lower: F,
    varying: Varying,
    site: Site,
    /// Whether some threads may not reach the statements inside the current one.
    is_divergent_inside: bool,
    /// Whether the current expression may be computed more or less often than its statement runs.
    is_conditional: bool,
    before: Vec<Stmt>,
    outcome: Result<()>,
}

impl<F: FnMut(GpuOp, Site, &mut Vec<Stmt>) -> Option<Expr>> Mutator for Hoister<F> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        let was_conditional = self.is_conditional;
        self.is_conditional |= matches!(
            expr.kind(),
            ExprKind::Select(..)
                | ExprKind::Let { .. }
                | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..)
                | ExprKind::Call {
                    callee: Callee::Intrinsic(Intrinsic::IfThenElse),
                    ..
                }
        );
        let expr = mutate_expr_children(self, expr);
        self.is_conditional = was_conditional;
        let statements = self.before.len();
        let lowered = expr
            .as_gpu_op()
            .and_then(|op| (self.lower)(op, self.site, &mut self.before));
        if self.is_conditional && self.before.len() > statements {
            let what = "a shuffle or an atomic operation inside a conditional expression";
            let error = Diagnostic::unsupported(expr.span().or(self.site.span), what);
            self.outcome = Err(error.with_help("give its result a name first"));
        }
        lowered.unwrap_or(expr)
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let outer = (self.site, self.is_divergent_inside, self.is_conditional);
        let earlier = std::mem::take(&mut self.before);
        self.site = Site {
            span: stmt.span(),
            is_divergent: self.is_divergent_inside,
        };
        self.is_divergent_inside |= self.varying.decides(stmt);
        self.is_conditional = matches!(stmt.kind(), StmtKind::While { .. });
        let lowered = mutate_stmt_children(self, stmt);
        (self.site, self.is_divergent_inside, self.is_conditional) = outer;
        let mut items = std::mem::replace(&mut self.before, earlier);
        if items.is_empty() {
            return lowered;
        }
        if !matches!(lowered.kind(), StmtKind::Evaluate(value) if value.is_pure()) {
            items.push(lowered);
        }
        Stmt::seq(items)
    }
}
