// Step 2: how the table was read, and the controls that correct it.

import { byId, counted, element, headerRow, measure, paged, percent, rounded, whole } from "./dom.js";
import { showNotices } from "./messages.js";

const TYPES = { number: "number", integer: "whole number", category: "category", passthrough: "leave as it is" };
const PAGE = 12;

const asIs = { read: (text) => text, write: (value) => value };
const markers = {
  read: (text) => text.split(",").map((part) => part.trim()).filter(Boolean).map((part) => (Number.isFinite(+part) ? +part : part)),
  write: (list) => list.join(", "),
};
// People count rows from 1, and the API from 0.
const headerRowNumber = { read: (text) => (+text ? text - 1 : null), write: (row) => (row ?? -1) + 1 };

/** For each control of the panel: the option that it sets, and how its text maps to that option's value. */
const SETTINGS = {
  markers: [["missing_values"], markers],
  standardize: [["standardize"], asIs],
  sheet: [["read", "sheet"], asIs],
  "header-row": [["read", "header_row"], headerRowNumber],
  delimiter: [["read", "delimiter"], asIs],
  decimal: [["read", "decimal"], asIs],
  encoding: [["read", "encoding"], asIs],
};

const optionAt = (path, options) => path.reduce((part, name) => (part && Object.hasOwn(part, name) ? part[name] : undefined), options);
const patchAt = (path, value) => path.reduceRight((inner, name) => ({ [name]: inner }), value);

/** Makes `control` show the option at `path`, and call `change` with a patch. An empty control unsets it. */
function bind(control, path, mapping, options, change) {
  const value = optionAt(path, options);
  control.value = value === undefined ? "" : mapping.write(value);
  control.onchange = () => {
    if (!control.reportValidity()) return;
    change(patchAt(path, control.value ? mapping.read(control.value) : undefined));
  };
  return control;
}

export function showSettings(options, change) {
  for (const [id, [path, mapping]] of Object.entries(SETTINGS)) bind(byId(id), path, mapping, options, change);
}

export function clearReading(name) {
  byId("reading").hidden = false;
  byId("reading-summary").replaceChildren(element("strong", {}, name));
  byId("sheet-field").hidden = true;
  for (const id of ["reading-notices", "columns"]) byId(id).replaceChildren();
}

export function showReading(name, reading, options, change) {
  const { shape: [rows, width], gaps, read, columns } = reading;
  const sheet = read.sheets?.length > 1 ? `, sheet “${read.sheet}”,` : "";
  byId("reading-summary").replaceChildren(
    element("strong", {}, name),
    `${sheet} has ${counted(rows, "row")}, ${counted(width, "column")} and ${gaps ? counted(gaps, "gap") : "no gaps"}.`,
    gaps ? "" : " If a mark such as 0 stands for a missing cell, name it below.",
  );
  // The table of columns shows what passes through, and has the control for it.
  showNotices(byId("reading-notices"), reading.notices.filter(({ code }) => code !== "passed_through"), change);
  byId("sheet-field").hidden = !sheet;
  byId("sheet").replaceChildren(...(read.sheets ?? []).map((each) => new Option(each, each, false, each === read.sheet)));

  const shown = Math.max(byId("columns").querySelector("tbody")?.childElementCount ?? 0, PAGE);
  const focused = document.activeElement.id;
  const body = element("tbody");
  const more = paged(body, [...columns.entries()], ([at, column]) => columnRow(at, column, rows, options, change), 4 * PAGE, shown);
  const header = headerRow(["Column", "Gaps", "Values", "Read as", "Also missing", "Fill"]);
  byId("columns").replaceChildren(element("table", {}, header, body), more);
  if (focused) byId(focused)?.focus();
}

function columnRow(at, column, rows, options, change) {
  const own = (option) => ["column_options", column.name, option];
  const type = element("select", { id: `type-${at}`, "aria-label": `Type of ${column.name}` },
    Object.entries(TYPES).map(([value, text]) => new Option(text, value)));
  bind(type, own("type"), asIs, options, change).value = column.type;
  const marks = element("input", { id: `markers-${at}`, placeholder: "marks of a gap", "aria-label": `Marks of a missing cell in ${column.name}` });
  bind(marks, own("missing_values"), markers, options, change);
  const wanted = element("input", {
    id: `fill-${at}`,
    type: "checkbox",
    "aria-label": `Fill ${column.name}`,
    disabled: column.type === "passthrough",
    checked: column.type !== "passthrough" && optionAt(own("fill"), options) !== false,
    onchange: () => change(patchAt(own("fill"), wanted.checked)),
  });
  const found = column.markers.filter((marker) => marker !== "");
  return element(
    "tr",
    {},
    element("th", { scope: "row" }, column.name),
    element("td", { title: percent(column.gaps / rows) }, measure(column.gaps / rows, whole(column.gaps))),
    element("td", { className: "muted" }, describeValues(column), found.length > 0 && `; missing: ${found.join(", ")}`),
    element("td", {}, type),
    element("td", {}, marks),
    element("td", {}, element("label", {}, wanted, element("span", { className: "narrow", "aria-hidden": true }, " Fill its gaps"))),
  );
}

function describeValues({ type, reason, labels, min, max }) {
  if (type === "passthrough") return reason ?? "";
  if (type === "category") return labels.slice(0, 4).join(", ") + (labels.length > 4 ? ", …" : "");
  return min === null ? "none" : `${rounded(min, 4)} to ${rounded(max, 4)}`;
}
