// Work in progress, problems and notices.

import { Problem } from "./api.js";
import { byId, element, whole } from "./dom.js";

const LISTED = 5;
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
    element("p", {}, prose(error.message)),
    ...located.map((place) => element("p", { className: "muted" }, placeName(place), prose(place.message))),
    element("div", { className: "actions" }, remedyButtons(remedies, remedy), element("button", { className: "small", onclick: close }, "Close")),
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
      prose(notice.message),
      listed("Columns", notice.columns, notice.column_count),
      listed("Rows", notice.rows?.map((row) => row + 1), notice.row_count),
    ),
    Boolean(notice.remedies?.length) && element("div", { className: "actions" }, remedyButtons(notice.remedies, remedy)),
  )));
}

const remedyButtons = (remedies, remedy) =>
  remedies.map(({ label, options }) => element("button", { className: "small primary", onclick: () => remedy(options) }, label));

/** The API puts names between backticks. */
const prose = (text) => text.split("`").map((part, at) => (at % 2 ? element("code", {}, part) : part));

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
