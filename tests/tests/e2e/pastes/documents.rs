//! Notebooks, chapters, and text that copying has marked or damaged.

use serde_json::json;
use tirlab::frontend::notebook_script;
use tirlab_tests::{assert_rejected, check};

use super::prefixed;
use super::scripts::{loops, module, split};

#[test]
fn a_schedule_may_spread_over_any_number_of_fences() {
    let parts = [
        &module("M"),
        "Segmentation fault (core dumped)\n",
        &split("M", 6),
        ">>> sch.split(inner, [None, 2])\n",
    ];
    let text: String = parts
        .iter()
        .map(|part| format!("Then:\n```\n{part}```\n"))
        .collect();
    assert_eq!(loops(&text), [[4, 3, 2]]);
}

#[test]
fn every_one_of_many_fences_is_offered() {
    let text = format!("```\n{}```\n", module("M")).repeat(40);
    assert_eq!(check(text).candidates().len(), 40);
}

#[test]
fn a_notebook_is_one_script_whose_last_schedule_comes_first() {
    let code = |source: &str| json!({"cell_type": "code", "source": Vec::from_iter(source.split_inclusive('\n')), "outputs": []});
    let printed = module("Module").replace("24", "7");
    let html = format!(
        "<style>p {{}}</style><pre><b>{}</b></pre>",
        printed.replace('7', "9").replace('\'', "&#39;")
    );
    let outputs =
        json!([{"text": printed}, {"data": {"text/plain": ["<HTML>"], "text/html": html}}]);
    let cells = json!([
        {"cell_type": "markdown", "source": "# Tiles\n```python\nsch.split(i, [None, 5])\n```"},
        code("!pip install \\\n  tvm\n%matplotlib inline\nif False:\n    !nvidia-smi"),
        code(&module("M")),
        code(&split("M", 2)),
        code("%%bash\nM=3"),
        code(&format!("%%time\n{}", split("M", 6))),
        code("%time sch.split(inner, [None, 2])"),
        {"cell_type": "code", "source": "sch.mod.show()", "outputs": outputs},
    ]);
    let notebook = json!({"cells": cells, "nbformat": 4}).to_string();
    let expected = [vec![4, 3, 2], vec![12, 2], vec![7], vec![9]];
    assert_eq!(loops(&notebook), expected);
    assert_eq!(loops(&notebook_script(&notebook).unwrap()), expected);
}

#[test]
fn marks_from_copying_are_taken_off() {
    let program = format!("{}{}", module("M"), split("M", 6));
    let numbered = |separator: &str| -> String {
        let lines = program.lines().zip(7..);
        lines
            .map(|(line, number)| format!("{number:>3}{separator}{line}\n"))
            .collect()
    };
    let coloured = program
        .replace("int32", "\u{1b}[38;5;124mint32\u{1b}[39m")
        .replace("class", "\u{1b}[1mclass\u{1b}[0m");
    let copies = [
        coloured.replace('\u{1b}', ""),
        coloured,
        program
            .replace('\'', "&#39;")
            .replace("    ", "&nbsp;&nbsp;&nbsp;&nbsp;"),
        format!(
            "    def test():\n>       check()\n{}\ntest.py:3: ValueError\n",
            prefixed("E       ", &program)
        ),
        prefixed("2025-01-31T08:15:00.1234567Z ", &program),
        prefixed("[2025-01-31 08:15:00,123] ", &program),
        numbered("\t"),
        numbered(" | "),
        format!(
            "In [1]: {}Out[1]: 3\n",
            &prefixed("   ...: ", &program)[8..]
        ),
        format!(
            "--- a/k.py\n+++ b/k.py\n@@ -1 +1,10 @@\n{}",
            prefixed("+", &program).replace("+    @T", "-    gone\n     @T")
        ),
    ];
    for copy in copies {
        assert_eq!(loops(&copy), [[4, 6]], "{copy}");
    }
}

const HEAD: &str = "@T.prim_func\ndef main(B: T.Buffer((4,), 'int32')):\n    for i in range(4):\n        B[i] = B[i] + 1\n";

#[test]
fn a_line_inside_a_kernel_does_not_cut_it_short() {
    for stray in [
        "[10:41:07] worker 3 finished",
        "done",
        "INFO: done",
        "\nWarning: slow\n  at foo.cc:3\n",
    ] {
        let line = 5 + usize::from(stray.starts_with('\n'));
        assert_rejected(
            format!("{HEAD}{stray}\n    B[0] = 9\n"),
            line,
            &["interrupts"],
        );
    }
}

#[test]
fn a_wrapped_line_does_not_cut_a_kernel_short() {
    for rest in ["* 10", "+ 10", "- B[0]", "0", "% 3", "if i else 0", "// 2"] {
        assert_rejected(format!("{HEAD}{rest}\n"), 5, &["wrapped"]);
    }
}

#[test]
fn prose_after_a_kernel_is_still_prose() {
    let traceback = "Traceback (most recent call last):\n  File \"a.py\", line 3\n    B[i] = T.exp(x)\nValueError: no";
    for rest in [
        "Thanks!",
        "- it's wrong on my machine",
        traceback,
        "\nI build it so:\n\n    lib = tvm.build(main)",
    ] {
        assert_eq!(loops(&format!("{HEAD}{rest}\n")), [[4]], "{rest}");
    }
}
