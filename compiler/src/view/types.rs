//! Types on hover.

use super::graph::buffer_type;
use tirlab_ir::tir::StmtKind;
use tirlab_ir::{Func, Module};
use tirlab_source::Span;

/// The type of the name at byte `offset` of `text` or, failing that, of the smallest binding around it.
pub(super) fn type_at(module: &Module, text: &str, offset: u32) -> Option<String> {
    let here = Span {
        start: offset,
        end: offset.saturating_add(1),
    };
    let word = word_at(text, offset as usize);
    let around = module
        .functions()
        .map(|(_, function)| function)
        .filter(|function| function.span().contains(here));
    let mut definitions: Vec<(&str, Span, String)> = Vec::new();
    let mut define = |name, span: Span, ty: &dyn Fn() -> Option<String>, is_value: bool| {
        if bare(name) == word || (is_value && span.contains(here)) {
            definitions.extend(ty().map(|ty| (name, span, ty)));
        }
    };
    match around.min_by_key(|function| function.span().range().len())? {
        Func::Graph(function) => {
            for param in &function.params {
                define(
                    &**param.var.name(),
                    param.span,
                    &|| Some(function.param_type(param)?.to_string()),
                    true,
                );
            }
            function.body.walk(&mut |binding| {
                define(
                    binding.var.name(),
                    binding.span,
                    &|| Some(function.types.get(&binding.var)?.to_string()),
                    true,
                );
            });
        }
        Func::Prim(kernel) => {
            let mut buffers: Vec<_> = kernel.buffers().collect();
            let mut vars = Vec::new();
            kernel.body.walk(&mut |stmt| match stmt.kind() {
                StmtKind::For(found) => vars.push((&found.var, Some(found.range()), stmt.span())),
                StmtKind::Bind { var, .. } => vars.push((var, None, stmt.span())),
                StmtKind::Allocate { buffer, .. } | StmtKind::Declare(buffer) => {
                    buffers.push(buffer)
                }
                StmtKind::Block(block) => {
                    vars.extend(
                        block
                            .iters
                            .iter()
                            .map(|iter| (&iter.var, Some(iter.domain.clone()), stmt.span())),
                    );
                    buffers.extend(
                        block
                            .allocs
                            .iter()
                            .chain(block.matches.iter().map(|found| &found.buffer)),
                    );
                }
                _ => {}
            });
            for buffer in buffers {
                define(
                    &buffer.name,
                    buffer.span,
                    &|| Some(format!("buffer of {}", buffer_type(buffer))),
                    false,
                );
            }
            for (var, range, span) in vars {
                let range = || {
                    range
                        .as_ref()
                        .map(|range| format!(" in {}..{}", range.min, range.end()))
                };
                define(
                    var.name(),
                    span,
                    &|| Some(format!("{}{}", var.dtype(), range().unwrap_or_default())),
                    false,
                );
            }
        }
    }
    // A name may be defined again. The one in force is the last that starts by the end of this line.
    let line_end = text
        .get(offset as usize..)?
        .find('\n')
        .map_or(u32::MAX, |rest| offset + rest as u32);
    let named = definitions
        .iter()
        .filter(|(name, span, _)| bare(name) == word && span.start <= line_end);
    match named.max_by_key(|(_, span, _)| span.start) {
        Some((name, _, ty)) => Some(format!("{name}: {ty}")),
        None => {
            let around = definitions
                .iter()
                .filter(|(_, span, _)| span.contains(here));
            around
                .min_by_key(|(_, span, _)| span.range().len())
                .map(|(.., ty)| ty.clone())
        }
    }
}

fn bare(name: &str) -> &str {
    name.trim_start_matches('%')
}

fn word_at(text: &str, offset: usize) -> &str {
    let in_word = |character: char| character.is_alphanumeric() || character == '_';
    let (before, after) = text.split_at(text.floor_char_boundary(offset));
    let start = before.trim_end_matches(in_word).len();
    let end = text.len() - after.trim_start_matches(in_word).len();
    // The `add` of `R.add` is not the variable `add`.
    if text[..start].ends_with('.') {
        "."
    } else {
        &text[start..end]
    }
}
