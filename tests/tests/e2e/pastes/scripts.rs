//! Which schedule and which passes each program of a script gets.

use tirlab::frontend::ParameterOrigin;
use tirlab::ir::tir::StmtKind;
use tirlab::pipeline::{Compilation, Engine, Options};
use tirlab_tests::{
    assert_rejected, assert_runs, check, compile_with, diagnostics, expect, ints, run,
};

use super::{SCRIPT, passes_of};

pub(super) fn module(name: &str) -> String {
    format!(
        "@I.ir_module
class {name}:
    @T.prim_func
    def main(A: T.Buffer((24,), 'int32')):
        for i in range(24):
            with T.sblock('A'):
                v = T.axis.spatial(24, i)
                A[v] = A[v] * 3
"
    )
}

pub(super) fn split(name: &str, factor: usize) -> String {
    format!(
        "sch = tir.Schedule({name})\nouter, inner = sch.split(sch.get_loops('A')[0], [None, {factor}])\n"
    )
}

pub(super) fn extents(compilation: &Compilation) -> Vec<i64> {
    let mut extents = Vec::new();
    for (_, kernel) in expect(compilation, compilation.checked()).prim_funcs() {
        kernel.body.walk(&mut |stmt| {
            if let StmtKind::For(found) = stmt.kind() {
                extents.extend(found.extent.as_int());
            }
        });
    }
    extents
}

/// The extents of the loops of each program that the text offers.
pub(super) fn loops(text: &str) -> Vec<Vec<i64>> {
    let of = |program| {
        let mut options = Options::default();
        options.program = program;
        let input = tirlab::pipeline::Input::new("test.py", text);
        extents(&tirlab::pipeline::Compiler::new().check(input, &options))
    };
    let first = check(text);
    expect(&first, first.checked());
    (0..first.candidates().len()).map(of).collect()
}

#[test]
fn each_program_has_its_own_schedule() {
    let (first, second) = (module("First"), module("Second"));
    let (two, eight) = (split("First", 2), split("Second", 8));
    assert_eq!(
        loops(&format!("{first}{two}{second}{eight}")),
        [[12, 2], [3, 8]]
    );
    assert_eq!(
        loops(&format!("{first}{second}{eight}")),
        [vec![24], vec![3, 8]]
    );
    let bare = |factor| format!("sch.split(sch.get_loops('A')[0], [None, {factor}])\n");
    assert_eq!(
        loops(&format!("{first}{}{second}{}", bare(2), bare(8))),
        [[12, 2], [3, 8]]
    );
    let printed = |factor| format!("def apply_trace(sch):\n  {}", bare(factor));
    assert_eq!(
        loops(&format!("{first}{}{second}{}", printed(2), printed(8))),
        [[12, 2], [3, 8]]
    );
    assert_eq!(
        loops(&format!("{first}{}{second}", printed(2))),
        [vec![12, 2], vec![24]]
    );
}

#[test]
fn a_scripts_first_schedule_comes_first_and_the_others_are_offered() {
    let text = format!("{}{}{}", module("M"), split("M", 2), split("M", 4));
    assert_eq!(loops(&text), [[12, 2], [6, 4]]);
    let continued = format!("{}{}{}", module("M"), split("M", 2), split("sch.mod", 4));
    assert_eq!(loops(&continued), [[3, 4, 2]]);
}

#[test]
fn a_schedule_follows_python() {
    let calls = "sch = tir.Schedule(M)
loop = sch.get_loops('A')[0]
while int(sch.get(loop).extent) > 6:
    loop, _ = sch.split(loop, [None, 2])
if False:
    sch.split(loop, [None, 3])
";
    assert_eq!(loops(&format!("{}{calls}", module("M"))), [[6, 2, 2]]);
}

#[test]
fn a_schedule_that_cannot_be_followed_to_its_end_is_refused() {
    let start = format!("{}{}", module("M"), split("M", 2));
    for rest in [
        "tune(sch)",
        "for loop in chosen: sch.unroll(loop)",
        "sch.split(outer, factors)",
        "sch.split(outer, [2, 6]",
    ] {
        assert_rejected(format!("{start}{rest}\n"), 11, &[]);
    }
}

#[test]
fn a_schedule_finds_the_kernels_that_a_pass_makes() {
    let text = format!(
        "{SCRIPT}mod = relax.transform.LegalizeOps()(Negate)
sch = tir.Schedule(mod)
sch.work_on('negative')
block, = sch.get_child_blocks(sch.get_block('root'))
sch.split(sch.get_loops(block)[0], [None, 1])
"
    );
    assert_eq!(extents(&check(text))[..2], [2, 1]);
}

#[test]
fn only_the_passes_that_the_script_applies_are_applied() {
    let cases: [(&str, &[&str]); 5] = [
        (
            "if False:\n    mod = relax.transform.FuseOps()(Negate)",
            &[],
        ),
        ("unused = relax.transform.FuseOps()", &[]),
        (
            "mod = Negate\nfor name in ['FuseOps', 'FuseTIR']:\n    mod = getattr(relax.transform, name)()(mod)",
            &["FuseOps", "FuseTIR"],
        ),
        (
            "with tvm.transform.PassContext(disabled_pass=['FuseOps']):\n    tvm.transform.Sequential([relax.transform.FuseOps(), relax.transform.FuseTIR()])(Negate)",
            &["FuseTIR"],
        ),
        (
            "@tvm.transform.module_pass(opt_level=0)\ndef mine(mod, ctx): return mod\nmine(Negate)",
            &["mine"],
        ),
    ];
    for (script, passes) in cases {
        assert_eq!(passes_of(format!("{SCRIPT}{script}\n")), passes, "{script}");
    }
    assert_rejected(
        format!("{SCRIPT}if mystery:\n    mod = relax.transform.FuseOps()(Negate)\n"),
        9,
        &["condition"],
    );
}

