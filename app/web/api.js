// The public HTTP API: the key, errors and jobs.

import { byId } from "./dom.js";

const KEY = "pyrafill-key";
const POLL_SECONDS = 0.25;

let question = null;

/** An error reply, as RFC 9457 describes it. */
export class Problem extends Error {
  constructor({ detail, errors, remedies }) {
    super(detail);
    this.places = errors ?? [];
    this.remedies = remedies ?? [];
  }
}

/** `source` is `{file}` or `{data}`, with further fields of the request in `options`. */
export function post(path, { file, data }, options, signal, headers = {}) {
  let body = new FormData();
  if (file) {
    body.append("options", JSON.stringify(options));
    body.append("file", file);
  } else {
    body = new Blob([JSON.stringify({ ...options, data })], { type: "application/json" });
  }
  return call(path, { method: "POST", body, signal }, { Accept: "application/json", ...headers });
}

/** As `post`, with progress and cancelling. Gives the reply's body, and leaves nothing on the server. */
export async function runJob(path, source, options, { signal, progress }) {
  let job = await (await post(path, source, options, signal, { Prefer: "respond-async" })).json();
  const address = `v1/jobs/${job.id}`;
  // If this fails, the job still expires.
  const discard = () => call(`${address}?discard=true`, { method: "DELETE", keepalive: true }).catch(() => {});
  addEventListener("pagehide", discard);
  try {
    while (job.status === "queued" || job.status === "running") {
      progress(job.progress);
      job = await (await call(`${address}?wait=${POLL_SECONDS}`, { signal })).json();
    }
    progress(1);
    return await (await call(`${address}/result`, { signal })).blob();
  } finally {
    removeEventListener("pagehide", discard);
    discard();
  }
}

/** False only while the server is starting. Any other fault is for the next call to name. */
export async function answersReady(signal) {
  const reply = await fetch("readyz", { signal }).then((each) => each.json()).catch(() => signal.throwIfAborted());
  return reply?.code !== "not_ready";
}

export async function call(path, request = {}, headers = {}) {
  const key = sessionStorage.getItem(KEY);
  const reply = await fetch(path, { ...request, headers: { ...headers, ...(key && { Authorization: `Bearer ${key}` }) } })
    .catch((error) => {
      if (request.signal?.aborted) throw error;
      throw new Problem({ detail: "The server cannot be reached, or the file has changed since you chose it." });
    });
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => ({ detail: `The server answered with status ${reply.status}.` }));
  if (reply.status === 401 && (await hasOtherKey(key, problem.detail))) return call(path, request, headers);
  throw new Problem(problem);
}

/** Calls that fail together share one question, and a key that was given meanwhile is tried first. */
function hasOtherKey(refused, detail) {
  if (sessionStorage.getItem(KEY) !== refused) return true;
  question ??= askForKey(refused ? "The server did not accept that key." : detail).finally(() => (question = null));
  return question;
}

/** Whether a key was given. It is kept until the tab closes. */
function askForKey(reason) {
  const dialog = byId("key-dialog");
  byId("key-reason").textContent = reason;
  byId("key").value = dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      if (dialog.returnValue) sessionStorage.setItem(KEY, byId("key").value.trim());
      resolve(Boolean(dialog.returnValue));
    }, { once: true });
  });
}
