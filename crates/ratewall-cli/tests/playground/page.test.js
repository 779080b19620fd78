// The playground as a visitor meets it. main.rs starts the server and runs this.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { launch } from "./browser.js";

const ORIGIN = process.env.PLAYGROUND_URL;
const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true };
const EDGE = "20 Broken, 10 Held, 10 Held, 10 Held, 10 Held";
const ALL_HELD = "10 Held, 10 Held, 10 Held, 10 Held, 10 Held";

const browser = await launch();
after(() => browser.close());

/** A test on a fresh page. It fails on any script error, blocked resource or request to another site. */
function visit(name, body, { link = "", ...options } = {}) {
  test(name, async () => {
    const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on(
      "console",
      (message) => /Content.Security|404/.test(message.text()) && faults.push(message.text()),
    );
    page.on("request", (request) => request.url().startsWith(ORIGIN) || faults.push(request.url()));
    try {
      await page.goto(ORIGIN + link);
      await page.locator(".verdict").first().waitFor();
      await body(page);
      assert.deepEqual(faults, []);
    } finally {
      await page.close();
    }
  });
}

/** Waits until `read` gives the expected text, or text that matches. */
async function eventually(read, expected) {
  const deadline = Date.now() + 30_000;
  for (;;) {
    const text = (await read()).replaceAll("\u00a0", " ");
    if (expected instanceof RegExp ? expected.test(text) : text === expected) return;
    assert.ok(Date.now() < deadline, `expected ${expected}, but it stayed ${text}`);
    await sleep(20);
  }
}

const sees = (page, selector, expected) =>
  eventually(async () => (await page.locator(selector).allTextContents()).join(" | "), expected);

const scores = (page, expected) =>
  eventually(
    () =>
      page.$$eval(".lane .score", (all) =>
        all.map((score) => `${score.firstChild.textContent} ${score.lastChild.textContent}`).join(", "),
      ),
    expected,
  );

const handle = (page, number) => page.getByRole("slider", { name: `Burst ${number}`, exact: true });

/** Where a drag of a burst by some seconds starts and ends. */
async function dragPath(page, number, seconds) {
  const [box, track] = [
    await handle(page, number).boundingBox(),
    await page.locator("#bursts").boundingBox(),
  ];
  const from = { x: box.x + box.width / 2, y: box.y + box.height / 2 };
  return [from, { ...from, x: from.x + (seconds / 150) * track.width }];
}

async function dragAndHold(page, number, seconds) {
  const [from, to] = await dragPath(page, number, seconds);
  await page.mouse.move(from.x, from.y);
  await page.mouse.down();
  await page.mouse.move(to.x, to.y, { steps: 5 });
}

visit("it opens on 20 against 10, with the next in at 1:57", async (page) => {
  await scores(page, EDGE);
  await sees(page, "h1", "The limit is 10. A fixed window let 20 through in 60 seconds.");
  await sees(page, ".handle", "10 at 0:57 | 10 at 1:00");
  for (const lane of ["#sliding-log", "#strict-window"])
    await sees(page, `${lane} .note`, "next gets in at 1:57");
  assert.equal(await page.locator(".worst").count(), 5);
});

visit("with both bursts dragged inside one minute, the fixed window holds", async (page) => {
  await dragAndHold(page, 1, -37);
  await page.mouse.up();
  await dragAndHold(page, 2, -35);
  // The lanes follow before the button is let go.
  await sees(page, ".handle", "10 at 0:20 | 10 at 0:25");
  await scores(page, ALL_HELD);
  await sees(page, "h1", /All five held/);
});

visit(
  "a finger drags a burst on a phone",
  async (page) => {
    const [from, to] = await dragPath(page, 2, -20);
    const session = await page.context().newCDPSession(page);
    for (const [type, ...touchPoints] of [["touchStart", from], ["touchMove", to], ["touchEnd"]]) {
      await session.send("Input.dispatchTouchEvent", { type, touchPoints });
    }
    await sees(page, ".handle", "10 at 0:57 | 10 at 0:40");
    await scores(page, /^10 Held, 12 Broken/);
  },
  PHONE,
);