#[test]
fn a_pass_has_its_qualified_name_and_its_arguments() {
    let text = format!(
        "{SCRIPT}from tvm.relax import transform as t\nlevel = 1 - 1\nt.FuseOps(fuse_opt_level=level)(Negate)\n"
    );
    let reading = tirlab::frontend::read("test.py", text.into(), &Default::default());
    let [tirlab::frontend::ScriptStep::Pass(call)] = &reading.program.unwrap().steps[..] else {
        panic!("there is one pass");
    };
    assert_eq!(&*call.name, "relax.transform.FuseOps");
    assert_eq!(
        call.keywords.get("fuse_opt_level").unwrap().as_int(),
        Some(0)
    );
}

#[test]
fn a_module_that_is_changed_in_place_is_the_program() {
    let other = "@T.prim_func\ndef other(A: T.Buffer((24,), 'int32')):\n    A[0] = 7\n";
    let text = format!("{}{other}M['main'] = other\n", module("M"));
    assert_eq!(
        run(text, Engine::Interp, &[ints(&[1; 24])])[0].to_i64s()[..2],
        [7, 1]
    );
}

#[test]
fn a_tuned_program_of_the_first_release_opens() {
    let text = include_str!("../../../fixtures/tuned_v1.py");
    let compilation = check(text);
    assert_eq!(diagnostics(&compilation), "");
    let calls = text
        .lines()
        .filter(|line| line.contains("sch.split("))
        .count();
    let splits = compilation
        .stages()
        .iter()
        .filter(|stage| stage.name == "split");
    assert!(calls > 0);
    assert_eq!(splits.count(), calls);
    tirlab_tests::assert_passes_agree(text);
}

const FACTORY: &str = "
def make(n: int, scale, dtype: str, offset=1):
    assert dtype != 'int8', 'too narrow'
    @T.prim_func
    def main(A: T.Buffer((n,), dtype)):
        for i in range(n):
            A[i] = A[i] * scale + offset
    return main
";

pub(super) fn defined(text: &str, definitions: &[(&str, &str)]) -> Compilation {
    let mut options = Options::default();
    options.definitions.extend(
        definitions
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string())),
    );
    compile_with(text, &options)
}

#[test]
fn a_factory_takes_the_values_that_are_defined() {
    let compilation = defined(
        FACTORY,
        &[
            ("n", "2"),
            ("scale", "-3"),
            ("dtype", "int32"),
            ("offset", "10"),
        ],
    );
    assert_eq!(diagnostics(&compilation), "");
    let results = compilation
        .load(Engine::Interp)
        .and_then(|code| code.run(&[ints(&[1, 2])]));
    assert_eq!(expect(&compilation, results)[0].to_i64s(), [7, 4]);
    assert!(diagnostics(&defined(FACTORY, &[("dtype", "int8")])).contains("too narrow"));
    assert!(diagnostics(&defined(FACTORY, &[("scales", "2")])).contains("did you mean `scale`"));
}

#[test]
fn a_factory_with_no_values_is_symbolic_and_says_so() {
    let compilation = check(FACTORY);
    assert!(
        diagnostics(&compilation)
            .contains("`n` is symbolic, `scale` is symbolic, `dtype` is float32")
    );
    let origins: Vec<_> = compilation
        .parameters()
        .iter()
        .map(|it| it.origin)
        .collect();
    assert_eq!(
        origins[2..],
        [ParameterOrigin::Assumed, ParameterOrigin::Default]
    );
    let (floats, scale) = (
        tirlab_tests::floats,
        ints(&[2]).reshaped(Vec::new()).unwrap(),
    );
    assert_runs(
        FACTORY,
        &[floats(&[1.0, 2.0, 3.0]), scale],
        &[floats(&[3.0, 5.0, 7.0])],
    );
}

#[test]
fn a_name_that_the_text_leaves_undefined_can_be_defined() {
    let text = module("M").replace("24", "N");
    assert_eq!(
        check(&text).parameters()[0].origin,
        ParameterOrigin::Missing
    );
    assert_eq!(extents(&defined(&text, &[("N", "5")])), [5]);
}

#[test]
fn a_script_that_needs_something_else_names_it() {
    assert_rejected(
        "import tvm\nimport torch\nmod = from_fx(torch.nn.ReLU())\ntvm.compile(mod)\n",
        2,
        &["PyTorch", "torch.onnx.export"],
    );
    assert_rejected(
        "import tilelang.language as T\n@T.prim_func\ndef f():\n    pass\n",
        1,
        &["TileLang"],
    );
    assert_rejected(
        "@T.prim_func\ndef f():\n    with T.Kernel(4) as x:\n        pass\n",
        3,
        &["TileLang"],
    );
}
