//! The programs of a script, and the values through which the script works on them.
//!
//! Each module that is written or built is a [`Root`]. A pass or a schedule leaves the module as it is, and adds a
//! step to the root's tree of steps; a module or a function in the script is a [`Version`], which is a place in that
//! tree. When the script ends, each root is offered with the steps on the way to one of its leaves.

mod assumptions;
mod backends;
mod factories;
mod history;
mod modules;
mod offers;
mod passes;
mod patterns;
mod run;
mod schedules;
mod unfinished;
mod written;

pub(super) use assumptions::{bind_symbols, is_assumed};
pub(super) use factories::{
    assume_unknown_arguments, defined_in_place_of, defined_text, defined_value, end_assumptions,
    left_open,
};
pub(super) use modules::{
    function, function_of, member_of, module, module_of, supersede, take_function, with_steps,
};
pub(crate) use offers::{Offer, Rank};
pub(crate) use run::{Embedded, Evaluation, Script, evaluate};
pub(super) use schedules::skips_imported_code;
pub(super) use unfinished::note_unfinished;
pub(super) use written::{read_written, starts_here};

use super::Dialects;

pub(super) fn register(dialects: &mut Dialects) {
    modules::register(dialects);
    passes::register(dialects);
    schedules::register(dialects);
    patterns::register(dialects);
    backends::register(dialects);
    factories::register(dialects);
}
