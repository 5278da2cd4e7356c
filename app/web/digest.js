// Large replies are parsed in a worker, so that the page never freezes.

/**
 * The reply's fields, with `table` in place of `data`, and `levels` as columns too.
 * `known` is the digest of /v1/inspect, for a reply that does not describe its columns.
 */
export function digest(body, signal, known = null) {
  signal.throwIfAborted();
  const worker = new Worker(new URL("digest-worker.js", import.meta.url));
  worker.postMessage({ body, types: known?.columns.map((column) => column.type), labels: known?.table.labels });
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => (data ? resolve(data) : worker.onerror());
    worker.onerror = () => reject(new Error("The table is too large to show in a browser. Use the API."));
    signal.addEventListener("abort", () => reject(signal.reason));
  }).finally(() => worker.terminate());
}
