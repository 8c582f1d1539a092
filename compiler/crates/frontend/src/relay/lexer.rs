//! Relay's tokens.

use std::ops::Range;

use logos::{Lexer, Logos};

use tirlab_source::Span;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\f]+")]
pub(super) enum Kind {
    /// `%x` or `%0`. TVM prints a framework's names as they are, so they may have `.`, `:` and `/` inside.
    #[regex(r"%/?[A-Za-z0-9_]+((\.|/|::)[A-Za-z0-9_]+|:[0-9]+)*")]
    Local,
    #[regex(r"@[A-Za-z0-9_]+(\.[A-Za-z_][A-Za-z0-9_]*)*")]
    Global,
    /// A keyword, or the name of an operator, a type or a constructor.
    #[regex(r"[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*")]
    Word,
    #[regex(r"[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?([fiu][0-9]*)?")]
    Number,
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    Text,
    #[regex(r"[-+*/<>=(){}\[\],;:.?]|<=|>=|==|!=|->|=>")]
    Symbol,
    #[token("//", line_comment)]
    #[token("/*", block_comment)]
    Comment,
    /// `#[version = "0.0.5"]`, or the `v0.0.4` of older releases.
    #[regex(r#"#\[version *= *"[0-9.]*" *\]|v0\.0\.[0-9]"#)]
    Version,
    /// Its JSON runs to the end of the text.
    #[token("#[metadata]")]
    #[token("METADATA:")]
    Metadata,
    Unknown,
    End,
}

fn line_comment(lexer: &mut Lexer<Kind>) {
    lexer.bump(
        lexer
            .remainder()
            .find('\n')
            .unwrap_or(lexer.remainder().len()),
    );
}

/// These nest. One that is never closed is an unknown token.
fn block_comment(lexer: &mut Lexer<Kind>) -> bool {
    let (rest, mut at, mut depth) = (lexer.remainder().as_bytes(), 0, 1);
    while depth > 0 && at < rest.len() {
        (depth, at) = match rest[at..] {
            [b'/', b'*', ..] => (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    lexer.bump(at);
    depth == 0
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) text: &'a str,
    pub(super) span: Span,
    /// The comment right after it, in which TVM may have printed its type.
    pub(super) comment: Span,
}

/// The tokens in `range`, up to the metadata. The last is [`Kind::End`].
pub(super) fn tokens(text: &str, range: Range<usize>) -> Vec<Token<'_>> {
    let mut tokens: Vec<Token> = Vec::new();
    for (kind, within) in Kind::lexer(&text[range.clone()]).spanned() {
        let within = text.floor_char_boundary(range.start + within.start)
            ..text.ceil_char_boundary(range.start + within.end);
        let (kind, span) = (kind.unwrap_or(Kind::Unknown), Span::new(within.clone()));
        match (kind, tokens.last_mut()) {
            (Kind::Comment, Some(last)) => last.comment = last.comment.or(span),
            (Kind::Comment, None) => {}
            _ => tokens.push(Token {
                kind,
                text: &text[within],
                span,
                comment: Span::NONE,
            }),
        }
        if kind == Kind::Metadata {
            break;
        }
    }
    let span = tokens.last().map_or(Span::NONE, |last| last.span);
    tokens.push(Token {
        kind: Kind::End,
        text: "",
        span,
        comment: Span::NONE,
    });
    tokens
}
