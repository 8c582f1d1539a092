//! Relax's operators, by family.

mod control;
mod convolution;
mod create;
mod detection;
mod elementwise;
mod extensions;
mod gather;
mod image;
mod layout;
mod linear;
mod manipulate;
mod normalize;
mod pool;
mod reduce;
mod regions;
mod runtime;
mod scatter;
mod search;
mod slice;
mod window;

use super::definition::Table;

pub(super) fn define(table: &mut Table) {
    elementwise::define(table);
    create::define(table);
    manipulate::define(table);
    slice::define(table);
    gather::define(table);
    scatter::define(table);
    reduce::define(table);
    search::define(table);
    linear::define(table);
    convolution::define(table);
    pool::define(table);
    normalize::define(table);
    image::define(table);
    regions::define(table);
    detection::define(table);
    extensions::define(table);
    control::define(table);
    runtime::define(table);
}

/// What every family uses.
mod prelude {
    pub(super) use crate::Builder;
    pub(super) use crate::compute::{
        Array, Outputs, Reducer, inserted, picked, ravel, replaced, spliced, unravel,
    };
    pub(super) use crate::context::{Context, decide, ensure};
    pub(super) use crate::definition::Table;
    pub(super) use tirlab_infer::relation::{same_extent, simplified};
    pub(super) use tirlab_ir::graph::{Atom, Dims, Type, Value};
    pub(super) use tirlab_ir::tir::{Expr, Intrinsic, IterKind, Stmt};
    pub(super) use tirlab_ir::{Attr, Attrs, DType, tuple};
    pub(super) use tirlab_source::Result;
}
