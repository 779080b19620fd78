// Drags a burst step by step, and times each step from the pointer event to the frame that shows it.

import { launch } from "../../ratewall-cli/tests/playground/browser.js";

const WARM_UP = 10;
const STEPS = 100;
const SCENES = [
  ["20, the opening scene", "policy=10/min&bursts=10@57,10@60"],
  ["1,000 in two bursts", "policy=500/min&bursts=500@57,500@60"],
  ["1,000 spread out, each its own mark", "policy=300/min&bursts=500@10~50,500@70~60"],
  [
    "1,000 from 100 clients that retry, two limits",
    "policy=3/min,5/hour&bursts=500@10~50x100,500@70~60x100&retry",
  ],
  ["5,000, the most allowed", "policy=1000/min&bursts=2500@10~50,2500@70~60"],
];

/** Runs in the page. A task posted from a frame's callback runs once that frame has been painted. */
function timeNextRedraw() {
  window.redraw = new Promise((resolve) => {
    let movedAt;
    addEventListener("pointermove", (event) => (movedAt = event.timeStamp), { once: true, capture: true });
    const observer = new MutationObserver(() => {
      observer.disconnect();
      const updated = performance.now() - movedAt;
      const finish = () => resolve({ updated, painted: performance.now() - movedAt });
      requestAnimationFrame(() => scheduler.postTask(finish, { priority: "user-blocking" }));
    });
    observer.observe(document.querySelector("#strict-window .score"), { childList: true });
  });
}

function percentile(samples, field, share) {
  const sorted = samples.map((sample) => sample[field]).sort((a, b) => a - b);
  return `${sorted[Math.floor(share * sorted.length)].toFixed(1)} ms`;
}

const browser = await launch();
console.log(
  "| requests | lanes updated, median | painted, median | painted, 95th percentile |\n|---|--:|--:|--:|",
);
for (const [name, link] of SCENES) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
  await page.goto(`${process.argv[2]}#${link}`, { waitUntil: "networkidle" });
  const { x, y } = await page.getByRole("slider").first().boundingBox();
  await page.mouse.move(x + 10, y + 10);
  await page.mouse.down();
  const samples = [];
  for (let step = 1; step <= WARM_UP + STEPS; step++) {
    await page.evaluate(timeNextRedraw);
    await page.mouse.move(x + 10 + 10 * (step % 20), y + 10);
    samples.push(await page.evaluate(() => window.redraw));
  }
  const figures = [
    ["updated", 0.5],
    ["painted", 0.5],
    ["painted", 0.95],
  ];
  console.log(
    `| ${name} | ${figures.map((figure) => percentile(samples.slice(WARM_UP), ...figure)).join(" | ")} |`,
  );
  await page.close();
}
await browser.close();
