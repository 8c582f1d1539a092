//! The variable table.

use super::Value;
use tirlab_ir::{Map, Name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ScopeId(usize);

#[derive(Default)]
struct Scope {
    parent: Option<ScopeId>,
    names: Map<Name, Value>,
}

/// Nested scopes of names. A closure keeps the scope that it was made in, so they form a tree.
pub(super) struct VariableTable {
    scopes: Vec<Scope>,
    current: ScopeId,
    /// Scopes before this one may belong to closures, and outlive their blocks.
    kept: usize,
}

impl VariableTable {
    pub(super) fn new() -> VariableTable {
        VariableTable {
            scopes: vec![Scope::default()],
            current: ScopeId(0),
            kept: 1,
        }
    }

    pub(super) fn current(&self) -> ScopeId {
        self.current
    }

    /// The current scope, which from now on is never freed.
    pub(super) fn capture(&mut self) -> ScopeId {
        self.kept = self.kept.max(self.current.0 + 1);
        self.current
    }

    /// Opens a scope inside `parent`, and returns the one to go back to.
    pub(super) fn enter(&mut self, parent: ScopeId) -> ScopeId {
        self.scopes.push(Scope {
            parent: Some(parent),
            names: Map::default(),
        });
        std::mem::replace(&mut self.current, ScopeId(self.scopes.len() - 1))
    }

    pub(super) fn leave(&mut self, previous: ScopeId) {
        self.scopes.truncate(self.current.0.max(self.kept));
        self.current = previous;
    }

    /// Defines the name in the current scope, hiding any outer one.
    pub(super) fn define(&mut self, name: Name, value: Value) {
        self.scopes[self.current.0].names.insert(name, value);
    }

    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        self.chain().find_map(|scope| scope.names.get(name))
    }

    pub(super) fn innermost(&self) -> impl Iterator<Item = (&Name, &Value)> {
        self.scopes[self.current.0].names.iter()
    }

    pub(super) fn visible_names(&self) -> impl Iterator<Item = &Name> {
        self.chain().flat_map(|scope| scope.names.keys())
    }

    fn chain(&self) -> impl Iterator<Item = &Scope> {
        std::iter::successors(Some(&self.scopes[self.current.0]), |scope| {
            Some(&self.scopes[scope.parent?.0])
        })
    }
}
