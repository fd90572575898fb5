// Keeps the page current, and asks for explanations.

import { Chart, clock } from "./chart.js";
import { history, progress, timeline, trouble } from "./deployment.js";
import { element, update } from "./dom.js";
import { NOTHING, count, number, percent, time, when } from "./format.js";

/**
 * @typedef {{ requestsPerSecond: number, measuredPercent: number | null, errorPercent: number | null,
 *   p50Seconds: number | null, p99Seconds: number | null }} Measured
 * @typedef {Measured & { isStable: boolean, configuredPercent: number, rules: number, readyPods: number }} Figures
 * @typedef {Figures & { service: string, nodes?: string[], zones?: string[] }} Version
 * @typedef {import("./format.js").Mark} Mark
 * @typedef {import("./deployment.js").Attempt} Attempt
 * @typedef {Attempt & { namespace: string, deployment: string, routes: string[], isIdle: boolean,
 *   versions: (Figures & { revision: string })[], findings: string[], history: Attempt[], warnings: string[] }} Deployment
 * @typedef {{ namespace: string, title: string, routes: string[], isIdle: boolean, versions: Version[], marks: Mark[],
 *   diagnostics: Diagnostic[], warnings: string[], latest: string, setbacks: HTMLElement[], history: HTMLElement[] }} Card
 * @typedef {{ severity: "error" | "warning" | "note", message: string, help: string | null, kind: string | null,
 *   name: string | null, field: string | null, file: string | null, line: number | null }} Diagnostic
 * @typedef {{ namespace: string, ingress: string, routes: string[], isReadOnly: boolean, isIdle: boolean, versions: Version[],
 *   marks: Mark[], rollback: Mark | null, isEditedByHand: boolean, diagnostics: Diagnostic[], warnings: string[] }} Release
 * @typedef {{ time: string, replicas: string[], windowSeconds: number, releases: Release[], deployments: Deployment[],
 *   warnings: string[] }} Status
 * @typedef {{ milliseconds: number, versions: Record<string, Measured | undefined> }} Point
 * @typedef {{ title: string, status: Status | null, otherDiagnostics: Diagnostic[], failure: string | null,
 *   points: Point[] }} News
 * @typedef {import("./format.js").Format} Format
 */

const MINUTE = 60_000;
/** A server that hangs keeps its socket open, so only the time tells. */
const STATUS_PATIENCE = 4000;
const ANSWER_PATIENCE = 10_000;
const SEVERITIES = { error: "Error", warning: "Warning", note: "Note" };

/** @type {(mark: Mark) => boolean} The page's server makes these marks, of changes that it saw. */
const isByHand = (mark) => mark.what.startsWith("by hand");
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
/** @type {Diagnostic[]} */
let otherDiagnostics = [];

async function refresh() {
  /** @type {string | null} */
  let failure;
  try {
    const response = await fetch(`api/status?since=${points.at(-1)?.milliseconds ?? 0}`, { signal: AbortSignal.timeout(STATUS_PATIENCE) });
    /** @type {News} */
    const news = await response.json();
    const newest = news.points.at(-1)?.milliseconds ?? 0;
    points = [...points, ...news.points].filter((point) => newest - point.milliseconds < 30 * MINUTE);
    ({ status, failure, otherDiagnostics } = news);
    update(find("#place"), news.title);
  } catch {
    failure = "lodesman does not answer";
  }
  setTimeout(refresh, 1000);
  showHealth(failure);
  draw();
}

/** @param {string | null} failure */
function showHealth(failure) {
  if (!status && !failure) return;
  const since = status ? ` since ${clock(Date.parse(status.time))}` : "";
  const text = failure ? `Out of date${since}: ${failure}` : `Live, from ${count(status?.replicas.length ?? 0, "replica")}`;
  const health = find("#health");
  // This line must stay true even while it is selected.
  if (health.textContent !== text) health.textContent = text;
  health.className = failure || !status?.replicas.length ? "alarm" : "";
  document.body.classList.toggle("stale", failure !== null);
}

