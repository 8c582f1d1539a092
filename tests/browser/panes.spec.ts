import { chain, example, expect, module, test } from "./lab";

test("it opens on an example, with four panes side by side that follow an edit", async ({ lab }) => {
  const boxes = await Promise.all([lab.source, lab.tree, lab.graph, lab.tir].map((pane) => pane.boundingBox()));
  expect(new Set(boxes.map((box) => box?.y)).size).toBe(1);
  await expect(lab.tree).toContainText("FunctionDef");
  await expect(lab.node("matmul")).toContainText("float32[8, 32]");
  await expect(lab.tir).toContainText("def matmul");

  await lab.write(example("dense_layer.py").replace("(8, 64)", "(5, 64)").replaceAll("product", "renamed"));
  await expect(lab.tree).toContainText("renamed");
  await expect(lab.node("matmul")).toContainText("float32[5, 32]");
  await expect(lab.tir).toContainText("(5, 64)");
});

test("an error is underlined at its place, and the other panes keep the last good result, dimmed", async ({ lab }) => {
  // Characters outside ASCII have other lengths in the compiler than in the editor.
  await lab.write(`# 🙂 größer\n${example("dense_layer.py").replace("R.add(product, b)", "R.add(product, bb)")}`);
  await expect(lab.source.locator(".cm-lintRange-error")).toHaveText("bb");
  await expect(lab.output).toContainText("14:37");
  await expect(lab.graph).toHaveClass(/stale/);
  await expect(lab.node("add")).toBeVisible();

  await lab.press("14:37");
  await lab.page.keyboard.press("Delete");
  await expect(lab.output).toContainText("No problems");
  await expect(lab.graph).not.toHaveClass(/stale/);
});

test("the editor colours both languages, tells types and completes names", async ({ lab }) => {
  await expect(lab.source.locator(".tok-keyword").first()).toHaveText("class");
  await lab.editor.locator(".cm-line", { hasText: "biased = " }).hover({ position: { x: 110, y: 10 } });
  await expect(lab.page.locator(".type-hint")).toHaveText("biased: float32[8, 32]");

  await lab.editor.press("ControlOrMeta+End");
  await lab.editor.pressSequentially("R.nn.softm");
  await expect(lab.page.locator(".cm-tooltip-autocomplete")).toContainText("R.nn.softmax");
  await lab.editor.press("Escape");

  await lab.write(example("meta_table.relay"));
  await expect(lab.source.locator(".tok-comment").first()).toContainText("// Relay text");
  await expect(lab.node("nn.softmax")).toContainText("float32[2, 4]");
});

test("one selection runs from source to instruction and back", async ({ lab }) => {
  await lab.node("nn.relu").locator("rect").click();
  await expect(lab.source.locator(".lit").first()).toContainText(/y = |R\.nn\.relu/);
  await expect(lab.tree.getByRole("treeitem", { selected: true })).toBeInViewport();
  await expect(lab.tir.locator(".lit", { hasText: "T.max" })).toBeInViewport();
  await expect(lab.graph.getByRole("group", { name: "Node" })).toContainText("the relax rule");

  await lab.editor.getByText("R.matmul").click();
  await expect(lab.node("matmul")).toHaveClass("lit");
  await expect(lab.node("nn.relu")).not.toHaveClass("lit");

  for (const [tab, instruction] of Object.entries({ CLIF: /fma|fmul/, x86: /vfmadd|mulps/, Wasm: /f32x4/ })) {
    await lab.press(tab, lab.tir);
    expect(await lab.listing()).toMatch(instruction);
    await lab.editor.getByText("R.matmul").click();
    await expect(lab.tir.locator(".cm-line.lit").first()).toBeAttached();
  }
  await expect(lab.source.locator(".lit")).toHaveCount(0);
  await lab.tir.locator(".cm-line.lit").first().click();
  await expect(lab.source.locator(".lit", { hasText: "R.matmul" }).first()).toBeVisible();
});

test("operators that share a kernel each find its loops", async ({ lab }) => {
  await lab.write(example("fusion.py"));
  await lab.editor.locator(".cm-line", { hasText: "value = " }).getByText("R.matmul").click();
  await expect(lab.tir.locator(".lit", { hasText: "def matmul" })).toBeVisible();
});

test("the tree folds, by pointer and by keyboard", async ({ lab }) => {
  const item = lab.tree.getByRole("treeitem", { name: /FunctionDef/ });
  await item.locator(".twist").click();
  await expect(item).toHaveAttribute("aria-expanded", "false");
  await expect(lab.tree).not.toContainText("Return");
  await item.click();
  await lab.page.keyboard.press("ArrowRight");
  await expect(lab.tree).toContainText("Return");
});

test("fused groups are boxes that fold, a node says why it was not fused, and the drawing saves", async ({ lab }) => {
  await lab.write(example("fusion.py"));
  await lab.graph.getByRole("searchbox").fill("tanh");
  await expect(lab.graph).toContainText("1 found");
  await expect(lab.graph.getByRole("group", { name: "Node" })).toContainText("not fused");

  await lab.pick("FuseOps");
  await lab.press("Fit");
  await expect(lab.node("tanh").or(lab.node("tir_tanh"))).toBeVisible();
  await lab.graph.locator(".group", { hasText: "tanh" }).locator(".fold").click();
  await expect(lab.node("tanh").or(lab.node("tir_tanh"))).toHaveCount(0);
  expect((await lab.download("Save as SVG")).toString()).toMatch(/^<svg .*float32\[16, 32\].*<\/svg>$/s);
});

