//! The passes that turn what a front end read into a typed Relax module.

mod expand_meta;
mod omitted;
mod relay_to_relax;

pub use relay_to_relax::require_relax;

use super::{Context, Pass};
use tirlab_infer as infer;
use tirlab_ir::Module;
use tirlab_source::Result;

pub(crate) const RELAY_TO_RELAX: Pass = Pass::on_module(
    "RelayToRelax",
    "Rewrites first-order Relay as Relax",
    relay_to_relax::relay_to_relax,
)
.looking_for("Relay functions");

/// The passes that give a program its types, in order.
pub const PASSES: &[Pass] = &[
    Pass::on_module(
        "ExpandMeta",
        "Replaces each meta reference with its entry in the table",
        expand_meta::expand_meta,
    )
    .looking_for("references such as `meta[Key][0]`"),
    Pass::on_module(
        "InferType",
        "Gives every value a type, by the rule of its dialect",
        infer_type,
    )
    .looking_for("values that have no type yet"),
    RELAY_TO_RELAX,
];

/// Errors go to `context`, all of them, and the result has whatever types could be found.
fn infer_type(module: &Module, context: &Context) -> Result<Module> {
    let mut typed = module.clone();
    let diagnostics = infer::apply(context.rule).to(&mut typed);
    context.report().diagnostics.extend(diagnostics);
    Ok(typed)
}
