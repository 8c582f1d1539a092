//! Strength reduction: in an innermost loop, `base + counter * step` becomes a pointer that is stepped.

use super::{Summary, Types};
use crate::lir::{BinaryOp, Inst, InstKind, Op, Reg, Type, walk};
use tirlab_ir::{Map, Set};

pub(super) fn step_pointers(body: &mut Vec<Inst>, summary: &Summary, types: &mut Types<'_>) {
    let mut rewritten = Vec::with_capacity(body.len());
    for mut inst in body.drain(..) {
        inst.bodies_mut()
            .for_each(|body| step_pointers(body, summary, types));
        if let InstKind::For {
            counter,
            start,
            body,
            ..
        } = &mut inst.kind
        {
            let before = step_in_loop(*counter, *start, body, summary, types);
            rewritten.extend(before.into_iter().map(|kind| Inst {
                kind,
                span: inst.span,
            }));
        }
        rewritten.push(inst);
    }
    *body = rewritten;
}

/// Returns what must run before the loop.
fn step_in_loop(
    counter: Reg,
    start: Reg,
    body: &mut Vec<Inst>,
    summary: &Summary,
    types: &mut Types<'_>,
) -> Vec<InstKind> {
    let (mut varying, mut is_innermost) = (Set::from_iter([counter]), true);
    walk(body, &mut |inst| {
        varying.extend(inst.result());
        is_innermost &= !matches!(inst.kind, InstKind::For { .. });
    });
    if !is_innermost {
        return Vec::new();
    }
    // For each multiple of the counter: its step, and how many of its readers are left.
    let mut multiples: Map<Reg, (Reg, u32)> = Map::default();
    let (mut before, mut steps, mut removed) = (Vec::new(), Vec::new(), Set::default());
    walk(body, &mut |inst| match inst.kind {
        InstKind::Set(result, _) if summary.is_variable(result) => {}
        InstKind::Set(product, Op::Binary(BinaryOp::Mul, a, b)) if a == counter || b == counter => {
            let step = if a == counter { b } else { a };
            if !varying.contains(&step) {
                multiples.insert(product, (step, summary.reads[product.index()]));
            }
        }
        InstKind::Set(pointer, Op::Offset(base, bytes)) if !varying.contains(&base) => {
            let Some((step, readers)) = multiples.get_mut(&bytes) else {
                return;
            };
            if summary.constant(start) == Some(0) {
                before.push(InstKind::Set(pointer, Op::Copy(base)));
            } else {
                let skipped = types.add(Type::I64);
                before.push(InstKind::Set(
                    skipped,
                    Op::Binary(BinaryOp::Mul, start, *step),
                ));
                before.push(InstKind::Set(pointer, Op::Offset(base, skipped)));
            }
            steps.push(Inst {
                kind: InstKind::Set(pointer, Op::Offset(pointer, *step)),
                span: inst.span,
            });
            *readers -= 1;
            removed.extend(
                [pointer]
                    .into_iter()
                    .chain((*readers == 0).then_some(bytes)),
            );
        }
        _ => {}
    });
    remove_sets(body, &removed);
    body.extend(steps);
    before
}

fn remove_sets(body: &mut Vec<Inst>, removed: &Set<Reg>) {
    body.retain(|inst| {
        inst.result()
            .is_none_or(|result| !removed.contains(&result))
    });
    body.iter_mut()
        .flat_map(Inst::bodies_mut)
        .for_each(|body| remove_sets(body, removed));
}
