// Puts a Deployment's releases, and the history of any release, into words.

import { element } from "./dom.js";
import { percent, when } from "./format.js";

/**
 * @typedef {import("./format.js").Mark} Mark
 * @typedef {{ revision: string, number: number, images: string[], phase: string, step: number, stepPercents: number[],
 *   sharePercent: number, isCapped: boolean, waiting: string | null, marks: Mark[] }} Attempt
 */

/** @type {Record<string, string | undefined>} */
const PHASES = {
  blocked: "Blocked by an annotation",
  starting: "Starting",
  judging: "Judging",
  awaiting: "Awaiting promotion",
  undecided: "Awaiting a decision",
  failed: "Failed",
  promoting: "Promoting",
  passed: "Passed",
  withdrawn: "Withdrawn",
  skipped: "Rolled out unjudged",
};

/** @type {(attempt: Attempt) => string} */
const nameOf = ({ number, images }) => `revision ${number} (${images.join(", ")})`;

/** @type {(attempt: Attempt) => string} */
export function progress(attempt) {
  const { phase, step, stepPercents, sharePercent, isCapped } = attempt;
  const headline = `${PHASES[phase] ?? phase}: ${nameOf(attempt)}`;
  if (!["judging", "awaiting", "undecided"].includes(phase)) return headline;
  const cap = isCapped ? ` (${percent(stepPercents[step - 1])} is capped)` : "";
  return `${headline}, step ${step} of ${stepPercents.length} at ${percent(sharePercent)}${cap}`;
}

/** @type {(attempt: Attempt) => HTMLElement[]} Why the release does not go on, with the evidence. */
export function trouble({ revision, phase, waiting, marks }) {
  if (waiting) return [element("p", "waiting quiet", `Waiting: ${waiting}`)];
  const mark = marks.findLast((each) => (phase === "failed" ? each.what.startsWith("failed") : each.cause));
  if (!mark || !["blocked", "awaiting", "undecided", "failed", "skipped"].includes(phase)) return [];
  const heading = element("p", "", element("strong", "", `${revision} ${mark.what}`), `, ${when(mark)}`);
  return [element("div", phase === "awaiting" ? "setback past" : "setback", heading, element("p", "", mark.cause ?? ""))];
}

/** @type {(attempts: Attempt[]) => HTMLElement[]} The newest comes first. */
export function history(attempts) {
  return [...attempts].reverse().flatMap((attempt) => [
    element("h3", "", `${PHASES[attempt.phase] ?? attempt.phase}: ${attempt.revision}, ${nameOf(attempt)}`),
    timeline(attempt.marks),
  ]);
}

/** @type {(marks: Mark[]) => HTMLElement} The newest comes first. */
export function timeline(marks) {
  const items = marks.map((mark) => element("li", "", element("span", "quiet", when(mark)), ` ${mark.what}`, mark.cause ? element("p", "quiet", mark.cause) : ""));
  return element("ol", "", ...items.reverse());
}
