// What the Yew page calls, as the global `glue`. web/src/page/glue.rs declares the same for Rust.
export { Editor } from "./editor";
export { download, pickFiles, watchDrops } from "./files";
export { Graph } from "./graph";
export { Listing } from "./listing";
