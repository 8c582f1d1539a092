//! ONNX's operators, each written in Relax's.

mod image;
mod indexing;
mod math;
mod network;
mod reduce;
mod shape;

use std::sync::LazyLock;

use super::node::Node;
use tirlab_ir::Map;
use tirlab_ir::graph::Atom;
use tirlab_source::{Diagnostic, Result};

type Import = Box<dyn Fn(&Node) -> Result<Vec<Atom>> + Send + Sync>;

#[derive(Default)]
struct Table(Map<&'static str, Import>);

impl Table {
    /// Adds an operator with one output.
    fn one(
        &mut self,
        name: &'static str,
        import: impl Fn(&Node) -> Result<Atom> + Send + Sync + 'static,
    ) {
        self.many(name, move |node| Ok(vec![import(node)?]));
    }

    fn many(
        &mut self,
        name: &'static str,
        import: impl Fn(&Node) -> Result<Vec<Atom>> + Send + Sync + 'static,
    ) {
        self.0.insert(name, Box::new(import));
    }
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    for define in [
        math::define,
        shape::define,
        indexing::define,
        reduce::define,
        network::define,
        image::define,
    ] {
        define(&mut table);
    }
    table
});

pub(super) fn import(node: &Node) -> Result<Vec<Atom>> {
    let Some(import) = TABLE.0.get(node.kind()) else {
        let error = Diagnostic::unsupported(
            node.span,
            format!("the ONNX operator `{}`", super::listing::name(node.kind())),
        );
        return Err(error.with_suggestion(node.kind(), TABLE.0.keys()));
    };
    import(node)
}

/// What every family uses.
mod prelude {
    pub(super) use super::Table;
    pub(super) use crate::onnx::node::{Node, op, prims};
    pub(super) use tirlab_ir::graph::Atom;
    pub(super) use tirlab_ir::tir::Expr;
    pub(super) use tirlab_ir::{Attr, Attrs, DType, Tensor};
    pub(super) use tirlab_source::Result;

    pub(super) fn axes(axes: impl IntoIterator<Item = usize>) -> Attr {
        Attr::ints(axes.into_iter().map(|axis| axis as i64))
    }
}
