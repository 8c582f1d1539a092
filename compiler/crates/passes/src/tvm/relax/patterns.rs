//! `AnnotateTIROpPattern`: what each kernel can be fused with, judged from the indices of its loads and stores.

use tirlab_ir::Module;
use tirlab_ir::tir::{BinaryOp, Block, Buffer, Expr, ExprKind, IterKind, PrimFunc, Stmt, StmtKind};
use tirlab_source::Result;

use crate::Context;
use crate::fuse::PATTERN_KEY;

/// TVM's `OpPatternKind`, with its numbers. A later kind is harder to fuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum OpPattern {
    Elementwise = 0,
    Broadcast = 1,
    Injective = 2,
    Reduction = 3,
    /// A contraction or a window, onto whose output elementwise work can be fused.
    Anchor = 4,
    Opaque = 8,
}

impl OpPattern {
    /// What a kernel's attribute says. Without one, it is not fused.
    pub(super) fn stated(kernel: &PrimFunc) -> OpPattern {
        use OpPattern::*;
        let number = kernel
            .attrs
            .get(PATTERN_KEY)
            .and_then(|pattern| pattern.as_int());
        let mut kinds = [Elementwise, Broadcast, Injective, Reduction, Anchor].into_iter();
        kinds
            .find(|kind| Some(*kind as i64) == number)
            .unwrap_or(Opaque)
    }
}

pub(super) fn annotate_patterns(module: &Module, _: &Context) -> Result<Module> {
    let mut result = module.clone();
    for (name, kernel) in module.prim_funcs() {
        if kernel.attrs.flag(PATTERN_KEY) {
            continue;
        }
        let pattern = pattern_of(kernel);
        if kernel.attrs.get(PATTERN_KEY).is_none() || pattern != OpPattern::Elementwise {
            let mut annotated = PrimFunc::clone(kernel);
            annotated.attrs.set(PATTERN_KEY, pattern as i64);
            result.set(name.clone(), annotated);
        }
    }
    Ok(result)
}

type Access<'a> = (&'a Buffer, &'a [Expr]);

fn pattern_of(kernel: &PrimFunc) -> OpPattern {
    let mut blocks = Vec::new();
    kernel
        .body
        .walk(&mut |stmt| blocks.extend(stmt.as_block().filter(|block| &*block.name != "root")));
    if blocks.is_empty() {
        // TVM looks at nothing but the stores of a kernel without blocks.
        return match &stores(&kernel.body)[..] {
            [first, rest @ ..] if rest.iter().any(|other| !same_iterators(first.1, other.1)) => {
                OpPattern::Opaque
            }
            _ => OpPattern::Elementwise,
        };
    }
    let mut pattern = OpPattern::Elementwise;
    for block in blocks {
        if block.body.any(&mut |stmt| stmt.as_block().is_some()) {
            continue;
        }
        let own = block_pattern(block);
        let writes_output = stores(&block.body)
            .iter()
            .any(|(buffer, _)| kernel.buffers().any(|param| param == *buffer));
        // A reduction with a map after it, as in softmax, fuses like a contraction.
        if pattern == OpPattern::Reduction && own <= OpPattern::Injective && writes_output {
            pattern = OpPattern::Anchor;
        }
        pattern = pattern.max(own);
    }
    pattern
}

fn stores(body: &Stmt) -> Vec<Access<'_>> {
    let mut found = Vec::new();
    body.walk(&mut |stmt| {
        if let StmtKind::Store {
            buffer, indices, ..
        } = stmt.kind()
        {
            found.push((buffer, &indices[..]));
        }
    });
    found
}

fn block_pattern(block: &Block) -> OpPattern {
    let stores = stores(&block.body);
    let Some(((_, stored), others)) = stores.split_first() else {
        return OpPattern::Opaque;
    };
    if others
        .iter()
        .any(|(_, indices)| !same_iterators(stored, indices))
    {
        return OpPattern::Opaque;
    }
    let mut loads = Vec::new();
    block
        .body
        .walk_exprs(&mut |expr| loads.extend(expr.as_load()));
    let kinds: Vec<OpPattern> = loads
        .iter()
        .map(|load| load_pattern(stored, *load))
        .collect();
    match kinds
        .iter()
        .max()
        .copied()
        .unwrap_or(OpPattern::Elementwise)
    {
        OpPattern::Broadcast if kinds.contains(&OpPattern::Elementwise) => OpPattern::Elementwise,
        OpPattern::Opaque => reduction_pattern(block, &loads),
        worst => worst,
    }
}

/// TVM compares indices by identity, so only a variable equals another index.
fn same_iterator(a: &Expr, b: &Expr) -> bool {
    a.as_var().is_some() && a == b
}

fn same_iterators(a: &[Expr], b: &[Expr]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_iterator(a, b))
}

fn load_pattern(stored: &[Expr], (buffer, indices): Access) -> OpPattern {
    if same_iterators(stored, indices) {
        return OpPattern::Elementwise;
    }
    let mut rest = stored;
    let mut varying = indices
        .iter()
        .zip(&buffer.shape)
        .filter(|(index, extent)| !(index.is_int(0) && extent.is_int(1)));
    let is_in_order =
        varying.all(
            |(index, _)| match rest.iter().position(|other| same_iterator(other, index)) {
                Some(position) => {
                    rest = &rest[position..];
                    true
                }
                None => false,
            },
        );
    if is_in_order {
        return OpPattern::Broadcast;
    }
    let is_plain = stored.iter().all(|index| index.as_var().is_some());
    let mut used = indices.iter().flat_map(Expr::vars);
    if is_plain && used.all(|var| stored.contains(&var.expr())) {
        return OpPattern::Injective;
    }
    OpPattern::Opaque
}

fn reduction_pattern(block: &Block, loads: &[Access]) -> OpPattern {
    let reduced: Vec<_> = block
        .iters
        .iter()
        .filter(|iter| iter.kind == IterKind::Reduce)
        .collect();
    if reduced.is_empty() {
        return OpPattern::Opaque;
    }
    let slides =
        |index: &Expr| index.as_var().is_none() && reduced.iter().any(|iter| index.uses(&iter.var));
    let is_window = loads.iter().any(|(_, indices)| indices.iter().any(slides));
    if is_window || is_contraction(&block.body) == Some(true) {
        OpPattern::Anchor
    } else {
        OpPattern::Reduction
    }
}

/// `C[i, j] += A[…] * B[…]`, where each factor is read again for some other element of `C`.
fn is_contraction(body: &Stmt) -> Option<bool> {
    fn uncast(expr: &Expr) -> &Expr {
        match expr.kind() {
            ExprKind::Cast(value) => uncast(value),
            _ => expr,
        }
    }
    let (buffer, stored, value) = body.as_store()?;
    let (total, product) = uncast(value).as_binary(BinaryOp::Add)?;
    let (a, b) = uncast(product).as_binary(BinaryOp::Mul)?;
    let (accumulated, at) = uncast(total).as_load()?;
    let is_reused = |(_, indices): Access| {
        let mut iterators = stored.iter().filter_map(Expr::as_var);
        iterators.any(|var| indices.iter().all(|index| !index.uses(var)))
    };
    let factors = [uncast(a).as_load()?, uncast(b).as_load()?];
    Some(accumulated == buffer && same_iterators(stored, at) && factors.into_iter().all(is_reused))
}
