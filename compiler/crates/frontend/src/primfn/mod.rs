//! The `primfn` format, in which `print(mod)` and `tvm.lower` showed TIR up to TVM 0.11.
//!
//! Every operation is in parentheses, and a variable or a buffer is declared where it first appears.

mod buffers;
mod expression;
mod function;
mod statement;
mod tokens;

use tirlab_ir::Module;
use tirlab_source::{Result, Span};

use self::function::Parser;
use self::tokens::Tokens;

/// Whether a function starts on this line, which has no indentation.
pub(crate) fn starts_function(line: &str) -> bool {
    let named = line
        .strip_prefix('@')
        .and_then(|rest| rest.split_once(" = "));
    named.map_or(line, |(_, rest)| rest).starts_with("primfn(")
}

/// Each module in `text`, with its place. What stands between them is passed over.
///
/// Functions that follow each other form one module, until a name comes again.
pub(crate) fn modules(text: &str) -> Vec<(Span, Result<Module>)> {
    let mut found: Vec<(Span, Result<Module>)> = Vec::new();
    let mut line_start = 0;
    for line in text.split_inclusive('\n') {
        line_start += line.len();
        let start = line_start - line.trim_start().len();
        let end_of_last = found.last().map_or(0, |(span, _)| span.range().end);
        if start < end_of_last || !starts_function(line.trim_start()) {
            continue;
        }
        let mut parser = Parser::new(Tokens::new(text, start));
        let read = parser.function();
        let span = Span::new(start..parser.tokens.end().max(start + 1));
        match (read, found.last_mut()) {
            (Ok((name, function)), Some((whole, Ok(module))))
                if module.get(&name).is_none() && text[end_of_last..start].trim().is_empty() =>
            {
                module.set(name, function);
                *whole = whole.join(span);
            }
            (read, _) => {
                let module = read.map(|(name, function)| {
                    let mut module = Module::default();
                    module.set(name, function);
                    module
                });
                found.push((span, module));
            }
        }
    }
    found
}
