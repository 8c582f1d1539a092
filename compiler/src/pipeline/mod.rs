//! One pipeline, one record: the runner times and verifies every pass and keeps each stage.
//! The page, the command and the tests all read that record.
//!
//! ```
//! use tirlab::ir::Tensor;
//! use tirlab::pipeline::{Compiler, Engine, Input, Options};
//!
//! let text = r#"
//! @R.function
//! def main(x: R.Tensor((2,), "float32")):
//!     return R.nn.relu(x)
//! "#;
//! let compilation = Compiler::new().compile(Input::new("relu.py", text), &Options::default());
//! let outputs = compilation.load(Engine::Native)?.run(&[Tensor::from_f32(vec![2], &[-1.0, 2.0])?])?;
//! assert_eq!(outputs[0].to_f64s(), [0.0, 2.0]);
//! # Ok::<(), tirlab::source::Diagnostic>(())
//! ```

mod build;
mod compilation;
mod compiler;
mod engine;
mod generate;
mod inputs;
mod options;
mod signature;
mod steps;
mod threads;

pub use crate::target::BuiltFile;
pub use build::Format;
pub use compilation::{Compilation, Stage, StageKind};
pub use compiler::{Compiler, Input};
pub use engine::{Engine, Runnable};

pub use options::Options;
pub use signature::{Output, Signature, Slot};
pub(crate) use steps::standard_passes;
