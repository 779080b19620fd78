import { bars, brand, formatBytes, formatCount, html, svg, verdict } from "../../web/draw.js";

// Draws replay's JSON report, which the page holds.

/**
 * @typedef {{untouched_percent: number, limit: string, keys_denied: number}} Suggestion
 * @typedef {{limit: string, count: number, window: string, is_override: boolean, worst: number,
 *   worst_key: string | null, worst_end: string | null, suggestions?: Suggestion[]}} Limit
 * @typedef {{name: string, policy: string, shadow: boolean, allowed: number, denied: number,
 *   denied_by_other_rules: number, keys: number, keys_denied: number, state_bytes?: number, limits: Limit[],
 *   most_denied: {key: string, requests: number, denied: number}[],
 *   allowed_over_time: number[], denied_over_time: number[]}} Rule
 * @typedef {{name: string, rules: Rule[]}} Algorithm
 * @typedef {{name: string, format: string | null, key_field: string | null, requests: number, skipped: number,
 *   first_skipped: {line: number, reason: string}[]}} LogFile
 * @typedef {{requests: number, keys: number, denied: number, skipped: number, start: string, end: string,
 *   files: LogFile[], warnings: string[], timeline: {start: string, step_ms: number, step: string},
 *   results: Rule[] | Algorithm[], rules?: Rule[]}} Replay
 * @typedef {Node | string} Cell
 */

/** @type {Replay} */
const report = JSON.parse(document.getElementById("report")?.textContent ?? "");
const rules = report.rules ?? /** @type {Rule[]} */ (report.results);
const algorithms = report.rules ? /** @type {Algorithm[]} */ (report.results) : [];

const PERCENT = new Intl.NumberFormat("en-US", { style: "percent", maximumSignificantDigits: 3, roundingMode: "trunc" });

/** @param {string | number} time */
function formatTime(time) {
  return new Date(time).toISOString().replace("T", " ").replace(/(\.000)?Z/, "");
}

/** @param {string} key */
function keyText(key) {
  return key === "" ? "(all requests)" : html("code", { class: "key", title: key }, key);
}

/**
 * @param {string} title
 * @param {Cell[]} children
 */
function titled(title, ...children) {
  return html("div", {}, html("h3", {}, title), ...children);
}

/**
 * A titled table, or nothing if it has no rows.
 * @param {string} title
 * @param {string[]} header
 * @param {Cell[][]} rows
 */
function table(title, header, rows) {
  if (rows.length === 0) return "";
  const head = html("tr", {}, ...header.map((name) => html("th", { scope: "col" }, name)));
  const body = rows.map((row) => html("tr", {}, ...row.map((cell) => html("td", {}, cell))));
  return titled(title, html("div", { class: "scrolls" }, html("table", {}, head, ...body)));
}

/** @param {Rule} rule */
function figures(rule) {
  const matched = rule.allowed + rule.denied + rule.denied_by_other_rules;
  /** @type {(name: string, part: number, whole: number) => Node} */
  const figure = (name, part, whole) => {
    const share = html("small", {}, `${PERCENT.format(part / whole)} of ${formatCount(whole)}`);
    return html("div", {}, html("dt", {}, name), html("dd", {}, formatCount(part), share));
  };
  return html(
    "dl",
    { class: "figures" },
    figure("Allowed", rule.allowed, matched),
    figure("Denied", rule.denied, matched),
    rule.denied_by_other_rules > 0 ? figure("Denied by other rules", rule.denied_by_other_rules, matched) : "",
    figure("Clients affected", rule.keys_denied, rule.keys),
  );
}

/** @param {Rule} rule */
function chart(rule) {
  const { start, step_ms, step } = report.timeline;
  /** @param {number} place */
  const timeAt = (place) => formatTime(Date.parse(start) + place * step_ms);
  const steps = rule.allowed_over_time.map((allowed, place) => ({ allowed, denied: rule.denied_over_time[place] ?? 0 }));
  const most = Math.max(1, ...steps.map(({ allowed, denied }) => allowed + denied));
  const columns = steps.map(({ allowed, denied }, place) => {
    // A few denials among thousands of requests must still show.
    const deniedHeight = denied === 0 ? 0 : Math.max(1, (100 * denied) / most);
    const allowedHeight = Math.min(100 - deniedHeight, (100 * allowed) / most);
    const bar = { x: place + 0.1, width: 0.8 };
    return svg(
      "g",
      {},
      svg("title", {}, `${timeAt(place)}: ${formatCount(allowed)} allowed, ${formatCount(denied)} denied`),
      svg("rect", { class: "step", x: place, width: 1, height: 100 }),
      svg("rect", { class: "allowed", ...bar, y: 100 - allowedHeight, height: allowedHeight }),
      svg("rect", { class: "denied", ...bar, y: 100 - allowedHeight - deniedHeight, height: deniedHeight }),
    );
  });
  const legend = [html("span", { class: "allowed" }, "■ allowed"), " ", html("span", { class: "denied" }, "■ denied, on top")];
  const frame = { viewBox: `0 0 ${steps.length} 100`, preserveAspectRatio: "none" };
  return titled(
    `Requests in each ${step}`,
    html("div", { class: "axis" }, html("span", {}, formatCount(most)), html("span", {}, ...legend)),
    svg("svg", { class: "chart", ...frame, role: "img", "aria-label": "Requests over time" }, ...columns),
    html("div", { class: "axis" }, html("span", {}, timeAt(0)), html("span", {}, `${timeAt(steps.length)} UTC`)),
  );
}

