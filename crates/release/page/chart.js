// A line chart over time, with a cursor for the pointer and the arrow keys.

import { element, update } from "./dom.js";

/** @typedef {{ name: string, style: string, values: (number | null)[] }} Series */
/** @typedef {{ time: number, label: string, isAlarming: boolean }} Mark */
/** @typedef {{ from: number, to: number, times: number[], series: Series[], marks: Mark[] }} Data */

const HEIGHT = 170;
const [LEFT, TOP, BOTTOM] = [52, 30, 20];
/** A longer gap between points breaks the line. */
const GAP_MILLISECONDS = 10_000;
const [LETTER_WIDTH, BOLD_LETTER_WIDTH] = [6, 7];

/** @type {(time: number) => string} */
export const clock = (time) => new Date(time).toLocaleTimeString([], { hour12: false });

export class Chart {
  /** @type {Data} */
  #data = { from: 0, to: 1, times: [], series: [], marks: [] };
  /** @type {number | null} The time under the cursor. */
  #cursor = null;
  #svg = shape("svg", { "aria-hidden": "true" });
  #readout = element("p", "readout");

  /**
   * @param {string} title
   * @param {(value: number | null) => string} format
   * @param {number} leastTop So that noise near zero does not fill the chart.
   */
  constructor(title, format, leastTop) {
    this.format = format;
    this.leastTop = leastTop;
    this.figure = element("figure", "", element("figcaption", "", title), this.#readout, this.#svg);
    this.figure.tabIndex = 0;
    this.figure.ariaLabel = `${title}. The left and right arrow keys move through time.`;
    this.figure.onkeydown = (event) => this.#press(event);
    this.figure.onblur = this.figure.onpointerleave = () => this.#point(null);
    this.figure.onpointermove = (event) => {
      const { left, width } = this.#svg.getBoundingClientRect();
      const { from, to } = this.#data;
      this.#point(from + ((event.clientX - left - LEFT) / (width - LEFT)) * (to - from));
    };
  }

  /** @param {Data} data */
  show(data) {
    this.#data = data;
    const { from, to, times, series, marks } = data;
    const width = this.#svg.getBoundingClientRect().width - 1;
    const top = roundUp(Math.max(this.leastTop, ...series.flatMap((each) => each.values.map(Number))));
    /** @type {(time: number) => number} */
    const x = (time) => LEFT + ((time - from) / (to - from)) * (width - LEFT);
    /** @type {(value: number) => number} */
    const y = (value) => HEIGHT - BOTTOM - (value / top) * (HEIGHT - BOTTOM - TOP);
    /** @type {(className: string, time: number, start: number) => SVGElement} */
    const upright = (className, time, start) => shape("line", { class: className, x1: x(time), x2: x(time), y1: start, y2: y(0) });

    const shapes = [0, top / 2, top].flatMap((value) => [
      shape("line", { class: "grid", x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
      shape("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, this.format(value)),
    ]);
    shapes.push(
      shape("text", { x: LEFT, y: HEIGHT - 3 }, clock(from)),
      shape("text", { x: width, y: HEIGHT - 3, "text-anchor": "end" }, clock(to)),
    );
    // Labels stand in two rows. A rollback's is placed first, then the newest; one that finds no room is left out.
    /** @type {{ start: number, end: number }[][]} */
    const rows = [[], []];
    const shown = marks.filter((mark) => mark.time >= from && mark.time <= to).reverse();
    for (const { time, label, isAlarming } of shown.sort((one, other) => Number(other.isAlarming) - Number(one.isAlarming))) {
      const letter = isAlarming ? BOLD_LETTER_WIDTH : LETTER_WIDTH;
      const most = Math.floor(width / letter);
      const text = label.length > most ? `${label.slice(0, most - 1)}…` : label;
      const length = text.length * letter;
      const start = Math.max(0, Math.min(x(time) - length / 2, width - length));
      const row = rows.findIndex((taken) => taken.every((other) => start + length + 6 <= other.start || other.end + 6 <= start));
      const className = isAlarming ? "mark alarm" : "mark";
      shapes.push(upright(className, time, TOP - 3));
      if (row >= 0) {
        shapes.push(shape("text", { class: className, x: start + length / 2, y: 23 - 13 * row, "text-anchor": "middle" }, text));
        rows[row].push({ start, end: start + length });
      }
    }
    for (const { style, values } of series) {
      const steps = values.map((value, at) => {
        const joins = at > 0 && values[at - 1] !== null && times[at] - times[at - 1] < GAP_MILLISECONDS;
        return value === null ? "" : `${joins ? "L" : "M"}${x(times[at]).toFixed(1)} ${y(value).toFixed(1)}h0`;
      });
      shapes.push(shape("path", { class: style, d: steps.join("") }));
    }
    const at = this.#index();
    const cursor = this.#cursor !== null && at >= 0 ? [upright("cursor", times[at], TOP)] : [];
    this.#svg.replaceChildren(...shapes, ...cursor);
    const values = series.map(({ name, style, values }) => element("span", style, `${name} ${this.format(values[at] ?? null)}`));
    // The cursor names the changes since the point before, as their labels may have found no room.
    const passed = shown.filter(({ time }) => time <= times[at] && time > (times[at - 1] ?? -Infinity));
    const place = [`at ${clock(times[at])}`, ...passed.map(({ label }) => label)].join(", ");
    update(this.#readout, ...values, cursor.length ? place : "");
  }

  /** @returns {number} The point under the cursor, or else the last. */
  #index() {
    const { times } = this.#data;
    const at = times.findIndex((time) => time >= (this.#cursor ?? Infinity));
    return at < 0 ? times.length - 1 : at;
  }

  /** @param {number | null} time */
  #point(time) {
    this.#cursor = time;
    // Read aloud only while somebody moves through it.
    this.#readout.ariaLive = time === null ? "off" : "polite";
    this.show(this.#data);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { times } = this.#data;
    const at = this.#index();
    /** @type {Record<string, number | undefined>} */
    const targets = { ArrowLeft: Math.max(at - 1, 0), ArrowRight: at + 1, Home: 0, End: times.length, Escape: times.length };
    const target = targets[event.key];
    if (target !== undefined) {
      event.preventDefault();
      this.#point(times[target] ?? null);
    }
  }
}

/** @type {(tag: string, attributes: Record<string, string | number>, text?: string) => SVGElement} */
function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, String(value)));
  made.textContent = text;
  return made;
}

/** @type {(value: number) => number} The next number that halves into a round one. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6, 8].find((factor) => factor * power >= value) ?? 10);
}
