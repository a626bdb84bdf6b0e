// Why Jobs missed the cache.

/**
 * @param {Cause} cause
 * @param {number} most
 * @returns {HTMLElement}
 */
function causeList({ text, symbols, count }, most) {
  const shown = symbols.slice(0, most).map(([name, index]) =>
    make("li", index === null ? make("span.name.clipped", name) : functionLink(index)));
  const rest = count - shown.length;
  if (shown.length === 0) return make("div", text, rest > 0 && `: ${counted(rest, "definition")}`);
  return make("div", `${text}:`, make("ul", ...shown, rest > 0 && make("li.faint", `and ${whole(rest)} more`)));
}

/**
 * Each cause once, with the Jobs that it concerns. A Job counts under its first cause only.
 * @param {Job[]} missed
 * @returns {{cause: Cause, jobs: Job[]}[]}
 */
function groupMisses(missed) {
  /** @type {Map<string, Job[]>} */
  const groups = new Map();
  for (const job of missed) {
    const jobs = groups.get(job.causes[0].text) ?? [];
    groups.set(job.causes[0].text, jobs);
    jobs.push(job);
  }
  return [...groups].map(([text, jobs]) => {
    const causes = jobs.map((job) => job.causes[0]);
    const symbols = [...new Map(causes.flatMap((it) => it.symbols).map((it) => [String(it), it])).values()];
    const count = symbols.length + sum(causes, (it) => it.count - it.symbols.length);
    return { cause: { text, symbols, count }, jobs };
  });
}

/** @returns {Content[]} */
function cacheView() {
  const { jobs, cache } = report;
  const hits = jobs.filter((job) => !job.usage).length;
  const missed = [...jobs.keys()].filter((index) => jobs[index].causes.length > 0);
  missed.sort((left, right) => jobs[right].seconds - jobs[left].seconds);
  const head = section(
    `${whole(hits)} of ${counted(jobs.length, "Job")} came from the cache`,
    make("p", cache.summary),
    make("ul", ...cache.changes.map((change) => make("li", make("code", change)))),
  );
  if (missed.length === 0) return [head];
  const groups = groupMisses(missed.map((index) => jobs[index]));
  return [
    head,
    section("The main cause of each miss", table(
      [["Cause"], ["Jobs", "number"], ["Their time", "number"]],
      groups,
      (group) => [causeList(group.cause, 8), whole(group.jobs.length), seconds(sum(group.jobs, (job) => job.seconds))],
    )),
    section("The Jobs that ran", table(
      [["Job", "number"], ["Time", "number"], ["What changed"]],
      missed,
      (index) => [
        link(`job/${index}`, String(index)),
        seconds(jobs[index].seconds),
        make("div", ...jobs[index].causes.map((cause) => causeList(cause, 3))),
      ],
      25,
    )),
  ];
}
