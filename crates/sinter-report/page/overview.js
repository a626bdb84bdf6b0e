// The first view: the main figures, the treemap, and the flags that would gain more.

/** @type {(route: string, figure: string, text: string) => HTMLElement} */
function tile(route, figure, text) {
  const element = link(route, make("b", figure), text);
  element.className = "tile";
  return element;
}

/** @returns {HTMLElement} */
function tiles() {
  const { measures, jobs, functions, traces } = report;
  const hits = jobs.filter((job) => !job.usage).length;
  const compiled = sum(functions, ([, , size]) => Number(size > 0));
  return make(
    "div.tiles",
    tile("time", seconds(measures.wallSeconds), `to link, with ${seconds(measures.cpuSeconds)} of CPU`),
    tile("time", bytes(peaks().driver), "at most in the driver"),
    tile("cache", `${whole(hits)} of ${whole(jobs.length)}`, "Jobs came from the cache"),
    tile("overview", bytes(tree.root.bytes), `of code, in ${counted(compiled, "function")}`),
    traces.length > 0 &&
      tile("traces", percent(sum(traces, (it) => it.share)), `of the run in ${counted(traces.length, "trace")}`),
  );
}

/** @returns {HTMLElement} */
function adviceSection() {
  const title = "Flags that would gain more";
  if (report.advice.length === 0) return section(title, make("p.faint", "Nothing in this link suggests one."));
  return section(title, table(
    [["For a", "short"], ["Flag", "short"], ["Why"]],
    report.advice,
    ({ gain, flags, text }) => [gain, make("code", flags), text],
  ));
}

/** @returns {Content} */
function outputSection() {
  const total = sum(report.sections, ([, size]) => size);
  return total > 0 && section("The output's sections, with native code", table(
    [["Kind"], ["Size", "number"], ["", "short"]],
    report.sections,
    ([kind, size]) => [kind, bytes(size), bar(size / total)],
  ));
}

/** @returns {Content} */
function hottestSection() {
  const indexes = [...report.functions.keys()].filter((index) => report.functions[index][3]);
  indexes.sort((left, right) => (report.functions[right][3] ?? 0) - (report.functions[left][3] ?? 0));
  return indexes.length > 0 && section("Hottest functions", functionTable(indexes, 10));
}

/**
 * @param {string} number That of the folder or file to show.
 * @returns {Content[]}
 */
function overviewView(number) {
  const chosen = tree.areas[Number(number)];
  if (chosen?.parent) return [treemapSection(chosen), partsSection(chosen)];
  const lists = make("div.pair", partsSection(tree.root), outputSection());
  return [tiles(), treemapSection(tree.root), adviceSection(), hottestSection(), lists];
}
