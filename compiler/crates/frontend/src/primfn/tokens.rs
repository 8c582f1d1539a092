//! The tokens of the `primfn` format, read as they are needed, since any text may follow a function.

use logos::{Lexer, Logos};

use tirlab_source::{Diagnostic, Result, Span};

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\f]+")]
pub(super) enum Kind {
    /// Such as `i.outer`, `blockIdx.x` or `@tir.exp`.
    #[regex(r"@?[A-Za-z_][A-Za-z0-9_.]*")]
    Word,
    #[regex(r"[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?([fiu][0-9]+)?")]
    Number,
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    Text,
    #[regex(r"[-+*/%<>=!(){}\[\],;:]|<=|>=|==|!=|&&|\|\||->")]
    Symbol,
    Unknown,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) text: &'a str,
    pub(super) span: Span,
}

/// A clone looks ahead.
#[derive(Clone)]
pub(super) struct Tokens<'a> {
    lexer: Lexer<'a, Kind>,
    pub(super) next: Token<'a>,
    /// The place of the token before it.
    pub(super) last: Span,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a str, start: usize) -> Tokens<'a> {
        let mut lexer = Kind::lexer(text);
        lexer.bump(start);
        let next = Token {
            kind: Kind::End,
            text: "",
            span: Span::new(start..start),
        };
        let mut tokens = Tokens {
            lexer,
            next,
            last: next.span,
        };
        tokens.take();
        tokens
    }

    /// Where the tokens that were taken end.
    pub(super) fn end(&self) -> usize {
        self.last.range().end
    }

    pub(super) fn take(&mut self) -> Token<'a> {
        let taken = self.next;
        self.last = taken.span;
        self.next = match self.lexer.next() {
            Some(kind) => {
                let (source, range) = (self.lexer.source(), self.lexer.span());
                let range =
                    source.floor_char_boundary(range.start)..source.ceil_char_boundary(range.end);
                Token {
                    kind: kind.unwrap_or(Kind::Unknown),
                    text: &source[range.clone()],
                    span: Span::new(range),
                }
            }
            None => Token {
                kind: Kind::End,
                text: "",
                span: taken.span,
            },
        };
        taken
    }

    /// The text of the token that follows the next one by `distance`.
    pub(super) fn ahead(&self, distance: usize) -> &'a str {
        let mut copy = self.clone();
        for _ in 0..distance {
            copy.take();
        }
        copy.next.text
    }

    pub(super) fn is(&self, text: &str) -> bool {
        self.next.text == text
    }

    /// Whether the next token is on the line of the last.
    pub(super) fn continues_line(&self) -> bool {
        let between = self
            .lexer
            .source()
            .get(self.end()..self.next.span.range().start);
        between.is_some_and(|between| !between.contains('\n'))
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        let is_there = self.is(text);
        if is_there {
            self.take();
        }
        is_there
    }

    /// Takes each of the tokens in `texts`, which has spaces between them.
    pub(super) fn expect(&mut self, texts: &str) -> Result<()> {
        for text in texts.split(' ') {
            if !self.eat(text) {
                return Err(self.expected(&format!("`{text}`")));
            }
        }
        Ok(())
    }

    pub(super) fn expected(&self, what: &str) -> Diagnostic {
        let message = match self.next.kind {
            Kind::End => format!("expected {what}, but the text ends here"),
            _ => format!("expected {what}, got `{}`", self.next.text),
        };
        Diagnostic::invalid(self.next.span, message)
    }

    pub(super) fn word(&mut self) -> Result<&'a str> {
        match self.next.kind {
            Kind::Word => Ok(self.take().text),
            _ => Err(self.expected("a name")),
        }
    }

    /// A string, without its quotes.
    pub(super) fn text(&mut self) -> Result<&'a str> {
        match self.next.kind {
            Kind::Text => Ok(self.take().text.trim_matches('"')),
            _ => Err(self.expected("a string")),
        }
    }

    /// Passes over tokens up to a comma or a closing bracket that they did not open.
    pub(super) fn skip_item(&mut self) -> Result<()> {
        let mut depth = 0usize;
        loop {
            match self.next.text {
                "" => return Err(self.expected("a closing bracket")),
                "," | ")" | "]" | "}" if depth == 0 => return Ok(()),
                ")" | "]" | "}" => depth -= 1,
                "(" | "[" | "{" => depth += 1,
                _ => {}
            }
            self.take();
        }
    }
}