function draw() {
  if (!status) return;
  list(find("#warnings"), status.warnings);
  update(find("#others ul"), ...otherDiagnostics.map(diagnostic));
  find("#others").hidden = otherDiagnostics.length === 0;
  const releases = new Map([...status.deployments.map(cardOfDeployment), ...status.releases.map(cardOfIngress)]);
  find("#empty").hidden = releases.size > 0;
  for (const [key, { section }] of cards) {
    if (!releases.has(key) && cards.delete(key)) section.remove();
  }
  for (const [key, release] of releases) {
    const { section, charts } = cards.get(key) ?? addCard(key);
    describe(section, release, status.windowSeconds);
    if (release.versions.length > 0) plot(charts, key, release, Date.parse(status.time));
  }
}

/** @type {(release: Release) => [string, Card]} The key is the one in the points, less the version. */
function cardOfIngress(release) {
  const { namespace, ingress, routes, marks } = release;
  const card = { ...release, title: ingress, latest: lastChange(release), setbacks: setbacks(release), history: marks.length ? [timeline(marks)] : [] };
  return [`${namespace} ${ingress} ${routes[0]}`, card];
}

/** @type {(deployment: Deployment) => [string, Card]} */
function cardOfDeployment(deployment) {
  const title = `deploy/${deployment.deployment}`;
  const card = {
    ...deployment,
    title,
    versions: deployment.versions.map((version) => ({ ...version, service: version.revision })),
    diagnostics: [],
    warnings: [...deployment.findings, ...deployment.warnings],
    latest: progress(deployment),
    setbacks: trouble(deployment),
    history: history([...deployment.history, deployment]),
  };
  return [`${deployment.namespace} ${title}`, card];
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

/** @type {(section: HTMLElement, card: Card, windowSeconds: number) => void} */
function describe(section, card, windowSeconds) {
  const { title, routes, isIdle, versions, diagnostics, warnings } = card;
  section.ariaLabel = title;
  section.classList.toggle("over", versions.length === 0);
  section.classList.toggle("placeless", !versions[0]?.nodes);
  update(find("h2", section), title);
  update(find(".namespace", section), card.namespace);
  update(find(".routes", section), routes.join(", "));
  update(find(".latest", section), card.latest);
  update(find(".setbacks", section), ...card.setbacks);
  update(find(".history div", section), ...card.history);
  find(".history", section).hidden = card.history.length === 0;
  update(
    find(".splits", section),
    ...bar("Configured", versions, (version) => version.configuredPercent),
    ...bar("Measured", versions, (version) => version.measuredPercent ?? 0),
  );
  update(find(".diagnostics", section), ...diagnostics.map(diagnostic));
  list(find(".warnings", section), warnings);
  const headings = [...section.querySelectorAll("thead th")].map((heading) => heading.textContent);
  update(find("tbody", section), ...versions.map((version, index) => row(version, index, headings)));
  update(
    find("caption", section),
    isIdle ? "No requests just now, so these are the figures since the replicas started" : `Over the last ${Math.round(windowSeconds)} s`,
  );
}

/** @type {(release: Release) => string} */
function lastChange({ isReadOnly, isEditedByHand, marks }) {
  const latest = marks.at(-1);
  if (isReadOnly) return "canary-* annotations";
  if (!latest) return "";
  // An edit from before the page was watching has no mark, and its time is not known.
  if (isEditedByHand && !isByHand(latest)) return `Last change: by hand, after ${when(latest)}`;
  return `Last change: ${latest.what}, ${when(latest)}`;
}

/** @type {(release: Release) => HTMLElement[]} The last rollback, and why a run stopped if one has since. */
function setbacks({ marks, rollback }) {
  const latest = marks.findLast((mark) => !isByHand(mark));
  /** @type {(title: string, mark: Mark, isPast: boolean) => HTMLElement} */
  const setback = (title, mark, isPast) =>
    element(
      "div",
      isPast ? "setback past" : "setback",
      element("p", "", element("strong", "", title), ` at ${when(mark)}`),
      element("p", "", mark.cause ?? "No cause is recorded, as for any rollback by hand."),
    );
  const hasMovedOn = !!latest && Date.parse(latest.at) > (rollback ? Date.parse(rollback.at) : 0);
  return [
    ...(rollback ? [setback(`Rolled ${rollback.what}`, rollback, hasMovedOn)] : []),
    ...(hasMovedOn && latest.cause && !latest.what.startsWith("back to") ? [setback(latest.what, latest, false)] : []),
  ];
}

/** @type {(diagnostic: Diagnostic) => HTMLElement} */
function diagnostic({ severity, message, help, kind, name, field, file, line }) {
  const place = [file && line ? `${file}:${line}` : file, name && `${kind} ${name}`, field].filter(Boolean).join(", ");
  return element(
    "li",
    severity,
    element("p", "", element("strong", "", `${SEVERITIES[severity]}: `), help ? `${message} (${help})` : message),
    element("p", "quiet", place),
  );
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

/** @type {(version: Version, index: number, headings: string[]) => HTMLElement} */
function row(version, index, headings) {
  const tags = [version.isStable ? "stable" : "", version.rules ? count(version.rules, "rule") : ""].filter(Boolean);
  const name = element("th", styleOf(index), version.service, ...tags.map((tag) => element("span", "tag", tag)));
  name.setAttribute("scope", "row");
  /** @type {(text: string, isAlarming?: boolean) => HTMLElement} */
  const cell = (text, isAlarming) => element("td", isAlarming ? "alarm" : "", text);
  const cells = [
    name,
    cell(percent(version.configuredPercent)),
    cell(percent(version.measuredPercent)),
    cell(number(version.requestsPerSecond)),
    cell(percent(version.errorPercent), (version.errorPercent ?? 0) >= 1),
    cell(time(version.p50Seconds)),
    cell(time(version.p99Seconds)),
    cell(String(version.readyPods), version.readyPods === 0 && version.configuredPercent > 0),
    ...(version.nodes ? [cell(String(version.nodes.length || NOTHING)), cell(version.zones?.join(", ") || NOTHING)] : []),
  ];
  // A narrow page has no row of headings, and shows these.
  cells.forEach((each, column) => (each.dataset.heading = headings[column]));
  return element("tr", "", ...cells);
}

/** @type {(charts: Chart[], key: string, release: Card, to: number) => void} */
function plot(charts, key, release, to) {
  // Until the range has filled, what there is takes the whole width.
  const watched = Math.max(to - (points[0]?.milliseconds ?? to), MINUTE / 6);
  const from = to - Math.min(Number(find("#range").value) * MINUTE, watched);
  const shown = points.filter((point) => point.milliseconds >= from);
  const times = shown.map((point) => point.milliseconds);
  const marks = release.marks.map(({ at, what }) => ({ time: Date.parse(at), label: what, isAlarming: /^(back to|failed)/.test(what) }));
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
  update(target, ...lines.map((line) => element("li", "", line)));
}

/** @param {Event} event */
async function explain(event) {
  event.preventDefault();
  const answer = find("#answer");
  const body = `${find("#url").value}\n${find("#headers").value}`;
  try {
    const response = await fetch("api/explain", { method: "POST", body, signal: AbortSignal.timeout(ANSWER_PATIENCE) });
    const lines = (await response.text()).split(/(?<=\n)/);
    answer.replaceChildren(...lines.map((line) => (response.ok && !line.startsWith("Warning") ? element("span", "row", line) : line)));
    answer.className = response.ok ? "" : "alarm";
  } catch {
    answer.textContent = `lodesman did not answer at ${clock(Date.now())}`;
    answer.className = "alarm";
  }
  answer.hidden = false;
}

/**
 * Has a menu keep its choice over a reload.
 * @param {string} id
 * @param {(value: string) => void} apply
 */
function remember(id, apply) {
  const menu = /** @type {HTMLSelectElement} */ (document.getElementById(id));
  menu.onchange = () => apply(menu.value);
  try {
    const stored = localStorage.getItem(id);
    if (stored !== null && [...menu.options].some((option) => option.value === stored)) menu.value = stored;
    menu.addEventListener("change", () => localStorage.setItem(id, menu.value));
  } catch {
    // The browser forbids storage, so a choice lasts only until the next reload.
  }
  apply(menu.value);
}

find("#question").onsubmit = explain;
window.onresize = draw;
remember("range", draw);
remember("theme", (scheme) => (document.documentElement.style.colorScheme = scheme));
refresh();
