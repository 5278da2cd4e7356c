// The reply of /v1/evaluate, as a ranked table of bars.

import { byId, element, headerRow, measure, percent, rounded, whole } from "./dom.js";

/** `menu` holds the method of the fill on the page, and each method's summary. */
export function showRanking({ results, skipped, mean_rmse: plain }, sampledRows, menu, fill) {
  const used = menu.value;
  const summaries = new Map([...menu.options].map((option) => [option.value, option.title]));
  const use = (name) => {
    menu.value = name;
    fill();
  };
  const share = (result) => (plain > 0 ? result.rmse / plain : 1);
  const longest = Math.min(Math.max(...results.map(share), 1), 1.5);
  const rows = results.map((result) => {
    const { name } = result.method;
    const action = name === used ? "in use" : element("button", { className: "small", "aria-label": `Use ${name}`, onclick: () => use(name) }, "Use");
    return element(
      "tr",
      { className: name === used ? "chosen" : "" },
      element("th", { scope: "row", title: summaries.get(name) }, result.baseline ? "column means" : name),
      element("td", {}, measure(Math.min(share(result) / longest, 1), percent(share(result)))),
      element("td", { className: "muted" }, `${rounded(result.seconds, 2)} s`),
      element("td", {}, action),
    );
  });
  const caption = `Shorter is better.${sampledRows ? ` On a sample of ${whole(sampledRows)} rows.` : ""}`;
  byId("ranking").replaceChildren(
    element("table", {}, element("caption", {}, caption), headerRow(["Method", "Error, against column means", "Time", "Fill"]), element("tbody", {}, rows)),
    ...skipped.map(({ method, reason }) => element("p", { className: "legend" }, `Skipped ${method.name}: ${reason}`)),
  );
}
