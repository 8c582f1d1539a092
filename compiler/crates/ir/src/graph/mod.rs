//! The typed graph: functions whose bindings each apply one operator to atoms.
//!
//! Relax is its canonical dialect. Relay and a backend's own operators use the same nodes.

mod atom;
mod function;
mod types;
mod value;

pub use atom::{Atom, Constant, Var};
pub use function::{Annotations, Binding, Body, Function, Param};
pub use types::{Dims, FuncType, TensorType, Type};
pub use value::{Arm, Call, CallTir, Op, Pattern, Value};
