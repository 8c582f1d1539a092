//! `tensorize`: puts an intrinsic's code in place of loops that compute what it describes.
//!
//! The primitive only marks a loop. The match is made on the lowered kernel, where extents, guards
//! and the buffers of placed stages are final.

use std::rc::Rc;

use tirlab_arith::{equal, simplify};
use tirlab_ir::tir::{
    Block, Buffer, BufferRegion, Expr, Loop, MatchBuffer, Mutator, Range, Stmt, StmtKind,
    Substitution, Var,
};
use tirlab_ir::{Attr, Map};
use tirlab_source::{Diagnostic, Result, Span};

use super::{Axis, Compute, Schedule};

/// The annotation of a marked loop, which holds the position of its [`Use`].
const MARK: &str = "tensorize";

/// What `te.decl_tensor_intrin` declares.
#[derive(Debug)]
pub(crate) struct Intrinsic {
    /// The formula that it computes.
    pub compute: Compute,
    /// The tensor of that formula.
    pub output: Buffer,
    /// The buffer through which the code sees each tensor of the formula.
    pub views: Vec<(Buffer, Buffer)>,
    /// Computes the whole formula.
    pub body: Stmt,
    /// Starts a reduction.
    pub init: Option<Stmt>,
    /// Adds to a reduction that has been started.
    pub update: Option<Stmt>,
}

/// One call of the primitive.
#[derive(Clone, Debug)]
pub(super) struct Use {
    intrinsic: Rc<Intrinsic>,
    /// Whether the intrinsic takes all the steps of the stage's reduction at once.
    is_whole: bool,
    span: Span,
}

/// A store, with the loops around it.
type Nested = (Vec<Loop>, Stmt);

impl Schedule {
    /// Marks the loops of `tensor` from `axis` inwards.
    pub fn tensorize(
        &mut self,
        tensor: &Buffer,
        axis: &Var,
        intrinsic: Rc<Intrinsic>,
        span: Span,
    ) -> Result<()> {
        let position = Attr::Int(self.tensorized.len() as i64);
        let stage = self.stage_mut(tensor)?;
        stage.annotate(axis, MARK, position)?;
        let steps = |compute: &Compute| {
            Expr::product(
                compute
                    .reduce_axes()
                    .iter()
                    .map(|it| it.range.extent.clone()),
            )
        };
        let own = stage.operation.as_compute().map(steps);
        let is_whole = own.is_some_and(|own| equal(&own, &steps(&intrinsic.compute)));
        self.tensorized.push(Use {
            intrinsic,
            is_whole,
            span,
        });
        Ok(())
    }

    /// `code` with each marked loop replaced.
    pub(super) fn with_intrinsics(&self, code: &Stmt) -> Result<Stmt> {
        let mut failure = None;
        let code = code.rewrite(|stmt| {
            let mut marked = stmt.as_loop()?.clone();
            let position = marked.annotations.remove(MARK)?.as_int()?;
            let replaced = self.tensorized.get(position as usize)?.replace(marked);
            replaced.map_err(|error| failure = Some(error)).ok()
        });
        failure.map_or(Ok(code), Err)
    }
}

impl Use {
    fn mismatch(&self, why: &str) -> Diagnostic {
        let message = format!("the loops do not match the intrinsic: {why}");
        Diagnostic::invalid(self.span, message)
    }

    fn replace(&self, marked: Loop) -> Result<Stmt> {
        let Intrinsic {
            compute,
            output,
            body,
            init,
            update,
            ..
        } = &*self.intrinsic;
        let annotations = marked.annotations.clone();
        let plain = Stmt::new(StmtKind::For(marked), self.span);
        let mut stores = Vec::new();
        if !find_stores(&plain, &mut Vec::new(), &mut stores) {
            return Err(self.mismatch("they hold a guard or another stage"));
        }
        let Some((loops, store)) = stores.last() else {
            return Ok(plain);
        };
        let accesses = accesses(store);
        let adds_on = accesses[1..].iter().any(|it| it.0 == accesses[0].0);
        let outputs = std::slice::from_ref(output);
        let (described, code) = match (compute.init(outputs, self.span), adds_on) {
            (Some(_), false) if init.is_none() => return Ok(plain),
            (Some(start), false) => (start, init.as_ref()),
            (Some(_), true) if !self.is_whole => {
                (compute.update(outputs, self.span), update.as_ref())
            }
            _ => (compute.update(outputs, self.span), Some(body)),
        };
        let code = code.ok_or_else(|| self.mismatch("a part of a reduction needs an update"))?;
        let described = self.pair_axes(loops, &accesses[0].1)?.stmt(&described);
        let matches = self.match_buffers(loops, store, &described)?;
        let block = Block {
            matches,
            ..Block::new(MARK, Vec::new(), code.clone())
        };
        let block = Substitution::renewing().stmt(&Stmt::new(StmtKind::Block(block), self.span));
        if annotations.is_empty() {
            return Ok(block);
        }
        let once = Loop::new(Var::new("u", tirlab_ir::DType::I32), Expr::i32(1), block);
        Ok(Stmt::new(
            StmtKind::For(Loop {
                annotations,
                ..once
            }),
            self.span,
        ))
    }

