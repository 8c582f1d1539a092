//! The values of a graph function, held in registers, and the matching of their shapes against types.

use super::checks::message;
use super::lowerer::{Bound, Lowerer};
use super::numbers;
use super::poly::Poly;
use super::value::Value;
use crate::lir::{self, Comparison, InstKind};
use tirlab_ir::graph::{Dims, Type};
use tirlab_ir::tir::{Expr, Var};
use tirlab_ir::{DType, Name};
use tirlab_source::{DiagnosticKind, Result};

/// The greatest value of a symbolic size. The product of two then fits an `I64`, which keeps proofs simple.
pub(super) const LARGEST_SYMBOL: i64 = i32::MAX as i64;

#[derive(Clone)]
pub(super) enum Datum<'a> {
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
pub(super) struct Array<'a> {
    pub(super) address: Value<'a>,
    pub(super) extents: Vec<Poly>,
    pub(super) dtype: DType,
}

/// What must be known of a [`Datum`] while compiling.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Layout {
    Tensor(DType, usize),
    Shape(usize),
    Number(DType),
    Tuple(Vec<Layout>),
    Function(Name),
    DType(DType),
    Inert,
}

impl Layout {
    /// `None` unless the type gives every rank and dtype.
    pub(super) fn of(ty: &Type) -> Option<Layout> {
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
    pub(super) const UNIT: Datum<'a> = Datum::Tuple(Vec::new());

    pub(super) fn layout(&self) -> Layout {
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

    pub(super) fn into_leaves(self) -> Vec<Datum<'a>> {
        match self {
            Datum::Tuple(fields) => fields.into_iter().flat_map(Datum::into_leaves).collect(),
            leaf => vec![leaf],
        }
    }

    pub(super) fn describe(&self) -> String {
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

/// A declared size, to be bound to or compared with the real one.
pub(super) struct Extent {
    pub(super) declared: Expr,
    pub(super) found: Poly,
    /// Such as "dimension", with `axis` and `owner` after it in a message.
    pub(super) what: &'static str,
    pub(super) axis: usize,
    pub(super) owner: Name,
}

impl Extent {
    pub(super) fn all<'e>(
        what: &'static str,
        owner: &'e Name,
        declared: &'e [Expr],
        found: &'e [Poly],
    ) -> impl Iterator<Item = Extent> + 'e {
        let pairs = declared
            .iter()
            .cloned()
            .zip(found.iter().cloned())
            .enumerate();
        pairs.map(move |(axis, (declared, found))| Extent {
            declared,
            found,
            what,
            axis,
            owner: owner.clone(),
        })
    }
}

impl<'a> Lowerer<'a> {
    pub(super) fn bytes_of(&self, array: &Array<'a>) -> Poly {
        array
            .extents
            .iter()
            .fold((array.dtype.bytes() as i64).into(), |bytes, extent| {
                self.multiply(&bytes, extent)
            })
    }

    pub(super) fn new_array(
        &mut self,
        extents: Vec<Poly>,
        dtype: DType,
        name: &str,
    ) -> Result<Array<'a>> {
        if !dtype.is_runnable() {
            return Err(self.unsupported(format!("running with a tensor of {dtype}")));
        }
        let bytes = self.checked_size(&extents, dtype.bytes(), name);
        let address = self.allocate(&bytes, None, name);
        self.whole_allocations.insert(address.reg, bytes);
        Ok(Array {
            address,
            extents,
            dtype,
        })
    }

    pub(super) fn copy_array(&self, to: Value<'a>, from: &Array<'a>) {
        self.builder.push(InstKind::CopyBytes {
            to: to.reg,
            from: from.address.reg,
            bytes: self.emit(&self.bytes_of(from)).reg,
        });
    }

