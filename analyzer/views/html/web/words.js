// Figures as common/units.c words them, safe names, and what a query matches.
"use strict";
/* exported formatValue, formatCounted, formatShare, formatParts, parseSafely, matcherOf */

// Each scale is a size, a name, and the number from which the next one takes over.
const SCALES = {
  bytes: [[1, "B", 1024], [2 ** 10, "KiB", 1023.5], [2 ** 20, "MiB", 1023.5],
    [2 ** 30, "GiB", 1023.5], [2 ** 40, "TiB", 1023.5], [2 ** 50, "PiB", Infinity]],
  nanoseconds: [[1, "ns", 1000], [1e3, "us", 999.5], [1e6, "ms", 999.5], [1e9, "s", 120],
    [60e9, "min", 120], [3600e9, "h", Infinity]],
};

// At an exact tie, printf rounds to even and toFixed rounds up.
function toDecimals(value, decimals) {
  const isTieAboveEven = value * 2 ** (decimals + 1) % 4 === 1;
  return (isTieAboveEven ? value - 0.01 : value).toFixed(decimals);
}

const formatCount = (count) => Math.round(count).toLocaleString("en-US");
const formatCounted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatShare = (part, whole) => `${(100 * part / (whole || 1)).toFixed(1)}%`;

function formatValue(unit, value) {
  if (!SCALES[unit]) return formatCount(value);
  const [size, name] = SCALES[unit].find((scale) => value / scale[0] < scale[2]);
  return `${toDecimals(value / size, size === 1 || value / size >= 99.95 ? 0 : 1)} ${name}`;
}

// Takes [text, value] pairs, and names the few texts that add up to the most. An empty text only
// counts towards the whole.
function formatParts(pairs) {
  const sums = new Map();
  pairs.forEach(([text, value]) => sums.set(text, (sums.get(text) || 0) + value));
  const whole = [...sums.values()].reduce((sum, value) => sum + value, 0);
  return [...sums].filter(([text]) => text).sort((left, right) => right[1] - left[1])
    .map(([text, value]) => [text, Math.round(100 * value / whole)])
    .filter(([, percent], index) => index < 3 && (percent || !index))
    .map(([text, percent]) => (percent === 100 ? text : `${text} (${percent}%)`)).join(", ");
}

// Control codes and bidirectional overrides would rearrange the text around a name.
// eslint-disable-next-line no-control-regex
const UNSAFE_CHARACTERS = /[\u0000-\u001f\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;

function spellBytes(character) {
  const bytes = Array.from(new TextEncoder().encode(character));
  return bytes.map((byte) => "\\x" + byte.toString(16).padStart(2, "0")).join("");
}

// Parses JSON, and spells those characters out in all of its strings.
function parseSafely(json) {
  const clean = (parent) => {
    for (const key of Array.isArray(parent) ? parent.keys() : Object.keys(parent)) {
      const value = parent[key];
      if (typeof value === "string") parent[key] = value.replace(UNSAFE_CHARACTERS, spellBytes);
      else if (value && typeof value === "object") clean(value);
    }
    return parent;
  };
  return clean(JSON.parse(json));
}

// A query is text in any case, or a /regular expression/. Returns null for a malformed one.
function matcherOf(query) {
  const lowerCase = query.toLowerCase();
  if (!/^\/.+\/$/.test(query)) return (text) => text.toLowerCase().includes(lowerCase);
  try {
    const pattern = new RegExp(query.slice(1, -1));
    return (text) => pattern.test(text);
  } catch (error) {
    return null;
  }
}
