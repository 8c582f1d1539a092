// The main walk-through in a stock Firefox, which Playwright cannot drive. Puppeteer does, by WebDriver BiDi.
import { expect, test } from "@playwright/test";
import { launch, type Page } from "puppeteer-core";

const region = (name: string) => `section[aria-label="${name}"]`;

function driver(page: Page) {
  const text = (selector: string) => page.$$eval(selector, (all) => all.map((each) => each.textContent).join(""));
  const sees = (selector: string, wanted: string) => expect.poll(() => text(selector)).toContain(wanted);
  async function click(selector: string, label: string) {
    await sees(selector, label);
    await page.waitForSelector('main[aria-busy="false"]');
    for (const element of await page.$$(selector)) {
      if ((await element.evaluate((each) => each.textContent)) === label) return element.click();
    }
    throw new Error(`there is no ${label}`);
  }
  return { sees, click, press: (label: string) => click("button", label) };
}

test("in Firefox: edit, select, step through passes, run, check, share and reload", async ({ baseURL }) => {
  test.slow();
  const defaultViewport = { width: 1440, height: 900 };
  const browser = await launch({ browser: "firefox", executablePath: process.env.FIREFOX, defaultViewport });
  try {
    const page = await browser.newPage();
    const faults: unknown[] = [];
    page.on("pageerror", (error) => faults.push(error));
    const { sees, click, press } = driver(page);
    await page.goto(`${baseURL}`);
    await sees(region("Parse tree"), "FunctionDef");
    await sees(region("Typed graph"), "float32[8, 32]");

    await click(".cm-line span", "R.nn.relu");
    await sees(`${region("TIR")} .lit`, "T.max");
    await page.keyboard.press("End");
    await page.keyboard.press("Enter");
    await page.keyboard.type("y = R.tanh(y)  # typed in Firefox");
    await sees(region("Typed graph"), "tanh");

    await click(".step .name", "FuseTIR");
    await press("Diff");
    await sees(`${region("TIR")} .added`, "fused_matmul_add_relu");
    await press("x86");
    await sees(region("TIR"), "mov");
    await press("Run");
    await sees(region("Output"), "Ran in");
    await press("Check passes");
    await sees(region("Output"), "none of those changes the result");

    await press("Share");
    const link = await (await page.waitForSelector("dialog input"))?.evaluate((input) => input.value);
    await page.keyboard.press("Escape");
    await page.reload();
    await sees(region("Source"), "typed in Firefox");
    await press("My work");
    await sees("dialog", "typed in Firefox");

    const stranger = await (await browser.createBrowserContext()).newPage();
    await stranger.goto(`${link}`);
    await driver(stranger).sees(region("Typed graph"), "fused_matmul_add_relu");
    expect(faults).toEqual([]);
  } finally {
    await browser.close();
  }
});
