import { readFileSync } from "node:fs";
import { readNpz, writeNpz } from "./formats";
import { EXAMPLES, example, expect, test, tirlab } from "./lab";

test("every example in the menu gives what the native interpreter gives", async ({ lab }, info) => {
  test.slow();
  const menu = lab.page.getByLabel("Examples");
  await expect(menu.locator("option")).toHaveCount(EXAMPLES.length + 1);
  for (let index = 1; index <= EXAMPLES.length; index++) {
    await menu.selectOption({ index });
    await lab.settled();
    const [link, out] = [await lab.link(), info.outputPath("expected.npz")];
    const title = `example ${index}`;
    await expect.soft(lab.output.locator(".error"), title).toHaveCount(0, { timeout: 100 });
    if ((await menu.locator("option").nth(index).textContent()) === "A missing barrier") {
      await lab.page.getByRole("button", { name: "Run", exact: true }).click();
      await expect(lab.output).toContainText("race on A_tile");
      continue;
    }
    await lab.run();
    tirlab(["run", link, "--engine", "interp", "--out", out]);
    const [actual, expected] = [readNpz(await lab.download("Save as .npz")), readNpz(readFileSync(out))];
    expect(
      actual.map((array) => array.length),
      title,
    ).toEqual(expected.map((array) => array.length));
    const [ours, theirs] = [actual.flat(), expected.flat()];
    const wrong = ours.findIndex((value, at) => !(Math.abs(value - theirs[at]) <= 1e-4 * (1 + Math.abs(theirs[at]))));
    expect(wrong, `${title}: ${ours[wrong]} against ${theirs[wrong]}`).toBe(-1);
  }
});

test("dropped inputs give values as a table and a heat map", async ({ lab }) => {
  await lab.write('@R.function\ndef main(x: R.Tensor(("n",), "float32")):\n    return R.multiply(x, x)\n');
  await lab.drop({ "inputs.npz": writeNpz("x", [1.5, -2, 3]) });
  await expect(lab.output).toContainText("Inputs from inputs.npz");
  await lab.run();
  await expect(lab.output.locator("tbody td")).toHaveText(["2.25", "4.0", "9.0"]);
  await expect(lab.output.getByRole("img", { name: /Heat map/ })).toHaveAttribute("width", "3");

  await lab.press("Use seeded inputs");
  await lab.output.getByLabel("n", { exact: true }).fill("5");
  await lab.page.keyboard.press("Enter");
  await lab.run();
  await expect(lab.output.locator("tbody td")).toHaveCount(5);
});

test("a run gives time by kernel, and the storage plan is drawn", async ({ lab }) => {
  await lab.write(example("convolution.py"));
  await lab.run();
  await lab.press("Profile");
  await expect(lab.output.getByRole("row", { name: /conv2d/ }).first()).toContainText(/\d (µs|ms)/);
  await lab.press("Memory");
  await lab.output.locator(".storage.own").getByRole("button", { name: "float32[1, 16, 4, 4]" }).click();
  await expect(lab.source.locator(".lit").first()).toBeVisible();
  expect(await lab.output.locator(".storage:not(.own) button").count()).toBeGreaterThan(
    await lab.output.locator(".storage:not(.own)").count(),
  );
});

test("a trap is shown at its source line", async ({ lab }) => {
  await lab.write('@T.prim_func\ndef main(A: T.Buffer((4,), "int32")):\n    A[0] = 9\n    A[A[0]] = 1\n');
  await lab.page.keyboard.press("ControlOrMeta+Enter");
  await expect(lab.output.getByRole("button", { name: /^4:/ })).toBeVisible();
  await expect(lab.source.locator(".cm-line", { has: lab.page.locator(".cm-lintRange-error") })).toContainText(
    "A[A[0]]",
  );
});

test("Stop ends a program that never would, and the page works meanwhile and after", async ({ lab }) => {
  await lab.run();
  await lab.write(
    '@T.prim_func\ndef main(A: T.Buffer((1,), "int32")):\n    A[0] = 1\n    while A[0] > 0:\n        A[0] = 1\n',
  );
  await lab.press("Run");
  await lab.write(example("dense_layer.py"));
  await expect(lab.node("matmul")).toBeVisible();
  await lab.press("Stop");
  await expect(lab.output).toContainText("Stopped");
  await expect(lab.output).not.toContainText("Ran in");
  await lab.run();
});

