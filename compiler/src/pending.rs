//! Signatures of parts that are still to come.

use crate::source::{Result, Span, unsupported};

pub(crate) mod lower {
    use super::*;
    pub(crate) fn lower(_: &crate::ir::Module, _: &str, _: crate::passes::Machine, _: &dyn crate::source::Host) -> Result<crate::codegen::lir::Program> { unsupported!(Span::NONE, "code generation") }
}
pub(crate) mod view {
    use super::*;
    pub(crate) fn tree_text(_: &[crate::frontend::SyntaxNode]) -> String { String::new() }
    pub(crate) fn graph_dot(_: &crate::ir::Module, _: Option<&str>) -> Result<String> { unsupported!(Span::NONE, "drawing") }
    pub(crate) fn graph_svg(_: &crate::ir::Module, _: Option<&str>) -> Result<String> { unsupported!(Span::NONE, "drawing") }
}
pub(crate) mod native {
    use super::*;
    use std::sync::Arc;
    use crate::{ir::Tensor, codegen::x86::X86Options};
    pub(crate) struct ThreadPool(std::time::Instant);
    impl ThreadPool { pub(crate) fn new(_: usize) -> Arc<ThreadPool> { Arc::new(ThreadPool(std::time::Instant::now())) } }
    impl crate::source::Host for ThreadPool { fn now(&self) -> std::time::Duration { self.0.elapsed() } }
    pub(crate) fn detected_options() -> X86Options { X86Options::WIDE }
    pub(crate) struct Executable;
    pub(crate) struct KernelProfile { pub(crate) name: crate::ir::Name, pub(crate) calls: u64, pub(crate) time: std::time::Duration, pub(crate) flops: Option<u64>, pub(crate) bytes: Option<u64> }
    pub(crate) struct Peaks { pub(crate) gflops: f64, pub(crate) gigabytes_per_second: f64 }
    pub(crate) fn measure_peaks(_: &ThreadPool) -> Peaks { unimplemented!() }
    impl Executable {
        pub(crate) fn new(_: Arc<crate::codegen::lir::Program>, _: X86Options, _: Arc<ThreadPool>, _: u64) -> Result<Executable> { unsupported!(Span::NONE, "code generation") }
        pub(crate) fn run(&self, _: &[Tensor]) -> Result<Vec<Tensor>> { unimplemented!() }
        pub(crate) fn profile(&self, _: &[Tensor], _: usize) -> Result<Vec<KernelProfile>> { unimplemented!() }
    }
}
