//! The parser's state: its place among the tokens, the names in scope, and the tree so far.

use std::cmp::Reverse;

use super::lexer::{Kind, Token, tokens};
use crate::SyntaxNode;
use tirlab_ir::graph::{Atom, Binding, Body, Param, Value, Var};
use tirlab_ir::{Map, Module, Name, tir};
use tirlab_source::{Diagnostic, Diagnostics, Result, Span, limits};

/// A parsed expression that has no variable yet.
pub(super) struct Term {
    pub(super) value: Value,
    pub(super) span: Span,
}

impl Term {
    pub(super) fn atom(atom: impl Into<Atom>, span: Span) -> Term {
        Term {
            value: Value::Atom(atom.into()),
            span,
        }
    }
}

pub(super) struct Parser<'a> {
    pub(super) text: &'a str,
    pub(super) tokens: Vec<Token<'a>>,
    pub(super) at: usize,
    depth: usize,
    pub(super) diagnostics: Diagnostics,
    pub(super) module: Module,
    /// Those of the body that is being read.
    pub(super) bindings: Vec<Binding>,
    /// The variables of each name, innermost last, and all the names in the order of their binding.
    locals: Map<&'a str, Vec<Var>>,
    bound: Vec<&'a str>,
    pub(super) free_vars: Vec<Param>,
    pub(super) type_params: Vec<Name>,
    /// The number of fields of each constructor.
    pub(super) constructors: Map<Name, usize>,
    /// Named sizes, by their text.
    pub(super) symbols: Map<&'a str, tir::Var>,
    /// Uses of what may be defined later: functions, and data types with their number of arguments.
    pub(super) global_uses: Vec<Token<'a>>,
    pub(super) type_uses: Vec<(Token<'a>, usize)>,
    /// In the order in which they were completed. `None` if no tree is wanted.
    nodes: Option<Vec<SyntaxNode>>,
}

impl<'a> Parser<'a> {
    pub(super) fn new(text: &'a str, want_tree: bool) -> Parser<'a> {
        Parser::within(text, 0..text.len(), want_tree)
    }

    pub(super) fn within(
        text: &'a str,
        range: std::ops::Range<usize>,
        want_tree: bool,
    ) -> Parser<'a> {
        Parser {
            text,
            tokens: tokens(text, range),
            at: 0,
            depth: 0,
            diagnostics: Diagnostics::default(),
            module: Module::default(),
            bindings: Vec::new(),
            locals: Map::default(),
            bound: Vec::new(),
            free_vars: Vec::new(),
            type_params: Vec::new(),
            constructors: Map::default(),
            symbols: Map::default(),
            global_uses: Vec::new(),
            type_uses: Vec::new(),
            nodes: want_tree.then(Vec::new),
        }
    }

