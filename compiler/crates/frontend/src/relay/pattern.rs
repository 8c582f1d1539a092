//! `match` and its patterns.

use super::lexer::Kind;
use super::parser::{Parser, Term};
use tirlab_ir::graph::{Arm, Pattern, Value, Var};
use tirlab_source::{Diagnostic, Result, bail};

impl Parser<'_> {
    pub(super) fn matching(&mut self) -> Result<Term> {
        let start = self.next().span;
        let complete = !self.eat("?");
        let subject = self.nested(Parser::primary)?;
        let subject = self.operand(subject);
        let arms = self.list(["{", "}"], |parser| parser.scoped(Parser::arm))?;
        let span = self.node("Match", if complete { "" } else { "?" }, start);
        Ok(Term {
            value: Value::Match {
                subject,
                arms,
                complete,
            },
            span,
        })
    }

    fn arm(&mut self) -> Result<Arm> {
        let start = self.peek().span;
        let pattern = self.pattern()?;
        self.expect("=>")?;
        let body = self.body(Parser::expression)?;
        Ok(Arm {
            pattern,
            body,
            span: self.node("Arm", "", start),
        })
    }

    fn pattern(&mut self) -> Result<Pattern> {
        let token = self.peek();
        let pattern = self.nested(|parser| match (token.kind, token.text) {
            // Unlike an expression or a type, `(p)` is a tuple of one.
            (_, "(") => parser.list(["(", ")"], Parser::pattern).map(Pattern::Tuple),
            (_, "_") => parser.expect("_").map(|()| Pattern::Wildcard),
            (Kind::Word, _) => parser.constructor_pattern(),
            (Kind::Local, _) => {
                let (name, ty) = parser.variable()?;
                let var = Var::new(&name.text[1..]);
                parser.bind(name.text, &var);
                Ok(Pattern::Var(var, ty))
            }
            _ => Err(parser.expected("a pattern")),
        })?;
        self.node(
            "Pattern",
            if token.text == "(" { "" } else { token.text },
            token.span,
        );
        Ok(pattern)
    }

    fn constructor_pattern(&mut self) -> Result<Pattern> {
        let name = self.next();
        let Some(count) = self.constructors.get(name.text).copied() else {
            let error = Diagnostic::invalid(
                name.span,
                format!("there is no constructor `{}`", name.text),
            );
            return Err(error.with_suggestion(name.text, self.constructors.keys()));
        };
        let fields = if self.is("(") {
            self.list(["(", ")"], Parser::pattern)?
        } else {
            Vec::new()
        };
        if fields.len() != count {
            bail!(
                self.since(name.span),
                "`{}` has {count} fields, but this pattern has {}",
                name.text,
                fields.len()
            );
        }
        Ok(Pattern::Constructor(name.text.into(), fields))
    }
}
