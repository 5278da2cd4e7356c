// Large replies are parsed in a worker, so that the page never freezes.

const startWorker = () => new Worker(new URL("digest-worker.js", import.meta.url));
// Started ahead, since that takes longer than a small table does.
let worker = startWorker();

/**
 * The reply's fields, with `table` in place of `data`, `levels` as columns too, and `file` as a File.
 * `known` is the digest of /v1/inspect, for a reply that does not describe its columns.
 */
export function digest(body, signal, known = null) {
  signal.throwIfAborted();
  const busy = worker;
  worker = startWorker();
  busy.postMessage({ body, types: known?.columns.map((column) => column.type), labels: known?.table.labels });
  return new Promise((resolve, reject) => {
    busy.onmessage = ({ data }) => (data ? resolve(data) : busy.onerror());
    busy.onerror = () => reject(new Error("The table is too large to show in a browser. Use the API."));
    signal.addEventListener("abort", () => reject(signal.reason));
  }).finally(() => busy.terminate());
}
