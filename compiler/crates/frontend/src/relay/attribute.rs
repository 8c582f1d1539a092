//! Literals, meta references and the values of attributes.

use super::lexer::Kind;
use super::parser::Parser;
use tirlab_ir::{Attr, Attrs, DType, MetaRef, Scalar, Tensor};
use tirlab_source::{Diagnostic, Result, bail};

/// The digits and the suffix of a number, of `inff` or of `nanf`.
fn split_number(text: &str) -> Option<(&str, &str)> {
    if text.starts_with("inf") || text.starts_with("nan") {
        return Some(text.split_at(3))
            .filter(|(_, suffix)| matches!(*suffix, "f" | "f16" | "f32" | "f64"));
    }
    text.starts_with(|c: char| c.is_ascii_digit())
        .then(|| text.split_at(text.find(['f', 'i', 'u']).unwrap_or(text.len())))
}

impl Parser<'_> {
    pub(super) fn is_at_literal(&self) -> bool {
        matches!(self.peek().text, "True" | "False" | "-")
            || split_number(self.peek().text).is_some()
    }

    /// A literal as an operand.
    pub(super) fn constant(&mut self) -> Result<Tensor> {
        let start = self.peek().span;
        let (value, dtype) = match self.peek().text {
            "True" | "False" => (
                Scalar::Int(i64::from(self.next().text == "True")),
                Some(DType::BOOL),
            ),
            _ => self.number()?,
        };
        let text = &self.text[self.since(start).range()];
        let span = self.node("Literal", text, start);
        let dtype = match (value, dtype) {
            (_, Some(dtype)) => dtype,
            (Scalar::Int(value), None) if i32::try_from(value).is_ok() => DType::I32,
            (Scalar::Int(_), None) => DType::I64,
            (Scalar::Float(_), None) => {
                let error = Diagnostic::invalid(
                    span,
                    format!("`{text}` needs a suffix to say which float it is"),
                );
                return Err(error.with_help(format!("write `{text}f` for a float32")));
            }
        };
        Ok(Tensor::scalar(dtype, value))
    }

    /// A number with its sign, and the type that its suffix names.
    pub(super) fn number(&mut self) -> Result<(Scalar, Option<DType>)> {
        let (start, mut negative) = (self.peek().span, false);
        while self.eat("-") {
            negative = !negative;
        }
        let Some((digits, suffix)) = split_number(self.peek().text) else {
            return Err(self.expected("a number"));
        };
        let span = start.join(self.next().span);
        let dtype = match suffix.split_at_checked(1) {
            None => None,
            Some((letter, bits)) => {
                let kind = [("f", "float"), ("i", "int")]
                    .iter()
                    .find(|it| it.0 == letter)
                    .map_or("uint", |it| it.1);
                let dtype = DType::parse(&format!(
                    "{kind}{}",
                    if bits.is_empty() { "32" } else { bits }
                ));
                let Some(dtype) = dtype.filter(|dtype| dtype.is_runnable()) else {
                    bail!(
                        span,
                        "`{suffix}` is not a suffix of numbers, which have ones such as `i64` and `f16`"
                    );
                };
                Some(dtype)
            }
        };
        let signed = format!("{}{digits}", if negative { "-" } else { "" });
        let is_float = dtype.map_or(digits.contains(['.', 'e', 'E']), DType::is_float);
        let (least, greatest) = dtype
            .unwrap_or(DType::I64)
            .integer_range()
            .unwrap_or_default();
        let value = match is_float {
            true => signed.parse().ok().map(Scalar::Float),
            false => signed
                .parse::<i128>()
                .ok()
                .filter(|it| (least..=greatest).contains(it))
                .map(|it| Scalar::Int(it as i64)),
        };
        match value {
            Some(value) => Ok((value, dtype)),
            None => bail!(
                span,
                "{} cannot hold this number",
                dtype.unwrap_or(DType::I64)
            ),
        }
    }

    /// `meta[Key][i]`.
    pub(super) fn meta_reference(&mut self) -> Result<MetaRef> {
        let start = self.next().span;
        self.expect("[")?;
        let key = self.expect_kind(Kind::Word, "a key, such as `relay.Constant`")?;
        self.expect("]")?;
        self.expect("[")?;
        let number = self.expect_kind(Kind::Number, "an index")?;
        let Ok(index) = number.text.parse::<u32>() else {
            bail!(number.span, "`{}` is not an index", number.text)
        };
        self.expect("]")?;
        let span = self.node("MetaRef", &format!("{}[{index}]", key.text), start);
        Ok(MetaRef {
            key: key.text.into(),
            index: index as usize,
            span,
        })
    }

    /// `key=value`.
    pub(super) fn keyword(&mut self, attrs: &mut Attrs) -> Result<()> {
        let key = self.next();
        self.expect("=")?;
        let value = self.attribute()?;
        if attrs.get(key.text).is_some() {
            bail!(key.span, "the attribute `{}` is given twice", key.text);
        }
        attrs.set(key.text, value);
        let text = self.text;
        self.node("Attribute", &text[self.since(key.span).range()], key.span);
        Ok(())
    }

    fn attribute(&mut self) -> Result<Attr> {
        let token = self.peek();
        Ok(match (token.kind, token.text) {
            (_, "[") => {
                Attr::List(self.nested(|parser| parser.list(["[", "]"], Parser::attribute))?)
            }
            (_, "(") if self.ahead(1).text == "nullptr" => {
                self.skip_brackets().map(|()| Attr::None)?
            }
            (_, "(") => {
                Attr::List(self.nested(|parser| parser.list(["(", ")"], Parser::attribute))?)
            }
            (_, "meta") => Attr::Meta(self.meta_reference()?),
            (_, "True" | "False") => Attr::Bool(self.next().text == "True"),
            (_, "None" | "nullptr") => self.expect(token.text).map(|()| Attr::None)?,
            (Kind::Text, _) => unescaped(self.next().text).into(),
            _ if self.is_at_literal() => match self.number()?.0 {
                Scalar::Int(value) => Attr::Int(value),
                Scalar::Float(value) => Attr::Float(value),
            },
            // TVM prints devices, targets and dictionaries in forms that only it has a use for.
            (Kind::Word | Kind::Global, _) | (_, "{" | "?") => {
                if !self.is("{") {
                    self.next();
                }
                if self.is("{") || self.is("(") || self.is("[") {
                    self.skip_brackets()?;
                }
                let words: Vec<_> = self.text[self.since(token.span).range()]
                    .split_whitespace()
                    .collect();
                Attr::Verbatim(words.join(" ").into())
            }
            _ => {
                return Err(self.expected(
                    "an attribute's value: a literal, a string, a list or a meta reference",
                ));
            }
        })
    }
}

fn unescaped(literal: &str) -> String {
    let mut chars = literal[1..literal.len() - 1].chars();
    let next = || match chars.next()? {
        '\\' => chars
            .next()
            .map(|escaped| if escaped == 'n' { '\n' } else { escaped }),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}
