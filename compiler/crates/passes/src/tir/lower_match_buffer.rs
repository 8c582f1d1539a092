use super::scoped::{
    ScopedMutator, checked_index, entry_facts, expr_children, is_inlinable, stmt_children,
};
use crate::Context;
use tirlab_arith::Analyzer;
use tirlab_ir::tir::{
    Block, Buffer, Expr, ExprKind, Intrinsic, MatchBuffer, Mutator, Param, PrimFunc, Stmt,
    StmtKind, Substitution, Var,
};
use tirlab_ir::{Map, Set};
use tirlab_source::{Result, Span};

/// Rewrites each access to a matched view as an access to its source, and binds the symbols of the view's layout.
pub(crate) fn lower_match_buffers(kernel: &PrimFunc, _: &Context) -> Result<Stmt> {
    Ok(without_views(kernel))
}

pub(super) fn without_views(kernel: &PrimFunc) -> Stmt {
    if !kernel.body.any(&mut |stmt| {
        stmt.as_block()
            .is_some_and(|block| !block.matches.is_empty())
    }) {
        return kernel.body.clone();
    }
    let mut defined: Set<Var> = kernel.symbols().into_iter().collect();
    for param in &kernel.params {
        if let Param::Scalar(var) = param {
            defined.insert(var.clone());
        }
    }
    kernel.body.walk(&mut |stmt| match stmt.kind() {
        StmtKind::For(found) => drop(defined.insert(found.var.clone())),
        StmtKind::Bind { var, .. } => drop(defined.insert(var.clone())),
        StmtKind::Block(block) => defined.extend(block.iters.iter().map(|iter| iter.var.clone())),
        _ => {}
    });
    let mut lowerer = Lowerer {
        defined,
        matched: Vec::new(),
        symbols: Substitution::default(),
        views: Map::default(),
    };
    lowerer.stmt(&kernel.body, &mut entry_facts(kernel))
}

/// A window into a buffer that is not itself a matched view.
#[derive(Clone)]
struct View {
    source: Buffer,
    /// The window's first element. Its own dimensions are the last ones of the source.
    origin: Vec<Expr>,
    shape: Vec<Expr>,
}

struct Lowerer {
    /// Variables that have a value here, or that something other than a match defines.
    defined: Set<Var>,
    /// Those that the matches of the blocks around have defined, outermost first.
    matched: Vec<Var>,
    symbols: Substitution,
    views: Map<Buffer, View>,
}

impl Lowerer {
    /// Records the view. Gives the statements that must run on entry to its block.
    fn open(&mut self, found: &MatchBuffer, span: Span, analyzer: &mut Analyzer) -> Vec<Stmt> {
        let (view, region) = (&found.buffer, &found.source);
        let mut prologue = Vec::new();
        let mut starts = Vec::new();
        for range in &region.ranges {
            let start = self.expr(&range.min, analyzer);
            starts.push(if is_inlinable(&start) {
                start
            } else {
                let held = Var::new(format!("{}_start", view.name), start.dtype());
                prologue.push(Stmt::bind(held.clone(), start, span));
                held.expr()
            });
        }
        let (source, origin) = match self.views.get(&region.buffer) {
            Some(outer) => (outer.source.clone(), outer.locate(starts)),
            None => (self.symbols.buffer(&region.buffer), starts),
        };

        let strides = source.effective_strides();
        let start = source.elem_offset.clone().unwrap_or_else(|| Expr::i32(0));
        let offset = origin
            .iter()
            .zip(&strides)
            .fold(start, |sum, (index, stride)| sum + index * stride);
        let extents: Vec<Expr> = region
            .ranges
            .iter()
            .map(|range| self.expr(&range.extent, analyzer))
            .collect();
        for (declared, actual) in view.shape.iter().rev().zip(extents.iter().rev()) {
            self.unify(declared, actual, &mut prologue, span);
            let equal = self.symbols.expr(declared).equals(actual);
            if actual.is_pure() && !analyzer.can_prove(&equal) {
                let message = format!(
                    "the shape of `{}` differs from the region that it matches",
                    view.name
                );
                prologue.push(Stmt::assert(equal, message, view.span.or(span)));
            }
        }
        for (declared, actual) in view
            .strides
            .iter()
            .rev()
            .zip(strides.iter().rev())
            .chain(view.elem_offset.iter().zip([&offset]))
        {
            self.unify(declared, actual, &mut prologue, span);
        }
        self.symbols.set_var(&view.data, source.data.expr());
        let shape = view
            .shape
            .iter()
            .map(|extent| self.symbols.expr(extent))
            .collect();
        self.views.insert(
            view.clone(),
            View {
                source,
                origin,
                shape,
            },
        );
        prologue
    }

    /// Declared regions may name a view that no longer exists. Others stay, since TVM needs them around a pointer.
    fn without_regions_of_views(&self, block: &Block) -> Block {
        let mut regions = block.reads.iter().chain(&block.writes).flatten();
        let mut kept = block.clone();
        if regions.any(|region| self.views.contains_key(&region.buffer)) {
            (kept.reads, kept.writes) = (None, None);
        }
        kept
    }

