//! The values of a graph function, held in registers, and the matching of their shapes against types.

use super::HostLowerer;
use crate::lir::{self, InstKind};
use crate::lower::bounds::Poly;
use crate::lower::numbers;
use crate::lower::tir::Extent;
use crate::lower::value::Value;
use tirlab_ir::graph::{Dims, Type};

use tirlab_ir::{DType, Name};
use tirlab_source::{Diagnostic, Result};

#[derive(Clone)]
pub(crate) enum Datum<'a> {
    Tensor(Array<'a>),
    Shape(Vec<Poly>),
    Number(Value<'a>, DType),
    Tuple(Vec<Datum<'a>>),
    Function(Name),
    DType(DType),
    /// A string, or nothing.
    Inert,
}

/// Dense memory that really has these extents. A storage is an array of bytes.
#[derive(Clone)]
pub(crate) struct Array<'a> {
    pub(crate) address: Value<'a>,
    pub(crate) extents: Vec<Poly>,
    pub(crate) dtype: DType,
}

/// What must be known of a [`Datum`] while compiling.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Layout {
    Tensor(DType, usize),
    Shape(usize),
    Number(DType),
    Tuple(Vec<Layout>),
    Function(Name),
    DType(DType),
    Inert,
}

impl Layout {
    /// The types of the registers that hold such a datum.
    pub(crate) fn register_types(&self) -> Vec<lir::Type> {
        let extents = |rank: usize| vec![lir::Type::I64; rank];
        match self {
            Layout::Tensor(_, rank) => [vec![lir::Type::PTR], extents(*rank)].concat(),
            Layout::Shape(rank) => extents(*rank),
            Layout::Number(dtype) => vec![numbers::register_type(*dtype)],
            Layout::Tuple(fields) => fields.iter().flat_map(Layout::register_types).collect(),
            Layout::Function(_) | Layout::DType(_) | Layout::Inert => Vec::new(),
        }
    }

