import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { deflateSync } from "node:zlib";
import { example, expect, Lab, test, tirlab } from "./lab";

const MINE = '# my own work\n@R.function\ndef main(x: R.Tensor((2,), "float32")):\n    return R.exp(x)\n';

test("a link restores the whole view in another tab, and runs nothing", async ({ lab, context }) => {
  await lab.write(example("fusion.py"));
  await lab.step("FoldConstant").locator(".switch").click();
  await lab.pick("FuseTIR");
  await lab.press("Diff");
  await lab.press("Collapse Parse tree");
  await lab.press("Results");
  await lab.output.getByLabel("Seed").fill("7");
  await lab.run();

  const link = await lab.link();
  await lab.write(MINE);
  const other = new Lab(await context.newPage());
  await other.open(link);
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
  await lab.page.getByLabel("Examples").selectOption({ index: 13 });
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
  expect((await lab.download("Save as a file")).toString() === large).toBe(true);
});
