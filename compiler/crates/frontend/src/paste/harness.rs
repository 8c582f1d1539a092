//! Reads the Python around a module for the passes that it applies. None of it is ever run.

use ruff_python_ast::visitor::{Visitor, walk_expr, walk_stmt};
use ruff_python_ast::{Expr, Stmt};
use ruff_text_size::Ranged;

use super::Script;
use crate::trace;
use tirlab_ir::{PassCall, Set};
use tirlab_source::{Diagnostic, Span};

/// What `relax.get_pipeline("zero")` runs.
const ZERO_PIPELINE: &[&str] = &[
    "LegalizeOps",
    "AnnotateTIROpPattern",
    "FoldConstant",
    "FuseOps",
    "FuseTIR",
];

/// The first names of calls that make parts of a program.
const PROGRAM_BUILDERS: &[&str] = &["T", "R", "I", "TypeVar"];

/// The last names of calls that hold a program, or start a schedule or a backend.
const PROGRAM_READERS: &[&str] = &[
    "load_json",
    "from_source",
    "fromtext",
    "parse",
    "Schedule",
    "register",
];

/// The last names of calls that make a backend's patterns.
const PATTERNS: &[&str] = &[
    "is_op",
    "wildcard",
    "is_const",
    "is_constant",
    "has_attr",
    "has_dtype",
    "optional",
];

#[derive(Default)]
pub(crate) struct Harness {
    pub passes: Vec<PassCall>,
    skipped: Vec<Span>,
}

impl Harness {
    pub fn read(&mut self, script: &Script) {
        let mut reader = Reader {
            has_bare_trace: trace::is_bare(&script.text),
            ..Reader::default()
        };
        for stmt in &script.syntax.body {
            (reader.uses_program, reader.does_more) = (false, false);
            reader.visit_stmt(stmt);
            if reader.does_more
                && !(reader.uses_program && matches!(stmt, Stmt::Assign(_) | Stmt::Expr(_)))
            {
                self.skipped.push(Span::new(stmt.range().into()));
            }
        }
        self.passes.extend(
            reader
                .passes
                .into_iter()
                .map(|name| PassCall::new(name, Span::NONE)),
        );
        self.skipped.extend(&script.prose);
    }

    /// Says what was skipped, if anything was.
    pub fn warning(&self, line_of: impl Fn(Span) -> usize) -> Option<Diagnostic> {
        const LISTED: usize = 8;
        let mut skipped = self.skipped.clone();
        skipped.sort();
        let first = *skipped.first()?;
        let lines = tirlab_ir::join(skipped.iter().take(LISTED).map(|span| line_of(*span)));
        let (plural, more) = (
            if skipped.len() > 1 { "s" } else { "" },
            if skipped.len() > LISTED { ", …" } else { "" },
        );
        let message = format!(
            "skipped what is not part of the program, starting at line{plural} {lines}{more}"
        );
        let help = "tirlab takes the module, its schedule and its pass list from a script, and never runs Python";
        Some(Diagnostic::warning(first, message).with_help(help))
    }
}

#[derive(Default)]
struct Reader<'a> {
    passes: Vec<&'a str>,
    /// Names imported from a `transform` module.
    imported: Set<&'a str>,
    /// Variables that hold a schedule or a pass.
    tools: Set<&'a str>,
    has_bare_trace: bool,
    /// Whether the present statement has a call that tirlab takes up, and whether it has any other.
    uses_program: bool,
    does_more: bool,
}

impl<'a> Visitor<'a> for Reader<'a> {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        match stmt {
            Stmt::ClassDef(_) => return,
            Stmt::FunctionDef(function) if function.name.as_str() == "apply_trace" => return,
            Stmt::FunctionDef(function)
                if function
                    .decorator_list
                    .iter()
                    .any(|it| is_script(&it.expression)) =>
            {
                return;
            }
            Stmt::ImportFrom(import)
                if import
                    .module
                    .as_ref()
                    .is_some_and(|path| path.ends_with("transform")) =>
            {
                self.imported
                    .extend(import.names.iter().map(|alias| alias.name.as_str()));
            }
            Stmt::Assign(assign) if let Expr::Call(call) = &*assign.value => {
                if let [.., "Schedule" | "Sequential" | "get_pipeline"] | [.., "transform", _] =
                    path(&call.func)[..]
                {
                    self.tools.extend(assign.targets.iter().flat_map(path));
                }
            }
            _ => {}
        }
        walk_stmt(self, stmt);
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        let Expr::Call(call) = expr else {
            return walk_expr(self, expr);
        };
        // In `B()(A()(mod))`, the argument's pass runs first.
        self.visit_arguments(&call.arguments);
        self.visit_expr(&call.func);
        match path(&call.func)[..] {
            [] | [.., "Sequential"] => {}
            [.., "PassContext"] => self.does_more = true,
            [.., "transform", name] if name.starts_with(char::is_uppercase) => self.take(&[name]),
            [name] if self.imported.contains(name) && name.starts_with(char::is_uppercase) => {
                self.take(&[name])
            }
            [.., "get_pipeline"] if call.arguments.args.iter().all(is_zero) => {
                self.take(ZERO_PIPELINE)
            }
            [first, ..] if PROGRAM_BUILDERS.contains(&first) || self.tools.contains(first) => {
                self.take(&[])
            }
            ["sch", _] if self.has_bare_trace => self.take(&[]),
            [.., last] if PROGRAM_READERS.contains(&last) || PATTERNS.contains(&last) => {
                self.take(&[])
            }
            // A constant such as `N = len(SHAPE)` is evaluated if the program uses it.
            ["len" | "range" | "min" | "max" | "int" | "float" | "tuple" | "list" | "sum"]
            | ["math", _] => {}
            _ => self.does_more = true,
        }
    }
}

impl<'a> Reader<'a> {
    fn take(&mut self, passes: &[&'a str]) {
        self.passes.extend(passes);
        self.uses_program = true;
    }
}

fn is_zero(name: &Expr) -> bool {
    name.as_string_literal_expr()
        .is_some_and(|name| name.value.to_str() == "zero")
}

/// Whether a decorator makes its function part of a program, and not a test.
fn is_script(decorator: &Expr) -> bool {
    let names = path(
        decorator
            .as_call_expr()
            .map_or(decorator, |call| &*call.func),
    );
    !names.contains(&"pytest") && !names.contains(&"testing")
}

/// The names of `a.b.c`. For `f().g` that is only `g`.
fn path(mut expr: &Expr) -> Vec<&str> {
    let mut names = Vec::new();
    while let Expr::Attribute(attribute) = expr {
        names.push(attribute.attr.as_str());
        expr = &attribute.value;
    }
    names.extend(expr.as_name_expr().map(|name| name.id.as_str()));
    names.reverse();
    names
}