    pub(super) fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    pub(super) fn ahead(&self, count: usize) -> Token<'a> {
        self.tokens[(self.at + count).min(self.tokens.len() - 1)]
    }

    pub(super) fn previous(&self) -> Token<'a> {
        self.tokens[self.at.saturating_sub(1)]
    }

    pub(super) fn next(&mut self) -> Token<'a> {
        let token = self.peek();
        self.at += usize::from(token.kind != Kind::End);
        token
    }

    pub(super) fn is(&self, text: &str) -> bool {
        self.peek().text == text
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        let found = self.is(text);
        self.at += usize::from(found);
        found
    }

    pub(super) fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{text}`")))
        }
    }

    pub(super) fn expect_kind(&mut self, kind: Kind, what: &str) -> Result<Token<'a>> {
        if self.peek().kind == kind {
            Ok(self.next())
        } else {
            Err(self.expected(what))
        }
    }

    pub(super) fn expected(&self, what: &str) -> Diagnostic {
        let token = self.peek();
        let message = match token.kind {
            Kind::End => format!("expected {what}, but the text ends"),
            Kind::Unknown if token.text.starts_with("/*") => {
                "this comment is never closed".to_owned()
            }
            _ => format!("expected {what}, found `{}`", shortened(token.text)),
        };
        Diagnostic::invalid(token.span, message)
    }

    /// From `start` to the end of the last token that was read.
    pub(super) fn since(&self, start: Span) -> Span {
        start.join(self.previous().span)
    }

    /// `open item, item, … close`, with an optional comma at the end.
    pub(super) fn list<T>(
        &mut self,
        [open, close]: [&str; 2],
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && !self.is(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    /// A list in parentheses: one item with no comma is itself, and anything else is a tuple.
    pub(super) fn group<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T>,
        tuple: impl FnOnce(Vec<T>) -> T,
    ) -> Result<T> {
        let mut items = self.list(["(", ")"], item)?;
        let is_single = items.len() == 1 && self.tokens[self.at - 2].text != ",";
        Ok(if is_single {
            items.remove(0)
        } else {
            tuple(items)
        })
    }

    /// Skips the bracket that is next, with all that it holds.
    pub(super) fn skip_brackets(&mut self) -> Result<()> {
        let (open, mut depth) = (self.next(), 1);
        while depth > 0 {
            let token = self.next();
            if token.kind == Kind::End {
                return Err(Diagnostic::invalid(
                    open.span,
                    format!("this `{}` is never closed", open.text),
                ));
            }
            depth += bracket_step(token.text);
        }
        Ok(())
    }

    /// Reads something that may hold more of its kind, within the limit on nesting.
    pub(super) fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= limits::NESTING {
            let message = format!("this is nested more than {} levels deep", limits::NESTING);
            return Err(Diagnostic::limit(self.peek().span, message));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// The names that `read` binds end with it.
    pub(super) fn scoped<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (bound, type_params) = (self.bound.len(), self.type_params.len());
        let result = read(self);
        for name in self.bound.drain(bound..) {
            self.locals.get_mut(name).and_then(Vec::pop);
        }
        self.type_params.truncate(type_params);
        result
    }

    /// Reads an expression as a body of its own.
    pub(super) fn body(&mut self, read: impl FnOnce(&mut Self) -> Result<Term>) -> Result<Body> {
        let outer = std::mem::take(&mut self.bindings);
        let result = read(self).map(|term| self.operand(term));
        let bindings = std::mem::replace(&mut self.bindings, outer);
        Ok(Body {
            bindings,
            result: result?,
        })
    }

    /// The term as an atom, by way of a graph node if it needs computing.
    pub(super) fn operand(&mut self, term: Term) -> Atom {
        match term.value {
            Value::Atom(atom) => atom,
            value => {
                let var = Var::new("lv");
                self.bindings
                    .push(Binding::new(var.clone(), value, term.span));
                var.into()
            }
        }
    }

    /// Brings `%name` into scope.
    pub(super) fn bind(&mut self, name: &'a str, var: &Var) {
        self.locals.entry(name).or_default().push(var.clone());
        self.bound.push(name);
    }

    pub(super) fn lookup(&self, name: &str) -> Option<&Var> {
        self.locals.get(name)?.last()
    }

    /// The innermost names in scope, as candidates for "did you mean".
    pub(super) fn nearby_names(&self) -> impl Iterator<Item = &str> {
        self.bound.iter().rev().take(200).copied()
    }

    /// Adds a node to the tree that runs from `start` to the last token read, and gives that span.
    pub(super) fn node(&mut self, kind: &'static str, detail: &str, start: Span) -> Span {
        let span = self.since(start);
        if let Some(nodes) = &mut self.nodes {
            nodes.push(SyntaxNode {
                depth: 0,
                role: "",
                kind,
                detail: shortened(detail),
                span,
            });
        }
        span
    }

    /// Keeps what is read from now on out of the tree, until [`resume_tree`](Self::resume_tree).
    pub(super) fn pause_tree(&mut self) -> Option<Vec<SyntaxNode>> {
        self.nodes.take()
    }

    pub(super) fn resume_tree(&mut self, nodes: Option<Vec<SyntaxNode>>) {
        self.nodes = nodes;
    }

    /// The nodes, parents first. A node's parent is the smallest that covers it.
    pub(super) fn tree(&mut self) -> Vec<SyntaxNode> {
        let mut nodes = self.nodes.take().unwrap_or_default();
        nodes.reverse();
        nodes.sort_by_key(|node| (node.span.start, Reverse(node.span.end)));
        let mut open: Vec<Span> = Vec::new();
        for node in &mut nodes {
            while open.pop_if(|parent| !parent.contains(node.span)).is_some() {}
            node.depth = open.len() as u32;
            open.push(node.span);
        }
        nodes
    }
}

/// 1 for an opening bracket, -1 for a closing one.
pub(super) fn bracket_step(text: &str) -> i64 {
    i64::from(matches!(text, "(" | "[" | "{")) - i64::from(matches!(text, ")" | "]" | "}"))
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}
