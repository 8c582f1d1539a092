// The worker's entry: it loads the compiler.
import { XzReadableStream } from "xz-decompress";

/** Whether `./dev dist` has packed the compiler with xz, which makes it a third smaller than gzip would. */
declare const PACKED: boolean;
declare function importScripts(address: string): void;
declare function wasm_bindgen(options: { module_or_path: ArrayBuffer }): Promise<unknown>;

async function start() {
  importScripts("worker.js");
  const response = await fetch(PACKED ? "worker_bg.wasm.xz" : "worker_bg.wasm");
  if (!response.ok || !response.body) throw new Error(`${response.url} could not be loaded`);
  const module = PACKED ? new Response(new XzReadableStream(response.body)) : response;
  await wasm_bindgen({ module_or_path: await module.arrayBuffer() });
}

// A failure must reach the page as an error event, which a rejected promise does not.
start().catch(reportError);
