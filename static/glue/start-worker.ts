// A worker's entry. `startWorker` gives it the addresses of its two files as its name.
// What it exports is the global `glue` of the worker.
export { runOnGpu } from "./webgpu";

declare function importScripts(address: string): void;
declare function wasm_bindgen(options: { module_or_path: string }): Promise<unknown>;

const [script, compiler] = JSON.parse(self.name);
importScripts(script);
// A failure must reach the page as an error event, which a rejected promise does not.
wasm_bindgen({ module_or_path: compiler }).catch(reportError);
