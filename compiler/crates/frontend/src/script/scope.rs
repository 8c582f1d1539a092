//! The variable table.

use super::Value;
use tirlab_ir::{Map, Name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ScopeId(usize);

impl ScopeId {
    pub(super) const GLOBAL: ScopeId = ScopeId(0);
}

#[derive(Default)]
struct Scope {
    parent: Option<ScopeId>,
    names: Map<Name, Value>,
    /// The scopes that own the names which `global` and `nonlocal` have declared here.
    owners: Map<Name, ScopeId>,
}

/// An assignment to a name.
pub(super) struct Write {
    scope: ScopeId,
    name: Name,
    pub(super) value: Value,
}

/// The values that names had before they were assigned, so that this can be undone.
pub(super) struct Journal {
    /// Scopes from this one on were opened later, and are not recorded.
    scopes: usize,
    before: Map<(ScopeId, Name), Option<Value>>,
}

/// Nested scopes of names. A closure keeps the scope that it was made in, so they form a tree.
pub(super) struct VariableTable {
    scopes: Vec<Scope>,
    current: ScopeId,
    /// Scopes before this one may belong to closures, and outlive their blocks.
    kept: usize,
    journal: Option<Journal>,
}

impl VariableTable {
    pub(super) fn new() -> VariableTable {
        VariableTable {
            scopes: vec![Scope::default()],
            current: ScopeId::GLOBAL,
            kept: 1,
            journal: None,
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
            ..Scope::default()
        });
        std::mem::replace(&mut self.current, ScopeId(self.scopes.len() - 1))
    }

    pub(super) fn leave(&mut self, previous: ScopeId) {
        self.scopes.truncate(self.current.0.max(self.kept));
        self.current = previous;
    }

    /// Defines the name in the current scope, hiding any outer one, unless it was declared to belong to another.
    pub(super) fn define(&mut self, name: Name, value: Value) {
        let scope = self.declared_owner(&name).unwrap_or(self.current);
        self.define_in(scope, name, value);
    }

    pub(super) fn define_in(&mut self, scope: ScopeId, name: Name, value: Value) {
        let before = self.scopes[scope.0].names.insert(name.clone(), value);
        if let Some(journal) = &mut self.journal
            && scope.0 < journal.scopes
        {
            journal.before.entry((scope, name)).or_insert(before);
        }
    }

    pub(super) fn remove_global(&mut self, name: &str) {
        self.scopes[ScopeId::GLOBAL.0].names.remove(name);
    }

    pub(super) fn declared_owner(&self, name: &str) -> Option<ScopeId> {
        self.scopes[self.current.0].owners.get(name).copied()
    }

    /// `global name`.
    pub(super) fn declare_global(&mut self, name: Name) {
        self.scopes[self.current.0]
            .owners
            .insert(name, ScopeId::GLOBAL);
    }

    /// `nonlocal name`. Says whether a scope further out has the name.
    pub(super) fn declare_nonlocal(&mut self, name: Name) -> bool {
        let parent = |scope: &ScopeId| self.scopes[scope.0].parent;
        let owner = std::iter::successors(parent(&self.current), parent)
            .find(|scope| self.scopes[scope.0].names.contains_key(&name));
        if let Some(owner) = owner {
            self.scopes[self.current.0].owners.insert(name, owner);
        }
        owner.is_some()
    }

    /// Starts to record assignments, and returns the journal that this one interrupts.
    pub(super) fn start_journal(&mut self) -> Option<Journal> {
        self.journal.replace(Journal {
            scopes: self.scopes.len(),
            before: Map::default(),
        })
    }

    /// Undoes the recorded assignments and returns them. `outer` is recorded to again.
    pub(super) fn undo(&mut self, outer: Option<Journal>) -> Vec<Write> {
        let Some(journal) = std::mem::replace(&mut self.journal, outer) else {
            return Vec::new();
        };
        let mut writes = Vec::new();
        for ((scope, name), before) in journal.before {
            let names = &mut self.scopes[scope.0].names;
            let after = match before {
                Some(before) => names.insert(name.clone(), before),
                None => names.remove(&name),
            };
            writes.extend(after.map(|value| Write { scope, name, value }));
        }
        writes
    }

    pub(super) fn redo(&mut self, write: Write) {
        self.define_in(write.scope, write.name, write.value);
    }

    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        self.chain().find_map(|scope| match scope.owners.get(name) {
            Some(owner) => self.scopes[owner.0].names.get(name),
            None => scope.names.get(name),
        })
    }

    pub(super) fn innermost(&self) -> impl Iterator<Item = (&Name, &Value)> {
        self.scopes[self.current.0].names.iter()
    }

    /// Empties the current scope.
    pub(super) fn take_innermost(&mut self) -> Map<Name, Value> {
        std::mem::take(&mut self.scopes[self.current.0].names)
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
