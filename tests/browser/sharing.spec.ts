import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { deflateSync } from "node:zlib";
import { readNpz, reluModel, weightedModel, writeNpz } from "./formats";
import { dump, example, expect, test, tirlab } from "./lab";

const MINE = '# my own work\n@R.function\ndef main(x: R.Tensor((2,), "float32")):\n    return R.exp(x)\n';

test("a link restores the whole view in another tab, and runs nothing", async ({ lab }) => {
  await lab.write(example("fusion.py"));
  await lab.switchPass("FoldConstant");
  await lab.pick("FuseTIR");
  await lab.press("Diff");
  await lab.press("Collapse Parse tree");
  await lab.press("Results");
  await lab.output.getByLabel("Seed").fill("7");
  await lab.run();

  const link = await lab.link();
  await lab.write(MINE);
  const other = await lab.newTab(link);
  await expect(other.editor).toContainText("R.sigmoid");
  await expect(other.step("FoldConstant")).toContainText("off");
  await expect(other.tir).toContainText("from FuseOps to FuseTIR");
  await expect(other.tree).toHaveClass(/collapsed/);
  await expect(other.output.getByLabel("Seed")).toHaveValue("7");
  await expect(other.output).not.toContainText("Ran in");
});

test("a link of version 1 keeps opening", async ({ lab }) => {
  await lab.open(`#${readFileSync(new URL("link-v1.txt", import.meta.url), "utf8").trim()}`);
  await expect(lab.editor).toContainText("R.tanh(R.exp(x))");
  await expect(lab.step("FuseOps")).toContainText("off");
  await expect(lab.tir).toContainText("from Parse to LegalizeOps");
  await expect(lab.tir.getByRole("button", { name: "Module" })).toHaveAttribute("aria-pressed", "true");
  await expect(lab.output.getByLabel("Seed")).toHaveValue("3");
  await expect(lab.output.getByLabel("n", { exact: true })).toHaveValue("5");
});

test("the command's links open, and edited work that they replace can be brought back", async ({ lab, baseURL }) => {
  await lab.write(MINE);
  await lab.open(tirlab(["share", "-", "--base", `${baseURL}`], example("attention.py")).trim());
  await expect(lab.node("nn.softmax")).toBeAttached();
  await lab.press("Back to my work");
  await expect(lab.editor).toContainText("my own work");

  await lab.page.getByLabel("Examples").selectOption("Fusion");
  await lab.page.reload();
  await expect(lab.editor).toContainText("R.sigmoid");
  await lab.openWork("my own work");
  await expect(lab.editor).toContainText("my own work");
});

test("a damaged link, or one that inflates too far, gets a message and leaves the work alone", async ({ lab }) => {
  const link = await lab.link();
  const bomb = deflateSync(JSON.stringify({ source: " ".repeat(17 << 20) })).toString("base64url");
  await lab.write(MINE);
  for (const [address, message] of [
    [link.slice(0, -40), "damaged"],
    [`#v1.${bomb}`, "limit"],
    ["#v99.AAAA", "newer"],
  ]) {
    await lab.open(address);
    await expect(lab.notice).toContainText(message);
    await expect(lab.editor).toContainText("my own work");
  }
});

test("it copies as Markdown and as a command, and what is too large for a link saves as a file", async ({ lab }) => {
  await lab.write(MINE);
  const link = await lab.link();
  await lab.press("Share");
  expect(await lab.copied("Copy as Markdown")).toBe(`\`\`\`python\n${MINE}\`\`\`\n\n[Open in tirlab](<${link}>)\n`);
  await lab.press("Share");
  expect(await lab.copied("Copy as a command")).toBe(`tirlab run '${link}'`);

  const large = `${MINE}# ${randomBytes(800_000).toString("base64")}\n`;
  await lab.write(large);
  await lab.press("Share");
  await expect(lab.page.getByRole("dialog")).toContainText("too large for a link");
  expect((await lab.download("Save the text")).toString() === large).toBe(true);
});

