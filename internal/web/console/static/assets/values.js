// Reads the text in which values arrive, to order, add and plot them. Exact types are read as BigInt.

const nanosPerDay = 86_400_000_000_000n;

// A column's decimals all have the same scale, so their digits alone are in the right order.
const digits = (text) => BigInt(text.replace(".", ""));
const float = (text) => Number(text.replace("Inf", "Infinity"));

function clock(text) {
  const [, sign, hours, minutes, seconds, fraction = ""] = /(-?)(\d+):(\d\d):(\d\d)(?:\.(\d+))?/.exec(text) ?? ["", "", 0, 0, 0];
  return BigInt(`${sign}${hours * 3600 + minutes * 60 + Number(seconds)}${fraction.padEnd(9, "0")}`);
}

// instant returns nanoseconds since 1970.
function instant(text) {
  if (text.endsWith("infinity")) return text === "infinity" ? Infinity : -Infinity;
  const [, year, month, day, time, sign, hours = 0, minutes = 0] = /^(-?\d+)-(\d+)-(\d+)(?: ([\d:.]+)(?:([+-])(\d+):?(\d+)?)?)?/.exec(text);
  // A Date cannot hold every year, but the calendar repeats after 400 years, or 146,097 days.
  const cycles = Math.floor(year / 400) - 5;
  const days = Date.UTC(year - cycles * 400, month - 1, day) / 86_400_000 + cycles * 146_097;
  const offset = (sign === "-" ? -60 : 60) * (hours * 60 + Number(minutes));
  return BigInt(days) * nanosPerDay + (time ? clock(time) - BigInt(offset) * 1_000_000_000n : 0n);
}

// SQL orders intervals as if each month had 30 days.
function interval(text) {
  const of = (unit) => Number(new RegExp(`(-?\\d+) ${unit}`).exec(text)?.[1] ?? 0);
  return BigInt(of("year") * 360 + of("month") * 30 + of("day")) * nanosPerDay + clock(text);
}

// SQL orders text by code point. JavaScript compares UTF-16 units, in which surrogates come too early.
const codePoints = (text) =>
  text.replace(/[\ud800-\uffff]/g, (unit) => String.fromCharCode(unit.charCodeAt(0) + (unit < "\ue000" ? 0x2000 : -0x800)));

const blob = (text) => text.replace(/\\x(..)/g, (_, hex) => String.fromCharCode(parseInt(hex, 16)));

export const isFloat = ({ type }) => type === "float" || type === "double";
export const isInstant = ({ type }) => /^(date|timestamp\w*)$/.test(type);

// keyOf returns a function from a value to a key that < orders as SQL does. There is none for lists, structs and
// enums, whose text does not tell their order, nor for a column with a value that was cut short.
export function keyOf(column) {
  if (column.cut) return undefined;
  if (column.numeric) return isFloat(column) ? float : digits;
  if (isInstant(column)) return instant;
  return { time: clock, interval, blob, varchar: codePoints, boolean: String, uuid: String, null: String }[column.type];
}

// compare puts NaN after all numbers, as SQL does.
export const compare = (a, b) => (a < b ? -1 : a > b ? 1 : Number.isNaN(a) - Number.isNaN(b));

// sortedRows puts NULL last in both directions, and keeps the order of equal rows.
export function sortedRows({ columns, rows }, index, descending = false) {
  const key = keyOf(columns[index]) ?? codePoints;
  const keyed = rows.filter((row) => row[index] !== null).map((row) => ({ row, key: key(row[index]) }));
  keyed.sort(descending ? (a, b) => compare(b.key, a.key) : (a, b) => compare(a.key, b.key));
  return keyed.map(({ row }) => row).concat(rows.filter((row) => row[index] === null));
}

// position returns where a number or an instant (in milliseconds) lies on an axis. It is NaN for NULL.
export const position = (column, text) => (text === null ? NaN : column.numeric ? float(text) : Number(instant(text)) / 1e6);
