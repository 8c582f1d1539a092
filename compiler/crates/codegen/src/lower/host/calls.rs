//! A host function's calls of kernels.

use super::HostLowerer;
use super::datum::{Array, Datum};
use crate::lower::bounds::Poly;
use crate::lower::numbers;
use crate::lower::tir::{Argument, Extent};
use tirlab_ir::Name;
use tirlab_ir::tir::{Buffer, Param};
use tirlab_source::Result;

impl<'a> HostLowerer<'a> {
    /// A tensor that was just allocated for a kernel to write.
    pub(super) fn unwritten_tensor(&mut self, array: Array<'a>) -> Datum<'a> {
        self.unwritten.insert(array.address.reg);
        Datum::Tensor(array)
    }

    /// Calls a kernel, and returns its result.
    pub(super) fn call_kernel(&mut self, name: &Name, data: Vec<Datum<'a>>) -> Result<Datum<'a>> {
        let kernel = self.tir.find_kernel(name, data.len())?;
        self.zero_outputs(name, &data);
        let (mut arguments, mut extents) = (Vec::new(), Vec::new());
        for (param, datum) in kernel.params.iter().zip(&data) {
            arguments.push(self.argument(name, param, datum)?);
            if let (Param::Buffer(buffer), Datum::Tensor(array)) = (param, datum) {
                extents.extend(self.declared_extents(buffer, array));
            }
        }
        let mut result = None;
        if !kernel.returns.is_void() {
            result = Some(
                self.tir
                    .allocate(&i64::from(super::SLOT_BYTES).into(), None, name),
            );
        }
        let number = self
            .tir
            .emit_call(name, kernel, arguments, &extents, result)?;
        Ok(number.map_or(Datum::UNIT, |number| Datum::Number(number, kernel.returns)))
    }

    /// Clears the new tensors that `kernel` may read before it writes them, or may leave partly unwritten.
    fn zero_outputs(&mut self, kernel: &Name, data: &[Datum<'a>]) {
        let zeroed = self.program.options.zeroing.outputs.get(kernel);
        for (position, datum) in data.iter().enumerate() {
            if let Datum::Tensor(array) = datum
                && self.unwritten.remove(&array.address.reg)
                && zeroed.is_some_and(|zeroed| zeroed.contains(&position))
            {
                self.builder
                    .clear(array.address, self.builder.emit(&self.bytes_of(array)));
            }
        }
    }

    fn argument(&self, kernel: &Name, param: &Param, datum: &Datum<'a>) -> Result<Argument<'a>> {
        let memory = |array: &Array<'a>| Argument::Memory {
            address: array.address,
            bytes: self.bytes_of(array),
        };
        let wanted = match (param, datum) {
            (Param::Buffer(buffer), Datum::Tensor(array))
                if (buffer.dtype, buffer.rank()) == (array.dtype, array.extents.len()) =>
            {
                return Ok(memory(array));
            }
            (Param::Scalar(var), Datum::Tensor(array)) if var.dtype().is_handle() => {
                return Ok(memory(array));
            }
            (Param::Scalar(var), Datum::Number(value, dtype)) if !var.dtype().is_handle() => {
                self.tir.scalar_type(var.dtype())?;
                return Ok(Argument::Number(numbers::cast(*value, *dtype, var.dtype())));
            }
            (Param::Buffer(buffer), _) => {
                format!("a {} tensor of rank {}", buffer.dtype, buffer.rank())
            }
            (Param::Scalar(var), _) => format!("a number of type {}", var.dtype()),
        };
        let (name, found) = (param.name(), datum.describe());
        Err(self.builder.invalid(format!(
            "`{name}` of `{kernel}` must be {wanted}, got {found}"
        )))
    }

    /// The extents and strides that `buffer` declares, each beside that of the dense `array`.
    fn declared_extents(&self, buffer: &Buffer, array: &Array<'a>) -> Vec<Extent> {
        let mut strides = vec![Poly::from(1); buffer.strides.len().min(buffer.rank())];
        for axis in (1..strides.len()).rev() {
            strides[axis - 1] = self.builder.multiply(&strides[axis], &array.extents[axis]);
        }
        Extent::all("dimension", &buffer.name, &buffer.shape, &array.extents)
            .chain(Extent::all(
                "stride",
                &buffer.name,
                &buffer.strides,
                &strides,
            ))
            .collect()
    }
}
