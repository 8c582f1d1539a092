//! The code keeps the shape that `docs/architecture.md` describes.

use std::path::{Path, PathBuf};

use tirlab_tests::repository;

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn rust_files(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        entries(path)
            .iter()
            .flat_map(|entry| rust_files(entry))
            .collect()
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        vec![path.to_owned()]
    } else {
        Vec::new()
    }
}

/// The crates and folders of the page's second table, in order.
fn layers() -> Vec<String> {
    let page = std::fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let names = page
        .lines()
        .filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0));
    names
        .filter(|name| !name.contains('/'))
        .map(str::to_owned)
        .collect()
}

/// Each internal crate, and each folder of `tirlab` itself.
fn layer_folders() -> Vec<PathBuf> {
    let mut folders = entries(&repository().join("compiler/crates"));
    folders.extend(entries(&repository().join("compiler/src")));
    folders.retain(|folder| folder.is_dir());
    folders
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

fn assert_never_says(folder: &Path, forbidden: &[String]) {
    for path in rust_files(folder) {
        let code = code(&path);
        let said = forbidden.iter().find(|word| code.contains(*word));
        assert_eq!(said, None, "in {}", path.display());
    }
}

#[test]
fn layers_import_one_way() {
    let layers = layers();
    assert_eq!(
        layers.len(),
        layer_folders().len(),
        "the page must list every layer"
    );
    for folder in layer_folders() {
        let position = layers
            .iter()
            .position(|layer| folder.ends_with(layer))
            .unwrap();
        let later = &layers[position + 1..];
        let mut forbidden: Vec<String> = later
            .iter()
            .map(|layer| format!("tirlab_{layer}:"))
            .collect();
        if !folder.join("Cargo.toml").exists() {
            forbidden.extend(later.iter().map(|layer| format!("crate::{layer}:")));
            // A grouped import would hide the folders that it names.
            forbidden.push("use crate::{".to_owned());
        }
        assert_never_says(&folder, &forbidden);
    }
}

#[test]
fn only_the_outer_layers_touch_the_outside() {
    let outside = [
        "std::fs",
        "std::thread",
        "std::process",
        "std::env",
        "Instant",
        "unsafe {",
    ];
    for folder in layer_folders() {
        let outer = ["runtime", "files", "measure", "cli"];
        if !outer.iter().any(|layer| folder.ends_with(layer)) {
            assert_never_says(&folder, &outside.map(str::to_owned));
        }
    }
}

#[test]
fn the_command_uses_only_public_modules() {
    let private = ["tirlab_", "crate::runtime", "crate::view"];
    assert_never_says(
        &repository().join("compiler/src/cli"),
        &private.map(str::to_owned),
    );
}
