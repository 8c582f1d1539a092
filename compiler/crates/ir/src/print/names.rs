//! Valid identifiers that never shadow one another.

use crate::tir::{self, Buffer};
use crate::{Map, Set, graph};

const KEYWORDS: &[&str] = &[
    "False", "None", "True", "and", "as", "assert", "async", "await", "break", "class", "continue",
    "def", "del", "elif", "else", "except", "finally", "for", "from", "global", "if", "import",
    "in", "is", "lambda", "nonlocal", "not", "or", "pass", "raise", "return", "try", "while",
    "with", "yield",
];

/// The names that printed text itself uses.
const PRELUDE: &[&str] = &[
    "I", "R", "T", "Module", "cls", "float", "metadata", "range", "tvm",
];

/// The nearest thing to `hint` that Python takes for a variable.
pub(super) fn identifier(hint: &str) -> String {
    let mut name = word(hint);
    if !name.starts_with(|first: char| !first.is_ascii_digit()) {
        name.insert(0, 'v');
    }
    if KEYWORDS.contains(&name.as_str()) || PRELUDE.contains(&name.as_str()) {
        name.push('_');
    }
    name
}

/// `hint` with an underscore for whatever is not an ASCII letter or digit.
pub(super) fn word(hint: &str) -> String {
    hint.chars()
        .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
        .collect()
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Entity {
    Scalar(tir::Var),
    Buffer(Buffer),
    Value(graph::Var),
}

enum Undo {
    Release { base: String, suffix: usize },
    Restore(Entity, Option<String>),
}

#[derive(Default)]
pub(super) struct Names {
    spellings: Map<Entity, String>,
    taken: Set<String>,
    /// Where the search for a free name goes on, so that many namesakes take linear time.
    next_suffix: Map<String, usize>,
    undo: Vec<Undo>,
}

impl Names {
    pub(super) fn get(&self, entity: &Entity) -> Option<&str> {
        self.spellings.get(entity).map(String::as_str)
    }

    /// Takes a free name that starts with `base`, until the scope ends.
    pub(super) fn reserve(&mut self, base: String) -> String {
        let (name, suffix) = self.take(&base);
        self.undo.push(Undo::Release { base, suffix });
        name
    }

    /// Names `entity` until the scope ends.
    pub(super) fn define(&mut self, entity: Entity, base: String) -> String {
        let name = self.reserve(base);
        self.spell(entity, name.clone());
        name
    }

    /// Names `entity` for good, whatever scopes are open.
    pub(super) fn define_outermost(&mut self, entity: Entity, base: &str) -> String {
        let (name, _) = self.take(base);
        self.spellings.insert(entity, name.clone());
        name
    }

    /// Has `entity` print as `text` until the scope ends.
    pub(super) fn spell(&mut self, entity: Entity, text: String) {
        let before = self.spellings.insert(entity.clone(), text);
        self.undo.push(Undo::Restore(entity, before));
    }

    pub(super) fn enter(&self) -> usize {
        self.undo.len()
    }

    pub(super) fn leave(&mut self, scope: usize) {
        for step in self.undo.split_off(scope).into_iter().rev() {
            match step {
                Undo::Release { base, suffix } => {
                    self.taken.remove(&suffixed(&base, suffix));
                    self.next_suffix.insert(base, suffix);
                }
                Undo::Restore(entity, Some(before)) => drop(self.spellings.insert(entity, before)),
                Undo::Restore(entity, None) => drop(self.spellings.remove(&entity)),
            }
        }
    }

    fn take(&mut self, base: &str) -> (String, usize) {
        let next = self.next_suffix.entry(base.to_owned()).or_default();
        loop {
            let (name, suffix) = (suffixed(base, *next), *next);
            *next += 1;
            if self.taken.insert(name.clone()) {
                return (name, suffix);
            }
        }
    }
}

fn suffixed(base: &str, suffix: usize) -> String {
    if suffix == 0 {
        base.to_owned()
    } else {
        format!("{base}_{suffix}")
    }
}
