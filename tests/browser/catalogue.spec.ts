import { expect, type Lab, test } from "./lab";

async function find(lab: Lab, query: string, name: string) {
  await lab.press("Add a pass");
  await lab.dialog.getByRole("searchbox").fill(query);
  return lab.dialog.getByRole("listitem", { name, exact: true });
}

test("a pass is found, given arguments, added anywhere, shared and removed", async ({ lab }) => {
  const pass = await find(lab, "fuseops tvm", "relax.transform.FuseOps");
  await expect(pass).toContainText(/(as in|close to) TVM.*It looks for/);
  await lab.dialog.getByLabel("Where to add it").selectOption("Add after FoldConstant");
  await pass.getByLabel("fuse_opt_level").fill("'high'");
  await lab.press("Add", pass);
  await expect(pass.getByRole("alert")).toContainText("fuse_opt_level");
  await pass.getByLabel("fuse_opt_level").fill("0");
  await lab.press("Add", pass);
  await expect(lab.dialog).toBeHidden();
  await expect(lab.tir).toContainText("to relax.transform.FuseOps(fuse_opt_level=0)");

  const other = await lab.newTab(await lab.link());
  const added = other.passes.locator(".step", { hasText: "fuse_opt_level=0" });
  await expect(added).toHaveAttribute("aria-selected", "true");
  await other.press("Remove");
  await expect(added).toHaveCount(0);
  await expect(other.passes.getByRole("button", { name: "Reset passes" })).toBeDisabled();
});

test("a pass's example opens on what the pass changes", async ({ lab }) => {
  await lab.press("Example", await find(lab, "unroll", "tirx.transform.UnrollLoop"));
  await expect(lab.tir).toContainText("to tirx.transform.UnrollLoop");
  await expect(lab.tir.locator(".removed").first()).toBeVisible();
  await expect(lab.passes.locator(".off")).toHaveCount(0);
  await expect(lab.output).toContainText("No problems");
});

test("one choice switches to TVM's pipeline, in which an idle pass says what it looks for", async ({ lab }) => {
  await lab.choose("Pipeline", "TVM's");
  await expect(lab.step("AutoSchedule")).toHaveCount(0);
  await expect(lab.tir).toContainText("def matmul");
  await lab.passes.getByRole("option", { name: "InjectVirtualThread" }).click();
  await expect(lab.passes.locator(".summary")).toContainText("It changed nothing: it looks for");
  await lab.run();
  const other = await lab.newTab(await lab.link());
  await expect(other.page.getByLabel("Pipeline")).toHaveValue("TVM's");
});
