//! What people paste.

mod documents;
mod factories;
mod scripts;

use tirlab::frontend::{ReadOptions, ScriptStep, read};
use tirlab::pipeline::{Engine, Options};
use tirlab_tests::{
    assert_close, assert_rejected, check, compile_with, diagnostics, expect, floats, run,
};

const SCRIPT: &str = r#"@I.ir_module
class Negate:
    @R.function
    def main(x: R.Tensor((2,), "float32")):
        y = \
            R.negative(x)
        return R.astype(y, "float32")
"#;

const RELAY: &str = r#"#[version = "0.0.5"]
def @main(%x: Tensor[(2), float32]) {
  %0 = negative(%x);
  cast(%0, dtype="float32")
}
"#;

fn prefixed(prefix: &str, text: &str) -> String {
    text.lines()
        .map(|line| format!("{prefix}{line}\n"))
        .collect()
}

/// The program, wrapped in each of the ways that people post one.
fn wrappings(program: &str) -> Vec<String> {
    let traceback = "```\nTraceback (most recent call last):\n  File \"a.py\", line 1\n```\n";
    let escaped = program.replace('\\', "\\\\").replace('"', "\\\"");
    vec![
        program.to_owned(),
        format!("### Actual\n{traceback}\nIt's this:\n\n```c++\n{program}```\n\ncc @someone\n"),
        format!("<details>\n<summary>module</summary>\n```\n{program}```\n</details>\n"),
        format!("Wrong answer:\n~~~python3\n{program}"),
        format!(
            "1. Run this:\n\n   ```\n{}   ```\n2. Wait.\n",
            prefixed("   ", program)
        ),
        format!(
            "You wrote:\n\n{}\nWhy?\n",
            prefixed("> > ", &format!("```\n{program}```"))
        ),
        format!(
            "On Monday, you wrote:\n{}\nThat doesn't work (for me.\n",
            prefixed("> ", program)
        ),
        format!(
            "Hi all, I can't build this:\n\n{}\nAny ideas? Thanks!\n",
            prefixed("    ", program)
        ),
        format!("It fails on this one\n{program}\nand I don't know why.\n"),
        prefixed("    ", program).trim_start().to_owned(),
        program.replace("    ", "\t"),
        format!("\u{feff}{}", program.replace('\n', "\r\n")),
        program
            .replace(' ', "\u{a0}")
            .replace("\"float32\"", "“float32”"),
        format!("import tvm\nSOURCE = r'''\n{program}'''\nmod = tvm.script.from_source(SOURCE)\n"),
        format!(
            "def test():\n    mod = parse(\"\"\"\n{}    \"\"\")\n",
            prefixed("        ", &escaped)
        ),
        format!("mod = parse(\"{}\")\n", escaped.replace('\n', "\\n")),
    ]
}

#[test]
fn every_wrapping_runs() {
    for paste in [SCRIPT, RELAY].into_iter().flat_map(wrappings) {
        assert_close(
            &run(&paste, Engine::Interp, &[floats(&[1.0, -2.0])]),
            &[floats(&[-1.0, 2.0])],
            &paste,
        );
    }
}

#[test]
fn errors_point_into_the_text_as_given() {
    let misspelt = [
        SCRIPT.replace("negative(x)", "negative(oops)"),
        RELAY.replace("negative(%x)", "negative(%oops)"),
    ];
    for paste in misspelt.iter().flat_map(|program| wrappings(program)) {
        let compilation = check(&paste);
        let error = compilation
            .diagnostics()
            .first_error()
            .expect("the name is not defined");
        assert_eq!(
            compilation.source().text()[error.span().range()].trim_start_matches('%'),
            "oops",
            "{paste}"
        );
    }
}

#[test]
fn a_syntax_error_in_the_program_is_not_taken_for_prose() {
    assert_rejected(
        format!("Some prose.\n\n{}", SCRIPT.replace("y = \\", "y = = \\")),
        7,
        &[],
    );
    assert_rejected(
        format!("Some prose.\n\n{}", RELAY.replace("%0 =", "%0 = =")),
        5,
        &["expected"],
    );
}

