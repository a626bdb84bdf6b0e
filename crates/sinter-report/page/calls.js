// What became of calls, and why.

/** @typedef {[caller: number, call: Call]} Site */

const OUTCOMES = ["inlined", "specialized", "called", "devirtualized", "indirect", "removed", "unknown"];

/** @type {(reason: Reason) => HTMLElement} */
const badge = ({ outcome }) => make(`span.badge.${outcome}`, outcome === "called" ? "not inlined" : outcome);

/** @type {(callee: ?number) => HTMLElement} */
const calleeOf = (callee) => (callee === null ? make("span.name.faint", "through a pointer") : functionLink(callee));

/** @returns {Column[]} */
const verdictColumns = () => [[report.hasProfile ? "Runs" : "", "number"], ["Outcome", "short"], ["Why", "why"]];

/** @type {(call: Call, reasons: Reason[]) => Content[]} */
const verdictCells = ([, , , runs, reason], reasons) =>
  [runs !== null && whole(runs), badge(reasons[reason]), reasons[reason].text];

/**
 * The calls that pass a test, from the one that ran most.
 * @param {Calls} calls
 * @param {(call: Call) => boolean} test
 * @returns {Site[]}
 */
function findSites({ rows }, test) {
  /** @type {Site[]} */
  const sites = [];
  rows.forEach((calls, caller) => {
    for (const call of calls) if (test(call)) sites.push([caller, call]);
  });
  return sites.sort((left, right) => (right[1][3] ?? 0) - (left[1][3] ?? 0));
}

/**
 * @param {Site[]} sites
 * @param {Reason[]} reasons
 * @param {number} [first]
 * @returns {HTMLElement}
 */
function siteTable(sites, reasons, first) {
  /** @type {(site: Site) => Content[]} */
  const cells = ([caller, call]) => [functionLink(caller), calleeOf(call[2]), ...verdictCells(call, reasons)];
  return table([["Caller"], ["Callee"], ...verdictColumns()], sites, cells, first);
}

/**
 * @param {Calls} calls
 * @returns {{reason: Reason, index: number, count: number, runs: number}[]}
 */
function groupCalls({ reasons, rows }) {
  const groups = new Map();
  const ofReasons = reasons.map((reason, index) => {
    const key = `${reason.outcome} ${reason.cause}`;
    if (!groups.has(key)) groups.set(key, { reason, index, count: 0, runs: 0 });
    return groups.get(key);
  });
  for (const calls of rows) {
    for (const call of calls) {
      ofReasons[call[4]].count++;
      ofReasons[call[4]].runs += call[3] ?? 0;
    }
  }
  /** @type {(group: {reason: Reason}) => number} */
  const rank = (group) => OUTCOMES.indexOf(group.reason.outcome);
  return [...groups.values()].sort((left, right) =>
    rank(left) - rank(right) || right.runs - left.runs || right.count - left.count);
}

/**
 * @param {string} number That of a reason, whose like are to be listed. Without it, all are counted.
 * @returns {Promise<Content[]>}
 */
async function callsView(number) {
  const calls = await loadCalls();
  const { reasons } = calls;
  const chosen = number && reasons[Number(number)];
  if (chosen) {
    const isLike = reasons.map(({ outcome, cause }) => outcome === chosen.outcome && cause === chosen.cause);
    const sites = findSites(calls, (call) => isLike[call[4]]);
    return [make("section", make("h2", badge(chosen), ` ${chosen.cause}`), siteTable(sites, reasons))];
  }
  const groups = groupCalls(calls);
  /** @type {(group: {count: number, runs: number}) => number} */
  const weight = (group) => (report.hasProfile ? group.runs : group.count);
  const most = Math.max(1, ...groups.map(weight));
  const stays = reasons.map(({ outcome }) => outcome === "called" || outcome === "indirect");
  const hottest = findSites(calls, (call) => Boolean(call[3]) && stays[call[4]]);
  return [
    section("What became of the calls", make("p.faint", "For one call, find its caller or its callee above."), table(
      [["Outcome", "short"], ["Cause"], ["Calls", "number"], [report.hasProfile ? "Runs" : "", "number"], ["", "short"]],
      groups,
      (group) => [
        badge(group.reason),
        link(`calls/${group.index}`, group.reason.cause),
        whole(group.count),
        report.hasProfile && whole(group.runs),
        bar(weight(group) / most),
      ],
    )),
    hottest.length > 0 && section("The hottest calls that remain", siteTable(hottest, reasons, 20)),
  ];
}
