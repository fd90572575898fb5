// Keeps the page current, and asks for explanations.

import { Chart, clock, element } from "./chart.js";

/**
 * @typedef {{ requestsPerSecond: number, measuredPercent: number | null, errorPercent: number | null,
 *   p50Seconds: number | null, p99Seconds: number | null }} Measured
 * @typedef {Measured & { service: string, isStable: boolean, configuredPercent: number, rules: number,
 *   readyPods: number, nodes: string[], zones: string[] }} Version
 * @typedef {{ ingress: string, routes: string[], isReadOnly: boolean, isIdle: boolean, versions: Version[],
 *   marks: { at: string, what: string }[], warnings: string[] }} Release
 * @typedef {{ time: string, replicas: string[], windowSeconds: number, releases: Release[], warnings: string[] }} Status
 * @typedef {{ milliseconds: number, versions: Record<string, Measured | undefined> }} Point
 * @typedef {{ title: string, status: Status | null, failure: string | null, points: Point[] }} News
 * @typedef {(value: number | null) => string} Format
 */

const MINUTE = 60_000;
const NOTHING = "–";

/** @type {Format} */
const number = (value) => (value === null ? NOTHING : value.toLocaleString("en", { maximumSignificantDigits: 3 }));
/** @type {Format} */
const percent = (value) => (value === null ? NOTHING : `${number(value)}%`);
/** @type {Format} */
const time = (value) => (value === null ? NOTHING : value < 1 ? `${number(value * 1000)} ms` : `${number(value)} s`);
/** @type {(amount: number, noun: string) => string} */
const count = (amount, noun) => `${amount} ${noun}${amount === 1 ? "" : "s"}`;
/** @type {(index: number) => string} */
const styleOf = (index) => `series-${index % 4}`;
/** @type {(selector: string, within?: ParentNode) => HTMLInputElement} */
const find = (selector, within = document) => /** @type {HTMLInputElement} */ (within.querySelector(selector));

/** @type {[keyof Measured, string, Format, number][]} */
const CHARTS = [
  ["requestsPerSecond", "Requests per second", number, 1],
  ["errorPercent", "Errors", percent, 1],
  ["p99Seconds", "Latency, p99", time, 0.002],
];

/** @type {Map<string, { section: HTMLElement, charts: Chart[] }>} They outlive a refresh, and so does the focus. */
const cards = new Map();
/** @type {Point[]} */
let points = [];
/** @type {Status | null} */
let status = null;

async function refresh() {
  /** @type {string | null} */
  let failure;
  try {
    const response = await fetch(`api/status?since=${points.at(-1)?.milliseconds ?? 0}`);
    /** @type {News} */
    const news = await response.json();
    const newest = news.points.at(-1)?.milliseconds ?? 0;
    points = [...points, ...news.points].filter((point) => newest - point.milliseconds < 30 * MINUTE);
    ({ status, failure } = news);
    find("#place").textContent = news.title;
  } catch {
    failure = "lodesman does not answer";
  }
  const health = failure ? `Out of date: ${failure}` : `Live, from ${count(status?.replicas.length ?? 0, "replica")}`;
  if (find("#health").textContent !== health) {
    find("#health").textContent = health;
    find("#health").className = failure || !status?.replicas.length ? "alarm" : "";
  }
  setTimeout(refresh, 1000);
  draw();
}

function draw() {
  if (!status) return;
  list(find("#warnings"), status.warnings);
  find("#empty").hidden = status.releases.length > 0;
  const releases = new Map(status.releases.map((release) => [`${release.ingress} ${release.routes[0]}`, release]));
  for (const [key, { section }] of cards) {
    if (!releases.has(key) && cards.delete(key)) section.remove();
  }
  for (const [key, release] of releases) {
    const { section, charts } = cards.get(key) ?? addCard(key);
    describe(section, release, status.windowSeconds);
    plot(charts, key, release, Date.parse(status.time));
  }
}

/** @param {string} key */
function addCard(key) {
  const template = /** @type {HTMLTemplateElement} */ (document.getElementById("release"));
  const section = document.importNode(find("section", template.content), true);
  const charts = CHARTS.map(([, title, format, leastTop]) => new Chart(title, format, leastTop));
  find(".charts", section).append(...charts.map((chart) => chart.figure));
  find("#releases").append(section);
  cards.set(key, { section, charts });
  return { section, charts };
}

