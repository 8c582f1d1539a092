//! The worker's answers and the page's parts, in a real browser. Every letter and reply crosses serde-wasm-bindgen.

#![cfg(target_arch = "wasm32")]

use std::rc::Rc;

use gloo::timers::future::TimeoutFuture;
use gloo::utils::{body, document, window};
use tirlab::source::Span;
use tirlab::view::{Focus, Slot};
use tirlab_web::page::document::Document;
use tirlab_web::page::examples::EXAMPLES;
use tirlab_web::page::share::{command, markdown};
use tirlab_web::page::tree::{TreeProps, TreeView};
use tirlab_web::protocol::{Letter, Reply, Request, Settings, Shown, Source, to_js};
use tirlab_web::worker::Session;
use wasm_bindgen_test::{wasm_bindgen_test, wasm_bindgen_test_configure};

wasm_bindgen_test_configure!(run_in_browser);

const SQUARES: &str = r#"
@T.prim_func
def main(A: T.Buffer((5,), "int32")):
    for i in range(5):
        A[i] = i * i
"#;

fn ask(text: &str, settings: Settings, request: Request) -> Reply {
    let letter = to_js(&Letter { source: Some(Source::Text(text.to_owned())), settings, stage: None, request });
    let reply = Session::default().answer(serde_wasm_bindgen::from_value(letter).unwrap(), &|_| ());
    serde_wasm_bindgen::from_value(to_js(&reply)).unwrap()
}

fn show(text: &str) -> Shown {
    match ask(text, Settings::default(), Request::Show { focus: Focus::default(), quick: false, with_tree: true }) {
        Reply::Shown(shown) => *shown,
        _ => panic!("nothing was shown"),
    }
}

#[wasm_bindgen_test]
fn every_example_fills_the_three_panes() {
    for (title, text) in EXAMPLES {
        let shown = show(text);
        assert!(!shown.outline.problems.iter().any(|problem| problem.error), "{title}: {:?}", shown.outline.problems);
        assert!(shown.tree.unwrap().len() > 10 && shown.drawing.is_object() && shown.listing.is_object(), "{title}");
    }
}

#[wasm_bindgen_test]
fn generated_wasm_runs_in_the_browsers_engine() {
    let Reply::Ran(outcome, _) = ask(SQUARES, Settings::default(), Request::Run { inputs: None }) else {
        panic!("it did not run");
    };
    assert_eq!(outcome.values[0].table[0].1, ["0", "1", "4", "9", "16"]);
}

#[wasm_bindgen_test]
fn a_link_keeps_the_places_of_passes_that_are_off() {
    let slot = |name: &str, on| Slot { name: name.to_owned(), on };
    let passes = Some(vec![slot("InferType", true), slot("FuseOps", false), slot("LegalizeOps", true)]);
    let given = Settings { passes, ..Settings::default() };
    let Reply::Link(fragment) = ask(SQUARES, given.clone(), Request::MakeLink { view: "{}".to_owned() }) else {
        panic!("there is no link");
    };
    let Reply::Opened { text, settings, .. } = ask("", Settings::default(), Request::OpenLink(fragment)) else {
        panic!("the link did not open");
    };
    assert_eq!((&*text, settings), (SQUARES, given));
}

#[wasm_bindgen_test]
async fn the_tree_renders_only_rows_in_sight_and_reveals_the_selection() {
    let text = format!("{SQUARES}{}    A[4] = 777\n", "    A[0] = 1\n".repeat(500));
    let start = text.find("777").unwrap();
    let (tree, chosen) = (Rc::new(show(&text).tree.unwrap()), Span::new(start..start + 3));
    let props = |chosen| TreeProps { tree: tree.clone(), chosen, hovered: Span::NONE, on_point: yew::Callback::noop() };
    let root = document().create_element("div").unwrap();
    body().append_child(&root).unwrap();
    let style = document().create_element("style").unwrap();
    style.set_text_content(Some(".tree { height: 400px; overflow: auto } [role=treeitem] { height: 20px }"));
    body().append_child(&style).unwrap();

    let mut view = yew::Renderer::<TreeView>::with_root_and_props(root.clone(), props(Span::NONE)).render();
    TimeoutFuture::new(0).await;
    let rows = root.query_selector_all("[role=treeitem]").unwrap().length();
    assert!((20..200).contains(&rows), "{rows} rows");
    view.update(props(chosen));
    for _ in 0..200 {
        if let Some(row) = root.query_selector("[aria-selected=true]").unwrap() {
            return assert!(row.text_content().unwrap().contains("777"));
        }
        TimeoutFuture::new(25).await;
    }
    panic!("the selected row was never rendered");
}

#[wasm_bindgen_test]
fn work_of_version_1_is_read_and_another_tabs_work_is_not_lost() {
    let stored =
        r#"{"text":"theirs","settings":{"options":{"seed":4},"passes":null},"view":{"dock":"memory"},"edited":true}"#;
    window().local_storage().unwrap().unwrap().set_item("tirlab.v1.work", stored).unwrap();
    let theirs = Document::saved().unwrap();
    assert_eq!((&*theirs.text, theirs.settings.options.seed), ("theirs", 4));

    let ours = Document { text: "ours".to_owned(), edited: true, ..Document::default() };
    assert!(ours.save());
    assert_eq!((Document::saved(), Document::earlier()), (Some(ours), vec![theirs]));
}

#[wasm_bindgen_test]
fn copied_text_cannot_leave_its_fence_or_its_quotes() {
    assert!(markdown("```\n# x\n", "python", "u").starts_with("````python\n```\n# x\n````\n"));
    assert_eq!(command("http://h/it's/#v1.A"), r"tirlab run 'http://h/it'\''s/#v1.A'");
}
