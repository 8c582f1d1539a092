//! The user's changes to the pass list. They are kept apart from the list, which follows the text and the target.

use serde::{Deserialize, Serialize};
use similar::DiffOp;
use tirlab_ir::Map;

use super::diff;

/// What was switched off, moved or added. A change to a pass that the list lacks has no effect.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PassChanges {
    /// The keys of the passes that are switched off.
    off: Vec<String>,
    /// In the order in which they were made.
    moves: Vec<Move>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Move {
    key: String,
    /// The key of the pass that it follows. `None` puts it first.
    after: Option<String>,
    /// The name of a pass that is not in the standard list, and which this move brings in.
    added: Option<String>,
}

/// A place in the pass list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    /// The name, with a number after it if the standard list has that name before it.
    pub key: String,
    /// The name of the pass.
    pub name: String,
    /// Whether it runs.
    pub on: bool,
}

impl PassChanges {
    /// The changes that turn `standard` into `wanted`.
    pub(super) fn between(standard: &[String], wanted: &[String]) -> PassChanges {
        let (standard_keys, keys) = (numbered(standard), numbered(wanted));
        let mut changes = PassChanges::default();
        let [old, new] =
            [&standard_keys, &keys].map(|keys| Vec::from_iter(keys.iter().map(String::as_str)));
        for edit in diff::edits(&old, &new) {
            if matches!(edit, DiffOp::Equal { .. }) {
                continue;
            }
            for index in edit.new_range() {
                let is_added = !standard_keys.contains(&keys[index]);
                changes.moves.push(Move {
                    key: keys[index].clone(),
                    after: keys[..index].last().cloned(),
                    added: is_added.then(|| wanted[index].clone()),
                });
            }
        }
        changes.off = standard_keys;
        changes.off.retain(|key| !keys.contains(key));
        changes
    }

    /// Whether nothing was changed.
    pub fn is_empty(&self) -> bool {
        self.off.is_empty() && self.moves.is_empty()
    }

    /// Whether the pass with this key runs.
    pub fn is_on(&self, key: &str) -> bool {
        !self.off.iter().any(|off| off == key)
    }

    /// Switches a pass off, or on again.
    pub fn switch(&mut self, key: &str) {
        if self.is_on(key) {
            self.off.push(key.to_owned());
        } else {
            self.off.retain(|off| off != key);
        }
    }

    /// Adds the pass that `entry` asks for, after the one with the key `after`, or else first.
    pub fn insert(&mut self, standard: &[String], after: Option<&str>, entry: &str) {
        let slots = self.apply(standard);
        let (mut key, mut count) = (entry.to_owned(), 1);
        while position(&slots, &key).is_some() {
            count += 1;
            key = format!("{entry} {count}");
        }
        self.moves.push(Move {
            key,
            after: after.map(str::to_owned),
            added: Some(entry.to_owned()),
        });
    }

    /// Whether the pass with this key was added, and so can be removed.
    pub fn is_added(&self, key: &str) -> bool {
        let adds_it = |step: &Move| step.key == key && step.added.is_some();
        self.moves.iter().any(adds_it)
    }

    /// Takes out a pass that was added. The others keep their order.
    pub fn remove(&mut self, key: &str) {
        if !self.is_added(key) {
            return;
        }
        // What was put after it now follows what it followed at that time.
        let mut before_it = None;
        for step in &mut self.moves {
            if step.key == key {
                before_it.clone_from(&step.after);
            } else if step.after.as_deref() == Some(key) {
                step.after.clone_from(&before_it);
            }
        }
        self.moves.retain(|step| step.key != key);
        self.off.retain(|off| off != key);
    }

    /// Moves a pass by one place, if there is one on that side.
    pub fn shift(&mut self, standard: &[String], key: &str, later: bool) {
        let mut slots = self.apply(standard);
        let Some(from) = position(&slots, key) else {
            return;
        };
        let to = if later {
            from + 1
        } else {
            from.wrapping_sub(1)
        };
        if to >= slots.len() {
            return;
        }
        slots.swap(from, to);
        let last = self.moves.pop_if(|last| last.key == key);
        let added = last.and_then(|last| last.added);
        if added.is_some() || self.apply(standard) != slots {
            self.moves.push(Move {
                key: key.to_owned(),
                after: slots[..to].last().map(|slot| slot.key.clone()),
                added,
            });
        }
    }

    /// The list that these changes make of `standard`.
    pub fn apply(&self, standard: &[String]) -> Vec<Slot> {
        let slot = |key: String, name: &String| Slot {
            on: self.is_on(&key),
            name: name.clone(),
            key,
        };
        let keyed = numbered(standard).into_iter().zip(standard);
        let mut slots: Vec<Slot> = keyed.map(|(key, name)| slot(key, name)).collect();
        for Move { key, after, added } in &self.moves {
            let from = position(&slots, key);
            let moved = match (from, added) {
                (Some(from), _) => slots.remove(from),
                (None, Some(name)) => slot(key.clone(), name),
                (None, None) => continue,
            };
            let to = match after {
                None => Some(0),
                Some(after) => position(&slots, after).map(|index| index + 1),
            };
            slots.insert(to.or(from).unwrap_or(slots.len()), moved);
        }
        slots
    }
}

fn position(slots: &[Slot], key: &str) -> Option<usize> {
    slots.iter().position(|slot| slot.key == key)
}

/// Tells equal names apart: the second `Simplify` is `Simplify 2`.
pub fn numbered<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let mut counts: Map<&str, usize> = Map::default();
    let key = |name: &'a String| {
        let count = counts.entry(name).or_default();
        *count += 1;
        match count {
            1 => name.clone(),
            _ => format!("{name} {count}"),
        }
    };
    names.into_iter().map(key).collect()
}
