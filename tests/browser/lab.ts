// The page as the tests see it. Every test fails on a console error, a request to another origin or a serious axe finding.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { AxeBuilder } from "@axe-core/playwright";
import { test as base, expect, type Locator, type Page } from "@playwright/test";

export { expect };

const EXAMPLE_FOLDER = new URL("../../static/examples/", import.meta.url);
export const EXAMPLES = readdirSync(EXAMPLE_FOLDER);
export const example = (name: string) => readFileSync(new URL(name, EXAMPLE_FOLDER), "utf8");

/** Runs the native command, and gives what it printed. */
export function tirlab(args: string[], input = "") {
  return execFileSync(process.env.TIRLAB ?? "tirlab", args, {
    input,
    encoding: "utf8",
    stdio: "pipe",
    maxBuffer: 1 << 28,
  });
}

/** A graph of `count` operators, with a skip connection around every few. */
export function chain(count: number) {
  const operator = (index: number) =>
    index % 4 === 3 ? `R.add(v${index}, v${index - 3})` : `R.${["nn.relu", "tanh", "negative"][index % 4]}(v${index})`;
  const bindings = Array.from({ length: count }, (_, index) => `        v${index + 1} = ${operator(index)}\n`);
  const head = '@R.function\ndef main(v0: R.Tensor((8, 32), "float32")):\n    with R.dataflow():\n';
  return `${head}${bindings.join("")}        R.output(v${count})\n    return v${count}\n`;
}

/** A module whose functions each apply one operator to four numbers. */
export function module(name: string, functions: Record<string, string>, size = "4") {
  const define = ([function_, operator]: string[]) =>
    `    @R.function\n    def ${function_}(x: R.Tensor((${size},), "float32")):\n        return R.${operator}(x)\n`;
  return `@I.ir_module\nclass ${name}:\n${Object.entries(functions).map(define).join("")}`;
}

/** A stage as TVM's `DumpIR` writes it. */
export const stage = (body: string) => `@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(X: T.Buffer((4,), "float32"), Y: T.Buffer((4,), "float32"), Z: T.Buffer((4,), "float32")):
        for i in range(4):
            Z[i] = X[i] * T.float32(2.0)
        for i in range(4):
            Y[i] = ${body}
`;

/** A folder of `count` stages, which give another answer from stage `bad` on. */
export function dump(count: number, bad: number) {
  const name = (index: number) => `${String(index).padStart(3, "0")}_tirx.Pass${index}.py`;
  const text = (index: number) => stage(`X[${index < bad ? "i" : "3 - i"}] + T.float32(${index}) * T.float32(0)`);
  return Object.fromEntries(Array.from({ length: count }, (_, index) => [name(index), text(index)]));
}

export class Lab {
  readonly source: Locator;
  readonly tree: Locator;
  readonly graph: Locator;
  readonly tir: Locator;
  readonly passes: Locator;
  readonly output: Locator;
  readonly difference: Locator;
  readonly dialog: Locator;
  readonly editor: Locator;
  readonly notice: Locator;

  constructor(readonly page: Page) {
    const region = (name: string) => page.getByRole("region", { name, exact: true });
    this.source = region("Source");
    this.tree = region("Parse tree");
    this.graph = region("Typed graph");
    this.tir = region("TIR");
    this.passes = region("Passes");
    this.output = region("Output");
    this.difference = region("Difference");
    this.dialog = page.getByRole("dialog");
    this.editor = this.source.getByRole("textbox", { name: "Program text" });
    this.notice = page.locator(".notice");
  }

  async open(address = "") {
    await this.page.goto(address);
    await this.settled();
  }

  async settled() {
    await expect(this.page.getByRole("main")).toHaveAttribute("aria-busy", "false");
  }

