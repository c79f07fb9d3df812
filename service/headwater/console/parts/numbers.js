// Number formatting. A missing value is shown as a dash.

const MISSING = "–";
const minus = (text) => text.replace(/^-/, "−");

export function number(value, digits = 4) {
  if (value == null) return MISSING;
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e12)) return minus(value.toExponential(digits - 2));
  const whole = size >= 10 ** digits;
  const precision = whole ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  // Four digits are not grouped, since they may be a year.
  return minus(value.toLocaleString("en-GB", { ...precision, useGrouping: "min2" }));
}

export const fixed = (value, places = 2) =>
  value == null ? MISSING : minus(value.toFixed(places));

// Only an exact 0 or 1 is shown as 0% or 100%.
export function percent(share, places = 1) {
  if (share == null) return MISSING;
  const least = 10 ** -places;
  if (share > 0 && share * 100 < least) return `<${least.toFixed(places)}%`;
  if (share < 1 && share * 100 > 100 - least) return `>${(100 - least).toFixed(places)}%`;
  return `${(share * 100).toFixed(places)}%`;
}

export const range = (ends, write = percent) => ends.map((end) => write(end)).join(" to ");
export const pValue = (p) => (p != null && p < 0.001 ? "<0.001" : fixed(p, 3));
export const time = (seconds) =>
  new Date(1000 * seconds).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const count = (n, noun) => `${n.toLocaleString("en-GB")} ${noun}${n === 1 ? "" : "s"}`;
