//! The page's parts and its messages, in a real browser.
//!
//! Nothing here may call the compiler, which takes minutes to link. `tests/browser` covers it, on the built site.

#![cfg(target_arch = "wasm32")]

use std::rc::Rc;
use std::time::Duration;

use gloo::utils::{body, document};
use tirlab::source::Span;
use tirlab::view::{Settings, Tree};
use tirlab_web::page::document::{Dock, Document};
use tirlab_web::page::sharing::{command, iframe, markdown};
use tirlab_web::page::ui::tree::{TreeProps, TreeView};
use tirlab_web::protocol::{Call, File, Request, Source, to_js};
use wasm_bindgen_test::{wasm_bindgen_test, wasm_bindgen_test_configure};
use yew::platform::time::sleep;

wasm_bindgen_test_configure!(run_in_browser);

fn carried<T: serde::de::DeserializeOwned>(value: &impl serde::Serialize) -> T {
    serde_wasm_bindgen::from_value(to_js(value)).unwrap()
}

/// A root with `count` statements. Statement `n`, from 1, is called `n` and covers the one unit at `n`.
fn statements(count: usize) -> Tree {
    let mut labels = String::from("\tModule\t");
    let mut numbers = vec![0, 0, count + 1, labels.len()];
    for statement in 1..=count {
        labels += &format!("body\tAssign\t{statement}");
        numbers.extend([1, statement, statement + 1, labels.len()]);
    }
    serde_json::from_value(serde_json::json!({ "labels": labels, "numbers": numbers })).unwrap()
}

#[wasm_bindgen_test]
fn a_call_reaches_the_worker_as_it_was_written() {
    let source = Source::Files(vec![File {
        name: "größer.onnx".to_owned(),
        bytes: vec![0, 255, 7],
    }]);
    let mut settings = Settings::default();
    settings.pass_changes.switch("FuseOps");
    settings.options.dims.insert("n".to_owned(), 5);
    let call = Call {
        source: Some(&source),
        settings: settings.clone(),
        stage: None,
        request: Request::TypeAt(3),
    };
    let read: Call<Source> = carried(&call);
    assert_eq!((read.source, read.settings), (Some(source), settings));
    assert!(matches!(read.request, Request::TypeAt(3)));
}

#[wasm_bindgen_test]
async fn the_tree_renders_only_rows_in_sight_and_reveals_the_selection() {
    let (tree, chosen) = (
        Rc::new(carried::<Tree>(&statements(1000))),
        Span::new(777..778),
    );
    let props = |chosen| TreeProps {
        tree: tree.clone(),
        chosen,
        hovered: Span::NONE,
        visibility: [true; 3],
        on_point: yew::Callback::noop(),
    };
    let root = document().create_element("div").unwrap();
    body().append_child(&root).unwrap();
    let style = document().create_element("style").unwrap();
    style.set_text_content(Some(
        ".tree { height: 400px; overflow: auto } [role=treeitem] { height: 20px }",
    ));
    body().append_child(&style).unwrap();

    let mut view =
        yew::Renderer::<TreeView>::with_root_and_props(root.clone(), props(Span::NONE)).render();
    sleep(Duration::from_millis(100)).await;
    let rows = root.query_selector_all("[role=treeitem]").unwrap().length();
    assert!((20..200).contains(&rows), "{rows} rows");
    view.update(props(chosen));
    for _ in 0..200 {
        if let Some(row) = root.query_selector("[aria-selected=true]").unwrap() {
            return assert!(row.text_content().unwrap().contains("777"));
        }
        sleep(Duration::from_millis(25)).await;
    }
    panic!("the selected row was never rendered");
}

#[wasm_bindgen_test]
fn a_document_of_version_2_is_read() {
    let stored = r#"{"text":"mine","settings":{"options":{"seed":4},"pass_changes":{"off":["FuseOps"],"moves":[{"key":"B","after":null,"added":null}]}},"view":{"dock":"memory","comparing":true,"second":{"text":"theirs","program":0}},"edited":true}"#;
    let Document { settings, view, .. } = serde_json::from_str(stored).unwrap();
    let slots = settings
        .pass_changes
        .apply(&["FuseOps".to_owned(), "B".to_owned()]);
    let slots: Vec<_> = slots.iter().map(|slot| (&*slot.name, slot.on)).collect();
    assert_eq!(slots, [("B", true), ("FuseOps", false)]);
    assert_eq!((settings.options.seed, view.dock), (4, Dock::Memory));
    assert_eq!(view.second.text.as_deref(), Some("theirs"));
}

#[wasm_bindgen_test]
fn copied_text_cannot_leave_its_fence_or_its_quotes() {
    assert!(markdown("```\n# x\n", "python", "u").starts_with("````python\n```\n# x\n````\n"));
    assert_eq!(
        command("run", "http://h/it's/#v1.A"),
        r"tirlab run 'http://h/it'\''s/#v1.A'"
    );
    assert!(iframe("http://h/\"><b>").starts_with(r#"<iframe src="http://h/&quot;><b>" "#));
}