/** @type {(section: HTMLElement, release: Release, windowSeconds: number) => void} */
function describe(section, { ingress, routes, isReadOnly, isIdle, versions, marks, warnings }, windowSeconds) {
  const latest = marks.at(-1);
  find("h2", section).textContent = section.ariaLabel = ingress;
  find(".routes", section).textContent = routes.join(", ");
  find(".latest", section).textContent = isReadOnly
    ? "canary-* annotations"
    : latest ? `Last change: ${latest.what}, ${new Date(latest.at).toLocaleString([], { hour12: false })}` : "";
  find(".splits", section).replaceChildren(
    ...bar("Configured", versions, (version) => version.configuredPercent),
    ...bar("Measured", versions, (version) => version.measuredPercent ?? 0),
  );
  list(find(".warnings", section), warnings);
  find("tbody", section).replaceChildren(...versions.map(row));
  find("caption", section).textContent = isIdle
    ? "No requests just now, so these are the figures since the replicas started"
    : `Over the last ${Math.round(windowSeconds)} s`;
}

/** @type {(title: string, versions: Version[], share: (version: Version) => number) => HTMLElement[]} */
function bar(title, versions, share) {
  const parts = versions.flatMap((version, index) => {
    const part = element("span", styleOf(index), `${version.service} ${percent(share(version))}`);
    part.style.flexGrow = String(share(version));
    return share(version) > 0 ? [part] : [];
  });
  return [element("span", "quiet", title), element("div", "bar", ...parts)];
}

/** @type {(version: Version, index: number) => HTMLElement} */
function row(version, index) {
  const tags = [version.isStable ? "stable" : "", version.rules ? count(version.rules, "rule") : ""].filter(Boolean);
  const name = element("th", styleOf(index), version.service, ...tags.map((tag) => element("span", "tag", tag)));
  name.setAttribute("scope", "row");
  /** @type {(text: string, isAlarming?: boolean) => HTMLElement} */
  const cell = (text, isAlarming) => element("td", isAlarming ? "alarm" : "", text);
  return element(
    "tr",
    "",
    name,
    cell(percent(version.configuredPercent)),
    cell(percent(version.measuredPercent)),
    cell(number(version.requestsPerSecond)),
    cell(percent(version.errorPercent), (version.errorPercent ?? 0) >= 1),
    cell(time(version.p50Seconds)),
    cell(time(version.p99Seconds)),
    cell(String(version.readyPods), version.readyPods === 0 && version.configuredPercent > 0),
    cell(String(version.nodes.length || NOTHING)),
    cell(version.zones.join(", ") || NOTHING),
  );
}

/** @type {(charts: Chart[], key: string, release: Release, to: number) => void} */
function plot(charts, key, release, to) {
  // Until the range has filled, what there is takes the whole width.
  const watched = Math.max(to - (points[0]?.milliseconds ?? to), MINUTE / 6);
  const from = to - Math.min(Number(find("#range").value) * MINUTE, watched);
  const shown = points.filter((point) => point.milliseconds >= from);
  const times = shown.map((point) => point.milliseconds);
  const marks = release.marks.map(({ at, what }) => ({ time: Date.parse(at), label: what }));
  CHARTS.forEach(([figure], chart) => {
    const series = release.versions.map(({ service }, index) => ({
      name: service,
      style: styleOf(index),
      values: shown.map((point) => point.versions[`${key} ${service}`]?.[figure] ?? null),
    }));
    charts[chart].show({ from, to, times, series, marks });
  });
}

/** @type {(target: HTMLElement, lines: string[]) => void} */
function list(target, lines) {
  // Replacing the same text would undo a selection that somebody is copying.
  if (target.textContent !== lines.join("")) target.replaceChildren(...lines.map((line) => element("li", "", line)));
}

/** @param {Event} event */
async function explain(event) {
  event.preventDefault();
  const answer = find("#answer");
  const body = `${find("#url").value}\n${find("#headers").value}`;
  const response = await fetch("api/explain", { method: "POST", body }).catch(() => null);
  answer.textContent = (await response?.text()) ?? `lodesman did not answer at ${clock(Date.now())}`;
  answer.className = response?.ok ? "" : "alarm";
  answer.hidden = false;
}

find("#question").onsubmit = explain;
find("#range").onchange = window.onresize = draw;
find("#theme").onchange = () => (document.documentElement.style.colorScheme = find("#theme").value);
refresh();
