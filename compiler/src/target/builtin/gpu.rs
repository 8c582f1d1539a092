//! `cuda` and `webgpu`. Their code is text for a GPU's own compiler, so running one of these targets simulates it.

use crate::target::{Artifact, Backend, BuiltFile, CodeGenerator, CodeKind, Generator, Request};
use tirlab_codegen::Line;
use tirlab_ir::{Attr, Attrs, Machine, Module};
use tirlab_passes::gpu::{self, GpuLimits, Warps};
use tirlab_passes::{Pass, autoschedule, fuse, graph, layout, tir};
use tirlab_source::{Result, Span, unsupported};

/// Writes the kernels of a module.
pub(super) type Emitter = fn(&Module) -> Result<Vec<Line>>;

/// TVM's names for the limits of a block.
const THREADS: &str = "max_num_threads";
const SHARED_BYTES: &str = "max_shared_memory_per_block";

/// Whether passing a limit is an error, and not a warning.
const STRICT: &str = "strict";

#[derive(Clone, Copy)]
pub(in crate::target) struct Gpu {
    name: &'static str,
    summary: &'static str,
    listing: [&'static str; 1],
    extension: &'static str,
    warps: Warps,
    limits: GpuLimits,
    /// Whether tensors may lie in one allocation. WebGPU refuses a buffer that is bound both to read and to write.
    shares_storage: bool,
    /// `None` in a registry without generators.
    emitter: Option<Emitter>,
}

impl Gpu {
    pub(super) fn cuda(emitter: Option<Emitter>) -> Gpu {
        Gpu {
            name: "cuda",
            summary: "CUDA source for NVIDIA's GPUs; running it simulates them",
            listing: ["cuda"],
            extension: "cu",
            warps: Warps::Native,
            limits: GpuLimits::CUDA,
            shares_storage: true,
            emitter,
        }
    }

    pub(super) fn webgpu(emitter: Option<Emitter>) -> Gpu {
        // What TVM's target of this name assumes of a device.
        let limits = GpuLimits {
            threads: 256,
            shared_bytes: 32 << 10,
            dynamic_shared_bytes: 32 << 10,
        };
        Gpu {
            name: "webgpu",
            summary: "WGSL for WebGPU; running it simulates a GPU",
            listing: ["wgsl"],
            extension: "wgsl",
            warps: Warps::Emulated,
            limits,
            shares_storage: false,
            emitter,
        }
    }
}

/// The target whose listing is `name`, for one who wants to read its code whether or not a device could launch it.
pub fn target_for_listing(name: &str) -> Option<String> {
    let targets = [Gpu::cuda(None), Gpu::webgpu(None)];
    let target = targets
        .into_iter()
        .find(|target| target.listing == [name])?;
    Some(format!("{} -{STRICT}=0", target.name))
}

impl Backend for Gpu {
    fn name(&self) -> &str {
        self.name
    }

    fn summary(&self) -> &str {
        self.summary
    }

    fn attributes(&self) -> Vec<(String, Attr)> {
        vec![
            (THREADS.to_owned(), self.limits.threads.into()),
            (SHARED_BYTES.to_owned(), self.limits.shared_bytes.into()),
            (STRICT.to_owned(), true.into()),
        ]
    }

    fn pipeline(&self, mut passes: Vec<Pass>, attributes: &Attrs) -> Vec<Pass> {
        let for_cpus = [
            layout::PASSES,
            fuse::PASSES,
            autoschedule::PASSES,
            tir::PASSES,
        ]
        .concat();
        passes.retain(|pass| !for_cpus.contains(pass));
        if !self.shares_storage {
            passes.retain(|pass| *pass != graph::STATIC_PLAN_BLOCK_MEMORY);
        }
        for pass in passes
            .iter_mut()
            .filter(|pass| **pass == gpu::SIMULATE_THREADS)
        {
            *pass = gpu::DEFAULT_GPU_SCHEDULE;
        }
        let stated = |key: &str, default| {
            attributes
                .get(key)
                .and_then(Attr::as_int)
                .unwrap_or(default)
        };
        let shared_bytes = stated(SHARED_BYTES, self.limits.shared_bytes);
        let limits = GpuLimits {
            threads: stated(THREADS, self.limits.threads),
            shared_bytes,
            dynamic_shared_bytes: match self.warps {
                Warps::Native => self.limits.dynamic_shared_bytes.max(shared_bytes),
                Warps::Emulated => shared_bytes,
            },
        };
        passes.extend(gpu::lowering(self.warps, limits, attributes.flag(STRICT)));
        passes
    }

    fn code_generator(&self, _: &Attrs) -> Option<CodeGenerator> {
        Some(CodeGenerator::new(*self))
    }
}

impl Generator for Gpu {
    /// The processor that simulates it.
    fn machine(&self) -> Machine {
        Machine::SIMD128
    }

    fn kind(&self) -> CodeKind {
        CodeKind::Gpu
    }

    fn generate(&self, request: &Request) -> Result<Artifact> {
        let lines = self.listing(self.listing[0], request)?;
        let text: String = lines.into_iter().map(|line| line.text + "\n").collect();
        Ok(Artifact::files(vec![BuiltFile::new(self.extension, text)]))
    }

    fn listings(&self) -> &[&str] {
        &self.listing
    }

    fn listing(&self, _: &str, request: &Request) -> Result<Vec<Line>> {
        match self.emitter {
            Some(emit) => emit(request.module),
            None => unsupported!(
                Span::NONE,
                "generating code with a registry that has no generators"
            ),
        }
    }
}
