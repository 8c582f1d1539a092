//! The built-in functions of TVM's virtual machine, which `LowerRuntimeBuiltin` and `VMShapeLower` call.
//!
//! Symbolic sizes live in a "shape heap", an int64 tensor. Each extent is described by a pair of a code and a
//! number, as TVM's `MatchShapeCode` and `MakeShapeCode` define them.

use tirlab_ir::{DType, Scalar, Tensor};
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

use super::Run;
use super::graph::Datum;
use super::memory::Array;

const MATCH_LITERAL: i64 = 0;
const MATCH_STORE: i64 = 1;
const MATCH_NOTHING: i64 = 2;
const MATCH_LOADED: i64 = 3;
const MAKE_LITERAL: i64 = 0;
const MAKE_LOADED: i64 = 1;

impl Run<'_> {
    pub(super) fn vm_builtin(&self, name: &str, args: &[Datum]) -> Result<Datum> {
        let unit = Datum::Tuple(Vec::new());
        let builtin = name.strip_prefix("vm.builtin.").unwrap_or_default();
        Ok(match (builtin, args) {
            ("alloc_shape_heap", [Datum::Tuple(size)]) => {
                let shape = integers(size);
                Datum::Array(Array {
                    data: self.heap.allocate(DType::I64, &shape)?,
                    dtype: DType::I64,
                    shape,
                })
            }
            // The types of the entry's parameters have been checked already.
            ("check_tensor_info" | "check_shape_info", _) => unit,
            ("check_tuple_info" | "check_prim_value_info", _) => unit,
            ("shape_of", [Datum::Array(array)]) => Datum::Shape(array.shape.clone()),
            ("reshape", [Datum::Array(array), Datum::Shape(shape)]) => {
                Datum::Array(array.reshaped(shape)?)
            }
            ("copy", [value]) => value.clone(),
            ("tensor_to_shape", [Datum::Array(array)]) => {
                Datum::Shape(array.to_tensor("the shape", Span::NONE)?.to_i64s())
            }
            ("shape_to_tensor", [Datum::Shape(extents)]) => {
                Datum::Array(Array::of(&Tensor::from_i64(extents)))
            }
            (
                "match_shape",
                [
                    Datum::Array(Array { shape, .. }) | Datum::Shape(shape),
                    heap,
                    _count,
                    pairs @ ..,
                ],
            ) => {
                match_extents(shape, heap, &integers(pairs))?;
                unit
            }
            ("match_prim_value", [Datum::Prim(value, _), heap, pair @ ..]) => {
                match_extents(&[value.to_i64()], heap, &integers(pair))?;
                unit
            }
            ("make_shape", [heap, _count, pairs @ ..]) => {
                Datum::Shape(make_extents(heap, &integers(pairs))?)
            }
            ("make_prim_value", [heap, pair @ ..]) => {
                let [value] = make_extents(heap, &integers(pair))?[..] else {
                    bail!(Span::NONE, "`{name}` takes one code and one number");
                };
                Datum::Prim(Scalar::Int(value), DType::I64)
            }
            _ => unsupported!(Span::NONE, "calling the external function `{name}`"),
        })
    }
}

/// The numbers among `data`, which may end in a text for error messages.
fn integers(data: &[Datum]) -> Vec<i64> {
    let integer = |datum: &Datum| match datum {
        Datum::Prim(value, _) => Some(value.to_i64()),
        Datum::Array(array) if array.shape.is_empty() => {
            Some(array.data.read(0, array.dtype).ok()?.to_i64())
        }
        _ => None,
    };
    data.iter().filter_map(integer).collect()
}

fn match_extents(extents: &[i64], heap: &Datum, pairs: &[i64]) -> Result<()> {
    if pairs.len() != 2 * extents.len() {
        let message = format!("{extents:?} must have {} extents", pairs.len() / 2);
        return Err(Diagnostic::trap(Span::NONE, message));
    }
    for (extent, [code, number]) in extents.iter().zip(pairs.as_chunks().0) {
        let wanted = match *code {
            MATCH_LITERAL => *number,
            MATCH_LOADED => load(heap, *number)?,
            MATCH_NOTHING => continue,
            MATCH_STORE => {
                store(heap, *number, *extent)?;
                continue;
            }
            _ => bail!(Span::NONE, "there is no code {code} for matching a shape"),
        };
        if wanted != *extent {
            let message = format!("an extent of {extents:?} is {extent}, but must be {wanted}");
            return Err(Diagnostic::trap(Span::NONE, message));
        }
    }
    Ok(())
}

fn make_extents(heap: &Datum, pairs: &[i64]) -> Result<Vec<i64>> {
    let extent = |[code, number]: &[i64; 2]| match *code {
        MAKE_LITERAL => Ok(*number),
        MAKE_LOADED => load(heap, *number),
        _ => bail!(Span::NONE, "there is no code {code} for making a shape"),
    };
    pairs.as_chunks().0.iter().map(extent).collect()
}

fn load(heap: &Datum, slot: i64) -> Result<i64> {
    if let Datum::Array(heap) = heap
        && let Ok(value) = heap.data.read(slot.saturating_mul(8), DType::I64)
    {
        return Ok(value.to_i64());
    }
    let message = format!("slot {slot} of the shape heap holds no size");
    Err(Diagnostic::trap(Span::NONE, message))
}

fn store(heap: &Datum, slot: i64, size: i64) -> Result<()> {
    let (offset, size) = (slot.saturating_mul(8), Scalar::Int(size));
    if let Datum::Array(heap) = heap
        && heap.data.write(offset, DType::I64, size, None).is_ok()
    {
        return Ok(());
    }
    let message = format!("the shape heap has no slot {slot}");
    Err(Diagnostic::trap(Span::NONE, message))
}
