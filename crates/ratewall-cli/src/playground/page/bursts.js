// The traffic: a handle for each burst on the timeline, and the fields of the selected one.

import { fill, formatCount, html } from "../../web/draw.js";
import { TICKS_PER_WINDOW, TIMELINE_TICKS } from "./scene.js";
import { formatClock, formatSpan, stepTicks, ticksToTime, unitOf } from "./time.js";
import { byId, clamp, inputById } from "./widgets.js";

/** @import { Burst } from "./scene.js" */

/** Handles take turns among this many rows, so that neighbours do not hide each other. */
const MAX_ROWS = 4;
const FIELDS = /** @type {const} */ (["size", "at", "spread", "clients"]);
const track = byId("bursts");

export class BurstEditor {
  /** @type {Burst[]} */
  #bursts = [];
  #window = 60_000_000;
  #selected = 0;
  #onChange;

  /** @param {(bursts: Burst[]) => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    for (const field of FIELDS) {
      const input = inputById(`burst-${field}`);
      input.addEventListener("input", () => {
        if (Number.isFinite(input.valueAsNumber))
          this.#change({ [field]: input.valueAsNumber / this.#scaleOf(field) });
      });
      input.addEventListener("blur", () => this.#drawFields());
    }
    byId("add-burst").addEventListener("click", () => this.#add());
    byId("remove-burst").addEventListener("click", () => this.#remove());
  }

  /**
   * @param {Burst[]} bursts
   * @param {number} window
   */
  show(bursts, window) {
    if (window !== this.#window || !byId("axis").firstChild) drawAxis(window);
    [this.#bursts, this.#window] = [bursts, window];
    this.#selected = clamp(this.#selected, 0, bursts.length - 1);
    // Handles are kept, not made anew, because one may be held or focused.
    while (track.children.length > bursts.length) track.lastChild?.remove();
    while (track.children.length < bursts.length) track.append(this.#newHandle(track.children.length));
    fill(track, { "--rows": clamp(bursts.length, 2, MAX_ROWS) });
    bursts.forEach((burst, index) => this.#drawHandle(burst, index));
    this.#drawFields();
  }

  /**
   * @param {Burst} burst
   * @param {number} index
   */
  #drawHandle({ size, at, spread }, index) {
    const time = formatClock(ticksToTime(at, this.#window), this.#window);
    const when = spread ? `from ${time} over ${formatSpan(ticksToTime(spread, this.#window))}` : `at ${time}`;
    fill(/** @type {HTMLElement} */ (track.children[index]), {
      class: index === this.#selected ? "burst selected" : "burst",
      "--at": at / TIMELINE_TICKS,
      "--spread": spread / TIMELINE_TICKS,
    });
    fill(handleAt(index), { "aria-valuenow": at, "aria-valuetext": `${size} ${when}` }).replaceChildren(
      html("b", {}, formatCount(size)),
      ` ${when}`,
    );
  }

  #drawFields() {
    const burst = this.#bursts[this.#selected];
    byId("burst").toggleAttribute("disabled", !burst);
    for (const unit of document.querySelectorAll(".unit"))
      unit.textContent = `(${unitOf(this.#window).short})`;
    for (const field of FIELDS) {
      const input = inputById(`burst-${field}`);
      if (input === document.activeElement) continue;
      input.value = burst ? String(Number((burst[field] * this.#scaleOf(field)).toFixed(3))) : "";
    }
  }

  /**
   * Times are typed in a unit that suits the window, and kept in ticks.
   * @param {keyof Burst} field
   */
  #scaleOf(field) {
    const isTime = field === "at" || field === "spread";
    return isTime ? ticksToTime(1, this.#window) / unitOf(this.#window).length : 1;
  }

  /** @param {number} index */
  #newHandle(index) {
    const handle = html("div", {
      class: "handle",
      role: "slider",
      tabindex: 0,
      "aria-label": `Burst ${index + 1}`,
      "aria-valuemin": 0,
      "aria-valuemax": TIMELINE_TICKS,
    });
    let grabbed = { x: 0, at: 0 };
    handle.addEventListener("focus", () => {
      this.#selected = index;
      this.show(this.#bursts, this.#window);
    });
    handle.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      handle.focus({ preventScroll: true });
      handle.setPointerCapture(event.pointerId);
      grabbed = { x: event.clientX, at: this.#bursts[index].at };
    });
    handle.addEventListener("pointermove", (event) => {
      if (!handle.hasPointerCapture(event.pointerId) || index !== this.#selected) return;
      this.#moveTo(grabbed.at + ((event.clientX - grabbed.x) / track.clientWidth) * TIMELINE_TICKS);
    });
    handle.addEventListener("keydown", (event) => this.#press(event));
    return html("div", { "--row": index % MAX_ROWS }, html("div", { class: "extent" }), handle);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { at, size } = this.#bursts[this.#selected];
    const times = event.shiftKey ? 10 : 1;
    const step = times * stepTicks(this.#window);
    const action = {
      ArrowLeft: () => this.#moveTo(at - step),
      ArrowRight: () => this.#moveTo(at + step),
      Home: () => this.#moveTo(0),
      End: () => this.#moveTo(Infinity),
      ArrowUp: () => this.#change({ size: size + times }),
      ArrowDown: () => this.#change({ size: Math.max(1, size - times) }),
      Delete: () => this.#remove(),
      Backspace: () => this.#remove(),
    }[event.key];
    if (!action || event.altKey || event.metaKey) return;
    event.preventDefault();
    action();
  }

  /** @param {number} ticks */
  #moveTo(ticks) {
    const burst = this.#bursts[this.#selected];
    const step = stepTicks(this.#window);
    const at = clamp(Math.round(ticks / step) * step, 0, TIMELINE_TICKS - burst.spread);
    if (at !== burst.at) this.#change({ at });
  }

  /** @param {Partial<Burst>} changes */
  #change(changes) {
    this.#onChange(this.#bursts.with(this.#selected, { ...this.#bursts[this.#selected], ...changes }));
  }

  /** Adds a burst in the middle of the longest gap. */
  #add() {
    const edges = [0, ...this.#bursts.map((burst) => burst.at), TIMELINE_TICKS].sort((a, b) => a - b);
    const gaps = edges.slice(1).map((edge, index) => edge - edges[index]);
    const longest = gaps.indexOf(Math.max(...gaps));
    const at = Math.round(edges[longest] + gaps[longest] / 2);
    this.#onChange([...this.#bursts, { size: 10, at, spread: 0, clients: 1 }]);
    handleAt(this.#bursts.length - 1).focus();
  }

  #remove() {
    this.#onChange(this.#bursts.toSpliced(this.#selected, 1));
    (this.#bursts.length ? handleAt(this.#selected) : byId("add-burst")).focus({ preventScroll: true });
  }
}

/** @param {number} index */
function handleAt(index) {
  return /** @type {HTMLElement} */ (track.children[index].lastChild);
}

/** @param {number} window */
function drawAxis(window) {
  const labels = [];
  for (let ticks = 0; ticks <= TIMELINE_TICKS; ticks += TICKS_PER_WINDOW / 2) {
    const attributes = { class: ticks % TICKS_PER_WINDOW ? "half" : "turn", "--at": ticks / TIMELINE_TICKS };
    labels.push(html("span", attributes, formatClock(ticksToTime(ticks, window), window)));
  }
  byId("axis").replaceChildren(...labels);
}
