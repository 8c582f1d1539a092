//! The classes and functions of static/glue: CodeMirror, the graph's camera, files and storage.

use js_sys::Promise;
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;
use yew::Callback;

#[wasm_bindgen(js_namespace = glue)]
extern "C" {
    pub type Editor;

    #[wasm_bindgen(constructor)]
    pub fn new(parent: &JsValue, label: &str, events: &Events) -> Editor;
    #[wasm_bindgen(method)]
    pub fn open(this: &Editor, text: &str, read_only: bool);
    #[wasm_bindgen(method, js_name = setSyntax)]
    pub fn set_syntax(this: &Editor, syntax: JsValue);
    #[wasm_bindgen(method, js_name = setCompletions)]
    pub fn set_completions(this: &Editor, completions: JsValue);
    #[wasm_bindgen(method, js_name = setProblems)]
    pub fn set_problems(this: &Editor, problems: JsValue);
    #[wasm_bindgen(method)]
    pub fn mark(this: &Editor, wanted: JsValue, chosen: bool, scroll: bool);
    #[wasm_bindgen(method, js_name = goTo)]
    pub fn go_to(this: &Editor, offset: u32);

    pub type Listing;

    #[wasm_bindgen(constructor)]
    pub fn new(parent: &JsValue, label: &str, events: &Events) -> Listing;
    #[wasm_bindgen(method)]
    pub fn show(this: &Listing, listing: &JsValue, in_place: bool);
    #[wasm_bindgen(method)]
    pub fn mark(this: &Listing, wanted: JsValue, chosen: bool, scroll: bool);
    #[wasm_bindgen(method)]
    pub fn text(this: &Listing) -> String;
    #[wasm_bindgen(method)]
    pub fn columns(this: &Listing) -> usize;

    pub type SideBySide;

    #[wasm_bindgen(constructor)]
    pub fn new(parent: &JsValue, events: &Events) -> SideBySide;
    #[wasm_bindgen(method)]
    pub fn show(this: &SideBySide, diff: &JsValue);
    #[wasm_bindgen(method)]
    pub fn columns(this: &SideBySide) -> usize;

    pub type Graph;

    #[wasm_bindgen(constructor)]
    pub fn new(parent: &JsValue, events: &Events) -> Graph;
    #[wasm_bindgen(method)]
    pub fn show(this: &Graph, drawing: &JsValue, in_place: bool);
    #[wasm_bindgen(method)]
    pub fn mark(this: &Graph, wanted: JsValue, chosen: bool, scroll: bool);
    #[wasm_bindgen(method)]
    pub fn fit(this: &Graph);
    #[wasm_bindgen(method)]
    pub fn zoom(this: &Graph, factor: f64);
    #[wasm_bindgen(method)]
    pub fn find(this: &Graph, query: &str, again: bool);
    #[wasm_bindgen(method)]
    pub fn save(this: &Graph);

    pub type Library;

    #[wasm_bindgen(constructor)]
    pub fn new(events: &Events) -> Library;
    #[wasm_bindgen(method)]
    pub fn restore(this: &Library) -> Promise;
    #[wasm_bindgen(method)]
    pub fn previous(this: &Library) -> Promise;
    #[wasm_bindgen(method)]
    pub fn load(this: &Library, id: &str) -> Promise;
    #[wasm_bindgen(method)]
    pub fn begin(this: &Library, piece: &JsValue);
    #[wasm_bindgen(method)]
    pub fn attach(this: &Library, role: &str, files: JsValue);
    #[wasm_bindgen(method)]
    pub fn save(this: &Library, document: &str, keep: bool);
    #[wasm_bindgen(method)]
    pub fn list(this: &Library) -> Promise;
    #[wasm_bindgen(method)]
    pub fn remove(this: &Library, id: &str);

    #[wasm_bindgen(catch, js_name = startWorker)]
    pub fn start_worker(program: &str) -> Result<web_sys::Worker, JsValue>;
    /// The text of a pass's example, by the name of its file.
    #[wasm_bindgen(js_name = passExample)]
    pub fn pass_example(file: &str) -> Promise;
    pub fn embedding() -> Option<String>;
    #[wasm_bindgen(js_name = watchHost)]
    pub fn watch_host(events: &Events);
    #[wasm_bindgen(js_name = watchDrops)]
    pub fn watch_drops(events: &Events);
    #[wasm_bindgen(js_name = pickFiles)]
    pub fn pick_files(folder: bool, events: &Events);
    pub fn download(name: &str, content: &[u8]);
    /// Scrolls the pass list so that `step` is in view.
    #[wasm_bindgen(js_name = revealStep)]
    pub fn reveal_step(step: &JsValue);
}

#[wasm_bindgen]
extern "C" {
    /// An object of the functions by which the glue calls back.
    pub type Events;

    #[wasm_bindgen(method, indexing_setter)]
    fn set(this: &Events, name: &str, function: JsValue);
}

impl Events {
    pub fn new() -> Events {
        js_sys::Object::new().unchecked_into()
    }

    /// Adds a function that hands its one argument to `callback`.
    pub fn on<T: DeserializeOwned + 'static>(self, name: &str, callback: Callback<T>) -> Events {
        self.with(name, move |value| {
            match serde_wasm_bindgen::from_value(value) {
                Ok(value) => callback.emit(value),
                Err(error) => wasm_bindgen::throw_val(error.into()),
            }
            JsValue::UNDEFINED
        })
    }

    /// Adds a function that answers.
    pub fn with(self, name: &str, function: impl Fn(JsValue) -> JsValue + 'static) -> Events {
        let function = Closure::<dyn Fn(JsValue) -> JsValue>::new(function);
        self.set(name, function.into_js_value());
        self
    }
}
