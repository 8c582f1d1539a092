//! Programs that are written out, as a decorated class or function.

use super::factories::{assume_captured, parameters_in_force};
use super::history::{Origin, Root, Version, add_root, history};
use super::modules::{function_value, module_value};
use crate::script::heap::DoubtKind;
use crate::script::parser::bind_plainly;
use crate::script::{Dialects, Node, NodeKind, Operand, Parser, closure, ir};
use tirlab_ir::{Module, Name};
use tirlab_source::{Diagnostics, Result};

/// Programs have an allowance of steps of their own, which the Python around them cannot use up.
#[derive(Default)]
pub(super) struct Allowance(pub(super) usize);

/// Whether a definition whose decorator asks for `token` is a program, and not a part of one or a macro.
pub(in crate::script) fn starts_here(parser: &Parser<'_>, token: &str) -> bool {
    let is_macro = [closure::MACRO_TOKEN, closure::INLINE_TOKEN].contains(&token);
    !is_macro && parser.token() == Dialects::DEFAULT_TOKEN && parser.symbols.is_none()
}

/// Reads the program, and defines its name. Its errors stay with it, and the script goes on.
pub(in crate::script) fn read_written(
    parser: &mut Parser<'_>,
    token: &'static str,
    node: Node<'_>,
) -> Result<()> {
    let name: Name = node.names().concat().into();
    assume_captured(parser, node);
    let root = root_for(parser, &name, node)?;
    let parameters = parameters_in_force(parser);
    let record = &mut history(parser).roots[root];
    if parameters.len() > record.parameters.len() {
        record.parameters = parameters;
    }
    record.span = record.span.join(node.span());
    let (mut module, mut diagnostics) = (
        std::mem::take(&mut record.module),
        std::mem::take(&mut record.diagnostics),
    );

    let era = super::run::era_at(parser, node.span());
    let outer_era = std::mem::replace(&mut parser.era, era);
    let outer_errors = std::mem::take(&mut parser.errors);
    exchange(parser, &mut module, &mut diagnostics);
    let result = parser.strictly(|parser| {
        ir::in_new_module(parser, |parser| {
            parser.with_token(token, |parser| parser.dispatch(node.kind(), node))
        })
    });
    if let Err(error) = result {
        parser.report(error.or_at(node.span()));
    }
    exchange(parser, &mut module, &mut diagnostics);
    (parser.era, parser.errors) = (outer_era, outer_errors);

    let record = &mut history(parser).roots[root];
    (record.module, record.diagnostics) = (module, diagnostics);
    let value = match node.kind() {
        NodeKind::FunctionDef => function_value(Version::of(root), name.clone()),
        _ => module_value(parser, Version::of(root)),
    };
    bind_plainly(parser, &name, Operand::new(value, node.span()))
}

/// A function joins those before it in the same call or cell, until a name repeats.
fn root_for(parser: &mut Parser<'_>, name: &str, node: Node<'_>) -> Result<usize> {
    let origin = match node.kind() {
        NodeKind::FunctionDef => Origin::Functions {
            flow: parser.flow.serial,
        },
        _ => Origin::Class,
    };
    let is_doubtful = parser.heap.is_in(DoubtKind::Branch);
    let count = history(parser).roots.len();
    parser.spend(count / 64, node.span())?;
    let roots = &mut history(parser).roots;
    let latest = roots.iter().rposition(|root| root.origin == origin);
    match latest {
        // A loop that is not known is evaluated more than once, but its program is there once.
        Some(root) if is_doubtful && holds(&roots[root], node) => {
            if origin == Origin::Class {
                roots[root].module = Module::default();
            }
            Ok(root)
        }
        Some(root) if origin != Origin::Class && roots[root].module.get(name).is_none() => Ok(root),
        _ => Ok(add_root(
            parser,
            name,
            node.span(),
            origin,
            Module::default(),
        )),
    }
}

fn holds(root: &Root, node: Node<'_>) -> bool {
    root.span.start <= node.span().start && node.span().end <= root.span.end
}

/// Swaps the parser between reading a program and running the Python around it.
fn exchange(parser: &mut Parser<'_>, module: &mut Module, diagnostics: &mut Diagnostics) {
    std::mem::swap(&mut parser.module, module);
    std::mem::swap(&mut parser.diagnostics, diagnostics);
    if !parser.is_strict {
        let steps = parser.steps_left;
        parser.steps_left = std::mem::replace(&mut parser.state::<Allowance>().0, steps);
    }
}