    /// `None` unless the type gives every rank and dtype.
    pub(crate) fn of(ty: &Type) -> Option<Layout> {
        Some(match ty {
            Type::Tensor(tensor) if tensor.dtype.is_runnable() => {
                Layout::Tensor(tensor.dtype, tensor.dims.rank()?)
            }
            Type::Shape(dims) => Layout::Shape(dims.rank()?),
            Type::Prim(dtype) if dtype.is_runnable() && !dtype.is_vector() => {
                Layout::Number(*dtype)
            }
            Type::Tuple(fields) => {
                Layout::Tuple(fields.iter().map(Layout::of).collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }
}

impl<'a> Datum<'a> {
    pub(crate) const UNIT: Datum<'a> = Datum::Tuple(Vec::new());

    pub(crate) fn layout(&self) -> Layout {
        match self {
            Datum::Tensor(array) => Layout::Tensor(array.dtype, array.extents.len()),
            Datum::Shape(extents) => Layout::Shape(extents.len()),
            Datum::Number(_, dtype) => Layout::Number(*dtype),
            Datum::Tuple(fields) => Layout::Tuple(fields.iter().map(Datum::layout).collect()),
            Datum::Function(name) => Layout::Function(name.clone()),
            Datum::DType(dtype) => Layout::DType(*dtype),
            Datum::Inert => Layout::Inert,
        }
    }

    pub(crate) fn into_leaves(self) -> Vec<Datum<'a>> {
        match self {
            Datum::Tuple(fields) => fields.into_iter().flat_map(Datum::into_leaves).collect(),
            leaf => vec![leaf],
        }
    }

    pub(crate) fn describe(&self) -> String {
        match self {
            Datum::Tensor(array) => {
                format!("a {} tensor of rank {}", array.dtype, array.extents.len())
            }
            Datum::Shape(extents) => format!("a shape of rank {}", extents.len()),
            Datum::Number(_, dtype) => format!("a number of type {dtype}"),
            Datum::Tuple(fields) => format!("a tuple of {} fields", fields.len()),
            Datum::Function(name) => format!("the function `{name}`"),
            Datum::DType(_) | Datum::Inert => "a value that is not a tensor".to_owned(),
        }
    }
}

impl<'a> HostLowerer<'a> {
    pub(crate) fn bytes_of(&self, array: &Array<'a>) -> Poly {
        array
            .extents
            .iter()
            .fold((array.dtype.bytes() as i64).into(), |bytes, extent| {
                self.builder.multiply(&bytes, extent)
            })
    }

    pub(crate) fn new_array(
        &mut self,
        extents: Vec<Poly>,
        dtype: DType,
        name: &str,
    ) -> Result<Array<'a>> {
        if !dtype.is_runnable() {
            return Err(self
                .builder
                .unsupported(format!("running with a tensor of {dtype}")));
        }
        let bytes = self.tir.checks.checked_size(&extents, dtype.bytes(), name);
        let address = self.tir.allocate(&bytes, None, name);
        self.whole_allocations.insert(address.reg, bytes);
        Ok(Array {
            address,
            extents,
            dtype,
        })
    }

    pub(crate) fn copy_array(&self, to: Value<'a>, from: &Array<'a>) {
        self.builder.push(InstKind::CopyBytes {
            to: to.reg,
            from: from.address.reg,
            bytes: self.builder.emit(&self.bytes_of(from)).reg,
        });
    }

    /// A copy that kernels may write to.
    pub(crate) fn duplicate(&mut self, array: &Array<'a>, name: &str) -> Result<Array<'a>> {
        let copy = self.new_array(array.extents.clone(), array.dtype, name)?;
        self.copy_array(copy.address, array);
        Ok(copy)
    }

    /// The registers that hold `datum`, in the order that [`HostLowerer::assemble`] takes them.
    pub(crate) fn registers_of(&self, datum: &Datum<'a>) -> Vec<Value<'a>> {
        match datum {
            Datum::Tensor(array) => [array.address]
                .into_iter()
                .chain(array.extents.iter().map(|extent| self.builder.emit(extent)))
                .collect(),
            Datum::Shape(extents) => extents
                .iter()
                .map(|extent| self.builder.emit(extent))
                .collect(),
            Datum::Number(value, _) => vec![*value],
            Datum::Tuple(fields) => fields
                .iter()
                .flat_map(|field| self.registers_of(field))
                .collect(),
            Datum::Function(_) | Datum::DType(_) | Datum::Inert => Vec::new(),
        }
    }

    /// A datum made of the next of `registers`, which have the types that its layout lists.
    pub(crate) fn assemble(
        &mut self,
        layout: &Layout,
        registers: &mut dyn Iterator<Item = Value<'a>>,
    ) -> Result<Datum<'a>> {
        let span = self.builder.span();
        let mut next = || {
            registers
                .next()
                .ok_or_else(|| Diagnostic::bug(span, "a value has too few registers"))
        };
        Ok(match layout {
            Layout::Tensor(dtype, rank) => {
                let (address, mut extents) = (next()?, Vec::new());
                for _ in 0..*rank {
                    let extent = next()?;
                    self.tir
                        .checks
                        .facts
                        .restrict(extent.reg, 0, i64::MAX.into());
                    extents.push(self.builder.atom(extent));
                }
                Datum::Tensor(Array {
                    address,
                    extents,
                    dtype: *dtype,
                })
            }
            Layout::Shape(rank) => {
                let extents = (0..*rank).map(|_| Ok(next()?.reg.into()));
                Datum::Shape(extents.collect::<Result<_>>()?)
            }
            Layout::Number(dtype) => Datum::Number(next()?, *dtype),
            Layout::Tuple(fields) => {
                let fields = fields.iter().map(|field| self.assemble(field, registers));
                Datum::Tuple(fields.collect::<Result<_>>()?)
            }
            Layout::Function(name) => Datum::Function(name.clone()),
            Layout::DType(dtype) => Datum::DType(*dtype),
            Layout::Inert => Datum::Inert,
        })
    }

    /// Checks each datum against its type, binding the symbolic sizes that first appear there.
    pub(crate) fn match_types(&mut self, items: &mut [(Datum<'a>, &Type, Name)]) -> Result<()> {
        let mut extents = Vec::new();
        for (datum, ty, name) in items.iter() {
            self.collect_extents(datum, ty, name, &mut extents)?;
        }
        self.tir.match_extents(&extents)?;
        items
            .iter_mut()
            .for_each(|(datum, ty, _)| adopt_literals(datum, ty));
        Ok(())
    }

    fn collect_extents(
        &self,
        datum: &Datum<'a>,
        ty: &Type,
        name: &Name,
        extents: &mut Vec<Extent>,
    ) -> Result<()> {
        let has_rank =
            |dims: &Dims, found: &[Poly]| dims.rank().is_none_or(|rank| rank == found.len());
        let (dims, found) = match (datum, ty) {
            (Datum::Tensor(array), Type::Tensor(tensor))
                if (tensor.dtype.is_void() || tensor.dtype == array.dtype)
                    && has_rank(&tensor.dims, &array.extents) =>
            {
                (&tensor.dims, &array.extents)
            }
            (Datum::Shape(found), Type::Shape(dims)) if has_rank(dims, found) => (dims, found),
            (Datum::Tuple(fields), Type::Tuple(types)) if fields.len() == types.len() => {
                return fields
                    .iter()
                    .zip(types)
                    .try_for_each(|(field, ty)| self.collect_extents(field, ty, name, extents));
            }
            (Datum::Number(_, found), Type::Prim(dtype)) if found == dtype => return Ok(()),
            (_, Type::Any | Type::Param(_)) | (Datum::Function(_), Type::Func(_)) => return Ok(()),
            _ => {
                return Err(self.builder.invalid(format!(
                    "`{name}` must be {ty}, but is {}",
                    datum.describe()
                )));
            }
        };
        extents.extend(Extent::all(
            "dimension",
            name,
            dims.known().unwrap_or_default(),
            found,
        ));
        Ok(())
    }
}

/// Replaces extents that were just checked against literals by those literals.
fn adopt_literals(datum: &mut Datum<'_>, ty: &Type) {
    match (datum, ty) {
        (Datum::Tuple(fields), Type::Tuple(types)) => fields
            .iter_mut()
            .zip(types)
            .for_each(|(field, ty)| adopt_literals(field, ty)),
        (Datum::Tensor(Array { extents, .. }) | Datum::Shape(extents), _) => {
            for (extent, declared) in extents.iter_mut().zip(ty.extents()) {
                if let Some(literal) = declared.as_int() {
                    *extent = literal.into();
                }
            }
        }
        _ => {}
    }
}
