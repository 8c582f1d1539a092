//! File tests: each program under `tests/filetests` has its output pinned in the `.out` file beside it, and must give
//! the same answer before and after its passes. `tests/filetests/README.md` describes the header.

mod answer;
mod case;
mod coverage;
mod orders;
mod output;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use libtest_mimic::{Arguments, Trial};

use case::Case;

fn main() -> ExitCode {
    let root = tirlab_tests::repository().join("tests/filetests");
    let files = files_under(&root);
    let (mut trials, mut cases) = (Vec::new(), Vec::new());
    for path in files
        .iter()
        .filter(|path| has_extension(path, &["py", "relay"]))
    {
        let name = path.strip_prefix(&root).unwrap().with_extension("");
        let name = name.to_string_lossy().replace('\\', "/");
        match Case::read(&name, path) {
            Ok(case) => cases.push(Arc::new(case)),
            Err(error) => trials.push(Trial::test(name, || Err(error.into()))),
        }
    }
    for case in &cases {
        let (pinned, answered) = (case.clone(), case.clone());
        trials.push(Trial::test(format!("{}::output", case.name), move || {
            output::check(&pinned)
        }));
        if !case.fails {
            let name = format!("{}::answer", case.name);
            trials.push(Trial::ignorable_test(name, move || {
                answer::check(&answered)
            }));
        }
    }
    trials.push(orders::trial(&cases));
    trials.extend(coverage::trials(&cases, &files));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|found| extensions.iter().any(|wanted| found == *wanted))
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_under(&path));
        } else {
            files.push(path);
        }
    }
    files.sort();
    files
}