    /// A copy that kernels may write to.
    pub(super) fn duplicate(&mut self, array: &Array<'a>, name: &str) -> Result<Array<'a>> {
        let copy = self.new_array(array.extents.clone(), array.dtype, name)?;
        self.copy_array(copy.address, array);
        Ok(copy)
    }

    /// The registers that hold `datum`, in the order that [`Lowerer::assemble`] takes them.
    pub(super) fn registers_of(&self, datum: &Datum<'a>) -> Vec<Value<'a>> {
        match datum {
            Datum::Tensor(array) => [array.address]
                .into_iter()
                .chain(array.extents.iter().map(|extent| self.emit(extent)))
                .collect(),
            Datum::Shape(extents) => extents.iter().map(|extent| self.emit(extent)).collect(),
            Datum::Number(value, _) => vec![*value],
            Datum::Tuple(fields) => fields
                .iter()
                .flat_map(|field| self.registers_of(field))
                .collect(),
            Datum::Function(_) | Datum::DType(_) | Datum::Inert => Vec::new(),
        }
    }

    /// A datum whose registers come from `next`.
    pub(super) fn assemble(
        &mut self,
        layout: &Layout,
        next: &mut dyn FnMut(&mut Self, lir::Type) -> Value<'a>,
    ) -> Datum<'a> {
        match layout {
            Layout::Tensor(dtype, rank) => {
                let address = next(self, lir::Type::PTR);
                let mut extent = |_| {
                    let extent = next(self, lir::Type::I64);
                    self.facts.restrict(extent.reg, 0, i64::MAX.into());
                    self.atom(extent)
                };
                Datum::Tensor(Array {
                    address,
                    extents: (0..*rank).map(&mut extent).collect(),
                    dtype: *dtype,
                })
            }
            Layout::Shape(rank) => Datum::Shape(
                (0..*rank)
                    .map(|_| next(self, lir::Type::I64).reg.into())
                    .collect(),
            ),
            Layout::Number(dtype) => {
                Datum::Number(next(self, numbers::register_type(*dtype)), *dtype)
            }
            Layout::Tuple(fields) => Datum::Tuple(
                fields
                    .iter()
                    .map(|field| self.assemble(field, next))
                    .collect(),
            ),
            Layout::Function(name) => Datum::Function(name.clone()),
            Layout::DType(dtype) => Datum::DType(*dtype),
            Layout::Inert => Datum::Inert,
        }
    }

    /// Checks each datum against its type, binding the symbolic sizes that first appear there.
    pub(super) fn match_types(&mut self, items: &mut [(Datum<'a>, &Type, Name)]) -> Result<()> {
        let mut extents = Vec::new();
        for (datum, ty, name) in items.iter() {
            self.collect_extents(datum, ty, name, &mut extents)?;
        }
        self.match_extents(&extents)?;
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
                return Err(self.invalid(format!(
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

    /// Binds each unknown symbol that stands alone, and then checks the rest.
    pub(super) fn match_extents(&mut self, extents: &[Extent]) -> Result<()> {
        for extent in extents {
            if let Some(var) = extent
                .declared
                .as_var()
                .filter(|var| !self.vars.contains_key(var))
            {
                self.bind_symbol(var, &extent.found);
            }
        }
        for Extent {
            declared,
            found,
            what,
            axis,
            owner,
        } in extents
        {
            let expected = self.poly(declared, 0)?;
            self.check_equal(found, &expected, || {
                let spelled = if declared.as_int().is_some() {
                    String::new()
                } else {
                    format!("`{declared}` = ")
                };
                message!(
                    "{what} {axis} of `{owner}` is ",
                    ", but must be {spelled}",
                    ""
                )()
            });
        }
        Ok(())
    }

    pub(super) fn bind_symbol(&mut self, var: &Var, value: &Poly) {
        let (name, largest) = (
            var.name(),
            var.dtype()
                .integer_range()
                .map_or(0, |range| range.1.min(LARGEST_SYMBOL.into())) as i64,
        );
        let mut value = value.clone();
        if !self.proves_range(&value, &value, &(largest + 1).into()) {
            let found = self.emit(&value);
            let message = message!("the size `{name}` is ", ", but must be from 0 to {largest}");
            self.trap_if(
                found.like(largest).compare(Comparison::LtU, found),
                DiagnosticKind::Trap,
                &[found],
                message,
            );
            self.facts.restrict(found.reg, 0, largest.into());
            if !self.facts.fits_register(&value) {
                value = self.atom(found);
            }
            self.facts.assume(Some(value.clone()));
            self.facts.assume_at_most(&value, &largest.into());
        }
        self.vars.insert(var.clone(), Bound::Index(value));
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
