//! A compiled program, loaded into executable memory.

use std::sync::{Arc, Mutex};

use memmap2::Mmap;

use super::arena::{Arena, Spares};
use super::context::{Call, Context, Record, lock};
use super::{KernelProfile, ThreadPool, profile};
use crate::runtime::c_compiler::{BuildFolder, Linkage};
use crate::runtime::{code_memory, processor};
use crate::target::MachineCode;
use tirlab_codegen::lir::Program;
use tirlab_codegen::{c, cranelift};
use tirlab_ir::Tensor;
use tirlab_source::{Cancellation, Diagnostic, Result, Span, bail, unsupported};

type Entry = unsafe extern "C" fn(*const Context, *mut u64) -> i32;

/// Room for the spills of calls that nest to their limit. It is less than a usual thread has, so few calls must move.
const CODE_STACK_BYTES: usize = 1 << 20;

/// What keeps the code in memory.
enum Loaded {
    Mapped {
        _memory: Mmap,
        options: cranelift::Options,
    },
    Library {
        _library: libloading::Library,
    },
}

pub(crate) struct Executable {
    program: Arc<Program>,
    loaded: Loaded,
    entry: Entry,
    constants: Vec<usize>,
    pool: Arc<ThreadPool>,
    max_memory: u64,
    spares: Arc<Spares>,
    /// A set of arenas for each call that has run at one time.
    idle_arenas: Mutex<Vec<Vec<Mutex<Arena>>>>,
}

impl Executable {
    pub(crate) fn of_machine_code(
        machine: MachineCode,
        pool: Arc<ThreadPool>,
        max_memory: u64,
    ) -> Result<Executable> {
        let MachineCode {
            program,
            options,
            code,
        } = machine;
        if !processor::detect().is_some_and(|found| found.includes(options.instruction_set)) {
            let architecture = options.instruction_set.architecture();
            let error = Diagnostic::unsupported(
                Span::NONE,
                format!("running {architecture} code on this machine"),
            );
            return Err(error.with_help(
                "choose another target, or build a library for a machine that can run it",
            ));
        }
        let memory = code_memory::map(&code.bytes)?;
        // SAFETY: the code at `entry` was compiled with this signature, for a processor like this one.
        let entry =
            unsafe { std::mem::transmute::<*const u8, Entry>(memory[code.entry..].as_ptr()) };
        let loaded = Loaded::Mapped {
            _memory: memory,
            options,
        };
        Ok(Executable::new(program, loaded, entry, pool, max_memory))
    }

    /// Has the system's compiler compile the generated `functions` of `program`, and loads them.
    pub(crate) fn of_c(
        program: Arc<Program>,
        functions: &str,
        pool: Arc<ThreadPool>,
        max_memory: u64,
    ) -> Result<Executable> {
        let folder = BuildFolder::new()?;
        let path = folder.compile(&c::hosted(functions), Linkage::Shared, None)?;
        let failed =
            |error| Diagnostic::invalid(Span::NONE, format!("cannot load the compiled C: {error}"));
        // SAFETY: the library was just built from generated C alone, which has no initialisers.
        let library = unsafe { libloading::Library::new(&path) }.map_err(failed)?;
        // SAFETY: `c::hosted` defines the entry with this signature.
        let entry = *unsafe { library.get::<Entry>(c::HOSTED_ENTRY.as_bytes()) }.map_err(failed)?;
        let loaded = Loaded::Library { _library: library };
        Ok(Executable::new(program, loaded, entry, pool, max_memory))
    }

    fn new(
        program: Arc<Program>,
        loaded: Loaded,
        entry: Entry,
        pool: Arc<ThreadPool>,
        max_memory: u64,
    ) -> Executable {
        let constants = program
            .constants
            .iter()
            .map(|constant| constant.bytes().as_ptr().expose_provenance());
        Executable {
            constants: constants.collect(),
            spares: Spares::new(program.signature.outputs.len()),
            program,
            loaded,
            entry,
            pool,
            max_memory,
            idle_arenas: Mutex::default(),
        }
    }

    /// The threads that it runs on.
    pub(crate) fn pool(&self) -> &ThreadPool {
        &self.pool
    }

    /// Whether its kernels can be timed one by one.
    pub(crate) fn has_profile(&self) -> bool {
        matches!(self.loaded, Loaded::Mapped { .. })
    }

    pub(crate) fn run(
        &self,
        inputs: &[Tensor],
        cancellation: &Cancellation,
    ) -> Result<Vec<Tensor>> {
        let (slots, mut record) = self.call(inputs, cancellation)?;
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
        let Loaded::Mapped { options, .. } = self.loaded else {
            unsupported!(Span::NONE, "timing each kernel of compiled C");
        };
        let options = cranelift::Options {
            profile: true,
            ..options
        };
        let code = cranelift::compile(&self.program, &options, &*self.pool)?;
        let machine = MachineCode {
            program: self.program.clone(),
            options,
            code,
        };
        let timed = Executable::of_machine_code(machine, self.pool.clone(), self.max_memory)?;
        *lock(&timed.idle_arenas) = std::mem::take(&mut lock(&self.idle_arenas));
        let never = Cancellation::new();
        let mut best = timed.call(inputs, &never)?.1.timings;
        for _ in 0..runs {
            for (best, (_, time)) in best.iter_mut().zip(timed.call(inputs, &never)?.1.timings) {
                best.1 = best.1.min(time);
            }
        }
        Ok(profile::by_kernel(
            &self.program,
            &self.slots(inputs)?,
            &best,
        ))
    }

    /// The entry's slots, with each input's address and extents.
    fn slots(&self, inputs: &[Tensor]) -> Result<Vec<u64>> {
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
        Ok(slots)
    }

    fn call(&self, inputs: &[Tensor], cancellation: &Cancellation) -> Result<(Vec<u64>, Record)> {
        let mut slots = self.slots(inputs)?;
        let arenas = lock(&self.idle_arenas)
            .pop()
            .unwrap_or_else(|| (0..self.pool.threads()).map(|_| Mutex::default()).collect());
        let call = Call {
            constants: &self.constants,
            pool: &self.pool,
            arenas: &arenas,
            spares: &self.spares,
            max_memory: self.max_memory,
            cancellation,
            output_bytes: 0.into(),
            record: Mutex::default(),
        };
        let status = stacker::maybe_grow(CODE_STACK_BYTES, CODE_STACK_BYTES, || {
            // SAFETY: `loaded` keeps the entry's code alive. The slots describe live tensors of the right dtype and
            // rank, and lowering keeps every access within them.
            unsafe { (self.entry)(&call.context(0, 0), slots.as_mut_ptr()) }
        });
        let record = std::mem::take(&mut *lock(&call.record));
        arenas.iter().for_each(|arena| lock(arena).clear());
        lock(&self.idle_arenas).push(arenas);
        if status != 0 && record.trap.is_none() {
            cancellation.check()?;
        }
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
