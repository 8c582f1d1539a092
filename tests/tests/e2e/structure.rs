//! The code keeps the shape that `docs/architecture.md` describes.

use std::path::{Path, PathBuf};

use tirlab_tests::repository;

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| {
        if path.is_dir() {
            rust_files(&path)
        } else {
            vec![path]
        }
    });
    files
        .filter(|path| path.extension().is_some_and(|extension| extension == "rs"))
        .collect()
}

/// The folders of the page's second table, in order.
fn folders() -> Vec<String> {
    let page = std::fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let names = page
        .lines()
        .filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0));
    names
        .filter(|name| !name.contains('/'))
        .map(str::to_owned)
        .collect()
}

/// The code of a file, without comments and without its tests.
fn code(path: &Path) -> String {
    let text = std::fs::read_to_string(path).unwrap();
    let is_test = path.ends_with("tests.rs");
    let lines = text
        .lines()
        .take_while(|line| !is_test && *line != "mod tests {");
    lines
        .filter(|line| !line.trim_start().starts_with("//"))
        .collect::<Vec<_>>()
        .join("\n")
}

#[test]
fn folders_import_one_way_and_only_two_touch_the_outside() {
    let (source, folders) = (repository().join("compiler/src"), folders());
    let on_disk = std::fs::read_dir(&source)
        .unwrap()
        .filter(|entry| entry.as_ref().unwrap().path().is_dir())
        .count();
    assert_eq!(folders.len(), on_disk, "the page must list every folder");
    for (position, folder) in folders.iter().enumerate() {
        let later = folders[position + 1..]
            .iter()
            .map(|later| format!("crate::{later}:"));
        let outside = [
            "std::fs",
            "std::thread",
            "std::process",
            "std::env",
            "Instant",
            "unsafe {",
        ]
        .map(str::to_owned);
        let forbidden: Vec<String> = later
            .chain(
                outside
                    .into_iter()
                    .filter(|_| folder != "runtime" && folder != "cli"),
            )
            .collect();
        for path in rust_files(&source.join(folder)) {
            let code = code(&path);
            assert_eq!(
                forbidden.iter().find(|word| code.contains(*word)),
                None,
                "in {}",
                path.display()
            );
        }
    }
}