test("of a large program only what is in sight is rendered, and it pans and zooms", async ({ lab }) => {
  await lab.write(chain(1000));
  await expect(lab.node("v0")).toBeInViewport();
  expect(await lab.page.locator("*").count()).toBeLessThan(5000);

  await lab.graph.getByRole("application").hover();
  await lab.page.mouse.wheel(0, 5000);
  await expect(lab.node("v0")).toHaveCount(0);
  await lab.graph.getByRole("searchbox").fill("v1000");
  await expect(lab.node("result")).toBeInViewport();
  await expect(lab.source.getByText("v1000").first()).toBeInViewport();

  const width = async () => (await lab.node("result").boundingBox())?.width ?? 0;
  const before = await width();
  await lab.press("Zoom in");
  expect(await width()).toBeGreaterThan(1.2 * before);
});

test("names and strings full of HTML stay text", async ({ lab }) => {
  const markup = "</text><img src=x onerror=alert(1)><script>";
  await lab.write(`@T.prim_func(s_tir=True)
def main(A: T.Buffer((4,), "float32")):
    T.func_attr({"${markup}": "${markup}"})
    for i in range(4):
        with T.sblock("${markup}"):
            vi = T.axis.spatial(4, i)
            A[vi] = T.float32(1)
`);
  await expect(lab.graph).toContainText("</text><img src=x");
  await expect(lab.tir).toContainText(markup);
  await lab.graph.locator(".kernel rect").click();
  await expect(lab.graph.getByRole("group", { name: "Node" })).toContainText(markup);
  expect((await lab.download("Save as SVG")).toString()).not.toContain("<img");

  await lab.write(`@R.function\ndef main(x: R.Tensor((4,), "${markup}")):\n    return x\n`);
  await expect(lab.output).toContainText("<img src=x");
  await expect(lab.page.locator("main img[src], main script")).toHaveCount(0);
});

test("TIR is compact and needs no sideways scrolling, and one switch or Copy gives TVM's exact text", async ({
  lab,
}) => {
  await lab.write(example("convolution.py"));
  await expect(lab.tir).not.toContainText("T.int64(");
  const overflow = (frame: Element) => frame.scrollWidth - frame.clientWidth;
  expect(await lab.tir.locator(".cm-scroller").evaluate(overflow)).toBe(0);
  expect(await lab.listing()).toContain("T.int64(");
  await lab.tir.getByLabel("Exact text").check();
  await expect(lab.tir).toContainText("T.int64(");
});

test("each pane comes back from being collapsed or maximised", async ({ lab }) => {
  const contents = {
    Source: lab.editor.getByText("R.matmul"),
    "Parse tree": lab.tree.getByText("FunctionDef"),
    "Typed graph": lab.node("matmul"),
    TIR: lab.tir.getByText("matmul").first(),
  };
  for (const [name, content] of Object.entries(contents)) {
    await lab.press(`Collapse ${name}`);
    await expect(content).toBeHidden();
    for (const other of Object.values(contents)) if (other !== content) await expect(other).toBeVisible();
    await lab.press(`Expand ${name}`);
    await lab.press(`Maximise ${name}`);
    await expect(content).toBeVisible();
    expect((await lab.page.getByRole("region", { name, exact: true }).boundingBox())?.width).toBe(1440);
    await lab.press(`Restore ${name}`);
    for (const each of Object.values(contents)) await expect(each).toBeVisible();
  }
});

test("the graph opens fitted", async ({ lab }) => {
  await lab.choose("Examples", "Attention");
  for (const title of ["q", "k", "v", "result"]) await expect(lab.node(title)).toBeInViewport({ ratio: 1 });
});

test("the Function chooser and the tabs are whole at 900 px", async ({ lab }) => {
  await lab.page.setViewportSize({ width: 900, height: 700 });
  await lab.write(module("M", { main: "exp", other: "tanh" }));
  const controls = [lab.page.getByLabel("Function"), ...(await lab.tir.locator("header button").all())];
  for (const control of controls) await expect(control).toBeInViewport({ ratio: 1 });
});

test("a dimmed pane lights nothing", async ({ lab }) => {
  await lab.write(example("dense_layer.py").replace("return y", "return yy"));
  await lab.editor.getByText("R.matmul").click();
  await expect(lab.tree.getByRole("treeitem", { selected: true })).toBeVisible();
  await expect(lab.page.locator(".stale .lit, .stale .near")).toHaveCount(0);
});

test("a click lands on the line that a type's tooltip covers", async ({ lab }) => {
  await lab.editor.getByText("R.add").hover();
  const hint = await lab.page.locator(".type-hint").boundingBox();
  await lab.page.mouse.click((hint?.x ?? 0) + 8, (hint?.y ?? 0) + 12);
  await expect(lab.node("matmul")).toHaveClass("lit");
});

const CALLS = `@I.ir_module
class Module:
    @R.function(private=True)
    def inner(x: R.Tensor((4,), "float32")):
        return R.tanh(x)

    @R.function
    def main(x: R.Tensor((4,), "float32")):
        y = Module.inner(x)
        y = Module.inner(y)
        return R.exp(y)
`;

test("of two boxes whose results share a name, one folds", async ({ lab }) => {
  await lab.write(CALLS);
  await lab.graph.locator(".fold").first().click();
  await lab.settled();
  await expect(lab.node("tanh")).toHaveCount(1);
});

test("Find takes a name as it is written, looks into folded boxes, and follows the program", async ({ lab }) => {
  await lab.write(CALLS);
  await lab.graph.getByRole("searchbox").fill("R.tanh");
  await expect(lab.graph).toContainText("2 found");
  await lab.page.keyboard.press("Enter");
  await expect(lab.node("tanh").first()).toHaveClass("lit");
  await lab.write(example("dense_layer.py"));
  await expect(lab.graph).toContainText("0 found");
});
