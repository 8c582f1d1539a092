//! What a statement handler is given.

use ruff_python_ast::visitor::source_order::{SourceOrderVisitor, walk_expr};
use ruff_python_ast::{self as ast, Stmt};

use super::span_of;
use tirlab_source::Span;

/// The second half of a key in the statement table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "they are the names of Python's `ast` module")]
pub enum NodeKind {
    ClassDef,
    FunctionDef,
    /// A function's signature, visited before any body in its module so that calls may point forward.
    Declaration,
    Assign,
    AnnAssign,
    AugAssign,
    For,
    While,
    If,
    With,
    Assert,
    Return,
    Expr,
    Import,
    ImportFrom,
    Pass,
    Break,
    Continue,
    Try,
    Raise,
    Delete,
    Global,
    Nonlocal,
    /// A statement that no dialect has a use for, such as `match`.
    Other,
}

/// A statement of the program.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a>(pub(super) &'a Stmt);

impl<'a> Node<'a> {
    /// Which handler it goes to.
    pub fn kind(self) -> NodeKind {
        match self.0 {
            Stmt::ClassDef(_) => NodeKind::ClassDef,
            Stmt::FunctionDef(_) => NodeKind::FunctionDef,
            Stmt::Assign(_) => NodeKind::Assign,
            Stmt::AnnAssign(_) => NodeKind::AnnAssign,
            Stmt::AugAssign(_) => NodeKind::AugAssign,
            Stmt::For(_) => NodeKind::For,
            Stmt::While(_) => NodeKind::While,
            Stmt::If(_) => NodeKind::If,
            Stmt::With(_) => NodeKind::With,
            Stmt::Assert(_) => NodeKind::Assert,
            Stmt::Return(_) => NodeKind::Return,
            Stmt::Expr(_) => NodeKind::Expr,
            Stmt::Import(_) => NodeKind::Import,
            Stmt::ImportFrom(_) => NodeKind::ImportFrom,
            Stmt::Pass(_) => NodeKind::Pass,
            Stmt::Break(_) => NodeKind::Break,
            Stmt::Continue(_) => NodeKind::Continue,
            Stmt::Try(_) => NodeKind::Try,
            Stmt::Raise(_) => NodeKind::Raise,
            Stmt::Delete(_) => NodeKind::Delete,
            Stmt::Global(_) => NodeKind::Global,
            Stmt::Nonlocal(_) => NodeKind::Nonlocal,
            _ => NodeKind::Other,
        }
    }

    /// The text that it covers.
    pub fn span(self) -> Span {
        span_of(self.0)
    }

