//! The manual's page of passes.

use std::fmt::Write;

use tirlab_ir::join;

use crate::{Fidelity, Pass, tvm};

const INTRODUCTION: &str = "\
# Passes

This page is generated from the definitions. `tirlab opt --list` prints the same list. Each name links to a small
program that the pass changes; the `.out` file beside it holds the result.

```sh
tirlab opt FILE --passes LegalizeOps,FuseOps                                  # tirlab's own
tirlab opt FILE --passes 'relax.transform.FuseOps(fuse_opt_level=0)'          # TVM's, with an argument
tirlab opt FILE --passes 'tirx.transform.UnrollLoop(config={\"tirx.UnrollLoop\": {\"auto_max_step\": 8}})'
```

- A qualified name, and any pass that a pasted script applies, asks for TVM 0.27's pass. The namespaces `tir`, `tirx`
  and `s_tir` stand for each other.
- In a pass list, a bare name means the pass of tirlab's pipeline that has it, and otherwise TVM's.
- Arguments are Python literals. One that the pass does not take is an error in a pass list; in a script, the pass is
  then treated as lacking. `config` stands for the settings of TVM's `PassContext`.
- A script's pass that tirlab lacks is skipped with a warning if it only optimises or lowers. Any other, such as
  `Gradient` or a pass written in Python, keeps the program from running.
- Where TVM's pass would change the answer, as when it vectorizes iterations that depend on each other, tirlab's
  keeps it. Names, the order of terms in an index, and a block's `T.reads` and `T.writes` may differ from TVM's.
";

/// Markdown that describes `pipeline` and TVM's passes.
pub fn reference(pipeline: &[Pass]) -> String {
    let mut page = INTRODUCTION.to_owned();
    page += "\n## tirlab's pipeline\n\nThese run in this order. [Lowering](lowering.md) and [performance](performance.md) say more.\n\n";
    page += "| Pass | Does | Looks for |\n|---|---|---|\n";
    for pass in pipeline {
        let _ = writeln!(
            page,
            "| {} | {} | {} |",
            link(pass),
            pass.summary(),
            pass.looks_for()
        );
    }
    page += "\n## TVM's passes\n\n| Pass | Does | Looks for | Result |\n|---|---|---|---|\n";
    for pass in tvm::passes() {
        let mut does = format!("{}.", pass.summary());
        if !pass.parameters().is_empty() {
            let _ = write!(does, " Takes `{}`.", join(pass.parameters()));
        }
        if !pass.settings().is_empty() {
            let _ = write!(does, " Follows `{}`.", pass.settings().join("`, `"));
        }
        if !pass.keeps_meaning() {
            does += " Its result is the program that runs, and may take or give other values.";
        }
        let result = match pass.fidelity() {
            Fidelity::CloseToTvm(difference) => format!("close to TVM. {difference}"),
            other => other.label().to_owned(),
        };
        let _ = writeln!(
            page,
            "| {} | {does} | {} | {result} |",
            link(pass),
            pass.looks_for()
        );
    }
    page += "\n## TVM's default pipeline\n\nThese are the passes of TVM's pipeline for a CPU that tirlab has, in TVM's order. The rest serve TVM's own runtime\nand other targets.\n\n";
    for (position, name) in tvm::default_pipeline().enumerate() {
        let _ = writeln!(page, "{}. `{name}`", position + 1);
    }
    page
}

fn link(pass: &Pass) -> String {
    let file = pass.example_file();
    format!("[{}](../tests/filetests/passes/{file})", pass.name())
}
