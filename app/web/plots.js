// The pictures: uPlot's charts, and the map of gaps.

import { colour, element, rounded } from "./dom.js";

const FONT = "12px system-ui, sans-serif";
const MAP = { bins: 200, named: 30, strip: 20, tallest: 260 };

const charts = new Map();
const sizes = new ResizeObserver((entries) => {
  for (const { target, contentRect: { width } } of entries) {
    const chart = charts.get(target);
    if (width) chart.setSize({ width, height: chart.height });
    else if (!target.isConnected) forget(target);
  }
});
matchMedia("(prefers-color-scheme: dark)").onchange = () => charts.forEach((chart) => chart.redraw(true, true));

function forget(frame) {
  sizes.unobserve(frame);
  charts.get(frame).destroy();
  charts.delete(frame);
}

export const paint = (name) => () => colour(name);

export function axis(options = {}) {
  return {
    stroke: paint("muted"),
    font: FONT,
    labelFont: FONT,
    grid: { stroke: paint("line"), width: 1 },
    ticks: { show: false },
    values: (_, ticks) => ticks.map((tick) => rounded(tick, 5)),
    ...options,
  };
}

/** A chart that follows the width of its frame. `description` is for those who cannot see it. */
export function plot(description, { scales, ...options }, data) {
  const frame = element("div", { className: "plot", role: "img", "aria-label": description });
  const quiet = { width: 300, legend: { show: false }, cursor: { show: false } };
  const chart = new uPlot({ ...quiet, ...options, scales: { ...scales, x: { time: false, ...scales?.x } } }, data, frame);
  charts.set(frame, chart);
  sizes.observe(frame);
  return { frame, chart };
}

/** One strip for each column. `before` and `after` are the columns' values, and a pixel may stand for many rows. */
export function gapMap(description, names, before, after) {
  const rows = before[0].length;
  const [width, height] = [Math.min(rows, MAP.bins), Math.min(names.length, MAP.bins)];
  const [cells, open, filled] = Array.from({ length: 3 }, () => new Uint32Array(width * height));
  before.forEach((values, column) => {
    const strip = Math.floor((column * height) / names.length) * width;
    for (let row = 0; row < rows; row++) {
      const pixel = strip + Math.floor((row * width) / rows);
      cells[pixel]++;
      if (Number.isNaN(values[row])) (Number.isNaN(after[column][row]) ? open : filled)[pixel]++;
    }
  });

  const named = names.length <= MAP.named;
  const strip = named ? MAP.strip : 1;
  const canvas = element("canvas", { width, height: height * strip, role: "img", "aria-label": description });
  const pen = canvas.getContext("2d");
  for (const [name, counts] of Object.entries({ known: cells, filled, gap: open })) {
    pen.fillStyle = colour(name);
    counts.forEach((count, pixel) => {
      if (!count) return;
      // Even one gap among a pixel's many cells must show.
      pen.globalAlpha = 0.2 + (0.8 * count) / cells[pixel];
      pen.fillRect(pixel % width, Math.floor(pixel / width) * strip, 1, named ? strip - 2 : 1);
    });
  }
  canvas.style.height = `${named ? height * strip : MAP.tallest}px`;
  const labels = element("div", { className: "names", "aria-hidden": true }, named && names.map((name) => element("div", {}, name || " ")));
  labels.style.lineHeight = `${strip}px`;
  return element("div", { className: "map" }, named && labels, canvas);
}
