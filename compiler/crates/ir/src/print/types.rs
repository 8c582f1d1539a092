//! The types of graph values, as TVMScript annotations.

use super::literal::quoted;
use super::{Era, Printer};
use crate::graph::{Dims, Type};
use crate::tir::Expr;
use crate::tuple;

/// Where a type stands. In a signature, symbols are not Python variables yet, so they are quoted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Signature,
    Body,
}

impl Printer {
    pub(super) fn ty(&mut self, ty: &Type, place: Place) -> String {
        match ty {
            Type::Tensor(tensor) => {
                let dtype =
                    (!tensor.dtype.is_void()).then(|| format!("dtype=\"{}\"", tensor.dtype));
                let arguments = match &tensor.dims {
                    Dims::Known(extents) => [Some(tuple(&self.extents(extents, place))), dtype],
                    Dims::Rank(rank) => [dtype, Some(format!("ndim={rank}"))],
                    Dims::Unknown if dtype.is_none() => return "R.Tensor".to_owned(),
                    Dims::Unknown => [dtype, None],
                };
                format!(
                    "R.Tensor({})",
                    arguments
                        .into_iter()
                        .flatten()
                        .collect::<Vec<_>>()
                        .join(", ")
                )
            }
            Type::Shape(Dims::Known(extents)) => {
                format!("R.Shape([{}])", self.extents(extents, place).join(", "))
            }
            Type::Shape(Dims::Rank(rank)) => format!("R.Shape(ndim={rank})"),
            Type::Shape(Dims::Unknown) => "R.Shape".to_owned(),
            Type::Prim(dtype) => format!("R.Prim(\"{dtype}\")"),
            Type::Tuple(fields) => format!("R.Tuple({})", self.types(fields, place).join(", ")),
            Type::Func(function) => match &function.params {
                None => "R.Callable".to_owned(),
                Some(params) => {
                    let (params, result) = (
                        tuple(&self.types(params, place)),
                        self.ty(&function.result, place),
                    );
                    format!(
                        "R.Callable({params}, {result}, {})",
                        if function.pure { "True" } else { "False" }
                    )
                }
            },
            // Relax has no word for Relay's other types.
            Type::Any | Type::Ref(_) | Type::Data(..) | Type::Param(_) | Type::Unsolved(_) => {
                if self.era == Era::Classic {
                    "R.Object"
                } else {
                    "R.Any"
                }
                .to_owned()
            }
        }
    }

    pub(super) fn types(&mut self, types: &[Type], place: Place) -> Vec<String> {
        types.iter().map(|ty| self.ty(ty, place)).collect()
    }

    pub(super) fn extents(&mut self, extents: &[Expr], place: Place) -> Vec<String> {
        let extent = |extent: &Expr| match self.size(extent) {
            text if place == Place::Signature && extent.as_int().is_none() => quoted(&text),
            text => text,
        };
        extents.iter().map(extent).collect()
    }
}
