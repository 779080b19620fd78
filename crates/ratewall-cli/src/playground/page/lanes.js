// A lane for each algorithm, and the tooltip that explains a request.

import { fill, formatBytes, formatCount, html, svg, verdict } from "../../web/draw.js";
import { fit, place, shape } from "./layout.js";
import { TIMELINE_TICKS } from "./scene.js";
import { formatClock, formatSpan, ticksToTime } from "./time.js";
import { byId, clamp } from "./widgets.js";
import { ALGORITHMS, DEFAULT_ALGORITHM, deniedCount, explain, inOrderShown, retryPeak, worstShare } from "./words.js";

/** @import { Lane, Outcome } from "./engine.js" */
/** @import { Kind, Mark, Scale } from "./layout.js" */
/** @typedef {{width: number, floor: number, window: number, xOf: (time: number) => number}} Frame */

const MARGIN = 6;
/** How near, in pixels, a pointer must come to a request. */
const REACH = 28;
const tooltip = byId("tooltip");

class LaneView {
  /** @type {{lane: Lane, window: number, marks: Mark[]} | undefined} */
  #drawn;
  #pointed = -1;
  #ring = svg("circle", { class: "ring", r: 7 });
  #badge = html("span", { class: "badge" });
  #facts = html("p", { class: "facts muted" });
  #score = html("div", { class: "score" });
  plot = svg("svg", { class: "plot", tabindex: 0, role: "img" });

