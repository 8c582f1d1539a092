//! "Passed" means that a wrong stage would have been caught, and a sound one is never blamed.

use tirlab::pipeline::{Compiler, Options};
use tirlab::triage::{Checker, Conclusion, Dump, Outcome, Verdicts};

use super::{SOUND, WRONG, dump, kernel, outcomes};
use crate::sandbox::Sandbox;

/// The stages are called `0`, `1` and so on.
fn check<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> Verdicts {
    let stages = texts.into_iter().enumerate();
    check_named(stages.map(|(number, text)| (number.to_string(), text.as_ref().to_owned())))
}

fn check_named(stages: impl IntoIterator<Item = (String, String)>) -> Verdicts {
    let (compiler, dump) = (Compiler::new(), Dump::from_stages(stages).unwrap());
    let checker = Checker::new(&compiler);
    checker.check_dump(&dump, &Options::default()).unwrap()
}

/// The first bad stage and the function at fault.
#[track_caller]
fn blamed(verdicts: &Verdicts) -> (&str, &str) {
    let Some((stage, fault)) = verdicts.first_bad() else {
        panic!("no stage is blamed: {verdicts:?}");
    };
    (stage, fault.function.as_deref().unwrap())
}

#[track_caller]
fn assert_all_agree(verdicts: &Verdicts) {
    assert_eq!(verdicts.conclusion, Conclusion::Agree, "{verdicts:?}");
    assert_eq!(
        verdicts.compared(),
        verdicts.stages.len() - 1,
        "{verdicts:?}"
    );
}

fn graph(shape: &str, result: &str) -> String {
    format!("@R.function\ndef main(x: R.Tensor({shape}, \"float32\")):\n    return {result}\n")
}

/// Kernels that each compute a formula of `A[i]` over `size` elements. With `main`, a graph chains them.
fn module(size: &str, kernels: &[(&str, &str)], main: bool) -> String {
    let mut text = "n = TypeVar(\"n\")\n@I.ir_module\nclass Module:\n".to_owned();
    let mut calls = String::new();
    for (name, formula) in kernels {
        let buffer = format!("T.Buffer(({size},), \"float32\")");
        text += &format!(
            "    @T.prim_func\n    def {name}(A: {buffer}, B: {buffer}):\n        for i in range({size}):\n            B[i] = {formula}\n\n"
        );
        calls += &format!(
            "        x = R.call_tir(Module.{name}, (x,), out_ty=R.Tensor(({size},), \"float32\"))\n"
        );
    }
    if main {
        text += &format!(
            "    @R.function\n    def main(x: R.Tensor(({size},), \"float32\")):\n{calls}        return x\n"
        );
    }
    text
}

#[test]
fn small_results_are_held_to_their_own_size() {
    let tiny = "R.multiply(x, R.const(1e-9, \"float32\"))";
    let verdicts = check([graph("(64,)", tiny), graph("(64,)", "R.zeros_like(x)")]);
    assert_eq!(blamed(&verdicts), ("1", "main"));
}

#[test]
fn a_mask_does_not_widen_the_tolerance() {
    let masked = |value| format!("T.Select(i % 16 == 0, {value}, T.float32(-1e9))");
    let stages = [masked("A[i]"), masked("A[i] * T.float32(1.1)")];
    let verdicts = check(stages.map(|formula| module("64", &[("mask", &formula)], true)));
    assert_eq!(blamed(&verdicts), ("1", "mask"));
}

#[test]
fn rounding_in_a_sum_that_cancels_is_no_fault() {
    let centred = "R.subtract(x, R.mean(x))";
    let sums = [centred, &format!("R.flip({centred}, axis=0)")].map(|x| format!("R.sum({x})"));
    assert_all_agree(&check(sums.map(|sum| graph("(300,)", &sum))));
}

#[test]
fn other_inputs_are_tried_until_the_results_are_finite() {
    let of = |op| graph("(8,)", &format!("R.{op}(R.sum(R.acosh(x)), R.sum(x))"));
    let verdicts = check([of("add"), of("subtract")]);
    assert_eq!(blamed(&verdicts), ("1", "main"));
    let inputs = verdicts.first_bad().unwrap().1.inputs.as_deref();
    assert_eq!(inputs, Some("inputs above 1"));
}

