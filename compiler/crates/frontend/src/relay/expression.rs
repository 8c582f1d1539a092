//! Expressions. Each operation becomes a binding of the enclosing body, in the order of evaluation.

use std::sync::Arc;

use super::item::relay_function;
use super::lexer::{Kind, Token};
use super::parser::{Parser, Term, bracket_step};
use tirlab_ir::graph::{Atom, Binding, Body, Call, Op, Param, Value, Var};
use tirlab_ir::{Attr, Attrs};
use tirlab_ops::relay as operators;
use tirlab_source::{Diagnostic, DiagnosticKind, Result, Span, bail, limits};

/// The operator that a symbol stands for, and how tightly it binds.
fn infix(symbol: &str) -> Option<(&'static str, u8)> {
    Some(match symbol {
        "*" => ("multiply", 4),
        "/" => ("divide", 4),
        "+" => ("add", 3),
        "-" => ("subtract", 3),
        "<" => ("less", 2),
        "<=" => ("less_equal", 2),
        ">" => ("greater", 2),
        ">=" => ("greater_equal", 2),
        "==" => ("equal", 1),
        "!=" => ("not_equal", 1),
        _ => return None,
    })
}

#[derive(Default)]
struct Arguments {
    args: Vec<Atom>,
    spans: Vec<Span>,
    attrs: Attrs,
}

impl<'a> Parser<'a> {
    /// `{ expression }`.
    pub(super) fn block(&mut self) -> Result<Term> {
        self.expect("{")?;
        let term = self.expression()?;
        self.expect("}")?;
        Ok(term)
    }

    /// Any number of bindings, and then the result. They are read in a loop, so a long chain is not nesting.
    pub(super) fn expression(&mut self) -> Result<Term> {
        self.scoped(|parser| {
            loop {
                let first = parser.at;
                match parser.statement() {
                    Ok(Some(result)) => return Ok(result),
                    Ok(None) => {}
                    Err(error)
                        if error.kind() != DiagnosticKind::Limit
                            && parser.skip_statement(first) =>
                    {
                        parser.diagnostics.push(error);
                    }
                    Err(error) => return Err(error),
                }
            }
        })
    }

    /// After an error, moves past the `;` that ends the statement, if there is one before the body ends.
    fn skip_statement(&mut self, first: usize) -> bool {
        let mut braces = 0;
        for (offset, token) in self.tokens[first..].iter().enumerate() {
            // Only braces count, since the error is often a missing parenthesis.
            braces += if matches!(token.text, "{" | "}") {
                bracket_step(token.text)
            } else {
                0
            };
            if braces < 0 || token.text == "def" {
                break;
            }
            if braces == 0 && token.text == ";" && first + offset >= self.at {
                self.at = first + offset + 1;
                return true;
            }
        }
        false
    }

    /// Reads a binding, or else gives the expression that ends the sequence.
    fn statement(&mut self) -> Result<Option<Term>> {
        let first = self.peek();
        if self.eat("let") {
            let (name, declared) = self.variable()?;
            let var = Var::new(&name.text[1..]);
            let term = self.bound_value(name, &var)?;
            let span = self.node("Let", name.text, first.span);
            self.bindings.push(Binding {
                declared,
                dataflow: false,
                ..Binding::new(var, term.value, span)
            });
        } else if first.kind == Kind::Local && self.ahead(1).text == "=" {
            self.next();
            let name = &first.text[1..];
            let var = Var::new(if name.starts_with(|c: char| c.is_ascii_digit()) {
                format!("lv{name}")
            } else {
                name.into()
            });
            let term = self.bound_value(first, &var)?;
            let span = self.node("GraphBinding", first.text, first.span);
            self.bindings.push(Binding::new(var, term.value, span));
        } else if self.eat("free_var") {
            let (name, declared) = self.variable()?;
            let var = Var::new(&name.text[1..]);
            self.bind(name.text, &var);
            let span = self.node("FreeVar", name.text, first.span);
            self.free_vars.push(Param {
                var,
                declared,
                span,
            });
            self.eat(";");
            return Ok(None);
        } else {
            let term = self.binary(0)?;
            if !self.is(";") {
                return Ok(Some(term));
            }
            self.bindings.push(Binding {
                dataflow: false,
                ..Binding::new(Var::new("_"), term.value, term.span)
            });
        }
        if !self.eat(";") {
            // Nothing else could follow here, so reading goes on as if it were there.
            let error =
                Diagnostic::invalid(self.previous().span, "expected `;` after this binding");
            self.diagnostics
                .push(error.with_label(self.peek().span, "found this"));
        }
        self.eat(";");
        Ok(None)
    }

