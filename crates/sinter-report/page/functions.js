// Finding a function, and all that is known of one.

/**
 * @param {number[]} indexes
 * @param {number} [first]
 * @returns {HTMLElement}
 */
function functionTable(indexes, first) {
  /** @type {Column[]} */
  const columns = [["Function"], ["File", "short"], ["Code", "number"], [report.hasProfile ? "Of the run" : "", "number"]];
  return table(columns, indexes, (index) => {
    const [, file, size, heat] = report.functions[index];
    return [functionLink(index), make("span.faint", placeIn(file, null)), size ? bytes(size) : "none", percent(heat)];
  }, first);
}

/** @type {string[] | undefined} */
let searchTexts;

/**
 * @param {string} query Words that must all be in a function's name, symbol or file.
 * @returns {Promise<Content[]>}
 */
async function searchView(query) {
  const [{ functions, files }, details] = [report, await loadDetails()];
  const texts = (searchTexts ??= functions.map(([name, file], index) =>
    `${name}\n${details[index].symbol}\n${files[file]}`.toLowerCase()));
  const words = query.toLowerCase().split(/\s+/);
  const found = [...texts.keys()].filter((index) => words.every((word) => texts[index].includes(word)));
  // A function that has the words in its own name comes before one that takes them as parameters.
  /** @type {(index: number) => number} */
  const rank = (index) => {
    const own = texts[index].slice(0, texts[index].search(/[(\n]/));
    return Number(words.every((word) => own.includes(word))) + Number(own.endsWith(words.at(-1) ?? ""));
  };
  const ranked = found.map((index) => [rank(index), functions[index][3] ?? 0, functions[index][2], index]);
  ranked.sort((left, right) => right[0] - left[0] || right[1] - left[1] || right[2] - left[2]);
  return [section(counted(found.length, "function"), functionTable(ranked.map((it) => it[3])))];
}

/** @type {(index: number, detail: Detail) => HTMLElement} */
function functionFacts(index, { symbol, line, job, fate, standIn, work }) {
  const [name, file, size, heat] = report.functions[index];
  const place = `${report.files[file]}${line ? `:${line}` : ""}`;
  const area = tree.ofFiles[file];
  const facts = [
    place && (area ? link(area.route, place) : place),
    size > 0 && `${bytes(size)} of code`,
    job !== null && link(`job/${job}`, `Job ${job}`),
    work ? `entered ${counted(work[0], "time")}` : null,
    work && work[1] > 0 ? `${percent(work[1])} of the run` : null,
    heat && size ? `${percent(heat)} after the planner's inlining` : null,
  ].filter(Boolean);
  return make(
    "section",
    make("h2.name", name),
    symbol !== name && make("p.name.faint", symbol),
    make("p", ...facts.flatMap((fact, at) => [at > 0 && " · ", fact])),
    fate ? make("p", fate, standIn !== undefined && functionLink(standIn)) : null,
  );
}

/**
 * @param {string} number
 * @returns {Promise<Content[]>}
 */
async function functionView(number) {
  const index = Number(number);
  const [details, calls] = await Promise.all([loadDetails(), loadCalls()]);
  const [own, callers] = [calls.rows[index], findSites(calls, (call) => call[2] === index)];
  /** @type {(call: Call) => Content[]} */
  const ownCells = (call) => {
    const callee = calleeOf(call[2]);
    callee.style.marginLeft = `${call[0] * 16}px`;
    return [call[1] > 0 && String(call[1]), callee, ...verdictCells(call, calls.reasons)];
  };
  /** @type {(site: Site) => Content[]} */
  const callerCells = ([caller, call]) =>
    [call[0] === 0 && call[1] > 0 && String(call[1]), functionLink(caller), ...verdictCells(call, calls.reasons)];
  /** @type {(shown: Call[]) => HTMLElement} */
  const ownTable = (shown) => table([["Line", "number"], ["Callee"], ...verdictColumns()], shown, ownCells);
  const ran = own.filter(([, , , runs]) => runs !== 0);
  const holder = make("div", ownTable(ran.length > 0 ? ran : own));
  if (ran.length > 0 && ran.length < own.length) {
    const rest = make("button", `Also show ${counted(own.length - ran.length, "call")} that never ran`);
    rest.onclick = () => holder.replaceChildren(ownTable(own));
    holder.append(rest);
  }
  const nesting = own.some(([depth]) => depth > 0) &&
    make("p.faint", "Indented under a call are its targets, or the calls in the copy that was inlined there.");
  return [
    functionFacts(index, details[index]),
    own.length > 0 && section("Calls in it", nesting, holder),
    callers.length > 0 &&
      section("Calls of it", table([["Line", "number"], ["Caller"], ...verdictColumns()], callers, callerCells)),
  ];
}
