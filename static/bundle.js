// Bundles the glue and the styles into the folder that Trunk is filling.
import { build } from "esbuild";

await build({
  entryPoints: {
    glue: "static/glue/main.ts",
    "start-worker": "static/glue/start-worker.ts",
    styles: "static/styles/main.css",
  },
  outdir: process.env.TRUNK_STAGING_DIR ?? "dist",
  loader: { ".svg": "dataurl" },
  bundle: true,
  minify: true,
  format: "iife",
  globalName: "glue",
  target: "es2022",
});
