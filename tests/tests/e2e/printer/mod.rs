//! The printer: what it prints reads back, means the same and prints the same again.

mod compact;
mod random;

use tirlab::ir::print::{Era, PrintOptions, script};
use tirlab::ir::{DType, Module};
use tirlab::pipeline::Engine;
use tirlab_tests::{assert_close, check, compile, expect, floats, run, tensor};

fn print(module: &Module, era: Era) -> String {
    let mut options = PrintOptions::default();
    (options.era, options.constants) = (era, true);
    script(module, &options).text
}

#[track_caller]
fn reprint(program: &str, era: Era) -> String {
    let compilation = check(program);
    print(expect(&compilation, compilation.checked()), era)
}

/// Asserts that in both eras the print is a fixed point, and computes what the program does.
#[track_caller]
fn assert_reads_back(program: &str) {
    let compilation = check(program);
    let inputs = expect(&compilation, compilation.seeded_inputs());
    let expected = run(program, Engine::Interp, &inputs);
    for era in [Era::Current, Era::Classic] {
        let printed = reprint(program, era);
        assert_eq!(reprint(&printed, era), printed);
        assert_eq!(
            run(&printed, Engine::Interp, &inputs),
            expected,
            "{printed}"
        );
    }
}

const NETWORK: &str = r#"
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n", 3), "float32"), flag: R.Tensor((), "bool")):
        with R.dataflow():
            w = R.const([[1, 2, 3], [4, 5, 6], [7, 8, 0.1]], "float32")
            y = R.nn.softmax(R.matmul(x, w))
            R.output(y)
        if flag:
            z = R.concat((y, x))
        else:
            z = R.concat((x, R.exp(y)))
        return (z, y)
"#;

#[test]
fn a_graph_reads_back() {
    assert_reads_back(NETWORK);
}

#[test]
fn statements_read_back() {
    assert_reads_back(
        r#"
@T.prim_func(s_tir=True)
def main(a: T.handle, B: T.Buffer((8,), "float32")):
    n = T.int64()
    A = T.match_buffer(a, (n, 8), "float32")
    C = T.sblock_alloc_buffer((8,), "float32", scope="local")
    for j, i in T.grid(8, n):
        with T.sblock("sum"):
            vj, vi = T.axis.remap("SR", [j, i])
            T.reads(A[vi, vj])
            T.writes(C[vj])
            with T.init():
                C[vj] = T.float32(0)
            C[vj] = C[vj] + A[vi, vj]
    for half in T.unroll(1, 3):
        with T.sblock("copy"):
            v = T.axis.spatial((1, 3), half)
            Part = T.match_buffer(C[v * 4 - 4 : v * 4], (4,), "float32", offset_factor=1)
            first: T.let[T.int32] = v * 4 - 4
            assert first >= 0, "a \"quoted\" message"
            if first == 0:
                B[T.Ramp(first, 1, 4)] = Part[T.Ramp(0, 1, 4)]
            elif first == 4:
                B[first] = T.round(Part[0] * T.float32(0) + T.float32(2.5))
"#,
    );
}

#[test]
fn every_stage_reads_back() {
    let compilation = compile(NETWORK);
    let inputs = expect(&compilation, compilation.seeded_inputs());
    let expected = run(NETWORK, Engine::Interp, &inputs);
    for stage in compilation.stages().iter().filter(|stage| stage.changed) {
        let printed = print(&stage.module, Era::Current);
        assert_close(
            &run(&printed, Engine::Interp, &inputs),
            &expected,
            &format!("{}:\n{printed}", stage.name),
        );
    }
}

#[test]
fn floats_keep_every_bit() {
    let values = [
        0.1,
        -0.0,
        f32::MIN_POSITIVE,
        1e-45,
        f32::MAX,
        7.038531e-26,
        f32::NEG_INFINITY,
    ];
    for value in values {
        let literal = format!("float(\"{:e}\")", f64::from(value));
        let program =
            format!("@R.function\ndef main():\n    return R.const([{literal}], \"float32\")\n");
        assert_eq!(
            run(reprint(&program, Era::Current), Engine::Interp, &[]),
            [floats(&[value])]
        );
    }
}

#[test]
fn names_become_distinct_identifiers() {
    let program =
        "def @main(%in.1: int32, %in_1: int32, %lambda: int32, %R: int32) { @class(%in.1 - %in_1) * %lambda - %R }
        def @class(%cls: int32) { negative(%cls) }";
    let [a, b, c, d, result] = [7, 2, 3, 1, -16].map(|value| tensor(DType::I32, &[], &[value]));
    assert_eq!(
        run(
            reprint(program, Era::Current),
            Engine::Interp,
            &[a, b, c, d]
        ),
        [result]
    );
}

#[test]
fn the_classic_era_has_no_newer_spelling() {
    let printed = print(
        &expect(
            &compile(NETWORK),
            compile(NETWORK).stage("LegalizeOps").cloned(),
        )
        .module,
        Era::Classic,
    );
    for newer in ["sblock", "s_tir", "tirx", "out_ty", "GenericConst"] {
        assert!(!printed.contains(newer), "{newer} is in\n{printed}");
    }
}

#[test]
fn lines_know_where_they_came_from() {
    let compilation = compile(NETWORK);
    let printed = script(
        &expect(&compilation, compilation.stage("LegalizeOps")).module,
        &PrintOptions::default(),
    );
    let source_of = |needle: &str| {
        let (_, span) = printed
            .origins
            .iter()
            .find(|(range, _)| printed.text[range.clone()].contains(needle))
            .expect(needle);
        &NETWORK[span.range()]
    };
    assert!(source_of("cls.matmul").contains("R.matmul(x, w)"));
    assert!(source_of("T.max(").contains("R.nn.softmax"));
    assert!(
        printed.nodes.iter().any(
            |(range, var)| &**var.name() == "y" && printed.text[range.clone()].starts_with("y")
        )
    );
    assert!(
        printed
            .functions
            .iter()
            .all(|(range, name)| printed.text[range.clone()].contains(&format!("def {name}(")))
    );
}

#[test]
fn a_graph_function_has_no_symbol_but_its_name() {
    let program = "@R.function\ndef f(x: R.Tensor((2,), \"int32\")):\n    R.func_attr({\"global_symbol\": \"g\"})\n    return x\n";
    let printed = reprint(program, Era::Current);
    assert!(
        printed.contains("def f(") && !printed.contains("global_symbol"),
        "{printed}"
    );
}
