// Stacks requests into columns, and turns them into one SVG path for each kind.

/** @import { Lane } from "./engine.js" */

/**
 * @typedef {"allowed" | "over" | "denied"} Kind `over` was allowed, but past the limit.
 * @typedef {{kind: Kind, x: number, y: number}} Mark A request's centre, in pixels.
 * @typedef {object} Scale
 * @property {number} pitch The least distance between columns.
 * @property {number} rise The height of a request. Where that is less than the pitch, columns are bars.
 * @property {number} rows The most requests in a column; more spill into the next.
 */

/** Sizes of mark to try, largest first. */
const UPRIGHT_PITCHES = [10, 9, 8, 7, 6];
const SPILLED_PITCHES = [7, 6, 5, 4];
const BAR_PITCH = 5;
/** How far spilling may move a request from its time, as a share of the timeline. */
const MAX_DRIFT = 0.028;

/**
 * Groups the indexes of requests that would overlap.
 * @param {number[]} xs In order.
 * @param {number} pitch
 * @param {number} rows
 */
function columns(xs, pitch, rows) {
  /** @type {{x: number, indexes: number[]}[]} */
  const all = [];
  xs.forEach((x, index) => {
    const last = all.at(-1);
    if (last && x < last.x + pitch && last.indexes.length < rows) last.indexes.push(index);
    else all.push({ x: last ? Math.max(x, last.x + pitch) : x, indexes: [index] });
  });
  return all;
}

/**
 * The one scale at which every lane fits: single columns if it can, then blocks, then bars.
 * @param {number[][]} lanes The x of each request.
 * @param {number} width
 * @param {number} height
 * @returns {Scale}
 */
export function fit(lanes, width, height) {
  const scale = (/** @type {number} */ pitch) => ({ pitch, rise: pitch, rows: Math.floor(height / pitch) });
  const within =
    (/** @type {number} */ drift) =>
    (/** @type {Scale} */ { pitch, rows }) =>
      lanes.every((xs) => columns(xs, pitch, rows).every(({ x, indexes }) => x - xs[indexes[0]] <= drift));
  const dots =
    UPRIGHT_PITCHES.map(scale).find(within(0)) ?? SPILLED_PITCHES.map(scale).find(within(MAX_DRIFT * width));
  if (dots) return dots;
  const heights = lanes.flatMap((xs) =>
    columns(xs, BAR_PITCH, Infinity).map(({ indexes }) => indexes.length),
  );
  return { pitch: BAR_PITCH, rise: height / Math.max(...heights), rows: Infinity };
}

/**
 * @param {Lane} lane
 * @returns {Kind[]}
 */
function kinds({ requests, worst, limits }) {
  const { count, window } = limits[worst.limit];
  /** @type {number[][]} The times at which each client got through. */
  const passed = [];
  return requests.map(({ time, client, wait }) => {
    if (wait !== 0) return "denied";
    const times = (passed[client] ??= []);
    times.push(time);
    return times.length > count && times[times.length - 1 - count] + window > time ? "over" : "allowed";
  });
}

/**
 * Places each request, with the denied ones of a column on top.
 * @param {Lane} lane
 * @param {number[]} xs
 * @param {Scale} scale
 * @param {number} floor
 */
export function place(lane, xs, { pitch, rise, rows }, floor) {
  const [kindOf, shapeOf] = [kinds(lane), shapes(pitch)];
  /** @type {Mark[]} */
  const marks = new Array(xs.length);
  const paths = { allowed: "", over: "", denied: "" };
  for (const column of columns(xs, pitch, rows)) {
    const x = Math.round(column.x);
    let top = floor;
    for (const kind of /** @type {Kind[]} */ (["allowed", "over", "denied"])) {
      const indexes = column.indexes.filter((index) => kindOf[index] === kind);
      if (indexes.length === 0) continue;
      // A lone request stays visible beside a tower of thousands.
      const height = Math.max(3, indexes.length * rise);
      indexes.forEach((index, rank) => {
        const y = top - ((rank + 0.5) * height) / indexes.length;
        marks[index] = { kind, x, y };
        if (rise === pitch) paths[kind] += `M${x} ${y}${shapeOf[kind]}`;
      });
      if (rise !== pitch) paths[kind] += bar(kind, x, top, height);
      top -= height;
    }
  }
  return { marks, paths };
}

/**
 * A dot, a diamond and a cross, each as path data relative to its centre.
 * @param {number} pitch
 */
export function shapes(pitch) {
  const [diamond, cross] = [56, 29].map((percent) => (pitch * percent) / 100);
  return {
    // A dot is the round cap of a stroke, which is much quicker to lay out than two arcs.
    allowed: "h.01",
    over: `m${-diamond} 0l${diamond} ${-diamond}l${diamond} ${diamond}l${-diamond} ${diamond}z`,
    denied: `m${-cross} ${-cross}l${2 * cross} ${2 * cross}m0 ${-2 * cross}l${-2 * cross} ${2 * cross}`,
  };
}

/**
 * A solid bar, a bar with a point, or a hairline.
 * @param {Kind} kind
 * @param {number} x
 * @param {number} bottom
 * @param {number} height
 */
function bar(kind, x, bottom, height) {
  if (kind === "allowed") return `M${x - 2} ${bottom}v${-height}h4v${height}z`;
  if (kind === "over") return `M${x - 2} ${bottom}v${1 - height}l2 -4l2 4v${height - 1}z`;
  return `M${x} ${bottom - 0.5}v${1 - height}`;
}
