import { example, expect, test } from "./lab";

test("a pass has a time and a summary, and shows the program at its point or as a diff", async ({ lab }) => {
  await expect(lab.step("FuseTIR")).toContainText("ms");
  await expect(lab.step("ExpandMeta")).toHaveClass(/unchanged/);
  await lab.pick("FuseTIR");
  await expect(lab.passes.locator(".summary")).toContainText(/FuseTIR \w+/);
  await expect(lab.graph).toContainText("fused_matmul_add_relu");

  await lab.press("Diff");
  await expect(lab.tir.locator(".added", { hasText: "def fused_matmul_add_relu" })).toBeVisible();
  await expect(lab.tir.locator(".removed").first()).toBeVisible();

  await lab.pick("Parse");
  await lab.pick("VectorizeLoop", ["Shift"]);
  await expect(lab.tir).toContainText("from Parse to VectorizeLoop");

  const nameWidth = async () => (await lab.step("ExpandMeta").locator(".name").boundingBox())?.width;
  expect(await nameWidth()).toBeLessThan(2);
  expect((await lab.passes.boundingBox())?.height).toBeLessThan(100);
  await lab.passes.getByLabel("Show all").check();
  expect(await nameWidth()).toBeGreaterThan(40);
});

test("arrow keys step through the passes", async ({ lab }) => {
  await lab.pick("FuseOps");
  await lab.page.keyboard.press("ArrowRight");
  await expect(lab.step("FuseTIR")).toHaveAttribute("aria-selected", "true");
  await expect(lab.tir).toContainText("after FuseTIR");
});

test("passes switch off and move, and a pipeline that cannot work says why", async ({ lab }) => {
  await lab.pick("FuseOps");
  await lab.passes.getByLabel("On", { exact: true }).uncheck();
  await expect(lab.step("FuseOps")).toContainText("off");
  await lab.pick("FuseTIR");
  await expect(lab.graph).not.toContainText("fused_");
  await lab.run();

  const place = async () => (await lab.passes.locator(".name").allTextContents()).indexOf("FuseTIR");
  const before = await place();
  await lab.press("Earlier");
  await expect.poll(place).toBe(before - 1);

  await lab.press("Reset passes");
  await lab.switchPass("InferType");
  await lab.output.getByRole("button", { name: "Problems" }).click();
  await expect(lab.output).toContainText("InferType");
});

test("each primitive of a schedule is a step with its diff, and Run times before and after", async ({ lab }) => {
  await lab.write(example("schedule.py"));
  await expect(lab.passes.locator(".primitive")).toHaveText([/split/, /reorder/, /vectorize/, /decompose_reduction/]);
  await lab.passes.locator(".primitive", { hasText: "vectorize" }).click();
  await lab.press("Diff");
  await expect(lab.tir.locator(".added", { hasText: "T.vectorized(16)" })).toBeVisible();
  await expect(lab.source.locator(".lit").first()).toContainText("sch.vectorize");
  await lab.run();
  await expect(lab.output).toContainText(/with the schedule, and in .* with the loops of main as written/);

  await lab.write(example("schedule.py").replace("sch.vectorize(j_inner)", "sch.vectorize(k)"));
  await lab.output.getByRole("button", { name: "Problems" }).click();
  await expect(lab.output).toContainText(/reduc/);
  await expect(lab.passes.locator(".failed")).toContainText("Schedule");
});

test("the automatic schedule's trace can be read and copied", async ({ lab }) => {
  await lab.press("Trace", lab.tir);
  expect(await lab.listing()).toContain("sch.split(");
});

test("a backend that the text declares is a target, with its region drawn", async ({ lab }) => {
  await lab.write(example("backend.py"));
  await expect(lab.graph.locator(".region")).toContainText("pebble");
  await expect(lab.node("pebble.dense_relu")).toBeVisible();
  await lab.page.getByLabel("Target").selectOption("Target: x86-64");
  await expect(lab.graph.locator(".region")).toHaveCount(0);
  await lab.page.getByLabel("Target").selectOption("Target: pebble");
  await expect(lab.graph.locator(".region")).toHaveCount(1);
});

test("a second click on Later moves the pass again", async ({ lab }) => {
  await lab.pick("FoldConstant");
  const place = async () => (await lab.passes.locator(".name").allTextContents()).indexOf("FoldConstant");
  const [before, button] = [await place(), await lab.passes.getByRole("button", { name: "Later" }).boundingBox()];
  for (const _ of [1, 2]) await lab.page.mouse.click((button?.x ?? 0) + 10, (button?.y ?? 0) + 10);
  await expect.poll(place).toBe(before + 2);
});

test("a diff is copied as a unified diff", async ({ lab }) => {
  await lab.pick("FuseTIR");
  await lab.press("Diff");
  expect(await lab.listing()).toMatch(
    /^--- .*\n\+\+\+ .*\n@@ -\d+,\d+ \+\d+,\d+ @@\n[\s\S]*^\+ +def fused_matmul_add_relu/m,
  );
});

test("the overview shows Relay as it was written, and its errors name its operators", async ({ lab }) => {
  await lab.write(example("meta_table.relay"));
  await expect(lab.node("nn.dense")).toBeVisible();
  await lab.write(
    '#[version = "0.0.5"]\ndef @main(%x: Tensor[(2, 3), float32], %w: Tensor[(4, 5), float32]) { nn.dense(%x, %w) }',
  );
  await expect(lab.output).toContainText("nn.dense");
  await expect(lab.output).not.toContainText("matmul");
});
