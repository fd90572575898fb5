// Writes figures and times as text.

/** @typedef {(value: number | null) => string} Format */
/** @typedef {{ at: string, what: string, cause?: string }} Mark */

export const NOTHING = "–";

/** @type {Format} */
export const number = (value) => (value === null ? NOTHING : value.toLocaleString("en", { maximumSignificantDigits: 3 }));
/** @type {Format} */
export const percent = (value) => (value === null ? NOTHING : `${number(value)}%`);
/** @type {Format} */
export const time = (value) => (value === null ? NOTHING : value < 1 ? `${number(value * 1000)} ms` : `${number(value)} s`);
/** @type {(amount: number, noun: string) => string} */
export const count = (amount, noun) => `${amount} ${noun}${amount === 1 ? "" : "s"}`;
/** @type {(mark: Mark) => string} */
export const when = (mark) => new Date(mark.at).toLocaleString([], { hour12: false });
