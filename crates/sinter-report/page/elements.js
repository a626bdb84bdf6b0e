// Makes elements and formats figures. Strings only ever become text nodes, never markup.

/** @typedef {Node | string | null | false} Content */

/** @typedef {[title: string, style?: string]} Column */

const ROWS_AT_ONCE = 100;

/**
 * @param {string} selector
 * @returns {HTMLElement}
 */
function find(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/**
 * @param {string} kind A tag, and any classes after dots.
 * @param {...Content} contents
 * @returns {HTMLElement}
 */
function make(kind, ...contents) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  for (const content of contents) if (content) element.append(content);
  return element;
}

/**
 * @param {string} route
 * @param {...Content} contents
 * @returns {HTMLElement}
 */
function link(route, ...contents) {
  const element = make("a", ...contents);
  element.setAttribute("href", `#${route}`);
  return element;
}

/**
 * @param {string} title
 * @param {...Content} contents
 * @returns {HTMLElement}
 */
function section(title, ...contents) {
  return make("section", make("h2", title), ...contents);
}

/**
 * Shows the first rows, and more on request.
 * @template T
 * @param {Column[]} columns
 * @param {T[]} items
 * @param {(item: T) => Content[]} cells
 * @param {number} [first]
 * @returns {HTMLElement}
 */
function table(columns, items, cells, first = ROWS_AT_ONCE) {
  /** @type {(tag: string, contents: Content[]) => HTMLElement} */
  const row = (tag, contents) =>
    make("tr", ...contents.map((content, at) => make(`${tag}.${columns[at][1] ?? ""}`, content)));
  const [body, more] = [make("tbody"), make("button")];
  /** @type {(count: number) => void} */
  const add = (count) => {
    const shown = body.children.length;
    body.append(...items.slice(shown, shown + count).map((item) => row("td", cells(item))));
    more.textContent = `Show more of ${whole(items.length)}`;
    more.hidden = body.children.length === items.length;
  };
  more.onclick = () => add(Math.min(2000, Math.max(ROWS_AT_ONCE, body.children.length)));
  add(first);
  const head = make("thead", row("th", columns.map(([title]) => title)));
  return make("div", make("table", head, body), more);
}

/**
 * @param {number} share
 * @returns {HTMLElement}
 */
function bar(share) {
  const element = make("span.bar");
  element.style.width = `${Math.round(share * 160)}px`;
  return element;
}

/**
 * Shows text beside the pointer, or nothing if it is empty.
 * @param {string} text
 * @param {MouseEvent} [event]
 * @returns {void}
 */
function showTip(text, event) {
  const tip = find("#tip");
  tip.hidden = !text;
  tip.textContent = text;
  if (!event) return;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
}

/**
 * A name without its template arguments and parameters.
 * @param {string} name
 * @returns {string}
 */
function shortName(name) {
  let [short, depth] = ["", 0];
  for (const piece of name.split(/(operator(?:\(\)|[<>=-]+)|\(anonymous namespace\)|^<.*? as |->|[<>()])/)) {
    if (piece === "<" || piece === "(") short += depth++ === 0 && piece === "<" ? "<…>" : "";
    else if (depth > 0 && (piece === ">" || piece === ")")) depth--;
    else if (depth === 0) short += piece;
  }
  return short.replace(/ const$/, "") || name;
}

/**
 * @param {number} index
 * @returns {HTMLElement}
 */
function functionLink(index) {
  const [name] = report.functions[index];
  const element = link(`function/${index}`, name || "(unnamed)");
  element.className = "name clipped";
  element.title = name;
  return element;
}

/** @type {(number: number) => string} */
const whole = (number) => Math.round(number).toLocaleString("en");

/** @type {(number: number, noun: string) => string} */
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @type {(number: number) => string} */
const digits = (number) => (number >= 99.95 ? whole(number) : number.toFixed(number >= 9.995 ? 1 : 2));

/** @type {(time: number) => string} */
const seconds = (time) => (time < 1 ? `${digits(time * 1e3)} ms` : `${digits(time)} s`);

/** @type {(size: number) => string} */
const bytes = (size) =>
  size < 1e3 ? `${size} B` : size < 1e6 ? `${digits(size / 1e3)} kB` : `${digits(size / 1e6)} MB`;

/** @type {(share: ?number) => string} */
const percent = (share) =>
  share === null ? "" : share === 0 ? "0" : share < 1e-4 ? "<0.01%" : `${digits(share * 100)}%`;

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} part
 * @returns {number}
 */
function sum(items, part) {
  return items.reduce((total, item) => total + part(item), 0);
}
