//! A backend with a machine, a pass list and a code generator of its own, from the public API alone.

use tirlab::ir::tir::{BinaryOp, Expr, ExprKind, PrimFunc};
use tirlab::ir::{Attrs, Func, Tensor};
use tirlab::passes::{Machine, Pass};
use tirlab::pipeline::{Compiler, Engine, Format, Input, Options};
use tirlab::source::{Diagnostic, Result, Span};
use tirlab::target::{
    Artifact, Backend, BuiltFile, CodeGenerator, Generator, Line, Purpose, Registry, Request,
};
use tirlab_tests::{expect, floats};

use super::compile_for;

/// A stack machine that runs one program for each element of its arrays.
#[derive(Clone, Copy, Debug)]
enum Step {
    Push(f64),
    Load(usize),
    Add,
    Multiply,
    Store(usize),
}

struct Abacus;

impl Backend for Abacus {
    fn name(&self) -> &str {
        "abacus"
    }

    /// It takes loops as they are written, so it keeps only the passes up to type inference.
    fn pipeline(&self, mut standard: Vec<Pass>, _: &Attrs) -> Vec<Pass> {
        let inference = standard.iter().position(|pass| pass.name() == "InferType");
        standard.truncate(inference.unwrap() + 1);
        standard
    }

    fn code_generator(&self, _: &Attrs) -> Option<CodeGenerator> {
        Some(CodeGenerator::new(Abacus))
    }
}

impl Generator for Abacus {
    fn machine(&self) -> Machine {
        Machine::SIMD128
    }

    fn generate(&self, request: &Request) -> Result<Artifact> {
        let steps = compile(request)?;
        Ok(match request.purpose {
            Purpose::Run => Artifact::callable(move |inputs| run(&steps, inputs)),
            _ => Artifact::files(vec![BuiltFile::new("beads", format!("{steps:?}"))]),
        })
    }

    fn listings(&self) -> &[&str] {
        &["asm"]
    }

    fn listing(&self, _: &str, request: &Request) -> Result<Vec<Line>> {
        let line = |step| Line::new(format!("{step:?}"), Span::NONE);
        Ok(compile(request)?.into_iter().map(line).collect())
    }
}

fn compile(request: &Request) -> Result<Vec<Step>> {
    let kernel = request
        .module
        .get(request.entry)
        .and_then(Func::as_prim)
        .unwrap();
    let (output, _, value) = kernel.body.as_loop().unwrap().body.as_store().unwrap();
    let mut steps = Vec::new();
    emit(kernel, value, &mut steps)?;
    steps.push(Step::Store(
        kernel
            .buffers()
            .position(|buffer| buffer == output)
            .unwrap(),
    ));
    Ok(steps)
}

fn emit(kernel: &PrimFunc, expr: &Expr, steps: &mut Vec<Step>) -> Result<()> {
    let step = match expr.kind() {
        ExprKind::Float(value) => Step::Push(*value),
        ExprKind::Load { buffer, .. } => {
            Step::Load(kernel.buffers().position(|found| found == buffer).unwrap())
        }
        ExprKind::Binary(op @ (BinaryOp::Add | BinaryOp::Mul), a, b) => {
            emit(kernel, a, steps)?;
            emit(kernel, b, steps)?;
            if *op == BinaryOp::Add {
                Step::Add
            } else {
                Step::Multiply
            }
        }
        _ => return Err(Diagnostic::unsupported(expr.span(), "this on an abacus")),
    };
    steps.push(step);
    Ok(())
}

fn run(steps: &[Step], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let mut arrays: Vec<Vec<f64>> = inputs.iter().map(Tensor::to_f64s).collect();
    let mut stack: Vec<f64> = Vec::new();
    for (element, step) in
        (0..arrays[0].len()).flat_map(|element| steps.iter().map(move |step| (element, step)))
    {
        let value = match *step {
            Step::Push(value) => value,
            Step::Load(array) => arrays[array][element],
            Step::Add => stack.pop().unwrap() + stack.pop().unwrap(),
            Step::Multiply => stack.pop().unwrap() * stack.pop().unwrap(),
            Step::Store(array) => {
                arrays[array][element] = stack.pop().unwrap();
                continue;
            }
        };
        stack.push(value);
    }
    let single = |array: &Vec<f64>| array.iter().map(|value| *value as f32).collect::<Vec<_>>();
    Ok(arrays.iter().map(|array| floats(&single(array))).collect())
}

const SQUARE_PLUS_ONE: &str = r#"@T.prim_func
def main(A: T.Buffer((3,), "float32"), B: T.Buffer((3,), "float32")):
    for i in range(3):
        B[i] = A[i] * A[i] + T.float32(1)
"#;

#[test]
fn a_backends_own_generator_runs_lists_and_builds_a_program() {
    let compilation = compile_for(Abacus, "abacus", SQUARE_PLUS_ONE);
    assert_eq!(compilation.stages().last().unwrap().name, "InferType");
    let code = expect(&compilation, compilation.load(Engine::Native));
    let results = code
        .run(&[floats(&[1., 2., 3.]), floats(&[0.; 3])])
        .unwrap();
    assert_eq!(results[1], floats(&[2., 5., 10.]));

    let listing = compilation.listing("asm").unwrap();
    let listing: Vec<&str> = listing.iter().map(|line| &*line.text).collect();
    assert_eq!(
        listing,
        [
            "Load(0)",
            "Load(0)",
            "Multiply",
            "Push(1.0)",
            "Add",
            "Store(1)"
        ]
    );
    assert_eq!(
        compilation.build("square", Format::Custom).unwrap()[0].extension,
        "beads"
    );
}

#[test]
fn what_a_generator_refuses_is_not_run_by_another() {
    let compilation = compile_for(Abacus, "abacus", &SQUARE_PLUS_ONE.replace('+', "-"));
    let error = compilation.load(Engine::Native).err().unwrap();
    assert!(error.message().contains("on an abacus"), "{error}");
}

#[test]
fn a_registry_without_generators_schedules_for_any_target() {
    let mut options = Options::default();
    options.target = Some("wide -avx512".to_owned());
    let compile =
        |compiler: Compiler| compiler.compile(Input::new("test.py", SQUARE_PLUS_ONE), &options);
    let compilation = compile(Compiler::of_registry(Registry::without_generators()));
    let printed = |compilation: &tirlab::pipeline::Compilation| {
        tirlab::ir::print::script(compilation.result().unwrap(), &Default::default()).text
    };
    assert_eq!(printed(&compilation), printed(&compile(Compiler::new())));
    for absent in ["asm", "clif", "wat"] {
        assert!(compilation.listings().contains(&absent.to_owned()));
        let error = compilation.listing(absent).unwrap_err();
        assert!(error.message().contains("is not supported"), "{error}");
    }
}
