// Turns figures, times and names into words.

export const words = (name) => name.replaceAll("_", " ");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const number = (value) => value.toLocaleString("en");
export const compact = (value) => value.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });
export const listed = (counts) => Object.entries(counts).map(([name, count]) => `${number(count)}\u00a0${words(name)}`).join(", ");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const joined = (parts, between = "; ") => parts.filter(Boolean).join(between);
export const titled = (title, counts) => sum(counts) && `${title} ${listed(counts)}`;
export const sum = (counts) => Object.values(counts).reduce((total, count) => total + count, 0);
// Rounded down, so that only no failure at all reads as 100%.
export const percent = (part, whole) => (whole ? `${Math.floor((1000 * part) / whole) / 10}%` : "–");

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}

export function clock(seconds) {
  const then = new Date(seconds * 1000);
  const day = then.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  return then.toLocaleTimeString([], { hourCycle: "h23", ...day });
}
