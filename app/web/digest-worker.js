// Turns a reply's rows into one typed array for each column: NaN in a gap, and a label's position for a label.

const HEAD_ROWS = 8;
// Comparing methods costs many times a fill. Past this size it works on a sample.
const COMPARED_CELLS = 60_000;
// The most that the picture of the levels shows.
const PLOTTED = { rows: 1500, cells: 20_000 };
const FEWEST_ROWS = 50;

onmessage = async ({ data: { body, types, labels } }) => {
  try {
    const { data: rows, levels, file, ...reply } = JSON.parse(await body.text());
    types ??= reply.columns.map((column) => column.type);
    const codes = types.map((_, column) => new Map(labels?.[column].map((label, code) => [label, code])));
    const columns = toColumns(rows, types, codes);
    reply.levels = levels?.map((level) => toColumns(level, types, codes));
    reply.file = file && new File([fromBase64(file.base64)], file.name, { type: file.media_type });
    const compared = spread(rows.length, COMPARED_CELLS / types.length);
    reply.table = {
      columns,
      labels: codes.map((known) => [...known.keys()]),
      head: rows.slice(0, HEAD_ROWS),
      sample: !labels && compared.length < rows.length ? compared.map((row) => rows[row]) : null,
      plotted: spread(rows.length, Math.min(PLOTTED.rows, PLOTTED.cells / types.length)),
    };
    postMessage(reply, columns.map((column) => column.buffer));
  } catch {
    postMessage(null);
  }
};

function toColumns(rows, types, codes) {
  return types.map((type, column) => {
    const values = new Float64Array(rows.length);
    if (type === "passthrough") return values;
    const known = codes[column];
    for (let row = 0; row < rows.length; row++) {
      const cell = rows[row][column];
      if (cell !== null && type === "category" && !known.has(cell)) known.set(cell, known.size);
      values[row] = cell === null ? NaN : type === "category" ? known.get(cell) : cell;
    }
    return values;
  });
}

/** The positions of about `wanted` rows, from all over the table. */
function spread(rows, wanted) {
  const count = Math.min(Math.max(Math.floor(wanted), FEWEST_ROWS), rows);
  // Each comes from a varying place in its stretch, so that a table with a period is not seen at one phase.
  const stretch = Math.floor(rows / count);
  return Array.from({ length: count }, (_, at) =>
    Math.floor((at * rows) / count) + Math.floor(((at * Math.SQRT2) % 1) * stretch));
}

/** Not every browser in use has `Uint8Array.fromBase64`. */
function fromBase64(encoded) {
  const text = atob(encoded);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}
