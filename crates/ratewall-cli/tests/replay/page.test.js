// The HTML report as a reader meets it. reports.rs writes report.html and runs this beside it.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { launch } from "../playground/browser.js";

const browser = await launch();
after(() => browser.close());

test("the report draws its figures, loads nothing, and fits a phone", async () => {
  const page = await browser.newPage({ viewport: { width: 360, height: 740 } });
  const [faults, loaded] = [[], []];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => faults.push(message.text()));
  page.on("request", (request) => loaded.push(request.url()));
  const url = pathToFileURL("report.html").href;
  await page.goto(url);

  const text = (await page.innerText("body")).replace(/\s+/g, " ");
  for (const part of [
    "12 of 23 requests would have been denied",
    "fixed-window 21 2 1 20 Broken",
    "22/min 100% 0",
    "=</script><img src=x onerror=alert(1)>",
    "log:25 the time is not",
  ]) {
    assert.ok(text.includes(part), `no "${part}" in ${text}`);
  }
  assert.equal(await page.locator(".chart g").count(), 61);
  assert.equal(await page.locator("img").count(), 0);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  assert.deepEqual([faults, loaded], [[], [url]]);
});
