//! Jupyter notebooks, which are read as a script that has their cells in order.

use std::ops::Range;

use serde_json::Value;

/// The first line of such a script.
const HEADER: &str = "# A notebook, cell by cell.";
const INPUT: &str = "# In[";
const OUTPUT: &str = "# Out[";

/// The text of a notebook: its headings, its code, and any program that its outputs print.
/// It reads as the notebook does, so an editor can show it in the notebook's place. `None` if `text` is no notebook.
pub fn notebook_script(text: &str) -> Option<String> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let notebook: Value = serde_json::from_str(text).ok()?;
    let (mut script, mut number) = (format!("{HEADER}\n"), 0);
    for cell in notebook["cells"].as_array()? {
        let source = joined(&cell["source"]);
        if cell["cell_type"] == "markdown" {
            let heading = source.lines().next().filter(|line| line.starts_with('#'));
            script.extend(heading.map(|heading| format!("\n#{heading}\n")));
        }
        if cell["cell_type"] != "code" {
            continue;
        }
        number += 1;
        script.push_str(&format!("\n{INPUT}{number}]:\n{}\n", source.trim_end()));
        for output in cell["outputs"].as_array().into_iter().flatten() {
            let printed = printed(output);
            if crate::paste::holds_program(&printed) {
                script.push_str(&format!("\n{OUTPUT}{number}]:\n{}\n", printed.trim_end()));
            }
        }
    }
    Some(script)
}

/// A notebook stores a text whole, or as a list of lines.
fn joined(text: &Value) -> String {
    match text {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

/// The text of an output. `mod.show()` stores its own only as highlighted HTML.
fn printed(output: &Value) -> String {
    let plain = joined(&output["text"]) + &joined(&output["data"]["text/plain"]);
    let plain = crate::paste::clean(&plain);
    if crate::paste::holds_program(&plain) {
        return plain
            .lines()
            .map(|line| line.trim_end().to_owned() + "\n")
            .collect();
    }
    let html = joined(&output["data"]["text/html"]);
    let code = html.find("<pre").map_or("", |start| &html[start..]);
    let untagged: String = code
        .split('<')
        .filter_map(|part| Some(part.split_once('>')?.1))
        .collect();
    html_escape::decode_html_entities(&untagged).into_owned()
}

/// A cell's code, or one of its outputs.
pub(crate) struct Section {
    pub(crate) range: Range<usize>,
    pub(crate) is_output: bool,
}

/// The parts of a script that [`notebook_script`] wrote. `None` for any other text.
pub(crate) fn sections(text: &str) -> Option<Vec<Section>> {
    if !text.starts_with(HEADER) {
        return None;
    }
    let mut sections = vec![Section {
        range: 0..0,
        is_output: false,
    }];
    let mut end = 0;
    for line in text.split_inclusive('\n') {
        end += line.len();
        let is_output = line.starts_with(OUTPUT);
        if is_output || line.starts_with(INPUT) {
            let range = end..end;
            sections.push(Section { range, is_output });
        } else if let Some(section) = sections.last_mut() {
            section.range.end = end;
        }
    }
    Some(sections)
}
