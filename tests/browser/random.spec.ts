// A seeded random walk over the page's controls. SEEDS=100 takes more walks.
import { example, expect, type Lab, module, test } from "./lab";

const SEEDS = Number(process.env.SEEDS ?? 2);
const STEPS = 45;

const TEXTS = [
  module("M", { main: "exp", other: "tanh" }),
  module("Before", { main: "exp" }) + module("After", { first: "tanh", second: "negative" }),
  module("M", { main: "sigmoid" }, '"n"'),
  example("backend.py"),
  example("schedule.py"),
];
/** Nothing needs these, so the program stays sound without them. */
const OPTIONAL_PASSES = ["FoldConstant", "FuseOps", "AutoSchedule", "StaticPlanBlockMemory", "LoopPartition"];

class Walk {
  /** Each text starts with one of these, and none may be lost. */
  readonly marks: string[] = [];

  constructor(private state: number) {}

  /** A linear congruential generator, with the constants of Numerical Recipes. */
  below(count: number) {
    this.state = (Math.imul(this.state, 1664525) + 1013904223) >>> 0;
    return Math.floor((this.state / 2 ** 32) * count);
  }

  oneOf<T>(things: T[]) {
    return things[this.below(things.length)];
  }

  mark() {
    this.marks.push(`# mark ${this.marks.length}.`);
    return `${this.marks.at(-1)}\n`;
  }
}

async function showSource(lab: Lab) {
  for (const button of await lab.page.getByRole("button", { name: /^Restore / }).all()) await button.click();
  for (const button of await lab.page.getByRole("button", { name: "Expand Source" }).all()) await button.click();
}

const ACTIONS: Record<string, (lab: Lab, walk: Walk) => Promise<unknown>> = {
  paste: (lab, walk) => showSource(lab).then(() => lab.write(walk.mark() + walk.oneOf(TEXTS))),
  type: (lab, walk) => showSource(lab).then(() => lab.type(walk.mark())),
  reload: (lab) => lab.reload(),
  async menu(lab, walk) {
    const menu = walk.oneOf(await lab.page.getByRole("combobox").all());
    const count = await menu.locator("option").count();
    await menu.selectOption({ index: Math.min(count - 1, 1 + walk.below(count)) });
  },
  async button(lab, walk) {
    const names = /^(Collapse|Expand|Maximise|Restore) |^(TIR|Module|Trace|Wasm|Diff|Compare|Reset passes|Memory|Fit)$/;
    await walk.oneOf(await lab.page.getByRole("button", { name: names, disabled: false }).all()).click();
  },
  async step(lab, walk) {
    await walk.oneOf(await lab.passes.getByRole("listbox").getByRole("option").all())?.click();
  },
  async pass(lab, walk) {
    const name = walk.oneOf(OPTIONAL_PASSES);
    if (await lab.step(name).first().isVisible()) await lab.switchPass(name);
  },
  async number(lab, walk) {
    if (await lab.output.isHidden()) return;
    await lab.press("Results");
    await walk.oneOf(await lab.output.getByRole("spinbutton").all()).fill(String(1 + walk.below(9)));
  },
  async savedWork(lab, walk) {
    const entry = walk.oneOf(await (await lab.works()).all());
    await (entry ? lab.press("Open", entry) : lab.press("Close"));
    await expect(lab.dialog).toBeHidden();
  },
};

async function expectAlive(lab: Lab) {
  await lab.settled();
  await expect(lab.page.locator(".stale, .count.error")).toHaveCount(0);
  const contents = new Map([
    [lab.source, ".cm-line span"],
    [lab.tree, "[role=treeitem]"],
    [lab.graph, ".graph rect"],
    [lab.tir, ".cm-line span"],
  ]);
  for (const [pane, content] of contents) {
    if (await pane.locator("> .content").isVisible()) await expect(pane.locator(content).first()).toBeVisible();
  }
}

for (let seed = 1; seed <= SEEDS; seed++) {
  test(`random walk ${seed} reaches no dead pane and loses no text`, async ({ lab }) => {
    test.slow();
    const walk = new Walk(Math.imul(seed, 0x9e3779b1));
    const tabs = [lab, await lab.newTab()];
    for (let step = 0; step < STEPS; step++) {
      const [tab, action] = [walk.below(2), walk.oneOf(Object.keys(ACTIONS))];
      await test.step(`${step}: ${action} in tab ${tab}`, async () => {
        for (const button of await tabs[tab].page.getByRole("button", { name: "Dismiss" }).all()) await button.click();
        await ACTIONS[action](tabs[tab], walk);
        await expectAlive(tabs[tab]);
      });
    }
    for (const tab of tabs) {
      await showSource(tab);
      if (await tab.difference.isVisible()) await tab.press("Compare");
      await tab.choose("Pipeline", "tirlab's");
      await tab.run();
    }
    await tabs[1].page.goto("icon.svg");
    await lab.reload();
    await lab.works();
    for (const mark of walk.marks) await expect(lab.dialog).toContainText(mark);
  });
}
