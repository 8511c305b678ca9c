// Copies cells as tab-separated text, by the rules of a CSV download.

const startsFormula = /^(\s*[=+\-@＝＋－＠]|[\t\r])/;

function field(text, numeric) {
  if (text === null) return "";
  if (startsFormula.test(text) && !(numeric && !text.endsWith("Inf"))) text = `'${text}`;
  // Some spreadsheets also split at commas and semicolons, after which a formula could start.
  return /["\t\r\n]|[,;]\s*[=+\-@＝＋－＠]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

// copyText uses the copy event, since navigator.clipboard is missing from a page that is served without TLS.
export function copyText(text) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!copied) throw new Error("The browser did not let the page copy.");
}

export function copyCells({ columns, rows }, { top, bottom, left, right }, withNames) {
  const chosen = columns.slice(left, right + 1);
  const lines = rows.slice(top, bottom + 1).map((row) => chosen.map((column, i) => field(row[left + i], column.numeric)));
  if (withNames) lines.unshift(chosen.map((column) => field(column.name, false)));
  copyText(lines.map((line) => line.join("\t")).join("\n"));
}
