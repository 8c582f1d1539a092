import { expect, module, test } from "./lab";

test("a paste's two programs are compared side by side, with their diff and their results", async ({ lab }) => {
  await lab.write(module("Before", { main: "exp" }) + module("Expected", { main: "tanh" }));
  await lab.press("Compare");
  await expect(lab.difference.locator(".removed", { hasText: "R.exp" })).toBeVisible();
  await expect(lab.difference.locator(".added", { hasText: "R.tanh" })).toBeVisible();
  await lab.press("Compare results");
  await expect(lab.difference).toContainText(/results differ.*element \[0\]/);
  expect(await lab.copied("Copy the diff")).toMatch(/^-.*R\.exp.*\n\+.*R\.tanh/m);
});

test("any two texts are compared, in any two languages, and a link holds both", async ({ lab }) => {
  await lab.write(module("M", { main: "exp" }));
  await lab.press("Compare");
  const second = lab.page.getByRole("textbox", { name: "Second program's text" });
  await lab.write('#[version = "0.0.5"]\ndef @main(%x: Tensor[(4), float32]) { exp(%x) }', second);

  const other = await lab.newTab(await lab.link());
  await expect(other.page.getByRole("region", { name: "Second program" })).toContainText("exp(%x)");
  await expect(other.difference).not.toContainText("agree");
  await other.press("Run");
  await expect(other.difference).toContainText("agree");
  await other.press("Compare");
  await expect(other.node("exp")).toBeVisible();
});
