//! Matching a user's arrays to an entry's parameters, and making up the ones that are not given.

use std::collections::BTreeMap;

use super::signature::Role;
use super::{Signature, Slot};
use tirlab_ir::graph::Dims;
use tirlab_ir::tir::{Expr, Var};
use tirlab_ir::{DType, Map, Scalar, Tensor, join};
use tirlab_source::{Diagnostic, Result, Setting, bail};

/// A symbolic size that neither an input nor `--dim` settles.
const DEFAULT_SIZE: i64 = 8;

/// The values of symbolic sizes.
struct Sizes<'a> {
    found: Map<Var, i64>,
    chosen: &'a BTreeMap<String, i64>,
    bytes_left: u64,
}

impl Sizes<'_> {
    fn learn(&mut self, extents: &[Expr], values: impl IntoIterator<Item = i64>) {
        for (extent, value) in extents.iter().zip(values) {
            if let Some(var) = extent.as_var() {
                self.found.entry(var.clone()).or_insert(value);
            }
        }
    }

    fn extents(&self, slot: &Slot, dims: &Dims) -> Result<Vec<i64>> {
        let size = |var: &Var| {
            *self
                .found
                .get(var)
                .or(self.chosen.get(&**var.name()))
                .unwrap_or(&DEFAULT_SIZE)
        };
        let value = |extent: &Expr| {
            extent
                .rewrite(|part| Some(Expr::int(size(part.as_var()?), part.dtype())))
                .as_int()
        };
        let extents = match dims {
            Dims::Known(extents) => extents.iter().map(value).collect(),
            Dims::Rank(rank) => Some(vec![DEFAULT_SIZE; *rank]),
            Dims::Unknown => None,
        };
        extents
            .filter(|extents| extents.iter().all(|extent| *extent >= 0))
            .ok_or_else(|| {
                Diagnostic::invalid(
                    slot.span,
                    format!(
                        "cannot make up an input of the shape {dims} for `{}`",
                        slot.name
                    ),
                )
                .with_setting(Setting::Inputs)
            })
    }

    /// The dtype and shape of a new array for `slot`, counted against the memory limit.
    fn layout(&mut self, slot: &Slot) -> Result<(DType, Vec<usize>)> {
        let extents = self.extents(slot, &slot.ty.dims)?;
        let shape: Vec<usize> = extents
            .iter()
            .map(|extent| usize::try_from(*extent).unwrap_or(usize::MAX))
            .collect();
        let dtype = if slot.ty.dtype.is_void() {
            DType::F32
        } else {
            slot.ty.dtype
        };
        let bytes =
            Tensor::size_in_bytes(dtype, &shape).map_err(|error| error.or_at(slot.span))? as u64;
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or_else(|| {
            Diagnostic::limit(
                slot.span,
                format!(
                    "`{}` takes {bytes} bytes, which passes the memory limit",
                    slot.name
                ),
            )
            .with_setting(Setting::MaxMemory)
        })?;
        Ok((dtype, shape))
    }
}

impl Signature {
    /// Fails if a name in `chosen` is not that of a symbolic size.
    pub(super) fn check_sizes(&self, chosen: &BTreeMap<String, i64>) -> Result<()> {
        let symbols = self.symbols();
        if let Some(name) = chosen
            .keys()
            .find(|name| !symbols.iter().any(|symbol| **symbol.name() == ***name))
        {
            let error = Diagnostic::invalid(
                self.span,
                format!("the function has no symbolic size `{name}`"),
            );
            return Err(error.with_suggestion(name, symbols.iter().map(|symbol| &**symbol.name())));
        }
        Ok(())
    }

