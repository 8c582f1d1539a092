// A choice that was made for one text does no harm to the next.
import { example, expect, type Lab, module, test, tirlab } from "./lab";

async function expectAlive(lab: Lab) {
  for (const _ of ["as it is", "after a reload"]) {
    await expect(lab.node("matmul")).toBeVisible();
    await expect(lab.tir).toContainText("def matmul");
    await expect(lab.page.locator(".stale")).toHaveCount(0);
    await lab.run();
    await lab.reload();
  }
}

test("a chosen function does not outlive its text", async ({ lab }) => {
  await lab.write(module("M", { main: "exp", other: "tanh" }));
  await lab.choose("Function", "Function: other");
  await expect(lab.node("tanh")).toBeVisible();
  await lab.write(example("dense_layer.py"));
  await expectAlive(lab);
});

test("a chosen program does not outlive its text", async ({ lab }) => {
  await lab.write(module("Before", { main: "exp" }) + module("After", { main: "tanh" }));
  await lab.choose("Program", { index: 1 });
  await lab.write(example("dense_layer.py"));
  await expectAlive(lab);
});

test("a size does not outlive its text", async ({ lab }) => {
  await lab.write(module("M", { main: "exp" }, '"n"'));
  await lab.press("Results");
  await lab.output.getByLabel("n", { exact: true }).fill("5");
  await lab.write(example("dense_layer.py"));
  await expectAlive(lab);
});

test("a pass stays off while backends and targets come and go", async ({ lab }) => {
  await lab.switchPass("FoldConstant");
  await lab.pick("Overview");
  await lab.write(example("backend.py"));
  await expect(lab.graph.locator(".region")).toContainText("pebble");
  await lab.choose("Target", "Target: pebble");
  await expect(lab.step("FoldConstant")).toContainText("off");

  await lab.write(example("dense_layer.py"));
  await expect(lab.output).toContainText("No problems");
  await lab.choose("Target", "Target: x86-64");
  await expect(lab.step("FoldConstant")).toContainText("off");
  await expectAlive(lab);
});

const FACTORY = `def make(n: int, dtype: str):
    @T.prim_func
    def main(A: T.Buffer((n,), dtype), B: T.Buffer((n,), dtype)):
        for i in range(n):
            B[i] = A[i] + A[i]
    return main
`;

test("a kernel factory's parameters have fields, whose values do not outlive its text", async ({ lab }) => {
  await lab.write(FACTORY);
  const fields = lab.source.getByRole("group", { name: "Parameters" });
  await expect(fields.getByLabel("dtype")).toHaveAttribute("placeholder", "float32");
  await expect(lab.output).toContainText("nothing gives make its arguments");
  await fields.getByLabel("n", { exact: true }).pressSequentially("12");
  await fields.getByLabel("dtype").pressSequentially("int32");
  await expect(lab.tir).toContainText('(12,), "int32"');
  await expect(lab.output).toContainText("No problems");
  expect(tirlab(["show", await lab.link(), "--stage", "tir"])).toContain('(12,), "int32"');

  await lab.write(example("dense_layer.py"));
  await expect(fields).toBeHidden();
  await expect(lab.output).toContainText("No problems");
  await expectAlive(lab);
});

test("the code tabs follow the target", async ({ lab }) => {
  const tabs = lab.tir.locator("header .toggle");
  await expect(tabs).toHaveText(["TIR", "Module", "Trace", "LIR", "CLIF", "x86", "Wasm"]);
  await lab.press("x86", lab.tir);
  await lab.choose("Target", "Target: aarch64");
  await expect(lab.tir.getByRole("button", { name: "Arm" })).toHaveAttribute("aria-pressed", "true");
  expect(await lab.listing()).toContain("fmla");
});
