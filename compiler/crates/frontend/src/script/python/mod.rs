//! The default dialect: the plain Python that runs while parsing.

mod builtins;
mod numpy;
mod operators;
mod statements;
mod strings;

pub(super) use numpy::tensor;
pub(super) use operators::apply;
pub(super) use statements::{visit_aug_assign, visit_definition, visit_return};
pub(super) use strings::interpolate;

use super::{Dialects, closure};

pub(super) fn register(dialects: &mut Dialects) {
    statements::register(dialects);
    builtins::register(dialects);
    numpy::register(dialects);
    closure::register(dialects);
}
