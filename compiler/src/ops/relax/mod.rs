//! Relax's operators, by family.

use super::definition::Table;

pub(super) fn define(_table: &mut Table) {}
