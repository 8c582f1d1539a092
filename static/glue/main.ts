// What the Yew page calls, as the global `glue`. web/src/page/glue.rs declares the same for Rust.
export { Editor } from "./editor";
export { download, pickFiles, watchDrops } from "./files";
export { Graph } from "./graph";
export { open, watchHost } from "./host";
export { Library } from "./library";
export { Listing } from "./listing";
export { boot, embedding, passExample, startWorker } from "./loading";
export { revealStep } from "./reveal";
export { SideBySide } from "./side-by-side";