test("Ctrl+Enter runs with the seed that was just typed", async ({ lab }) => {
  await lab.run();
  const summary = lab.output.locator(".values h3");
  const before = String(await summary.textContent());
  await lab.output.getByLabel("Seed").fill("7");
  await lab.page.keyboard.press("ControlOrMeta+Enter");
  await expect(summary).not.toHaveText(before);
  await expect(lab.output).not.toContainText("have changed since");
  await expect(lab.output.getByLabel("Seed")).toHaveValue("7");
});

test("a schedule is timed against its own kernel as written, with the other kernels as they were", async ({ lab }) => {
  await lab.write(`@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def double(A: T.Buffer((128, 128), "float32"), B: T.Buffer((128, 128), "float32")):
        for i, j in T.grid(128, 128):
            with T.sblock("B"):
                vi, vj = T.axis.remap("SS", [i, j])
                B[vi, vj] = A[vi, vj] * T.float32(2)

    @R.function
    def main(x: R.Tensor((128, 512), "float32"), w: R.Tensor((512, 128), "float32")):
        y = R.matmul(x, w)
        return R.call_tir(Module.double, (y,), R.Tensor((128, 128), "float32"))

sch = s_tir.Schedule(Module)
i, j = sch.get_loops(sch.get_sblock("B", func_name="double"))
sch.split(i, factors=[None, 1])
`);
  await lab.run();
  await expect(lab.output).toContainText("with the loops of double as written");
});

test("without a storage plan, intermediate tensors are not called results", async ({ lab }) => {
  await lab.switchPass("FuseOps");
  await lab.switchPass("StaticPlanBlockMemory");
  await lab.press("Memory");
  await expect(lab.output.locator(".storage > span")).toHaveText([/^intermediate/, /^intermediate/, /^result/]);
});

test("a heat map pools its values, and marks a lone NaN", async ({ lab }) => {
  await lab.write('@R.function\ndef main(x: R.Tensor((1024,), "float32")):\n    return R.negative(x)\n');
  const values = Array.from({ length: 1024 }, (_, index) => (index === 501 ? Number.NaN : index % 4));
  await lab.drop({ "inputs.npz": writeNpz("x", values) });
  await expect(lab.output).toContainText("Inputs from inputs.npz");
  await lab.run();
  const colours = await lab.output.locator("canvas").evaluate((canvas: HTMLCanvasElement) => {
    const pixel = (x: number) => String(canvas.getContext("2d")?.getImageData(x, 0, 1, 1).data);
    return Array.from({ length: canvas.width }, (_, x) => pixel(x));
  });
  expect(colours.filter((colour) => colour !== "224,120,20,255")).toEqual(["220,0,200,255"]);
});

test("a constant index past a buffer's end is underlined before any run", async ({ lab }) => {
  await lab.write('@T.prim_func\ndef main(A: T.Buffer((4,), "int32")):\n    A[4] = 1\n');
  await expect(lab.source.locator(".cm-lintRange").first()).toContainText("A[");
});

test("a message names the page's control, and no flag of the command", async ({ lab }) => {
  await lab.write(
    '@R.function\ndef main(x: R.Tensor((4,), "float32")):\n    w: R.Tensor((4,), "float32") = metadata["relax.expr.Constant"][0]\n    return R.add(x, w)\n',
  );
  await lab.press("Run");
  await expect(lab.output.locator(".problems")).toContainText("Random values for omitted constants");
  await expect(lab.output).not.toContainText("--");
  await lab.output.getByLabel("Random values for omitted constants").check();
  await lab.run();
});

test("when a worker dies the page says so, keeps the text and goes on", async ({ lab }) => {
  for (const worker of lab.page.workers()) {
    await worker.evaluate(() => {
      self.postMessage = () => {
        throw new Error("out of memory");
      };
    });
  }
  await lab.write(example("fusion.py"));
  await expect(lab.notice).toContainText("The compiler stopped");
  await expect(lab.editor).toContainText("R.sigmoid");
  await lab.editor.press("Enter");
  await expect(lab.node("sigmoid")).toBeAttached();
});

test("with no WebGPU, a GPU program is simulated and says so", async ({ lab }) => {
  await lab.write(example("gpu_matmul.py"));
  await lab.run();
  await expect(lab.output).toContainText("simulated the GPU's threads");
  await expect(lab.output).toContainText("This browser has no WebGPU");
});
