//! How to call a module, written once for the browser and for the native engine.

use std::time::Duration;

use super::Module;
use crate::lir::Port;
use tirlab_ir::{Name, Tensor};
use tirlab_source::{Diagnostic, Result, Span};

/// An instantiated module.
pub trait Instance {
    /// Calls an exported function, all of which take and give i32s.
    fn call(&mut self, export: &str, args: &[i32]) -> Result<i32>;

    /// Copies into the exported memory, which any call may have grown.
    fn write(&mut self, address: u32, bytes: &[u8]) -> Result<()>;

    fn read(&mut self, address: u32, bytes: &mut [u8]) -> Result<()>;
}

/// What one kernel took since the times were last taken.
#[derive(Clone, Debug)]
pub struct KernelTime {
    pub name: Name,
    pub span: Span,
    pub calls: u64,
    pub time: Duration,
}

fn read_words(instance: &mut dyn Instance, address: u32, count: usize) -> Result<Vec<i64>> {
    let mut words = vec![0i64; count];
    instance.read(address, bytemuck::cast_slice_mut(&mut words))?;
    Ok(words)
}

impl Module {
    /// Copies the constants into a new instance. A standalone module does not need this.
    pub fn load(&self, instance: &mut dyn Instance) -> Result<()> {
        let mut constants = self.program.constants.iter().zip(&self.layout.constants);
        constants.try_for_each(|(constant, &address)| instance.write(address, constant.bytes()))
    }

    /// Runs the entry, as every engine does. An instance may run any number of times, also after a trap.
    pub fn run(&self, instance: &mut dyn Instance, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let signature = &self.program.signature;
        let fits = |(port, input): (&Port, &Tensor)| {
            port.dtype == input.dtype() && port.rank == input.shape().len()
        };
        if inputs.len() != signature.inputs.len() || !signature.inputs.iter().zip(inputs).all(fits)
        {
            return Err(Diagnostic::invalid(
                Span::NONE,
                format!("the inputs do not fit `{}`", signature.name),
            ));
        }
        instance.call("reset", &[])?;
        let mut slots = vec![0i64; signature.slots];
        for (port, input) in signature.inputs.iter().zip(inputs) {
            let size = input.bytes().len();
            let address = u32::try_from(size)
                .map_or(Ok(0), |size| instance.call("allocate", &[size as i32]))?
                as u32;
            if address == 0 {
                let message = format!(
                    "the {size} bytes of the input `{}` are past the memory limit",
                    port.name
                );
                return Err(Diagnostic::limit(Span::NONE, message));
            }
            instance.write(address, input.bytes())?;
            slots[port.slot] = address.into();
            slots[port.slot + 1..]
                .iter_mut()
                .zip(input.shape())
                .for_each(|(slot, &extent)| *slot = extent as i64);
        }
        instance.write(self.layout.slots, bytemuck::cast_slice(&slots))?;
        if instance.call("run", &[])? != 0 {
            let trap = read_words(instance, self.layout.trap, 3)?;
            return Err(match self.program.traps.get(trap[0] as usize) {
                Some(site) => site.diagnostic([trap[1], trap[2]]),
                None => Diagnostic::bug(Span::NONE, "the Wasm module failed without a trap"),
            });
        }
        let slots = read_words(instance, self.layout.slots, signature.slots)?;
        let addresses = read_words(instance, self.layout.outputs, signature.outputs.len())?;
        let output = |(port, address): (&Port, i64)| {
            if port.unchanged
                && let Some(input) = port.input
            {
                return Ok(inputs[input].clone());
            }
            let extents = slots[port.slot + 1..]
                .iter()
                .take(port.rank)
                .map(|&extent| usize::try_from(extent).ok());
            let shape = extents.collect::<Option<_>>().ok_or_else(|| {
                Diagnostic::limit(
                    Span::NONE,
                    format!("an extent of the output `{}` is too large", port.name),
                )
            })?;
            let mut outcome = Ok(());
            let tensor = Tensor::filled(port.dtype, shape, |bytes| {
                outcome = instance.read(address as u32, bytes)
            });
            outcome.and(tensor)
        };
        signature
            .outputs
            .iter()
            .zip(addresses)
            .map(output)
            .collect()
    }

    /// The kernels that a profiled module has run since this was last called.
    pub fn take_times(&self, instance: &mut dyn Instance) -> Result<Vec<KernelTime>> {
        let functions = &self.program.functions;
        let records = read_words(instance, self.layout.times, 2 * functions.len())?;
        instance.write(self.layout.times, &vec![0; 8 * records.len()])?;
        let called = functions
            .iter()
            .zip(records.chunks_exact(2))
            .filter(|(_, record)| record[1] > 0);
        Ok(called
            .map(|(function, record)| KernelTime {
                name: function.name.clone(),
                span: function.span,
                calls: record[1] as u64,
                time: Duration::try_from_secs_f64(f64::from_bits(record[0] as u64) / 1e3)
                    .unwrap_or_default(),
            })
            .collect())
    }
}