visit("the keyboard moves, resizes, removes and adds bursts", async (page) => {
  await page.getByLabel("Retry when denied").focus();
  for (const key of ["Tab", "Tab", "ArrowLeft"]) await page.keyboard.press(key);
  await scores(page, ALL_HELD);
  for (const key of ["Shift+ArrowRight", "ArrowDown"]) await page.keyboard.press(key);
  await sees(page, ".handle", "10 at 0:57 | 9 at 1:09");
  await scores(page, /^19 Broken/);
  for (const key of ["Delete", "Delete"]) await page.keyboard.press(key);
  await scores(page, /^0 Held/);
  await page.keyboard.press("Enter");
  await sees(page, ".handle", "10 at 1:15");
  await scores(page, ALL_HELD);
});

visit("a shared URL brings back the scene, and the code matches it", async (page) => {
  await page.getByLabel("Policy", { exact: true }).fill("5 per minute, 1,000/hour");
  await page.getByLabel("Requests", { exact: true }).fill("7");
  await page.getByLabel("Spread").fill("1.5");
  await page.getByLabel("Retry when denied").check();
  await eventually(async () => page.url(), /bursts=7@57~1.5,10@60&retry$/);
  const before = await page.locator("#lanes").textContent();

  await page.reload();
  await sees(page, ".handle", "7 from 0:57 over 1.5 s | 10 at 1:00");
  assert.equal(await page.locator("#lanes").textContent(), before);
  assert.equal(await page.inputValue("#policy"), "5 per minute, 1,000/hour");
  await sees(page, "#rust", /"5\/min, 1000\/hour"\.parse/);
  await sees(page, "#rules", /limit = "5\/min, 1000\/hour"$/);
});

visit("a request explains itself to the pointer and to the keyboard", async (page) => {
  const crosses = await page.locator("#strict-window .denied").boundingBox();
  await page.mouse.move(crosses.x + crosses.width / 2, crosses.y + crosses.height / 2);
  await sees(page, "#tooltip", /^Denied at 1:00.*10 of 10.*Retry after 57 s, at 1:57/);
  await page.mouse.move(0, 0);
  await page.locator("#tooltip").waitFor({ state: "hidden" });
  await page.locator("#fixed-window .plot").press("End");
  await sees(page, "#tooltip", /^Allowed at 1:00.*counted 10 of 10.*20 really got through/);
});

visit(
  "every one-click scene makes its point, and fits a phone",
  async (page) => {
    for (const [name, selector, point] of [
      ["Steady client", ".facts", /^(19 allowed, 0 denied[^|]*\|? ?){5}$/],
      ["Retry stampede", "h1", /40 of 40 retries back within 1 second/],
      ["Staggered", "h1", /brings [1-4] of 40 retries/],
      ["Daily quota", "h1", /served all 200/],
      ["Fixed window", "h1", /fixed window let 20 through/],
      ["Token bucket", "h1", /token bucket let 19 through/],
      ["Sliding counter", "h1", /sliding counter let 19 through/],
      ["Sliding log", "h1", /a log 16.\d kB, and a strict window \d+ B/],
      ["Strict window", "h1", /denied [1-7] of 250/],
      ["The edge", "h1", /let 20 through/],
    ]) {
      await page.getByRole("link", { name }).tap();
      await sees(page, "[aria-current=true]", name);
      await sees(page, selector, point);
      await scores(page, /Held, [\d,]+ Held$/);
      assert.equal(
        await page.evaluate(() => document.documentElement.scrollWidth),
        PHONE.viewport.width,
        name,
      );
    }
  },
  PHONE,
);

