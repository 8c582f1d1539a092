//! The printer.

use std::fmt;

impl fmt::Display for super::tir::Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_int() {
            Some(value) => write!(f, "{value}"),
            None => write!(f, "{:?}", self.kind()),
        }
    }
}

impl fmt::Display for super::tir::Stmt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.kind())
    }
}
