//! `raise`, `try` and `assert`.
//!
//! Only what Python itself would raise can be caught. A statement that cannot be followed is taken to succeed.

use ruff_python_ast as ast;

use super::format::text_of;
use super::{holds, plain_statements};
use crate::script::dispatch::{Function, Passing, statements};
use crate::script::doubt::Jump;
use crate::script::{Arguments, Dialects, Parser, Value, span_of};
use tirlab_ir::Name;
use tirlab_source::{Diagnostic, Result, Span};

const TYPE_NAME: &str = "exception";

/// Each class with its base.
const CLASSES: [(&str, &str); 16] = [
    ("BaseException", ""),
    ("SystemExit", "BaseException"),
    ("Exception", "BaseException"),
    ("ArithmeticError", "Exception"),
    ("ZeroDivisionError", "ArithmeticError"),
    ("LookupError", "Exception"),
    ("IndexError", "LookupError"),
    ("KeyError", "LookupError"),
    ("RuntimeError", "Exception"),
    ("NotImplementedError", "RuntimeError"),
    ("AssertionError", "Exception"),
    ("AttributeError", "Exception"),
    ("ImportError", "Exception"),
    ("StopIteration", "Exception"),
    ("TypeError", "Exception"),
    ("ValueError", "Exception"),
];

#[derive(Clone)]
pub(in crate::script) struct Exception {
    class: Name,
    pub(super) message: String,
}

impl Exception {
    fn is_a(&self, class: &str) -> bool {
        let base = |class: &&str| {
            let known = CLASSES.iter().find(|(name, _)| name == class);
            Some(known.map_or("Exception", |(_, base)| *base)).filter(|base| !base.is_empty())
        };
        std::iter::successors(Some(&*self.class), base).any(|found| found == class)
    }
}

pub(super) fn register(dialects: &mut Dialects) {
    statements!(dialects, Dialects::DEFAULT_TOKEN, Assert => visit_assert);
    plain_statements!(dialects, Try => visit_try, Raise => visit_raise);
    for (class, _) in CLASSES {
        dialects.define_function(class, Function::new(Passing::Unknown, construct));
    }
}

fn construct(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let message = call.positional.first().map(|text| text_of(parser, text));
    let exception = Exception {
        class: call.name,
        message: message.and_then(Result::ok).unwrap_or_default(),
    };
    Ok(Value::object(TYPE_NAME, exception))
}

impl Parser<'_> {
    /// An error that Python would raise as `class`, so that a `try` around it can catch it.
    pub(in crate::script) fn raise(
        &mut self,
        class: &str,
        span: Span,
        message: impl Into<String>,
    ) -> Diagnostic {
        let message = message.into();
        if self.tries > 0 {
            self.raised = Some(Exception {
                class: class.into(),
                message: message.clone(),
            });
        }
        Diagnostic::invalid(span, message)
    }
}

/// Sends the exception to a `try`, or else ends the present function with `error`.
fn throw(parser: &mut Parser<'_>, exception: Exception, error: Diagnostic) -> Result<()> {
    if parser.tries > 0 {
        parser.raised = Some(exception);
        return Err(error);
    }
    if parser.is_strict {
        return Err(error);
    }
    if parser.heap.doubts.is_empty() {
        parser.note_skipped(error.span(), error.clone());
    }
    parser.flow.jump = Some(Jump::Stop(error));
    Ok(())
}

fn visit_assert(parser: &mut Parser<'_>, node: &ast::StmtAssert) -> Result<()> {
    let test = parser.eval_live(&node.test)?;
    if holds(parser, &test)? {
        return Ok(());
    }
    let message = node.msg.as_deref().map(|message| {
        let message = parser.eval_live(message)?;
        text_of(parser, &message)
    });
    let message = message.and_then(Result::ok).unwrap_or_default();
    let mut error = Diagnostic::invalid(span_of(node), "this assertion fails while parsing");
    if !message.is_empty() {
        error = error.with_label(test.span, &message);
    }
    let class = "AssertionError".into();
    throw(parser, Exception { class, message }, error)
}

/// The exception that the innermost `except` block is handling.
#[derive(Default)]
struct Handled(Option<Exception>);

fn visit_raise(parser: &mut Parser<'_>, node: &ast::StmtRaise) -> Result<()> {
    let named = |class: &str| Exception {
        class: class.into(),
        message: String::new(),
    };
    let exception = match &node.exc {
        None => parser.state::<Handled>().0.clone(),
        Some(raised) => match parser.eval_or_unknown(raised)?.value {
            Value::Path(class) => Some(named(&class)),
            other => other.as_object::<Exception>().cloned(),
        },
    };
    let exception = exception.unwrap_or_else(|| named("Exception"));
    let Exception { class, message } = &exception;
    let separator = if message.is_empty() { "" } else { ": " };
    let message = format!("the script raises {class}{separator}{message}");
    throw(
        parser,
        exception,
        Diagnostic::invalid(span_of(node), message),
    )
}

fn visit_try(parser: &mut Parser<'_>, node: &ast::StmtTry) -> Result<()> {
    parser.tries += 1;
    let result = parser.visit_all(&node.body);
    parser.tries -= 1;
    let result = match (result, parser.raised.take()) {
        (Err(error), Some(exception)) => handle(parser, node, exception, error),
        (Ok(()), _) => parser.visit_all(&node.orelse),
        (failure, None) => failure,
    };
    // `finally` runs whatever left the block, and its own jump takes the place of that.
    let pending = (
        parser.returned.take(),
        parser.flow.jump.take(),
        parser.raised.take(),
    );
    parser.visit_all(&node.finalbody)?;
    if parser.returned.is_some() || parser.flow.jump.is_some() {
        return Ok(());
    }
    (parser.returned, parser.flow.jump, parser.raised) = pending;
    result
}

fn handle(
    parser: &mut Parser<'_>,
    node: &ast::StmtTry,
    exception: Exception,
    error: Diagnostic,
) -> Result<()> {
    for ast::ExceptHandler::ExceptHandler(handler) in &node.handlers {
        if let Some(classes) = &handler.type_ {
            let classes = parser.eval_or_unknown(classes)?.one_or_items();
            let mut names = classes.iter().filter_map(|class| class.value.as_path());
            if !names.any(|class| exception.is_a(class)) {
                continue;
            }
        }
        if let Some(name) = &handler.name {
            parser.define(name, Value::object(TYPE_NAME, exception.clone()));
        }
        let outer = parser.state::<Handled>().0.replace(exception);
        let result = parser.visit_all(&handler.body);
        parser.state::<Handled>().0 = outer;
        return result;
    }
    throw(parser, exception, error)
}
