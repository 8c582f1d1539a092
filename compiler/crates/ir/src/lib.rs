//! The two intermediate representations, the typed graph and TIR, with their printer and verifier.
//!
//! Nodes are immutable and shared, so a stage of the pipeline costs only what its pass changed.

#![warn(missing_docs)]

mod attr;
mod dtype;
mod element;
pub mod graph;
mod identity;
mod machine;
mod module;
mod pass_call;
pub mod print;
mod scalar;
mod tensor;
pub mod tir;
mod verify;

pub use attr::{Attr, Attrs, MetaRef};
pub use dtype::{DType, TypeCode};
pub use element::Element;
pub use machine::{Caches, Costs, Machine, VectorLanes};
pub use module::{Constructor, DataType, Func, MetaTable, Module};
pub use pass_call::PassCall;
pub use scalar::Scalar;
pub use tensor::Tensor;
pub use verify::verify_changed;
pub use verify::{literal_indices_out_of_bounds, verify};

/// A name that is cheap to copy. Names are for people: identity never rests on them.
pub type Name = std::sync::Arc<str>;

/// A hash map with a fast hasher.
pub type Map<K, V> = rustc_hash::FxHashMap<K, V>;
/// A hash set with a fast hasher.
pub type Set<K> = rustc_hash::FxHashSet<K>;

/// Writes `items` with commas between them.
pub fn join<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// Writes `items` as a Python tuple: `()`, `(4,)` or `(2, 3)`.
pub fn tuple<T: std::fmt::Display>(items: &[T]) -> String {
    format!(
        "({}{})",
        join(items),
        if items.len() == 1 { "," } else { "" }
    )
}
