use std::hash::Hash;

use crate::Set;

/// What is defined at the current point of a walk.
pub(super) struct Scope<T> {
    visible: Set<T>,
    in_order: Vec<T>,
}

impl<T> Default for Scope<T> {
    fn default() -> Scope<T> {
        Scope {
            visible: Set::default(),
            in_order: Vec::new(),
        }
    }
}

impl<T: Clone + Eq + Hash> Scope<T> {
    /// False if it was defined already.
    pub(super) fn define(&mut self, item: &T) -> bool {
        let is_new = self.visible.insert(item.clone());
        if is_new {
            self.in_order.push(item.clone());
        }
        is_new
    }

    pub(super) fn has(&self, item: &T) -> bool {
        self.visible.contains(item)
    }

    pub(super) fn mark(&self) -> usize {
        self.in_order.len()
    }

    /// Forgets what was defined since `mark`.
    pub(super) fn leave(&mut self, mark: usize) {
        for item in self.in_order.drain(mark..) {
            self.visible.remove(&item);
        }
    }
}