#[test]
fn utf16_is_decoded() {
    let bytes: Vec<u8> = format!("\u{feff}{RELAY}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_close(
        &run(bytes, Engine::Interp, &[floats(&[1.0, 2.0])]),
        &[floats(&[-1.0, -2.0])],
        "UTF-16",
    );
}

fn passes_of(text: String) -> Vec<String> {
    let program = read("test.py", text.into(), &ReadOptions::default())
        .program
        .expect("there is a program");
    let name = |step: &ScriptStep| match step {
        ScriptStep::Pass(call) => call.name.rsplit('.').next().map(str::to_owned),
        ScriptStep::Schedule(_) => None,
    };
    program.steps.iter().filter_map(name).collect()
}

#[test]
fn a_harness_gives_its_passes_in_the_order_that_they_run() {
    let harness = "from tvm.relax.transform import FuseTIR
mod = relax.transform.FoldConstant()(relax.transform.LegalizeOps()(Negate))
with tvm.transform.PassContext(opt_level=3):
    mod = tvm.transform.Sequential([tvm.relax.transform.FuseOps(), FuseTIR()])(mod)
";
    let expected = ["LegalizeOps", "FoldConstant", "FuseOps", "FuseTIR"];
    assert_eq!(passes_of(format!("{SCRIPT}{harness}")), expected);
    assert_eq!(
        passes_of(format!("```\n{SCRIPT}```\nand then\n```\n{harness}```\n")),
        expected
    );
    assert_eq!(
        passes_of(format!(
            "mod = fromtext('''{RELAY}''')\nmod = relay.transform.FuseOps()(mod)\n"
        )),
        ["FuseOps"]
    );
}

#[test]
fn the_rest_of_a_harness_is_skipped_and_named() {
    let compilation = check(format!(
        "import os\n{SCRIPT}os.remove('x')\nmod = relax.transform.FuseOps()(Negate)\nraise SystemExit(1)\n"
    ));
    expect(&compilation, compilation.checked());
    assert!(
        diagnostics(&compilation).contains("lines 9, 11"),
        "{}",
        diagnostics(&compilation)
    );
}

#[test]
fn each_of_several_programs_is_offered() {
    let (absolute, broken) = (
        SCRIPT
            .replace("Negate", "Expected")
            .replace("negative", "abs"),
        RELAY.replace("%x)", "%y)"),
    );
    let paste = format!("```\n{SCRIPT}{absolute}```\n```\n{broken}{RELAY}```\n");
    let compilation = check(&paste);
    let titles: Vec<_> = compilation
        .candidates()
        .iter()
        .map(|candidate| candidate.title.as_str())
        .collect();
    assert_eq!(
        titles,
        [
            "Negate (line 2)",
            "Expected (line 9)",
            "Relay (line 18)",
            "Relay (line 23)"
        ]
    );
    for (program, expected) in [(0, -3.0), (1, 3.0), (3, -3.0)] {
        let mut options = Options::default();
        options.program = program;
        let compilation = compile_with(&paste, &options);
        let results = compilation
            .load(Engine::Interp)
            .and_then(|code| code.run(&[floats(&[3.0, 3.0])]));
        assert_close(
            &expect(&compilation, results),
            &[floats(&[expected; 2])],
            "a candidate",
        );
    }
}

#[test]
fn a_text_with_no_program_says_how_to_get_one() {
    assert_rejected(
        "import tvm\nmod = relax.frontend.mystery()\ntvm.compile(mod)\n",
        2,
        &["mystery", "print(mod.script(show_meta=True))"],
    );
    assert_rejected("It doesn't work, please help.", 1, &["no program"]);
    assert_rejected("", 1, &["no program"]);
}

#[test]
fn what_tirlab_takes_up_is_not_reported_as_skipped() {
    let text = "import math
N = math.prod([2, 2])
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((N,), 'float32')):
        return R.exp(x)
mod = relax.get_pipeline('zero')(Module)
";
    assert_eq!(tirlab_tests::diagnostics(&tirlab_tests::compile(text)), "");
}
