import { chain, example, expect, test } from "./lab";

test("work and view survive a reload", async ({ lab }) => {
  await lab.write(example("attention.py"));
  await lab.pick("FuseTIR");
  await lab.page.reload();
  await expect(lab.editor).toContainText("R.nn.softmax");
  await expect(lab.tir).toContainText("after FuseTIR");
});

test("the theme follows the system until it is switched", async ({ lab }) => {
  const isDark = () =>
    lab.page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)) < 128);
  expect(await isDark()).toBe(false);
  await lab.page.emulateMedia({ colorScheme: "dark" });
  expect(await isDark()).toBe(true);
  await lab.page.emulateMedia({ colorScheme: "light" });
  await lab.press("Switch between light and dark");
  await lab.page.reload();
  await lab.run();
  expect(await isDark()).toBe(true);
});

test("panes resize and collapse, and the graph is walked, by keyboard", async ({ lab }) => {
  const width = async () => (await lab.source.boundingBox())?.width ?? 0;
  const before = await width();
  await lab.editor.press("Escape");
  await expect(lab.source.getByText("Esc, then Tab")).toBeVisible();
  await lab.page.keyboard.press("Tab");
  await expect(lab.page.getByRole("separator", { name: "Width of Source" })).toBeFocused();
  await lab.page.keyboard.press("ArrowRight");
  expect(await width()).toBeCloseTo(before + 24, -1);

  await lab.graph.getByRole("application").press("ArrowDown");
  await expect(lab.node("x")).toHaveClass("lit");
  await lab.page.getByRole("button", { name: "Collapse Source" }).press("Enter");
  expect(await width()).toBeLessThan(40);
});

test("on a phone the panes are tabs, and nothing overflows", async ({ lab }) => {
  await lab.page.setViewportSize({ width: 390, height: 844 });
  await expect(lab.graph).toBeHidden();
  await lab.press("Typed graph");
  await expect(lab.node("matmul")).toBeInViewport();
  await expect(lab.source).toBeHidden();
  await lab.run();
  await expect(lab.page.getByRole("button", { name: "Share" })).toBeInViewport({ ratio: 1 });
  expect(await lab.page.evaluate(() => document.body.scrollWidth)).toBe(390);
});

test("the graph's arrow keys start at the selection", async ({ lab }) => {
  await lab.editor.getByText("R.add").click();
  await lab.graph.getByRole("application").press("ArrowDown");
  await expect(lab.node("nn.relu")).toHaveClass("lit");
});

test("on a phone, what was tapped is in view in the pane that is opened next", async ({ lab }) => {
  await lab.page.setViewportSize({ width: 390, height: 844 });
  await lab.write(chain(120).replace("v119 = R.negative", "v119 = R.sigmoid"));
  await lab.editor.press("ControlOrMeta+End");
  await lab.editor.getByText("R.sigmoid").click();
  await lab.press("Typed graph");
  await expect(lab.node("sigmoid")).toBeInViewport();
  await lab.press("Parse tree");
  await expect(lab.tree.getByRole("treeitem", { selected: true })).toBeInViewport();
  await lab.press("TIR");
  await expect(lab.tir.locator(".lit").first()).toBeInViewport();
});
