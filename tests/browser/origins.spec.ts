// Each operator lights its own code, through inlining, fusion and shared kernels.
import { EXAMPLES, example, expect, type Lab, test } from "./lab";

/** An operator's name, as the editor colours it. */
const OPERATOR = /^R\.(?!Tensor|Tuple|Shape|function|dataflow|output|const|call_tir|shape)[\w.]+$|^(nn\.\w+|add)$/;
/** These only rename or move data, which their user's kernel then reads in place. */
const LEAVES_NO_CODE = /reshape|flatten|permute_dims/;

const litText = async (lab: Lab) => (await lab.source.locator(".lit").allTextContents()).join("");

for (const name of EXAMPLES.filter((name) => /\bR\.function/.test(example(name)) && name.endsWith(".py"))) {
  test(`each operator of ${name} lights its instructions, and they light it`, async ({ lab }) => {
    await lab.page.setViewportSize({ width: 1920, height: 1200 });
    await lab.write(example(name));
    const operators = lab.editor.locator(".tok-typeName").filter({ hasText: OPERATOR, hasNotText: LEAVES_NO_CODE });
    for (const tab of ["TIR", "LIR", "CLIF", "x86", "Wasm"]) {
      await lab.press(tab, lab.tir);
      for (let index = 0; index < (await operators.count()); index++) {
        const operator = String(await operators.nth(index).textContent());
        await operators.nth(index).click();
        const line = lab.tir.locator(".cm-line.lit").last();
        await expect(line, `${operator} in ${tab}`).toBeAttached();
        await line.click({ position: { x: 20, y: 5 } });
        await expect.poll(() => litText(lab), `${operator} from ${tab}`).toContain(operator);
      }
    }
  });
}

test("every operator of a fused kernel lights its node", async ({ lab }) => {
  await lab.pick("FuseTIR");
  for (const operator of ["R.matmul", "R.add", "R.nn.relu"]) {
    await lab.editor.getByText("return").click();
    await lab.editor.getByText(operator).click();
    await expect(lab.node("fused_matmul_add_relu")).toHaveClass("lit");
  }
});

test("an operator does not light the code of a call in its arguments", async ({ lab }) => {
  await lab.write(example("backend.py"));
  await lab.editor.getByText("R.tanh").click();
  await expect(lab.tir.locator(".lit", { hasText: "T.tanh" })).toBeVisible();
  await expect(lab.tir.locator(".lit", { hasText: "matmul" })).toHaveCount(0);
});
