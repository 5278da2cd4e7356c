// Work in progress, problems and notices.

import { Problem } from "./api.js";
import { byId, element, whole } from "./dom.js";

const LISTED = 5;
const CONTROLS = new Map(Object.entries({
  missing_values: "Marks of a missing cell",
  type: "Read as",
  standardize: "Units belong to",
  "read.sheet": "Sheet",
  "read.header_row": "Row with the names",
  "read.delimiter": "Separator",
  "read.encoding": "Encoding",
}));
let running = null;

export const announce = (text) => (byId("announcement").textContent = text);

byId("cancel").onclick = () => {
  running?.abort();
  announce("Cancelled.");
};

/**
 * Runs `task({signal, progress})` under a progress bar, in place of any other task.
 * A failure is shown, with a button for each remedy that calls `remedy` with its options.
 */
export async function work(name, task, remedy) {
  running?.abort();
  const controller = (running = new AbortController());
  const [bar, origin] = [byId("progress"), document.activeElement];
  bar.removeAttribute("value");
  byId("work-name").textContent = announce(name);
  byId("problem").hidden = true;
  byId("work").hidden = false;
  try {
    await task({ signal: controller.signal, progress: (share) => share > 0 && running === controller && (bar.value = share) });
  } catch (error) {
    if (!controller.signal.aborted) showProblem(error, remedy, origin);
  } finally {
    if (running === controller) {
      if (document.activeElement === byId("cancel")) origin.focus();
      byId("work").hidden = true;
    }
  }
}

export function showProblem(error, remedy, origin = document.body) {
  const { places, remedies } = error instanceof Problem ? error : new Problem({});
  const box = byId("problem");
  const close = () => {
    box.hidden = true;
    origin.focus();
  };
  const located = places.filter((place) => place.message !== error.message).slice(0, LISTED);
  box.replaceChildren(
    element("p", {}, prose(withoutAdvice(error.message, remedies))),
    element("div", { className: "actions" }, remedyButtons(remedies, remedy), element("button", { className: "small", onclick: close }, "Close")),
    ...located.map((place) => element("p", { className: "muted" }, placeName(place), prose(place.message))),
  );
  box.hidden = false;
  box.focus();
}

export function showNotices(parent, notices, remedy) {
  parent.replaceChildren(...notices.map((notice) => element(
    "div",
    { className: "note" },
    element(
      "p",
      {},
      prose(withoutAdvice(notice.message, notice.remedies)),
      listed("Columns", notice.columns, notice.column_count),
      listed("Rows of data", notice.rows?.map((row) => row + 1), notice.row_count),
    ),
    Boolean(notice.remedies?.length) && element("div", { className: "actions" }, remedyButtons(notice.remedies, remedy)),
  )));
}

/** A sentence on what to send is for programs. Here the remedies' buttons stand for it. */
const withoutAdvice = (text, remedies) => (remedies?.length ? text.replace(/ Send `.*$/, "") : text);

const remedyButtons = (remedies, remedy) =>
  remedies.map(({ label, options }) => element("button", { className: "small primary", onclick: () => remedy(options) }, label));

/** The API puts its names between backticks. Those with a control on this page get that control's label. */
function prose(text) {
  const parts = text.replaceAll(" in `column_options`", "").split("`");
  const named = (name) => (CONTROLS.has(name) ? `“${CONTROLS.get(name)}”` : element("code", {}, name));
  return parts.map((part, at) => (at % 2 ? named(part) : part));
}

function placeName({ row, column, message }) {
  // `row` leaves out the lines above the table, so a message's own count is the one to find in the file.
  const showsRow = Number.isInteger(row) && !message.includes("of the file");
  const parts = [showsRow && `Row ${row + 1}`, Number.isInteger(column) && `Column ${column + 1}`].filter(Boolean);
  return parts.length ? `${parts.join(", ")}: ` : "";
}

function listed(kind, items, count) {
  if (!items?.length) return null;
  return ` ${kind}: ${items.slice(0, LISTED).join(", ")}${count > LISTED ? ` and ${whole(count - LISTED)} more` : ""}.`;
}
