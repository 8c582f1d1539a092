import { reluModel, writeNpz } from "./formats";
import { chain, dump, example, expect, module, stage, test } from "./lab";

const GUARDED = stage("T.if_then_else(i < 3, X[i + 1], T.float32(0.0))");

test("a picked file opens, and a dropped ONNX model runs", async ({ lab }) => {
  const [chooser] = await Promise.all([lab.page.waitForEvent("filechooser"), lab.press("Open")]);
  const buffer = Buffer.from(example("meta_table.relay").replaceAll("\n", "\r\n"));
  await chooser.setFiles({ name: "model.relay", mimeType: "text/plain", buffer });
  await expect(lab.node("nn.softmax")).toBeVisible();

  await lab.drop({ "relu.onnx": reluModel(), "inputs.npz": writeNpz("x", [-1, 2, -3, 4]) });
  await expect(lab.source).toContainText("ONNX");
  await expect(lab.node("nn.relu")).toContainText("float32[4]");
  await lab.run();
  await expect(lab.output.locator("tbody td")).toHaveText(["0.0", "2.0", "0.0", "4.0"]);
});

test("a text with several programs offers each", async ({ lab }) => {
  await lab.write(module("Before", { main: "exp" }) + module("After", { main: "tanh" }));
  await expect(lab.node("exp")).toBeVisible();
  await lab.source.getByLabel("Program", { exact: true }).selectOption({ index: 1 });
  await expect(lab.node("tanh")).toBeVisible();
});

test("Check passes marks each of tirlab's own passes", async ({ lab }) => {
  await lab.press("Check passes");
  await expect(lab.output).toContainText("none of those changes the result");
  await expect(lab.step("VectorizeLoop").getByRole("img", { name: "passed" })).toBeVisible();
});

test("a dropped dump is checked, reduced and copied as a bug report", async ({ lab }) => {
  await lab.drop({
    "000_tirx.BindTarget.py": GUARDED,
    "001_tirx.FlattenBuffer.py": GUARDED,
    "002_tirx.VectorizeLoop.py": stage("X[i + 1]"),
    "003_tirx.UnrollLoop.py": stage("X[i + 1]"),
  });
  await expect(lab.passes).toContainText("TVM's stages");
  await lab.press("Check passes");
  await expect(lab.output).toContainText("The first bad stage is 002_tirx.VectorizeLoop");
  await expect(lab.step("001_tirx.FlattenBuffer").getByRole("img", { name: "passed" })).toBeVisible();
  await expect(lab.tir.locator(".added")).toHaveText(/Y\[i\] = X\[i \+ 1\]/);

  const report = await lab.copied("Copy as a bug report");
  expect(report).toContain("first bad stage: 002_tirx.VectorizeLoop");
  expect(report).toContain("import tvm");

  await lab.press("Reduce");
  await expect(lab.output).toContainText("Reduced to");
  await lab.press("Open in the editor");
  await expect(lab.editor).toContainText("X[");
  await expect(lab.editor).not.toContainText("T.float32(2.0)");
});

test("a pasted log names the stage that changes the answer, and the line that wrote it", async ({ lab }) => {
  const heading = (pass: string) =>
    `After Running Pass: The meta data of the pass - pass name: ${pass}, opt_level: 0\n`;
  await lab.write(heading("tirx.Good") + stage("X[i]") + heading("tirx.Bad") + stage("X[3 - i]"));
  await lab.press("Check passes");
  await expect(lab.output).toContainText("The first bad stage is 001_tirx.Bad");
  await expect(lab.output.getByRole("button", { name: /^18:/ })).toBeVisible();
});

test("a new file's parse tree starts at its top", async ({ lab }) => {
  await lab.write(chain(200));
  const tree = lab.tree.getByRole("tree");
  await tree.evaluate((frame) => frame.scrollTo(0, 1500));
  await lab.drop({ "other.py": chain(300) });
  await expect(lab.editor).toContainText("v0");
  await lab.settled();
  await expect.poll(() => tree.evaluate((frame) => frame.scrollTop)).toBe(0);
});

test("a UTF-16 script can be edited", async ({ lab }) => {
  await lab.drop({ "script.py": Buffer.from(`\ufeff# größer\r\n${module("M", { main: "exp" })}`, "utf16le") });
  await expect(lab.node("exp")).toBeVisible();
  await lab.type("# more\n");
  await expect(lab.editor).toContainText("# more# größer");
});

test("a paste is taken after a model, be it sound or damaged", async ({ lab }) => {
  for (const model of [reluModel().subarray(0, 30), reluModel()]) {
    await lab.drop({ "model.onnx": model });
    await expect(lab.editor).not.toContainText("class");
    await lab.settled();
    await lab.write(module("M", { main: "tanh" }));
    await expect(lab.node("tanh")).toBeVisible();
    await lab.type("# mine\n");
    await expect(lab.editor).toContainText("# mine");
  }
});

test("the bad stage of a long dump is picked, and in view on a small screen", async ({ lab }) => {
  await lab.page.setViewportSize({ width: 1280, height: 800 });
  await lab.drop(dump(60, 47));
  await expect(lab.passes).toContainText("TVM's stages");
  await lab.press("Check passes");
  await expect(lab.step("047_tirx.Pass47")).toHaveAttribute("aria-selected", "true");
  await expect(lab.step("047_tirx.Pass47")).toBeInViewport({ ratio: 1 });
  await expect(lab.output).toContainText("tirlab reduce");
});
