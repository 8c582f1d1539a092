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

  await lab.passes.getByLabel("Changed only").check();
  await expect(lab.step("ExpandMeta")).toHaveCount(0);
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
  await lab.step("InferType").locator(".switch").click();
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
  await expect(lab.output).toContainText(/with the schedule, and in .* without/);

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
