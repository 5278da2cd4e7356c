// The page's flow: open a table, read it, fill it, then download or compare.

import { answersReady, call, post, runJob } from "./api.js";
import { digest } from "./digest.js";
import { byId, element } from "./dom.js";
import { announce, showProblem, work } from "./messages.js";
import { showRanking } from "./ranking.js";
import { clearReading, showReading, showSettings } from "./reading.js";
import { showResult } from "./result.js";
import { showScales } from "./scales.js";
import { onTable, PASTED_CELLS } from "./source.js";

const PYRAMIDS = ["pyramid", "pyramid_classic"];

/** `reading` is the reply of /v1/inspect for this file under these options, or null until there is one. */
let state = { file: null, options: {}, reading: null };
let isReady = false;

onTable(async (file) => {
  state = { file, options: {}, reading: null };
  clearReading(file.name);
  await changeAndMove({});
});

/** Merges `patch` into the options, and reads the file again. What was filled under the old ones goes. */
function change(patch) {
  // Another sheet or another header brings other columns.
  const options = merged(patch.read ? { ...state.options, column_options: {} } : state.options, patch);
  state = { file: state.file, options, reading: null };
  byId("result").hidden = true;
  byId("ranking").replaceChildren();
  showSettings(options, change);
  return work("Reading", read, changeAndMove);
}

/** The button of a remedy goes with its problem, so the focus needs a new place. */
const changeAndMove = (patch) => change(patch).then(() => state.reading && moveTo("reading-title"));

async function untilReady(signal) {
  const name = byId("work-name").textContent;
  while (!isReady && !(isReady = await answersReady(signal))) {
    byId("work-name").textContent = "The server is starting. The first time, that takes a minute or two";
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
  byId("work-name").textContent = name;
}

async function read({ signal }) {
  const { file, options } = state;
  const { standardize, ...tableOptions } = options;
  try {
    await listMethods();
    await untilReady(signal);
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
    if (state.ranking) rank();
    byId("copy").hidden = file.name !== PASTED_CELLS;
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

byId("copy").onclick = () => state.filledFile.text()
  .then((text) => navigator.clipboard.writeText(text))
  .then(() => announce("Copied."), () => showProblem(new Error("The browser did not allow copying. Download the file.")));

byId("compare").onclick = () => work("Comparing", async (task) => {
  const { sample } = state.reading.table;
  const request = sample ? [{ data: sample }, sampleOptions()] : [{ file: state.file }, state.options];
  const reply = await runJob("v1/evaluate", ...request, task);
  state.ranking = JSON.parse(await reply.text());
  rank();
  announce("The methods are ranked.");
}, changeAndMove);

function rank() {
  showRanking(state.ranking, state.reading.table.sample?.length, byId("method"), fill);
}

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
  byId("method").replaceChildren(...methods.map(({ name, summary }) =>
    element("option", { value: name, title: summary, selected: name === PYRAMIDS[0] }, name)));
}

// This first call also finds out whether the server needs a key.
listMethods().catch(showProblem);