  /** Pastes over the whole text. */
  async write(text: string, editor = this.editor) {
    await editor.focus();
    await this.page.keyboard.press("ControlOrMeta+a");
    await editor.evaluate((editor, text) => {
      const clipboardData = new DataTransfer();
      clipboardData.setData("text/plain", text);
      editor.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }));
    }, text);
    await this.page.keyboard.press("ControlOrMeta+Home");
    await this.settled();
  }

  /** Types at the start of the text. */
  async type(text: string) {
    await this.editor.press("ControlOrMeta+Home");
    await this.page.keyboard.insertText(text);
    await this.settled();
  }

  async choose(label: string, option: string | { index: number }) {
    await this.page.getByLabel(label, { exact: true }).selectOption(option);
    await this.settled();
  }

  async reload() {
    await this.page.reload();
    await this.settled();
  }

  async newTab(address = "") {
    const other = new Lab(await this.page.context().newPage());
    await other.open(address);
    return other;
  }

  /** Opens the list of saved work, and gives its entries. */
  async works() {
    await this.press("My work");
    await expect(this.dialog).toBeVisible();
    return this.dialog.getByRole("listitem");
  }

  async openWork(text: string) {
    await this.press("Open", (await this.works()).filter({ hasText: text }).first());
    await expect(this.dialog).toBeHidden();
    await this.settled();
  }

  async switchPass(name: string) {
    await this.pick(name);
    await this.passes.getByLabel("On", { exact: true }).click();
    await this.settled();
  }

  async press(name: string, within: Locator | Page = this.page) {
    await within.getByRole("button", { name, exact: true }).click();
    await this.settled();
  }

  step(name: string) {
    return this.passes.getByRole("option").filter({ has: this.page.getByText(name, { exact: true }) });
  }

  async pick(name: string, modifiers: "Shift"[] = []) {
    await this.step(name).first().click({ modifiers });
    await this.settled();
  }

  /** The drawn shape with this title. */
  node(title: string) {
    return this.graph.locator("[data-index]").filter({ has: this.page.getByText(title, { exact: true }) });
  }

  async run() {
    await this.page.getByRole("button", { name: "Run", exact: true }).click();
    await expect(this.output).toContainText("Ran in");
  }

  async drop(files: Record<string, string | Uint8Array>) {
    const named = Object.entries(files).map(([name, content]) => [name, Buffer.from(content).toString("base64")]);
    const dataTransfer = await this.page.evaluateHandle((named) => {
      const transfer = new DataTransfer();
      for (const [name, content] of named) {
        transfer.items.add(new File([Uint8Array.from(atob(content), (byte) => byte.charCodeAt(0))], name));
      }
      return transfer;
    }, named);
    await this.page.dispatchEvent("body", "drop", { dataTransfer });
  }

  async download(button: string) {
    const [download] = await Promise.all([this.page.waitForEvent("download"), this.press(button)]);
    return readFileSync(await download.path());
  }

  async copied(button: string) {
    const read = () => this.page.evaluate(() => navigator.clipboard.readText());
    await this.page.evaluate(() => navigator.clipboard.writeText(""));
    await this.press(button);
    await expect.poll(read).not.toBe("");
    return read();
  }

  /** The whole listing, of which the pane renders only a part. */
  listing() {
    return this.copied("Copy the listing");
  }

  async link() {
    await this.press("Share");
    return this.copied("Copy link");
  }
}

export const test = base.extend<{ lab: Lab }>({
  lab: async ({ page, context, baseURL }, use) => {
    const faults: string[] = [];
    const isOurs = (url: string) => url.startsWith(`${baseURL}`) || url.startsWith("blob:");
    context.on("console", (message) => message.type() === "error" && faults.push(`console: ${message.text()}`));
    context.on("weberror", (error) => faults.push(`uncaught: ${error.error()}`));
    context.on("request", (request) => isOurs(request.url()) || faults.push(`request: ${request.url()}`));
    const lab = new Lab(page);
    await lab.open();
    await use(lab);
    // What is dimmed as out of date is meant to be faint.
    const { violations } = await new AxeBuilder({ page }).setLegacyMode().exclude(".stale > .content").analyze();
    for (const { id, impact, nodes } of violations) {
      if (impact === "serious" || impact === "critical")
        faults.push(`axe: ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
    }
    expect(faults).toEqual([]);
  },
});