    /// The names that it defines: that of a function or class, or the targets of an assignment or a loop.
    pub fn names(self) -> Vec<&'a str> {
        let mut names = Vec::new();
        match self.0 {
            Stmt::FunctionDef(function) => names.push(function.name.as_str()),
            Stmt::ClassDef(class) => names.push(class.name.as_str()),
            Stmt::Assign(assign) => assign
                .targets
                .iter()
                .for_each(|target| target_names(target, &mut names)),
            Stmt::AnnAssign(ast::StmtAnnAssign { target, .. })
            | Stmt::AugAssign(ast::StmtAugAssign { target, .. })
            | Stmt::For(ast::StmtFor { target, .. }) => target_names(target, &mut names),
            Stmt::With(with) => {
                let targets = with
                    .items
                    .iter()
                    .filter_map(|item| item.optional_vars.as_deref());
                targets.for_each(|target| target_names(target, &mut names));
            }
            _ => {}
        }
        names
    }

    /// The names of a function's parameters.
    pub fn parameters(self) -> Vec<&'a str> {
        let parameters = self
            .0
            .as_function_def_stmt()
            .into_iter()
            .flat_map(|function| function.parameters.iter());
        parameters
            .map(|parameter| parameter.name().as_str())
            .collect()
    }

    /// The expression that it assigns, returns, tests, loops over or enters.
    pub(super) fn value(self) -> Option<&'a ast::Expr> {
        match self.0 {
            Stmt::Assign(ast::StmtAssign { value, .. })
            | Stmt::AugAssign(ast::StmtAugAssign { value, .. })
            | Stmt::Expr(ast::StmtExpr { value, .. })
            | Stmt::For(ast::StmtFor { iter: value, .. })
            | Stmt::If(ast::StmtIf { test: value, .. })
            | Stmt::While(ast::StmtWhile { test: value, .. })
            | Stmt::Assert(ast::StmtAssert { test: value, .. }) => Some(value),
            Stmt::AnnAssign(ast::StmtAnnAssign { value, .. })
            | Stmt::Return(ast::StmtReturn { value, .. }) => value.as_deref(),
            Stmt::With(with) => with.items.first().map(|item| &item.context_expr),
            _ => None,
        }
    }

    /// The blocks of statements directly inside it.
    pub(super) fn bodies(self) -> Vec<&'a [Stmt]> {
        match self.0 {
            Stmt::FunctionDef(ast::StmtFunctionDef { body, .. })
            | Stmt::ClassDef(ast::StmtClassDef { body, .. })
            | Stmt::With(ast::StmtWith { body, .. }) => vec![body],
            Stmt::For(ast::StmtFor { body, orelse, .. })
            | Stmt::While(ast::StmtWhile { body, orelse, .. }) => {
                vec![body, orelse]
            }
            Stmt::If(branch) => branches(branch).map(|(_, body)| body).collect(),
            Stmt::Match(choice) => choice.cases.iter().map(|case| &case.body[..]).collect(),
            Stmt::Try(attempt) => vec![&attempt.body, &attempt.orelse, &attempt.finalbody],
            _ => Vec::new(),
        }
    }

    pub(super) fn decorators(self) -> &'a [ast::Decorator] {
        match self.0 {
            Stmt::FunctionDef(function) => &function.decorator_list,
            Stmt::ClassDef(class) => &class.decorator_list,
            _ => &[],
        }
    }
}

/// The `if`, each `elif` and the `else`, which has no test.
pub(super) fn branches(node: &ast::StmtIf) -> impl Iterator<Item = (Option<&ast::Expr>, &[Stmt])> {
    let rest = node
        .elif_else_clauses
        .iter()
        .map(|clause| (clause.test.as_ref(), &clause.body[..]));
    std::iter::once((Some(&*node.test), &node.body[..])).chain(rest)
}

/// The elements of a tuple or list display.
pub(super) fn elements(expr: &ast::Expr) -> Option<&[ast::Expr]> {
    match expr {
        ast::Expr::Tuple(ast::ExprTuple { elts, .. })
        | ast::Expr::List(ast::ExprList { elts, .. }) => Some(elts),
        _ => None,
    }
}

pub(super) fn target_names<'a>(target: &'a ast::Expr, names: &mut Vec<&'a str>) {
    match target {
        ast::Expr::Name(name) => names.push(name.id.as_str()),
        ast::Expr::Starred(starred) => target_names(&starred.value, names),
        _ => elements(target)
            .unwrap_or_default()
            .iter()
            .for_each(|element| target_names(element, names)),
    }
}

/// Every name and attribute that these statements mention, with repeats.
pub(super) fn mentioned_names(body: &[Stmt]) -> Vec<&str> {
    struct Mentions<'a>(Vec<&'a str>);

    impl<'a> SourceOrderVisitor<'a> for Mentions<'a> {
        fn visit_expr(&mut self, mut expr: &'a ast::Expr) {
            // A long sum leans left, and is too deep to recurse into.
            while let ast::Expr::BinOp(operation) = expr {
                self.visit_expr(&operation.right);
                expr = &operation.left;
            }
            self.0.extend(super::last_name(expr));
            walk_expr(self, expr);
        }
    }

    let mut mentions = Mentions(Vec::new());
    mentions.visit_body(body);
    mentions.0
}
