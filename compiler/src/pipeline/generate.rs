//! Chooses a generator, and hands it the newest stage.

use super::Compilation;
use super::threads::has_threads;
use crate::target::{
    Artifact, CodeGenerator, CodeKind, LIR, Line, Purpose, Request, Target, target_for_listing,
};
use tirlab_codegen::lower::Zeroing;
use tirlab_codegen::{InstructionSet, lir};
use tirlab_ir::{Machine, Module};
use tirlab_passes::{front, graph, tir};
use tirlab_source::{Diagnostic, Result, Setting, Span, with_deep_stack};

/// The processor that this process can run machine code on.
pub(crate) fn this_processor() -> Option<InstructionSet> {
    std::cfg_select! {
        feature = "native" => crate::runtime::processor::detect(),
        _ => None,
    }
}

/// The processor that listings are made for. Where no machine code runs, as in a browser, that is a common one.
fn listed_processor() -> InstructionSet {
    this_processor().unwrap_or(InstructionSet::Avx2)
}

/// Refuses a program that lacks the values of its constants.
pub(super) fn require_constants(module: &Module) -> Result<()> {
    let Some(reference) = graph::first_omitted_constant(module) else {
        return Ok(());
    };
    let message = format!(
        "cannot run without the value of constant {} of `{}`, whose metadata was omitted",
        reference.index, reference.key
    );
    Err(Diagnostic::invalid(reference.span, message)
        .with_help("print the module with `mod.script(show_meta=True)`")
        .with_setting(Setting::RandomConstants))
}

impl Compilation {
    /// The newest stage's code, for people to read.
    ///
    /// The built-in generators list `"lir"`, `"clif"`, `"asm"` and `"wat"`. For a listing that the target's own lacks,
    /// another backend's generator compiles the same schedules. For `"cuda"` and `"wgsl"`, their target's passes run first.
    pub fn listing(&self, name: &str) -> Result<Vec<Line>> {
        let is_own = |target: &Target| target.generator().listings().contains(&name);
        if target_for_listing(name).is_some() && !self.target.as_ref().is_some_and(is_own) {
            return self.for_gpu_listing(name)?.listing(name);
        }
        let generator = self.generator(&format!("the listing `{name}`"), |found| {
            found.listings().contains(&name)
        })?;
        self.with_request(Purpose::Read, |request| generator.listing(name, &request))
    }

    /// The names that [`listing`](Self::listing) takes for this target: those of its generator and, if that works on
    /// the low-level IR, those of the other generators that do. A program with GPU threads also has the GPUs'.
    pub fn listings(&self) -> Vec<String> {
        let Some(own) = self.target.as_ref().map(|target| target.generator()) else {
            return Vec::new();
        };
        let lowers = |generator: &CodeGenerator| generator.listings().contains(&LIR);
        let mut generators = Vec::new();
        if lowers(own) {
            generators.extend(self.compiler.registry.generators().filter(lowers));
        }
        generators.push(own.clone());
        if self.checked().is_ok_and(has_threads) {
            generators.extend(
                self.compiler
                    .registry
                    .generators()
                    .filter(|it| it.kind() == CodeKind::Gpu),
            );
        }
        let mut names = Vec::<String>::new();
        for name in generators.iter().flat_map(|generator| generator.listings()) {
            if names.iter().all(|known| known != name) {
                names.push((*name).to_owned());
            }
        }
        names
    }

    /// The newest stage in the low-level IR, with vectors as wide as `machine` has.
    pub(crate) fn lower(&self, machine: Machine) -> Result<lir::Program> {
        self.with_request(Purpose::Run, |request| request.lower(machine, &[]))
    }

    /// The newest stage's code, of a kind that the caller `accepts`. `what` names that kind.
    pub(super) fn generate(
        &self,
        what: &str,
        accepts: impl Fn(CodeKind) -> bool,
        purpose: Purpose,
        relaxed_simd: bool,
    ) -> Result<Artifact> {
        let generator = self.generator(what, |found| accepts(found.kind()))?;
        self.with_request(purpose, |request| {
            generator.generate(&Request {
                relaxed_simd,
                ..request
            })
        })
    }

    /// The target's generator if it `suits`, and else the registered one that does and is nearest to it.
    fn generator(
        &self,
        what: &str,
        suits: impl Fn(&CodeGenerator) -> bool,
    ) -> Result<CodeGenerator> {
        self.result()?;
        let target = self.target.as_ref();
        let own = target
            .ok_or_else(|| Diagnostic::bug(Span::NONE, "a sound program has no target"))?
            .generator();
        if suits(own) {
            return Ok(own.clone());
        }
        let here = listed_processor().architecture();
        let distance = |other: &CodeGenerator| {
            let is_foreign =
                matches!(other.kind(), CodeKind::MachineCode(architecture) if architecture != here);
            (
                is_foreign,
                other.machine().vector_bytes != own.machine().vector_bytes,
            )
        };
        let nearest = self
            .compiler
            .registry
            .generators()
            .filter(suits)
            .min_by_key(distance);
        nearest.ok_or_else(|| {
            Diagnostic::invalid(
                Span::NONE,
                format!("no registered backend generates {what}"),
            )
        })
    }

    fn with_request<T>(
        &self,
        purpose: Purpose,
        generate: impl FnOnce(Request) -> Result<T>,
    ) -> Result<T> {
        with_deep_stack(|| {
            let max_memory = self.compiler.max_memory;
            let module = if purpose == Purpose::Read {
                &graph::randomize_constants(self.result()?, max_memory, |_| 0)?
            } else {
                self.result()?
            };
            require_constants(module)?;
            let entry = self.entry()?.0;
            front::require_relax(module, Some(entry))?;
            generate(Request {
                module,
                entry,
                purpose,
                host: self.compiler.host(),
                max_memory,
                processor: match purpose {
                    Purpose::Run => this_processor(),
                    Purpose::Read => Some(listed_processor()),
                    Purpose::Build => None,
                },
                relaxed_simd: true,
                zeroing: &zeroing_for(&self.own_kernels),
            })
        })
    }
}

/// The memory that the user's own kernels may read before they write it. It must then hold zeros, as it does in the
/// interpreter. Passes keep the names of such kernels, since only a kernel that writes all its memory is fused.
fn zeroing_for(checked: &Module) -> Zeroing {
    let mut zeroing = Zeroing::default();
    for (name, kernel) in checked.prim_funcs() {
        let unwritten = tir::unwritten_memory(kernel);
        if unwritten.has_temporaries {
            zeroing.temporaries.insert(name.clone());
        }
        zeroing.outputs.insert(name.clone(), unwritten.params);
    }
    zeroing
}
