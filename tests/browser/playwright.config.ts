import { defineConfig } from "@playwright/test";

const port = Number(process.env.PORT ?? 8731);
const baseURL = `http://127.0.0.1:${port}/some/where/`;

// `./dev test` builds the site, and names the browser in CHROMIUM and the command in TIRLAB.
export default defineConfig({
  testMatch: "*.spec.ts",
  outputDir: "../../test-results",
  reporter: "list",
  fullyParallel: true,
  workers: 2,
  timeout: 120_000,
  expect: { timeout: 30_000 },
  use: {
    baseURL,
    actionTimeout: 30_000,
    viewport: { width: 1440, height: 900 },
    permissions: ["clipboard-read", "clipboard-write"],
    launchOptions: { executablePath: process.env.CHROMIUM },
  },
  webServer: { command: `node server.js "${process.env.SITE ?? "../../dist"}" ${port}`, url: baseURL },
});
