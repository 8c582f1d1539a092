import { defineConfig } from "@playwright/test";
import tests from "./playwright.config";

export default defineConfig({ ...tests, testMatch: "latency.bench.ts", workers: 1, timeout: 900_000 });
