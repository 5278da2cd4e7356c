// For each column with gaps: how far to trust its fills, and how they lie among the known values.

import { byId, counted, element, paged, percent, rounded, whole } from "./dom.js";
import { axis, paint, plot } from "./plots.js";

// The error as a share of the error of the column's mean, or of its commonest label.
const GOOD_BELOW = 0.6;
const ROUGH_BELOW = 0.95;
const MOST_WRONG_LABELS = 0.2;
const MOSTLY_MISSING = 0.7;
const THIN_ROWS = 0.6;
const FEWEST_CELLS = 8;
const BINS = 20;
const MOST_LABELS = 6;
const PAGE = 9;
const SKIPPED = { grade: "unknown", badge: "Not measured", text: "A whole group of rows lacks it, so no known cell can test those fills." };

/** Shows the cards, and returns a sentence that sums them up. */
export function showTrust(columns, { quality, notices }) {
  const measured = new Map(quality?.columns.map((column) => [column.name, column]));
  const skipped = new Set(notices.find(({ code }) => code === "gaps_follow_label")?.columns);
  const knownInRow = new Uint32Array(columns[0].before.length);
  for (const { before } of columns) for (let row = 0; row < before.length; row++) knownInRow[row] += !Number.isNaN(before[row]);
  const judged = columns
    .filter(({ before, after }) => before.some((value, row) => Number.isNaN(value) && !Number.isNaN(after[row])))
    .map((column) => ({ column, ...(skipped.has(column.name) ? SKIPPED : verdict(column, measured.get(column.name), knownInRow)) }));
  const cards = element("div", { className: "cards" });
  byId("trust-section").hidden = !judged.length;
  byId("trust").replaceChildren(cards, paged(cards, judged, card, PAGE));

  const named = (grade) => judged.filter((each) => each.grade === grade).map((each) => each.column.name);
  const sentence = (start, names) =>
    names.length ? `${start} ${names.length > 4 ? `${whole(names.length)} columns` : new Intl.ListFormat("en").format(names)}.` : "";
  return [
    sentence("You can trust the fills in", named("good")),
    sentence("The fills are rough in", named("rough")),
    sentence("The fills are no better than the average in", named("poor")),
    sentence("Too little is known to judge", named("unknown")),
    judged.length && quality?.uncertain && "The stated errors are themselves approximate.",
  ].filter(Boolean).join(" ");
}

function verdict(column, quality, knownInRow) {
  if (!(quality?.hidden_cells >= FEWEST_CELLS)) {
    return { grade: "unknown", badge: "Not measured", text: "Too few of its cells could be hidden to tell how good the fills are." };
  }
  const isCategory = column.type === "category";
  const [error, plain] = isCategory ? [quality.error_rate, quality.mode_error_rate] : [quality.rmse, quality.mean_rmse];
  const text = isCategory
    ? `${percent(error)} of hidden labels came out wrong; always taking the commonest gets ${percent(plain)} wrong.`
    : `A fill is typically off by ${rounded(error, 2)}; the column’s mean would be off by ${rounded(plain, 2)}.`;
  const isGood = isCategory ? error < Math.min(GOOD_BELOW * plain, MOST_WRONG_LABELS) : error <= GOOD_BELOW * plain;
  const doubt = isGood && unlikeHiddenCells(column, knownInRow);
  if (doubt) return { grade: "rough", badge: "Rough", text: `${text} But ${doubt}, so the real error may be larger.` };
  if (isGood) return { grade: "good", badge: "Can be trusted", text };
  if (error < ROUGH_BELOW * plain) return { grade: "rough", badge: "Rough", text };
  return { grade: "poor", badge: `No better than the ${isCategory ? "commonest" : "mean"}`, text };
}

/** Why the score on hidden cells may not hold for this column's real gaps, if it may not. */
function unlikeHiddenCells({ before, gaps }, knownInRow) {
  if (gaps > MOSTLY_MISSING * before.length) return "most of the column is missing";
  let [atGaps, atKnown] = [0, 0];
  for (let row = 0; row < before.length; row++) {
    if (Number.isNaN(before[row])) atGaps += knownInRow[row] / gaps;
    else atKnown += (knownInRow[row] - 1) / (before.length - gaps);
  }
  return atGaps < THIN_ROWS * atKnown && "its gaps lie in rows where little else is known";
}

function card({ column, grade, badge, text }) {
  return element(
    "article",
    {},
    element("h3", {}, element("span", {}, column.name), element("span", { className: `badge ${grade}` }, badge)),
    element("p", {}, `${counted(column.gaps, "gap")}. ${text}`),
    column.gaps < column.before.length && histogram(column),
  );
}

/** Each side as shares of its own cells, so that a few fills show beside many known values. */
function histogram(column) {
  const { centres, binOf, ticks } = column.type === "category" ? labelBins(column) : numberBins(column);
  const [known, filled] = [0, 1].map(() => centres.map(() => 0));
  const knownCount = column.before.length - column.gaps;
  column.after.forEach((value, row) => {
    if (Number.isNaN(value)) return;
    if (Number.isNaN(column.before[row])) filled[binOf(value)] += 1 / column.gaps;
    else known[binOf(value)] += 1 / knownCount;
  });
  const half = (centres[1] - centres[0] || 1) / 2;
  const bars = (name, size) => ({ fill: paint(name), width: 0, points: { show: false }, paths: uPlot.paths.bars({ size: [size, 60 * size] }) });
  const options = {
    height: 115,
    padding: [2, 14, 0, 14],
    scales: { x: { range: [centres[0] - half, centres.at(-1) + half] }, y: { range: (_, least, most) => [0, most] } },
    axes: [axis({ size: 24, space: 60, grid: { show: false }, ...ticks }), { show: false }],
    series: [{}, bars("known", 0.92), bars("filled", 0.42)],
  };
  return plot(`Known against filled values of ${column.name}`, options, [centres, known, filled]).frame;
}

function numberBins({ min, max, type }) {
  // Whole numbers get bins of a whole width, or some would hold more of them than others.
  const [start, width] = type === "integer" ? [min - 0.5, Math.ceil((max - min + 1) / BINS)] : [min, max / BINS - min / BINS || 1];
  const count = Math.min(Math.max(Math.ceil(max / width - start / width), 1), BINS);
  return {
    centres: Array.from({ length: count }, (_, bin) => start + (bin + 0.5) * width),
    binOf: (value) => Math.min(Math.max(Math.floor((value - start) / width), 0), count - 1),
  };
}

function labelBins({ labels, before }) {
  const counts = labels.map(() => 0);
  for (const code of before) if (!Number.isNaN(code)) counts[code]++;
  const order = [...labels.keys()].sort((one, other) => counts[other] - counts[one]);
  const names = order.slice(0, MOST_LABELS).map((code) => String(labels[code]));
  if (labels.length > MOST_LABELS) names[MOST_LABELS - 1] = "others";
  const bins = new Map(order.map((code, rank) => [code, Math.min(rank, MOST_LABELS - 1)]));
  const room = Math.floor(36 / names.length);
  // Both ends stay, since labels such as "strongly agree" and "strongly disagree" share a start.
  const short = names.map((name) => (name.length > room ? `${name.slice(0, room / 2)}…${name.slice(1 - room / 2)}` : name));
  const centres = [...names.keys()];
  return { centres, binOf: (code) => bins.get(code), ticks: { splits: centres, values: () => short } };
}
