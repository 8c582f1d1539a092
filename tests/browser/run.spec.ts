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
  await lab.write(
    '@T.prim_func\ndef main(A: T.Buffer((1,), "int32")):\n    A[0] = 1\n    while A[0] > 0:\n        A[0] = 1\n',
  );
  await lab.press("Run");
  await lab.write(example("dense_layer.py"));
  await expect(lab.node("matmul")).toBeVisible();
  await lab.press("Stop");
  await lab.run();
});

test("a number that is being typed stays when a result arrives", async ({ lab }) => {
  await lab.press("Results");
  const seed = lab.output.getByLabel("Seed");
  await seed.fill("7");
  // A real click would take the focus, and so end the typing.
  await lab.page.getByRole("button", { name: "Run", exact: true }).dispatchEvent("click");
  await expect(lab.output).toContainText("Ran in");
  await expect(seed).toHaveValue("7");
  await seed.blur();
  await expect(lab.output).toContainText("have changed since");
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
