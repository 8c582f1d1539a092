import { gzipSync } from "node:zlib";
import { expect, test } from "./lab";

/** In gzipped bytes, before the first three panes show. It stops growth: the goal, which is not met, is 2.5 MB. */
const CEILING = 3_050_000;

test("the first panes need no code generator, and the published site fetches little for them", async ({ lab }) => {
  const fetched = new Set<string>();
  lab.page.context().on("request", (request) => fetched.add(request.url()));
  await lab.reload();
  await expect(lab.tir).toContainText("def matmul");
  const first = [...fetched];
  const modules = first.filter((url) => url.endsWith(".wasm")).map((url) => url.split("/").at(-1));
  expect(modules.sort()).toEqual(["page_bg.wasm", "viewer_bg.wasm"]);
  await lab.press("x86", lab.tir);
  await expect(lab.tir).toContainText("mov");
  expect([...fetched].some((url) => url.endsWith("runner_bg.wasm"))).toBe(true);

  if (process.env.PROFILE === "web") return;
  let size = 0;
  for (const url of first) size += gzipSync(await (await lab.page.request.get(url)).body(), { level: 9 }).length;
  expect(size).toBeLessThanOrEqual(CEILING);
});
