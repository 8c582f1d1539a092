//! Where each constant goes: into its line, or into the metadata table.

use std::sync::Arc;

use super::literal::{element, python_float, quoted};
use super::table::Layout;
use super::{Era, Printer};
use crate::graph::{Atom, Constant};
use crate::{Attr, DType, Map, MetaRef, MetaTable, Module, Name, Scalar, Tensor};

/// A constant of up to this many elements is easier to read in its line.
const INLINE_ELEMENTS: usize = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Slot {
    Constant(Constant),
    /// An entry of the table that the module was read with.
    Reference(Name, usize),
}

#[derive(Default)]
pub(super) struct Constants {
    /// Whether values were asked for.
    wanted: bool,
    source_table: Option<Arc<MetaTable>>,
    /// Constants with no value keep their numbers, which are all below this one.
    first_free: usize,
    tensors: Vec<Tensor>,
    numbers: Map<Slot, usize>,
}

impl Constants {
    pub(super) fn new(module: &Module, wanted: bool) -> Constants {
        let mut first_free = 0;
        for (_, function) in module.graph_functions() {
            function.body.for_each_atom(&mut |atom| {
                let omitted = match atom {
                    Atom::Constant(constant) => constant.omitted_at(),
                    Atom::Meta(reference, _) if module.meta_table.is_none() => Some(reference),
                    _ => None,
                };
                first_free = first_free
                    .max(omitted.map_or(0, |reference| reference.index.saturating_add(1)));
            });
        }
        Constants {
            wanted,
            source_table: module.meta_table.clone(),
            first_free,
            ..Constants::default()
        }
    }

    /// The tensors to write as the table. A table cannot have holes, so one omitted value rules it out.
    pub(super) fn table(&self) -> Option<&[Tensor]> {
        (self.wanted && self.first_free == 0 && !self.tensors.is_empty()).then_some(&self.tensors)
    }

    /// Whether the text has references, but no table for them.
    pub(super) fn lacks_values(&self) -> bool {
        self.table().is_none() && (self.first_free > 0 || !self.tensors.is_empty())
    }

    /// Numbers constants in the order of their first use.
    pub(super) fn number(&mut self, slot: Slot, tensor: &Tensor) -> usize {
        *self.numbers.entry(slot).or_insert_with(|| {
            self.tensors.push(tensor.clone());
            self.first_free.saturating_add(self.tensors.len() - 1)
        })
    }

    /// What `reference` points at in the table that the module was read with.
    pub(super) fn resolve(&self, reference: &MetaRef) -> Option<Attr> {
        self.source_table
            .as_ref()?
            .get(&reference.key)?
            .get(reference.index)
            .cloned()
    }
}

impl Printer {
    pub(super) fn constant(&mut self, constant: &Constant) -> String {
        let Some(tensor) = constant.value() else {
            return self.table_entry(constant.omitted_at().map_or(0, |reference| reference.index));
        };
        let has_no_table = self.constants.wanted && self.constants.first_free > 0;
        if has_no_table || (tensor.len() <= INLINE_ELEMENTS && reads_back_inline(tensor)) {
            return format!("R.const({}, \"{}\")", nested_lists(tensor), tensor.dtype());
        }
        let number = self
            .constants
            .number(Slot::Constant(constant.clone()), tensor);
        self.table_entry(number)
    }

    pub(super) fn reference(&mut self, reference: &MetaRef) -> String {
        match self.constants.resolve(reference) {
            Some(Attr::Tensor(tensor)) => {
                let number = self.constants.number(
                    Slot::Reference(reference.key.clone(), reference.index),
                    &tensor,
                );
                self.table_entry(number)
            }
            Some(Attr::Meta(_)) | None => {
                format!("metadata[{}][{}]", quoted(&reference.key), reference.index)
            }
            Some(other) => self.attr(&other),
        }
    }

    fn table_entry(&self, number: usize) -> String {
        let layout = if self.era == Era::Classic {
            Layout::ClassicRelax
        } else {
            Layout::Current
        };
        format!("metadata[\"{}\"][{number}]", layout.key())
    }
}

/// Whether `R.const` on Python numbers gives the same tensor in every release.
fn reads_back_inline(tensor: &Tensor) -> bool {
    let dtype = tensor.dtype();
    let is_exact = |value| match value {
        Scalar::Int(value) => value >= 0 || !dtype.is_unsigned(),
        Scalar::Float(value) => !value.is_nan(),
    };
    !tensor.is_empty()
        && dtype.is_runnable()
        && !dtype.is_vector()
        && dtype != DType::BF16
        && tensor.scalars().all(is_exact)
}

fn nested_lists(tensor: &Tensor) -> String {
    let spell = |value| match value {
        Scalar::Float(value) if !value.is_finite() => python_float(value),
        value => element(value, tensor.dtype()),
    };
    let mut items: Vec<String> = tensor.scalars().map(spell).collect();
    if items.is_empty() {
        return "[]".to_owned();
    }
    for extent in tensor.shape().iter().rev() {
        items = items
            .chunks(*extent)
            .map(|row| format!("[{}]", row.join(", ")))
            .collect();
    }
    items.concat()
}
