// Shows the view that the address names, such as #rewrite/12, so that links and the browser's history work.

const ROWS_ABOVE = 40;

const search = byId("search");
const largestPlan = [...report.plans].sort((a, b) => b.arena - a.arena)[0];
const hasTrained = report.steps.length + report.validations.length > 0;
const all = { title: "All rewrites", rewrites: report.rewrites };
const notable = report.rewrites.filter((rewrite) => !rewrite.isRoutine);
const opening = notable.length > 0 && notable.length < report.rewrites.length
  ? { title: "Rewrites that matter", rewrites: notable } : all;

// What the middle column lists while there is no query, and what it lists now.
let scope = opening;
let listed = null;
// The addresses of the links to highlight.
let current = [];

// Far down a long list, the rows start shortly before `position`, under a button for the earlier ones.
function fillList(title, items, rowOf, position) {
  const start = Math.max(0, position - ROWS_ABOVE);
  const earlier = html("button", { class: "row muted" }, `Show earlier ones (${formatCount(start)})`);
  earlier.addEventListener("click", () => fillList(title, items, rowOf, start));
  replace("list", html("h3", {}, title, span("muted", formatCount(items.length))),
    items === notable && html("a", { href: "#all/", class: "row muted", id: "show-all" },
      `Show the ${plural(report.rewrites.length - notable.length, "routine one")} too`),
    appendLazily(html("div", { id: "rows" }, start > 0 && earlier), items.slice(start), rowOf),
    items.length === 0 && note(rowOf === nodeRow ? "No node has such a name or op." : "There are none.")).scrollTop = 0;
  markCurrent();
}

function showList(selected) {
  const query = search.value.trim();
  const isInList = !selected || byId("list").querySelector(`[href="#rewrite/${selected.index}"]`);
  if (listed === (query || scope) && (query || isInList)) return markCurrent();
  listed = query || scope;
  if (query) fillList("Nodes", searchNodes(query), nodeRow, 0);
  else fillList(scope.title, scope.rewrites, rewriteRow, scope.rewrites.indexOf(selected));
}

// Null for an address that names nothing in this report.
function route(kind, index) {
  const [pass, rule, rewrite] = [report.passes[index], report.rules[index], report.rewrites[index]];
  const scopeOf = ({ name, rewrites }) => (scope.rewrites === rewrites ? scope : { title: name, rewrites });
  if (kind === "pass" && pass) return { view: passView(pass), scope: scopeOf(pass), pass };
  if (kind === "rule" && rule) {
    const [first] = rule.rewrites;
    return { view: rewriteView(first), scope: scopeOf(rule), pass: first.pass, rewrite: first };
  }
  if (kind === "rewrite" && rewrite) {
    const around = scope.rewrites.includes(rewrite) ? scope : scopeOf(rewrite.pass);
    return { view: rewriteView(rewrite), scope: around, pass: rewrite.pass, rewrite };
  }
  if (kind === "node" && report.nodes[index]) return { view: nodeView(report.nodes[index]) };
  if ((kind === "training" || !kind) && hasTrained) return { view: trainingView(), tab: "training" };
  if (kind === "profile" && report.profile.length) return { view: profileView(), tab: "profile" };
  if (kind === "memory" && largestPlan) return { view: memoryView(report.plans[index] ?? largestPlan), tab: "memory" };
  return null;
}

function markCurrent() {
  for (const anchor of document.querySelectorAll("aside a, nav a")) {
    anchor.classList.toggle("current", current.includes(anchor.getAttribute("href")));
  }
  for (const row of document.querySelectorAll("aside .current")) row.scrollIntoView({ block: "nearest" });
}

function show() {
  const [kind, index] = location.hash.slice(1).split("/");
  const { view, tab = "overview", pass, rewrite, ...rest } = route(kind, Number(index)) ?? { view: overview(), scope: kind === "all" ? all : opening };
  scope = rest.scope ?? scope;
  document.body.dataset.tab = tab;
  // A pass or a rule is opened for its rewrites, which the results of a search would hide.
  if (rest.scope && kind !== "rewrite") search.value = "";
  replace("detail", view).scrollTop = 0;
  current = [location.hash, `#${tab}/`, `#pass/${pass?.index}`, `#rewrite/${rewrite?.index}`,
    tab === "memory" && !index && `#memory/${largestPlan.index}`];
  showList(rewrite);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const isTyping = event.target === search;
  const step = { j: 1, k: -1 }[event.key];
  if (event.key === "Enter" && isTyping) {
    byId("rows").firstElementChild?.click();
    search.blur();
  } else if (event.key === "/" && !isTyping) {
    event.preventDefault();
    search.select();
  } else if (step && !isTyping) {
    const rows = [...byId("rows").children];
    rows[rows.findIndex((row) => row.classList.contains("current")) + step]?.click();
  }
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

const fileName = report.model.split("/").at(-1);
document.title = `${fileName} · graph-opt`;
replace("model", modelText(fileName)).firstChild.title = report.model;
replace("totals", `${formatCount(report.inputNodes)} → ${plural(outputNodes, "node")} · `,
  plural(report.rewrites.length, "rewrite")).hidden = hasTrained;
replace("failure", `The command failed: ${report.failure}`).hidden = !report.failure;
replace("tabs", hasTrained && html("a", { href: "#training/" }, "Training"),
  (report.passes.length > 0 || !hasTrained) && html("a", { href: "#overview/" }, "Passes"),
  report.profile.length > 0 && html("a", { href: "#profile/" }, "Profile"),
  largestPlan && html("a", { href: "#memory/" }, "Memory"));
replace("pipeline", pipelineRows());

search.addEventListener("input", () => {
  document.body.dataset.tab = "overview";
  showList();
});
byId("theme").addEventListener("click", switchTheme);
addEventListener("keydown", onKey);
addEventListener("hashchange", show);
show();