#[test]
fn results_that_prove_nothing_give_no_verdict() {
    for (result, word) in [
        ("R.sqrt(R.negative(R.exp(x)))", "NaN"),
        ("R.subtract(x, x)", "constant"),
    ] {
        let stages = [result, &format!("R.abs({result})")].map(|result| graph("(8,)", result));
        let sandbox = Sandbox::new()
            .with("d/000_A.py", &stages[0])
            .with("d/001_B.py", &stages[1]);
        let report = sandbox
            .tirlab(&["bisect", "d", "--json"])
            .exits_with(1)
            .json();
        assert!(report["first_bad"].is_null() && report["compared"] == 0);
        assert!(
            report["summary"].as_str().unwrap().contains(word),
            "{report}"
        );
    }
}

#[test]
fn symbolic_kernels_are_compared_at_several_sizes_once_the_graph_is_gone() {
    let stage = |formula, main| module("n", &[("first", formula), ("last", "T.exp(A[i])")], main);
    let extra = module("3", &[("shape_func", "A[i]")], false);
    let extra = extra.split_once("Module:\n").unwrap().1;
    let sound = [
        stage("A[i] * T.float32(2)", true),
        stage("A[i] + A[i]", false) + extra,
    ];
    assert_all_agree(&check(&sound));
    // Right as long as the size is a multiple of 4.
    let wrong = stage("A[T.min(i, n // 4 * 4 - 1)] * T.float32(2)", false);
    let verdicts = check([&sound[0], &sound[1], &wrong]);
    assert_eq!(blamed(&verdicts), ("2", "first"));
    let diff = verdicts.diff.unwrap();
    assert!(
        diff.contains("+            B[i] = A[T.min") && !diff.contains("shape_func"),
        "{diff}"
    );
}

#[test]
fn a_kernel_is_named_though_the_graph_has_changed_around_it() {
    let legalized = module(
        "6",
        &[("square", "A[i] + A[i]"), ("tanh", "T.tanh(A[i])")],
        true,
    );
    let verdicts = check([graph("(6,)", "R.tanh(R.multiply(x, x))"), legalized]);
    assert_eq!(blamed(&verdicts), ("1", "square"));
}

#[test]
fn a_wrong_kernel_is_found_though_a_later_one_hides_it() {
    let stage = |formula| module("6", &[("first", formula), ("last", "T.abs(A[i])")], true);
    assert_eq!(
        blamed(&check([stage("A[i]"), stage("-A[i]")])),
        ("1", "first")
    );
}

#[test]
fn a_kernel_too_long_to_interpret_runs_as_compiled_code() {
    let stage = |term: &str| {
        format!(
            r#"@T.prim_func
def main(A: T.Buffer((64, 64), "int32"), B: T.Buffer((64, 64), "int32")):
    for i, j, k, l in T.grid(64, 64, 64, 512):
        B[i, j] = B[i, j] + {term}
"#
        )
    };
    let verdicts = check(["A[i, k] * l", "l * A[i, k]", "A[k, i] * l"].map(stage));
    assert!(matches!(verdicts.stages[1].outcome, Outcome::Passed));
    assert_eq!(blamed(&verdicts), ("2", "main"));
}

#[test]
fn a_long_kernel_with_blocks_runs_as_compiled_code_too() {
    let stage = |term: &str| {
        format!(
            r#"@T.prim_func
def main(A: T.Buffer((64, 64), "int32"), B: T.Buffer((64, 64), "int32")):
    for i, j, k, l in T.grid(64, 64, 64, 512):
        with T.sblock("B"):
            vi, vj, vk, vl = T.axis.remap("SSRR", [i, j, k, l])
            with T.init():
                B[vi, vj] = 0
            B[vi, vj] = B[vi, vj] + {term}
"#
        )
    };
    let verdicts = check(["A[vi, vk] * vl", "A[vk, vi] * vl"].map(stage));
    assert_eq!(blamed(&verdicts), ("1", "main"));
}

#[test]
fn a_dropped_initial_value_shows_in_compiled_code() {
    let stage = |init: &str| {
        format!(
            r#"@T.prim_func
def main(A: T.Buffer((64, 2048), "float32"), B: T.Buffer((64,), "float32")):
    total = T.alloc_buffer((64,), "float32")
    for i in range(64):
        {init}
        for k in range(2048):
            total[i] = total[i] + A[i, k]
        B[i] = total[i]
"#
        )
    };
    let verdicts = check(["total[i] = T.float32(0)", "T.evaluate(0)"].map(stage));
    assert_eq!(blamed(&verdicts), ("1", "main"));
}

#[test]
fn an_unreadable_stage_leaves_a_range_of_suspects() {
    let sandbox = dump(&[SOUND, "B[i] = = 1", WRONG]);
    let report = sandbox
        .tirlab(&["bisect", "dump", "--json"])
        .exits_with(1)
        .json();
    assert!(report["first_bad"].is_null());
    assert_eq!(
        report["suspects"],
        serde_json::json!(["001_Pass1", "002_Pass2"])
    );
    let text = sandbox.tirlab(&["bisect", "dump"]).exits_with(1).stdout;
    assert!(text.contains("from `001_Pass1` to `002_Pass2`"), "{text}");
}

