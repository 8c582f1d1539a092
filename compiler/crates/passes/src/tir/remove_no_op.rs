use crate::Context;
use tirlab_ir::Attr;
use tirlab_ir::Set;
use tirlab_ir::tir::{Buffer, Expr, ExprKind, Intrinsic, Loop, PrimFunc, Stmt, StmtKind, Var};
use tirlab_source::Result;

/// Drops empty loops and branches, values that are not used, and definitions that nothing refers to.
///
/// Anything that reads memory stays, since it may trap.
pub(super) fn remove_no_ops(kernel: &PrimFunc, _: &Context) -> Result<Stmt> {
    let uses = Uses::of(&kernel.body);
    let unused =
        |buffer: &Buffer| !uses.buffers.contains(buffer) && buffer.layout_exprs().all(is_inert);
    Ok(kernel.body.rewrite(|stmt| {
        let does_nothing = match stmt.kind() {
            StmtKind::For(Loop {
                min, extent, body, ..
            }) => {
                is_inert(min)
                    && is_inert(extent)
                    && (body.is_nop() || extent.as_int().is_some_and(|count| count <= 0))
            }
            StmtKind::If {
                condition,
                then,
                otherwise: Some(otherwise),
            } if otherwise.is_nop() => {
                if !(then.is_nop() && is_inert(condition)) {
                    return Some(Stmt::guarded(condition.clone(), then.clone(), stmt.span()));
                }
                true
            }
            StmtKind::If {
                condition,
                then,
                otherwise: None,
            } => then.is_nop() && is_inert(condition),
            StmtKind::Attr { body, .. } => body.is_nop(),
            StmtKind::Evaluate(value) => {
                is_inert(value) || matches!(value.as_intrinsic(), Some((Intrinsic::Assume, _)))
            }
            StmtKind::Assert { condition, .. } => condition.is_int(1),
            StmtKind::Bind { var, value } => !uses.vars.contains(var) && is_inert(value),
            StmtKind::Allocate { buffer, .. } => {
                unused(buffer) && !uses.vars.contains(&buffer.data)
            }
            StmtKind::Declare(buffer) => unused(buffer),
            _ => false,
        };
        does_nothing.then(Stmt::nop)
    }))
}

fn is_inert(expr: &Expr) -> bool {
    expr.is_pure() && !expr.may_trap()
}

#[derive(Default)]
struct Uses {
    vars: Set<Var>,
    buffers: Set<Buffer>,
}

impl Uses {
    fn of(body: &Stmt) -> Uses {
        let mut uses = Uses::default();
        body.walk(&mut |stmt| {
            stmt.for_each_expr(|expr| uses.add(expr));
            match stmt.kind() {
                StmtKind::Store { buffer, .. }
                | StmtKind::Attr {
                    node: Attr::Buffer(buffer),
                    ..
                } => {
                    uses.buffers.insert(buffer.clone());
                }
                StmtKind::Attr {
                    node: Attr::Expr(node),
                    ..
                } => uses.add(node),
                StmtKind::Declare(view) => drop(uses.vars.insert(view.data.clone())),
                StmtKind::Block(block) => {
                    let declared = block.reads.iter().chain(&block.writes).flatten();
                    for region in declared.chain(block.matches.iter().map(|found| &found.source)) {
                        uses.buffers.insert(region.buffer.clone());
                        region
                            .ranges
                            .iter()
                            .flat_map(|range| [&range.min, &range.extent])
                            .for_each(|end| uses.add(end));
                    }
                }
                _ => {}
            }
        });
        uses
    }

    fn add(&mut self, expr: &Expr) {
        expr.walk(&mut |part| match part.kind() {
            ExprKind::Var(var) => drop(self.vars.insert(var.clone())),
            ExprKind::Load { buffer, .. } => drop(self.buffers.insert(buffer.clone())),
            _ => {}
        });
    }
}
