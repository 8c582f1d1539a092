//! ONNX's operators, each written in Relax's.

mod activation;
mod attention;
mod convolution;
mod deformable;
mod fused;
mod fused_attention;
mod image;
mod indexing;
mod linear;
mod math;
mod normalize;
mod pad;
mod pool;
mod quantize;
mod quantized;
mod random;
mod recurrent;
mod reduce;
mod resize;
mod sequence;
mod shape;
mod signal;
mod window;

use std::sync::LazyLock;

use tirlab_ir::graph::Atom;
use tirlab_ir::{DType, Map};
use tirlab_source::{Diagnostic, Result};

use super::node::{Node, accumulator};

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

    /// Adds an operator of several steps. On 16-bit floats it computes in float32 and rounds once.
    fn composite(
        &mut self,
        name: &'static str,
        import: impl Fn(&Node) -> Result<Atom> + Send + Sync + 'static,
    ) {
        self.composite_many(name, move |node| Ok(vec![import(node)?]));
    }

    fn composite_many(
        &mut self,
        name: &'static str,
        import: impl Fn(&Node) -> Result<Vec<Atom>> + Send + Sync + 'static,
    ) {
        self.many(name, move |node| {
            let dtype = node.dtype(0)?;
            let mut outputs = import(&node.widened()?)?;
            if accumulator(dtype) == dtype {
                return Ok(outputs);
            }
            for output in &mut outputs {
                if node.type_of(output)?.1 == DType::F32 {
                    *output = node.cast(output, dtype)?;
                }
            }
            Ok(outputs)
        });
    }
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    for define in [
        activation::define,
        attention::define,
        convolution::define,
        deformable::define,
        fused::define,
        fused_attention::define,
        image::define,
        indexing::define,
        linear::define,
        math::define,
        normalize::define,
        pad::define,
        pool::define,
        quantize::define,
        quantized::define,
        random::define,
        recurrent::define,
        reduce::define,
        resize::define,
        sequence::define,
        shape::define,
        signal::define,
    ] {
        define(&mut table);
    }
    table
});

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    TABLE.0.keys().copied()
}

pub(super) fn import(node: &Node) -> Result<Vec<Atom>> {
    import_as(&node.proto.qualified_name(), node)
}

fn import_as(name: &str, node: &Node) -> Result<Vec<Atom>> {
    match TABLE.0.get(name) {
        Some(import) => import(node),
        None => Err(Diagnostic::bug(
            node.span,
            format!("`{name}` has a schema and no importer"),
        )),
    }
}

/// The first output of the operator `name`, given the inputs and attributes of `node`.
fn delegate(name: &str, node: &Node) -> Result<Atom> {
    let first = import_as(name, node)?.into_iter().next();
    first.ok_or_else(|| Diagnostic::bug(node.span, format!("`{name}` gave no output")))
}

/// What every family uses.
mod prelude {
    pub(super) use tirlab_infer::relation::simplified;
    pub(super) use tirlab_ir::graph::Atom;
    pub(super) use tirlab_ir::tir::Expr;
    pub(super) use tirlab_ir::{Attr, Attrs, DType, Scalar, Tensor};
    pub(super) use tirlab_source::Result;

    pub(super) use super::{Table, delegate};
    pub(super) use crate::onnx::node::{Node, accumulator, axes, literal_shape, op, prims};
}
