// Writes the glue, the styles and the passes' examples into the folder that Trunk is filling.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

const EXAMPLES = "tests/filetests/passes";
const outdir = process.env.TRUNK_STAGING_DIR ?? "dist";

await build({
  entryPoints: {
    glue: "static/glue/main.ts",
    "start-worker": "static/glue/start-worker.ts",
    styles: "static/styles/main.css",
  },
  outdir,
  loader: { ".svg": "dataurl" },
  bundle: true,
  minify: true,
  format: "iife",
  globalName: "glue",
  target: "es2022",
});

const programs = readdirSync(EXAMPLES).filter((name) => !name.endsWith(".out"));
const examples = programs.map((name) => [name, readFileSync(join(EXAMPLES, name), "utf8")]);
writeFileSync(join(outdir, "pass-examples.json"), JSON.stringify(Object.fromEntries(examples)));
