// The paths that ran most, as source lines.

/** @type {(file: number, line: ?number) => string} */
const placeIn = (file, line) => `${report.files[file].split("/").at(-1)}${line ? `:${line}` : ""}`;

/**
 * @param {Trace} trace
 * @returns {HTMLElement}
 */
function traceLines({ lines, starts }) {
  const rows = lines.flatMap((step, at) => {
    /** @type {(content: HTMLElement, levels: number) => HTMLElement} */
    const indented = (content, levels) => {
      const cell = make("td", content);
      cell.style.paddingLeft = `${Math.min(levels, 16) * 20}px`;
      return cell;
    };
    const [name, file] = report.functions[step.function];
    const place = step.line === null ? `block ${step.block}` : placeIn(file, step.line);
    const row = make(
      "tr",
      make("td.number.faint", make("span.name", place)),
      indented(make("code", step.source), step.depth + 1),
      make("td.number.faint", step.exits > 0 && `${percent(step.exits / starts)} leave`),
    );
    if (lines[at - 1]?.depth === step.depth) return [row];
    const title = link(`function/${step.function}`, shortName(name));
    const arrow = at > 0 && lines[at - 1].depth > step.depth && make("span.faint", "back in ");
    return [make("tr.enters", make("td"), indented(make("span.name", arrow, title), step.depth), make("td")), row];
  });
  return make("table.trace", ...rows);
}

/** @returns {Content[]} */
function tracesView() {
  const title = "Hottest traces";
  if (report.traces.length === 0) {
    const lack = report.hasProfile ? "The profile has no traces of this program." : "This link had no profile.";
    return [section(title, make("p.faint", `${lack} They come from the runs of a link with --sinter-profile-generate.`))];
  }
  const traces = report.traces.map((trace, at) => {
    const first = trace.lines.find((step) => step.line) ?? trace.lines[0];
    const [name, file] = report.functions[first.function];
    const summary = make(
      "summary",
      make("b", percent(trace.share)),
      " of the run, from ",
      make("span.name", `${shortName(name)}, ${placeIn(file, first.line)}`),
      make("span.faint", ` · ${counted(trace.starts, "start")}, ${percent(trace.completions / trace.starts)} reach the end`),
    );
    const details = make("details", summary, traceLines(trace));
    details.toggleAttribute("open", at === 0);
    return details;
  });
  return [section(title, make("p.faint", "A trace is a path that the program often took, through calls and returns."), ...traces)];
}
