//! How TVM's two memory planners choose a storage to reuse.

use std::collections::BTreeMap;
use std::hash::Hash;

use tirlab_ir::Map;

/// A storage is reused only for something within this factor of its size, as in TVM.
const MATCH_RANGE: usize = 16;

/// Numbered storages. Each serves only requests of its own kind, such as an element type.
pub(super) struct Pool<K> {
    storages: Vec<(K, usize)>,
    /// For each kind, the storages that hold nothing now, by their size and then by when they were released.
    free: Map<K, BTreeMap<(usize, usize), usize>>,
    releases: usize,
}

impl<K> Default for Pool<K> {
    fn default() -> Pool<K> {
        Pool {
            storages: Vec::new(),
            free: Map::default(),
            releases: 0,
        }
    }
}

impl<K: Clone + Eq + Hash> Pool<K> {
    /// The smallest free storage that is large enough, else the largest free one, which grows, else a new one.
    pub(super) fn take(&mut self, kind: K, size: usize) -> usize {
        let free = self.free.entry(kind.clone()).or_default();
        let (least, most) = (size / MATCH_RANGE, size.saturating_mul(MATCH_RANGE));
        let larger = free.range((size, 0)..=(most, usize::MAX)).next();
        let smaller = free.range((least, 0)..(size, 0)).next_back();
        let Some((&(old_size, release), &storage)) = larger.or(smaller) else {
            return self.add(kind, size);
        };
        free.remove(&(old_size, release));
        self.storages[storage].1 = old_size.max(size);
        storage
    }

    /// A new storage. Their numbers count up from 0.
    pub(super) fn add(&mut self, kind: K, size: usize) -> usize {
        self.storages.push((kind, size));
        self.storages.len() - 1
    }

    pub(super) fn release(&mut self, storage: usize) {
        let (kind, size) = self.storages[storage].clone();
        self.releases += 1;
        let free = self.free.entry(kind).or_default();
        free.insert((size, self.releases), storage);
    }

    /// The largest size that was asked of `storage`.
    pub(super) fn size(&self, storage: usize) -> usize {
        self.storages[storage].1
    }
}
