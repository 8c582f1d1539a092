//! The default dialect: the plain Python that runs while parsing. It reaches no file, network or clock.

mod builtins;
mod classes;
mod compare;
mod control;
mod dicts;
mod exceptions;
mod format;
mod library;
mod lists;
mod numpy;
mod operators;
mod statements;
mod strings;

pub(super) use classes::{OWN_CLASS, attributes, class_name, is_made_by, unknown_instance};
pub(super) use compare::{holds, truth};
pub(super) use control::Pace;
pub(super) use dicts::entries;
pub(super) use exceptions::Exception;
pub(super) use format::interpolate;
pub(super) use library::{is_in_place, is_library, may_change_arguments, only_reads};
pub(super) use lists::{escape_picked, item_at, sequence};
pub(super) use numpy::{constant, scalar, tensor};
pub(super) use operators::apply;
pub(super) use statements::{store, visit_aug_assign, visit_definition, visit_return};

use super::{Dialects, closure};

pub(super) fn register(dialects: &mut Dialects) {
    statements::register(dialects);
    control::register(dialects);
    exceptions::register(dialects);
    builtins::register(dialects);
    lists::register(dialects);
    dicts::register(dialects);
    strings::register(dialects);
    classes::register(dialects);
    library::register(dialects);
    numpy::register(dialects);
    closure::register(dialects);
}

/// As [`statements`](super::dispatch::statements), for statements that only plain Python has: no dialect falls back on them.
macro_rules! plain_statements {
    ($dialects:expr, $($kind:ident => $handler:expr),* $(,)?) => {$(
        let token = $crate::script::Dialects::DEFAULT_TOKEN;
        $dialects.register_statement(token, $crate::script::NodeKind::$kind, |parser, node| match node.0 {
            ruff_python_ast::Stmt::$kind(statement)
                if parser.token() == $crate::script::Dialects::DEFAULT_TOKEN => $handler(parser, statement),
            _ => Err(parser.no_handler(node)),
        });
    )*};
}

use plain_statements;
