const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

export const none = "–";
export const count = (n) => (n == null ? none : Number(n).toLocaleString("en"));
export const amount = (n) => (n == null ? none : (n < 100 ? short : compact).format(n));
export const rate = (n) => (n == null ? none : amount(n) + "/s");

export function seconds(s) {
  if (s == null) return none;
  const [scale, unit] = s >= 1 || s === 0 ? [1, "s"] : s >= 1e-3 ? [1e3, "ms"] : s >= 1e-6 ? [1e6, "µs"] : [1e9, "ns"];
  return `${short.format(s * scale)} ${unit}`;
}

export function time(ms) {
  const at = new Date(Number(JSON.stringify(ms)));
  return isNaN(at) ? JSON.stringify(ms) : `${at.toLocaleString("sv")}.${String(at.getMilliseconds()).padStart(3, "0")}`;
}
