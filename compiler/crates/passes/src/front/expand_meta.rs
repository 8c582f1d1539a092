//! Replaces `meta[Key][i]` and `metadata[key][i]` with what they point at.

use super::omitted::{self, Key};
use crate::Context;
use tirlab_ir::graph::{Atom, Constant, Dims, Function, TensorType, Value};
use tirlab_ir::{Attr, Attrs, DType, Map, MetaRef, MetaTable, Module, join};
use tirlab_source::{Diagnostic, Result, unsupported};

/// With the table omitted, an operand becomes a constant with no value, and an attribute stays a reference.
pub(super) fn expand_meta(module: &Module, context: &Context) -> Result<Module> {
    let mut expander = Expander {
        table: module.meta_table.as_deref(),
        constants: Map::default(),
        context,
    };
    if expander.table.is_none() {
        expander.constants = omitted::constants(module, context);
    }
    let mut expanded = module.clone();
    expanded.meta_table = None;
    for (name, function) in module
        .graph_functions()
        .filter(|(_, function)| has_references(function))
    {
        let mut function = Function::clone(function);
        expander.function(&mut function);
        expanded.set(name.clone(), function);
    }
    Ok(expanded)
}

fn has_references(function: &Function) -> bool {
    fn refers(attr: &Attr) -> bool {
        matches!(attr, Attr::Meta(_))
            || attr.as_list().is_some_and(|items| items.iter().any(refers))
    }
    let any = |attrs: &Attrs| attrs.iter().any(|(_, attr)| refers(attr));
    let mut found = any(&function.attrs);
    function
        .body
        .for_each_atom(&mut |atom| found |= matches!(atom, Atom::Meta(..)));
    function.body.walk(&mut |binding| match &binding.value {
        Value::Call(call) => found |= any(&call.attrs),
        Value::Closure(closure) => found |= any(&closure.attrs),
        _ => {}
    });
    found
}

struct Expander<'a> {
    table: Option<&'a MetaTable>,
    /// References to one entry share one constant.
    constants: Map<Key, Constant>,
    context: &'a Context<'a>,
}

impl Expander<'_> {
    fn function(&mut self, function: &mut Function) {
        function.body.for_each_atom_mut(&mut |atom| {
            if let Atom::Meta(reference, _) = atom {
                *atom = self.operand(reference).unwrap_or_else(|error| {
                    self.context.diagnose(error);
                    // Of no known type, so that inference goes on without a second error here.
                    Atom::Constant(Constant::omitted(
                        TensorType::new(Dims::Unknown, DType::VOID),
                        reference.clone(),
                    ))
                });
            }
        });
        self.attrs(&mut function.attrs);
        function
            .body
            .walk_mut(&mut |binding| match &mut binding.value {
                Value::Call(call) => self.attrs(&mut call.attrs),
                Value::Closure(closure) => self.attrs(&mut std::sync::Arc::make_mut(closure).attrs),
                _ => {}
            });
    }

    fn operand(&mut self, reference: &MetaRef) -> Result<Atom> {
        let key = omitted::key(reference);
        if let Some(constant) = self.constants.get(&key) {
            return Ok(Atom::Constant(constant.clone()));
        }
        Ok(
            match self
                .table
                .map(|table| entry(table, reference))
                .transpose()?
            {
                Some(Attr::Tensor(tensor)) => Atom::Constant(
                    self.constants
                        .entry(key)
                        .or_insert_with(|| Constant::new(tensor.clone()))
                        .clone(),
                ),
                Some(Attr::Str(text)) => Atom::Str(text.clone()),
                Some(Attr::Expr(value)) => Atom::Prim(value.clone()),
                _ => unsupported!(
                    reference.span,
                    "a `{}` from the metadata as an operand",
                    reference.key
                ),
            },
        )
    }

    fn attrs(&self, attrs: &mut Attrs) {
        let Some(table) = self.table else { return };
        let mut expanded = Attrs::new();
        for (key, attr) in attrs.iter() {
            match self.attr(table, attr) {
                // Relay prints some operators' attributes as one reference, with no keyword.
                Attr::Map(fields)
                | Attr::Call {
                    keywords: fields, ..
                } if key.is_empty() => {
                    fields
                        .iter()
                        .for_each(|(key, field)| expanded.set(key, field.clone()));
                }
                attr => expanded.set(key, attr),
            }
        }
        *attrs = expanded;
    }

    fn attr(&self, table: &MetaTable, attr: &Attr) -> Attr {
        match attr {
            Attr::Meta(reference) => entry(table, reference).cloned().unwrap_or_else(|error| {
                self.context.diagnose(error);
                attr.clone()
            }),
            Attr::List(items) => {
                Attr::List(items.iter().map(|item| self.attr(table, item)).collect())
            }
            _ => attr.clone(),
        }
    }
}

fn entry<'a>(table: &'a MetaTable, reference: &MetaRef) -> Result<&'a Attr> {
    let MetaRef { key, index, span } = reference;
    let Some(entries) = table.get(key) else {
        let error = Diagnostic::invalid(*span, format!("the metadata has no key `{key}`"));
        let keys = if table.is_empty() {
            "it is empty".to_owned()
        } else {
            format!("its keys are {}", join(table.keys()))
        };
        return Err(error.with_suggestion(key, table.keys()).with_help(keys));
    };
    entries.get(*index).ok_or_else(|| {
        let (count, noun) = (
            entries.len(),
            if entries.len() == 1 {
                "entry"
            } else {
                "entries"
            },
        );
        Diagnostic::invalid(
            *span,
            format!("the metadata has {count} {noun} for `{key}`, so none with index {index}"),
        )
    })
}
