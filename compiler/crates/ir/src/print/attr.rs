//! Compile-time values, as Python.

use super::literal::{python_float, quoted};
use super::{Era, Printer};
use crate::tir::Reducer;
use crate::{Attr, Attrs, tuple};

impl Printer {
    pub(super) fn attr(&mut self, attr: &Attr) -> String {
        match attr {
            Attr::None => "None".to_owned(),
            Attr::Bool(value) => if *value { "True" } else { "False" }.to_owned(),
            Attr::Int(value) => value.to_string(),
            Attr::Float(value) => python_float(*value),
            Attr::Str(text) => quoted(text),
            Attr::DType(dtype) if dtype.is_void() => "None".to_owned(),
            Attr::DType(dtype) => format!("\"{dtype}\""),
            Attr::Expr(expr) => self.expr(expr),
            Attr::Buffer(buffer) => self.buffer(buffer),
            Attr::Tensor(tensor) => self.constant(&crate::graph::Constant::new(tensor.clone())),
            Attr::List(items) => format!("[{}]", self.attrs(items).join(", ")),
            Attr::Map(entries) => self.dict(entries),
            Attr::IndexMap { params, results } => {
                let scope = self.names.enter();
                let params: Vec<_> = params
                    .iter()
                    .map(|param| self.define_scalar(param))
                    .collect();
                let text = format!(
                    "lambda {}: {}",
                    params.join(", "),
                    tuple(&self.exprs(results))
                );
                self.names.leave(scope);
                text
            }
            Attr::Reducer(reducer) => self.reducer(reducer),
            Attr::Meta(reference) => self.reference(reference),
            Attr::Call {
                name,
                args,
                keywords,
            } => {
                let mut arguments = self.attrs(args);
                arguments.extend(self.keywords(keywords));
                format!("{name}({})", arguments.join(", "))
            }
            Attr::Verbatim(text) => text.to_string(),
        }
    }

    fn reducer(&mut self, reducer: &Reducer) -> String {
        let scope = self.names.enter();
        let params = reducer.left.iter().chain(&reducer.right);
        let params: Vec<_> = params.map(|param| self.define_scalar(param)).collect();
        let results = match &self.exprs(&reducer.results)[..] {
            [only] => only.clone(),
            several => tuple(several),
        };
        self.names.leave(scope);
        let identities = self.exprs(&reducer.identities).join(", ");
        let params = params.join(", ");
        format!("T.comm_reducer(lambda {params}: {results}, [{identities}])")
    }

    fn attrs(&mut self, items: &[Attr]) -> Vec<String> {
        items.iter().map(|item| self.attr(item)).collect()
    }

    /// `key=value` for each.
    pub(super) fn keywords(&mut self, attrs: &Attrs) -> Vec<String> {
        attrs
            .iter()
            .map(|(key, value)| format!("{key}={}", self.attr(value)))
            .collect()
    }

    /// `{"key": value, …}`.
    pub(super) fn dict(&mut self, attrs: &Attrs) -> String {
        let entries: Vec<_> = attrs
            .iter()
            .map(|(key, value)| format!("{}: {}", self.attr_key(key), self.attr(value)))
            .collect();
        format!("{{{}}}", entries.join(", "))
    }

    pub(super) fn attr_key(&self, key: &str) -> String {
        match key.strip_prefix("tirx.") {
            Some(rest) if self.era == Era::Classic => quoted(&format!("tir.{rest}")),
            _ => quoted(key),
        }
    }
}
