//! Faults planted at random in the stages of static and symbolic programs must be found, in the right stage.

use fastrand::Rng;
use tirlab::ir::Tensor;
use tirlab::pipeline::{Compiler, Engine, Input, Options};
use tirlab::source::{DiagnosticKind, Result};
use tirlab::triage::{Checker, Conclusion, Dump, Verdicts};
use tirlab_tests::compile_with;

const PROGRAMS: [&str; 4] = [
    r#"@R.function
def main(x: R.Tensor((3, 5), "float32"), w: R.Tensor((5, 4), "float32"), b: R.Tensor((4,), "float32")):
    y = R.clip(R.add(R.matmul(x, w), b), 0.0, 6.0)
    return R.nn.softmax(R.multiply(y, R.const(0.5, "float32")))
"#,
    r#"@R.function
def main(x: R.Tensor(("n", 3), "float32"), variance: R.Tensor((3,), "float32")):
    y = R.divide(R.subtract(x, R.mean(x, axis=[1], keepdims=True)), R.sqrt(variance))
    return R.concat((R.tanh(y), x), axis=0)
"#,
    r#"@R.function
def main(x: R.Tensor((1, 1, 4, 4), "float32"), w: R.Tensor((2, 1, 2, 2), "float32")):
    return R.nn.max_pool2d(R.nn.conv2d(x, w, padding=[1, 1]), pool_size=[2, 2], strides=[2, 2])
"#,
    r#"@R.function
def main(a: R.Tensor(("m", 2), "int32"), b: R.Tensor((2, 3), "int32")):
    return R.maximum(R.subtract(R.matmul(a, b), R.const(7, "int32")), R.sum(a, axis=[1], keepdims=True))
"#,
];

/// Each kind of fault, as what to look for and what to put in its place.
const FAULTS: [&[(&str, &str)]; 4] = [
    // An operator.
    &[
        ("] + ", "] - "),
        ("] * ", "] + "),
        ("] / ", "] * "),
        ("T.max(", "T.min("),
        ("T.exp(", "T.sin("),
        ("R.add(", "R.subtract("),
    ],
    // A constant.
    &[
        ("T.float32(0.0)", "T.float32(0.25)"),
        ("(6.0)", "(5.0)"),
        ("(0.5", "(0.55"),
        ("T.float32(3", "T.float32(4"),
    ],
    // An index.
    &[("] ", " // 2] "), ("]\n", " * 0]\n"), ("] = ", " + 1] = ")],
    // An extent.
    &[("):\n", " - 1):\n"), ("T.grid(", "T.grid(-1 + ")],
];

fn mutate(text: &str, random: &mut Rng) -> Option<String> {
    let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
    let kind = random.usize(..=FAULTS.len());
    let mut sites = Vec::new();
    for (number, line) in lines.iter().enumerate() {
        let code = line.trim_start();
        if code.starts_with("def ") || code.starts_with("T.") || code.starts_with('#') {
            continue;
        }
        match FAULTS.get(kind) {
            Some(faults) => {
                for (from, to) in *faults {
                    let found = line.match_indices(from).map(|(at, _)| at);
                    sites.extend(found.map(|at| (number, at..at + from.len(), *to)));
                }
            }
            // A dropped store.
            None if code.contains("] = ") && !code.contains(": T.") => {
                sites.push((
                    number,
                    line.len() - code.len()..line.len(),
                    "T.evaluate(0)\n",
                ));
            }
            None => {}
        }
    }
    let (number, range, to) = random.choice(sites)?;
    lines[number].replace_range(range, to);
    Some(lines.concat())
}

/// The program's text after each pass that changes it.
fn stages(program: &str) -> Vec<String> {
    let mut options = Options::default();
    options.no_auto_schedule = true;
    let compilation = compile_with(program, &options);
    let typed = &compilation.stages()[compilation.checked_index().unwrap()..];
    let mut texts: Vec<String> = typed.iter().map(|stage| stage.module.to_string()).collect();
    texts.dedup();
    texts
}

/// The plain interpreter's results, on a seed and sizes that the checker does not use.
fn results(text: &str) -> Result<Vec<Tensor>> {
    let mut options = Options::default();
    options.seed = 99;
    let compilation = Compiler::new().check(Input::new("stage.py", text), &options);
    let code = compilation.load(Engine::Interp)?;
    code.run(&compilation.seeded_inputs()?)
}

fn changes_the_result(mutant: &str, expected: &[Tensor]) -> bool {
    match results(mutant) {
        Err(error) => error.kind() == DiagnosticKind::Trap,
        Ok(actual) => {
            let mut pairs = actual[0].to_f64s().into_iter().zip(expected[0].to_f64s());
            pairs.any(|(a, b)| a.is_nan() != b.is_nan() || (a - b).abs() > 1e-4 + 1e-3 * b.abs())
        }
    }
}

fn check<'t>(stages: impl IntoIterator<Item = (&'t str, &'t str)>) -> Verdicts {
    let (compiler, dump) = (Compiler::new(), Dump::from_stages(stages).unwrap());
    let checker = Checker::new(&compiler);
    checker.check_dump(&dump, &Options::default()).unwrap()
}

#[test]
fn no_healthy_stage_is_blamed() {
    for program in PROGRAMS {
        let stages = stages(program);
        let verdicts = check(stages.iter().map(|text| ("Pass", &**text)));
        assert_eq!(verdicts.conclusion, Conclusion::Agree, "{verdicts:?}");
        assert_eq!(verdicts.compared(), stages.len() - 1, "{verdicts:?}");
    }
}

#[test]
fn nineteen_in_twenty_planted_faults_are_found_in_their_stage() {
    const HARMFUL_MUTANTS: usize = 25;
    let mut missed = Vec::new();
    for (seed, program) in (0..).zip(PROGRAMS) {
        let (stages, expected) = (stages(program), results(program).unwrap());
        let mut random = Rng::with_seed(seed);
        let mutants = std::iter::repeat_with(|| {
            let position = random.usize(1..stages.len());
            Some((position, mutate(&stages[position], &mut random)?))
        });
        let harmful = mutants.take(1_000).flatten();
        let harmful = harmful.filter(|(_, mutant)| changes_the_result(mutant, &expected));
        let harmful: Vec<_> = harmful.take(HARMFUL_MUTANTS).collect();
        assert_eq!(harmful.len(), HARMFUL_MUTANTS);
        for (position, mutant) in harmful {
            let verdicts = check([
                ("First", &*stages[0]),
                ("Before", &stages[position - 1]),
                ("Mutant", &mutant),
                ("After", &stages[position]),
            ]);
            match verdicts.first_bad() {
                Some((name, _)) => assert_eq!(name, "Mutant", "{verdicts:?}\n{mutant}"),
                None => missed.push(mutant),
            }
        }
    }
    let planted = HARMFUL_MUTANTS * PROGRAMS.len();
    println!("found {} of {planted}", planted - missed.len());
    assert!(20 * missed.len() <= planted, "{}", missed.join("\n"));
}