    /// `= value`. The name is in scope afterwards even if the value has an error, and a function may call itself.
    fn bound_value(&mut self, name: Token<'a>, var: &Var) -> Result<Term> {
        if self.ahead(1).text == "fn" {
            self.bind(name.text, var);
        }
        let term = self.expect("=").and_then(|()| self.binary(0));
        self.bind(name.text, var);
        term
    }

    /// Operators that bind more tightly than `floor`.
    fn binary(&mut self, floor: u8) -> Result<Term> {
        let mut left = self.nested(Parser::postfix)?;
        while let Some((name, level)) = infix(self.peek().text).filter(|(_, level)| *level > floor)
        {
            let (symbol, left_span) = (self.next(), left.span);
            let first = self.operand(left);
            let right = self.binary(level)?;
            let spans = vec![left_span, right.span];
            let arguments = Arguments {
                args: vec![first, self.operand(right)],
                spans,
                attrs: Attrs::new(),
            };
            left = Term {
                value: operator_call(name, arguments),
                span: self.node("Binary", symbol.text, left_span),
            };
        }
        Ok(left)
    }

    /// An atom, and the calls and projections after it.
    fn postfix(&mut self) -> Result<Term> {
        let start = self.peek().span;
        let mut term = self.primary()?;
        loop {
            if self.is("(") {
                let callee = self.operand(term);
                let args = self.arguments()?.args;
                term = Term {
                    value: Value::Apply { callee, args },
                    span: self.node("Call", "", start),
                };
            } else if self.eat(".") {
                // In `.0.1`, the two indices are one token.
                let indices = self.expect_kind(Kind::Number, "the number of a field")?;
                term = self.project(term, indices.text, start)?;
            } else {
                return Ok(term);
            }
        }
    }

    fn project(&mut self, mut term: Term, indices: &str, start: Span) -> Result<Term> {
        for index in indices.split_terminator('.') {
            let Ok(number) = index.parse() else {
                bail!(
                    self.previous().span,
                    "`{index}` is not the number of a field"
                )
            };
            term = Term {
                value: Value::GetItem(self.operand(term), number),
                span: self.node("Projection", index, start),
            };
        }
        Ok(term)
    }

    pub(super) fn primary(&mut self) -> Result<Term> {
        let token = self.peek();
        match (token.kind, token.text) {
            (Kind::Local, _) => self.local(),
            (Kind::Global, _) => {
                self.global_uses.push(token);
                self.next();
                Ok(Term::atom(
                    Atom::Global(token.text[1..].into()),
                    self.node("Global", token.text, token.span),
                ))
            }
            (_, "{") => self.block(),
            (_, "(") => self.parenthesized(),
            (_, "if") => self.branches(),
            (_, "match") => self.matching(),
            (_, "fn") => {
                self.next();
                let function = self.function(token.span)?;
                Ok(Term {
                    value: Value::Closure(Arc::new(function)),
                    span: self.node("Function", "", token.span),
                })
            }
            (_, "meta") => {
                let reference = self.meta_reference()?;
                let (span, ty) = (reference.span, self.commented_type());
                Ok(Term::atom(Atom::Meta(reference, ty.map(Box::new)), span))
            }
            _ if self.is_at_literal() => Ok(Term::atom(self.constant()?, self.since(token.span))),
            (Kind::Word, word) if !matches!(word, "def" | "let" | "else" | "type") => self.named(),
            _ => Err(self.expected("an expression")),
        }
    }

    /// `%x`, or `%x.0` unless a variable has that whole name.
    fn local(&mut self) -> Result<Term> {
        let token = self.next();
        let mut name = token.text;
        for _ in 0..limits::NESTING {
            if let Some(var) = self.lookup(name).cloned() {
                let term = Term::atom(var, self.node("Var", name, token.span));
                return self.project(
                    term,
                    token.text.get(name.len() + 1..).unwrap_or(""),
                    token.span,
                );
            }
            match name.rsplit_once('.') {
                Some((stem, index)) if index.bytes().all(|byte| byte.is_ascii_digit()) => {
                    name = stem
                }
                _ => break,
            }
        }
        let error = Diagnostic::invalid(token.span, format!("`{name}` is not defined here"));
        let is_node = name[1..].starts_with(|c: char| c.is_ascii_digit());
        self.diagnostics.push(if is_node {
            error
        } else {
            error.with_suggestion(name, self.nearby_names())
        });
        Ok(Term::atom(Atom::UNIT, token.span))
    }