    fn sizes<'a>(&self, chosen: &'a BTreeMap<String, i64>, max_memory: u64) -> Result<Sizes<'a>> {
        self.check_sizes(chosen)?;
        Ok(Sizes {
            found: Map::default(),
            chosen,
            bytes_left: max_memory,
        })
    }

    /// The symbolic sizes, and the integer parameters of a TIR function, in order of appearance.
    pub(crate) fn symbols(&self) -> Vec<Var> {
        let mut symbols = Vec::new();
        for slot in &self.slots {
            let extents = match &slot.role {
                Role::Shape(dims) => dims.known().unwrap_or_default(),
                Role::Scalar(Some(size)) if size.dtype().is_integer() => std::slice::from_ref(size),
                _ => slot.ty.dims.known().unwrap_or_default(),
            };
            extents
                .iter()
                .for_each(|extent| extent.collect_vars(&mut symbols));
        }
        symbols
    }

    /// The name of each symbolic size, with the value that generated inputs give it unless told otherwise.
    pub(crate) fn sizes_and_defaults(&self) -> Vec<(String, i64)> {
        self.symbols()
            .iter()
            .map(|symbol| (symbol.name().to_string(), DEFAULT_SIZE))
            .collect()
    }

    /// Random inputs that depend only on `seed`. A symbolic size is 8 unless `dims` names it.
    pub fn seeded_inputs(
        &self,
        dims: &BTreeMap<String, i64>,
        seed: u32,
        max_memory: u64,
    ) -> Result<Vec<Tensor>> {
        let mut sizes = self.sizes(dims, max_memory)?;
        let input = |(index, slot): (usize, &Slot)| match &slot.role {
            Role::Shape(dims) => Ok(Tensor::from_i64(&sizes.extents(slot, dims)?)),
            Role::Scalar(Some(size)) if size.dtype().is_integer() => {
                let value = sizes.extents(slot, &Dims::Known(vec![size.clone()]))?[0];
                Ok(Tensor::scalar(size.dtype(), Scalar::Int(value)))
            }
            _ => {
                let (dtype, shape) = sizes.layout(slot)?;
                Tensor::seeded(dtype, shape, u64::from(seed) << 32 | index as u64)
            }
        };
        self.slots.iter().enumerate().map(input).collect()
    }

    /// Orders arrays that are keyed by parameter name, or by position as `arr_0`, `arr_1`, ….
    ///
    /// A buffer that a TIR function writes may be left out, and starts as zeros. One that it only reads must be given.
    pub fn bind_inputs(
        &self,
        arrays: Vec<(String, Tensor)>,
        dims: &BTreeMap<String, i64>,
        max_memory: u64,
    ) -> Result<Vec<Tensor>> {
        let mut given: Vec<Option<Tensor>> = vec![None; self.slots.len()];
        let mut sizes = self.sizes(dims, max_memory)?;
        let by_name: Map<&str, usize> = self
            .slots
            .iter()
            .enumerate()
            .map(|(index, slot)| (&*slot.name, index))
            .rev()
            .collect();
        for (key, array) in arrays {
            let position = || {
                key.strip_prefix("arr_")?
                    .parse()
                    .ok()
                    .filter(|index| *index < self.slots.len())
            };
            let index = by_name
                .get(&*key)
                .copied()
                .or_else(position)
                .ok_or_else(|| self.unknown_array(&key))?;
            let slot = &self.slots[index];
            let array = slot.adapt(array)?;
            slot.check(&array)?;
            match &slot.role {
                Role::Scalar(size) => sizes.learn(size.as_slice(), array.to_i64s()),
                _ => sizes.learn(
                    slot.ty.dims.known().unwrap_or_default(),
                    array.shape().iter().map(|extent| *extent as i64),
                ),
            }
            if given[index].replace(array).is_some() {
                bail!(
                    slot.span,
                    "`{}` is given twice, by name and by position",
                    slot.name
                );
            }
        }
        let input =
            |((index, slot), array): ((usize, &Slot), Option<Tensor>)| match (array, &slot.role) {
                (Some(array), _) => Ok(array),
                (None, Role::Buffer) => sizes
                    .layout(slot)
                    .and_then(|(dtype, shape)| Tensor::zeros(dtype, shape)),
                (None, Role::Scalar(Some(size)))
                    if let Some(value) = size.as_var().and_then(|var| sizes.found.get(var)) =>
                {
                    Ok(Tensor::scalar(size.dtype(), Scalar::Int(*value)))
                }
                (None, _) => Err(Diagnostic::invalid(
                    slot.span,
                    format!("the inputs have no array for `{}`", slot.name),
                )
                .with_help(format!("save it as `{}` or `arr_{index}`", slot.name))),
            };
        self.slots
            .iter()
            .enumerate()
            .zip(given)
            .map(input)
            .collect()
    }

    fn unknown_array(&self, key: &str) -> Diagnostic {
        let names = self.slots.iter().map(|slot| &slot.name);
        Diagnostic::invalid(
            self.span,
            format!("the inputs hold `{key}`, but the function has no such parameter"),
        )
        .with_suggestion(key, names.clone())
        .with_help(format!(
            "it takes {} arrays: {}",
            self.slots.len(),
            join(names.take(20))
        ))
    }
}

impl Slot {
    /// Takes an array in the form that NumPy gives it, where that loses nothing.
    fn adapt(&self, array: Tensor) -> Result<Tensor> {
        let (from, to) = (array.dtype(), self.ty.dtype);
        let lanes = usize::from(to.lanes);
        match (&self.role, array.shape()) {
            // `numpy.savez(n=4, x=0.5)` saves an int64 and a float64.
            (Role::Scalar(_), []) if let Some(value) = array.get(0) => {
                let converted = value.cast(from, to);
                let fits =
                    to.is_float() || converted.to_f64(to) == value.to_f64(from) && !from.is_float();
                Ok(if fits {
                    Tensor::scalar(to, converted)
                } else {
                    array
                })
            }
            // The lanes of a vector element are the last axis.
            (_, [shape @ .., last]) if lanes > 1 && *last == lanes && from == to.element() => {
                Tensor::new(to, shape.to_vec(), array.bytes().to_vec())
            }
            _ => Ok(array),
        }
    }
}
