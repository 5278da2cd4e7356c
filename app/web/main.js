// The page's flow: open a table, read it, fill it, then download or compare.

import { call, post, runJob } from "./api.js";
import { digest } from "./digest.js";
import { byId, element } from "./dom.js";
import { announce, showProblem, work } from "./messages.js";
import { showRanking } from "./ranking.js";
import { clearReading, showReading, showSettings } from "./reading.js";
import { showResult } from "./result.js";
import { showCurve, showLevels } from "./scales.js";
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

const fillOptions = () => ({ ...state.options, method: byId("method").value });

function fill() {
  const changeAndFill = (patch) => change(patch).then(() => state.reading && fill());
  byId("result").hidden = true;
  return work("Filling", async (task) => {
    if (!state.reading) await read(task);
    const { file, reading } = state;
    const { sample } = reading.table;
    const { method } = fillOptions();
    const include = PYRAMIDS.includes(method) ? ["levels"] : [];
    const fit = async (source, options) => digest((await runJob("v1/impute", source, options, task)).body, task.signal, reading);

    const result = await fit({ file }, { ...fillOptions(), include: sample ? [] : include });
    state.standardize = result.standardize;
    showResult(reading, result, changeAndFill);
    showCurve(result);
    moveTo("result-title");
    if (!include.length || !reading.gaps) return;
    const levels = sample ? await fit({ data: sample.rows }, { ...sampleOptions(), method, include }) : result;
    showLevels(reading, levels, sample?.positions);
  }, changeAndFill);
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

byId("fill").onclick = fill;
byId("method").onchange = () => (byId("result").hidden = true);

// The same request gives the same fills, now in the file's own format.
byId("download").onclick = () => work("Writing the file", async (task) => {
  const { body, headers } = await runJob("v1/impute", { file: state.file }, fillOptions(), task, "*/*");
  const name = decodeURIComponent(headers.get("Content-Disposition").split("UTF-8''")[1]);
  const link = element("a", { href: URL.createObjectURL(body), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  announce(`Saved ${name}.`);
}, change);

byId("compare").onclick = () => work("Comparing", async (task) => {
  const { sample } = state.reading.table;
  const request = sample ? [{ data: sample.rows }, sampleOptions()] : [{ file: state.file }, state.options];
  const { body } = await runJob("v1/evaluate", ...request, task);
  showRanking(JSON.parse(await body.text()), sample?.rows.length, byId("method").value, (method) => {
    byId("method").value = method;
    fill();
  });
  announce("The methods are ranked.");
}, change);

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
