//! Dataflow patterns, in the spelling of TVM's pattern language.
//!
//! ```
//! # mod tirlab { pub use {tirlab_ir as ir, tirlab_pattern as pattern, tirlab_source as source}; }
//! use tirlab::pattern::{is_op, wildcard};
//!
//! let product = is_op("relax.matmul", [wildcard(), wildcard()])?;
//! let dense_relu = is_op("relax.nn.relu", [product])?.has_dtype(tirlab::ir::DType::F32);
//! assert_eq!(dense_relu.to_string(), "nn.relu(matmul(*, *)): float32");
//! # Ok::<(), tirlab::source::Diagnostic>(())
//! ```

#![warn(missing_docs)]

mod matcher;
mod operators;
mod tree;

pub use matcher::Match;
pub use matcher::{Graph, Miss};
pub use operators::is_op;
pub use tree::{NamedPattern, Pattern, is_constant, is_tuple, is_tuple_get_item, wildcard};
