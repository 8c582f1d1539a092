//! The few operators that are left after legalizing: views, shapes, assertions and allocation.

use super::checks::message;
use super::datum::{Array, Datum};
use super::lowerer::Lowerer;
use super::poly::Poly;
use crate::lir::Comparison;
use tirlab_ir::graph::{Atom, Call, Type};
use tirlab_ir::{Attr, DType};
use tirlab_source::{DiagnosticKind, Result, limits};

impl<'a> Lowerer<'a> {
    /// `name` and `ty` are the binding's.
    pub(super) fn operator(
        &mut self,
        call: &Call,
        name: &str,
        ty: Option<&Type>,
    ) -> Result<Datum<'a>> {
        let args = self.operands(&call.args)?;
        let tensor_type = ty.and_then(Type::as_tensor);
        let stated_dtype = args.iter().find_map(|arg| {
            if let Datum::DType(dtype) = arg {
                Some(*dtype)
            } else {
                None
            }
        });
        let dtype = stated_dtype
            .or(tensor_type.map(|tensor| tensor.dtype))
            .unwrap_or(DType::VOID);
        Ok(match (call.op.as_relax().unwrap_or_default(), &args[..]) {
            ("reshape", [Datum::Tensor(array), rest @ ..]) => {
                let extents = match (tensor_type.and_then(|tensor| tensor.dims.known()), rest) {
                    (Some(extents), _) => extents
                        .iter()
                        .map(|extent| self.poly(extent, 0))
                        .collect::<Result<_>>()?,
                    (None, [Datum::Shape(extents)]) => extents.clone(),
                    _ => return Err(self.invalid("reshape needs a shape")),
                };
                let (found, expected) = (
                    self.checked_size(&extents, 1, name),
                    self.bytes_of(&Array {
                        dtype: DType::U8,
                        ..array.clone()
                    }),
                );
                self.check_equal(
                    &found,
                    &expected,
                    message!("the new shape has ", " elements, but the tensor has ", ""),
                );
                Datum::Tensor(Array {
                    extents,
                    ..array.clone()
                })
            }
            ("shape_of", [Datum::Tensor(array)]) => Datum::Shape(array.extents.clone()),
            ("tensor_to_shape", [Datum::Tensor(array)]) => {
                let rank = if let Some(Type::Shape(dims)) = ty {
                    dims.rank()
                } else {
                    None
                };
                Datum::Shape(self.read_shape(array, rank)?)
            }
            ("shape_to_tensor", [Datum::Shape(extents)]) => {
                Datum::Tensor(self.shape_as_array(extents, name)?)
            }
            ("assert_op", [condition, ..]) => {
                let text = call.args.iter().find_map(|arg| {
                    if let Atom::Str(text) = arg {
                        Some(&**text)
                    } else {
                        None
                    }
                });
                let text = text
                    .or(call.attrs.get("format").and_then(Attr::as_str))
                    .filter(|text| !text.is_empty());
                let (fails, text) = (
                    self.truth(condition)?.negated(),
                    text.map(|text| format!(": {text}")).unwrap_or_default(),
                );
                self.trap_if(
                    fails,
                    DiagnosticKind::Trap,
                    &[],
                    message!("assertion failed{text}"),
                );
                Datum::UNIT
            }
            ("builtin.alloc_tensor", [Datum::Shape(extents), ..]) => {
                Datum::Tensor(self.new_array(extents.clone(), dtype, name)?)
            }
            ("memory.alloc_storage", [Datum::Shape(bytes), ..]) => {
                let size = self.checked_size(bytes, 1, name);
                Datum::Tensor(Array {
                    address: self.allocate(&size, None, name),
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
                let (offset, available) =
                    (self.atom_of(*offset, *offset_type), self.bytes_of(storage));
                let (start, room) = (self.emit(&offset), self.emit(&available));
                let message = message!(
                    "`{name}` starts at byte ",
                    " of storage that has ",
                    " bytes"
                );
                self.trap_if(
                    room.compare(Comparison::LtU, start),
                    DiagnosticKind::Trap,
                    &[start, room],
                    message,
                );
                let bytes = self.checked_size(extents, dtype.bytes(), name);
                self.check_room(&bytes, &self.add_scaled(&available, &offset, -1), name);
                Datum::Tensor(Array {
                    address: storage.address.offset(start),
                    extents: extents.clone(),
                    dtype,
                })
            }
            ("memory.kill_storage" | "memory.kill_tensor" | "vm.kill_object", _) => Datum::UNIT,
            _ => {
                let error =
                    self.unsupported(format!("generating code for the operator `{}`", call.op));
                return Err(error.with_help(
                    "the pass LegalizeOps turns the operators that can run into kernels",
                ));
            }
        })
    }

    /// The elements of a 1-D integer tensor, of which there must be `rank` if that is given.
    pub(super) fn read_shape(
        &mut self,
        array: &Array<'a>,
        rank: Option<usize>,
    ) -> Result<Vec<Poly>> {
        let ([length], true) = (
            &array.extents[..],
            array.dtype.is_integer() && !array.dtype.is_vector(),
        ) else {
            return Err(self.invalid("a shape must come from a 1-D tensor of integers"));
        };
        let rank = rank
            .or_else(|| usize::try_from(length.as_constant()?).ok())
            .filter(|rank| *rank <= limits::RANK);
        let rank = rank.ok_or_else(|| self.unsupported("a shape whose rank is not known"))? as i64;
        self.check_equal(
            length,
            &rank.into(),
            message!("the shape has ", " dimensions, but must have ", ""),
        );
        let mut extent = |axis: i64| {
            let extent = self.read_scalar(
                array.address,
                axis * array.dtype.bytes() as i64,
                array.dtype,
            );
            self.atom_of(extent, array.dtype)
        };
        Ok((0..rank).map(&mut extent).collect())
    }

    pub(super) fn shape_as_array(&mut self, extents: &[Poly], name: &str) -> Result<Array<'a>> {
        let array = self.new_array(vec![(extents.len() as i64).into()], DType::I64, name)?;
        for (extent, axis) in extents.iter().zip(0..) {
            self.write_scalar(array.address, axis * 8, DType::I64, self.emit(extent));
        }
        Ok(array)
    }
}
