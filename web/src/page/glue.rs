//! The functions of static/glue: CodeMirror, the graph's camera and the file system.

use wasm_bindgen::prelude::*;

#[wasm_bindgen(js_namespace = glue)]
extern "C" {
    pub type Editor;

    #[wasm_bindgen(constructor)]
    pub fn new(parent: &JsValue, on_change: JsValue, on_point: JsValue, type_at: JsValue)
    -> Editor;
    #[wasm_bindgen(method)]
    pub fn open(this: &Editor, text: &str, read_only: bool);
    #[wasm_bindgen(method, js_name = setSyntax)]
    pub fn set_syntax(this: &Editor, syntax: JsValue);
    #[wasm_bindgen(method, js_name = setCompletions)]
    pub fn set_completions(this: &Editor, completions: JsValue);
    #[wasm_bindgen(method, js_name = setProblems)]
    pub fn set_problems(this: &Editor, problems: JsValue);
    #[wasm_bindgen(method)]
    pub fn mark(this: &Editor, start: u32, end: u32, chosen: bool, scroll: bool);
    #[wasm_bindgen(method, js_name = goTo)]
    pub fn go_to(this: &Editor, offset: u32);

    pub type Listing;

    #[wasm_bindgen(constructor)]
    pub fn new(parent: &JsValue, on_point: JsValue) -> Listing;
    #[wasm_bindgen(method)]
    pub fn show(this: &Listing, listing: &JsValue, in_place: bool);
    #[wasm_bindgen(method)]
    pub fn mark(this: &Listing, start: u32, end: u32, chosen: bool, scroll: bool);
    #[wasm_bindgen(method)]
    pub fn text(this: &Listing) -> String;

    pub type Graph;

    #[wasm_bindgen(constructor)]
    pub fn new(parent: &JsValue, on_point: JsValue, on_choose: JsValue, on_fold: JsValue) -> Graph;
    #[wasm_bindgen(method)]
    pub fn show(this: &Graph, drawing: &JsValue, in_place: bool);
    #[wasm_bindgen(method)]
    pub fn mark(this: &Graph, start: u32, end: u32, chosen: bool, scroll: bool);
    #[wasm_bindgen(method)]
    pub fn fit(this: &Graph);
    #[wasm_bindgen(method)]
    pub fn zoom(this: &Graph, factor: f64);
    #[wasm_bindgen(method)]
    pub fn find(this: &Graph, query: &str, again: bool) -> u32;
    #[wasm_bindgen(method)]
    pub fn save(this: &Graph);

    #[wasm_bindgen(js_name = watchDrops)]
    pub fn watch_drops(on_files: JsValue);
    #[wasm_bindgen(js_name = pickFiles)]
    pub fn pick_files(folder: bool, on_files: JsValue);
    pub fn download(name: &str, content: &[u8]);
}
