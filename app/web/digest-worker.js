// Turns a reply's rows into one typed array for each column: NaN in a gap, and a label's position for a label.

const HEAD_ROWS = 8;
// The levels, and the comparison of methods, cost many times a fill. Past this size they work on a sample.
const SAMPLE_CELLS = 60_000;

onmessage = async ({ data: { body, types, labels } }) => {
  try {
    const { data: rows, levels, ...reply } = JSON.parse(await body.text());
    types ??= reply.columns.map((column) => column.type);
    const codes = types.map((_, column) => new Map(labels?.[column].map((label, code) => [label, code])));
    const columns = toColumns(rows, types, codes);
    reply.levels = levels?.map((level) => toColumns(level, types, codes));
    reply.table = {
      columns,
      labels: codes.map((known) => [...known.keys()]),
      head: rows.slice(0, HEAD_ROWS),
      sample: labels ? null : sample(rows, types.length),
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

/** Rows from all over a large table, with their positions; null for a small one. */
function sample(rows, width) {
  const count = Math.max(Math.floor(SAMPLE_CELLS / width), 50);
  if (count >= rows.length) return null;
  // Each comes from a varying place in its stretch, so that a table with a period is not seen at one phase.
  const stretch = Math.floor(rows.length / count);
  const positions = Array.from({ length: count }, (_, at) =>
    Math.floor((at * rows.length) / count) + Math.floor(((at * Math.SQRT2) % 1) * stretch));
  return { positions, rows: positions.map((position) => rows[position]) };
}
