// Where the link's time and memory went.

const MOST_NAMED_LANES = 16;

/** @type {Record<string, string>} */
const STEPS = {
  find: "Finding and opening the inputs",
  stubs: "Writing stand-ins for lld",
  resolve: "lld resolves symbols",
  plan: "Planning",
  load: "reading the bitcode",
  facts: "what each function does",
  constants: "folding, constants and effects",
  profile: "matching the profile",
  calls: "devirtualizing and inlining",
  partitions: "dividing into Jobs",
  compile: "LLVM runs the Jobs",
  report: "Gathering this report",
  write: "lld writes the output",
};

/** @type {() => {driver: number, worker: number}} */
const peaks = () => ({
  driver: report.measures.phases.at(-1)?.peakBytes ?? 0,
  worker: report.jobs.reduce((most, job) => Math.max(most, job.usage?.peakBytes ?? 0), 0),
});

/** @type {(element: HTMLElement, start: number, length: number) => HTMLElement} */
function onTimeline(element, start, length) {
  element.style.left = `${(100 * start) / report.measures.wallSeconds}%`;
  element.style.width = `${(100 * length) / report.measures.wallSeconds}%`;
  return element;
}

/** @type {(job: Job, index: number) => HTMLElement} */
function jobBar(job, index) {
  const { usage } = job;
  /** @type {[string, number][]} */
  const stages = usage ? [["parse", usage.parse], ["optimize", usage.optimize], ["codegen", usage.codegen]] : [];
  stages.unshift([usage ? "other" : "hit", job.seconds - sum(stages, ([, time]) => time)]);
  const pieces = stages.map(([kind, time]) => {
    const piece = make(`i.${kind}`);
    piece.style.flex = String(Math.max(time, 0) / job.seconds);
    return piece;
  });
  const element = onTimeline(link(`job/${index}`, ...pieces), job.start, job.seconds);
  const largest = job.largest === null ? "" : shortName(report.functions[job.largest][0]);
  element.onmousemove = (event) => showTip(`Job ${index}: ${seconds(job.seconds)}\n${largest}`, event);
  element.onmouseleave = () => showTip("");
  return element;
}

/** @returns {HTMLElement} */
function timeline() {
  const { phases, wallSeconds } = report.measures;
  /** @type {{element: HTMLElement, end: number}[]} */
  const lanes = [];
  for (const [index, job] of [...report.jobs.entries()].sort((left, right) => left[1].start - right[1].start)) {
    let lane = lanes.find((it) => it.end <= job.start);
    if (!lane) lanes.push((lane = { element: make("div.lane", make("span", `Lane ${lanes.length + 1}`)), end: 0 }));
    lane.element.append(jobBar(job, index));
    lane.end = job.start + job.seconds;
  }
  const named = phases.map(({ name, start, seconds: length }) =>
    onTimeline(make("div", length > 0.04 * wallSeconds && name), start, length));
  const power = 10 ** Math.floor(Math.log10(wallSeconds / 4));
  const step = power * ([1, 2].find((times) => wallSeconds / (power * times) < 11) ?? 5);
  const ticks = Array.from({ length: Math.ceil((0.95 * wallSeconds) / step) }, (_, at) =>
    onTimeline(make("div.tick", `${Number((at * step).toPrecision(3))} s`), at * step, 0));
  const kinds = { other: "emitting, waiting", parse: "parsing", optimize: "optimizing", codegen: "generating code", hit: "from the cache" };
  const legend = make("span.legend", ...Object.entries(kinds).flatMap(([kind, text]) => [make(`i.${kind}`), text]));
  return make(
    "section",
    make("div.above-map", make("h2", "Timeline"), legend),
    make("div.lane", make("span", "Phases"), ...named),
    make(lanes.length > MOST_NAMED_LANES ? "div.crowded" : "div", ...lanes.map((lane) => lane.element)),
    make("div.lane", ...ticks),
  );
}

/** @returns {HTMLElement} */
function phasesSection() {
  const { phases, wallSeconds } = report.measures;
  /** @type {(phase: Phase) => [string, number, ?number][]} */
  const rowsOf = ({ name, seconds: time, peakBytes }) => {
    /** @type {[string, number][]} */
    const steps = name === "plan" ? [["load", time - sum(report.planSteps, (it) => it[1])], ...report.planSteps] : [];
    return [[name, time, peakBytes], ...steps.map((step) => /** @type {[string, number, null]} */ ([...step, null]))];
  };
  return section("Phases", table(
    [["Phase"], ["Time", "number"], ["", "short"], ["Driver's peak", "number"]],
    phases.flatMap(rowsOf),
    ([name, time, peak]) => [
      peak === null ? make("span.faint", `\u2003${STEPS[name] ?? name}`) : STEPS[name] ?? name,
      seconds(time),
      bar(time / wallSeconds),
      peak !== null && bytes(peak),
    ],
  ));
}

/** @returns {HTMLElement} */
function workersSection() {
  const usages = report.jobs.flatMap((job) => job.usage ?? []);
  const { driver, worker } = peaks();
  const rows = [
    ["Parsing, in all Jobs", seconds(sum(usages, (usage) => usage.parse))],
    ["Optimizing", seconds(sum(usages, (usage) => usage.optimize))],
    ["Generating code", seconds(sum(usages, (usage) => usage.codegen))],
    ["Peak memory of the driver, with its mapped inputs", bytes(driver)],
    ["Of the largest worker", worker ? bytes(worker) : "none ran"],
  ];
  return section("LLVM's time, and memory", table([["Part"], ["", "number"]], rows, (row) => row));
}

/**
 * @param {number[]} indexes
 * @returns {HTMLElement}
 */
function jobTable(indexes) {
  /** @type {Column[]} */
  const columns = [
    ["Job", "number"], ["Its largest function"], ["Instructions", "number"], ["Code", "number"], ["Time", "number"],
    ["Optimizing", "number"], ["Generating", "number"], ["Worker's peak", "number"],
  ];
  return table(columns, indexes, (index) => {
    const { largest, instructions, codeBytes, seconds: time, usage } = report.jobs[index];
    return [
      link(`job/${index}`, String(index)),
      largest === null ? "only data" : functionLink(largest),
      whole(instructions),
      bytes(codeBytes),
      seconds(time),
      ...(usage ? [seconds(usage.optimize), seconds(usage.codegen), bytes(usage.peakBytes)] : ["cached", "", ""]),
    ];
  }, 15);
}

/** @returns {Content[]} */
function timeView() {
  const { jobs } = report;
  const longest = [...jobs.keys()].sort((left, right) => jobs[right].seconds - jobs[left].seconds);
  return [timeline(), make("div.pair", phasesSection(), workersSection()), section("Longest Jobs", jobTable(longest))];
}

/**
 * @param {string} number
 * @returns {Promise<Content[]>}
 */
async function jobView(number) {
  const [index, details] = [Number(number), await loadDetails()];
  const { causes } = report.jobs[index];
  const members = [...details.keys()].filter((at) => details[at].job === index);
  members.sort((left, right) => report.functions[right][2] - report.functions[left][2]);
  return [
    section(`Job ${index}`, jobTable([index])),
    causes.length > 0 && section("Why it missed the cache", ...causes.map((cause) => causeList(cause, Infinity))),
    section("Its functions", functionTable(members)),
  ];
}
