// Building the page. Users' text only ever becomes a text node, never markup.

export const byId = (id) => document.getElementById(id);

/** Properties with a hyphen become attributes. Children that are null or false are left out. */
export function element(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-")) node.setAttribute(name, value);
    else node[name] = value;
  }
  node.append(...children.flat().filter((child) => child !== null && child !== false));
  return node;
}

export const headerRow = (names) =>
  element("thead", {}, element("tr", {}, names.map((name) => element("th", { scope: "col" }, name))));

/** A bar that is `share` full, with `text` beside it. */
export function measure(share, text) {
  const bar = element("span");
  bar.style.width = `${share > 0 ? Math.max(100 * share, 2) : 0}%`;
  return element("div", { className: "measure" }, element("span", { className: "track" }, bar), element("span", {}, text));
}

/** Fills `parent` a page at a time, since a table may have thousands of columns. Returns the button for more. */
export function paged(parent, items, build, pageSize, shown = pageSize) {
  const more = element("button", { className: "more small", onclick: () => add(pageSize) });
  function add(count) {
    const start = parent.childElementCount;
    parent.append(...items.slice(start, start + count).map(build));
    const left = items.length - parent.childElementCount;
    more.textContent = `Show more (${whole(left)} left)`;
    more.hidden = left === 0;
  }
  add(shown);
  return more;
}

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

export const whole = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;

/** With this many significant digits, but never rounded before the decimal point. */
export function rounded(value, digits = 3) {
  const size = Math.abs(value);
  if (size >= 1e12 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 1);
  return value.toLocaleString("en", size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
}
