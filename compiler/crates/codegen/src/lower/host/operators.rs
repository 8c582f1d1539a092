//! The few operators that are left after legalizing: views, shapes, assertions and allocation.

use super::HostLowerer;
use super::datum::{Array, Datum};
use crate::lir::Comparison;
use crate::lower::bounds::{Poly, message};
use tirlab_ir::graph::{Atom, Call, Type};
use tirlab_ir::{Attr, Attrs, DType};
use tirlab_source::{DiagnosticKind, Result, limits};

impl<'a> HostLowerer<'a> {
    /// `name` and `ty` are the binding's.
    pub(crate) fn operator(
        &mut self,
        call: &Call,
        name: &str,
        ty: Option<&Type>,
    ) -> Result<Datum<'a>> {
        // TVM's DecomposeOpsForInference writes the operator as this call.
        if let [Atom::Extern(function), vector] = &call.args[..]
            && &**function == "vm.builtin.tensor_to_shape"
        {
            let call = Call::relax("tensor_to_shape", vec![vector.clone()], Attrs::new());
            return self.operator(&call, name, ty);
        }
        let args = self.operands(&call.args)?;
        let tensor_type = ty.and_then(Type::as_tensor);
        let stated_dtype = args.iter().find_map(|arg| match arg {
            Datum::DType(dtype) => Some(*dtype),
            _ => None,
        });
        let dtype = stated_dtype
            .or(tensor_type.map(|tensor| tensor.dtype))
            .unwrap_or(DType::VOID);
        Ok(match (call.op.as_relax().unwrap_or_default(), &args[..]) {
            ("reshape", [Datum::Tensor(array), rest @ ..]) => {
                let extents = match (tensor_type.and_then(|tensor| tensor.dims.known()), rest) {
                    (Some(extents), _) => extents
                        .iter()
                        .map(|extent| self.tir.poly(extent, 0))
                        .collect::<Result<_>>()?,
                    (None, [Datum::Shape(extents)]) => extents.clone(),
                    _ => return Err(self.builder.invalid("reshape needs a shape")),
                };
                Datum::Tensor(self.reshape(array, extents, name))
            }
            ("memory.view", [Datum::Tensor(array), Datum::Shape(extents), Datum::DType(_)])
                if !extents.is_empty() && dtype.is_runnable() =>
            {
                Datum::Tensor(self.place_in_storage(array, &Poly::default(), extents, dtype, name))
            }
            ("loop", args) => self.graph_loop(args, ty, name)?,
            ("shape_of", [Datum::Tensor(array)]) => Datum::Shape(array.extents.clone()),
            ("tensor_to_shape", [Datum::Tensor(array)]) => {
                let rank = match ty {
                    Some(Type::Shape(dims)) => dims.rank(),
                    _ => None,
                };
                Datum::Shape(self.read_shape(array, rank)?)
            }
            ("shape_to_tensor", [Datum::Shape(extents)]) => {
                Datum::Tensor(self.shape_as_array(extents, name)?)
            }
            ("assert_op", [condition, ..]) => {
                self.assert(condition, call)?;
                Datum::UNIT
            }
            ("builtin.alloc_tensor", [Datum::Shape(extents), ..]) => {
                let array = self.new_array(extents.clone(), dtype, name)?;
                self.unwritten_tensor(array)
            }
            ("memory.alloc_storage", [Datum::Shape(bytes), ..]) => {
                let size = self.tir.checks.checked_size(bytes, 1, name);
                let address = self.tir.allocate(&size, None, name);
                Datum::Tensor(Array {
                    address,
                    extents: vec![size],
                    dtype: DType::U8,
                })
            }
            (
                "memory.alloc_tensor",
                [
                    Datum::Tensor(storage),
                    Datum::Number(offset, offset_type),
                    Datum::Shape(extents),
                    ..,
                ],
            ) if offset_type.is_integer() && dtype.is_runnable() => {
                let offset = self.tir.checks.atom_of(*offset, *offset_type);
                let array = self.place_in_storage(storage, &offset, extents, dtype, name);
                self.unwritten_tensor(array)
            }
            ("memory.kill_storage" | "memory.kill_tensor" | "vm.kill_object", _) => Datum::UNIT,
            _ => {
                let error = self
                    .builder
                    .unsupported(format!("generating code for the operator `{}`", call.op));
                return Err(error.with_help(
                    "the pass LegalizeOps turns the operators that can run into kernels",
                ));
            }
        })
    }

    fn reshape(&mut self, array: &Array<'a>, extents: Vec<Poly>, name: &str) -> Array<'a> {
        let found = self.tir.checks.checked_size(&extents, 1, name);
        let expected = self.bytes_of(&Array {
            dtype: DType::U8,
            ..array.clone()
        });
        self.tir.checks.check_equal(
            &found,
            &expected,
            message!("the new shape has ", " elements, but the tensor has ", ""),
        );
        Array {
            extents,
            ..array.clone()
        }
    }

    fn assert(&mut self, condition: &Datum<'a>, call: &Call) -> Result<()> {
        let given = call.args.iter().find_map(|arg| match arg {
            Atom::Str(text) => Some(&**text),
            _ => None,
        });
        let text = match given.or(call.attrs.get("format").and_then(Attr::as_str)) {
            None | Some("") => String::new(),
            Some(text) => format!(": {text}"),
        };
        let fails = self.truth(condition)?.negated();
        self.tir.checks.trap_if(
            fails,
            DiagnosticKind::Trap,
            &[],
            message!("assertion failed{text}"),
        );
        Ok(())
    }

    /// The tensor `name` at `offset` bytes into `storage`, after trapping unless it fits.
    fn place_in_storage(
        &mut self,
        storage: &Array<'a>,
        offset: &Poly,
        extents: &[Poly],
        dtype: DType,
        name: &str,
    ) -> Array<'a> {
        let available = self.bytes_of(storage);
        let (start, room) = (self.builder.emit(offset), self.builder.emit(&available));
        let message = message!(
            "`{name}` starts at byte ",
            " of storage that has ",
            " bytes"
        );
        self.tir.checks.trap_if(
            room.compare(Comparison::LtU, start),
            DiagnosticKind::Trap,
            &[start, room],
            message,
        );
        let bytes = self.tir.checks.checked_size(extents, dtype.bytes(), name);
        self.tir.checks.check_room(
            &bytes,
            &self.builder.add_scaled(&available, offset, -1),
            name,
        );
        Array {
            address: storage.address.offset(start),
            extents: extents.to_vec(),
            dtype,
        }
    }

    /// The elements of a 1-D integer tensor, of which there must be `rank` if that is given.
    pub(crate) fn read_shape(
        &mut self,
        array: &Array<'a>,
        rank: Option<usize>,
    ) -> Result<Vec<Poly>> {
        let ([length], true) = (
            &array.extents[..],
            array.dtype.is_integer() && !array.dtype.is_vector(),
        ) else {
            return Err(self
                .builder
                .invalid("a shape must come from a 1-D tensor of integers"));
        };
        let rank = rank
            .or_else(|| usize::try_from(length.as_constant()?).ok())
            .filter(|rank| *rank <= limits::RANK);
        let rank =
            rank.ok_or_else(|| self.builder.unsupported("a shape whose rank is not known"))? as i64;
        self.tir.checks.check_equal(
            length,
            &rank.into(),
            message!("the shape has ", " dimensions, but must have ", ""),
        );
        let mut extent = |axis: i64| {
            let extent = self.builder.read_scalar(
                array.address,
                axis * array.dtype.bytes() as i64,
                array.dtype,
            );
            self.tir.checks.atom_of(extent, array.dtype)
        };
        Ok((0..rank).map(&mut extent).collect())
    }

    pub(crate) fn shape_as_array(&mut self, extents: &[Poly], name: &str) -> Result<Array<'a>> {
        let array = self.new_array(vec![(extents.len() as i64).into()], DType::I64, name)?;
        for (extent, axis) in extents.iter().zip(0..) {
            self.builder.write_scalar(
                array.address,
                axis * 8,
                DType::I64,
                self.builder.emit(extent),
            );
        }
        Ok(array)
    }
}
