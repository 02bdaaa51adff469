// Draws one side of a rewrite as SVG.

const MOST_NODES_DRAWN = 150;
const MOST_DETAILS = 11;
const LONGEST_LINE = 44;
const LINE_HEIGHT = 15;
const PADDING = 10;

const ruler = document.createElement("canvas").getContext("2d");
const MONOSPACE = getComputedStyle(document.documentElement).getPropertyValue("--mono");

function widthOf({ kind, text }) {
  ruler.font = `${kind === "op" ? "bold 13px" : "11px"} ${MONOSPACE}`;
  return ruler.measureText(text).width;
}

// `lines` are pairs of a class and a text.
function makeVertex(kind, node, lines, inputs = []) {
  const present = lines.filter(([, text]) => text);
  const shown = present.map(([kind, text]) => ({ kind, text: shorten(text, LONGEST_LINE) }));
  return {
    kind, node, lines: shown, inputs: [...new Set(inputs)], title: present.map(([, text]) => text).join("\n"),
    width: Math.ceil(largest(shown, widthOf)) + 2 * PADDING + 4, height: shown.length * LINE_HEIGHT + PADDING + 2,
  };
}

// `members` are the nodes of one side, and `outputs` pairs of a value that was replaced and what gives it on this side.
function verticesOf(members, outputs, kind) {
  const vertices = [];
  const givers = new Map();
  const add = (vertex) => vertices[vertices.push(vertex) - 1];
  const giverOf = (value) => {
    if (!givers.has(value)) {
      const lines = [["label", value.name || value.producer?.op], ["type", value.type]];
      givers.set(value, add(makeVertex("value", value.producer, lines)));
    }
    return givers.get(value);
  };
  // Constants would outnumber the rest, so they are listed in the nodes that read them.
  const isListed = (value) => value.producer?.isConstant;
  const isOutput = new Set(outputs.map(([, value]) => value));
  for (const { node, operands, results } of members) {
    if (node.isConstant && !isOutput.has(results[0])) continue;
    const details = [
      ...node.details.map((text) => ["detail", text]),
      ...operands.filter(isListed).map(({ type, producer }) => ["constant", `◆ ${type} ${producer.details[0] ?? ""}`]),
    ];
    if (details.length > MOST_DETAILS + 1) {
      details.splice(MOST_DETAILS, Infinity, ["detail", `and ${details.length - MOST_DETAILS} more`]);
    }
    const lines = [["op", node.op], ["label", node.name], ...details, ["type", results[0] && `→ ${results[0].type}`]];
    const vertex = add(makeVertex(kind, node, lines, operands.filter((value) => !isListed(value)).map(giverOf)));
    for (const result of results) givers.set(result, vertex);
  }
  for (const [replaced, value] of outputs) {
    add(makeVertex("value", null, [["label", replaced.name || "result"]], [giverOf(value)]));
  }
  return vertices;
}

function drawEdge(points) {
  const curves = points.slice(1).map(([x, y], i) => {
    const [fromX, fromY] = points[i];
    return `C${fromX},${(fromY + y) / 2} ${x},${(fromY + y) / 2} ${x},${y}`;
  });
  const [x, y] = points.at(-1);
  return [
    svg("path", { class: "edge", d: `M${points[0]} ${curves.join(" ")}` }),
    svg("path", { class: "arrow", d: `M${x},${y} l-3.5,-7 h7 z` }),
  ];
}

function drawVertex({ kind, node, lines, title, x, y, width, height }) {
  const group = svg("g", { class: `vertex ${kind}`, transform: `translate(${x - width / 2},${y})` },
    svg("title", {}, title),
    svg("rect", { width, height, rx: kind === "value" ? 13 : 6 }),
    lines.map((line, i) => svg("text", { class: line.kind, x: width / 2, y: (i + 1) * LINE_HEIGHT + 2 }, line.text)));
  return node ? svg("a", { href: `#node/${node.index}` }, group) : group;
}

function drawSide(title, kind, members, outputs) {
  const count = members.filter(({ node }) => !node.isConstant).length;
  const constants = members.length - count;
  const vertices = verticesOf(members.slice(-MOST_NODES_DRAWN), outputs, kind);
  const caption = html("figcaption", {}, html("b", {}, title),
    span("muted", plural(count, "node"), constants > 0 && ` and ${plural(constants, "constant")}`, ` ${kind}`,
      members.length > MOST_NODES_DRAWN && `; the last ${MOST_NODES_DRAWN} are drawn`));
  if (!vertices.length) return html("figure", { class: kind }, caption);
  const { width, height, edges } = layOut(vertices);
  // It shrinks to fit only as far as it stays legible, and scrolls from there.
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, width, style: `min-width: ${0.75 * width}px` },
    edges.map(drawEdge), vertices.map(drawVertex));
  return html("figure", { class: kind }, caption, html("div", { class: "canvas" }, picture));
}

function drawRewrite({ removed, added, replacements }) {
  return html("div", { class: "sides" },
    drawSide("Before", "removed", removed, replacements.map(([replaced]) => [replaced, replaced])),
    drawSide("After", "added", added, replacements));
}

