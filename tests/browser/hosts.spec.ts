// What a notebook or a local server relies on. static/glue/host.ts describes it.
import { expect, type Lab, module, test } from "./lab";

async function sharedFile(lab: Lab, operator: string) {
  await lab.write(module("M", { main: operator }));
  await lab.press("Share");
  const file = await lab.download("Save as a file");
  await lab.press("Close");
  return file;
}

test("the page runs in a frame with no address, from files and a program that its host gives", async ({ lab }) => {
  const program = [...(await sharedFile(lab, "tanh"))];
  const notebook = await lab.page.context().newPage();
  await notebook.route("**/notebook.html", (route) => route.fulfill({ contentType: "text/html", body: "<iframe>" }));
  await notebook.goto("notebook.html");
  const html = await notebook.evaluate(async (program) => {
    const blobOf = async (name: string) => URL.createObjectURL(await (await fetch(name)).blob());
    const files: Record<string, string> = {};
    for (const name of ["styles.css", "glue.js", "start-worker.js"]) files[name] = await blobOf(name);
    for (const name of ["page", "viewer", "runner"].flatMap((name) => [`${name}.js`, `${name}_bg.wasm`])) {
      files[name] = await blobOf(name);
    }
    return `<link rel="stylesheet" href="${files["styles.css"]}"><script src="${files["glue.js"]}"></script><body>
      <script>tirlabFiles = ${JSON.stringify(files)}; tirlabEmbed = true;
      glue.boot(); glue.open(new Uint8Array([${program}]));</script>`;
  }, program);
  await notebook.route("http://127.0.0.1:*/**", (route) => route.abort());
  await notebook.locator("iframe").evaluate((frame, srcdoc) => {
    Object.assign(frame, { srcdoc, width: 1200, height: 700 });
  }, html);

  const embedded = notebook.frameLocator("iframe");
  await expect(embedded.getByRole("region", { name: "TIR" })).toContainText("T.tanh");
  await expect(embedded.getByRole("button", { name: "My work" })).toHaveCount(0);
  await embedded.getByRole("button", { name: "Run" }).click();
  await expect(embedded.getByRole("region", { name: "Output" })).toContainText("Ran in");
});

test("the page follows a file, and keeps its view from one version to the next", async ({ lab }) => {
  const versions = [await sharedFile(lab, "tanh"), await sharedFile(lab, "sigmoid")];
  let current = 0;
  await lab.page.route("**/live.tirlab", async (route) => {
    const etag = `"${current}"`;
    const isKnown = (await route.request().headerValue("if-none-match")) === etag;
    await route.fulfill(isKnown ? { status: 304 } : { headers: { etag }, body: versions[current] });
  });
  await lab.open("?follow=live.tirlab");
  await expect(lab.node("tanh")).toBeVisible();
  await lab.pick("FuseTIR");
  current = 1;
  await expect(lab.editor).toContainText("R.sigmoid");
  await expect(lab.tir).toContainText("after FuseTIR");
  await lab.reload();
  await expect(lab.page).toHaveURL(/follow=live/);
});
