// The worker's entry. A failure to load must reach the page as an error event, which a rejected promise does not.
const scope = /** @type {any} */ (self);
scope.importScripts("worker.js");
// @ts-expect-error: worker.js declares it.
wasm_bindgen({ module_or_path: "worker_bg.wasm" }).catch(reportError);
