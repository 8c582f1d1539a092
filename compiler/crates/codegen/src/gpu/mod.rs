//! WGSL and CUDA, written straight from TIR: a GPU's own compiler does what the low-level IR does for a CPU.
//!
//! Both hold the device functions that `SplitHostDevice` leaves, and nothing of the host. Neither checks any bounds.

mod code;
mod cuda;
mod expr;
mod kernel;
mod names;
mod wgsl;
mod writer;

use tirlab_ir::Module;
use tirlab_source::{Result, Span};

use self::kernel::Kernel;
use self::names::Names;
use self::writer::{Dialect, Writer};
use crate::Line;

/// One WGSL module with an entry point for each of the module's launches.
pub fn wgsl(module: &Module) -> Result<Vec<Line>> {
    source::<wgsl::Wgsl>(module)
}

/// One CUDA file with a kernel for each of the module's launches.
pub fn cuda(module: &Module) -> Result<Vec<Line>> {
    source::<cuda::Cuda>(module)
}

fn source<D: Dialect>(module: &Module) -> Result<Vec<Line>> {
    let (mut dialect, mut names, mut kernels) = (D::default(), Names::default(), Vec::new());
    for (name, function) in module.prim_funcs().filter(|(_, it)| it.body.has_threads()) {
        let kernel = Kernel::of(name, function, &mut names, D::HAS_GLOBAL_MEMORY_NAMES)?;
        let lines = Writer::new(&mut dialect, &kernel, names.clone()).finish();
        kernels.push(Line::new("", Span::NONE));
        let lines = lines.map_err(|error| error.or_at(function.span))?;
        kernels.extend(lines.into_iter().map(|line| line.within(name)));
    }
    let preamble = dialect.preamble();
    let preamble = preamble.lines().map(|text| Line::new(text, Span::NONE));
    Ok(preamble.chain(kernels).collect())
}