  /** @param {string} algorithm */
  constructor(algorithm) {
    const { title, blurb } = ALGORITHMS[algorithm];
    const about = html("div", { class: "about" }, html("h2", {}, title, this.#badge), html("p", { class: "muted" }, blurb), this.#facts);
    byId("lanes").append(html("div", { class: "row lane", id: algorithm }, about, this.plot, this.#score));

    this.plot.addEventListener("pointermove", (event) => this.#pointNear(event));
    this.plot.addEventListener("pointerdown", (event) => this.#pointNear(event));
    this.plot.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && this.#point(-1));
    this.plot.addEventListener("blur", () => this.#point(-1));
    this.plot.addEventListener("keydown", (event) => this.#step(event));
  }

  /**
   * @param {Lane} lane
   * @param {number[]} xs
   * @param {Scale} scale
   * @param {Frame} frame
   */
  draw(lane, xs, scale, frame) {
    const { marks, paths } = place(lane, xs, scale, frame.floor);
    this.#point(-1);
    this.#drawn = { lane, marks, window: frame.window };
    const isHeld = worstShare(lane) <= 1;
    const denied = deniedCount(lane);
    const counts = `${formatCount(marks.length - denied)} allowed, ${formatCount(denied)} denied`;
    const span = formatSpan(lane.limits[lane.worst.limit].window);

    fill(this.plot, {
      class: `plot ${isHeld ? "held" : "broken"}`,
      "aria-label": `${ALGORITHMS[lane.algorithm].title}: ${counts}. The arrow keys step through the requests.`,
    }).replaceChildren(
      ...worstWindow(lane, marks, scale, frame),
      ...Object.entries(paths).map(([kind, d]) => svg("path", { class: kind, d })),
      ...(retryNote(lane, frame) ?? nextNote(lane, frame)),
    );
    const isDefault = lane.algorithm === DEFAULT_ALGORITHM;
    this.#badge.textContent = isDefault ? "default" : (lane.policy.match(/staggered|burst \d+/)?.[0] ?? "");
    this.#facts.textContent = `${counts} · ${formatBytes(lane.stateBytes)}`;
    this.#score.replaceChildren(
      html("strong", { class: isHeld ? "" : "broken" }, formatCount(lane.worst.count)),
      html("span", { class: "muted" }, `in ${span}`),
      verdict(isHeld),
    );
  }

  /** @param {PointerEvent} event */
  #pointNear({ clientX, clientY }) {
    const { left, top } = this.plot.getBoundingClientRect();
    // Columns are narrow and tall, so being in the right one counts for most.
    const distances = (this.#drawn?.marks ?? []).map(
      ({ x, y }) => Math.abs(clientX - left - x) + Math.abs(clientY - top - y) / 4,
    );
    this.#point(distances.indexOf(Math.min(REACH, ...distances)));
  }

  /** @param {KeyboardEvent} event */
  #step(event) {
    const last = (this.#drawn?.marks.length ?? 0) - 1;
    const [next, previous] = [Math.min(this.#pointed + 1, last), Math.max(this.#pointed - 1, 0)];
    const index = { ArrowRight: next, ArrowLeft: previous, Home: 0, End: last, Escape: -1 }[event.key];
    if (index === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.#point(index);
  }

  /** @param {number} index The request to explain, or -1 for none. */
  #point(index) {
    const mark = this.#drawn?.marks[index];
    if (!this.#drawn || !mark) {
      if (this.#ring.isConnected) tooltip.hidden = true;
      this.#ring.remove();
      this.#pointed = -1;
      return;
    }
    if (index === this.#pointed && this.#ring.isConnected) return;
    this.#pointed = index;
    document.querySelector(".ring")?.remove();
    this.plot.append(fill(this.#ring, { cx: mark.x, cy: mark.y }));
    tooltip.hidden = false;
    tooltip.replaceChildren(...explain(this.#drawn.lane, index, this.#drawn.window));

    const [plot, board] = [this.plot, byId("board")].map((element) => element.getBoundingClientRect());
    const left = clamp(plot.left - board.left + mark.x - tooltip.offsetWidth / 2, 4, board.width - tooltip.offsetWidth - 4);
    const isRoomAbove = plot.top > tooltip.offsetHeight;
    const top = (isRoomAbove ? plot.top - tooltip.offsetHeight : plot.bottom) - board.top;
    fill(tooltip, { "--left": `${left}px`, "--top": `${top}px` });
  }
}

/**
 * Shades the window in which the most got through. It is shifted by half a mark,
 * so that a request at its start is drawn inside it and one at its end outside.
 * @param {Lane} lane
 * @param {Mark[]} marks
 * @param {Scale} scale
 * @param {Frame} frame
 */
function worstWindow({ worst, limits }, marks, { pitch }, { width, floor, xOf }) {
  if (worst.count === 0) return [];
  const { window } = limits[worst.limit];
  const [left, right] = [worst.start, worst.start + window].map((time) => Math.min(xOf(time) - pitch / 2 - 2, width));
  const shade = svg("rect", { class: "worst", x: left, y: 3, width: Math.max(pitch + 4, right - left), height: floor, rx: 4 });
  const label = svg("text", { class: "worst-label", x: right - 8, y: 18 }, `worst ${formatSpan(window)}`);
  const isCovered = marks.some(({ x, y }) => y < 26 && x > right - 90 && x < right);
  return right - left > 90 && !isCovered ? [shade, label] : [shade];
}

/**
 * Says how closely the retries came together, if there were any.
 * @param {Lane} lane
 * @param {Frame} frame
 */
function retryNote(lane, { width, floor, window }) {
  const { total, peak, tick } = retryPeak(lane, window);
  if (total === 0) return null;
  const text = `${peak === 1 ? "at most 1 retry" : `up to ${formatCount(peak)} retries`} in ${formatSpan(tick)}`;
  return [svg("text", { class: "note end", x: width - 4, y: floor / 2 + 4 }, text)];
}

/**
 * If the scene ends on a denial, shows when that request would get in.
 * @param {Lane} lane
 * @param {Frame} frame
 */
function nextNote({ requests }, { width, floor, window, xOf }) {
  const last = requests.at(-1);
  if (!last?.wait) return [];
  const [from, to, y] = [xOf(last.time) + 8, xOf(last.time + last.wait), floor - 4];
  const text = `next gets in at ${formatClock(last.time + last.wait, window)}`;
  const isRoomBeside = to + 14 + text.length * 6.5 < width;
  return [
    svg("path", { class: "wait", d: `M${from} ${y}H${clamp(to - 7, from, width)}` }),
    to <= width ? svg("circle", { class: "next", cx: to, cy: y, r: 3.5 }) : "",
    isRoomBeside
      ? svg("text", { class: "note", x: to + 10, y: y + 4 }, text)
      : svg("text", { class: "note end", x: clamp(to + 40, 150, width - 4), y: y - 10 }, text),
  ];
}

const views = Object.keys(ALGORITHMS).map((algorithm) => new LaneView(algorithm));

/** @param {Outcome} outcome */
export function drawLanes({ lanes, window }) {
  const { width, height } = views[0].plot.getBoundingClientRect();
  const xOf = (/** @type {number} */ time) => (time / ticksToTime(TIMELINE_TICKS, window)) * width;
  const ordered = inOrderShown(lanes);
  const xs = ordered.map((lane) => lane.requests.map((request) => xOf(request.time)));
  const scale = fit(xs, width, height - 2 * MARGIN);
  const frame = { width, floor: height - MARGIN, window, xOf };
  views.forEach((view, index) => view.draw(ordered[index], xs[index], scale, frame));
}

/** @type {[Kind, string][]} */
const LEGEND = [["allowed", "allowed"], ["over", "allowed over the limit"], ["denied", "denied"]];
byId("legend").append(
  ...LEGEND.map(([kind, text]) =>
    html("li", {}, svg("svg", { "aria-hidden": "true" }, svg("path", { class: kind, d: shape(kind, 6, 6, 10) })), text),
  ),
  html("li", { class: "hint" }, "Point at a request to see why"),
);
