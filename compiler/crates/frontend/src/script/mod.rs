//! TVMScript: Python syntax that is interpreted, statement by statement, into IR.
//!
//! The core knows no dialect. A [`Parser`] looks each statement up in [`Dialects`] under the token on top of its
//! stack, and evaluates expressions through the operator and function tables there. `python`, `ir`, `tir` and
//! `relax` fill those tables, and so can a dialect from outside the crate.

mod arguments;
mod call;
mod closure;
mod dispatch;
mod doubt;
mod era;
mod evaluate;
mod heap;
mod ir;
mod node;
mod onnx;
mod operand;
mod parser;
mod program;
mod python;
mod relax;
mod relay;
mod scope;
mod signature;
mod syntax;
mod te;
mod tir;
mod topi;
mod tree;
mod unbound;
mod value;

pub use arguments::Arguments;
pub use dispatch::{Dialects, FunctionHandler, Operator, OperatorHandler, StatementHandler};
pub use node::{Node, NodeKind};
pub use operand::Operand;
pub use parser::Parser;
pub(crate) use program::{Embedded, Evaluation, Offer, Rank, Script, evaluate};
pub(crate) use syntax::{last_name, parse_python, span_of};
pub(crate) use tir::{fixed_point_product, round_ties_away};
pub(crate) use tree::syntax_tree;
pub use value::{Items, Object, Value};

impl Default for Dialects {
    /// Parse-time Python, TVMScript's three dialects, and the libraries that build programs.
    fn default() -> Dialects {
        let mut dialects = Dialects::empty();
        python::register(&mut dialects);
        ir::register(&mut dialects);
        tir::register(&mut dialects);
        relax::register(&mut dialects);
        te::register(&mut dialects);
        topi::register(&mut dialects);
        relay::register(&mut dialects);
        onnx::register(&mut dialects);
        program::register(&mut dialects);
        dialects
    }
}

/// The names under `T.`, `R.` and `I.`, sorted, each with a line of help.
pub fn names() -> Vec<(String, &'static str)> {
    let dialects = Dialects::default();
    let functions = dialects
        .documented()
        .map(|(name, help)| (name.to_owned(), help));
    let mut names: Vec<_> = functions.chain(relax::operator_names()).collect();
    names.retain(|(name, _)| matches!(name.split_once('.'), Some(("T" | "R" | "I", _))));
    names.sort();
    names.dedup_by(|a, b| a.0 == b.0);
    names
}
