// The views of the pipeline: its overview, one pass, one rule and one rewrite.

const outputNodes = report.passes.at(-1)?.after ?? report.inputNodes;
const pipelineTime = sum(report.passes, (pass) => pass.time);

function subjectOf(rewrite) {
  const [replaced] = rewrite.replacements[0] ?? [];
  const node = replaced?.producer ?? rewrite.removed.at(-1)?.node;
  return node?.name || replaced?.name || node?.op || "";
}

function pipelineRows() {
  const most = Math.max(report.inputNodes, largest(report.passes, (pass) => pass.after));
  const row = (pass) => {
    const change = pass.after - pass.before;
    const difference = span(change < 0 ? "fewer" : "more", formatChange(change));
    return html("a", { href: `#pass/${pass.index}`, class: pass.changed ? "row" : "row quiet" },
      span("line", html("b", {}, pass.name), change !== 0 && difference, span("count", formatCount(pass.after))),
      span("line", bar(pass.after / most), span("time muted", formatTime(pass.time))));
  };
  const quiet = report.passes.filter((pass) => !pass.changed).length;
  return [
    html("h3", {}, "Pipeline", span("muted", "nodes, time")),
    html("a", { href: "#overview", class: "row" },
      span("line", html("b", {}, "input"), span("count", formatCount(report.inputNodes))),
      span("line", bar(report.inputNodes / most), span("time"))),
    report.passes.map(row),
    quiet > 0 && html("label", { class: "muted" }, html("input", { type: "checkbox", id: "show-quiet" }),
      `Show ${plural(quiet, "run")} with no change`),
  ];
}

function rewriteRow(rewrite) {
  return html("a", { href: `#rewrite/${rewrite.index}`, class: "row" },
    span("line", html("b", {}, rewrite.rule.name), span("muted", formatCount(rewrite.index + 1))),
    modelText(subjectOf(rewrite), ROW_LENGTH));
}

function rulesTable(rewrites) {
  const weight = ([, made]) => made.filter((rewrite) => !rewrite.isRoutine).length;
  const groups = [...groupBy(rewrites, (rewrite) => rewrite.rule)]
    .sort((a, b) => weight(b) - weight(a) || b[1].length - a[1].length);
  return groups.length > 0 && section("rules", "Rules", table(["rule", ">rewrites", ""], groups, ([rule, made]) =>
    [link("rule", rule, rule.name), formatCount(made.length), span("muted", rule.description)]));
}

function overview() {
  const runs = [...groupBy(report.passes, (pass) => pass.name)];
  return [
    html("h2", {}, "Overview"),
    figures([["nodes before", formatCount(report.inputNodes)], ["nodes after", formatCount(outputNodes)],
      ["rewrites", formatCount(report.rewrites.length)], ["in passes", formatTime(pipelineTime)]]),
    rulesTable(report.rewrites),
    runs.length === 0 ? note("No pass ran.") : section("passes", "Passes",
      table(["pass", ">runs", ">rewrites", ">nodes", ">time", ""], runs, ([name, passes]) => {
        const time = sum(passes, (pass) => pass.time);
        const change = sum(passes, (pass) => pass.after - pass.before);
        return [link("pass", passes.find((pass) => pass.changed) ?? passes[0], name), passes.length,
          formatCount(sum(passes, (pass) => pass.rewrites.length)), formatChange(change),
          formatTime(time), bar(time / pipelineTime)];
      })),
  ];
}

// Only the line of a node has operands and then a comment.
const isNodeLine = (line) => line.includes(")  # ");

function diffLine(line) {
  const kind = { "+": "added", "-": "removed", "@": "hunk" }[line[0]] ?? "";
  return html("div", { class: isNodeLine(line) ? kind : `${kind} clipped`, title: line }, line);
}

// The text starts with the constants, which would bury the nodes, so the hunks before the first node are folded away.
function diffView(lines) {
  const box = (part) => part.length > 0 && appendLazily(html("div", { class: "diff" }), part, diffLine);
  const firstNode = lines.findIndex(isNodeLine);
  if (firstNode < 0) return box(lines);
  const split = lines.findLastIndex((line, position) => position < firstNode && line.startsWith("@@"));
  return [
    split > 0 && html("details", {}, html("summary", {}, `${plural(split, "line")} of constants and declarations`),
      box(lines.slice(0, split))),
    box(lines.slice(split)),
  ];
}

function passView(pass) {
  return [
    html("h2", {}, pass.name),
    note(pass.description),
    figures([["nodes", `${formatCount(pass.before)} → ${formatCount(pass.after)}`],
      ["rewrites", formatCount(pass.rewrites.length)], ["time", formatTime(pass.time)]]),
    rulesTable(pass.rewrites),
    section("diff", "Diff", pass.diff.length > 0
      ? diffView(pass.diff)
      : note(pass.changed ? "There is no change in the text to show." : "It changed nothing.")),
  ];
}

function rewriteView(rewrite) {
  return [
    html("h2", {}, link("rule", rewrite.rule, rewrite.rule.name),
      span("muted", `rewrite ${formatCount(rewrite.index + 1)}, in `, link("pass", rewrite.pass, rewrite.pass.name))),
    note(rewrite.rule.description),
    drawRewrite(rewrite),
  ];
}