visit("extreme policies and scenes are drawn and explained in real numbers", async (page) => {
  const policies = ["0/min", "1/ms", "3/7s, 5/hour", "2/366day", "1000000000000/s", "1/day token-bucket burst 0"];
  const scenes = ["", "1@0,1@150", "5000@0~150x5000", "2500@59.99,2499@60~0.001x3,1@150&retry"];
  for (const policy of policies) {
    for (const bursts of scenes) {
      await page.goto(`${ORIGIN}#${new URLSearchParams({ policy })}&bursts=${bursts}`);
      await sees(page, "#rules mark", `"${policy}"`);
      const handles = async () => String(await page.locator(".handle").count());
      await eventually(handles, String(bursts.split("@").length - 1));
      await page.locator("#token-bucket .plot").press("End");
      assert.equal(await page.locator("#tooltip").isVisible(), bursts !== "");
      assert.doesNotMatch(await page.content(), /NaN|Infinity|undefined|null/, page.url());
      await scores(page, /Held, [\d,]+ Held$/);
    }
  }
});

visit("the memory panel follows its limit and its users", async (page) => {
  await sees(page, ".bar-text", /16\.5 GB16\.5 kB each \| \d+ MB/);
  await page.getByLabel("Users").fill("1000");
  await sees(page, ".bar-text", /16\.5 MB16\.5 kB each/);
  await page.getByLabel("Limit", { exact: true }).fill("1000000000000/366d");
  await sees(page, ".bar-text", /≥ 16\.?\d? PB/);
  await page.getByLabel("Users").fill("1,5");
  await sees(page, "#memory-error", /whole number/);
});

visit("a bad policy shows the parser's message, and the last good one carries on", async (page) => {
  await page.fill("#policy", "10/month");
  await sees(page, "#policy-error", /invalid policy "10\/month".*30d/);
  await scores(page, EDGE);
  await handle(page, 2).press("ArrowLeft");
  await scores(page, ALL_HELD);
  await sees(page, "#policy-error", /10\/month/);
  await page.fill("#policy", "9".repeat(20_000));
  await sees(page, "#policy-error", /at most 16 KiB/);
  await page.fill("#policy", "3/s");
  await scores(page, /^3 Held/);
  await sees(page, "#policy-error", "");
});

visit("an oversized scene is refused, whether typed or linked", async (page) => {
  await page.getByLabel("Requests", { exact: true }).fill("999999999999");
  await sees(page, "#bursts-error", /at most 5000 requests/);
  await sees(page, ".handle", "10 at 0:57 | 10 at 1:00");
  for (const [count, message] of [
    [13, /at most 12 bursts/],
    [50_000, /more bursts than a scene holds/],
  ]) {
    await page.goto(`${ORIGIN}#bursts=${"1@1,".repeat(count)}`);
    await sees(page, "#bursts-error", message);
    await scores(page, EDGE);
  }
});

const MARKUP = "<b id=marked>bold</b>";
visit(
  "text from the URL stays text",
  async (page) => {
    for (const error of ["#policy-error", "#bursts-error"]) await sees(page, error, new RegExp(MARKUP));
    assert.equal(await page.inputValue("#policy"), MARKUP);
    assert.equal(await page.locator("#marked").count(), 0);
    await scores(page, EDGE);
  },
  { link: `#${new URLSearchParams({ policy: MARKUP, bursts: MARKUP })}` },
);

visit("a late answer never overwrites a newer one", async (page) => {
  let release;
  const held = new Promise((resolve) => (release = resolve));
  await page.route("**/api/scene", (route) => held.then(() => route.continue()), { times: 1 });
  const slowRequest = page.waitForRequest("**/api/scene");
  await page.fill("#policy", "1/min");
  await page.fill("#policy", "2/min");
  await page.fill("#policy", "3/min");
  // Time for the later questions to overtake the first, if they could.
  await sleep(300);
  release();
  await (await (await slowRequest).response()).finished();
  await eventually(async () => page.url(), /policy=3\/min/);
  await scores(page, /^6 Broken, 3 Held/);
});

visit("a server that has gone away is reported, until it is back", async (page) => {
  await page.route("**/api/scene", (route) => route.abort(), { times: 1 });
  await handle(page, 2).press("ArrowLeft");
  await page.locator("#offline").waitFor();
  await handle(page, 2).press("ArrowLeft");
  await scores(page, ALL_HELD);
  await page.locator("#offline").waitFor({ state: "hidden" });
});
