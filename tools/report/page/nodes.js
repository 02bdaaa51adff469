// Finding a node, and following it back to the input and on to the result.

const bySource = groupBy(report.nodes.flatMap((node) => node.sources.map((source) => ({ source, node }))),
  ({ source }) => source);
// The nodes that stand for some of the same nodes of the input.
const relativesOf = (node) => node.sources.flatMap((source) => bySource.get(source).map((entry) => entry.node));

// Whole names first, then parts of names and ops, then the nodes that stand for such a name.
function searchNodes(query) {
  const wanted = query.toLowerCase();
  const has = (text) => text.toLowerCase().includes(wanted);
  const ranks = [[], [], [], []];
  for (const node of report.nodes) {
    if (node.name.toLowerCase() === wanted) ranks[0].push(node);
    else if (has(node.name) || has(node.op)) ranks[node.isConstant ? 3 : 1].push(node);
    else if (node.sources.some(has)) ranks[node.isConstant ? 3 : 2].push(node);
  }
  return ranks.flat();
}

function fate(node) {
  if (node.removed) return span("badge removed", node.made ? "interim" : "removed");
  return node.made ? span("badge added", "added") : span("badge", "kept");
}

function nodeRow(node) {
  return html("a", { href: `#node/${node.index}`, class: "row" },
    span("line", html("b", {}, modelText(node.op)), fate(node)), modelText(node.name, ROW_LENGTH));
}

// A required pass reports no rewrites, so what it made is paired with what it removed by the sources that they share.
function counterparts(node, moment) {
  const other = moment === "made" ? "removed" : "made";
  const isCounterpart = (relative) => relative[other]?.pass === node[moment].pass && !relative[other].rewrite;
  return relativesOf(node).filter(isCounterpart);
}

// The rewrites on the way from `start`, and the nodes at which the way ends: towards the input if `moment` is "made",
// and towards the result if it is "removed".
function follow(start, moment) {
  const nodes = new Set([start]);
  const rewrites = new Set();
  for (const node of nodes) {
    if (!node[moment]) continue;
    const { rewrite } = node[moment];
    if (!rewrite) {
      for (const counterpart of counterparts(node, moment)) nodes.add(counterpart);
    } else if (!rewrites.has(rewrite)) {
      rewrites.add(rewrite);
      for (const member of moment === "made" ? rewrite.removed : rewrite.added) nodes.add(member.node);
    }
  }
  nodes.delete(start);
  const ends = [...nodes].filter((node) => !node[moment]);
  return { ends, rewrites: [...rewrites].sort((a, b) => a.index - b.index) };
}

function nodesTable(nodes) {
  const sorted = [...new Set(nodes)].sort((a, b) => a.isConstant - b.isConstant || a.index - b.index);
  return sorted.length > 0 && table(["op", "name", "type"], sorted, (node) =>
    [link("node", node, modelText(node.op)), link("node", node, modelText(node.name)), modelText(node.type)]);
}

function rewritesTable(rewrites) {
  return rewrites.length > 0 && table([">rewrite", "rule", "at"], rewrites, (rewrite) =>
    [formatCount(rewrite.index + 1), link("rewrite", rewrite, rewrite.rule.name), modelText(subjectOf(rewrite))]);
}

function when({ pass, rewrite }) {
  return [rewrite && [link("rewrite", rewrite, rewrite.rule.name), " in "], "pass ", link("pass", pass, pass.name), "."];
}

function nodeView(node) {
  const past = follow(node, "made");
  const future = follow(node, "removed");
  const sources = node.made ? relativesOf(node).filter((relative) => !relative.made) : [];
  return [
    html("h2", {}, modelText(node.op), fate(node)),
    html("div", { class: "facts" }, [node.name, ...node.details, `→ ${node.type}`].map((line) => modelText(line))),
    section("origin", "Where it came from",
      note(node.made ? ["Made by ", when(node.made)] : "It is in the input."),
      nodesTable([...sources, ...past.ends]), rewritesTable(past.rewrites)),
    section("fate", "What became of it",
      note(node.removed ? ["Removed by ", when(node.removed)] : "It is in the result."),
      rewritesTable(future.rewrites), nodesTable(future.ends)),
  ];
}

