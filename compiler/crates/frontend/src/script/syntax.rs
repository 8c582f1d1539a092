//! From text to Python's syntax tree, within the limits on nesting.

use ruff_python_ast::token::TokenKind;
use ruff_python_ast::{Expr, ModModule, PySourceType};
use ruff_python_parser::{Mode, lexer};
use ruff_text_size::Ranged;

use tirlab_source::{Diagnostic, Result, Span, limits};

/// Text that is not Python at all has an error at every word.
const MAX_SYNTAX_ERRORS: usize = 100;

pub(crate) fn span_of(node: &impl Ranged) -> Span {
    Span {
        start: node.start().into(),
        end: node.end().into(),
    }
}

/// The last part of a dotted name.
pub(crate) fn last_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Name(name) => Some(&name.id),
        Expr::Attribute(attribute) => Some(&attribute.attr),
        _ => None,
    }
}

/// The tree, or the first syntax error and those that are unlikely to follow from an earlier one.
pub(crate) fn parse_python(text: &str) -> Result<ModModule, Vec<Diagnostic>> {
    check_depth(text).map_err(|error| vec![error])?;
    let parsed = ruff_python_parser::parse_unchecked_source(text, PySourceType::Python);
    if parsed.errors().is_empty() {
        return Ok(parsed.into_syntax());
    }
    let (mut errors, mut last_end) = (Vec::new(), 0);
    for error in parsed.errors().iter().take(MAX_SYNTAX_ERRORS) {
        let span = visible(text, span_of(&error.location));
        let between = text.get(last_end..span.range().start).unwrap_or("");
        let clean_lines = between
            .lines()
            .skip(1)
            .filter(|line| !line.trim().is_empty())
            .count();
        // After a broken header the parser is one level off, and says so wherever the indentation changes.
        let is_layout = text
            .get(span.range())
            .is_none_or(|shown| shown.trim().is_empty())
            || error.error.to_string().contains("Expected a statement");
        if errors.is_empty() || clean_lines > 1 && !is_layout {
            errors.push(Diagnostic::invalid(span, error.error.to_string()));
        }
        last_end = last_end.max(span.range().start);
    }
    Err(errors)
}

/// Parses the text of a quoted expression, such as the extent `"n * 2"` that stands at `span`.
pub(super) fn parse_quoted(text: &str, span: Span) -> Result<Expr> {
    if let Some(message) = excess(text) {
        return Err(Diagnostic::limit(span, message));
    }
    ruff_python_parser::parse_expression(text.trim())
        .map(|parsed| parsed.into_expr())
        .map_err(|error| {
            Diagnostic::invalid(
                span,
                format!("this string is not an expression: {}", error.error),
            )
        })
}

/// Widens an empty span to a character, so that there is something to underline.
fn visible(text: &str, span: Span) -> Span {
    let start = span.range().start;
    if span.start < span.end || text.is_empty() {
        span
    } else if start < text.len() {
        Span::new(start..text.ceil_char_boundary(start + 1))
    } else {
        let end = text.trim_end().len().max(text.ceil_char_boundary(1));
        Span::new(text.floor_char_boundary(end - 1)..end)
    }
}

/// Parsing, walking and dropping a tree all recurse, so its depth is bounded from the tokens beforehand.
fn check_depth(text: &str) -> Result<()> {
    let Some(message) = excess(text) else {
        return Ok(());
    };
    // The lexer gives no positions. The place is the end of the shortest prefix that is too deep.
    let (mut fine, mut deep) = (0, text.len());
    while deep - fine > 1 {
        let middle = fine + (deep - fine) / 2;
        if excess(&text[..text.floor_char_boundary(middle)]).is_some() {
            deep = middle
        } else {
            fine = middle
        }
    }
    Err(Diagnostic::limit(
        Span::new(text.floor_char_boundary(fine)..text.ceil_char_boundary(deep)),
        message,
    ))
}

