// Work is kept until the user deletes it.
import { readFileSync } from "node:fs";
import { reluModel, writeNpz } from "./formats";
import { dump, expect, module, test } from "./lab";

const work = (name: string) => `# ${name}\n${module("M", { main: "exp" })}`;

test("two tabs that type in turn keep one piece of work each, and push nothing out", async ({ lab }) => {
  test.slow();
  for (let index = 0; index < 11; index++) await lab.write(work(`earlier ${index}.`));
  await lab.write(work("first tab"));
  const other = await lab.newTab();
  await other.write(work("second tab"));
  for (let turn = 0; turn < 6; turn++) for (const tab of [lab, other]) await tab.type(`# turn ${turn}\n`);
  await expect(await other.works()).toHaveCount(13);
  await lab.openWork("earlier 0.");
  await expect(lab.editor).toContainText("earlier 0.");
});

test("where two tabs change one piece of work, both versions are kept", async ({ lab }) => {
  await lab.write(work("shared"));
  await expect(await lab.works()).toHaveCount(1);
  await lab.press("Close");
  const other = await lab.newTab();
  await other.type("# theirs\n");
  await expect(await other.works()).toHaveText([/theirs/]);
  await lab.type("# ours\n");
  await expect(await lab.works()).toHaveText([/ours/, /theirs/]);
});

test("what was typed just before the tab closed is there in the next", async ({ lab }) => {
  const other = await lab.newTab();
  await other.editor.pressSequentially("# last words");
  await other.page.goto("icon.svg");
  await expect((await lab.newTab()).editor).toContainText("# last words");
});

test("so is what a page was too busy to hear of", async ({ lab }) => {
  const other = await lab.newTab();
  // Each step now seems long enough for Yew to wait for a timer, and no timer comes.
  await other.page.evaluate(() => {
    let now = Date.now();
    Date.now = () => (now += 20);
    Object.assign(window, { setTimeout: () => 0 });
  });
  await other.editor.pressSequentially("# last words");
  await other.page.goto("icon.svg");
  await expect((await lab.newTab()).editor).toContainText("# last words");
});

test("a changed pass list is work too", async ({ lab }) => {
  await lab.switchPass("FuseOps");
  await lab.choose("Examples", "Attention");
  await expect(lab.step("FuseOps")).not.toContainText("off");
  await lab.openWork("R.matmul(x, w)");
  await expect(lab.step("FuseOps")).toContainText("off");
});

test("models, inputs and dumps are kept, once each, until they are deleted", async ({ lab }) => {
  const model = { "relu.onnx": reluModel(), "inputs.npz": writeNpz("x", [-1, 2, -3, 4]) };
  for (const [files, language] of [
    [model, "ONNX"],
    [dump(3, 2), "Pass0"],
    [model, "ONNX"],
  ] as const) {
    await lab.drop(files);
    await expect(lab.source).toContainText(language);
  }
  await expect(await lab.works()).toHaveCount(2);
  await lab.reload();
  await lab.run();
  await expect(lab.output.locator("tbody td")).toHaveText(["0.0", "2.0", "0.0", "4.0"]);
  await lab.openWork("A dump of 3 files");
  await expect(lab.passes).toContainText("TVM's stages");

  const entries = await lab.works();
  await expect(entries).toHaveText([/relu\.onnx.*\d:\d\d/, /A dump/]);
  lab.page.once("dialog", (question) => question.accept());
  await lab.press("Delete", entries.last());
  await expect(entries).toHaveCount(1);
  await lab.reload();
  await expect(await lab.works()).toHaveText([/relu\.onnx/]);
});

test("the saved work of version 1 is migrated whole", async ({ lab }) => {
  const stored = JSON.parse(readFileSync(new URL("work-v1.json", import.meta.url), "utf8"));
  await lab.page.goto("icon.svg");
  await lab.page.evaluate((stored: Record<string, unknown>) => {
    sessionStorage.clear();
    for (const [key, value] of Object.entries(stored)) localStorage.setItem(key, JSON.stringify(value));
  }, stored);
  await lab.open();
  await expect(lab.editor).toContainText("# current");
  await expect(lab.step("FuseOps")).toContainText("off");
  await expect(lab.tir).toContainText("after LegalizeOps");
  await expect(lab.output.getByLabel("Seed")).toHaveValue("4");
  await expect(lab.output.getByLabel("n", { exact: true })).toHaveValue("5");
  await expect(lab.page.locator("html")).toHaveAttribute("data-theme", "dark");

  await lab.reload();
  await expect(await lab.works()).toHaveText([/current/, /newer/, /older/]);
});

test("when the browser stores nothing, the page says so and asks before it replaces the work", async ({ lab }) => {
  await lab.page.evaluate(() => {
    IDBObjectStore.prototype.put = () => {
      throw new DOMException("full", "QuotaExceededError");
    };
  });
  await lab.write(work("precious"));
  await expect(lab.notice).toContainText("would not store");
  lab.page.once("dialog", (question) => question.dismiss());
  await lab.choose("Examples", "Fusion");
  await expect(lab.editor).toContainText("precious");
});
