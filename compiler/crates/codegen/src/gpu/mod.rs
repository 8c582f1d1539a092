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

use tirlab_ir::tir::MemoryLevel;
use tirlab_ir::{Module, Name};
use tirlab_source::{Result, Span};

use self::kernel::Kernel;
use self::names::Names;
use self::writer::{Dialect, Writer};
use crate::Line;

/// How a host calls one kernel of a file.
pub struct EntryPoint {
    /// The device function that it was made from.
    pub function: Name,
    /// Its identifier.
    pub name: String,
    /// For each pointer that it takes, whether it stores through it.
    pub writes: Vec<bool>,
}

/// One WGSL module with an entry point for each of the module's launches.
pub fn wgsl(module: &Module) -> Result<Vec<Line>> {
    wgsl_with_entry_points(module).map(|(lines, _)| lines)
}

/// As [`wgsl`], for a host that launches them.
pub fn wgsl_with_entry_points(module: &Module) -> Result<(Vec<Line>, Vec<EntryPoint>)> {
    source::<wgsl::Wgsl>(module)
}

/// One CUDA file with a kernel for each of the module's launches.
pub fn cuda(module: &Module) -> Result<Vec<Line>> {
    source::<cuda::Cuda>(module).map(|(lines, _)| lines)
}

fn source<D: Dialect>(module: &Module) -> Result<(Vec<Line>, Vec<EntryPoint>)> {
    let mut entry_points = Vec::new();
    let (mut dialect, mut names, mut kernels) = (D::default(), Names::default(), Vec::new());
    for (name, function) in module.prim_funcs().filter(|(_, it)| it.body.has_threads()) {
        let kernel = Kernel::of(name, function, &mut names, D::HAS_GLOBAL_MEMORY_NAMES)?;
        let lines = Writer::new(&mut dialect, &kernel, names.clone()).finish();
        kernels.push(Line::new("", Span::NONE));
        let lines = lines.map_err(|error| error.or_at(function.span))?;
        kernels.extend(lines.into_iter().map(|line| line.within(name)));
        let pointers = kernel.memories_at(MemoryLevel::Device);
        entry_points.push(EntryPoint {
            function: name.clone(),
            name: kernel.name.clone(),
            writes: pointers.map(|memory| memory.is_written).collect(),
        });
    }
    let preamble = dialect.preamble();
    let preamble = preamble.lines().map(|text| Line::new(text, Span::NONE));
    Ok((preamble.chain(kernels).collect(), entry_points))
}
