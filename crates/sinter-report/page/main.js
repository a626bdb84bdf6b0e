// Shows the view that the address names, as `#VIEW/ARGUMENT`, so that going back and bookmarks work.

/** @type {Map<string, (argument: string) => Content[] | Promise<Content[]>>} */
const VIEWS = new Map(Object.entries({
  overview: overviewView,
  time: timeView,
  job: jobView,
  cache: cacheView,
  traces: tracesView,
  calls: callsView,
  function: functionView,
  search: (/** @type {string} */ query) => searchView(decodeURIComponent(query)),
}));

const searchBox = /** @type {HTMLInputElement} */ (find("#search"));

/** @returns {Promise<void>} */
async function showView() {
  const route = location.hash;
  const [name, argument = ""] = (route.slice(1) || "overview").split("/");
  /** @type {Content[]} */
  let contents;
  try {
    contents = await (VIEWS.get(name) ?? overviewView)(argument);
  } catch (error) {
    // A bookmark may come from the report of another link.
    console.error(error);
    contents = [section("This report has no such page")];
  }
  if (route !== location.hash) return;
  showTip("");
  find("main").replaceChildren(make("div", ...contents));
  find("main").dataset.route = route;
  for (const tab of find("nav").children) tab.ariaCurrent = tab.getAttribute("href") === `#${name}` ? "page" : null;
}

searchBox.oninput = () => {
  const query = searchBox.value.trim();
  const route = query ? `#search/${encodeURIComponent(query.toWellFormed())}` : "#overview";
  if (location.hash.startsWith("#search")) location.replace(route);
  else location.hash = route;
};
addEventListener("hashchange", () => showView().then(() => scrollTo(0, 0)));
document.title = `${report.output} · Sinter ${report.version}`;
find("#output").textContent = report.output;
await showView();
