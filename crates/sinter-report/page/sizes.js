// What takes the space: folders, files and functions, coloured by heat.

/**
 * The least share of the run for each colour, from the hottest.
 * @type {[least: number, title: string, ground: string, ink: string][]}
 */
const HEATS = [
  [1e-2, "≥ 1%", "#c8281e", "#fff"],
  [1e-3, "≥ 0.1%", "#f07c32", "#1d2530"],
  [1e-5, "≥ 0.001%", "#fbc66a", "#1d2530"],
  [Number.MIN_VALUE, "ran", "#fcf0cf", "#1d2530"],
  [0, "never ran", "#b9cfe6", "#1d2530"],
  [-1, "unknown", "#d5d8dc", "#1d2530"],
];

/** @type {(hottest: ?number, top: number) => [string, string]} */
function areaColours(hottest, top) {
  if (!report.hasProfile) return [`hsl(${210 + top * 47} 48% 79%)`, "#1d2530"];
  const [, , ground, ink] = HEATS.find(([least]) => (hottest ?? -1) >= least) ?? HEATS[0];
  return [ground, ink];
}

/** @type {(name: string, route: string) => Area} */
const newArea = (name, route) =>
  ({ name, route, bytes: 0, heat: null, hottest: null, parts: [], parent: null, isFunction: false });

/**
 * Adds up an area's parts and sorts them. A folder with only one entry is joined with that.
 * @param {Area} area
 * @returns {Area}
 */
function settle(area) {
  if (area.isFunction) return area;
  area.parts = area.parts.map(settle).sort((left, right) => right.bytes - left.bytes);
  const [first] = area.parts;
  if (area.parts.length === 1 && !first.isFunction) {
    first.name = area.name ? `${area.name}/${first.name}` : first.name;
    return first;
  }
  for (const part of area.parts) {
    part.parent = area;
    area.bytes += part.bytes;
    if (part.heat === null) continue;
    area.heat = (area.heat ?? 0) + part.heat;
    area.hottest = Math.max(area.hottest ?? 0, part.hottest ?? 0);
  }
  return area;
}

/**
 * The root, the folders and files by number, and the area of each file that has code.
 * @returns {{root: Area, areas: Area[], ofFiles: Area[]}}
 */
function buildAreas() {
  const areas = [newArea("", "overview/0")];
  /** @type {Map<string, Area>} */
  const byPath = new Map();
  /** @type {(path: string) => Area} */
  const areaOf = (path) => {
    let [area, prefix] = [areas[0], ""];
    const names = path.split("/").filter((name) => name && name !== ".");
    for (const name of names.length ? names : ["(no file)"]) {
      prefix += `/${name}`;
      const known = byPath.get(prefix);
      const next = known ?? newArea(name, `overview/${areas.length}`);
      if (!known) {
        byPath.set(prefix, next);
        areas.push(next);
        area.parts.push(next);
      }
      area = next;
    }
    return area;
  };
  /** @type {Area[]} */
  const ofFiles = [];
  report.functions.forEach(([name, file, size, heat], index) => {
    if (size === 0) return;
    (ofFiles[file] ??= areaOf(report.files[file])).parts.push({
      name, route: `function/${index}`, bytes: size, heat, hottest: heat, parts: [], parent: null, isFunction: true,
    });
  });
  return { root: settle(areas[0]), areas, ofFiles };
}

const tree = buildAreas();

/** @type {(area: Area) => Area[]} */
const lineage = (area) => (area.parent ? [...lineage(area.parent), area] : [area]);

/** @returns {HTMLElement} */
function heatLegend() {
  if (!report.hasProfile) return make("span.legend", "With a profile, colours show heat");
  const entries = HEATS.flatMap(([, title, ground]) => {
    const swatch = make("i");
    swatch.style.background = ground;
    return [swatch, title];
  });
  return make("span.legend", "Share of the run", ...entries);
}

/**
 * @param {Area} area
 * @returns {HTMLElement}
 */
function treemapSection(area) {
  const canvas = /** @type {HTMLCanvasElement} */ (make("canvas"));
  canvas.style.height = "clamp(300px, 100vh - 250px, 640px)";
  canvas.setAttribute("aria-label", "A treemap of the table below");
  /** @type {(event: MouseEvent) => Area[]} */
  let under = () => [];
  new ResizeObserver(() => {
    if (!canvas.isConnected) return;
    under = drawTreemap(canvas, area, areaColours);
    canvas.dataset.drawnAt = String(performance.now());
  }).observe(canvas);
  canvas.onmouseleave = () => showTip("");
  canvas.onmousemove = (event) => {
    const areas = under(event);
    const last = areas.pop();
    const heat = last?.heat ? `, ${percent(last.heat)} of the run` : "";
    const path = areas.map((it) => it.name).join("/");
    showTip(last ? `${last.name.slice(0, 400)}\n${bytes(last.bytes)}${heat}\n${path}`.trim() : "", event);
  };
  canvas.onclick = (event) => {
    const [outermost] = under(event);
    if (outermost) location.hash = outermost.route;
  };
  const crumbs = lineage(area).flatMap((it, at) => [at > 0 && " / ", link(it.route, it.name || "All code")]);
  const title = make("h2", ...crumbs, make("span.faint", ` ${bytes(area.bytes)}`));
  return make("section", make("div.above-map", title, heatLegend()), canvas);
}

/**
 * @param {Area} area
 * @returns {HTMLElement}
 */
function partsSection(area) {
  /** @type {Column[]} */
  const columns = [["Name"], ["Code", "number"], [report.hasProfile ? "Of the run" : "", "number"]];
  /** @type {(part: Area) => Content[]} */
  const cells = (part) =>
    [link(part.route, make("span.name.clipped", part.name)), bytes(part.bytes), percent(part.heat)];
  return section("Largest parts", table(columns, area.parts, cells, 12));
}
