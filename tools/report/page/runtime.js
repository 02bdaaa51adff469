// The views of a compiled model: where its time goes, and how its buffers share the arena.

const stepLabel = (step) => (step.node ? link("node", step.node, modelText(step.label)) : modelText(step.label));
const kernelOf = (step) => [modelText(step.kernel), step.fallback && span("badge removed", `fallback: ${step.fallback}`)];

function profileView() {
  const total = sum(report.profile, (step) => step.time);
  const slowestFirst = (rows) => [...rows].sort((a, b) => b.time - a.time);
  const ops = slowestFirst([...groupBy(report.profile, (step) => step.op)].map(([op, steps]) =>
    ({ op, count: steps.length, time: sum(steps, (step) => step.time) })));
  const steps = slowestFirst(report.profile);
  const cost = (row, slowest) => [formatTime(row.time), formatShare(row.time / total), bar(row.time / slowest.time)];
  return [
    html("h2", {}, "Profile"),
    note("Means over the runs that were timed step by step."),
    figures([["in steps, for each run", formatTime(total)], ["steps", formatCount(steps.length)],
      ["fall back to the interpreter", formatCount(steps.filter((step) => step.fallback).length)]]),
    section("ops", "Ops", table(["op", ">steps", ">time", ">share", ""], ops, (row) =>
      [modelText(row.op), formatCount(row.count), ...cost(row, ops[0])])),
    section("steps", "Steps, slowest first", table(["node", "kernel", ">time", ">share", ""], steps, (step) =>
      [stepLabel(step), kernelOf(step), ...cost(step, steps[0])])),
  ];
}

const lifeOf = (buffer) => `${buffer.first} to ${buffer.last}`;

// Steps go to the right and offsets upwards, so each buffer is a rectangle, and no two overlap.
function drawArena(plan, onPoint) {
  const [left, top, width, height] = [76, 14, 1000, 380];
  const x = (step) => left + (width * step) / plan.steps.length;
  const y = (offset) => top + height * (1 - offset / plan.arena);
  const stride = Math.ceil(plan.steps.length / 12);
  const buffers = plan.buffers.map((buffer) => {
    const rectangle = svg("rect", {
      class: "buffer", x: x(buffer.first), width: x(buffer.last + 1) - x(buffer.first),
      y: y(buffer.offset + buffer.bytes), height: Math.max(1, (height * buffer.bytes) / plan.arena),
      style: `--hue: ${170 + ((buffer.first * 47) % 130)}`,
    });
    rectangle.addEventListener("pointerenter", () => onPoint(buffer));
    return rectangle;
  });
  return svg("svg", { class: "arena", viewBox: `0 0 ${left + width + 16} ${top + height + 44}` },
    [0, 0.25, 0.5, 0.75, 1].map((share) => share * plan.arena).map((offset) => [
      svg("line", { class: "grid", x1: left, x2: left + width, y1: y(offset), y2: y(offset) }),
      svg("text", { x: left - 8, y: y(offset) + 4, "text-anchor": "end" }, formatBytes(offset))]),
    plan.steps.map((_, step) => step % stride === 0 &&
      svg("text", { x: x(step + 0.5), y: top + height + 18, "text-anchor": "middle" }, step)),
    svg("text", { x: left + width / 2, y: top + height + 38, "text-anchor": "middle" }, "step"),
    buffers,
    svg("line", { class: "peak", x1: left, x2: left + width, y1: y(plan.peak), y2: y(plan.peak) }));
}

function memoryView(plan) {
  const writerOf = (buffer) => plan.steps[buffer.first] && stepLabel(plan.steps[buffer.first]);
  const pointed = html("p", { id: "pointed", class: "muted" }, "Point at a buffer. The dashed line is the peak.");
  const onPoint = (buffer) => pointed.replaceChildren(span("", modelText(buffer.name),
    ` · ${formatBytes(buffer.bytes)} at offset ${formatCount(buffer.offset)} · steps ${lifeOf(buffer)} · `, writerOf(buffer)));
  const largestFirst = [...plan.buffers].sort((a, b) => b.bytes - a.bytes);
  return [
    html("h2", {}, "Memory plan"),
    report.plans.length > 1 &&
      html("nav", {}, report.plans.map((other) => link("memory", other, `plan ${other.index + 1}`))),
    figures([["arena", formatBytes(plan.arena)], ["live at the peak", formatBytes(plan.peak)],
      ["in all buffers", formatBytes(sum(plan.buffers, (buffer) => buffer.bytes))],
      ["steps", formatCount(plan.steps.length)]]),
    plan.arena === 0 ? note("This plan needs no buffers beside its inputs and outputs.") : [
      html("figure", {}, drawArena(plan, onPoint), pointed),
      section("buffers", "Buffers, largest first", table(["name", ">size", ">offset", ">steps", "first step"], largestFirst,
        (buffer) => [modelText(buffer.name), formatBytes(buffer.bytes), formatCount(buffer.offset), lifeOf(buffer),
          writerOf(buffer)])),
    ],
  ];
}

