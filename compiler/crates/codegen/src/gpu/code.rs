//! The text of an expression, with as few brackets as both languages allow.

use std::fmt;

/// How tightly a text binds. WGSL wants brackets wherever operators other than these are mixed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Loose,
    Sum,
    Product,
    Prefix,
    Atom,
}

#[derive(Clone)]
pub(super) struct Code {
    text: String,
    level: Level,
}

impl Code {
    /// A name, a literal, a call or an element.
    pub(super) fn atom(text: impl Into<String>) -> Code {
        let text = text.into();
        let level = if text.starts_with('-') {
            Level::Loose
        } else {
            Level::Atom
        };
        Code { text, level }
    }

    pub(super) fn call<'a>(function: &str, args: impl IntoIterator<Item = &'a Code>) -> Code {
        Code::atom(format!("{function}({})", tirlab_ir::join(args)))
    }

    /// A unary operator, or C's cast, before this.
    pub(super) fn after(&self, prefix: &str) -> Code {
        Code {
            text: format!("{prefix}{}", self.at(Level::Prefix)),
            level: Level::Prefix,
        }
    }

    pub(super) fn infix(&self, operator: &str, right: &Code) -> Code {
        let (level, left_level, right_level) = match operator {
            "+" | "-" => (Level::Sum, Level::Sum, Level::Product),
            "*" | "/" | "%" => (Level::Product, Level::Product, Level::Prefix),
            "<" | "<=" | ">" | ">=" | "==" | "!=" => (Level::Loose, Level::Sum, Level::Sum),
            _ => (Level::Loose, Level::Prefix, Level::Prefix),
        };
        let text = format!(
            "{} {operator} {}",
            self.at(left_level),
            right.at(right_level)
        );
        Code { text, level }
    }

    /// C's `self ? a : b`.
    pub(super) fn choosing(&self, a: &Code, b: &Code) -> Code {
        let [condition, a, b] = [self, a, b].map(|part| part.at(Level::Sum));
        Code {
            text: format!("{condition} ? {a} : {b}"),
            level: Level::Loose,
        }
    }

    /// This as an argument of a call in WGSL, where `f(a < b, c > d)` would read as a template.
    pub(super) fn enclosed(&self) -> Code {
        Code::atom(self.at(Level::Sum))
    }

    fn at(&self, level: Level) -> String {
        if self.level >= level {
            self.text.clone()
        } else {
            format!("({})", self.text)
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