/** @param {Limit} limit */
function worstWindow(limit) {
  return html("span", {}, `${formatCount(limit.worst)} `, verdict(limit.worst <= limit.count));
}

/** @param {number} place The rule's place among the rules. */
function comparison(place) {
  const runs = algorithms.flatMap(({ name, rules }) => (rules[place] ? [{ ...rules[place], name }] : []));
  /** @param {Rule | undefined} run */
  const ownLimits = (run) => run?.limits.filter((limit) => !limit.is_override) ?? [];
  const windows = ownLimits(runs[0]).map((limit) => `Most in any ${limit.window}`);
  const rows = runs.map((run) => [
    run.name,
    ...[run.allowed, run.denied, run.keys_denied].map(formatCount),
    ...ownLimits(run).map(worstWindow),
    formatBytes(run.state_bytes ?? 0),
  ]);
  return table("The five algorithms", ["Algorithm", "Allowed", "Denied", "Clients affected", ...windows, "Peak state"], rows);
}

/**
 * @param {Rule} rule
 * @param {number} place
 */
function ruleCard(rule, place) {
  const heading = html("h2", {}, rule.name, html("code", {}, rule.policy + (rule.shadow ? " (shadow: denies nothing)" : "")));
  if (rule.keys === 0) return html("section", { class: "card" }, heading, html("p", {}, "Matched no request."));
  const windows = rule.limits.map((limit) => [
    limit.limit + (limit.is_override ? " (override)" : ""),
    worstWindow(limit),
    limit.worst_key === null ? "" : keyText(limit.worst_key),
    limit.worst_end === null ? "" : formatTime(limit.worst_end),
  ]);
  const suggestions = rule.limits
    .flatMap((limit) => limit.suggestions ?? [])
    .map(({ limit, untouched_percent, keys_denied }) => [limit, `${untouched_percent}%`, formatCount(keys_denied)]);
  const mostDenied = rule.most_denied.map(({ key, denied, requests }) => ({
    label: keyText(key),
    value: denied,
    text: `${formatCount(denied)} of ${formatCount(requests)}`,
  }));
  return html(
    "section",
    { class: "card" },
    heading,
    figures(rule),
    chart(rule),
    table("Worst window", ["Limit", "Most let through", "Client", "Ending (UTC)"], windows),
    comparison(place),
    table("Smallest limits", ["Limit", "Clients untouched", "Clients affected"], suggestions),
    mostDenied.length > 0 ? titled("Most-denied clients", bars(mostDenied)) : "",
  );
}

function filesCard() {
  const files = report.files.map((file) => [
    file.name,
    file.format ?? "empty",
    file.key_field ?? "none",
    formatCount(file.requests),
    formatCount(file.skipped),
  ]);
  const skipped = report.files.flatMap((file) => file.first_skipped.map(({ line, reason }) => [`${file.name}:${line}`, reason]));
  return html(
    "section",
    { class: "card" },
    table("Files", ["Name", "Format", "Key field", "Requests", "Skipped lines"], files),
    table("First skipped lines", ["Line", "Reason"], skipped),
  );
}

const warnings = [...report.warnings];
if (report.skipped > 0) warnings.push(`Lines that could not be read: ${formatCount(report.skipped)}. See the end of the page.`);
const span = `${formatTime(report.start)} to ${formatTime(report.end)} UTC`;
document.body.append(
  html(
    "header",
    {},
    brand(),
    html("h1", {}, `${formatCount(report.denied)} of ${formatCount(report.requests)} requests would have been denied`),
    html("p", { class: "muted" }, `${formatCount(report.keys)} ${report.keys === 1 ? "client" : "clients"}, ${span}`),
    ...warnings.map((warning) => html("p", { class: "warning" }, warning)),
  ),
  ...rules.map(ruleCard),
  filesCard(),
);
