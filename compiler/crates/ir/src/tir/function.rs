use super::{Buffer, Callee, ExprKind, Stmt, StmtKind, Var};
use crate::{Attrs, DType, Name};
use tirlab_source::Span;

/// A parameter of a kernel.
#[derive(Clone, Debug)]
pub enum Param {
    /// Written `A: T.Buffer(…)`, or as a handle with a `T.match_buffer`.
    /// A variable that stands alone in its layout is bound by the argument.
    Buffer(Buffer),
    /// A number, or a pointer that no buffer describes.
    Scalar(Var),
}

impl Param {
    /// The name by which its argument is given.
    pub fn name(&self) -> &Name {
        match self {
            Param::Buffer(buffer) => &buffer.name,
            Param::Scalar(var) => var.name(),
        }
    }

    /// The buffer, if it is one.
    pub fn as_buffer(&self) -> Option<&Buffer> {
        match self {
            Param::Buffer(buffer) => Some(buffer),
            Param::Scalar(_) => None,
        }
    }
}

/// A TIR function. If it has blocks, its body is a block named `root`, with no iterators.
#[derive(Clone, Debug)]
pub struct PrimFunc {
    /// Its parameters, in order.
    pub params: Vec<Param>,
    /// [`DType::VOID`] unless it returns a number.
    pub returns: DType,
    /// Keys are in TVM 0.27's spelling, such as `tirx.noalias`.
    pub attrs: Attrs,
    /// What it does.
    pub body: Stmt,
    /// Whether only the module's own functions may call it.
    pub private: bool,
    /// Where it was defined.
    pub span: Span,
}

impl PrimFunc {
    /// The attribute that keeps the automatic scheduler away.
    pub const IS_SCHEDULED: &str = "tirx.is_scheduled";
    /// The promise that no two parameters share memory.
    pub const NO_ALIAS: &str = "tirx.noalias";

    /// A public function that returns nothing.
    pub fn new(params: Vec<Param>, body: Stmt, span: Span) -> PrimFunc {
        PrimFunc {
            params,
            returns: DType::VOID,
            attrs: Attrs::new(),
            body,
            private: false,
            span,
        }
    }

    /// The same kernel with another body.
    pub fn with_body(&self, body: Stmt) -> PrimFunc {
        PrimFunc {
            body,
            ..self.clone()
        }
    }

    /// The parameters that are buffers.
    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.params.iter().filter_map(Param::as_buffer)
    }

    /// Whether it still has blocks, which schedules need.
    pub fn has_blocks(&self) -> bool {
        self.body
            .any(&mut |stmt| matches!(stmt.kind(), StmtKind::Block(_)))
    }

    /// Whether it calls another function of its module.
    pub fn calls_functions(&self) -> bool {
        self.body.any_expr(&mut |expr| {
            matches!(
                expr.kind(),
                ExprKind::Call {
                    callee: Callee::Global(_),
                    ..
                }
            )
        })
    }

    /// The variables in the layouts of buffer parameters, each once, in order of appearance.
    pub fn symbols(&self) -> Vec<Var> {
        let mut symbols = Vec::new();
        for expr in self.buffers().flat_map(Buffer::layout_exprs) {
            expr.collect_vars(&mut symbols);
        }
        symbols
    }
}
