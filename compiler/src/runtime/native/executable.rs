//! A compiled program, loaded into executable memory.

use std::sync::{Arc, Mutex};

use memmap2::{Mmap, MmapMut};

use super::arena::{Arena, Spares};
use super::context::{Call, Context, Record, lock};
use super::{KernelProfile, ThreadPool, profile};
use tirlab_codegen::lir::Program;
use tirlab_codegen::x86::{self, Extensions, X86Options};
use tirlab_ir::Tensor;
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

type Entry = unsafe extern "C" fn(*const Context, *mut u64) -> i32;

/// The most that this machine has, if it runs native code at all.
pub(crate) fn detected_extensions() -> Option<Extensions> {
    std::cfg_select! {
        all(target_arch = "x86_64", unix) => {
            use std::is_x86_feature_detected as has;
            let levels = [
                (Extensions::Sse42, has!("sse4.2") && has!("popcnt")),
                (Extensions::Avx2, has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2") && has!("lzcnt")),
                (Extensions::Avx512, has!("avx512f") && has!("avx512vl") && has!("avx512dq")),
            ];
            levels.into_iter().map_while(|(level, is_present)| is_present.then_some(level)).last()
        }
        _ => None,
    }
}

pub(crate) struct Executable {
    program: Arc<Program>,
    options: X86Options,
    code: Mmap,
    entry: usize,
    constants: Vec<usize>,
    pool: Arc<ThreadPool>,
    max_memory: u64,
    spares: Arc<Spares>,
    /// A set of arenas for each call that has run at one time.
    idle_arenas: Mutex<Vec<Vec<Mutex<Arena>>>>,
}

impl Executable {
    /// Compiles `program` on the pool's threads, and loads it.
    pub(crate) fn new(
        program: Arc<Program>,
        options: X86Options,
        pool: Arc<ThreadPool>,
        max_memory: u64,
    ) -> Result<Executable> {
        if detected_extensions() < Some(options.extensions) {
            unsupported!(
                Span::NONE,
                "running native code anywhere but on x86-64 Unix with SSE4.2"
            );
        }
        let compiled = x86::compile(&program, &options, &*pool)?;
        let load = || {
            let mut code = MmapMut::map_anon(compiled.bytes.len())?;
            code.copy_from_slice(&compiled.bytes);
            code.make_exec()
        };
        let code = load().map_err(|error| {
            Diagnostic::limit(Span::NONE, format!("cannot map executable memory: {error}"))
        })?;
        let constants = program
            .constants
            .iter()
            .map(|constant| constant.bytes().as_ptr().expose_provenance())
            .collect();
        let spares = Spares::new(program.signature.outputs.len());
        Ok(Executable {
            program,
            options,
            code,
            entry: compiled.entry,
            constants,
            pool,
            max_memory,
            spares,
            idle_arenas: Mutex::default(),
        })
    }

    pub(crate) fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (slots, mut record) = self.call(inputs)?;
        let mut results = Vec::new();
        for (index, port) in self.program.signature.outputs.iter().enumerate() {
            let shape = slots[port.slot + 1..][..port.rank]
                .iter()
                .map(|extent| *extent as usize)
                .collect();
            results.push(
                match (
                    record.outputs.get_mut(index).and_then(Option::take),
                    port.input,
                ) {
                    (Some(output), _) => {
                        Tensor::from_shared(port.dtype, shape, output.into_bytes())?
                    }
                    (None, Some(input)) => inputs[input].clone(),
                    (None, None) => {
                        return Err(Diagnostic::bug(
                            Span::NONE,
                            format!("output {index} was not computed"),
                        ));
                    }
                },
            );
        }
        Ok(results)
    }

    /// Each kernel's share of one call, from the fastest of `runs`.
    pub(crate) fn profile(&self, inputs: &[Tensor], runs: usize) -> Result<Vec<KernelProfile>> {
        let options = X86Options {
            profile: true,
            ..self.options
        };
        let timed = Executable::new(
            self.program.clone(),
            options,
            self.pool.clone(),
            self.max_memory,
        )?;
        *lock(&timed.idle_arenas) = std::mem::take(&mut lock(&self.idle_arenas));
        let mut best = timed.call(inputs)?.1.timings;
        for _ in 0..runs {
            for (best, (_, time)) in best.iter_mut().zip(timed.call(inputs)?.1.timings) {
                best.1 = best.1.min(time);
            }
        }
        Ok(profile::by_kernel(&self.program, &best))
    }

    fn call(&self, inputs: &[Tensor]) -> Result<(Vec<u64>, Record)> {
        let signature = &self.program.signature;
        if inputs.len() != signature.inputs.len() {
            bail!(
                Span::NONE,
                "`{}` takes {} inputs, got {}",
                signature.name,
                signature.inputs.len(),
                inputs.len()
            );
        }
        let mut slots = vec![0; signature.slots];
        for (port, input) in signature.inputs.iter().zip(inputs) {
            if (input.dtype(), input.shape().len()) != (port.dtype, port.rank) {
                let (dtype, rank) = (input.dtype(), input.shape().len());
                bail!(
                    Span::NONE,
                    "`{}` must be {} of rank {}, got {dtype} of rank {rank}",
                    port.name,
                    port.dtype,
                    port.rank
                );
            }
            let values = [input.bytes().as_ptr().expose_provenance()]
                .into_iter()
                .chain(input.shape().iter().copied());
            slots[port.slot..]
                .iter_mut()
                .zip(values)
                .for_each(|(slot, value)| *slot = value as u64);
        }
        let arenas = lock(&self.idle_arenas)
            .pop()
            .unwrap_or_else(|| (0..self.pool.threads()).map(|_| Mutex::default()).collect());
        let call = Call {
            constants: &self.constants,
            pool: &self.pool,
            arenas: &arenas,
            spares: &self.spares,
            max_memory: self.max_memory,
            output_bytes: 0.into(),
            record: Mutex::default(),
        };
        // SAFETY: the code at `entry` was compiled with this signature for a processor like this one. The slots
        // describe live tensors of the right dtype and rank, and lowering keeps every access within them.
        let status = unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(self.code[self.entry..].as_ptr());
            entry(&call.context(0, 0), slots.as_mut_ptr())
        };
        let record = std::mem::take(&mut *lock(&call.record));
        arenas.iter().for_each(|arena| lock(arena).clear());
        lock(&self.idle_arenas).push(arenas);
        match record
            .trap
            .and_then(|(site, values)| Some(self.program.traps.get(site)?.diagnostic(values)))
        {
            Some(trap) => Err(trap),
            None if status != 0 => Err(Diagnostic::bug(
                Span::NONE,
                "the program stopped without a trap",
            )),
            None => Ok((slots, record)),
        }
    }
}