#[test]
fn there_is_no_verdict_unless_a_change_was_compared() {
    for bodies in [&[SOUND][..], &[SOUND, SOUND, "B[i] = = 1"]] {
        let text = dump(bodies)
            .tirlab(&["bisect", "dump"])
            .exits_with(1)
            .stdout;
        assert!(text.contains("No verdict"), "{text}");
    }
    let text = dump(&[SOUND, SOUND])
        .tirlab(&["bisect", "dump"])
        .exits_with(0)
        .stdout;
    assert!(text.contains("1 of 2 stages were compared"), "{text}");
}

#[test]
fn a_new_layout_of_the_entrys_parameter_is_not_blamed() {
    for columns in [4, 6] {
        let script = format!(
            r#"@T.prim_func(s_tir=True)
def main(A: T.Buffer((4, {columns}), "float32"), B: T.Buffer((4, {columns}), "float32")):
    for i, j in T.grid(4, {columns}):
        with T.sblock("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] * T.float32(2)
sch = s_tir.Schedule(main)
sch.transform_layout(sch.get_sblock("B"), ("read", 0), lambda i, j: (j, i))
"#
        );
        let sandbox = Sandbox::new().with("k.py", script);
        let text = sandbox.tirlab(&["bisect", "k.py"]).exits_with(0).stdout;
        assert!(text.contains("changes how `A` is passed"), "{text}");
    }
}

#[test]
fn a_program_that_is_compiled_on_the_way_has_its_own_reference() {
    let side = |formula| module("4", &[("tir_function", formula)], false);
    let packed = "T.func_attr({\"calling_conv\": 1})";
    let [before, after] = ["R.add(x, x)", "R.multiply(x, x)"].map(|result| graph("(4,)", result));
    let sandbox = [
        &before,
        &side("A[i] + A[i]"),
        &side("A[i] * T.float32(2)"),
        packed,
        &after,
    ]
    .iter()
    .enumerate()
    .fold(Sandbox::new(), |sandbox, (number, text)| {
        sandbox.with(&format!("d/{number}_P.py"), text)
    });
    let report = sandbox
        .tirlab(&["bisect", "d", "--json"])
        .exits_with(1)
        .json();
    assert_eq!(
        outcomes(&report),
        ["reference", "reference", "passed", "skipped", "failed"]
    );
    assert_eq!(report["first_bad"], "4_P");
}

#[test]
fn calls_of_the_virtual_machine_run() {
    let lowered = |extent: &str| {
        format!(
            r#"n = TypeVar("n")
@R.function
def main(x: R.Tensor((n, 4), "float32")):
    R.func_attr({{"relax.force_pure": True}})
    heap = R.call_builtin_with_ctx("vm.builtin.alloc_shape_heap", (1,), ty_args=(R.Tensor(dtype="int64", ndim=1),))
    R.call_packed("vm.builtin.match_shape", x, heap, 2, 1, 0, 0, 4, R.str("x"), ty_args=(R.Tuple,))
    shape = R.call_packed("vm.builtin.make_shape", heap, 2, 0, 4, {extent}, ty_args=(R.Shape(ndim=2),))
    return R.call_packed("vm.builtin.reshape", x, shape, ty_args=(R.Tensor(dtype="float32", ndim=2),))
"#
        )
    };
    let first = format!(
        "n = TypeVar(\"n\")\n{}",
        graph("(n, 4)", "R.reshape(x, (4, n))")
    );
    let verdicts = check([first, lowered("1, 0"), lowered("0, 8")]);
    assert!(
        matches!(verdicts.stages[1].outcome, Outcome::Passed),
        "{verdicts:?}"
    );
    assert_eq!(blamed(&verdicts), ("2", "main"));
}

#[test]
fn a_pass_may_not_resize_a_parameter() {
    let resized = kernel(SOUND).replacen("(4,)", "(5,)", 1);
    let stages = [("Input", kernel(SOUND)), ("Simplify", resized)];
    let verdicts = check_named(stages.map(|(name, text)| (name.to_owned(), text)));
    assert_eq!(blamed(&verdicts), ("Simplify", "main"));
}

#[test]
fn a_reports_link_shows_the_fault_in_the_kernel_alone() {
    let stage = |formula, main| module("6", &[("first", formula), ("last", "T.exp(A[i])")], main);
    let sandbox = Sandbox::new()
        .with("d/000_A.py", stage("A[i] + A[i]", true))
        .with("d/001_B.py", stage("A[i] + A[i]", false))
        .with("d/002_C.py", stage("A[i] * A[i]", false));
    sandbox
        .tirlab(&["bisect", "d", "--report", "r.md"])
        .exits_with(1);
    let report = String::from_utf8(sandbox.read("r.md")).unwrap();
    assert!(
        report.contains("def first") && !report.contains("def last"),
        "{report}"
    );
    let link = report.split_once("](<").unwrap().1.trim();
    let again = sandbox
        .tirlab(&["bisect", link, "--json"])
        .exits_with(1)
        .json();
    assert_eq!(
        (&again["first_bad"], &again["function"]),
        (&"002_C".into(), &"first".into())
    );
}

#[test]
fn a_gap_stays_a_suspect_while_another_program_is_compiled() {
    let side = |formula| module("4", &[("tir_function", formula)], false);
    let [before, after] = ["R.add(x, x)", "R.multiply(x, x)"].map(|result| graph("(4,)", result));
    let verdicts = check([
        &before,
        &graph("(4,)", "= 1"),
        &side("A[i] + A[i]"),
        &side("A[i] * T.float32(2)"),
        "T.func_attr({\"calling_conv\": 1})",
        &after,
    ]);
    let suspects = ["1", "5"].map(str::to_owned).to_vec();
    assert_eq!(verdicts.conclusion, Conclusion::Suspects(suspects));
}

#[test]
fn the_summary_names_the_stages_whose_faults_would_go_unseen() {
    let doubled = "R.multiply(x, R.const(2, \"float32\"))";
    let stages = ["R.add(x, x)", "= 1", doubled, "= 2"].map(|result| graph("(4,)", result));
    let verdicts = check(stages);
    assert_eq!(verdicts.unchecked, ["3"]);
    assert!(
        verdicts
            .summary()
            .contains("A fault in `3` would go unseen")
    );
}

#[test]
fn a_later_stage_tells_the_types_of_omitted_constants() {
    let first = r#"n = TypeVar("n")
@R.function
def main(x: R.Tensor((n, 3), "float32")):
    y: R.Tensor((n, 3), "float32") = R.add(x, metadata["ir.GenericConst"][0])
    return y
"#;
    let legalized = |operator: &str| {
        format!(
            r#"n = TypeVar("n")
@I.ir_module
class Module:
    @T.prim_func
    def add(A: T.Buffer((n, 3), "float32"), B: T.Buffer((3,), "float32"), C: T.Buffer((n, 3), "float32")):
        for i, j in T.grid(n, 3):
            C[i, j] = A[i, j] {operator} B[j]

    @R.function
    def main(x: R.Tensor((n, 3), "float32")):
        y = R.call_tir(Module.add, (x, metadata["ir.GenericConst"][0]), out_ty=R.Tensor((n, 3), "float32"))
        return y
"#
        )
    };
    assert_all_agree(&check([first, &legalized("+")]));
    assert_eq!(blamed(&check([first, &legalized("-")])), ("1", "add"));
}

#[test]
fn a_kernel_that_confuses_two_omitted_constants_is_blamed() {
    let stage = |formula: &str| {
        format!(
            r#"@I.ir_module
class Module:
    @T.prim_func
    def affine(A: T.Buffer((3,), "float32"), G: T.Buffer((3,), "float32"), B: T.Buffer((3,), "float32"), C: T.Buffer((3,), "float32")):
        for i in range(3):
            C[i] = {formula}

    @R.function
    def main(x: R.Tensor((3,), "float32")):
        y = R.call_tir(Module.affine, (x, metadata["ir.GenericConst"][0], metadata["ir.GenericConst"][1]), out_ty=R.Tensor((3,), "float32"))
        return y
"#
        )
    };
    let formulas = [
        "A[i] * G[i] + B[i]",
        "B[i] + G[i] * A[i]",
        "A[i] * B[i] + G[i]",
    ];
    assert_eq!(blamed(&check(formulas.map(stage))), ("2", "affine"));
}

#[test]
fn a_kernel_that_sorts_with_tvms_library_is_compared() {
    let stage = |call: &str, settings: &str, dtype: &str| {
        let array = |name: &str, dtype: &str| {
            format!(
                "T.tvm_stack_make_array({name}.data, T.tvm_stack_make_shape(9), 0, 1, T.{dtype}(0), 0)"
            )
        };
        let (data, result) = (array("A", "float32"), array("B", dtype));
        format!(
            r#"@I.ir_module
class Module:
    @T.prim_func
    def order(A: T.Buffer((9,), "float32"), B: T.Buffer((9,), "{dtype}")):
        T.call_packed("tvm.contrib.sort.{call}", {data}, {result}, {settings})

    @R.function
    def main(x: R.Tensor((9,), "float32")):
        return R.call_tir(Module.order, (x,), out_ty=R.Tensor((9,), "{dtype}"))
"#
        )
    };
    for (operator, call, settings, dtype) in [
        ("R.sort(x)", "sort", "-1", "float32"),
        ("R.argsort(x, dtype='int64')", "argsort", "0", "int64"),
        (
            "R.topk(x, k=9, ret_type='values', largest=False)",
            "topk",
            "9, -1, 'values'",
            "float32",
        ),
    ] {
        let [ascending, descending] = ["True", "False"]
            .map(|flag| stage(call, &format!("{settings}, T.bool({flag})"), dtype));
        let verdicts = check([graph("(9,)", operator), ascending, descending]);
        assert_eq!(blamed(&verdicts), ("2", "order"));
    }
}

#[test]
fn operators_that_tvm_leaves_to_its_runtime_are_compared() {
    let unique = |is_sorted: &str| {
        let flags = format!("{is_sorted}, False, False, False");
        let result = "ty_args=(R.Tensor(dtype='float32', ndim=1),)";
        graph(
            "(9,)",
            &format!("R.call_pure_packed('relax.run.unique', x, {flags}, {result})"),
        )
    };
    let verdicts = check([
        graph("(9,)", "R.unique(x)"),
        unique("True"),
        unique("False"),
    ]);
    assert_eq!(verdicts.first_bad().unwrap().0, "2");
}

#[test]
fn a_result_that_is_partly_written_may_become_short_enough_to_interpret() {
    let stage = |repeats: usize| {
        format!(
            r#"@I.ir_module
class Module:
    @T.prim_func
    def half(A: T.Buffer((8,), "float32"), B: T.Buffer((16,), "float32")):
        for again, i in T.grid({repeats}, 8):
            B[i] = A[i]

    @R.function
    def main(x: R.Tensor((8,), "float32")):
        y = R.call_tir(Module.half, (x,), out_ty=R.Tensor((16,), "float32"))
        return R.strided_slice(y, axes=[0], begin=[0], end=[8])
"#
        )
    };
    assert_all_agree(&check([100_000, 1, 100_000].map(stage)));
}

#[test]
fn a_kernel_that_only_gets_uniform_values_is_also_tried_alone() {
    let stage = |formula| {
        let kernels = module("6", &[("copy", formula)], false);
        let main = r#"    @R.function
    def main(x: R.Tensor((6,), "float32")):
        y = R.call_tir(Module.copy, (R.ones((6,), "float32"),), out_ty=R.Tensor((6,), "float32"))
        return R.add(x, y)
"#;
        kernels + main
    };
    let verdicts = check(["A[i]", "A[i // 2]"].map(stage));
    assert_eq!(blamed(&verdicts), ("1", "copy"));
}

/// The module with one more binding in its graph.
fn with_new_graph(module: String) -> String {
    module.replace("        return x\n", "        y = x\n        return y\n")
}

#[test]
fn a_kernel_that_leaves_its_result_unwritten_is_named_though_the_graph_has_changed() {
    let sound = module("6", &[("copy", "A[i]")], true);
    let short = with_new_graph(sound.replace("range(6)", "range(5)"));
    assert_eq!(blamed(&check([sound, short])), ("1", "copy"));
}

#[test]
fn a_stage_is_not_blamed_for_undoing_a_change_that_kept_the_results() {
    let stage = |formula| module("6", &[("first", formula), ("last", "T.abs(A[i])")], true);
    let [negated, restored] = ["-A[i]", "A[i]"].map(stage).map(with_new_graph);
    assert_all_agree(&check([&stage("A[i]"), &negated, &restored]));
    let wrong = with_new_graph(stage("A[i] + A[i]"));
    assert_eq!(
        blamed(&check([stage("A[i]"), negated, wrong])),
        ("2", "first")
    );
}

#[test]
fn the_kernels_of_a_stage_with_new_constants_are_still_compared() {
    let stage = |formula| module("6", &[("first", formula)], true);
    let constant = "c: R.Tensor((6,), \"float32\") = metadata[\"ir.GenericConst\"][0]";
    let ending = format!("{constant}\n        return R.add(x, c)");
    let folded = |formula| stage(formula).replace("return x", &ending);
    let verdicts = check([stage("A[i]"), folded("A[i]")]);
    assert_eq!(verdicts.unchecked, ["1"]);
    assert_eq!(
        blamed(&check([stage("A[i]"), folded("-A[i]")])),
        ("1", "first")
    );
}
