// The error curve, and the slider through the pyramid's levels.

import { byId, colour, rounded, whole } from "./dom.js";
import { axis, paint, plot } from "./plots.js";

const HEIGHT = 280;
const MOST_CHOICES = 200;

export function showScales(reading, fit) {
  byId("scales").hidden = fit.stopping_scale === null || fit.error_curve.length < 2;
  if (byId("scales").hidden) return;
  showCurve(fit);
  showLevels(reading, fit);
}

function showCurve({ error_curve: errors, stopping_scale: stop }) {
  const caption = `The error at each scale. It is least at scale ${stop}, so the fill stops there.`;
  byId("curve-caption").textContent = caption;
  const [least, first] = [errors[stop], errors[0]];
  // Past the stop an error may grow a thousandfold, which would flatten the part that matters.
  const most = Math.min(Math.max(...errors), 3 * first);
  const margin = 0.15 * (most - least) || 0.1;
  const options = {
    height: HEIGHT,
    scales: { x: { range: [-0.4, errors.length - 0.6] }, y: { range: [Math.max(least - margin, 0), most + margin] } },
    axes: [axis({ label: "scale", incrs: [1, 2, 5, 10, 20], size: 26, space: 30 }), axis({ label: "error" })],
    series: [{}, { stroke: paint("filled"), width: 2, points: { show: true, size: 7, fill: paint("filled") } }],
    hooks: { draw: [(chart) => markStop(chart, stop)] },
  };
  byId("curve").replaceChildren(plot(caption, options, [[...errors.keys()], errors]).frame);
}

function markStop(chart, stop) {
  const { ctx: pen, bbox } = chart;
  const [x, unit] = [chart.valToPos(stop, "x", true), uPlot.pxRatio];
  const onTheLeft = x > bbox.left + bbox.width / 2;
  pen.save();
  pen.fillStyle = colour("gap");
  pen.fillRect(x - unit, bbox.top, 2 * unit, bbox.height);
  Object.assign(pen, { fillStyle: colour("ink"), textAlign: onTheLeft ? "right" : "left", textBaseline: "top" });
  pen.fillText("stops here", x + (onTheLeft ? -6 : 6) * unit, bbox.top + 4 * unit);
  pen.restore();
}

function showLevels(reading, fit) {
  const rows = reading.table.plotted;
  const numbers = reading.columns
    .map((column, at) => ({ ...column, at }))
    .filter((column) => column.min !== null)
    .slice(0, MOST_CHOICES)
    .map((column) => ({ ...column, values: rows.map((row) => reading.table.columns[column.at][row]) }));
  const filled = numbers.filter((column) => column.values.some(Number.isNaN)).sort((one, other) => other.gaps - one.gaps);
  byId("levels").hidden = !(fit.levels && filled.length);
  if (byId("levels").hidden) return;
  const across = [...numbers, { name: "row number", values: rows.map((row) => row + 1) }];
  const [slider, xChoice, yChoice] = ["level", "level-x", "level-y"].map(byId);
  const source = rows.length < reading.shape[0] ? ` The picture has ${whole(rows.length)} of the rows.` : "";
  byId("levels-caption").textContent = `Move the slider to see the fills (green) settle among the known values. It does not change the file.${source}`;
  Object.assign(slider, { max: fit.levels.length - 1, value: fit.stopping_scale });
  xChoice.replaceChildren(...across.map((column) => new Option(column.name)));
  yChoice.replaceChildren(...filled.map((column) => new Option(column.name)));

  xChoice.onchange = () => scatter(across[xChoice.selectedIndex], filled[yChoice.selectedIndex], fit, slider);
  yChoice.onchange = () => {
    const y = filled[yChoice.selectedIndex];
    const roughness = across.map((x) => (x === y ? Infinity : jaggedness(x, y)));
    xChoice.selectedIndex = roughness.indexOf(Math.min(...roughness));
    xChoice.onchange();
  };
  yChoice.onchange();
}

const rowsInOrderOf = ({ values }) =>
  [...values.keys()].filter((row) => !Number.isNaN(values[row])).sort((one, other) => values[one] - values[other]);

/** The mean step in y between neighbours in x: least for the column that says most about y, linearly or not. */
function jaggedness(x, y) {
  const values = rowsInOrderOf(x).map((row) => y.values[row]).filter((value) => !Number.isNaN(value));
  if (values.length < 3) return Number.MAX_VALUE;
  return values.slice(1).reduce((total, value, at) => total + Math.abs(value - values[at]), 0) / values.length;
}

function scatter(x, y, fit, slider) {
  const rows = rowsInOrderOf(x);
  const pick = (values, atGaps) => rows.map((row) => (Number.isNaN(y.values[row]) === atGaps ? values[row] : null));
  const data = (level) => [rows.map((row) => x.values[row]), pick(y.values, false), pick(fit.levels[level][y.at], true)];
  const dots = (name, size) => ({ paths: () => null, points: { show: true, size, width: 0, fill: paint(name) } });
  const padded = (least, most) => uPlot.rangeNum(least, most, 0.05, true);
  const options = {
    height: HEIGHT - 70,
    scales: { x: { range: (_, least, most) => padded(least, most) }, y: { range: padded(y.min, y.max) } },
    axes: [axis({ size: 26, space: 70 }), axis()],
    series: [{}, dots("known-mark", 3.5), dots("filled", 6)],
  };
  const { frame, chart } = plot(`${y.name} against ${x.name}, known and filled`, options, data(slider.value));
  byId("levels-plot").replaceChildren(frame);
  slider.oninput = () => {
    const level = slider.valueAsNumber;
    chart.setData(data(level));
    byId("level-name").value = level === fit.stopping_scale ? `${level} (used)` : level;
    slider.setAttribute("aria-valuetext", `Scale ${level}, error ${rounded(fit.error_curve[level] ?? 0)}`);
  };
  slider.oninput();
}