    /// Gives `declared` its value, if it is a symbol that has none yet.
    fn unify(&mut self, declared: &Expr, actual: &Expr, prologue: &mut Vec<Stmt>, span: Span) {
        let Some(var) = declared
            .as_var()
            .filter(|var| self.defined.insert((*var).clone()))
        else {
            return;
        };
        self.matched.push(var.clone());
        if actual.is_pure() {
            self.symbols.set_var(var, actual.clone());
        } else {
            let own = var.fresh(var.name().clone());
            self.symbols.set_var(var, own.expr());
            prologue.push(Stmt::bind(own, actual.clone().cast(var.dtype()), span));
        }
    }

    fn access(
        &self,
        buffer: &Buffer,
        indices: &[Expr],
        check: Option<(Span, &mut Analyzer)>,
    ) -> Option<(Buffer, Vec<Expr>)> {
        let view = self.views.get(buffer)?;
        let mut indices = indices.to_vec();
        if let Some((span, analyzer)) = check {
            for (index, extent) in indices.iter_mut().zip(&view.shape) {
                *index = checked_index(analyzer, index.clone(), extent, span);
            }
        }
        Some((view.source.clone(), view.locate(indices)))
    }

    fn load(&mut self, expr: &Expr, is_read: bool, analyzer: &mut Analyzer) -> Expr {
        let new = expr_children(self, expr, analyzer);
        let ExprKind::Load {
            buffer,
            indices,
            predicate,
        } = new.kind()
        else {
            return new;
        };
        let check = (is_read && predicate.is_none()).then_some((expr.span(), analyzer));
        let Some((buffer, indices)) = self.access(buffer, indices, check) else {
            return new;
        };
        Expr::spanned(
            ExprKind::Load {
                buffer,
                indices,
                predicate: predicate.clone(),
            },
            new.dtype(),
            expr.span(),
        )
    }
}

impl View {
    fn locate(&self, indices: Vec<Expr>) -> Vec<Expr> {
        let mut located = self.origin.clone();
        for (start, index) in located.iter_mut().rev().zip(indices.into_iter().rev()) {
            *start = super::flatten_buffers::offset_by(index, start);
        }
        located
    }
}

impl ScopedMutator for Lowerer {
    fn expr(&mut self, expr: &Expr, analyzer: &mut Analyzer) -> Expr {
        if let Some((Intrinsic::AddressOf, [element])) = expr.as_intrinsic() {
            return self
                .load(element, false, analyzer)
                .apply(Intrinsic::AddressOf)
                .at(expr.span());
        }
        match expr.kind() {
            ExprKind::Var(_) => self.symbols.expr(expr),
            ExprKind::Load { .. } => self.load(expr, true, analyzer),
            _ => expr_children(self, expr, analyzer),
        }
    }

    fn stmt(&mut self, stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
        if let Some(block) = stmt.as_block().filter(|block| !block.matches.is_empty()) {
            let outer = self.matched.len();
            let prologue: Vec<Stmt> = block
                .matches
                .iter()
                .flat_map(|found| self.open(found, stmt.span(), analyzer))
                .collect();
            let mut bare = Block {
                matches: Vec::new(),
                ..self.without_regions_of_views(block)
            };
            // The prologue must come before the init too.
            if let Some(init) = bare.init.take_if(|_| !prologue.is_empty()) {
                let condition = super::lower_init::init_condition(block);
                bare.body = Stmt::seq([Stmt::guarded(condition, init, stmt.span()), bare.body]);
            }
            let lowered = stmt_children(self, &stmt.with_kind(StmtKind::Block(bare)), analyzer);
            // Another block may match the same symbol, to another value.
            for var in self.matched.drain(outer..) {
                self.defined.remove(&var);
            }
            let Some(mut block) = lowered.as_block().cloned() else {
                return lowered;
            };
            block.body = Stmt::seq(prologue.into_iter().chain([block.body]));
            return stmt.with_kind(StmtKind::Block(block));
        }
        let stmt = &match stmt.as_block() {
            Some(block) if !self.views.is_empty() => {
                stmt.with_kind(StmtKind::Block(self.without_regions_of_views(block)))
            }
            _ => stmt.clone(),
        };
        let new = stmt_children(self, stmt, analyzer);
        let StmtKind::Store {
            buffer,
            indices,
            value,
            predicate,
        } = new.kind()
        else {
            return new;
        };
        let check = predicate.is_none().then_some((stmt.span(), analyzer));
        let Some((buffer, indices)) = self.access(buffer, indices, check) else {
            return new;
        };
        stmt.with_kind(StmtKind::Store {
            buffer,
            indices,
            value: value.clone(),
            predicate: predicate.clone(),
        })
    }

    fn define_buffer(&mut self, buffer: &Buffer, owns_data: bool) -> Buffer {
        self.symbols.define_buffer(buffer, owns_data)
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.symbols.buffer(buffer)
    }
}
