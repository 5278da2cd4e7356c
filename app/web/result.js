// Step 3: what was filled.

import { byId, counted, element, headerRow } from "./dom.js";
import { showNotices } from "./messages.js";
import { gapMap } from "./plots.js";
import { showTrust } from "./trust.js";

const PREVIEW_COLUMNS = 40;

export function showResult(reading, result, remedy) {
  const columns = reading.columns
    .map((column, at) => ({
      ...column,
      labels: result.table.labels[at],
      before: reading.table.columns[at],
      after: result.table.columns[at],
    }))
    .filter((column) => column.type !== "passthrough");
  const [names, before, after] = ["name", "before", "after"].map((part) => columns.map((column) => column[part]));
  const left = after.reduce((total, values) => total + countGaps(values), 0);
  const done = `${counted(reading.gaps - left, "gap")} filled${left ? `, and ${counted(left, "gap")} left empty` : ""}.`;

  byId("result").hidden = false;
  byId("result-summary").replaceChildren(element("strong", {}, done), " ", showTrust(columns, result));
  const seen = new Set([...reading.notices.map((notice) => notice.code), "quality_uncertain"]);
  showNotices(byId("result-notices"), result.notices.filter((notice) => !seen.has(notice.code)), remedy);
  byId("map-before").replaceChildren(gapMap(`A map of ${counted(reading.gaps, "gap")}`, names, before, before));
  byId("map-after").replaceChildren(gapMap(`A map of the result: ${done}`, names, before, after));
  byId("preview").replaceChildren(preview(reading, result));
}

function countGaps(values) {
  let count = 0;
  for (let row = 0; row < values.length; row++) if (Number.isNaN(values[row])) count++;
  return count;
}

/** With the column's decimals, unless that would change a known value. */
function numberText(value, decimals, isFilled) {
  if (decimals === null) return String(isFilled ? +value.toPrecision(6) : value);
  const text = value.toFixed(Math.min(decimals, 12));
  return +text === value ? text : String(value);
}

function preview(reading, result) {
  const columns = reading.columns.slice(0, PREVIEW_COLUMNS);
  const cell = (row, { decimals }, at) => {
    const value = result.table.head[row][at];
    const isFilled = value !== null && reading.table.head[row][at] === null;
    const text = typeof value === "number" ? numberText(value, decimals, isFilled) : String(value ?? "");
    if (!isFilled) return element("td", {}, text);
    return element("td", { className: "filled" }, text, element("span", { className: "unseen" }, " (filled)"));
  };
  return element(
    "table",
    {},
    element("caption", {}, `The first rows${columns.length < reading.columns.length ? " and columns" : ""}, with the filled cells marked`),
    headerRow(columns.map((column) => column.name)),
    element("tbody", {}, result.table.head.map((_, row) => element("tr", {}, columns.map((column, at) => cell(row, column, at))))),
  );
}