    fn parenthesized(&mut self) -> Result<Term> {
        let start = self.peek().span;
        self.expect("(")?;
        let mut fields = Vec::new();
        while !self.eat(")") {
            let term = self.expression()?;
            if fields.is_empty() && self.eat(")") {
                return Ok(Term {
                    span: self.since(start),
                    ..term
                });
            }
            fields.push(self.operand(term));
            if !self.eat(",") && !self.is(")") {
                return Err(self.expected("`,` or `)`"));
            }
        }
        Ok(Term::atom(
            Atom::Tuple(fields),
            self.node("Tuple", "", start),
        ))
    }

    fn branches(&mut self) -> Result<Term> {
        let start = self.next().span;
        self.expect("(")?;
        let condition = self.expression()?;
        let condition = self.operand(condition);
        self.expect(")")?;
        let then = self.body(Parser::block)?;
        self.expect("else")
            .map_err(|error| error.with_help("`if` is an expression, so it needs both branches"))?;
        let otherwise = self.body(|parser| {
            if parser.is("if") {
                parser.nested(Parser::branches)
            } else {
                parser.block()
            }
        })?;
        Ok(Term {
            value: Value::If {
                condition,
                then,
                otherwise,
            },
            span: self.node("If", "", start),
        })
    }

    /// A constructor or an operator, called or not.
    fn named(&mut self) -> Result<Term> {
        let name = self.next();
        let fields = self.constructors.get(name.text).copied();
        let count = fields.or_else(|| operators::operand_count(name.text));
        if count.is_none() {
            let known = self.constructors.keys().map(|name| &**name);
            let error = match self.lookup(&format!("%{}", name.text)) {
                Some(_) => Diagnostic::invalid(
                    name.span,
                    format!("a variable is written with its sign: `%{}`", name.text),
                ),
                None => operators::unknown(name.text, name.span, known),
            };
            self.diagnostics.push(error);
        }
        let make = |arguments: Arguments| match fields {
            Some(_) => Value::Construct {
                constructor: name.text.into(),
                args: arguments.args,
            },
            None => operator_call(name.text, arguments),
        };
        let value = if self.is("(") {
            make(self.arguments()?)
        } else if fields == Some(0) {
            make(Arguments::default())
        } else {
            // As a value, it is the function that applies it.
            let params = (0..count.unwrap_or(0)).map(|_| Param {
                var: Var::new("x"),
                declared: None,
                span: name.span,
            });
            let params: Vec<_> = params.collect();
            let args = params.iter().map(|param| Atom::from(&param.var)).collect();
            let binding = Binding::new(
                Var::new("lv"),
                make(Arguments {
                    args,
                    ..Arguments::default()
                }),
                name.span,
            );
            let body = Body {
                result: (&binding.var).into(),
                bindings: vec![binding],
            };
            Value::Closure(Arc::new(relay_function(params, body, name.span)))
        };
        Ok(Term {
            value,
            span: self.node(
                if fields.is_some() {
                    "Construct"
                } else {
                    "Call"
                },
                name.text,
                name.span,
            ),
        })
    }

    fn arguments(&mut self) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        self.list(["(", ")"], |parser| {
            if parser.peek().kind == Kind::Word && parser.ahead(1).text == "=" {
                return parser.keyword(&mut arguments.attrs);
            }
            let term = parser.expression()?;
            match term.value {
                // TVM prints some operators' attributes as one entry of the table.
                Value::Atom(Atom::Meta(reference, _)) if reference.key.ends_with("Attrs") => {
                    arguments.attrs.set("", Attr::Meta(reference));
                }
                _ => {
                    arguments.spans.push(term.span);
                    arguments.args.push(parser.operand(term));
                }
            }
            Ok(())
        })?;
        Ok(arguments)
    }
}

fn operator_call(name: &str, arguments: Arguments) -> Value {
    Value::Call(Call {
        arg_spans: arguments.spans,
        ..Call::new(Op::new(Op::RELAY, name), arguments.args, arguments.attrs)
    })
}