    /// Gives each axis of the intrinsic its loop. Those that `stored` does not use are reduced over.
    fn pair_axes(&self, loops: &[Loop], stored: &[Expr]) -> Result<Substitution> {
        let dimension = |it: &Loop| stored.iter().position(|index| index.uses(&it.var));
        let mut loops: Vec<_> = loops.iter().filter(|it| !it.extent.is_int(1)).collect();
        loops.sort_by_key(|it| dimension(it).unwrap_or(usize::MAX));
        let compute = &self.intrinsic.compute;
        let is_start = loops.iter().all(|it| dimension(it).is_some());
        let (mut loops, mut values) = (loops.into_iter(), Substitution::default());
        for (position, Axis { var, range }) in
            compute.axes.iter().chain(compute.reduce_axes()).enumerate()
        {
            if range.extent.is_int(1) {
                values.set_var(var, range.min.clone());
                continue;
            }
            match loops.next() {
                Some(found) if equal(&found.extent, &range.extent) => {
                    values.set_var(var, &range.min + found.var.expr());
                }
                None if is_start && position >= compute.axes.len() => {}
                _ => {
                    let why = format!("its axis `{}` needs a loop of {}", var.name(), range.extent);
                    return Err(self.mismatch(&why));
                }
            }
        }
        match loops.next() {
            Some(extra) => {
                Err(self.mismatch(&format!("it has no axis for `{}`", extra.var.name())))
            }
            None => Ok(values),
        }
    }

    /// The region behind each of the intrinsic's buffers, if `store` is `described` but for where they start.
    fn match_buffers(
        &self,
        loops: &[Loop],
        store: &Stmt,
        described: &Stmt,
    ) -> Result<Vec<MatchBuffer>> {
        if outline(store) != outline(described) {
            return Err(self.mismatch("they compute another formula"));
        }
        let mut first = Substitution::from_iter(loops.iter().map(|it| (&it.var, it.min.clone())));
        let mut regions = Map::default();
        for ((buffer, indices), (tensor, wanted)) in
            accesses(store).into_iter().zip(accesses(described))
        {
            let differs = || self.mismatch(&format!("they index `{}` in another way", buffer.name));
            let leading = indices
                .len()
                .checked_sub(wanted.len())
                .ok_or_else(differs)?;
            let mut ranges = Vec::new();
            for (dimension, index) in indices.iter().enumerate() {
                let (offset, extent) = match dimension.checked_sub(leading) {
                    Some(own) => (wanted[own].clone(), tensor.shape[own].clone()),
                    None => (Expr::i32(0), Expr::i32(1)),
                };
                let min = simplify(&first.expr(&(index - &offset)));
                if !equal(index, &(&min + offset)) {
                    return Err(differs());
                }
                ranges.push(Range { min, extent });
            }
            let region = BufferRegion {
                buffer: buffer.clone(),
                ranges,
            };
            if *regions.entry(tensor).or_insert(region.clone()) != region {
                return Err(differs());
            }
        }
        let matched = |(tensor, view): &(Buffer, Buffer)| {
            Some(MatchBuffer {
                buffer: view.clone(),
                source: regions.remove(tensor)?,
            })
        };
        Ok(self.intrinsic.views.iter().filter_map(matched).collect())
    }
}

/// Whether `code` is only loops around the stores to one buffer, which are then in `stores`.
fn find_stores(code: &Stmt, path: &mut Vec<Loop>, stores: &mut Vec<Nested>) -> bool {
    match code.kind() {
        StmtKind::Seq(parts) => parts.iter().all(|part| find_stores(part, path, stores)),
        StmtKind::For(inner) => {
            path.push(inner.clone());
            let is_plain = find_stores(&inner.body, path, stores);
            path.pop();
            is_plain
        }
        StmtKind::Store {
            buffer,
            predicate: None,
            ..
        } => {
            stores.push((path.clone(), code.clone()));
            stores[0]
                .1
                .as_store()
                .is_some_and(|(first, ..)| first == buffer)
        }
        _ => false,
    }
}

/// What a store writes, and then what it reads.
fn accesses(store: &Stmt) -> Vec<(Buffer, Vec<Expr>)> {
    let Some((buffer, indices, value)) = store.as_store() else {
        return Vec::new();
    };
    let mut found = vec![(buffer.clone(), indices.to_vec())];
    value.walk(&mut |part| {
        found.extend(
            part.as_load()
                .map(|(buffer, indices)| (buffer.clone(), indices.to_vec())),
        );
    });
    found
}

/// The value of a store, with only its type in place of each load.
fn outline(store: &Stmt) -> Option<Expr> {
    let blank = |part: &Expr| {
        let kind = tirlab_ir::tir::ExprKind::Verbatim("load".into());
        part.as_load().map(|_| Expr::new(kind, part.dtype()))
    };
    Some(store.as_store()?.2.rewrite(blank))
}
