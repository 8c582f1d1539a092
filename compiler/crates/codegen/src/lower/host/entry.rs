//! The entry: it reads its inputs from the caller's slots, and puts its results in the caller's memory.

use super::datum::{Array, Datum, Layout};
use super::{HostLowerer, regroup, slot};
use crate::lir::{self, FunctionKind, InstKind, Op, Port, Signature, Storage};
use crate::lower::Unit;
use crate::lower::value::Value;
use tirlab_ir::graph::{Dims, Function, Type};
use tirlab_ir::tir::{Expr, Param, PrimFunc};
use tirlab_ir::{DType, Func, Map, Name};
use tirlab_source::Result;

/// The signature so far, and the address of the slots.
struct Ports<'a> {
    signature: Signature,
    slots: Value<'a>,
}

impl Ports<'_> {
    fn port(&mut self, name: Name, dtype: DType, rank: usize, dims: Dims) -> Port {
        let slot = self.signature.slots;
        self.signature.slots += rank + 1;
        Port {
            name,
            dtype,
            rank,
            dims,
            slot,
            input: None,
            unchanged: false,
        }
    }
}

impl<'a> HostLowerer<'a> {
    pub(crate) fn entry(mut self, function: &Func) -> Result<(Unit, Signature)> {
        let signature = Signature {
            name: self.tir.name.clone(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            slots: 0,
        };
        let mut ports = Ports {
            signature,
            slots: self.tir.param(lir::Type::PTR),
        };
        match function {
            Func::Graph(function) => self.graph_entry(function, &mut ports)?,
            Func::Prim(kernel) => self.kernel_entry(kernel, &mut ports)?,
        }
        Ok((self.tir.finish(FunctionKind::Host, None), ports.signature))
    }

    fn input(&mut self, name: &Name, ty: &Type, ports: &mut Ports<'a>) -> Result<Datum<'a>> {
        let (dtype, rank, dims) = match (Layout::of(ty), ty) {
            (Some(Layout::Tensor(dtype, rank)), Type::Tensor(tensor)) => {
                (dtype, rank, tensor.dims.clone())
            }
            (Some(Layout::Shape(rank)), _) => {
                (DType::I64, 1, Dims::Known(vec![Expr::i64(rank as i64)]))
            }
            (Some(Layout::Number(dtype)), _) => (dtype, 0, Dims::Known(Vec::new())),
            _ => {
                return Err(self.builder.unsupported(format!(
                    "compiling an entry whose parameter `{name}` has the type {ty}"
                )));
            }
        };
        let port = ports.port(name.clone(), dtype, rank, dims);
        let datum = self.load_datum(&Layout::Tensor(dtype, rank), ports.slots, port.slot)?;
        ports.signature.inputs.push(port);
        Ok(match (datum, ty) {
            (Datum::Tensor(array), Type::Shape(dims)) => {
                Datum::Shape(self.read_shape(&array, dims.rank())?)
            }
            (Datum::Tensor(array), Type::Prim(_)) => {
                Datum::Number(self.builder.read_scalar(array.address, 0, dtype), dtype)
            }
            (datum, _) => datum,
        })
    }

    /// Declares the next output, and reports its extents.
    fn output(&self, name: Name, array: &Array<'a>, dims: Dims, ports: &mut Ports<'a>) -> Port {
        let port = ports.port(name, array.dtype, array.extents.len(), dims);
        for (extent, index) in array.extents.iter().zip(port.slot + 1..) {
            self.builder.push(InstKind::Store(
                slot(ports.slots, index),
                Storage::Whole,
                self.builder.emit(extent).reg,
            ));
        }
        port
    }

    fn copy_to_output(&mut self, array: &Array<'a>, index: usize, name: &str) -> Value<'a> {
        let address = self
            .tir
            .allocate(&self.bytes_of(array), Some(index as u32), name);
        self.copy_array(address, array);
        address
    }

    fn graph_inputs(
        &mut self,
        function: &Function,
        ports: &mut Ports<'a>,
    ) -> Result<Vec<Datum<'a>>> {
        let mut arguments = Vec::new();
        for param in &function.params {
            let (name, ty) = (
                param.var.name(),
                function.param_type(param).unwrap_or(&Type::Any),
            );
            let outer = self.builder.enter_span(param.span);
            let mut leaves = Vec::new();
            for (leaf, leaf_name) in ty.leaves().into_iter().zip(leaf_names(name, ty)) {
                leaves.push(match self.input(&leaf_name, leaf, ports)? {
                    Datum::Tensor(array) if self.program.writes_arguments => {
                        Datum::Tensor(self.duplicate(&array, name)?)
                    }
                    datum => datum,
                });
            }
            arguments.push(regroup(ty, &mut leaves.into_iter())?);
            self.builder.enter_span(outer);
        }
        Ok(arguments)
    }

    fn graph_entry(&mut self, function: &Function, ports: &mut Ports<'a>) -> Result<()> {
        let arguments = self.graph_inputs(function, ports)?;
        let results = self.inline(function, arguments)?.into_leaves();
        let result_type = function
            .types
            .of(&function.body.result)
            .unwrap_or(Type::Any);
        let types = Some(result_type.leaves())
            .filter(|types| types.len() == results.len())
            .unwrap_or_default();
        let mut made_in_place = Map::default();
        for (index, result) in results.into_iter().enumerate() {
            let name = function.result_name(index);
            let array = match result {
                Datum::Tensor(array) => array,
                Datum::Shape(extents) => self.shape_as_array(&extents, &name)?,
                Datum::Number(value, dtype) => {
                    let array = self.new_array(Vec::new(), dtype, &name)?;
                    self.builder.write_scalar(array.address, 0, dtype, value);
                    array
                }
                other => {
                    return Err(self
                        .builder
                        .unsupported(format!("returning {}", other.describe())));
                }
            };
            let literal = array
                .extents
                .iter()
                .map(|extent| extent.as_constant().map(Expr::i64))
                .collect::<Option<_>>();
            let declared = types
                .get(index)
                .and_then(|ty| Some(ty.as_tensor()?.dims.known()?.to_vec()));
            let dims = literal
                .or(declared)
                .map_or(Dims::Rank(array.extents.len()), Dims::Known);
            if self.whole_allocations.remove(&array.address.reg) == Some(self.bytes_of(&array)) {
                made_in_place.insert(array.address.reg, index as u32);
            } else {
                self.copy_to_output(&array, index, &name);
            }
            let port = self.output(name.into(), &array, dims, ports);
            ports.signature.outputs.push(port);
        }
        self.builder.edit_current(|list| {
            for inst in list {
                if let InstKind::Set(address, op) = &mut inst.kind
                    && let (Some(index), Op::Allocate(bytes)) = (made_in_place.get(address), *op)
                {
                    *op = Op::Output(*index, bytes);
                }
            }
        });
        Ok(())
    }

    fn kernel_entry(&mut self, kernel: &PrimFunc, ports: &mut Ports<'a>) -> Result<()> {
        let (program, name) = (self.program, self.tir.name.clone());
        let mut arguments = Vec::new();
        for (index, (param, is_written)) in kernel
            .params
            .iter()
            .zip(program.writes.get(&name).into_iter().flatten())
            .enumerate()
        {
            let ty = match param {
                Param::Buffer(buffer) => Type::tensor(buffer.shape.clone(), buffer.dtype),
                Param::Scalar(var) => Type::Prim(var.dtype()),
            };
            let mut datum = self.input(param.name(), &ty, ports)?;
            if let (Datum::Tensor(array), Type::Tensor(tensor)) = (&mut datum, ty) {
                if *is_written {
                    array.address =
                        self.copy_to_output(array, ports.signature.outputs.len(), param.name());
                }
                let port = self.output(param.name().clone(), array, tensor.dims, ports);
                ports.signature.outputs.push(Port {
                    input: Some(index),
                    unchanged: !is_written,
                    ..port
                });
            }
            arguments.push(datum);
        }
        self.call_kernel(&name, arguments).map(drop)
    }
}

/// A field of a tuple is `name.0`, `name.1` and so on.
fn leaf_names(name: &str, ty: &Type) -> Vec<Name> {
    let Type::Tuple(fields) = ty else {
        return vec![name.into()];
    };
    let field_names = |(index, field)| leaf_names(&format!("{name}.{index}"), field);
    fields.iter().enumerate().flat_map(field_names).collect()
}
