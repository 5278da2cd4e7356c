// The page's flow: open a table, read it, fill it, then download or compare.

import { call, post, runJob } from "./api.js";
import { digest } from "./digest.js";
import { byId, element } from "./dom.js";
import { announce, showProblem, work } from "./messages.js";
import { showRanking } from "./ranking.js";
import { clearReading, showReading, showSettings } from "./reading.js";
import { showResult } from "./result.js";
import { showScales } from "./scales.js";
import { onTable } from "./source.js";

const PYRAMIDS = ["pyramid", "pyramid_classic"];

/** `reading` is the reply of /v1/inspect for this file under these options, or null until there is one. */
let state = { file: null, options: {}, reading: null };

onTable(async (file) => {
  state = { file, options: {}, reading: null };
  clearReading(file.name);
  await change({});
  if (state.reading) moveTo("reading-title");
});

/** Merges `patch` into the options, and reads the file again. What was filled under the old ones goes. */
function change(patch) {
  // Another sheet or another header brings other columns.
  const options = merged(patch.read ? { ...state.options, column_options: {} } : state.options, patch);
  state = { file: state.file, options, reading: null };
  byId("result").hidden = true;
  showSettings(options, change);
  return work("Reading", read, change);
}

async function read({ signal }) {
  const { file, options } = state;
  const { standardize, ...tableOptions } = options;
  try {
    await listMethods();
    const reply = await post("v1/inspect", { file }, { ...tableOptions, include: ["data"] }, signal);
    state.reading = await digest(await reply.blob(), signal);
  } catch (error) {
    if (!signal.aborted) byId("settings").open = true;
    throw error;
  }
  showReading(file.name, state.reading, options, change);
  announce(byId("reading-summary").textContent);
}

function fill() {
  const changeAndFill = (patch) => change(patch).then(() => state.reading && fill());
  byId("result").hidden = true;
  return work("Filling", async (task) => {
    if (!state.reading) await read(task);
    const { file, options, reading } = state;
    const method = byId("method").value;
    const extras = PYRAMIDS.includes(method)
      ? { include: ["file", "levels"], level_rows: reading.table.plotted }
      : { include: ["file"] };
    const reply = await runJob("v1/impute", { file }, { ...options, method, ...extras }, task);
    const result = await digest(reply, task.signal, reading);
    Object.assign(state, { filledFile: result.file, standardize: result.standardize });
    showResult(reading, result, changeAndFill);
    showScales(reading, result);
    moveTo("result-title");
  }, changeAndFill);
}

byId("fill").onclick = fill;
byId("method").onchange = () => (byId("result").hidden = true);

byId("download").onclick = () => {
  const link = element("a", { href: URL.createObjectURL(state.filledFile), download: state.filledFile.name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  announce(`Saved ${link.download}.`);
};

byId("compare").onclick = () => work("Comparing", async (task) => {
  const { sample } = state.reading.table;
  const request = sample ? [{ data: sample }, sampleOptions()] : [{ file: state.file }, state.options];
  const reply = await runJob("v1/evaluate", ...request, task);
  showRanking(JSON.parse(await reply.text()), sample?.length, byId("method").value, (method) => {
    byId("method").value = method;
    fill();
  });
  announce("The methods are ranked.");
}, change);

/** The sample travels as JSON, and must be taken as the file was. */
function sampleOptions() {
  const { columns } = state.reading;
  return {
    columns: columns.map((column) => column.name),
    column_options: Object.fromEntries(columns.map(({ name, type }) => [name, { type }])),
    standardize: state.standardize,
  };
}

function moveTo(id) {
  byId(id).focus({ preventScroll: true });
  byId(id).closest("section").scrollIntoView();
}

function merged(options, patch) {
  const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
  const changes = Object.entries(patch).map(([name, value]) =>
    [name, isObject(value) ? merged(Object.hasOwn(options, name) ? options[name] : {}, value) : value]);
  return { ...options, ...Object.fromEntries(changes) };
}

async function listMethods() {
  if (byId("method").length > 1) return;
  const { methods } = await (await call("v1/methods")).json();
  byId("method").replaceChildren(...methods.map(({ name }) => new Option(name, name, false, name === PYRAMIDS[0])));
}

// This first call also finds out whether the server needs a key.
listMethods().catch(showProblem);
