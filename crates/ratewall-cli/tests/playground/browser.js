// Starts the Chromium that is on PATH.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

export function launch() {
  const candidates = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = candidates.find(existsSync);
  if (!executablePath) throw new Error("chromium is not on PATH; run scripts/test");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