test("a link opens with a mail's line break and bracket, and when it is pasted into the editor", async ({ lab }) => {
  await lab.write(MINE);
  const link = await lab.link();
  const [head, tail] = [link.slice(0, -60), link.slice(-60)];
  await lab.choose("Examples", "Fusion");
  await lab.open(`${head}%0A${tail}%3E`);
  await expect(lab.editor).toContainText("my own work");
  await lab.choose("Examples", "Fusion");
  await lab.write(`<${head}\n${tail}>`);
  await expect(lab.editor).toContainText("my own work");
});

test("a link holds a model and its inputs, for the page and for the command", async ({ lab }, info) => {
  await lab.drop({ "relu.onnx": reluModel(), "inputs.npz": writeNpz("x", [-1, 2, -3, 4]) });
  await expect(lab.source).toContainText("ONNX");
  const link = await lab.link();
  await lab.write(MINE);
  await lab.open(link);
  await expect(lab.source).toContainText("ONNX");
  await lab.run();
  await expect(lab.output.locator("tbody td")).toHaveText(["0.0", "2.0", "0.0", "4.0"]);
  tirlab(["run", link, "--out", info.outputPath("y.npz")]);
  expect(readNpz(readFileSync(info.outputPath("y.npz")))).toEqual([[0, 2, 0, 4]]);
});

test("a large model is shared without its weights if the user agrees, or else as one file", async ({ lab }, info) => {
  await lab.drop({ "large.onnx": weightedModel(300_000) });
  await expect(lab.source).toContainText("ONNX");
  await lab.press("Share");
  await expect(lab.dialog).toContainText("too large for a link");
  const file = await lab.download("Save as a file");
  await lab.press("Make a link without the weights");
  await expect(lab.dialog).toContainText("Left out: the weights");

  const other = await lab.newTab(await lab.copied("Copy link"));
  await expect(other.notice).toContainText("without the weights");
  await expect(other.node("add")).toBeVisible();
  await other.drop({ "large.tirlab": file });
  await expect(other.source).toContainText("ONNX");
  await other.run();
  writeFileSync(info.outputPath("large.tirlab"), file);
  expect(tirlab(["run", info.outputPath("large.tirlab")])).toContain("300000");
});

test("the links of a checked dump and of its bug report show the fault", async ({ lab }) => {
  await lab.drop(dump(6, 4));
  await expect(lab.passes).toContainText("TVM's stages");
  await lab.press("Check passes");
  await expect(lab.output).toContainText("The first bad stage is 004_tirx.Pass4");
  const reported = /http:\S+#v\d+\.[\w-]+/.exec(await lab.copied("Copy as a bug report"));
  for (const link of [await lab.link(), String(reported)]) {
    const other = await lab.newTab(link);
    await expect(other.output).toContainText("The first bad stage is 004_tirx.Pass4");
    await expect(other.step("004_tirx.Pass4")).toHaveAttribute("aria-selected", "true");
    await other.page.close();
  }
});

test("an embedded page shows the chosen panes, runs, and never touches saved work", async ({ lab }) => {
  await lab.write(example("fusion.py"));
  for (const pane of ["Parse tree", "Typed graph"]) await lab.press(`Collapse ${pane}`);
  await lab.press("Share");
  const iframe = await lab.copied("Copy as an iframe");
  await lab.write(MINE);

  const tutorial = await lab.page.context().newPage();
  await tutorial.route("**/tutorial.html", (route) => route.fulfill({ contentType: "text/html", body: iframe }));
  await tutorial.goto("tutorial.html");
  const embedded = tutorial.frameLocator("iframe");
  await expect(embedded.getByRole("region", { name: "TIR" })).toContainText("def matmul");
  await expect(embedded.getByRole("region")).toHaveCount(2);
  await embedded.getByRole("textbox", { name: "Program text" }).pressSequentially("# in the frame");
  await embedded.getByRole("button", { name: "Run" }).click();
  await expect(embedded.getByRole("region", { name: "Output" })).toContainText("Ran in");
  await tutorial.goto("icon.svg");

  await lab.reload();
  await expect(lab.editor).toContainText("my own work");
  await expect(await lab.works()).toHaveText([/my own work/, /R\.sigmoid/]);
  await expect(lab.dialog).not.toContainText("in the frame");
});
