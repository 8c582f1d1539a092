//! Whether running the iterations of a loop side by side could change what they read or leave behind.

use super::linear::Linear;
use tirlab_arith::Analyzer;
use tirlab_ir::tir::{Buffer, Expr, ExprKind, Stmt, StmtKind, Var};
use tirlab_ir::{DType, Map, Set};

/// Bounds the pairs that are compared in code that was unrolled by hand.
const DISTINCT_ACCESSES: usize = 128;

struct Access<'a> {
    buffer: &'a Buffer,
    indices: &'a [Expr],
    is_write: bool,
}

/// A buffer of which one lane may write an element that another lane reads or writes.
///
/// `analyzer` knows the ranges of the loops inside `body`. Buffers that `body` allocates are private to a lane.
pub(super) fn conflicting_buffer(
    body: &Stmt,
    lane: &Var,
    lanes: u16,
    analyzer: &mut Analyzer,
) -> Option<Buffer> {
    let mut inner: Set<Var> = Set::default();
    let mut accesses = Vec::new();
    body.walk(&mut |stmt| match stmt.kind() {
        StmtKind::Store {
            buffer, indices, ..
        } => accesses.push(Access {
            buffer,
            indices,
            is_write: true,
        }),
        StmtKind::For(found) => drop(inner.insert(found.var.clone())),
        StmtKind::Bind { var, .. } => drop(inner.insert(var.clone())),
        StmtKind::Allocate { buffer, .. } => drop(inner.insert(buffer.data.clone())),
        _ => {}
    });
    body.walk_exprs(&mut |expr| match expr.kind() {
        ExprKind::Load {
            buffer, indices, ..
        } => accesses.push(Access {
            buffer,
            indices,
            is_write: false,
        }),
        ExprKind::Let { var, .. } => drop(inner.insert(var.clone())),
        _ => {}
    });
    // A vector is stored in the order of its lanes, so a lone store may collide with itself, whatever its stride.
    if let StmtKind::Store { buffer, .. } = without_guards(body).kind()
        && accesses
            .iter()
            .filter(|access| access.buffer.data == buffer.data)
            .count()
            == 1
    {
        return None;
    }
    // Stores come first, so storage that is only read gets no entry.
    let mut by_storage: Map<&Var, Vec<&Access>> = Map::default();
    for access in accesses
        .iter()
        .filter(|access| !inner.contains(&access.buffer.data))
    {
        if access.is_write {
            by_storage.entry(&access.buffer.data).or_default();
        }
        let Some(seen) = by_storage.get_mut(&access.buffer.data) else {
            continue;
        };
        if seen
            .iter()
            .any(|other| other.buffer == access.buffer && other.indices == access.indices)
        {
            continue;
        }
        seen.push(access);
        let mut writes = seen.iter().filter(|other| other.is_write);
        if seen.len() > DISTINCT_ACCESSES
            || writes.any(|write| may_collide(write, access, lane, lanes, &inner, analyzer))
        {
            return Some(access.buffer.clone());
        }
    }
    None
}

fn without_guards(mut body: &Stmt) -> &Stmt {
    while let StmtKind::If {
        then,
        otherwise: None,
        ..
    } = body.kind()
    {
        body = then;
    }
    body
}

fn may_collide(
    write: &Access,
    other: &Access,
    lane: &Var,
    lanes: u16,
    inner: &Set<Var>,
    analyzer: &mut Analyzer,
) -> bool {
    let (a, b) = (write.buffer, other.buffer);
    if a != b
        && (a.dtype, &a.shape, &a.strides, &a.elem_offset)
            != (b.dtype, &b.shape, &b.strides, &b.elem_offset)
    {
        return true;
    }
    // It is enough that one dimension tells the lanes apart.
    !write
        .indices
        .iter()
        .zip(other.indices)
        .any(|(a, b)| separates(a, b, lane, lanes, inner, analyzer).is_some())
}

/// `Some` if `a` in one lane never equals `b` in another, whatever iterations of the inner loops each is in.
fn separates(
    a: &Expr,
    b: &Expr,
    lane: &Var,
    lanes: u16,
    inner: &Set<Var>,
    analyzer: &mut Analyzer,
) -> Option<()> {
    let varies = |atom: &Expr| {
        !atom.is_pure()
            || atom.any(&mut |part| {
                part.as_var()
                    .is_some_and(|var| var == lane || inner.contains(var))
            })
    };
    let ((moving_a, fixed_a), (moving_b, fixed_b)) = (
        Linear::of(a).partition(varies),
        Linear::of(b).partition(varies),
    );
    if a == b
        && let [(only, _)] = &moving_a.terms[..]
        && only.as_var().is_none()
        && let Some((stride, _)) = analyzer
            .linear(only, lane)
            .filter(|(stride, rest)| !varies(stride) && !varies(rest))
    {
        return analyzer.can_prove(&stride.gt(0)).then_some(());
    }
    let distance = Linear::of(&(fixed_a.to_expr(DType::I64) - fixed_b.to_expr(DType::I64)));
    let stride = i128::from(moving_a.factor_of(lane));
    if stride != i128::from(moving_b.factor_of(lane)) {
        return None;
    }
    let negated = moving_b
        .terms
        .iter()
        .map(|(atom, factor)| (atom, -i128::from(*factor)));
    let terms = moving_a
        .terms
        .iter()
        .chain(&distance.terms)
        .map(|(atom, factor)| (atom, i128::from(*factor)));
    let mut terms: Vec<(&Expr, i128)> = terms
        .chain(negated)
        .filter(|term| term.0.as_var() != Some(lane))
        .collect();
    terms.sort_by_key(|term| term.1.abs());

    // The small terms span an interval, and the large ones move it by multiples of their common divisor.
    let (mut low, mut high) = (i128::from(distance.constant), i128::from(distance.constant));
    for split in 0..=terms.len() {
        let period = terms[split..]
            .iter()
            .fold(0, |period, term| gcd(period, term.1.abs()));
        let hits = |step: i128| {
            let (low, high) = (low + stride * step, high + stride * step);
            if period == 0 {
                low <= 0 && 0 <= high
            } else {
                high.div_euclid(period) * period >= low
            }
        };
        if !(1..i128::from(lanes)).any(|step| hits(step) || hits(-step)) {
            return Some(());
        }
        let (atom, factor) = terms.get(split)?;
        let bounds = analyzer.bounds(atom);
        let ends = [
            i32::try_from(bounds.min).ok()?,
            i32::try_from(bounds.max).ok()?,
        ]
        .map(|end| i128::from(end) * factor);
        (low, high) = (low + ends[0].min(ends[1]), high + ends[0].max(ends[1]));
    }
    None
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}
