use std::path::PathBuf;

use clap::Args;

use super::failure::{self, Locate, Outcome};
use super::files;
use super::program::{self, Inputs, ProgramArguments};
use crate::exchange::npz;
use crate::ir::graph::TensorType;
use crate::ir::{Func, Scalar, Tensor, join};
use crate::triage::{Probe, check_expected};

/// The values that a summary shows of each result.
const SHOWN: usize = 8;

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
    /// Where to write the results, by position [default: print a summary]
    #[arg(long, short, value_name = "OUT.npz")]
    out: Option<PathBuf>,
    /// Exit with 1, naming the first element that differs, unless the results match these
    #[arg(long, value_name = "WANT.npz")]
    expect: Option<PathBuf>,
    #[command(flatten)]
    program: ProgramArguments,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let engine = arguments.program.common.engine()?;
    let compiler = arguments.program.common.compiler().forgetting_stages();
    let opened = arguments.program.open()?;
    let arrays = arguments
        .inputs
        .or_those_of(&opened)
        .arrays(compiler.max_memory());
    let given = match &arrays {
        Ok(Some(arrays)) => arrays.as_slice(),
        _ => &[],
    };
    let mut compilation = opened.check_for(&compiler, given);
    let inputs = arrays.and_then(|arrays| Inputs::bind_arrays(arrays, &mut compilation));
    // A fault of the program comes before one of its inputs.
    let (compilation, inputs) = (program::prepare(compilation, engine)?, inputs?);
    let source = compilation.source().clone();
    let runnable = compilation.load(engine).within(&source)?;
    let buffers: Vec<String> = match compilation.entry().within(&source)?.1 {
        Func::Prim(kernel) => kernel
            .buffers()
            .map(|buffer| buffer.name.to_string())
            .collect(),
        Func::Graph(_) => Vec::new(),
    };
    drop(compilation);
    let outputs = runnable.run(&inputs).within(&source)?;
    for warning in runnable.warnings() {
        failure::show(&source, &warning);
    }
    if let Some(path) = &arguments.out {
        files::write(path, &npz::write(&outputs)?)?;
    }
    if let Some(path) = &arguments.expect {
        let expected = files::read_arrays(path, compiler.max_memory())?;
        let probe = Probe {
            inputs: &inputs,
            results: &outputs,
            are_chosen: true,
            run: &|inputs| runnable.run(inputs).ok(),
        };
        check_expected(expected, &buffers, probe)?;
        eprintln!("The results match {}.", path.display());
    } else if arguments.out.is_none() {
        for (index, output) in outputs.iter().enumerate() {
            let position = format!("arr_{index}");
            files::print(&summary(buffers.get(index).unwrap_or(&position), output))?;
        }
    }
    Ok(())
}

fn summary(name: &str, tensor: &Tensor) -> String {
    let dtype = tensor.dtype();
    let first = join(
        tensor
            .scalars()
            .take(SHOWN)
            .map(|value| value.display(dtype)),
    );
    let head = format!(
        "{}: {} = [{first}",
        name.escape_debug(),
        TensorType::of(tensor)
    );
    if tensor.len() <= SHOWN {
        return head + "]";
    }
    let numbers = || {
        tensor
            .scalars()
            .filter(|value| !value.to_f64(dtype).is_nan())
    };
    let order = |a: &Scalar, b: &Scalar| a.to_f64(dtype).total_cmp(&b.to_f64(dtype));
    let (Some(least), Some(greatest)) = (numbers().min_by(order), numbers().max_by(order)) else {
        return head + ", …]\n  all NaN";
    };
    let count = numbers().count();
    let mean = numbers().map(|value| value.to_f64(dtype)).sum::<f64>() / count as f64;
    let nans = if count < tensor.len() {
        format!(", {} NaN", tensor.len() - count)
    } else {
        String::new()
    };
    format!(
        "{head}, …]\n  min {}, max {}, mean {:?}{nans}",
        least.display(dtype),
        greatest.display(dtype),
        mean as f32
    )
}