/// Kinds of token that each add a level to the tree, loosest first. A run of one kind ends at a looser token.
#[derive(Clone, Copy)]
enum Link {
    /// `lambda` and its like, which reach across commas.
    Open,
    Comma,
    Conditional,
    Logical,
    Not,
    Comparison,
    Sum,
    Product,
    Prefix,
    Postfix,
}

/// What has been seen inside one pair of brackets.
#[derive(Default)]
struct Group {
    runs: [usize; 10],
    longest: [usize; 10],
    deepest_inner: usize,
    /// The levels of recursion that the parser is in where the group opens.
    entered_at: usize,
}

impl Group {
    fn add(&mut self, link: Link) {
        let index = link as usize;
        self.runs[index + 1..].fill(0);
        // The operands of these are kept in flat lists.
        if !matches!(link, Link::Comma | Link::Logical | Link::Comparison) {
            self.runs[index] += 1;
            self.longest[index] = self.longest[index].max(self.runs[index]);
        }
    }

    fn depth(&self) -> usize {
        self.longest.iter().sum::<usize>() + self.deepest_inner
    }

    fn recursion(&self) -> usize {
        let nested = [Link::Open, Link::Conditional, Link::Not, Link::Prefix];
        self.entered_at
            + nested
                .iter()
                .map(|link| self.runs[*link as usize])
                .sum::<usize>()
    }
}

fn link(token: TokenKind, after_operand: bool) -> Option<Link> {
    use TokenKind::*;
    Some(match token {
        Lambda | Yield | Async => Link::Open,
        Comma | Semi => Link::Comma,
        If | ColonEqual => Link::Conditional,
        And | Or => Link::Logical,
        Not => Link::Not,
        Less | Greater | LessEqual | GreaterEqual | EqEqual | NotEqual => Link::Comparison,
        DoubleStar | Tilde | Await => Link::Prefix,
        Plus | Minus | Star if !after_operand => Link::Prefix,
        Plus | Minus | Vbar | CircumFlex | Amper | LeftShift | RightShift => Link::Sum,
        Star | Slash | DoubleSlash | Percent | At => Link::Product,
        Dot | Lpar | Lsqb | Lbrace => Link::Postfix,
        _ => return Option::None,
    })
}

/// Says which limit the text is past, if any.
fn excess(text: &str) -> Option<String> {
    use TokenKind::*;
    let mut tokens = lexer::lex(text, Mode::Module);
    let (mut group, mut outer) = (Group::default(), Vec::new());
    let (mut indents, mut after_operand) = (0usize, false);
    loop {
        let token = tokens.next_token();
        if let Some(link) = link(token, after_operand) {
            group.add(link);
        }
        match token {
            EndOfFile => return Option::None,
            Comment | NonLogicalNewline => continue,
            Newline => {
                group = Group {
                    entered_at: group.entered_at,
                    ..Group::default()
                }
            }
            Indent => indents += 1,
            Dedent => indents = indents.saturating_sub(1),
            Lpar | Lsqb | Lbrace => {
                let inner = Group {
                    entered_at: group.recursion() + 1,
                    ..Group::default()
                };
                outer.push(std::mem::replace(&mut group, inner));
            }
            Rpar | Rsqb | Rbrace => {
                if let Some(enclosing) = outer.pop() {
                    let inner = std::mem::replace(&mut group, enclosing);
                    group.deepest_inner = group.deepest_inner.max(inner.depth());
                }
            }
            _ => {}
        }
        after_operand = matches!(
            token,
            Name | Int | Float | String | Rpar | Rsqb | Rbrace | True | False
        );
        if indents > limits::NESTING || group.recursion() > limits::NESTING {
            return Some(format!(
                "the text is nested more than {} levels deep",
                limits::NESTING
            ));
        }
        // The count is an upper bound, so it has some slack. The evaluator holds expressions to the exact limit.
        if group.depth() > limits::EXPRESSION_DEPTH + 3 * limits::NESTING {
            return Some(format!(
                "the expression is more than {} levels deep",
                limits::EXPRESSION_DEPTH
            ));
        }
    }
}
