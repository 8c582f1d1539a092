use super::{Attr, Attrs, Name};
use tirlab_source::Span;

/// A request for a pass, as a script or a pass list writes it: `relax.transform.FuseOps(fuse_opt_level=0)`.
#[derive(Clone, Debug, PartialEq)]
pub struct PassCall {
    /// With TVM's namespace, where that is known, and without `tvm.`.
    pub name: Name,
    /// The arguments that are given by position.
    pub args: Vec<Attr>,
    /// The arguments that are given by keyword.
    pub keywords: Attrs,
    /// The `config` of the `PassContext` that it runs in.
    pub config: Attrs,
    /// Where a script makes the request.
    pub span: Span,
}

impl PassCall {
    /// A request with no arguments.
    pub fn new(name: impl Into<Name>, span: Span) -> PassCall {
        PassCall {
            name: name.into(),
            args: Vec::new(),
            keywords: Attrs::new(),
            config: Attrs::new(),
            span,
        }
    }
}
